//! Runs the last steps, and makes of each frame the rows of the shard sets that it belongs to.

use std::sync::Arc;

use arrow_array::UInt32Array;
use arrow_schema::FieldRef;
use shardmill_base::error::Result;
use shardmill_operators::{Census, Column, Rows};

use super::context::{Context, failure};
use super::frame::Frame;
use super::rows::{Finished, inspect};
use super::{Flow, Wiring, faulty_key, held_ids, key_order};
use crate::exec::job::messages::{Report, ShardSetKey};
use crate::sink::{fixed_width, plain_size};

/// A frame's shard set, its number and its size.
pub(super) type Size = (ShardSetKey, u64, Census);

pub(super) fn rows<'scope>(
    wiring: &mut Wiring<'scope>,
    frames: Flow<'scope, Frame>,
) -> Flow<'scope, Rows<ShardSetKey>> {
    let mut finished = wiring.step(frames, "Finish", |context, mut frame: Frame, finished, reports| {
        match finish(context, &mut frame, reports) {
            Ok(own) => finished.extend(own),
            Err(error) => reports.push(failure(context, frame.part, error)),
        }
    });
    let is_keyed = wiring.context.plan().ordering.is_some();
    if is_keyed {
        finished = key_order::rank_in_splits(wiring, finished);
    }
    let finished = super::stream::write_through(wiring, finished);
    let rows = wiring.step(finished, "Allot", |context, finished: Finished, rows, reports| {
        let part = finished.part;
        match allot(context, finished, reports) {
            Ok(own) => rows.extend(own),
            Err(error) => reports.push(failure(context, part, error)),
        }
    });
    if is_keyed && !wiring.context.plan().sinks.spec.partition_by.is_empty() {
        key_order::rank_in_partitions(rows)
    } else {
        rows
    }
}

/// The frame's output columns, if it is written.
fn finish(context: &Context, frame: &mut Frame, reports: &mut Vec<Report>) -> Result<Option<Finished>> {
    let plan = context.plan();
    let job = context.job();
    let part = frame.part;
    if !frame.slots.is_empty() {
        let before = plan.program.sequence.is_some().then(|| frame.clone());
        frame.map(context, plan.program.last_stage()).map_err(|error| match &before {
            Some(before) => faulty_key::of_steps(context, before, error),
            None => error,
        })?;
    }
    let reading = job.files.get(part.file);
    let rows = frame.rows;
    reports.extend(reading.is_some_and(|own| own.counted).then_some(Report::Passed { part, rows: rows as u64 }));
    if reading.is_some_and(|own| !own.written) || rows == 0 {
        return Ok(None);
    }
    let columns: Vec<Column> = plan.slots.iter().map(|&slot| frame.column(slot).cloned()).collect::<Result<_>>()?;
    reports.extend(held_ids::of_features(context, part.file, &columns)?);
    let has_keys = plan.ordering.is_some() || plan.program.sequence.is_some();
    let keys = has_keys.then(|| frame.column(plan.program.row_identity).cloned()).transpose()?;
    Ok(Some(Finished {
        number: frame.number,
        first_row: frame.first_row,
        part,
        rows,
        columns,
        keys,
        ranks: Vec::new(),
    }))
}

fn allot(context: &Context, finished: Finished, reports: &mut Vec<Report>) -> Result<Vec<Rows<ShardSetKey>>> {
    let sinks = &context.plan().sinks;
    let measured =
        inspect(sinks, &finished, reports).map_err(|error| faulty_key::of_formats(context, &finished, error))?;
    let Finished { number: order, part, rows, columns, keys: sequence_ids, ranks, .. } = finished;
    let mut shard_sets = Vec::new();
    let mut add = |folder: Option<String>, size: Census, mut columns: Vec<Column>, ranks, ids: Option<Column>| {
        if context.keeps_origins() {
            let files = || Column::Array(Arc::new(UInt32Array::from_value(part.file as u32, size.rows as usize)));
            columns.push(ids.unwrap_or_else(files));
        }
        let shard_set = ShardSetKey::new(part.split, folder.as_deref());
        shard_sets.push(Rows { group: shard_set, order, size, columns, ranks });
        Report::Kept { shard_set, folder: folder.unwrap_or_default(), file: part.file, rows: size.rows }
    };
    for (folder, own) in sinks.partitions(|column| columns[column].to_array())? {
        let ranks = own.iter().filter_map(|&row| ranks.get(row as usize)).copied().collect();
        let own = UInt32Array::from(own);
        let columns: Vec<Column> =
            sinks.spec.file_columns().map(|column| Column::Array(columns[column].take(&own))).collect();
        let size = plain_census(
            columns.iter().map(Some).zip(sinks.spec.file_columns().map(|column| &sinks.spec.schema.fields()[column])),
            own.len(),
        );
        let ids = sequence_ids.as_ref().map(|ids| Column::Array(ids.take(&own)));
        reports.push(add(Some(folder), size, columns, ranks, ids));
    }
    if !sinks.kinds(false).is_empty() {
        let size = match measured {
            Some(bytes) => Census { rows: rows as u64, bytes },
            None => plain_census(columns.iter().map(Some).zip(sinks.spec.schema.fields()), rows),
        };
        reports.push(add(None, size, columns, ranks, sequence_ids));
    }
    Ok(shard_sets)
}

/// A column that is not there yet counts as having no null.
fn plain_census<'a>(columns: impl Iterator<Item = (Option<&'a Column>, &'a FieldRef)>, rows: usize) -> Census {
    let size_of = |(column, field): (Option<&Column>, &FieldRef)| match column {
        Some(Column::Array(array)) => plain_size(array, field.data_type()),
        Some(Column::Coded(coded)) => (rows - coded.null_count()) as u64 * fixed_width(field.data_type()).unwrap_or(0),
        _ => rows as u64 * fixed_width(field.data_type()).unwrap_or(0),
    };
    Census { rows: rows as u64, bytes: columns.map(size_of).sum() }
}

/// The size that a frame's rows will have, as it starts its last wait.
pub(super) fn early_size(context: &Context, frame: &Frame) -> Option<Size> {
    let plan = context.plan();
    let columns = plan.slots.iter().map(|&slot| frame.slots[slot].as_ref()).zip(plan.sinks.spec.schema.fields());
    context.job().files[frame.part.file]
        .written
        .then(|| (ShardSetKey::new(frame.part.split, None), frame.number, plain_census(columns, frame.rows)))
}
