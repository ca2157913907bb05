//! Turns files, as they arrive, into training-ready datasets whose category ids never move.
//!
//! ```no_run
//! let pipeline = shardmill::Pipeline::load("pipeline.yaml")?;
//! let summary = shardmill::run(&pipeline, &shardmill::Options::default())?;
//! println!("version {}: read {} rows", summary.version, summary.rows_read);
//! # Ok::<(), shardmill::Error>(())
//! ```
//!
//! [`commands`] has a function for every command. To add a [`Step`], a [`Source`] or a [`Sink`], start at [`Registry`].
//! The dataflow operators are in the crate `shardmill-operators`.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod cli;
pub mod commands;
mod encoder;
mod engine;
mod exec;
mod expr;
#[doc(hidden)]
pub mod loader;
mod model;
mod options;
mod pipeline;
mod published;
mod registry;
mod sink;
mod source;
mod steps;
mod store;
mod tools;

pub use shardmill_base::config::{Setting, Table};
pub use shardmill_base::error::{Error, ErrorKind, Result};
pub use shardmill_base::stop::Stop;
// The traits take these crates' types, so a program needs the very same versions.
pub use {arrow_array, arrow_schema};

pub use self::cli::command_line;
pub use self::encoder::{Encoder, Encoding, TimeKind, Value};
pub use self::engine::{fit, run, watch};
pub use self::options::{CheckResult, Cluster, Device, Event, Options, Rewrite, Summary};
pub use self::pipeline::Pipeline;
pub use self::registry::Registry;
pub use self::sink::{CommitFiles, FileKind, ListedShard, OutputRows, OutputSpec, Parts, ShardWriter, Sink};
pub use self::source::{Chunk, Found, Hints, Lister, Reader, RecordBatches, Source, Wanted};
pub use self::steps::{Builder, Column, Needs, Selector, Statistic, Step, TablePath};
pub use self::tools::transform::{Transformed, transform, transform_with};

#[cfg(fuzzing)]
#[doc(hidden)]
pub use self::expr::fuzzing::check_expression;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use self::source::fuzzing::read_text;
