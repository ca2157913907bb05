//! Sums summaries of numbers over all workers.

use std::collections::BTreeMap;

use shardmill_kernels::Moments;
use timely::dataflow::operators::vec::Broadcast;

use crate::{Batches, Epoch, Epochs};

/// Exact totals.
pub trait TotalMoments<'scope, T: Epoch> {
    /// Gives every worker each epoch's total for each index.
    fn total_moments(self) -> Batches<'scope, T, (u32, Moments)>;
}

impl<'scope, T: Epoch> TotalMoments<'scope, T> for Batches<'scope, T, (u32, Moments)> {
    fn total_moments(self) -> Self {
        let sum = |_: &T, parts: Vec<(u32, Moments)>| {
            let mut totals = BTreeMap::<u32, Moments>::new();
            parts.iter().for_each(|(index, part)| totals.entry(*index).or_default().merge(part));
            totals.into_iter()
        };
        self.per_epoch("SumMoments", sum).broadcast().per_epoch("TotalMoments", sum)
    }
}
