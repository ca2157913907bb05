//! Some events as a core sees them: each is a key, some values, and the views that still have it.

use serde::{Deserialize, Serialize};

use super::slots::Slots;
use crate::Held;
use crate::sequence::events::range_of;
use crate::sequence::sources::{AFTER, BEFORE, by_view, views_where};

/// All events of some keys, or some events of one key that has very many.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Chunk {
    /// How many events each key needs. It is 0 for a part of a key, whose other events the chunk does not know.
    pub key_core: u32,
    /// For each key, where its events end, and how many of them each view has.
    #[serde(with = "shardmill_kernels::as_bytes")]
    pub ends: Vec<u32>,
    #[serde(with = "shardmill_kernels::as_bytes")]
    pub counts: Vec<[u32; 2]>,
    #[serde(with = "serde_bytes")]
    pub views: Vec<u8>,
    /// For each event, a slot for each column.
    #[serde(with = "shardmill_kernels::as_bytes")]
    pub slots: Vec<u32>,
}

impl Chunk {
    pub fn hold(self) -> Held<Self> {
        let bytes = 12 * self.ends.len() + self.views.len() + 4 * self.slots.len();
        Held::new(self, bytes)
    }

    /// Drops the keys that have too few events from the start, and counts the values of the others.
    pub fn count(&mut self, columns: &mut [Slots]) {
        for key in 0..self.ends.len() {
            let views = &mut self.views[range_of(&self.ends, key)];
            let count = |view: u8| views.iter().map(|views| u32::from(views & view != 0)).sum::<u32>();
            let counts = [count(BEFORE), count(AFTER)];
            let enough = views_where(counts.map(|count| count >= self.key_core));
            views.iter_mut().for_each(|views| *views &= enough);
            self.counts.push(counts.map(|count| if count >= self.key_core { count } else { 0 }));
        }
        let width = columns.len();
        for (place, column) in columns.iter_mut().enumerate() {
            self.slots
                .chunks_exact(width)
                .zip(&self.views)
                .for_each(|(own, &views)| column.count_in(own[place], views));
        }
    }

    /// Drops each event that has a value which has fallen short.
    pub fn drop_short_values(&mut self, columns: &mut [Slots]) {
        for place in 0..columns.len() {
            let dropped = &columns[place].dropped;
            let events = self.slots.chunks_exact(columns.len()).zip(&self.views);
            let lost = events.map(|(own, views)| views & dropped[own[place] as usize]).enumerate();
            for (event, views) in lost.filter(|(_, views)| *views != 0).collect::<Vec<_>>() {
                self.drop_event(event, views, columns);
            }
        }
    }

    /// Takes an event out of some views, and then the others of its key where too few are left.
    pub fn drop_event(&mut self, event: usize, views: u8, columns: &mut [Slots]) {
        let key = self.ends.partition_point(|&end| end as usize <= event);
        self.take_out(key, event, views, columns);
        let short = views_where(self.counts[key].map(|count| (1..self.key_core).contains(&count)));
        if short != 0 {
            self.drop_key(key, short, columns);
        }
    }

    pub fn drop_key(&mut self, key: usize, views: u8, columns: &mut [Slots]) {
        range_of(&self.ends, key).for_each(|event| self.take_out(key, event, views, columns));
    }

    fn take_out(&mut self, key: usize, event: usize, views: u8, columns: &mut [Slots]) {
        let lost = self.views[event] & views;
        self.views[event] ^= lost;
        self.counts[key].iter_mut().zip(by_view(lost)).for_each(|(count, lost)| *count -= u32::from(lost));
        let slots = &self.slots[event * columns.len()..];
        columns.iter_mut().zip(slots).for_each(|(column, &slot)| column.count_out(slot, lost));
    }
}
