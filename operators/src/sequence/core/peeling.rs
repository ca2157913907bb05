//! One worker's part in the rounds that find a core.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::Keys;

use super::builder::GraphBuilder;
use super::graph::{Graph, Views};
use super::totals::{ByView, Totals, VALUE_BYTES};
use crate::memory::{Charge, make_room};
use crate::runs::{Failure, Piece, RunFiles};
use crate::sequence::spec::Spec;

/// `column` is a place among those that the core counts.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::sequence) enum Message {
    /// To the owner of some values.
    Changes { column: usize, values: Keys, changes: Vec<ByView> },
    /// To every worker.
    Short { column: usize, values: Keys, views: Vec<u8> },
}

pub(in crate::sequence) struct Peeling {
    peers: usize,
    graph: Graph,
    totals: Vec<Totals>,
    charge: Charge,
}

impl Peeling {
    pub fn new(spec: &Spec, graph: GraphBuilder, peers: usize) -> Self {
        let totals = spec.core.iter().map(|&(_, threshold)| Totals::new(threshold)).collect();
        Self { peers, graph: graph.finish(), totals, charge: Charge::default() }
    }

    /// Takes all that a round has brought, which for the first is nothing. Returns the next messages with their workers.
    pub fn round(&mut self, messages: Vec<Message>) -> Vec<(usize, Message)> {
        let mut short = Vec::new();
        for message in messages {
            match message {
                Message::Changes { column, values, changes } => self.totals[column].add(&values, &changes),
                Message::Short { column, values, views } => short.push((column, values, views)),
            }
        }
        self.charge.set(self.totals.iter().map(|totals| totals.len() * VALUE_BYTES).sum());
        make_room();
        self.graph.drop_values(short);

        let mut sent = Vec::new();
        for (column, totals) in self.totals.iter_mut().enumerate() {
            let (values, views) = totals.take_short();
            if !values.is_empty() {
                sent.extend(std::iter::repeat_n(Message::Short { column, values, views }, self.peers).enumerate());
            }
            let (values, changes) = self.graph.take_changes(column);
            for (owner, own) in values.partition(self.peers, |_| true).into_iter().enumerate() {
                if !own.is_empty() {
                    let changes = own.iter().map(|&index| changes[index as usize]).collect();
                    sent.push((owner, Message::Changes { column, values: values.take(&own), changes }));
                }
            }
        }
        sent
    }

    /// Writes this worker's part of each column's values in the core.
    pub fn write_values(&self, spec: &Spec, files: &Rc<dyn RunFiles>) -> Result<Vec<Vec<Piece>>, Failure> {
        let write = |(totals, (column, _)): (&Totals, &(usize, u32))| {
            if spec.core_of_key.contains(column) { Ok(Vec::new()) } else { totals.write(files.clone()) }
        };
        self.totals.iter().zip(&spec.core).map(write).collect()
    }

    /// About how much memory the values take, which cannot go to disk.
    pub fn value_bytes(&self) -> u64 {
        (self.graph.value_bytes() + self.totals.iter().map(Totals::len).sum::<usize>() * VALUE_BYTES) as u64
    }

    /// Also returns how many of this worker's events the core has.
    pub fn into_views(self) -> (Views, u64) {
        self.graph.into_views()
    }
}
