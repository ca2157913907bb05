//! The dataflow that every worker builds: scan, a round of fitting for each stage, shuffle, write.

pub(crate) mod context;
mod cut;
mod faulty_key;
mod finish;
mod frame;
mod groups;
mod held_ids;
mod histories;
mod inspection;
mod key_order;
mod load;
mod remap;
mod retract;
mod rows;
mod runs;
mod scan;
mod segments;
mod sequences;
mod shards;
mod stage;
mod stale_sequences;
mod stream;
mod unique;
mod vocabularies;
mod write;

use std::rc::Rc;
use std::sync::Arc;

use crossbeam_channel::Sender;
use shardmill_operators::{Epochs, build_dataflow, phases};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Concatenate, Exchange, Probe};
use timely::dataflow::{InputHandle, ProbeHandle, Scope};
use timely::worker::Worker;

use self::context::{Context, Setup};
use super::job::messages::{Job, Report};
use super::job::queue::TaskQueue;

/// The phases of `--profile` that several parts of the dataflow belong to.
const READ: &str = "read and count";
const SHUFFLE: &str = "shuffle";
const WRITE: &str = "write shards";

type Flow<'scope, D> = shardmill_operators::Batches<'scope, u64, D>;
pub(super) type JobInput = InputHandle<u64, CapacityContainerBuilder<Vec<Arc<Job>>>>;

/// The ends that all parts of the dataflow feed.
struct Wiring<'scope> {
    context: Rc<Context>,
    /// One item an epoch, on every worker.
    jobs: Flow<'scope, Arc<Job>>,
    reports: Vec<Flow<'scope, Report>>,
    /// The reports of all that write runs.
    pieces: Vec<Flow<'scope, Report>>,
    row_groups: Vec<Flow<'scope, write::RowGroup>>,
    /// Those of the finished rows, if a stage can tell them.
    sizes: Option<Flow<'scope, finish::Size>>,
}

/// What has been read for stages that are still to come.
struct ForLater<'scope> {
    loaded: Flow<'scope, load::Loaded>,
    events: Flow<'scope, histories::Fed>,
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

pub(super) fn build(
    worker: &mut Worker,
    setup: &Setup,
    tasks: Arc<TaskQueue>,
    leader: Sender<Report>,
) -> (JobInput, ProbeHandle<u64>) {
    // Each worker of the leader's process hands it its own reports, and those of one worker of every other process.
    let reporter = (worker.index() % tasks.workers()) as u64;
    let context = Rc::new(Context::new(setup, worker.index(), tasks));
    let mut input = JobInput::new();
    let probe = ProbeHandle::new();
    let wire = |scope: Scope<'_, u64>| {
        phases::begin(READ);
        let shared = context.clone();
        let noted = input.to_stream(scope).broadcast().with_epoch("NoteJob", move |_, job: Arc<Job>, jobs| {
            shared.job.replace(job.clone());
            shared.written.take();
            jobs.push(job);
        });
        // No worker starts until all have noted the job, so any operator may consult it.
        let jobs = noted.per_epoch("StartJob", |_, jobs| jobs.into_iter());
        let mut wiring =
            Wiring { context, jobs, reports: Vec::new(), pieces: Vec::new(), row_groups: Vec::new(), sizes: None };

        let (frames, mut for_later) = scan::scan(&mut wiring);
        let mut frames = cut::cut_wide(&mut wiring, frames);
        for stage in 0..setup.plan.program.fitting_stages() {
            (frames, for_later) = stage::fit(&mut wiring, stage, frames, for_later);
        }
        let survivors = if setup.plan.program.sequence.is_some() {
            phases::begin("sequence");
            let gone;
            (frames, gone) = sequences::cut(&mut wiring, frames);
            stale_sequences::survivors(&mut wiring, gone)
        } else {
            phases::begin(WRITE);
            retract::survivors_by_file(&mut wiring)
        };
        phases::begin("merge runs");
        runs::merge(&mut wiring);
        runs::close(&mut wiring);
        phases::begin(SHUFFLE);
        let rows = finish::rows(&mut wiring, frames);
        shards::encode(&mut wiring, rows);
        retract::retract(&mut wiring, survivors);
        write::files(&mut wiring);

        let reports = scope.concatenate(wiring.reports).exchange(move |_| reporter);
        reports.with_epoch::<()>("Report", move |_, report, _| _ = leader.send(report)).probe_with(&probe);
    };
    build_dataflow(worker, "shardmill", Box::new(wire));
    (input, probe)
}
