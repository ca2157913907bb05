//! Measures where a command's time goes, for `--profile`.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

/// Threads tell it which phase they are in. The leader's thread and the workers' share one.
#[derive(Default)]
pub(crate) struct Profiler(Mutex<Measured>);

#[derive(Default)]
struct Measured {
    /// In the order in which the leader has met them or the workers have built them.
    phases: Vec<Totals>,
    visits: HashMap<ThreadId, Visit>,
}

struct Totals {
    name: &'static str,
    /// How many threads are in it, and since when any has been.
    inside: usize,
    since: Instant,
    wall: Duration,
    by_thread: HashMap<ThreadId, Duration>,
    /// Of the threads that helped the leader.
    of_helpers: Duration,
}

struct Visit {
    phase: usize,
    thread_clock: Duration,
    /// Only for a visit during which no worker runs.
    process_clock: Option<Duration>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Phase {
    pub name: &'static str,
    /// How long any thread was in it.
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    /// Of the thread that took most.
    pub busiest_cpu_seconds: f64,
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

impl Profiler {
    /// Moves a worker's thread to a phase, or to none.
    pub fn enter(&self, phase: Option<&'static str>) {
        self.switch(phase, false);
    }

    /// The same for the leader while the workers rest. All other threads' time is then taken for its helpers'.
    pub fn enter_as_leader(&self, phase: Option<&'static str>) {
        self.switch(phase, true);
    }

    fn switch(&self, name: Option<&'static str>, is_leader: bool) {
        let Measured { phases, visits } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let thread = std::thread::current().id();
        if visits.get(&thread).map(|visit| phases[visit.phase].name) == name {
            return;
        }
        let now = Instant::now();
        let thread_clock = read(ClockId::ThreadCPUTime);
        if let Some(visit) = visits.remove(&thread) {
            let totals = &mut phases[visit.phase];
            let own = thread_clock.saturating_sub(visit.thread_clock);
            *totals.by_thread.entry(thread).or_default() += own;
            if let Some(start) = visit.process_clock {
                totals.of_helpers += read(ClockId::ProcessCPUTime).saturating_sub(start + own);
            }
            totals.inside -= 1;
            if totals.inside == 0 {
                totals.wall += now - totals.since;
            }
        }
        let Some(name) = name else { return };
        let phase = phases.iter().position(|own| own.name == name).unwrap_or_else(|| {
            let none = Duration::ZERO;
            phases.push(Totals {
                name,
                inside: 0,
                since: now,
                wall: none,
                by_thread: HashMap::new(),
                of_helpers: none,
            });
            phases.len() - 1
        });
        if phases[phase].inside == 0 {
            phases[phase].since = now;
        }
        phases[phase].inside += 1;
        let process_clock = is_leader.then(|| read(ClockId::ProcessCPUTime));
        visits.insert(thread, Visit { phase, thread_clock, process_clock });
    }

    /// What has been measured so far.
    pub fn phases(&self) -> Vec<Phase> {
        let measured = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let phase = |totals: &Totals| Phase {
            name: totals.name,
            wall_seconds: totals.wall.as_secs_f64(),
            cpu_seconds: (totals.by_thread.values().sum::<Duration>() + totals.of_helpers).as_secs_f64(),
            busiest_cpu_seconds: totals.by_thread.values().max().map_or(0.0, Duration::as_secs_f64),
        };
        measured.phases.iter().map(phase).collect()
    }
}

/// The share of the work that more workers would not divide, by Amdahl's law. With a core for each worker, a phase would
/// take as long as its busiest thread. `None` for one worker, which cannot show it.
pub(crate) fn serial_share(phases: &[Phase], workers: usize) -> Option<f64> {
    let total: f64 = phases.iter().map(|phase| phase.cpu_seconds).sum();
    let longest: f64 = phases.iter().map(|phase| phase.busiest_cpu_seconds).sum();
    let even = 1.0 / workers as f64;
    (workers > 1 && total > 0.0).then(|| ((longest / total - even) / (1.0 - even)).max(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_serial_share_follows_amdahls_law() {
        let phase =
            |cpu_seconds, busiest_cpu_seconds| Phase { name: "", wall_seconds: 0.0, cpu_seconds, busiest_cpu_seconds };
        let phases = [phase(1.0, 1.0), phase(3.0, 0.75)];
        assert_eq!(serial_share(&phases, 4), Some(0.25));
        assert_eq!(serial_share(&phases[1..], 4), Some(0.0));
        assert_eq!(serial_share(&phases, 1), None);
    }
}
