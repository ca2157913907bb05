//! The files of a dataset or an export, by a path on a disk or by a URL in a bucket.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};

use crate::error::{Error, ErrorKind, IoContext, Result};
use crate::file::Stamp;
use crate::remote::{self, Object, Streams};
use crate::stop::Stop;

/// An object is read in requests of up to this many bytes.
pub const REQUEST_BYTES: u64 = 8 << 20;

/// `None` if nothing is at the path, or a file is in the way of one of its folders.
fn unless_missing<T>(outcome: io::Result<T>, action: &str, path: &Path) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        outcome => outcome.map(Some).doing(action, path),
    }
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Bytes>> {
    match Object::at(path)? {
        Some(object) => Ok(object.whole(&Stop::default())?.map(|fetched| fetched.bytes)),
        None => unless_missing(fs::read(path).map(Bytes::from), "read", path),
    }
}

/// `None` if there is no such file.
pub fn size(path: &Path) -> Result<Option<u64>> {
    match Object::at(path)? {
        Some(object) => object.size(&Stop::default()),
        None => unless_missing(path.metadata().map(|metadata| metadata.len()), "read", path),
    }
}

/// The names of the files and the folders that lie directly in a folder. One that does not exist has none.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    if let Some(object) = Object::at(folder)? {
        return object.children(&Stop::default());
    }
    let entries = folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = unless_missing(entries, "list", folder)?.unwrap_or_default();
    Ok(entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
}

/// The paths from a folder of all files below it.
pub fn files_in(folder: &Path) -> Result<Vec<String>> {
    if let Some(object) = Object::at(folder)? {
        let names = object.list(&Stop::default())?.into_iter().map(|(name, _)| name);
        return Ok(names.filter(|name| !name.is_empty()).collect());
    }
    let mut paths = Vec::new();
    for name in names_in(folder)? {
        if folder.join(&name).is_dir() {
            paths.extend(files_in(&folder.join(&name))?.into_iter().map(|below| format!("{name}/{below}")));
        } else {
            paths.push(name);
        }
    }
    Ok(paths)
}

/// In a bucket, a folder exists while an object lies below it.
pub fn is_folder(path: &Path) -> Result<bool> {
    match Object::at(path)? {
        Some(object) => Ok(object.page(None, &Stop::default())?.iter().any(|(name, _)| !name.is_empty())),
        None => Ok(path.is_dir()),
    }
}

/// Writes a small file, and the folders that it needs.
pub fn write(path: &Path, bytes: Vec<u8>) -> Result<()> {
    match Object::at(path)? {
        Some(object) => object.put(bytes.into()),
        None => {
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes)).doing("write", path)
        }
    }
}

/// Puts a finished local file at `path`, in one step. On a disk, both must be on one file system.
pub fn deliver(local: &Path, path: &Path, streams: &Streams, stop: &Stop) -> Result<()> {
    match Object::at(path)? {
        Some(object) => streams.upload(local, &object, stop),
        None => fs::rename(local, path).doing("write", path),
    }
}

pub fn remove(path: &Path) -> Result<()> {
    match Object::at(path)? {
        Some(object) => remote::delete_all(&[object]),
        None => fs::remove_file(path).doing("remove", path),
    }
}

/// A file as it was when it was opened. An object that is replaced or moved after that gives an error.
pub struct StoredFile {
    pub path: PathBuf,
    pub size: u64,
    pub content: Content,
}

pub enum Content {
    Local(File),
    Remote(Object, Stamp),
}

impl StoredFile {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let opened = match Object::at(path)? {
            Some(object) => {
                let seen = object.look(&Stop::default())?;
                seen.map(|seen| (seen.stamp.bytes, Content::Remote(object, seen.stamp)))
            }
            None => {
                let file = File::open(path).and_then(|file| Ok((file.metadata()?.len(), Content::Local(file))));
                unless_missing(file, "read", path)?
            }
        };
        Ok(opened.map(|(size, content)| Self { path: path.to_owned(), size, content }))
    }

    /// The bytes of `range` that it has.
    pub fn reader(self, range: Range<u64>) -> Result<Box<dyn Read>> {
        let range = range.start.min(self.size)..range.end.min(self.size);
        match self.content {
            Content::Local(mut file) => {
                file.seek(SeekFrom::Start(range.start)).doing("read", &self.path)?;
                Ok(Box::new(file.take(range.end - range.start)))
            }
            Content::Remote(object, stamp) => {
                Ok(Box::new(ObjectReader { object, stamp, unfetched: range, fetched: Bytes::new() }))
            }
        }
    }

    /// Those bytes, in memory.
    pub fn bytes(self, range: Range<u64>) -> Result<Bytes> {
        let path = self.path.clone();
        let mut bytes = Vec::with_capacity(range.end.min(self.size).saturating_sub(range.start) as usize);
        self.reader(range)?.read_to_end(&mut bytes).doing("read", &path)?;
        Ok(bytes.into())
    }
}

struct ObjectReader {
    object: Object,
    stamp: Stamp,
    unfetched: Range<u64>,
    fetched: Bytes,
}

impl ObjectReader {
    fn fetch(&mut self) -> Result<()> {
        let Range { start, end } = self.unfetched;
        let fetched = self.object.fetch(start..end.min(start + REQUEST_BYTES), &Stop::default())?;
        if !fetched.stamp.is_same_object(&self.stamp) {
            let error = Error::new(ErrorKind::Io, "it changed while it was read").with_remedy("try again");
            return Err(error.in_file(&self.object));
        }
        self.unfetched.start += fetched.bytes.len() as u64;
        self.fetched = fetched.bytes;
        Ok(())
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() && !self.unfetched.is_empty() {
            self.fetch().map_err(io::Error::other)?;
        }
        let length = buffer.len().min(self.fetched.len());
        self.fetched.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
