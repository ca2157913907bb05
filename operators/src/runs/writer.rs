//! Writes a run, a piece at a time.

use std::rc::Rc;

use shardmill_kernels::Keys;

use super::piece::push_entry;
use super::{Difference, Failure, Home, Order, Piece, Record, Records, RunFiles};

/// A piece is laid out in memory, and the commit record lists each.
const PIECE_BYTES: usize = 4 << 20;

/// Takes keys in order.
pub struct RunWriter {
    files: Rc<dyn RunFiles>,
    order: Order,
    entries: Vec<u8>,
    /// Each entry's place, and where it ends.
    ends: Vec<(u32, usize)>,
    record: Vec<u8>,
    pieces: Vec<Piece>,
}

impl RunWriter {
    /// For a table with that order.
    pub fn new(files: Rc<dyn RunFiles>, order: Order) -> Self {
        Self { files, order, entries: Vec::new(), ends: Vec::new(), record: Vec::new(), pieces: Vec::new() }
    }

    /// Appends the key at `index`, unless its record changes nothing.
    #[inline]
    pub fn push<R: Difference>(&mut self, keys: &Keys, index: usize, record: &R) -> Result<(), Failure> {
        if record.is_nothing() {
            return Ok(());
        }
        self.push_key(self.order.place(keys, index), keys.get(index), record)
    }

    /// Appends a key that has this place.
    #[inline]
    pub(crate) fn push_key(&mut self, place: u32, key: Option<&[u8]>, record: &impl Record) -> Result<(), Failure> {
        // Counts and ids fit here, which is faster to write to than a list that may grow.
        if let Ok(bytes) = postcard::to_slice(record, &mut [0; 16]) {
            return self.push_bytes(place, key, bytes);
        }
        let mut bytes = std::mem::take(&mut self.record);
        bytes.clear();
        postcard::to_io(record, &mut bytes)?;
        let pushed = self.push_bytes(place, key, &bytes);
        self.record = bytes;
        pushed
    }

    /// The same, with the record as it is stored.
    #[inline]
    pub(crate) fn push_bytes(&mut self, place: u32, key: Option<&[u8]>, record: &[u8]) -> Result<(), Failure> {
        push_entry(&mut self.entries, key, record);
        self.ends.push((place, self.entries.len()));
        if self.entries.len() >= PIECE_BYTES { self.write_piece() } else { Ok(()) }
    }

    /// Appends each of them.
    pub fn extend<R: Difference>(&mut self, Records { keys, records }: &Records<R>) -> Result<(), Failure> {
        records.iter().enumerate().try_for_each(|(index, record)| self.push(keys, index, record))
    }

    /// The pieces of the run.
    pub fn finish(mut self) -> Result<Vec<Piece>, Failure> {
        if !self.ends.is_empty() {
            self.write_piece()?;
        }
        Ok(self.pieces)
    }

    fn write_piece(&mut self) -> Result<(), Failure> {
        let (mut piece, content) = Piece::new(&self.entries, &self.ends);
        if u32::try_from(content.len()).is_err() {
            return Err("the state of one key is larger than the limit of 4 GiB".into());
        }
        match self.files.append(content)? {
            Home::File(file, offset) => (piece.file, piece.offset) = (file, offset),
            Home::Memory(content) => piece.content = Some(content),
        }
        self.pieces.push(piece);
        self.entries.clear();
        self.ends.clear();
        Ok(())
    }
}
