//! `copy`, `rename` and `drop`: change which columns there are, and touch no row.

use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::steps::{Builder, Column, Needs, Selector, Step};

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::optional("name", Shape::Text, "The new name, for one column."),
    Key::optional("postfix", Shape::Text, "What to append to each name."),
];

pub(crate) const COPY: Key = Key::required("copy", Shape::Table(OPTIONS), "Adds copies of columns under new names.");

pub(crate) const RENAME: Key = Key::required("rename", Shape::Table(OPTIONS), "Gives columns new names.");

const DROP_OPTIONS: &[Key] = &[Selector::COLUMNS];

pub(crate) const DROP: Key = Key::required("drop", Shape::Table(DROP_OPTIONS), "Drops columns.");

#[derive(Debug)]
struct Naming {
    columns: Selector,
    new_name: NewName,
    keeps_the_old: bool,
}

#[derive(Debug)]
enum NewName {
    Whole(String),
    Postfix(String),
}

#[derive(Debug)]
struct Drop(Selector);

pub(crate) fn parse_copy(options: Setting) -> Result<Box<dyn Step>> {
    parse(options, true)
}

pub(crate) fn parse_rename(options: Setting) -> Result<Box<dyn Step>> {
    parse(options, false)
}

pub(crate) fn parse_drop(options: Setting) -> Result<Box<dyn Step>> {
    Ok(Box::new(Drop(Selector::parse(options.table_of(DROP_OPTIONS)?.require("columns")?)?)))
}

fn parse(setting: Setting, keeps_the_old: bool) -> Result<Box<dyn Step>> {
    let options = setting.table_of(OPTIONS)?;
    let new_name = match (options.read("name", Setting::text)?, options.read("postfix", Setting::text)?) {
        (Some(name), None) if !name.is_empty() => NewName::Whole(name.to_owned()),
        (None, Some(postfix)) => NewName::Postfix(postfix.to_owned()),
        _ => return Err(setting.error(format!("`{}` needs either `postfix`, or `name` for one column", setting.key))),
    };
    Ok(Box::new(Naming { columns: Selector::parse(options.require("columns")?)?, new_name, keeps_the_old }))
}

impl Step for Naming {
    fn needs(&self) -> Needs {
        Needs::default().columns(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let columns = self.columns.columns(builder.columns())?;
        let origin = &self.columns.origin;
        let renamed = |column: &Column| match &self.new_name {
            NewName::Postfix(postfix) => Ok(Column { name: format!("{}{postfix}", column.name), ..column.clone() }),
            NewName::Whole(name) if columns.len() == 1 => Ok(Column { name: name.clone(), ..column.clone() }),
            NewName::Whole(_) => Err(origin
                .error(format!("`name` is for one column, not {}", columns.len()))
                .with_remedy("use `postfix`")),
        };
        if self.keeps_the_old {
            return columns.iter().try_for_each(|column| builder.append_at(renamed(column)?, origin));
        }
        for column in std::mem::take(builder.columns_mut()) {
            let is_named = columns.iter().any(|named| named.name == column.name);
            builder.append_at(if is_named { renamed(&column)? } else { column }, origin)?;
        }
        Ok(())
    }
}

impl Step for Drop {
    fn needs(&self) -> Needs {
        Needs::default().columns(&self.0)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let dropped = self.0.columns(builder.columns())?;
        builder.columns_mut().retain(|column| !dropped.iter().any(|dropped| dropped.name == column.name));
        match builder.columns() {
            [] => Err(self.0.origin.error("`drop` leaves no column").with_remedy("keep one")),
            _ => Ok(()),
        }
    }
}
