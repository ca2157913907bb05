//! Reads a file of a Delta table as the table has it: with its names and types, its partition values, and without its
//! deleted rows.

mod live_rows;
mod reshape;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{Field, FieldRef, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use parquet::file::metadata::RowGroupMetaData;
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, ErrorKind, Result};

use self::live_rows::LiveRows;
use self::reshape::{place_among, reshape};
use super::parquet::{ParquetFile, byte_array_type};
use super::saved;
use crate::model::lists::arrow_error;
use crate::source::facts::{Facts, FileFacts};
use crate::source::files::hive;
use crate::source::files::table_file::TableFile;
use crate::source::{Chunk, Found, Hints, Reader, RecordBatches, Source, Wanted};

pub(crate) struct DeltaSource;

impl Source for DeltaSource {
    fn open(&self, file: &Found, hints: Hints, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        if let Some(saved) = saved {
            return saved::restore::<DeltaFile>(saved);
        }
        let table = file.table.clone().ok_or_else(|| {
            file.bad("the input's path is not the folder of a Delta table, which has `_delta_log` in it")
                .with_remedy("name that folder, or leave `format` out")
        })?;
        let parquet = ParquetFile::open(file).map_err(|error| match error.kind() {
            ErrorKind::Io => error.with_note(
                "The Delta table's log names this file. If it was deleted or vacuumed, repair or restore the table.",
            ),
            _ => error,
        });
        let parquet = parquet?.with_batch_bytes(hints.batch_bytes);
        let deleted = table.deleted.as_ref().map(|deleted| deleted.fetch()).transpose()?.unwrap_or_default();
        let rows: u64 = parquet.chunks(1).iter().map(Chunk::rows).sum();
        if deleted.max().is_some_and(|last| last >= rows) {
            let problem = "its deletion vector names a row that it does not have";
            return Err(file.bad(problem).with_remedy("restore the table from a backup"));
        }
        let stored = parquet.schema();
        let places = table.columns.stored.iter().map(|column| place_among(stored.fields(), column)).collect();
        Ok(Box::new(DeltaFile { table, parquet, stored, places, live: Arc::new(LiveRows::without(deleted)) }))
    }

    /// The log names a file only once it is whole.
    fn detects_partial_files(&self) -> bool {
        true
    }
}

#[derive(Serialize, Deserialize)]
struct DeltaFile {
    table: Arc<TableFile>,
    parquet: ParquetFile,
    /// The file's own columns.
    #[serde(with = "crate::model::schema")]
    stored: SchemaRef,
    /// For each column of the table, its place among those.
    places: Vec<Option<usize>>,
    live: Arc<LiveRows>,
}

/// Where a column of the table gets its values.
enum Values {
    Partition(Option<String>),
    Stored(FieldRef),
    /// It was added after the file was written.
    Absent,
}

impl DeltaFile {
    fn values_of(&self, column: usize) -> Values {
        let name = self.table.columns.schema.field(column).name();
        match (self.table.partition.iter().find(|(own, _)| own == name), self.places[column]) {
            (Some((_, value)), _) => Values::Partition(value.clone()),
            (None, Some(place)) => Values::Stored(self.stored.fields()[place].clone()),
            (None, None) => Values::Absent,
        }
    }

    /// The rows of the file that a chunk's lie among. Both are in the same row group.
    fn stored_chunk(&self, chunk: &Chunk) -> Chunk {
        let groups = self.parquet.row_groups().iter().take(chunk.parts.start);
        let before: u64 = groups.map(|group| group.num_rows() as u64).sum();
        let rows = self.live.span_of(chunk.first_row()..chunk.first_row() + chunk.rows());
        Chunk { before, rows: rows.start - before..rows.end - before, ..chunk.clone() }
    }
}

impl Reader for DeltaFile {
    fn schema(&self) -> SchemaRef {
        self.table.columns.schema.clone()
    }

    fn chunks(&self, workers: usize) -> Vec<Chunk> {
        let renumbered = |stored: Chunk| {
            let before = self.live.before(stored.before);
            let [start, end] = [stored.rows.start, stored.rows.end].map(|row| self.live.before(stored.before + row));
            Chunk { before, rows: start - before..end - before, ..stored }
        };
        self.parquet.chunks(workers).into_iter().map(renumbered).filter(|chunk| chunk.rows() > 0).collect()
    }

    fn read(&self, chunk: &Chunk, wanted: &[Wanted]) -> Result<RecordBatches> {
        let mut columns = Vec::new();
        let mut stored_wanted = Vec::new();
        for wanted in wanted {
            let Ok(column) = self.table.columns.schema.index_of(wanted.field.name()) else { continue };
            let values = self.values_of(column);
            if let Values::Stored(stored) = &values {
                let field = Arc::new(Field::clone(&wanted.field).with_name(stored.name()));
                let as_codes =
                    wanted.as_codes && field.data_type() == self.table.columns.schema.field(column).data_type();
                stored_wanted.push(Wanted { field, as_codes, ..wanted.clone() });
            }
            columns.push((column, values));
        }
        let chunk = self.stored_chunk(chunk);
        let mut next_row = chunk.first_row();
        let table = self.table.clone();
        let live = self.live.clone();
        Ok(Box::new(self.parquet.read(&chunk, &stored_wanted)?.map(move |batch| {
            let mut batch = batch?;
            let rows = next_row..next_row + batch.num_rows() as u64;
            next_row = rows.end;
            if let Some(stays) = live.among(rows) {
                batch = filter_record_batch(&batch, &stays).map_err(arrow_error)?;
            }
            as_in_table(&table, &columns, &batch)
        })))
    }

    fn save(&self) -> Vec<u8> {
        saved::save(self)
    }

    fn facts(&self) -> FileFacts<'_> {
        FileFacts(self)
    }
}

fn as_in_table(table: &TableFile, columns: &[(usize, Values)], batch: &RecordBatch) -> Result<RecordBatch> {
    let rows = batch.num_rows();
    let mut fields = Vec::new();
    let mut arrays = Vec::new();
    for (column, values) in columns {
        let field = table.columns.schema.field(*column);
        let unfit = |cause: &dyn std::fmt::Display| {
            Error::input(format!("its values do not fit the Delta table's type ({cause})"))
                .with_remedy("write the table's file again")
                .in_column(field.name())
        };
        let array: ArrayRef = match values {
            Values::Absent => new_null_array(field.data_type(), rows),
            Values::Partition(value) => hive::repeated(value.as_deref(), field, rows)
                .map_err(|_| unfit(&format!("the partition value `{}`", value.as_deref().unwrap_or_default())))?,
            Values::Stored(stored) => {
                let array =
                    batch.column_by_name(stored.name()).ok_or_else(|| Error::internal("a column was not read"))?;
                if is_in_wanted_form(array, field) {
                    array.clone()
                } else {
                    reshape(array, field.data_type(), &table.columns.stored[*column]).map_err(|cause| unfit(&cause))?
                }
            }
        };
        fields.push(Field::new(field.name(), array.data_type().clone(), true));
        arrays.push(array);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options).map_err(arrow_error)
}

/// The Parquet reader gives a column as a dictionary where that is wanted, which is faster.
fn is_in_wanted_form(array: &ArrayRef, field: &Field) -> bool {
    let values = match array.data_type() {
        arrow_schema::DataType::Dictionary(_, values) => values,
        plain => plain,
    };
    byte_array_type(values).as_ref() == Some(field.data_type()) || (values.is_numeric() && values == field.data_type())
}

impl Facts for DeltaFile {
    fn describe(&self) -> Option<String> {
        Some("Parquet, in a Delta table".to_owned())
    }

    fn row_groups(&self) -> &[RowGroupMetaData] {
        self.parquet.row_groups()
    }

    fn problems(&self) -> BTreeMap<String, String> {
        self.table.columns.problems.clone()
    }

    /// Those of the file, with its deleted rows, still bound the others.
    fn bounds(&self, chunk: &Chunk, field: &Field) -> Option<[ArrayRef; 2]> {
        let (column, own) = self.table.columns.schema.fields().find(field.name())?;
        match self.values_of(column) {
            Values::Stored(stored) if stored.data_type() == own.data_type() => {
                self.parquet.bounds(chunk, &field.clone().with_name(stored.name()))
            }
            _ => None,
        }
    }
}
