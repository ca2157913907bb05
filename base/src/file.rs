//! Which file an input is, and whether it has changed.

use std::fs::Metadata;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Where a file is, as the pipeline file spells it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileKey {
    /// The folder that the input names, ending in `/`, or nothing.
    pub root: String,
    /// The path within it.
    pub name: String,
    /// Tells links to one path on a web server apart: a hash of their query, less its credentials. Else it is empty.
    #[serde(default)]
    pub query: String,
}

impl FileKey {
    pub fn new(root: impl Into<String>, name: impl Into<String>) -> Self {
        Self { root: root.into(), name: name.into(), query: String::new() }
    }

    pub fn path(&self) -> String {
        [&*self.root, &self.name].concat()
    }
}

/// Says when to look at a file's content again.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub bytes: u64,
    /// In nanoseconds since 1970.
    pub modified: i64,
    /// Likewise. It moves when a file is replaced by one with the same size and time.
    pub changed: i64,
    pub etag: Option<String>,
    /// The digest of a file whose web server cannot say whether it has changed. It alone then decides.
    #[serde(default)]
    pub content: Option<String>,
}

impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        if self.content.is_some() || other.content.is_some() {
            return self.content == other.content;
        }
        (self.bytes, self.modified, self.changed, &self.etag)
            == (other.bytes, other.modified, other.changed, &other.etag)
    }
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().map_or(0, nanoseconds);
        #[cfg(unix)]
        let changed = {
            use std::os::unix::fs::MetadataExt;
            metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec())
        };
        #[cfg(not(unix))]
        let changed = modified;
        Self { bytes: metadata.len(), modified, changed, etag: None, content: None }
    }

    /// A store's listing and its answers may round times differently.
    pub fn is_same_object(&self, other: &Self) -> bool {
        if self.content.is_some() && other.content.is_some() {
            return self.content == other.content;
        }
        self.bytes == other.bytes
            && self.etag.as_ref().zip(other.etag.as_ref()).map_or(self.modified == other.modified, |(a, b)| a == b)
    }
}

pub fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// The digest of a file with these bytes.
pub fn digest_of(bytes: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(bytes))
}

/// Makes the names in a folder last. Windows and some network file systems have no way to, and no need.
pub fn sync_folder(folder: &std::path::Path) -> std::io::Result<()> {
    use std::io::ErrorKind::{InvalidInput, Unsupported};
    match std::fs::File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if cfg!(windows) || matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        other => other,
    }
}
