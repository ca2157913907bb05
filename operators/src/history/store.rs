//! What a history keeps from one epoch to the next, and where.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::event::Places;
use super::event_run::{EventRun, OpenRun, due_for_rewriting};
use crate::runs::{InMemory, OwnRuns, Piece, Run, RunFiles, RunStore, Table, TemporaryFile};

/// A history as an epoch finds it.
#[derive(Clone)]
pub struct Stored {
    /// Oldest first. They still list the sources that this epoch removes.
    pub events: Vec<OpenRun>,
    /// The rows that have been given features, each with a hash of those.
    pub rows: Vec<OpenRun>,
    /// A [`Tail`](crate::runs::Tail) for each key, if some feature has no earliest time.
    pub tails: Arc<[Run]>,
    /// Where those are.
    pub tail_files: Rc<dyn RunFiles>,
    /// The sources whose events leave.
    pub removed: Rc<BTreeSet<u64>>,
    /// The order of the sources after this epoch.
    pub places: Places,
    /// Their order before it.
    pub places_before: Places,
    /// The runs of events that are written again, as [`due_for_rewriting`] gives them.
    pub rewritten_events: Vec<Vec<usize>>,
    /// Likewise the runs of rows.
    pub rewritten_rows: Vec<Vec<usize>>,
}

impl Default for Stored {
    fn default() -> Self {
        Self {
            events: Vec::new(),
            rows: Vec::new(),
            tails: Arc::default(),
            tail_files: Rc::new(InMemory),
            removed: Rc::default(),
            places: Rc::new(|source| source),
            places_before: Rc::new(|source| source),
            rewritten_events: Vec::new(),
            rewritten_rows: Vec::new(),
        }
    }
}

/// The parts that have the same name on all workers make one run. Names sort as the runs do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunName {
    pub(super) is_new: bool,
    pub(super) slice: u32,
    /// How many runs of that slice came before.
    pub(super) turn: u32,
}

/// What one worker has made of an epoch.
#[derive(Clone, Default)]
pub struct Changes {
    /// The new runs of events, and those that take the place of the rewritten ones.
    pub events: Vec<(RunName, OpenRun)>,
    /// Likewise of rows.
    pub rows: Vec<(RunName, OpenRun)>,
    /// Its part of a run of tails.
    pub tails: Vec<Piece>,
    /// By source, how many more of the earlier rows have features that no longer hold.
    pub stale: BTreeMap<u64, i64>,
}

/// One worker's way to a history's runs.
pub trait HistoryStore {
    /// For the epoch that is complete now. `removed` are the sources that have come through the dataflow for it.
    fn stored(&self, removed: Vec<u64>) -> Stored;

    /// The order of the sources whose events are arriving.
    fn places(&self) -> Places;

    /// One new file, for a run of events or of rows.
    fn create(&self) -> Rc<dyn RunFiles>;

    /// Ends such a file. Returns what it is read through.
    fn close(&self, file: Rc<dyn RunFiles>) -> Rc<dyn RunFiles> {
        file
    }

    /// Takes in an epoch, before the next begins.
    fn finish(&self, _: &Stored, _: &Changes) {}

    /// Where a new run of tails goes.
    fn tail_files(&self) -> Rc<dyn RunFiles>;
}

/// The store of an operator that was given none. Sources are in the order of their numbers.
#[derive(Default)]
pub(super) struct OwnStore {
    events: RefCell<Vec<OpenRun>>,
    tails: OwnRuns,
}

impl HistoryStore for OwnStore {
    fn stored(&self, removed: Vec<u64>) -> Stored {
        let events = self.events.borrow().clone();
        let removed = Rc::new(BTreeSet::from_iter(removed));
        let rewritten_events = due_for_rewriting(events.iter().map(|run| &*run.about), &removed);
        let tails = self.tails.runs(Table::Tails(0)).into();
        Stored { events, tails, removed, rewritten_events, ..Stored::default() }
    }

    fn places(&self) -> Places {
        Rc::new(|source| source)
    }

    fn create(&self) -> Rc<dyn RunFiles> {
        TemporaryFile::create(usize::MAX)
    }

    fn tail_files(&self) -> Rc<dyn RunFiles> {
        Rc::new(InMemory)
    }

    fn finish(&self, stored: &Stored, changes: &Changes) {
        let mut events = self.events.borrow_mut();
        let rewritten = stored.rewritten_events.concat();
        for (index, run) in events.iter_mut().enumerate() {
            let about: &mut EventRun = Arc::make_mut(&mut run.about);
            about.sources.retain(|source, _| !rewritten.contains(&index) && !stored.removed.contains(source));
        }
        events.retain(|run| !run.about.sources.is_empty());
        events.extend(changes.events.iter().map(|(_, run)| run.clone()));
        if !changes.tails.is_empty() {
            self.tails.add(Table::Tails(0), Run { commit: 0, pieces: changes.tails.clone() });
        }
    }
}
