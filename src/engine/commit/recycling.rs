//! Follows which ids the shards hold, and stores the logs of the vocabularies whose ids have changed.
//!
//! Counts cannot tell, since they are of the fitted splits alone. So each input file has a bitmap of the ids in its rows.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use shardmill_base::error::{Error, Result};

use super::base::Base;
use super::draft::Draft;
use crate::engine::plan::commit_plan::CommitPlan;
use crate::exec::job::outcome::Outcome;
use crate::model::id_log::{HeldIds, IdLog};
use crate::model::ledger::FileId;
use crate::model::state::State;
use crate::store::{SegmentWriter, read_frames, read_small_extents, read_value};

/// Completes `state`, which a commit that makes a version has left.
pub(crate) fn settle(
    base: &Base,
    commit_plan: &CommitPlan,
    outcome: &Outcome,
    draft: &Draft,
    state: &mut State,
) -> Result<()> {
    let program = &commit_plan.plan.program;
    let ids = commit_plan.file_ids(base.state.as_deref());
    let read = if program.recycles() { store_held(commit_plan, &ids, outcome, draft, state)? } else { BTreeMap::new() };
    let has_lost_rows = commit_plan.writes
        && (commit_plan.kind.replaces_shards()
            || !commit_plan.leaving.is_empty()
            || !commit_plan.discovery.removed.is_empty());
    let mut held = HeldIds::new();
    read.values().for_each(|own| add(&mut held, own));
    if has_lost_rows && program.recycles() {
        let others = state.files.iter().filter(|file| !read.contains_key(&file.id));
        for frames in
            read_small_extents(draft.root, &others.filter_map(|file| file.held_ids.as_ref()).collect::<Vec<_>>())?
        {
            add(&mut held, &postcard::from_bytes(&frames.concat()).map_err(Error::internal)?);
        }
    }

    let mut logs = base.logs.clone();
    for (index, vocabulary) in state.vocabularies.iter().enumerate() {
        if vocabulary.recycle_after.is_none() && !logs.contains_key(&vocabulary.name) {
            continue;
        }
        let (log, has_changed) = logs.entry(vocabulary.name.clone()).or_default();
        let before = log.clone();
        let reused = reused_ids(base, outcome, index);
        log.vacant -= &reused;
        log.note_change(state.version, &reused);
        let mut unheld = RoaringBitmap::new();
        if vocabulary.recycle_after.is_some() && has_lost_rows {
            // The ids that the pipeline gives are never freed.
            unheld.insert_range(vocabulary.first_id + vocabulary.given..vocabulary.ids().end);
        } else if vocabulary.recycle_after.is_some() {
            unheld = log.unheld_for(0, state.version) - reused;
        }
        log.set_unheld(state.version, unheld - held.remove(&vocabulary.name).unwrap_or_default());
        *has_changed |= *log != before;
    }
    store_logs(
        logs.into_iter().filter(|(_, (_, has_changed))| *has_changed).map(|(name, (log, _))| (name, log)),
        draft,
        state,
    )
}

/// Those of a vocabulary's free ids that the commit has given out.
pub(super) fn reused_ids(base: &Base, outcome: &Outcome, vocabulary: usize) -> RoaringBitmap {
    let count = outcome.reused.get(&vocabulary).copied().unwrap_or(0) as usize;
    base.free_ids.get(&vocabulary).map(|free| free.iter().take(count).collect()).unwrap_or_default()
}

fn add(all: &mut HeldIds, more: &HeldIds) {
    more.iter().for_each(|(name, ids)| *all.entry(name.clone()).or_default() |= ids);
}

/// Stores the ids of each file that was read, and returns them. `ids` are those of the members.
fn store_held(
    commit_plan: &CommitPlan,
    ids: &[FileId],
    outcome: &Outcome,
    draft: &Draft,
    state: &mut State,
) -> Result<BTreeMap<FileId, HeldIds>> {
    let vocabularies = &commit_plan.plan.program.vocabularies;
    let mut read = BTreeMap::new();
    for (file, own) in commit_plan.reads.iter().enumerate() {
        let found = outcome.files.get(&file).into_iter().flat_map(|own| &own.held_ids);
        let recycled = found.filter(|(index, _)| vocabularies[**index].recycle_after.is_some());
        let held: HeldIds = recycled.map(|(&index, ids)| (vocabularies[index].name.clone(), ids.clone())).collect();
        read.insert(ids[own.member], held);
    }
    if read.is_empty() {
        return Ok(read);
    }
    let mut segment = SegmentWriter::create(&draft.staging, draft.segment_name("held"))?;
    for record in &mut state.files {
        let Some(held) = read.get_mut(&record.id) else { continue };
        // A file that is only written again keeps the ids of its stored events.
        if let Some(earlier) = &record.held_ids {
            add(held, &read_value(read_frames(draft.root, earlier)?)?);
        }
        held.values_mut().for_each(|ids| _ = ids.optimize());
        record.held_ids = Some(segment.append_value(held)?);
    }
    draft.staging.sync(&segment.close())?;
    Ok(read)
}

/// Gives some of the state's vocabularies, by name, these logs.
pub(crate) fn store_logs(logs: impl Iterator<Item = (String, IdLog)>, draft: &Draft, state: &mut State) -> Result<()> {
    let mut logs = logs.peekable();
    if logs.peek().is_none() {
        return Ok(());
    }
    let mut segment = SegmentWriter::create(&draft.staging, draft.segment_name("ids-log"))?;
    for (name, log) in logs {
        if let Some(vocabulary) = state.vocabulary_mut(&name) {
            vocabulary.id_log = Some(segment.append_value(&log)?);
        }
    }
    draft.staging.sync(&segment.close())
}
