//! `filter` and `dropna`: drop whole rows.

use std::sync::Arc;

use arrow_array::{Array, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::steps::arrays::numbers::nan_as_null;
use crate::steps::{Builder, Column, Conditions, Made, Needs, Predicate, Role, Selector, Step};

const OPTIONS: &[Key] = &[Key::required("where", Conditions::SHAPE, "A SQL condition, or a list of comparisons.")];

pub(crate) const KEY: Key = Key::required("filter", Shape::Table(OPTIONS), "Keeps the rows that pass a condition.");

const DROPNA_OPTIONS: &[Key] = &[Selector::COLUMNS];

pub(crate) const DROPNA: Key =
    Key::required("dropna", Shape::Table(DROPNA_OPTIONS), "Drops the rows where any of the columns is null.");

#[derive(Debug)]
struct Filter(Conditions);

#[derive(Debug)]
struct Dropna(Selector);

pub(crate) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    Ok(Box::new(Filter(Conditions::parse(options.table_of(OPTIONS)?.require("where")?)?)))
}

pub(crate) fn parse_dropna(options: Setting) -> Result<Box<dyn Step>> {
    Ok(Box::new(Dropna(Selector::parse(options.table_of(DROPNA_OPTIONS)?.require("columns")?)?)))
}

impl Step for Filter {
    fn needs(&self) -> Needs {
        Needs::default().names(self.0.names())
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let predicate = self.0.bind(builder.columns(), "filter")?;
        // An empty list of conditions is no filter, and so no edit.
        if matches!(self.0, Conditions::Sql(_)) || !predicate.columns.is_empty() {
            let keep = passing(builder, "filter", predicate);
            builder.add_filter(&keep);
        }
        Ok(())
    }
}

impl Step for Dropna {
    fn needs(&self) -> Needs {
        Needs::default().columns(&self.0)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let columns = self.0.columns(builder.columns())?;
        drop_nulls(builder, "dropna", &columns);
        Ok(())
    }
}

/// A column that says whether each row passes.
pub(super) fn passing(builder: &mut Builder, step: &'static str, predicate: Predicate) -> Column {
    let columns = predicate.columns.clone();
    let name = columns.first().map_or("where", Column::name);
    let made = Made::new(step, &predicate.signature, name, DataType::Boolean, Role::Unknown);
    builder.note_counted_forms(predicate.forms());
    builder.add_fitted_map(0, &columns.iter().collect::<Vec<_>>(), made, move |inputs, known| {
        Ok(Arc::new(BooleanArray::from(predicate.select(known.rows, inputs)?)))
    })
}

pub(super) fn drop_nulls(builder: &mut Builder, step: &'static str, columns: &[Column]) {
    let Some(first) = columns.first() else { return };
    let made = Made::new(step, "", &first.name, DataType::Boolean, Role::Unknown);
    let keep = builder.add_map(&columns.iter().collect::<Vec<_>>(), made, |inputs| {
        let valid = inputs.iter().filter_map(|input| nan_as_null(input).logical_nulls());
        let complete = valid.fold(BooleanBuffer::new_set(inputs[0].len()), |all, own| &all & own.inner());
        Ok(Arc::new(BooleanArray::from(complete)))
    });
    builder.add_filter(&keep);
}
