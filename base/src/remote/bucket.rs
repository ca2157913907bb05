//! Requests to a bucket.

use std::ops::Range;

use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta};

use super::client::{describe, store};
use super::network::wait_for;
use super::{Failure, Fetched, Object};
use crate::error::{Error, Result};
use crate::file::Stamp;
use crate::stop::Stop;

pub(super) fn stamp(object: &Object, stop: &Stop) -> Result<Stamp, Failure> {
    let store = store(&object.store)?;
    let path = path_of(object)?;
    let options = GetOptions { head: true, ..GetOptions::default() };
    let found = wait_for(stop, store.get_opts(&path, options))?.map_err(|error| failure(&error, "read"))?;
    Ok(stamp_of(&found.meta))
}

pub(super) fn fetch(object: &Object, range: Option<Range<u64>>, stop: &Stop) -> Result<Fetched, Failure> {
    let store = store(&object.store)?;
    let path = path_of(object)?;
    let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
    let download = async {
        let response = store.get_opts(&path, options).await?;
        let stamp = stamp_of(&response.meta);
        Ok(Fetched { bytes: response.bytes().await?, stamp })
    };
    wait_for(stop, download)?.map_err(|error| failure(&error, "read"))
}

/// Up to `most` of the objects in a folder, by their paths from it. They start after the path `after`.
pub(super) fn list(
    folder: &Object,
    after: Option<&str>,
    most: usize,
    stop: &Stop,
) -> Result<Vec<(String, Stamp)>, Failure> {
    let store = store(&folder.store)?;
    let prefix = path_of(folder)?;
    let listing = match after {
        Some(name) => store.list_with_offset(Some(&prefix), &path_of(&folder.join(name))?),
        None => store.list(Some(&prefix)),
    };
    let listing = listing.take(most).try_collect();
    let listed: Vec<ObjectMeta> = wait_for(stop, listing)?.map_err(|error| failure(&error, "list"))?;
    let entry = |meta: &ObjectMeta| {
        let name = meta.location.as_ref().strip_prefix(&folder.key)?.trim_start_matches('/');
        Some((name.to_owned(), stamp_of(meta)))
    };
    Ok(listed.iter().filter_map(entry).collect())
}

pub(super) fn children(folder: &Object, stop: &Stop) -> Result<Vec<String>, Failure> {
    let store = store(&folder.store)?;
    let prefix = path_of(folder)?;
    let listed = wait_for(stop, store.list_with_delimiter(Some(&prefix)))?.map_err(|error| failure(&error, "list"))?;
    let paths = listed.common_prefixes.iter().chain(listed.objects.iter().map(|meta| &meta.location));
    Ok(paths.filter(|path| **path != prefix).filter_map(|path| path.filename().map(str::to_owned)).collect())
}

pub(super) fn path_of(object: &Object) -> Result<Path> {
    Path::parse(&object.key).map_err(|error| Error::usage(format!("this is no valid key ({error})")))
}

fn stamp_of(meta: &ObjectMeta) -> Stamp {
    let modified = meta.last_modified.timestamp_nanos_opt().unwrap_or(0);
    let etag = meta.e_tag.as_ref().map(|etag| etag.trim_matches('"').to_owned());
    Stamp { bytes: meta.size, modified: modified - modified % 1_000_000_000, changed: 0, etag, content: None }
}

fn failure(error: &object_store::Error, action: &str) -> Failure {
    let described = describe(error, action);
    if matches!(error, object_store::Error::NotFound { .. }) {
        return Failure::Missing(described);
    }
    if matches!(error, object_store::Error::InvalidPath { .. }) {
        return Failure::Unlistable(described);
    }
    // The error of a listing has the status only in its text.
    let text = error.to_string();
    if text.contains("status code: 401") || text.contains("status code: 403") {
        return Failure::Denied(described);
    }
    Failure::Other(described)
}
