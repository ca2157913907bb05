//! The sequences of one batch, with no dataflow and no stored events.

use std::rc::Rc;
use std::sync::Arc;

use arrow_array::UInt32Array;

use super::cutter::Cutter;
use super::events::{EventOrder, Events, Grouped, range_of, take_columns};
use super::rows::SequenceRows;
use super::sorter::EventBatch;
use super::sources::AFTER;
use super::spec::Spec;
use crate::runs::Failure;

/// The rows of the events that `takes` accepts, in the order of their keys' first events. The spec holds nothing out.
/// Of its core only the keys' threshold applies, since the batch does not tell how often a value occurs.
pub fn sequences_of(
    spec: Spec,
    batch: &EventBatch,
    takes: impl Fn(usize) -> bool,
) -> Result<Option<SequenceRows>, Failure> {
    let rows: Vec<u32> =
        (0..batch.keys.len()).filter(|&row| batch.is_event(row) && takes(row)).map(|row| row as u32).collect();
    let keys = batch.keys.take(&rows);
    let events = Events {
        splits: vec![batch.split; rows.len()].into(),
        times: rows.iter().map(|&row| batch.times.value(row as usize)).collect(),
        sources: vec![batch.source; rows.len()].into(),
        columns: take_columns(&batch.columns, &UInt32Array::from(rows))?,
    };
    let grouped = Grouped::of_events(&keys, events, |distinct| (0..distinct.len() as u32).collect());
    let mut views = vec![0; keys.len()];
    for own in (0..grouped.keys.len()).map(|key| range_of(&grouped.ends, key)) {
        if own.len() >= spec.key_core as usize {
            views[own].fill(AFTER);
        }
    }
    let order = EventOrder { columns: spec.order.clone(), sources: Rc::default() };
    let spec = Arc::new(spec);
    Cutter::new(spec.clone(), order).push(grouped, &views, true)?.into_rows(spec).next().transpose()
}
