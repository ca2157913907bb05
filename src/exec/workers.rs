//! This process's worker threads, and the leader's line to them.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use shardmill_base::error::{Error, ErrorKind, Result, panic_message};
use shardmill_base::stop::STOP_CHECK;
use shardmill_operators::{Memory, phases};
use timely::communication::WorkerGuards;
use timely::dataflow::ProbeHandle;
use timely::worker::Worker;

use super::dataflow::context::Setup;
use super::dataflow::{self, JobInput};
use super::job::budget::Budget;
use super::job::messages::{Failure, Job, Report};
use super::job::queue::TaskQueue;
use super::net::mesh::Mesh;
use crate::options::profile::Profiler;
use crate::options::{Options, device};

/// One long-lived dataflow. An epoch cannot be taken back, so after a failure the workers are dropped.
pub(crate) struct Workers {
    jobs: Sender<Job>,
    /// The leader's process gets those of the whole cluster. Any other gets only its own failures, and its GPUs' warnings.
    pub reports: Receiver<Report>,
    dismissed: Arc<AtomicBool>,
    mesh: Option<Mesh>,
    guards: Option<WorkerGuards<()>>,
}

impl Workers {
    /// With a mesh, they are joined to those of the other processes.
    pub fn start(
        setup: Setup,
        budget: Budget,
        mut mesh: Option<Mesh>,
        profiler: Option<Arc<Profiler>>,
    ) -> Result<Self> {
        let (jobs, waiting_jobs) = unbounded();
        let (sent_reports, reports) = unbounded();
        let dismissed = Arc::new(AtomicBool::new(false));
        let count = budget.limits().workers;
        let memory = Memory::new(budget.limits());
        let built = match &mut mesh {
            Some(mesh) => mesh.allocators(count, &sent_reports),
            None => channels(count).try_build(),
        };
        let tasks = Arc::new(TaskQueue::new(count));
        let seen = dismissed.clone();
        let gpus = budget.device.gpus(count)?;
        let work = move |worker: &mut Worker| {
            memory.join();
            if let Some(profiler) = profiler.clone() {
                phases::listen(move |phase| profiler.enter(Some(phase)));
            }
            let gpu = gpus.iter().cycle().nth(worker.index());
            let warnings = sent_reports.clone();
            let joined =
                gpu.map(|gpu| gpu.join(move |warning| _ = warnings.send(Report::DeviceWarning(warning)))).transpose();
            let serve = std::panic::AssertUnwindSafe(|| match &joined {
                Ok(_) => {
                    let ends = dataflow::build(worker, &setup, tasks.clone(), sent_reports.clone());
                    serve(worker, ends, &waiting_jobs, &sent_reports, &seen, profiler.as_deref());
                }
                Err(fault) => _ = sent_reports.send(device::explain(fault).into()),
            });
            if let Err(payload) = std::panic::catch_unwind(serve) {
                _ = sent_reports.send(explain(payload, &budget).into());
            }
            worker.installed_dataflows().into_iter().for_each(|dataflow| worker.drop_dataflow(dataflow));
        };
        let guards = built
            .and_then(|(builders, others)| timely::execute::execute_from(builders, others, Default::default(), work));
        let failed = |cause| {
            Error::new(ErrorKind::Io, format!("cannot start {count} workers ({cause})"))
                .with_remedy("pass fewer with `--workers`")
        };
        Ok(Self { jobs, reports, dismissed, mesh, guards: Some(guards.map_err(failed)?) })
    }

    /// Runs one epoch, and hands each report to `receive` as it arrives, failures too. It ends when `receive` fails.
    pub fn execute(
        &mut self,
        job: Job,
        options: &Options,
        mut receive: impl FnMut(Report) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        options.begin_phase(None);
        _ = self.jobs.send(job);
        self.wake();
        loop {
            options.stop.check()?;
            match self.reports.recv_timeout(STOP_CHECK) {
                Ok(Report::Done) => return Ok(()),
                Ok(Report::DeviceWarning(warning)) => options.warn(warning),
                Ok(report) => receive(report)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Error::internal("the workers have ended").into()),
            }
        }
    }

    fn wake(&self) {
        self.guards.iter().flat_map(WorkerGuards::guards).for_each(|handle| handle.thread().unpark());
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.dismissed.store(true, Ordering::SeqCst);
        self.mesh = None;
        self.wake();
        self.guards.take().map(WorkerGuards::join);
    }
}

fn explain(payload: Box<dyn Any + Send>, budget: &Budget) -> Error {
    match payload.downcast() {
        Ok(exhausted) => budget.explain(*exhausted),
        Err(other) => other.downcast_ref().map_or_else(|| Error::internal(panic_message(&*other)), device::explain),
    }
}

/// Unit tests serialize every message, which shows that nothing depends on the workers' sharing memory.
fn channels(workers: usize) -> timely::CommunicationConfig {
    if cfg!(test) {
        timely::CommunicationConfig::ProcessBinary(workers)
    } else {
        timely::CommunicationConfig::Process(workers)
    }
}

fn serve(
    worker: &mut Worker,
    (input, probe): (JobInput, ProbeHandle<u64>),
    jobs: &Receiver<Job>,
    reports: &Sender<Report>,
    dismissed: &AtomicBool,
    profiler: Option<&Profiler>,
) {
    // Only the first worker hears from the leader. The others get all they need through the dataflow.
    let mut input = Some(input);
    if worker.index() > 0 {
        // An input that stayed open would keep every epoch from ending.
        input = None;
    }
    let mut running = None;
    while !dismissed.load(Ordering::SeqCst) {
        if running.take_if(|epoch| !probe.less_equal(epoch)).is_some() {
            _ = reports.send(Report::Done);
        }
        if let Some(open) = &mut input
            && let Ok(job) = jobs.try_recv()
        {
            let is_last = job.is_last;
            running = Some(*open.time());
            open.send(Arc::new(job));
            if is_last { input = None } else { open.advance_to(open.time() + 1) }
        }
        worker.step_or_park(None);
        if let Some(profiler) = profiler {
            profiler.enter(None);
        }
    }
}
