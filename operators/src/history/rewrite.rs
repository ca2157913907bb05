//! Writes runs of events again, without those that have been removed.

use std::ops::RangeInclusive;

use super::batch::Parcel;
use super::event::{EventOrder, Span};
use super::event_run::OpenRun;
use super::lists::{bytes_at, ranges, scan};
use super::merge::{Merged, Sources};
use super::sorter::Sorter;
use super::store::RunName;
use crate::keyed::spills::chunk_bytes;
use crate::runs::Failure;

const PARCEL_BYTES: usize = 64 << 10;

/// Gives `sorter` the events of some runs at some hashes, as one slice.
pub(super) fn rewrite<'a>(
    runs: impl Iterator<Item = &'a OpenRun>,
    hashes: &RangeInclusive<u32>,
    sources: &Sources,
    slice: u32,
    sorter: &mut Sorter,
) -> Result<(), Failure> {
    let empty = || Parcel { slice, ..Parcel::default() };
    // One list at a time is in order as it is.
    let order = EventOrder::of_rows();
    let mut parcel = empty();
    for run in runs {
        for range in ranges(hashes.clone(), bytes_at(&run.about.run, hashes).div_ceil(chunk_bytes() as u64)) {
            for list in scan(run, &range)? {
                let mut events = Merged::new([&list], Span::ALL, sources.clone(), &order)?;
                while let Some(event) = events.peek() {
                    parcel.push(list.key(), list.hash, event);
                    if parcel.entries.len() >= PARCEL_BYTES {
                        sorter.push(std::mem::replace(&mut parcel, empty()))?;
                    }
                    events.advance()?;
                }
            }
        }
    }
    sorter.push(parcel)
}

/// The runs that such a sorter has written. They sort before the epoch's new ones.
pub(super) fn rewritten(sorter: Sorter) -> Result<impl Iterator<Item = (RunName, OpenRun)>, Failure> {
    Ok(sorter.finish()?.into_iter().map(|(name, run)| (RunName { is_new: false, ..name }, run)))
}
