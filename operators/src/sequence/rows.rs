//! Sequences, and the rows that each split gets of them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, FixedSizeBinaryArray, ListArray, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use shardmill_kernels::Keys;
use xxhash_rust::xxh3::Xxh3;

use super::events::take_columns;
use super::spec::Spec;
use crate::ranges::copy_ranges;
use crate::runs::Failure;

/// Among a billion sequences, the chance that two have the same id is below one in 10¹¹.
pub const ID_BYTES: usize = 12;

pub(super) type SequenceId = [u8; ID_BYTES];

/// No other sequence of the key ends at the same time in the same split. Stored state holds it, so it never changes.
pub(super) fn id_of(key: &[u8], split: u16, last_time: i64) -> SequenceId {
    let mut hasher = Xxh3::new();
    hasher.update(key);
    hasher.update(&split.to_le_bytes());
    hasher.update(&last_time.to_le_bytes());
    let hash = hasher.digest128().to_le_bytes();
    std::array::from_fn(|byte| hash[byte])
}

/// Some rows of one split.
#[derive(Clone, Debug)]
pub struct SequenceRows {
    /// Their split.
    pub split: u16,
    /// One for each row.
    pub keys: Keys,
    /// What tells each row's sequence from all others. Its rows in other splits have the same.
    pub ids: FixedSizeBinaryArray,
    /// One column for each of the spec's `lists`.
    pub lists: Vec<ArrayRef>,
    /// Likewise for its `latest`.
    pub latest: Vec<ArrayRef>,
}

#[derive(Default)]
pub(super) struct Sequences {
    pub keys: Keys,
    pub splits: Vec<u16>,
    pub ids: Vec<SequenceId>,
    /// Where the events of each are among `values`. It has only those within its split's window.
    pub ranges: Vec<Range<usize>>,
    /// The spec's `lists`, and then its `latest`.
    pub values: Vec<ArrayRef>,
}

impl Sequences {
    /// A split at a time, since one sequence may be very long.
    pub fn into_rows(self, spec: Arc<Spec>) -> impl Iterator<Item = Result<SequenceRows, Failure>> {
        let mut turns = Vec::new();
        for split in BTreeSet::from_iter(self.splits.iter().copied()) {
            turns.extend((0..=spec.held_out_from(split).len()).map(|turn| (split, turn)));
        }
        turns.into_iter().filter_map(move |(split, turn)| self.rows(&spec, split, turn).transpose())
    }

    /// Turn 0 gives the rows of `split` itself, and the later ones those of the splits that are held out from it.
    fn rows(&self, spec: &Spec, split: u16, turn: usize) -> Result<Option<SequenceRows>, Failure> {
        let held_out = spec.held_out_from(split);
        let most = spec.max_length.map_or(usize::MAX, |most| most as usize);
        let mut chosen = Vec::new();
        let mut ranges = Vec::new();
        for (index, whole) in (0..).zip(&self.ranges).filter(|(index, _)| self.splits[*index as usize] == split) {
            let end = match (whole.len() > held_out.len(), turn) {
                (true, _) => whole.end - (held_out.len() - turn),
                (false, 0) => whole.end,
                (false, _) => continue,
            };
            chosen.push(index);
            ranges.push(whole.start.max(end.saturating_sub(most))..end);
        }
        if chosen.is_empty() {
            return Ok(None);
        }
        if i32::try_from(ranges.iter().map(Range::len).sum::<usize>()).is_err() {
            return Err("a sequence has more than the limit of 2^31 events; give the step a `max_length`".into());
        }
        let offsets = OffsetBuffer::<i32>::from_lengths(ranges.iter().map(Range::len));
        let (lists, latest) = self.values.split_at(spec.lists.len());
        let list_of = |values: &ArrayRef| -> Result<ArrayRef, Failure> {
            let item = Field::new_list_field(values.data_type().clone(), true);
            Ok(Arc::new(ListArray::new(item.into(), offsets.clone(), copy_ranges(values, &ranges)?, None)))
        };
        let last_events = chosen.iter().map(|&index: &u32| self.ranges[index as usize].end as u32 - 1);
        let ids: Vec<SequenceId> = chosen.iter().map(|&index| self.ids[index as usize]).collect();
        Ok(Some(SequenceRows {
            split: turn.checked_sub(1).map_or(split, |place| held_out[place]),
            keys: self.keys.take(&chosen),
            ids: FixedSizeBinaryArray::new(ID_BYTES as i32, ids.into_flattened().into(), None),
            lists: lists.iter().map(list_of).collect::<Result<_, _>>()?,
            latest: take_columns(latest, &UInt32Array::from_iter_values(last_events))?,
        }))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_id_stays() {
        assert_eq!(super::id_of(b"ann", 1, -2), [83, 171, 83, 143, 212, 203, 237, 205, 30, 148, 26, 141]);
    }
}
