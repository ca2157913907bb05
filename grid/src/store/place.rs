//! Where a store lies, and the new one that is to take its place.

use std::path::Path;

use shardmill_base::error::{Error, Result};

/// A folder that has one of these is a store.
pub(super) const GROUP_FILES: [&str; 2] = [".zgroup", "zarr.json"];

/// The right to replace a store.
pub(crate) trait Place {
    /// The store's folder or URL.
    fn location(&self) -> &Path;
    /// Finishes or clears what an earlier writer has left, and says whether there is a store.
    fn settle(&self) -> Result<bool>;
    /// Follows [`settle`](Self::settle).
    fn begin(&self) -> Result<Box<dyn Draft>>;
}

/// A store that is being written. Paths start at the store. One that is dropped unpublished leaves nothing.
pub(crate) trait Draft: Send + Sync {
    fn add_folder(&self, name: &str) -> Result<()>;
    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()>;
    /// `None` if the old store has no such file.
    fn old_size(&self, path: &str) -> Result<Option<u64>>;
    /// Takes a file of the old store as it is.
    fn keep(&self, path: &str) -> Result<()>;
    /// Takes the old store's place. The files and folders at its top that `is_kept` names come along.
    fn publish(&self, is_kept: &dyn Fn(&str) -> bool) -> Result<()>;
}

pub(crate) fn refused(problem: &str, store: &Path) -> Error {
    Error::usage(problem).with_remedy("choose another place with `-o`").in_file(store.display())
}

pub(super) fn no_store(store: &Path) -> Error {
    refused("it is no Zarr store, so it will not be replaced", store)
}
