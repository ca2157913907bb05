//! The formats of input files that come with shardmill.

pub(crate) mod arrow;
pub(crate) mod delta;
pub(crate) mod parquet;
mod saved;
pub(crate) mod text;
