//! `join_external`: adds the columns of another table, by key.

use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape, names};

use super::filter::drop_nulls;
use crate::model::lists::arrow_error;
use crate::steps::needs::TableUse;
use crate::steps::program::joins::found_column;
use crate::steps::settings::lookup::{Nulls, Table, take};
use crate::steps::settings::select::named;
use crate::steps::{Builder, Made, NamedTable, Needs, Role, Step, TablePath};

const JOINS: [(&str, bool); 2] = [("left", false), ("inner", true)];

const OPTIONS: &[Key] = &[
    Key::required("path", Shape::Text, "The table's file."),
    Key::required("on", Shape::TEXTS, "The key's columns in the rows."),
    Key::optional("on_ext", Shape::TEXTS, "The key's columns in the table, if their names differ."),
    Key::optional(
        "how",
        Shape::Choice(|| names(&JOINS)),
        "Whether a row with no match stays (`left`, the default) or goes.",
    ),
    Key::optional("columns_ext", Shape::TEXTS, "Which of the table's columns to add. Default: all."),
];

pub(crate) const KEY: Key = Key::required("join_external", Shape::Table(OPTIONS), "Adds the columns of another table.");

#[derive(Debug)]
struct JoinExternal {
    path: TablePath,
    on: Vec<Node>,
    on_ext: Vec<String>,
    is_inner: bool,
    columns_ext: Option<Vec<String>>,
}

pub(crate) fn parse(setting: Setting) -> Result<Box<dyn Step>> {
    let options = setting.table_of(OPTIONS)?;
    let names =
        |list: Setting| list.items().into_iter().map(|name| name.text().map(str::to_owned)).collect::<Result<Vec<_>>>();
    let path = options.require("path")?;
    let on = options.require("on")?;
    let on_ext = names(options.get("on_ext").unwrap_or(on))?;
    if on_ext.is_empty() || on_ext.len() != names(on)?.len() {
        return Err(on.error("`on` and `on_ext` of `join_external` must name as many columns, and at least one"));
    }
    Ok(Box::new(JoinExternal {
        path: TablePath::parse(path)?,
        on: on.items().iter().map(|name| name.node.clone()).collect(),
        on_ext,
        is_inner: options.read("how", |how| how.choice(&JOINS))?.unwrap_or(false),
        columns_ext: options.read("columns_ext", names)?,
    }))
}

impl Step for JoinExternal {
    fn needs(&self) -> Needs {
        let joined = TableUse::Join { keys: self.on_ext.clone(), added: self.columns_ext.clone() };
        Needs::default().names(self.on.iter().filter_map(Node::text)).part_of_table(&self.path, joined)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let table = Table::named(builder, &self.path)?;
        let on = self.on.iter().map(|name| named(name, builder.columns())).collect::<Result<Vec<_>>>()?;
        let NamedTable { is_large, source, .. } = builder.named_table(&self.path)?.clone();
        let rows = if is_large {
            table.find_in_run(builder, "join_external", &on, &self.on_ext, source)?
        } else {
            table.find(builder, "join_external", &on, &self.on_ext, Nulls::MatchNothing)?
        };
        if self.is_inner {
            drop_nulls(builder, "join_external", std::slice::from_ref(&rows));
        }
        let all = table.rows.schema_ref().fields().iter().map(|field| field.name().clone());
        let names = self
            .columns_ext
            .clone()
            .unwrap_or_else(|| all.filter(|name| !name.starts_with("__index_level_")).collect());
        let is_shared_key =
            |name: &String| on.iter().zip(&self.on_ext).any(|(own, theirs)| own.name == *name && theirs == name);
        for name in names.iter().filter(|name| !is_shared_key(name)) {
            let values = table.column(name)?;
            if builder.columns().iter().any(|column| column.name == *name) {
                let problem =
                    format!("`join_external` adds column `{name}` of {}, but there is one already", table.name());
                return Err(self
                    .path
                    .node
                    .error(problem)
                    .with_remedy("leave it out of `columns_ext`, or `rename` the other first"));
            }
            let made = Made::new("join_external", name, name, values.data_type().clone(), Role::Unknown);
            let place = table.rows.schema_ref().index_of(name).map_err(arrow_error)?;
            let column = builder.add_map(&[&rows], made, move |rows| {
                if is_large { found_column(&rows[0], place) } else { take(&values, &rows[0]) }
            });
            builder.append_at(column, &self.path.node)?;
        }
        Ok(())
    }
}
