//! The rows that one commit wrote to one split, and the file that each came from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use shardmill_kernels::Permutation;

use super::ledger::{Extent, FileId};

/// Which of a shard's files something is: a format, and where that has several files, one of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct KindName {
    pub format: String,
    /// Empty where the format has one file.
    pub part: String,
}

/// How release 0.1.0 stored its kinds, in the order in which the manifest lists them. Others are `format/part`.
const FIRST_KINDS: [(&str, &str, &str); 7] = [
    ("Parquet", "parquet", ""),
    ("TfRecord", "tfrecord", ""),
    ("ArrayRecord", "array_record", ""),
    ("Dlrm", "dlrm", ""),
    ("Dense", "npy", "dense"),
    ("Sparse", "npy", "sparse"),
    ("Labels", "npy", "labels"),
];

/// Sorts formats as signatures and the manifest list them, whatever order they were named or registered in.
pub(crate) fn format_order(name: &str) -> (usize, &str) {
    (FIRST_KINDS.iter().position(|(_, format, _)| *format == name).unwrap_or(FIRST_KINDS.len()), name)
}

impl From<String> for KindName {
    fn from(stored: String) -> Self {
        let (format, part) = match FIRST_KINDS.iter().find(|(name, ..)| *name == stored) {
            Some(&(_, format, part)) => (format, part),
            None => stored.split_once('/').unwrap_or((&stored, "")),
        };
        Self { format: format.to_owned(), part: part.to_owned() }
    }
}

impl From<KindName> for String {
    fn from(kind: KindName) -> Self {
        match FIRST_KINDS.iter().find(|(_, format, part)| *format == kind.format && *part == kind.part) {
            Some((name, ..)) => (*name).to_owned(),
            None => format!("{}/{}", kind.format, kind.part),
        }
    }
}

/// How a split's TFDS shards are named.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Naming {
    /// The version that began the series. The first has TFDS's usual names, which give the number of shards.
    pub version: Option<u64>,
    /// A rollback has restored it, so its next names may have been used already.
    #[serde(default)]
    pub is_closed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShardSet {
    pub split: String,
    /// Its hive folders, each ending in `/`, or nothing.
    pub partition: String,
    /// Another shard set has the same rows in other formats, with no partitions.
    pub is_copy: bool,
    pub version: u64,
    /// Of the permutation that placed the rows, if they were shuffled.
    pub seed: Option<u64>,
    /// In the order in which their rows were numbered.
    pub sources: Vec<FileRows>,
    pub shards: Vec<Shard>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileRows {
    pub file: FileId,
    /// What stands for it in a shard's `origins`.
    pub origin: u32,
    pub rows: u64,
    /// Its rows have been taken out of the shards.
    pub retracted: bool,
    /// By vocabulary, the cells that were written without an id of their own.
    pub out_of_vocabulary: BTreeMap<String, u64>,
    /// By column, for the categories of a binary record that no step has encoded.
    pub largest_ids: BTreeMap<String, i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shard {
    /// The same rows in each.
    pub files: Vec<ShardFile>,
    /// Its place in the shard set as first written.
    pub index: u64,
    /// It holds the rows that were placed here, less those of retracted files.
    pub positions: Range<u64>,
    pub rows: u64,
    /// Where a key placed the rows of several files: the source of each position. For sequences, the id of each row.
    pub origins: Vec<Extent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShardFile {
    pub kind: KindName,
    /// Relative to the output folder.
    pub path: String,
    pub bytes: u64,
    /// Format 1 had none. The first commit that makes a version reads those shards for it.
    #[serde(default)]
    pub checksum: Option<String>,
}

impl Shard {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }
}

impl ShardSet {
    pub fn live_sources(&self) -> impl Iterator<Item = &FileRows> {
        self.sources.iter().filter(|source| !source.retracted)
    }

    /// For each source whose rows are still there, whether they stay when the files in `leaving` go.
    fn stays(&self, leaving: &BTreeSet<FileId>) -> Vec<Option<bool>> {
        self.sources.iter().map(|source| (!source.retracted).then(|| !leaving.contains(&source.file))).collect()
    }

    /// Likewise for each of some rows, by their stored origins.
    pub fn survivors_among(&self, origins: &[u32], leaving: &BTreeSet<FileId>) -> Vec<bool> {
        let stays = self.stays(leaving);
        origins
            .iter()
            .filter_map(|&origin| stays[self.sources.partition_point(|source| source.origin < origin)])
            .collect()
    }

    /// Likewise by where they were placed. Running the shuffle backwards tells each row's file.
    pub fn survivors_at(&self, positions: Range<u64>, leaving: &BTreeSet<FileId>) -> Vec<bool> {
        let mut rows = 0;
        let stays = self.stays(leaving);
        let mut end_of = |source: &FileRows| {
            rows += source.rows;
            rows
        };
        let ends: Vec<u64> = self.sources.iter().map(&mut end_of).collect();
        let numbers = match self.seed {
            Some(seed) => Permutation::new(rows, seed).rows(positions),
            None => positions.collect(),
        };
        numbers.into_iter().filter_map(|number| stays[ends.partition_point(|&end| end <= number)]).collect()
    }
}
