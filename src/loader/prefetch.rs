//! Fetches and decodes row groups ahead of their use, side by side and in order.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{FieldRef, SchemaRef};
use crossbeam_channel::{Receiver, Sender, bounded};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::reader::ChunkReader;
use shardmill_base::error::{Error, ErrorKind, IoContext, Result, catch_panic};
use shardmill_base::file::FileKey;
use shardmill_base::stored::Content;

use super::Shard;
use super::shards::Shards;
use crate::model::conform::conform;
use crate::sink::damaged_shard;
use crate::source::files::hive;
use crate::source::formats::parquet::bytes::Source;
use crate::source::formats::parquet::footer_in;
use crate::source::{Found, Location};

/// Few enough that a column is decoded within the cache.
const PIECE_ROWS: usize = 32_768;

pub(super) struct Span {
    pub shard: Shard,
    pub rows: Range<u64>,
}

type Decoding = Result<JoinHandle<Result<Vec<RecordBatch>>>>;

/// Its threads end once it has been dropped.
pub(super) struct Prefetch {
    decodings: Receiver<Decoding>,
    ready: std::vec::IntoIter<RecordBatch>,
}

struct Reader {
    shards: Arc<Shards>,
    schema: SchemaRef,
    shard: Shard,
    /// The shard as it was last seen, if it is in a bucket.
    object: Mutex<Option<Found>>,
}

/// A shard, opened for one thread.
enum Opened {
    File(File),
    Object(Box<Found>),
}

impl Prefetch {
    /// About `ahead` row groups are under way at a time.
    pub fn start(shards: Arc<Shards>, schema: SchemaRef, spans: Vec<Span>, ahead: usize) -> Result<Self> {
        let (sender, decodings) = bounded(ahead.clamp(1, 256) - 1);
        let thread = std::thread::Builder::new().spawn(move || {
            let start = |Span { shard, rows }| {
                Reader { shards: shards.clone(), schema: schema.clone(), shard, object: Mutex::default() }
                    .start(rows, &sender)
            };
            if let Err(Some(error)) = spans.into_iter().try_for_each(start) {
                _ = sender.send(Err(error));
            }
        });
        thread.doing("start a thread to read", Path::new("the shards"))?;
        Ok(Self { decodings, ready: Vec::new().into_iter() })
    }

    pub fn next(&mut self) -> Result<RecordBatch> {
        loop {
            if let Some(piece) = self.ready.next() {
                return Ok(piece);
            }
            let decoding = self.decodings.recv().map_err(|_| Error::internal("the shards ended early"))??;
            self.ready = decoding.join().map_err(|_| Error::internal("a decoder failed"))??.into_iter();
        }
    }
}

/// Some columns of some rows of one row group.
struct Wanted {
    footer: ArrowReaderMetadata,
    projection: ProjectionMask,
    group: usize,
    rows: Range<usize>,
}

impl Wanted {
    /// Where those columns lie in the file.
    fn ranges(&self) -> Vec<Range<u64>> {
        let columns = self.footer.metadata().row_group(self.group).columns().iter().enumerate();
        let wanted = columns.filter(|(leaf, _)| self.projection.leaf_included(*leaf));
        wanted.map(|(_, column)| column.byte_range()).map(|(start, length)| start..start + length).collect()
    }

    fn read_from(&self, file: impl ChunkReader + 'static) -> parquet::errors::Result<Vec<RecordBatch>> {
        let Self { footer, projection, group, rows } = self;
        let is_whole = rows.len() as i64 == footer.metadata().row_group(*group).num_rows();
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer.clone());
        let builder =
            builder.with_row_groups(vec![*group]).with_projection(projection.clone()).with_batch_size(PIECE_ROWS);
        let builder = if is_whole { builder } else { builder.with_offset(rows.start).with_limit(rows.len()) };
        Ok(builder.build()?.collect::<Result<_, _>>()?)
    }
}

impl Reader {
    /// The error is `None` if nobody wants the rows any more.
    fn start(self, rows: Range<u64>, decodings: &Sender<Decoding>) -> Result<(), Option<Error>> {
        let footer = self.reading(|opened| match opened {
            Opened::File(file) => self.decoding(|| ArrowReaderMetadata::load(&file, Default::default())),
            Opened::Object(object) => {
                let footer = footer_in(&object).map_err(damaged_shard)?;
                self.decoding(|| ArrowReaderMetadata::try_new(footer, Default::default()))
            }
        })?;
        let counts: Vec<u64> = footer.metadata().row_groups().iter().map(|group| group.num_rows() as u64).collect();
        if counts.iter().sum::<u64>() != self.shard.rows {
            return Err(Some(self.damaged("it does not hold the rows that the manifest gives")));
        }
        let reader = Arc::new(self);
        let mut first = 0;
        for (group, count) in counts.into_iter().enumerate() {
            let own = rows.start.saturating_sub(first) as usize..rows.end.saturating_sub(first).min(count) as usize;
            first += count;
            if !own.is_empty() {
                let reader = reader.clone();
                let footer = footer.clone();
                let thread = std::thread::Builder::new().spawn(move || reader.decode(footer, group, own));
                decodings.send(thread.doing("start a thread to read", Path::new("the shards"))).map_err(|_| None)?;
            }
        }
        Ok(())
    }

    /// Handles to one open file would share their position, so a file is opened for each use. An object is looked for
    /// again only if it cannot be read, since a commit may have retired it.
    fn reading<T>(&self, read: impl Fn(Opened) -> Result<T>) -> Result<T> {
        let seen = self.object.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let first = seen.map_or_else(|| self.open(), |object| Ok(Opened::Object(Box::new(object))))?;
        let is_object = matches!(first, Opened::Object(_));
        match read(first) {
            Err(error) if is_object && error.kind() == ErrorKind::Io => read(self.open()?),
            outcome => outcome,
        }
    }

    fn open(&self) -> Result<Opened> {
        let file = self.shards.open(&self.shard.path)?;
        if self.shard.bytes.is_some_and(|listed| listed != file.size) {
            return Err(self.damaged("it is not as long as the manifest says"));
        }
        match file.content {
            Content::Local(file) => Ok(Opened::File(file)),
            Content::Remote(object, stamp) => {
                let object = Found::new(FileKey::new("", &self.shard.path), Location::Remote(object), stamp);
                *self.object.lock().unwrap_or_else(PoisonError::into_inner) = Some(object.clone());
                Ok(Opened::Object(Box::new(object)))
            }
        }
    }

    fn decode(&self, footer: ArrowReaderMetadata, group: usize, rows: Range<usize>) -> Result<Vec<RecordBatch>> {
        let roots = self.schema.fields().iter().filter_map(|field| footer.schema().index_of(field.name()).ok());
        let projection = ProjectionMask::roots(footer.parquet_schema(), roots);
        let wanted = Wanted { footer, projection, group, rows: rows.clone() };
        let pieces = self.reading(|opened| match opened {
            Opened::File(file) => self.decoding(|| wanted.read_from(file)),
            Opened::Object(object) => {
                let fetched = Source::new(&object, self.decoding(|| Ok(wanted.ranges()))?)?;
                self.decoding(|| wanted.read_from(fetched.clone())).map_err(|error| fetched.failure().unwrap_or(error))
            }
        })?;
        if pieces.iter().map(RecordBatch::num_rows).sum::<usize>() != rows.len() {
            return Err(self.damaged("a row group does not hold the rows that the footer gives"));
        }
        pieces.iter().map(|piece| self.complete(piece)).collect()
    }

    /// With the columns of its folders, in the order that was asked for.
    fn complete(&self, piece: &RecordBatch) -> Result<RecordBatch> {
        let column = |field: &FieldRef| match (
            piece.column_by_name(field.name()),
            self.shard.partition.iter().find(|(name, _)| name == field.name()),
        ) {
            (Some(column), _) => conform(column.clone(), field),
            (_, Some((_, value))) => hive::repeated(value.as_deref(), field, piece.num_rows()),
            _ => Err(self.damaged(format!("it has no column `{}`", field.name()))),
        };
        let columns = self.schema.fields().iter().map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(piece.num_rows()));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options).map_err(Error::internal)
    }

    fn decoding<T>(&self, work: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
        catch_panic(work)
            .and_then(|outcome| outcome.map_err(|error| error.to_string()))
            .map_err(|cause| self.damaged(cause))
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::output(format!("this shard is damaged ({cause})"))
            .with_remedy("`shardmill run --reshuffle` writes it again")
            .in_file(self.shards.root.join(&self.shard.path).display())
    }
}
