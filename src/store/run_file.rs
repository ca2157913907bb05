//! Runs that one thread writes to a segment of their own.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use shardmill_base::error::Result;
use shardmill_operators::runs::{Failure, Home, Piece, ReadRange, RunFiles};

use super::segment::{damaged, open_piece_beside};
use super::{SegmentWriter, Staging};
use crate::model::ledger::Extent;

pub(crate) struct RunFile {
    folder: PathBuf,
    segment: RefCell<SegmentWriter>,
}

impl RunFile {
    pub fn create(staging: &Staging, name: String) -> Result<Rc<Self>> {
        Ok(Rc::new(Self { folder: staging.local_folder()?, segment: SegmentWriter::create(staging, name)?.into() }))
    }

    /// Appends a frame that is no piece of a run.
    pub fn append_frame(&self, frame: &[u8]) -> Result<Extent> {
        self.segment.borrow_mut().append(frame)
    }
}

impl RunFiles for RunFile {
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure> {
        let extent = self.append_frame(&content)?;
        Ok(Home::File(extent.segment, extent.offset))
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        Ok(open_piece_beside(&self.folder, piece)?)
    }

    fn damaged(&self, piece: &Piece) -> Failure {
        damaged(&self.folder.join(&piece.file), "damaged").into()
    }
}
