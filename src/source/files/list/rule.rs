//! Which files under a folder are its data. The rule is the same on disks and in buckets.
//!
//! It skips what Spark skips, and also what editors, downloads and operating systems leave behind.

use std::collections::BTreeSet;

use shardmill_base::error::{Error, Result};
use shardmill_base::names::{has_leftover_end, is_hidden};

use crate::source::Found;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Data,
    /// Every reader skips it, so it needs no word.
    Hidden,
    /// It is skipped too, but other readers would take it, so the user is told.
    Leftover,
    /// The glob does not ask for it.
    Unmatched,
}

const SYSTEM_FILES: [&str; 4] = ["thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"];
const SYSTEM_FOLDERS: [&str; 6] =
    ["lost+found", "$recycle.bin", "system volume information", "@eadir", "#recycle", "#snapshot"];

fn judge_file(name: &str) -> Verdict {
    // Hadoop stands an empty `name_$folder$` in for each folder of a bucket.
    if is_hidden(name) || name.ends_with(".tmp") || name.ends_with(".crc") || name.ends_with("$folder$") {
        return Verdict::Hidden;
    }
    let name = name.to_lowercase();
    // Dask names the parts of a CSV dataset `0.part`, `1.part` and so on.
    if name.strip_suffix(".part").is_some_and(|stem| stem.bytes().all(|byte| byte.is_ascii_digit())) {
        return Verdict::Data;
    }
    let is_editors = name.starts_with("~$") || (name.starts_with('#') && name.ends_with('#'));
    if is_editors || SYSTEM_FILES.contains(&name.as_str()) || has_leftover_end(&name) {
        return Verdict::Leftover;
    }
    Verdict::Data
}

/// The endings of backups say nothing about a folder, since a partition's value may end in anything.
fn judge_folder(name: &str) -> Verdict {
    if is_hidden(name) {
        return Verdict::Hidden;
    }
    let is_temporary = !name.contains('=') && (name.ends_with(".tmp") || name.ends_with(".crc"));
    if is_temporary || name.ends_with("._COPYING_") || SYSTEM_FOLDERS.contains(&name.to_lowercase().as_str()) {
        return Verdict::Leftover;
    }
    Verdict::Data
}

/// The rule, and the glob if there is one. Paths start at the folder that is searched.
pub(super) struct Selection {
    /// The glob's parts, as written.
    parts: Vec<String>,
    /// The glob up to each of its parts. The last is the whole.
    starts: Vec<glob::Pattern>,
}

const BY_FOLDER: glob::MatchOptions =
    glob::MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: false };

impl Selection {
    pub fn new(glob: Option<&str>) -> Result<Self> {
        let parts: Vec<String> = glob.into_iter().flat_map(|glob| glob.split('/')).map(str::to_owned).collect();
        let mut starts = Vec::new();
        for count in 1..=parts.len() {
            let start = glob::Pattern::new(&parts[..count].join("/"))
                .map_err(|error| Error::usage(format!("`{}` is not a valid glob: {}", parts.join("/"), error.msg)))?;
            starts.push(start);
        }
        Ok(Self { parts, starts })
    }

    /// Whether the glob matches the path, or a folder on its way.
    pub fn matches(&self, path: &str) -> bool {
        let Some(whole) = self.starts.last() else { return true };
        folders_of(path).chain([path]).any(|way| whole.matches_with(way, BY_FOLDER))
    }

    /// For a folder whose parent is data.
    pub fn folder(&self, path: &str) -> Verdict {
        if !self.matches(path) && !self.starts.iter().any(|start| start.matches_with(path, BY_FOLDER)) {
            return Verdict::Unmatched;
        }
        self.unless_asked_for(last_part(path), judge_folder)
    }

    /// For a file whose folder is data.
    pub fn file(&self, path: &str) -> Verdict {
        if !self.matches(path) {
            return Verdict::Unmatched;
        }
        self.unless_asked_for(last_part(path), judge_file)
    }

    /// For a file and all the folders on its way. It comes with the part of the path that decides it.
    pub fn path<'a>(&self, path: &'a str) -> (Verdict, &'a str) {
        let mut folders = folders_of(path).map(|folder| (self.folder(folder), folder));
        folders.find(|(verdict, _)| *verdict != Verdict::Data).unwrap_or_else(|| (self.file(path), path))
    }

    /// A glob asks for a name that it spells out, and `*.bak` asks for the backups.
    fn unless_asked_for(&self, name: &str, judge: fn(&str) -> Verdict) -> Verdict {
        let verdict = judge(name);
        if verdict == Verdict::Data {
            return verdict;
        }
        let asks_for_leftovers = |part: &str| {
            judge(part) == Verdict::Leftover && glob::Pattern::new(part).is_ok_and(|glob| glob.matches(name))
        };
        let asks = |part: &String| part == name || (verdict == Verdict::Leftover && asks_for_leftovers(part));
        if self.parts.iter().any(asks) { Verdict::Data } else { verdict }
    }
}

/// Takes out what Hugging Face's `save_to_disk` puts beside the data, which only the neighbours show for what it is.
pub(super) fn take_out_descriptions(files: &mut Vec<Found>) -> Vec<Found> {
    let folders_with = |wanted: &dyn Fn(&str) -> bool| -> BTreeSet<String> {
        let names = files.iter().map(|file| split(&file.key.name));
        names.filter(|(_, name)| wanted(name)).map(|(folder, _)| folder.to_owned()).collect()
    };
    let described = folders_with(&|name| name == "dataset_info.json");
    if described.is_empty() {
        return Vec::new();
    }
    let saved = &described & &folders_with(&|name| name.ends_with(".arrow"));
    let parents: BTreeSet<&str> = saved.iter().map(|folder| split(folder).0).collect();
    let is_beside_data = |file: &mut Found| match split(&file.key.name) {
        (folder, "dataset_info.json" | "state.json") => saved.contains(folder),
        (folder, "dataset_dict.json") => parents.contains(folder),
        // `map` and `filter` leave their results there, which hold the same rows again.
        (folder, name) => name.starts_with("cache-") && name.ends_with(".arrow") && saved.contains(folder),
    };
    files.extract_if(.., is_beside_data).collect()
}

/// The folders on the way to a path, outermost first.
pub(super) fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(super) fn last_part(path: &str) -> &str {
    split(path).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_verdict(glob: Option<&str>, paths: &str, expected: Verdict) {
        for path in paths.split(' ') {
            assert_eq!(Selection::new(glob).unwrap().path(path).0, expected, "{path}");
        }
    }

    #[test]
    fn names_tell_data_from_what_lies_beside_it() {
        assert_verdict(None, "a.csv _k=1/a q=why~/a site=a.tmp/a old.bak/a 07.part part.0.parquet a#1", Verdict::Data);
        assert_verdict(None, "_SUCCESS .a a.crc a.tmp _temporary/0/a __MACOSX/a .k=1/a d_$folder$", Verdict::Hidden);
        assert_verdict(None, "a.csv~ a.BAK ~$a.csv #a.csv# a.csv.part a._COPYING_ d/Thumbs.db", Verdict::Leftover);
        assert_verdict(None, "lost+found/a out.tmp/a", Verdict::Leftover);
    }

    #[test]
    fn a_glob_takes_what_it_asks_for() {
        assert_verdict(Some("*/_raw/*.bak"), "d/_raw/a.bak d/_raw/e.bak/a", Verdict::Data);
        assert_verdict(Some("*/_raw/*.bak"), "a.bak d/e/a.bak d/_raw/a.csv", Verdict::Unmatched);
        assert_verdict(Some("**/a*"), "a.csv d/e/a.csv", Verdict::Data);
        assert_verdict(Some("**/a*"), "a.csv.bak", Verdict::Leftover);
        assert_verdict(Some("d*/**"), "d/a d/e/a", Verdict::Data);
    }
}
