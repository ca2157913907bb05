//! What a commit asks of its sequence, and what that has after it.

use std::collections::{BTreeMap, BTreeSet};

use shardmill_base::wording::{counted, grouped};
use shardmill_operators::runs::{Piece, Run, due_for_merging};
use shardmill_operators::sequence::{AFTER, BEFORE, CoreValues};

use crate::engine::plan::commit_plan::CommitPlan;
use crate::exec::job::outcome::Outcome;
use crate::exec::job::sequence::SequenceOrder;
use crate::model::sequence::{FileEvents, SequenceRun, StoredSequence};
use crate::model::state::State;
use crate::pipeline::Pipeline;

/// A commit's sequence as it starts.
pub(crate) struct Sequence {
    /// Its runs no longer list the files that leave.
    stored: StoredSequence,
    /// By the job's files, their numbers.
    read: Vec<u64>,
    /// `None` if the commit makes no version.
    pub order: Option<SequenceOrder>,
}

impl Sequence {
    /// `None` if the plan has none.
    pub fn new(pipeline: &Pipeline, commit_plan: &CommitPlan, state: Option<&State>) -> Option<Self> {
        let plan = commit_plan.plan.program.sequence.as_ref()?;
        let continued = state.filter(|_| !commit_plan.kind.recounts());
        let mut stored = continued.and_then(|state| state.sequence.clone()).unwrap_or_default();
        let first_split = &pipeline.splits[usize::from(plan.spec.held_out.from)].name;
        stored.key.clone_from(&plan.key_name);
        stored.core.clone_from(&plan.core);
        stored.min_length = plan.spec.min_length;
        stored.has_later_filter = commit_plan.plan.program.filters_sequences();
        stored.held_out = plan.leave_last.iter().map(|split| (split.clone(), first_split.clone())).collect();
        if !commit_plan.kind.makes_version() {
            return Some(Self { stored, read: Vec::new(), order: None });
        }

        let files: Vec<u64> = commit_plan.file_ids(state).into_iter().map(|id| id.0).collect();
        let in_shards: Vec<u64> = match continued {
            Some(state) if !commit_plan.kind.replaces_shards() => state.files.iter().map(|file| file.id.0).collect(),
            _ => Vec::new(),
        };
        let staying: BTreeSet<u64> = files.iter().copied().collect();
        stored.files.retain(|file, _| staying.contains(file));
        stored.runs.values_mut().for_each(|run| run.sources.retain(|file, _| staying.contains(file)));
        stored.shards_lag = !commit_plan.writes;
        let order = SequenceOrder {
            runs: stored.runs.values().map(|own| own.run.clone()).collect(),
            rewritten: due_for_rewriting(stored.runs.values()),
            sources: views(&in_shards, &files),
            only_adds: !commit_plan.kind.replaces_shards() && commit_plan.discovery.removed.is_empty(),
            gives_rows: commit_plan.writes,
            given_core: None,
        };
        Some(Self {
            stored,
            read: commit_plan.reads.iter().map(|read| files[read.member]).collect(),
            order: Some(order),
        })
    }

    /// `version` is that of the commit.
    pub fn after(
        &self,
        pipeline: &Pipeline,
        commit_plan: &CommitPlan,
        outcome: &Outcome,
        version: u64,
    ) -> StoredSequence {
        let mut stored = self.stored.clone();
        let Some(order) = &self.order else { return stored };
        let written = &outcome.sequence.written;
        let numbers: Vec<u64> = stored.runs.keys().copied().collect();
        for (group, pieces) in order.rewritten.iter().zip(&written.rewritten) {
            let merged = group.iter().filter_map(|&place| stored.runs.remove(&numbers[place]));
            let sources = merged.flat_map(|run| run.sources).collect();
            stored.runs.insert(numbers[group[0]], run_of(pieces, sources));
        }
        stored.runs.insert(numbers.last().map_or(0, |last| last + 1), run_of(&written.new, written.counts.clone()));
        stored.runs.retain(|_, run| !run.sources.is_empty());
        stored.core_values = CoreValues(written.core_values.iter().map(|pieces| in_order(pieces)).collect());
        stored.events_in_core = written.in_core.unwrap_or_else(|| stored.events());

        let vocabularies = &commit_plan.plan.program.vocabularies;
        for (file, &number) in self.read.iter().enumerate() {
            let unusable = outcome.sequence.unusable.get(&file).copied().unwrap_or(0);
            let mut own = FileEvents { version, unusable, ..FileEvents::default() };
            for (split, part) in outcome.parts_of(file) {
                let cells = part.out_of_vocabulary.iter().filter(|(_, cells)| **cells > 0);
                let cells = cells.map(|(&vocabulary, &cells)| (vocabularies[vocabulary].name.clone(), cells));
                own.out_of_vocabulary.insert(pipeline.splits[split].name.clone(), cells.collect());
            }
            stored.files.insert(number, own);
        }
        stored
    }
}

/// One worker's pieces are in order already, and that must stay where they have the same key.
fn in_order(pieces: &[Piece]) -> Run {
    let mut pieces = pieces.to_vec();
    pieces.sort_by_key(|piece| piece.first);
    Run { commit: 0, pieces }
}

fn run_of(pieces: &[Piece], sources: BTreeMap<u64, u64>) -> SequenceRun {
    SequenceRun { run: in_order(pieces), written: sources.values().sum(), sources }
}

/// The files of both lists with their views, in an order that agrees with each list.
fn views(before: &[u64], after: &[u64]) -> Vec<(u64, u8)> {
    let in_before: BTreeSet<u64> = before.iter().copied().collect();
    let mut before = before.iter().copied();
    let mut all = Vec::new();
    for &file in after {
        if in_before.contains(&file) {
            all.extend(before.by_ref().take_while(|&old| old != file).map(|old| (old, BEFORE)));
            all.push((file, BEFORE | AFTER));
        } else {
            all.push((file, AFTER));
        }
    }
    all.extend(before.map(|old| (old, BEFORE)));
    all
}

/// The places of the runs that are written again, in groups that each become one. Runs of like size are merged, and one
/// that has lost most of its events gives their room back.
fn due_for_rewriting<'a>(runs: impl Iterator<Item = &'a SequenceRun>) -> Vec<Vec<usize>> {
    let mut live: Vec<(usize, &SequenceRun)> = runs.enumerate().filter(|(_, run)| run.events() > 0).collect();
    let size_of = |own: &SequenceRun| (own.run.bytes() as f64 * own.events() as f64 / own.written as f64) as u64;
    let sizes: Vec<u64> = live.iter().map(|(_, run)| size_of(run)).collect();
    let merged = live.split_off(due_for_merging(&sizes).unwrap_or(live.len()));
    let mut groups: Vec<Vec<usize>> =
        live.into_iter().filter(|(_, run)| 2 * run.events() < run.written).map(|(place, _)| vec![place]).collect();
    if !merged.is_empty() {
        groups.push(merged.into_iter().map(|(place, _)| place).collect());
    }
    groups
}

/// What the user is told of the sequence after a commit that has made a version. `memory` is the limit of all processes.
pub(crate) fn warnings(outcome: &Outcome, state: &State, memory: u64) -> Vec<String> {
    let mut warnings = Vec::new();
    let unusable: u64 = outcome.sequence.unusable.values().sum();
    if unusable > 0 {
        warnings.push(format!("`sequence` passed over {} whose key or time is null", counted(unusable, "row")));
    }
    let core_bytes = outcome.sequence.written.core_bytes;
    if core_bytes > memory {
        warnings.push(format!(
            "the values that `core` counts took about {} MiB, which is over the memory limit, since they cannot go to \
             disk; raise `--memory-limit`, or count a column with fewer different values",
            grouped(core_bytes >> 20)
        ));
    }
    if let Some(sequence) = &state.sequence
        && let Some(problem) = sequence.why_empty(state.rows())
    {
        let mut cells = sequence.files.values().flat_map(|file| file.out_of_vocabulary.values());
        let or_reshuffle = if cells.any(|own| !own.is_empty()) {
            ", or pass `--reshuffle` if values have got their ids since they were read"
        } else {
            ""
        };
        warnings.push(format!("{problem}; lower it, or add more events, since these are kept{or_reshuffle}"));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_views_keep_their_order() {
        let both = BEFORE | AFTER;
        let expected =
            [(7, AFTER), (1, BEFORE), (2, both), (8, AFTER), (3, BEFORE), (4, both), (9, AFTER), (5, BEFORE)];
        assert_eq!(views(&[1, 2, 3, 4, 5], &[7, 2, 8, 4, 9]), expected);
    }
}
