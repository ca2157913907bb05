//! Requests that create, move and delete objects.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt, PutMode, path::Path};

use super::bucket::path_of;
use super::client::{describe, store};
use super::network::wait_for;
use super::upload::{Source, Streams};
use super::{Object, REQUESTS_AT_ONCE};
use crate::error::{Error, ErrorKind, Result};
use crate::stop::Stop;

/// S3 copies no larger object in one request.
const LARGEST_COPY: u64 = 5_000_000_000;
/// Azure may answer a copy before it has made it.
const LONGEST_PENDING_COPY: Duration = Duration::from_secs(3600);
const PENDING_COPY_CHECK: Duration = Duration::from_millis(200);

impl Object {
    pub fn put(&self, bytes: Bytes) -> Result<()> {
        let (store, path) = (store(&self.store)?, path_of(self)?);
        let sent = wait_for(&Stop::default(), store.put(&path, bytes.into()))?;
        sent.map(drop).map_err(|error| self.failed("write", &error))
    }

    /// Writes it only if it does not exist, and says whether it did so.
    pub fn create(&self, bytes: Bytes) -> Result<bool> {
        let (store, path) = (store(&self.store)?, path_of(self)?);
        match wait_for(&Stop::default(), store.put_opts(&path, bytes.into(), PutMode::Create.into()))? {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) if is_unsupported(&error) => Err(self.no_conditional_create()),
            Err(error) => Err(self.failed("write", &error)),
        }
    }

    /// For a store that refuses the condition of [`create`](Self::create), or ignores it.
    pub fn no_conditional_create(&self) -> Error {
        Error::output(
            "this store cannot create an object on the condition that it does not exist (`If-None-Match: *`), so two \
             writers could give one id to two values",
        )
        .with_remedy("upgrade the store, or write to a disk and copy the output")
        .in_file(self)
    }

    pub(super) fn failed(&self, action: &str, error: &object_store::Error) -> Error {
        describe(error, action).in_file(self)
    }
}

fn is_unsupported(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotImplemented { .. } | object_store::Error::NotSupported { .. })
        || error.to_string().contains("status code: 501")
}

/// Moves each object that exists to the place beside it, within one bucket. All are copied before any is deleted, so a
/// reader that looks at the old place and then at the new one finds it.
pub fn move_all(moves: &[(Object, Object)], streams: &Streams) -> Result<()> {
    let copies = stream::iter(moves).map(|(from, to)| async move {
        copy_if_there(from, to, LARGEST_COPY, streams).await.map(|is_copied| is_copied.then(|| from.clone()))
    });
    let copied: Vec<Option<Object>> =
        wait_for(&Stop::default(), copies.buffer_unordered(REQUESTS_AT_ONCE).try_collect())??;
    delete_all(&copied.into_iter().flatten().collect::<Vec<_>>())
}

/// Copies an object within its bucket, and says whether it was there.
pub fn copy(from: &Object, to: &Object, streams: &Streams) -> Result<bool> {
    wait_for(&Stop::default(), copy_if_there(from, to, LARGEST_COPY, streams))?
}

async fn copy_if_there(from: &Object, to: &Object, largest_copy: u64, streams: &Streams) -> Result<bool> {
    let store = store(&from.store)?;
    let Some(bytes) = size_of(&*store, from).await? else { return Ok(false) };
    let copied = if bytes > largest_copy && from.is_in_s3() {
        streams.send(Source::Object(from), bytes, to, &Stop::default()).await
    } else {
        store.copy(&path_of(from)?, &path_of(to)?).await.map_err(|error| to.failed("write", &error))
    };
    // Another writer that finishes the same commit may have moved it meanwhile. Stores report that in many ways.
    if let Err(error) = copied {
        return if size_of(&*store, from).await?.is_none() { Ok(false) } else { Err(error) };
    }
    let started = Instant::now();
    while from.is_in_azure() && size_of(&*store, to).await? != Some(bytes) && size_of(&*store, from).await?.is_some() {
        if started.elapsed() > LONGEST_PENDING_COPY {
            let problem = "the store has not finished copying it within an hour";
            return Err(Error::new(ErrorKind::Io, problem).with_remedy("run again later").in_file(to));
        }
        tokio::time::sleep(PENDING_COPY_CHECK).await;
    }
    Ok(true)
}

async fn size_of(store: &dyn ObjectStore, object: &Object) -> Result<Option<u64>> {
    match store.head(&path_of(object)?).await {
        Ok(meta) => Ok(Some(meta.size)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(object.failed("read", &error)),
    }
}

/// Deletes objects of one bucket. One that has gone already is no error.
pub fn delete_all(objects: &[Object]) -> Result<()> {
    let Some(first) = objects.first() else { return Ok(()) };
    let store = store(&first.store)?;
    let paths = objects.iter().map(path_of).collect::<Result<Vec<Path>>>()?;
    let outcomes: Vec<_> =
        wait_for(&Stop::default(), store.delete_stream(stream::iter(paths).map(Ok).boxed()).collect())?;
    let mut errors = outcomes.into_iter().filter_map(|outcome| outcome.err());
    match errors.find(|error| !matches!(error, object_store::Error::NotFound { .. })) {
        Some(error) => Err(first.failed("delete", &error)),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use object_store::memory::InMemory;

    use super::*;

    #[test]
    fn an_object_too_large_for_one_copy_is_sent_again_in_parts() {
        crate::remote::serve_from("s3://large-copy", Arc::new(InMemory::new())).unwrap();
        let object = |name: &str| Object::at(format!("s3://large-copy/{name}").as_ref()).unwrap().unwrap();
        let content: Bytes = (0..20_000_003u32).map(|index| (index % 251) as u8).collect();
        object("from").put(content.clone()).unwrap();
        let stop = Stop::default();
        let streams = Streams::within(0);
        assert!(wait_for(&stop, copy_if_there(&object("from"), &object("to"), 100, &streams)).unwrap().unwrap());
        assert!(object("to").whole(&stop).unwrap().unwrap().bytes == content);
        assert!(!copy(&object("absent"), &object("to"), &streams).unwrap());
    }
}
