//! `_state/`: one writer at a time commits files whose meaning it does not know.
//!
//! A commit stages and syncs its files, creates its record, which must not exist yet, and then rolls forward from that record. Recovery
//! is the same roll forward.

mod chain;
mod places;
mod publish;
mod record;
mod run_file;
mod segment;
mod staging;
mod storage;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shardmill_base::error::{Error, ErrorKind, IoContext, Result};
use shardmill_base::lock::Lock;

pub(crate) use self::chain::{latest_header, read_earlier, read_latest};
pub(crate) use self::publish::open_published;
use self::record::Record;
pub(crate) use self::run_file::RunFile;
pub(crate) use self::segment::{
    Frames, SegmentWriter, check_segments, damaged, damaged_piece, from_failure, open_beside, open_piece, open_segment,
    read_frames, read_frames_beside,
};
pub(crate) use self::staging::{StagedFile, Staging};
pub(crate) use self::storage::{Disk, Storage};
use crate::model::state::State;

pub(crate) const STATE: &str = "_state";
const STAGE: &str = "_state/stage";
const SEGMENTS: &str = "_state/packs";
const RETIRED: &str = "_state/retired";
/// The staging folder of an attempt that was cut off, if it has a journal.
const PROGRESS: &str = "_state/progress";
/// The staged file in which an attempt notes what the next one can take over.
pub(crate) const JOURNAL: &str = "journal";
/// In the names of the segments that a journal points into.
const FIRST_COUNTS: [&str; 2] = ["-tallies0-", "-sums0-"];

/// Whether a commit is under way, or was cut off.
pub(crate) fn is_changing(root: &Path) -> bool {
    root.join(STAGE).exists()
}

/// The folders, or the files, in one of the state's own.
fn folders_in(root: &Path, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
    root.join(folder).read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The lock keeps writers apart, except on a file system that does not pass locks on.
fn another_writer(record: &Path) -> Error {
    Error::new(ErrorKind::Busy, "another writer has made this commit first, so this one was dropped")
        .with_remedy("run one writer at a time")
        .in_file(record.display())
}

/// What a commit changes.
#[derive(Default)]
pub(crate) struct Commit {
    /// Staged names and the paths that they get, in rounds. A round is on disk before the next begins.
    pub rounds: Vec<Vec<(String, String)>>,
    /// Every path that is shardmill's from now on. One that no longer is, is retired.
    pub published: BTreeSet<String>,
    /// Every segment that is needed from now on, with its length. New ones are staged under their own names.
    pub segments: BTreeMap<String, u64>,
}

/// The right to write to an output folder.
pub(crate) struct Store {
    root: PathBuf,
    storage: Arc<dyn Storage>,
    head: Record,
    lock: Lock,
}

impl Store {
    /// Takes the lock, finishes whatever an earlier writer left, and returns the latest commit's state.
    pub fn open(root: &Path, storage: Arc<dyn Storage>) -> Result<(Self, Option<State>)> {
        let lock = Lock::take(root, STATE)?;
        let mut store = Self { root: root.to_owned(), storage, head: Record::default(), lock };
        let state = store.recover()?;
        Ok((store, state))
    }

    /// Brings the folder to its latest commit, whatever came in between.
    pub fn recover(&mut self) -> Result<Option<State>> {
        self.check_held()?;
        let (head, state) = chain::read_head(&self.root)?.unzip();
        self.head = head.unwrap_or_default();
        if state.is_some() && self.root.join(STAGE).join(self.head.sequence.to_string()).exists() {
            self.roll_forward()?;
        }
        self.keep_progress();
        self.remove_tree(&self.root.join(STAGE))?;
        Ok(state)
    }

    /// Where the files of the last attempt at the next commit are, if it has left any.
    pub fn progress_folder(&self) -> PathBuf {
        self.root.join(PROGRESS)
    }

    pub fn drop_progress(&self) -> Result<()> {
        self.remove_tree(&self.progress_folder())
    }

    /// Sets a draft aside if it has a journal. An earlier one that is still there has not been taken over in full, and stays.
    fn keep_progress(&self) {
        let mut drafts = folders_in(&self.root, STAGE).filter(|folder| folder.join(JOURNAL).exists());
        if let Some(draft) = drafts.next().filter(|_| !self.progress_folder().exists()) {
            // Without it, the next attempt only takes longer.
            _ = self.storage.rename(&draft, &self.progress_folder());
            let is_needed = |path: &PathBuf| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                name == JOURNAL || FIRST_COUNTS.iter().any(|kind| name.contains(kind))
            };
            for path in folders_in(&self.root, PROGRESS).filter(|path| !is_needed(path)) {
                _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
            }
        }
    }

    /// An error if the state has been deleted from under this writer, so that another may have taken its place.
    pub fn check_held(&self) -> Result<()> {
        let recorded = |sequence: u64| self.root.join(record::path(sequence)).exists();
        if self.lock.is_held()
            && (self.head.sequence == 0 || recorded(self.head.sequence) || recorded(self.next_sequence()))
        {
            return Ok(());
        }
        Err(Error::output("it was deleted or replaced while shardmill was writing to it")
            .with_remedy("start again")
            .in_file(self.root.join(STATE).display()))
    }

    /// The published paths that have gone, or are no longer as long as they were.
    pub fn disturbed(&self) -> impl Iterator<Item = &String> {
        self.head.sizes.keys().filter(|path| !self.is_intact(path))
    }

    /// Whether the path is published, and still as long as it was.
    pub fn is_intact(&self, path: &str) -> bool {
        self.head
            .sizes
            .get(path)
            .is_some_and(|&size| self.root.join(path).metadata().is_ok_and(|now| now.len() == size))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The paths that the latest commit made shardmill's.
    pub fn published(&self) -> &BTreeSet<String> {
        &self.head.published
    }

    /// The number of the next commit, which no other has had.
    pub fn next_sequence(&self) -> u64 {
        self.head.sequence + 1
    }

    /// An empty place for the next commit's files. It has a name of its own until they are all there, so that a worker
    /// of an earlier try, frozen on another machine, finds nothing to write to when it wakes.
    pub fn stage(&self) -> Result<Staging> {
        let folder = self.root.join(STAGE).join(format!("draft-{:016x}", getrandom::u64().map_err(Error::internal)?));
        self.storage.create_folder(&folder).doing("create", &folder)?;
        Ok(Staging::new(folder, self.storage.clone()))
    }

    /// Makes the commit that leads from `before` to `state`, and leaves both as they are. Its files must be staged and
    /// synced. After an error, call [`recover`](Self::recover).
    pub fn commit(
        &mut self,
        staging: &Staging,
        commit: Commit,
        before: Option<&mut State>,
        state: &mut State,
    ) -> Result<()> {
        self.check_held()?;
        let (record, bytes) = self.head.followed_by(commit, staging, before, state)?;
        self.prepare_places(&record)?;
        staging.write("record", &bytes)?;
        staging.sync("record")?;
        // The folder of that number may have the files of another writer's commit, which is still to be finished.
        if self.root.join(record::path(record.sequence)).exists() {
            return Err(another_writer(&self.root.join(record::path(record.sequence))));
        }
        let folder = self.root.join(STAGE).join(record.sequence.to_string());
        self.remove_tree(&folder)?;
        self.storage.rename(staging.folder(), &folder).doing("write", &folder)?;
        let staging = Staging::new(folder, self.storage.clone());
        self.sync_folders([staging.folder().to_owned(), self.root.join(STAGE), self.root.join(STATE)])?;
        let place = self.root.join(record::path(record.sequence));
        if let Err(error) = self.storage.rename_new(&staging.path("record"), &place) {
            // A network file system can report a rename as failed after it has made it.
            match std::fs::read(&place) {
                Ok(there) if there == bytes => {}
                Ok(_) => return Err(another_writer(&place)),
                Err(_) => return Err(Error::io("write", &place, &error)),
            }
        }
        self.head = record;
        self.roll_forward().map_err(|error| error.within("the commit is recorded, and the next run will finish it"))
    }

    /// Gives back the room of a commit that was not recorded. What cannot be removed now, the next writer removes.
    pub fn abandon(&self, keeps_progress: bool) {
        let stage = self.root.join(STAGE);
        if self.lock.is_held() && !self.root.join(record::path(self.next_sequence())).exists() {
            if keeps_progress {
                self.keep_progress();
            }
            let folders = stage.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            folders
                .filter(|folder| !folder.ends_with(self.head.sequence.to_string()))
                .for_each(|folder| _ = self.remove_tree(&folder));
            _ = std::fs::remove_dir(stage);
        }
    }

    fn remove_tree(&self, folder: &Path) -> Result<()> {
        if folder.exists() { self.storage.remove_tree(folder).doing("remove", folder) } else { Ok(()) }
    }
}
