//! Files that are passed over for now: bad ones, unreadable ones, and those that may still be being written.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::file::Stamp;

use super::growing::Growing;
use crate::model::ledger::FileRecord;
use crate::options::Options;
use crate::pipeline::OnBadFile;
use crate::pipeline::Pipeline;
use crate::source::{Found, Location};

/// How long a file that cannot be decoded must lie still before it counts as bad, not as unfinished.
const PATIENCE_BEFORE_REPORT: Duration = Duration::from_secs(3);
const PATIENCE_BEFORE_FAILURE: Duration = Duration::from_secs(10);
/// An I/O error says nothing of the file, so it is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A file that changed while it was read is left until it has been still for this long.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Quarantine {
    /// By input and place, since a file may be bad for one input and good for another.
    files: BTreeMap<(usize, Location), Entry>,
    /// The warnings of the latest look.
    warnings: Vec<String>,
    /// In a watch.
    pub growing: Option<Arc<Growing>>,
    /// Some file of the latest look may still grow.
    has_growing: Cell<bool>,
}

struct Entry {
    stamp: Stamp,
    error: Error,
    policy: OnBadFile,
    since: Instant,
    reported: bool,
    /// It changed while it was read.
    moving: bool,
    /// For a file of a table, whose stamp only the log can give: whether the latest look has found it with that stamp.
    is_in_log: Option<Cell<bool>>,
}

impl Entry {
    fn is_about(&self, location: &Location, stamp: &Stamp) -> bool {
        if location.as_local().is_some() { *stamp == self.stamp } else { stamp.is_same_object(&self.stamp) }
    }
}

impl Quarantine {
    pub fn add(&mut self, input: usize, file: &Found, error: Error, policy: OnBadFile) {
        let key = (input, file.location.clone());
        let reported =
            self.files.get(&key).is_some_and(|old| old.reported && old.is_about(&file.location, &file.stamp));
        let stamp = file.stamp.clone();
        let moving = file.check_unchanged().is_err();
        let is_in_log = file.is_of_table().then(|| Cell::new(true));
        self.files.insert(key, Entry { stamp, error, policy, since: Instant::now(), reported, moving, is_in_log });
    }

    /// Passes over a file that has failed a check, until it changes.
    pub fn hold_back(&mut self, input: usize, file: &Found, error: Error, options: &Options) {
        options.warn(format!("held back {error}"));
        self.add(input, file, error, OnBadFile::Skip);
        self.files.entry((input, file.location.clone())).and_modify(|entry| entry.reported = true);
    }

    /// Whether a watch should wait for more of a file that has no end to show that it is whole.
    pub fn may_grow(&self, file: &Found) -> bool {
        let may_grow = self.growing.as_ref().is_some_and(|growing| growing.may_grow(file));
        self.has_growing.set(self.has_growing.get() || may_grow);
        may_grow
    }

    /// Why the input passes over the file, if it has been tried.
    pub fn problem(&self, input: usize, file: &Found) -> Option<Error> {
        let entry = self.files.get(&(input, file.location.clone()))?;
        if let Some(is_in_log) = &entry.is_in_log {
            is_in_log.set(entry.is_about(&file.location, &file.stamp));
        }
        let is_due = entry.error.kind() == ErrorKind::Io && entry.since.elapsed() >= RETRY_AFTER;
        let still_holds = entry.moving || (entry.is_about(&file.location, &file.stamp) && !is_due);
        still_holds.then(|| entry.error.clone())
    }

    pub fn holds(&self, pipeline: &Pipeline, index: usize, file: &Found, record: Option<&FileRecord>) -> bool {
        let input = &pipeline.inputs[index];
        let is_new = record.is_none_or(|record| record.stamp != file.stamp)
            && !pipeline.registry.sources.detects_partial_files(file, &input.reading);
        // A marker is the writer's own word that it has finished.
        (is_new && input.ready.is_none() && self.may_grow(file)) || self.problem(index, file).is_some()
    }

    /// Forgets a file that has been read after all.
    pub fn clear(&mut self, input: usize, file: &Found) {
        self.files.remove(&(input, file.location.clone()));
    }

    /// Passes on those warnings of a look at the inputs that the last look did not have.
    pub fn warn_once(&mut self, warnings: &[String], options: &Options) {
        warnings.iter().filter(|warning| !self.warnings.contains(warning)).for_each(|warning| options.warn(warning));
        self.warnings = warnings.to_vec();
    }

    /// Forgets the files that have changed, and reports the others once. With `patient`, a file first gets time to grow.
    pub fn review(&mut self, options: &Options, patient: bool) -> Result<()> {
        self.has_growing.set(false);
        if let Some(growing) = &self.growing {
            growing.tidy();
        }
        self.files.retain(|(_, location), entry| {
            if let Some(is_in_log) = &entry.is_in_log {
                return is_in_log.take();
            }
            let Ok(now) = location.stamp(&options.stop) else {
                return location.as_local().is_none() && entry.since.elapsed() < RETRY_AFTER;
            };
            let now = if entry.is_about(location, &now) { entry.stamp.clone() } else { now };
            if entry.moving && now != entry.stamp {
                entry.stamp = now.clone();
                entry.since = Instant::now();
            }
            now == entry.stamp && !(entry.moving && entry.since.elapsed() >= QUIET)
        });
        // Several inputs may find the same fault in one file.
        let mut said = BTreeSet::new();
        let mut warn = |warning: String| {
            if said.insert(warning.clone()) {
                options.warn(warning);
            }
        };
        for entry in self.files.values_mut().filter(|entry| !entry.reported && !entry.moving) {
            let waited = |patience| !patient || entry.since.elapsed() >= patience;
            match (entry.error.kind(), entry.policy) {
                (ErrorKind::Io, _) => warn(format!("will try again: {}", entry.error)),
                (_, OnBadFile::Skip) if waited(PATIENCE_BEFORE_REPORT) => warn(format!("skipped {}", entry.error)),
                (_, OnBadFile::Fail) if waited(PATIENCE_BEFORE_FAILURE) => return Err(entry.error.clone()),
                _ => continue,
            }
            entry.reported = true;
        }
        Ok(())
    }

    /// How many files have been reported as bad.
    pub fn skipped(&self) -> u64 {
        let bad = self.files.iter().filter(|(_, entry)| entry.reported && entry.error.kind() != ErrorKind::Io);
        bad.map(|((_, location), _)| location).collect::<BTreeSet<_>>().len() as u64
    }

    /// Whether a later look could come out otherwise, though no file changes.
    pub fn is_waiting(&self) -> bool {
        self.has_growing.get()
            || self.files.values().any(|entry| !entry.reported || entry.error.kind() == ErrorKind::Io)
    }
}
