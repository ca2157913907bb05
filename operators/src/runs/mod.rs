//! The one store for keyed state: immutable runs of differences, in the order of their keys' hashes.
//!
//! A table is a list of runs, oldest first, and a key's state is the sum of its records in all of them. An epoch adds a
//! run, and runs of like size are merged. Each worker owns a range of the hash, so any number of workers share the same
//! runs. This module serves the crate `shardmill`, and is no API of its own.

mod files;
mod merge;
mod piece;
mod reader;
mod records;
mod store;
mod temporary;
mod whole;
mod writer;

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

pub(crate) use self::files::or_raise;
pub use self::files::{Failure, Home, InMemory, ReadRange, RunFiles};
pub(crate) use self::merge::{Merge, Source};
pub use self::piece::{Damaged, Piece};
pub(crate) use self::reader::visit_blocks;
pub use self::reader::{merged, probe, scan};
pub use self::records::{Count, Difference, Group, Order, Record, Records, SavedTotals, Tail};
pub(crate) use self::store::OwnRuns;
pub use self::store::{RunStore, Table};
pub(crate) use self::temporary::TemporaryFile;
pub use self::writer::RunWriter;

/// What a run costs besides its bytes: a file to open, and a look for each key. Small runs thus count as alike.
const RUN_OVERHEAD: u64 = 64 << 10;
/// Merging fewer at a time would write each record more often.
const LEAST_MERGED: usize = 3;

/// Records in order, with at most one for each key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    /// The number of the last commit that it has records of.
    pub commit: u64,
    /// In order.
    pub pieces: Vec<Piece>,
}

impl Run {
    /// What it takes where it is stored.
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.bytes).sum()
    }

    /// Whether both have the same pieces.
    pub fn is_same(&self, other: &Self) -> bool {
        self.pieces.len() == other.pieces.len() && self.pieces.iter().zip(&other.pieces).all(|(a, b)| a.is_same(b))
    }

    /// The pieces that may have keys at these places.
    #[inline]
    pub fn pieces_at(&self, places: &RangeInclusive<u32>) -> &[Piece] {
        let later = &self.pieces[self.pieces.partition_point(|piece| piece.last < *places.start())..];
        &later[..later.iter().take_while(|piece| piece.first <= *places.end()).count()]
    }
}

/// The hashes that one of `parts` workers owns. They are those that [`Keys::partition`](shardmill_kernels::Keys::partition)
/// gives it.
pub fn share(part: usize, parts: usize) -> RangeInclusive<u32> {
    let start = |part: usize| ((part as u64) << 32).div_ceil(parts as u64);
    start(part) as u32..=(start(part + 1) - 1) as u32
}

/// Given the sizes of runs, oldest first: from which one on they are due to be merged.
///
/// No run is merged until the others are as large together, so a record is written again only when its run doubles.
pub fn due_for_merging(sizes: &[u64]) -> Option<usize> {
    (0..sizes.len()).find(|&first| {
        let sizes = sizes[first..].iter().map(|size| size + RUN_OVERHEAD);
        sizes.len() >= LEAST_MERGED && 2 * sizes.clone().max().unwrap_or(0) <= sizes.sum()
    })
}

#[cfg(test)]
mod tests;
