//! The writer's lock. The system lets go of it when its process ends, however that happens.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::STATE;
use crate::model::error::{Error, ErrorKind, IoContext, Result};

pub(crate) struct Lock {
    path: PathBuf,
    /// The folders that taking the lock made, innermost first.
    made: Vec<PathBuf>,
    file: File,
}

impl Lock {
    pub fn take(root: &Path) -> Result<Self> {
        let folder = root.join(STATE);
        let path = folder.join("lock");
        let made = folder.ancestors().take_while(|folder| !folder.exists()).map(Path::to_owned).collect();
        fs::create_dir_all(&folder).doing("create", &folder)?;
        let file = File::options().create(true).truncate(false).write(true).open(&path).doing("open", &path)?;
        match file.try_lock() {
            Ok(()) if is_still_at(&file, &path) => Ok(Self { path, made, file }),
            Ok(()) | Err(TryLockError::WouldBlock) => {
                let problem =
                    "another shardmill process holds the lock on this folder and is writing to it; wait for it to end";
                Err(Error::new(ErrorKind::Busy, problem).within(root.display()))
            }
            Err(TryLockError::Error(error)) => Err(Error::io("lock", &path, &error)),
        }
    }
}

impl Lock {
    /// Deleting the folder takes the lock with it.
    pub fn is_held(&self) -> bool {
        is_still_at(&self.file, &self.path)
    }
}

/// The last holder may have removed the file between our opening it and locking it.
fn is_still_at(file: &File, path: &Path) -> bool {
    let held = file.try_clone().and_then(same_file::Handle::from_file);
    held.is_ok_and(|held| same_file::Handle::from_path(path).is_ok_and(|there| there == held))
}

impl Drop for Lock {
    /// A first run that committed nothing leaves nothing.
    fn drop(&mut self) {
        let Some(folder) = self.made.first() else { return };
        if fs::read_dir(folder).is_ok_and(|entries| entries.count() == 1) && fs::remove_file(&self.path).is_ok() {
            _ = self.made.iter().try_for_each(fs::remove_dir);
        }
    }
}
