//! Collects the workers' reports, and syncs their files while they go on working.

use std::collections::{BTreeMap, BTreeSet};

use shardmill_operators::{GroupUsage, Layout, Usage};

use super::job::{Part, Report, Target};
use super::options::{Event, Options};
use crate::model::error::{IoContext, Result};
use crate::model::ledger::{Extent, Notes};
use crate::store::Staging;

#[derive(Default)]
pub(super) struct Outcome {
    /// By the job's files.
    pub files: BTreeMap<usize, FileOutcome>,
    pub parts: BTreeMap<Part, PartOutcome>,
    pub usage: BTreeMap<usize, Usage>,
    pub group_usage: BTreeMap<usize, GroupUsage>,
    pub log: Vec<Extent>,
    pub log_entries: u64,
    pub layouts: BTreeMap<usize, Layout>,
    /// Each with its rows and its bytes.
    pub written: BTreeMap<Target, (u64, u64)>,
    pub emptied: BTreeSet<Target>,
    pub rows_read: u64,
    pub rows_unassigned: u64,
    pub rows_written: u64,
    /// Category cells that were written and not null, and those of them without an id of their own.
    pub cells: u64,
    pub out_of_vocabulary: u64,
}

impl Outcome {
    /// Each with its split.
    pub fn parts_of(&self, file: usize) -> impl Iterator<Item = (usize, &PartOutcome)> {
        self.parts
            .range(Part { file, split: 0 }..Part { file: file + 1, split: 0 })
            .map(|(part, own)| (part.split, own))
    }
}

#[derive(Clone, Default)]
pub(super) struct FileOutcome {
    pub digest: String,
    pub tallies: Vec<Extent>,
}

#[derive(Default)]
pub(super) struct PartOutcome {
    pub notes: Notes,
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
            Report::Read { rows, unassigned } => {
                outcome.rows_read += rows;
                outcome.rows_unassigned += unassigned;
            }
            Report::Encoded { rows } => outcome.rows_written += rows,
            Report::Digest { file, digest } => outcome.files.entry(file).or_default().digest = digest,
            Report::Notes { part, notes } => outcome.parts.entry(part).or_default().notes.merge(&notes),
            Report::Kept { part, rows } => outcome.parts.entry(part).or_default().rows_written += rows,
            Report::Cells { part, vocabulary, present, out_of_vocabulary } => {
                outcome.cells += present;
                outcome.out_of_vocabulary += out_of_vocabulary;
                *outcome.parts.entry(part).or_default().out_of_vocabulary.entry(vocabulary).or_default() +=
                    out_of_vocabulary;
            }
            Report::GroupUsage { table, usage } => outcome.group_usage.entry(table).or_default().merge(&usage),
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
