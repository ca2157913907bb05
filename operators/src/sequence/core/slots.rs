//! The values of one counted column that a worker's events have, each with a slot.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_schema::DataType;
use shardmill_kernels::{Interner, Keys};

use super::totals::{ByView, VALUE_BYTES};
use super::values::keys_of;
use crate::runs::Failure;
use crate::sequence::sources::by_view;

/// The table of small integers may have this many entries for each value, and so many in any case.
const ENTRIES_PER_VALUE: usize = 8;
const LEAST_ENTRIES: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Slots {
    distinct: Interner,
    /// Ids are small integers, whose slots are found much faster here. Each is [`Interner::ABSENT`] until it is seen.
    of_small: Vec<u32>,
    /// By slot, the views in which its value has fallen short.
    pub dropped: Vec<u8>,
    /// By how much the counts have changed since the owners were told, and the slots where they have.
    changes: Vec<ByView>,
    changed: Vec<u32>,
}

impl Slots {
    pub fn bytes(&self) -> usize {
        self.dropped.len() * VALUE_BYTES + size_of_val(&self.of_small[..])
    }

    /// The slot of each value.
    pub fn add(&mut self, column: &ArrayRef) -> Result<Vec<u32>, Failure> {
        let known = self.dropped.len();
        let slots = match column.data_type() {
            _ if column.null_count() > 0 => self.distinct.intern(&keys_of(column)),
            DataType::Int32 => self.add_integers(column, column.as_primitive::<Int32Type>().values())?,
            DataType::Int64 => self.add_integers(column, column.as_primitive::<Int64Type>().values())?,
            _ => self.distinct.intern(&keys_of(column)),
        };
        let count = self.distinct.keys().len();
        self.dropped.resize(count, 0);
        self.changes.resize(count, ByView::default());
        self.changed.extend(known as u32..count as u32);
        Ok(slots)
    }

    fn add_integers<I: Copy + Into<i64>>(&mut self, column: &ArrayRef, values: &[I]) -> Result<Vec<u32>, Failure> {
        let place = |value: I| usize::try_from(value.into()).unwrap_or(usize::MAX);
        let known = |&value: &I| self.of_small.get(place(value)).copied().unwrap_or(Interner::ABSENT);
        let mut slots: Vec<u32> = values.iter().map(known).collect();
        let others = (0..).zip(&slots).filter(|(_, slot)| **slot == Interner::ABSENT).map(|(row, _)| row);
        let others = UInt32Array::from_iter_values(others);
        let found = self.distinct.intern(&keys_of(&arrow_select::take::take(column, &others, None)?));
        let most = LEAST_ENTRIES + ENTRIES_PER_VALUE * self.distinct.keys().len();
        for (&row, slot) in others.values().iter().zip(found) {
            slots[row as usize] = slot;
            let place = place(values[row as usize]);
            if place < most {
                self.of_small.resize(self.of_small.len().max(place + 1), Interner::ABSENT);
                self.of_small[place] = slot;
            }
        }
        Ok(slots)
    }

    /// Counts an event in. That must come before the first [`take_changes`](Self::take_changes).
    #[inline(always)]
    pub fn count_in(&mut self, slot: u32, views: u8) {
        let [before, after] = by_view(views).map(i64::from);
        let change = &mut self.changes[slot as usize];
        *change = [change[0] + before, change[1] + after];
    }

    pub fn count_out(&mut self, slot: u32, views: u8) {
        let [before, after] = by_view(views).map(i64::from);
        let change = &mut self.changes[slot as usize];
        if *change == ByView::default() && views != 0 {
            self.changed.push(slot);
        }
        *change = [change[0] - before, change[1] - after];
    }

    /// The values whose counts have changed since the last call, and by how much.
    pub fn take_changes(&mut self) -> (Keys, Vec<ByView>) {
        let slots = std::mem::take(&mut self.changed);
        let changes = slots.iter().map(|&slot| std::mem::take(&mut self.changes[slot as usize])).collect();
        (self.distinct.keys().take(&slots), changes)
    }

    /// Notes values that have fallen short in some views. Returns the slots of those that it has.
    pub fn mark_short(&mut self, values: &Keys, views: &[u8]) -> Vec<u32> {
        let mut slots = self.distinct.find(values);
        for (&slot, views) in slots.iter().zip(views).filter(|(slot, _)| **slot != Interner::ABSENT) {
            self.dropped[slot as usize] |= views;
        }
        slots.retain(|&slot| slot != Interner::ABSENT);
        slots
    }
}
