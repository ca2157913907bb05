//! The staging folders of attempts at a commit, and what becomes of them.
//!
//! A draft lies in `stage/N/`, where N is the commit that it is for, and has a name of its own. So neither another
//! writer nor a worker of an earlier attempt, frozen on another machine, ever writes to it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::remote;
use shardmill_base::stop::Stop;
use shardmill_base::stored::names_in;

use super::bucket::object_at;
use super::claim::Claim;
use super::{JOURNAL, STAGE, STATE, Staging, Store, record};

/// The staging folder of an attempt that was cut off, if it has a journal.
const PROGRESS: &str = "_state/progress";
/// In the names of the segments that a journal points into.
const FIRST_COUNTS: [&str; 2] = ["-tallies0-", "-sums0-"];

fn paths_in(folder: &Path) -> Vec<PathBuf> {
    names_in(folder).unwrap_or_default().iter().map(|name| folder.join(name)).collect()
}

impl Store {
    /// An empty place for the next commit's files.
    pub fn stage(&self) -> Result<Staging> {
        let name = format!("draft-{:016x}", getrandom::u64().map_err(Error::internal)?);
        let folder = self.root.join(STAGE).join(self.next_sequence().to_string()).join(name);
        self.draft.set(Some(folder.clone()));
        self.storage.create_folder(&folder).doing("create", &folder)?;
        Ok(Staging::new(folder, self.storage.clone()))
    }

    /// Whether a bucket has drafts of the next commit. Their writers may be alive, so they can be deleted only once a
    /// commit has taken their number.
    pub fn has_other_drafts(&self) -> bool {
        self.has_other_drafts
    }

    /// Gives back the room of a commit that was not recorded. What cannot be removed now, the next writer removes.
    pub fn abandon(&self, keeps_progress: bool) {
        let Some(draft) = self.draft.take() else { return };
        match &self.claim {
            Claim::Unlocked(_) => _ = self.remove_tree(&draft),
            Claim::Locked(lock) if lock.is_held() => {
                if keeps_progress {
                    self.keep_progress();
                }
                _ = self.remove_tree(&draft);
                _ = draft.ancestors().skip(1).take(2).try_for_each(std::fs::remove_dir);
            }
            Claim::Locked(_) => {}
        }
    }

    /// Deletes the drafts that can never be committed. Call it once the latest commit is finished.
    pub(super) fn clear_drafts(&mut self) -> Result<()> {
        let stage = self.root.join(STAGE);
        if !self.is_in_bucket() {
            return self.remove_tree(&stage);
        }
        let is_open = |path: &str| {
            let sequence = path.strip_prefix("_state/stage/").and_then(|rest| rest.split('/').next()?.parse().ok());
            sequence.is_some_and(|sequence: u64| sequence > self.head.sequence)
        };
        let root = object_at(&self.root)?;
        let staged = object_at(&stage)?.list(&Stop::default())?.into_iter().filter(|(name, _)| !name.is_empty());
        let (open, dead): (Vec<_>, Vec<_>) =
            staged.map(|(name, _)| format!("{STAGE}/{name}")).partition(|path| is_open(path));
        remote::delete_all(&dead.iter().map(|path| root.join(path)).collect::<Vec<_>>())?;
        let mut has_other_drafts = !open.is_empty();
        for upload in root.unfinished_uploads()? {
            if is_open(&upload.name) {
                has_other_drafts = true;
            } else if Path::new(&upload.name).starts_with(STATE) || self.head.published.contains(&upload.name) {
                root.abort(&upload)?;
            }
        }
        self.has_other_drafts = has_other_drafts;
        Ok(())
    }

    /// Deletes what else a bucket may have in its state: the progress of a disk that it was copied from, and the record of
    /// a writer so slow that its number had been used and retired.
    pub(super) fn clear_strays(&self) -> Result<()> {
        let names: BTreeSet<String> = names_in(&self.root.join(STATE))?.into_iter().collect();
        if names.contains("progress") {
            self.remove_tree(&self.progress_folder())?;
        }
        let numbers = names.iter().filter_map(|name| record::sequence_of(name));
        let strays = numbers.filter(|&sequence| sequence < self.head.chain.start);
        let strays = strays.map(|sequence| object_at(&self.root.join(record::path(sequence))));
        remote::delete_all(&strays.collect::<Result<Vec<_>>>()?)
    }

    /// Where the files of the last attempt at the next commit are, if it has left any.
    pub fn progress_folder(&self) -> PathBuf {
        self.root.join(PROGRESS)
    }

    pub fn drop_progress(&self) -> Result<()> {
        if self.is_in_bucket() { Ok(()) } else { self.remove_tree(&self.progress_folder()) }
    }

    /// Sets a draft on a disk aside if it has a journal. An earlier one that is still there has not been taken over in
    /// full, and stays.
    pub(super) fn keep_progress(&self) {
        let drafts = paths_in(&self.root.join(STAGE).join(self.next_sequence().to_string()));
        let draft = drafts.iter().find(|folder| folder.join(JOURNAL).exists());
        if let Some(draft) = draft.filter(|_| !self.progress_folder().exists()) {
            // Without it, the next attempt only takes longer.
            _ = self.storage.rename(draft, &self.progress_folder());
            let is_needed = |path: &PathBuf| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                name == JOURNAL || FIRST_COUNTS.iter().any(|kind| name.contains(kind))
            };
            for path in paths_in(&self.progress_folder()).into_iter().filter(|path| !is_needed(path)) {
                _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
            }
        }
    }
}
