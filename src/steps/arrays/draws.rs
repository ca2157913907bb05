//! Choices that look random, and are the same in every run. Published rows rest on them, so they never change.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Draws are spread evenly from 0 up to this.
pub(crate) const DRAWS: f64 = (1u64 << 32) as f64;

/// A hash for each of these rows of the file that has `file_seed`.
pub(crate) fn row_hashes(file_seed: u64, numbers: Range<u64>) -> impl Iterator<Item = u64> {
    numbers.map(move |number| xxh3_64_with_seed(&number.to_le_bytes(), file_seed))
}

/// Turns hashes of rows or keys into draws.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Drawer(u64);

impl Drawer {
    /// The draws for one `purpose` say nothing of those for another, even with the same seed.
    pub fn new(purpose: &str, seed: u64) -> Self {
        Self(xxh3_64_with_seed(purpose.as_bytes(), seed))
    }

    pub fn draw(self, hash: u64) -> u64 {
        xxh3_64_with_seed(&hash.to_le_bytes(), self.0) >> 32
    }
}
