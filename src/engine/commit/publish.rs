//! Stages the files that describe a commit, and lists everything that it publishes.

use std::collections::BTreeSet;

use shardmill_base::error::{Error, Result};
use shardmill_base::stored;

use super::job_builder::JobBuilder;
use super::next_state::Settled;
use crate::exec::job::messages::Target;
use crate::exec::job::outcome::Outcome;
use crate::model::state::State;
use crate::published::verify::check_shard;
use crate::sink::Place;
use crate::sink::metadata::{categories, manifest, stats};
use crate::store::{Commit, Staging, Store};

/// Readers who see the manifest find its shards and ids in place. Other lists of shards follow it.
#[derive(Clone, Copy)]
enum Round {
    Data,
    Manifest,
    Indexes,
}

pub(crate) struct Publisher<'a> {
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

    pub fn prepare(mut self, builder: &JobBuilder, outcome: &Outcome, settled: &Settled) -> Result<Commit> {
        let plan = &builder.commit_plan.plan;
        let state = &settled.state;
        self.commit.segments = state.segments();
        for (_, file) in state.shard_files() {
            self.commit.published.insert(file.path.clone());
            if let Some(staged) = settled.staged.get(&file.path) {
                self.place(Round::Data, staged.clone(), file.path.clone());
            }
        }
        for (index, (new, old)) in settled.linked.iter().enumerate() {
            self.staging.join(&[self.store.root().join(old)], &format!("linked-{index}"))?;
            self.place(Round::Data, format!("linked-{index}"), new.clone());
        }

        self.categories(builder, outcome, state)?;
        self.describe(Round::Data, stats::PATH.to_owned(), &stats::file(state))?;
        self.describe(Round::Manifest, manifest::PATH.to_owned(), &manifest::file(state, &plan.sinks.spec.columns))?;
        if state.written_as.as_ref() == Some(&plan.written_as) {
            self.side_files(builder, settled)?;
        } else {
            // After `fit` the shards are still those of an earlier pipeline, and so is what describes them.
            self.keep(|path| !path.starts_with(categories::FOLDER));
        }
        self.staging.sync_all(&self.described)?;
        Ok(self.commit)
    }

    /// What each format has besides its shards.
    fn side_files(&mut self, builder: &JobBuilder, settled: &Settled) -> Result<()> {
        let sinks = &builder.commit_plan.plan.sinks;
        for format in &sinks.formats {
            let Some(path_of) = format.traits.whole_copy else { continue };
            for split in settled.state.split_names() {
                let is_due = builder.copy && settled.stale_copies.contains(split);
                self.whole_copy(format.name, split, path_of(split), is_due, settled)?;
            }
        }
        for file in sinks.side_files(&settled.state, &|path| self.locate(path, settled))? {
            if self.commit.published.contains(&file.path) {
                return Err(Error::usage(format!("two files of the output would be called `{}`", file.path))
                    .with_remedy("have the sink give its file another name"));
            }
            self.describe(if file.lists_shards { Round::Indexes } else { Round::Data }, file.path, &file.bytes)?;
        }
        Ok(())
    }

    /// Joins a split's shards into one file at `path`, if that is due or the file is not as it was written.
    fn whole_copy(&mut self, format: &str, split: &str, path: String, is_due: bool, settled: &Settled) -> Result<()> {
        if !is_due && self.store.is_intact(&path)? {
            self.commit.published.insert(path);
            return Ok(());
        }
        for file in settled.state.files_of(split, format).filter(|file| !settled.staged.contains_key(&file.path)) {
            check_shard(self.store.root(), file)?;
        }
        let shards: Vec<_> =
            settled.state.files_of(split, format).map(|file| self.locate(&file.path, settled).file).collect();
        let name = format!("copy-{format}-{split}");
        self.staging.join(&shards, &name)?;
        self.place(Round::Indexes, name, path);
        Ok(())
    }

    /// Where a shard's file is, while the commit is not yet published.
    fn locate(&self, path: &str, settled: &Settled) -> Place {
        match settled.staged.get(path) {
            Some(staged) => Place { file: self.staging.path(staged), is_new: true },
            None => Place { file: self.store.root().join(path), is_new: false },
        }
    }

    fn categories(&mut self, builder: &JobBuilder, outcome: &Outcome, state: &State) -> Result<()> {
        if !builder.export {
            self.keep(|path| path.starts_with(categories::FOLDER));
            return Ok(());
        }
        self.keep(categories::is_remap_path);
        self.set_remaps_aside(builder)?;
        for &target in outcome.exported.keys() {
            let path = match target {
                Target::Unique { vocabulary, .. } => categories::unique_path(&state.vocabularies[vocabulary].name),
                Target::Remap { vocabulary, .. } => categories::remap_path(&state.vocabularies[vocabulary].name),
                Target::Groups { table, in_use } => categories::groups_path(&state.tables[table].name, in_use),
                Target::Shard { .. } => continue,
            };
            self.place(Round::Data, target.staged_name(), path);
        }
        state.vocabularies.iter().try_for_each(|vocabulary| {
            self.describe(Round::Data, categories::meta_path(&vocabulary.name), &categories::meta_file(vocabulary)?)
        })
    }

    /// Moves the remaps of the vocabularies that are ranked afresh, so that a model from before them can still be carried across.
    fn set_remaps_aside(&mut self, JobBuilder { commit_plan, state, .. }: &JobBuilder) -> Result<()> {
        let Some(before) = state.filter(|_| commit_plan.generations(*state).is_some()) else { return Ok(()) };
        let planned = &commit_plan.plan.program.vocabularies;
        let mut names: BTreeSet<&String> = commit_plan.reranked.iter().map(|&index| &planned[index].name).collect();
        if !commit_plan.kind.keeps_ids() {
            names.extend(before.vocabularies.iter().map(|own| &own.name).chain(before.remaps.keys()));
        }
        for (number, name) in names.into_iter().enumerate() {
            let path = categories::remap_path(name);
            if self.commit.published.remove(&path) && self.store.is_intact(&path)? {
                // Earlier releases kept only the remaps of the latest rebuild, and did not note its generations.
                let generations =
                    before.remaps.get(name).copied().unwrap_or((before.generation - 1, before.generation));
                let staged = format!("earlier-remap-{number}");
                self.staging.join(&[self.store.root().join(path)], &staged)?;
                self.place(Round::Data, staged, categories::earlier_remap_path(name, generations));
            }
        }
        Ok(())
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
        // One that cannot be read is written again.
        let is_current = || stored::read(&place).is_ok_and(|now| now.is_some_and(|now| now == bytes));
        if self.store.published_size(&path) == Some(bytes.len() as u64) && is_current() {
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
