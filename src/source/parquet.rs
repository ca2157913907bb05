//! Reads Parquet files, a row group at a time.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Encoding;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use serde::{Deserialize, Serialize};

use super::Wanted;
use crate::model::conform::conform;
use crate::model::error::{Error, IoContext, Result, catch_panic};

/// A batch of this many rows keeps a column in the second cache, and still repeats most of its values.
const BATCH_ROWS: u64 = 1 << 18;
/// Wide rows come in smaller batches, well under the 2 GiB that one Arrow text column can hold.
const BATCH_BYTES: u64 = 128 << 20;

/// Rows that one worker reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chunk {
    row_group: usize,
    /// How many rows the file has before that row group.
    before: u64,
    rows: Range<u64>,
    /// About how much work it is.
    pub bytes: u64,
}

impl Chunk {
    pub fn first_row(&self) -> u64 {
        self.before + self.rows.start
    }
    pub fn rows(&self) -> u64 {
        self.rows.end - self.rows.start
    }
}

#[derive(Clone)]
pub(crate) struct ParquetFile {
    path: PathBuf,
    footer: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).doing("read", path)?;
        let footer = decoding(path, || ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()))?;
        let mut names = BTreeSet::new();
        if let Some(field) = footer.schema().fields().iter().find(|field| !names.insert(field.name())) {
            return Err(
                Error::input(format!("it has two columns named `{}`; rename one", field.name())).within(path.display())
            );
        }
        if footer.metadata().row_groups().iter().any(|group| !(0..1 << 40).contains(&group.num_rows())) {
            return Err(damaged(path, "a row group has an impossible number of rows"));
        }
        Ok(Self { path: path.to_owned(), footer })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn schema(&self) -> &SchemaRef {
        self.footer.schema()
    }

    pub fn metadata(&self) -> &Arc<ParquetMetaData> {
        self.footer.metadata()
    }

    /// By its row groups, which some writers' totals disagree with.
    pub fn rows(&self) -> u64 {
        self.metadata().row_groups().iter().map(|group| group.num_rows() as u64).sum()
    }

    /// Whether the footer shows that the column has no value.
    pub fn is_all_null(&self, column: usize) -> bool {
        self.metadata().row_groups().iter().all(|group| {
            let nulls = self.flat_chunk(group, column).and_then(|chunk| chunk.statistics()?.null_count_opt());
            group.num_rows() == 0 || nulls == Some(group.num_rows() as u64)
        })
    }

    /// The file's rows, with each large row group cut into at most `parts`.
    pub fn chunks(&self, parts: usize) -> Vec<Chunk> {
        let (mut chunks, mut before) = (Vec::new(), 0);
        for (row_group, group) in self.metadata().row_groups().iter().enumerate() {
            let rows = group.num_rows() as u64;
            let parts = rows.div_ceil(batch_rows(group)).min(parts as u64);
            let bytes = || (group.total_byte_size().max(0) as u64 + rows * group.num_columns() as u64) / parts;
            chunks.extend((0..parts).map(|part| Chunk {
                row_group,
                rows: rows * part / parts..rows * (part + 1) / parts,
                before,
                bytes: bytes(),
            }));
            before += rows;
        }
        chunks
    }

    /// Batches of the wanted columns, each with its number of rows.
    pub fn read(
        &self,
        chunk: &Chunk,
        wanted: Vec<Wanted>,
    ) -> Result<impl Iterator<Item = Result<(usize, Vec<ArrayRef>)>> + use<>> {
        let mut reader = self.reader(chunk, &wanted)?;
        let (path, mut left) = (self.path.clone(), chunk.rows());
        Ok(std::iter::from_fn(move || {
            let batch = decoding(&path, || reader.next().transpose().map_err(from_arrow));
            let result = match batch {
                Ok(None) if left == 0 => return None,
                Ok(Some(batch)) if batch.num_rows() as u64 <= left => {
                    left -= batch.num_rows() as u64;
                    columns_of(&batch, &wanted)
                        .map(|columns| (batch.num_rows(), columns))
                        .map_err(|error| error.within(path.display()))
                }
                Ok(_) => Err(damaged(&path, "a row group does not hold the rows that the footer gives")),
                Err(error) => Err(error),
            };
            Some(result)
        }))
    }

    fn reader(&self, chunk: &Chunk, wanted: &[Wanted]) -> Result<ParquetRecordBatchReader> {
        let Some(group) = self.metadata().row_groups().get(chunk.row_group) else {
            return Err(damaged(&self.path, "a row group has gone"));
        };
        let mut fields = self.schema().fields().to_vec();
        let mut roots = Vec::new();
        for wanted in wanted {
            let Some((index, field)) = self.schema().fields().find(wanted.field.name()) else { continue };
            roots.push(index);
            let values =
                if let DataType::Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
            if let Some(values) = byte_array_type(values) {
                // A chunk that fell back to plain pages would have its dictionary built again, which is slower than none.
                let as_dictionary = wanted.as_dictionary
                    && byte_array_type(wanted.field.data_type()) == Some(values.clone())
                    && self.flat_chunk(group, index).is_some_and(is_all_dictionary);
                let data_type = match wanted.field.data_type() {
                    _ if as_dictionary => DataType::Dictionary(Box::new(DataType::Int32), Box::new(values)),
                    own if byte_array_type(own) == Some(values.clone()) => own.clone(),
                    _ => values,
                };
                fields[index] = Arc::new(Field::clone(field).with_data_type(data_type));
            }
        }
        let file = File::open(&self.path).doing("read", &self.path)?;
        decoding(&self.path, || {
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            let footer =
                ArrowReaderMetadata::try_new(self.metadata().clone(), options).unwrap_or_else(|_| self.footer.clone());
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer);
            let projection = ProjectionMask::roots(builder.parquet_schema(), roots);
            let batch_size = chunk.rows().div_ceil(chunk.rows().div_ceil(batch_rows(group))) as usize;
            let builder =
                builder.with_row_groups(vec![chunk.row_group]).with_projection(projection).with_batch_size(batch_size);
            if chunk.rows() == group.num_rows() as u64 {
                return builder.build();
            }
            builder.with_offset(chunk.rows.start as usize).with_limit(chunk.rows() as usize).build()
        })
    }

    /// The data of a top-level column that is not nested.
    fn flat_chunk<'a>(&self, group: &'a RowGroupMetaData, column: usize) -> Option<&'a ColumnChunkMetaData> {
        let (leaves, field) = (self.footer.parquet_schema(), self.schema().field(column));
        let leaf = (column..leaves.num_columns()).find(|&leaf| leaves.get_column_root_idx(leaf) == column)?;
        group.columns().get(leaf).filter(|_| !field.data_type().is_nested())
    }
}

fn batch_rows(group: &RowGroupMetaData) -> u64 {
    // A dictionary hides how large its values are once they are repeated.
    let unpacked = |chunk: &ColumnChunkMetaData| {
        chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size())
    };
    let bytes = group.columns().iter().map(|chunk| unpacked(chunk).max(0) as u64).fold(0, u64::saturating_add);
    (BATCH_BYTES / (bytes / (group.num_rows() as u64).max(1)).max(1)).clamp(1, BATCH_ROWS)
}

fn byte_array_type(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Some(DataType::Utf8),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Some(DataType::Binary),
        _ => None,
    }
}

fn is_all_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let is_dictionary = |encoding: Encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    match chunk.page_encoding_stats_mask() {
        Some(pages) => chunk.dictionary_page_offset().is_some() && pages.encodings().all(is_dictionary),
        // Writers that keep no such record, as DuckDB and Polars, do not fall back within a chunk.
        None => chunk.encodings().any(is_dictionary),
    }
}

fn columns_of(batch: &RecordBatch, wanted: &[Wanted]) -> Result<Vec<ArrayRef>> {
    let column = |wanted: &Wanted| match batch.column_by_name(wanted.field.name()) {
        None => Ok(new_null_array(wanted.field.data_type(), batch.num_rows())),
        Some(array) => match array.data_type() {
            DataType::Dictionary(key, values)
                if wanted.as_dictionary
                    && **key == DataType::Int32
                    && byte_array_type(wanted.field.data_type()).as_ref() == Some(values) =>
            {
                Ok(array.clone())
            }
            _ => conform(array.clone(), &wanted.field),
        },
    };
    wanted.iter().map(column).collect()
}

fn from_arrow(error: ArrowError) -> ParquetError {
    match error {
        ArrowError::IoError(_, cause) => cause.into(),
        // The reader flattens its errors to text, and this is how the system's own read.
        ArrowError::ParquetError(text) => {
            match text.split_once("(os error ").and_then(|(_, code)| code.trim_end_matches(')').parse().ok()) {
                Some(code) => io::Error::from_raw_os_error(code).into(),
                None => ParquetError::General(text),
            }
        }
        other => ParquetError::General(other.to_string()),
    }
}

/// Runs the decoder, and tells a failing disk from a bad file.
fn decoding<T>(path: &Path, decode: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    let error = match catch_panic(decode) {
        Ok(Ok(decoded)) => return Ok(decoded),
        Ok(Err(error)) => error,
        Err(panic) => ParquetError::General(panic),
    };
    let from_system =
        |cause: &&io::Error| cause.raw_os_error().is_some() && cause.kind() != io::ErrorKind::InvalidInput;
    if let ParquetError::External(cause) = &error
        && let Some(cause) = cause.downcast_ref().filter(from_system)
    {
        return Err(Error::io("read", path, cause));
    }
    Err(damaged(path, error.to_string().replace("Parquet error: ", "")))
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    let mut start = Vec::new();
    _ = File::open(path).and_then(|file| io::Read::read_to_end(&mut io::Read::take(file, 4), &mut start));
    let problem = match &start[..] {
        [] => "the file is empty; replace it, or move it out of the input".to_owned(),
        b"PAR1" => {
            format!("this Parquet file is cut short or damaged ({cause}); replace it, or move it out of the input")
        }
        b"PARE" => "this Parquet file is encrypted; decrypt it first".to_owned(),
        _ => "this is not a Parquet file; move it out of the input, or name the files with a glob such as `*.parquet`"
            .to_owned(),
    };
    Error::input(problem).within(path.display())
}
