//! Events as columns: as they come, grouped by their keys, and sorted.

use std::cmp::Ordering;
use std::ops::Range;
use std::rc::Rc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use shardmill_kernels::{Interner, Keys};

use super::sources::Sources;
use crate::runs::Failure;

/// Events without their keys.
#[derive(Clone)]
pub(super) struct Events {
    pub splits: ScalarBuffer<u16>,
    pub times: ScalarBuffer<i64>,
    pub sources: ScalarBuffer<u64>,
    pub columns: Vec<ArrayRef>,
}

pub(super) fn take_columns<'a>(
    columns: impl IntoIterator<Item = &'a ArrayRef>,
    rows: &UInt32Array,
) -> Result<Vec<ArrayRef>, Failure> {
    columns.into_iter().map(|column| Ok(arrow_select::take::take(column, rows, None)?)).collect()
}

/// Each part has the same columns, and there is at least one.
pub(super) fn concat_columns(parts: &[&[ArrayRef]]) -> Result<Vec<ArrayRef>, Failure> {
    let whole = |column: usize| {
        let arrays: Vec<&dyn Array> = parts.iter().map(|part| part[column].as_ref()).collect();
        Ok(arrow_select::concat::concat(&arrays)?)
    };
    (0..parts[0].len()).map(whole).collect()
}

/// About what the rows of some columns take, which may be slices of much longer ones.
pub(super) fn bytes_in(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}

impl Events {
    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn bytes(&self) -> usize {
        self.len() * (size_of::<u16>() + size_of::<i64>() + size_of::<u64>()) + bytes_in(&self.columns)
    }

    fn slice(&self, range: Range<usize>) -> Self {
        Self {
            splits: self.splits.slice(range.start, range.len()),
            times: self.times.slice(range.start, range.len()),
            sources: self.sources.slice(range.start, range.len()),
            columns: self.columns.iter().map(|column| column.slice(range.start, range.len())).collect(),
        }
    }

    fn take(&self, rows: Vec<u32>) -> Result<Self, Failure> {
        fn taken<N: ArrowNativeType>(values: &[N], rows: &[u32]) -> ScalarBuffer<N> {
            rows.iter().map(|&row| values[row as usize]).collect::<Vec<N>>().into()
        }
        Ok(Self {
            splits: taken(&self.splits, &rows),
            times: taken(&self.times, &rows),
            sources: taken(&self.sources, &rows),
            columns: take_columns(&self.columns, &rows.into())?,
        })
    }

    fn concat(parts: &[&Self]) -> Result<Self, Failure> {
        fn joined<N: ArrowNativeType>(parts: &[&Events], column: fn(&Events) -> &[N]) -> ScalarBuffer<N> {
            parts.iter().map(|part| column(part)).collect::<Vec<_>>().concat().into()
        }
        if let [only] = parts {
            return Ok(Self::clone(only));
        }
        Ok(Self {
            splits: joined(parts, |part| &part.splits),
            times: joined(parts, |part| &part.times),
            sources: joined(parts, |part| &part.sources),
            columns: concat_columns(&parts.iter().map(|part| &part.columns[..]).collect::<Vec<_>>())?,
        })
    }
}

/// A key's events go by their split, their time, some of their columns, and their source's place in the input. Those of
/// one source that tie keep the order that they have.
#[derive(Clone)]
pub(super) struct EventOrder {
    pub columns: Vec<usize>,
    pub sources: Rc<Sources>,
}

impl EventOrder {
    #[inline(always)]
    pub fn compare(&self, (own, at): (&Events, usize), (other, other_at): (&Events, usize)) -> Ordering {
        let order = (own.splits[at], own.times[at]).cmp(&(other.splits[other_at], other.times[other_at]));
        order.then_with(|| self.break_tie((own, at), (other, other_at)))
    }

    fn break_tie(&self, own: (&Events, usize), other: (&Events, usize)) -> Ordering {
        for &column in &self.columns {
            let [own, other] = [own, other].map(|(events, at)| {
                let values = events.columns[column].as_binary::<i64>();
                (values.is_null(at), values.is_valid(at).then(|| values.value(at)))
            });
            if own != other {
                return own.cmp(&other);
            }
        }
        let [own, other] = [own, other].map(|(events, at)| self.sources.place_of(events.sources[at]));
        own.cmp(&other)
    }

    /// Sorts the indices of one key's events. `scratch` is room that the calls share.
    pub fn sort(&self, events: &Events, indices: &mut [u32], scratch: &mut Vec<(u16, i64, u32)>) {
        let compare = |own: u32, other: u32| self.compare((events, own as usize), (events, other as usize));
        if indices.is_sorted_by(|&own, &other| compare(own, other).is_le()) {
            return;
        }
        scratch.clear();
        scratch.extend(indices.iter().map(|&at| (events.splits[at as usize], events.times[at as usize], at)));
        scratch.sort_unstable();
        for tied in scratch.chunk_by_mut(|own, other| (own.0, own.1) == (other.0, other.1)) {
            tied.sort_by(|own, other| compare(own.2, other.2));
        }
        indices.iter_mut().zip(&*scratch).for_each(|(index, sorted)| *index = sorted.2);
    }
}

/// Keys go by their hashes, and then by their bytes.
pub(super) fn compare_keys((own, at): (&Keys, usize), (other, other_at): (&Keys, usize)) -> Ordering {
    own.stable_hash(at).cmp(&other.stable_hash(other_at)).then_with(|| own.order(at, other, other_at))
}

/// Where the events of a key are, given where those of each end.
#[inline(always)]
pub(super) fn range_of(ends: &[u32], key: usize) -> Range<usize> {
    key.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[key] as usize
}

/// Events in the order of their keys, and each key's in their own. Its first and its last key may have more elsewhere.
#[derive(Clone)]
pub(super) struct Sorted {
    pub keys: Keys,
    /// Where each key's events end. Every key has some.
    pub ends: Vec<u32>,
    pub events: Events,
}

impl Sorted {
    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// The key of the event at this place.
    pub fn key_at(&self, event: usize) -> usize {
        self.ends.partition_point(|&end| end as usize <= event)
    }

    /// Some of its events, at least one.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let keys: Vec<u32> = (self.key_at(range.start) as u32..=self.key_at(range.end - 1) as u32).collect();
        let end_of = |&key: &u32| self.ends[key as usize].min(range.end as u32) - range.start as u32;
        Self { keys: self.keys.take(&keys), ends: keys.iter().map(end_of).collect(), events: self.events.slice(range) }
    }

    /// Of parts that follow one another.
    pub fn concat(parts: &[Self]) -> Result<Self, Failure> {
        let mut keys = Keys::default();
        let mut ends: Vec<u32> = Vec::new();
        for part in parts {
            let before = ends.last().copied().unwrap_or(0);
            let goes_on = !keys.is_empty() && keys.get(keys.len() - 1) == part.keys.get(0);
            if goes_on {
                ends.pop();
            }
            (usize::from(goes_on)..part.keys.len()).for_each(|key| keys.push_from(&part.keys, key));
            ends.extend(part.ends.iter().map(|end| before + end));
        }
        Ok(Self { keys, ends, events: Events::concat(&parts.iter().map(|part| &part.events).collect::<Vec<_>>())? })
    }
}

/// Events that have not moved, with their indices by key. Within a key, the indices are in no order yet.
pub(super) struct Grouped {
    pub keys: Keys,
    /// Where each key's indices end.
    pub ends: Vec<u32>,
    pub indices: Vec<u32>,
    pub events: Events,
}

impl Grouped {
    /// `keys` has one for each event. `rank` puts the distinct ones in order.
    pub fn of_events(keys: &Keys, events: Events, rank: impl Fn(&Keys) -> Vec<u32>) -> Self {
        let mut distinct = Interner::default();
        let slots = distinct.intern(keys);
        let mut next = vec![0u32; distinct.keys().len()];
        slots.iter().for_each(|&slot| next[slot as usize] += 1);
        let ranked = rank(distinct.keys());
        let mut ends = Vec::with_capacity(ranked.len());
        let mut end = 0;
        for &slot in &ranked {
            end += std::mem::replace(&mut next[slot as usize], end);
            ends.push(end);
        }
        let mut indices = vec![0; slots.len()];
        for (event, &slot) in (0..).zip(&slots) {
            indices[next[slot as usize] as usize] = event;
            next[slot as usize] += 1;
        }
        Self { keys: distinct.keys().take(&ranked), ends, indices, events }
    }

    /// Of parts that may have any keys in common.
    pub fn of_parts(parts: &[Sorted]) -> Result<Self, Failure> {
        let mut entries = Vec::new();
        let mut before = 0;
        for part in parts {
            for key in 0..part.keys.len() {
                let Range { start, end } = range_of(&part.ends, key);
                entries.push((part.keys.stable_hash(key), &part.keys, key, before + start as u32..before + end as u32));
            }
            before += part.len() as u32;
        }
        entries.sort_by(|own, other| own.0.cmp(&other.0).then_with(|| own.1.order(own.2, other.1, other.2)));

        let mut keys = Keys::default();
        let mut ends = Vec::new();
        let mut indices = Vec::with_capacity(before as usize);
        for alike in entries.chunk_by(|own, other| own.0 == other.0 && own.1.order(own.2, other.1, other.2).is_eq()) {
            keys.push_from(alike[0].1, alike[0].2);
            alike.iter().for_each(|(.., events)| indices.extend(events.clone()));
            ends.push(indices.len() as u32);
        }
        let events = Events::concat(&parts.iter().map(|part| &part.events).collect::<Vec<_>>())?;
        Ok(Self { keys, ends, indices, events })
    }

    /// For each of its indices, the views that have the event's source.
    pub fn views(&self, sources: &Sources) -> Vec<u8> {
        self.indices.iter().map(|&event| sources.views_of(self.events.sources[event as usize])).collect()
    }

    /// Without the events whose source `stays` does not accept. `None` if that leaves none.
    pub fn sorted(self, order: &EventOrder, stays: impl Fn(u64) -> bool) -> Result<Option<Sorted>, Failure> {
        let mut keys = Keys::default();
        let mut ends = Vec::new();
        let mut rows = Vec::with_capacity(self.indices.len());
        let mut scratch = Vec::new();
        for key in 0..self.keys.len() {
            let start = rows.len();
            let own = self.indices[range_of(&self.ends, key)].iter();
            rows.extend(own.filter(|&&event| stays(self.events.sources[event as usize])));
            if rows.len() > start {
                order.sort(&self.events, &mut rows[start..], &mut scratch);
                keys.push_from(&self.keys, key);
                ends.push(rows.len() as u32);
            }
        }
        if rows.is_empty() {
            return Ok(None);
        }
        Ok(Some(Sorted { keys, ends, events: self.events.take(rows)? }))
    }
}
