//! Where runs are kept.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Count, Difference, Group, Order, Piece, Run, due_for_merging, merged};
use crate::Exhausted;

/// Whatever a store fails with.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Fills a buffer with the bytes of a piece from an offset on.
pub type ReadRange = Box<dyn FnMut(u64, &mut [u8]) -> Result<(), Failure>>;

pub(crate) fn or_raise<T>(outcome: Result<T, Failure>) -> T {
    outcome.unwrap_or_else(|failure| Exhausted::Runs(failure).raise())
}

/// A list of runs, by what it holds and by the index of its vocabulary or its table of groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Table {
    /// A [`Count`] for each value.
    Vocabulary(u32),
    /// A [`Group`] for each key.
    Groups(u32),
    /// A [`Count`] for each number that a median is taken of. They are too many for one group's record.
    Numbers(u32),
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
        places: std::ops::RangeInclusive<u32>,
    ) -> Box<dyn Iterator<Item = Result<Vec<Piece>, Failure>>> {
        fn boxed<R: Difference>(
            files: Rc<dyn RunFiles>,
            runs: &[Run],
            order: Order,
            places: std::ops::RangeInclusive<u32>,
        ) -> Box<dyn Iterator<Item = Result<Vec<Piece>, Failure>>> {
            Box::new(merged::<R>(files, runs, order, places))
        }
        match self {
            Self::Groups(_) => boxed::<Group>(files, runs, self.order(), places),
            _ => boxed::<Count>(files, runs, self.order(), places),
        }
    }
}

/// Where a new piece has been put.
pub enum Home {
    /// In a file, at an offset.
    File(String, u64),
    /// Nowhere, so the piece holds its bytes itself.
    Memory(Bytes),
}

/// The files that pieces lie in.
pub trait RunFiles {
    /// Stores a new piece. It can be read at once.
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure>;

    /// Opens a piece that does not hold its bytes.
    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure>;

    /// What to say of a piece that fails its checks.
    fn damaged(&self, piece: &Piece) -> Failure;
}

/// The tables of one worker's operator.
pub trait RunStore: RunFiles {
    /// Oldest first. They may have other workers' keys too.
    fn runs(&self, table: Table) -> Vec<Run>;

    /// Adds a run with this worker's changes.
    fn add(&self, table: Table, run: Run);
}

/// Keeps no file.
pub struct InMemory;

impl RunFiles for InMemory {
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure> {
        Ok(Home::Memory(content.into()))
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        Err(self.damaged(piece))
    }

    fn damaged(&self, _: &Piece) -> Failure {
        "a run in memory is damaged".into()
    }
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

/// An open piece, with a buffer for what has last been read of it.
pub(super) struct Window {
    read: Option<ReadRange>,
    range: Range<usize>,
    buffer: Vec<u8>,
}

impl Window {
    pub fn open(files: &dyn RunFiles, piece: &Piece) -> Result<Self, Failure> {
        let read = if piece.content.is_some() { None } else { Some(files.open(piece)?) };
        Ok(Self { read, range: 0..0, buffer: Vec::new() })
    }

    /// Some bytes of the piece. If they have to be read, so is all up to where `ahead` says.
    #[inline]
    pub fn get<'a>(
        &'a mut self,
        piece: &'a Piece,
        range: Range<usize>,
        ahead: impl FnOnce() -> usize,
    ) -> Result<&'a [u8], Failure> {
        let Some(read) = &mut self.read else {
            return Ok(piece.content.as_ref().and_then(|content| content.get(range)).unwrap_or_default());
        };
        if range.start < self.range.start || range.end > self.range.end {
            self.range = range.start..ahead().clamp(range.end, piece.bytes as usize);
            self.buffer.resize(self.buffer.len().max(self.range.len()), 0);
            read(range.start as u64, &mut self.buffer[..self.range.len()])?;
        }
        Ok(&self.buffer[range.start - self.range.start..][..range.len()])
    }
}
