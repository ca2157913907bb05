//! One worker's events as a core sees them: each is a key, some values, and the views that still have it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Interner, Keys};

use super::totals::{ByView, VALUE_BYTES};
use super::values::keys_of;
use crate::Held;
use crate::memory::{Charge, room_for_tables};
use crate::sequence::events::{Grouped, range_of};
use crate::sequence::sources::{AFTER, BEFORE, Sources};
use crate::sequence::spec::Spec;

const CHUNK_EVENTS: usize = 1 << 16;
/// Real data settles in fewer passes over all events. After so many, an index of the values' events pays.
const SCANS_BEFORE_INDEX: usize = 24;

/// The values of one column that this worker's events have, by slot.
#[derive(Default)]
struct Values {
    distinct: Interner,
    /// The views in which each has fallen short.
    dropped: Vec<u8>,
    /// What has not been told to their owners yet, and the slots where there is any.
    changes: Vec<ByView>,
    changed: Vec<u32>,
    /// Each event that is left as its slot, its chunk and its place there, in order. It is empty until it is needed.
    index: Vec<[u32; 3]>,
}

fn by_view(views: u8) -> [u8; 2] {
    [BEFORE, AFTER].map(|view| u8::from(views & view != 0))
}

impl Values {
    #[inline(always)]
    fn change(&mut self, slot: u32, views: u8, by: i64) {
        let change = &mut self.changes[slot as usize];
        if *change == ByView::default() && views != 0 {
            self.changed.push(slot);
        }
        let [before, after] = by_view(views).map(i64::from);
        *change = [change[0] + by * before, change[1] + by * after];
    }
}

/// All events of some keys.
#[derive(Default, Serialize, Deserialize)]
struct Chunk {
    /// For each key, where its events end, and how many of them each view has.
    #[serde(with = "shardmill_kernels::as_bytes")]
    ends: Vec<u32>,
    #[serde(with = "shardmill_kernels::as_bytes")]
    counts: Vec<[u32; 2]>,
    #[serde(with = "serde_bytes")]
    views: Vec<u8>,
    /// For each event, a slot for each column.
    #[serde(with = "shardmill_kernels::as_bytes")]
    slots: Vec<u32>,
}

impl Chunk {
    fn hold(self) -> Held<Self> {
        let bytes = 12 * self.ends.len() + self.views.len() + 4 * self.slots.len();
        Held::new(self, bytes)
    }

    /// Takes an event out of some views, and then the others of its key where too few are left.
    fn drop_event(&mut self, event: usize, views: u8, values: &mut [Values], key_core: u32) {
        let key = self.ends.partition_point(|&end| end as usize <= event);
        self.take_out(key, event, views, values);
        let short = self.short_views(key, key_core);
        if short != 0 {
            range_of(&self.ends, key).for_each(|event| self.take_out(key, event, short, values));
        }
    }

    fn short_views(&self, key: usize, key_core: u32) -> u8 {
        let [before, after] = self.counts[key].map(|count| u8::from((1..key_core).contains(&count)));
        before * BEFORE + after * AFTER
    }

    fn take_out(&mut self, key: usize, event: usize, views: u8, values: &mut [Values]) {
        let lost = self.views[event] & views;
        self.views[event] ^= lost;
        self.counts[key].iter_mut().zip(by_view(lost)).for_each(|(count, lost)| *count -= u32::from(lost));
        let slots = &self.slots[event * values.len()..];
        values.iter_mut().zip(slots).for_each(|(values, &slot)| values.change(slot, lost, -1));
    }
}

pub(super) struct Graph {
    key_core: u32,
    values: Vec<Values>,
    /// One is `None` only while it is worked on.
    chunks: Vec<Option<Held<Chunk>>>,
    events: usize,
    scans: usize,
    has_index: bool,
    charge: Charge,
}

/// Takes events in the order of their keys.
pub(in crate::sequence) struct GraphBuilder {
    spec: Arc<Spec>,
    graph: Graph,
    chunk: Chunk,
    last_key: Vec<u8>,
}

impl GraphBuilder {
    pub fn new(spec: Arc<Spec>) -> Self {
        let graph = Graph {
            key_core: spec.key_core,
            values: spec.core.iter().map(|_| Values::default()).collect(),
            chunks: Vec::new(),
            events: 0,
            scans: 0,
            has_index: false,
            charge: Charge::default(),
        };
        Self { spec, graph, chunk: Chunk::default(), last_key: Vec::new() }
    }

    pub fn push(&mut self, batch: &Grouped, sources: &Sources) {
        let views = batch.views(sources);
        let columns = self.spec.core.len();
        let mut slots = vec![0; views.len() * columns];
        for (place, (values, &(column, _))) in self.graph.values.iter_mut().zip(&self.spec.core).enumerate() {
            let by_event = values.distinct.intern(&keys_of(&batch.events.columns[column]));
            let own = slots[place..].iter_mut().step_by(columns);
            own.zip(&batch.indices).for_each(|(slot, &event)| *slot = by_event[event as usize]);
            values.dropped.resize(values.distinct.keys().len(), 0);
            values.changes.resize(values.dropped.len(), ByView::default());
        }
        self.graph.charge.set(self.graph.values.iter().map(|values| values.dropped.len() * VALUE_BYTES).sum());

        for (key, bytes) in batch.keys.iter().flatten().enumerate() {
            if key == 0 && bytes == self.last_key {
                self.chunk.ends.pop();
            } else if self.chunk.views.len() >= CHUNK_EVENTS {
                self.end_chunk();
            }
            let events = range_of(&batch.ends, key);
            self.chunk.slots.extend_from_slice(&slots[events.start * columns..events.end * columns]);
            self.chunk.views.extend_from_slice(&views[events]);
            self.chunk.ends.push(self.chunk.views.len() as u32);
        }
        batch.keys.get(batch.keys.len() - 1).unwrap_or_default().clone_into(&mut self.last_key);
    }

    /// Drops the keys that have too few events from the start, and counts the values of the others.
    fn end_chunk(&mut self) {
        let mut chunk = std::mem::take(&mut self.chunk);
        let Graph { key_core, values, chunks, events, .. } = &mut self.graph;
        for key in 0..chunk.ends.len() {
            let own = range_of(&chunk.ends, key);
            let count = |view: u8| chunk.views[own.clone()].iter().map(|views| u32::from(views & view != 0)).sum();
            chunk.counts.push([count(BEFORE), count(AFTER)]);
            let short = chunk.short_views(key, *key_core);
            if short != 0 {
                chunk.views[own].iter_mut().for_each(|views| *views &= !short);
                chunk.counts[key].iter_mut().filter(|count| **count < *key_core).for_each(|count| *count = 0);
            }
        }
        let columns = values.len();
        for (place, values) in values.iter_mut().enumerate() {
            let slots = chunk.slots.iter().skip(place).step_by(columns);
            slots.zip(&chunk.views).for_each(|(&slot, &views)| values.change(slot, views, 1));
        }
        *events += chunk.views.len();
        chunk.slots.shrink_to_fit();
        chunk.views.shrink_to_fit();
        chunks.push(Some(chunk.hold()));
    }

    pub(super) fn finish(mut self) -> Graph {
        self.end_chunk();
        self.graph
    }
}

impl Graph {
    /// The values of a column whose counts have changed since the last call, and by how much.
    pub fn take_changes(&mut self, column: usize) -> (Keys, Vec<ByView>) {
        let values = &mut self.values[column];
        let slots = std::mem::take(&mut values.changed);
        let changes = slots.iter().map(|&slot| std::mem::take(&mut values.changes[slot as usize])).collect();
        (values.distinct.keys().take(&slots), changes)
    }

    /// Drops the events that have some values: for each column's place, the values and their views.
    pub fn drop_values(&mut self, short: Vec<(usize, Keys, Vec<u8>)>) {
        let mut dropped = Vec::new();
        for (column, keys, views) in short {
            let values = &mut self.values[column];
            for (slot, views) in values.distinct.find(&keys).into_iter().zip(views) {
                if slot != Interner::ABSENT {
                    values.dropped[slot as usize] |= views;
                    dropped.push((column, slot));
                }
            }
        }
        if dropped.is_empty() {
            return;
        }
        self.scans += 1;
        if self.scans == SCANS_BEFORE_INDEX {
            self.build_index();
        }
        if self.has_index { self.drop_indexed(&dropped) } else { self.drop_scanning() }
    }

    fn with_chunk(&mut self, chunk: usize, work: impl FnOnce(&mut Chunk, &mut [Values])) {
        if let Some(mut own) = self.chunks[chunk].take().map(Held::take) {
            work(&mut own, &mut self.values);
            self.chunks[chunk] = Some(own.hold());
        }
    }

    fn drop_scanning(&mut self) {
        let key_core = self.key_core;
        let columns = self.values.len();
        for chunk in 0..self.chunks.len() {
            self.with_chunk(chunk, |chunk, values| {
                for column in 0..columns {
                    let dropped = &values[column].dropped;
                    let events = chunk.slots.iter().skip(column).step_by(columns).zip(&chunk.views);
                    let lost = events.map(|(&slot, views)| views & dropped[slot as usize]).enumerate();
                    for (event, views) in lost.filter(|(_, views)| *views != 0).collect::<Vec<_>>() {
                        chunk.drop_event(event, views, values, key_core);
                    }
                }
            });
        }
    }

    /// Where each event that goes takes just one more along, a scan for each would take the square of their number.
    fn build_index(&mut self) {
        let columns = self.values.len();
        let bytes = self.events * columns * size_of::<[u32; 3]>();
        if bytes > room_for_tables() {
            return;
        }
        for number in 0..self.chunks.len() {
            self.with_chunk(number, |chunk, values| {
                for (event, slots) in chunk.slots.chunks(columns).enumerate().filter(|(at, _)| chunk.views[*at] != 0) {
                    let entry = |slot: u32| [slot, number as u32, event as u32];
                    values.iter_mut().zip(slots).for_each(|(values, &slot)| values.index.push(entry(slot)));
                }
            });
        }
        self.values.iter_mut().for_each(|values| values.index.sort_unstable());
        self.charge.add(bytes);
        self.has_index = true;
    }

    fn drop_indexed(&mut self, dropped: &[(usize, u32)]) {
        let mut lost = Vec::new();
        for &(column, slot) in dropped {
            let Values { index, dropped, .. } = &self.values[column];
            let own = index[index.partition_point(|entry| entry[0] < slot)..].iter();
            let own = own.take_while(|entry| entry[0] == slot);
            lost.extend(own.map(|&[_, chunk, event]| (chunk as usize, event as usize, dropped[slot as usize])));
        }
        lost.sort_unstable();
        let key_core = self.key_core;
        for own in lost.chunk_by(|own, other| own.0 == other.0) {
            self.with_chunk(own[0].0, |chunk, values| {
                own.iter().for_each(|&(_, event, views)| chunk.drop_event(event, views, values, key_core));
            });
        }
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
        (Views { chunks: chunks.into_iter(), rest: Vec::new().into_iter() }, in_core)
    }
}

/// For each event, in the order in which the graph got them, the views whose core has it.
pub(in crate::sequence) struct Views {
    chunks: std::vec::IntoIter<Held<serde_bytes::ByteBuf>>,
    rest: std::vec::IntoIter<u8>,
}

impl Views {
    /// Those of the next events.
    pub fn take(&mut self, count: usize) -> Vec<u8> {
        let mut views = Vec::with_capacity(count);
        loop {
            views.extend(self.rest.by_ref().take(count - views.len()));
            if views.len() == count {
                return views;
            }
            self.rest = self.chunks.next().expect("both passes see the same events").take().into_vec().into_iter();
        }
    }
}
