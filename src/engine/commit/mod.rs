//! Turns a plan into a job, and what the job gives into the next state and its files.

pub(super) mod base;
pub(super) mod checks;
pub(super) mod data_checks;
pub(super) mod draft;
pub(super) mod erasure;
pub(super) mod file_stats;
mod fitted;
pub(super) mod histories;
pub(super) mod job_builder;
pub(super) mod journal;
pub(super) mod next_state;
pub(super) mod publish;
pub(super) mod recycling;
pub(super) mod restore;
pub(super) mod runs;
pub(super) mod sequence;
mod shard_sets;
pub(super) mod tables;
