//! Changes to counts, summed by slot.

use crate::Keys;
use crate::prefetch::prefetch;

/// So many sums are on their way from memory at a time.
const AHEAD: usize = 16;

/// A list while few slots are touched, so that a small epoch costs little beside a large vocabulary; then an array.
#[derive(Debug, Default)]
pub struct Sums {
    sparse: Vec<(u32, i64)>,
    /// A sum that outgrows it goes on in the list.
    dense: Vec<i32>,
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
        for (slot, change) in std::mem::take(&mut self.sparse) {
            self.add_one(slot, change);
        }
        for (index, (slot, change)) in updates.enumerate() {
            if let Some(later) = slots.get(index + AHEAD).and_then(|&later| self.dense.get(later as usize)) {
                prefetch(later);
            }
            self.add_one(slot, change);
        }
    }

    #[inline(always)]
    fn add_one(&mut self, slot: u32, change: i64) {
        let own = &mut self.dense[slot as usize];
        let sum = i64::from(*own) + change;
        *own = i32::try_from(sum).unwrap_or_else(|_| {
            self.sparse.push((slot, sum));
            0
        });
    }

    /// At most so many slots have a sum.
    pub fn bound(&self) -> usize {
        self.sparse.len() + self.dense.len()
    }

    /// The sum of each of so many slots.
    #[doc(hidden)]
    pub fn into_dense(self, slots: usize) -> Vec<i64> {
        let mut sums: Vec<i64> = self.dense.into_iter().map(i64::from).collect();
        sums.resize(slots, 0);
        self.sparse.into_iter().for_each(|(slot, change)| sums[slot as usize] += change);
        sums
    }

    /// The slots whose sums are not 0, ascending.
    pub fn into_sorted(mut self) -> impl Iterator<Item = (u32, i64)> {
        let slots = self.dense.len();
        // Changes go to the list alone only while there is no array.
        let dense = if slots > 0 { std::mem::take(&mut self).into_dense(slots) } else { Vec::new() };
        self.sparse.sort_unstable_by_key(|&(slot, _)| slot);
        self.sparse.dedup_by(|later, first| {
            let is_repeat = later.0 == first.0;
            first.1 += if is_repeat { later.1 } else { 0 };
            is_repeat
        });
        self.sparse.into_iter().chain((0..).zip(dense)).filter(|&(_, sum)| sum != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_outgrow_32_bits_and_come_back() {
        let keys = Keys::from_words(0..3);
        let mut sums = Sums::default();
        for changes in [[i32::MAX.into(), 1 << 40, -5], [1, -(1 << 40), i32::MIN.into()], [2, 0, 0]] {
            sums.add(&[0, 1, 2], &changes, &keys);
        }
        assert_eq!(Vec::from_iter(sums.into_sorted()), [(0, (1 << 31) + 2), (2, -(1 << 31) - 5)]);
    }
}
