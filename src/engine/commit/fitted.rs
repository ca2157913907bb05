//! What the fitted steps have learnt after a commit.

use std::collections::BTreeMap;

use shardmill_base::error::{Error, Result};
use shardmill_operators::runs::Table;

use super::job_builder::{JobBuilder, earlier_statistics};
use super::runs::JobRuns;
use crate::exec::job::carry_over::left_over;
use crate::exec::job::messages::Target;
use crate::exec::job::outcome::Outcome;
use crate::model::ledger::RunningStats;
use crate::model::state::{Dormant, Fitted, GroupTable, Statistic, Vocabulary};
use crate::steps::{GroupPlan, StatisticPlan, VocabularyPlan};

pub(super) fn id_signatures(JobBuilder { commit_plan, state, .. }: &JobBuilder) -> BTreeMap<String, String> {
    let mut all = match state {
        Some(state) if commit_plan.kind.keeps_ids() => state.ids.clone(),
        _ => BTreeMap::new(),
    };
    all.extend(commit_plan.plan.ids.iter().map(|(name, (signature, _))| (name.clone(), signature.clone())));
    all
}

/// `runs` are those of the job, if the commit has needed workers.
pub(crate) fn vocabularies(
    builder: &JobBuilder,
    outcome: &Outcome,
    runs: Option<&JobRuns>,
    version: u64,
) -> Result<Vec<Vocabulary>> {
    let JobBuilder { commit_plan, state, .. } = builder;
    let program = &commit_plan.plan.program;
    let Some(runs) = runs else {
        let with_limits = |(old, plan): (&Vocabulary, &VocabularyPlan)| Vocabulary {
            freq_threshold: plan.freq_threshold,
            capacity: plan.capacity(Some(old.size)),
            recycle_after: plan.recycle_after,
            ..old.clone()
        };
        return Ok(state
            .iter()
            .flat_map(|state| &state.vocabularies)
            .zip(&program.vocabularies)
            .map(with_limits)
            .collect());
    };
    let sizes: Vec<u32> = outcome.sizes.values().copied().collect();
    if sizes.len() < program.vocabularies.len() {
        return Err(Error::internal("the workers left a vocabulary unreported"));
    }
    let ranges = program.id_ranges(&sizes);
    let exported = outcome.exported.iter().filter_map(|(target, checksum)| match target {
        Target::Unique { vocabulary, .. } => Some((*vocabulary, checksum)),
        _ => None,
    });
    let exported: BTreeMap<usize, &String> = exported.collect();
    let keeps_counts = !commit_plan.changes_counts(builder.pipeline);
    let mut all = Vec::new();
    for (index, (plan, (offset, cardinality))) in program.vocabularies.iter().zip(ranges).enumerate() {
        let usage = outcome.usage.get(&index).copied().unwrap_or_default();
        let size = sizes[index];
        plan.check_dtype(offset + u64::from(plan.first_id() + size))?;
        let old = match state {
            Some(state) if commit_plan.kind.keeps_ids() => state.vocabulary(&plan.name),
            _ => None,
        };
        let reused = outcome.reused.get(&index).copied().unwrap_or(0);
        let counted = old.filter(|_| builder.continued().is_some());
        let total = |own: fn(&Vocabulary) -> u64, change: i64| counted.map_or(0, own).wrapping_add_signed(change);
        all.push(Vocabulary {
            name: plan.name.clone(),
            signature: plan.signature.clone(),
            values: plan.key.type_names(),
            given: plan.given.len() as u32,
            offset,
            cardinality,
            freq_threshold: plan.freq_threshold,
            first_id: plan.first_id(),
            capacity: plan.capacity(Some(size)),
            size,
            vacant: old.map_or(0, |old| old.vacant) - reused,
            id_log: old.and_then(|old| old.id_log.clone()),
            recycle_after: plan.recycle_after,
            grown_in: old.filter(|old| old.size == size && reused == 0).map_or(version, |old| old.grown_in),
            nulls: total(|old| old.nulls, usage.nulls),
            kept: total(|old| old.kept, usage.kept),
            cut: total(|old| old.cut, usage.cut),
            kept_values: total(|old| old.kept_values, usage.kept_values),
            cut_values: total(|old| old.cut_values, usage.cut_values),
            runs: runs.after(Table::Vocabulary(index as u32), outcome),
            exported: exported
                .get(&index)
                .copied()
                .or(old.and_then(|old| old.exported.as_ref()).filter(|_| keeps_counts))
                .cloned(),
        });
    }
    Ok(all)
}

/// `runs` are those of the job, if the commit has needed workers.
pub(crate) fn tables(builder: &JobBuilder, outcome: &Outcome, runs: Option<&JobRuns>) -> Vec<GroupTable> {
    let Some(runs) = runs else { return builder.state.map(|state| state.tables.clone()).unwrap_or_default() };
    let table = |(index, plan): (u32, &GroupPlan)| {
        let usage = outcome.group_usage.get(&(index as usize)).cloned().unwrap_or_default();
        let earlier = builder.continued().filter(|_| runs.stored.contains_key(&Table::Groups(index)));
        let old = earlier.and_then(|state| state.tables.iter().find(|old| old.signature == plan.signature));
        GroupTable {
            name: plan.name.clone(),
            step: plan.step.to_owned(),
            signature: plan.signature.clone(),
            filters: Some(plan.filters.clone()),
            makeup: plan.makeup.clone(),
            keys: plan.key.type_names(),
            groups: old.map_or(0, |old| old.groups) + usage.groups,
            rows_in_use: old.map_or(0, |old| old.rows_in_use) + usage.rows_in_use,
            medians: usage.medians.or(old.and_then(|old| old.medians)),
            boundaries: usage.boundaries.or_else(|| old?.boundaries.clone()),
            runs: runs.after(Table::Groups(index), outcome),
            numbers: runs.after(Table::Numbers(index), outcome),
        }
    };
    (0..).zip(&builder.commit_plan.plan.program.tables).map(table).collect()
}

/// `running` is over the fitted splits.
pub(crate) fn statistics(
    JobBuilder { commit_plan, state, .. }: &JobBuilder,
    mut running: RunningStats,
    version: u64,
) -> Vec<Statistic> {
    let earlier = state.map(|state| earlier_statistics(state, &commit_plan.plan).0).unwrap_or_default();
    let statistic = |(index, plan): (usize, &StatisticPlan)| {
        let old = earlier.get(index).and_then(Option::as_ref);
        let in_use = match old {
            Some(old) if commit_plan.kind.keeps_fitted_values() => old.in_use,
            _ => None,
        };
        Statistic {
            observed_in: old.map_or(0, |old| if old.in_use.is_some() { old.observed_in } else { version }),
            name: plan.name.clone(),
            step: plan.step.to_owned(),
            signature: plan.signature.clone(),
            filters: Some(plan.filters.clone()),
            in_use: in_use.or_else(|| Fitted::of(running.moments_at(index))),
            given: plan.given.clone(),
            median: plan.median,
        }
    };
    commit_plan.plan.program.statistics.iter().enumerate().map(statistic).collect()
}

pub(crate) fn dormant(JobBuilder { commit_plan, state, .. }: &JobBuilder) -> Dormant {
    let state = match state {
        Some(state) if commit_plan.kind.keeps_ids() => state,
        _ => return Dormant::default(),
    };
    let program = &commit_plan.plan.program;
    let log = &state.log.extents;
    let mut all = state.dormant.clone();
    all.vocabularies.extend(state.vocabularies.iter().map(|old| (old.clone(), Vec::new())));
    all.vocabularies.retain(|(old, _)| !program.vocabularies.iter().any(|new| new.name == old.name));
    all.tables = if commit_plan.kind.keeps_fitted_values() { left_over(state, &commit_plan.plan) } else { Vec::new() };
    all.statistics.clear();
    all.named_statistics = earlier_statistics(state, &commit_plan.plan).1;
    all.named_statistics.retain(|old| commit_plan.kind.keeps_fitted_values() && old.in_use.is_some());
    // In format 1, those that have just gone are in the log as it stands.
    let extents = all.vocabularies.iter_mut().map(|(_, extents)| extents);
    extents.filter(|extents| extents.is_empty()).for_each(|extents| extents.clone_from(log));
    all
}
