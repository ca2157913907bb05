//! Batches of events and of rows, and their division among the workers that own their keys.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, LargeBinaryArray};
use serde::{Deserialize, Serialize};
use shardmill_kernels::Keys;
use shardmill_kernels::history::fields::{Fields, push_field, push_number, push_word, real_word};
use shardmill_kernels::history::{Kind, Spec};

use super::event::Event;

/// Events. One whose key or time is null is passed over.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EventBatch {
    /// One for each event.
    pub keys: Keys,
    /// Likewise.
    pub times: Int64Array,
    /// An `Int64`, a `Float64` or a `LargeBinary` array for each of the [`Spec`]'s columns, as its kind says.
    pub columns: Vec<ArrayRef>,
    /// What they came from, such as a file. A source is removed as a whole.
    pub source: u64,
    /// Each event's place in its source. With the source, it orders the events that nothing else does.
    pub places: Vec<u64>,
    /// The events of an epoch that have the same slice are stored together, so their times should lie close.
    pub slice: u32,
}

impl EventBatch {
    /// Events that follow one another in their source, from the place `first` on.
    pub fn new(keys: Keys, times: Int64Array, columns: Vec<ArrayRef>, source: u64, first: u64) -> Self {
        let places = (first..).take(keys.len()).collect();
        Self { keys, times, columns, source, places, slice: 0 }
    }
}

/// Rows that want features. One whose key or time is null sees no event.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RowBatch {
    /// The caller's name for it. No other batch of this worker and epoch has the same.
    pub batch: u64,
    /// One for each row, fewer than 2³².
    pub keys: Keys,
    /// Likewise.
    pub times: Int64Array,
    /// If it is set, the rows are remembered under this source, to find out when their features no longer hold.
    #[doc(hidden)]
    pub kept_as: Option<u64>,
}

impl RowBatch {
    /// `batch` comes back with the features.
    pub fn new(batch: u64, keys: Keys, times: Int64Array) -> Self {
        Self { batch, keys, times, kept_as: None }
    }
}

/// What the columns of a row say on its way to the owner of its key.
pub(super) struct Question {
    pub worker: usize,
    pub batch: u64,
    pub is_kept: bool,
}

impl Question {
    #[inline]
    pub fn read(row: Event) -> Self {
        let mut columns = Fields(row.columns);
        Self { worker: columns.number() as usize, batch: columns.number(), is_kept: columns.number() == 1 }
    }
}

/// A batch's share for one worker.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Parcel {
    pub worker: usize,
    pub slice: u32,
    /// That of each key.
    #[serde(with = "shardmill_kernels::as_bytes")]
    pub hashes: Vec<u32>,
    /// Each key as a field, followed by its event.
    #[serde(with = "serde_bytes")]
    pub entries: Vec<u8>,
}

impl Parcel {
    #[inline(always)]
    pub fn push(&mut self, key: &[u8], hash: u32, event: Event) {
        self.hashes.push(hash);
        push_field(&mut self.entries, Some(key));
        event.push_to(&mut self.entries);
    }
}

/// About what a key and an event take without the columns.
const HEAD_BYTES: usize = 24;

/// One for each worker.
struct Parcels(Vec<Parcel>);

impl Parcels {
    /// For so many events, of about so many bytes each.
    fn new(peers: usize, slice: u32, events: usize, bytes: usize) -> Self {
        let share = events.div_ceil(peers);
        let parcel = |worker| Parcel {
            worker,
            slice,
            hashes: Vec::with_capacity(share),
            entries: Vec::with_capacity(share * bytes),
        };
        Self((0..peers).map(parcel).collect())
    }

    #[inline(always)]
    fn push(&mut self, keys: &Keys, row: usize, event: Event) {
        let Some(key) = keys.get(row) else { return };
        let hash = keys.stable_hash(row);
        let owner = (u64::from(hash) * self.0.len() as u64) >> 32;
        self.0[owner as usize].push(key, hash, event);
    }

    fn finish(mut self) -> Vec<Parcel> {
        self.0.retain(|parcel| !parcel.hashes.is_empty());
        self.0
    }
}

enum Values<'a> {
    Whole(&'a Int64Array),
    Real(&'a Float64Array),
    Bytes(&'a LargeBinaryArray),
}

impl Values<'_> {
    #[inline]
    fn push_to(&self, bytes: &mut Vec<u8>, row: usize) {
        match self {
            Self::Whole(values) if values.is_valid(row) => push_word(bytes, values.value(row) as u64),
            Self::Real(values) if values.is_valid(row) => push_word(bytes, real_word(values.value(row))),
            Self::Bytes(values) if values.is_valid(row) => push_field(bytes, Some(values.value(row))),
            _ => push_field(bytes, None),
        }
    }
}

impl EventBatch {
    /// Leaves out the events that no feature takes.
    pub(super) fn divide(&self, spec: &Spec, peers: usize) -> Vec<Parcel> {
        assert_eq!(self.columns.len(), spec.columns.len(), "a batch of events has an array for each column");
        let values = |index: usize| match spec.columns[index] {
            Kind::Whole => Values::Whole(self.columns[index].as_primitive::<Int64Type>()),
            Kind::Real => Values::Real(self.columns[index].as_primitive::<Float64Type>()),
            Kind::Bytes => Values::Bytes(self.columns[index].as_binary()),
        };
        let values: Vec<Values> = (0..spec.columns.len()).map(values).collect();
        let is_taken = |row: usize| {
            spec.features
                .iter()
                .any(|feature| feature.condition.is_none_or(|column| self.columns[column].is_valid(row)))
        };
        let mut parcels = Parcels::new(peers, self.slice, self.keys.len(), HEAD_BYTES + 9 * values.len());
        let mut columns = Vec::new();
        for (row, time) in self.times.iter().enumerate() {
            let Some(time) = time.filter(|_| is_taken(row)) else { continue };
            columns.clear();
            values.iter().for_each(|own| own.push_to(&mut columns, row));
            parcels.push(
                &self.keys,
                row,
                Event { time, source: self.source, row: self.places[row], columns: &columns },
            );
        }
        parcels.finish()
    }
}

impl RowBatch {
    /// `worker` is the one that asks.
    pub(super) fn divide(&self, worker: usize, peers: usize) -> Vec<Parcel> {
        let mut columns = Vec::new();
        for number in [worker as u64, self.batch, self.kept_as.is_some().into()] {
            push_number(&mut columns, number);
        }
        let source = self.kept_as.unwrap_or(0);
        let mut parcels = Parcels::new(peers, 0, self.keys.len(), HEAD_BYTES + columns.len());
        for (row, time) in self.times.iter().enumerate() {
            let Some(time) = time else { continue };
            parcels.push(&self.keys, row, Event { time, source, row: row as u64, columns: &columns });
        }
        parcels.finish()
    }
}
