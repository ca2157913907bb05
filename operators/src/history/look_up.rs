//! The features of some rows, with no dataflow. A server thus takes the very way that training has taken.

use std::rc::Rc;
use std::sync::Arc;

use shardmill_kernels::history::Spec;

use super::answers::{Features, Replies};
use super::batch::{EventBatch, Parcel, RowBatch};
use super::event::EventOrder;
use super::event::Span;
use super::event_run::{EventRun, EventWriter, OpenRun};
use super::gather::Gatherer;
use super::lists::{bytes_at, ranges, scan};
use super::merge::{Merged, Sources};
use super::pass::Pass;
use super::sorter::{Sorter, Target};
use super::store::Stored;
use crate::keyed::spills::chunk_bytes;
use crate::runs::{Failure, RunFiles};

fn sorted(parcels: impl IntoIterator<Item = Parcel>, order: EventOrder) -> Result<Vec<OpenRun>, Failure> {
    let mut sorter = Sorter::new(order, Target::temporary());
    parcels.into_iter().try_for_each(|parcel| sorter.push(parcel))?;
    Ok(sorter.finish()?.into_iter().map(|(_, run)| run).collect())
}

/// The rows see the stored events and the `newer` ones. Nothing is stored.
pub fn look_up(spec: &Arc<Spec>, stored: Stored, rows: &RowBatch, newer: &[EventBatch]) -> Result<Features, Failure> {
    let order = EventOrder { columns: spec.order, places: stored.places.clone() };
    let events = sorted(newer.iter().flat_map(|batch| batch.divide(spec, 1)), order)?;
    let asked = sorted(rows.divide(0, 1), EventOrder::of_rows())?;
    let mut pass = Pass::new(spec.clone(), Gatherer::new(stored, asked, events), 0..=u32::MAX, None);
    let mut replies = Replies::default();
    let mut answers = Vec::new();
    let mut has_more = true;
    while has_more {
        has_more = pass.step(&mut replies)?;
        for binned in replies.take() {
            let all = 0..binned.columns[0].len();
            answers.push((binned.columns.into(), all));
        }
    }
    Ok(Features::of(spec, rows.batch, rows.keys.len(), &answers))
}

/// Writes a run to another file, without the events that have been removed.
pub fn copy_events(run: &OpenRun, file: Rc<dyn RunFiles>) -> Result<EventRun, Failure> {
    let all = 0..=u32::MAX;
    let order = EventOrder::of_rows();
    let mut writer = EventWriter::new(file);
    for hashes in ranges(all.clone(), bytes_at(&run.about.run, &all).div_ceil(chunk_bytes() as u64)) {
        for list in scan(run, &hashes)? {
            let mut events = Merged::new([&list], Span::ALL, Sources::All, &order)?;
            while let Some(event) = events.peek() {
                writer.push(event)?;
                events.advance()?;
            }
            writer.end_key(list.key(), list.hash)?;
        }
    }
    writer.finish()
}
