//! What every format of input is asked for, and gives.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::LazyLock;

use arrow_schema::SchemaRef;
use shardmill_base::error::Result;
use shardmill_base::stop::Stop;

use super::chunk::{Chunk, LARGEST_BATCH, RecordBatches, Wanted};
use super::facts::FileFacts;
use super::files::list::Lister;
use super::files::location::Found;
use super::options::ReadOptions;
use crate::options::Options;

/// A format of input files. [`Registry::source`](crate::Registry::source) gives it a name for an input's `format`.
///
/// The engine finds the files on disks and in buckets, notices which have changed, adds the columns of hive folders,
/// and converts each file's columns to the dataset's types. `examples/source.rs` has a whole source.
pub trait Source: Send + Sync {
    /// Finds the file's columns and chunks. An error from [`Found::bad`] marks it as a bad file.
    ///
    /// `saved` is what [`Reader::save`] gave in another process of a cluster, if that was anything.
    fn open(&self, file: &Found, hints: Hints, saved: Option<&[u8]>) -> Result<Box<dyn Reader>>;

    /// The endings, without a dot, of the files that it reads where an input gives no `format`.
    fn extensions(&self) -> &[&str] {
        &[]
    }

    /// Whether a file that no ending claims is of this format, by up to eight of its first bytes.
    fn recognizes(&self, _start: &[u8]) -> bool {
        false
    }

    /// The files that one path of an input stands for, or `None` if the path does not exist. It is asked only where the
    /// input's `format` names this source.
    fn list(&self, path: &str, lister: &Lister) -> Result<Option<Vec<Found>>> {
        lister.list(path)
    }

    /// Whether a file that is only partly written always fails to open. If not, a watch waits until it stops growing.
    fn detects_partial_files(&self) -> bool {
        false
    }

    /// Whether its files are text. The first bytes of a binary format then outweigh a file's name.
    #[doc(hidden)]
    fn is_text(&self) -> bool {
        false
    }
}

/// One input file. Thousands may be open at once, so it should hold neither the file's rows nor a handle to it.
pub trait Reader: Any + Send + Sync {
    /// Its columns.
    fn schema(&self) -> SchemaRef;

    /// All its rows in order, in pieces that so many workers can read side by side. Their numbers of rows must be exact.
    fn chunks(&self, workers: usize) -> Vec<Chunk>;

    /// The rows of one chunk. The batches must have the `wanted` columns, which may be none, and may have others.
    fn read(&self, chunk: &Chunk, wanted: &[Wanted]) -> Result<RecordBatches>;

    /// What [`Source::open`] has found out, so that another process of a cluster need not scan the file again.
    fn save(&self) -> Vec<u8> {
        Vec::new()
    }

    #[doc(hidden)]
    fn facts(&self) -> FileFacts<'_> {
        FileFacts::NONE
    }
}

/// What helps to open a file.
#[derive(Clone, Copy)]
pub struct Hints<'a> {
    /// The columns that are expected, which show a header for what it is.
    pub(crate) names: &'a BTreeSet<String>,
    pub(crate) reading: &'a ReadOptions,
    pub(crate) threads: usize,
    pub(crate) batch_bytes: u64,
    pub(crate) stop: &'a Stop,
}

static NO_NAMES: BTreeSet<String> = BTreeSet::new();
static DETECTED: LazyLock<ReadOptions> = LazyLock::new(ReadOptions::default);
static NEVER: LazyLock<Stop> = LazyLock::new(Stop::default);

/// Decoded, hashed and on its way, a batch takes several times this.
pub(crate) fn batch_bytes(options: &Options) -> u64 {
    (options.memory() / options.worker_count() as u64 / 24).clamp(256 << 10, LARGEST_BATCH)
}

impl<'a> Hints<'a> {
    /// About how many bytes of rows one batch may have, for the work to stay within its memory limit.
    pub fn batch_bytes(&self) -> u64 {
        self.batch_bytes
    }

    /// An error if the work has been asked to stop. A long scan should call it now and then.
    pub fn check_stop(&self) -> Result<()> {
        self.stop.check()
    }

    /// For opening files of which these columns are expected.
    pub(crate) fn new(options: &'a Options, names: &'a BTreeSet<String>) -> Self {
        let threads = options.worker_count();
        let batch_bytes = batch_bytes(options);
        Self { names, reading: &DETECTED, threads, batch_bytes, stop: &options.stop }
    }

    /// For opening one file on this thread, with nothing known about it.
    pub(crate) fn none() -> Self {
        Self { names: &NO_NAMES, reading: &DETECTED, threads: 1, batch_bytes: LARGEST_BATCH, stop: &NEVER }
    }
}

/// A source as the registry has it.
#[derive(Clone)]
pub(crate) struct NamedSource {
    pub name: &'static str,
    pub source: Arc<dyn Source>,
    pub is_custom: bool,
}

impl NamedSource {
    pub fn builtin(name: &'static str, source: impl Source + 'static) -> Self {
        Self { name, source: Arc::new(source), is_custom: false }
    }
}
