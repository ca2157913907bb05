//! A column of category values, as byte strings.

use std::cmp::Ordering;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::prefetch::prefetch;

const INLINE: usize = 15;
/// Room is made in advance for values of up to this length. The ranges may cover only a part of their buffer.
const LONGEST_USUAL: usize = 256;
const NULL: u8 = 0x40;
const LONG: u8 = 0x80;
const LENGTH_BYTES: usize = size_of::<u64>();

/// Their keys share the 32 bits of hash that a table's bucket keeps.
pub(crate) const WORDS_WITH_ONE_HASH: [u64; 2] = [47_943, 137_975];

/// The last byte is a tag. Up to 15 it is the length of a value held inline, padded with zeros. A `LONG` cell holds its
/// value's hash and its place in the arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Cell([u8; 16]);

impl Cell {
    #[inline(always)]
    fn new(payload: u128, tag: u8) -> Self {
        Self((payload | u128::from(tag) << 120).to_le_bytes())
    }

    /// For a value of up to [`INLINE`] bytes. Two loads that may overlap spare a call to copy an unknown length.
    #[inline(always)]
    fn inline(value: &[u8]) -> Self {
        let payload = match (value.first_chunk(), value.last_chunk()) {
            (Some(&first), Some(&last)) => {
                u128::from(u64::from_le_bytes(first)) | u128::from(u64::from_le_bytes(last)) << (8 * (value.len() - 8))
            }
            _ => value.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)).into(),
        };
        Self::new(payload, value.len() as u8)
    }

    #[inline(always)]
    fn tag(self) -> u8 {
        self.0[15]
    }

    #[inline(always)]
    fn halves(self) -> (u64, u64) {
        let bits = u128::from_le_bytes(self.0);
        (bits as u64, (bits >> 64) as u64)
    }

    /// Whether both are null, or hold one value inline.
    #[inline(always)]
    pub(crate) fn is_same_short(self, other: Self) -> bool {
        let own = self.halves();
        let theirs = other.halves();
        (own.0 ^ theirs.0) | (own.1 ^ theirs.1) | u64::from(self.tag() & LONG) == 0
    }

    #[inline(always)]
    pub(crate) fn hash(self) -> u64 {
        let (low, high) = self.halves();
        if self.tag() == LONG {
            return low;
        }
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        fold(fold(low ^ 0x243f_6a88_85a3_08d3, high ^ 0x1319_8a2e_0370_7345), 0x9e37_79b9_7f4a_7c15)
    }
}

/// Byte strings and nulls. Values of up to 15 bytes take 16; longer ones also take their length and 8 more.
///
/// Numbers become keys through [`KeyEncoding`](crate::KeyEncoding), so that one table and one order serve every type.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Keys {
    #[serde(with = "crate::as_bytes")]
    pub(crate) cells: Vec<Cell>,
    #[serde(with = "serde_bytes")]
    pub(crate) arena: Vec<u8>,
}

impl Keys {
    /// An empty column with room for `capacity` short values.
    pub fn with_capacity(capacity: usize) -> Self {
        Self { cells: Vec::with_capacity(capacity), arena: Vec::new() }
    }

    /// The values at `ranges` of one buffer, as Arrow lays out text.
    pub fn from_ranges(data: &[u8], ranges: impl ExactSizeIterator<Item = Range<usize>>) -> Self {
        /// For each length, the bits of a value that long, and the bits of its tag.
        static MASKS: [(u128, u128); INLINE + 1] = {
            let mut masks = [(0, 0); INLINE + 1];
            let mut length = 0;
            while length <= INLINE {
                masks[length] = ((1 << (8 * length)) - 1, (length as u128) << 120);
                length += 1;
            }
            masks
        };
        let are_long = data.len() > INLINE * ranges.len();
        let arena = Vec::with_capacity(if are_long {
            data.len().min(LONGEST_USUAL * ranges.len()) + LENGTH_BYTES * ranges.len()
        } else {
            0
        });
        let mut keys = Self { cells: Vec::with_capacity(ranges.len()), arena };
        for range in ranges {
            match data[range.start..].first_chunk() {
                // One wide load and a mask, where a copy of unknown length would be a call.
                Some(window) if range.end.wrapping_sub(range.start) <= INLINE => {
                    let (mask, tag) = MASKS[range.end - range.start];
                    keys.cells.push(Cell((u128::from_le_bytes(*window) & mask | tag).to_le_bytes()));
                }
                _ => keys.push_apart(&data[range]),
            }
        }
        keys
    }

    /// If this were inlined, the usual cell would pass through the stack on its way, which takes several times as long.
    #[inline(never)]
    fn push_apart(&mut self, value: &[u8]) {
        self.push(Some(value));
    }

    /// Eight big-endian bytes for each word, so that the keys sort as the words do.
    pub fn from_words(words: impl Iterator<Item = u64>) -> Self {
        Self { cells: words.map(|word| Cell::new(word.swap_bytes().into(), 8)).collect(), arena: Vec::new() }
    }

    /// How many keys there are, nulls included.
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// What it takes in memory.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.cells[..]) + self.arena.len()
    }

    /// Whether there is no key.
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// Appends a value, or a null.
    #[inline]
    pub fn push(&mut self, value: Option<&[u8]>) {
        self.cells.push(value.map_or(Cell::new(0, NULL), |value| make_cell(value, &mut self.arena)));
    }

    /// A key's cell, and what holds its arena. A short one needs no allocation.
    pub(crate) fn lone_cell(value: Option<&[u8]>) -> (Cell, Self) {
        let mut holder = Self::default();
        (value.map_or(Cell::new(0, NULL), |value| make_cell(value, &mut holder.arena)), holder)
    }

    /// Appends a long value as if it had that hash, to check that tables compare values.
    pub(crate) fn push_with_hash(&mut self, value: &[u8], hash: u64) {
        self.cells.push(store_long(value, hash, &mut self.arena));
    }

    /// Turns the key at `index` into a null.
    pub fn set_null(&mut self, index: usize) {
        self.cells[index] = Cell::new(0, NULL);
    }

    /// Whether the key at `index` is null.
    #[inline]
    pub fn is_null(&self, index: usize) -> bool {
        self.cells[index].tag() == NULL
    }

    /// The value at `index`, or `None` for a null.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let cell = &self.cells[index];
        match cell.tag() {
            NULL => None,
            LONG => Some(self.long_value(*cell)),
            length => Some(&cell.0[..usize::from(length)]),
        }
    }

    /// Every key, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The bytes of all values end to end, and where each ends. A null is empty.
    pub fn concatenated(&self) -> (Vec<u8>, Vec<usize>) {
        let mut data = Vec::with_capacity(self.len() * 8 + self.arena.len() + 16);
        let end = |cell: &Cell| {
            match cell.tag() {
                NULL => {}
                LONG => data.extend_from_slice(self.long_value(*cell)),
                length => {
                    // A copy of fixed size is one instruction.
                    data.extend_from_slice(&cell.0);
                    data.truncate(data.len() - 16 + usize::from(length));
                }
            }
            data.len()
        };
        let ends = self.cells.iter().map(end).collect();
        (data, ends)
    }

    /// If all values have one length, other than 0: that length, and the values end to end. A null takes as much room.
    pub fn fixed_width(&self) -> Option<(usize, Vec<u8>)> {
        let width = self.iter().flatten().next()?.len();
        if width == 0 || self.iter().flatten().any(|value| value.len() != width) {
            return None;
        }
        let mut data = vec![0; self.len() * width + 16];
        for (cell, at) in self.cells.iter().zip((0..).step_by(width)) {
            match cell.tag() {
                NULL => data[at..at + width].fill(0),
                LONG => data[at..at + width].copy_from_slice(self.long_value(*cell)),
                _ => data[at..at + 16].copy_from_slice(&cell.0),
            }
        }
        data.truncate(self.len() * width);
        Some((width, data))
    }

    /// The keys at `indices`.
    pub fn take(&self, indices: &[u32]) -> Self {
        if self.arena.is_empty() {
            return Self {
                cells: indices.iter().map(|&index| self.cells[index as usize]).collect(),
                arena: Vec::new(),
            };
        }
        /// A long value takes two trips to memory, for its cell and for its bytes. Each starts so many keys early.
        const AHEAD: usize = 8;
        // Growing the arena as it fills would copy it again and again.
        let expected = self.arena.len() / self.len().max(1) * indices.len();
        let mut arena = Vec::with_capacity(expected + expected / 8);
        let cell = |(place, &index): (usize, &u32)| {
            if let Some(&later) = indices.get(place + 2 * AHEAD) {
                prefetch(&self.cells[later as usize]);
                self.prefetch_value(indices[place + AHEAD] as usize);
            }
            self.copy_cell(index as usize, &mut arena)
        };
        Self { cells: indices.iter().enumerate().map(cell).collect(), arena }
    }

    /// Asks for the bytes of a long value, without waiting for them.
    #[inline(always)]
    pub(crate) fn prefetch_value(&self, index: usize) {
        let Some(cell) = self.cells.get(index).filter(|cell| cell.tag() == LONG) else { return };
        let start = (cell.halves().1 << 8 >> 8) as usize;
        [start, start + 48].into_iter().filter_map(|at| self.arena.get(at)).for_each(prefetch);
    }

    /// Appends the key at `index` of `other`.
    #[inline]
    pub fn push_from(&mut self, other: &Self, index: usize) {
        self.cells.push(other.copy_cell(index, &mut self.arena));
    }

    /// Appends some neighbouring keys of `other`.
    #[doc(hidden)]
    pub fn extend_from(&mut self, other: &Self, indices: Range<usize>) {
        if other.arena.is_empty() {
            self.cells.extend_from_slice(&other.cells[indices]);
        } else {
            indices.for_each(|index| self.push_from(other, index));
        }
    }

    /// Puts the keys of each part at that part's positions, which lie in `0..len` and differ. Any other is null.
    pub fn scatter<'a>(len: usize, parts: impl Iterator<Item = (&'a Self, &'a [u32])>) -> Self {
        let mut all = Self { cells: vec![Cell::new(0, NULL); len], arena: Vec::new() };
        for (part, positions) in parts {
            for (index, &position) in positions.iter().enumerate() {
                all.cells[position as usize] = part.copy_cell(index, &mut all.arena);
            }
        }
        all
    }

    /// Divides the indices that `wanted` accepts among `parts` by hash, so that equal keys always meet in one part.
    pub fn partition(&self, parts: usize, wanted: impl Fn(usize) -> bool) -> Vec<Vec<u32>> {
        let expected = self.len() / parts + self.len() / (8 * parts) + 8;
        let mut indices: Vec<Vec<u32>> = (0..parts).map(|_| Vec::with_capacity(expected)).collect();
        for (index, cell) in self.cells.iter().enumerate().filter(|(index, _)| wanted(*index)) {
            // The low half of the hash, since tables index by the high half.
            let part = (u64::from(cell.hash() as u32) * parts as u64) >> 32;
            indices[part as usize].push(index as u32);
        }
        indices
    }

    /// The hash by which keys are divided among workers, and ordered in stored state. It therefore never changes.
    #[doc(hidden)]
    #[inline]
    pub fn stable_hash(&self, index: usize) -> u32 {
        self.cells[index].hash() as u32
    }

    /// The same for a key that is in no column.
    #[doc(hidden)]
    #[inline]
    pub fn stable_hash_of(key: Option<&[u8]>) -> u32 {
        match key {
            Some(long) if long.len() > INLINE => xxh3_64(long) as u32,
            Some(short) => Cell::inline(short).hash() as u32,
            None => Cell::new(0, NULL).hash() as u32,
        }
    }

    /// Orders keys by their bytes, with null first.
    #[doc(hidden)]
    #[inline]
    pub fn order(&self, index: usize, other: &Self, other_index: usize) -> Ordering {
        self.compare(index, other, other_index)
    }

    /// Whether two keys are equal.
    #[doc(hidden)]
    #[inline]
    pub fn is_same(&self, index: usize, other: &Self, other_index: usize) -> bool {
        self.equals(index, other, other.cells[other_index])
    }

    /// A key's first eight bytes, as a number that never sorts against [`order`](Self::order).
    #[doc(hidden)]
    #[inline]
    pub fn prefix(&self, index: usize) -> u64 {
        self.word_at(index, 0)
    }

    #[inline(always)]
    pub(crate) fn equals(&self, index: usize, other: &Self, cell: Cell) -> bool {
        let own = self.cells[index];
        if cell.tag() == LONG {
            own.tag() == LONG && self.long_value(own) == other.long_value(cell)
        } else {
            own == cell
        }
    }

    /// Orders values by their bytes, with null first.
    #[inline(always)]
    pub(crate) fn compare(&self, index: usize, other: &Self, other_index: usize) -> Ordering {
        let own = self.cells[index];
        let theirs = other.cells[other_index];
        if (own.tag() | theirs.tag()) <= INLINE as u8 {
            u128::from_be_bytes(own.0).cmp(&u128::from_be_bytes(theirs.0))
        } else {
            self.get(index).cmp(&other.get(other_index))
        }
    }

    /// Eight bytes from `skip` on, padded with zeros, as a number that sorts as they do.
    #[inline]
    pub(crate) fn word_at(&self, index: usize, skip: usize) -> u64 {
        let cell = self.cells[index];
        if cell.tag() != LONG {
            if skip == 0 {
                return cell.halves().0.swap_bytes();
            }
            let value = u128::from_be_bytes(cell.0) & !0xff;
            return ((value << (8 * skip.min(INLINE))) >> 64) as u64;
        }
        let rest = self.long_value(cell).get(skip..).unwrap_or_default();
        if let Some(word) = rest.first_chunk() {
            return u64::from_be_bytes(*word);
        }
        let mut word = [0; 8];
        word[..rest.len().min(8)].copy_from_slice(&rest[..rest.len().min(8)]);
        u64::from_be_bytes(word)
    }

    #[inline(always)]
    fn copy_cell(&self, index: usize, arena: &mut Vec<u8>) -> Cell {
        let cell = self.cells[index];
        if cell.tag() == LONG { store_long(self.long_value(cell), cell.hash(), arena) } else { cell }
    }

    #[inline]
    fn long_value(&self, cell: Cell) -> &[u8] {
        let start = (cell.halves().1 << 8 >> 8) as usize;
        let length = bytemuck::pod_read_unaligned::<u64>(&self.arena[start..start + LENGTH_BYTES]);
        &self.arena[start + LENGTH_BYTES..][..u64::from_le(length) as usize]
    }
}

#[inline]
fn make_cell(value: &[u8], arena: &mut Vec<u8>) -> Cell {
    if value.len() > INLINE {
        return store_long(value, xxh3_64(value), arena);
    }
    Cell::inline(value)
}

fn store_long(value: &[u8], hash: u64, arena: &mut Vec<u8>) -> Cell {
    let cell = Cell::new(u128::from(hash) | (arena.len() as u128) << 64, LONG);
    arena.extend_from_slice(&(value.len() as u64).to_le_bytes());
    arena.extend_from_slice(value);
    cell
}

impl<V: AsRef<[u8]>> FromIterator<Option<V>> for Keys {
    fn from_iter<I: IntoIterator<Item = Option<V>>>(values: I) -> Self {
        let mut keys = Self::default();
        values.into_iter().for_each(|value| keys.push(value.as_ref().map(AsRef::as_ref)));
        keys
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, value};

    #[test]
    fn the_words_with_one_hash_have_it() {
        let cells = Keys::from_words(WORDS_WITH_ONE_HASH.into_iter()).cells;
        assert_eq!(cells[0].hash() >> 32, cells[1].hash() >> 32);
    }

    /// Datasets are stored in the order of these.
    #[test]
    fn the_stable_hash_stays() {
        let values = [None, Some(""), Some("68fd1e64"), Some("a value too long to be held inline")];
        let keys: Keys = values.into_iter().collect();
        let hashes = values.map(|value| Keys::stable_hash_of(value.map(str::as_bytes)));
        assert_eq!(hashes, [0, 1, 2, 3].map(|index| keys.stable_hash(index)));
        assert_eq!(hashes, [1762140521, 458238952, 288717664, 3539651647]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn values_survive_concatenation(values in vec(value(), 0..60)) {
            let (data, ends) = values.iter().map(Some).collect::<Keys>().concatenated();
            prop_assert_eq!(&data, &values.concat());
            let keys = Keys::from_ranges(&data, ends.iter().zip(&values).map(|(&end, value)| end - value.len()..end));
            prop_assert!(keys.iter().eq(values.iter().map(|value| Some(&value[..]))));
        }

        #[test]
        fn scatter_undoes_a_partition(values in vec(proptest::option::of(value()), 0..60), parts in 1..5usize) {
            let keys: Keys = values.iter().cloned().collect();
            let indices = keys.partition(parts, |_| true);
            let taken: Vec<Keys> = indices.iter().map(|indices| keys.take(indices)).collect();
            for (index, part) in taken.iter().enumerate() {
                prop_assert!(taken[..index].iter().all(|other| other.iter().all(|key| part.iter().all(|own| own != key))));
            }
            let again = Keys::scatter(keys.len(), taken.iter().zip(indices.iter().map(Vec::as_slice)));
            prop_assert!(again.iter().eq(values.iter().map(Option::as_deref)));
        }
    }
}
