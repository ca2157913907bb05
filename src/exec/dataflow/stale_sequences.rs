//! Finds the rows of the sequences that have changed or gone, by the ids that each shard has stored.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use arrow_array::BooleanArray;
use arrow_buffer::BooleanBufferBuilder;
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result};
use shardmill_kernels::{Interner, Keys};
use shardmill_operators::sequence::ID_BYTES;
use shardmill_operators::{Deliver, Epochs};

use super::retract::{Place, Survivors};
use super::segments::{Packed, write_segment};
use super::{Flow, Wiring};
use crate::exec::job::messages::{Job, Owner, Task};
use crate::exec::job::origins;

/// Some rows of a shard, for the worker that writes it again.
#[derive(Clone, Serialize, Deserialize)]
struct Stale {
    worker: usize,
    place: Place,
    rows: Vec<u64>,
}

/// Gives each shard that has to be written again to its worker, and stores the ids that it keeps.
pub(super) fn survivors<'scope>(wiring: &mut Wiring<'scope>, gone: Flow<'scope, Keys>) -> Flow<'scope, Survivors> {
    let stale = wiring.step(gone, "FindStale", |context, ids: Keys, stale, reports| {
        if let Err(error) = find(&context.job(), &ids, stale) {
            reports.push(error.into());
        }
    });
    let marked = Rc::new(RefCell::new(BTreeMap::<Place, BooleanBufferBuilder>::new()));
    let marking = marked.clone();
    let stale = stale.deliver(|own| (own.worker as u64, size_of_val(&own.rows[..])));
    let arrived = wiring.step::<_, ()>(stale, "MarkStale", move |context, Stale { place, rows, .. }, _, _| {
        let mut marked = marking.borrow_mut();
        let stays = marked.entry(place).or_insert_with(|| all_stay(&context.job(), place));
        rows.into_iter().for_each(|row| stays.set_bit(row as usize, false));
    });
    let context = wiring.context.clone();
    let survivors = wiring.jobs.clone().join_epochs(arrived, "AwaitStale", move |_, _, _| {
        let job = context.job();
        let mut marked = marked.take();
        if job.converts {
            for (_, place) in shards_of(&job).filter(|(worker, _)| *worker == context.worker) {
                marked.entry(place).or_insert_with(|| all_stay(&job, place));
            }
        }
        marked.into_iter().map(|(place, mut stays)| Survivors { place, stays: stays.finish().into() })
    });
    let context = wiring.context.clone();
    let kept = survivors.clone().per_epoch("KeepIds", move |_, all| {
        let job = context.job();
        all.into_iter().flat_map(move |own| kept_ids(&job, own))
    });
    write_segment(wiring, "origins-kept".to_owned(), kept);
    survivors
}

/// Each with its worker.
fn shards_of(job: &Job) -> impl Iterator<Item = (usize, Place)> {
    job.tasks.iter().filter_map(|(worker, task)| match *task {
        Task::Filter { shard_set, shard } => Some((*worker, Place { shard_set, shard })),
        _ => None,
    })
}

fn all_stay(job: &Job, place: Place) -> BooleanBufferBuilder {
    let mut stays = BooleanBufferBuilder::new(0);
    stays.append_n(place.shard_in(job).rows as usize, true);
    stays
}

fn find(job: &Job, ids: &Keys, found: &mut Vec<Stale>) -> Result<()> {
    let mut gone = Interner::default();
    gone.intern(ids);
    for (worker, place) in shards_of(job) {
        let shard = place.shard_in(job);
        let mut rows = Vec::new();
        let mut count = 0;
        for ids in origins::read_ids(&job.root, shard) {
            let ids = ids?;
            let ranges = (0..ids.len() / ID_BYTES).map(|row| row * ID_BYTES..(row + 1) * ID_BYTES);
            let slots = gone.find(&Keys::from_ranges(&ids, ranges));
            rows.extend((count..).zip(&slots).filter(|(_, slot)| **slot != Interner::ABSENT).map(|(row, _)| row));
            count += slots.len() as u64;
        }
        if count != shard.rows {
            return Err(Error::internal("a shard has other rows than its stored ids say"));
        }
        found.extend((!rows.is_empty()).then_some(Stale { worker, place, rows }));
    }
    Ok(())
}

fn kept_ids(job: &Job, Survivors { place, stays }: Survivors) -> impl Iterator<Item = Result<Packed>> + use<> {
    let is_kept = stays.true_count() > 0;
    let mut first = 0;
    origins::read_ids(&job.root, place.shard_in(job)).take_while(move |_| is_kept).map(move |ids| {
        let ids = ids?;
        let (ids, _) = ids.as_chunks::<ID_BYTES>();
        let own: BooleanArray = stays.slice(first, ids.len());
        first += ids.len();
        let kept: Vec<[u8; ID_BYTES]> = own.values().set_indices().map(|row| ids[row]).collect();
        Ok(Packed { owner: Owner::Filtered(place.id()), bytes: kept.into_flattened() })
    })
}
