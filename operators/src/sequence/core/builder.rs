//! Makes a graph of events that come in the order of their keys.

use std::sync::Arc;

use super::chunk::Chunk;
use super::graph::Graph;
use crate::runs::Failure;
use crate::sequence::events::{Grouped, range_of};
use crate::sequence::sources::Sources;
use crate::sequence::spec::Spec;

/// A chunk ends with the key that fills it. A key that fills one alone gets chunks of its own.
const CHUNK_EVENTS: usize = 1 << 16;

pub(in crate::sequence) struct GraphBuilder {
    spec: Arc<Spec>,
    graph: Graph,
    /// Its last key has no end yet, since it may go on in the next batch.
    chunk: Chunk,
    last_key: Vec<u8>,
    /// Some events of that key are in chunks of their own.
    is_long: bool,
}

impl GraphBuilder {
    pub fn new(spec: Arc<Spec>) -> Self {
        let graph = Graph::new(spec.key_core, spec.core.len());
        Self { spec, graph, chunk: Chunk::default(), last_key: Vec::new(), is_long: false }
    }

    pub fn push(&mut self, batch: &Grouped, sources: &Sources) -> Result<(), Failure> {
        let views = batch.views(sources);
        let width = self.spec.core.len();
        let mut slots = vec![0; views.len() * width];
        for (place, &(column, _)) in self.spec.core.iter().enumerate() {
            let by_event = self.graph.add_values(place, &batch.events.columns[column])?;
            let own = slots.chunks_exact_mut(width).zip(&batch.indices);
            own.for_each(|(slots, &event)| slots[place] = by_event[event as usize]);
        }
        for (key, bytes) in batch.keys.iter().flatten().enumerate() {
            if key > 0 || bytes != self.last_key {
                self.end_key();
            }
            let events = range_of(&batch.ends, key);
            self.chunk.slots.extend_from_slice(&slots[events.start * width..events.end * width]);
            self.chunk.views.extend_from_slice(&views[events]);
            if self.chunk.views.len() - self.key_start() >= CHUNK_EVENTS {
                self.add_part_of_key();
            }
        }
        batch.keys.get(batch.keys.len() - 1).unwrap_or_default().clone_into(&mut self.last_key);
        Ok(())
    }

    pub(super) fn finish(mut self) -> Graph {
        self.end_key();
        self.graph.add_keys(self.chunk);
        self.graph.drop_long_keys();
        self.graph
    }

    fn key_start(&self) -> usize {
        self.chunk.ends.last().map_or(0, |&end| end as usize)
    }

    fn end_key(&mut self) {
        if self.is_long {
            self.add_part_of_key();
            self.is_long = false;
        } else if self.chunk.views.len() > self.key_start() {
            self.chunk.ends.push(self.chunk.views.len() as u32);
            if self.chunk.views.len() >= CHUNK_EVENTS {
                self.graph.add_keys(std::mem::take(&mut self.chunk));
            }
        }
    }

    fn add_part_of_key(&mut self) {
        let start = self.key_start();
        let views = self.chunk.views.split_off(start);
        let slots = self.chunk.slots.split_off(start * self.spec.core.len());
        if start > 0 {
            self.graph.add_keys(std::mem::take(&mut self.chunk));
        }
        let part = Chunk { ends: vec![views.len() as u32], views, slots, ..Chunk::default() };
        self.graph.add_part_of_key(part, !self.is_long);
        self.is_long = true;
    }
}
