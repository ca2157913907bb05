//! The dataflow of a history: events and rows go to the owners of their keys, and features come back.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use shardmill_kernels::history::Spec;
use timely::dataflow::operators::Concatenate;
use timely::dataflow::operators::vec::Map;

use super::answers::{Features, Replies};
use super::batch::{EventBatch, Parcel, RowBatch};
use super::event::EventOrder;
use super::event_run::{EventWriter, OpenRun};
use super::gather::Gatherer;
use super::merge::Sources;
use super::pass::{Pass, Writers};
use super::rewrite::{rewrite, rewritten};
use super::sorter::{Sorter, Target};
use super::store::{Changes, HistoryStore, RunName, Stored};
use crate::runs::{Failure, Order, RunFiles, RunWriter, or_raise, share};
use crate::shuffle::bins::{self, Binned, Bins, Run};
use crate::{Batches, Deliver, Epoch, Epochs};

/// The features of one worker's batches in one epoch, in the order of the batches' names. Each batch's are put together
/// when they are taken. Until then they may be on disk.
pub struct Answers {
    spec: Arc<Spec>,
    /// Each batch with its number of rows.
    asked: std::vec::IntoIter<(u64, usize)>,
    replies: Peekable<Box<dyn Iterator<Item = (u64, Vec<Run>)>>>,
}

impl Iterator for Answers {
    type Item = Features;

    fn next(&mut self) -> Option<Features> {
        let (batch, rows) = self.asked.next()?;
        let replies = self.replies.next_if(|(own, _)| *own == batch).map(|(_, runs)| runs);
        Some(Features::of(&self.spec, batch, rows, &replies.unwrap_or_default()))
    }
}

/// The sorters of the epochs that are not complete.
type Sorters<T> = Rc<RefCell<BTreeMap<T, Sorter>>>;

/// Brings parcels to their workers' sorters. The stream has an item for each epoch that has brought this worker any.
fn collect<'scope, T: Epoch>(
    parcels: Batches<'scope, T, Parcel>,
    name: &str,
    new_sorter: impl Fn() -> Sorter + 'static,
) -> (Batches<'scope, T, Option<u64>>, Sorters<T>) {
    let sorters = Sorters::<T>::default();
    let filled = sorters.clone();
    let parcels = parcels.deliver(|parcel| (parcel.worker as u64, parcel.entries.len()));
    let begun = parcels.with_epoch(name, move |time, parcel, begun| {
        let mut sorters = filled.borrow_mut();
        let sorter = sorters.entry(time.clone()).or_insert_with(|| {
            begun.push(None);
            new_sorter()
        });
        or_raise(sorter.push(parcel));
    });
    (begun, sorters)
}

/// Adds each epoch's events to a store, and gives its rows their features.
///
/// A worker takes part in an epoch if it has an item of `removed`, or owns a key of it. Such an item names a source whose
/// events leave, or none.
pub fn with_store<'scope, T: Epoch>(
    rows: Batches<'scope, T, RowBatch>,
    events: Batches<'scope, T, EventBatch>,
    removed: Batches<'scope, T, Option<u64>>,
    spec: Arc<Spec>,
    store: Rc<dyn HistoryStore>,
) -> (Batches<'scope, T, Answers>, Batches<'scope, T, Changes>) {
    let scope = rows.scope();
    let worker = scope.index();
    let peers = scope.peers();
    let (questions, asked) = rows.fork("DivideRows", move |rows: RowBatch, questions, asked| {
        questions.extend(rows.divide(worker, peers));
        asked.push((rows.batch, rows.keys.len()));
    });
    let (has_rows, row_sorters) =
        collect(questions, "SortRows", || Sorter::new(EventOrder::of_rows(), Target::temporary()));

    let owner = Rc::new(Owner { spec: spec.clone(), store, hashes: share(worker, peers) });
    let own_spec = spec.clone();
    let events = events.flat_map(move |events| events.divide(&own_spec, peers));
    let sorting = owner.clone();
    let (has_events, event_sorters) = collect(events, "SortEvents", move || sorting.event_sorter());

    let steps = scope.concatenate([has_rows, has_events, removed]).per_epoch("SweepKeys", move |time, removed| {
        let [asked, events] = [&row_sorters, &event_sorters].map(|sorters| sorters.borrow_mut().remove(time));
        let mut work = Some(or_raise(owner.begin(asked, events, removed.into_iter().flatten().collect())));
        let owner = owner.clone();
        let mut replies = Replies::default();
        std::iter::from_fn(move || {
            let has_more = or_raise(work.as_mut()?.pass.step(&mut replies));
            let sent = if replies.is_full() || !has_more { replies.take() } else { Vec::new() };
            Some((sent, work.take_if(|_| !has_more).map(|work| or_raise(owner.finish(work)))))
        })
    });
    let (replies, changes) = steps.fork("SortReplies", |(own, done): (Vec<Binned<u64>>, _), replies, changes| {
        replies.extend(own);
        changes.extend(done);
    });
    let answers = asked.join_epochs(bins::collect(replies), "AwaitFeatures", move |_, mut asked, replies| {
        asked.sort_unstable();
        let replies: Box<dyn Iterator<Item = _>> = Box::new(replies.into_iter().flat_map(Bins::drain));
        std::iter::once(Answers { spec: spec.clone(), asked: asked.into_iter(), replies: replies.peekable() })
    });
    (answers, changes)
}

/// A worker, as the owner of some keys.
struct Owner {
    spec: Arc<Spec>,
    store: Rc<dyn HistoryStore>,
    hashes: RangeInclusive<u32>,
}

/// An epoch that is under way.
struct Work {
    pass: Pass,
    new_events: Vec<(RunName, OpenRun)>,
    row_file: Rc<dyn RunFiles>,
}

impl Owner {
    fn event_sorter(&self) -> Sorter {
        let order = EventOrder { columns: self.spec.order, places: self.store.places() };
        Sorter::new(order, Target::Store(self.store.clone()))
    }

    fn begin(&self, asked: Option<Sorter>, events: Option<Sorter>, removed: Vec<u64>) -> Result<Work, Failure> {
        let asked = asked.map_or(Ok(Vec::new()), Sorter::finish)?;
        let new_events = events.map_or(Ok(Vec::new()), Sorter::finish)?;
        let unnamed = |runs: &[(RunName, OpenRun)]| runs.iter().map(|(_, run)| run.clone()).collect();
        let gatherer = Gatherer::new(self.store.stored(removed), unnamed(&asked), unnamed(&new_events));
        let row_file = self.store.create();
        let writers = Writers {
            rows: EventWriter::new(row_file.clone()),
            tails: RunWriter::new(self.store.tail_files(), Order::Hash),
            stale: BTreeMap::new(),
        };
        let pass = Pass::new(self.spec.clone(), gatherer, self.hashes.clone(), Some(writers));
        Ok(Work { pass, new_events, row_file })
    }

    fn finish(&self, Work { pass, new_events, row_file }: Work) -> Result<Changes, Failure> {
        let (stored, writers) = pass.finish();
        let mut changes = self.rewrite_runs(&stored)?;
        changes.events.extend(new_events);
        if let Some(Writers { rows, tails, stale }) = writers {
            let rows = OpenRun { about: Arc::new(rows.finish()?), files: self.store.close(row_file) };
            if !rows.about.sources.is_empty() {
                changes.rows.push((RunName { is_new: true, slice: 0, turn: 0 }, rows));
            }
            changes.tails = tails.finish()?;
            changes.stale = stale;
        }
        self.store.finish(&stored, &changes);
        Ok(changes)
    }

    fn rewrite_runs(&self, stored: &Stored) -> Result<Changes, Failure> {
        let rewrite_all = |runs: &[OpenRun], groups: &[Vec<usize>], sources: Sources, mut sorter: Sorter| {
            for (slice, group) in (0..).zip(groups) {
                rewrite(group.iter().map(|&index| &runs[index]), &self.hashes, &sources, slice, &mut sorter)?;
            }
            rewritten(sorter).map(Vec::from_iter)
        };
        let staying = Sources::AllBut(stored.removed.clone());
        let row_sorter = Sorter::new(EventOrder::of_rows(), Target::Store(self.store.clone()));
        Ok(Changes {
            events: rewrite_all(&stored.events, &stored.rewritten_events, staying, self.event_sorter())?,
            rows: rewrite_all(&stored.rows, &stored.rewritten_rows, Sources::All, row_sorter)?,
            ..Changes::default()
        })
    }
}
