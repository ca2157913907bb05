//! A piece of a run, as it is stored: blocks of a few entries each, and then where each block starts.
//!
//! The blocks divide the piece's places evenly, so a key's block is computed and not searched for. A block is its
//! entries and then a checksum, which also fails if the offsets that led to the block are wrong. An entry is the key's
//! length plus one (0 for null), the record's length, the key and the record.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Record;

/// A look for a key reads and checks a whole block, and each block costs 12 bytes.
const BLOCK_ENTRIES: usize = 8;
const BLOCK_BYTES: usize = 1024;
const OFFSET_BYTES: usize = size_of::<u32>();

/// The bytes of a piece are not those that were written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damaged;

/// Consecutive entries of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Piece {
    /// The file that it lies in.
    pub file: String,
    /// Where in that file.
    pub offset: u64,
    /// How long it is.
    pub bytes: u64,
    /// The place of its first key.
    pub first: u32,
    /// That of its last.
    pub last: u32,
    pub(super) blocks: u32,
    /// A hash of its entries. It goes into every checksum, so another piece's blocks do not pass.
    pub(super) seed: u64,
    /// Its bytes, if they are in memory or mapped.
    #[serde(skip)]
    pub content: Option<Bytes>,
}

/// A key, and its record as it is stored.
pub type Entry<'a> = (Option<&'a [u8]>, &'a [u8]);

impl Piece {
    /// Lays out entries. `ends` has each one's place, and where it ends. Returns the piece's bytes too.
    pub(super) fn new(entries: &[u8], ends: &[(u32, usize)]) -> (Self, Vec<u8>) {
        let blocks = (ends.len() / BLOCK_ENTRIES).max(entries.len() / BLOCK_BYTES).clamp(1, ends.len());
        let mut piece = Self {
            first: ends[0].0,
            last: ends[ends.len() - 1].0,
            blocks: blocks as u32,
            seed: xxh3_64(entries),
            ..Self::default()
        };
        let mut block_ends = vec![0; blocks];
        for &(place, end) in ends {
            block_ends[piece.block_of(place)] = end;
        }
        let mut content = Vec::with_capacity(entries.len() + 12 * blocks + OFFSET_BYTES);
        let mut offsets = vec![0u32.to_le_bytes()];
        let mut start = 0;
        for (block, end) in block_ends.into_iter().enumerate() {
            let own = &entries[start..end.max(start)];
            start += own.len();
            content.extend_from_slice(own);
            content.extend(piece.checksum(block, own));
            offsets.push((content.len() as u32).to_le_bytes());
        }
        content.extend_from_slice(offsets.as_flattened());
        piece.bytes = content.len() as u64;
        (piece, content)
    }

    /// The block for a place from `first` to `last`.
    #[inline]
    pub fn block_of(&self, place: u32) -> usize {
        (u64::from(place - self.first) * u64::from(self.blocks) / (u64::from(self.last - self.first) + 1)) as usize
    }

    /// Where the offsets of some blocks lie, the end of the last included.
    #[inline]
    pub(super) fn offsets_of(&self, blocks: Range<usize>) -> Range<usize> {
        let start = self.bytes as usize - OFFSET_BYTES * (self.blocks as usize + 1);
        start + OFFSET_BYTES * blocks.start..start + OFFSET_BYTES * (blocks.end + 1)
    }

    /// Where the block lies that is at `index` among some offsets.
    #[inline]
    pub(super) fn block_at(&self, offsets: &[u8], index: usize) -> Result<Range<usize>, Damaged> {
        let offsets = offsets.as_chunks::<OFFSET_BYTES>().0;
        let [start, end] = [index, index + 1].map(|at| u32::from_le_bytes(offsets[at]) as usize);
        if start <= end && end as u64 <= self.bytes { Ok(start..end) } else { Err(Damaged) }
    }

    #[inline]
    fn checksum(&self, block: usize, entries: &[u8]) -> [u8; 8] {
        (xxh3_64(entries) ^ self.seed.wrapping_add(block as u64)).to_le_bytes()
    }

    /// The entries of a block, once its bytes are checked.
    #[inline]
    pub(super) fn entries<'a>(&self, block: usize, bytes: &'a [u8]) -> Result<Entries<'a>, Damaged> {
        match bytes.split_last_chunk() {
            Some((entries, checksum)) if *checksum == self.checksum(block, entries) => Ok(Entries(entries)),
            _ => Err(Damaged),
        }
    }

    /// Where a block's offsets are, in a piece that has its content. A caller with many keys can have them fetched early.
    #[inline]
    pub fn offsets_in_content(&self, block: usize) -> Result<&[u8], Damaged> {
        self.content.as_ref().and_then(|content| content.get(self.offsets_of(block..block + 1))).ok_or(Damaged)
    }

    /// Likewise the block itself, unchecked.
    #[inline]
    pub fn block_in_content(&self, block: usize) -> Result<&[u8], Damaged> {
        let range = self.block_at(self.offsets_in_content(block)?, 0)?;
        self.content.as_ref().and_then(|content| content.get(range)).ok_or(Damaged)
    }

    /// The entries of a block, in a piece that has its content.
    #[inline]
    pub fn entries_in_content(&self, block: usize) -> Result<Entries<'_>, Damaged> {
        self.entries(block, self.block_in_content(block)?)
    }

    /// Whether both are the same bytes in the same place.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.file, self.offset, self.seed) == (&other.file, other.offset, other.seed)
    }

    /// How many blocks it has.
    pub fn blocks(&self) -> usize {
        self.blocks as usize
    }

    /// Reads an entry's record.
    #[inline]
    pub fn record<R: Record>(bytes: &[u8]) -> Result<R, Damaged> {
        postcard::from_bytes(bytes).map_err(|_| Damaged)
    }
}

#[inline]
pub(super) fn push_entry(entries: &mut Vec<u8>, key: Option<&[u8]>, record: &[u8]) {
    for mut length in [key.map_or(0, |key| key.len() + 1), record.len()] {
        while length >= 0x80 {
            entries.push(length as u8 | 0x80);
            length >>= 7;
        }
        entries.push(length as u8);
    }
    push_short(entries, key.unwrap_or_default());
    push_short(entries, record);
}

/// For up to 16 bytes, two copies of fixed size that may overlap spare a call to copy an unknown length.
#[inline(always)]
fn push_short(entries: &mut Vec<u8>, bytes: &[u8]) {
    #[inline(always)]
    fn push_ends<const HALF: usize>(entries: &mut Vec<u8>, bytes: &[u8]) {
        let end = entries.len() + bytes.len();
        entries.extend_from_slice(&bytes[..HALF]);
        entries.truncate(end - HALF);
        entries.extend_from_slice(&bytes[bytes.len() - HALF..]);
    }
    match bytes.len() {
        4..8 => push_ends::<4>(entries, bytes),
        8..=16 => push_ends::<8>(entries, bytes),
        _ => entries.extend_from_slice(bytes),
    }
}

/// Those of one block.
#[derive(Clone)]
pub struct Entries<'a>(&'a [u8]);

impl<'a> Entries<'a> {
    #[inline(always)]
    fn length(&mut self) -> Option<usize> {
        let mut length = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let byte = *self.0.split_off_first()?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Some(length)
    }

    /// The record of a key, as it is stored.
    #[inline]
    pub fn of_key(self, key: Option<&[u8]>) -> Option<&'a [u8]> {
        // Nearly all other keys differ in their last byte, which spares a call to compare them whole.
        let last = |key: Option<&[u8]>| key.and_then(<[u8]>::last).copied();
        self.filter(|(own, _)| last(*own) == last(key)).find(|(own, _)| *own == key).map(|(_, record)| record)
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        let key_length = self.length()?;
        let record_length = self.length()?;
        let key = self.0.split_off(..key_length.saturating_sub(1))?;
        Some(((key_length > 0).then_some(key), self.0.split_off(..record_length)?))
    }
}
