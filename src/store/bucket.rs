//! A bucket as the [`Storage`] of a commit. A staged file is written to a local folder, and uploaded once it is complete.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use shardmill_base::error::{Error, Result};
use shardmill_base::remote::{self, Object, Streams};
use shardmill_base::stop::Stop;
use shardmill_base::stored::StoredFile;

use super::scratch::Scratch;
use super::storage::Storage;

pub(super) struct Bucket {
    scratch: Scratch,
    streams: Streams,
}

pub(super) fn object_at(path: &Path) -> Result<Object> {
    Object::at(path)?.ok_or_else(|| Error::internal(format!("{} is in no bucket", path.display())))
}

/// The trait's errors are the system's, and carry ours through.
fn carried<T>(work: impl FnOnce() -> Result<T>) -> io::Result<T> {
    work().map_err(io::Error::other)
}

fn gone(path: &Path) -> io::Error {
    io::Error::other(Error::io("read", path, &io::ErrorKind::NotFound.into()))
}

impl Bucket {
    pub fn new(scratch: Option<&Path>, memory_limit: u64) -> Self {
        Self { scratch: Scratch::new(scratch), streams: Streams::within(memory_limit) }
    }

    /// Staged files lie directly in their draft's folder, whose name no other has.
    fn local_copy(&self, path: &Path) -> io::Result<PathBuf> {
        let folder = self.local_folder(path.parent().unwrap_or(path))?;
        Ok(folder.join(path.file_name().unwrap_or_default()))
    }

    fn local_error(&self, cause: io::Error) -> io::Error {
        io::Error::other(self.scratch.failed(cause))
    }

    fn writer(&self, file: io::Result<File>) -> io::Result<Box<dyn Write + Send>> {
        Ok(Box::new(file.map_err(|cause| self.local_error(cause))?))
    }
}

impl Storage for Bucket {
    fn create(&self, path: &Path) -> io::Result<Box<dyn Write + Send>> {
        self.writer(File::create_new(self.local_copy(path)?))
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn Write + Send>> {
        self.writer(File::options().append(true).open(self.local_copy(path)?))
    }

    fn join(&self, parts: &[PathBuf], path: &Path) -> io::Result<()> {
        if let [only] = parts {
            let is_copied = carried(|| remote::copy(&object_at(only)?, &object_at(path)?, &self.streams))?;
            return if is_copied { Ok(()) } else { Err(gone(only)) };
        }
        let mut whole = self.create(path)?;
        for part in parts {
            let file = carried(|| StoredFile::open(part))?.ok_or_else(|| gone(part))?;
            io::copy(&mut carried(|| file.reader(0..u64::MAX))?, &mut whole)?;
        }
        self.finish(path, &Stop::default())
    }

    /// A bucket has none.
    fn create_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    /// What has been uploaded lasts, and a local copy need not.
    fn sync(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn finish(&self, path: &Path, stop: &Stop) -> io::Result<()> {
        let copy = self.local_copy(path)?;
        // Another process has written it and uploaded it. A commit checks that all its files are there.
        if !copy.exists() {
            return Ok(());
        }
        carried(|| self.streams.upload(&copy, &object_at(path)?, stop))?;
        fs::remove_file(copy).map_err(|cause| self.local_error(cause))
    }

    fn move_all(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()> {
        let objects = moves.iter().map(|(from, to)| Ok((object_at(from)?, object_at(to)?)));
        remote::move_all(&objects.collect::<Result<Vec<_>>>()?, &self.streams)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        carried(|| self.move_all(&[(from.to_owned(), to.to_owned())]))
    }

    /// An empty object stays at `from`. It keeps its folder in being, as a disk would, until that is removed.
    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        let bytes = fs::read(self.local_copy(from)?).map_err(|cause| self.local_error(cause))?;
        carried(|| object_at(from)?.put(Bytes::new()))?;
        let is_created = carried(|| object_at(to)?.create(bytes.into()))?;
        if is_created { Ok(()) } else { Err(io::ErrorKind::AlreadyExists.into()) }
    }

    fn remove_tree(&self, path: &Path) -> io::Result<()> {
        _ = fs::remove_dir_all(self.local_folder(path)?);
        carried(|| {
            let folder = object_at(path)?;
            let names = folder.list(&Stop::default())?.into_iter().map(|(name, _)| name);
            remote::delete_all(
                &names.filter(|name| !name.is_empty()).map(|name| folder.join(&name)).collect::<Vec<_>>(),
            )
        })
    }

    fn local_folder(&self, folder: &Path) -> io::Result<PathBuf> {
        let local = carried(|| self.scratch.folder())?.join(folder.file_name().unwrap_or_default());
        fs::create_dir_all(&local).map_err(|cause| self.local_error(cause))?;
        Ok(local)
    }
}
