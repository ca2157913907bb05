//! `value_count`: keeps the least and the greatest length of lists, for Merlin's schema.

use std::collections::BTreeMap;

use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use super::derive::derived;
use crate::expr::as_written;
use crate::model::schema::item_type;
use crate::model::state::LENGTHS_STEP as STEP;
use crate::steps::{Builder, Needs, Selector, Sql, Step};

const OPTIONS: &[Key] = &[Selector::COLUMNS];

pub(crate) const KEY: Key = Key::required(
    "value_count",
    Shape::Table(OPTIONS),
    "Puts the least and the greatest length of lists into Merlin's schema.",
);

#[derive(Debug)]
struct ValueCount(Selector);

pub(crate) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    Ok(Box::new(ValueCount(Selector::parse(options.table_of(OPTIONS)?.require("columns")?)?)))
}

impl Step for ValueCount {
    fn needs(&self) -> Needs {
        Needs::default().columns(&self.0)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        for column in self.0.columns(builder.columns())? {
            if item_type(&column.data_type).is_none() && !column.data_type.is_null() {
                return Err(column.unsuitable(&self.0.origin, STEP, "lists"));
            }
            let node = self.0.origin.with_text(&format!("coalesce(len({}), 0)", as_written(&column.name)));
            let sql = Sql::parse(Setting { key: STEP, node: &node })?;
            let lengths = derived(builder, STEP, &format!("{}_length", column.name), &sql)?;
            let measured = builder.add_measure(&lengths, STEP, BTreeMap::new(), None);
            builder.note_lengths(&column, measured);
        }
        Ok(())
    }
}
