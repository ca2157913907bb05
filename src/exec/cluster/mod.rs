//! Several processes as one dataflow, over shared storage.
//!
//! Process 0 leads: it lists, decides and publishes, and has a control channel to each follower for orders and heartbeats.
//! Each time it starts workers, all processes connect to each other anew, and hand those connections to timely.

pub(crate) mod follow;
pub(crate) mod lead;
pub(crate) mod surveys;
