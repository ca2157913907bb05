//! The dataflow that every worker builds: scan, a round of fitting for each stage, shuffle, write.

mod finish;
mod frame;
mod groups;
mod keyed;
mod packs;
mod refilter;
mod remap;
mod scan;
mod shards;
mod stage;
mod stream;
mod vocabularies;
mod write;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use crossbeam_channel::Sender;
use shardmill_operators::Epochs;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Concatenate, Exchange, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::worker::Worker;

use super::job::{Job, Report};
use crate::model::state::{Fitted, State, Vocabulary};
use crate::pipeline::Plan;
use crate::store::{Staging, Storage};

type Flow<'scope, D> = shardmill_operators::Batches<'scope, u64, D>;
type JobInput = InputHandle<u64, CapacityContainerBuilder<Vec<Arc<Job>>>>;

/// What stays the same for as long as the workers live.
#[derive(Clone)]
pub(super) struct Setup {
    pub plan: Arc<Plan>,
    /// What is stored of each vocabulary.
    pub stored: Vec<Option<Vocabulary>>,
    pub storage: Arc<dyn Storage>,
    /// The workers sync their own files, since the leader cannot flush another machine's cache.
    pub syncs: bool,
}

impl Setup {
    /// `stored` is the commit whose ids are kept.
    pub fn new(plan: Arc<Plan>, stored: Option<&State>, storage: Arc<dyn Storage>) -> Self {
        let stored = plan.program.vocabularies.iter().map(|new| stored?.vocabulary(&new.name).cloned()).collect();
        Self { plan, stored, storage, syncs: false }
    }
}

/// What one worker's operators share.
struct Context {
    setup: Setup,
    worker: usize,
    job: RefCell<Arc<Job>>,
    learnt: RefCell<Learnt>,
}

/// What the stages have fitted so far. Epochs never overlap, so one copy serves.
struct Learnt {
    statistics: Vec<Option<Fitted>>,
    /// By vocabulary, how many values have an id, and where its range starts.
    sizes: Vec<u32>,
    offsets: Vec<u64>,
}

impl Context {
    fn new(setup: &Setup, worker: usize) -> Self {
        let program = &setup.plan.program;
        let stored = setup.stored.iter().zip(&program.vocabularies);
        let sizes = stored
            .map(|(stored, plan)| stored.as_ref().map_or(plan.given.len() as u32, |stored| stored.size))
            .collect();
        let learnt = Learnt { statistics: vec![None; program.statistics.len()], sizes, offsets: Vec::new() };
        Self { setup: setup.clone(), worker, job: RefCell::default(), learnt: RefCell::new(learnt) }
    }
    fn plan(&self) -> &Plan {
        &self.setup.plan
    }

    fn job(&self) -> Arc<Job> {
        self.job.borrow().clone()
    }

    /// Whether each row carries its file into the shards, as one more column. A lone file's rows all leave together.
    fn keeps_origins(&self) -> bool {
        self.plan().ordering.is_some() && self.job().files.iter().filter(|file| file.written).nth(1).is_some()
    }

    /// Call it when a staged file is complete.
    fn close(&self, name: &str) -> crate::Result<()> {
        if self.setup.syncs { self.staging().sync(name) } else { Ok(()) }
    }

    fn staging(&self) -> Staging {
        Staging::new(self.job().staging.clone(), self.setup.storage.clone())
    }
}

/// The ends that all parts of the dataflow feed.
struct Wiring<'scope> {
    context: Rc<Context>,
    /// One item an epoch, on every worker.
    jobs: Flow<'scope, Arc<Job>>,
    reports: Vec<Flow<'scope, Report>>,
    row_groups: Vec<Flow<'scope, write::RowGroup>>,
    /// Those of the finished rows, if a stage can tell them.
    sizes: Option<Flow<'scope, finish::Size>>,
}

impl<'scope> Wiring<'scope> {
    /// An operator that also reports to the leader.
    fn step<D: 'static, R: 'static>(
        &mut self,
        input: Flow<'scope, D>,
        name: &str,
        mut logic: impl FnMut(&Context, D, &mut Vec<R>, &mut Vec<Report>) + 'static,
    ) -> Flow<'scope, R> {
        let context = self.context.clone();
        let (output, reports) = input.fork(name, move |item, output, reports| logic(&context, item, output, reports));
        self.reports.push(reports);
        output
    }
}

pub(super) fn build(worker: &mut Worker, setup: &Setup, leader: Sender<Report>) -> (JobInput, ProbeHandle<u64>) {
    let context = Rc::new(Context::new(setup, worker.index()));
    let (mut input, probe) = (JobInput::new(), ProbeHandle::new());
    worker.dataflow_named("shardmill", |scope| {
        let shared = context.clone();
        let noted = input.to_stream(scope).broadcast().with_epoch("NoteJob", move |_, job: Arc<Job>, jobs| {
            shared.job.replace(job.clone());
            jobs.push(job);
        });
        // No worker starts until all have noted the job, so any operator may consult it.
        let jobs = noted.per_epoch("StartJob", |_, jobs| jobs.into_iter());
        let mut wiring = Wiring { context, jobs, reports: Vec::new(), row_groups: Vec::new(), sizes: None };

        let (mut frames, mut stored) = scan::scan(&mut wiring);
        for stage in 0..setup.plan.program.fitting_stages() {
            (frames, stored) = stage::fit(&mut wiring, stage, frames, stored);
        }
        let rows = finish::rows(&mut wiring, frames);
        shards::encode(&mut wiring, rows);
        refilter::refilter(&mut wiring);
        write::files(&mut wiring);

        let reports = scope.concatenate(wiring.reports).exchange(|_| 0);
        reports.with_epoch::<()>("Report", move |_, report, _| _ = leader.send(report)).probe_with(&probe);
    });
    (input, probe)
}
