//! Reads stored entries, to send them through the dataflow.

use std::rc::Rc;

use shardmill_base::error::Result;
use shardmill_kernels::groups::Terms;
use shardmill_operators::runs::{Count, Difference, Group, Order, Piece, Records, Run, scan};
use shardmill_operators::{Entries, GroupEntries, NULL_ID};

use super::context::Context;
use crate::exec::job::messages::{Job, Load, Wanted};
use crate::model::ledger::Extent;
use crate::published::entries::{CarryOver, Stored, from_frame, groups_in_frame, with_ids};
use crate::store::{Frames, from_failure, read_frames, read_frames_beside};

/// Stored entries, and what they were loaded for.
pub(super) type Loaded = (Load, Stored);
pub(super) type Loading = Box<dyn Iterator<Item = Result<Loaded>>>;

/// `None` if there is nothing in them for that.
fn prepared_for(purpose: Load, mut stored: Stored) -> Option<Stored> {
    match (&mut stored, purpose) {
        (_, Load::Restore | Load::Resume) => {}
        (Stored::Values(entries), Load::Retract) => entries.counts.iter_mut().for_each(|count| *count = -*count),
        (Stored::Values(entries), _) => *entries = with_ids(std::mem::take(entries), |id| id > NULL_ID),
        (Stored::Groups(entries), Load::Retract) => entries.terms.negate(),
        (Stored::Groups(entries), Load::RestorePublished) => entries.terms = Terms::default(),
        (Stored::Groups(_), Load::RestoreIds | Load::Remap) => return None,
    }
    Some(stored)
}

/// With the keys in today's types. `None` for the entries of a table that takes its statistics from another.
fn as_of_today(context: &Context, purpose: Load, stored: Stored) -> Result<Option<Loaded>> {
    let job = context.job();
    let Some(mut stored) = prepared_for(purpose, stored) else { return Ok(None) };
    match &mut stored {
        _ if purpose == Load::Resume => {}
        Stored::Values(entries) => {
            let vocabulary = entries.vocabulary as usize;
            if let Some(types) = job.retyped.get(&vocabulary) {
                entries.keys = context.plan().program.vocabularies[vocabulary].key.retyped(&entries.keys, types)?;
            }
        }
        Stored::Groups(entries) if job.displaced.contains(&(entries.table as usize)) => return Ok(None),
        Stored::Groups(_) => {}
    }
    Ok(Some((purpose, stored)))
}

/// The entries in some frames: all, or those of the `only` vocabulary.
pub(super) fn frames(context: &Rc<Context>, extent: &Extent, purpose: Load, only: Option<String>) -> Result<Loading> {
    let context = context.clone();
    Ok(Box::new(frames_of(&context.job(), extent)?.filter_map(move |frame| {
        let stored = frame.and_then(|frame| from_frame(frame, &context.plan().program, only.as_deref()));
        stored.and_then(|stored| stored.map_or(Ok(None), |stored| as_of_today(&context, purpose, stored))).transpose()
    })))
}

/// What a table takes over from one in the log of format 1.
pub(super) fn inherit(context: &Rc<Context>, extent: &Extent, carry_over: CarryOver) -> Result<Loading> {
    let context = context.clone();
    Ok(Box::new(frames_of(&context.job(), extent)?.filter_map(move |frame| {
        let entries = frame.and_then(|frame| groups_in_frame(frame, &carry_over.from)).transpose()?;
        Some(entries.and_then(|entries| inherited(&context, entries, &carry_over)))
    })))
}

fn inherited(context: &Context, entries: GroupEntries, carry_over: &CarryOver) -> Result<Loaded> {
    Ok((Load::RestorePublished, Stored::Groups(carry_over.apply(entries, &context.plan().program)?)))
}

pub(super) fn piece(context: &Rc<Context>, piece: &Piece, wanted: Wanted) -> Loading {
    let context = context.clone();
    match wanted {
        Wanted::Ids { vocabulary, purpose } => Box::new(records_in(&context, piece).filter_map(move |values| {
            let entries = values.map(|Records::<Count> { keys, records }| {
                let ids = records.iter().map(|record| record.id).collect();
                Stored::Values(Entries { vocabulary, keys, ids, ..Entries::default() })
            });
            entries.and_then(|entries| as_of_today(&context, purpose, entries)).transpose()
        })),
        Wanted::Summaries { table } => Box::new(records_in(&context, piece).map(move |groups| {
            Ok((Load::RestorePublished, Stored::Groups(GroupEntries { table, ..summaries_of(groups?) })))
        })),
        Wanted::Inherited(carry_over) => Box::new(
            records_in(&context, piece).map(move |groups| inherited(&context, summaries_of(groups?), &carry_over)),
        ),
    }
}

fn records_in<R: Difference>(
    context: &Rc<Context>,
    piece: &Piece,
) -> impl Iterator<Item = Result<Records<R>>> + use<R> {
    let run = Run { commit: 0, pieces: vec![piece.clone()] };
    scan(context.clone(), &[run], Order::Hash, 0..=u32::MAX).map(|records| records.map_err(from_failure))
}

/// The groups that have a summary, without their terms.
fn summaries_of(Records { keys, records }: Records<Group>) -> GroupEntries {
    let mut entries = GroupEntries::default();
    for (index, group) in records.into_iter().enumerate().filter(|(_, group)| !group.in_use.is_empty()) {
        entries.keys.push_from(&keys, index);
        entries.in_use.extend(group.in_use);
    }
    entries
}

/// The counts that an earlier attempt has left are staged with this one's.
fn frames_of(job: &Job, extent: &Extent) -> Result<Frames> {
    if job.stages(&extent.segment) { read_frames_beside(&job.staging, extent) } else { read_frames(&job.root, extent) }
}
