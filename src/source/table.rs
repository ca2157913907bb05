//! Reads small files whole, as one table.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::Schema;

use super::{Found, ParquetFile, Wanted, settle_schema};
use crate::model::error::Result;
use crate::model::lists::arrow_error;

/// It has the columns and the metadata of the first file.
pub(crate) fn read_table(files: &[Found]) -> Result<RecordBatch> {
    let opened = files.iter().map(|file| ParquetFile::open(&file.path)).collect::<Result<Vec<_>>>()?;
    let schema = settle_schema(None, &opened.iter().collect::<Vec<_>>(), &BTreeSet::new());
    let metadata = opened.first().map(|file| file.schema().metadata().clone()).unwrap_or_default();
    let schema = Arc::new(Schema::new_with_metadata(schema.fields().clone(), metadata));
    let wanted: Vec<Wanted> = schema.fields().iter().cloned().map(Wanted::plain).collect();
    let mut batches = Vec::new();
    for (file, chunk) in opened.iter().flat_map(|file| file.chunks(1).into_iter().map(move |chunk| (file, chunk))) {
        for batch in file.read(&chunk, wanted.clone())? {
            let (rows, columns) = batch?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            batches.push(RecordBatch::try_new_with_options(schema.clone(), columns, &options).map_err(arrow_error)?);
        }
    }
    arrow_select::concat::concat_batches(&schema, &batches).map_err(arrow_error)
}
