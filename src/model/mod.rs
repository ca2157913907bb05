//! The types that every other part shares: the types of columns, and what a commit records.

pub(crate) mod change;
pub(crate) mod conform;
pub(crate) mod dates;
pub(crate) mod events;
pub(crate) mod footer;
pub(crate) mod id_log;
pub(crate) mod label_use;
pub(crate) mod ledger;
pub(crate) mod lists;
pub(crate) mod marks;
pub(crate) mod schema;
pub(crate) mod sequence;
pub(crate) mod shard_set;
pub(crate) mod state;
pub(crate) mod type_name;
pub(crate) mod value_hashes;
pub(crate) mod widen;
