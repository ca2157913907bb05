//! What the leader tells the workers, and what they report. All of it can cross between processes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use shardmill_base::error::Error;
use shardmill_kernels::Moments;
use shardmill_operators::runs::{Piece, Run, Table};
use shardmill_operators::sequence::Written;
use shardmill_operators::{GroupUsage, Layout, Usage};

use super::histories::{HistoryOrders, HistoryOutcome};
use super::sequence::SequenceOrder;
use crate::model::label_use::fold_seed;
use crate::model::ledger::{Cells, Extent, FileId, RunningStats};
use crate::model::shard_set::ShardSet;
use crate::model::state::Fitted;
use crate::model::value_hashes::ValueHashes;
use crate::published::entries::CarryOver;
use crate::sink::Sharding;
use crate::source::{Chunk, InputFile, SharedFile};

/// One epoch's work.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Job {
    /// No job follows, so each operator can free its memory as soon as its part is done.
    pub is_last: bool,
    /// For a job that writes every row, in order, to one file of plain records: where each file's rows start, and where
    /// the last end.
    pub streamed: Vec<u64>,
    /// About how many bytes a batch may have.
    pub batch_bytes: u64,
    /// Where stored state is read from.
    pub root: PathBuf,
    /// Where files are written.
    pub staging: PathBuf,
    /// Starts the names of new segments.
    pub sequence: u64,
    /// How many attempts at this commit came before.
    pub attempt: u32,
    pub splits: Vec<SplitOrder>,
    pub files: Vec<Reading>,
    /// Each with its worker.
    pub tasks: Vec<(usize, Task)>,
    /// For each statistic, the values in use if there are any, and the moments of the fitted files that are not read now.
    pub statistics: Vec<(Option<Fitted>, Moments)>,
    /// What is stored of the vocabularies and groups, where counting goes on from that.
    pub runs: BTreeMap<Table, Vec<Run>>,
    /// By vocabulary, where counting starts from nothing: the runs whose ids the values keep.
    pub earlier_ids: BTreeMap<usize, Vec<Run>>,
    pub histories: HistoryOrders,
    /// `None` if the plan has no sequence, or the job leaves it as it is.
    pub sequence_order: Option<SequenceOrder>,
    /// The run of each join with a large table.
    pub joins: Vec<Run>,
    /// The tables whose latest runs are merged, each with the first of those.
    pub merged: BTreeMap<Table, usize>,
    /// Whether `categories/` is written.
    pub writes_categories: bool,
    /// If so, how each vocabulary's file is made.
    pub exports: Vec<Export>,
    /// The files whose rows leave the shards.
    pub leaving: BTreeSet<FileId>,
    /// The shard sets that lose some of their rows, by their place in the state.
    pub thinned: BTreeMap<usize, ShardSet>,
    /// The vocabularies that get a table from old ids to new, each with where its old ids started.
    pub remapped: BTreeMap<usize, u64>,
    /// The generations that those tables join.
    pub generations: (u64, u64),
    /// By vocabulary, the ids that new values take first, lowest first.
    pub free_ids: BTreeMap<usize, Arc<Vec<u32>>>,
    /// The values of each of the pipeline's `excludes`.
    pub excluded: Vec<Arc<ValueHashes>>,
    /// Each of those shard sets' shards is written again in today's types, even if it loses no row.
    pub converts: bool,
    /// The vocabularies whose stored keys are of narrower types, with the names of those.
    pub retyped: BTreeMap<usize, Vec<String>>,
    /// The tables that do not go on from what is stored under their signatures.
    pub displaced: BTreeSet<usize>,
}

/// How a vocabulary's file in `categories/` is made.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Export {
    /// Of all its runs.
    Listed,
    /// Of the job's changes, and of the last commit's file, whose counts stay unless the job has `earlier_ids`. A vocabulary
    /// that had no ids needs no file.
    Patched { earlier: Option<PathBuf> },
}

impl Job {
    /// Whether a segment belongs to this job's commit, and so lies in its staging folder.
    pub fn stages(&self, segment: &str) -> bool {
        segment.starts_with(&format!("{}-", self.sequence))
    }

    /// Whether these rows feed the fitted steps now.
    pub fn is_fitted(&self, part: Part, stage: usize) -> bool {
        self.is_counted(part, stage) && self.splits[part.split].fit
    }

    /// Whether they add to the running statistics now.
    pub fn is_counted(&self, part: Part, stage: usize) -> bool {
        let file = &self.files[part.file];
        file.counted && !(file.is_resumed && stage == 0)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SplitOrder {
    pub name: String,
    pub fit: bool,
    pub sharding: Sharding,
    /// How large a row group is, if not as suits the shuffle.
    pub part_size: Option<u64>,
}

impl SplitOrder {
    /// For rows that belong to no dataset.
    pub fn alone(sharding: Sharding) -> Self {
        Self { name: String::new(), fit: false, sharding, part_size: None }
    }
}

/// The rows that one of the job's files gives to one of its splits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Part {
    pub file: usize,
    pub split: usize,
}

impl Part {
    /// Stands for the file of rows that a sequence has made of many.
    pub const NO_FILE: usize = usize::MAX;
}

/// An input file, and what is done with its rows.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub file: Arc<SharedFile>,
    /// The pipeline's input that it belongs to. With none, all its rows go to the first split.
    pub input: Option<usize>,
    /// What the commit calls it.
    pub id: FileId,
    /// Its events are stored with those of the files that have the same.
    pub slice: u32,
    /// Seeds the folds of its rows.
    pub identity: u64,
    pub rows: u64,
    /// Those of the job's files before it.
    pub rows_before: u64,
    /// They add to the running statistics.
    pub counted: bool,
    /// An earlier attempt has counted them for the first stage.
    pub is_resumed: bool,
    pub written: bool,
}

impl Reading {
    /// For a file that is written whole, and not counted.
    pub fn of(file: &Arc<InputFile>) -> Self {
        let identity = fold_seed(&file.found.key.name);
        let shared = Arc::new(SharedFile::Here(file.clone()));
        Self {
            file: shared,
            input: None,
            id: FileId::default(),
            slice: 0,
            identity,
            rows: file.rows(),
            rows_before: 0,
            counted: false,
            is_resumed: false,
            written: true,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Task {
    Scan {
        file: usize,
        chunk: Chunk,
    },
    /// Unpacks a file from its start, and hands its parcels round. They count as this task's chunks.
    Unpack {
        file: usize,
    },
    Digest {
        file: usize,
    },
    /// Stored entries: all, or those of one vocabulary.
    Load {
        extent: Extent,
        purpose: Load,
        only: Option<String>,
    },
    /// The statistics of an earlier pipeline's table, in the log of format 1.
    Inherit {
        extent: Extent,
        carry_over: CarryOver,
    },
    LoadPiece {
        piece: Piece,
        wanted: Wanted,
    },
    /// Takes the leaving files' rows out of a shard.
    Filter {
        shard_set: usize,
        shard: usize,
    },
}

/// What is taken from a piece of a run.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Wanted {
    Ids {
        vocabulary: u32,
        purpose: Load,
    },
    /// Those in use.
    Summaries {
        table: u32,
    },
    Inherited(CarryOver),
}

/// The runs that a job can add to a table, oldest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum RunKind {
    Merged,
    /// Of the log of format 1, or of the ids whose values a recount has not met.
    Restored,
    Changes,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Load {
    /// Counting goes on from what is stored.
    Restore,
    /// Restores the ids and the groups' statistics in use, for counting again from nothing.
    RestorePublished,
    /// Likewise, the ids alone.
    RestoreIds,
    Retract,
    /// Adds what an earlier attempt has counted.
    Resume,
    /// Looks the values up, to pair their old ids with the new.
    Remap,
}

/// The rows of a commit that are ordered and cut into shards together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ShardSetKey {
    pub split: usize,
    /// A hash of its hive folders.
    pub partition: Option<u128>,
}

impl ShardSetKey {
    pub fn new(split: usize, folder: Option<&str>) -> Self {
        Self { split, partition: folder.map(|folder| xxhash_rust::xxh3::xxh3_128(folder.as_bytes())) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum ShardId {
    New {
        shard_set: ShardSetKey,
        index: u64,
    },
    /// By its place in the state.
    Filtered {
        shard_set: usize,
        shard: usize,
    },
}

/// A batch that a fitted step has counted.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub part: Part,
    pub stage: usize,
    /// For a batch of categories: their vocabulary, and how many they are.
    pub cells: Option<(usize, Cells)>,
}

impl Tally {
    pub fn add_to(&self, running_stats: &mut RunningStats) {
        if let Some((vocabulary, cells)) = self.cells {
            running_stats.cells_at(vocabulary).add(cells);
        }
    }
}

/// What a frame of state belongs to.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Owner {
    Batch(Tally),
    Block {
        shard_set: ShardSetKey,
        shard: u64,
        index: u64,
    },
    /// The ids of the sequences that a shard keeps.
    Filtered(ShardId),
}

/// A file that the workers write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Target {
    /// `kind` is a place among the kinds of file that the plan's formats have.
    Shard {
        shard: ShardId,
        kind: usize,
        rows: u64,
    },
    Unique {
        vocabulary: usize,
        first_id: u64,
        size: u32,
    },
    Groups {
        table: usize,
        in_use: bool,
    },
    Remap {
        vocabulary: usize,
        generations: (u64, u64),
    },
}

impl Target {
    /// With no suffix, so that no glob takes it for data.
    pub fn staged_name(self) -> String {
        match self {
            Self::Shard { shard: ShardId::New { shard_set, index }, kind, .. } => {
                format!("shard-{}-{:x}-{index}-{kind}", shard_set.split, shard_set.partition.unwrap_or(0))
            }
            Self::Shard { shard: ShardId::Filtered { shard_set, shard }, kind, .. } => {
                format!("filtered-{shard_set}-{shard}-{kind}")
            }
            Self::Unique { vocabulary, .. } => format!("unique-{vocabulary}"),
            Self::Groups { table, in_use } => format!("groups-{table}-{in_use}"),
            Self::Remap { vocabulary, .. } => format!("remap-{vocabulary}"),
        }
    }

    /// Spreads files over the workers.
    pub fn route(self) -> u64 {
        match self {
            Self::Shard { shard: ShardId::New { shard_set, index }, kind, .. } => {
                shard_set.split as u64 + u64::from(shard_set.partition.unwrap_or(0) as u32) + index + kind as u64
            }
            Self::Shard { shard: ShardId::Filtered { shard_set, shard }, .. } => (shard_set + shard) as u64,
            Self::Groups { table, .. } => table as u64,
            Self::Unique { vocabulary, .. } | Self::Remap { vocabulary, .. } => vocabulary as u64,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Report {
    Failed(Failure),
    /// Some of them may lie in no range of their input's `split`.
    Read {
        file: usize,
        rows: u64,
        /// Those of the frames that were made of them.
        in_frames: u64,
        unassigned: u64,
    },
    Encoded {
        rows: u64,
    },
    Digest {
        file: usize,
        digest: String,
    },
    /// A stage has counted a frame of so many rows. A [`Tally`] follows for each of its `batches`.
    Observed {
        part: Part,
        stage: usize,
        rows: u64,
        batches: usize,
        /// Its `rows` are those that the stage's filters have left.
        running_stats: RunningStats,
    },
    /// Of rows that are counted, before any step.
    Inspected {
        part: Part,
        inspection: Inspection,
    },
    /// Some of the ids that a file's rows have, without their offset.
    Held {
        file: usize,
        vocabulary: usize,
        ids: RoaringBitmap,
    },
    /// So many of a vocabulary's free ids have been given out.
    Reused {
        vocabulary: usize,
        ids: u32,
    },
    /// Of a batch that has nothing to store.
    Tallied(Tally),
    /// Rows that are counted, and have passed every filter.
    Passed {
        part: Part,
        rows: u64,
    },
    /// Rows of a file on their way to the shards.
    Kept {
        shard_set: ShardSetKey,
        folder: String,
        file: usize,
        rows: u64,
    },
    /// Rows that are left out, since rows of the file `to` have their keys.
    Lost {
        file: usize,
        to: usize,
        rows: u64,
    },
    /// Of an output column of ids that no step has made.
    Largest {
        part: Part,
        column: usize,
        id: i32,
    },
    Warning(String),
    /// From a worker of this process, at any time.
    DeviceWarning(String),
    /// Category cells of those rows: how many are not null, and how many have no id of their own.
    Cells {
        part: Part,
        vocabulary: usize,
        present: u64,
        out_of_vocabulary: u64,
    },
    /// A frame of state.
    Stored {
        owner: Owner,
        extent: Extent,
    },
    /// One worker's part of a new run.
    Pieces {
        table: Table,
        kind: RunKind,
        pieces: Vec<Piece>,
    },
    /// A segment is complete, and can be synced.
    Packed {
        name: String,
    },
    /// How many values have an id now.
    Size {
        vocabulary: usize,
        size: u32,
    },
    /// This and the next say by how much one worker's share has changed.
    Usage {
        vocabulary: usize,
        usage: Usage,
    },
    GroupUsage {
        table: usize,
        usage: GroupUsage,
    },
    History {
        history: usize,
        outcome: HistoryOutcome,
    },
    /// What one worker has stored of a sequence.
    Sequence(Written),
    /// Rows of a file that are no events of the sequence, since their key or their time is null.
    Unusable {
        file: usize,
        rows: u64,
    },
    Layout {
        shard_set: ShardSetKey,
        layout: Layout,
    },
    /// A file that is not complete yet has so many more bytes.
    Grown {
        target: Target,
        bytes: u64,
    },
    /// A file is complete, and can be synced.
    Written {
        target: Target,
        bytes: u64,
        checksum: String,
    },
    /// Every row of this shard leaves.
    Emptied {
        shard: ShardId,
    },
    Done,
}

/// What some rows of the input are like.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Inspection {
    pub rows: u64,
    /// For each input column that was read.
    pub nulls: BTreeMap<String, Cells>,
    /// For each of the checks' `expect`, the rows for which it is false.
    pub violations: Vec<u64>,
}

/// An error, and the input file of the job that caused it, if one did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub error: Error,
    pub file: Option<usize>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, file: None }
    }
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl Report {
    /// `None` if there are none.
    pub fn pieces(table: Table, kind: RunKind, pieces: Vec<Piece>) -> Option<Self> {
        (!pieces.is_empty()).then_some(Self::Pieces { table, kind, pieces })
    }

    pub fn bad_file(file: usize, error: Error) -> Self {
        Self::Failed(Failure { error, file: Some(file) })
    }
}
