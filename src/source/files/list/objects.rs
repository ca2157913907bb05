//! Lists a prefix in a bucket, or looks at one file on a web server.

use std::collections::{BTreeMap, BTreeSet};

use shardmill_base::error::Result;
use shardmill_base::file::{FileKey, Stamp};
use shardmill_base::remote::{Object, Seen, Url};
use shardmill_base::stop::Stop;

use super::Listing;
use super::logs::{LOGS, Table};
use super::rule::{Selection, Verdict, folders_of, last_part};
use crate::source::{Found, parallel};

/// Up to this many bytes of the files that had to be downloaded for their stamps are kept for reading them.
const MOST_HELD: usize = 256 << 20;

/// What has been learnt of buckets and web servers so far.
#[derive(Default)]
pub(super) struct Objects {
    /// Every object that has been listed, whether it is data or not.
    paths: BTreeSet<String>,
    /// The folders that have been listed whole.
    listed: BTreeSet<String>,
    /// The URLs that have been asked for, whose credentials may also reach what lies beside them.
    urls: Vec<Url>,
    /// For each folder above an input, the table that it is.
    tables: BTreeMap<String, Option<Table>>,
    held: usize,
}

impl Objects {
    /// Whether it has been listed, as an object or, with a closing `/`, as a folder.
    pub fn has(&self, path: &str) -> bool {
        if path.ends_with('/') { has_folder(&self.paths, path) } else { self.paths.contains(path) }
    }

    /// Whether there is such an object, for which the server is asked unless its folder has been listed.
    pub fn find(&self, path: &str, stop: &Stop) -> Result<bool> {
        if self.has(path) || folders_of(path).any(|folder| self.listed.contains(&format!("{folder}/"))) {
            return Ok(self.has(path));
        }
        let object = self.urls.iter().rev().find_map(|url| url.neighbour(path));
        object.map_or(Ok(false), |object| object.is_visible(stop))
    }

    /// `None` if there is neither such an object nor any below it. What lies in an `excluded` folder is passed over.
    pub fn list(&mut self, url: Url, excluded: &[Object], stop: &Stop) -> Result<Option<Listing>> {
        let single = if url.is_folder() { None } else { url.start().look(stop)? };
        let mut listing = match single {
            Some(seen) if url.start().is_on_web() || seen.stamp.bytes > 0 => Some(self.one_file(&url, seen, stop)),
            None if url.start().is_on_web() => None,
            // An empty object may stand for a folder.
            single => match (self.folder(&url, excluded, stop)?, single) {
                (None, Some(seen)) => Some(self.one_file(&url, seen, stop)),
                (listing, _) => listing,
            },
        };
        if let Some(listing) = listing.as_mut().filter(|listing| listing.table.is_none() && !listing.files.is_empty()) {
            listing.table = self.table_above(&url, stop)?;
        }
        self.urls.push(url);
        Ok(listing)
    }

    fn one_file(&mut self, url: &Url, mut seen: Seen, stop: &Stop) -> Listing {
        seen.whole = seen.whole.filter(|whole| self.held + whole.len() <= MOST_HELD);
        self.held += seen.whole.as_ref().map_or(0, |whole| whole.len());
        let file = Found::remote(url.file_key(), url.start().clone(), seen, stop);
        self.paths.insert(file.key.path());
        Listing { files: vec![file], is_one_file: true, ..Listing::default() }
    }

    fn folder(&mut self, url: &Url, excluded: &[Object], stop: &Stop) -> Result<Option<Listing>> {
        let selection = Selection::new(url.pattern.as_deref())?;
        let [root, _] = url.roots();
        let mut entries = url.start().list(stop)?;
        for folder in excluded.iter().filter(|folder| folder.lies_in(url.start())) {
            entries.retain(|(name, _)| !url.start().join(name).lies_in(folder));
        }
        self.paths.extend(entries.iter().map(|(name, _)| format!("{root}{name}")));
        self.listed.insert(root.clone());
        if entries.is_empty() && !url.is_whole_bucket() {
            return Ok(None);
        }
        let mut listing = Listing::default();
        for (name, stamp) in entries.into_iter().filter(|(name, _)| !name.is_empty()) {
            match selection.path(&name) {
                (Verdict::Hidden | Verdict::Unmatched, _) => {}
                (Verdict::Leftover, folder) if folder != name => listing.leftovers.push(format!("{root}{folder}/")),
                _ if self.stands_for_folder(url, &name, &stamp, stop)? => {}
                (Verdict::Leftover, _) => listing.leftovers.push(format!("{root}{name}")),
                (Verdict::Data, _) => {
                    let object = url.start().join(&name);
                    listing.files.push(Found::remote(FileKey::new(&root, name), object, stamp.into(), stop));
                }
            }
        }
        listing.table = self.table_within(&root, &listing.files);
        Ok(Some(listing))
    }

    /// Tools stand an empty object in for a folder. Its key ends in `/`, but `object_store` lists it without that.
    fn stands_for_folder(&self, url: &Url, name: &str, stamp: &Stamp, stop: &Stop) -> Result<bool> {
        if stamp.bytes > 0 {
            return Ok(false);
        }
        let [root, _] = url.roots();
        let is_named_like_a_file = last_part(name).contains('.') && !last_part(name).contains('=');
        if !is_named_like_a_file || self.has(&format!("{root}{name}/")) {
            return Ok(true);
        }
        Ok(url.start().join(name).look(stop)?.is_none())
    }

    /// A table with a log that any of the files lies in, at the listed folder or below it.
    fn table_within(&self, root: &str, files: &[Found]) -> Option<Table> {
        let below: BTreeSet<&str> = files.iter().flat_map(|file| folders_of(&file.key.name)).collect();
        let own = files.first().map(|_| root.to_owned());
        for folder in own.into_iter().chain(below.into_iter().map(|folder| format!("{root}{folder}/"))) {
            for log in &LOGS {
                let prefix = format!("{folder}{}/", log.folder);
                let entries = self.paths.range(prefix.clone()..).map_while(|path| path.strip_prefix(&prefix));
                if self.has(&prefix) && log.is_shown_by(entries.map(str::to_owned)) {
                    return Some(log.in_folder(&folder));
                }
            }
        }
        None
    }

    /// Likewise above it. A web server cannot be asked.
    fn table_above(&mut self, url: &Url, stop: &Stop) -> Result<Option<Table>> {
        if url.start().is_on_web() {
            return Ok(None);
        }
        let start = url.start().to_string();
        let folders: Vec<String> = folders_of(&start).map(|folder| format!("{folder}/")).collect();
        for folder in folders {
            if !self.tables.contains_key(&folder) {
                self.tables.insert(folder.clone(), table_at(url, &folder, stop)?);
            }
            if let Some(table) = &self.tables[&folder] {
                return Ok(Some(table.clone()));
            }
        }
        Ok(None)
    }
}

fn table_at(url: &Url, folder: &str, stop: &Stop) -> Result<Option<Table>> {
    // The scheme is no folder of the bucket.
    let Some(object) = url.neighbour(folder) else { return Ok(None) };
    let listings = parallel::map(LOGS.len(), LOGS.iter(), |log| object.join(log.folder).first_names(stop));
    for (log, entries) in LOGS.iter().zip(listings) {
        let entries = entries?;
        if !entries.is_empty() && log.is_shown_by(entries.into_iter()) {
            return Ok(Some(log.in_folder(folder)));
        }
    }
    Ok(None)
}

/// Whether any of the paths lies in the folder, which ends in `/`.
pub(super) fn has_folder(paths: &BTreeSet<String>, folder: &str) -> bool {
    paths.range(folder.to_owned()..).next().is_some_and(|path| path.starts_with(folder))
}
