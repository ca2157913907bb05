//! What a pipeline's `output` asks of every format.

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};

use super::columns::{OutputColumn, Tag};
use super::parquet::{self, Compression};

/// The output that a [`Sink`](crate::Sink) is made for.
#[derive(Clone, Debug)]
pub struct OutputSpec {
    /// The names of all its formats.
    pub(crate) formats: Vec<&'static str>,
    pub(crate) name: String,
    pub(crate) columns: Vec<OutputColumn>,
    pub(crate) schema: SchemaRef,
    /// The columns that have a role, by their places: labels, then continuous columns, then categories.
    pub(crate) roles: Vec<(Tag, usize)>,
    /// The columns that become folders, in a format that has partitions.
    pub(crate) partition_by: Vec<usize>,
    pub(crate) compression: Compression,
    pub(crate) is_shuffled: bool,
}

impl OutputSpec {
    /// The columns to write. Any of them may have nulls.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The places of the labels among the columns.
    pub fn labels(&self) -> Vec<usize> {
        self.with_tag(Tag::Label)
    }

    /// The places of the continuous columns.
    pub fn conts(&self) -> Vec<usize> {
        self.with_tag(Tag::Continuous)
    }

    /// The places of the categorical columns.
    pub fn cats(&self) -> Vec<usize> {
        self.with_tag(Tag::Categorical)
    }

    fn with_tag(&self, tag: Tag) -> Vec<usize> {
        self.roles.iter().filter(|(own, _)| *own == tag).map(|&(_, column)| column).collect()
    }

    /// The columns that the files in a partition have.
    pub(crate) fn file_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|column| !self.partition_by.contains(column))
    }

    pub(crate) fn file_schema(&self) -> SchemaRef {
        Arc::new(Schema::new(
            self.file_columns().map(|column| self.schema.fields()[column].clone()).collect::<Vec<_>>(),
        ))
    }

    pub(crate) fn parquet(&self) -> parquet::Format {
        parquet::Format { schema: self.file_schema(), compression: self.compression, repeats: true, statistics: false }
    }
}
