//! The rows that a sink is given.

use std::cell::OnceCell;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use shardmill_base::error::{Error, Result};

use crate::model::lists::arrow_error;

/// Some rows of the output. A column is put together only when it is asked for.
pub struct OutputRows<'a> {
    schema: &'a SchemaRef,
    rows: usize,
    pub(crate) is_shuffled: bool,
    gather: &'a dyn Fn(usize) -> Result<ArrayRef>,
    /// Empty unless several sinks will ask for the same columns.
    gathered: Vec<OnceCell<Result<ArrayRef>>>,
}

impl<'a> OutputRows<'a> {
    pub(crate) fn new(schema: &'a SchemaRef, rows: usize, gather: &'a dyn Fn(usize) -> Result<ArrayRef>) -> Self {
        Self { schema, rows, is_shuffled: false, gather, gathered: Vec::new() }
    }

    /// From now on each column is gathered only once, and kept.
    pub(super) fn share(&mut self) {
        self.gathered.resize(self.schema.fields().len(), OnceCell::new());
    }

    /// How many there are.
    pub fn num_rows(&self) -> usize {
        self.rows
    }

    /// The column at this place of [`OutputSpec::schema`](crate::OutputSpec::schema). Writing each before asking for the
    /// next keeps it in the processor's cache.
    pub fn column(&self, index: usize) -> Result<ArrayRef> {
        let Some(field) = self.schema.fields().get(index) else {
            return Err(Error::usage(format!("the output has no column number {index}")));
        };
        // Ids that do not fit their type become null here. The leader refuses such a commit, and says how large they are.
        arrow_cast::cast(&self.carried(index)?, field.data_type()).map_err(arrow_error)
    }

    /// All columns at once.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let columns = self.columns().collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options).map_err(arrow_error)
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = Result<ArrayRef>> {
        (0..self.schema.fields().len()).map(|index| self.column(index))
    }

    /// A column as it travels through the dataflow, where ids are `Int32`.
    pub(crate) fn carried(&self, index: usize) -> Result<ArrayRef> {
        match self.gathered.get(index) {
            Some(kept) => kept.get_or_init(|| (self.gather)(index)).clone(),
            None => (self.gather)(index),
        }
    }
}
