//! One round of fitting: frames feed the fitted nodes, wait for the epoch's result, and have it applied.

use std::collections::HashMap;
use std::sync::Arc;

use shardmill_kernels::Moments;
use shardmill_operators::{Column, Encoded, Epochs, KeyBatch, Tag, TotalMoments};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::frame::Frame;
use super::scan::Stored;
use super::{Context, Flow, Wiring, vocabularies};
use crate::engine::job::Report;
use crate::model::error::{Error, Result};
use crate::model::ledger::Notes;
use crate::model::lists::{elements, list_of};
use crate::model::state::Fitted;
use crate::pipeline::Plan;
use crate::steps::{Action, Node, moments_of, to_keys};

enum Observed {
    Frame(Frame),
    Keys(KeyBatch),
    Moments(u32, Moments),
}

enum Learnt {
    Ids(Encoded),
    Moments(u32, Moments),
}

/// Returns the frames, and the stored entries that are for later stages.
pub(super) fn fit<'scope>(
    wiring: &mut Wiring<'scope>,
    stage: usize,
    frames: Flow<'scope, Frame>,
    stored: Flow<'scope, Stored>,
) -> (Flow<'scope, Frame>, Flow<'scope, Stored>) {
    let observed = wiring.step(frames, "Observe", move |context, mut frame: Frame, observed, reports| {
        match observe(context, stage, &mut frame, observed, reports) {
            Ok(()) => observed.push(Observed::Frame(frame)),
            Err(error) => reports.push(failure(context, &frame, error)),
        }
    });
    let (keys, rest) = observed.fork("SortKeys", |observed, keys, rest| match observed {
        Observed::Keys(batch) => keys.push(batch),
        other => rest.push(other),
    });
    let (frames, moments) = rest.fork("SortFrames", |observed, frames, moments| match observed {
        Observed::Frame(frame) => frames.push(frame),
        Observed::Moments(statistic, part) => moments.push((statistic, part)),
        Observed::Keys(_) => {}
    });
    let (encoded, later) = vocabularies::encode(wiring, stage, keys, stored);
    let learnt = encoded
        .map(Learnt::Ids)
        .concat(moments.total_moments().map(|(statistic, total)| Learnt::Moments(statistic, total)));

    let context = wiring.context.clone();
    let answered = frames.join_epochs(learnt, "AwaitFit", move |_, frames, learnt| {
        let (mut statistics, mut ids) = (context.job().statistics.clone(), HashMap::<u64, Vec<Encoded>>::new());
        for item in learnt {
            match item {
                Learnt::Ids(encoded) => ids.entry(encoded.tag().batch).or_default().push(encoded),
                Learnt::Moments(statistic, total) => statistics[statistic as usize].1.merge(&total),
            }
        }
        let fitted: Vec<Option<Fitted>> =
            statistics.iter().map(|(in_use, moments)| in_use.or_else(|| Fitted::of(moments))).collect();
        let context = context.clone();
        frames.into_iter().map(move |mut frame| {
            let (ids, mut reports) = (ids.remove(&frame.number).unwrap_or_default(), Vec::new());
            let applied = apply(&context, stage, &mut frame, &fitted, ids, &mut reports);
            (frame, applied.map(|()| reports))
        })
    });
    let frames = wiring.step(answered, "Applied", |context, (frame, applied), frames, reports| match applied {
        Ok(more) => {
            reports.extend(more);
            frames.push(frame);
        }
        Err(error) => reports.push(failure(context, &frame, error)),
    });
    (frames, later)
}

pub(super) fn failure(context: &Context, frame: &Frame, error: Error) -> Report {
    Report::bad_file(frame.file, error.within(context.job().files[frame.file].path.display()))
}

fn nodes_at(plan: &Plan, stage: usize) -> impl Iterator<Item = (usize, &Node)> {
    plan.program.nodes.iter().enumerate().filter(move |(_, node)| node.stage == stage)
}

fn observe(
    context: &Context,
    stage: usize,
    frame: &mut Frame,
    observed: &mut Vec<Observed>,
    reports: &mut Vec<Report>,
) -> Result<()> {
    let (plan, job, mut notes) = (context.plan(), context.job(), Notes::default());
    let reading = &job.files[frame.file];
    frame.map(plan, stage)?;
    for (index, node) in nodes_at(plan, stage) {
        let within = |error: Error| error.within(&node.label);
        match node.action {
            Action::Scale { statistic, .. } if reading.counted => {
                let moments = moments_of(&frame.array(node.reads[0])?).map_err(within)?;
                notes.moments_at(statistic).merge(&moments);
                observed.extend(reading.fitted.then_some(Observed::Moments(statistic as u32, moments)));
            }
            Action::Encode { vocabulary } => {
                let (values, offsets) = elements(&frame.array(node.reads[0])?).map_err(within)?;
                let (keys, codes) = to_keys(&values).map_err(within)?;
                frame.lists.extend(offsets.map(|offsets| (index, offsets)));
                let (tag, local) =
                    (Tag { batch: frame.number, column: index as u32 }, vocabularies::local_index(plan, vocabulary));
                observed
                    .push(Observed::Keys(KeyBatch::new(tag, local, keys).with_codes(codes).counted(reading.fitted)));
                frame.free_after(plan, index);
            }
            Action::Scale { .. } | Action::Map(_) => {}
        }
    }
    reports.extend(reading.counted.then_some(Report::Notes { file: frame.file, notes }));
    // Rows that are only counted need not wait for the last round.
    if !reading.written && stage + 1 == plan.program.fitting_stages() {
        frame.slots.clear();
    }
    Ok(())
}

fn apply(
    context: &Context,
    stage: usize,
    frame: &mut Frame,
    fitted: &[Option<Fitted>],
    ids: Vec<Encoded>,
    reports: &mut Vec<Report>,
) -> Result<()> {
    let plan = context.plan();
    if frame.slots.is_empty() {
        return Ok(());
    }
    for encoded in ids {
        let index = encoded.tag().column as usize;
        let node = &plan.program.nodes[index];
        if let Action::Encode { vocabulary } = node.action
            && context.job().files[frame.file].written
        {
            let (present, out_of_vocabulary) = (encoded.present(), encoded.out_of_vocabulary());
            reports.push(Report::Cells { file: frame.file, vocabulary, present, out_of_vocabulary });
        }
        let ids = Column::Ids(Arc::new(encoded));
        frame.slots[node.writes] = Some(match frame.lists.iter().position(|(node, _)| *node == index) {
            Some(at) => Column::Array(list_of(ids.to_array(), frame.lists.swap_remove(at).1)),
            None => ids,
        });
    }
    for (index, node) in nodes_at(plan, stage) {
        if let Action::Scale { statistic, apply } = &node.action {
            let scaled = apply(&frame.array(node.reads[0])?, fitted[*statistic].as_ref())
                .map_err(|error| error.within(&node.label))?;
            frame.slots[node.writes] = Some(Column::Array(scaled));
            frame.free_after(plan, index);
        }
    }
    Ok(())
}
