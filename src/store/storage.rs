//! Every operation that changes an output, behind one trait: a bucket has its own, and tests fail each in turn.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use shardmill_base::error::{IoContext, Result};
use shardmill_base::stop::Stop;

pub(crate) trait Storage: Send + Sync {
    /// Fails if the file exists.
    fn create(&self, path: &Path) -> io::Result<Box<dyn Write + Send>>;
    fn append(&self, path: &Path) -> io::Result<Box<dyn Write + Send>>;
    /// Makes a new file of others, end to end. It may be another name of the only one.
    fn join(&self, parts: &[PathBuf], path: &Path) -> io::Result<()>;
    /// With its parents.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    /// Makes a file's content, or a folder's entries, last through a loss of power.
    fn sync(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Likewise, but fails if there is a file at `to`.
    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// One that does not exist is no error.
    fn remove_tree(&self, path: &Path) -> io::Result<()>;

    /// Makes a file that is complete last, and lets other machines read it.
    fn finish(&self, path: &Path, _stop: &Stop) -> io::Result<()> {
        self.sync(path)
    }

    /// Renames each of the files that exist.
    fn move_all(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()> {
        for (from, to) in moves {
            if !from.try_exists().doing("read", from)? {
                continue;
            }
            if let Some(folder) = to.parent().filter(|folder| !folder.exists()) {
                self.create_folder(folder).doing("create", folder)?;
            }
            self.rename(from, to).doing("write", to)?;
        }
        Ok(())
    }

    /// Where the files of a staging folder are on this machine until they are finished.
    fn local_folder(&self, folder: &Path) -> io::Result<PathBuf> {
        Ok(folder.to_owned())
    }
}

pub(crate) struct Disk;

impl Storage for Disk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn Write + Send>> {
        Ok(Box::new(File::create_new(path)?))
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn Write + Send>> {
        Ok(Box::new(File::options().append(true).open(path)?))
    }

    fn join(&self, parts: &[PathBuf], path: &Path) -> io::Result<()> {
        // Not every file system has links.
        if matches!(parts, [only] if fs::hard_link(only, path).is_ok()) {
            return Ok(());
        }
        let mut whole = File::create_new(path)?;
        parts.iter().try_for_each(|part| io::copy(&mut File::open(part)?, &mut whole).map(drop))?;
        whole.sync_all()
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        if !path.is_dir() {
            return File::options().write(true).open(path)?.sync_all();
        }
        shardmill_base::file::sync_folder(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        match tempfile::TempPath::try_from_path(from)?.persist_noclobber(to) {
            Ok(()) => Ok(()),
            // Some file systems have neither such a rename nor links. There the lock alone keeps writers apart.
            Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists && !to.exists() => fs::rename(from, to),
            Err(failed) => Err(failed.error),
        }
    }

    fn remove_tree(&self, path: &Path) -> io::Result<()> {
        if path.exists() { fs::remove_dir_all(path) } else { Ok(()) }
    }
}
