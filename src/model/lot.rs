//! The rows that one commit wrote to one split, and the file that each came from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use shardmill_kernels::Permutation;

use super::ledger::FileId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lot {
    pub split: String,
    pub version: u64,
    /// Of the permutation that placed the rows, if they were shuffled.
    pub seed: Option<u64>,
    /// In the order in which their rows were numbered.
    pub sources: Vec<Source>,
    pub shards: Vec<Shard>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Source {
    pub file: FileId,
    pub rows: u64,
    /// Its rows have been taken out of the shards.
    pub retracted: bool,
    /// By vocabulary, the cells that were written without an id of their own.
    pub out_of_vocabulary: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shard {
    /// Relative to the output folder.
    pub path: String,
    /// Its place in the lot as first written.
    pub index: u64,
    /// It holds the rows that were placed here, less those of retracted files.
    pub positions: Range<u64>,
    pub rows: u64,
    pub bytes: u64,
}

impl Lot {
    pub fn live_sources(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(|source| !source.retracted)
    }

    /// For each row that `shard` holds, whether it stays when the files in `leaving` go. Running the shuffle backwards
    /// tells each row's file, so no map of rows is stored.
    pub fn survivors(&self, shard: &Shard, leaving: &BTreeSet<FileId>) -> Vec<bool> {
        let mut rows = 0;
        let mut end_of = |source: &Source| {
            rows += source.rows;
            rows
        };
        let ends: Vec<u64> = self.sources.iter().map(&mut end_of).collect();
        let numbers = match self.seed {
            Some(seed) => Permutation::new(rows, seed).rows(shard.positions.clone()),
            None => shard.positions.clone().collect(),
        };
        let stays: Vec<_> =
            self.sources.iter().map(|source| (!source.retracted).then(|| !leaving.contains(&source.file))).collect();
        numbers.into_iter().filter_map(|number| stays[ends.partition_point(|&end| end <= number)]).collect()
    }
}
