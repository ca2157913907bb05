//! The dataflow of sequences: events go to the owners of their keys, which store them, find the core, and cut them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::Keys;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::block::{BLOCK_BYTES, BlockWriter};
use super::core::{GraphBuilder, Peeling, Views};
use super::cutter::Cutter;
use super::events::EventOrder;
use super::merge::Merge;
use super::rows::SequenceRows;
use super::sorter::{EventBatch, SortedEvents, Sorter};
use super::sources::{AFTER, Sources};
use super::spec::Spec;
use crate::memory::{pace, room_for_tables, room_of_process};
use crate::rounds::in_rounds;
use crate::runs::{Failure, Piece, Run, RunFiles, or_raise, share};
use crate::{Batches, Deliver, Epoch, Epochs};

/// The ids of the sequences that have gone are given out in lists of at least so many, and else of a share of the room.
const LEAST_GONE: usize = 1 << 16;
/// A sequence is copied several times on its way to a shard, so it may take only this share of the process's room.
const LONGEST_SHARE: usize = 2;
const LEAST_LONGEST: usize = 16 << 20;
/// The hashes of so many new keys are kept, to pass over the blocks that have none of them.
const MOST_NEW_KEYS: usize = 1 << 16;

/// What an epoch starts from.
pub struct Orders {
    /// The stored events. A source has all its events in one run.
    pub runs: Vec<Run>,
    /// The groups of those that each become one run, with only the events of this epoch's view.
    pub rewritten: Vec<Vec<usize>>,
    /// Those of the stored events and of the new ones.
    pub sources: Sources,
    /// Whether the two views differ only in the new events.
    pub only_adds: bool,
    /// Whether rows are wanted, and not only the stored events and the core.
    pub gives_rows: bool,
}

/// One worker's way to the stored events.
pub trait SequenceStore {
    /// That of the epoch under way.
    fn spec(&self) -> Arc<Spec>;

    /// `None` if the epoch leaves all as it is.
    fn orders(&self) -> Option<Orders>;

    /// What the runs are read through, the new ones too.
    fn files(&self) -> Rc<dyn RunFiles>;

    /// One new file.
    fn create(&self) -> Rc<dyn RunFiles>;
}

/// What some workers have stored in an epoch.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Written {
    /// The run of the new events.
    pub new: Vec<Piece>,
    /// How many of those each source has.
    pub counts: BTreeMap<u64, u64>,
    /// A run for each rewritten group.
    pub rewritten: Vec<Vec<Piece>>,
    /// A run for each column that the core counts.
    pub core_values: Vec<Vec<Piece>>,
    /// How many events the core has, if the spec has one.
    pub in_core: Option<u64>,
    /// About how much memory the values that it counts have taken.
    pub core_bytes: u64,
}

/// How an epoch's rows differ from the last one's.
pub enum Change {
    /// New rows. Each worker gives its own in an order that only the events decide, and so do all workers in turn.
    Rows(SequenceRows),
    /// The ids of some sequences whose earlier rows no longer hold.
    Gone(Keys),
    /// The key of a sequence that is too long for the memory. The epoch gives nothing after it.
    TooLong(Keys),
}

/// One worker's epoch, once its events are stored.
struct Work {
    spec: Arc<Spec>,
    order: EventOrder,
    hashes: RangeInclusive<u32>,
    files: Rc<dyn RunFiles>,
    /// The pieces that the passes read.
    runs: Vec<Vec<Piece>>,
    gives_rows: bool,
}

impl Work {
    fn merge(&self, runs: Vec<Vec<Piece>>) -> Merge {
        let runs = runs.into_iter().map(|pieces| (pieces, self.files.clone())).collect();
        Merge::new(runs, self.hashes.clone(), self.spec.clone(), self.order.clone())
    }
}

/// Adds each epoch's events to a store, and says which rows that changes. Every worker has one item of `epochs` in each.
pub fn sequences<'scope, T: Epoch>(
    events: Batches<'scope, T, EventBatch>,
    epochs: Batches<'scope, T, ()>,
    store: Rc<dyn SequenceStore>,
) -> (Batches<'scope, T, Change>, Batches<'scope, T, Written>) {
    let (work, stored) = store_events(events, epochs, store.clone());
    let (work, core) = find_core(work, store);
    let changes = work.per_epoch("CutSequences", |_, work| {
        work.into_iter().filter(|(work, _)| work.gives_rows).flat_map(|(work, views)| cut(work, views)).flatten()
    });
    (changes.flat_map(|change| change), stored.concat(core))
}

/// Calls `step` until it gives a result, and yields after each call so that the worker can do other things.
fn stepwise<R>(mut step: impl FnMut() -> Result<Option<R>, Failure>) -> impl Iterator<Item = Option<R>> {
    let mut is_done = false;
    std::iter::from_fn(move || {
        let result = (!is_done).then(|| or_raise(step()))?;
        is_done = result.is_some();
        Some(result)
    })
}

fn store_events<'scope, T: Epoch>(
    events: Batches<'scope, T, EventBatch>,
    epochs: Batches<'scope, T, ()>,
    store: Rc<dyn SequenceStore>,
) -> (Batches<'scope, T, Work>, Batches<'scope, T, Written>) {
    let peers = events.scope().peers();
    let hashes = share(events.scope().index(), peers);
    let sorters = Rc::new(RefCell::new(BTreeMap::<T, Sorter>::new()));
    let filled = sorters.clone();
    let own_store = store.clone();
    let parcels = events.flat_map(move |events| or_raise(events.divide(peers)));
    let parcels = parcels.deliver(|parcel| (parcel.worker as u64, parcel.bytes()));
    let sorted = parcels.with_epoch::<()>("SortEvents", move |time, parcel, _| {
        let mut sorters = filled.borrow_mut();
        or_raise(sorters.entry(time.clone()).or_insert_with(|| Sorter::new(own_store.spec())).push(parcel));
    });
    let stored = epochs.join_epochs(sorted, "StoreEvents", move |time, _, _| {
        let sorter = sorters.borrow_mut().remove(time).unwrap_or_else(|| Sorter::new(store.spec()));
        let storing = store.orders().map(|orders| or_raise(Storing::new(store.clone(), orders, sorter, &hashes)));
        storing.into_iter().flat_map(|storing| {
            let mut storing = Some(storing);
            stepwise(move || {
                let is_done = storing.as_mut().map_or(Ok(true), Storing::step)?;
                Ok(storing.take_if(|_| is_done).map(Storing::finish))
            })
        })
    });
    stored.fork("SortStored", |done, work, written| {
        if let Some((own_work, own_written)) = done {
            work.push(own_work);
            written.push(own_written);
        }
    })
}

/// Writes the run of the new events, and then the runs that are written again.
struct Storing {
    store: Rc<dyn SequenceStore>,
    work: Work,
    written: Written,
    /// The groups that have yet to be rewritten.
    groups: std::vec::IntoIter<Vec<usize>>,
    events: SortedEvents,
    writer: BlockWriter,
    runs: Vec<Vec<Piece>>,
    /// The hashes of the new keys, as long as they are few and nothing else can change a sequence.
    changed: Option<Vec<u32>>,
}

impl Storing {
    fn new(
        store: Rc<dyn SequenceStore>,
        orders: Orders,
        mut sorter: Sorter,
        hashes: &RangeInclusive<u32>,
    ) -> Result<Self, Failure> {
        let spec = store.spec();
        let work = Work {
            order: EventOrder { columns: spec.order.clone(), sources: Rc::new(orders.sources) },
            hashes: hashes.clone(),
            files: store.files(),
            runs: orders.runs.iter().map(|run| run.pieces_at(hashes).to_vec()).collect(),
            gives_rows: orders.gives_rows,
            spec,
        };
        Ok(Self {
            written: Written { counts: std::mem::take(&mut sorter.counts), ..Written::default() },
            groups: orders.rewritten.into_iter(),
            events: sorter.finish()?,
            writer: BlockWriter::new(store.create(), BLOCK_BYTES),
            runs: Vec::new(),
            changed: (orders.only_adds && !work.spec.has_core()).then(Vec::new),
            work,
            store,
        })
    }

    /// Returns whether all is written.
    fn step(&mut self) -> Result<bool, Failure> {
        if let Some(sorted) = self.events.next().transpose()? {
            if let Some(hashes) = self.changed.as_mut().filter(|_| self.runs.is_empty()) {
                hashes.extend((0..sorted.keys.len()).map(|key| sorted.keys.stable_hash(key)));
            }
            self.changed.take_if(|hashes| hashes.len() > MOST_NEW_KEYS);
            return self.writer.push(sorted).map(|()| false);
        }
        let next_writer = BlockWriter::new(self.store.create(), BLOCK_BYTES);
        self.runs.push(std::mem::replace(&mut self.writer, next_writer).finish()?);
        let Some(group) = self.groups.next() else { return Ok(true) };
        let merge = self.work.merge(group.into_iter().map(|run| self.work.runs[run].clone()).collect());
        let order = self.work.order.clone();
        self.events = Box::new(merge.filter_map(move |grouped| {
            let stays = |source| order.sources.views_of(source) & AFTER != 0;
            grouped.and_then(|grouped| grouped.sorted(&order, stays)).transpose()
        }));
        Ok(false)
    }

    fn finish(mut self) -> (Work, Written) {
        if let Some(hashes) = &self.changed {
            let has_new_key = |piece: &Piece| {
                hashes.get(hashes.partition_point(|&hash| hash < piece.first)).is_some_and(|&hash| hash <= piece.last)
            };
            self.work.runs.iter_mut().for_each(|pieces| pieces.retain(has_new_key));
        }
        let new = self.runs.remove(0);
        self.work.runs.push(new.clone());
        (self.work, Written { new, rewritten: self.runs, ..self.written })
    }
}

/// An epoch, with the views that have each event if a core decides that.
type Peeled = (Work, Option<Views>);

fn find_core<'scope, T: Epoch>(
    work: Batches<'scope, T, Work>,
    store: Rc<dyn SequenceStore>,
) -> (Batches<'scope, T, Peeled>, Batches<'scope, T, Written>) {
    let peers = work.scope().peers();
    let peelings = Rc::new(RefCell::new(BTreeMap::<T, Peeling>::new()));
    let begun = peelings.clone();
    let built = work.per_epoch("BuildGraph", move |time, work| {
        let time = time.clone();
        let begun = begun.clone();
        let mut work = work.into_iter().next();
        let counted = work.as_ref().filter(|work| work.spec.has_core());
        let mut building = counted.map(|work| (work.merge(work.runs.clone()), GraphBuilder::new(work.spec.clone())));
        stepwise(move || {
            if let Some(((merge, graph), work)) = building.as_mut().zip(work.as_ref())
                && let Some(batch) = merge.next()
            {
                graph.push(&batch?, &work.order.sources)?;
                return Ok(None);
            }
            let mut messages = Vec::new();
            if let Some(((_, graph), work)) = building.take().zip(work.as_ref()) {
                let mut peeling = Peeling::new(&work.spec, graph, peers);
                messages = peeling.round(Vec::new());
                begun.borrow_mut().insert(time.clone(), peeling);
            }
            Ok(Some((work.take(), messages)))
        })
    });
    let (work, messages) = built.fork("SortGraphs", |built, work, messages| {
        if let Some((own_work, own_messages)) = built {
            work.extend(own_work);
            messages.extend(own_messages);
        }
    });
    let under_way = peelings.clone();
    let settled = in_rounds(messages, "PeelCore", move |time, messages| {
        under_way.borrow_mut().get_mut(time).map(|peeling| peeling.round(messages)).unwrap_or_default()
    });
    let peeled = work.join_epochs(settled, "FinishCore", move |time, work, _| {
        let mut written = Written::default();
        let views = peelings.borrow_mut().remove(time).map(|peeling| {
            written.core_values = or_raise(peeling.write_values(&store.spec(), &store.create()));
            written.core_bytes = peeling.value_bytes();
            let (views, in_core) = peeling.into_views();
            written.in_core = Some(in_core);
            views
        });
        work.into_iter().next().map(|work| ((work, views), written)).into_iter()
    });
    peeled.fork("SortCores", |(own, own_written), peeled, written| {
        peeled.push(own);
        written.push(own_written);
    })
}

type Changes = Box<dyn Iterator<Item = Option<Change>>>;

/// The changes of one batch of events after another. Each has at least one item, so that the worker gets a turn.
fn cut(work: Work, mut views: Option<Views>) -> impl Iterator<Item = Changes> {
    let most_gone = LEAST_GONE.max(room_for_tables() / 256);
    let longest = LEAST_LONGEST.max(room_of_process() / LONGEST_SHARE);
    let mut merge = Some(work.merge(work.runs.clone()));
    let mut cutter = Cutter::new(work.spec.clone(), work.order.clone());
    std::iter::from_fn(move || -> Option<Changes> {
        let new = match merge.as_mut()?.next().map(or_raise) {
            Some(batch) => {
                let own = match &mut views {
                    Some(views) => views.take(batch.indices.len()),
                    None => batch.views(&work.order.sources),
                };
                or_raise(cutter.push(batch, &own, false))
            }
            None => {
                merge = None;
                or_raise(cutter.finish())
            }
        };
        let (key, bytes) = cutter.unfinished();
        if bytes > longest {
            merge = None;
            return Some(Box::new(std::iter::once(Some(Change::TooLong([Some(key)].into_iter().collect())))));
        }
        let is_due = cutter.gone.len() >= most_gone || (merge.is_none() && !cutter.gone.is_empty());
        let gone = is_due.then(|| Change::Gone(std::mem::take(&mut cutter.gone)));
        let is_large = new.ranges.last().is_some_and(|last| last.end > BLOCK_BYTES);
        let rows = new.into_rows(work.spec.clone()).map(move |rows| {
            if is_large {
                pace::end_turn();
            }
            Some(Change::Rows(or_raise(rows)))
        });
        Some(Box::new(rows.chain([gone])))
    })
}
