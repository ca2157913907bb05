//! Moves a commit's files into place, and what it replaces out of the way.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::remote::Object;
use shardmill_base::stop::Stop;
use shardmill_base::stored::{self, StoredFile, names_in};

use super::record::Record;
use super::{RETIRED, STATE, Store, TAGGED};

/// Opens a shard, even if a later commit has retired it.
pub(crate) fn open_published(root: &Path, path: &str) -> Result<StoredFile> {
    if let Some(file) = StoredFile::open(&root.join(path))? {
        return Ok(file);
    }
    open_retired(root, path)?.ok_or_else(|| {
        Error::output("this shard has gone")
            .with_remedy("read the latest version, and `tag` one that must stay, or make `output.retain` longer")
            .in_file(root.join(path).display())
    })
}

/// Opens the file that has this path in one of the folders of retired files, or that a tag has kept.
pub(super) fn open_retired(root: &Path, path: &str) -> Result<Option<StoredFile>> {
    let retired = root.join(RETIRED);
    let places: Vec<String> = match Object::at(&retired)? {
        Some(folder) => {
            let names = folder.list(&Stop::default())?.into_iter().map(|(name, _)| name);
            names.filter(|name| name.split_once('/').is_some_and(|(_, within)| within == path)).collect()
        }
        None => names_in(&retired)?.iter().map(|folder| format!("{folder}/{path}")).collect(),
    };
    let places = places.iter().map(|place| retired.join(place)).chain([root.join(TAGGED).join(path)]);
    places.map(|place| StoredFile::open(&place)).find_map(Result::transpose).transpose()
}

impl Store {
    /// The latest commit's draft goes last, and its absence says that all is done.
    pub(super) fn is_unfinished(&self) -> Result<bool> {
        stored::is_folder(&self.head.draft_folder(&self.root))
    }

    /// Each step can be taken again, and in a bucket by two writers at once.
    pub(super) fn roll_forward(&self) -> Result<()> {
        let staged = self.head.draft_folder(&self.root);
        self.sync_folders([self.root.join(STATE)])?;
        for round in &self.head.rounds {
            let moves = round.iter().map(|(name, path)| (staged.join(name), self.root.join(path)));
            self.storage.move_all(&moves.collect::<Vec<_>>())?;
            self.sync_folders(self.folders_of(round.iter().map(|(_, path)| path)))?;
        }
        // A writer that has finished this commit meanwhile may have published one of the retired paths again.
        if self.is_in_bucket() && !self.is_unfinished()? {
            return self.remove_tree(&staged);
        }
        let retired = self.retired_folder(&self.head);
        let moves = self.head.retired.iter().map(|path| (self.root.join(path), Self::retired_place(&retired, path)));
        self.storage.move_all(&moves.collect::<Vec<_>>())?;
        self.sync_folders(self.folders_of(self.head.retired.iter()))?;
        self.remove_tree(&staged)?;
        // A split that has gone leaves no folder, unless something else is in it.
        let emptied = self.folders_of(self.head.retired.iter().filter(|path| !path.starts_with(STATE)));
        emptied.iter().rev().filter(|_| !self.is_in_bucket()).for_each(|folder| _ = std::fs::remove_dir(folder));
        Ok(())
    }

    pub(super) fn sync_folders(&self, folders: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        folders
            .into_iter()
            .filter(|folder| !self.is_in_bucket() && folder.exists())
            .try_for_each(|folder| self.storage.sync(&folder).doing("sync", &folder))
    }

    pub(super) fn retired_folder(&self, record: &Record) -> PathBuf {
        self.root.join(RETIRED).join(format!("{}-{}", record.sequence, record.time))
    }

    /// Where a path goes in a commit's folder of retired files.
    pub(super) fn retired_place(retired: &Path, path: &str) -> PathBuf {
        retired.join(path.strip_prefix("_state/").unwrap_or(path))
    }

    /// The folders that hold these paths, and those that hold them, up to the output folder.
    pub(super) fn folders_of<'a>(&self, paths: impl Iterator<Item = &'a String>) -> BTreeSet<PathBuf> {
        let folders: BTreeSet<&Path> = paths.flat_map(|path| Path::new(path).ancestors().skip(1)).collect();
        folders.into_iter().map(|folder| self.root.join(folder)).collect()
    }
}
