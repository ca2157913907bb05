//! What the operators that keep state by key have in common: vocabularies and groups.

pub(crate) mod buffers;
pub(crate) mod counts;
pub(crate) mod spills;

use std::cell::LazyCell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::Keys;

/// What a value of up to 15 bytes takes at the most: its cell, bucket and count, and its share of sorting.
const VALUE_BYTES: usize = 64;

/// A longer value is also there a second time while it is sorted.
pub(crate) fn bytes_for(keys: &Keys) -> usize {
    keys.len() * VALUE_BYTES + 2 * (keys.bytes() - 16 * keys.len())
}

/// The caller's name for a column of a batch. It comes back with the ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Tag {
    /// Which batch.
    pub batch: u64,
    /// Which of its columns.
    pub column: u32,
}

/// What to read out at the end of an epoch, besides each vocabulary's [`Usage`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListRequest {
    /// The values whose counts the epoch changed, and by how much.
    pub changes: bool,
    /// Every value that has a count or an id.
    pub everything: bool,
    /// The values that have ids, in id order.
    pub pages: bool,
}

/// Where an owner's answer goes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Asker {
    pub worker: u32,
    pub ticket: u64,
}

/// Worked out when it is first needed. Until then, what goes into it may be on disk.
pub(crate) type Lazy<V> = Rc<LazyCell<V, Box<dyn FnOnce() -> V>>>;

pub(crate) fn lazy<V>(make: impl FnOnce() -> V + 'static) -> Lazy<V> {
    Rc::new(LazyCell::new(Box::new(make)))
}
