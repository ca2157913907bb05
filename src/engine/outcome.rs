//! Collects the workers' reports, and syncs their files while they go on working.

use std::collections::{BTreeMap, BTreeSet};

use shardmill_operators::{Layout, Usage};

use super::job::{Report, Target};
use super::options::{Event, Options};
use crate::model::error::{IoContext, Result};
use crate::model::ledger::{Extent, Notes};
use crate::store::Staging;

#[derive(Default)]
pub(super) struct Outcome {
    /// By the job's files.
    pub files: BTreeMap<usize, FileOutcome>,
    pub usage: BTreeMap<usize, Usage>,
    pub log: Vec<Extent>,
    pub log_entries: u64,
    pub layouts: BTreeMap<usize, Layout>,
    /// Each with its rows and its bytes.
    pub written: BTreeMap<Target, (u64, u64)>,
    pub emptied: BTreeSet<Target>,
    pub rows_read: u64,
    pub rows_written: u64,
    /// Category cells that were written and not null, and those of them without an id of their own.
    pub cells: u64,
    pub out_of_vocabulary: u64,
}

#[derive(Default)]
pub(super) struct FileOutcome {
    pub digest: Option<String>,
    pub notes: Notes,
    pub tallies: Vec<Extent>,
    pub rows_written: u64,
    /// By vocabulary.
    pub out_of_vocabulary: BTreeMap<usize, u64>,
}

pub(super) struct Collector<'a> {
    pub outcome: Outcome,
    staging: &'a Staging,
    options: &'a Options,
    /// Rows to read and to write.
    expected: (u64, u64),
}

impl<'a> Collector<'a> {
    pub fn new(staging: &'a Staging, options: &'a Options, expected: (u64, u64)) -> Self {
        Self { outcome: Outcome::default(), staging, options, expected }
    }

    pub fn receive(&mut self, report: Report) -> Result<()> {
        let outcome = &mut self.outcome;
        let is_progress = matches!(report, Report::Read { .. } | Report::Encoded { .. });
        match report {
            Report::Read { rows } => outcome.rows_read += rows,
            Report::Encoded { rows } => outcome.rows_written += rows,
            Report::Digest { file, digest } => outcome.files.entry(file).or_default().digest = Some(digest),
            Report::Notes { file, notes } => outcome.files.entry(file).or_default().notes.merge(&notes),
            Report::Kept { file, rows } => outcome.files.entry(file).or_default().rows_written += rows,
            Report::Cells { file, vocabulary, present, out_of_vocabulary } => {
                (outcome.cells, outcome.out_of_vocabulary) =
                    (outcome.cells + present, outcome.out_of_vocabulary + out_of_vocabulary);
                *outcome.files.entry(file).or_default().out_of_vocabulary.entry(vocabulary).or_default() +=
                    out_of_vocabulary;
            }
            Report::Stored { file: Some(file), extent, .. } => {
                extent.push_to(&mut outcome.files.entry(file).or_default().tallies)
            }
            Report::Stored { file: None, extent, entries } => {
                extent.push_to(&mut outcome.log);
                outcome.log_entries += entries;
            }
            Report::Packed { name } => self.staging.sync(&name)?,
            Report::Usage { vocabulary, usage } => outcome.usage.entry(vocabulary).or_default().merge(&usage),
            Report::Layout { split, layout } => _ = outcome.layouts.insert(split, layout),
            Report::Written { target, rows } => {
                let path = self.staging.path(&target.staged_name());
                self.staging.sync(&target.staged_name())?;
                outcome.written.insert(target, (rows, path.metadata().doing("read", &path)?.len()));
            }
            Report::Emptied { target } => _ = outcome.emptied.insert(target),
            Report::Failed(_) | Report::Done => {}
        }
        if is_progress {
            self.options.tell(Event::Progress {
                read: (outcome.rows_read, self.expected.0),
                written: (outcome.rows_written, self.expected.1),
            });
        }
        Ok(())
    }
}
