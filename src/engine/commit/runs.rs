//! Which runs a commit merges, and those that it leaves.

use std::collections::BTreeMap;

use shardmill_operators::runs::{Run, Table, due_for_merging};

use crate::exec::job::messages::RunKind;
use crate::exec::job::outcome::Outcome;

/// For each table that has runs to merge, the first of them.
///
/// All tables merge the runs of the same commits. Those share their files, which can then be deleted.
pub(super) fn to_merge(runs: &BTreeMap<Table, Vec<Run>>) -> BTreeMap<Table, usize> {
    let mut sizes = BTreeMap::<u64, u64>::new();
    runs.values().flatten().for_each(|run| *sizes.entry(run.commit).or_default() += run.bytes());
    let (commits, sizes): (Vec<u64>, Vec<u64>) = sizes.into_iter().unzip();
    let Some(first) = due_for_merging(&sizes) else { return BTreeMap::new() };
    let first_of = |own: &Vec<Run>| own.iter().position(|run| run.commit >= commits[first]);
    runs.iter().filter_map(|(&table, own)| Some((table, first_of(own)?))).collect()
}

/// The runs that a job has started from.
#[derive(Default)]
pub(crate) struct JobRuns {
    pub stored: BTreeMap<Table, Vec<Run>>,
    pub merged: BTreeMap<Table, usize>,
    /// The number of its commit.
    pub sequence: u64,
}

impl JobRuns {
    /// A table's runs once the job is done.
    pub(super) fn after(&self, table: Table, outcome: &Outcome) -> Vec<Run> {
        let mut runs = self.stored.get(&table).cloned().unwrap_or_default();
        runs.truncate(self.merged.get(&table).copied().unwrap_or(usize::MAX));
        for kind in [RunKind::Merged, RunKind::Restored, RunKind::Changes] {
            let Some(mut pieces) = outcome.pieces.get(&(table, kind)).cloned() else { continue };
            pieces.sort_by_key(|piece| (piece.first, piece.last, piece.offset));
            let commit = if kind == RunKind::Merged { self.sequence - 1 } else { self.sequence };
            runs.push(Run { commit, pieces });
        }
        runs
    }
}
