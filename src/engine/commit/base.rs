//! The state that a commit starts from: the last one, less the values that it erases, recycles or ranks afresh.
//!
//! A run has no way to say that a value has lost its id. So such a vocabulary is written again, as one run, before the
//! workers start, and neither they nor any reader need know of it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_buffer::BooleanBuffer;
use roaring::RoaringBitmap;
use shardmill_base::error::Result;
use shardmill_base::parallel;
use shardmill_base::stop::Stop;
use shardmill_operators::runs::{Count, Difference, Group, Order, Piece, Records, Run, RunWriter, scan, share};

use super::draft::Draft;
use super::erasure::{Erasure, Matcher};
use crate::engine::plan::commit_plan::CommitPlan;
use crate::model::id_log::IdLog;
use crate::model::state::{State, Vocabulary};
use crate::options::Options;
use crate::pipeline::Pipeline;
use crate::published::id_log_of;
use crate::steps::Action;
use crate::store::{RunFile, StoredRuns, from_failure};

#[derive(Default)]
pub(crate) struct Base<'a> {
    pub state: Option<Cow<'a, State>>,
    /// By name, the logs of the vocabularies that may change them in this commit, and whether they have yet.
    pub logs: BTreeMap<String, (IdLog, bool)>,
    /// By the plan's vocabularies, the ids that new values take first, lowest first.
    pub free_ids: BTreeMap<usize, Arc<Vec<u32>>>,
}

impl<'a> Base<'a> {
    pub fn new(
        pipeline: &Pipeline,
        commit_plan: &CommitPlan,
        state: Option<&'a State>,
        draft: &Draft,
        options: &Options,
    ) -> Result<Self> {
        let mut base = Self { state: state.map(Cow::Borrowed), ..Self::default() };
        let kind = commit_plan.kind;
        let Some(state) = base.state.as_mut().filter(|_| kind.makes_version() && kind.keeps_ids()) else {
            return Ok(base);
        };
        forget_reranked(state, commit_plan);
        let erasure = Erasure::of(pipeline, commit_plan);
        let mut copier = Copier {
            draft,
            options,
            stored: StoredRuns::of(draft.root, options.scratch.as_deref()),
            file: None,
            numbered: 0,
        };
        if let Some(erasure) = &erasure {
            erase_groups(state.to_mut(), erasure, &mut copier)?;
        }
        let version = state.version + 1;
        let planned = &commit_plan.plan.program.vocabularies;
        let dormant = state.dormant.vocabularies.iter().map(|(own, _)| (own, true));
        let stored: Vec<_> = state.vocabularies.iter().map(|own| (own, false)).chain(dormant).collect();
        let mut swept = Vec::new();
        for (old, is_dormant) in stored {
            let index = planned.iter().position(|new| new.name == old.name);
            // `fit` leaves the shards as they are, so they may hold any id.
            let recycle_after = index.and_then(|index| planned[index].recycle_after).filter(|_| commit_plan.writes);
            // One that no worker writes again still lies in a file with the erased values of the others.
            let is_left_over = is_dormant || index.is_none();
            let matcher = erasure.as_ref().map(|erasure| erasure.in_vocabulary(old, index));
            let matcher = matcher.filter(|matcher| is_left_over || !matcher.is_empty());
            if matcher.is_none()
                && old.recycle_after.is_none()
                && index.is_none_or(|own| planned[own].recycle_after.is_none())
            {
                continue;
            }
            let mut log = id_log_of(draft.root, old)?;
            let due = recycle_after.map(|commits| log.unheld_for(commits, version)).unwrap_or_default();
            let is_swept = matcher.is_some() || !due.is_subset(&log.vacant);
            if is_swept {
                let (run, dropped) = copier.without_values(old, matcher.as_ref(), &due)?;
                log.note_change(version, &dropped);
                log.vacant |= dropped;
                // What is left of them have rows that were written before they got their ids.
                let still_counted = &due - &log.vacant;
                log.unheld.values_mut().for_each(|ids| *ids -= &still_counted);
                swept.push(Vocabulary {
                    runs: vec![run],
                    vacant: log.vacant.len() as u32,
                    exported: None,
                    ..old.clone()
                });
            }
            let free = due & &log.vacant;
            base.free_ids
                .extend(index.filter(|_| !free.is_empty()).map(|index| (index, Arc::new(Vec::from_iter(free)))));
            base.logs.insert(old.name.clone(), (log, is_swept));
        }
        for new in swept {
            let state = state.to_mut();
            state.categories_lag = true;
            if let Some(old) = state.vocabulary_mut(&new.name) {
                *old = new;
            }
        }
        copier.finish()?;
        Ok(base)
    }
}

/// What was fitted on the old ids of those vocabularies is fitted anew too.
fn forget_reranked(state: &mut Cow<State>, commit_plan: &CommitPlan) {
    let program = &commit_plan.plan.program;
    for &index in &commit_plan.reranked {
        let state = state.to_mut();
        let name = &program.vocabularies[index].name;
        state.vocabularies.retain(|old| old.name != *name);
        state.dormant.vocabularies.retain(|(old, _)| old.name != *name);
        state.dormant.tables.clear();
        for node in program.fitted_on_ids(index) {
            match node.action {
                Action::Group { table } => {
                    state.tables.retain(|old| old.makeup.grouping != program.tables[table].makeup.grouping)
                }
                Action::Measure { statistic } => {
                    state.statistics.retain(|old| old.signature != program.statistics[statistic].signature)
                }
                _ => {}
            }
        }
    }
}

/// The tables that no step has now are given up, since nothing says any more what their keys were made of.
fn erase_groups(state: &mut State, erasure: &Erasure, copier: &mut Copier) -> Result<()> {
    erasure.check_possible(state)?;
    state.dormant.tables.clear();
    for mut table in std::mem::take(&mut state.tables) {
        let Some(matcher) = erasure.in_table(&table) else { continue };
        if !matcher.is_empty() {
            table.runs = vec![copier.copy(&table.runs, |groups: &Records<Group>| matcher.find(&groups.keys))?];
        }
        state.tables.push(table);
    }
    Ok(())
}

/// Writes runs again. Small ones share one segment, and a large one is divided among threads, each with a segment of its own.
struct Copier<'a> {
    draft: &'a Draft<'a>,
    options: &'a Options,
    stored: Rc<StoredRuns>,
    file: Option<Rc<RunFile>>,
    /// How many segments threads have had.
    numbered: usize,
}

impl Copier<'_> {
    const SEGMENT: &'static str = "ids-swept";
    const LEAST_FOR_A_THREAD: u64 = 4 << 20;

    /// Leaves out the values that match, and those with an id that is `due` and no row. Also returns their ids.
    fn without_values(
        &mut self,
        old: &Vocabulary,
        matcher: Option<&Matcher>,
        due: &RoaringBitmap,
    ) -> Result<(Run, RoaringBitmap)> {
        let dropped = Mutex::new(RoaringBitmap::new());
        let run = self.copy(&old.runs, |Records::<Count> { keys, records }| {
            let mut leave =
                BooleanBuffer::collect_bool(keys.len(), |own| records[own].count == 0 && due.contains(records[own].id));
            if let Some(matcher) = matcher {
                leave |= &matcher.find(keys)?;
            }
            let ids = leave.set_indices().map(|own| records[own].id).filter(|id| old.ids().contains(id));
            dropped.lock().unwrap_or_else(PoisonError::into_inner).extend(ids);
            Ok(leave)
        })?;
        Ok((run, dropped.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }

    /// The sum of some runs, less the records that `leave` finds.
    fn copy<R: Difference>(
        &mut self,
        runs: &[Run],
        leave: impl Fn(&Records<R>) -> Result<BooleanBuffer> + Sync,
    ) -> Result<Run> {
        let Draft { root, staging, .. } = self.draft;
        let Options { stop, scratch, .. } = self.options;
        let commit = self.draft.sequence - 1;
        let bytes: u64 = runs.iter().map(Run::bytes).sum();
        let threads = self.options.worker_count().min((bytes / Self::LEAST_FOR_A_THREAD) as usize);
        if threads <= 1 {
            let file = match &self.file {
                Some(file) => file,
                None => self.file.insert(RunFile::create(staging, self.draft.segment_name(Self::SEGMENT))?),
            };
            return Ok(Run {
                commit,
                pieces: copy_part(self.stored.clone(), runs, 0..=u32::MAX, &leave, file.clone(), stop)?,
            });
        }
        let numbers = self.numbered..self.numbered + threads;
        self.numbered = numbers.end;
        let names: Vec<_> =
            numbers.map(|number| self.draft.segment_name(&format!("{}-{number}", Self::SEGMENT))).collect();
        let parts = parallel::map(threads, names.iter().enumerate(), |(part, name)| {
            let stored = StoredRuns::of(root, scratch.as_deref());
            let pieces =
                copy_part(stored, runs, share(part, threads), &leave, RunFile::create(staging, name.clone())?, stop)?;
            staging.sync(name).map(|()| pieces)
        });
        Ok(Run { commit, pieces: parts.into_iter().collect::<Result<Vec<_>>>()?.concat() })
    }

    fn finish(self) -> Result<()> {
        self.file.map(drop).map_or(Ok(()), |()| self.draft.staging.sync(&self.draft.segment_name(Self::SEGMENT)))
    }
}

/// Writes the records at some places that `leave` does not find.
fn copy_part<R: Difference>(
    stored: Rc<StoredRuns>,
    runs: &[Run],
    places: RangeInclusive<u32>,
    leave: impl Fn(&Records<R>) -> Result<BooleanBuffer>,
    file: Rc<RunFile>,
    stop: &Stop,
) -> Result<Vec<Piece>> {
    let mut writer = RunWriter::new(file, Order::Hash);
    for part in scan::<R>(stored, runs, Order::Hash, places) {
        stop.check()?;
        let part = part.map_err(from_failure)?;
        for index in (!&leave(&part)?).set_indices() {
            writer.push(&part.keys, index, &part.records[index]).map_err(from_failure)?;
        }
    }
    writer.finish().map_err(from_failure)
}
