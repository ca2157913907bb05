//! The events that an encoding's histories have: those of its commit, and the newer ones that a caller adds.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::ArrayRef;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result};
use shardmill_operators::EventBatch;
use shardmill_operators::runs::{Failure, Home, Piece, ReadRange, Run, RunFiles};
use shardmill_operators::stored::{EventRun, OpenRun, Stored, look_up};

use crate::model::events::{FileOrder, StoredHistory};
use crate::model::ledger::Extent;
use crate::steps::HistoryPlan;
use crate::steps::history::rows_of;
use crate::store::{damaged, from_failure};

/// What serving needs of a history.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ServedHistory {
    pub events: Vec<Arc<EventRun>>,
    pub tails: Arc<[Run]>,
}

impl From<StoredHistory> for ServedHistory {
    fn from(stored: StoredHistory) -> Self {
        Self { events: stored.events.into_values().collect(), tails: stored.tails.into() }
    }
}

impl ServedHistory {
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.events.iter().map(|own| &own.run).chain(&*self.tails).flat_map(|run| &run.pieces)
    }
}

/// The files that the runs of histories and of a core lie in, by their names. They are read or mapped, so a writer may delete them.
#[derive(Clone, Default)]
pub(super) struct EventFiles(Arc<HashMap<String, (Bytes, PathBuf)>>);

impl EventFiles {
    /// `known` are those of the last encoding.
    pub fn map<'a>(
        pieces: impl Iterator<Item = &'a Piece>,
        known: Option<&Self>,
        mut open: impl FnMut(&str) -> Result<(Bytes, PathBuf)>,
    ) -> Result<Self> {
        let mut files = HashMap::new();
        for piece in pieces {
            if !files.contains_key(&piece.file) {
                let known = known.and_then(|known| known.0.get(&piece.file).cloned());
                files.insert(piece.file.clone(), known.map_or_else(|| open(&piece.file), Ok)?);
            }
            let (content, path) = &files[&piece.file];
            if piece.offset + Extent::FRAME_HEADER + piece.bytes > content.len() as u64 {
                return Err(damaged(path, "cut short"));
            }
        }
        Ok(Self(Arc::new(files)))
    }
}

impl RunFiles for EventFiles {
    fn append(&self, _: Vec<u8>) -> Result<Home, Failure> {
        Err(Error::internal("an encoder stores no events").into())
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        let start = (piece.offset + Extent::FRAME_HEADER) as usize;
        let range = start..start + piece.bytes as usize;
        let file = self.0.get(&piece.file).filter(|(content, _)| range.end <= content.len());
        let content = file.ok_or_else(|| self.damaged(piece))?.0.slice(range);
        Ok(Box::new(move |offset, buffer| {
            buffer.copy_from_slice(&content[offset as usize..][..buffer.len()]);
            Ok(())
        }))
    }

    fn damaged(&self, piece: &Piece) -> Failure {
        damaged(self.0.get(&piece.file).map_or(piece.file.as_ref(), |(_, path)| path), "damaged").into()
    }
}

#[derive(Clone, Default)]
pub(super) struct Events {
    pub files: EventFiles,
    pub order: FileOrder,
    /// By history.
    pub newer: Vec<Vec<EventBatch>>,
}

impl Events {
    pub fn open(&self, served: &ServedHistory) -> Vec<OpenRun> {
        let files: Rc<dyn RunFiles> = Rc::new(self.files.clone());
        served.events.iter().map(|about| OpenRun { about: about.clone(), files: files.clone() }).collect()
    }

    /// What a history's node writes.
    pub fn features(
        &self,
        history: usize,
        plan: &HistoryPlan,
        served: &ServedHistory,
        inputs: &[ArrayRef],
    ) -> Result<ArrayRef> {
        let stored = Stored {
            events: self.open(served),
            tails: served.tails.clone(),
            tail_files: Rc::new(self.files.clone()),
            places: self.order.places(),
            ..Stored::default()
        };
        plan.results(look_up(&plan.spec, stored, &rows_of(inputs, 0)?, &self.newer[history]).map_err(from_failure)?)
    }
}
