//! What one worker's operators share.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use shardmill_base::error::Error;
use shardmill_operators::runs::{Run, Table};

use crate::exec::job::messages::{Job, Part, Report};
use crate::exec::job::queue::TaskQueue;
use crate::model::state::{Fitted, State, Vocabulary};
use crate::options::Options;
use crate::pipeline::Plan;
use crate::store::{Downloads, SegmentWriter, Staging, Storage};

/// What stays the same for as long as the workers live.
#[derive(Clone)]
pub(crate) struct Setup {
    pub plan: Arc<Plan>,
    /// What is stored of each vocabulary.
    pub stored: Vec<Option<Vocabulary>>,
    pub storage: Arc<dyn Storage>,
    pub downloads: Arc<Downloads>,
    /// The workers sync their own files, since the leader cannot reach another machine's cache or local copies.
    pub syncs: bool,
}

impl Setup {
    /// `stored` is the commit whose ids are kept.
    pub fn new(plan: Arc<Plan>, stored: Option<&State>, storage: Arc<dyn Storage>, options: &Options) -> Self {
        let stored = plan.program.vocabularies.iter().map(|new| stored?.vocabulary(&new.name).cloned()).collect();
        let downloads = Arc::new(Downloads::new(options.scratch.as_deref()));
        Self { plan, stored, storage, downloads, syncs: false }
    }
}

/// What one worker's operators share.
pub(super) struct Context {
    pub setup: Setup,
    pub worker: usize,
    pub tasks: Arc<TaskQueue>,
    pub job: RefCell<Arc<Job>>,
    pub learnt: RefCell<Learnt>,
    pub written: RefCell<Written>,
}

impl Context {
    pub fn new(setup: &Setup, worker: usize, tasks: Arc<TaskQueue>) -> Self {
        let program = &setup.plan.program;
        let stored = setup.stored.iter().zip(&program.vocabularies);
        let sizes = stored
            .map(|(stored, plan)| stored.as_ref().map_or(plan.given.len() as u32, |stored| stored.size))
            .collect();
        let learnt = Learnt { statistics: vec![None; program.statistics.len()], sizes, offsets: Vec::new() };
        Self {
            setup: setup.clone(),
            worker,
            tasks,
            job: RefCell::default(),
            learnt: RefCell::new(learnt),
            written: RefCell::default(),
        }
    }
    pub fn plan(&self) -> &Plan {
        &self.setup.plan
    }

    pub fn job(&self) -> Arc<Job> {
        self.job.borrow().clone()
    }

    /// Whether each row carries its file or its sequence into the shards, as one more column. A lone file's rows all
    /// leave together.
    pub fn keeps_origins(&self) -> bool {
        let job = self.job();
        match &job.sequence_order {
            Some(order) => order.given_core.is_none(),
            None => self.plan().ordering.is_some() && job.files.iter().filter(|file| file.written).nth(1).is_some(),
        }
    }

    /// Call it when a staged file is complete.
    pub fn close(&self, name: &str) -> crate::Result<()> {
        if self.setup.syncs { self.staging().sync(name) } else { Ok(()) }
    }

    pub fn staging(&self) -> Staging {
        Staging::new(self.job().staging.clone(), self.setup.storage.clone())
    }
}

/// The runs that a worker has written in the current job.
#[derive(Default)]
pub(super) struct Written {
    /// The segments that are open, and the names of all.
    pub open: BTreeMap<String, SegmentWriter>,
    pub segments: Vec<String>,
    /// How many have been given a number.
    pub numbered: u64,
    pub added: BTreeMap<Table, Vec<Run>>,
}

/// What the stages have fitted so far. Epochs never overlap, so one copy serves.
pub(super) struct Learnt {
    pub statistics: Vec<Option<Fitted>>,
    /// By vocabulary, how many values have an id, and where its range starts.
    pub sizes: Vec<u32>,
    pub offsets: Vec<u64>,
}

pub(super) fn failure(context: &Context, part: Part, error: Error) -> Report {
    match context.job().files.get(part.file) {
        Some(reading) => Report::bad_file(part.file, error.in_file(&reading.file.found().location)),
        None => error.into(),
    }
}
