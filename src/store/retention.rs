//! Deletes retired files once their time is up, unless a tag needs them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use shardmill_base::error::Result;
use shardmill_base::stored::{self, files_in, names_in};

use super::tags::{self, EXPIRED, TAGS};
use super::{RETIRED, Store, TAGGED, record};

impl Store {
    /// Deletes what was retired more than `retain` ago, and what only deleted tags have kept.
    pub fn prune(&self, retain: Duration) -> Result<()> {
        let now = record::now();
        let is_due = |name: &String| {
            let time = name.split_once('-').and_then(|(_, time)| time.parse::<u64>().ok());
            time.is_some_and(|time| Duration::from_millis(now.saturating_sub(time)) >= retain)
        };
        let retired = self.root.join(RETIRED);
        let due: Vec<PathBuf> =
            names_in(&retired)?.iter().filter(|name| is_due(name)).map(|name| retired.join(name)).collect();
        // A tag is made without the lock. Its maker looks for this mark after writing the tag, and the tags are read here
        // after the mark is written, so one of the two sees the other.
        for folder in &due {
            match stored::write(&folder.join(EXPIRED), Vec::new()) {
                // A full disk needs the room back all the more.
                Err(_) if !self.is_in_bucket() => {}
                written => written?,
            }
        }
        let (deletions, names): (Vec<String>, Vec<String>) =
            names_in(&self.root.join(TAGS))?.into_iter().partition(|name| tags::is_deletion(name));
        if due.is_empty() && deletions.is_empty() {
            return Ok(());
        }
        if !deletions.is_empty() {
            self.tagged_files.take();
        }
        let needed = self.needed_by(&names)?;
        for folder in &due {
            self.keep_tagged(folder, &needed)?;
            self.remove_tree(folder)?;
        }
        if !deletions.is_empty() {
            self.remove_untagged(&needed)?;
        }
        deletions.iter().try_for_each(|name| stored::remove(&self.root.join(TAGS).join(name)))
    }

    fn needed_by(&self, tags: &[String]) -> Result<BTreeSet<String>> {
        let mut known = self.tagged_files.borrow_mut();
        known.retain(|name, _| tags.contains(name));
        for name in tags {
            if !known.contains_key(name)
                && let Some(state) = tags::read(&self.root, name)?
            {
                known.insert(name.clone(), tags::files_of(&state).collect());
            }
        }
        Ok(known.values().flatten().cloned().collect())
    }

    fn keep_tagged(&self, folder: &Path, needed: &BTreeSet<String>) -> Result<()> {
        if needed.is_empty() {
            return Ok(());
        }
        let kept: Vec<String> = files_in(folder)?.into_iter().filter(|path| needed.contains(path)).collect();
        let places: Vec<String> = kept.iter().map(|path| format!("{TAGGED}/{path}")).collect();
        let moves = kept.iter().zip(&places).map(|(path, place)| (folder.join(path), self.root.join(place)));
        self.storage.move_all(&moves.collect::<Vec<_>>())?;
        self.sync_folders(self.folders_of(places.iter()))
    }

    fn remove_untagged(&self, needed: &BTreeSet<String>) -> Result<()> {
        let folder = self.root.join(TAGGED);
        if needed.is_empty() {
            return self.remove_tree(&folder);
        }
        let mut unneeded = files_in(&folder)?.into_iter().filter(|path| !needed.contains(path));
        unneeded.try_for_each(|path| stored::remove(&folder.join(path)))
    }
}
