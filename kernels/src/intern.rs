//! A table from values to dense numbers.

use std::hint::select_unpredictable;

use crate::Keys;
use crate::keys::Cell;
use crate::prefetch::prefetch;

const GROUP: usize = 64;
/// Enough look-ups in flight to hide a trip to memory, and few enough that their lines stay in the first cache.
const AHEAD: usize = 24;
/// If most of a batch's first so many keys are new, the table grows once for the rest.
const SAMPLE: usize = 64 * GROUP;
const SMALLEST: usize = 256;
/// Up to this many buckets the table and its values fit the second cache, and prefetching only adds work.
const CACHED: usize = 1 << 15;

/// Gives each distinct key a *slot*: 0, 1, 2, … in order of first appearance. Null is a key like any other.
///
/// Open addressing with linear probing. A bucket holds 32 bits of hash and a slot, so growing never reads a value, and a
/// match is confirmed against the value itself. It holds up to 2³¹ keys.
#[derive(Debug)]
pub struct Interner {
    /// `hash << 32 | slot + 1`, or 0 when empty.
    buckets: Vec<u64>,
    keys: Keys,
}

impl Default for Interner {
    fn default() -> Self {
        Self { buckets: vec![0; SMALLEST], keys: Keys::default() }
    }
}

impl Interner {
    /// What [`find`](Self::find) gives for a key that has no slot.
    pub const ABSENT: u32 = u32::MAX;

    /// The keys, by slot.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The keys, by slot.
    pub fn into_keys(self) -> Keys {
        self.keys
    }

    /// Makes room for `total` keys at once, which is cheaper than growing to it.
    pub fn reserve(&mut self, total: usize) {
        self.keys.cells.reserve(total.saturating_sub(self.keys.len()));
        self.make_room(total);
    }

    /// The slot of each key, adding those that are new.
    pub fn intern(&mut self, keys: &Keys) -> Vec<u32> {
        let hashes = hashes_of(keys);
        let mut slots = vec![0; keys.len()];
        let known = self.keys.len();
        for start in (0..keys.len()).step_by(GROUP) {
            let added = self.keys.len() - known;
            // New keys thin out as a batch goes on.
            if start == SAMPLE && added > SAMPLE / 2 {
                self.reserve(known + added * (keys.len() / SAMPLE) * 2 / 3);
            }
            self.make_room(self.keys.len() + GROUP);
            let (others, count) = self.find_at_home(keys, &hashes, start, &mut slots);
            for index in others[..count].iter().map(|&place| start + usize::from(place)) {
                slots[index] = self.probe(hashes[index], keys, keys.cells[index]).unwrap_or_else(|empty| {
                    self.keys.push_from(keys, index);
                    self.buckets[empty] = u64::from(hashes[index]) << 32 | self.keys.len() as u64;
                    self.keys.len() as u32 - 1
                });
            }
        }
        slots
    }

    /// The slot of each key, or [`ABSENT`](Self::ABSENT).
    pub fn find(&self, keys: &Keys) -> Vec<u32> {
        let hashes = hashes_of(keys);
        let mut slots = vec![0; keys.len()];
        for start in (0..keys.len()).step_by(GROUP) {
            let (others, count) = self.find_at_home(keys, &hashes, start, &mut slots);
            for index in others[..count].iter().map(|&place| start + usize::from(place)) {
                slots[index] = self.probe(hashes[index], keys, keys.cells[index]).unwrap_or(Self::ABSENT);
            }
        }
        slots
    }

    /// The slot of one key.
    pub fn get(&self, key: Option<&[u8]>) -> Option<u32> {
        let (cell, holder) = Keys::lone_cell(key);
        self.probe(hash_of(cell), &holder, cell).ok()
    }

    /// Gives their slots to those short keys of the group at `start` that lie in their first bucket, and returns the places
    /// of the others. It has no branch on whether a key is known, since that is a coin toss.
    #[inline(always)]
    fn find_at_home(&self, keys: &Keys, hashes: &[u32], start: usize, slots: &mut [u32]) -> ([u8; GROUP], usize) {
        let end = keys.len().min(start + GROUP);
        let mut others = [0; GROUP];
        let mut count = 0;
        let likely_slot = |hash: u32| {
            let bucket = self.buckets[self.home(hash)];
            select_unpredictable((bucket >> 32) as u32 == hash, (bucket as u32).saturating_sub(1), 0)
        };
        // A small batch finds even a small table cold, since other columns' tables have been used since the last one.
        let is_large = self.buckets.len() > CACHED || self.buckets.len() > 2 * keys.len();
        for index in start..end {
            if is_large && index + 2 * AHEAD < hashes.len() {
                prefetch(&self.buckets[self.home(hashes[index + 2 * AHEAD])]);
                self.keys.cells.get(likely_slot(hashes[index + AHEAD]) as usize).into_iter().for_each(prefetch);
                if !self.keys.arena.is_empty() {
                    self.keys.prefetch_value(likely_slot(hashes[index]) as usize);
                }
            }
            let cell = keys.cells[index];
            let slot = likely_slot(hashes[index]);
            slots[index] = slot;
            others[count % GROUP] = (index - start) as u8;
            count += usize::from(!self.keys.cells.get(slot as usize).is_some_and(|own| own.is_same_short(cell)));
        }
        (others, count)
    }

    /// The key's slot, or the empty bucket where it belongs.
    #[inline(always)]
    fn probe(&self, hash: u32, keys: &Keys, cell: Cell) -> Result<u32, usize> {
        let mut at = self.home(hash);
        loop {
            let bucket = self.buckets[at];
            if bucket == 0 {
                return Err(at);
            }
            let slot = bucket as u32 - 1;
            if (bucket >> 32) as u32 == hash && self.keys.equals(slot as usize, keys, cell) {
                return Ok(slot);
            }
            at = (at + 1) & (self.buckets.len() - 1);
        }
    }

    /// By the leading bits, so that growing moves through both tables in order.
    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.buckets.len() as u64) >> 32) as usize
    }

    #[inline]
    fn make_room(&mut self, total: usize) {
        // A collision costs a mispredicted branch, so small tables, where memory is no concern, stay sparse.
        let wanted = if total * 4 <= CACHED { total * 4 } else { CACHED.max(total * 8 / 5) };
        if wanted > self.buckets.len() {
            self.grow(wanted.next_power_of_two());
        }
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        let mut old = std::mem::replace(&mut self.buckets, vec![0; size]);
        // Packs the used buckets without a branch.
        let mut used = 0;
        for index in 0..old.len() {
            let bucket = old[index];
            old[used] = bucket;
            used += usize::from(bucket != 0);
        }
        for &bucket in &old[..used] {
            let mut at = self.home((bucket >> 32) as u32);
            while self.buckets[at] != 0 {
                at = (at + 1) & (size - 1);
            }
            self.buckets[at] = bucket;
        }
    }
}

/// The 32 bits that a bucket keeps.
#[inline(always)]
fn hash_of(cell: Cell) -> u32 {
    (cell.hash() >> 32) as u32
}

fn hashes_of(keys: &Keys) -> Vec<u32> {
    keys.cells.iter().copied().map(hash_of).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, value};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn slots_match_a_map(batches in vec(vec(proptest::option::of(value()), 0..200), 1..4)) {
            let mut interner = Interner::default();
            let mut twin = HashMap::new();
            for batch in batches {
                let keys: Keys = batch.iter().cloned().collect();
                let known: Vec<u32> = batch.iter().map(|key| *twin.get(key).unwrap_or(&Interner::ABSENT)).collect();
                prop_assert!(keys.iter().map(|key| interner.get(key).unwrap_or(Interner::ABSENT)).eq(known.iter().copied()));
                prop_assert_eq!(interner.find(&keys), known);
                let slot = |key| {
                    let next = twin.len() as u32;
                    *twin.entry(key).or_insert(next)
                };
                prop_assert_eq!(interner.intern(&keys), batch.into_iter().map(slot).collect::<Vec<_>>());
            }
        }
    }

    /// Among this many keys, about ten pairs share the 32 bits of hash that a bucket keeps.
    #[test]
    fn keys_with_equal_hashes_stay_apart() {
        let count = 300_000;
        let long: Keys = (0..count).map(|n| Some(format!("https://example.com/{n}"))).collect();
        for keys in [Keys::from_words(0..u64::from(count)), long] {
            let mut interner = Interner::default();
            assert!(interner.intern(&keys).into_iter().eq(0..count));
            assert!(interner.find(&keys).into_iter().eq(0..count));
        }
    }
}
