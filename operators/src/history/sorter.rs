//! Collects events as they arrive, and writes them as sorted runs.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use shardmill_kernels::history::fields::Fields;
use shardmill_kernels::prefetch;

use super::batch::Parcel;
use super::event::{Event, EventOrder, is_same_key};
use super::event_run::{EventWriter, OpenRun};
use super::store::{HistoryStore, RunName};
use crate::memory::{Charge, is_full, make_room, room_for_tables};
use crate::runs::{Failure, RunFiles, TemporaryFile};

/// More would be sorted more slowly, and would make a run that covers more time.
const MOST_BYTES: usize = 32 << 20;
const LEAST_BYTES: usize = 256 << 10;
const EVENTS_PER_BIN: usize = 4;
/// So many events are fetched from memory ahead of their turn.
const PREFETCHED: usize = 16;

/// Where the runs go.
pub(super) enum Target {
    Store(Rc<dyn HistoryStore>),
    /// For those that do not outlast their epoch.
    Temporary(Rc<dyn RunFiles>),
}

impl Target {
    pub fn temporary() -> Self {
        Self::Temporary(TemporaryFile::create(MOST_BYTES))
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
#[derive(Clone, Copy, Default)]
struct Entry<'a> {
    hash: u32,
    time: i64,
    /// Its key as a field, and then the event.
    bytes: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Its key, and its event as it is stored.
    #[inline(always)]
    fn parts(&self) -> (&'a [u8], &'a [u8]) {
        let mut rest = Fields(self.bytes);
        (rest.field().unwrap_or_default(), rest.0)
    }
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
        let slice = self.slices.entry(parcel.slice).or_default();
        slice.events += parcel.hashes.len();
        slice.charge.add(parcel.entries.capacity() + parcel.hashes.capacity() * size_of::<u32>());
        slice.charge.add(parcel.hashes.len() * size_of::<Entry>());
        slice.parcels.push(parcel);
        make_room();
        // Several sorters may share a worker's room, and then each has to do with less.
        let room = room_for_tables() / if is_full() { 32 } else { 4 };
        let sizes = self.slices.iter().map(|(&number, slice)| (slice.charge.bytes(), number));
        match sizes.clone().max() {
            Some((_, largest))
                if sizes.map(|(bytes, _)| bytes).sum::<usize>() > room.clamp(LEAST_BYTES, MOST_BYTES) =>
            {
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
        about.is_full = is_full || slice.turn > 0;
        let files = if let Target::Store(store) = &self.target { store.close(file) } else { file };
        let name = RunName { is_new: true, slice: number, turn: slice.turn };
        self.runs.push((name, OpenRun { about: Arc::new(about), files }));
        Ok(())
    }
}

impl Slice {
    fn write_sorted(&self, order: &EventOrder, writer: &mut EventWriter) -> Result<(), Failure> {
        let mut entries = self.entries();
        let mut start = 0;
        let mut fetched = 0;
        while let Some(&Entry { hash, .. }) = entries.get(start) {
            let end = start + entries[start..].iter().take_while(|entry| entry.hash == hash).count();
            // The events lie in the order of their arrival, so each would be a wait for memory.
            let ahead = entries.len().min(end.min(start + PREFETCHED) + PREFETCHED);
            entries[fetched.max(start)..ahead].iter().for_each(|entry| prefetch(&entry.bytes[0]));
            fetched = ahead;

            let alike = &mut entries[start..end];
            let mut key = alike[0].parts().0;
            let is_one_key = alike[1..].iter().all(|entry| is_same_key(entry.parts().0, key));
            if !is_one_key || alike.windows(2).any(|pair| pair[0].time == pair[1].time) {
                alike.sort_by(|own, other| {
                    let [(own_key, own), (other_key, other)] = [own.parts(), other.parts()];
                    let [own, other] = [own, other].map(|event| Event::read(&mut Fields(event)));
                    own_key.cmp(other_key).then_with(|| order.compare(own, other))
                });
                key = alike[0].parts().0;
            }
            for (own_key, event) in alike.iter().map(Entry::parts) {
                if !is_one_key && own_key != key {
                    writer.end_key(std::mem::replace(&mut key, own_key), hash)?;
                }
                writer.push_stored(event)?;
            }
            writer.end_key(key, hash)?;
            start = end;
        }
        Ok(())
    }

    /// By hash and time. Hashes are even, so most of that order comes of dealing the events into many bins.
    fn entries(&self) -> Vec<Entry<'_>> {
        let hashes = || self.parcels.iter().flat_map(|parcel| &parcel.hashes);
        let (low, high) = hashes().fold((u32::MAX, 0), |(low, high), &hash| (low.min(hash), high.max(hash)));
        let bins = self.events.div_ceil(EVENTS_PER_BIN);
        let scale = ((bins as u64) << 32) / (u64::from(high - low) + 1);
        let bin_of = |hash: u32| ((u64::from(hash - low) * scale) >> 32) as usize;
        let mut next = vec![0u32; bins];
        hashes().for_each(|&hash| next[bin_of(hash)] += 1);
        next.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));

        let mut entries = vec![Entry::default(); self.events];
        for parcel in &self.parcels {
            let mut rest = Fields(&parcel.entries);
            for &hash in &parcel.hashes {
                let bytes = rest.0;
                rest.field();
                let time = Event::read(&mut rest).time;
                let place = &mut next[bin_of(hash)];
                entries[*place as usize] = Entry { hash, time, bytes: &bytes[..bytes.len() - rest.0.len()] };
                *place += 1;
            }
        }
        let mut start = 0;
        for end in next {
            entries[start..end as usize].sort_unstable_by_key(|entry| (entry.hash, entry.time));
            start = end as usize;
        }
        entries
    }
}
