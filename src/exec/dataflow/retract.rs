//! Writes a shard again without the rows of retracted files, in the same order.

use std::ops::Range;
use std::rc::Rc;

use arrow_array::BooleanArray;
use arrow_buffer::BooleanBufferBuilder;
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_operators::{Epochs, Part};

use super::Wiring;
use super::context::Context;
use super::write::RowGroup;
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

pub(super) fn retract(wiring: &mut Wiring<'_>) {
    let context = wiring.context.clone();
    let filtered = wiring.jobs.clone().per_epoch("Retract", move |_, _| {
        let context = context.clone();
        let job = context.job();
        (0..job.tasks.len()).flat_map(move |task| match &job.tasks[task] {
            &(worker, Task::Filter { shard_set, shard }) if worker == context.worker => {
                let own = &job.thinned[&shard_set];
                filter(&context, ShardId::Filtered { shard_set, shard }, own, &own.shards[shard])
                    .unwrap_or_else(|error| failed(&job, error))
            }
            _ => Box::new(std::iter::empty()),
        })
    });
    let row_groups = wiring.step(filtered, "Retracted", |_, item, row_groups, reports| match item {
        Ok(row_group) => row_groups.push(row_group),
        Err(report) => reports.push(report),
    });
    wiring.row_groups.push(row_groups);
}

fn filter(context: &Rc<Context>, id: ShardId, shard_set: &ShardSet, shard: &Shard) -> Result<Items> {
    let context = context.clone();
    let job = context.job();
    let stays = survivors(&job, shard_set, shard)?;
    if stays.true_count() == 0 {
        return Ok(Box::new(std::iter::once(Err(Report::Emptied { shard: id }))));
    }
    if stays.false_count() == 0 && !job.converts {
        return Ok(Box::new(std::iter::empty()));
    }
    Ok(Box::new(shard.files.clone().into_iter().flat_map(move |file| {
        filter_file(&context, id, &file, stays.clone()).unwrap_or_else(|error| failed(&job, error))
    })))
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
