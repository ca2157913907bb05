//! Writes a shard again without its retracted rows, in the same order.

use std::ops::Range;
use std::rc::Rc;

use arrow_array::BooleanArray;
use arrow_buffer::BooleanBufferBuilder;
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_operators::pacing::one_at_a_time;
use shardmill_operators::{Epochs, Part};

use super::context::Context;
use super::write::RowGroup;
use super::{Flow, Wiring};
use crate::exec::job::messages::{Job, Report, ShardId, Target, Task};
use crate::exec::job::origins;
use crate::model::shard_set::{Shard, ShardFile, ShardSet};
use crate::published::verify::check_shard;
use crate::sink::damaged_shard;
use crate::source::Found;

type Items = Box<dyn Iterator<Item = Result<RowGroup, Report>>>;

/// An error of kind `Input` is here about a shard, and must not be taken for one about an input.
fn failure(job: &Job, error: Error) -> Report {
    if job.converts && error.kind() == ErrorKind::Input && error.column().is_some() {
        let error =
            error.with_kind(ErrorKind::Output).within("the shards cannot take the wider type that a new file needs");
        return error.with_remedy("write that file with the dataset's type").into();
    }
    damaged_shard(error).into()
}

fn failed(job: &Job, error: Error) -> Items {
    Box::new(std::iter::once(Err(failure(job, error))))
}

/// That of a shard in the state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place {
    pub shard_set: usize,
    pub shard: usize,
}

impl Place {
    pub fn id(self) -> ShardId {
        ShardId::Filtered { shard_set: self.shard_set, shard: self.shard }
    }

    pub fn shard_in(self, job: &Job) -> &Shard {
        &job.thinned[&self.shard_set].shards[self.shard]
    }
}

/// Which rows of a shard stay.
#[derive(Clone)]
pub(super) struct Survivors {
    pub place: Place,
    pub stays: BooleanArray,
}

/// Those of this worker's shards, when some files leave.
pub(super) fn survivors_by_file<'scope>(wiring: &mut Wiring<'scope>) -> Flow<'scope, Survivors> {
    let context = wiring.context.clone();
    let found = wiring.jobs.clone().per_epoch("FindSurvivors", move |_, _| {
        let job = context.job();
        let own_worker = context.worker;
        (0..job.tasks.len()).filter_map(move |task| match job.tasks[task] {
            (worker, Task::Filter { shard_set, shard }) if worker == own_worker => {
                let place = Place { shard_set, shard };
                let stays = survivors(&job, &job.thinned[&shard_set], place.shard_in(&job));
                Some(stays.map(|stays| Survivors { place, stays }).map_err(|error| failure(&job, error)))
            }
            _ => None,
        })
    });
    wiring.step(found, "SortSurvivors", |_, found, survivors, reports| match found {
        Ok(own) => survivors.push(own),
        Err(report) => reports.push(report),
    })
}

pub(super) fn retract<'scope>(wiring: &mut Wiring<'scope>, survivors: Flow<'scope, Survivors>) {
    let context = wiring.context.clone();
    let filtered = one_at_a_time(survivors, "Retract", move |survivors| filter(&context, survivors));
    let row_groups = wiring.step(filtered, "Retracted", |_, item, row_groups, reports| match item {
        Ok(row_group) => row_groups.push(row_group),
        Err(report) => reports.push(report),
    });
    wiring.row_groups.push(row_groups);
}

fn filter(context: &Rc<Context>, Survivors { place, stays }: Survivors) -> Items {
    let context = context.clone();
    let job = context.job();
    if stays.true_count() == 0 {
        return Box::new(std::iter::once(Err(Report::Emptied { shard: place.id() })));
    }
    if stays.false_count() == 0 && !job.converts {
        return Box::new(std::iter::empty());
    }
    Box::new(place.shard_in(&job).files.clone().into_iter().flat_map(move |file| {
        filter_file(&context, place.id(), &file, stays.clone()).unwrap_or_else(|error| failed(&job, error))
    }))
}

/// A part at a time, since a shard may have billions of rows.
fn survivors(job: &Job, shard_set: &ShardSet, shard: &Shard) -> Result<BooleanArray> {
    const ROWS_AT_ONCE: u64 = 1 << 18;
    let mut stays = BooleanBufferBuilder::new(shard.rows as usize);
    let Range { start, end } = shard.positions.clone();
    if shard.origins.is_empty() {
        for first in (start..end).step_by(ROWS_AT_ONCE as usize) {
            stays.append_slice(&shard_set.survivors_at(first..end.min(first + ROWS_AT_ONCE), &job.leaving));
        }
    }
    origins::read(&job.root, shard, |origins| stays.append_slice(&shard_set.survivors_among(origins, &job.leaving)))?;
    Ok(stays.finish().into())
}

fn filter_file(context: &Context, shard: ShardId, file: &ShardFile, stays: BooleanArray) -> Result<Items> {
    let job = context.job();
    let sinks = &context.plan().sinks;
    let kind = sinks.kind_named(&file.kind)?;
    let whole = Target::Shard { shard, kind, rows: stays.true_count() as u64 };
    let path = job.root.join(&file.path);
    // A new file would get a checksum of its own, and hide the damage for good.
    check_shard(&job.root, file)?;
    let old = Found::at(&path)?;
    let named = move |error: Error| if error.file().is_some() { error } else { error.in_file(path.display()) };
    let mut parts = sinks.retain(kind, &old, stays).map_err(&named)?.zip(0..).peekable();
    Ok(Box::new(std::iter::from_fn(move || {
        let (part, index) = parts.next()?;
        // How many parts there are is known only at the last.
        let of = if parts.peek().is_none() { index + 1 } else { u64::MAX };
        Some(part.map(|data| Part::new(whole, index, of, data.into())).map_err(|error| failure(&job, named(error))))
    })))
}
