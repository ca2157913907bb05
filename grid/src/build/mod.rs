//! Streams the targets' tiles through timely workers, which write their chunks and summarise them in the same pass.

mod findings;
mod gather;
mod run;
mod schedule;
mod tiling;
mod totals;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::wording::quoted_list;
use shardmill_operators::Epochs;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::operators::{Exchange, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::worker::Worker;

use self::findings::Finding;
pub(crate) use self::gather::Gatherer;
use self::run::{Report, Task};
pub(crate) use self::schedule::{Schedule, at_steps};
pub(crate) use self::tiling::Tiling;
pub(crate) use self::totals::{Remembered, Totals};
use crate::boxes::lengths;
use crate::options::{Event, Options};
use crate::plan::{Plan, STEP};
use crate::statistics::Reduction;
use crate::store::{Array, Store};

const STOP_CHECK: Duration = Duration::from_millis(100);

pub(crate) struct Work {
    pub plan: Plan,
    pub reductions: Vec<Reduction>,
    pub store: Store,
    /// By target: its array, its tiles, and what is done with each step.
    pub arrays: Vec<Array>,
    pub tilings: Vec<Tiling>,
    pub schedules: Vec<Schedule>,
    tasks: Vec<Task>,
    ended: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Built {
    /// How many of the targets' chunks are new or have changed.
    pub chunks: u64,
    /// The steps of those chunks that were read from the sources.
    pub steps: BTreeSet<usize>,
}

impl Work {
    pub fn new(
        plan: Plan,
        reductions: Vec<Reduction>,
        tilings: Vec<Tiling>,
        store: Store,
        schedules: Vec<Schedule>,
        workers: usize,
    ) -> Arc<Self> {
        let mut tasks = Vec::new();
        for (target, tiling) in tilings.iter().enumerate() {
            let end = tiling.columns[0][STEP].end;
            let mut runs = Vec::new();
            let mut first = 0;
            for blocks in schedules[target].is_read.chunk_by(|a, b| a == b) {
                let steps = first..end.min(first + blocks.len() * tiling.block);
                first = steps.end;
                if blocks[0] {
                    runs.extend(tiling.runs(steps, workers, reductions.iter().filter(|own| own.target == target)));
                }
            }
            tasks.extend(runs.iter().flat_map(|steps| {
                (0..tiling.columns.len()).map(move |column| Task { target, column, steps: steps.clone() })
            }));
        }
        let arrays = plan.targets.iter().map(|target| Array::of_target(&plan, target)).collect();
        Arc::new(Self { plan, reductions, store, arrays, tilings, schedules, tasks, ended: AtomicBool::new(false) })
    }

    fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed)
    }

    /// `totals` has the steps that are not read, and gets the others.
    pub fn execute(self: &Arc<Self>, totals: &mut Totals, options: &Options) -> Result<Built> {
        let work = self.clone();
        let workers = options.workers.min(self.tasks.len()).max(1);
        let (sender, reports) = bounded(64);
        let guards =
            timely::execute(timely::Config::process(workers), move |worker| serve(worker, &work, sender.clone()));
        let guards = guards.map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot start {workers} workers ({cause})"))
                .with_remedy("pass fewer with `--workers`")
        })?;
        let built = self.collect(reports, totals, options);
        self.ended.store(true, Ordering::Relaxed);
        guards.join().into_iter().try_for_each(|ended| ended.map_err(Error::internal)).and(built)
    }

    fn collect(&self, reports: Receiver<Report>, totals: &mut Totals, options: &Options) -> Result<Built> {
        let size = |task: &Task| {
            (task.steps.len()
                * lengths(&self.tilings[task.target].columns[task.column])[STEP + 1..].iter().product::<usize>())
                as u64
        };
        let mut built = Built::default();
        let mut progress = (0, self.tasks.iter().map(size).sum());
        let mut early = BTreeMap::new();
        let mut next = 0;
        let mut findings = BTreeMap::<Finding, BTreeSet<String>>::new();
        while next < self.tasks.len() {
            options.stop.check()?;
            match reports.recv_timeout(STOP_CHECK) {
                Ok(Report::Done(values)) => {
                    progress.0 += values;
                    options.tell(Event::Values(progress.0, progress.1));
                }
                Ok(Report::Found(finding, feature)) => _ = findings.entry(finding).or_default().insert(feature),
                Ok(Report::Blocks(task, blocks)) => _ = early.insert(task, blocks),
                Ok(Report::Written(chunks, steps)) => {
                    built.chunks += chunks;
                    built.steps.extend(steps);
                }
                Ok(Report::Failed(error)) => return Err(error),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Error::internal("the workers have ended")),
            }
            while let Some(blocks) = early.remove(&next) {
                let Task { target, column, .. } = self.tasks[next];
                for (number, first, cells) in blocks {
                    totals.add((number, &self.reductions[number]), (column, &self.tilings[target]), first, cells);
                }
                next += 1;
            }
        }
        for (finding, features) in findings {
            options.warn(finding.warning(&quoted_list(&Vec::from_iter(features))));
        }
        Ok(built)
    }
}

/// An epoch gives each worker one run. None starts a run until all have ended the one before last, which bounds what waits
/// to be merged.
fn serve(worker: &mut Worker, work: &Arc<Work>, sender: Sender<Report>) {
    let mut input = InputHandle::<u64, CapacityContainerBuilder<Vec<usize>>>::new();
    let probe = ProbeHandle::new();
    let shared = work.clone();
    let gatherer = Rc::default();
    worker.dataflow_named("grid", |scope| {
        let reports = input.to_stream(scope).per_epoch("Tiles", move |_, tasks| {
            tasks.into_iter().map(|task| run::start(&shared, &gatherer, task)).collect::<Vec<_>>().into_iter().flatten()
        });
        reports
            .exchange(|_| 0)
            .with_epoch::<()>("Report", move |_, report, _| _ = sender.send(report))
            .probe_with(&probe);
    });
    for (epoch, task) in (0..).zip((worker.index()..work.tasks.len()).step_by(worker.peers())) {
        input.send(task);
        input.advance_to(epoch + 1);
        worker.step_or_park_while(None, || probe.less_than(&epoch));
    }
}
