//! The rows so far become the events of the plan's sequence, and its sequences become the rows from here on.

use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{Array, UInt64Array};
use shardmill_base::error::{Error, Result};
use shardmill_kernels::Keys;
use shardmill_operators::runs::RunFiles;
use shardmill_operators::sequence::{
    Change, EventBatch, Orders, SequenceRows, SequenceStore, Sources, Spec, is_in_core, sequences,
};
use shardmill_operators::{Column, Epochs};
use timely::dataflow::operators::vec::Map;

use super::context::{Context, failure};
use super::frame::Frame;
use super::runs::Segment;
use super::{Flow, Wiring};
use crate::exec::job::messages::{Part, Report};
use crate::steps::history::count_unusable;
use crate::steps::sequence::events_of;
use crate::steps::{Node, SequencePlan};
use crate::store::from_failure;

/// Workers own ascending hashes, so the number of a frame of sequences is its worker's, and then a count.
const WORKER_SHIFT: u32 = 40;

/// Returns the frames of the new sequences, and the ids of those whose rows leave the shards.
pub(super) fn cut<'scope>(
    wiring: &mut Wiring<'scope>,
    frames: Flow<'scope, Frame>,
) -> (Flow<'scope, Frame>, Flow<'scope, Keys>) {
    let events = wiring.step(frames, "MakeEvents", |context, mut frame: Frame, events, reports| {
        match events_in(context, &mut frame, reports) {
            Ok(own) => events.push(own),
            Err(error) => reports.push(failure(context, frame.part, error)),
        }
    });
    let store = Rc::new(JobStore(wiring.context.clone()));
    let (changes, written) = sequences(events, wiring.jobs.clone().map(drop), store);
    wiring.pieces.push(written.map(Report::Sequence));
    let (rows, gone) = changes.fork("SortChanges", |change, rows, gone| match change {
        Change::Rows(own) => rows.push(Ok(own)),
        Change::TooLong(key) => rows.push(Err(key)),
        Change::Gone(ids) => gone.push(ids),
    });
    let mut number = (wiring.context.worker as u64) << WORKER_SHIFT;
    let frames = wiring.step(rows, "FrameSequences", move |context, rows, frames, reports| {
        number += 1;
        match rows.map_err(|key| too_long(context, &key)).and_then(|rows| frame_of(context, rows, number)) {
            Ok(frame) => frames.push(frame),
            Err(error) => reports.push(error.into()),
        }
    });
    (frames, gone)
}

fn sequence_of(context: &Context) -> (&SequencePlan, &Node) {
    context.plan().program.sequence_node().expect("only a plan with a sequence has these operators")
}

fn events_in(context: &Context, frame: &mut Frame, reports: &mut Vec<Report>) -> Result<EventBatch> {
    let (plan, node) = sequence_of(context);
    let job = context.job();
    let part = frame.part;
    let reading = &job.files[part.file];
    frame.map(context, context.plan().program.fitting_stages())?;
    reports.extend(reading.counted.then_some(Report::Passed { part, rows: frame.rows as u64 }));

    let mut events = events_of(&frame.arrays(&node.reads)?).map_err(|error| node.locate(error))?;
    let rows = count_unusable(&events.keys, &events.times);
    reports.extend((rows > 0).then_some(Report::Unusable { file: part.file, rows }));
    if let Some(core) = job.sequence_order.as_ref().and_then(|order| order.given_core.as_ref()) {
        let is_in = is_in_core(&plan.spec, core, context, &events.columns).map_err(from_failure)?;
        (0..is_in.len()).filter(|&row| !is_in[row]).for_each(|row| events.keys.set_null(row));
    }
    Ok(EventBatch { source: reading.id.0, split: part.split as u16, place: frame.number, ..events })
}

fn frame_of(context: &Context, rows: SequenceRows, number: u64) -> Result<Frame> {
    let program = &context.plan().program;
    let (plan, node) = sequence_of(context);
    let ids = rows.ids.clone();
    let part = Part { file: Part::NO_FILE, split: rows.split.into() };
    let mut slots = vec![None; program.slots];
    slots[node.writes] = Some(Column::Array(plan.results(rows)?));
    if program.nodes_at(node.stage).any(|(_, later)| later.reads.contains(&program.row_hash)) {
        let hash = |row: usize| ids.value(row).first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes));
        slots[program.row_hash] =
            Some(Column::Array(Arc::new(UInt64Array::from_iter_values((0..ids.len()).map(hash)))));
    }
    let rows = ids.len();
    slots[program.row_identity] = Some(Column::Array(Arc::new(ids)));
    Ok(Frame { number, first_row: 0, part, rows, slots, lists: Vec::new(), is_wide: false })
}

fn too_long(context: &Context, key: &Keys) -> Error {
    let (plan, node) = sequence_of(context);
    let problem =
        format!("the key `{}` has so many events that its row would not fit the memory limit", plan.spell(key, 0));
    node.locate(Error::usage(problem))
        .with_remedy("give the step a `max_length` or a `session_gap`, filter that key out, or raise `--memory-limit`")
}

/// The stored events, as the job lists them.
struct JobStore(Rc<Context>);

impl SequenceStore for JobStore {
    fn spec(&self) -> Arc<Spec> {
        let (plan, _) = sequence_of(&self.0);
        let has_given_core = self.0.job().sequence_order.as_ref().is_some_and(|order| order.given_core.is_some());
        Arc::new(if has_given_core { plan.spec_to_apply() } else { plan.spec.clone() })
    }

    fn orders(&self) -> Option<Orders> {
        self.0.job().sequence_order.as_ref().map(|order| Orders {
            runs: order.runs.clone(),
            rewritten: order.rewritten.clone(),
            sources: Sources::new(&order.sources),
            only_adds: order.only_adds,
            gives_rows: order.gives_rows,
        })
    }

    fn files(&self) -> Rc<dyn RunFiles> {
        self.0.clone()
    }

    fn create(&self) -> Rc<dyn RunFiles> {
        Segment::numbered(&self.0, "events")
    }
}
