//! A file for runs that do not outlast their process.

use std::cell::RefCell;
use std::io::{Read, Seek, SeekFrom, Write};
use std::rc::Rc;

use tempfile::SpooledTempFile;

use super::{Failure, Home, Piece, ReadRange, RunFiles};
use crate::Exhausted;
use crate::memory::{room_for_tables, scratch_folder};

/// A file with no name. It stays in memory while it is small beside the limit.
pub(crate) struct TemporaryFile(Rc<RefCell<SpooledTempFile>>);

impl TemporaryFile {
    /// It moves to disk at `most` bytes, if the limit has not made it do so.
    pub fn create(most: usize) -> Rc<dyn RunFiles> {
        Rc::new(Self(Rc::new(
            tempfile::spooled_tempfile_in((room_for_tables() / 16).min(most), scratch_folder()).into(),
        )))
    }
}

impl RunFiles for TemporaryFile {
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure> {
        let mut file = self.0.borrow_mut();
        let written = file.seek(SeekFrom::End(0)).and_then(|offset| file.write_all(&content).map(|()| offset));
        Ok(Home::File(String::new(), written.unwrap_or_else(|error| Exhausted::Scratch(error).raise())))
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        let file = self.0.clone();
        let start = piece.offset;
        Ok(Box::new(move |offset, buffer| {
            let mut file = file.borrow_mut();
            Ok(file.seek(SeekFrom::Start(start + offset)).and_then(|_| file.read_exact(buffer))?)
        }))
    }

    fn damaged(&self, _: &Piece) -> Failure {
        "a spill file is damaged".into()
    }
}
