//! The changes of epochs that are not complete yet, in hash tables that spill when they have no more room.

use std::cell::Cell;
use std::collections::BTreeMap;

use crate::memory::{Charge, make_room, room_for_tables};

thread_local! {
    /// What the tables of all of this worker's operators take.
    static IN_TABLES: Cell<usize> = const { Cell::new(0) };
}

/// One table's changes in one epoch.
pub(crate) trait Buffer {
    /// What it takes in memory, less what has spilled.
    fn bytes(&self) -> usize;

    /// Sorts what it has, lets that go to disk, and starts empty.
    fn spill(&mut self);
}

/// One operator's buffers, by epoch and by a key of its own.
pub(crate) struct Buffers<T, K, B> {
    epochs: BTreeMap<T, BTreeMap<K, (B, Charge)>>,
    bytes: usize,
}

impl<T, K, B> Default for Buffers<T, K, B> {
    fn default() -> Self {
        Self { epochs: BTreeMap::new(), bytes: 0 }
    }
}

impl<T: Ord + Clone, K: Ord, B: Buffer> Buffers<T, K, B> {
    /// Lets `work` add to a buffer, which `make` gives if it is new. The largest buffers then spill, if need be.
    pub fn change(&mut self, time: &T, key: K, make: impl FnOnce() -> B, work: impl FnOnce(&mut B)) {
        let tables = self.epochs.entry(time.clone()).or_default();
        let (buffer, charge) = tables.entry(key).or_insert_with(|| (make(), Charge::default()));
        work(buffer);
        recharge(&mut self.bytes, charge, buffer.bytes());
        // If another operator has most of the room, that one spills when it next grows.
        while IN_TABLES.get() > room_for_tables() && self.bytes > room_for_tables() / 4 {
            let all = self.epochs.values_mut().flat_map(BTreeMap::values_mut);
            let Some((buffer, charge)) = all.max_by_key(|(_, charge)| charge.bytes()) else { break };
            buffer.spill();
            recharge(&mut self.bytes, charge, 0);
        }
        make_room();
    }

    /// Those of a complete epoch, in order. Each counts against the limit until it is reached.
    pub fn take(&mut self, time: &T) -> impl Iterator<Item = (K, B)> + use<T, K, B> {
        let tables = self.epochs.remove(time).unwrap_or_default();
        let bytes: usize = tables.values().map(|(_, charge)| charge.bytes()).sum();
        self.bytes -= bytes;
        IN_TABLES.set(IN_TABLES.get() - bytes);
        tables.into_iter().map(|(key, (buffer, _))| (key, buffer))
    }
}

fn recharge(total: &mut usize, charge: &mut Charge, bytes: usize) {
    *total = *total + bytes - charge.bytes();
    IN_TABLES.set(IN_TABLES.get() + bytes - charge.bytes());
    charge.set(bytes);
}
