//! `grid`, which is a crate of its own with its own options.

use std::sync::Arc;
use std::time::Duration;

use shardmill_base::error::{Error, Result};
use shardmill_grid::{Mode, Request, Summary};

use crate::options::{Device, Event, Options};

/// Builds a gridded dataset as one Zarr store, or appends to one.
pub fn grid(request: &Request, options: &Options) -> Result<Summary> {
    shardmill_grid::build(request, &grid_options(options)?)
}

/// Appends again and again, whatever the request's mode, until the options' [`Stop`](crate::Stop) is requested.
/// `on_commit` hears of each append.
pub fn watch_grid(
    request: &Request,
    options: &Options,
    interval: Duration,
    mut on_commit: impl FnMut(&Summary),
) -> Result<()> {
    let mut request = request.clone();
    request.mode = Mode::Append;
    shardmill_grid::watch(&request, &grid_options(options)?, interval, |summary| {
        if summary.committed {
            on_commit(summary);
        }
    })
}

fn grid_options(options: &Options) -> Result<shardmill_grid::Options> {
    if options.dry_run || options.cluster.is_some() {
        return Err(
            Error::usage("`grid` has no dry run, and does not run on a cluster").with_remedy("leave that option out")
        );
    }
    if options.device != Device::Cpu {
        options.warn("`grid` works on the CPU alone, so `--device` has no effect");
    }
    if options.scratch.is_some() {
        options.warn("`grid` spills nothing to disk, so `--scratch` has no effect; it builds beside its output, or in its bucket");
    }
    let options = options.clone();
    Ok(shardmill_grid::Options {
        workers: options.worker_count(),
        memory: options.memory(),
        stop: options.stop.clone(),
        listener: Arc::new(move |event| match event {
            shardmill_grid::Event::Values(done, total) => options.tell(Event::Values(done, total)),
            shardmill_grid::Event::Warning(warning) => options.warn(warning),
        }),
    })
}
