//! `shardmill grid`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use clap::Args;
use shardmill_base::config::parse_duration;
use shardmill_base::wording::counted;
use shardmill_grid::{Dtype, Mode, Request, Summary};

use super::console::Console;
use crate::{Event, Options, Result, commands};

#[derive(Args)]
pub(super) struct Grid {
    /// A config of mllam-data-prep; its relative paths start at the working folder
    config: PathBuf,
    /// The store to write, as a folder or a URL in a bucket [default: CONFIG, ending in .zarr]
    #[arg(long, short, value_name = "OUT.zarr")]
    output: Option<PathBuf>,
    /// When to replace a store that is there; `on_config_change` also does if the sources have grown [default: always]
    #[arg(long, value_name = "WHEN", value_parser = ["always", "never", "on_config_change"], conflicts_with_all = ["append", "watch"])]
    overwrite: Option<String>,
    /// Write only the steps that are new or have changed in the sources, and update the statistics
    #[arg(long)]
    append: bool,
    /// Append again and again, until SIGINT or SIGTERM
    #[arg(long)]
    watch: bool,
    /// How long `--watch` waits between looks at the sources
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse_duration, requires = "watch")]
    interval: Duration,
    /// The version of Zarr to write [default: 2, or that of the store to append to]
    #[arg(long, value_name = "2|3", alias = "zarr-version", value_parser = clap::value_parser!(u8).range(2..=3))]
    zarr_format: Option<u8>,
    /// Append, and read the steps from this time on again, even if their files seem unchanged
    #[arg(long, value_name = "TIME", conflicts_with = "overwrite")]
    redo_from: Option<String>,
    /// Take the statistics from that store, so that a model trained on it keeps its scaling; later appends keep them
    #[arg(long, value_name = "OLD.zarr")]
    statistics_from: Option<PathBuf>,
    /// The type of all targets [default: the one that holds their features, or that of the store to append to]
    #[arg(long, value_name = "TYPE", value_parser = ["float32", "float64"])]
    dtype: Option<String>,
    /// Show progress even where standard error is no terminal
    #[arg(long)]
    show_progress: bool,
    /// mllam-data-prep's own, so that its command lines work.
    #[arg(long, hide = true)]
    dask_distributed_local_core_fraction: Option<f64>,
    #[arg(long, hide = true)]
    dask_distributed_local_memory_fraction: Option<f64>,
}

pub(super) fn grid(arguments: Grid, mut options: Options, console: &Console) -> Result<()> {
    let Grid { config, output, overwrite, append, watch, interval, zarr_format, show_progress, .. } = arguments;
    if arguments.dask_distributed_local_core_fraction.or(arguments.dask_distributed_local_memory_fraction).is_some() {
        options.warn("the flags for dask have no effect; `--workers` and `--memory-limit` take their place");
    }
    if show_progress && !std::io::stderr().is_terminal() {
        let console = console.clone();
        let shown = AtomicU64::new(0);
        options = options.on_event(move |event| match *event {
            Event::Values(done, total) if shown.swap(10 * done / total, Ordering::Relaxed) != 10 * done / total => {
                console.note(format!("{}% done", 100 * done / total))
            }
            _ => console.event(event),
        });
    }
    // Buffers of many sizes come and go, and in huge pages the gaps between them add a sixth to the peak.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    let mode = match overwrite.as_deref() {
        _ if append || watch || arguments.redo_from.is_some() => Mode::Append,
        Some("never") => Mode::Keep,
        Some("on_config_change") => Mode::ReplaceIfChanged,
        _ => Mode::Replace,
    };
    let mut request = Request::new(config);
    request.mode = mode;
    request.zarr_format = zarr_format;
    request.dtype = arguments.dtype.map(|name| if name == "float32" { Dtype::Float32 } else { Dtype::Float64 });
    request.statistics_from = arguments.statistics_from;
    request.redo_from = arguments.redo_from;
    request.drops_kept_steps = overwrite.as_deref() == Some("always");
    if let Some(output) = output {
        request.output = output;
    }
    let show = |summary: &Summary| {
        console.record(summary);
        console.say(describe(&request.output, mode, summary));
    };
    if !watch {
        return commands::grid(&request, &options).map(|summary| show(&summary));
    }
    console.note("watching the sources; Ctrl-C stops");
    commands::watch_grid(&request, &options, interval, show)
}

fn describe(store: &Path, mode: Mode, summary: &Summary) -> String {
    let store = store.display();
    let steps = counted(summary.steps as u64, "step");
    match summary {
        Summary { committed: false, .. } if mode == Mode::Keep => {
            format!("{store}: left as it is, under `--overwrite never`")
        }
        Summary { committed: false, .. } => format!("{store}: up to date, with {steps}"),
        Summary { steps_added, steps_revised, chunks_written, seconds, .. } => {
            let revised = if *steps_revised > 0 { format!(", revised {steps_revised}") } else { String::new() };
            let chunks = counted(*chunks_written, "chunk");
            format!("{store}: {steps} in {seconds:.2} s: added {steps_added}{revised}, wrote {chunks}")
        }
    }
}
