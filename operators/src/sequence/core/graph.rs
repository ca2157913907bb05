//! One worker's events while a core is being found. They wait in chunks, which may go to disk.

use std::ops::Range;

use arrow_array::ArrayRef;
use shardmill_kernels::Keys;

use super::chunk::Chunk;
use super::slots::Slots;
use super::totals::ByView;
use crate::Held;
use crate::memory::{Charge, room_for_tables};
use crate::runs::Failure;
use crate::sequence::sources::views_where;

/// Real data settles in fewer passes over all events. After so many, an index of the values' events pays.
const SCANS_BEFORE_INDEX: usize = 24;

/// An event's slot in one column, its chunk, and its place there.
type IndexEntry = [u32; 3];

pub(super) struct Graph {
    key_core: u32,
    columns: Vec<Slots>,
    /// One is `None` only while it is worked on.
    chunks: Vec<Option<Held<Chunk>>>,
    /// For each chunk, the counts of its first key.
    first_counts: Vec<[u32; 2]>,
    /// The chunks of each key that has some of its own.
    long_keys: Vec<Range<usize>>,
    events: usize,
    scans: usize,
    /// For each column, in order.
    index: Option<Vec<Vec<IndexEntry>>>,
    charge: Charge,
}

impl Graph {
    pub fn new(key_core: u32, columns: usize) -> Self {
        Self {
            key_core,
            columns: (0..columns).map(|_| Slots::default()).collect(),
            chunks: Vec::new(),
            first_counts: Vec::new(),
            long_keys: Vec::new(),
            events: 0,
            scans: 0,
            index: None,
            charge: Charge::default(),
        }
    }

    /// The slots of some values of the column at this place.
    pub fn add_values(&mut self, column: usize, values: &ArrayRef) -> Result<Vec<u32>, Failure> {
        let slots = self.columns[column].add(values)?;
        self.charge.set(self.value_bytes());
        Ok(slots)
    }

    pub fn value_bytes(&self) -> usize {
        self.columns.iter().map(Slots::bytes).sum()
    }

    pub fn add_keys(&mut self, chunk: Chunk) {
        self.add(Chunk { key_core: self.key_core, ..chunk });
    }

    pub fn add_part_of_key(&mut self, chunk: Chunk, is_first: bool) {
        let place = self.chunks.len();
        match self.long_keys.last_mut() {
            Some(chunks) if !is_first => chunks.end = place + 1,
            _ => self.long_keys.push(place..place + 1),
        }
        self.add(chunk);
    }

    fn add(&mut self, mut chunk: Chunk) {
        chunk.count(&mut self.columns);
        chunk.slots.shrink_to_fit();
        chunk.views.shrink_to_fit();
        self.events += chunk.views.len();
        self.first_counts.push(chunk.counts.first().copied().unwrap_or_default());
        self.chunks.push(Some(chunk.hold()));
    }

    /// The values of a column whose counts have changed since the last call, and by how much.
    pub fn take_changes(&mut self, column: usize) -> (Keys, Vec<ByView>) {
        self.columns[column].take_changes()
    }

    /// Drops the events that have some values: for each column's place, the values and their views.
    pub fn drop_values(&mut self, short: Vec<(usize, Keys, Vec<u8>)>) {
        let mut dropped = Vec::new();
        for (column, values, views) in short {
            dropped.extend(self.columns[column].mark_short(&values, &views).into_iter().map(|slot| (column, slot)));
        }
        if dropped.is_empty() {
            return;
        }
        self.scans += 1;
        if self.scans == SCANS_BEFORE_INDEX {
            self.build_index();
        }
        match self.events_with(&dropped) {
            Some(lost) => {
                for own in lost.chunk_by(|own, other| own.0 == other.0) {
                    self.with_chunk(own[0].0, |chunk, columns| {
                        own.iter().for_each(|&(_, event, views)| chunk.drop_event(event, views, columns));
                    });
                }
            }
            None => (0..self.chunks.len()).for_each(|chunk| self.with_chunk(chunk, Chunk::drop_short_values)),
        }
        self.drop_long_keys();
    }

    /// A chunk drops its short keys itself, but for those of which it has only a part.
    pub fn drop_long_keys(&mut self) {
        for chunks in self.long_keys.clone() {
            let total = |view: usize| self.first_counts[chunks.clone()].iter().map(|own| u64::from(own[view])).sum();
            let short = views_where([0, 1].map(|view| (1..u64::from(self.key_core)).contains(&total(view))));
            if short != 0 {
                chunks.for_each(|chunk| self.with_chunk(chunk, |chunk, columns| chunk.drop_key(0, short, columns)));
            }
        }
    }

    fn with_chunk(&mut self, place: usize, work: impl FnOnce(&mut Chunk, &mut [Slots])) {
        if let Some(mut chunk) = self.chunks[place].take().map(Held::take) {
            work(&mut chunk, &mut self.columns);
            self.first_counts[place] = chunk.counts.first().copied().unwrap_or_default();
            self.chunks[place] = Some(chunk.hold());
        }
    }

    /// Where each event that goes takes just one more along, a scan for each would take the square of their number.
    fn build_index(&mut self) {
        let width = self.columns.len();
        let bytes = self.events * width * size_of::<IndexEntry>();
        if bytes > room_for_tables() {
            return;
        }
        let mut index = vec![Vec::new(); width];
        for place in 0..self.chunks.len() {
            self.with_chunk(place, |chunk, _| {
                for (event, slots) in chunk.slots.chunks(width).enumerate().filter(|(at, _)| chunk.views[*at] != 0) {
                    index.iter_mut().zip(slots).for_each(|(own, &slot)| own.push([slot, place as u32, event as u32]));
                }
            });
        }
        index.iter_mut().for_each(|own| own.sort_unstable());
        self.charge.add(bytes);
        self.index = Some(index);
    }

    /// In order, each event's chunk and place, and the views that drop it. `None` if there is no index.
    fn events_with(&self, dropped: &[(usize, u32)]) -> Option<Vec<(usize, usize, u8)>> {
        let mut events = Vec::new();
        for &(column, slot) in dropped {
            let index = &self.index.as_ref()?[column];
            let views = self.columns[column].dropped[slot as usize];
            let own = index[index.partition_point(|entry| entry[0] < slot)..].iter();
            let own = own.take_while(|entry| entry[0] == slot);
            events.extend(own.map(|&[_, chunk, event]| (chunk as usize, event as usize, views)));
        }
        events.sort_unstable();
        Some(events)
    }

    /// Also returns how many events this epoch's core has.
    pub fn into_views(self) -> (Views, u64) {
        let mut in_core = 0;
        let mut chunks = Vec::new();
        for Chunk { counts, views, .. } in self.chunks.into_iter().flatten().map(Held::take) {
            in_core += counts.iter().map(|[_, after]| u64::from(*after)).sum::<u64>();
            let bytes = views.len();
            chunks.push(Held::new(views.into(), bytes));
        }
        (Views { chunks: chunks.into_iter(), chunk: Vec::new(), taken: 0 }, in_core)
    }
}

/// For each event, in the order in which the graph got them, the views whose core has it.
pub(in crate::sequence) struct Views {
    chunks: std::vec::IntoIter<Held<serde_bytes::ByteBuf>>,
    /// The one at hand, and how many of its events have been taken.
    chunk: Vec<u8>,
    taken: usize,
}

impl Views {
    /// Those of the next events.
    pub fn take(&mut self, count: usize) -> Vec<u8> {
        let mut views = Vec::with_capacity(count);
        loop {
            let own = &self.chunk[self.taken..self.chunk.len().min(self.taken + count - views.len())];
            views.extend_from_slice(own);
            self.taken += own.len();
            if views.len() == count {
                return views;
            }
            self.chunk = self.chunks.next().expect("both passes see the same events").take().into_vec();
            self.taken = 0;
        }
    }
}
