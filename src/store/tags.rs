//! Tags. Each is a file with the whole state of one version, whose shards and segments are then never deleted.
//!
//! A tag is no commit and takes no lock, so it can be made while a `watch` is at work.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::remote::Object;
use shardmill_base::stored::{self, StoredFile, names_in};

use super::chain::{latest_sequence, read_version, retired_folders};
use super::publish::open_retired;
use super::record::checksum;
use super::{Disk, Inventory, Storage, open_segment};
use crate::model::state::State;

pub(super) const TAGS: &str = "_state/tags";
/// Marks a folder of retired files that is about to be deleted.
pub(super) const EXPIRED: &str = "_expired";
/// Starts the name of an empty file among the tags, which tells the next writer to look for files that none needs.
const DELETION: &str = "_deleted-";
const LONGEST_NAME: usize = 128;
const LONGEST_HEADER: u64 = 256;

/// A tag's first line. The state follows, as JSON.
#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    checksum: String,
}

/// A name must not look like a version, or like the `commit` of some batches.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= LONGEST_NAME
        && name.chars().all(|own| own.is_ascii_alphanumeric() || "_-.".contains(own));
    let (number, mark) = name.split_once('-').map_or((name, None), |(number, mark)| (number, Some(mark)));
    let is_mark = |mark: &str| mark.len() == 16 && mark.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_plain && !(number.bytes().all(|digit| digit.is_ascii_digit()) && mark.is_none_or(is_mark)) {
        return Ok(());
    }
    Err(Error::usage(format!("`{name}` cannot name a tag")).with_remedy(format!(
        "use up to {LONGEST_NAME} letters, digits, `_`, `-` or `.`, which start with a letter or a digit and are not just a number"
    )))
}

pub(super) fn is_deletion(name: &str) -> bool {
    name.starts_with(DELETION)
}

fn place(root: &Path, name: &str) -> PathBuf {
    root.join(TAGS).join(name)
}

fn damaged(root: &Path, name: &str) -> Error {
    Error::output("this tag is damaged, and no retired file is deleted while it is")
        .with_remedy(format!("restore it from a backup, or give it up with `shardmill tag OUT {name} --delete`"))
        .in_file(place(root, name).display())
}

fn split(bytes: &[u8]) -> Option<(Header, &[u8])> {
    let (header, body) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')? + 1);
    Some((serde_json::from_slice(header).ok()?, body))
}

/// Those that a version needs, by their paths within a folder of retired files.
pub(super) fn files_of(state: &State) -> impl Iterator<Item = String> {
    let segments = state.segments().into_keys().map(|segment| format!("packs/{segment}"));
    state.shard_files().map(|(_, file)| file.path.clone()).chain(segments)
}

/// In order.
pub(crate) fn names(root: &Path) -> Result<Vec<String>> {
    let mut names = names_in(&root.join(TAGS))?;
    names.retain(|name| check_name(name).is_ok());
    names.sort();
    Ok(names)
}

/// `None` if there is no such tag.
pub(crate) fn version_of(root: &Path, name: &str) -> Result<Option<u64>> {
    let Some(file) = StoredFile::open(&place(root, name))? else { return Ok(None) };
    split(&file.bytes(0..LONGEST_HEADER)?).map(|(header, _)| Some(header.version)).ok_or_else(|| damaged(root, name))
}

/// `None` if there is no such tag.
pub(crate) fn read(root: &Path, name: &str) -> Result<Option<State>> {
    if check_name(name).is_err() {
        return Ok(None);
    }
    let Some(bytes) = stored::read(&place(root, name))? else { return Ok(None) };
    let intact = split(&bytes).filter(|(header, body)| header.checksum == checksum(body));
    intact.and_then(|(_, body)| serde_json::from_slice(body).ok()).map(Some).ok_or_else(|| damaged(root, name))
}

/// The state of a version that is still within `retain`, or that a tag keeps.
pub(crate) fn read_earlier(root: &Path, version: u64) -> Result<Option<State>> {
    match read_version(root, version)? {
        Some((_, state)) => Ok(Some(state)),
        None => Ok(find(root, version)?.map(|(_, state)| state)),
    }
}

/// A tag of this version, if there is one, with its state. One that is damaged hides no other.
pub(super) fn find(root: &Path, version: u64) -> Result<Option<(String, State)>> {
    for name in names(root)? {
        if super::damage_apart(root, version_of(root, &name))?.is_ok_and(|own| own == Some(version))
            && let Some(state) = read(root, &name)?
        {
            return Ok(Some((name, state)));
        }
    }
    Ok(None)
}

/// Says whether it could, which it cannot if the version is no longer kept. The same tag again is no error.
pub(crate) fn create(root: &Path, name: &str, version: u64) -> Result<bool> {
    let (state, keeper) = match (read_version(root, version)?, find(root, version)?) {
        (_, Some((tag, state))) => (state, Keeper::Tag(tag)),
        (Some((sequence, state)), None) => (state, Keeper::Commit(sequence)),
        (None, None) => return Ok(false),
    };
    let body = serde_json::to_vec(&state).map_err(Error::internal)?;
    let header = serde_json::to_vec(&Header { version, checksum: checksum(&body) }).map_err(Error::internal)?;
    if !create_file(&place(root, name), [header, body].join(&b'\n'))?
        && let Some(other) = version_of(root, name)?.filter(|other| *other != version)
    {
        return Err(Error::output(format!("the tag `{name}` is at version {other} already"))
            .with_remedy("choose another name, or `--delete` that tag first")
            .in_file(root.display()));
    }
    // A writer that has not seen the tag may have begun to delete the version.
    if keeper.still_keeps(root)? && is_whole(root, &state)? {
        return Ok(true);
    }
    if !matches!(keeper, Keeper::Tag(own) if own == name) {
        delete(root, name)?;
    }
    Ok(false)
}

/// What has kept a version until it is tagged.
enum Keeper {
    Tag(String),
    Commit(u64),
}

impl Keeper {
    fn still_keeps(&self, root: &Path) -> Result<bool> {
        let sequence = match self {
            Self::Tag(name) => return Ok(version_of(root, name)?.is_some()),
            Self::Commit(sequence) => *sequence,
        };
        // The next commit is the first to retire any of its files. In a bucket, that folder comes after the record.
        let latest = latest_sequence(root)?;
        match retired_folders(root)?.into_iter().find(|(retirer, _)| *retirer == sequence + 1) {
            Some((_, folder)) => Ok(stored::size(&folder.join(EXPIRED))?.is_none()),
            None => Ok(latest <= Some(sequence + 1)),
        }
    }
}

fn is_whole(root: &Path, state: &State) -> Result<bool> {
    let inventory = Inventory::whole(root)?;
    for (_, file) in state.shard_files() {
        if inventory.size(&file.path)?.is_none() && open_retired(root, &file.path)?.is_none() {
            return Ok(false);
        }
    }
    for segment in state.segments().into_keys() {
        let is_in_place = inventory.size(&super::record::segment_path(&segment))?.is_some();
        if !is_in_place && super::damage_apart(root, open_segment(root, &segment))?.is_err() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Writes a whole file that lasts, unless there is one. Says whether it has.
fn create_file(path: &Path, bytes: Vec<u8>) -> Result<bool> {
    if let Some(object) = Object::at(path)? {
        return object.create(bytes.into());
    }
    let folder = path.parent().unwrap_or(path);
    let create = || {
        std::fs::create_dir_all(folder)?;
        // Unlike a temporary file's, its permissions are those of the dataset's other files.
        let mut draft = tempfile::Builder::new().prefix(".").make_in(folder, |path| std::fs::File::create_new(path))?;
        draft.write_all(&bytes).and_then(|()| draft.as_file().sync_all())?;
        Disk.rename_new(draft.path(), path)?;
        folder.ancestors().take(2).try_for_each(|folder| Disk.sync(folder))
    };
    match create() {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(false),
        created => created.map(|()| true).doing("write", path),
    }
}

/// The files that only this tag has kept are deleted by the next writer.
pub(crate) fn delete(root: &Path, name: &str) -> Result<()> {
    stored::remove(&place(root, name))?;
    let drawn = getrandom::u64().map_err(Error::internal)?;
    stored::write(&place(root, &format!("{DELETION}{drawn:016x}")), Vec::new())
}
