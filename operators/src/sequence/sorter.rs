//! Brings an epoch's events to the owners of their keys, which sort them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, UInt32Array};
use serde::{Deserialize, Serialize};
use shardmill_kernels::Keys;

use super::block::{BLOCK_BYTES, BlockWriter};
use super::events::{EventOrder, Events, Grouped, Sorted, concat_columns, range_of, take_columns};
use super::merge::{Merge, Pieces};
use super::sources::Sources;
use super::spec::Spec;
use crate::memory::{Charge, make_room, room_for_tables};
use crate::runs::{Failure, Order, TemporaryFile};
use crate::wire::bytes_of;

/// Senders cut each worker's hashes into so many bins, so that it can sort a bin within the cache.
const BINS: usize = 256;
/// Neighbouring bins are sorted together until they have so many events.
const LEAST_SORTED: usize = 1 << 14;
/// What a sorter holds before it spills. More could outgrow the offsets of a column of text.
const MOST_BYTES: usize = 1 << 30;
const LEAST_BYTES: usize = 64 << 10;
/// So many spills of one size are merged into one.
const FAN_IN: usize = 32;

/// Some events of one source and one split. One whose key or time is null is passed over.
#[derive(Clone, Debug)]
pub struct EventBatch {
    /// One for each event.
    pub keys: Keys,
    /// Likewise.
    pub times: Int64Array,
    /// Those of the [`Spec`].
    pub columns: Vec<ArrayRef>,
    /// The number of their file.
    pub source: u64,
    /// A key has its own sequences in each split.
    pub split: u16,
    /// The batch's place among all those of its epoch, in the order of the input.
    pub place: u64,
}

/// A batch's share for one worker, by bin.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Parcel {
    pub worker: usize,
    source: u64,
    split: u16,
    place: u64,
    bin_ends: Vec<u32>,
    keys: Keys,
    #[serde(with = "shardmill_kernels::as_bytes")]
    times: Vec<i64>,
    #[serde(with = "crate::wire")]
    columns: Vec<ArrayRef>,
}

impl Parcel {
    pub fn bytes(&self) -> usize {
        self.keys.bytes() + size_of_val(&self.times[..]) + size_of_val(&self.bin_ends[..]) + bytes_of(&self.columns)
    }

    fn rows_in(&self, bins: &Range<usize>) -> Range<usize> {
        range_of(&self.bin_ends, bins.start).start..self.bin_ends[bins.end - 1] as usize
    }
}

impl EventBatch {
    pub(super) fn is_event(&self, row: usize) -> bool {
        !self.keys.is_null(row) && self.times.is_valid(row)
    }

    pub(super) fn divide(&self, peers: usize) -> Result<Vec<Parcel>, Failure> {
        let bins = peers * BINS;
        let bin_of = |row: usize| {
            if self.is_event(row) {
                ((u64::from(self.keys.stable_hash(row)) * bins as u64) >> 32) as u32
            } else {
                bins as u32
            }
        };
        let targets: Vec<u32> = (0..self.keys.len()).map(bin_of).collect();
        let mut next = vec![0u32; bins + 1];
        targets.iter().for_each(|&bin| next[bin as usize] += 1);
        next.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        let mut rows = vec![0; targets.len()];
        for (row, &bin) in (0..).zip(&targets) {
            rows[next[bin as usize] as usize] = row;
            next[bin as usize] += 1;
        }

        let rows = UInt32Array::from(rows);
        let times = &self.times.values()[..];
        let mut parcels = Vec::new();
        let mut start = 0;
        for (worker, ends) in next.chunks_exact(BINS).enumerate() {
            let own = rows.slice(start as usize, (ends[BINS - 1] - start) as usize);
            if !own.is_empty() {
                parcels.push(Parcel {
                    worker,
                    source: self.source,
                    split: self.split,
                    place: self.place,
                    bin_ends: ends.iter().map(|end| end - start).collect(),
                    keys: self.keys.take(own.values()),
                    times: own.values().iter().map(|&row| times[row as usize]).collect(),
                    columns: take_columns(&self.columns, &own)?,
                });
            }
            start = ends[BINS - 1];
        }
        Ok(parcels)
    }
}

/// Events in order, some at a time.
pub(super) type SortedEvents = Box<dyn Iterator<Item = Result<Sorted, Failure>>>;

/// One worker's events of one epoch. Batches arrive in any order, so until the end, each parcel counts as a source of
/// its own, with the batch's place.
pub(super) struct Sorter {
    spec: Arc<Spec>,
    /// By the number of each parcel so far.
    places: Vec<u64>,
    sources: Vec<u64>,
    /// Those in memory, each with its number.
    parcels: Vec<(u64, Parcel)>,
    charge: Charge,
    /// By how often they have been merged.
    spills: Vec<Vec<Pieces>>,
    /// How many events each source has brought.
    pub counts: BTreeMap<u64, u64>,
}

/// Sorting a key that has nearly all events takes twice their room again.
fn capacity() -> usize {
    (room_for_tables() / 3).clamp(LEAST_BYTES, MOST_BYTES)
}

impl Sorter {
    pub fn new(spec: Arc<Spec>) -> Self {
        Self {
            spec,
            places: Vec::new(),
            sources: Vec::new(),
            parcels: Vec::new(),
            charge: Charge::default(),
            spills: Vec::new(),
            counts: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, parcel: Parcel) -> Result<(), Failure> {
        *self.counts.entry(parcel.source).or_default() += parcel.times.len() as u64;
        self.charge.add(parcel.bytes());
        self.places.push(parcel.place);
        self.sources.push(parcel.source);
        self.parcels.push((self.places.len() as u64 - 1, parcel));
        if self.charge.bytes() > capacity() {
            self.spill()?;
        }
        make_room();
        Ok(())
    }

    pub fn finish(mut self) -> Result<SortedEvents, Failure> {
        let sorted = if self.spills.is_empty() {
            self.sort_parcels()
        } else {
            self.spill()?;
            self.merge(self.spills.concat())
        };
        let sources = self.sources;
        Ok(Box::new(sorted.map(move |sorted| {
            let mut sorted = sorted?;
            let own: Vec<u64> = sorted.events.sources.iter().map(|&parcel| sources[parcel as usize]).collect();
            sorted.events.sources = own.into();
            Ok(sorted)
        })))
    }

    fn order(&self) -> EventOrder {
        EventOrder { columns: self.spec.order.clone(), sources: Rc::new(Sources::with_places(self.places.clone())) }
    }

    fn spill(&mut self) -> Result<(), Failure> {
        let mut sorted = self.sort_parcels();
        for level in 0.. {
            let file = TemporaryFile::create(0);
            let mut writer = BlockWriter::new(file.clone(), (capacity() / FAN_IN).min(BLOCK_BYTES));
            sorted.try_for_each(|part| writer.push(part?))?;
            self.spills.resize(self.spills.len().max(level + 1), Vec::new());
            self.spills[level].push((writer.finish()?, file));
            if self.spills[level].len() < FAN_IN {
                break;
            }
            let spills = std::mem::take(&mut self.spills[level]);
            sorted = self.merge(spills);
        }
        Ok(())
    }

    fn merge(&self, spills: Vec<Pieces>) -> SortedEvents {
        let order = self.order();
        let merge = Merge::new(spills, 0..=u32::MAX, self.spec.clone(), order.clone());
        Box::new(merge.filter_map(move |grouped| grouped.and_then(|own| own.sorted(&order, |_| true)).transpose()))
    }

    fn sort_parcels(&mut self) -> SortedEvents {
        let order = self.order();
        let mut parcels = std::mem::take(&mut self.parcels);
        // Inputs are mostly in the order of time, and then so is each key.
        parcels.sort_by_key(|(_, parcel)| parcel.place);
        let held = (parcels, std::mem::take(&mut self.charge));
        let mut first_bin = 0;
        Box::new(std::iter::from_fn(move || {
            let (parcels, _) = &held;
            let count = |bins: Range<usize>| parcels.iter().map(|(_, own)| own.rows_in(&bins).len()).sum::<usize>();
            if first_bin == BINS || count(first_bin..BINS) == 0 {
                return None;
            }
            let end = (first_bin + 1..BINS).find(|&end| count(first_bin..end) >= LEAST_SORTED).unwrap_or(BINS);
            let bins = std::mem::replace(&mut first_bin, end)..end;
            group(parcels, &bins).and_then(|grouped| grouped.sorted(&order, |_| true)).transpose()
        }))
    }
}

/// The events in some bins, which have at least one.
fn group(parcels: &[(u64, Parcel)], bins: &Range<usize>) -> Result<Grouped, Failure> {
    let count = parcels.iter().map(|(_, parcel)| parcel.rows_in(bins).len()).sum();
    let mut keys = Keys::with_capacity(count);
    let mut splits = Vec::with_capacity(count);
    let mut times = Vec::with_capacity(count);
    let mut sources = Vec::with_capacity(count);
    let mut columns: Vec<Vec<ArrayRef>> = Vec::new();
    for (number, parcel) in parcels {
        let rows = parcel.rows_in(bins);
        if rows.is_empty() {
            continue;
        }
        keys.extend_from(&parcel.keys, rows.clone());
        times.extend_from_slice(&parcel.times[rows.clone()]);
        splits.resize(times.len(), parcel.split);
        sources.resize(times.len(), *number);
        columns.push(parcel.columns.iter().map(|column| column.slice(rows.start, rows.len())).collect());
    }
    let columns = concat_columns(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    let events = Events { splits: splits.into(), times: times.into(), sources: sources.into(), columns };
    Ok(Grouped::of_events(&keys, events, |distinct| Order::Hash.sort(distinct)))
}
