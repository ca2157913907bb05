//! A buffer that counts keys.

use shardmill_kernels::{Counter, Interner, Keys, Sums, scatter};

use super::buffers::Buffer;
use super::spills::{Chunks, Replies, Spills};
use super::{Asker, bytes_for};
use crate::runs::{Count, Difference, Order};

/// What one epoch adds to the counts of one worker's keys, and the ids that it brings for them.
pub(crate) struct Counts {
    name: String,
    counter: Counter,
    sums: Sums,
    /// By slot, as far as it goes.
    ids: Vec<u32>,
    spills: Spills<Count>,
}

impl Counts {
    pub fn new(name: &str, order: Order) -> Self {
        Self {
            name: name.to_owned(),
            counter: Counter::new(name, 0),
            sums: Sums::default(),
            ids: Vec::new(),
            spills: Spills::new(order),
        }
    }

    /// Adds to the keys' counts. `ids` has one for each key, with 0 for none, or is empty.
    pub fn add(&mut self, keys: &Keys, changes: &[i64], ids: &[u32]) {
        let slots = self.counter.add(keys, changes, &mut self.sums);
        if !ids.is_empty() {
            self.ids.resize(self.counter.keys().len(), 0);
        }
        for (slot, &id) in slots.into_iter().zip(ids).filter(|(_, id)| **id != 0) {
            self.ids[slot as usize] = id;
        }
    }

    /// Notes a batch that wants an answer for each key. Without counts, it adds nothing.
    pub fn ask(&mut self, asker: Asker, keys: &Keys, counts: Option<&[i64]>) {
        let slots = match counts {
            Some(counts) => self.counter.add(keys, counts, &mut self.sums),
            None => self.slots_of(keys),
        };
        self.spills.ask(asker, slots);
    }

    /// Most keys that are only looked up have been counted too, and on a GPU finding a key costs less than adding it.
    fn slots_of(&mut self, keys: &Keys) -> Vec<u32> {
        let mut slots = self.counter.find(keys);
        let absent: Vec<u32> =
            (0..).zip(&slots).filter(|(_, slot)| **slot == Interner::ABSENT).map(|(at, _)| at).collect();
        scatter(&self.counter.intern(&keys.take(&absent)), &absent, &mut slots);
        slots
    }

    /// All its keys in order, each with its change.
    pub fn merge(mut self) -> (Chunks<Count>, Replies<u32>) {
        self.sort(true);
        self.spills.merge(Count::add)
    }

    fn sort(&mut self, is_last: bool) {
        self.counter.flush(&mut self.sums);
        // The table goes before the sort, which then has its room.
        let keys = std::mem::replace(&mut self.counter, Counter::new(&self.name, 0)).into_keys();
        let sums = std::mem::take(&mut self.sums).into_dense(keys.len());
        let ids = std::mem::take(&mut self.ids);
        let record = |slot: u32| Count { count: sums[slot as usize], id: ids.get(slot as usize).copied().unwrap_or(0) };
        self.spills.push(&keys, keys.len() * size_of::<Count>(), record, is_last);
    }
}

impl Buffer for Counts {
    fn bytes(&self) -> usize {
        bytes_for(self.counter.keys())
    }

    fn spill(&mut self) {
        self.sort(false);
    }
}
