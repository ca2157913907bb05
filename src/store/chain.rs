//! Reads a commit from its records: the last checkpoint before it, and the changes since.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use shardmill_base::error::{ErrorKind, Result};
use shardmill_base::paths::is_remote;
use shardmill_base::stored::{self, StoredFile, names_in};

use super::record::{Body, Chain, Checkpoint, Record, Stored, checksum_in, parse, path, sequence_of, unreadable};
use super::{RETIRED, STATE};
use crate::model::change::StateChange;
use crate::model::state::State;

/// The latest commit's state, for those who only read. They take no lock and repair nothing.
pub(crate) fn read_latest(root: &Path) -> Result<Option<State>> {
    Ok(read_head(root)?.map(|(_, state)| state))
}

/// The number and the checksum of the latest commit's record, which no other commit has. One that is damaged has an
/// empty checksum.
pub(crate) fn latest_checksum(root: &Path) -> Result<Option<(u64, String)>> {
    const LONGEST_HEADER: u64 = 256;
    let mut tried = None;
    loop {
        let Some(sequence) = latest_sequence(root)? else { return Ok(None) };
        let file = StoredFile::open(&root.join(path(sequence)));
        match file.and_then(|file| file.map(|file| file.bytes(0..LONGEST_HEADER)).transpose()) {
            Ok(Some(start)) => return Ok(Some((sequence, checksum_in(&start).unwrap_or_default()))),
            // A writer may have retired it since the folder was listed.
            _ if tried != Some(sequence) => tried = Some(sequence),
            Ok(None) => return Ok(Some((sequence, String::new()))),
            Err(error) => return Err(error),
        }
    }
}

/// The folders of retired files, in the order of the commits that retired them, each with that commit's number.
pub(super) fn retired_folders(root: &Path) -> Result<BTreeSet<(u64, PathBuf)>> {
    let folder = root.join(RETIRED);
    let numbered = |name: &String| Some((name.split('-').next()?.parse().ok()?, folder.join(name)));
    Ok(names_in(&folder)?.iter().filter_map(numbered).collect())
}

/// The number and the state of the last commit that is still kept and has that `version`. Versions never fall.
pub(super) fn read_version(root: &Path, version: u64) -> Result<Option<(u64, State)>> {
    // A commit retires the files of the one before it into a folder that has its own number.
    let kept = retired_folders(root)?.into_iter().filter(|(retirer, _)| *retirer > 1);
    // In a bucket, the record of a slow writer may stand for a while in the place of a retired one.
    let kept = kept.map(|(retirer, folder)| (retirer - 1, Some(folder).filter(|_| is_remote(root))));
    let commits: Vec<_> = kept.chain(latest_sequence(root)?.map(|sequence| (sequence, None))).collect();
    let read = |(sequence, folder): &(u64, Option<PathBuf>)| {
        read_commit(root, *sequence, folder.clone()).map(|commit| commit.ok().map(|(_, state)| (*sequence, state)))
    };
    let mut failure = None;
    let no_later = commits.partition_point(|commit| match read(commit) {
        Ok(state) => state.is_none_or(|(_, state)| state.version <= version),
        Err(error) => {
            // A damaged record hides no other, but a request that has failed says nothing of its own.
            failure = failure.take().or((error.kind() == ErrorKind::Io).then_some(error));
            true
        }
    });
    failure.map_or(Ok(()), Err)?;
    Ok(commits[..no_later].last().map_or(Ok(None), read)?.filter(|(_, state)| state.version == version))
}

pub(super) fn read_head(root: &Path) -> Result<Option<(Record, State)>> {
    let mut tried = None;
    loop {
        let Some(sequence) = latest_sequence(root)? else { return Ok(None) };
        match read_commit(root, sequence, None)? {
            Ok(commit) => return Ok(Some(commit)),
            // A writer may have made a checkpoint since the folder was listed, and removed the records before it.
            Err(_) if tried != Some(sequence) => tried = Some(sequence),
            Err(Missing(file)) => return Err(unreadable("missing").in_file(file.display())),
        }
    }
}

/// A record that is not there.
struct Missing(PathBuf);

/// `retired` is a folder to look in first.
fn read_commit(root: &Path, sequence: u64, mut retired: Option<PathBuf>) -> Result<Result<(Record, State), Missing>> {
    let damaged = |sequence: u64| unreadable("damaged").in_file(root.join(path(sequence)).display());
    let mut later = Vec::new();
    for number in (1..=sequence).rev() {
        let Some(Stored { body, checksum, format_version, bytes }) = read_record(root, number, &mut retired)? else {
            return Ok(Err(Missing(root.join(path(number)))));
        };
        let Checkpoint { mut record, state } = match body {
            Body::Checkpoint(checkpoint) => *checkpoint,
            Body::Change(change) => {
                later.push((*change, bytes, checksum));
                continue;
            }
        };
        record.chain = Chain::starting_with(number, bytes, format_version, checksum);
        let mut changes = Vec::new();
        for (change, bytes, checksum) in later.into_iter().rev() {
            if change.follows != record.chain.checksum {
                return Err(unreadable("of another history than the one before it")
                    .in_file(root.join(path(change.record.sequence)).display()));
            }
            record = record.changed_by(change.record);
            record.chain = record.chain.followed_by(bytes, checksum);
            changes.push(change.state);
        }
        let state = StateChange::apply_all(state, changes).ok_or_else(|| damaged(sequence))?;
        return Ok(Ok((record, state)));
    }
    Err(damaged(sequence))
}

/// `retired` is the folder in which the last one was found, if it was not in its place. A chain is retired as a whole.
fn read_record(root: &Path, sequence: u64, retired: &mut Option<PathBuf>) -> Result<Option<Stored>> {
    let first = retired.take();
    let mut look_in = |folder: PathBuf| {
        let file = folder.join(format!("commit-{sequence}"));
        let Some(bytes) = stored::read(&file)? else { return Ok(None) };
        *retired = Some(folder).filter(|folder| *folder != root.join(STATE));
        parse(&bytes, sequence).map(Some).map_err(|error| error.in_file(file.display()))
    };
    for folder in first.into_iter().chain([root.join(STATE)]) {
        if let Some(stored) = look_in(folder)? {
            return Ok(Some(stored));
        }
    }
    let later = retired_folders(root)?.into_iter().filter(|(retirer, _)| *retirer > sequence);
    later.map(|(_, folder)| look_in(folder)).find_map(Result::transpose).transpose()
}

pub(super) fn latest_sequence(root: &Path) -> Result<Option<u64>> {
    Ok(names_in(&root.join(STATE))?.iter().filter_map(|name| sequence_of(name)).max())
}
