//! Owners count an epoch's values, set them against the stored runs, and put forward those that have earned an id.

use std::cell::RefCell;
use std::rc::Rc;

use shardmill_kernels::PackedCounts;
use timely::dataflow::operators::generic::operator::empty;

use super::chunk::Chunk;
use super::divide::Nominees;
use super::earlier::EarlierIds;
use super::route::{Delivery, take};
use super::settle::{Outcome, Owner, Pending, Settled, settle};
use super::table::NULL_ID;
use super::usage::Usage;
use crate::epochs::join_behind;
use crate::keyed::buffers::Buffers;
use crate::keyed::counts::Counts;
use crate::keyed::spills::{Origins, in_parts, page_bytes};
use crate::runs::{Count, Order, Piece, Records, Run, Table, or_raise, probe};
use crate::{Batches, Epoch, Epochs, phases};

enum Made {
    Nominees(Nominees),
    Pending(Pending),
}

/// A vocabulary's restored entries sort before its changes, which are set against them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Restored,
    Changes,
}

pub(super) fn nominate<'scope, T: Epoch>(
    deliveries: Batches<'scope, T, Delivery>,
    owner: Rc<Owner>,
) -> (Batches<'scope, T, Nominees>, Batches<'scope, T, Pending>) {
    let buffers = Rc::new(RefCell::new(Buffers::<T, (u32, Kind), Counts>::default()));
    let shared = buffers.clone();
    let specs = owner.specs.clone();
    let counted = deliveries.with_epoch("Count", move |time, delivery, counted| {
        let key = match &delivery {
            Delivery::Update(entries) if entries.restored => (entries.vocabulary, Kind::Restored),
            Delivery::Update(entries) => (entries.vocabulary, Kind::Changes),
            Delivery::Batch { vocabulary, .. } => (*vocabulary, Kind::Changes),
        };
        let make = || Counts::new(&specs[key.0 as usize].name, Order::Hash);
        shared.borrow_mut().change(time, key, make, |buffer| count(buffer, delivery));
        counted.push(());
    });
    phases::begin("sort values");
    let nothing: Batches<'scope, T, ()> = empty(counted.scope());
    let made = join_behind(owner.gate.clone(), counted, nothing, "Nominate", move |time, _, _| {
        owner.gate.close();
        let owner = owner.clone();
        let made = buffers.borrow_mut().take(time).flat_map(move |(key, buffer)| work_off(&owner, key, buffer));
        std::iter::once(Made::Pending(Pending::Begun)).chain(made)
    });
    made.fork("SortNominees", |made, nominees, pending| match made {
        Made::Nominees(own) => nominees.push(own),
        Made::Pending(own) => pending.push(own),
    })
}

fn count(buffer: &mut Counts, delivery: Delivery) {
    match delivery {
        Delivery::Batch { asker, keys, counts, .. } => {
            let counts: Option<Vec<i64>> = counts.map(|counts| counts.into_iter().map(i64::from).collect());
            buffer.ask(asker, &keys, counts.as_deref());
        }
        Delivery::Update(mut entries) => {
            // Null's id is the same everywhere, so it is not stored.
            entries.ids.iter_mut().filter(|id| **id == NULL_ID).for_each(|id| *id = 0);
            buffer.add(&entries.keys, &entries.counts, &entries.ids);
        }
    }
}

fn work_off(owner: &Rc<Owner>, (vocabulary, kind): (u32, Kind), buffer: Counts) -> Box<dyn Iterator<Item = Made>> {
    let runs = owner.store.runs(Table::Vocabulary(vocabulary));
    let (chunks, replies) = buffer.merge();
    let own = owner.clone();
    let chunks = chunks.map(move |(changes, origins)| probed(&own, &runs, changes, origins));
    if kind == Kind::Restored {
        let outcomes = settle(owner.clone(), vocabulary, chunks, replies, true);
        return Box::new(outcomes.map(|outcome| Made::Pending(Pending::Settled(outcome))));
    }
    let owner = owner.clone();
    let earlier = EarlierIds::new(owner.store.clone(), &owner.store.earlier_ids(vocabulary), owner.places.clone());
    let mut rest = Some((earlier, replies));
    let mut chunks = (0..).zip(chunks);
    let steps = std::iter::from_fn(move || {
        let Some((number, mut chunk)) = chunks.next() else {
            let (earlier, replies) = rest.take()?;
            let unmatched = keep_ids(&owner, vocabulary, earlier.finish());
            return Some(
                unmatched.into_iter().chain([Pending::Replies(vocabulary, replies)]).map(Made::Pending).collect(),
            );
        };
        rest.as_mut()?.0.give_to(&mut chunk.changes);
        let mut made: Vec<Made> =
            nominees_of(&owner, vocabulary, number, &mut chunk).into_iter().map(Made::Nominees).collect();
        made.push(Made::Pending(Pending::Chunk(vocabulary, chunk.hold())));
        Some(made)
    });
    Box::new(steps.flatten())
}

/// Adds a run of values that have ids and no rows, if there are any.
fn keep_ids(owner: &Owner, vocabulary: u32, pieces: Vec<Piece>) -> Option<Pending> {
    if pieces.is_empty() {
        return None;
    }
    let table = Table::Vocabulary(vocabulary);
    let added = Run { commit: 0, pieces };
    owner.store.add(table, added.clone());
    let settled =
        Settled { vocabulary, is_restored: true, added, runs: owner.store.runs(table), usage: Usage::default() };
    Some(Pending::Settled(Outcome::Settled(settled)))
}

fn probed(owner: &Owner, runs: &[Run], changes: Records<Count>, origins: Origins) -> Chunk {
    let before = if runs.is_empty() { Vec::new() } else { or_raise(probe(&*owner.store, runs, &changes.keys)) };
    Chunk { changes, before, origins, nominated: Vec::new() }
}

/// Also notes them in the chunk.
fn nominees_of(owner: &Owner, vocabulary: u32, number: u32, chunk: &mut Chunk) -> Vec<Nominees> {
    let spec = &owner.specs[vocabulary as usize];
    let room = spec.capacity.saturating_sub(spec.assigned) as usize + owner.store.free_ids(vocabulary).len();
    let threshold = i64::try_from(spec.freq_threshold.max(1)).unwrap_or(i64::MAX);
    let keys = &chunk.changes.keys;
    let mut indices = Vec::with_capacity(keys.len());
    let mut counts = Vec::with_capacity(keys.len());
    for (index, change) in chunk.changes.records.iter().enumerate() {
        let before = chunk.before(index);
        let count = before.count + change.count;
        let has_id = before.id != 0 || change.id != 0 || keys.is_null(index);
        if room > 0 && !has_id && change.count != 0 && count >= threshold {
            indices.push(index as u32);
            counts.push(count as u64);
        }
    }
    let mut order = shardmill_kernels::rank(keys, &indices, &counts);
    order.truncate(room);
    chunk.nominated = take(&indices, &order);
    let mut counts = take(&counts, &order).into_iter();
    let pages = in_parts(keys, &chunk.nominated, 8 * keys.len(), page_bytes(), |_| counts.next().unwrap_or(0));
    let list = (owner.worker, number);
    let nominees = |(page, Records { keys, records }): (u32, Records<u64>)| {
        let counts = PackedCounts::new(records.iter().map(|&count| count as i64));
        Nominees { vocabulary, list, page, keys, counts }
    };
    (0..).zip(pages).map(nominees).collect()
}
