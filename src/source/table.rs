//! Reads files as one table.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Schema, SchemaRef};
use shardmill_base::error::Result;

use super::{Found, Hints, InputFile, ReadOptions, Sources, Wanted, settle_schema};
use crate::model::lists::arrow_error;

pub(crate) struct TableFiles {
    files: Vec<InputFile>,
    /// The columns and the metadata of the first file, pandas's index included.
    pub schema: SchemaRef,
    wanted: Vec<Wanted>,
}

impl TableFiles {
    pub fn open(sources: &Sources, files: &[Found], options: &ReadOptions, hints: Hints) -> Result<Self> {
        let files = files.iter().map(|file| sources.open(file, options, hints)).collect::<Result<Vec<_>>>()?;
        let first = files.first().map_or(Arc::new(Schema::empty()), |file| file.schema().clone());
        let names: BTreeSet<String> = first.fields().iter().map(|field| field.name().clone()).collect();
        let schema = settle_schema(None, &files.iter().collect::<Vec<_>>(), &names);
        let schema = Arc::new(Schema::new_with_metadata(schema.fields().clone(), first.metadata().clone()));
        let wanted = schema.fields().iter().cloned().map(Wanted::plain).collect();
        Ok(Self { files, schema, wanted })
    }

    /// What reading them passes over.
    pub fn warnings(&self) -> Vec<String> {
        self.files.iter().flat_map(InputFile::warnings).collect()
    }

    /// It ends with an error if a file has changed meanwhile.
    pub fn read(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        self.files.iter().flat_map(|file| -> Box<dyn Iterator<Item = _>> {
            let batches = match file.read_all(&self.wanted) {
                Ok(batches) => batches,
                Err(error) => return Box::new(std::iter::once(Err(error))),
            };
            let batches = batches.map(|batch| {
                let (rows, columns) = batch?;
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                RecordBatch::try_new_with_options(self.schema.clone(), columns, &options).map_err(arrow_error)
            });
            Box::new(batches.chain(std::iter::once_with(|| file.found.check_unchanged().err()).flatten().map(Err)))
        })
    }

    /// All rows, unless they take more than so many bytes, with `extra` more for each row.
    pub fn read_whole(&self, most: u64, extra: u64) -> Result<Option<RecordBatch>> {
        let mut bytes = extra.saturating_mul(self.files.iter().map(InputFile::rows).sum());
        let mut batches = Vec::new();
        let mut rest = self.read();
        while bytes <= most {
            let Some(batch) = rest.next().transpose()? else {
                return arrow_select::concat::concat_batches(&self.schema, &batches).map(Some).map_err(arrow_error);
            };
            bytes += batch.get_array_memory_size() as u64;
            batches.push(batch);
        }
        Ok(None)
    }
}
