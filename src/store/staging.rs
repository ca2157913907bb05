//! The folder where files wait, unseen, until they are whole.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shardmill_base::error::{IoContext, Result};
use shardmill_base::stop::Stop;

use super::Storage;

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

    /// Where its files are on this machine until they are synced.
    pub fn local_folder(&self) -> Result<PathBuf> {
        self.storage.local_folder(&self.folder).doing("write to", &self.folder)
    }

    pub fn create(&self, name: &str) -> Result<Box<dyn Write + Send>> {
        self.storage.create(&self.path(name)).doing("create", &self.path(name))
    }

    /// A file that holds no descriptor once it has been flushed, so that thousands can be under way.
    pub fn begin(&self, name: &str) -> Result<StagedFile> {
        Ok(StagedFile {
            open: Some(buffered(self.create(name)?)),
            path: self.path(name),
            storage: self.storage.clone(),
        })
    }

    /// Makes a file of others, which have been synced. It needs no sync of its own.
    pub fn join(&self, parts: &[PathBuf], name: &str) -> Result<()> {
        self.storage.join(parts, &self.path(name)).doing("write", &self.path(name))
    }

    /// Makes a complete file last: a disk syncs it, and a bucket has it uploaded.
    pub fn sync(&self, name: &str) -> Result<()> {
        self.sync_unless(name, &Stop::default())
    }

    pub(super) fn sync_unless(&self, name: &str, stop: &Stop) -> Result<()> {
        self.storage.finish(&self.path(name), stop).doing("write", &self.path(name))
    }

    /// Lets a disk catch up with a file, and uploads nothing.
    pub fn sync_so_far(&self, name: &str) -> Result<()> {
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

type Buffered = BufWriter<Box<dyn Write + Send>>;

fn buffered(file: Box<dyn Write + Send>) -> Buffered {
    BufWriter::with_capacity(256 << 10, file)
}

pub(crate) struct StagedFile {
    open: Option<Buffered>,
    path: PathBuf,
    storage: Arc<dyn Storage>,
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.open {
            Some(file) => file.write(bytes),
            None => self.open.insert(buffered(self.storage.append(&self.path)?)).write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.open.take().map_or(Ok(()), |mut file| file.flush())
    }
}
