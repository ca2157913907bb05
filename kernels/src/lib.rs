//! The batched work of shardmill, as functions over slices.
//!
//! Nothing here knows of dataflows or files. Each tuned kernel is judged in its tests by a plain twin, and loops that
//! gain from SIMD pick their instruction set at run time. [`cuda`] moves a thread's work to a GPU.

#![warn(missing_docs)]

pub mod as_bytes;
mod bucket;
mod codes;
mod counter;
pub mod cuda;
mod dictionary;
mod exact;
pub mod groups;
pub mod history;
mod intern;
mod keys;
mod mapped;
mod marks;
mod moments;
pub mod numeric;
mod packed;
pub mod packing;
mod permute;
mod prefetch;
mod rank;
mod selftest;
mod sort;
mod spread;
mod sums;
pub mod tuple;
#[doc(hidden)]
pub mod unpacking;

pub use bucket::KeyEncoding;
pub use codes::{Codes, scatter};
#[doc(hidden)]
pub use codes::{Width, scatter_with};
pub use counter::{Counter, distinct};
#[doc(hidden)]
pub use dictionary::dictionary_array;
pub use intern::Interner;
pub use keys::Keys;
#[doc(hidden)]
pub use mapped::map_immutable;
pub use marks::Marks;
pub use moments::Moments;
#[doc(hidden)]
pub use packed::{Packed, PackedCounts};
pub use permute::Permutation;
#[doc(hidden)]
pub use prefetch::prefetch;
pub use rank::{merge_ranked, rank};
#[doc(hidden)]
pub use sort::sort_spread;
pub use spread::Spread;
pub use sums::Sums;

#[cfg(test)]
mod testing {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 96, ..Default::default() }
    }

    /// Few distinct bytes force repeats and shared prefixes; the lengths straddle the inline limit.
    pub fn value() -> impl Strategy<Value = Vec<u8>> {
        let byte = || prop_oneof![Just(0u8), Just(b'a'), Just(255)];
        let padded = (0..24usize, vec(byte(), 0..3)).prop_map(|(pad, end)| [vec![b'a'; pad], end].concat());
        prop_oneof![vec(byte(), 0..4), padded, vec(any::<u8>(), 0..40)]
    }
}
