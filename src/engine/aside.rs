//! Files that are passed over for now: bad ones, unreadable ones, and those that may still be being written.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::options::Options;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::ledger::Stamp;
use crate::pipeline::OnBadFile;
use crate::source::Found;

/// How long a file that cannot be decoded must lie still before it counts as bad, not as unfinished.
const PATIENCE_BEFORE_REPORT: Duration = Duration::from_secs(3);
const PATIENCE_BEFORE_FAILURE: Duration = Duration::from_secs(10);
/// An I/O error says nothing of the file, so it is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A file that changed while it was read is left until it has been still for this long.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Aside(BTreeMap<PathBuf, Entry>);

struct Entry {
    stamp: Stamp,
    error: Error,
    policy: OnBadFile,
    since: Instant,
    reported: bool,
    /// It changed while it was read.
    moving: bool,
}

impl Aside {
    pub fn add(&mut self, file: &Found, error: Error, policy: OnBadFile) {
        let reported = self.0.get(&file.path).is_some_and(|old| old.reported && old.stamp == file.stamp);
        let moving = file.check_unchanged().is_err();
        self.0.insert(
            file.path.clone(),
            Entry { stamp: file.stamp.clone(), error, policy, since: Instant::now(), reported, moving },
        );
    }

    pub fn holds(&self, file: &Found) -> bool {
        let is_due = |entry: &Entry| entry.error.kind() == ErrorKind::Io && entry.since.elapsed() >= RETRY_AFTER;
        self.0.get(&file.path).is_some_and(|entry| entry.moving || (entry.stamp == file.stamp && !is_due(entry)))
    }

    /// Forgets a file that has been read after all.
    pub fn clear(&mut self, file: &Found) {
        self.0.remove(&file.path);
    }

    /// Forgets the files that have changed, and reports the others once. With `patient`, a file first gets time to grow.
    pub fn review(&mut self, options: &Options, patient: bool) -> Result<()> {
        self.0.retain(|path, entry| {
            let Ok(now) = path.metadata().map(|now| Stamp::of(&now)) else { return false };
            if entry.moving && now != entry.stamp {
                (entry.stamp, entry.since) = (now.clone(), Instant::now());
            }
            now == entry.stamp && !(entry.moving && entry.since.elapsed() >= QUIET)
        });
        for entry in self.0.values_mut().filter(|entry| !entry.reported && !entry.moving) {
            let waited = |patience| !patient || entry.since.elapsed() >= patience;
            match (entry.error.kind(), entry.policy) {
                (ErrorKind::Io, _) => options.warn(format!("will try again: {}", entry.error)),
                (_, OnBadFile::Skip) if waited(PATIENCE_BEFORE_REPORT) => {
                    options.warn(format!("skipped {}", entry.error))
                }
                (_, OnBadFile::Fail) if waited(PATIENCE_BEFORE_FAILURE) => return Err(entry.error.clone()),
                _ => continue,
            }
            entry.reported = true;
        }
        Ok(())
    }

    /// How many files have been reported as bad.
    pub fn skipped(&self) -> u64 {
        self.0.values().filter(|entry| entry.reported && entry.error.kind() != ErrorKind::Io).count() as u64
    }

    /// Whether a later look could come out otherwise, though no file changes.
    pub fn is_waiting(&self) -> bool {
        self.0.values().any(|entry| !entry.reported || entry.error.kind() == ErrorKind::Io)
    }
}
