//! Forms differential's batches from counts by slot, without its general sort and merge.

use std::collections::BTreeMap;

use differential_dataflow::batcher::{Batcher, Extract};
use differential_dataflow::trace::Builder;
use differential_dataflow::trace::implementations::KeyBuilder;
use timely::progress::Antichain;
use timely::progress::frontier::AntichainRef;

use crate::Epoch;

/// Changes to the counts of some slots of one vocabulary.
#[derive(Clone)]
pub(crate) struct SlotCounts {
    pub vocabulary: u32,
    pub slots: Vec<u32>,
    pub diffs: Vec<i64>,
    /// How many slots the vocabulary has.
    pub bound: usize,
    /// How many it has room for.
    pub room: usize,
}

/// The arrangement's key.
pub(crate) fn count_key(vocabulary: u32, slot: u32) -> u64 {
    u64::from(vocabulary) << 32 | u64::from(slot)
}

/// A list while few slots are touched, so that a small epoch costs little beside a large vocabulary; then an array.
#[derive(Default)]
struct Sums {
    sparse: Vec<(u32, i64)>,
    dense: Vec<i64>,
}

impl Sums {
    fn add(&mut self, counts: &SlotCounts) {
        let updates = counts.slots.iter().copied().zip(counts.diffs.iter().copied());
        if self.dense.is_empty() && (self.sparse.len() + counts.slots.len()) * 16 < counts.bound {
            return self.sparse.extend(updates);
        }
        self.dense.reserve_exact(counts.room.saturating_sub(self.dense.len()));
        self.dense.resize(counts.bound, 0);
        let dense = &mut self.dense[..];
        self.sparse.drain(..).for_each(|(slot, diff)| dense[slot as usize] += diff);
        updates.for_each(|(slot, diff)| dense[slot as usize] += diff);
    }

    fn len(&self) -> usize {
        self.sparse.len() + self.dense.len()
    }

    fn into_sorted(mut self) -> impl Iterator<Item = (u32, i64)> {
        differential_dataflow::consolidation::consolidate(&mut self.sparse);
        self.sparse.into_iter().chain((0..).zip(self.dense).filter(|&(_, diff)| diff != 0))
    }
}

pub(crate) struct SlotBatcher<T> {
    epochs: BTreeMap<T, BTreeMap<u32, Sums>>,
    earliest: Antichain<T>,
}

impl<T> Default for SlotBatcher<T> {
    fn default() -> Self {
        Self { epochs: BTreeMap::new(), earliest: Antichain::new() }
    }
}

impl<T: Epoch> Batcher<Vec<(T, SlotCounts)>> for SlotBatcher<T> {
    fn insert(&mut self, container: &mut Vec<(T, SlotCounts)>) {
        for (time, counts) in container.drain(..) {
            self.epochs.entry(time).or_default().entry(counts.vocabulary).or_default().add(&counts);
        }
    }
}

impl<T: Epoch> Extract for SlotBatcher<T> {
    type Time = T;
    type Output = <KeyBuilder<u64, T, i64> as Builder>::Output;

    fn extract<'a>(&'a mut self, upper: AntichainRef<'_, T>) -> (Option<Self::Output>, AntichainRef<'a, T>) {
        let open = upper.first().map(|time| self.epochs.split_off(time)).unwrap_or_default();
        let complete = std::mem::replace(&mut self.epochs, open);
        self.earliest = self.epochs.keys().take(1).cloned().collect();

        let several = complete.len() > 1;
        let keys = complete.values().flat_map(BTreeMap::values).map(Sums::len).sum();
        let mut builder = KeyBuilder::with_capacity(keys, 0, keys);
        let mut chunk = Vec::new();
        for (time, vocabularies) in complete {
            for (vocabulary, sums) in vocabularies {
                sums.into_sorted().for_each(|(slot, diff)| {
                    chunk.push(((count_key(vocabulary, slot), ()), time.clone(), diff));
                    // One epoch's updates are in order already, and go in while they are still in the cache.
                    if !several && chunk.len() == 1024 {
                        builder.push(&mut chunk);
                    }
                });
            }
        }
        chunk.sort();
        builder.push(&mut chunk);
        (builder.done(), self.earliest.borrow())
    }
}
