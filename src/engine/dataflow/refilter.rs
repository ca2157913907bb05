//! Writes a shard again without the rows of retracted files, in the same order.

use std::rc::Rc;

use arrow_array::BooleanArray;
use shardmill_operators::{Epochs, Part};

use super::write::{RowGroup, format_of};
use super::{Context, Wiring};
use crate::engine::job::{Report, Target, Task};
use crate::engine::publish::damaged_shard;
use crate::model::error::Result;
use crate::model::lists::arrow_error;
use crate::model::lot::Lot;
use crate::source::{InputFile, Wanted};

type Items = Box<dyn Iterator<Item = Result<RowGroup, Report>>>;

pub(super) fn refilter(wiring: &mut Wiring<'_>) {
    let context = wiring.context.clone();
    let filtered = wiring.jobs.clone().per_epoch("Refilter", move |_, _| {
        let (context, job) = (context.clone(), context.job());
        (0..job.tasks.len()).flat_map(move |task| match &job.tasks[task] {
            (worker, Task::Filter { target, lot, shard }) if *worker == context.worker => {
                filter(&context, *target, lot, *shard)
                    .unwrap_or_else(|error| Box::new(std::iter::once(Err(damaged_shard(error).into()))))
            }
            _ => Box::new(std::iter::empty()),
        })
    });
    let row_groups = wiring.step(filtered, "Refiltered", |_, item, row_groups, reports| match item {
        Ok(row_group) => row_groups.push(row_group),
        Err(report) => reports.push(report),
    });
    wiring.row_groups.push(row_groups);
}

fn filter(context: &Rc<Context>, whole: Target, lot: &Lot, shard: usize) -> Result<Items> {
    let (context, job) = (context.clone(), context.job());
    let stays = BooleanArray::from(lot.survivors(&lot.shards[shard], &job.leaving));
    if stays.false_count() == 0 || stays.true_count() == 0 {
        return Ok(Box::new((stays.true_count() == 0).then_some(Err(Report::Emptied { target: whole })).into_iter()));
    }
    let file = InputFile::parquet(&job.root.join(&lot.shards[shard].path))?;
    if file.rows() != stays.len() as u64 {
        return Err(file.found.bad("it has other rows than were written"));
    }
    let wanted: Vec<Wanted> = context.plan().output.fields().iter().cloned().map(Wanted::plain).collect();
    let (chunks, mut start) = (file.chunks(1), 0);
    let of = chunks.len() as u64;
    Ok(Box::new((0..).zip(chunks).map(move |(index, chunk)| {
        let stays = stays.slice(start, chunk.rows() as usize);
        start += stays.len();
        let encode = || {
            let batches = file.read(&chunk, None, wanted.clone())?.collect::<Result<Vec<_>>>()?;
            let column = |column: usize| {
                let parts: Vec<_> = batches.iter().map(|(_, columns)| columns[column].as_ref()).collect();
                arrow_select::concat::concat(&parts)
                    .and_then(|whole| arrow_select::filter::filter(&whole, &stays))
                    .map_err(arrow_error)
            };
            format_of(context.plan(), whole).encode((0..wanted.len()).map(column))
        };
        Ok(Part { whole, index, of, data: encode().map_err(damaged_shard)?.into() })
    })))
}
