//! What the crates of shardmill share: errors, settings as they are written, signatures, the lock and URLs.
//!
//! It is no API of its own. What users need of it, the crate `shardmill` exports.

#![forbid(unsafe_code)]

pub mod config;
pub mod error;
pub mod file;
pub mod lock;
pub mod names;
pub mod parallel;
pub mod paths;
pub mod remote;
pub mod secrets;
pub mod shape;
pub mod signature;
pub mod stop;
pub mod stored;
pub mod text;
pub mod wording;
pub mod yaml;
