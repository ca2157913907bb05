//! Where a file is, and reading its bytes from there.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, ErrorKind, IoContext, Result};
use shardmill_base::file::{FileKey, Stamp};
use shardmill_base::remote::{Fetched, Object, Seen};
use shardmill_base::stop::Stop;
use xxhash_rust::xxh3::Xxh3;

use super::table_file::TableFile;
use crate::model::ledger::FileRecord;

/// A smaller object is fetched whole, once.
const SMALL_OBJECT: u64 = 64 << 10;
/// A request costs about as much as this many bytes do.
const REQUEST: usize = 4 << 20;
/// Starts the digest of an object that is never read whole.
const BY_TAG: &str = "tag:";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Location {
    Local(PathBuf),
    Remote(Object),
}

impl Location {
    pub fn stamp(&self, stop: &Stop) -> Result<Stamp> {
        match self {
            Self::Local(path) => local_stamp(path),
            Self::Remote(object) => match object.look(stop)? {
                Some(seen) => Ok(seen.stamp),
                None => Err(Error::new(ErrorKind::Io, "it has gone").in_file(self)),
            },
        }
    }

    pub fn as_local(&self) -> Option<&Path> {
        if let Self::Local(path) = self { Some(path) } else { None }
    }
}

/// A link that leads nowhere has a stamp of its own.
fn local_stamp(path: &Path) -> Result<Stamp> {
    path.metadata().or_else(|_| path.symlink_metadata()).map(|now| Stamp::of(&now)).doing("read", path)
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(formatter),
            Self::Remote(object) => object.fmt(formatter),
        }
    }
}

/// A file on a disk or in a bucket, as it was when it was listed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub(crate) key: FileKey,
    pub(crate) location: Location,
    pub(crate) stamp: Stamp,
    /// If it belongs to a table with a log. Its stamp is then made of what the log says.
    pub(in crate::source) table: Option<Arc<TableFile>>,
    #[serde(skip)]
    remote: Arc<Remote>,
}

/// What this process keeps about a remote file.
#[derive(Debug, Default)]
struct Remote {
    /// All its bytes, if it is small or its server cannot send a part.
    whole: OnceLock<Bytes>,
    digest: OnceLock<String>,
    /// Of its bytes as the server had packed them, which is what shardmill 0.1.0 stored.
    packed_digest: Option<String>,
    /// Ends a wait for its server.
    stop: Option<Stop>,
}

impl Found {
    pub(crate) fn new(key: FileKey, location: Location, stamp: Stamp) -> Self {
        Self { key, location, stamp, table: None, remote: Arc::default() }
    }

    /// `modified` is in nanoseconds since 1970.
    #[cfg(feature = "delta")]
    pub(super) fn of_table(
        key: FileKey,
        location: Location,
        (bytes, modified): (u64, i64),
        table: TableFile,
        stop: &Stop,
    ) -> Self {
        let stamp = Stamp { bytes, modified, changed: 0, etag: Some(table.digest()), content: None };
        let remote = Remote { stop: Some(stop.clone()), ..Remote::default() };
        Self { key, location, stamp, table: Some(Arc::new(table)), remote: Arc::new(remote) }
    }

    /// Whether a table's log has named it.
    pub(crate) fn is_of_table(&self) -> bool {
        self.table.is_some()
    }

    pub(super) fn remote(key: FileKey, object: Object, seen: Seen, stop: &Stop) -> Self {
        let remote = Remote {
            whole: seen.whole.map(OnceLock::from).unwrap_or_default(),
            digest: OnceLock::new(),
            packed_digest: seen.packed_digest,
            stop: Some(stop.clone()),
        };
        Self { key, location: Location::Remote(object), stamp: seen.stamp, table: None, remote: Arc::new(remote) }
    }

    /// A file or an object that no input has listed.
    pub(crate) fn at(path: &Path) -> Result<Self> {
        let location = Object::at(path)?.map_or_else(|| Location::Local(path.to_owned()), Location::Remote);
        let stamp = location.stamp(&Stop::default())?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(Self::new(FileKey::new("", name), location, stamp))
    }

    /// Its path below the folder that the input names.
    pub fn name(&self) -> &str {
        &self.key.name
    }

    /// How many bytes it has.
    pub fn size(&self) -> u64 {
        self.stamp.bytes
    }

    /// All its bytes.
    pub fn content(&self) -> Result<Bytes> {
        self.read(0..self.stamp.bytes)
    }

    pub(crate) fn ends_mid_line(&self) -> bool {
        let end = self.read(self.stamp.bytes.saturating_sub(16)..self.stamp.bytes).unwrap_or_default();
        std::str::from_utf8(&end).is_ok_and(|end| !end.contains('\0') && !end.ends_with(['\n', '\r']))
    }

    /// Whether its name is that of something that lies beside data.
    pub(crate) fn is_document(&self) -> bool {
        let name = self.key.name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let stem = name.strip_suffix(".txt").unwrap_or(&name);
        // `LICENSE-MIT` is one, and `license-plates.csv` is data.
        let word = if stem.contains('.') { None } else { stem.split('-').next() };
        name.starts_with("readme")
            || matches!(word, Some("license" | "licence"))
            || [".md", ".rst", ".pdf", ".html", ".py", ".ipynb", ".sh", ".yaml", ".yml"]
                .iter()
                .any(|end| name.ends_with(end))
    }

    pub(crate) fn is_broken_link(&self) -> bool {
        self.location.as_local().is_some_and(|path| path.is_symlink() && !path.exists())
    }

    /// An error unless the file is still as it was listed. An object is checked with every read.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        match &self.location {
            Location::Local(path) if !self.is_of_table() && local_stamp(path)? != self.stamp => Err(self.changed()),
            _ => Ok(()),
        }
    }

    pub(crate) fn changed(&self) -> Error {
        Error::new(ErrorKind::Io, "it changed while it was read")
            .with_remedy("run again once it is complete")
            .in_file(&self.location)
    }

    /// An error about its content.
    pub fn bad(&self, problem: impl fmt::Display) -> Error {
        Error::input(problem).in_file(&self.location)
    }

    /// Tells a failing disk or network from content that a decoder refuses.
    pub(crate) fn failed(&self, error: io::Error, refused: impl FnOnce(io::Error) -> Error) -> Error {
        match (error.downcast::<Error>(), &self.location) {
            (Ok(own), _) => own,
            (Err(error), Location::Local(path))
                if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::InvalidInput =>
            {
                Error::io("read", path, &error)
            }
            (Err(error), _) => refused(error).in_file(&self.location),
        }
    }

    /// The bytes of `range` that the file has.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let range = range.start.min(self.stamp.bytes)..range.end.min(self.stamp.bytes);
        let object = match &self.location {
            _ if range.is_empty() => return Ok(Bytes::new()),
            Location::Local(path) => return read_local(path, range).map(Bytes::from).doing("read", path),
            Location::Remote(object) => object,
        };
        let whole = match self.remote.whole.get() {
            Some(whole) => whole,
            None => {
                let wanted = if self.stamp.bytes <= SMALL_OBJECT { 0..self.stamp.bytes } else { range.clone() };
                let stop = self.remote.stop.clone().unwrap_or_default();
                let Fetched { bytes, stamp } = if self.stamp.content.is_some() {
                    object.whole(&stop)?.ok_or_else(|| self.changed())?
                } else {
                    object.fetch(wanted, &stop)?
                };
                let is_same = if self.is_of_table() {
                    stamp.bytes == self.stamp.bytes
                } else {
                    stamp.is_same_object(&self.stamp)
                };
                if !is_same {
                    return Err(self.changed());
                }
                if bytes.len() as u64 != self.stamp.bytes {
                    return Ok(bytes);
                }
                self.remote.whole.get_or_init(|| bytes)
            }
        };
        Ok(whole.slice(range.start as usize..range.end as usize))
    }

    pub(crate) fn reader(&self) -> Result<Box<dyn Seekable>> {
        Ok(match &self.location {
            Location::Local(path) => Box::new(File::open(path).doing("read", path)?),
            Location::Remote(_) => {
                Box::new(BufReader::with_capacity(REQUEST, RemoteReader { file: self.clone(), at: 0 }))
            }
        })
    }

    /// Its content in 128 bits. An object that need not be read whole goes by its ETag, or else its time.
    pub(crate) fn digest(&self) -> Result<String> {
        if let Some(table) = &self.table {
            return Ok(table.digest());
        }
        // An ETag says nothing about another link, and a link with a query may come back with another query.
        if self.location.as_local().is_some() || self.stamp.content.is_some() || !self.key.query.is_empty() {
            return self.content_digest();
        }
        let has_weak_etag = self.stamp.etag.as_ref().is_some_and(|etag| etag.starts_with("W/"));
        Ok(if has_weak_etag { self.tag_with_time() } else { self.tag() })
    }

    /// Whether it has the content that was counted.
    pub(crate) fn is_as_counted(&self, record: &FileRecord) -> Result<bool> {
        self.has_content(&record.stamp, &record.digest)
    }

    /// Whether it has the content of a file that had this stamp and digest.
    pub(crate) fn has_content(&self, stamp: &Stamp, digest: &str) -> Result<bool> {
        if let Some(table) = &self.table {
            return Ok(table.has_digest(digest));
        }
        if self.remote.packed_digest.as_deref() == Some(digest) {
            return Ok(true);
        }
        if self.stamp.bytes != stamp.bytes {
            return Ok(false);
        }
        if digest.starts_with(BY_TAG) {
            return Ok(self.location.as_local().is_none() && (digest == self.tag() || digest == self.tag_with_time()));
        }
        Ok(digest == self.content_digest()?)
    }

    fn tag(&self) -> String {
        format!("{BY_TAG}{}", self.stamp.etag.clone().unwrap_or(self.stamp.modified.to_string()))
    }

    /// A weak ETag may stay when the bytes change.
    fn tag_with_time(&self) -> String {
        format!("{} {}", self.tag(), self.stamp.modified)
    }

    fn content_digest(&self) -> Result<String> {
        if let Some(known) = self.stamp.content.as_ref().or(self.remote.digest.get()) {
            return Ok(known.clone());
        }
        let mut reader = BufReader::with_capacity(256 << 10, Digesting::new(self.reader()?));
        io::copy(&mut reader, &mut io::sink()).map_err(|error| self.failed(error, Error::input))?;
        let digest = reader.get_ref().digest();
        if self.location.as_local().is_none() {
            _ = self.remote.digest.set(digest.clone());
        }
        Ok(digest)
    }
}

fn read_local(path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end - range.start).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

struct RemoteReader {
    file: Found,
    at: u64,
}

impl Read for RemoteReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.file.read(self.at..self.at.saturating_add(buffer.len() as u64)).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.at += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Seek for RemoteReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.file.stamp.bytes.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

/// Hashes what is read through it. A clone of the hash outlives it.
pub(crate) struct Digesting<R>(R, pub Hash);

#[derive(Clone, Default)]
pub(crate) struct Hash(Arc<std::sync::Mutex<Xxh3>>);

impl Hash {
    pub fn digest(&self) -> String {
        format!("{:032x}", self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner).digest128())
    }
}

impl<R> Digesting<R> {
    pub fn new(reader: R) -> Self {
        Self(reader, Hash::default())
    }

    fn digest(&self) -> String {
        self.1.digest()
    }
}

impl<R: Read> Read for Digesting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner).update(&buffer[..read]);
        Ok(read)
    }
}
