//! Cuts frames that the steps would make too large, such as those that a join gives a vector for each row.

use arrow_array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow_schema::DataType;
use shardmill_operators::pacing::one_at_a_time;
use shardmill_operators::{Column, Epochs};
use timely::dataflow::operators::Concat;

use super::context::Context;
use super::frame::{Frame, frame_number};
use super::{Flow, Wiring};
use crate::sink::least_row_bytes;
use crate::steps::{HistoryPlan, try_on_batch};

/// So many rows of a frame go through the steps first, to see what they make of them.
const SAMPLE_ROWS: usize = 64;
/// For a smaller frame, the sample would be a notable part of the work.
const LEAST_SAMPLED: usize = 16 * SAMPLE_ROWS;
/// About what a row takes for each word of its group's summary: that word, and its share of the terms.
const SUMMARY_WORD_BYTES: u64 = 16;

pub(super) fn cut_wide<'scope>(wiring: &mut Wiring<'scope>, frames: Flow<'scope, Frame>) -> Flow<'scope, Frame> {
    let context = wiring.context.clone();
    if context.plan().program.nodes.is_empty() {
        return frames;
    }
    let least = least_bytes(&context);
    let (narrow, wide) = frames.fork("FindWide", move |frame: Frame, narrow, wide| {
        // What the steps make on the way is freed soon, so they may make twice of what a reader may.
        let rows = (2 * context.job().batch_bytes / least.max(sampled_bytes(&context, &frame)).max(1)).max(1) as usize;
        if frame.rows <= rows { narrow.push(frame) } else { wide.push((frame.hold(), rows)) }
    });
    narrow.concat(one_at_a_time(wide, "CutWide", |(frame, rows)| parts(frame.take(), rows)))
}

/// What a row takes at the least, by the types of the output, the tables of groups and the lists of histories.
fn least_bytes(context: &Context) -> u64 {
    let plan = context.plan();
    let words: usize = plan.program.tables.iter().map(|table| table.shape.width()).sum();
    let lists: u64 = plan.program.histories.iter().map(HistoryPlan::list_bytes).sum();
    least_row_bytes(&plan.sinks.spec.schema) + SUMMARY_WORD_BYTES * words as u64 + lists
}

/// The bytes that the steps make of a row, where types alone do not tell.
fn sampled_bytes(context: &Context, frame: &Frame) -> u64 {
    let plan = context.plan();
    if !plan.program.makes_varied_widths || frame.rows < LEAST_SAMPLED {
        return 0;
    }
    let rows = UInt32Array::from_iter_values((0..SAMPLE_ROWS).map(|index| (index * frame.rows / SAMPLE_ROWS) as u32));
    let mut slots: Vec<Option<ArrayRef>> = vec![None; frame.slots.len()];
    for (slot, field) in plan.input.fields().iter().enumerate() {
        let sample = frame.slots[slot].as_ref().map(|column| column.take(&rows));
        let plain = sample.and_then(|sample| match sample.data_type() {
            DataType::Dictionary(..) => arrow_cast::cast(&sample, field.data_type()).ok(),
            _ => Some(sample),
        });
        slots[slot] = Some(plain.unwrap_or_else(|| new_null_array(field.data_type(), SAMPLE_ROWS)));
    }
    let mut bytes = 0;
    // A step that fails here says so when the rows themselves come.
    _ = try_on_batch(&plan.program, context, SAMPLE_ROWS, &mut slots, |made, count| {
        bytes += count * made.to_data().get_slice_memory_size().unwrap_or(0) / made.len().max(1);
    });
    bytes as u64
}

/// Each is a copy, so that it does not keep the whole frame in memory.
fn parts(frame: Frame, most: usize) -> impl Iterator<Item = Frame> {
    (0..frame.rows).step_by(most).map(move |start| {
        let rows = UInt32Array::from_iter_values(start as u32..frame.rows.min(start + most) as u32);
        Frame {
            number: frame.number + frame_number(start as u64, 0),
            first_row: frame.first_row + start as u64,
            part: frame.part,
            rows: rows.len(),
            slots: frame.slots.iter().map(|slot| Some(Column::Array(slot.as_ref()?.take(&rows)))).collect(),
            lists: Vec::new(),
            is_wide: true,
        }
    })
}
