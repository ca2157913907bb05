//! The files that a path, a folder or a glob stands for.

#[cfg(feature = "delta")]
mod delta;
mod disk;
mod logs;
mod objects;
mod rule;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use shardmill_base::error::{Error, ErrorKind, IoContext, Result};
use shardmill_base::remote::{Object, Url, is_url};
use shardmill_base::stop::Stop;
use shardmill_base::wording::quoted_list;

use self::disk::Walk;
use self::logs::Table;
use self::objects::{Objects, has_folder};
use self::rule::{Selection, folders_of, take_out_descriptions};
use crate::source::{Found, natural_order};

/// A path from a pipeline file: from `folder`, unless it is absolute or starts with `~/`.
pub(crate) fn resolve(folder: &Path, written: &str) -> PathBuf {
    let from_home = written.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let path: PathBuf = folder.join(from_home.unwrap_or(written.into())).components().collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}

/// Lists folders, globs and buckets by the rule that every input has.
pub struct Lister<'a> {
    folder: &'a Path,
    /// Real paths that are never inputs.
    excluded: Vec<PathBuf>,
    /// Likewise folders in buckets.
    excluded_objects: Vec<Object>,
    /// Ends a wait for a server, also while the files that were found are read.
    stop: Stop,
    objects: RefCell<Objects>,
    /// The files and folders that were skipped as leftovers. A folder ends in `/`.
    leftovers: RefCell<BTreeSet<String>>,
    /// The folders of the tables whose logs have been read, each ending in `/`.
    tables: RefCell<BTreeSet<String>>,
    /// What the user has yet to be told: leftovers, and warnings about files of tables.
    untold_leftovers: RefCell<BTreeSet<String>>,
    untold_tables: RefCell<BTreeSet<String>>,
}

/// What one written path has led to.
#[derive(Default)]
struct Listing {
    files: Vec<Found>,
    leftovers: Vec<String>,
    /// The path names that very file.
    is_one_file: bool,
    /// A table with a log that some of the files belong to.
    table: Option<Table>,
}

/// A written path, cut where the names of its files begin.
struct Search {
    root: String,
    pattern: Option<String>,
    start: PathBuf,
}

impl<'a> Lister<'a> {
    pub(crate) fn new(folder: &'a Path, excluded: impl IntoIterator<Item = &'a Path>, stop: &Stop) -> Self {
        let excluded: Vec<&Path> = excluded.into_iter().collect();
        Self {
            folder,
            excluded: excluded.iter().filter_map(|path| path.canonicalize().ok()).collect(),
            excluded_objects: excluded.iter().filter_map(|path| Object::at(path).ok()?).collect(),
            stop: stop.clone(),
            objects: RefCell::default(),
            leftovers: RefCell::default(),
            tables: RefCell::default(),
            untold_leftovers: RefCell::default(),
            untold_tables: RefCell::default(),
        }
    }

    /// What `root` may be in the keys of the files that `written` stands for.
    pub(crate) fn roots_of(&self, written: &str) -> Vec<String> {
        if is_url(written) {
            Url::parse(written).map(|url| url.roots().into()).unwrap_or_default()
        } else {
            vec![self.search(written).root]
        }
    }

    /// Tells by the path of a key whether `written` would stand for that file, if it were there.
    pub(crate) fn matcher(&self, written: &str) -> impl Fn(&str) -> bool + use<> {
        let (root, pattern) = match is_url(written).then(|| Url::parse(written).ok()).flatten() {
            Some(url) => (url.roots()[0].clone(), url.pattern),
            None => {
                let Search { root, pattern, .. } = self.search(written);
                (root, pattern)
            }
        };
        let selection = Selection::new(pattern.as_deref()).ok();
        move |path| path.strip_prefix(&root).zip(selection.as_ref()).is_some_and(|(name, glob)| glob.matches(name))
    }

    /// Whether `written`, which stands for this file, names a folder and not a glob or the file itself.
    pub(crate) fn names_folder(&self, written: &str, file: &Found) -> bool {
        if is_url(written) {
            return Url::parse(written).is_ok_and(|url| url.pattern.is_none() && url.roots()[0] == file.key.root);
        }
        let search = self.search(written);
        search.pattern.is_none() && search.start.is_dir()
    }

    /// The local folder in which its files appear, and whether they may also appear below it.
    pub(crate) fn folder_of(&self, written: &str) -> Option<(PathBuf, bool)> {
        let search = (!is_url(written)).then(|| self.search(written))?;
        Some((resolve(self.folder, &search.root), search.start.is_dir()))
    }

    /// Whether the path of a key, or a folder on its way, is there. An object is known only once it has been listed.
    pub(crate) fn exists(&self, path: &str) -> bool {
        self.objects.borrow().has(path) || self.is_on_disk(path)
    }

    /// Whether there is a file at the path, even in a part of a bucket that no input has listed.
    pub(crate) fn find(&self, path: &str) -> Result<bool> {
        if is_url(path) { self.objects.borrow().find(path, &self.stop) } else { Ok(self.is_on_disk(path)) }
    }

    /// Whether the path of a key, or a folder on its way, has been skipped as a leftover.
    pub(crate) fn is_leftover(&self, path: &str) -> bool {
        let leftovers = self.leftovers.borrow();
        leftovers.contains(path) || folders_of(path).any(|folder| leftovers.contains(&format!("{folder}/")))
    }

    /// Whether the path of a key lies in a table whose log has been read. The log alone says whether that file counts.
    pub(crate) fn is_in_table(&self, path: &str) -> bool {
        self.tables.borrow().iter().any(|root| path.starts_with(root))
    }

    pub(crate) fn is_on_disk(&self, path: &str) -> bool {
        !is_url(path) && resolve(self.folder, path).exists()
    }

    /// Whether the path lies in one of the excluded folders.
    pub(crate) fn excludes(&self, written: &str) -> bool {
        if is_url(written) {
            let url = Url::parse(written);
            return url.is_ok_and(|url| self.excluded_objects.iter().any(|folder| url.start().lies_in(folder)));
        }
        self.search(written)
            .start
            .canonicalize()
            .is_ok_and(|real| self.excluded.iter().any(|excluded| real.starts_with(excluded)))
    }

    /// The files, in natural order, or `None` if the path does not exist.
    pub fn list(&self, written: &str) -> Result<Option<Vec<Found>>> {
        let listing = if let Some(files) = self.list_table(written)? {
            Some(Listing { files, ..Listing::default() })
        } else if is_url(written) {
            self.objects.borrow_mut().list(Url::parse(written)?, &self.excluded_objects, &self.stop)?
        } else {
            self.list_on_disk(written)?
        };
        let Some(Listing { mut files, mut leftovers, is_one_file, table }) = listing else { return Ok(None) };
        match table {
            Some(table) if is_one_file => _ = self.untold_tables.borrow_mut().insert(table.warning()),
            Some(table) => return table.refuse(),
            None => {}
        }
        leftovers.extend(take_out_descriptions(&mut files).iter().map(|file| file.key.path()));
        self.leftovers.borrow_mut().extend(leftovers.iter().cloned());
        self.untold_leftovers.borrow_mut().extend(leftovers);
        files.sort_by(|a, b| natural_order(&a.key.name, &b.key.name));
        if let Some(twins) = files.windows(2).find(|pair| pair[0].key == pair[1].key) {
            let problem = "two files go by this name, since one has a name that is not UTF-8";
            return Err(Error::input(problem).with_remedy("rename that one").in_file(twins[0].key.path()));
        }
        Ok(Some(files))
    }

    /// What the user should know about the listings since the last call. `taken` are the files that they came to.
    pub(crate) fn take_warnings(&self, taken: &[Found]) -> Vec<String> {
        let mut warnings: Vec<String> = self.untold_tables.take().into_iter().collect();
        let leftovers = self.untold_leftovers.take();
        if leftovers.is_empty() {
            return warnings;
        }
        // Another path may have named what one path skips.
        let taken: BTreeSet<String> = taken.iter().map(|file| file.key.path()).collect();
        let is_taken =
            |path: &String| if path.ends_with('/') { has_folder(&taken, path) } else { taken.contains(path) };
        let skipped: Vec<String> = leftovers.into_iter().filter(|path| !is_taken(path)).collect();
        if !skipped.is_empty() {
            warnings.push(format!(
                "skipped what is named like a backup, an unfinished file or a program's own file: {}; to read one, name \
                 it as an input",
                quoted_list(&skipped)
            ));
        }
        warnings
    }

    /// Whether a path that has been listed is a table with a log.
    pub(crate) fn names_table(&self, written: &str) -> bool {
        self.roots_of(written).first().is_some_and(|root| self.is_in_table(root))
    }

    /// The files of several paths, in the order given. Each must have some.
    pub(crate) fn list_all(&self, paths: &[impl AsRef<str>], warn: &dyn Fn(String)) -> Result<Vec<Found>> {
        let mut files = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let (problem, remedy) = match self.list(path)? {
                None => absence(path),
                Some(_) if self.excludes(path) => {
                    ("lies in the dataset, whose rows are encoded already", "give raw files")
                }
                Some(found) if found.is_empty() && self.names_table(path) => {
                    ("is a Delta table with no rows", "add some")
                }
                Some(found) if found.is_empty() => ("has no files", "check the path"),
                Some(found) => {
                    files.extend(found);
                    continue;
                }
            };
            self.take_warnings(&files).into_iter().for_each(warn);
            return Err(Error::new(ErrorKind::Io, format!("`{path}` {problem}")).with_file(path).with_remedy(remedy));
        }
        self.take_warnings(&files).into_iter().for_each(warn);
        if files.is_empty() {
            Err(Error::usage("there is nothing to read").with_remedy("name an input"))
        } else {
            Ok(files)
        }
    }

    /// The files of a Delta table, if `written` names the folder of one.
    #[cfg(feature = "delta")]
    fn list_table(&self, written: &str) -> Result<Option<Vec<Found>>> {
        use self::logs::DELTA_LOG;
        use crate::source::Location;

        let (root, folder) = if is_url(written) {
            let url = Url::parse(written)?;
            let may_be_table = url.pattern.is_none() && !url.start().is_on_web();
            if !may_be_table || url.start().join(DELTA_LOG).first_names(&self.stop)?.is_empty() {
                return Ok(None);
            }
            (url.roots()[0].clone(), Location::Remote(url.start().clone()))
        } else {
            let Search { root, pattern, start } = self.search(written);
            if pattern.is_some() || !start.join(DELTA_LOG).is_dir() {
                return Ok(None);
            }
            (root, Location::Local(start))
        };
        let files = delta::list(&root, folder, &self.stop)?;
        self.tables.borrow_mut().insert(root);
        Ok(Some(files))
    }

    #[cfg(not(feature = "delta"))]
    fn list_table(&self, _: &str) -> Result<Option<Vec<Found>>> {
        Ok(None)
    }

    fn list_on_disk(&self, written: &str) -> Result<Option<Listing>> {
        let Search { root, pattern, start } = self.search(written);
        match start.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.doing("list", &start)?,
        };
        let base = resolve(self.folder, &root);
        let selection = Selection::new(pattern.as_deref())?;
        Walk { root: &root, base: &base, selection: &selection, excluded: &self.excluded }.list(&start).map(Some)
    }

    fn search(&self, written: &str) -> Search {
        let parts: Vec<&str> = written.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let lead = if written.starts_with('/') { "/" } else { "" };
        let root = |parts: &[&str]| parts.iter().fold(lead.to_owned(), |root, part| root + part + "/");
        let whole = resolve(self.folder, written);
        let is_wild =
            |at: &usize| parts[*at].contains(['*', '?', '[']) && !resolve(self.folder, &root(&parts[..=*at])).exists();
        match (0..parts.len()).find(is_wild) {
            Some(at) if !whole.exists() => {
                let root = root(&parts[..at]);
                Search { start: resolve(self.folder, &root), root, pattern: Some(parts[at..].join("/")) }
            }
            _ if whole.is_file() => Search { root: root(&parts[..parts.len() - 1]), pattern: None, start: whole },
            _ => Search { root: root(&parts), pattern: None, start: whole },
        }
    }
}

/// What to say of a path for which [`Lister::list`] has found nothing, and the remedy.
pub(crate) fn absence(written: &str) -> (&'static str, &'static str) {
    match written.split_once("://") {
        None => ("does not exist", "check the path, and that its disk is mounted"),
        Some((scheme, rest)) if !scheme.starts_with("http") && rest.contains("//") => {
            ("has `//` in it, and such a key is not supported", "rename the objects, or check the path")
        }
        Some(_) => ("does not exist", "check the path"),
    }
}
