//! Which files a folder has, and how long they are. A bucket is listed, since a request for each file would be slow.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use shardmill_base::error::Result;
use shardmill_base::remote::{Object, PAGE};
use shardmill_base::stop::Stop;
use shardmill_base::stored;

pub(crate) struct Inventory {
    pub root: PathBuf,
    /// `None` on a disk.
    listed: Option<Listed>,
}

struct Listed {
    sizes: BTreeMap<String, u64>,
    /// The listing covers the paths after the first, and up to the second.
    after: Option<String>,
    last: Option<String>,
}

impl Inventory {
    pub fn whole(root: &Path) -> Result<Self> {
        let objects = Object::at(root)?.map(|folder| folder.list(&Stop::default())).transpose()?;
        let listed = objects.map(|objects| Listed {
            sizes: objects.into_iter().map(|(name, stamp)| (name, stamp.bytes)).collect(),
            after: None,
            last: None,
        });
        Ok(Self { root: root.to_owned(), listed })
    }

    /// In a bucket it covers one request's objects, from the start or from after a path.
    pub(super) fn page(root: &Path, after: Option<String>) -> Result<Self> {
        let objects = Object::at(root)?.map(|folder| folder.page(after.as_deref(), &Stop::default())).transpose()?;
        let listed = objects.map(|objects| Listed {
            last: objects.get(PAGE - 1).map(|(name, _)| name.clone()),
            sizes: objects.into_iter().map(|(name, stamp)| (name, stamp.bytes)).collect(),
            after,
        });
        Ok(Self { root: root.to_owned(), listed })
    }

    /// Whether it says anything about the path.
    pub fn covers(&self, path: &str) -> bool {
        self.listed.as_ref().is_none_or(|Listed { after, last, .. }| {
            after.as_deref().is_none_or(|after| after < path) && last.as_deref().is_none_or(|last| path <= last)
        })
    }

    /// `None` if there is no such file. Not every store lists in order, so a path that the listing lacks is asked for.
    pub fn size(&self, path: &str) -> Result<Option<u64>> {
        match self.listed.as_ref().and_then(|listed| listed.sizes.get(path)) {
            Some(&bytes) => Ok(Some(bytes)),
            None => stored::size(&self.root.join(path)),
        }
    }

    /// Whether a file that it covers has gone, or has another length.
    pub fn lacks(&self, path: &str, bytes: u64) -> Result<bool> {
        Ok(self.covers(path) && self.size(path)? != Some(bytes))
    }

    /// The names of the files that lie directly in one of its folders, as far as it covers them.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let Some(listed) = &self.listed else { return stored::names_in(&self.root.join(folder)).unwrap_or_default() };
        let prefix = format!("{folder}/");
        let below = listed.sizes.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        below.filter(|name| !name.contains('/')).map(str::to_owned).collect()
    }
}
