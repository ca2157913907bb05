//! Prints what `--profile` has measured.

use serde_json::json;

use super::console::Console;
use super::table::Table;
use crate::Options;
use crate::options::profile::{Phase, serial_share};

/// Every operator is looked at now and then, so a phase that had no work still takes some microseconds.
const LEAST_SHARE: f64 = 0.001;

pub(super) fn show(options: &Options, console: &Console) {
    options.begin_phase(None);
    let Some(mut phases) = options.profiler.as_ref().map(|profiler| profiler.phases()) else { return };
    let workers = options.worker_count();
    let serial = serial_share(&phases, workers);
    if console.is_json() {
        return console.message(json!({"workers": workers, "serial_share": serial, "phases": phases}));
    }
    let total: f64 = phases.iter().map(|phase| phase.wall_seconds).sum();
    phases.retain(|phase| phase.wall_seconds >= LEAST_SHARE * total);
    console.message(Table::new(["phase", "wall", "CPU", "busiest thread"], phases.iter().map(row)));
    if let Some(serial) = serial {
        console.message(format!("the serial share is about {:.1}%, as {workers} workers show it", 100.0 * serial));
    }
}

fn row(phase: &Phase) -> [String; 4] {
    [
        phase.name.to_owned(),
        format!("{:.3} s", phase.wall_seconds),
        format!("{:.3} s", phase.cpu_seconds),
        format!("{:.0}%", 100.0 * phase.busiest_cpu_seconds / phase.cpu_seconds.max(f64::MIN_POSITIVE)),
    ]
}
