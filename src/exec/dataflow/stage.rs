//! One round of fitting: frames feed the fitted nodes, wait for the epoch's result, and take it in.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::Int32Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_buffer::OffsetBuffer;
use shardmill_base::error::{Error, Result};
use shardmill_kernels::Moments;
use shardmill_operators::pacing::end_turn;
use shardmill_operators::stored::Answers;
use shardmill_operators::{
    Column, Encoded, Epochs, GroupBatch, GroupEntries, KeyBatch, Summarized, Tag, TotalMoments, phases,
};
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, Concatenate};

use super::context::{Context, failure};
use super::finish::early_size;
use super::frame::Frame;
use super::histories::{self, Batch, Fed};
use super::{Flow, ForLater, READ, SHUFFLE, Wiring, groups, held_ids, vocabularies};
use crate::exec::job::messages::Report;
use crate::model::ledger::RunningStats;
use crate::model::lists::{elements, list_of};
use crate::model::state::Fitted;
use crate::steps::{Action, moments_of, moments_of_counted, to_keys};

/// What a frame gives the fitted nodes. Vocabularies and tables go by their place among those of the stage.
#[derive(Default)]
struct Observed {
    keys: Vec<KeyBatch>,
    groups: Vec<GroupBatch>,
    moments: Vec<(u32, Moments)>,
    histories: Vec<Fed>,
}

enum Learnt {
    Answer(Answer),
    Moments(u32, Moments),
    Features(usize, Answers),
}

enum Answer {
    Ids(Encoded),
    Summaries(Summarized),
}

/// Returns the frames, and what is for later stages.
pub(super) fn fit<'scope>(
    wiring: &mut Wiring<'scope>,
    stage: usize,
    frames: Flow<'scope, Frame>,
    ForLater { loaded, events }: ForLater<'scope>,
) -> (Flow<'scope, Frame>, ForLater<'scope>) {
    phases::begin(READ);
    let observed = wiring.step(frames, "Observe", move |context, mut frame: Frame, observed, reports| {
        match observe(context, stage, &mut frame, reports) {
            Ok(own) => observed.push((frame, own)),
            Err(error) => reports.push(failure(context, frame.part, error)),
        }
    });
    let (fed, observed) = observed.fork("SortHistories", |(frame, mut own): (Frame, Observed), fed, rest| {
        fed.append(&mut own.histories);
        rest.push((frame, own));
    });
    let (keys, rest) = observed.fork("SortKeys", |(frame, Observed { keys: own, groups, moments, .. }), keys, rest| {
        keys.extend(own);
        rest.push((frame, groups, moments));
    });
    let (batches, rest) = rest.fork("SortGroups", |(frame, own, moments), batches, rest| {
        batches.extend(own);
        rest.push((frame, moments));
    });
    let (frames, moments) = rest.fork("SortFrames", |(frame, own), frames, moments| {
        frames.push(frame);
        moments.extend(own);
    });
    let context = wiring.context.clone();
    let is_sized_here = stage + 1 == context.plan().program.fitting_stages() && context.plan().is_sized_early();
    let (frames, sizes) = frames.fork("HoldFrames", move |frame: Frame, frames, sizes| {
        sizes.extend(is_sized_here.then(|| early_size(&context, &frame)).flatten());
        frames.push((frame.number, frame.hold()));
    });
    wiring.sizes = is_sized_here.then_some(sizes);
    let moments = moments.total_moments();
    let (encoded, later) = vocabularies::encode(wiring, stage, keys, loaded);
    phases::begin("groups");
    let (summarized, loaded) = groups::summarize(wiring, stage, batches, later);
    phases::begin("history");
    let (features, events) = histories::answer(wiring, stage, fed.concat(events));
    phases::begin(SHUFFLE);
    let mut learnt = vec![
        encoded.map(|ids| Learnt::Answer(Answer::Ids(ids))),
        summarized.map(|summaries| Learnt::Answer(Answer::Summaries(summaries))),
        moments.map(|(statistic, total)| Learnt::Moments(statistic, total)),
    ];
    learnt.extend(features.into_iter().map(|own| own.map(|(history, answers)| Learnt::Features(history, answers))));
    let learnt = frames.scope().concatenate(learnt);

    let context = wiring.context.clone();
    let answered = frames.join_epochs(learnt, "AwaitFit", move |_, mut frames, learnt| {
        let mut totals = HashMap::new();
        let mut answers = HashMap::<u64, Vec<Answer>>::new();
        let mut features = Vec::new();
        for item in learnt {
            match item {
                Learnt::Answer(answer) => answers.entry(answer.tag().batch).or_default().push(answer),
                Learnt::Moments(statistic, total) => _ = totals.insert(statistic as usize, total),
                Learnt::Features(history, own) => features.push((history, own)),
            }
        }
        if !features.is_empty() {
            // Features come in this order.
            frames.sort_by_key(|(number, _)| *number);
        }
        settle_statistics(&context, stage, &totals);
        let context = context.clone();
        // Here, so that only a frame at a time comes back from disk.
        frames.into_iter().map(move |(_, frame)| {
            let mut frame = frame.take();
            if frame.is_wide {
                end_turn();
            }
            let mut reports = Vec::new();
            let own = answers.remove(&frame.number).unwrap_or_default();
            own.into_iter().for_each(|answer| answer.put_in(&context, &mut frame, &mut reports));
            match put_features_in(&context, &mut frame, &mut features) {
                Ok(()) => (Some(frame), reports),
                Err(error) => (None, vec![failure(&context, frame.part, error)]),
            }
        })
    });
    let frames = wiring.step(answered, "TakeIn", |_, (frame, own), frames, reports| {
        frames.extend(frame);
        reports.extend(own);
    });
    (frames, ForLater { loaded, events })
}

/// Every frame that still has its columns has asked each of the stage's histories.
fn put_features_in(context: &Context, frame: &mut Frame, features: &mut [(usize, Answers)]) -> Result<()> {
    let program = &context.plan().program;
    if frame.slots.is_empty() {
        return Ok(());
    }
    // All are taken before any can fail, since a job goes on past a file that it skips.
    let taken: Vec<_> = features.iter_mut().map(|(history, answers)| (*history, answers.next())).collect();
    for (history, own) in taken {
        let own = own.filter(|own| own.batch == frame.number);
        let node = program.history_nodes().find(|(own, _)| *own == history);
        let (own, (_, node)) = own.zip(node).ok_or_else(|| Error::internal("a batch has not got its features"))?;
        frame.slots[node.writes] = Some(Column::Array(program.histories[history].results(own)?));
    }
    Ok(())
}

fn observe(context: &Context, stage: usize, frame: &mut Frame, reports: &mut Vec<Report>) -> Result<Observed> {
    let plan = context.plan();
    let job = context.job();
    let mut running_stats = RunningStats::default();
    let mut observed = Observed::default();
    let reading = &job.files[frame.part.file];
    let is_counted = job.is_counted(frame.part, stage);
    let is_fitted = job.is_fitted(frame.part, stage);
    let rows = frame.rows as u64;
    frame.map(context, stage)?;
    for (index, node) in plan.program.nodes_at(stage).filter(|(_, node)| node.action.is_fitted()) {
        let tag = Tag { batch: frame.number, column: index as u32 };
        let within = |error: Error| node.locate(error);
        match node.action {
            Action::Measure { statistic } if is_counted => {
                let moments = measure(frame.column(node.reads[0])?).map_err(within)?;
                running_stats.moments_at(statistic).merge(&moments);
                observed.moments.extend(is_fitted.then_some((statistic as u32, moments)));
            }
            Action::Encode { vocabulary } => {
                let local = at_this_stage(plan.program.vocabularies[..vocabulary].iter().map(|own| own.stage), stage);
                let column = frame.column(node.reads[0])?.clone();
                // Codes that the frame no longer holds need not be copied.
                frame.free_after(plan, index);
                observed.keys.push(keys_of(column, tag, local, frame).map_err(within)?.counted(is_fitted));
            }
            Action::Group { table } => {
                let inputs = frame.arrays(&node.reads)?;
                let (keys, codes, terms) = plan.program.tables[table].reduce(&inputs, is_fitted).map_err(within)?;
                let local = at_this_stage(plan.program.tables[..table].iter().map(|own| own.stage), stage);
                let groups = GroupEntries { table: local, keys, terms, in_use: Vec::new() };
                observed.groups.push(GroupBatch { tag, groups, codes });
            }
            Action::History { history } => {
                let inputs = frame.arrays(&node.reads)?;
                observed
                    .histories
                    .extend(histories::observe(context, frame, history, &inputs, reports).map_err(within)?);
            }
            _ => {}
        }
        frame.free_after(plan, index);
    }
    running_stats.rows = frame.rows as u64;
    let batches = observed.keys.len() + observed.groups.len();
    reports.extend(is_counted.then_some(Report::Observed { part: frame.part, stage, rows, batches, running_stats }));
    // Rows that are only counted need not wait for the last round, unless a filter has yet to say how many they are.
    let is_filtered = || plan.program.nodes_at(stage + 1).any(|(_, node)| matches!(node.action, Action::Filter));
    if !reading.written && stage + 1 == plan.program.fitting_stages() && !is_filtered() {
        frame.slots.clear();
        observed.histories.retain(|(_, batch)| matches!(batch, Batch::Events(_)));
    }
    Ok(observed)
}

fn measure(column: &Column) -> Result<Moments> {
    /// Going by the counts takes a pass over the values for each of their bits, and each pass has its set-up.
    const ROWS_PER_VALUE: usize = 16;
    const LEAST_ROWS: usize = 1 << 15;
    match column {
        Column::Coded(coded) if coded.codes().len() >= LEAST_ROWS + ROWS_PER_VALUE * coded.values().len() => {
            moments_of_counted(coded.values(), coded.counts())
        }
        _ => moments_of(&column.to_array()),
    }
}

/// Of a column of lists, the frame keeps where each row ends.
fn keys_of(column: Column, tag: Tag, vocabulary: u32, frame: &mut Frame) -> Result<KeyBatch> {
    if let Column::Coded(coded) = column {
        let (keys, _) = to_keys(coded.values())?;
        return Ok(KeyBatch::new(tag, vocabulary, keys).with_codes_of(coded));
    }
    let (values, offsets) = elements(&column.to_array())?;
    let (keys, codes) = to_keys(&values)?;
    let ends = offsets.map(|ends| Column::Array(Arc::new(Int32Array::new(ends.into_inner(), None))));
    frame.lists.extend(ends.map(|ends| (tag.column as usize, ends)));
    Ok(KeyBatch::new(tag, vocabulary, keys).with_codes(codes))
}

fn at_this_stage(stages: impl Iterator<Item = usize>, stage: usize) -> u32 {
    stages.filter(|&own| own == stage).count() as u32
}

/// A statistic that is not in use yet is fitted on the files that stay, and this epoch's `totals`.
fn settle_statistics(context: &Context, stage: usize, totals: &HashMap<usize, Moments>) {
    for (_, node) in context.plan().program.nodes_at(stage) {
        if let Action::Measure { statistic } = node.action
            && let Some((in_use, mut moments)) = context.job().statistics.get(statistic).cloned()
        {
            totals.get(&statistic).inspect(|total| moments.merge(total));
            context.learnt.borrow_mut().statistics[statistic] = in_use.or_else(|| Fitted::of(&moments));
        }
    }
}

impl Answer {
    fn tag(&self) -> Tag {
        match self {
            Self::Ids(encoded) => encoded.tag(),
            Self::Summaries(summarized) => summarized.tag(),
        }
    }

    fn put_in(self, context: &Context, frame: &mut Frame, reports: &mut Vec<Report>) {
        let program = &context.plan().program;
        let index = self.tag().column as usize;
        let node = &program.nodes[index];
        if let (Self::Ids(encoded), &Action::Encode { vocabulary }) = (&self, &node.action) {
            reports.extend(held_ids::of_encoded(context, frame.part.file, vocabulary, encoded));
        }
        let column = match (self, &node.action) {
            _ if frame.slots.is_empty() => return,
            (Self::Ids(encoded), &Action::Encode { vocabulary }) => {
                let part = frame.part;
                let present = encoded.present();
                let out_of_vocabulary = encoded.out_of_vocabulary();
                reports.extend(context.job().files[part.file].written.then_some(Report::Cells {
                    part,
                    vocabulary,
                    present,
                    out_of_vocabulary,
                }));
                let ids = Column::Ids(encoded);
                match frame.lists.iter().position(|(node, _)| *node == index) {
                    Some(at) => {
                        let ends =
                            frame.lists.swap_remove(at).1.to_array().as_primitive::<Int32Type>().values().clone();
                        Column::Array(list_of(ids.to_array(), OffsetBuffer::new(ends)))
                    }
                    None => ids,
                }
            }
            (Self::Summaries(own), &Action::Group { table }) => {
                Column::Array(program.tables[table].summaries(own.codes().to_vec(), own.summaries().to_vec()))
            }
            _ => return,
        };
        frame.slots[node.writes] = Some(column);
    }
}
