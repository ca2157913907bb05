//! Changes to counts, summed by slot.

use crate::Keys;

/// A list while few slots are touched, so that a small epoch costs little beside a large vocabulary; then an array.
#[derive(Debug, Default)]
pub struct Sums {
    sparse: Vec<(u32, i64)>,
    dense: Vec<i64>,
}

impl Sums {
    /// `known` are the keys that the slots stand for.
    pub(crate) fn add(&mut self, slots: &[u32], changes: &[i64], known: &Keys) {
        let updates = slots.iter().copied().zip(changes.iter().copied());
        if self.dense.is_empty() && (self.sparse.len() + slots.len()) * 16 < known.len() {
            return self.sparse.extend(updates);
        }
        self.dense.reserve_exact(known.cells.capacity().saturating_sub(self.dense.len()));
        self.dense.resize(known.len(), 0);
        let dense = &mut self.dense[..];
        self.sparse.drain(..).for_each(|(slot, change)| dense[slot as usize] += change);
        updates.for_each(|(slot, change)| dense[slot as usize] += change);
    }

    /// At most so many slots have a sum.
    pub fn bound(&self) -> usize {
        self.sparse.len() + self.dense.len()
    }

    /// The sum of each of so many slots.
    #[doc(hidden)]
    pub fn into_dense(mut self, slots: usize) -> Vec<i64> {
        self.dense.resize(slots, 0);
        self.sparse.into_iter().for_each(|(slot, change)| self.dense[slot as usize] += change);
        self.dense
    }

    /// The slots whose sums are not 0, ascending.
    pub fn into_sorted(mut self) -> impl Iterator<Item = (u32, i64)> {
        self.sparse.sort_unstable_by_key(|&(slot, _)| slot);
        self.sparse.dedup_by(|later, first| {
            let is_repeat = later.0 == first.0;
            first.1 += if is_repeat { later.1 } else { 0 };
            is_repeat
        });
        self.sparse.into_iter().chain((0..).zip(self.dense)).filter(|&(_, sum)| sum != 0)
    }
}
