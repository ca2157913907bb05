//! Files that are passed over for now: bad ones, unreadable ones, and those that may still be being written.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::options::Options;
use super::writing::Writing;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::ledger::{FileRecord, Stamp};
use crate::pipeline::{Input, OnBadFile};
use crate::source::{Found, Location};

/// How long a file that cannot be decoded must lie still before it counts as bad, not as unfinished.
const PATIENCE_BEFORE_REPORT: Duration = Duration::from_secs(3);
const PATIENCE_BEFORE_FAILURE: Duration = Duration::from_secs(10);
/// An I/O error says nothing of the file, so it is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A file that changed while it was read is left until it has been still for this long.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Aside {
    files: BTreeMap<Location, Entry>,
    /// In a watch.
    pub writing: Option<Arc<Writing>>,
    /// Some file of the latest look may still grow.
    growing: Cell<bool>,
}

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
        let reported = self.files.get(&file.location).is_some_and(|old| old.reported && old.stamp == file.stamp);
        let (stamp, moving) = (file.stamp.clone(), file.check_unchanged().is_err());
        self.files
            .insert(file.location.clone(), Entry { stamp, error, policy, since: Instant::now(), reported, moving });
    }

    /// Why the file is passed over, if it has been tried.
    pub fn problem(&self, file: &Found) -> Option<Error> {
        let is_due = |entry: &Entry| entry.error.kind() == ErrorKind::Io && entry.since.elapsed() >= RETRY_AFTER;
        let entry = self
            .files
            .get(&file.location)
            .filter(|entry| entry.moving || (entry.stamp == file.stamp && !is_due(entry)));
        entry.map(|entry| entry.error.clone())
    }

    pub fn holds(&self, file: &Found, input: &Input, record: Option<&FileRecord>) -> bool {
        let is_new = record.is_none_or(|record| record.stamp != file.stamp) && !input.reading.shows_when_whole(file);
        // A marker is the writer's own word that it has finished.
        let may_grow =
            is_new && input.ready.is_none() && self.writing.as_ref().is_some_and(|writing| writing.may_grow(file));
        self.growing.set(self.growing.get() || may_grow);
        may_grow || self.problem(file).is_some()
    }

    /// Forgets a file that has been read after all.
    pub fn clear(&mut self, file: &Found) {
        self.files.remove(&file.location);
    }

    /// Forgets the files that have changed, and reports the others once. With `patient`, a file first gets time to grow.
    pub fn review(&mut self, options: &Options, patient: bool) -> Result<()> {
        self.growing.set(false);
        self.writing.iter().for_each(|writing| writing.tidy());
        self.files.retain(|location, entry| {
            let Ok(now) = location.stamp() else {
                return location.as_local().is_none() && entry.since.elapsed() < RETRY_AFTER;
            };
            let now = if location.as_local().is_none() && now.is_same_object(&entry.stamp) {
                entry.stamp.clone()
            } else {
                now
            };
            if entry.moving && now != entry.stamp {
                (entry.stamp, entry.since) = (now.clone(), Instant::now());
            }
            now == entry.stamp && !(entry.moving && entry.since.elapsed() >= QUIET)
        });
        for entry in self.files.values_mut().filter(|entry| !entry.reported && !entry.moving) {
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
        self.files.values().filter(|entry| entry.reported && entry.error.kind() != ErrorKind::Io).count() as u64
    }

    /// Whether a later look could come out otherwise, though no file changes.
    pub fn is_waiting(&self) -> bool {
        self.growing.get() || self.files.values().any(|entry| !entry.reported || entry.error.kind() == ErrorKind::Io)
    }
}
