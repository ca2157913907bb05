//! What a commit asks of its histories, and what they have after it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardmill_base::wording::counted;
use shardmill_operators::runs::{Run, Table};
use shardmill_operators::stored::{EventRun, LARGE_RUN, RunName, due_for_rewriting};

use super::runs::JobRuns;
use crate::engine::plan::commit_plan::CommitPlan;
use crate::exec::job::histories::{HistoryOrder, HistoryOrders, HistoryOutcome};
use crate::exec::job::outcome::Outcome;
use crate::model::events::{EventRuns, StoredHistory};
use crate::model::state::State;

/// A slice of files has at least this share of the rows that come after it, which keeps the slices of a commit few.
const SLICE_SHARE: u64 = 16;

/// A commit's histories as it starts.
#[derive(Default)]
pub(crate) struct Histories {
    /// Without the rows that leave the shards.
    stored: Vec<StoredHistory>,
    pub orders: HistoryOrders,
}

impl Histories {
    pub fn new(commit_plan: &CommitPlan, state: Option<&State>) -> Self {
        let plans = &commit_plan.plan.program.histories;
        if plans.is_empty() {
            return Self::default();
        }
        let files: Vec<u64> = commit_plan.file_ids(state).into_iter().map(|id| id.0).collect();
        let mut in_shards: BTreeSet<u64> = files.iter().copied().collect();
        commit_plan.reads.iter().filter(|read| read.written).for_each(|read| _ = in_shards.remove(&files[read.member]));
        let removed = commit_plan.discovery.removed.iter().map(|record| record.id.0).collect();

        let continued = state.filter(|_| !commit_plan.kind.recounts());
        let mut stored = continued.map(|state| state.histories.clone()).unwrap_or_default();
        stored.resize(plans.len(), StoredHistory::default());
        let mut histories = Vec::new();
        for (own, plan) in stored.iter_mut().zip(plans) {
            own.features.clone_from(&plan.features);
            own.stale.retain(|file, _| in_shards.contains(file));
            keep_sources(&mut own.rows, |file| in_shards.contains(file));
            let due = |runs: &EventRuns| {
                if commit_plan.kind.makes_version() {
                    due_for_rewriting(runs.values().map(Arc::as_ref), &removed)
                } else {
                    Vec::new()
                }
            };
            histories.push(HistoryOrder {
                events: own.events.values().cloned().collect(),
                rows: own.rows.values().cloned().collect(),
                rewritten_events: due(&own.events),
                rewritten_rows: due(&own.rows),
            });
        }
        let files_before = state.map(State::file_order).unwrap_or_default();
        Self { stored, orders: HistoryOrders { histories, files, files_before, removed } }
    }

    pub fn tails(&self) -> impl Iterator<Item = (Table, Vec<Run>)> {
        (0..).zip(&self.stored).map(|(history, own)| (Table::Tails(history), own.tails.clone()))
    }

    /// `runs` are those of the job, if the commit has needed workers.
    pub fn after(&self, outcome: &Outcome, runs: Option<&JobRuns>) -> Vec<StoredHistory> {
        let mut all = self.stored.clone();
        let Some(runs) = runs else { return all };
        let removed = &self.orders.removed;
        for (history, (own, order)) in all.iter_mut().zip(&self.orders.histories).enumerate() {
            let HistoryOutcome { events, rows, stale, unusable } =
                outcome.histories.get(&history).cloned().unwrap_or_default();
            replace(&mut own.events, &order.rewritten_events, events);
            replace(&mut own.rows, &order.rewritten_rows, rows);
            keep_sources(&mut own.events, |file| !removed.contains(file));
            own.tails =
                if own.events.is_empty() { Vec::new() } else { runs.after(Table::Tails(history as u32), outcome) };
            for (file, change) in stale {
                let rows = own.stale.entry(file).or_default();
                *rows = rows.saturating_add_signed(change);
            }
            own.stale.retain(|_, rows| *rows > 0);
            own.unusable.retain(|file, _| !removed.contains(file));
            own.unusable.extend(unusable);
        }
        all
    }
}

/// A run that has no source left goes too.
fn keep_sources(runs: &mut EventRuns, stays: impl Fn(&u64) -> bool) {
    for run in runs.values_mut().filter(|run| !run.sources.keys().all(&stays)) {
        Arc::make_mut(run).sources.retain(|file, _| stays(file));
    }
    runs.retain(|_, run| !run.sources.is_empty());
}

fn replace(runs: &mut EventRuns, rewritten: &[Vec<usize>], new: BTreeMap<RunName, EventRun>) {
    let numbers: Vec<u64> = runs.keys().copied().collect();
    rewritten.iter().flatten().for_each(|&place| _ = runs.remove(&numbers[place]));
    let next = numbers.last().map_or(0, |last| last + 1);
    runs.extend((next..).zip(new.into_values().map(Arc::new)));
}

/// For each file that a commit reads, the slice that its events are stored in.
///
/// Files that follow one another mostly do so in time, so a later commit can pass over a slice as a whole. The last
/// files get the smallest slices, since windows still reach them.
pub(super) fn slices(commit_plan: &CommitPlan) -> Vec<u32> {
    let mut from_the_end = Vec::new();
    let mut slice = 0;
    let mut rows_in_slice = 0;
    let mut rows_after = 0;
    for read in commit_plan.reads.iter().rev() {
        if rows_in_slice >= LARGE_RUN.max(rows_after / SLICE_SHARE) {
            slice += 1;
            rows_after += std::mem::take(&mut rows_in_slice);
        }
        rows_in_slice += if read.counted { read.opened.rows() } else { 0 };
        from_the_end.push(slice);
    }
    from_the_end.into_iter().rev().map(|own| slice - own).collect()
}

/// What the user is told of the histories after a commit.
pub(crate) fn warnings(outcome: &Outcome, state: &State) -> Vec<String> {
    let mut warnings = Vec::new();
    for (&history, own) in &outcome.histories {
        let name = &state.histories[history].features[0];
        if state.histories[history].events.is_empty() && !own.rows.is_empty() {
            warnings.push(format!("the `history` of `{name}` has no event yet, so the new rows saw none"));
        }
        let unusable: u64 = own.unusable.values().sum();
        if unusable > 0 {
            let rows = counted(unusable, "row");
            warnings.push(format!("the `history` of `{name}` passed over {rows} whose key or time is null"));
        }
        if let Ok(stale @ 1..) = u64::try_from(own.stale.values().sum::<i64>()) {
            let rows = counted(stale, "more written row");
            warnings.push(format!(
                "late or removed events have made the `history` of `{name}` stale in {rows}; `--reshuffle` mends that"
            ));
        }
    }
    warnings
}
