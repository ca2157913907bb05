//! An operator's tables, each a list of runs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{
    Count, Difference, Failure, Group, Home, InMemory, Order, Piece, ReadRange, Run, RunFiles, Tail, due_for_merging,
    merged, or_raise,
};

/// A list of runs, by what it holds and by the index of its vocabulary, its table of groups or its history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Table {
    /// A [`Count`] for each value.
    Vocabulary(u32),
    /// A [`Group`] for each key.
    Groups(u32),
    /// A [`Count`] for each number that a median is taken of. They are too many for one group's record.
    Numbers(u32),
    /// A [`Tail`] for each key of a history.
    Tails(u32),
}

impl Table {
    /// That of its runs.
    pub fn order(self) -> Order {
        if let Self::Numbers(_) = self { Order::Key } else { Order::Hash }
    }

    /// The pieces of one run that has the sum of `runs` at some places.
    pub fn merged(
        self,
        files: Rc<dyn RunFiles>,
        runs: &[Run],
        places: RangeInclusive<u32>,
    ) -> Box<dyn Iterator<Item = Result<Vec<Piece>, Failure>>> {
        fn boxed<R: Difference>(
            files: Rc<dyn RunFiles>,
            runs: &[Run],
            order: Order,
            places: RangeInclusive<u32>,
        ) -> Box<dyn Iterator<Item = Result<Vec<Piece>, Failure>>> {
            Box::new(merged::<R>(files, runs, order, places))
        }
        match self {
            Self::Groups(_) => boxed::<Group>(files, runs, self.order(), places),
            Self::Tails(_) => boxed::<Tail>(files, runs, self.order(), places),
            _ => boxed::<Count>(files, runs, self.order(), places),
        }
    }
}

/// The tables of one worker's operator.
pub trait RunStore: RunFiles {
    /// The ids of a vocabulary that have no value and may be given out again in this epoch, lowest first.
    fn free_ids(&self, _vocabulary: u32) -> std::sync::Arc<Vec<u32>> {
        Default::default()
    }

    /// Runs whose counts no longer hold, and whose ids the values keep. They are no part of the table.
    fn earlier_ids(&self, _vocabulary: u32) -> Vec<Run> {
        Vec::new()
    }

    /// Oldest first. They may have other workers' keys too.
    fn runs(&self, table: Table) -> Vec<Run>;

    /// Adds a run with this worker's changes.
    fn add(&self, table: Table, run: Run);
}

/// The store of an operator that was given none.
#[derive(Default)]
pub(crate) struct OwnRuns(RefCell<BTreeMap<Table, Vec<Run>>>);

impl RunFiles for OwnRuns {
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure> {
        InMemory.append(content)
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        InMemory.open(piece)
    }

    fn damaged(&self, piece: &Piece) -> Failure {
        InMemory.damaged(piece)
    }
}

impl RunStore for OwnRuns {
    fn runs(&self, table: Table) -> Vec<Run> {
        self.0.borrow().get(&table).cloned().unwrap_or_default()
    }

    fn add(&self, table: Table, run: Run) {
        let mut tables = self.0.borrow_mut();
        let runs = tables.entry(table).or_default();
        runs.push(run);
        if let Some(first) = due_for_merging(&runs.iter().map(Run::bytes).collect::<Vec<_>>()) {
            let pieces = table.merged(Rc::new(InMemory), &runs.split_off(first), 0..=u32::MAX).flat_map(or_raise);
            runs.push(Run { commit: 0, pieces: pieces.collect() });
        }
    }
}
