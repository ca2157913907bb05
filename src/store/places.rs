//! Rules out, while a commit can still be dropped, whatever is known to stop one of its renames. Once it is recorded,
//! no other commit can be made until it has been finished.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::remote::REQUESTS_AT_ONCE;
use shardmill_base::stored;

use super::bucket::object_at;
use super::record::Record;
use super::{SEGMENTS, STATE, Store};
use crate::source::parallel;

impl Store {
    /// An error if something that shardmill did not write is at `path`.
    pub fn check_free(&self, path: &str) -> Result<()> {
        let place = self.root.join(path);
        let is_ours = path.starts_with(SEGMENTS) || self.head.published.contains(path);
        let is_taken = if self.is_in_bucket() {
            !is_ours && stored::size(&place)?.is_some()
        } else {
            place.symlink_metadata().is_ok_and(|there| there.is_dir() || !is_ours)
        };
        if is_taken {
            return Err(in_the_way(&place));
        }
        Ok(())
    }

    fn check_keys(&self, record: &Record) -> Result<()> {
        let longest_retired = self.longest_retired_folder();
        for path in record.new_paths() {
            object_at(&Self::retired_place(&longest_retired, path))?;
        }
        let unknown =
            record.new_paths().filter(|path| !path.starts_with(SEGMENTS) && !self.head.published.contains(*path));
        let places: Vec<PathBuf> = unknown.map(|path| self.root.join(path)).collect();
        let check = |place: &PathBuf| stored::size(place)?.map_or(Ok(()), |_| Err(in_the_way(place)));
        parallel::map(places.len().min(REQUESTS_AT_ONCE), places.iter(), check).into_iter().collect()
    }

    /// A file that could never be retired would stop every later commit that replaces it.
    fn longest_retired_folder(&self) -> PathBuf {
        self.retired_folder(&Record { sequence: u64::MAX, time: u64::MAX, ..Record::default() })
    }

    /// Makes the folders that the commit needs. After an error they have gone again.
    pub(super) fn prepare_places(&self, record: &Record) -> Result<()> {
        if self.is_in_bucket() {
            return self.check_keys(record);
        }
        let mut folders = self.folders_of(record.new_paths());
        folders.insert(self.retired_folder(record));
        let missing: Vec<&PathBuf> = folders.iter().filter(|folder| !folder.exists()).collect();
        let prepared = self.create_and_check(record, &missing);
        if prepared.is_err() {
            for folder in missing.into_iter().rev() {
                _ = std::fs::remove_dir(folder);
            }
        }
        prepared
    }

    fn create_and_check(&self, record: &Record, missing: &[&PathBuf]) -> Result<()> {
        // This finds a file that is in a folder's way, and a path that is too long as a whole.
        self.check_new_paths(record)?;
        for folder in missing {
            self.storage.create_folder(folder).doing("create", folder)?;
        }
        // The system judges a file's own name only once its folder is there.
        self.check_new_paths(record)?;

        let retired = self.retired_folder(record);
        let mut changed = BTreeSet::from([retired.clone()]);
        for path in record.new_paths() {
            changed.extend(self.root.join(path).parent().map(Path::to_owned));
        }
        for path in &record.retired {
            let place = self.root.join(path);
            if place.try_exists().doing("read", &place)? {
                self.check_name(path, &Self::retired_place(&retired, path))?;
                changed.extend(place.parent().map(Path::to_owned));
            }
        }
        changed.iter().try_for_each(|folder| self.check_folder(folder))
    }

    fn check_new_paths(&self, record: &Record) -> Result<()> {
        let longest_retired = self.longest_retired_folder();
        for path in record.new_paths() {
            self.check_free(path)?;
            self.check_name(path, &self.root.join(path))?;
            self.check_name(path, &Self::retired_place(&longest_retired, path))?;
        }
        Ok(())
    }

    /// An error if the system cannot have a file at `place`, which is where `path` goes.
    fn check_name(&self, path: &str, place: &Path) -> Result<()> {
        // The next run may name the output from the root.
        let whole = std::path::absolute(place).doing("find", place)?;
        let Err(error) = whole.symlink_metadata() else { return Ok(()) };
        match error.kind() {
            io::ErrorKind::NotFound => Ok(()),
            io::ErrorKind::InvalidFilename | io::ErrorKind::InvalidInput => {
                let problem = format!("the system cannot hold this path ({error})");
                Err(Error::output(problem)
                    .with_remedy(
                        "take columns out of `partition_by`, `rename` a column that it names, or move the output to \
                         a shorter path",
                    )
                    .in_file(self.root.join(path).display()))
            }
            _ => Err(Error::io("write", place, &error)),
        }
    }

    /// An error unless files can be renamed between the folder and the state.
    fn check_folder(&self, folder: &Path) -> Result<()> {
        let state = self.root.join(STATE);
        if device_of(folder) != device_of(&state) {
            let problem = format!("it is on another disk than {}, so files cannot be renamed into it", state.display());
            return Err(Error::output(problem).with_remedy("keep both on one").in_file(folder.display()));
        }
        check_access(folder).doing("write to", folder)
    }
}

fn in_the_way(place: &Path) -> Error {
    Error::output("shardmill's state has no record of writing this, so it will not be overwritten")
        .with_remedy("move it away, or choose another `output.path`")
        .in_file(place.display())
}

#[cfg(unix)]
fn device_of(path: &Path) -> Option<u64> {
    path.metadata().ok().as_ref().map(std::os::unix::fs::MetadataExt::dev)
}

#[cfg(not(unix))]
fn device_of(_: &Path) -> Option<u64> {
    None
}

/// Syncing a folder takes the right to read it.
#[cfg(unix)]
fn check_access(folder: &Path) -> io::Result<()> {
    use rustix::fs::Access;
    Ok(rustix::fs::access(folder, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK)?)
}

#[cfg(not(unix))]
fn check_access(_: &Path) -> io::Result<()> {
    Ok(())
}
