//! The commit record: which files a commit moves and keeps, and the state that it leaves.
//!
//! A record is a line with its format and checksum, and then JSON. It is either a checkpoint, which has everything, or
//! has only what its commit has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::file::nanoseconds;
use xxhash_rust::xxh3::xxh3_64;

use super::{Commit, Inventory, SEGMENTS, STAGE, STATE, Staging};
use crate::model::change::StateChange;
use crate::model::state::State;

const FORMAT_VERSION: u64 = 2;
/// A reader opens every record since the last checkpoint.
const MOST_CHANGES: u64 = 256;

#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u64,
    #[serde(default)]
    checksum: String,
    #[serde(default)]
    is_change: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint<R = Record, S = State> {
    pub record: R,
    pub state: S,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    /// The checksum of the record before it.
    pub follows: String,
    /// Its `published`, `sizes` and `segments` have only what is new or other. `retired` names what has gone.
    pub record: Record,
    pub state: StateChange,
}

/// A record's file, checked.
pub(super) struct Stored {
    pub body: Body,
    pub checksum: String,
    pub format_version: u64,
    pub bytes: u64,
}

pub(super) enum Body {
    Checkpoint(Box<Checkpoint>),
    Change(Box<Change>),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub sequence: u64,
    /// Drawn at random, so that a writer can tell its own record from another's with the same number.
    #[serde(default)]
    pub write_id: String,
    /// The folder in `stage/N/` that has its files until they are in place. Release 0.1.0 had them in `stage/N/` itself.
    #[serde(default)]
    pub draft: String,
    /// Milliseconds since 1970.
    pub time: u64,
    pub rounds: Vec<Vec<(String, String)>>,
    /// Paths that the commit before this one needed, and this one does not.
    pub retired: Vec<String>,
    pub published: BTreeSet<String>,
    /// How long each of those is.
    pub sizes: BTreeMap<String, u64>,
    #[serde(rename = "packs")]
    pub segments: BTreeMap<String, u64>,
    #[serde(skip)]
    pub chain: Chain,
}

/// The records that a commit is read from: a checkpoint, and the changes since.
#[derive(Clone, Default)]
pub(super) struct Chain {
    /// The number of the checkpoint.
    pub start: u64,
    /// How many bytes of changes may follow. Once they are as long as the checkpoint, a new one costs no more than they did.
    pub room: u64,
    /// That of the last record.
    pub checksum: String,
}

impl Chain {
    pub fn starting_with(sequence: u64, stored_bytes: u64, format_version: u64, checksum: String) -> Self {
        Self { start: sequence, room: if format_version == FORMAT_VERSION { stored_bytes } else { 0 }, checksum }
    }

    pub fn followed_by(&self, stored_bytes: u64, checksum: String) -> Self {
        Self { start: self.start, room: self.room.saturating_sub(stored_bytes), checksum }
    }
}

pub(super) fn segment_path(segment: &String) -> String {
    format!("{SEGMENTS}/{segment}")
}

/// The entries of `new` that `old` does not have.
fn changed(old: &BTreeMap<String, u64>, new: &BTreeMap<String, u64>) -> BTreeMap<String, u64> {
    let mut old = old.iter().peekable();
    let mut is_old = |name: &String, bytes: &u64| {
        while old.next_if(|(own, _)| *own < name).is_some() {}
        old.peek() == Some(&(name, bytes))
    };
    new.iter().filter(|(name, bytes)| !is_old(name, bytes)).map(|(name, &bytes)| (name.clone(), bytes)).collect()
}

impl Record {
    /// The next commit's record, and the bytes of its file. `before` is this commit's state.
    pub fn followed_by(
        &self,
        Commit { mut rounds, published, segments }: Commit,
        staging: &Staging,
        before: Option<&mut State>,
        state: &mut State,
    ) -> Result<(Self, Vec<u8>)> {
        let mut retired: Vec<String> = self.published.difference(&published).cloned().collect();
        let mut sizes = self.sizes.clone();
        retired.iter().for_each(|path| _ = sizes.remove(path));
        let staged = Inventory::whole(staging.folder())?;
        for (name, path) in rounds.iter().flatten() {
            sizes.insert(path.clone(), staged_size(&staged, name)?);
        }
        let changed_segments = changed(&self.segments, &segments);
        let new_segments = changed_segments.keys().filter(|segment| !self.segments.contains_key(*segment));
        rounds.insert(0, new_segments.map(|segment| (segment.clone(), segment_path(segment))).collect());
        rounds[0].iter().try_for_each(|(name, _)| staged_size(&staged, name).map(drop))?;
        let gone = changed(&segments, &self.segments).into_keys().filter(|segment| !segments.contains_key(segment));
        retired.extend(gone.map(|segment| segment_path(&segment)));
        let sequence = self.sequence + 1;
        let write_id = format!("{:016x}", getrandom::u64().map_err(Error::internal)?);
        let chain = Chain::default();
        let draft = staging.folder().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut next =
            Self { sequence, write_id, draft, time: now(), rounds, retired, published, sizes, segments, chain };

        let Some(before) = before.filter(|_| self.chain.room > 0 && sequence - self.chain.start <= MOST_CHANGES) else {
            next.retired.extend((self.chain.start.max(1)..sequence).map(path));
            let (bytes, checksum) = to_bytes(&Checkpoint { record: &next, state }, false)?;
            next.chain = Chain::starting_with(sequence, bytes.len() as u64, FORMAT_VERSION, checksum);
            return Ok((next, bytes));
        };
        let record = Self {
            write_id: next.write_id.clone(),
            draft: next.draft.clone(),
            rounds: next.rounds.clone(),
            retired: next.retired.clone(),
            published: next.published.difference(&self.published).cloned().collect(),
            sizes: changed(&self.sizes, &next.sizes),
            segments: changed_segments,
            chain: Chain::default(),
            ..next
        };
        let state = StateChange::between(before, state).map_err(Error::internal)?;
        let (bytes, checksum) = to_bytes(&Change { follows: self.chain.checksum.clone(), record, state }, true)?;
        next.chain = self.chain.followed_by(bytes.len() as u64, checksum);
        Ok((next, bytes))
    }

    /// The whole record of the next commit, from what its file has.
    pub fn changed_by(mut self, mut change: Self) -> Self {
        for path in &change.retired {
            self.published.remove(path);
            self.sizes.remove(path);
            if let Some(segment) = path.strip_prefix(SEGMENTS).and_then(|rest| rest.strip_prefix('/')) {
                self.segments.remove(segment);
            }
        }
        self.published.extend(std::mem::take(&mut change.published));
        self.sizes.extend(std::mem::take(&mut change.sizes));
        self.segments.extend(std::mem::take(&mut change.segments));
        Self { published: self.published, sizes: self.sizes, segments: self.segments, chain: self.chain, ..change }
    }

    pub fn draft_folder(&self, root: &Path) -> PathBuf {
        root.join(STAGE).join(self.sequence.to_string()).join(&self.draft)
    }

    /// The paths that its files are renamed to.
    pub fn new_paths(&self) -> impl Iterator<Item = &String> {
        self.rounds.iter().flatten().map(|(_, path)| path)
    }
}

/// A commit that lacked one of its files could never be finished.
fn staged_size(staged: &Inventory, name: &str) -> Result<u64> {
    staged.size(name)?.ok_or_else(|| {
        Error::new(ErrorKind::Io, "this staged file has gone, so nothing was committed")
            .with_remedy("run again, and let nothing else delete from `_state/` or the `--scratch` folder")
            .in_file(staged.root.join(name).display())
    })
}

pub(super) fn now() -> u64 {
    nanoseconds(SystemTime::now()) as u64 / 1_000_000
}

pub(crate) fn path(sequence: u64) -> String {
    format!("{STATE}/commit-{sequence}")
}

/// The number of a commit, by the name of its record.
pub(super) fn sequence_of(name: &str) -> Option<u64> {
    name.strip_prefix("commit-")?.parse().ok()
}

/// The checksum that the start of a record gives.
pub(super) fn checksum_in(start: &[u8]) -> Option<String> {
    let header = start.split(|&byte| byte == b'\n').next()?;
    serde_json::from_slice::<Header>(header).ok().map(|header| header.checksum)
}

pub(super) fn checksum(body: &[u8]) -> String {
    format!("{:016x}", xxh3_64(body))
}

/// Returns the checksum too.
fn to_bytes(body: &impl Serialize, is_change: bool) -> Result<(Vec<u8>, String)> {
    let body = serde_json::to_vec(body).map_err(Error::internal)?;
    let header = Header { format_version: FORMAT_VERSION, checksum: checksum(&body), is_change };
    Ok(([serde_json::to_vec(&header).map_err(Error::internal)?, body].join(&b'\n'), header.checksum))
}

pub(super) fn unreadable(how: &str) -> Error {
    Error::output(format!("this state file is {how}")).with_remedy(
        "restore it from a backup, or move the output folder away and run again, which ranks the ids afresh. \
         The published shards and categories are still good to read",
    )
}

pub(super) fn parse(bytes: &[u8], sequence: u64) -> Result<Stored> {
    let damaged = || unreadable("damaged");
    let (header, body) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').ok_or_else(damaged)? + 1);
    let Header { format_version, checksum: expected, is_change } =
        serde_json::from_slice(header).map_err(|_| damaged())?;
    if format_version > FORMAT_VERSION {
        return Err(Error::output(format!(
            "this state file is in format {format_version}, and this shardmill reads up to {FORMAT_VERSION}"
        ))
        .with_remedy("upgrade to a newer shardmill"));
    }
    if format_version == 0 || expected != checksum(body) {
        return Err(damaged());
    }
    let body = if is_change {
        serde_json::from_slice(body).map(Body::Change)
    } else {
        serde_json::from_slice(body).map(Body::Checkpoint)
    };
    let body = body.map_err(|_| damaged())?;
    let own = match &body {
        Body::Checkpoint(checkpoint) => checkpoint.record.sequence,
        Body::Change(change) => change.record.sequence,
    };
    if own != sequence {
        return Err(damaged());
    }
    Ok(Stored { body, checksum: expected, format_version, bytes: bytes.len() as u64 })
}
