//! Opens the shards of one version, and never those that another dataset or history has put in their place.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::stored::StoredFile;

use crate::published::history::MarkedVersion;
use crate::store::{latest_checksum, open_published};

pub(super) struct Shards {
    pub root: PathBuf,
    identity: String,
    version: MarkedVersion,
    /// The number and the checksum of the last commit that was checked. A whole state is too long to read for every row group.
    checked: Mutex<Option<(u64, String)>>,
}

impl Shards {
    pub fn new(root: PathBuf, identity: String, version: MarkedVersion) -> Self {
        Self { root, identity, version, checked: Mutex::default() }
    }

    pub fn open(&self, path: &str) -> Result<StoredFile> {
        let file = open_published(&self.root, path);
        // Afterwards, so that the dataset cannot be replaced between the check and the opening.
        self.check_history()?;
        file
    }

    pub fn check_history(&self) -> Result<()> {
        let latest = latest_checksum(&self.root)?;
        let mut checked = self.checked.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.is_some() && latest == *checked {
            return Ok(());
        }
        if self.version.is_abandoned(&self.root, &self.identity)? {
            let problem = format!(
                "another dataset has taken this one's place, or it was restored to before version {}",
                self.version.version
            );
            return Err(Error::new(ErrorKind::Generation, problem)
                .with_remedy("call `batches` again")
                .in_file(self.root.display()));
        }
        *checked = latest;
        Ok(())
    }
}
