//! Names the key of the row that has failed after a sequence. Such a row may have events of many files, so none is to blame.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_cast::display::array_value_to_string;
use shardmill_base::error::{Error, Result};
use shardmill_operators::Column;

use super::context::Context;
use super::frame::Frame;
use super::rows::Finished;
use crate::sink::OutputRows;

/// `frame` is as it was before the steps that have failed.
pub(super) fn of_steps(context: &Context, frame: &Frame, error: Error) -> Error {
    let program = &context.plan().program;
    let Some(rows) = program.sequence_node().and_then(|(_, node)| frame.array(node.writes).ok()) else { return error };
    let attempt = |first: usize, rows: usize| {
        let take = |column: &Column| Column::Array(take_rows(column, first, rows));
        let slots = frame.slots.iter().map(|slot| slot.as_ref().map(take)).collect();
        Frame { rows, slots, ..frame.clone() }.map(context, program.last_stage())
    };
    name_key(context, error, rows.as_struct().columns(), attempt)
}

/// For rows that a format cannot hold.
pub(super) fn of_formats(context: &Context, finished: &Finished, error: Error) -> Error {
    let sinks = &context.plan().sinks;
    let column = |name: &String| Some(finished.columns[sinks.spec.schema.index_of(name).ok()?].to_array());
    let names = context.plan().program.sequence.iter().flat_map(|sequence| &sequence.key_columns);
    let key: Vec<ArrayRef> = names.map(column).collect::<Option<_>>().unwrap_or_default();
    let attempt = |first: usize, rows: usize| {
        let gather = |column: usize| Ok(take_rows(&finished.columns[column], first, rows));
        sinks.inspect(&OutputRows::new(&sinks.spec.schema, rows, &gather)).map(drop)
    };
    name_key(context, error, &key, attempt)
}

/// A slice of lists would keep the items of the other rows, and a step would fail on those too.
fn take_rows(column: &Column, first: usize, rows: usize) -> ArrayRef {
    column.take(&UInt32Array::from_iter_values(first as u32..(first + rows) as u32))
}

/// `columns` start with those of the key. `attempt` takes the first of some rows, and their number.
fn name_key(
    context: &Context,
    error: Error,
    columns: &[ArrayRef],
    attempt: impl Fn(usize, usize) -> Result<()>,
) -> Error {
    let (Some(sequence), Some(column)) = (&context.plan().program.sequence, columns.first()) else { return error };
    let mut first = 0;
    let mut rows = column.len();
    while rows > 1 {
        let half = rows / 2;
        (first, rows) = if attempt(first, half).is_err() { (first, half) } else { (first + half, rows - half) };
    }
    let Err(error) = attempt(first, rows) else { return error };
    let spell = |part: &ArrayRef| array_value_to_string(part, first).unwrap_or_default();
    let key = columns.iter().take(sequence.key_columns.len()).map(spell).collect::<Vec<_>>().join(", ");
    let key: String = key.chars().take(200).collect();
    error
        .within(format!("the sequence whose `{}` is `{key}`", sequence.key_name))
        .with_remedy("a step before `sequence` can mend such events, or name their file")
}
