//! The command line's grammar.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use shardmill_base::config::{parse_duration, parse_size};

use super::endpoint::parse_address;
use super::tools::Tool;
use crate::options::{LEAST_MEMORY, MOST_WORKERS};

fn parse_memory(text: &str) -> Result<u64, String> {
    Some(parse_size(text)?)
        .filter(|&bytes| bytes >= LEAST_MEMORY)
        .ok_or_else(|| "expected 1MiB or more; is the unit missing?".to_owned())
}

/// Turns files, as they arrive, into training-ready datasets whose category ids never move.
#[derive(Parser)]
#[command(
    name = "shardmill",
    version,
    after_help = "\
Examples:
  shardmill demo
  shardmill init data/ > pipeline.yaml
  shardmill run pipeline.yaml
  shardmill watch pipeline.yaml --interval 5m --metrics 127.0.0.1:9464
  shardmill run pipeline.yaml --memory-limit 8GiB --scratch /scratch
  shardmill run pipeline.yaml --hosts node0:7400,node1:7400 --process 0
  shardmill status out --html status.html
  shardmill verify out
  shardmill export out -o encoder
  shardmill grid config.yaml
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
    /// The memory to stay within, such as `2GiB`; rows, values and groups that do not fit go to disk [default: 80% of what there is]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_memory)]
    pub memory_limit: Option<u64>,
    /// The folder for what does not fit [default: in the output, or for a bucket the system's temporary folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub scratch: Option<PathBuf>,
    /// The processes of a cluster, which need the same SHARDMILL_CLUSTER_KEY [default: SHARDMILL_HOSTS]
    #[arg(long, global = true, value_name = "HOST:PORT,...")]
    pub hosts: Option<String>,
    /// The same from a file, one on each line
    #[arg(long, global = true, value_name = "FILE", alias = "host-file", conflicts_with = "hosts")]
    pub hostfile: Option<PathBuf>,
    /// This process's place among them, from 0 [default: SHARDMILL_PROCESS, SLURM_PROCID or JOB_COMPLETION_INDEX]
    #[arg(long, global = true, value_name = "I")]
    pub process: Option<usize>,
    /// How long a peer may take to come, or stay silent [default: 45s]
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_duration)]
    pub peer_timeout: Option<Duration>,
    /// Where the batched work runs; the result does not depend on it
    #[arg(long, global = true, default_value = "cpu", value_parser = ["cpu", "cuda"])]
    pub device: String,
    /// Print each result as one line of JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress and no summary; warnings and errors remain
    #[arg(long, short, global = true)]
    pub quiet: bool,
    /// Log each phase of a commit to standard error; twice, also each file and each look at the inputs
    #[arg(long, short, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Bring the output up to date with the inputs, reading only files that are new or changed
    #[command(
        after_help = "Examples:\n  shardmill run pipeline.yaml\n  shardmill run pipeline.yaml --dry-run\n  shardmill run pipeline.yaml --rebuild --memory-limit 8GiB"
    )]
    Run {
        #[command(flatten)]
        update: Update,
        #[command(flatten)]
        rewrite: RewriteFlags,
    },
    /// Run again and again as files arrive, until SIGINT or SIGTERM
    #[command(after_help = "Example:\n  shardmill watch pipeline.yaml --interval 5m --metrics 9464")]
    Watch(Watch),
    /// Show versions, rows, cardinalities, out-of-vocabulary rates and drift, and what would mend them
    #[command(after_help = "Example:\n  shardmill status out --html status.html")]
    Status {
        /// The output of a pipeline that has been run, as a folder or a URL
        #[arg(value_name = "OUT")]
        dataset: PathBuf,
        /// Also write one self-contained page, with plots
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        /// A tag, or a version that is still within the output's `retain` [default: the latest]
        #[arg(long, value_name = "VERSION")]
        version: Option<String>,
        /// Exit with status 1 if anything needs attention
        #[arg(long)]
        check: bool,
    },
    /// Keep a version whole, past `retain`, under a name
    #[command(after_help = "Examples:\n  shardmill tag out model-7\n  shardmill tag out model-7 --delete")]
    Tag {
        /// The output of a pipeline that has been run, as a folder or a URL
        #[arg(value_name = "OUT")]
        dataset: PathBuf,
        /// Letters, digits, `_`, `-` and `.`, and not just a number
        name: String,
        /// Another tag, or a version that is still within the output's `retain` [default: the latest]
        #[arg(long, value_name = "VERSION")]
        version: Option<String>,
        /// Delete the tag; the next run deletes the files that only it has kept
        #[arg(long, conflicts_with = "version")]
        delete: bool,
    },
    /// Publish a new version with the shards, counts, ids and fitted values of an earlier one
    #[command(after_help = "Example:\n  shardmill rollback out --to 12")]
    Rollback {
        /// The output of a pipeline that has been run, as a folder or a URL
        #[arg(value_name = "OUT")]
        dataset: PathBuf,
        /// A tag, or a version that is still within the output's `retain`
        #[arg(long, value_name = "VERSION")]
        to: String,
    },
    /// Check every shard and state file against its checksum; exit with status 1 if one is damaged
    #[command(after_help = "Example:\n  shardmill verify out")]
    Verify {
        /// The output of a pipeline that has been run, as a folder or a URL; it is only read
        #[arg(value_name = "OUT")]
        dataset: PathBuf,
    },
    /// Update and publish vocabularies and statistics, and write no shards
    #[command(after_help = "Example:\n  shardmill fit pipeline.yaml")]
    Fit {
        #[command(flatten)]
        update: Update,
    },
    /// Apply a dataset's encoding to other files, in order
    #[command(after_help = "Example:\n  shardmill transform out new/*.parquet -o encoded")]
    Transform {
        /// The output of a pipeline that has been run, as a folder or a URL; it is only read
        #[arg(value_name = "OUT")]
        dataset: PathBuf,
        /// Files, folders, globs or URLs
        #[arg(required = true, value_name = "INPUT")]
        inputs: Vec<String>,
        /// A tag, or a version that is still within the output's `retain` [default: the latest]
        #[arg(long, value_name = "VERSION")]
        version: Option<String>,
        /// The folder or URL to write Parquet files to
        #[arg(long, short, value_name = "DIR")]
        output: PathBuf,
    },
    /// Write a self-contained encoder for serving, join tables included
    #[command(after_help = "Example:\n  shardmill export out --version 3 -o encoder")]
    Export {
        /// The output of a pipeline that has been run, as a folder or a URL; it is only read
        #[arg(value_name = "OUT")]
        dataset: PathBuf,
        /// A tag, or a version that is still within the output's `retain` [default: the latest]
        #[arg(long, value_name = "VERSION")]
        version: Option<String>,
        /// The folder or URL to write to; an earlier export there is replaced
        #[arg(long, short, value_name = "DIR")]
        output: PathBuf,
    },
    #[command(flatten)]
    Tool(Tool),
    /// Build a gridded dataset as one Zarr store, from a config of mllam-data-prep
    #[cfg(feature = "grid")]
    #[command(
        after_help = "Examples:\n  shardmill grid config.yaml -o weather.zarr\n  shardmill grid config.yaml -o weather.zarr --append"
    )]
    Grid(super::grid::Grid),
    /// Print the operators and functions that expressions have, each with an example
    #[command(after_help = "Example:\n  shardmill functions | grep regexp")]
    Functions,
    /// Print a JSON Schema of the pipeline file, by which editors complete and check it
    #[command(after_help = "Example:\n  shardmill schema > .shardmill.schema.json")]
    Schema {
        /// Some take the command for one that describes data, and are told which does.
        #[arg(hide = true)]
        data: Option<String>,
    },
    /// Print a script that completes commands and flags in a shell
    #[command(
        after_help = "Example:\n  shardmill completions bash > ~/.local/share/bash-completion/completions/shardmill"
    )]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
    /// Check every GPU kernel against the CPU's, and time them and the whole job on both
    #[command(after_help = "Example:\n  shardmill gpu-check --rows 1000000")]
    GpuCheck {
        /// How many rows each kernel and the job take; with 0, only the self-test runs
        #[arg(long, value_name = "N", default_value_t = 4_000_000, value_parser = clap::value_parser!(u32).range(..=100_000_000))]
        rows: u32,
    },
    /// Make some click logs, run, add a day, run again, and show that no id moved
    #[command(after_help = "Example:\n  shardmill demo shardmill-demo")]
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
    /// With `--dry-run`, also read the new files and give the figures of the pipeline's `checks`
    #[arg(long, requires = "dry_run")]
    pub check: bool,
    /// Commit even if a check fails
    #[arg(long)]
    pub accept: bool,
    /// Print each phase's wall time, its CPU time and the share of its busiest thread, to standard error
    #[arg(long)]
    pub profile: bool,
    /// Take out the rows of files that have gone, even under `on_missing: keep`
    #[arg(long)]
    pub drop_missing: bool,
}

#[derive(Args)]
pub(super) struct Watch {
    /// The pipeline file
    pub pipeline: PathBuf,
    /// The least time between commits, such as `30s`; files that arrive meanwhile go in together
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    pub interval: Duration,
    /// Serve Prometheus metrics at http://ADDR/metrics; a port alone is on loopback
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub metrics: Option<SocketAddr>,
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
    /// The same, after ranking the ids afresh, or only those of some columns; starts a new generation, and writes tables from old ids to new
    #[arg(long, value_name = "COLUMN", num_args = 0..=1, require_equals = true)]
    pub rebuild: Option<Vec<String>>,
}
