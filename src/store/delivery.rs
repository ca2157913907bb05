//! Files that are written unseen and then put in a folder that has no state, on a disk or in a bucket.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use shardmill_base::error::{IoContext, Result};
use shardmill_base::paths::is_remote;
use shardmill_base::remote::Streams;
use shardmill_base::stop::Stop;
use shardmill_base::stored;
use tempfile::TempDir;

use super::scratch::Scratch;
use super::{Disk, Staging, Storage};
use crate::options::Options;

/// When it is dropped, what has not been delivered is deleted, and so are the folders that it made and left empty.
pub(crate) struct Delivery {
    destination: PathBuf,
    scratch: Scratch,
    streams: Streams,
    stop: Stop,
    staged: Vec<TempDir>,
    /// Innermost first.
    made: Vec<PathBuf>,
}

impl Delivery {
    pub fn to(destination: &Path, options: &Options) -> Self {
        let missing = destination.ancestors().take_while(|folder| !is_remote(destination) && !folder.exists());
        Self {
            destination: destination.to_owned(),
            scratch: Scratch::new(options.scratch.as_deref()),
            streams: Streams::within(options.memory()),
            stop: options.stop.clone(),
            staged: Vec::new(),
            made: missing.map(Path::to_owned).collect(),
        }
    }

    /// An empty local folder. On a disk it is hidden in the destination, so that its files can be renamed.
    pub fn stage(&mut self) -> Result<Staging> {
        let parent = if is_remote(&self.destination) { self.scratch.folder()? } else { self.destination.clone() };
        std::fs::create_dir_all(&parent).doing("create", &parent)?;
        let folder = tempfile::Builder::new().prefix(".shardmill-").tempdir_in(&parent).doing("write to", &parent)?;
        let staging = Staging::new(folder.path().to_owned(), Arc::new(Disk));
        self.staged.push(folder);
        Ok(staging)
    }

    /// Gives a staged file its name in the destination, in one step, and returns its path.
    pub fn deliver(&self, staged: &Path, name: &str) -> Result<PathBuf> {
        let path = self.destination.join(name);
        stored::deliver(staged, &path, &self.streams, &self.stop).map(|()| path)
    }

    /// Makes what has been delivered last through a loss of power.
    pub fn sync(&self) -> Result<()> {
        if is_remote(&self.destination) {
            return Ok(());
        }
        Disk.sync(&self.destination).doing("write to", &self.destination)
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.staged.clear();
        _ = self.made.iter().try_for_each(std::fs::remove_dir);
    }
}
