//! The folder where files wait, unseen, until they are whole.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Storage;
use crate::model::error::{IoContext, Result};

#[derive(Clone)]
pub(crate) struct Staging {
    folder: PathBuf,
    storage: Arc<dyn Storage>,
}

impl Staging {
    pub fn new(folder: PathBuf, storage: Arc<dyn Storage>) -> Self {
        Self { folder, storage }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn create(&self, name: &str) -> Result<Box<dyn Write + Send>> {
        self.storage.create(&self.path(name)).doing("create", &self.path(name))
    }

    pub fn sync(&self, name: &str) -> Result<()> {
        self.storage.sync(&self.path(name)).doing("write", &self.path(name))
    }

    /// Syncs side by side, which lets the file system share one flush among many files.
    pub fn sync_all(&self, names: &[String]) -> Result<()> {
        const THREADS: usize = 8;
        std::thread::scope(|scope| {
            let shares = names.chunks(names.len().div_ceil(THREADS).max(1));
            let threads: Vec<_> =
                shares.map(|names| scope.spawn(|| names.iter().try_for_each(|name| self.sync(name)))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    /// Writes a whole file, which still has to be synced.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.create(name)?.write_all(bytes).doing("write", &self.path(name))
    }
}
