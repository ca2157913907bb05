//! `rollback`: a new version with the shards, counts, ids and fitted values of an earlier one.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Instant, SystemTime};

use roaring::RoaringBitmap;
use serde::Serialize;
use shardmill_base::error::{Error, Result};
use shardmill_base::file::nanoseconds;

use super::commit::draft::Draft;
use super::commit::recycling::store_logs;
use super::refresh::Refresh;
use crate::exec::job::budget::Budget;
use crate::model::id_log::{Change, IdLog};
use crate::model::ledger::FileId;
use crate::model::shard_set::Naming;
use crate::model::state::{CommitNote, State, Vocabulary};
use crate::model::value_hashes::{DUE, due_key};
use crate::options::Options;
use crate::published::history::next_marks;
use crate::published::{id_log_of, latest_state, state_at};
use crate::registry::Registry;
use crate::store::{Store, read_earlier, storage_for};

/// What [`rollback`] did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RolledBack {
    /// The dataset's version afterwards.
    pub version: u64,
    /// That of the restored version.
    pub generation: u64,
    /// The version that was restored.
    pub restored: u64,
    /// Whether there is a new version. There is none if the restored one was the latest.
    pub committed: bool,
    /// How many of the ids that were given out since then are free again.
    pub ids_freed: u64,
    /// Wall time.
    pub seconds: f64,
}

/// Publishes a new version with the shards, counts, ids and fitted values of `version`, which must be tagged or still be
/// within the output's `retain`. The next [`run`](crate::run) compares the inputs with that version's files.
pub fn rollback(dataset: impl AsRef<Path>, version: u64, registry: &Registry, options: &Options) -> Result<RolledBack> {
    let started = Instant::now();
    let root = dataset.as_ref();
    // Taking the lock would make a state where there is none.
    latest_state(root)?;
    Budget::prepare(options)?;
    let storage = storage_for(root, options);
    let (mut store, _) = Store::open(root, storage.clone())?;
    let mut latest = latest_state(root)?;
    let old = state_at(root, Some(version))?;
    let mut done = RolledBack {
        version: latest.version,
        generation: old.generation,
        restored: version,
        committed: false,
        ids_freed: 0,
        seconds: 0.0,
    };
    if old.version < latest.version {
        check_has_shards(&old, &latest).map_err(|error| error.in_file(root.display()))?;
        let logs = logs_after(root, &old, &latest)?;
        done.ids_freed = ids_freed(&old, &latest);
        let loses_erasure = latest.erased_in > old.version;
        let mut state = restored(old, &latest)?;
        let refresh = Refresh::of(&state, root, registry, &storage, options)?;
        if !options.dry_run {
            let staging = store.stage()?;
            let stored = store_logs(logs.into_iter(), &Draft::of(&store, staging.clone()), &mut state);
            let committed = stored.and_then(|()| refresh.commit(&mut store, staging, &mut latest, &state));
            done.version = committed.inspect_err(|_| store.abandon(false))?.version;
            done.committed = true;
        }
        if loses_erasure {
            options.warn(format!(
                "version {version} is from before an erasure, so its values are back until the next `run` erases them again"
            ));
        }
    }
    Ok(RolledBack { seconds: started.elapsed().as_secs_f64(), ..done })
}

/// What describes the shards can be written only by the pipeline that wrote them.
fn check_has_shards(old: &State, latest: &State) -> Result<()> {
    if !old.shards_lag && (old.written_as.is_some() || latest.written_as.is_none()) {
        return Ok(());
    }
    Err(Error::output(format!("`fit` made version {}, and no shards were written for its pipeline", old.version))
        .with_remedy("roll back to a version that `run` made"))
}

fn ids_freed(old: &State, latest: &State) -> u64 {
    let freed = |own: &Vocabulary| Some(u64::from(latest.vocabulary(&own.name)?.size.saturating_sub(own.size)));
    old.vocabularies.iter().filter(|_| old.generation == latest.generation).filter_map(freed).sum()
}

/// The old state, with what must never go back: the numbers of versions, generations and files, and the names of shards.
fn restored(old: State, latest: &State) -> Result<State> {
    let version = latest.version + 1;
    let ids = |state: &State| state.files.iter().map(|file| file.id).collect::<BTreeSet<FileId>>();
    let note = CommitNote {
        version,
        time: nanoseconds(SystemTime::now()) as u64 / 1_000_000_000,
        files_added: ids(&old).difference(&ids(latest)).count() as u64,
        files_removed: ids(latest).difference(&ids(&old)).count() as u64,
        restored: Some(old.version),
        ..CommitNote::default()
    };
    let mut state = State {
        version,
        next_file: latest.next_file,
        history: latest.history.iter().cloned().chain([note]).collect(),
        marks: next_marks(Some(latest), version)?,
        generations: latest.generations_with(old.generation),
        remaps: latest.remaps.clone(),
        copies_lag: old.split_names().into_iter().map(str::to_owned).collect(),
        ..old
    };
    state.vocabularies.iter_mut().for_each(|own| own.exported = None);
    // The lists may have been deleted, and then only these hashes say what must be erased again.
    for (key, extent) in &latest.exclusions {
        let key = key.strip_prefix(DUE).unwrap_or(key);
        let extent = latest.exclusions.get(&due_key(key)).unwrap_or(extent);
        if state.exclusions.get(key) != Some(extent) {
            state.exclusions.insert(due_key(key), extent.clone());
        }
    }
    for (split, naming) in &latest.namings {
        let own = state.namings.entry(split.clone()).or_insert(*naming);
        *own = Naming { is_closed: true, ..*own };
    }
    // If its step comes back, a vocabulary that has begun since must not give its ids to other values.
    if state.generation == latest.generation && latest.log.extents.is_empty() {
        let later =
            latest.vocabularies.iter().map(|own| (own.clone(), Vec::new())).chain(latest.dormant.vocabularies.clone());
        let unknown: Vec<_> = later.filter(|(own, _)| state.vocabulary(&own.name).is_none()).collect();
        state.dormant.vocabularies.extend(unknown);
    }
    Ok(state)
}

/// The logs of the old vocabularies, each with the ids that had another meaning in some version since.
fn logs_after(root: &Path, old: &State, latest: &State) -> Result<Vec<(String, IdLog)>> {
    let earlier;
    let last_alike = if old.generation == latest.generation {
        Some(latest)
    } else {
        earlier = read_earlier(root, last_version_of(old, latest))?;
        earlier.as_ref().filter(|state| state.generation == old.generation)
    };
    let mut logs = Vec::new();
    for own in old.vocabularies.iter().chain(old.dormant.vocabularies.iter().map(|(own, _)| own)) {
        let last = last_alike.and_then(|state| state.vocabulary(&own.name));
        let ids = last.map(|last| changed_since(root, old.version, own, last)).transpose()?.flatten();
        if ids.as_ref().is_none_or(|ids| !ids.is_empty()) {
            let mut log = id_log_of(root, own)?;
            log.changes.push(Change { version: latest.version + 1, restored: old.version, ids });
            logs.push((own.name.clone(), log));
        }
    }
    Ok(logs)
}

/// The last version that had the old one's generation.
fn last_version_of(old: &State, latest: &State) -> u64 {
    let starts = || latest.generations.iter();
    let ends = starts().zip(starts().skip(1)).filter(|((_, own), _)| **own == old.generation);
    ends.map(|(_, (next, _))| next - 1).max().unwrap_or(latest.version)
}

/// `None` if that is not known.
fn changed_since(root: &Path, version: u64, old: &Vocabulary, last: &Vocabulary) -> Result<Option<RoaringBitmap>> {
    let mut ids = RoaringBitmap::new();
    ids.insert_range(old.ids().end..last.ids().end.max(old.ids().end));
    let mut later = id_log_of(root, last)?.changes.into_iter().filter(|change| change.version > version);
    Ok(later.try_fold(ids, |all, change| Some(all | change.ids?)))
}
