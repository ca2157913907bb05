//! A stage's histories: stores their events, and has their rows answered.

use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, UInt64Array};
use shardmill_base::error::{Error, Result};
use shardmill_kernels::Keys;
use shardmill_operators::runs::{RunFiles, Table};
use shardmill_operators::stored::{self, Answers, Changes, EventRun, HistoryStore, OpenRun, Places, Stored};
use shardmill_operators::{Epochs, EventBatch, RowBatch};
use timely::dataflow::operators::vec::Map;

use super::context::Context;
use super::frame::Frame;
use super::runs::Segment;
use super::{Flow, Wiring};
use crate::exec::job::histories::HistoryOutcome;
use crate::exec::job::messages::{Reading, Report, RunKind};
use crate::model::events::FileOrder;
use crate::steps::history::{count_unusable, events_of, rows_of};
use crate::steps::{EventProgram, run_on_batch};

/// What a history is given, with its index.
pub(super) type Fed = (usize, Batch);

pub(super) enum Batch {
    Rows(RowBatch),
    Events(EventBatch),
}

/// Returns the answers by history, and what is for later stages.
pub(super) fn answer<'scope>(
    wiring: &mut Wiring<'scope>,
    stage: usize,
    mut fed: Flow<'scope, Fed>,
) -> (Vec<Flow<'scope, (usize, Answers)>>, Flow<'scope, Fed>) {
    let context = wiring.context.clone();
    let program = &context.plan().program;
    let mut all = Vec::new();
    for (history, _) in program.history_nodes().filter(|(_, node)| node.stage == stage) {
        let (own, others) =
            fed.fork(
                "OwnHistory",
                move |(index, batch), own, others| {
                    if index == history { own.push(batch) } else { others.push((index, batch)) }
                },
            );
        fed = others;
        let (rows, events) = own.fork("SortHistory", |batch, rows, events| match batch {
            Batch::Rows(own) => rows.push(own),
            Batch::Events(own) => events.push(own),
        });
        // The job itself says which files leave, and every worker has a share in that.
        let removed = wiring.jobs.clone().map(|_| None);
        let store = Rc::new(JobStore { context: context.clone(), history });
        let (answers, changes) = stored::history(rows, events, removed, program.histories[history].spec.clone(), store);
        wiring.pieces.push(changes.flat_map(move |mut changes: Changes| {
            let tails =
                Report::pieces(Table::Tails(history as u32), RunKind::Changes, std::mem::take(&mut changes.tails));
            tails.into_iter().chain([Report::History { history, outcome: HistoryOutcome::of(changes) }])
        }));
        all.push(answers.map(move |answers| (history, answers)));
    }
    (all, fed)
}

/// What a frame gives a history's node, whose `inputs` these are.
pub(super) fn observe(
    context: &Context,
    frame: &Frame,
    history: usize,
    inputs: &[ArrayRef],
    reports: &mut Vec<Report>,
) -> Result<Vec<Fed>> {
    let reading = &context.job().files[frame.part.file];
    let mut rows = rows_of(inputs, frame.number)?;
    // The rows of `transform` belong to no dataset.
    rows.kept_as = (reading.written && reading.input.is_some()).then_some(reading.id.0);
    reports.extend(unusable(history, reading, &rows.keys, &rows.times));
    let mut fed = vec![(history, Batch::Rows(rows))];
    if reading.counted && !context.plan().program.event_programs.contains_key(&history) {
        fed.push((history, Batch::Events(in_file(inputs, reading)?)));
    }
    Ok(fed)
}

/// The events in a batch of a history's own input, which has been read into a frame.
pub(super) fn read(
    (history, events): (usize, &EventProgram),
    reading: &Reading,
    frame: &Frame,
) -> Result<(Fed, Option<Report>)> {
    let mut slots: Vec<Option<ArrayRef>> = frame.slots.iter().map(|slot| Some(slot.as_ref()?.to_array())).collect();
    let numbers = UInt64Array::from_iter_values(frame.first_row..frame.first_row + frame.rows as u64);
    slots[events.program.row_number] = Some(Arc::new(numbers));
    run_on_batch(&events.program, frame.rows, &mut slots)?;
    let inputs: Option<Vec<ArrayRef>> = events.slots.iter().map(|&slot| slots[slot].clone()).collect();
    let batch = in_file(&inputs.ok_or_else(|| Error::internal("a column of the events was not made"))?, reading)?;
    let report = unusable(history, reading, &batch.keys, &batch.times);
    Ok(((history, Batch::Events(batch)), report))
}

fn in_file(inputs: &[ArrayRef], reading: &Reading) -> Result<EventBatch> {
    let mut events = events_of(inputs, reading.id.0)?;
    events.slice = reading.slice;
    Ok(events)
}

fn unusable(history: usize, reading: &Reading, keys: &Keys, times: &Int64Array) -> Option<Report> {
    let rows = if reading.counted { count_unusable(keys, times) } else { 0 };
    let outcome = HistoryOutcome { unusable: [(reading.id.0, rows)].into(), ..HistoryOutcome::default() };
    (rows > 0).then_some(Report::History { history, outcome })
}

/// One history's runs, as the job lists them.
struct JobStore {
    context: Rc<Context>,
    history: usize,
}

impl HistoryStore for JobStore {
    fn stored(&self, _: Vec<u64>) -> Stored {
        let job = self.context.job();
        let orders = &job.histories;
        let order = orders.histories.get(self.history).cloned().unwrap_or_default();
        let open = |runs: Vec<Arc<EventRun>>| {
            runs.into_iter().map(|about| OpenRun { about, files: self.context.clone() }).collect()
        };
        Stored {
            events: open(order.events),
            rows: open(order.rows),
            tails: job.runs.get(&Table::Tails(self.history as u32)).cloned().unwrap_or_default().into(),
            tail_files: self.context.clone(),
            removed: Rc::new(orders.removed.clone()),
            places: self.places(),
            places_before: FileOrder::new(&orders.files_before).places(),
            rewritten_events: order.rewritten_events,
            rewritten_rows: order.rewritten_rows,
        }
    }

    fn places(&self) -> Places {
        FileOrder::new(&self.context.job().histories.files).places()
    }

    /// A segment of its own, so that the room of a run comes back as soon as it goes.
    fn create(&self) -> Rc<dyn RunFiles> {
        Segment::numbered(&self.context, "events")
    }

    fn close(&self, _: Rc<dyn RunFiles>) -> Rc<dyn RunFiles> {
        self.context.clone()
    }

    fn tail_files(&self) -> Rc<dyn RunFiles> {
        Segment::of_table(&self.context, Table::Tails(self.history as u32))
    }
}
