//! An input file of any format: its columns, and its rows a chunk at a time.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use shardmill_base::error::{Error, ErrorKind, Result, catch_panic};
use shardmill_base::wording::counted;

use super::chunk::{Batches, Chunk, RecordBatches, Wanted};
use super::columns::{self, Columns};
use super::facts::Facts;
use super::files::hive::{self, Partition};
use super::files::location::Found;
use super::formats::parquet::{ParquetFile, ParquetSource};
use super::near::NearType;
use super::pandas::RangeIndex;
use super::reader::{Hints, NamedSource, Reader};
use crate::model::type_name::type_name;

/// A reader, held to what it has promised, with the columns that the file's place adds. It holds no open file.
pub(crate) struct InputFile {
    pub found: Found,
    source: &'static str,
    columns: Arc<Columns>,
    rows: u64,
    batch_bytes: u64,
    /// Those that are not the format's own.
    warnings: Vec<String>,
    reader: Box<dyn Reader>,
    /// The schema of a user's own reader. The built-in ones may also give dictionaries and other forms of its types.
    promised: Option<SchemaRef>,
}

/// What another process needs to read the file.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedFile {
    pub found: Found,
    pub source: String,
    columns: Arc<Columns>,
    rows: u64,
    batch_bytes: u64,
    reader: ByteBuf,
}

/// What the first pass over a text file has found, which spares another process that pass.
#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    pub(super) source: String,
    pub(super) reader: ByteBuf,
}

impl InputFile {
    pub(super) fn open(named: &NamedSource, found: &Found, hints: Hints) -> Result<Self> {
        Self::open_saved(named, found, hints, None)
    }

    /// `saved` is what its reader has saved in another process.
    pub(super) fn open_saved(named: &NamedSource, found: &Found, hints: Hints, saved: Option<&[u8]>) -> Result<Self> {
        let &NamedSource { name, ref source, is_custom } = named;
        let options = hints.reading;
        let (reader, schema, chunks) = guarded(found, || {
            let reader = source.open(found, hints, saved)?;
            let schema = reader.schema();
            let chunks = reader.chunks(1);
            Ok((reader, schema, chunks))
        })?;
        let rows = rows_in(&chunks, found)?;
        let facts = reader.facts().0;
        let pandas = facts.pandas_metadata().or(schema.metadata().get("pandas").map(String::as_str));
        let mut index = pandas.and_then(RangeIndex::in_metadata).filter(|index| schema.index_of(&index.name).is_err());
        let mut warnings = Vec::new();
        if let Some(RangeIndex { name, .. }) = index.take_if(|index| !index.has_length(rows)) {
            warnings.push(format!(
                "pandas has stored its index `{name}` as a range that does not match its rows, so that column cannot be \
                 read; write the file after `reset_index()`"
            ));
        }
        if let Some(RangeIndex { name, .. }) =
            index.take_if(|index| options.as_first_released && !hints.names.contains(&index.name))
        {
            warnings.push(format!(
                "its pandas index `{name}` is left out, as it was when this dataset began; `run --rebuild` takes it in"
            ));
        }
        let partition = hive::partition_of(&found.key);
        let own =
            columns::Found { schema: &schema, is_text: facts.is_text(), index, partition, problems: facts.problems() };
        let columns = Arc::new(Columns::new(own, options, hints.names));
        let promised = if is_custom { Some(schema) } else { None };
        let batch_bytes = hints.batch_bytes;
        Ok(Self { found: found.clone(), source: name, columns, rows, batch_bytes, warnings, reader, promised })
    }

    /// One of shardmill's own files.
    pub fn parquet(found: &Found) -> Result<Self> {
        Self::open(&NamedSource::builtin("parquet", ParquetSource), found, Hints::none())
    }

    /// `None` unless it is text.
    pub fn survey(&self) -> Option<Survey> {
        let reader = self.facts().is_text().then(|| self.reader.save()).filter(|saved| !saved.is_empty())?;
        Some(Survey { source: self.source.to_owned(), reader: reader.into() })
    }

    pub(super) fn save(&self) -> SavedFile {
        SavedFile {
            found: self.found.clone(),
            source: self.source.to_owned(),
            columns: self.columns.clone(),
            rows: self.rows,
            batch_bytes: self.batch_bytes,
            reader: self.reader.save().into(),
        }
    }

    pub(super) fn restore(named: &NamedSource, saved: &SavedFile) -> Result<Self> {
        let &NamedSource { name, ref source, is_custom } = named;
        let &SavedFile { ref found, rows, batch_bytes, .. } = saved;
        let bytes = if saved.reader.is_empty() { None } else { Some(saved.reader.as_slice()) };
        let reader = guarded(found, || source.open(found, Hints { batch_bytes, ..Hints::none() }, bytes))?;
        let columns = saved.columns.clone();
        let promised = if is_custom { Some(guarded(found, || Ok(reader.schema()))?) } else { None };
        Ok(Self {
            found: found.clone(),
            source: name,
            columns,
            rows,
            batch_bytes,
            warnings: Vec::new(),
            reader,
            promised,
        })
    }

    /// Whether a user's own source reads it.
    pub fn is_custom(&self) -> bool {
        self.promised.is_some()
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.columns.schema
    }

    pub fn column_index(&self, name: &str) -> Option<usize> {
        self.columns.place_of(name)
    }

    /// Those of its folders come last, and are not counted.
    pub fn own_columns(&self) -> usize {
        self.schema().fields().len() - self.folders().len()
    }

    /// The columns that its folders give, with their values as written.
    pub fn folders(&self) -> &Partition {
        self.columns.folders()
    }

    /// By column, why it cannot be read.
    pub fn problems(&self) -> &BTreeMap<String, String> {
        &self.columns.problems
    }

    pub fn check_readable(&self, column: &str) -> Result<()> {
        match self.problems().get(column) {
            Some(problem) => Err(self.found.bad(format!("{problem}, or leave the column out of `output.columns`"))),
            None => Ok(()),
        }
    }

    pub fn facts(&self) -> &dyn Facts {
        self.reader.facts().0
    }

    /// For the tools that look into Parquet's footers.
    pub fn as_parquet(&self) -> Option<&ParquetFile> {
        (self.reader.as_ref() as &dyn Any).downcast_ref()
    }

    /// How it was read.
    pub fn describe(&self) -> String {
        self.facts().describe().unwrap_or(self.source.to_owned())
    }

    /// What reading it passes over.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let all = self.facts().warnings().iter().chain(&self.warnings);
        all.map(|warning| format!("{}: {warning}", self.found.location))
    }

    /// Why a column is not taken for numbers.
    pub fn why_text(&self, column: &str) -> Option<Error> {
        self.facts().why_text(self.columns.spelling(column))
    }

    pub fn near_type(&self, column: &str) -> Option<&NearType> {
        self.facts().near_type(self.columns.spelling(column))
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Whether the column is known to have no value.
    pub fn is_all_null(&self, column: usize) -> bool {
        self.schema().field(column).data_type().is_null()
            || (column < self.columns.stored && self.facts().is_all_null(column))
    }

    /// Whether the column is written as text, in the file or in a folder's name.
    pub fn is_from_text(&self, column: usize) -> bool {
        column >= self.own_columns() || self.facts().is_text()
    }

    /// Whether the column's type was told from text, so that it could as well be read as text.
    pub fn is_guessed(&self, column: usize) -> bool {
        let is_declared = self.columns.declared.contains(self.schema().field(column).name())
            || (column < self.columns.stored && self.facts().is_declared(column));
        self.is_from_text(column) && !is_declared
    }

    /// Whether a column of integers has some whose text differs from the integer's own, such as `7.0` or `07`.
    pub fn has_dressed_integers(&self, column: &str) -> bool {
        match self.folders().iter().find(|(name, _)| name == column) {
            Some((_, value)) => value.as_deref().is_some_and(hive::is_padded),
            None => self.facts().has_dressed_integers(self.columns.spelling(column)),
        }
    }

    /// The file's rows, with each large part cut into at most `workers`.
    pub fn chunks(&self, workers: usize) -> Result<Vec<Chunk>> {
        let chunks = guarded(&self.found, || Ok(self.reader.chunks(workers)))?;
        if rows_in(&chunks, &self.found)? != self.rows {
            return Err(broken_reader(
                &self.found,
                "its chunks hold another number of rows for each number of workers",
            ));
        }
        Ok(chunks)
    }

    /// The wanted columns of a chunk, or of a parcel.
    pub fn read(&self, chunk: &Chunk, parcel: Option<Bytes>, wanted: Vec<Wanted>) -> Result<Batches> {
        wanted.iter().try_for_each(|wanted| self.check_readable(wanted.field.name()))?;
        let own: Vec<Wanted> = wanted.iter().filter_map(|wanted| self.columns.to_read(wanted)).collect();
        let batches = guarded(&self.found, || match parcel {
            Some(parcel) => self.facts().read_parcel(chunk, parcel, &own),
            None => self.reader.read(chunk, &own),
        })?;
        let found = self.found.clone();
        let columns = self.columns.clone();
        let promised = self.promised.clone();
        let mut next_row = chunk.first_row();
        Ok(Box::new(with_exact_rows(batches, chunk.rows(), found.clone()).map(move |batch| {
            let batch = batch?;
            let first_row = next_row;
            next_row += batch.num_rows() as u64;
            let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
            let arrays: HashMap<&str, &ArrayRef> = names.zip(batch.columns()).collect();
            for wanted in &own {
                check_given(wanted, &arrays, promised.as_ref(), &found)?;
            }
            let finish = |wanted: &Wanted| {
                let own = arrays.get(columns.spelling(wanted.field.name())).copied();
                columns.finish(wanted, own, &batch, first_row).map_err(|error| error.in_file(&found.location))
            };
            Ok((batch.num_rows(), wanted.iter().map(finish).collect::<Result<_>>()?))
        })))
    }

    /// All rows, on this thread.
    pub fn read_all(&self, wanted: &[Wanted]) -> Result<impl Iterator<Item = Result<(usize, Vec<ArrayRef>)>>> {
        let pieces: Box<dyn Iterator<Item = Result<_>>> = if self.facts().is_stream() {
            Box::new(self.facts().parcels()?.map(|parcel| parcel.map(|(chunk, bytes)| (chunk, Some(bytes)))))
        } else {
            Box::new(self.chunks(1)?.into_iter().map(|chunk| Ok((chunk, None))))
        };
        let batches = pieces.map(|piece| piece.and_then(|(chunk, bytes)| self.read(&chunk, bytes, wanted.to_vec())));
        Ok(batches.flat_map(|batches| batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))))
    }
}

/// Calls a source, and sees to it that an error names the file. Decoders panic on some damaged files.
fn guarded<T>(found: &Found, call: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_panic(call) {
        Ok(Err(error)) if error.kind() == ErrorKind::Input && error.file().is_none() => {
            Err(error.in_file(&found.location))
        }
        Ok(outcome) => outcome,
        Err(panic) => Err(found
            .bad(format!("its reader panicked: {panic}"))
            .with_remedy("replace the file if it is damaged, or move it out of the input")),
    }
}

fn broken_reader(found: &Found, problem: &str) -> Error {
    let error = Error::usage(format!("its reader is at fault, since {problem}"));
    error.with_remedy("mend the source's code").in_file(&found.location)
}

/// An error unless the reader has given the column, in the type that it has promised or in the one that is wanted.
fn check_given(
    wanted: &Wanted,
    arrays: &HashMap<&str, &ArrayRef>,
    promised: Option<&SchemaRef>,
    found: &Found,
) -> Result<()> {
    let name = wanted.field.name();
    let Some(given) = arrays.get(name.as_str()).map(|array| array.data_type()) else {
        return Err(broken_reader(found, &format!("it gave no column `{name}`")).with_column(name));
    };
    let Some(promised) = promised.and_then(|schema| schema.field_with_name(name).ok()) else { return Ok(()) };
    if given.equals_datatype(promised.data_type()) || given.equals_datatype(wanted.field.data_type()) {
        return Ok(());
    }
    let problem =
        format!("it gave `{name}` as {}, where its schema has {}", type_name(given), type_name(promised.data_type()));
    Err(broken_reader(found, &problem).with_column(name))
}

/// An error unless each chunk starts where the one before it ends.
fn rows_in(chunks: &[Chunk], found: &Found) -> Result<u64> {
    let mut rows = 0;
    for chunk in chunks {
        if chunk.first_row() != rows {
            return Err(broken_reader(
                found,
                &format!("a chunk starts at row {}, and not at {rows}", chunk.first_row()),
            ));
        }
        rows += chunk.rows();
    }
    Ok(rows)
}

/// Ends with an error if the batches have more or fewer than `expected` rows, on which rows' places in shards rest.
fn with_exact_rows(
    mut batches: RecordBatches,
    expected: u64,
    found: Found,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut rows = 0;
    let mut has_ended = false;
    std::iter::from_fn(move || {
        if has_ended {
            return None;
        }
        let next = guarded(&found, || batches.next().transpose());
        has_ended = true;
        match next {
            Err(error) => return Some(Err(error)),
            Ok(None) if rows == expected => return None,
            Ok(Some(batch)) if rows + batch.num_rows() as u64 <= expected => {
                rows += batch.num_rows() as u64;
                has_ended = false;
                return Some(Ok(batch));
            }
            Ok(_) => {}
        }
        let problem =
            format!("a part of it does not hold the {} that its reader had counted", counted(expected, "row"));
        Some(Err(found.bad(problem).with_remedy("replace the file if it is damaged, or move it out of the input")))
    })
}
