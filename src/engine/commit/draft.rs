//! Where an attempt at a commit reads its state and writes its files.

use std::path::{Path, PathBuf};

use crate::store::{STATE, Staging, Store};

pub(crate) struct Draft<'a> {
    pub root: &'a Path,
    /// It starts the names of new segments, and those of no stored one.
    pub sequence: u64,
    pub staging: Staging,
    /// `None` in a dry run, whose files lie outside the output.
    pub store: Option<&'a Store>,
}

impl<'a> Draft<'a> {
    /// That of a store's next commit.
    pub fn of(store: &'a Store, staging: Staging) -> Self {
        Self { root: store.root(), sequence: store.next_sequence(), staging, store: Some(store) }
    }

    /// Where spill files go, unless the options name another folder.
    pub fn work_folder(&self) -> PathBuf {
        if self.store.is_some() { self.root.join(STATE) } else { self.staging.folder().to_owned() }
    }

    pub fn segment_name(&self, kind: &str) -> String {
        format!("{}-{kind}", self.sequence)
    }
}
