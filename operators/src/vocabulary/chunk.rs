//! The part of an epoch's values that an owner works on at a time.

use serde::{Deserialize, Serialize};

use crate::Held;
use crate::keyed::spills::Origins;
use crate::runs::{Count, Records};

/// Some of an owner's values, in order, with what the epoch and the runs say of them.
#[derive(Serialize, Deserialize)]
pub(super) struct Chunk {
    pub changes: Records<Count>,
    /// What is stored for each value. It is empty if there is no run.
    pub before: Vec<Count>,
    pub origins: Origins,
    /// The indices of the values that have been put forward, in rank order.
    #[serde(with = "shardmill_kernels::as_bytes")]
    pub nominated: Vec<u32>,
}

impl Chunk {
    #[inline]
    pub fn before(&self, index: usize) -> Count {
        self.before.get(index).copied().unwrap_or_default()
    }

    pub fn hold(self) -> Held<Self> {
        let bytes =
            self.changes.bytes() + size_of_val(&self.before[..]) + self.origins.bytes() + 4 * self.nominated.len();
        Held::new(self, bytes)
    }
}
