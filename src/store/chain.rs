//! Reads a commit from its records: the last checkpoint before it, and the changes since.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use shardmill_base::error::{IoContext, Result};

use super::record::{Body, Chain, Checkpoint, Record, Stored, parse, path, unreadable};
use super::{RETIRED, STATE, folders_in};
use crate::model::change::StateChange;
use crate::model::state::State;

/// The latest commit's state, for those who only read. They take no lock and repair nothing.
pub(crate) fn read_latest(root: &Path) -> Result<Option<State>> {
    Ok(read_head(root)?.map(|(_, state)| state))
}

/// The first line of the latest commit's record, if that can be read. It has the checksum, so no other commit has the same.
pub(crate) fn latest_header(root: &Path) -> Option<Vec<u8>> {
    let sequence = latest_sequence(root).ok()??;
    let file = File::open(root.join(path(sequence))).ok()?;
    BufReader::new(file).split(b'\n').next()?.ok()
}

/// The state of the last commit that is still kept and has that `version`. Versions never fall.
pub(crate) fn read_earlier(root: &Path, version: u64) -> Result<Option<State>> {
    let number = |path: &Path| path.file_name()?.to_str()?.split('-').next()?.parse::<u64>().ok();
    // A commit retires the files of the one before it into a folder that has its own number.
    let kept: BTreeSet<u64> = folders_in(root, RETIRED).filter_map(|folder| number(&folder)?.checked_sub(1)).collect();
    let sequences: Vec<u64> = kept.into_iter().filter(|&own| own > 0).chain(latest_sequence(root)?).collect();
    let read = |sequence: u64| read_commit(root, sequence).map(|commit| commit.ok().map(|(_, state)| state));
    let is_no_later = |&sequence: &u64| read(sequence).ok().flatten().is_none_or(|state| state.version <= version);
    let last = sequences[..sequences.partition_point(is_no_later)].last();
    Ok(last.map_or(Ok(None), |&sequence| read(sequence))?.filter(|state| state.version == version))
}

pub(super) fn read_head(root: &Path) -> Result<Option<(Record, State)>> {
    let mut tried = None;
    loop {
        let Some(sequence) = latest_sequence(root)? else { return Ok(None) };
        match read_commit(root, sequence)? {
            Ok(commit) => return Ok(Some(commit)),
            // A writer may have made a checkpoint since the folder was listed, and removed the records before it.
            Err(_) if tried != Some(sequence) => tried = Some(sequence),
            Err(Missing(file)) => return Err(unreadable("missing").in_file(file.display())),
        }
    }
}

/// A record that is not there.
struct Missing(PathBuf);

fn read_commit(root: &Path, sequence: u64) -> Result<Result<(Record, State), Missing>> {
    let damaged = |sequence: u64| unreadable("damaged").in_file(root.join(path(sequence)).display());
    let mut later = Vec::new();
    let mut retired = None;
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
    let others = std::iter::once(RETIRED).flat_map(|folder| folders_in(root, folder));
    for folder in retired.take().into_iter().chain([root.join(STATE)]).chain(others) {
        let file = folder.join(format!("commit-{sequence}"));
        match std::fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            bytes => {
                *retired = Some(folder).filter(|folder| *folder != root.join(STATE));
                return parse(&bytes.doing("read", &file)?, sequence)
                    .map(Some)
                    .map_err(|error| error.in_file(file.display()));
            }
        }
    }
    Ok(None)
}

fn latest_sequence(root: &Path) -> Result<Option<u64>> {
    let folder = root.join(STATE);
    let entries = match folder.read_dir() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).doing("list", &folder)?,
    };
    Ok(entries.iter().filter_map(|entry| entry.file_name().to_str()?.strip_prefix("commit-")?.parse().ok()).max())
}
