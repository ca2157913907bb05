//! What a commit records of a `history` step. Its events' sources are the numbers of [files](super::ledger::FileId).

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_operators::runs::{Piece, Run};
use shardmill_operators::stored::{EventRun, Places};

/// By numbers that rise with each new run, so that a commit's record need not repeat the runs that stay.
pub(crate) type EventRuns = BTreeMap<u64, Arc<EventRun>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoredHistory {
    /// The names of its features.
    pub features: Vec<String>,
    pub events: EventRuns,
    /// The rows that have been written with its features.
    pub rows: EventRuns,
    /// Oldest first.
    pub tails: Vec<Run>,
    /// By file, the written rows whose features would now be others.
    pub stale: BTreeMap<u64, u64>,
    /// By file, the rows whose key or time is null.
    pub unusable: BTreeMap<u64, u64>,
}

impl StoredHistory {
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        let runs = self.events.values().chain(self.rows.values()).map(|own| &own.run);
        runs.chain(&self.tails).flat_map(|run| &run.pieces)
    }
}

/// The place of each of some files in the input. Any other source comes after them, in the order of its number.
#[derive(Clone, Debug, Default)]
pub(crate) struct FileOrder(Arc<HashMap<u64, u64>>);

impl FileOrder {
    /// No file has this number, or a higher one.
    pub const FIRST_OTHER: u64 = 1 << 62;

    pub fn new(files: &[u64]) -> Self {
        Self(Arc::new(files.iter().copied().zip(0..).collect()))
    }

    pub fn places(&self) -> Places {
        let places = self.0.clone();
        Rc::new(move |source| places.get(&source).copied().unwrap_or(source | Self::FIRST_OTHER))
    }
}
