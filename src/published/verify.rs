//! Checks a commit's files against what it recorded.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use shardmill_base::error::{Error, ErrorKind, IoContext, Result};
use shardmill_base::stored::{self, StoredFile};
use xxhash_rust::xxh3::Xxh3;

use super::latest_state;
use crate::model::ledger::Extent;
use crate::model::shard_set::ShardFile;
use crate::model::state::State;
use crate::options::Options;
use crate::sink::metadata::{categories, manifest};
use crate::source::parallel;
use crate::store::{Inventory, damage_apart, is_changing, open_published, read_frames, tags};

/// A writer gets so many waits to put the files of a commit in place.
const WAITS: u32 = 40;
const WAIT: Duration = Duration::from_millis(50);

/// What [`verify`] finds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The version that was checked. It is 0 if the commit record itself cannot be read.
    pub version: u64,
    /// How many files were checked.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// How many of them are shards of format 1, which have no checksum yet. Only their lengths were checked.
    pub without_checksum: u64,
    /// The files that are missing or damaged.
    pub damaged: Vec<DamagedFile>,
}

/// A file that is not as it was written.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DamagedFile {
    /// Where it is, or should be.
    pub file: String,
    /// What is wrong with it, and the remedy.
    pub message: String,
}

enum Checked<'a> {
    Shard(&'a ShardFile),
    /// One that may have been retired.
    KeptShard(&'a ShardFile),
    Categories(String, &'a str),
    Segment(Extent),
    Manifest(&'a State),
}

/// Reads every shard, vocabulary and state file of a dataset's latest commit and of its tags, and compares it with its
/// checksum. The dataset is only read, and may be written to meanwhile.
pub fn verify(dataset: impl AsRef<Path>, options: &Options) -> Result<Verification> {
    let root = dataset.as_ref();
    let mut state = match latest_state(root) {
        Err(error) if error.kind() == ErrorKind::Output && is_record(&error) => {
            let damaged = vec![DamagedFile::of(&error)];
            return Ok(Verification { version: 0, files: 1, bytes: 0, without_checksum: 0, damaged });
        }
        state => state?,
    };
    let files = files_of(&state);
    let outcomes =
        parallel::map(options.worker_count(), files.iter(), |file| options.stop.check().map(|()| file.check(root)));
    let mut found =
        Verification { version: state.version, files: 0, bytes: 0, without_checksum: 0, damaged: Vec::new() };
    let mut suspects = Vec::new();
    for (file, outcome) in files.iter().zip(outcomes) {
        found.files += 1;
        found.without_checksum += u64::from(matches!(file, Checked::Shard(ShardFile { checksum: None, .. })));
        match outcome? {
            Ok(bytes) => found.bytes += bytes,
            Err(_) => suspects.push(file.name().to_owned()),
        }
    }
    let checked = files.iter().map(|file| file.name().to_owned()).collect();
    // A writer may have replaced or removed some meanwhile, so these are looked at again, as of its latest commit.
    if !suspects.is_empty() {
        state = settled_state(root, options)?;
    }
    for file in files_of(&state).iter().filter(|file| suspects.iter().any(|name| name == file.name())) {
        found.damaged.extend(damage_apart(root, file.check(root))?.err().as_ref().map(DamagedFile::of));
    }
    verify_tags(root, checked, options, &mut found)?;
    Ok(found)
}

/// Adds the files that only tags keep. `checked` are those that have been looked at.
fn verify_tags(root: &Path, mut checked: BTreeSet<String>, options: &Options, found: &mut Verification) -> Result<()> {
    for name in tags::names(root)? {
        let state = damage_apart(root, tags::read(root, &name))?;
        found.damaged.extend(state.as_ref().err().map(DamagedFile::of));
        let Ok(Some(state)) = state else { continue };
        let shards = state.shard_files().map(|(_, file)| Checked::KeptShard(file));
        let files: Vec<Checked> =
            shards.chain(segments_of(&state)).filter(|own| checked.insert(own.name().to_owned())).collect();
        let outcomes =
            parallel::map(options.worker_count(), files.iter(), |file| options.stop.check().map(|()| file.check(root)));
        for outcome in outcomes {
            found.files += 1;
            match damage_apart(root, outcome?)? {
                Ok(bytes) => found.bytes += bytes,
                // The tag may have been deleted meanwhile, and its files with it.
                Err(_) if tags::version_of(root, &name)?.is_none() => {}
                Err(error) => {
                    let file = error.file().unwrap_or_default().to_owned();
                    let message = format!(
                        "{file}: this file of the tag `{name}` is missing or damaged; restore it from a backup, or delete the tag"
                    );
                    found.damaged.push(DamagedFile { file, message });
                }
            }
        }
    }
    Ok(())
}

fn is_record(error: &Error) -> bool {
    let name = error.file().and_then(|file| Path::new(file).file_name());
    name.is_some_and(|name| name.to_string_lossy().starts_with("commit-"))
}

/// The latest commit, after a short wait for a writer that is putting its files in place.
fn settled_state(root: &Path, options: &Options) -> Result<State> {
    for _ in 0..WAITS {
        let state = latest_state(root)?;
        if !is_changing(root)? || manifest::version_in(root)? == Some(state.version) {
            return Ok(state);
        }
        options.stop.check()?;
        std::thread::sleep(WAIT);
    }
    Err(Error::output("its latest commit is recorded, but its files are not in place yet")
        .with_remedy("wait for the writer, or have `shardmill run` finish it")
        .in_file(root.display()))
}

fn files_of(state: &State) -> Vec<Checked<'_>> {
    let mut files: Vec<Checked> = state.shard_files().map(|(_, file)| Checked::Shard(file)).collect();
    for vocabulary in &state.vocabularies {
        let path = categories::unique_path(&vocabulary.name);
        files.extend(vocabulary.exported.as_deref().map(|checksum| Checked::Categories(path, checksum)));
    }
    files.push(Checked::Manifest(state));
    files.extend(segments_of(state));
    files
}

fn segments_of(state: &State) -> impl Iterator<Item = Checked<'_>> {
    state.segments().into_iter().map(|(segment, bytes)| Checked::Segment(Extent { segment, offset: 0, bytes }))
}

impl Checked<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Shard(shard) | Self::KeptShard(shard) => &shard.path,
            Self::Categories(path, _) => path,
            Self::Segment(extent) => &extent.segment,
            Self::Manifest(_) => manifest::PATH,
        }
    }

    /// Returns its size.
    fn check(&self, root: &Path) -> Result<u64> {
        match self {
            Self::Shard(shard) => check_shard(root, shard).map(|()| shard.bytes),
            Self::KeptShard(shard) => check_content(open_published(root, &shard.path)?, shard).map(|()| shard.bytes),
            Self::Segment(extent) => {
                read_frames(root, extent)?.try_for_each(|frame| frame.map(drop)).map(|()| extent.bytes)
            }
            Self::Manifest(state) => match stored::read(&root.join(manifest::PATH))? {
                Some(bytes) if manifest::lists_shards_of(&bytes, state) => Ok(bytes.len() as u64),
                _ => Err(lost_copy(&root.join(manifest::PATH))),
            },
            Self::Categories(path, expected) => {
                match StoredFile::open(&root.join(path))?.map(checksum_of).transpose()? {
                    Some((checksum, bytes)) if checksum == *expected => Ok(bytes),
                    _ => Err(lost_copy(&root.join(path))),
                }
            }
        }
    }
}

impl DamagedFile {
    fn of(error: &Error) -> Self {
        Self { file: error.file().unwrap_or_default().to_owned(), message: error.to_string() }
    }
}

/// As the manifest has it: XXH3-128, in hexadecimal.
pub(crate) fn spell_checksum(hasher: &Xxh3) -> String {
    format!("{:032x}", hasher.digest128())
}

/// A file's checksum and its length.
fn checksum_of(file: StoredFile) -> Result<(String, u64)> {
    let path = file.path.clone();
    let mut reader = BufReader::with_capacity(256 << 10, file.reader(0..u64::MAX)?);
    let mut hasher = Xxh3::new();
    let mut bytes = 0;
    loop {
        let read = reader.fill_buf().doing("read", &path)?;
        if read.is_empty() {
            return Ok((spell_checksum(&hasher), bytes));
        }
        hasher.update(read);
        let length = read.len();
        bytes += length as u64;
        reader.consume(length);
    }
}

pub(crate) fn checksum_at(path: &Path) -> Result<(String, u64)> {
    checksum_of(StoredFile::open(path)?.ok_or_else(|| lost_shard(path, "missing"))?)
}

/// For a file that the state has all of.
fn lost_copy(path: &Path) -> Error {
    Error::output("this file is missing or has been changed")
        .with_remedy("delete it, and `shardmill run` writes it again")
        .in_file(path.display())
}

fn lost_shard(path: &Path, how: &str) -> Error {
    Error::output(format!("this shard is {how}"))
        .with_remedy("`shardmill run --reshuffle` writes all shards again, and moves no id")
        .in_file(path.display())
}

/// An error unless the shard has the bytes that were written. One that has no checksum need only be as long.
pub(crate) fn check_shard(root: &Path, shard: &ShardFile) -> Result<()> {
    let path = root.join(&shard.path);
    check_content(StoredFile::open(&path)?.ok_or_else(|| lost_shard(&path, "missing"))?, shard)
}

fn check_content(file: StoredFile, shard: &ShardFile) -> Result<()> {
    let path = file.path.clone();
    let is_intact = match &shard.checksum {
        Some(expected) => checksum_of(file)?.0 == *expected,
        None => file.size == shard.bytes,
    };
    if is_intact { Ok(()) } else { Err(lost_shard(&path, "damaged or has been changed")) }
}

/// An error if a shard is missing or has another length. It reads none.
pub(crate) fn check_shards(inventory: &Inventory, state: &State) -> Result<()> {
    for (_, shard) in state.shard_files() {
        if inventory.lacks(&shard.path, shard.bytes)? {
            return Err(lost_shard(&inventory.root.join(&shard.path), "missing or has been changed"));
        }
    }
    Ok(())
}
