//! The files of a Zarr store, in a folder or at a URL.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use shardmill_base::error::{IoContext, Result};
use shardmill_base::file::Stamp;
use shardmill_base::parallel;
use shardmill_base::remote::{PAGE, REQUESTS_AT_ONCE, Url, is_url};
use shardmill_base::stop::Stop;
use zarrs::storage::byte_range::ByteRangeIterator;
use zarrs::storage::{MaybeBytes, MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey};

use super::file::version_of;

pub(super) struct Files {
    /// The folder or the URL, as it is written.
    pub place: String,
    /// Ends a wait for a server.
    pub stop: Stop,
}

impl Files {
    /// `None` if there is no such file.
    fn size(&self, key: &str) -> Result<Option<u64>> {
        if is_url(&self.place) {
            return Url::below(&self.place, key)?.size(&self.stop);
        }
        Ok(self.local_stamp(key)?.map(|stamp| stamp.bytes))
    }

    fn local_stamp(&self, key: &str) -> Result<Option<Stamp>> {
        let path = Path::new(&self.place).join(key);
        match path.metadata() {
            // A link to nothing is a chunk that has not been fetched, and not one that is all fill.
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
                    && !path.is_symlink() =>
            {
                Ok(None)
            }
            found => found.map(|found| Some(Stamp::of(&found))).doing("read", &path),
        }
    }

    fn part(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        if is_url(&self.place) {
            return Url::below(&self.place, key)?.part(range, &self.stop);
        }
        let path = Path::new(&self.place).join(key);
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        let read = File::open(&path).and_then(|mut file| {
            file.seek(SeekFrom::Start(range.start))
                .and_then(|_| file.take(range.end - range.start).read_to_end(&mut bytes))
        });
        read.doing("read", &path).map(|_| bytes.into())
    }

    pub fn whole(&self, key: &str) -> Result<Option<Bytes>> {
        if is_url(&self.place) {
            Ok(Url::below(&self.place, key)?.whole(&self.stop)?.map(|fetched| fetched.bytes))
        } else {
            self.size(key)?.map(|size| self.part(key, 0..size)).transpose()
        }
    }

    /// The same, but a refusal counts as absence, since that is how a bucket that may not be listed reports it.
    pub fn document(&self, key: &str) -> Result<Option<Bytes>> {
        if is_url(&self.place) {
            Ok(Url::below(&self.place, key)?.whole_if_visible(&self.stop)?.map(|fetched| fetched.bytes))
        } else {
            self.whole(key)
        }
    }

    /// Of some of the files in an array's `folder`, which has up to `all` of them. One that is absent has none.
    pub fn versions(&self, folder: &str, keys: &[String], all: usize) -> Result<Vec<Option<u64>>> {
        let version = |stamp: Option<Stamp>| stamp.as_ref().map(version_of);
        if !is_url(&self.place) {
            return keys
                .iter()
                .map(|key| self.stop.check().and_then(|()| self.local_stamp(key)).map(version))
                .collect();
        }
        let object = Url::below(&self.place, folder)?;
        // The pages of a listing come one after another, and the bucket may not allow it.
        if !object.is_on_web()
            && all / PAGE <= keys.len() / REQUESTS_AT_ONCE
            && let Ok(listed) = object.list(&self.stop)
        {
            let listed: BTreeMap<_, _> =
                listed.into_iter().map(|(name, stamp)| (format!("{folder}/{name}"), stamp)).collect();
            return Ok(keys.iter().map(|key| listed.get(key).map(version_of)).collect());
        }
        let look = |key: &String| Ok(version(Url::below(&self.place, key)?.look(&self.stop)?.map(|seen| seen.stamp)));
        parallel::map(REQUESTS_AT_ONCE, keys.iter(), look).into_iter().collect()
    }

    /// Those of a folder. A URL is not listed.
    pub fn names(&self) -> Vec<String> {
        Path::new(&self.place)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect()
    }
}

fn passed_on<T>(outcome: Result<T>) -> Result<T, StorageError> {
    outcome.map_err(|error| StorageError::Other(error.to_string()))
}

impl ReadableStorageTraits for Files {
    fn get(&self, key: &StoreKey) -> Result<MaybeBytes, StorageError> {
        passed_on(self.whole(key.as_str()))
    }

    fn get_partial_many<'a>(
        &'a self,
        key: &StoreKey,
        ranges: ByteRangeIterator<'a>,
    ) -> Result<MaybeBytesIterator<'a>, StorageError> {
        let (Some(size), key) = (self.size_key(key)?, key.clone()) else { return Ok(None) };
        Ok(Some(Box::new(ranges.map(move |range| {
            let within = (range.length(size) <= size)
                .then(|| range.to_range(size))
                .filter(|range| range.start <= range.end && range.end <= size);
            passed_on(
                self.part(key.as_str(), within.ok_or_else(|| StorageError::Other(format!("{key} is cut short")))?),
            )
        }))))
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        passed_on(self.size(key.as_str()))
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}
