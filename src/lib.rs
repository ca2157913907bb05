//! Turns files, as they arrive, into training-ready datasets whose category ids never move.
//!
//! ```no_run
//! let pipeline = shardmill::Pipeline::load("pipeline.yaml")?;
//! let summary = shardmill::run(&pipeline, &shardmill::Options::default())?;
//! println!("version {}: read {} rows", summary.version, summary.rows_read);
//! # Ok::<(), shardmill::Error>(())
//! ```
//!
//! The dataflow operators are in the crate `shardmill-operators`.

#![warn(missing_docs)]
#![cfg_attr(not(feature = "grid"), allow(dead_code, unused_imports, reason = "some helpers serve only `grid`"))]

#[doc(hidden)]
pub mod cli;
mod encoder;
mod engine;
#[cfg(feature = "grid")]
mod grid;
#[doc(hidden)]
pub mod loader;
mod model;
mod pipeline;
mod published;
mod sink;
mod source;
mod steps;
mod store;
mod tools;

pub use encoder::{Encoder, Encoding, TimeKind, Value};
pub use engine::{Cluster, Device, Event, Options, Rewrite, Summary, Transformed, fit, run, transform, watch};
pub use model::error::{Error, ErrorKind, Result};
pub use model::stop::Stop;
pub use pipeline::Pipeline;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use source::fuzzing::read_text;
