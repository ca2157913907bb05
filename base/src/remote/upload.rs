//! Sends a file to a bucket, a large one in parts.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{MultipartUpload, ObjectStoreExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Object;
use super::bucket::path_of;
use super::client::store;
use super::network::wait_for;
use crate::error::{Error, IoContext, Result};
use crate::stop::Stop;

/// A file up to this size is sent in one request, and a larger one in parts of it.
const PART: u64 = 8 << 20;
/// S3 takes 10,000.
const MOST_PARTS: u64 = 9000;
const MOST_STREAMS: u64 = 16;
/// The parts that are under way take up to this share of the memory limit.
const MEMORY_SHARE: u64 = 16;

/// Bounds how many parts are in memory and under way, over all the threads that upload.
pub struct Streams(Semaphore);

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    File(&'a File, &'a Path),
    Object(&'a Object),
}

impl Source<'_> {
    async fn read(self, range: Range<u64>) -> Result<Bytes> {
        match self {
            Self::File(mut file, path) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                file.seek(SeekFrom::Start(range.start))
                    .and_then(|_| file.read_exact(&mut bytes))
                    .doing("read", path)?;
                Ok(bytes.into())
            }
            Self::Object(object) => {
                let fetched = store(&object.store)?.get_range(&path_of(object)?, range).await;
                fetched.map_err(|error| object.failed("read", &error))
            }
        }
    }
}

impl Streams {
    pub fn within(memory_limit: u64) -> Self {
        Self(Semaphore::new((memory_limit / MEMORY_SHARE / PART).clamp(1, MOST_STREAMS) as usize))
    }

    /// The object appears whole, or not at all. A stop is heard between parts.
    pub fn upload(&self, path: &Path, to: &Object, stop: &Stop) -> Result<()> {
        let file = File::open(path).doing("read", path)?;
        let bytes = file.metadata().doing("read", path)?.len();
        wait_for(&Stop::default(), self.send(Source::File(&file, path), bytes, to, stop))?
    }

    pub(super) async fn send(&self, source: Source<'_>, bytes: u64, to: &Object, stop: &Stop) -> Result<()> {
        let (store, path) = (store(&to.store)?, path_of(to)?);
        let failed = |error: object_store::Error| to.failed("write", &error);
        if bytes <= PART {
            let (_stream, content) = self.take(source, 0..bytes, stop).await?;
            return store.put(&path, content.into()).await.map(drop).map_err(failed);
        }
        let mut upload = store.put_multipart(&path).await.map_err(failed)?;
        let sent = match self.send_parts(source, bytes, &mut *upload, to, stop).await {
            Ok(()) => upload.complete().await.map(drop).map_err(failed),
            Err(error) => Err(error),
        };
        if sent.is_err() {
            // A store keeps the parts, unseen and paid for. If this fails too, the next writer aborts the upload.
            _ = upload.abort().await;
        }
        sent
    }

    async fn send_parts(
        &self,
        source: Source<'_>,
        bytes: u64,
        upload: &mut dyn MultipartUpload,
        to: &Object,
        stop: &Stop,
    ) -> Result<()> {
        let part = PART.max(bytes.div_ceil(MOST_PARTS));
        let ranges = (0..bytes.div_ceil(part)).map(|index| index * part..bytes.min((index + 1) * part));
        let parts = stream::iter(ranges).then(|range| self.take(source, range, stop)).map_ok(|(stream, content)| {
            let sending = upload.put_part(content.into());
            async move {
                let sent = sending.await;
                drop(stream);
                sent.map_err(|error| to.failed("write", &error))
            }
        });
        parts.try_buffer_unordered(MOST_STREAMS as usize).try_collect().await
    }

    /// Reads a part once a stream is free for it.
    async fn take(&self, source: Source<'_>, range: Range<u64>, stop: &Stop) -> Result<(SemaphorePermit<'_>, Bytes)> {
        let stream = self.0.acquire().await.map_err(Error::internal)?;
        stop.check()?;
        Ok((stream, source.read(range).await?))
    }
}
