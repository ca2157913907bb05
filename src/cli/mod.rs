//! The `shardmill` command. Not part of the library's interface.

mod allocator;
mod args;
mod console;
mod demo;
mod endpoint;
mod gpu_check;
#[cfg(feature = "grid")]
mod grid;
mod logs;
mod metrics;
mod profile;
mod signals;
mod status;
mod table;
mod tools;
mod verify;
mod versions;
mod watch;
mod working_folder;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use shardmill_base::error::silence_caught_panics;
pub use shardmill_base::lock::ForkGuard;
use shardmill_base::wording::counted;

use self::args::{Arguments, Command, RewriteFlags, Shared, Update};
use self::console::Console;
pub use self::console::{Progress, Told};
use self::signals::Signals;
pub use self::working_folder::WorkingFolder;
pub use crate::options::ClusterFlags;
use crate::{Device, Error, ErrorKind, Options, Pipeline, Registry, Result, Rewrite, Stop, Summary, commands};

/// The whole `shardmill` command, with the steps, sources and sinks of `registry`. Call it from your own `main`.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     let registry = shardmill::Registry::default();
///     shardmill::command_line(std::env::args_os(), &registry)
/// }
/// ```
pub fn command_line(arguments: impl IntoIterator<Item = OsString>, registry: &Registry) -> ExitCode {
    exit_status(arguments, registry).into()
}

/// Runs the command, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    exit_status(arguments, &Registry::default())
}

fn exit_status(arguments: impl IntoIterator<Item = OsString>, registry: &Registry) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().collect();
    let Arguments { command, shared } = match Arguments::try_parse_from(&arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            _ = error.print();
            if error.use_stderr() && arguments.iter().any(|argument| argument == "--json") {
                Console::new(true, true).record_error(&wrong_arguments(&error));
            }
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    silence_caught_panics();
    logs::start(shared.verbose);
    let console = Console::new(shared.json, shared.quiet);
    let stop = Stop::default();
    let signals = Signals::forward_to(stop.clone());
    let options = options(&shared, &command, &console, stop);
    match options
        .and_then(|options| execute(command, None, registry, options, &console))
        .and_then(|()| console.check_printed())
    {
        Ok(()) => 0,
        Err(error) => {
            console.error(&error);
            signals.pass_on();
            if error.kind() == ErrorKind::Usage { 2 } else { 1 }
        }
    }
}

/// The parser's complaint in one line, without the usage that it adds.
fn wrong_arguments(error: &clap::Error) -> Error {
    let text = error.to_string();
    let lines = text.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    Error::usage(lines.map(str::trim).collect::<Vec<_>>().join(" ").trim_start_matches("error: ").trim_end())
}

/// Runs a command for another program. `pipeline` is the text to take in place of the pipeline file that it names.
pub fn call(
    arguments: Vec<OsString>,
    pipeline: Option<&str>,
    stop: Stop,
    caller: impl Fn(Told) + Send + Sync + 'static,
) -> Result<()> {
    let mut arguments = Arguments::try_parse_from(arguments).map_err(|error| wrong_arguments(&error))?;
    let folder = WorkingFolder::fix(match &mut arguments.command {
        Command::Run { update, .. } | Command::Fit { update } => vec![&mut update.pipeline],
        Command::Export { dataset, output, .. } => vec![dataset, output],
        _ => Vec::new(),
    });
    for path in arguments.shared.scratch.iter_mut().chain(&mut arguments.shared.hostfile) {
        folder.make_absolute(path);
    }
    let Arguments { command, shared } = arguments;
    let for_warnings = folder.clone();
    let console = Console::new(shared.json, shared.quiet).telling(move |told| match told {
        Told::Warning(warning) => caller(Told::Warning(for_warnings.shorten(&warning))),
        result => caller(result),
    });
    let outcome = options(&shared, &command, &console, stop)
        .and_then(|options| execute(command, pipeline, &Registry::default(), options, &console));
    console.clear_bar();
    outcome.map_err(|error| folder.shorten_error(&error))
}

fn options(shared: &Shared, command: &Command, console: &Console, stop: Stop) -> Result<Options> {
    let listener = console.clone();
    let options = Options::default()
        .workers(shared.workers.map_or(0, usize::from))
        .stop(stop)
        .on_event(move |event| listener.event(event));
    let mut options = options.device(if shared.device == "cuda" { Device::Cuda } else { Device::Cpu });
    if let Some(bytes) = shared.memory_limit {
        options = options.memory_limit(bytes);
    }
    if let Some(folder) = &shared.scratch {
        options = options.scratch(folder);
    }
    if matches!(command, Command::Run { .. } | Command::Fit { .. } | Command::Watch(_)) {
        let flags = ClusterFlags {
            hosts: shared.hosts.clone(),
            hostfile: shared.hostfile.clone(),
            process: shared.process,
            peer_timeout: shared.peer_timeout,
        };
        if let Some(cluster) = flags.cluster()? {
            options = options.cluster(cluster);
        }
        return Ok(options);
    }
    if shared.hosts.is_some() || shared.hostfile.is_some() || shared.process.is_some() {
        return Err(Error::usage("only `run`, `fit` and `watch` run on a cluster")
            .with_remedy("leave out `--hosts` and `--process`"));
    }
    Ok(options)
}

/// `text` takes the place of the pipeline file that the command names.
fn execute(
    command: Command,
    text: Option<&str>,
    registry: &Registry,
    options: Options,
    console: &Console,
) -> Result<()> {
    let _purging = allocator::Purging::start(options.memory());
    let load = |update: &Update| match text {
        Some(text) => Pipeline::parse_with(text, update.pipeline.parent().unwrap_or(Path::new("")), registry),
        None => Pipeline::load_with(&update.pipeline, registry),
    };
    match command {
        Command::Run { update, rewrite } => {
            let pipeline = load(&update)?;
            let options = with_update(with_rewrite(options, &rewrite), &update);
            let summary = commands::run(&pipeline, &options)?;
            profile::show(&options, console);
            report(&pipeline, &update, &summary, console)?;
        }
        Command::Watch(arguments) => watch::watch(arguments, registry, options, console)?,
        Command::Status { dataset, html, version, check } => {
            status::show(&dataset, versions::number(&dataset, version)?, html.as_deref(), check, console)?
        }
        Command::Tag { dataset, name, delete: true, .. } => versions::delete_tag(&dataset, &name, console)?,
        Command::Tag { dataset, name, version, .. } => versions::tag(&dataset, &name, version, console)?,
        Command::Rollback { dataset, to } => versions::rollback(&dataset, &to, registry, &options, console)?,
        Command::Verify { dataset } => verify::verify(&dataset, &options, console)?,
        Command::Fit { update } => {
            let pipeline = load(&update)?;
            let options = with_update(options, &update);
            let summary = commands::fit(&pipeline, &options)?;
            profile::show(&options, console);
            report(&pipeline, &update, &summary, console)?;
        }
        Command::Transform { dataset, inputs, version, output } => {
            let options = versions::number(&dataset, version)?.into_iter().fold(options, Options::version);
            console.transformed(&output, &commands::transform_with(dataset, &inputs, &output, registry, &options)?)
        }
        Command::Export { dataset, version, output } => {
            let exported = commands::export(&dataset, versions::number(&dataset, version)?, &output, registry)?;
            console.record(&exported);
            console.say(format!("{}: exported the encoder of version {}", output.display(), exported.version));
        }
        Command::Tool(tool) => tools::execute(tool, registry, &options, console)?,
        #[cfg(feature = "grid")]
        Command::Grid(arguments) => grid::grid(arguments, options, console)?,
        Command::Functions => console.file("page", &commands::functions()?),
        Command::Schema { data: None } => console.file("schema", &commands::schema(registry)),
        Command::Schema { data: Some(data) } => {
            let error = Error::usage("`schema` describes the pipeline file's keys, and takes no path");
            return Err(error.with_remedy(format!("to see the columns of data, run `shardmill inspect {data}`")));
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "shardmill", &mut script);
            console.file("script", &String::from_utf8_lossy(&script));
        }
        Command::GpuCheck { rows } => gpu_check::gpu_check(rows, &options, console)?,
        Command::Demo { folder } => demo::demo(folder, &options, console)?,
    }
    Ok(())
}

fn with_update(mut options: Options, flags: &Update) -> Options {
    options.profiler = flags.profile.then(Default::default);
    options.dry_run(flags.dry_run).check(flags.check).accept(flags.accept).drop_missing(flags.drop_missing)
}

/// A dry run that has found a check to fail ends as the run would.
fn report(pipeline: &Pipeline, flags: &Update, summary: &Summary, console: &Console) -> Result<()> {
    let failed = summary.checks.iter().filter(|check| !check.passed && !flags.accept).count() as u64;
    console.summary(pipeline.output_folder(), summary);
    if failed == 0 {
        return Ok(());
    }
    console.note_findings();
    Err(Error::input(format!("{} would fail", counted(failed, "check")))
        .with_remedy("mend or remove the files, or pass `--accept`"))
}

fn with_rewrite(options: Options, flags: &RewriteFlags) -> Options {
    if let Some(columns) = &flags.rebuild {
        if columns.is_empty() { options.rewrite(Rewrite::Rebuild) } else { options.rebuild_columns(columns) }
    } else if flags.refit {
        options.rewrite(Rewrite::Refit)
    } else if flags.reshuffle {
        options.rewrite(Rewrite::Reshuffle)
    } else {
        options
    }
}
