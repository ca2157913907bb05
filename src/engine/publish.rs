//! Stages the files that describe a commit, and lists everything that it publishes.

use std::collections::HashMap;
use std::sync::Arc;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::job::Target;
use super::orders::Orders;
use super::outcome::Outcome;
use super::settle::Settled;
use crate::model::error::{Error, Result};
use crate::model::state::State;
use crate::pipeline::Plan;
use crate::sink::{categories, manifest, merlin, stats};
use crate::source::{Found, ParquetFile};
use crate::store::{Commit, Staging, Store};

/// Readers who see the manifest find its shards and ids in place. Merlin's files, which list shards, follow it.
#[derive(Clone, Copy)]
enum Round {
    Data,
    Manifest,
    Indexes,
}

/// Shards' footers, by path. A listed shard never changes.
pub(super) type Footers = HashMap<String, Arc<ParquetMetaData>>;

pub(super) struct Publisher<'a> {
    store: &'a Store,
    staging: &'a Staging,
    commit: Commit,
    /// Written, and not yet synced.
    described: Vec<String>,
}

impl<'a> Publisher<'a> {
    pub fn new(store: &'a Store, staging: &'a Staging) -> Self {
        Self {
            store,
            staging,
            commit: Commit { rounds: vec![Vec::new(); 3], ..Commit::default() },
            described: Vec::new(),
        }
    }

    pub fn prepare(
        mut self,
        orders: &Orders,
        outcome: &Outcome,
        settled: &Settled,
        footers: &mut Footers,
    ) -> Result<Commit> {
        let (plan, state) = (&orders.draft.plan, &settled.state);
        self.commit.packs = state.packs();
        self.commit.published.extend(state.lots.iter().flat_map(|lot| &lot.shards).map(|shard| shard.path.clone()));
        for (target, path) in &settled.shards {
            footers.insert(path.clone(), footer_of(&self.staging.path(&target.staged_name()))?);
            self.place(Round::Data, target.staged_name(), path.clone());
        }
        footers.retain(|path, _| self.commit.published.contains(path));

        self.categories(orders, outcome, state)?;
        self.describe(Round::Data, stats::PATH.to_owned(), &stats::file(state))?;
        self.describe(Round::Manifest, manifest::PATH.to_owned(), &manifest::file(state, &plan.columns))?;
        for split in state.split_names() {
            let paths = merlin::NAMES.map(|name| format!("{split}/{name}"));
            if state.written_as.as_ref() == Some(&plan.written_as) {
                let files = self.merlin_files(plan, state, split, footers)?;
                paths
                    .into_iter()
                    .zip(files)
                    .try_for_each(|(path, bytes)| self.describe(Round::Indexes, path, &bytes))?;
            } else {
                // After `fit` the shards are still those of an earlier pipeline, or there are none.
                self.keep(|path| paths.iter().any(|own| own == path));
            }
        }
        self.staging.sync_all(&self.described)?;
        Ok(self.commit)
    }

    fn categories(&mut self, orders: &Orders, outcome: &Outcome, state: &State) -> Result<()> {
        if !orders.export {
            self.keep(|path| path.starts_with(categories::FOLDER));
            return Ok(());
        }
        self.keep(|path| orders.draft.keeps_ids() && categories::is_remap_path(path));
        for &target in outcome.written.keys() {
            let path = match target {
                Target::Unique { vocabulary, .. } => categories::unique_path(&state.vocabularies[vocabulary].name),
                Target::Remap { vocabulary } => categories::remap_path(&state.vocabularies[vocabulary].name),
                Target::Groups { table, in_use } => categories::groups_path(&state.tables[table].name, in_use),
                Target::Shard { .. } | Target::Filtered { .. } => continue,
            };
            self.place(Round::Data, target.staged_name(), path);
        }
        state.vocabularies.iter().try_for_each(|vocabulary| {
            self.describe(Round::Data, categories::meta_path(&vocabulary.name), &categories::meta_file(vocabulary)?)
        })
    }

    fn merlin_files(&self, plan: &Plan, state: &State, split: &str, footers: &mut Footers) -> Result<[Vec<u8>; 4]> {
        let mut shards = Vec::new();
        for shard in state.shards_of(split) {
            if !footers.contains_key(&shard.path) {
                footers.insert(
                    shard.path.clone(),
                    footer_of(&self.store.root().join(&shard.path)).map_err(damaged_shard)?,
                );
            }
            shards.push((shard.path[split.len() + 1..].to_owned(), footers[&shard.path].clone()));
        }
        let empty = bytes::Bytes::from(plan.format().file_of(Vec::new())?);
        let empty = ParquetMetaDataReader::new().parse_and_finish(&empty).map_err(Error::internal)?;
        merlin::files(&shards, &empty, &plan.columns, &state.vocabularies)
    }

    fn place(&mut self, round: Round, staged: String, path: String) {
        self.commit.published.insert(path.clone());
        self.commit.rounds[round as usize].push((staged, path));
    }

    /// Goes on publishing the paths that `wanted` accepts, as they are.
    fn keep(&mut self, wanted: impl Fn(&str) -> bool) {
        self.commit.published.extend(self.store.published().iter().filter(|path| wanted(path)).cloned());
    }

    /// Stages a small file, unless it is in place already.
    fn describe(&mut self, round: Round, path: String, bytes: &[u8]) -> Result<()> {
        let place = self.store.root().join(&path);
        let is_current = || {
            place.metadata().is_ok_and(|now| now.len() == bytes.len() as u64)
                && std::fs::read(&place).is_ok_and(|now| now == bytes)
        };
        if self.store.published().contains(&path) && is_current() {
            self.commit.published.insert(path);
            return Ok(());
        }
        let name = format!("described-{}", self.described.len());
        self.staging.write(&name, bytes)?;
        self.described.push(name.clone());
        self.place(round, name, path);
        Ok(())
    }
}

pub(super) fn footer_of(path: &std::path::Path) -> Result<Arc<ParquetMetaData>> {
    ParquetFile::open(&Found::at(path)?)?.metadata().cloned()
}

/// A shard that cannot be decoded is no bad input.
pub(super) fn damaged_shard(error: Error) -> Error {
    match error.kind() {
        crate::ErrorKind::Input => {
            Error::output(format!("a shard is damaged, and `shardmill run --reshuffle` will write it again: {error}"))
        }
        _ => error,
    }
}
