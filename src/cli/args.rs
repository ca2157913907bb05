//! The command line's grammar.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::engine::MOST_WORKERS;

/// Turns files, as they arrive, into training-ready datasets whose category ids never move.
#[derive(Parser)]
#[command(
    name = "shardmill",
    version,
    after_help = "\
Examples:
  shardmill demo
  shardmill run pipeline.yaml
  shardmill transform out new/*.parquet -o encoded

Exit status: 0 done, 1 the data or the machine failed, 2 the command or the pipeline file is wrong."
)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Args)]
#[command(next_help_heading = "Shared options")]
pub(super) struct Shared {
    /// Threads to work on; the result does not depend on it [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_WORKERS as i64))]
    pub workers: Option<u16>,
    /// Where the batched work runs
    #[arg(long, global = true, default_value = "cpu", value_parser = ["cpu"])]
    pub device: String,
    /// Print each result as one line of JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress and no summary; warnings and errors remain
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Bring the output up to date with the inputs, reading only files that are new or changed
    Run {
        #[command(flatten)]
        update: Update,
        #[command(flatten)]
        rewrite: RewriteFlags,
    },
    /// Update and publish vocabularies and statistics, and write no shards
    Fit {
        #[command(flatten)]
        update: Update,
    },
    /// Apply a dataset's encoding to other files, in order
    Transform {
        /// The output folder of a pipeline that has been run; it is only read
        #[arg(value_name = "OUT")]
        dataset: PathBuf,
        /// Files, folders or globs
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<String>,
        /// The folder to write Parquet files to
        #[arg(long, short, value_name = "DIR")]
        output: PathBuf,
    },
    /// Make some click logs, run, add a day, run again, and show that no id moved
    Demo {
        /// Where to keep the files [default: a temporary folder]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(super) struct Update {
    /// The pipeline file
    pub pipeline: PathBuf,
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Take out the rows of files that have gone, even under `on_missing: keep`
    #[arg(long)]
    pub drop_missing: bool,
}

#[derive(Args)]
#[group(multiple = false)]
pub(super) struct RewriteFlags {
    /// Write all shards again, mixed as one, with today's ids and fitted values; no id moves
    #[arg(long)]
    pub reshuffle: bool,
    /// The same, after refreshing fitted values such as means; no id moves
    #[arg(long)]
    pub refit: bool,
    /// The same, after ranking the ids afresh; starts a new generation, and writes tables from old ids to new
    #[arg(long)]
    pub rebuild: bool,
}
