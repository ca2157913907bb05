//! `cast`: converts to another type. A value that does not fit is an error.

use arrow_schema::DataType;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape, names};

use super::derive::derived;
use crate::expr::as_written;
use crate::model::schema::{NAMED_TYPES, item_type};
use crate::steps::{Builder, Column, Needs, Selector, Sql, Step};

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::required(
        "dtype",
        Shape::Either(&[Shape::Choice(|| names(NAMED_TYPES)), Shape::Text]),
        "A type such as `int32`, or `list<int64>` for lists.",
    ),
];

pub(crate) const KEY: Key = Key::required("cast", Shape::Table(OPTIONS), "Converts columns to another type.");

#[derive(Debug)]
struct Cast {
    columns: Selector,
    dtype: DataType,
    /// `dtype` is that of the elements, and text is read as a list of them.
    is_list: bool,
}

pub(crate) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    let options = options.table_of(OPTIONS)?;
    let dtype = options.require("dtype")?;
    let name = dtype.text()?.trim().to_lowercase();
    let item = name.strip_suffix("[]").or_else(|| name.strip_prefix("list<")?.strip_suffix('>'));
    let node = item.map(|item| dtype.node.with_text(item.trim()));
    let dtype = Setting { node: node.as_ref().unwrap_or(dtype.node), ..dtype }.choice(NAMED_TYPES)?;
    Ok(Box::new(Cast { columns: Selector::parse(options.require("columns")?)?, dtype, is_list: item.is_some() }))
}

impl Step for Cast {
    fn needs(&self) -> Needs {
        Needs::default().columns(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        for column in self.columns.columns(builder.columns())? {
            let is_single = item_type(&column.data_type).is_none();
            let column = if self.is_list && is_single { self.read_lists(builder, &column)? } else { column };
            let converted = builder.cast_at(&column, self.dtype.clone(), &self.columns.origin)?;
            builder.replace(converted)?;
        }
        Ok(())
    }
}

impl Cast {
    /// Lists that were saved as text, with elements of the widest type of their kind.
    fn read_lists(&self, builder: &mut Builder, column: &Column) -> Result<Column> {
        let origin = &self.columns.origin;
        if !column.data_type.is_string() && !column.data_type.is_null() {
            return Err(column.unsuitable(origin, "cast", "lists, or text such as `[1, 2]`"));
        }
        let item = match &self.dtype {
            DataType::UInt64 => "ubigint",
            DataType::Boolean => "boolean",
            dtype if dtype.is_integer() => "bigint",
            dtype if dtype.is_floating() => "double",
            _ => "varchar",
        };
        let node = origin.with_text(&format!("cast({} as {item}[])", as_written(&column.name)));
        derived(builder, "cast", &column.name, &Sql::parse(Setting { key: "cast", node: &node })?)
    }
}
