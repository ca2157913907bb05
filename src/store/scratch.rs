//! A local folder for files on their way to and from a bucket. Losing it loses nothing that is committed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use shardmill_base::error::{Error, ErrorKind, Result};

const PREFIX: &str = "shardmill-scratch-";

/// It is made when it is first needed, and removed when this is dropped, or else by the next process that makes one.
pub(crate) struct Scratch {
    parent: PathBuf,
    own: Mutex<Option<Folder>>,
}

struct Folder {
    path: PathBuf,
    /// Tells other processes that it is in use.
    _lock: Option<File>,
}

impl Scratch {
    /// Without a `parent` it lies in the system's temporary folder.
    pub fn new(parent: Option<&Path>) -> Self {
        Self { parent: parent.map_or_else(std::env::temp_dir, Path::to_owned), own: Mutex::default() }
    }

    /// If it has been deleted, there is a new one.
    pub fn folder(&self) -> Result<PathBuf> {
        let mut own = self.own.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(folder) = own.as_ref().filter(|folder| folder.path.is_dir()) {
            return Ok(folder.path.clone());
        }
        let folder = Folder::make(&self.parent).map_err(|cause| self.failed(cause))?;
        remove_abandoned(&self.parent);
        Ok(own.insert(folder).path.clone())
    }

    pub fn failed(&self, cause: io::Error) -> Error {
        Error::new(ErrorKind::Io, format!("cannot keep a copy of a bucket's file in this folder: {cause}"))
            .with_remedy("run again, or name another folder with `--scratch`")
            .in_file(self.parent.display())
    }
}

impl Folder {
    /// It gets the name that others look for only once it is locked.
    fn make(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let unnamed = builder.prefix(".").rand_bytes(12).tempdir_in(parent)?;
        let lock = lock(unnamed.path());
        let name = unnamed.path().file_name().unwrap_or_default().to_string_lossy();
        let path = parent.join(format!("{PREFIX}{}", name.trim_start_matches('.')));
        fs::rename(unnamed.path(), &path)?;
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.path);
    }
}

fn lock(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|file| file.try_lock().is_ok())
}

/// Those of processes that were killed.
fn remove_abandoned(parent: &Path) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        if is_folder && entry.file_name().to_string_lossy().starts_with(PREFIX) && lock(&entry.path()).is_some() {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_folder_goes_and_one_in_use_stays() {
        let parent = tempfile::tempdir().unwrap();
        let abandoned = parent.path().join(format!("{PREFIX}killed"));
        fs::create_dir_all(abandoned.join("draft")).unwrap();
        let scratches = [(); 2].map(|()| Scratch::new(Some(parent.path())));
        let folders = scratches.each_ref().map(|scratch| scratch.folder().unwrap());
        assert!(!abandoned.exists() && folders.iter().all(|folder| folder.is_dir()));
        fs::remove_dir(&folders[0]).unwrap();
        assert!(scratches[0].folder().unwrap().is_dir());
        drop(scratches);
        assert_eq!(parent.path().read_dir().unwrap().count(), 0);
    }
}
