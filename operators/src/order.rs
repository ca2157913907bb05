//! Brings the parts of a whole to one worker, first to last.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use timely::ExchangeData;
use timely::dataflow::operators::Exchange;

use crate::{Batches, Epoch, Epochs};

/// One of the numbered parts of something, such as a row group of a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part<W, D> {
    /// What it is a part of.
    pub whole: W,
    /// Its place, from 0.
    pub index: u64,
    /// How many parts there are.
    pub of: u64,
    /// What it holds.
    pub data: D,
}

impl<W, D> Part<W, D> {
    /// Whether no part follows.
    pub fn is_last(&self) -> bool {
        self.index + 1 == self.of
    }
}

/// Ordering, so that many workers can encode a file which one of them writes.
pub trait InOrder<'scope, T: Epoch, W, D> {
    /// Sends the parts of each whole to the worker that `route` picks, which passes them on in order as soon as it can.
    fn in_order(self, route: impl Fn(&W) -> u64 + 'static) -> Batches<'scope, T, Part<W, D>>;
}

impl<'scope, T, W, D> InOrder<'scope, T, W, D> for Batches<'scope, T, Part<W, D>>
where
    T: Epoch,
    W: ExchangeData + Ord + Clone,
    D: ExchangeData + Clone,
{
    fn in_order(self, route: impl Fn(&W) -> u64 + 'static) -> Self {
        let mut open = BTreeMap::<(T, W), (u64, BTreeMap<u64, Part<W, D>>)>::new();
        self.exchange(move |part| route(&part.whole)).with_epoch("InOrder", move |time, part, ordered| {
            let (key, of) = ((time.clone(), part.whole.clone()), part.of);
            let (next, early) = open.entry(key.clone()).or_default();
            early.insert(part.index, part);
            while let Some(part) = early.remove(next) {
                ordered.push(part);
                *next += 1;
            }
            if *next == of {
                open.remove(&key);
            }
        })
    }
}
