//! The files that a path, a folder or a glob stands for.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::remote::{Url, is_url};
use super::{Found, Location, natural_order};
use crate::model::error::{Error, ErrorKind, IoContext, Result};
use crate::model::ledger::{FileKey, Stamp};

/// A path from a pipeline file: from `folder`, unless it is absolute or starts with `~/`.
pub(crate) fn resolve(folder: &Path, written: &str) -> PathBuf {
    let from_home = written.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let path: PathBuf = folder.join(from_home.unwrap_or(written.into())).components().collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}

pub(crate) struct Lister<'a> {
    folder: &'a Path,
    /// Real paths that are never inputs.
    excluded: Vec<PathBuf>,
    /// Every object that has been listed, side files included.
    objects: RefCell<BTreeSet<String>>,
}

/// A written path, cut where the names of its files begin.
struct Search {
    root: String,
    pattern: Option<String>,
    start: PathBuf,
}

impl<'a> Lister<'a> {
    pub fn new(folder: &'a Path, excluded: impl IntoIterator<Item = &'a Path>) -> Self {
        let excluded = excluded.into_iter().filter_map(|path| path.canonicalize().ok()).collect();
        Self { folder, excluded, objects: RefCell::default() }
    }

    /// What `root` may be in the keys of the files that `written` stands for.
    pub fn roots_of(&self, written: &str) -> Vec<String> {
        match is_url(written) {
            true => Url::parse(written).map(|url| url.roots().into()).unwrap_or_default(),
            false => vec![self.search(written).root],
        }
    }

    /// Tells by the path of a key whether `written` would stand for that file, if it were there.
    pub fn matcher(&self, written: &str) -> impl Fn(&str) -> bool + use<> {
        let (root, pattern) = match is_url(written).then(|| Url::parse(written).ok()).flatten() {
            Some(url) => (url.roots()[0].clone(), url.pattern),
            None => {
                let Search { root, pattern, .. } = self.search(written);
                (root, pattern)
            }
        };
        let glob = glob::Pattern::new(pattern.as_deref().unwrap_or("**")).ok();
        move |path| path.strip_prefix(&root).zip(glob.as_ref()).is_some_and(|(name, glob)| lies_in_a_match(name, glob))
    }

    /// The local folder in which its files appear, and whether they may also appear below it.
    pub fn folder_of(&self, written: &str) -> Option<(PathBuf, bool)> {
        let search = (!is_url(written)).then(|| self.search(written))?;
        Some((resolve(self.folder, &search.root), search.start.is_dir()))
    }

    /// Whether the path of a key, or a folder on its way, is there. An object is known only once it has been listed.
    pub fn exists(&self, path: &str) -> bool {
        let is_listed = |next: &String| next == path || (path.ends_with('/') && next.starts_with(path));
        self.objects.borrow().range(path.to_owned()..).next().is_some_and(is_listed) || self.is_on_disk(path)
    }

    pub fn is_on_disk(&self, path: &str) -> bool {
        !is_url(path) && resolve(self.folder, path).exists()
    }

    /// Whether the path lies in one of the excluded folders.
    pub fn excludes(&self, written: &str) -> bool {
        self.search(written)
            .start
            .canonicalize()
            .is_ok_and(|real| self.excluded.iter().any(|excluded| real.starts_with(excluded)))
    }

    /// The files, in natural order, or `None` if the path does not exist.
    pub fn list(&self, written: &str) -> Result<Option<Vec<Found>>> {
        let mut found =
            if is_url(written) { self.list_objects(Url::parse(written)?) } else { self.list_files(written) }?;
        found.iter_mut().for_each(|found| {
            found.sort_by(|a, b| natural_order(&a.key.name, &b.key.name));
            found.dedup_by(|a, b| a.key == b.key);
        });
        Ok(found)
    }

    /// The files of several paths, in the order given. Each must have some.
    pub fn list_all(&self, paths: &[impl AsRef<str>]) -> Result<Vec<Found>> {
        let mut files = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let problem = match self.list(path)? {
                None => "does not exist; check the path",
                Some(_) if self.excludes(path) => "lies in the dataset, whose rows are encoded already; give raw files",
                Some(found) if found.is_empty() => "has no files; check the path",
                Some(found) => {
                    files.extend(found);
                    continue;
                }
            };
            return Err(Error::new(ErrorKind::Io, format!("`{path}` {problem}")));
        }
        if files.is_empty() { Err(Error::usage("there is nothing to read; name an input")) } else { Ok(files) }
    }

    fn list_objects(&self, url: Url) -> Result<Option<Vec<Found>>> {
        let Some(mut found) = url.list()? else { return Ok(None) };
        self.objects.borrow_mut().extend(found.iter().map(|object| object.key.path()));
        let pattern = url.pattern.as_deref().unwrap_or("**");
        let glob = glob::Pattern::new(pattern).map_err(|error| no_glob(pattern, &error))?;
        let [folder, _] = url.roots();
        found.retain(|Found { key: FileKey { root, name }, stamp, .. }| {
            let is_plain = |part: &str| !is_skipped(part.as_ref()) || pattern.split('/').any(|spelled| spelled == part);
            // Some tools stand an empty object in for each folder.
            let is_folder = stamp.bytes == 0
                && (name.ends_with("$folder$")
                    || !name.rsplit('/').take(1).any(|last| last.contains('.') && !last.contains('=')));
            *root != folder || (!is_folder && name.split('/').all(is_plain) && lies_in_a_match(name, &glob))
        });
        Ok(Some(found))
    }

    fn list_files(&self, written: &str) -> Result<Option<Vec<Found>>> {
        let Search { root, pattern, start } = self.search(written);
        match start.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.doing("list", &start)?,
        };
        let (base, mut found) = (resolve(self.folder, &root), Vec::new());
        for start in pattern.map_or(Ok(vec![start]), |pattern| matches(&base, &pattern))? {
            self.walk(&start, &mut |path, stamp| {
                let name =
                    within(&base, &path).map(name_of).reduce(|folder, name| folder + "/" + &name).unwrap_or_default();
                found.push(Found::new(FileKey { root: root.clone(), name }, Location::Local(path), stamp));
            })?;
        }
        Ok(Some(found))
    }

    fn search(&self, written: &str) -> Search {
        let parts: Vec<&str> = written.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let lead = if written.starts_with('/') { "/" } else { "" };
        let root = |parts: &[&str]| parts.iter().fold(lead.to_owned(), |root, part| root + part + "/");
        let whole = resolve(self.folder, written);
        let is_wild =
            |at: &usize| parts[*at].contains(['*', '?', '[']) && !resolve(self.folder, &root(&parts[..=*at])).exists();
        match (0..parts.len()).find(is_wild).filter(|_| !whole.exists()) {
            Some(at) => {
                let root = root(&parts[..at]);
                Search { start: resolve(self.folder, &root), root, pattern: Some(parts[at..].join("/")) }
            }
            None if whole.is_file() => Search { root: root(&parts[..parts.len() - 1]), pattern: None, start: whole },
            None => Search { root: root(&parts), pattern: None, start: whole },
        }
    }

    fn walk(&self, start: &Path, visit: &mut impl FnMut(PathBuf, Stamp)) -> Result<()> {
        let is_excluded = |entry: &walkdir::DirEntry| {
            // Finding the real path is slow, so plain files are told by their name first.
            let may_be = entry.depth() == 0
                || entry.file_type().is_dir()
                || entry.path_is_symlink()
                || self.excluded.iter().any(|excluded| excluded.file_name() == Some(entry.file_name()));
            may_be
                && entry
                    .path()
                    .canonicalize()
                    .is_ok_and(|real| self.excluded.iter().any(|excluded| real.starts_with(excluded)))
        };
        let wanted =
            |entry: &walkdir::DirEntry| (entry.depth() == 0 || !is_skipped(entry.file_name())) && !is_excluded(entry);
        for entry in WalkDir::new(start).follow_links(true).into_iter().filter_entry(wanted) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok((metadata, entry)) if metadata.is_file() => visit(entry.into_path(), Stamp::of(&metadata)),
                Ok((metadata, entry)) if entry.depth() == 0 && !metadata.is_dir() => {
                    return Err(
                        Error::input("this is not a regular file; save its data to one").within(entry.path().display())
                    );
                }
                Ok(_) => {}
                Err(error) => {
                    let path = error.path().unwrap_or(start);
                    // A link back to a parent adds no file, and a file may go while its folder is listed.
                    let has_gone = path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
                    if let Some(link) = path.symlink_metadata().ok().filter(|link| link.is_symlink() && !path.exists())
                    {
                        // It is bad, and not absent, so that the rows that it had stay.
                        path.file_name()
                            .filter(|name| !is_skipped(name))
                            .inspect(|_| visit(path.to_owned(), Stamp::of(&link)));
                    } else if let Some(cause) =
                        error.io_error().filter(|_| !has_gone && !path.file_name().is_some_and(is_skipped))
                    {
                        return Err(Error::io("list", path, cause));
                    }
                }
            }
        }
        Ok(())
    }
}

fn matches(base: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let whole = format!("{}/{pattern}", glob::Pattern::escape(base.to_string_lossy().trim_end_matches('/')));
    // The glob crate reads a closing `**` as folders alone.
    let whole = if whole.ends_with("/**") { whole + "/*" } else { whole };
    let paths = glob::glob(&whole).map_err(|error| no_glob(pattern, &error))?;
    let mut paths =
        paths.collect::<Result<Vec<_>, _>>().map_err(|error| Error::io("list", error.path(), error.error()))?;
    let spelled_out = |name: &OsStr| pattern.split('/').any(|part| part == name);
    paths.retain(|path| within(base, path).all(|name| !is_skipped(name) || spelled_out(name)));
    Ok(paths)
}

/// Whether the glob matches the name, or a folder on its way.
fn lies_in_a_match(name: &str, glob: &glob::Pattern) -> bool {
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    name.match_indices('/').map(|(at, _)| &name[..at]).chain([name]).any(|way| glob.matches_with(way, options))
}

fn no_glob(pattern: &str, error: &glob::PatternError) -> Error {
    Error::usage(format!("`{pattern}` is not a valid glob: {}", error.msg))
}

/// The names on the way from `base` to `path`.
fn within<'a>(base: &Path, path: &'a Path) -> impl Iterator<Item = &'a OsStr> + use<'a> {
    let named = |part: &Component| *part != Component::CurDir;
    path.components().filter(named).skip(base.components().filter(named).count()).map(Component::as_os_str)
}

fn name_of(name: &OsStr) -> String {
    name.to_str().map_or_else(|| name.as_encoded_bytes().escape_ascii().to_string(), str::to_owned)
}

/// Side files, hidden files and files that are still being written.
fn is_skipped(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b"_") || name.starts_with(b".") || name.ends_with(b".tmp") || name.ends_with(b".crc")
}
