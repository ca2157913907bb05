//! The jobs that carry out a commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardmill_base::error::Result;
use shardmill_base::paths::is_remote;
use shardmill_base::stop::Stop;

use super::histories::{Histories, slices};
use super::journal::Resumed;
use super::runs::to_merge;
use super::sequence::Sequence;
use crate::engine::plan::commit_plan::CommitPlan;
use crate::engine::plan::kind::CommitKind;
use crate::exec::job::assign::Assigner;
use crate::exec::job::messages::{Export, Job, Load, Reading, SplitOrder, Task, Wanted};
use crate::exec::job::restore::{has_runs_in_order, load_runs, restore};
use crate::exec::job::twins::{Twin, pair_twins};
use crate::model::ledger::RunningStats;
use crate::model::state::{State, Statistic, Vocabulary};
use crate::pipeline::{Pipeline, Plan, Split};
use crate::published::verify::checksum_at;
use crate::sink::metadata::categories;
use crate::source::parallel;
use crate::steps::{Action, Retyping, VocabularyPlan};

/// What a commit starts from, and what it reads out.
pub(crate) struct JobBuilder<'a> {
    pub pipeline: &'a Pipeline,
    pub commit_plan: &'a CommitPlan,
    pub state: Option<&'a State>,
    /// By split, the running statistics of the files that stay and are not counted again.
    pub base: BTreeMap<String, RunningStats>,
    pub histories: Histories,
    pub sequence: Option<Sequence>,
    /// Whether `categories/` is written.
    pub export: bool,
    /// Whether the whole copies that a format has of each split are brought up to date.
    pub copy: bool,
    /// The last commit, if its ids can be paired with those that are ranked afresh.
    pub remap: Option<&'a State>,
    pub free_ids: &'a BTreeMap<usize, Arc<Vec<u32>>>,
    pub stop: &'a Stop,
}

impl JobBuilder<'_> {
    /// What is taken from the last commit. A rebuild takes nothing.
    pub fn load(&self) -> Option<Load> {
        match self.commit_plan.kind {
            CommitKind::Refresh | CommitKind::Update | CommitKind::Reformat => Some(Load::Restore),
            CommitKind::Recount => Some(Load::RestorePublished),
            CommitKind::Refit => Some(Load::RestoreIds),
            CommitKind::Rebuild => None,
        }
    }

    /// The last commit, if the workers report only what they change of it. They count a log of format 1 from nothing.
    pub fn continued(&self) -> Option<&State> {
        self.state.filter(|state| !self.commit_plan.kind.recounts() && state.log.extents.is_empty())
    }

    /// The last commit's file of a vocabulary is used again only if it has not changed since it was written.
    fn export_of(&self, (index, new): (usize, &VocabularyPlan)) -> Export {
        // Only values with ids at the end can be patched in.
        if self.free_ids.contains_key(&index) {
            return Export::Listed;
        }
        let kept = self.state.filter(|_| self.commit_plan.kind.keeps_ids());
        let old = kept.and_then(|state| state.vocabulary(&new.name));
        if old.map_or(new.given.len() as u32, |old| old.size) == 0 {
            return Export::Patched { earlier: None };
        }
        let is_alike =
            |state: &State| !self.pipeline.is_edited_since(state) && state.schema == self.commit_plan.plan.input;
        // A recount takes only the values from the file. Those of one column are named after their vocabulary, whatever the edit.
        let is_recounted = |old: &Vocabulary, state: &State| {
            self.commit_plan.kind.recounts()
                && has_runs_in_order(state, old, new)
                && (old.values.len() == 1 || is_alike(state))
        };
        let is_continued =
            |old: &Vocabulary| self.continued().is_some_and(is_alike) && old.values == new.key.type_names();
        let old = old.filter(|old| is_continued(old) || kept.is_some_and(|state| is_recounted(old, state)));
        let path = self.pipeline.output.folder.join(categories::unique_path(&new.name));
        match old.and_then(|old| old.exported.as_ref()) {
            // In a bucket, fetching the file costs more than listing the ids again.
            Some(expected) if !is_remote(&path) && checksum_at(&path).is_ok_and(|(found, _)| found == *expected) => {
                Export::Patched { earlier: Some(path) }
            }
            _ => Export::Listed,
        }
    }

    fn remapped(&self) -> BTreeMap<usize, u64> {
        let old = self.remap.map_or(&[][..], |state| &state.vocabularies);
        let is_ranked_afresh =
            |index: &usize| !self.commit_plan.kind.keeps_ids() || self.commit_plan.reranked.contains(index);
        let old_offset = |new: &VocabularyPlan| {
            let is_alike = |old: &&Vocabulary| {
                let has_types = old.values == new.key.type_names() || !old.values.iter().any(|name| name == "null");
                old.name == new.name
                    && has_types
                    && old.values.len() == new.key.type_names().len()
                    && new.key.retyping(&old.values) == Retyping::SameBytes
            };
            old.iter().find(is_alike).map(|old| old.offset)
        };
        self.commit_plan
            .plan
            .program
            .vocabularies
            .iter()
            .enumerate()
            .filter(|(index, _)| is_ranked_afresh(index))
            .filter_map(|(index, new)| Some((index, old_offset(new)?)))
            .collect()
    }

    /// `job` says where state is read and files are written. `threads` are those of this process.
    pub fn assign(&self, mut job: Job, resumed: &Resumed, workers: usize, threads: usize) -> Result<Assigner> {
        let Self { pipeline, commit_plan, state, .. } = *self;
        let mut fitted = RunningStats::default();
        pipeline
            .splits
            .iter()
            .filter(|split| split.fit)
            .filter_map(|split| self.base.get(&split.name))
            .for_each(|running_stats| fitted.merge(running_stats));
        job.attempt = resumed.attempt;
        for (&split, running_stats) in resumed.files.values().flat_map(|file| &file.parts) {
            if pipeline.splits[split].fit {
                fitted.merge(running_stats);
            }
        }
        let kept = if commit_plan.kind.keeps_fitted_values() { state } else { None };
        let earlier = kept.map(|state| earlier_statistics(state, &commit_plan.plan).0).unwrap_or_default();
        for index in 0..commit_plan.plan.program.statistics.len() {
            let in_use = earlier.get(index).and_then(|old| old.as_ref()?.in_use);
            job.statistics.push((in_use, fitted.moments_at(index).clone()));
        }
        job.writes_categories = self.export;
        if self.export {
            let vocabularies = &commit_plan.plan.program.vocabularies;
            job.exports = parallel::map(threads.min(vocabularies.len()), vocabularies.iter().enumerate(), |new| {
                self.export_of(new)
            });
        }
        job.leaving = commit_plan.leaving.clone();
        job.remapped = self.remapped();
        job.generations = commit_plan.generations(state).unwrap_or_default();
        job.free_ids.clone_from(self.free_ids);
        job.excluded = commit_plan.exclusions.lists.iter().map(|own| own.all.clone()).collect();
        for Split { name, fit } in pipeline.splits.iter().cloned() {
            job.splits.push(SplitOrder { sharding: pipeline.output.sharding_of(&name), name, fit, part_size: None });
        }

        job.histories = self.histories.orders.clone();
        job.runs.extend(self.histories.tails());
        job.sequence_order = self.sequence.as_ref().and_then(|sequence| sequence.order.clone());

        let mut assigner = Assigner::new(job, workers);
        let ids = commit_plan.file_ids(state);
        for ((file, read), slice) in commit_plan.reads.iter().enumerate().zip(slices(commit_plan)) {
            let input = commit_plan.discovery.members[read.member].input;
            let mut reading = Reading {
                input: Some(input),
                id: ids[read.member],
                slice,
                counted: read.counted,
                written: read.written,
                ..Reading::of(&read.opened)
            };
            reading.identity = commit_plan.labels.fold_seeds.get(&read.member).copied().unwrap_or(reading.identity);
            if let Some(counted) = resumed.files.get(&file) {
                reading.is_resumed = true;
                assigner.load(&counted.value_counts, Load::Resume, None);
            }
            if reading.is_resumed && !self.reads_again(file) {
                assigner.pass_over(reading);
                continue;
            }
            assigner.scan(&read.opened, reading, commit_plan.plan.selections[input].1.filter.as_ref())?;
        }
        for (file, read) in commit_plan.reads.iter().enumerate() {
            if commit_plan.discovery.members[read.member].record.is_none() && read.opened.facts().digest().is_none() {
                assigner.digest(file, read.opened.found.stamp.bytes);
            }
        }
        if let Some(state) = state {
            self.retract(state, &mut assigner);
            self.restore(state, &mut assigner);
        }
        Ok(assigner)
    }

    /// Whether the rows of a file that an earlier attempt has counted are still needed: for the shards, for a later round
    /// of counting, or for a filter that comes after the first.
    pub fn reads_again(&self, file: usize) -> bool {
        let program = &self.commit_plan.plan.program;
        let is_filtered = || program.nodes_at(1).any(|(_, node)| matches!(node.action, Action::Filter));
        self.commit_plan.reads[file].written || program.fitting_stages() > 1 || is_filtered()
    }

    fn restore(&self, state: &State, assigner: &mut Assigner) {
        let CommitPlan { plan, .. } = self.commit_plan;
        if let Some(purpose) = self.load() {
            restore(assigner, state, plan, purpose);
        }
        let has_events = !plan.program.histories.is_empty() && self.commit_plan.kind.makes_version();
        if has_events || self.commit_plan.changes_counts(self.pipeline) {
            assigner.job.merged = to_merge(&assigner.job.runs);
        }
        let Some(state) = self.remap else { return };
        assigner.load(&state.log.extents, Load::Remap, None);
        for vocabulary in self.remapped().into_keys() {
            let Some(old) = state.vocabulary(&plan.program.vocabularies[vocabulary].name) else { continue };
            load_runs(assigner, &old.runs, &Wanted::Ids { vocabulary: vocabulary as u32, purpose: Load::Remap });
        }
    }

    fn retract(&self, state: &State, assigner: &mut Assigner) {
        let CommitPlan { discovery, leaving, kind, converts, .. } = self.commit_plan;
        assigner.job.converts = *converts;
        if !kind.recounts() {
            for record in &discovery.removed {
                assigner.load(&record.value_counts, Load::Retract, None);
            }
        }
        // Which sequences change is known only once the workers have cut them.
        let may_all_change =
            assigner.job.sequence_order.as_ref().is_some_and(|order| order.gives_rows) && !kind.replaces_shards();
        for (index, shard_set) in state.shard_sets.iter().enumerate() {
            let leaves = || shard_set.live_sources().map(|source| leaving.contains(&source.file));
            if may_all_change || ((*converts || leaves().any(|leaves| leaves)) && !leaves().all(|leaves| leaves)) {
                assigner.job.thinned.insert(index, shard_set.clone());
                for (shard, about) in shard_set.shards.iter().enumerate() {
                    assigner.add(Task::Filter { shard_set: index, shard }, about.bytes());
                }
            }
        }
    }
}

/// For each of the plan's statistics, the one that it was in `state`. Also returns those that no step has any more.
pub(super) fn earlier_statistics(state: &State, plan: &Plan) -> (Vec<Option<Statistic>>, Vec<Statistic>) {
    let unnamed = state.dormant.statistics.iter().map(|(signature, &fitted)| Statistic {
        signature: signature.clone(),
        in_use: Some(fitted),
        ..Statistic::default()
    });
    let old: Vec<Statistic> =
        state.statistics.iter().chain(&state.dormant.named_statistics).cloned().chain(unnamed).collect();
    let old_twins: Vec<Twin> = old
        .iter()
        .map(|own| Twin { signature: &own.signature, name: &own.name, filters: own.filters.as_deref() })
        .collect();
    let new = plan.program.statistics.iter();
    let new: Vec<Twin> =
        new.map(|own| Twin { signature: &own.signature, name: &own.name, filters: Some(&own.filters) }).collect();
    let pairs = pair_twins(&new, &old_twins);
    let mut old: Vec<Option<Statistic>> = old.into_iter().map(Some).collect();
    let paired = pairs.into_iter().map(|place| old[place?].take()).collect();
    (paired, old.into_iter().flatten().collect())
}
