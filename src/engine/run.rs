//! The commands that make one commit.

use shardmill_base::error::Result;

use super::leader::{Leader, Mode};
use crate::exec::executor::together;
use crate::options::{Options, Summary};
use crate::pipeline::Pipeline;
use crate::store::{read_latest, storage_for};

/// Brings the output up to date with the inputs, as one commit. Reads only the files that are new or changed.
pub fn run(pipeline: &Pipeline, options: &Options) -> Result<Summary> {
    once(pipeline, options, Mode::Run)
}

/// Updates and publishes vocabularies and statistics, and writes no shards. A later [`run`] writes them.
pub fn fit(pipeline: &Pipeline, options: &Options) -> Result<Summary> {
    once(pipeline, options, Mode::Fit)
}

fn once(pipeline: &Pipeline, options: &Options, mode: Mode) -> Result<Summary> {
    together(pipeline, options, mode.name(), |pipeline, options, executor| {
        let storage = storage_for(&pipeline.output.folder, options);
        if options.dry_run {
            let state = read_latest(&pipeline.output.folder)?;
            return Leader::new(pipeline, options, executor, mode, None, state, storage).update(true);
        }
        Leader::open(pipeline, options, executor, mode, storage)?.update(true)
    })
}
