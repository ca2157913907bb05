//! The shards after a commit: those that remain, those that are new, and their names.

use std::collections::{BTreeMap, BTreeSet};

use shardmill_base::error::{Error, Result};

use super::job_builder::JobBuilder;
use crate::exec::job::messages::{Part, ShardId, ShardSetKey};
use crate::exec::job::outcome::{Outcome, ShardSetOutcome, StagedShard};
use crate::model::ledger::FileId;
use crate::model::shard_set::{FileRows, Naming, Shard, ShardFile, ShardSet};
use crate::published::verify::checksum_at;
use crate::sink::{Renaming, Sinks};
use crate::source::natural_order;

#[derive(Default)]
pub(super) struct ShardSets {
    pub shard_sets: Vec<ShardSet>,
    pub namings: BTreeMap<String, Naming>,
    /// The staged name of each new file, by its path.
    pub staged: BTreeMap<String, String>,
    /// The old path of each file that is only named anew, by its new one.
    pub linked: BTreeMap<String, String>,
}

impl ShardSets {
    /// `ids` are those of the job's files.
    pub fn settle(builder: &JobBuilder, outcome: &Outcome, version: u64, ids: &[FileId]) -> Result<Self> {
        let mut settled = Self::default();
        settled.keep_remaining(builder, outcome, version);
        if builder.commit_plan.kind.makes_version() {
            settled.add_checksums(builder)?;
        }
        let mut new: Vec<_> = outcome.shard_sets.iter().collect();
        let mut noted = BTreeSet::new();
        new.sort_by(|(a, own), (b, theirs)| {
            a.split.cmp(&b.split).then_with(|| natural_order(&own.folder, &theirs.folder))
        });
        for (&key, own) in new {
            let mut shard_set = settled.new_shard_set(builder, outcome, version, key, own)?;
            for (&file, &rows) in &own.rows {
                let part =
                    Some(Part { file, split: key.split }).filter(|&part| !shard_set.is_copy && noted.insert(part));
                shard_set.sources.push(source(
                    builder,
                    outcome,
                    part,
                    FileRows {
                        file: ids.get(file).copied().unwrap_or(FileId::SEQUENCES),
                        origin: file as u32,
                        rows,
                        ..FileRows::default()
                    },
                ));
            }
            if shard_set.shards.iter().map(|shard| shard.rows).sum::<u64>() != own.rows.values().sum::<u64>() {
                return Err(Error::internal("the new shards do not hold the rows that were read"));
            }
            settled.shard_sets.push(shard_set);
        }
        settled.let_formats_rename(builder, version);
        Ok(settled)
    }

    /// The files that the workers wrote for a shard, and its rows.
    fn files(
        &mut self,
        sinks: &Sinks,
        outcome: &Outcome,
        id: ShardId,
        path: impl Fn(usize) -> String,
    ) -> Option<(Vec<ShardFile>, u64)> {
        let (rows, written) = outcome.shards.get(&id)?;
        let file = |(&kind, staged): (&usize, &StagedShard)| {
            let path = path(kind);
            self.staged.insert(path.clone(), staged.name.clone());
            ShardFile {
                kind: sinks.name_of(kind).clone(),
                path,
                bytes: staged.bytes,
                checksum: Some(staged.checksum.clone()),
            }
        };
        Some((written.iter().map(file).collect(), *rows))
    }

    fn keep_remaining(&mut self, JobBuilder { commit_plan, state, .. }: &JobBuilder, outcome: &Outcome, version: u64) {
        let sinks = &commit_plan.plan.sinks;
        let earlier = match state {
            Some(state) if !commit_plan.writes_all_shards() => state.shard_sets.clone(),
            _ => Vec::new(),
        };
        for (index, mut shard_set) in earlier.into_iter().enumerate() {
            for source in shard_set.sources.iter_mut().filter(|source| commit_plan.leaving.contains(&source.file)) {
                *source = FileRows {
                    file: source.file,
                    origin: source.origin,
                    rows: source.rows,
                    retracted: true,
                    ..FileRows::default()
                };
            }
            for (place, mut shard) in std::mem::take(&mut shard_set.shards).into_iter().enumerate() {
                let id = ShardId::Filtered { shard_set: index, shard: place };
                if let Some((files, rows)) = self
                    .files(sinks, outcome, id, |kind| sinks.shard_path(&shard_set, shard.index, Some(version), kind))
                {
                    shard.files = files;
                    shard.rows = rows;
                }
                if let Some(origins) = outcome.new_origins.get(&id) {
                    shard.origins.clone_from(origins);
                }
                if !outcome.emptied.contains(&id) {
                    shard_set.shards.push(shard);
                }
            }
            if shard_set.live_sources().next().is_some() && !shard_set.shards.is_empty() {
                self.shard_sets.push(shard_set);
            }
        }
    }

    /// Reads the shards that format 1 has left without one.
    fn add_checksums(&mut self, builder: &JobBuilder) -> Result<()> {
        let files =
            self.shard_sets.iter_mut().flat_map(|shard_set| &mut shard_set.shards).flat_map(|shard| &mut shard.files);
        for file in files.filter(|file| file.checksum.is_none()) {
            builder.stop.check()?;
            file.checksum = Some(checksum_at(&builder.pipeline.output.folder.join(&file.path))?.0);
        }
        Ok(())
    }

    fn new_shard_set(
        &mut self,
        builder: &JobBuilder,
        outcome: &Outcome,
        version: u64,
        key: ShardSetKey,
        own: &ShardSetOutcome,
    ) -> Result<ShardSet> {
        let sinks = &builder.commit_plan.plan.sinks;
        let in_partition = key.partition.is_some();
        let missing = || Error::internal("a shard was not written");
        let layout = own.layout.ok_or_else(missing)?;
        let mut shard_set = ShardSet {
            split: builder.pipeline.splits[key.split].name.clone(),
            partition: own.folder.clone(),
            is_copy: sinks.is_copy(in_partition),
            version,
            seed: layout.seed(),
            sources: Vec::new(),
            shards: Vec::new(),
        };
        for index in 0..layout.shards() {
            let written = self.files(sinks, outcome, ShardId::New { shard_set: key, index }, |kind| {
                sinks.shard_path(&shard_set, index, None, kind)
            });
            let (files, rows) =
                written.filter(|(files, _)| files.len() == sinks.kinds(in_partition).len()).ok_or_else(missing)?;
            let origins = own.origins.range((index, 0)..(index + 1, 0)).map(|(_, extent)| extent.clone()).collect();
            shard_set.shards.push(Shard { files, index, positions: layout.shard(index), rows, origins });
        }
        Ok(shard_set)
    }

    /// Some formats name each shard by how many there are, which is known only now.
    fn let_formats_rename(&mut self, JobBuilder { commit_plan, state, .. }: &JobBuilder, version: u64) {
        self.namings = state.map(|state| state.namings.clone()).unwrap_or_default();
        let mut renaming = Renaming {
            version,
            before: state.map_or(&[], |state| &state.shard_sets),
            now: &mut self.shard_sets,
            namings: &mut self.namings,
            moves: Vec::new(),
        };
        commit_plan.plan.sinks.rename(&mut renaming);
        for (old, new) in renaming.moves {
            match self.staged.remove(&old) {
                Some(staged) => self.staged.insert(new, staged),
                None => self.linked.insert(new, old),
            };
        }
    }
}

/// Adds what was noted of a `part`, which only one of its shard sets carries.
fn source(builder: &JobBuilder, outcome: &Outcome, part: Option<Part>, source: FileRows) -> FileRows {
    let (Some(own), plan) = (part.and_then(|part| outcome.parts.get(&part)), &builder.commit_plan.plan) else {
        return source;
    };
    let cells = own.out_of_vocabulary.iter().filter(|(_, cells)| **cells > 0);
    FileRows {
        out_of_vocabulary: cells
            .map(|(&index, &cells)| (plan.program.vocabularies[index].name.clone(), cells))
            .collect(),
        largest_ids: own
            .largest_ids
            .iter()
            .map(|(&column, &id)| (plan.sinks.spec.schema.field(column).name().clone(), id))
            .collect(),
        ..source
    }
}
