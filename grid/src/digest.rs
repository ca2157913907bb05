//! Short digests, which the ledger stores.

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

/// It goes by the value's serialized form, which is the same on every machine.
pub(crate) fn digest(value: &impl Serialize) -> u64 {
    xxh3_64(&postcard::to_stdvec(value).unwrap_or_default())
}
