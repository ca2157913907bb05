//! Runs one job on timely workers, here or across a cluster. It decides nothing.

mod cluster;
pub(crate) mod dataflow;
pub(crate) mod executor;
pub(crate) mod job;
mod net;
pub(crate) mod opening;
pub(crate) mod workers;
