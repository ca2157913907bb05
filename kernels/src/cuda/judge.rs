//! Runs the [checks](super::checks) on a GPU and on the CPU: small as a self-test, or large and timed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use super::driver::{Fault, Gpu, Result};
use super::session::Session;
use super::{JOINED, LANE_BYTES, checks, enter};

/// So small that the self-test's few rows cross in several chunks.
const TEST_LANE_BYTES: usize = 16 << 10;
const TEST_ROWS: usize = 3000;
const COPIES: usize = 16;

/// How many rows a second a kernel takes, with results that are the CPU's.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Throughput {
    /// What was done.
    pub kernel: String,
    /// On all cores together.
    pub cpu: f64,
    /// On the GPU from one thread, from the host's memory and back.
    pub with_copies: f64,
    /// On the GPU, with the data already there.
    pub on_device: f64,
}

/// How many bytes a second a GPU copies.
#[derive(Clone, Copy, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Bandwidth {
    /// From pinned memory.
    pub to_device: f64,
    /// To pinned memory.
    pub from_device: f64,
    /// Within its own.
    pub on_device: f64,
}

pub(super) struct Judge {
    session: Rc<Session>,
    /// With none, nothing is timed.
    cores: Option<usize>,
    figures: Vec<Throughput>,
}

pub(super) fn self_test(gpu: &Arc<Gpu>) -> Result<()> {
    Judge::run(gpu, TEST_LANE_BYTES, None, |judge| checks::timed(judge, TEST_ROWS).and_then(|()| checks::edges(judge)))
        .map(drop)
}

impl Gpu {
    /// Checks each kernel against the CPU on so many rows, and times both.
    pub fn measure(self: &Arc<Self>, rows: usize, cores: usize) -> Result<Vec<Throughput>, Fault> {
        Judge::run(self, LANE_BYTES, Some(cores.max(1)), |judge| checks::timed(judge, rows.max(1)))
    }

    /// Times copies of the size that the kernels' chunks have.
    pub fn bandwidth(self: &Arc<Self>) -> Result<Bandwidth, Fault> {
        let session = Session::new(self.clone(), LANE_BYTES, Box::new(drop))?;
        let lane = &session.lanes[0];
        let rate = |copy: &dyn Fn() -> Result<()>| {
            lane.time(|| (0..COPIES).try_for_each(|_| copy())).map(|time| per_second(COPIES * LANE_BYTES, time))
        };
        Ok(Bandwidth {
            to_device: rate(&|| lane.push(0, LANE_BYTES))?,
            from_device: rate(&|| lane.pull(0, LANE_BYTES))?,
            on_device: rate(&|| lane.copy(session.scratch.address(), lane.address(0), LANE_BYTES))?,
        })
    }
}

fn per_second(count: usize, time: Duration) -> f64 {
    count as f64 / time.as_secs_f64().max(1e-9)
}

impl Judge {
    fn run(
        gpu: &Arc<Gpu>,
        lane_bytes: usize,
        cores: Option<usize>,
        checks: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Vec<Throughput>> {
        // The CPU's results are only the CPU's on a thread that has joined no GPU.
        let joined = JOINED.take();
        let outcome = Session::new(gpu.clone(), lane_bytes, Box::new(drop)).and_then(|session| {
            let mut judge = Self { session: Rc::new(session), cores, figures: Vec::new() };
            checks(&mut judge).map(|()| judge.figures)
        });
        joined.iter().try_for_each(|session| session.gpu.make_current())?;
        JOINED.set(joined);
        outcome
    }

    pub fn compare<R: PartialEq>(&mut self, kernel: &str, rows: usize, work: impl Fn() -> R + Sync) -> Result<()> {
        self.compare_after(kernel, rows, || (), |()| work())
    }

    /// `prepare` is not timed.
    pub fn compare_after<S, R: PartialEq>(
        &mut self,
        kernel: &str,
        rows: usize,
        prepare: impl Fn() -> S + Sync,
        work: impl Fn(&mut S) -> R + Sync,
    ) -> Result<()> {
        let (expected, lanes) = (work(&mut prepare()), &self.session.lanes);
        let attempt = |timed: Option<Duration>| {
            let _joined = enter(self.session.clone());
            let run = AssertUnwindSafe(|| {
                let mut prepared = prepare();
                lanes.iter().for_each(|lane| lane.timed.set(timed));
                let (started, result) = (Instant::now(), work(&mut prepared));
                (started.elapsed(), result)
            });
            let (outcome, on_device) =
                (catch_unwind(run), lanes.iter().filter_map(|lane| lane.timed.take()).sum::<Duration>());
            let failed = |how: &dyn std::fmt::Display| {
                Fault::new(format!("{} fails the check `{kernel}`: {how}", self.session.gpu.name()))
            };
            match outcome.map_err(|payload| payload.downcast::<Fault>()) {
                Err(Ok(fault)) => Err(failed(&fault)),
                _ if self.session.has_fallen_back.get() => Err(failed(&Fault::out_of_memory())),
                Ok((time, result)) if result == expected => Ok((time, on_device)),
                _ => Err(failed(&"its result is not the CPU's")),
            }
        };
        attempt(None)?;
        let Some(cores) = self.cores else { return Ok(()) };
        let (with_copies, on_device) = (attempt(None)?.0, attempt(Some(Duration::ZERO))?.1);
        let ready = Barrier::new(cores);
        let on_one_core = || {
            let mut prepared = prepare();
            ready.wait();
            let (started, _result) = (Instant::now(), std::hint::black_box(work(&mut prepared)));
            started.elapsed()
        };
        let slowest = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..cores).map(|_| scope.spawn(on_one_core)).collect();
            threads.into_iter().filter_map(|thread| thread.join().ok()).max().unwrap_or_default()
        });
        self.figures.push(Throughput {
            kernel: kernel.to_owned(),
            cpu: per_second(cores * rows, slowest),
            with_copies: per_second(rows, with_copies),
            on_device: per_second(rows, on_device),
        });
        Ok(())
    }
}
