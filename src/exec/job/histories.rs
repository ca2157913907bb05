//! What a job is told of its histories, and what it reports of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_operators::stored::{Changes, EventRun, OpenRun, RunName};

use crate::model::events::StoredHistory;
use crate::model::state::State;

/// It is empty for a plan that has no history.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct HistoryOrders {
    pub histories: Vec<HistoryOrder>,
    /// The numbers of the files in the order of the input, after the job and before it.
    pub files: Vec<u64>,
    pub files_before: Vec<u64>,
    /// The files whose events leave.
    pub removed: BTreeSet<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct HistoryOrder {
    pub events: Vec<Arc<EventRun>>,
    /// Those of the rows that stay in the shards.
    pub rows: Vec<Arc<EventRun>>,
    /// The groups of runs that are written again, by their places in those lists.
    pub rewritten_events: Vec<Vec<usize>>,
    pub rewritten_rows: Vec<Vec<usize>>,
}

impl HistoryOrders {
    /// For a job that only looks up features in a commit.
    pub fn of(state: &State) -> Self {
        let order = |own: &StoredHistory| HistoryOrder {
            events: own.events.values().cloned().collect(),
            ..HistoryOrder::default()
        };
        Self { histories: state.histories.iter().map(order).collect(), files: state.file_order(), ..Self::default() }
    }
}

/// What some workers have made of one history.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct HistoryOutcome {
    pub events: BTreeMap<RunName, EventRun>,
    pub rows: BTreeMap<RunName, EventRun>,
    /// By the number of a file, how many more of its rows are stale.
    pub stale: BTreeMap<u64, i64>,
    /// Likewise, the counted rows whose key or time is null.
    pub unusable: BTreeMap<u64, u64>,
}

impl HistoryOutcome {
    pub fn of(Changes { events, rows, stale, .. }: Changes) -> Self {
        let named = |runs: Vec<(RunName, OpenRun)>| {
            runs.into_iter().map(|(name, run)| (name, Arc::unwrap_or_clone(run.about))).collect()
        };
        Self { events: named(events), rows: named(rows), stale, ..Self::default() }
    }

    pub fn merge(&mut self, other: Self) {
        other.events.into_iter().for_each(|(name, run)| self.events.entry(name).or_default().join(run));
        other.rows.into_iter().for_each(|(name, run)| self.rows.entry(name).or_default().join(run));
        other.stale.into_iter().for_each(|(file, rows)| *self.stale.entry(file).or_default() += rows);
        other.unusable.into_iter().for_each(|(file, rows)| *self.unusable.entry(file).or_default() += rows);
    }
}
