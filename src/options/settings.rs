//! How a caller wants the work done.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use shardmill_base::stop::Stop;

use super::profile::Profiler;
use super::{Cluster, Device, Event, machine};

pub(crate) const LEAST_MEMORY: u64 = 1 << 20;

/// Every worker has a channel to every other, so the cost of starting them grows with the square.
pub(crate) const MOST_WORKERS: usize = 256;

/// How to run. Start from [`Options::default`].
#[derive(Clone, Default)]
pub struct Options {
    workers: Option<NonZeroUsize>,
    memory_limit: Option<u64>,
    pub(crate) scratch: Option<PathBuf>,
    pub(crate) device: Device,
    pub(crate) cluster: Option<Cluster>,
    pub(crate) rewrite: Option<Rewrite>,
    pub(crate) reranked: Vec<String>,
    pub(crate) drop_missing: bool,
    pub(crate) accept: bool,
    pub(crate) check: bool,
    pub(crate) version: Option<u64>,
    pub(crate) dry_run: bool,
    pub(crate) stop: Stop,
    pub(crate) profiler: Option<Arc<Profiler>>,
    listener: Option<Arc<Listener>>,
}

type Listener = dyn Fn(&Event) + Send + Sync;

/// Ways to write all shards again, as one commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rewrite {
    /// With today's ids and fitted values. No id moves.
    Reshuffle,
    /// After refreshing the fitted values. No id moves.
    Refit,
    /// After ranking the ids afresh, as a first run would. Starts a new generation.
    Rebuild,
}

impl Options {
    /// How many threads work, up to 256. The default, or 0, is one for each core, as far as the memory reaches. The
    /// result does not depend on it.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: NonZeroUsize::new(workers), ..self }
    }

    /// How many bytes the work may take. Rows that do not fit go to disk, and the result does not depend on it. The default
    /// is 80% of what the machine or the process's control group has.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes.max(LEAST_MEMORY)), ..self }
    }

    /// Where those rows go. The default is the output's own disk.
    pub fn scratch(self, folder: impl Into<PathBuf>) -> Self {
        Self { scratch: Some(folder.into()), ..self }
    }

    /// Where the batched work runs. The result does not depend on it.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Shares [`run`](crate::run), [`fit`](crate::fit) or [`watch`](crate::watch) with other processes, which make the
    /// same call.
    pub fn cluster(self, cluster: Cluster) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Makes [`run`](crate::run) write all shards again.
    pub fn rewrite(self, rewrite: Rewrite) -> Self {
        Self { rewrite: Some(rewrite), ..self }
    }

    /// Makes [`run`](crate::run) rank only the ids of these columns or vocabularies afresh, in a new generation. All other
    /// ids stay, and so do the fitted values.
    pub fn rebuild_columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { reranked: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Commits even if one of the pipeline's `checks` fails, with a warning.
    pub fn accept(self, accept: bool) -> Self {
        Self { accept, ..self }
    }

    /// Has a [dry run](Self::dry_run) also read the new files, and give the figures of the pipeline's `checks`.
    pub fn check(self, check: bool) -> Self {
        Self { check, ..self }
    }

    /// Has [`transform`](crate::transform) encode as this version of the dataset does, and not as the latest.
    pub fn version(self, version: u64) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Takes out the rows of files that have gone, even under `on_missing: keep`.
    pub fn drop_missing(self, drop_missing: bool) -> Self {
        Self { drop_missing, ..self }
    }

    /// Only says what would be done.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Lets `stop` end the work.
    pub fn stop(self, stop: Stop) -> Self {
        Self { stop, ..self }
    }

    /// Calls `listener` with progress and warnings, on the calling thread.
    pub fn on_event(self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// In this process.
    pub(crate) fn worker_count(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let usual = || cores().min((self.memory() / LEAST_SHARE) as usize);
        self.workers.map_or_else(usual, usize::from).clamp(1, MOST_WORKERS)
    }

    pub(crate) fn memory(&self) -> u64 {
        self.memory_limit.or_else(|| machine::MEMORY.map(|bytes| bytes / 5 * 4)).unwrap_or(1 << 50)
    }

    /// Tells `--profile` what the leader does from now on. With `None` it waits for the workers.
    pub(crate) fn begin_phase(&self, phase: Option<&'static str>) {
        if let Some(profiler) = &self.profiler {
            profiler.enter_as_leader(phase);
        }
    }

    pub(crate) fn tell(&self, event: Event) {
        if let Some(listener) = &self.listener {
            listener(&event);
        }
    }

    pub(crate) fn warn(&self, warning: impl ToString) {
        self.tell(Event::Warning(warning.to_string()));
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = formatter.debug_struct("Options");
        options
            .field("workers", &self.workers)
            .field("rewrite", &self.rewrite)
            .field("dry_run", &self.dry_run)
            .finish_non_exhaustive()
    }
}

/// By default a worker gets at least this much.
const LEAST_SHARE: u64 = 128 << 20;
