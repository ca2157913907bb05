//! Collects an epoch's rows by bin, and gives the bins back in order.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::{Rc, Weak};

use arrow_array::ArrayRef;
use serde::{Deserialize, Serialize};
use timely::ExchangeData;

use super::carried::Columns;
use crate::memory::{self, Charge, Place, Scratch, pace};
use crate::{Batches, Deliver, Epoch, Epochs};

/// Rows for some of one worker's bins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Binned<K> {
    pub worker: usize,
    /// Which rows go to which bin.
    pub runs: Vec<(K, Range<usize>)>,
    pub columns: Columns,
}

/// Some rows of some columns.
pub(crate) type Run = (Rc<Columns>, Range<usize>);

/// One epoch's bins. It is complete when that epoch is.
pub(crate) struct Bins<K>(Rc<RefCell<Contents<K>>>);

struct Contents<K> {
    in_memory: BTreeMap<K, Vec<Run>>,
    charge: Charge,
    /// The next record of each spill, by its bin.
    on_disk: BTreeMap<K, Vec<Place>>,
    scratch: Option<Rc<Scratch>>,
}

impl<K> Default for Contents<K> {
    fn default() -> Self {
        Self { in_memory: BTreeMap::new(), charge: Charge::default(), on_disk: BTreeMap::new(), scratch: None }
    }
}

/// What one spill has of one bin. It says where its next bin is, so a spill needs no index in memory.
#[derive(Serialize, Deserialize)]
struct Record<K> {
    runs: Vec<Columns>,
    next: Option<(K, Place)>,
}

impl<K: ExchangeData + Ord> Contents<K> {
    fn spill(&mut self) {
        let scratch = self.scratch.get_or_insert_with(Scratch::open);
        let mut next = None;
        let size = std::mem::take(&mut self.charge).bytes() / self.in_memory.len().max(1);
        while let Some((bin, runs)) = self.in_memory.pop_last() {
            next = Some((bin, scratch.put(&Record { runs: joined(&runs), next }, size)));
        }
        next.into_iter().for_each(|(bin, place)| self.on_disk.entry(bin).or_default().push(place));
    }

    fn next_bin(&mut self) -> Option<(K, Vec<Run>)> {
        let Some(scratch) = &self.scratch else { return self.in_memory.pop_first() };
        let (bin, places) = self.on_disk.pop_first()?;
        let mut all = Vec::new();
        for Record { runs, next } in places.into_iter().map(|place| scratch.take(place)) {
            for columns in runs {
                let rows = 0..columns[0].len();
                all.push((Rc::new(columns), rows));
            }
            next.into_iter().for_each(|(bin, place)| self.on_disk.entry(bin).or_default().push(place));
        }
        self.on_disk.values().take(1).flatten().for_each(|&place| scratch.expect(place));
        Some((bin, all))
    }
}

/// As one run, unless together they outgrow a column's type.
fn joined(runs: &[Run]) -> Vec<Columns> {
    let cut = |(columns, rows): &Run, column: usize| columns.widened(column, rows);
    let whole = (0..runs[0].0.len()).map(|column| {
        let parts: Vec<ArrayRef> = runs.iter().map(|run| cut(run, column)).collect();
        arrow_select::concat::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    });
    match whole.collect::<Result<Vec<_>, _>>() {
        Ok(whole) => vec![whole.into()],
        Err(_) => {
            runs.iter().map(|run| Vec::from_iter((0..run.0.len()).map(|column| cut(run, column))).into()).collect()
        }
    }
}

impl<K: ExchangeData + Ord> Bins<K> {
    /// The runs of a bin come in no particular order.
    pub fn drain(self) -> impl Iterator<Item = (K, Vec<Run>)> {
        let mut contents = self.0.take();
        if contents.scratch.is_some() {
            contents.spill();
        }
        std::iter::from_fn(move || contents.next_bin().inspect(|_| pace::end_turn()))
    }
}

/// Brings the rows to their workers. Gives one item for each epoch that brings this worker any.
pub(crate) fn collect<T: Epoch, K: ExchangeData + Ord>(rows: Batches<'_, T, Binned<K>>) -> Batches<'_, T, Bins<K>> {
    let mut open = BTreeMap::<T, Weak<_>>::new();
    let rows = rows.deliver(|rows| (rows.worker as u64, rows.columns.bytes()));
    rows.with_epoch("CollectBins", move |time, Binned { runs, columns, .. }, begun| {
        let bins = open.get(time).and_then(Weak::upgrade).unwrap_or_else(|| {
            let bins = Rc::<RefCell<Contents<K>>>::default();
            open.retain(|_, bins| bins.strong_count() > 0);
            open.insert(time.clone(), Rc::downgrade(&bins));
            begun.push(Bins(bins.clone()));
            bins
        });
        let columns = Rc::new(columns);
        let mut bins = bins.borrow_mut();
        bins.charge.add(columns.bytes() + 2 * runs.len() * size_of::<Run>());
        runs.into_iter().for_each(|(bin, rows)| bins.in_memory.entry(bin).or_default().push((columns.clone(), rows)));
        if memory::is_full() && bins.charge.bytes() >= memory::least_spill() {
            bins.spill();
        }
        memory::make_room();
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
    let mut shares = Vec::new();
    let mut end = 0;
    for turn in 0..peers {
        let start = end;
        let mut runs = Vec::new();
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
