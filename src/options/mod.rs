//! What callers pass in and get back.

pub(crate) mod cluster;
pub(crate) mod device;
mod hosts;
pub(crate) mod machine;
pub(crate) mod profile;
pub(crate) mod reports;
mod settings;

pub use self::cluster::Cluster;
pub use self::device::Device;
pub use self::hosts::ClusterFlags;
pub use self::reports::{CheckResult, Event, Summary};
pub(crate) use self::settings::{LEAST_MEMORY, MOST_WORKERS};
pub use self::settings::{Options, Rewrite};
