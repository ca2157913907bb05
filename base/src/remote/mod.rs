//! Objects in S3, Google Cloud Storage and Azure, and files on web servers.

mod bucket;
mod change;
mod client;
mod headers;
mod network;
mod patience;
mod profile;
mod unfinished;
mod upload;
mod web;
mod written;

use std::fmt;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::change::{copy, delete_all, move_all};
pub use self::client::{describe, serve_from};
pub use self::network::runtime;
pub use self::upload::Streams;
pub use self::written::{Url, is_url};
use crate::error::{Error, ErrorKind, Result};
use crate::file::Stamp;
use crate::secrets::bare_url;
use crate::stop::Stop;

/// How many objects one request lists.
pub const PAGE: usize = 1000;
/// How many requests that carry few bytes are made side by side.
pub const REQUESTS_AT_ONCE: usize = 16;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Object {
    /// The URL of its bucket, or on a web server its own. It may hold credentials, and is never shown.
    store: String,
    key: String,
}

pub struct Fetched {
    /// All of the object, if its server cannot send a part.
    pub bytes: Bytes,
    pub stamp: Stamp,
}

/// What a look at an object has shown.
pub struct Seen {
    pub stamp: Stamp,
    /// Its bytes, if the stamp could not be made without them.
    pub whole: Option<Bytes>,
    /// The digest of those bytes as they were sent, if the server had packed them.
    pub packed_digest: Option<String>,
}

impl From<Stamp> for Seen {
    fn from(stamp: Stamp) -> Self {
        Self { stamp, whole: None, packed_digest: None }
    }
}

/// Why a request has brought nothing.
enum Failure {
    Missing(Error),
    Denied(Error),
    /// A folder has a key that `object_store` does not take.
    Unlistable(Error),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Object {
    /// The object or the folder in a bucket that a path names. `None` if the path is on a disk.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        path.to_str().filter(|written| is_url(written)).map(written::in_bucket).transpose()
    }

    pub fn is_on_web(&self) -> bool {
        self.store.starts_with("http")
    }

    /// The client of its bucket, for a library that makes requests of its own.
    pub fn store(&self) -> Result<std::sync::Arc<dyn object_store::ObjectStore>> {
        client::store(&self.store)
    }

    fn is_in_s3(&self) -> bool {
        self.store.starts_with("s3")
    }

    fn is_in_azure(&self) -> bool {
        ["az", "abfs"].iter().any(|scheme| self.store.starts_with(scheme))
    }

    /// Whether it is `folder`, or lies below it.
    pub fn lies_in(&self, folder: &Self) -> bool {
        let bucket = |object: &Self| {
            let name = bare_url(&object.store).split_once("://").map(|(_, name)| name.to_owned());
            (object.is_in_s3(), object.is_in_azure(), object.is_on_web(), name)
        };
        bucket(self) == bucket(folder) && Path::new(&self.key).starts_with(&folder.key)
    }

    /// `None` if there is no such object.
    pub fn look(&self, stop: &Stop) -> Result<Option<Seen>> {
        if self.is_on_web() {
            return self.unless_missing(web::look(&self.store, stop));
        }
        let stamp = self.unless_missing(bucket::stamp(self, stop))?;
        Ok(stamp.map(Seen::from))
    }

    /// `None` if there is no such object.
    pub fn size(&self, stop: &Stop) -> Result<Option<u64>> {
        self.unless_missing(self.ask_size(stop))
    }

    /// For a look outside an input, which the credentials need not allow. What they do not show counts as absent.
    pub fn is_visible(&self, stop: &Stop) -> Result<bool> {
        Ok(self.unless_hidden(self.ask_size(stop))?.is_some())
    }

    fn ask_size(&self, stop: &Stop) -> Result<u64, Failure> {
        if self.is_on_web() { web::size(&self.store, stop) } else { Ok(bucket::stamp(self, stop)?.bytes) }
    }

    pub fn fetch(&self, range: Range<u64>, stop: &Stop) -> Result<Fetched> {
        if self.is_on_web() {
            self.required(web::fetch(&self.store, range, stop))
        } else {
            self.required(bucket::fetch(self, Some(range), stop))
        }
    }

    /// All of it. `None` if there is no such object.
    pub fn whole(&self, stop: &Stop) -> Result<Option<Fetched>> {
        self.unless_missing(self.ask_whole(stop))
    }

    /// The same, for a store that may be read but not listed, which refuses a request for an object that it does not have.
    pub fn whole_if_visible(&self, stop: &Stop) -> Result<Option<Fetched>> {
        self.unless_hidden(self.ask_whole(stop))
    }

    fn ask_whole(&self, stop: &Stop) -> Result<Fetched, Failure> {
        if self.is_on_web() { web::whole(&self.store, stop) } else { bucket::fetch(self, None, stop) }
    }

    pub fn part(&self, range: Range<u64>, stop: &Stop) -> Result<Bytes> {
        let Fetched { bytes, stamp } = self.fetch(range.clone(), stop)?;
        let within = |end: u64| end.min(stamp.bytes) as usize;
        Ok(if bytes.len() as u64 == stamp.bytes { bytes.slice(within(range.start)..within(range.end)) } else { bytes })
    }

    /// The objects that have it as their folder, by their paths from it. The folder's own object has an empty one.
    pub fn list(&self, stop: &Stop) -> Result<Vec<(String, Stamp)>> {
        self.required(bucket::list(self, None, usize::MAX, stop))
    }

    /// As many of those as one request brings, from the start or from after a path.
    pub fn page(&self, after: Option<&str>, stop: &Stop) -> Result<Vec<(String, Stamp)>> {
        self.required(bucket::list(self, after, PAGE, stop))
    }

    /// The names of the objects and the folders that lie directly in it.
    pub fn children(&self, stop: &Stop) -> Result<Vec<String>> {
        self.required(bucket::children(self, stop))
    }

    /// The first of those paths, for a look outside an input. A folder that cannot be listed counts as empty.
    pub fn first_names(&self, stop: &Stop) -> Result<Vec<String>> {
        let listed = match bucket::list(self, None, PAGE, stop) {
            Err(Failure::Unlistable(_)) => None,
            outcome => self.unless_hidden(outcome)?,
        };
        Ok(listed.into_iter().flatten().map(|(name, _)| name).collect())
    }

    /// The object at a path from it, in a bucket.
    pub fn join(&self, name: &str) -> Self {
        let key = if self.key.is_empty() { name.to_owned() } else { format!("{}/{name}", self.key) };
        Self { store: self.store.clone(), key }
    }

    fn required<T>(&self, outcome: Result<T, Failure>) -> Result<T> {
        match outcome {
            Ok(value) => Ok(value),
            Err(Failure::Other(error)) if error.kind() == ErrorKind::Stopped => Err(error),
            Err(
                Failure::Missing(error) | Failure::Denied(error) | Failure::Unlistable(error) | Failure::Other(error),
            ) => Err(error.in_file(self)),
        }
    }

    fn unless_missing<T>(&self, outcome: Result<T, Failure>) -> Result<Option<T>> {
        match outcome {
            Err(Failure::Missing(_)) => Ok(None),
            outcome => self.required(outcome).map(Some),
        }
    }

    fn unless_hidden<T>(&self, outcome: Result<T, Failure>) -> Result<Option<T>> {
        match outcome {
            Err(Failure::Denied(_)) => Ok(None),
            outcome => self.unless_missing(outcome),
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}{}", bare_url(&self.store), if self.key.is_empty() { "" } else { "/" }, self.key)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
