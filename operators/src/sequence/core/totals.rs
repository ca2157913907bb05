//! The counts of the values that one worker owns.

use std::rc::Rc;

use shardmill_kernels::{Interner, Keys};

use crate::runs::{Count, Failure, Order, Piece, RunFiles, RunWriter};
use crate::sequence::sources::views_where;

/// A number for each view.
pub(super) type ByView = [i64; 2];

/// About what a short value takes in one table, with the room to grow and its messages.
pub(super) const VALUE_BYTES: usize = 100;

pub(super) struct Totals {
    threshold: i64,
    values: Interner,
    counts: Vec<ByView>,
    /// The slots whose counts have changed in this round.
    changed: Vec<u32>,
    /// By slot, the views in which it has been found short.
    dropped: Vec<u8>,
}

impl Totals {
    pub fn new(threshold: u32) -> Self {
        let threshold = threshold.into();
        Self { threshold, values: Interner::default(), counts: Vec::new(), changed: Vec::new(), dropped: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    pub fn add(&mut self, values: &Keys, changes: &[ByView]) {
        let slots = self.values.intern(values);
        self.counts.resize(self.values.keys().len(), ByView::default());
        self.dropped.resize(self.counts.len(), 0);
        for (&slot, change) in slots.iter().zip(changes) {
            let counts = &mut self.counts[slot as usize];
            *counts = [counts[0] + change[0], counts[1] + change[1]];
        }
        self.changed.extend(slots);
    }

    /// The values that have fallen short in this round and still have events, each with the views in which they have.
    pub fn take_short(&mut self) -> (Keys, Vec<u8>) {
        let mut slots = Vec::new();
        let mut all_views = Vec::new();
        for slot in std::mem::take(&mut self.changed) {
            let is_short = self.counts[slot as usize].map(|count| (1..self.threshold).contains(&count));
            let views = views_where(is_short) & !self.dropped[slot as usize];
            if views != 0 {
                self.dropped[slot as usize] |= views;
                slots.push(slot);
                all_views.push(views);
            }
        }
        (self.values.keys().take(&slots), all_views)
    }

    /// Writes the values that are in this epoch's core, as a part of a run.
    pub fn write(&self, files: Rc<dyn RunFiles>) -> Result<Vec<Piece>, Failure> {
        let mut writer = RunWriter::new(files, Order::Hash);
        let values = self.values.keys();
        for slot in Order::Hash.sort(values).into_iter().map(|slot| slot as usize) {
            // An export copies the run, so it says nothing of how often a value occurs.
            writer.push(values, slot, &Count { count: (self.counts[slot][1] >= self.threshold).into(), id: 0 })?;
        }
        writer.finish()
    }
}
