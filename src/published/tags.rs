//! `tag`: names for versions that must stay.

use std::path::Path;

use serde::Serialize;
use shardmill_base::error::{Error, Result};

use super::{latest_state, state_at};
use crate::store::tags;

/// A name for a version, which keeps it whole.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tag {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: u64,
}

/// Keeps a `version` of a dataset, or its latest, whole and past `retain`, until [`delete_tag`]. A writer may be at work
/// meanwhile. A name that another version has is an error.
pub fn tag(dataset: impl AsRef<Path>, name: &str, version: Option<u64>) -> Result<Tag> {
    let dataset = dataset.as_ref();
    tags::check_name(name)?;
    let mut tried = None;
    loop {
        let found = state_at(dataset, version)?.version;
        if tags::create(dataset, name, found)? {
            return Ok(Tag { name: name.to_owned(), version: found });
        }
        // Otherwise a writer has gone on and deleted what was the latest.
        if tried.replace(found) == Some(found) {
            return Err(Error::output(format!(
                "some files of version {found} have expired or are lost, so it cannot be kept"
            ))
            .with_remedy("tag a later one")
            .in_file(dataset.display()));
        }
    }
}

/// Deletes a tag. The next run deletes the files that only it has kept.
pub fn delete_tag(dataset: impl AsRef<Path>, name: &str) -> Result<()> {
    let dataset = dataset.as_ref();
    let names = tags::names(dataset)?;
    if names.iter().any(|own| own == name) { tags::delete(dataset, name) } else { Err(unknown(dataset, name, &names)) }
}

/// A dataset's tags, by name.
pub(crate) fn all(dataset: &Path) -> Result<Vec<Tag>> {
    let tag = |name: String| Ok(tags::version_of(dataset, &name)?.map(|version| Tag { name, version }));
    tags::names(dataset)?.into_iter().map(tag).filter_map(Result::transpose).collect()
}

/// The version that some text stands for, which is a number or the name of a tag.
pub fn version_of(dataset: impl AsRef<Path>, version: &str) -> Result<u64> {
    let dataset = dataset.as_ref();
    if let Ok(number) = version.parse() {
        return Ok(number);
    }
    if tags::check_name(version).is_err() {
        return Err(Error::usage(format!("`{version}` is neither a version's number nor the name of a tag")));
    }
    match tags::version_of(dataset, version)? {
        Some(number) => Ok(number),
        None => Err(unknown(dataset, version, &tags::names(dataset)?)),
    }
}

fn unknown(dataset: &Path, name: &str, known: &[String]) -> Error {
    let error = Error::output(format!("there is no tag `{name}`")).suggesting(name, known.iter().map(String::as_str));
    latest_state(dataset).err().unwrap_or(error.in_file(dataset.display()))
}
