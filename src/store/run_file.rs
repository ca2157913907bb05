//! Runs that one thread reads, or writes to a segment of their own.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use shardmill_base::error::Result;
use shardmill_operators::runs::{Failure, Home, Piece, ReadRange, RunFiles};

use super::segment::{damaged, damaged_piece, open_piece, open_piece_beside};
use super::{Downloads, SegmentWriter, Staging};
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

/// A dataset's committed runs, which are only read.
pub(crate) struct StoredRuns {
    root: PathBuf,
    downloads: Arc<Downloads>,
}

impl StoredRuns {
    pub fn of(root: &Path, scratch: Option<&Path>) -> Rc<Self> {
        Rc::new(Self { root: root.to_owned(), downloads: Arc::new(Downloads::new(scratch)) })
    }
}

impl RunFiles for StoredRuns {
    fn append(&self, _: Vec<u8>) -> Result<Home, Failure> {
        Err("committed runs never change".into())
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        Ok(open_piece(&self.root, None, piece, &self.downloads)?)
    }

    fn damaged(&self, piece: &Piece) -> Failure {
        damaged_piece(&self.root, piece).into()
    }
}
