//! Pieces that have a form of their own, and are only ever read whole. Such a piece has no blocks, and one checksum.

use std::ops::RangeInclusive;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::{Failure, Home, Piece, RunFiles};

impl Piece {
    /// `places` are those of its first key and its last.
    pub(crate) fn write_whole(
        files: &dyn RunFiles,
        content: Vec<u8>,
        places: RangeInclusive<u32>,
    ) -> Result<Self, Failure> {
        let (first, last) = places.into_inner();
        let mut piece = Self { first, last, bytes: content.len() as u64, seed: xxh3_64(&content), ..Self::default() };
        match files.append(content)? {
            Home::File(file, offset) => (piece.file, piece.offset) = (file, offset),
            Home::Memory(content) => piece.content = Some(content),
        }
        Ok(piece)
    }

    pub(crate) fn read_whole(&self, files: &dyn RunFiles) -> Result<Bytes, Failure> {
        if let Some(content) = &self.content {
            return Ok(content.clone());
        }
        let mut content = vec![0; self.bytes as usize];
        files.open(self)?(0, &mut content)?;
        if xxh3_64(&content) == self.seed { Ok(content.into()) } else { Err(files.damaged(self)) }
    }
}
