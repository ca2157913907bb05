//! When counting starts again from nothing, gives values the ids that they had.
//!
//! The epoch's values and the earlier runs are in the same order, so one pass through both pairs them.

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::table::NULL_ID;
use crate::runs::{Count, Order, Piece, Records, Run, RunStore, RunWriter, Source, or_raise, scan};

pub(super) struct EarlierIds {
    scanned: Source<Count>,
    current: Records<Count>,
    at: usize,
    /// Takes the values that have an id, and no longer occur.
    unmatched: RunWriter,
}

impl EarlierIds {
    /// `places` are the hashes that this worker owns.
    pub fn new(store: Rc<dyn RunStore>, runs: &[Run], places: RangeInclusive<u32>) -> Self {
        let scanned = scan(store.clone(), runs, Order::Hash, places);
        Self { scanned, current: Records::default(), at: 0, unmatched: RunWriter::new(store, Order::Hash) }
    }

    /// The chunks must come in order.
    pub fn give_to(&mut self, Records { keys, records }: &mut Records<Count>) {
        let mut index = 0;
        while index < records.len() && self.has_next() {
            let earlier = &self.current.keys;
            let order = if earlier.is_same(self.at, keys, index) {
                Ordering::Equal
            } else {
                let by_hash = earlier.stable_hash(self.at).cmp(&keys.stable_hash(index));
                by_hash.then_with(|| earlier.order(self.at, keys, index))
            };
            match order {
                Ordering::Less => self.keep_unmatched(),
                Ordering::Equal => {
                    records[index].id |= self.next_id();
                    self.at += 1;
                    index += 1;
                }
                Ordering::Greater => index += 1,
            }
        }
    }

    /// The run of the values that no chunk has had.
    pub fn finish(mut self) -> Vec<Piece> {
        while self.has_next() {
            self.keep_unmatched();
        }
        or_raise(self.unmatched.finish())
    }

    #[inline]
    fn has_next(&mut self) -> bool {
        while self.at == self.current.records.len() {
            let Some(next) = self.scanned.next() else { return false };
            self.current = or_raise(next);
            self.at = 0;
        }
        true
    }

    /// Null's id is the same everywhere, so it is not stored.
    fn next_id(&self) -> u32 {
        Some(self.current.records[self.at].id).filter(|&id| id > NULL_ID).unwrap_or(0)
    }

    fn keep_unmatched(&mut self) {
        or_raise(self.unmatched.push(&self.current.keys, self.at, &Count { count: 0, id: self.next_id() }));
        self.at += 1;
    }
}
