//! What the fitted steps have learnt after a commit.

use std::collections::BTreeMap;

use shardmill_base::error::{Error, Result};

use super::job_builder::{JobBuilder, earlier_statistics};
use crate::exec::job::carry_over::left_over;
use crate::exec::job::outcome::Outcome;
use crate::model::ledger::RunningStats;
use crate::model::state::{Dormant, Fitted, GroupTable, Statistic, Vocabulary};
use crate::steps::{GroupPlan, StatisticPlan};

pub(super) fn id_signatures(JobBuilder { commit_plan, state, .. }: &JobBuilder) -> BTreeMap<String, String> {
    let mut all = match state {
        Some(state) if commit_plan.kind.keeps_ids() => state.ids.clone(),
        _ => BTreeMap::new(),
    };
    all.extend(commit_plan.plan.ids.iter().map(|(name, (signature, _))| (name.clone(), signature.clone())));
    all
}

pub(crate) fn vocabularies(
    JobBuilder { commit_plan, state, .. }: &JobBuilder,
    outcome: &Outcome,
    version: u64,
) -> Result<Vec<Vocabulary>> {
    let program = &commit_plan.plan.program;
    if outcome.usage.len() < program.vocabularies.len() {
        return unchanged(state.map(|state| &state.vocabularies), outcome.usage.len());
    }
    let ranges = program.id_ranges(&outcome.usage.values().map(|usage| usage.size).collect::<Vec<_>>());
    let mut all = Vec::new();
    for ((plan, usage), (offset, cardinality)) in program.vocabularies.iter().zip(outcome.usage.values()).zip(ranges) {
        plan.check_dtype(offset + u64::from(plan.first_id() + usage.size))?;
        let old = match state {
            Some(state) if commit_plan.kind.keeps_ids() => state.vocabulary(&plan.name),
            _ => None,
        };
        all.push(Vocabulary {
            name: plan.name.clone(),
            signature: plan.signature.clone(),
            values: plan.key.type_names(),
            given: plan.given.len() as u32,
            offset,
            cardinality,
            freq_threshold: plan.freq_threshold,
            first_id: plan.first_id(),
            capacity: plan.capacity(Some(usage.size)),
            size: usage.size,
            grown_in: old.filter(|old| old.size == usage.size).map_or(version, |old| old.grown_in),
            nulls: usage.nulls as u64,
            kept: usage.kept as u64,
            cut: usage.cut as u64,
            kept_values: usage.kept_values as u64,
            cut_values: usage.cut_values as u64,
        });
    }
    Ok(all)
}

pub(crate) fn tables(JobBuilder { commit_plan, state, .. }: &JobBuilder, outcome: &Outcome) -> Result<Vec<GroupTable>> {
    let plans = &commit_plan.plan.program.tables;
    if outcome.group_usage.len() < plans.len() {
        return unchanged(state.map(|state| &state.tables), outcome.group_usage.len());
    }
    let table = |(plan, usage): (&GroupPlan, &shardmill_operators::GroupUsage)| GroupTable {
        name: plan.name.clone(),
        step: plan.step.to_owned(),
        signature: plan.signature.clone(),
        filters: Some(plan.filters.clone()),
        makeup: plan.makeup.clone(),
        keys: plan.key.type_names(),
        groups: usage.groups,
        rows_in_use: usage.rows_in_use,
        medians: usage.medians,
        boundaries: usage.boundaries.clone(),
    };
    Ok(plans.iter().zip(outcome.group_usage.values()).map(table).collect())
}

/// For a commit that needed no workers.
fn unchanged<T: Clone>(before: Option<&Vec<T>>, reported: usize) -> Result<Vec<T>> {
    match before {
        Some(before) if reported == 0 => Ok(before.clone()),
        _ => Err(Error::internal("the workers left something unreported")),
    }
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
    // Those that have just gone are in the log as it stands.
    let extents = all.vocabularies.iter_mut().map(|(_, extents)| extents);
    extents.filter(|extents| extents.is_empty()).for_each(|extents| extents.clone_from(log));
    all
}
