//! The state after a commit, from the state before and the workers' outcome.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use shardmill_base::error::Result;
use shardmill_base::file::nanoseconds;

use super::data_checks::Judge;
use super::fitted;
use super::job_builder::JobBuilder;
use super::runs::JobRuns;
use super::shard_sets::ShardSets;
use crate::exec::job::messages::{ShardId, Target};
use crate::exec::job::outcome::Outcome;
use crate::model::label_use::LabelUse;
use crate::model::ledger::{Extent, FileId, FileRecord};
use crate::model::shard_set::ShardSet;
use crate::model::state::{CommitNote, Split, State, StoredSchema, StoredTable, Vocabulary};
use crate::published::history::next_marks;
use crate::sink::Sinks;

/// How many commits `status` can look back on.
const HISTORY: usize = 200;

pub(crate) struct Settled {
    pub state: State,
    /// By their paths: the staged names of the shards' new files, and the old paths of those that are named anew.
    pub staged: BTreeMap<String, String>,
    pub linked: BTreeMap<String, String>,
    /// The splits whose whole copies no longer match their shards.
    pub stale_copies: BTreeSet<String>,
    pub note: CommitNote,
}

struct Settler<'a> {
    builder: &'a JobBuilder<'a>,
    outcome: &'a Outcome,
}

/// `runs` are those of the job, if the commit has needed workers.
/// `running_stats` are where the running statistics of the counted files were stored, in order.
pub(crate) fn settle(
    builder: &JobBuilder,
    outcome: &Outcome,
    runs: Option<&JobRuns>,
    running_stats: Vec<Extent>,
    attached: BTreeMap<String, StoredTable>,
) -> Result<Settled> {
    let JobBuilder { pipeline, commit_plan, state: before, .. } = *builder;
    let version = before.map_or(0, |state| state.version) + u64::from(commit_plan.kind.makes_version());
    let settler = Settler { builder, outcome };
    let (files, ids) = settler.files(running_stats);
    let next_file =
        ids.iter().map(|id| FileId(id.0 + 1)).fold(before.map_or(FileId(1), |state| state.next_file), FileId::max);
    let label_use = settler.label_use(&ids);
    let ShardSets { shard_sets, namings, staged, linked } = ShardSets::settle(builder, outcome, version, &ids)?;
    let vocabularies = fitted::vocabularies(builder, outcome, runs, version)?;

    let kept = if commit_plan.kind.keeps_ids() { before } else { None };
    let old_size = |name: &str| kept.and_then(|state| state.vocabulary(name)).map_or(0, Vocabulary::values_with_id);
    let generations = commit_plan.generations(before);
    let generation = generations.map_or(before.map_or(1, |state| state.generation), |(_, next)| next);
    let in_version =
        |is_now: bool, earlier: fn(&State) -> u64| if is_now { version } else { before.map_or(0, earlier) };
    let rewritten = outcome.shards.iter().filter(|(id, _)| matches!(id, ShardId::Filtered { .. })).map(|(_, own)| own);
    let note = CommitNote {
        version,
        time: nanoseconds(SystemTime::now()) as u64 / 1_000_000_000,
        files_added: commit_plan.files_added(),
        files_removed: commit_plan.discovery.removed.len() as u64,
        rows_written: outcome.rows_written,
        rows_removed: settler.rows_removed(&files, &shard_sets),
        shards_rewritten: rewritten.clone().count() as u64,
        rows_rewritten: rewritten.clone().map(|(rows, _)| rows).sum(),
        bytes_rewritten: rewritten.flat_map(|(_, files)| files.values()).map(|file| file.bytes).sum(),
        new_ids: vocabularies.iter().map(|new| u64::from(new.values_with_id() - old_size(&new.name))).sum(),
        cells: outcome.cells,
        out_of_vocabulary: outcome.out_of_vocabulary,
        out_of_vocabulary_rates: settler.out_of_vocabulary_rates(),
        null_rates: Judge::new(pipeline, commit_plan, outcome).null_rates(),
        restored: None,
    };
    let mut history = before.map(|state| state.history.clone()).unwrap_or_default();
    history.extend(commit_plan.kind.makes_version().then(|| note.clone()));
    history.drain(..history.len().saturating_sub(HISTORY));

    let mut state = State {
        identity: before
            .map_or_else(|| getrandom::u64().map(|drawn| format!("{drawn:016x}")), |state| Ok(state.identity.clone()))
            .map_err(crate::Error::internal)?,
        generation,
        version,
        pipeline: pipeline.text.clone(),
        step_versions: pipeline.step_versions(),
        shard_schema: Some(StoredSchema(commit_plan.plan.sinks.spec.schema.clone())),
        schema: commit_plan.plan.input.clone(),
        read_as: pipeline.read_as(),
        counted_as: commit_plan.plan.counted_as.clone(),
        written_as: if commit_plan.writes {
            Some(commit_plan.plan.written_as.clone())
        } else {
            before.and_then(|state| state.written_as.clone())
        },
        has_mended_reading: !commit_plan.as_first_released,
        splits: settler.splits(),
        next_file,
        files,
        shard_sets,
        namings,
        copies_lag: BTreeSet::new(),
        statistics: Vec::new(),
        tables: fitted::tables(builder, outcome, runs),
        histories: builder.histories.after(outcome, runs),
        sequence: builder.sequence.as_ref().map(|own| own.after(pipeline, commit_plan, outcome, version)),
        label_use,
        attached,
        ids: fitted::id_signatures(builder),
        dormant: fitted::dormant(builder),
        vocabularies,
        log: before.filter(|_| runs.is_none()).map(|state| state.log.clone()).unwrap_or_default(),
        categories_lag: !builder.export
            && (commit_plan.changes_counts(pipeline) || before.is_some_and(|state| state.categories_lag)),
        shards_lag: !commit_plan.writes
            && before
                .and_then(|state| state.written_as.as_ref())
                .is_some_and(|old| *old != commit_plan.plan.written_as),
        history,
        marks: next_marks(before, version)?,
        generations: before.map(|state| state.generations_with(generation)).unwrap_or_default(),
        remaps: settler.remaps(),
        refitted_in: in_version(before.is_some() && !commit_plan.kind.keeps_fitted_values(), |state| state.refitted_in),
        exclusions: before.map(|state| state.exclusions.clone()).unwrap_or_default(),
        erased_in: in_version(commit_plan.exclusions.erase(), |state| state.erased_in),
    };
    state.statistics = fitted::statistics(builder, state.fitted_running_stats(), version);
    let stale_copies = stale_copies(&commit_plan.plan.sinks, before, &state);
    if !builder.copy {
        state.copies_lag.clone_from(&stale_copies);
    }
    Ok(Settled { state, staged, linked, stale_copies, note })
}

fn stale_copies(sinks: &Sinks, before: Option<&State>, state: &State) -> BTreeSet<String> {
    let paths = |state: &State| -> BTreeSet<(String, String)> {
        let files = state.shard_files().filter(|(_, file)| sinks.is_copied(&file.kind));
        files.map(|(shard_set, file)| (shard_set.split.clone(), file.path.clone())).collect()
    };
    let changed = &before.map(paths).unwrap_or_default() ^ &paths(state);
    changed
        .into_iter()
        .map(|(split, _)| split)
        .chain(before.into_iter().flat_map(|state| state.copies_lag.clone()))
        .collect()
}

impl Settler<'_> {
    /// The ledger, and the id of each file that was read.
    fn files(&self, running_stats: Vec<Extent>) -> (Vec<FileRecord>, Vec<FileId>) {
        let commit_plan = self.builder.commit_plan;
        let mut running_stats = running_stats.into_iter();
        let mut ids = Vec::new();
        let member_ids = commit_plan.file_ids(self.builder.state);
        let mut records: Vec<Option<FileRecord>> =
            commit_plan.discovery.members.iter().map(|member| member.record.clone()).collect();
        for (file, read) in commit_plan.reads.iter().enumerate() {
            let member = &commit_plan.discovery.members[read.member];
            let outcome = self.outcome.files.get(&file).cloned().unwrap_or_default();
            let record = records[read.member].get_or_insert_with(|| FileRecord {
                id: member_ids[read.member],
                input: self.builder.pipeline.inputs[member.input].name.clone(),
                key: member.key.clone(),
                stamp: read.opened.found.stamp.clone(),
                digest: read.opened.facts().digest().map_or(outcome.digest, str::to_owned),
                rows: read.opened.rows(),
                // The events of a step have no rows to write.
                written: self.builder.pipeline.inputs[member.input].is_events(),
                decimal_commas: Vec::new(),
                lost_to: Vec::new(),
                value_counts: Vec::new(),
                running_stats: Extent::default(),
                held_ids: None,
            });
            record.written |= read.written;
            record.decimal_commas = read.opened.facts().decimal_commas().into_iter().map(str::to_owned).collect();
            if read.counted {
                record.value_counts = outcome.value_counts;
                record.held_ids = None;
                record.running_stats = running_stats.next().unwrap_or_default();
            }
            ids.push(record.id);
        }
        for (file, read) in commit_plan.reads.iter().enumerate().filter(|(_, read)| read.written) {
            let winners = self.outcome.files.get(&file).into_iter().flat_map(|own| &own.lost_to);
            let lost_to: Vec<FileId> = winners.map(|&winner| ids[winner]).collect();
            records[read.member].iter_mut().for_each(|record| record.lost_to.clone_from(&lost_to));
        }
        (records.into_iter().flatten().collect(), ids)
    }

    /// `ids` are those of the files that were read.
    fn label_use(&self, ids: &[FileId]) -> LabelUse {
        let commit_plan = self.builder.commit_plan;
        let read: BTreeMap<usize, FileId> =
            commit_plan.reads.iter().map(|read| read.member).zip(ids.iter().copied()).collect();
        let id_of = |member: usize| {
            commit_plan.discovery.members[member].record.as_ref().map(|own| own.id).or(read.get(&member).copied())
        };
        let seeds = commit_plan.labels.fold_seeds.iter().filter_map(|(&member, &seed)| Some((id_of(member)?, seed)));
        LabelUse { fold_seeds: seeds.collect(), ..commit_plan.labels.after.clone() }
    }

    fn out_of_vocabulary_rates(&self) -> BTreeMap<String, f32> {
        let rate = |(index, &cells): (&usize, &u64)| {
            let without_id: u64 =
                self.outcome.parts.values().filter_map(|part| part.out_of_vocabulary.get(index)).sum();
            let name = &self.builder.commit_plan.plan.program.vocabularies[*index].name;
            (without_id > 0).then(|| (name.clone(), without_id as f32 / cells as f32))
        };
        self.outcome.cells_by_vocabulary.iter().filter_map(rate).collect()
    }

    /// A remap that no new one takes the place of stays only while its vocabulary's ids do.
    fn remaps(&self) -> BTreeMap<String, (u64, u64)> {
        let JobBuilder { commit_plan, state, .. } = self.builder;
        let mut all =
            state.filter(|_| commit_plan.kind.keeps_ids()).map(|state| state.remaps.clone()).unwrap_or_default();
        let vocabularies = &commit_plan.plan.program.vocabularies;
        commit_plan.reranked.iter().for_each(|&index| _ = all.remove(&vocabularies[index].name));
        for target in self.outcome.exported.keys() {
            if let Target::Remap { vocabulary, generations } = *target {
                all.insert(vocabularies[vocabulary].name.clone(), generations);
            }
        }
        all
    }

    fn splits(&self) -> Vec<Split> {
        let JobBuilder { pipeline, base, .. } = self.builder;
        let split = |split: &crate::pipeline::Split| Split {
            name: split.name.clone(),
            fit: split.fit,
            running: base.get(&split.name).cloned().unwrap_or_default(),
        };
        let mut splits: Vec<Split> = pipeline.splits.iter().map(split).collect();
        self.outcome.parts.iter().for_each(|(part, own)| splits[part.split].running.merge(&own.running_stats));
        splits
    }

    /// `files` and `now` are those of the next state.
    fn rows_removed(&self, files: &[FileRecord], now: &[ShardSet]) -> u64 {
        let staying: BTreeSet<FileId> = files.iter().map(|file| file.id).collect();
        if !self.builder.commit_plan.writes {
            return 0;
        }
        if let Some(state) = self.builder.state.filter(|state| state.sequence.is_some()) {
            if self.builder.commit_plan.kind.replaces_shards() {
                return 0;
            }
            let older = now.iter().filter(|shard_set| !shard_set.is_copy && shard_set.version <= state.version);
            return state.rows() - older.flat_map(|shard_set| &shard_set.shards).map(|shard| shard.rows).sum::<u64>();
        }
        let shard_sets = self.builder.state.iter().flat_map(|state| &state.shard_sets);
        let sources = shard_sets.filter(|shard_set| !shard_set.is_copy).flat_map(ShardSet::live_sources);
        let (stay, leave): (Vec<_>, Vec<_>) = sources.partition(|source| staying.contains(&source.file));
        let mut removed = leave.iter().map(|source| source.rows).sum();
        if self.builder.commit_plan.exclusions.erase() {
            let files: BTreeSet<FileId> = stay.iter().map(|source| source.file).collect();
            let sources = now.iter().filter(|shard_set| !shard_set.is_copy).flat_map(ShardSet::live_sources);
            let left = sources.filter(|source| files.contains(&source.file)).map(|source| source.rows).sum();
            removed += stay.iter().map(|source| source.rows).sum::<u64>().saturating_sub(left);
        }
        removed
    }
}
