//! Objects in S3, Google Cloud Storage and Azure, and files on web servers.

mod client;
mod list;

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta};
use serde::{Deserialize, Serialize};

use self::client::{describe, store, wait_for};
pub(crate) use self::list::{Url, is_url};
use crate::model::error::{Error, Result};
use crate::model::ledger::Stamp;
use crate::model::secrets::bare_url;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Object {
    /// The URL of its bucket, or on a web server its own. It may hold credentials, and is never shown.
    store: String,
    key: String,
}

pub(super) struct Fetched {
    /// All of the object, if its server cannot send a part.
    pub bytes: Bytes,
    pub stamp: Stamp,
}

impl Object {
    /// `None` if there is no such object.
    pub(crate) fn stamp(&self) -> Result<Option<Stamp>> {
        let (store, path) = (store(&self.store)?, self.path()?);
        // A signed link is good for GET alone, and not every server sends ranges.
        let (first, plain) = match self.key.is_empty() {
            true => (GetOptions { range: Some((0..1).into()), ..GetOptions::default() }, Some(GetOptions::default())),
            false => (GetOptions { head: true, ..GetOptions::default() }, None),
        };
        let found = wait_for(async {
            match (store.get_opts(&path, first).await, plain) {
                (Err(error), Some(plain))
                    if matches!(error, object_store::Error::NotSupported { .. })
                        || error.to_string().contains("416") =>
                {
                    store.get_opts(&path, plain).await
                }
                (found, _) => found,
            }
            .map(|found| stamp_of(&found.meta))
        })?;
        match found {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|error| describe(&error, "read").within(self)),
        }
    }

    pub(super) fn fetch(&self, range: Range<u64>) -> Result<Fetched> {
        /// The client resumes a broken download by itself only where the server gives an ETag.
        const TRIES: usize = 3;
        let (store, path) = (store(&self.store)?, self.path()?);
        let fetched = wait_for(async {
            let mut options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
            let mut tries = 1..TRIES;
            loop {
                let response = match store.get_opts(&path, options.clone()).await {
                    Err(object_store::Error::NotSupported { .. }) if options.range.take().is_some() => continue,
                    response => response?,
                };
                let stamp = stamp_of(&response.meta);
                match response.bytes().await {
                    Err(_) if tries.next().is_some() => {}
                    bytes => return bytes.map(|bytes| Fetched { bytes, stamp }),
                }
            }
        })?;
        fetched.map_err(|error| describe(&error, "read").within(self))
    }

    /// All of it, in one request. `None` if there is no such object.
    pub(crate) fn whole(&self) -> Result<Option<Bytes>> {
        let (store, path) = (store(&self.store)?, self.path()?);
        match wait_for(async { store.get_opts(&path, GetOptions::default()).await?.bytes().await })? {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            bytes => bytes.map(Some).map_err(|error| describe(&error, "read").within(self)),
        }
    }

    pub(crate) fn part(&self, range: Range<u64>) -> Result<Bytes> {
        let Fetched { bytes, stamp } = self.fetch(range.clone())?;
        let within = |end: u64| end.min(stamp.bytes) as usize;
        Ok(if bytes.len() as u64 == stamp.bytes { bytes.slice(within(range.start)..within(range.end)) } else { bytes })
    }

    fn path(&self) -> Result<Path> {
        Path::parse(&self.key).map_err(|error| Error::usage(format!("this is no valid key ({error})")).within(self))
    }
}

fn stamp_of(meta: &ObjectMeta) -> Stamp {
    let modified = meta.last_modified.timestamp_nanos_opt().unwrap_or(0);
    let etag = meta.e_tag.as_ref().map(|etag| etag.trim_matches('"').to_owned());
    Stamp { bytes: meta.size, modified: modified - modified % 1_000_000_000, changed: 0, etag }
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
