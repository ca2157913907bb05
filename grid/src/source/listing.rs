//! The stores and files that an input's paths name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::names::{has_leftover_end, is_hidden};
use shardmill_base::paths::{absolute, lies_in};
use shardmill_base::remote::{Url, is_url};
use shardmill_base::secrets::{bare_url, split_query};
use shardmill_base::stop::Stop;

use super::dataset::Source;
use super::file::{File, has_data_ending};
use super::{netcdf, zarr};

/// As in a shell.
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };
/// Of the indexes that lie beside GRIB files.
const INDEX_ENDS: [&str; 2] = [".idx", ".index"];

#[derive(Clone)]
pub(super) enum Member {
    /// A Zarr store's folder or URL.
    Store(String),
    File(File),
}

pub(super) struct Listed {
    /// In the order of their paths, and each once.
    pub members: Vec<Member>,
    /// The input names just that one, and no folder or glob that may come to hold more.
    pub is_one: bool,
}

impl Member {
    pub fn place(&self) -> String {
        match self {
            Self::Store(written) if is_url(written) => bare_url(written),
            Self::Store(written) => written.clone(),
            Self::File(file) => file.place.clone(),
        }
    }

    /// Finding the shape of a NetCDF variable's chunks takes reading one, so that is done only if it `needs_chunks`.
    pub fn open(&self, stop: &Stop, needs_chunks: bool) -> Result<Source> {
        match self {
            Self::Store(written) => zarr::open(written, stop),
            Self::File(file) if file.place.ends_with(".zip") => {
                Err(Error::input("a zipped store cannot be read").with_remedy("unpack it").in_file(&file.place))
            }
            Self::File(file) => netcdf::open(file, needs_chunks),
        }
    }
}

pub(super) fn list(paths: &[String], stop: &Stop) -> Result<Listed> {
    let mut all = Listed { members: Vec::new(), is_one: paths.len() == 1 };
    for written in paths {
        let own = if is_url(written) { list_remote(written, stop) } else { list_local(written, stop) }?;
        if own.members.is_empty() && !Path::new(written).is_dir() {
            return Err(Error::input("there is no such file or store")
                .with_remedy("a relative path starts at the working folder")
                .in_file(Member::Store(written.clone()).place()));
        }
        all.members.extend(own.members);
        all.is_one &= own.is_one;
    }
    all.members.sort_by_cached_key(Member::place);
    all.members.dedup_by_key(|member| member.place());
    Ok(all)
}

/// Whether an input's path would take in a store at `output`, or lies in it.
pub(crate) fn may_match(written: &str, output: &Path) -> bool {
    let input = Path::new(written);
    let pattern = absolute(input).ok().and_then(|whole| Pattern::new(whole.to_str()?.trim_end_matches('/')).ok());
    let is_matched = |(pattern, output): (Pattern, PathBuf)| {
        output.ancestors().any(|own| pattern.matches_with(own.to_string_lossy().trim_end_matches('/'), MATCHING))
    };
    lies_in(input, output) || lies_in(output, input) || pattern.zip(absolute(output).ok()).is_some_and(is_matched)
}

fn is_passed_over(name: &str) -> bool {
    is_hidden(name) || has_leftover_end(name) || INDEX_ENDS.iter().any(|end| name.ends_with(end))
}

fn is_store(folder: &Path) -> bool {
    zarr::GROUP_FILES.iter().any(|name| folder.join(name).is_file())
}

fn not_a_glob(written: &str, cause: impl std::fmt::Display) -> Error {
    Error::usage(format!("it is no file, and no glob either ({cause})")).in_file(written)
}

fn list_local(written: &str, stop: &Stop) -> Result<Listed> {
    let path = Path::new(written);
    let mut members = Vec::new();
    if path.exists() {
        add_local(path, &mut members, stop)?;
    } else {
        for found in glob::glob_with(written, MATCHING).map_err(|cause| not_a_glob(written, cause))? {
            let found = found.map_err(std::io::Error::from).doing("list", path)?;
            let is_in_store = found.ancestors().skip(1).any(is_store);
            if !is_in_store && !is_passed_over(&found.file_name().unwrap_or_default().to_string_lossy()) {
                add_local(&found, &mut members, stop)?;
            }
        }
    }
    Ok(Listed { members, is_one: path.is_file() || is_store(path) })
}

fn add_local(path: &Path, members: &mut Vec<Member>, stop: &Stop) -> Result<()> {
    let mut entries = walkdir::WalkDir::new(path).follow_links(true).into_iter();
    while let Some(entry) = entries.next() {
        stop.check()?;
        let entry = entry.map_err(std::io::Error::from).doing("list", path)?;
        let is_wanted = entry.depth() == 0 || !is_passed_over(&entry.file_name().to_string_lossy());
        if entry.file_type().is_file() && is_wanted {
            members.push(Member::File(File::local(entry.into_path(), stop)?));
        } else if entry.file_type().is_dir() && (!is_wanted || is_store(entry.path())) {
            members.extend(is_wanted.then(|| Member::Store(entry.path().to_string_lossy().into_owned())));
            entries.skip_current_dir();
        }
    }
    Ok(())
}

fn list_remote(written: &str, stop: &Stop) -> Result<Listed> {
    let one = |member| Ok(Listed { members: vec![member], is_one: true });
    let (scheme, rest) = written.split_once("://").unwrap_or_default();
    let (path, query) = split_query(scheme, rest);
    let is_on_web = scheme.starts_with("http");
    let is_glob = !is_on_web && Url::parse(written)?.pattern.is_some();
    if !is_glob
        && !has_data_ending(path)
        && (path.trim_end_matches('/').ends_with(".zarr") || zarr::is_at(written, stop)?)
    {
        return one(Member::Store(written.to_owned()));
    }
    let url = Url::parse(written)?;
    let start = url.start();
    if !url.is_folder()
        && let Some(seen) = start.look(stop)?
    {
        return one(Member::File(File::remote(start.clone(), seen, stop)));
    }
    let keys = if is_on_web { Vec::new() } else { start.list(stop)? };
    let pattern = url.pattern.as_deref().map(Pattern::new).transpose();
    let pattern = pattern.map_err(|cause| not_a_glob(&bare_url(written), cause))?;
    let folders = |key: &'_ str| key.match_indices('/').map(|(end, _)| key[..end].to_owned()).collect::<Vec<_>>();
    let group_files = keys.iter().filter_map(|(key, _)| key.rsplit_once('/'));
    let groups: BTreeSet<&str> =
        group_files.filter(|(_, name)| zarr::GROUP_FILES.contains(name)).map(|(folder, _)| folder).collect();
    let is_matched = |key: &str| {
        let mut paths = folders(key).into_iter().chain([key.to_owned()]);
        !key.split('/').any(is_passed_over)
            && pattern.as_ref().is_none_or(|pattern| paths.any(|path| pattern.matches_with(&path, MATCHING)))
    };
    let is_in_store = |key: &str| folders(key).iter().any(|folder| groups.contains(folder.as_str()));
    let query = query.map(|query| format!("?{query}")).unwrap_or_default();
    let stores = groups.iter().filter(|group| !is_in_store(group) && is_matched(group));
    let stores = stores.map(|group| Member::Store(format!("{}{query}", start.join(group))));
    let files = keys.iter().filter(|(key, _)| !key.is_empty() && !is_in_store(key) && is_matched(key));
    let files = files.map(|(key, stamp)| Member::File(File::remote(start.join(key), stamp.clone().into(), stop)));
    Ok(Listed { members: stores.chain(files).collect(), is_one: false })
}
