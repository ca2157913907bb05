//! Collects events as they arrive, and writes them as sorted runs.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use shardmill_kernels::history::fields::Fields;

use super::batch::Parcel;
use super::event::{Event, EventOrder};
use super::event_run::{EventWriter, OpenRun};
use super::store::{HistoryStore, RunName, TemporaryFile};
use crate::memory::{Charge, is_full, make_room, room_for_tables};
use crate::runs::{Failure, RunFiles};

/// More would be sorted more slowly, and would make a run that covers more time.
const MOST_EVENTS: usize = 1 << 20;
const LEAST_BYTES: usize = 256 << 10;

/// Where the runs go.
pub(super) enum Target {
    Store(Rc<dyn HistoryStore>),
    /// For those that do not outlast their epoch.
    Temporary(Rc<dyn RunFiles>),
}

impl Target {
    pub fn temporary() -> Self {
        Self::Temporary(TemporaryFile::create())
    }
}

#[derive(Default)]
struct Slice {
    parcels: Vec<Parcel>,
    events: usize,
    charge: Charge,
    turn: u32,
}

/// What is sorted in an event's place.
#[derive(Clone, Copy)]
struct Entry {
    hash: u32,
    parcel: u32,
    time: i64,
    offset: usize,
}

pub(super) struct Sorter {
    order: EventOrder,
    target: Target,
    slices: BTreeMap<u32, Slice>,
    runs: Vec<(RunName, OpenRun)>,
}

impl Sorter {
    pub fn new(order: EventOrder, target: Target) -> Self {
        Self { order, target, slices: BTreeMap::new(), runs: Vec::new() }
    }

    pub fn push(&mut self, parcel: Parcel) -> Result<(), Failure> {
        let number = parcel.slice;
        let slice = self.slices.entry(number).or_default();
        slice.events += parcel.hashes.len();
        slice.charge.add(parcel.entries.capacity() + parcel.hashes.capacity() * size_of::<u32>());
        slice.charge.add(parcel.hashes.len() * size_of::<Entry>());
        slice.parcels.push(parcel);
        if slice.events >= MOST_EVENTS {
            return self.write(number, true);
        }
        make_room();
        // Several sorters may share a worker's room, and then each has to do with less.
        let room = room_for_tables() / if is_full() { 32 } else { 4 };
        let sizes = self.slices.iter().map(|(&number, slice)| (slice.charge.bytes(), number));
        match sizes.clone().max() {
            Some((_, largest)) if sizes.map(|(bytes, _)| bytes).sum::<usize>() > room.max(LEAST_BYTES) => {
                self.write(largest, true)
            }
            _ => Ok(()),
        }
    }

    /// In the order of their names.
    pub fn finish(mut self) -> Result<Vec<(RunName, OpenRun)>, Failure> {
        for number in Vec::from_iter(self.slices.keys().copied()) {
            self.write(number, false)?;
        }
        self.runs.sort_by_key(|(name, _)| *name);
        Ok(self.runs)
    }

    fn write(&mut self, number: u32, is_full: bool) -> Result<(), Failure> {
        let Some(slice) = self.slices.get_mut(&number).filter(|slice| slice.events > 0) else { return Ok(()) };
        let slice = std::mem::replace(slice, Slice { turn: slice.turn + 1, ..Slice::default() });
        let file = match &self.target {
            Target::Store(store) => store.create(),
            Target::Temporary(file) => file.clone(),
        };
        let mut writer = EventWriter::new(file.clone());
        slice.write_sorted(&self.order, &mut writer)?;
        let mut about = writer.finish()?;
        about.is_full = is_full;
        let files = if let Target::Store(store) = &self.target { store.close(file) } else { file };
        let name = RunName { is_new: true, slice: number, turn: slice.turn };
        self.runs.push((name, OpenRun { about: Arc::new(about), files }));
        Ok(())
    }
}

impl Slice {
    fn write_sorted(&self, order: &EventOrder, writer: &mut EventWriter) -> Result<(), Failure> {
        let mut entries = self.entries();
        entries.sort_unstable_by_key(|entry| (entry.hash, entry.time));
        let bytes_of = |entry: &Entry| &self.parcels[entry.parcel as usize].entries[entry.offset..];
        let read = |entry: &Entry| {
            let mut bytes = Fields(bytes_of(entry));
            (bytes.field().unwrap_or_default(), Event::read(&mut bytes))
        };
        let mut start = 0;
        while let Some(&Entry { hash, .. }) = entries.get(start) {
            let end = start + entries[start..].iter().take_while(|entry| entry.hash == hash).count();
            // The events lie in the order of their arrival, so each would be a wait for memory.
            for ahead in entries.iter().skip(start + 16).take((end - start).min(16)) {
                shardmill_kernels::prefetch(&bytes_of(ahead)[0]);
            }
            let alike = &mut entries[start..end];
            let compare = |own: &Entry, other: &Entry| {
                let (own_key, own) = read(own);
                let (other_key, other) = read(other);
                own_key.cmp(other_key).then_with(|| order.compare(own, other))
            };
            if !alike.is_sorted_by(|own, other| compare(own, other).is_le()) {
                alike.sort_by(compare);
            }
            let mut key = read(&alike[0]).0;
            for (own_key, event) in alike.iter().map(read) {
                if own_key != key {
                    writer.end_key(std::mem::replace(&mut key, own_key), hash)?;
                }
                writer.push(event)?;
            }
            writer.end_key(key, hash)?;
            start = end;
        }
        Ok(())
    }

    fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(self.events);
        for (parcel, Parcel { hashes, entries: bytes, .. }) in (0..).zip(&self.parcels) {
            let mut rest = Fields(bytes);
            for &hash in hashes {
                let offset = bytes.len() - rest.0.len();
                rest.field();
                entries.push(Entry { hash, parcel, time: Event::read(&mut rest).time, offset });
            }
        }
        entries
    }
}
