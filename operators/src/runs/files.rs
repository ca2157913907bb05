//! Where pieces lie, and reading parts of them.

use std::ops::Range;

use bytes::Bytes;

use super::Piece;
use crate::Exhausted;

/// Whatever a store fails with.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Fills a buffer with the bytes of a piece from an offset on.
pub type ReadRange = Box<dyn FnMut(u64, &mut [u8]) -> Result<(), Failure>>;

pub(crate) fn or_raise<T>(outcome: Result<T, Failure>) -> T {
    outcome.unwrap_or_else(|failure| Exhausted::Runs(failure).raise())
}

/// Where a new piece has been put.
pub enum Home {
    /// In a file, at an offset.
    File(String, u64),
    /// Nowhere, so the piece holds its bytes itself.
    Memory(Bytes),
}

/// The files that pieces lie in.
pub trait RunFiles {
    /// Stores a new piece. It can be read at once.
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure>;

    /// Opens a piece that does not hold its bytes.
    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure>;

    /// What to say of a piece that fails its checks.
    fn damaged(&self, piece: &Piece) -> Failure;
}

/// Keeps no file.
pub struct InMemory;

impl RunFiles for InMemory {
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure> {
        Ok(Home::Memory(content.into()))
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        Err(self.damaged(piece))
    }

    fn damaged(&self, _: &Piece) -> Failure {
        "a run in memory is damaged".into()
    }
}

/// An open piece, with a buffer for what has last been read of it.
pub(super) struct Window {
    read: Option<ReadRange>,
    range: Range<usize>,
    buffer: Vec<u8>,
}

impl Window {
    pub fn open(files: &dyn RunFiles, piece: &Piece) -> Result<Self, Failure> {
        let read = if piece.content.is_some() { None } else { Some(files.open(piece)?) };
        Ok(Self { read, range: 0..0, buffer: Vec::new() })
    }

    /// Some bytes of the piece. If they have to be read, so is all up to where `ahead` says.
    #[inline]
    pub fn get<'a>(
        &'a mut self,
        piece: &'a Piece,
        range: Range<usize>,
        ahead: impl FnOnce() -> usize,
    ) -> Result<&'a [u8], Failure> {
        let Some(read) = &mut self.read else {
            return Ok(piece.content.as_ref().and_then(|content| content.get(range)).unwrap_or_default());
        };
        if range.start < self.range.start || range.end > self.range.end {
            self.range = range.start..ahead().clamp(range.end, piece.bytes as usize);
            self.buffer.resize(self.buffer.len().max(self.range.len()), 0);
            read(range.start as u64, &mut self.buffer[..self.range.len()])?;
        }
        Ok(&self.buffer[range.start - self.range.start..][..range.len()])
    }
}
