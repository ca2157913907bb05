//! Collects an epoch's rows by bin, and gives the bins back in order.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::{Rc, Weak};

use arrow_array::ArrayRef;
use serde::{Deserialize, Serialize};
use timely::ExchangeData;

use crate::{Batches, Epoch, Epochs};

/// Rows for some of one worker's bins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Binned<K> {
    pub worker: usize,
    /// Which rows go to which bin.
    pub runs: Vec<(K, Range<usize>)>,
    #[serde(with = "crate::wire")]
    pub columns: Vec<ArrayRef>,
}

/// Some rows of some columns.
pub(crate) type Run = (Rc<[ArrayRef]>, Range<usize>);

/// It is complete when its epoch is.
#[derive(Clone)]
pub(crate) struct Bins<K>(Rc<RefCell<BTreeMap<K, Vec<Run>>>>);

impl<K: Ord> Bins<K> {
    /// The runs of a bin come in no particular order.
    pub fn drain(self) -> impl Iterator<Item = (K, Vec<Run>)> {
        self.0.take().into_iter()
    }
}

/// Gives one item for each epoch that brings this worker rows.
pub(crate) fn collect<T: Epoch, K: ExchangeData + Ord + Clone>(
    rows: Batches<'_, T, Binned<K>>,
) -> Batches<'_, T, Bins<K>> {
    let mut open = BTreeMap::<T, Weak<_>>::new();
    rows.with_epoch("CollectBins", move |time, Binned { runs, columns, .. }, begun| {
        let bins = open.get(time).and_then(Weak::upgrade).map(Bins).unwrap_or_else(|| {
            let bins = Bins(Rc::default());
            open.retain(|_, bins| bins.strong_count() > 0);
            open.insert(time.clone(), Rc::downgrade(&bins.0));
            begun.push(bins.clone());
            bins
        });
        let (columns, mut bins) = (Rc::<[ArrayRef]>::from(columns), bins.0.borrow_mut());
        runs.into_iter().for_each(|(bin, rows)| bins.entry(bin).or_default().push((columns.clone(), rows)));
    })
}

/// The rows of a batch that one worker gets.
pub(crate) struct Share {
    pub worker: usize,
    pub rows: Range<usize>,
    /// Counted from the first of `rows`.
    pub runs: Vec<(usize, Range<usize>)>,
}

/// Sorts rows by worker and then by bin, with the bins dealt in turn from `first_worker` on. Returns their order too.
pub(crate) fn deal(targets: &[usize], bins: usize, first_worker: usize, peers: usize) -> (Vec<u32>, Vec<Share>) {
    let mut next = vec![0; bins];
    targets.iter().for_each(|&bin| next[bin] += 1);
    let (mut shares, mut end) = (Vec::new(), 0);
    for turn in 0..peers {
        let (start, mut runs) = (end, Vec::new());
        for bin in (turn..bins).step_by(peers) {
            let count = std::mem::replace(&mut next[bin], end);
            runs.extend((count > 0).then_some((bin, end - start..end - start + count)));
            end += count;
        }
        shares.extend((end > start).then_some(Share { worker: (first_worker + turn) % peers, rows: start..end, runs }));
    }
    let mut order = vec![0; end];
    for (row, &bin) in targets.iter().enumerate() {
        order[next[bin]] = row as u32;
        next[bin] += 1;
    }
    (order, shares)
}
