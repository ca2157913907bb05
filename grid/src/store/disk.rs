//! A store on a disk. A new one is built beside the old, and the two change places in one step.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::lock::Lock;
use shardmill_base::stored;

use super::background::Background;
use super::place::{Draft, GROUP_FILES, Place, no_store, refused};

/// Files are synced on so many threads, and so many more may wait for that.
const SYNCERS: usize = 4;
const UNSYNCED: usize = 32;

pub(crate) struct Disk(Arc<Folders>);

struct Folders {
    store: PathBuf,
    /// `.NAME.shardmill`, beside it.
    work: PathBuf,
    lock: Lock,
}

struct DiskDraft {
    folders: Arc<Folders>,
    folder: PathBuf,
    syncs: Background,
    /// That of a file of the old store, whose permissions the new files get.
    model: Option<Metadata>,
}

fn sync(folder: &Path) -> Result<()> {
    shardmill_base::file::sync_folder(folder).doing("sync", folder)
}

fn remove(folder: &Path) -> Result<()> {
    if folder.exists() { fs::remove_dir_all(folder).doing("remove", folder) } else { Ok(()) }
}

/// Not every file system has links.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    fs::hard_link(from, to).or_else(|_| fs::copy(from, to).and_then(|_| File::open(to)?.sync_all()))
}

/// Gives a new file or folder the group and the mode of an old one, as far as this user and this file system can. A folder
/// stays open to its owner, who has to fill it.
#[cfg(unix)]
fn copy_permissions(old: &Metadata, new: &Path) {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
    _ = chown(new, Some(old.uid()), Some(old.gid())).or_else(|_| chown(new, None, Some(old.gid())));
    _ = fs::set_permissions(new, fs::Permissions::from_mode(old.mode() | if old.is_dir() { 0o700 } else { 0 }));
}

#[cfg(not(unix))]
fn copy_permissions(_: &Metadata, _: &Path) {}

impl Disk {
    pub fn take(store: &Path) -> Result<Self> {
        // A link to a store stays a link.
        let bare: PathBuf = store.components().collect();
        let real = if bare.is_symlink() { bare.canonicalize().doing("follow", store)? } else { bare };
        let name = real.file_name().ok_or_else(|| refused("it has no name of its own", store))?;
        let work = real.with_file_name(format!(".{}.shardmill", name.to_string_lossy()));
        let lock = Lock::take(&work, "_state").map_err(|error| error.in_file(store.display()))?;
        Ok(Self(Arc::new(Folders { store: real, work, lock })))
    }
}

impl Place for Disk {
    fn location(&self) -> &Path {
        &self.0.store
    }

    fn settle(&self) -> Result<bool> {
        let Folders { store, work, .. } = &*self.0;
        if work.join("old").exists() && !store.exists() {
            fs::rename(work.join("old"), store).doing("restore", store)?;
        }
        let is_store = GROUP_FILES.iter().any(|file| store.join(file).is_file());
        if store.exists() && !is_store && store.read_dir().map_or(true, |mut entries| entries.next().is_some()) {
            return Err(no_store(store));
        }
        self.0.tidy().map(|()| is_store)
    }

    fn begin(&self) -> Result<Box<dyn Draft>> {
        let draft = DiskDraft {
            folders: self.0.clone(),
            folder: self.0.work.join("new"),
            syncs: Background::start(SYNCERS, UNSYNCED)?,
            model: GROUP_FILES.iter().find_map(|file| self.0.store.join(file).metadata().ok()),
        };
        draft.create_folder(Path::new(""))?;
        Ok(Box::new(draft))
    }
}

impl Folders {
    fn tidy(&self) -> Result<()> {
        remove(&self.work.join("new"))?;
        if self.store.exists() { remove(&self.work.join("old")) } else { Ok(()) }
    }
}

impl DiskDraft {
    fn create_folder(&self, path: &Path) -> Result<()> {
        let (store, folder) = (&self.folders.store, self.folder.join(path));
        fs::create_dir(&folder).doing("create", &folder)?;
        if let Ok(old) = store.join(path).metadata().or_else(|_| store.metadata()) {
            copy_permissions(&old, &folder);
        }
        Ok(())
    }

    fn keep_others(&self, is_kept: &dyn Fn(&str) -> bool) -> Result<()> {
        let store = &self.folders.store;
        let is_other = |entry: &walkdir::DirEntry| entry.depth() > 1 || is_kept(&entry.file_name().to_string_lossy());
        for entry in walkdir::WalkDir::new(store).min_depth(1).into_iter().filter_entry(is_other) {
            let entry = entry.map_err(io::Error::from).doing("list", store)?;
            let path = entry.path().strip_prefix(store).map_err(Error::internal)?;
            if entry.file_type().is_dir() {
                self.create_folder(path)?;
            } else {
                link(entry.path(), &self.folder.join(path)).doing("write", &self.folder.join(path))?;
            }
        }
        Ok(())
    }
}

impl Draft for DiskDraft {
    fn add_folder(&self, name: &str) -> Result<()> {
        self.create_folder(Path::new(name))
    }

    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let path = self.folder.join(path);
        let mut file = File::create_new(&path).doing("write", &path)?;
        self.model.iter().for_each(|model| copy_permissions(model, &path));
        file.write_all(&bytes).doing("write", &path)?;
        self.syncs.run(move || file.sync_all().doing("write", &path))
    }

    fn old_size(&self, path: &str) -> Result<Option<u64>> {
        stored::size(&self.folders.store.join(path))
    }

    fn keep(&self, path: &str) -> Result<()> {
        link(&self.folders.store.join(path), &self.folder.join(path)).doing("write", &self.folder.join(path))
    }

    fn publish(&self, is_kept: &dyn Fn(&str) -> bool) -> Result<()> {
        let Folders { store, work, lock } = &*self.folders;
        if store.exists() {
            self.keep_others(is_kept)?;
        }
        for name in stored::names_in(&self.folder)?.into_iter().chain([String::new()]) {
            let path = self.folder.join(name);
            if path.is_dir() {
                self.syncs.run(move || sync(&path))?;
            }
        }
        self.syncs.finish()?;
        if !lock.is_held() {
            return Err(Error::output("it was deleted while shardmill was writing to it")
                .with_remedy("start again")
                .in_file(work.display()));
        }
        if !exchange(&self.folder, store) {
            // A run that is killed between these two leaves the old store for the next to put back.
            if store.exists() {
                fs::rename(store, work.join("old")).doing("replace", store)?;
            }
            fs::rename(&self.folder, store)
                .inspect_err(|_| _ = fs::rename(work.join("old"), store))
                .doing("write", store)?;
        }
        sync(&store.join("..")).and_then(|()| self.folders.tidy())
    }
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(a: &Path, b: &Path) -> bool {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE).is_ok()
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> bool {
    false
}

impl Drop for DiskDraft {
    fn drop(&mut self) {
        _ = self.folders.tidy();
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        if self.lock.is_held() && self.tidy().is_ok() && !self.work.join("old").exists() {
            _ = fs::remove_dir_all(&self.work);
        }
    }
}
