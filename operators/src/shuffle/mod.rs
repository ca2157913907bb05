//! Rows to their places in even shards, by a seeded permutation or by a key.

pub(crate) mod bins;
mod carried;
pub(crate) mod layout;
mod lists;
pub(crate) mod rows;
pub(crate) mod shard;
pub(crate) mod sort;
