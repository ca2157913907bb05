//! The `shardmill` command. Not part of the library's interface.

mod args;
mod clicks;
mod console;
mod demo;
mod endpoint;
mod gpu_check;
mod hosts;
mod metrics;
mod signals;
mod status;
mod table;
mod tools;
mod watch;

use std::ffi::OsString;

use clap::Parser;

use self::args::{Arguments, Command, RewriteFlags, Shared, Update};
use self::console::Console;
use self::signals::Signals;
use crate::model::error::silence_caught_panics;
use crate::{Device, Error, ErrorKind, Options, Pipeline, Result, Rewrite, Stop};

/// Runs the command, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { command, shared } = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            _ = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    silence_caught_panics();
    let console = Console::new(&shared);
    let listener = console.clone();
    let options =
        Options::default().workers(shared.workers.map_or(0, usize::from)).on_event(move |event| listener.event(event));
    let stop = Stop::default();
    let signals = Signals::forward_to(stop.clone());
    let options = with_resources(options.stop(stop), &shared, &command);
    match options.and_then(|options| execute(command, options, &console)).and_then(|()| console.check_printed()) {
        Ok(()) => 0,
        Err(error) => {
            console.error(&error);
            signals.pass_on();
            if error.kind() == ErrorKind::Usage { 2 } else { 1 }
        }
    }
}

fn with_resources(options: Options, shared: &Shared, command: &Command) -> Result<Options> {
    let options = options.device(if shared.device == "cuda" { Device::Cuda } else { Device::Cpu });
    let options = shared
        .scratch
        .iter()
        .fold(shared.memory_limit.into_iter().fold(options, Options::memory_limit), Options::scratch);
    if matches!(command, Command::Run { .. } | Command::Fit { .. } | Command::Watch(_)) {
        return Ok(hosts::cluster(shared)?.into_iter().fold(options, Options::cluster));
    }
    match shared.hosts.is_some() || shared.hostfile.is_some() || shared.process.is_some() {
        true => {
            Err(Error::usage("only `run`, `fit` and `watch` run on a cluster; leave out `--hosts` and `--process`"))
        }
        false => Ok(options),
    }
}

fn execute(command: Command, options: Options, console: &Console) -> Result<()> {
    let prepare = |update: Update, options: Options| {
        Pipeline::load(&update.pipeline)
            .map(|pipeline| (pipeline, options.dry_run(update.dry_run).drop_missing(update.drop_missing)))
    };
    match command {
        Command::Run { update, rewrite } => {
            let (pipeline, options) = prepare(update, with_rewrite(options, &rewrite))?;
            console.summary(&pipeline, &crate::run(&pipeline, &options)?);
        }
        Command::Watch(arguments) => watch::watch(arguments, options, console)?,
        Command::Status { dataset, html } => status::show(&dataset, html.as_deref(), console)?,
        Command::Fit { update } => {
            let (pipeline, options) = prepare(update, options)?;
            console.summary(&pipeline, &crate::fit(&pipeline, &options)?);
        }
        Command::Transform { dataset, inputs, output } => {
            console.transformed(&output, &crate::transform(dataset, &inputs, &output, &options)?)
        }
        Command::Tool(tool) => tools::execute(tool, &options, console)?,
        Command::GpuCheck { rows } => gpu_check::gpu_check(rows, &options, console)?,
        Command::Demo { folder } => demo::demo(folder, &options, console)?,
    }
    Ok(())
}

fn with_rewrite(options: Options, flags: &RewriteFlags) -> Options {
    let asked =
        [(flags.reshuffle, Rewrite::Reshuffle), (flags.refit, Rewrite::Refit), (flags.rebuild, Rewrite::Rebuild)];
    asked.into_iter().filter(|(given, _)| *given).fold(options, |options, (_, rewrite)| options.rewrite(rewrite))
}
