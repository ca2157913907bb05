//! The steps that come with shardmill, a file for each.

pub(crate) mod bucketize;
pub(crate) mod cast;
pub(crate) mod categorify;
pub(crate) mod clip;
pub(crate) mod derive;
mod event_columns;
pub(crate) mod fill_median;
pub(crate) mod fill_missing;
pub(crate) mod filter;
pub(crate) mod hashing;
pub(crate) mod history;
pub(crate) mod join_external;
pub(crate) mod join_groupby;
pub(crate) mod list_slice;
pub(crate) mod log;
pub(crate) mod naming;
pub(crate) mod normalize;
mod quantiles;
pub(crate) mod sample;
pub(crate) mod sequence;
pub(crate) mod split_text;
pub(crate) mod target_encode;
pub(crate) mod value_count;
