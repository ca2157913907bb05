//! Collects the workers' reports, and syncs their files while they go on working.

use std::collections::{BTreeMap, BTreeSet};

use roaring::RoaringBitmap;
use shardmill_base::error::{Error, Result};
use shardmill_base::wording::grouped;
use shardmill_operators::runs::{Piece, Table};
use shardmill_operators::{GroupUsage, Layout, Usage};

use super::histories::HistoryOutcome;
use super::messages::{Failure, Owner, Part, Report, RunKind, ShardId, ShardSetKey, Target};
use super::progress::CountedFile;
use super::sequence::SequenceOutcome;
use crate::model::ledger::{Extent, RunningStats};
use crate::options::{Event, Options};
use crate::store::{Staging, Syncs};

/// More folders than this in one commit come of a column that is no partition.
const MOST_PARTITIONS: usize = 100_000;

/// A large file is synced each time that it has grown by this much, so that the disk works while the workers do.
const SYNC_EVERY: u64 = 48 << 20;

/// A shard's rows, and each of its kinds of file.
type Written = (u64, BTreeMap<usize, StagedShard>);

pub(crate) struct StagedShard {
    pub name: String,
    pub bytes: u64,
    pub checksum: String,
}

#[derive(Default)]
pub(crate) struct Outcome {
    /// By the job's files.
    pub files: BTreeMap<usize, FileOutcome>,
    pub parts: BTreeMap<Part, PartOutcome>,
    /// By vocabulary, how many values have an id.
    pub sizes: BTreeMap<usize, u32>,
    /// Likewise, how many of its free ids have been given out.
    pub reused: BTreeMap<usize, u32>,
    /// Likewise, the cells that were written and not null.
    pub cells_by_vocabulary: BTreeMap<usize, u64>,
    /// By how much the use of vocabularies and tables has changed.
    pub usage: BTreeMap<usize, Usage>,
    pub group_usage: BTreeMap<usize, GroupUsage>,
    pub histories: BTreeMap<usize, HistoryOutcome>,
    pub sequence: SequenceOutcome,
    pub pieces: BTreeMap<(Table, RunKind), Vec<Piece>>,
    pub shard_sets: BTreeMap<ShardSetKey, ShardSetOutcome>,
    pub shards: BTreeMap<ShardId, Written>,
    pub emptied: BTreeSet<ShardId>,
    /// Those of the shards that have lost some sequences.
    pub new_origins: BTreeMap<ShardId, Vec<Extent>>,
    /// The files that are no shards, with their checksums.
    pub exported: BTreeMap<Target, String>,
    pub warnings: BTreeSet<String>,
    pub rows_duplicate: u64,
    pub rows_read: u64,
    pub rows_unassigned: u64,
    pub rows_written: u64,
    /// Category cells that were written and not null, and those of them without an id of their own.
    pub cells: u64,
    pub out_of_vocabulary: u64,
}

impl Outcome {
    /// Takes in what an earlier attempt has counted of a file. One that is read again reports its rows itself.
    pub fn resume(&mut self, file: usize, counted: &CountedFile, is_read: bool) {
        self.files.entry(file).or_default().value_counts.clone_from(&counted.value_counts);
        self.rows_unassigned += if is_read { 0 } else { counted.unassigned };
        for (&split, own) in &counted.parts {
            let rows = if is_read { 0 } else { own.rows };
            *self.running_stats(Part { file, split }) = RunningStats { rows, ..own.clone() };
        }
    }

    fn running_stats(&mut self, part: Part) -> &mut RunningStats {
        &mut self.parts.entry(part).or_default().running_stats
    }

    /// The staged files of the shards, in order.
    pub fn shard_names(&self) -> impl Iterator<Item = &String> {
        self.shards.values().flat_map(|(_, files)| files.values()).map(|file| &file.name)
    }
    /// Each with its split.
    pub fn parts_of(&self, file: usize) -> impl Iterator<Item = (usize, &PartOutcome)> {
        self.parts
            .range(Part { file, split: 0 }..Part { file: file + 1, split: 0 })
            .map(|(part, own)| (part.split, own))
    }
}

#[derive(Clone, Default)]
pub(crate) struct FileOutcome {
    pub digest: String,
    pub value_counts: Vec<Extent>,
    pub lost_to: BTreeSet<usize>,
    /// By vocabulary, for those whose ids the plan follows.
    pub held_ids: BTreeMap<usize, RoaringBitmap>,
}

#[derive(Default)]
pub(crate) struct ShardSetOutcome {
    pub folder: String,
    /// By the job's files.
    pub rows: BTreeMap<usize, u64>,
    pub layout: Option<Layout>,
    /// By shard and block.
    pub origins: BTreeMap<(u64, u64), Extent>,
}

#[derive(Default)]
pub(crate) struct PartOutcome {
    pub running_stats: RunningStats,
    /// How many of its rows came before the steps, and how many of those each `expect` is false for.
    pub inspected: u64,
    pub violations: Vec<u64>,
    /// By output column.
    pub largest_ids: BTreeMap<usize, i32>,
    /// By vocabulary.
    pub out_of_vocabulary: BTreeMap<usize, u64>,
}

pub(crate) struct Collector<'a> {
    pub outcome: Outcome,
    staging: &'a Staging,
    options: &'a Options,
    /// Rows to read and to write.
    expected: (u64, u64),
    unsynced: BTreeMap<Target, u64>,
    syncs: Syncs,
}

impl<'a> Collector<'a> {
    pub fn new(staging: &'a Staging, options: &'a Options, expected: (u64, u64)) -> Self {
        Self {
            outcome: Outcome::default(),
            staging,
            options,
            expected,
            unsynced: BTreeMap::new(),
            syncs: Syncs::new(staging),
        }
    }

    /// Waits until every file that was reported is synced.
    pub fn finish(self) -> Result<Outcome> {
        self.syncs.wait(&self.options.stop).map(|()| self.outcome)
    }

    pub fn receive(&mut self, report: Report) -> Result<(), Failure> {
        match report {
            Report::Failed(failure) => Err(failure),
            other => Ok(self.note(other)?),
        }
    }

    fn note(&mut self, report: Report) -> Result<()> {
        let outcome = &mut self.outcome;
        let is_progress = matches!(report, Report::Read { .. } | Report::Encoded { .. });
        match report {
            Report::Read { rows, unassigned, .. } => {
                outcome.rows_read += rows;
                outcome.rows_unassigned += unassigned;
            }
            Report::Encoded { rows } => outcome.rows_written += rows,
            Report::Digest { file, digest } => outcome.files.entry(file).or_default().digest = digest,
            Report::Observed { part, running_stats, .. } => {
                outcome.running_stats(part).merge(&RunningStats { rows: 0, ..running_stats })
            }
            Report::Inspected { part, inspection } => {
                let own = outcome.parts.entry(part).or_default();
                own.running_stats.merge(&RunningStats { nulls: inspection.nulls, ..RunningStats::default() });
                own.inspected += inspection.rows;
                own.violations.resize(inspection.violations.len(), 0);
                own.violations.iter_mut().zip(inspection.violations).for_each(|(all, rows)| *all += rows);
            }
            Report::Held { file, vocabulary, ids } => {
                *outcome.files.entry(file).or_default().held_ids.entry(vocabulary).or_default() |= ids;
            }
            Report::Reused { vocabulary, ids } => _ = outcome.reused.insert(vocabulary, ids),
            Report::Tallied(tally) => tally.add_to(outcome.running_stats(tally.part)),
            Report::Passed { part, rows } => outcome.running_stats(part).rows += rows,
            Report::Kept { shard_set, folder, file, rows } => {
                *outcome.shard_sets.entry(shard_set).or_default().rows.entry(file).or_default() += rows;
                outcome.shard_sets.entry(shard_set).or_default().folder = folder;
                if outcome.shard_sets.len() > MOST_PARTITIONS {
                    let most = grouped(MOST_PARTITIONS as u64);
                    return Err(Error::output(format!(
                        "`partition_by` makes more than {most} folders, the limit for a commit"
                    ))
                    .with_remedy("name columns with fewer values"));
                }
            }
            Report::Lost { file, to, rows } => {
                outcome.rows_duplicate += rows;
                outcome.files.entry(file).or_default().lost_to.extend((to != file).then_some(to));
            }
            Report::Largest { part, column, id } => {
                let largest = outcome.parts.entry(part).or_default().largest_ids.entry(column).or_insert(id);
                *largest = id.max(*largest);
            }
            Report::Warning(warning) | Report::DeviceWarning(warning) => _ = outcome.warnings.insert(warning),
            Report::Cells { part, vocabulary, present, out_of_vocabulary } => {
                outcome.cells += present;
                *outcome.cells_by_vocabulary.entry(vocabulary).or_default() += present;
                outcome.out_of_vocabulary += out_of_vocabulary;
                *outcome.parts.entry(part).or_default().out_of_vocabulary.entry(vocabulary).or_default() +=
                    out_of_vocabulary;
            }
            Report::GroupUsage { table, usage } => outcome.group_usage.entry(table).or_default().merge(&usage),
            Report::Stored { owner: Owner::Block { shard_set, shard, index }, extent } => {
                outcome.shard_sets.entry(shard_set).or_default().origins.insert((shard, index), extent);
            }
            Report::Stored { owner: Owner::Batch(tally), extent } => {
                tally.add_to(outcome.running_stats(tally.part));
                extent.push_to(&mut outcome.files.entry(tally.part.file).or_default().value_counts)
            }
            Report::Stored { owner: Owner::Filtered(shard), extent } => {
                extent.push_to(outcome.new_origins.entry(shard).or_default());
            }
            Report::Sequence(written) => outcome.sequence.add(written),
            Report::Unusable { file, rows } => *outcome.sequence.unusable.entry(file).or_default() += rows,
            Report::Pieces { table, kind, pieces } => outcome.pieces.entry((table, kind)).or_default().extend(pieces),
            Report::History { history, outcome: own } => outcome.histories.entry(history).or_default().merge(own),
            Report::Size { vocabulary, size } => _ = outcome.sizes.insert(vocabulary, size),
            Report::Packed { name } => self.syncs.add(name)?,
            Report::Usage { vocabulary, usage } => outcome.usage.entry(vocabulary).or_default().merge(&usage),
            Report::Layout { shard_set, layout } => {
                outcome.shard_sets.entry(shard_set).or_default().layout = Some(layout)
            }
            Report::Grown { target, bytes } => {
                let unsynced = self.unsynced.entry(target).or_default();
                *unsynced += bytes;
                if *unsynced >= SYNC_EVERY {
                    *unsynced = 0;
                    self.staging.sync_so_far(&target.staged_name())?;
                }
            }
            Report::Written { target, bytes, checksum } => {
                let name = target.staged_name();
                self.syncs.add(name.clone())?;
                if let Target::Shard { shard, kind, rows } = target {
                    let (_, files) = outcome.shards.entry(shard).or_insert((rows, BTreeMap::new()));
                    files.insert(kind, StagedShard { name, bytes, checksum });
                } else {
                    outcome.exported.insert(target, checksum);
                }
            }
            Report::Emptied { shard } => _ = outcome.emptied.insert(shard),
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
