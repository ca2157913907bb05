//! What decides a vocabulary's ids, and what goes into it.

use serde::{Deserialize, Serialize};
use shardmill_kernels::{KeyEncoding, Keys};

/// The id of null. 0 is padding, and the out-of-vocabulary buckets start at 2.
pub const NULL_ID: u32 = 1;

/// Which values get ids.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VocabularySpec {
    /// What it is called in warnings.
    pub name: String,
    /// A value qualifies once it has been counted this often.
    pub freq_threshold: u64,
    /// At most this many values get an id.
    pub capacity: u32,
    /// How many ids the values without one are hashed to.
    pub buckets: u32,
    /// What the keys stand for, which decides their bucket.
    pub encoding: KeyEncoding,
    /// How many ids an earlier dataflow gave out. They come back as [`Entries`].
    pub assigned: u32,
    /// About how many values will come back, with or without an id. It is a hint, which changes no result.
    pub expected: u64,
}

impl Default for VocabularySpec {
    fn default() -> Self {
        Self {
            name: String::new(),
            freq_threshold: 1,
            capacity: u32::MAX,
            buckets: 1,
            encoding: KeyEncoding::Bytes,
            assigned: 0,
            expected: 0,
        }
    }
}

impl VocabularySpec {
    /// The id of the commonest value.
    pub fn first_id(&self) -> u32 {
        NULL_ID + 1 + self.buckets
    }

    /// The id of a value that has none of its own.
    pub fn fallback_id(&self, key: Option<&[u8]>) -> u32 {
        key.map_or(NULL_ID, |key| NULL_ID + 1 + self.encoding.bucket(key, self.buckets))
    }
}

/// Values with counts and ids, as they go into a vocabulary or come out of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entries {
    /// The vocabulary's index.
    pub vocabulary: u32,
    /// The values, null among them.
    pub keys: Keys,
    /// One for each key. Going in, they add to the counts, and negative ones retract.
    #[serde(with = "shardmill_kernels::as_bytes")]
    pub counts: Vec<i64>,
    /// One for each key, with 0 for none; or empty, if no key has one.
    #[serde(with = "shardmill_kernels::as_bytes")]
    pub ids: Vec<u32>,
    /// Going in: whether an earlier dataflow listed them. Such entries are where counting starts from, and no change: they
    /// earn no id and are in no list of changes. They must come in the first epoch.
    pub restored: bool,
}

/// A vocabulary's ids now end before `end`. Every worker is told.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Grown {
    pub vocabulary: u32,
    pub end: u32,
    /// How many free ids below that have been given out again.
    pub reused: u32,
}

pub(crate) const NO_ID: u32 = 0;
