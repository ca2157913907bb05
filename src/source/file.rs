//! An input file of any format: its columns, and its rows a chunk at a time.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::arrow::ArrowFile;
use super::format::{Format, ReadOptions};
use super::hive::{self, Partition};
use super::text::TextFile;
use super::{Found, ParquetFile, Wanted};
use crate::model::conform::conform;
use crate::model::error::Result;
use crate::model::schema::{DEEPEST, depth_of};
use crate::model::stop::Stop;

/// A batch of this many rows keeps a column in the second cache, and still repeats most of its values.
pub(super) const BATCH_ROWS: u64 = 1 << 18;

/// Wide rows come in smaller batches, well under the 2 GiB that one Arrow text column can hold.
pub(crate) const LARGEST_BATCH: u64 = 128 << 20;

/// Rows that one worker reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// The format's own units: row groups, record batches or spans of text.
    pub(super) parts: Range<usize>,
    /// How many rows the file has before those.
    pub(super) before: u64,
    /// Which of their rows.
    pub(super) rows: Range<u64>,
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

/// Each with its number of rows.
pub(crate) type Batches = Box<dyn Iterator<Item = Result<(usize, Vec<ArrayRef>)>>>;
/// Text that has been unpacked, for any worker to parse.
pub(crate) type Parcels = Box<dyn Iterator<Item = Result<(Chunk, Bytes)>>>;

/// What helps to open a file.
#[derive(Clone, Copy)]
pub(crate) struct Hints<'a> {
    /// The columns that are expected, which show a header for what it is.
    pub names: &'a BTreeSet<String>,
    pub threads: usize,
    /// About how many of the file's bytes, unpacked, make one batch.
    pub batch_bytes: u64,
    pub stop: &'a Stop,
}

/// It holds no open file, and can be sent to another process.
#[derive(Serialize, Deserialize)]
pub(crate) struct InputFile {
    pub found: Found,
    #[serde(with = "crate::model::schema")]
    schema: SchemaRef,
    /// Less the columns that the file has itself.
    partition: Partition,
    body: Body,
}

#[derive(Serialize, Deserialize)]
enum Body {
    Parquet(ParquetFile),
    Arrow(ArrowFile),
    Text(TextFile),
}

impl InputFile {
    /// Reads the footer of a Parquet file, and all of a text file.
    pub fn open(found: &Found, options: &ReadOptions, hints: Hints) -> Result<Self> {
        let (body, schema) = match Format::of(found, options)? {
            Format::Parquet => ParquetFile::open(found)
                .map(|file| file.in_batches_of(hints.batch_bytes))
                .and_then(|file| Ok((file.schema()?, file)))
                .map(|(schema, file)| (Body::Parquet(file), schema)),
            Format::Arrow => ArrowFile::open(found).map(|(file, schema)| (Body::Arrow(file), schema)),
            text => TextFile::open(found, text, options, hints).map(|(file, schema)| (Body::Text(file), schema)),
        }?;
        let mut names = BTreeSet::new();
        if let Some(field) = schema.fields().iter().find(|field| !names.insert(field.name())) {
            return Err(found.bad(format!("it has two columns named `{}`; rename one", field.name())));
        }
        if let Some(field) = schema.fields().iter().find(|field| depth_of(field.data_type()) > DEEPEST) {
            return Err(found.bad(format!(
                "column `{}` is nested more than {DEEPEST} levels deep, which is the limit; flatten it",
                field.name()
            )));
        }
        let mut partition = hive::partition_of(&found.key);
        partition.retain(|(name, _)| !names.contains(name));
        let folders =
            partition.iter().map(|(name, value)| Arc::new(Field::new(name, hive::type_of([value.as_deref()]), true)));
        let fields: Vec<_> = schema.fields().iter().cloned().chain(folders).collect();
        Ok(Self {
            found: found.clone(),
            schema: Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())),
            partition,
            body,
        })
    }

    /// One of shardmill's own files.
    pub fn parquet(path: &std::path::Path) -> Result<Self> {
        let options = ReadOptions { format: Some(Format::Parquet), ..ReadOptions::default() };
        Self::open(
            &Found::at(path)?,
            &options,
            Hints { names: &BTreeSet::new(), threads: 1, batch_bytes: LARGEST_BATCH, stop: &Stop::default() },
        )
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Those of its folders come last, and are not counted.
    pub fn own_columns(&self) -> usize {
        self.schema.fields().len() - self.partition.len()
    }

    pub fn as_parquet(&self) -> Option<&ParquetFile> {
        if let Body::Parquet(file) = &self.body { Some(file) } else { None }
    }

    pub fn as_text(&self) -> Option<&TextFile> {
        if let Body::Text(file) = &self.body { Some(file) } else { None }
    }

    /// How it was read.
    pub fn describe(&self) -> String {
        match &self.body {
            Body::Parquet(_) => "Parquet".to_owned(),
            Body::Arrow(_) => "Arrow".to_owned(),
            Body::Text(file) => file.describe(),
        }
    }

    /// What reading it passes over.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.as_text()
            .into_iter()
            .flat_map(TextFile::warnings)
            .map(|warning| format!("{}: {warning}", self.found.location))
    }

    pub fn rows(&self) -> u64 {
        self.chunks(1).iter().map(Chunk::rows).sum()
    }

    /// Whether the column is known to have no value.
    pub(super) fn is_all_null(&self, column: usize) -> bool {
        match &self.body {
            _ if column >= self.own_columns() => false,
            Body::Parquet(file) => file.is_all_null(column),
            Body::Arrow(_) => self.rows() == 0,
            Body::Text(file) => file.is_all_null(column),
        }
    }

    /// Whether the column's type was told from text, so that it could as well be read as text.
    pub(super) fn is_guessed(&self, column: usize) -> bool {
        column >= self.own_columns() || self.as_text().is_some_and(|file| !file.is_declared(column))
    }

    /// The file's rows, with each large part cut into at most `workers`.
    pub fn chunks(&self, workers: usize) -> Vec<Chunk> {
        match &self.body {
            Body::Parquet(file) => file.chunks(workers),
            Body::Arrow(file) => file.chunks.clone(),
            Body::Text(file) => file.chunks(),
        }
    }

    /// Whether it can only be unpacked from its start.
    pub fn is_stream(&self) -> bool {
        self.as_text().is_some_and(TextFile::is_stream)
    }

    /// The chunks of such a file, each with its text.
    pub fn parcels(&self) -> Result<Parcels> {
        self.as_text().map_or_else(|| Ok(Box::new(std::iter::empty()) as Parcels), |file| file.parcels(&self.found))
    }

    /// The wanted columns of a chunk, or of a parcel.
    pub fn read(&self, chunk: &Chunk, parcel: Option<Bytes>, wanted: Vec<Wanted>) -> Result<Batches> {
        let is_own =
            |wanted: &&Wanted| self.schema.index_of(wanted.field.name()).is_ok_and(|index| index < self.own_columns());
        let own: Vec<Wanted> = wanted.iter().filter(is_own).cloned().collect();
        let batches: Box<dyn Iterator<Item = Result<RecordBatch>>> = match &self.body {
            Body::Parquet(file) => Box::new(file.read(chunk, &own)?),
            Body::Arrow(file) => Box::new(file.read(&self.found, chunk, &self.schema, &own)?),
            Body::Text(file) => Box::new(std::iter::once(file.read(&self.found, chunk, parcel, &own))),
        };
        let (found, partition) = (self.found.clone(), self.partition.clone());
        Ok(Box::new(batches.map(move |batch| {
            let batch = batch?;
            let columns = wanted.iter().map(|wanted| column_of(&batch, &partition, wanted)).collect::<Result<_>>();
            Ok((batch.num_rows(), columns.map_err(|error| error.within(&found.location))?))
        })))
    }

    /// All rows, on this thread.
    pub fn read_all(&self, wanted: &[Wanted]) -> Result<impl Iterator<Item = Result<(usize, Vec<ArrayRef>)>>> {
        let pieces: Box<dyn Iterator<Item = Result<_>>> = match self.is_stream() {
            true => Box::new(self.parcels()?.map(|parcel| parcel.map(|(chunk, bytes)| (chunk, Some(bytes))))),
            false => Box::new(self.chunks(1).into_iter().map(|chunk| Ok((chunk, None)))),
        };
        let batches = pieces.map(|piece| piece.and_then(|(chunk, bytes)| self.read(&chunk, bytes, wanted.to_vec())));
        Ok(batches.flat_map(|batches| batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))))
    }
}

fn column_of(
    batch: &RecordBatch,
    partition: &Partition,
    Wanted { field, as_dictionary, .. }: &Wanted,
) -> Result<ArrayRef> {
    let Some(array) = batch.column_by_name(field.name()) else {
        return match partition.iter().find(|(name, _)| name == field.name()) {
            Some((_, value)) => hive::repeated(value.as_deref(), field, batch.num_rows()),
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        };
    };
    match array.data_type() {
        DataType::Dictionary(key, values)
            if *as_dictionary
                && **key == DataType::Int32
                && super::parquet::byte_array_type(field.data_type()).as_ref() == Some(values) =>
        {
            Ok(array.clone())
        }
        _ => conform(array.clone(), field),
    }
}

/// Opens files side by side, and returns the results in their order.
pub(crate) fn open_all(files: &[(&Found, &ReadOptions)], hints: Hints) -> Vec<Result<InputFile>> {
    /// Objects are mostly waited for.
    const REQUESTS_AT_ONCE: usize = 16;
    let is_remote = files.iter().any(|(found, _)| found.location.as_local().is_none());
    let at_once = if is_remote { hints.threads.max(REQUESTS_AT_ONCE) } else { hints.threads }.min(files.len());
    let hints = Hints { threads: (hints.threads / at_once.max(1)).max(2).min(hints.threads), ..hints };
    super::parallel::map(at_once, files.iter(), |(found, options)| {
        hints.stop.check().and_then(|()| InputFile::open(found, options, hints))
    })
}
