//! Runs plans. A leader decides what each commit does and publishes it; timely workers do the work, one epoch a commit.

mod aside;
mod assign;
mod attachments;
mod budget;
mod checks;
mod cluster;
mod convert;
mod dataflow;
pub(crate) mod device;
mod draft;
#[cfg(test)]
mod fault_tests;
mod fitted;
mod inheritance;
mod inspection;
mod job;
mod lots;
mod machine;
mod notes;
mod opening;
mod options;
mod orders;
mod origins;
mod outcome;
mod publish;
pub(crate) mod regenerate;
mod settle;
pub(crate) mod status;
mod survey;
pub(crate) mod to_binary;
mod transform;
mod watch;
mod workers;
mod writer;
mod writing;

pub use self::cluster::Cluster;
pub use self::device::Device;
pub use self::options::{Event, Options, Rewrite, Summary};
pub(crate) use self::options::{LEAST_MEMORY, MOST_WORKERS};
pub use self::transform::{Transformed, transform};
pub use self::watch::watch;
pub(crate) use self::watch::watch_rounds;
pub use self::writer::{fit, run};
