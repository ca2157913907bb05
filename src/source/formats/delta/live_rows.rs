//! The rows of a file that its deletion vector leaves. The engine numbers only those.

use std::ops::Range;

use arrow_array::BooleanArray;
use arrow_buffer::BooleanBufferBuilder;
use roaring::RoaringTreemap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

pub(super) struct LiveRows {
    deleted: RoaringTreemap,
}

impl LiveRows {
    pub fn without(deleted: RoaringTreemap) -> Self {
        Self { deleted }
    }

    /// How many of them lie before a row of the file.
    pub fn before(&self, row: u64) -> u64 {
        row - row.checked_sub(1).map_or(0, |last| self.deleted.rank(last))
    }

    /// The rows of the file from the first of these live rows to the last. There is at least one.
    pub fn span_of(&self, live: Range<u64>) -> Range<u64> {
        self.place_of(live.start)..self.place_of(live.end - 1) + 1
    }

    /// The row of the file that has so many live ones before it, and is one itself.
    fn place_of(&self, live: u64) -> u64 {
        let mut low = live;
        let mut high = live + self.deleted.len();
        while low < high {
            let middle = low.midpoint(high);
            if self.before(middle + 1) > live { high = middle } else { low = middle + 1 }
        }
        low
    }

    /// Which of these rows of the file are live. `None` if all are.
    pub fn among(&self, rows: Range<u64>) -> Option<BooleanArray> {
        let count = rows.end - rows.start;
        if self.before(rows.end) - self.before(rows.start) == count {
            return None;
        }
        let mut stays = BooleanBufferBuilder::new(count as usize);
        stays.append_n(count as usize, true);
        let mut deleted = self.deleted.iter();
        deleted.advance_to(rows.start);
        for row in deleted.take_while(|row| *row < rows.end) {
            stays.set_bit((row - rows.start) as usize, false);
        }
        Some(stays.finish().into())
    }
}

impl Serialize for LiveRows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        self.deleted.serialize_into(&mut bytes).map_err(serde::ser::Error::custom)?;
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for LiveRows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = ByteBuf::deserialize(deserializer)?;
        RoaringTreemap::deserialize_from(&bytes[..]).map(Self::without).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_span_holds_just_its_live_rows() {
        for pattern in 0..256u64 {
            let rows = LiveRows::without((0..8).filter(|row| pattern >> row & 1 == 1).collect());
            let live: Vec<u64> = (0..8).filter(|row| pattern >> row & 1 == 0).collect();
            for (start, end) in (0..live.len()).flat_map(|start| (start + 1..=live.len()).map(move |end| (start, end)))
            {
                let span = rows.span_of(start as u64..end as u64);
                let stays = rows.among(span.clone());
                let kept = span.enumerate().filter(|(place, _)| stays.as_ref().is_none_or(|stays| stays.value(*place)));
                assert_eq!(kept.map(|(_, row)| row).collect::<Vec<_>>(), live[start..end]);
            }
        }
    }
}
