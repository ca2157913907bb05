//! What the fitted steps have learnt after a commit, and whether an edit would unsettle it.

use std::collections::BTreeMap;

use super::orders::Orders;
use super::outcome::Outcome;
use crate::model::config::Node;
use crate::model::error::{Error, Result};
use crate::model::ledger::Notes;
use crate::model::state::{Dormant, Fitted, GroupTable, State, Statistic, Vocabulary};
use crate::pipeline::Plan;
use crate::steps::{GroupPlan, StatisticPlan};

/// An error if the plan would give a published id another meaning.
pub(super) fn check_published_stay(state: &State, plan: &Plan) -> Result<()> {
    let refused = |name: &str, at: &Node| {
        Err(at.error(format!(
            "the steps, options or `vocabs` file behind `{name}` have changed, so its published ids may no longer hold; undo the edit, or pass \
             `--rebuild` to rank the ids afresh"
        )))
    };
    // A part that has only ever been null has no type yet.
    let is_retyped =
        |old: &[String], new: Vec<String>| old.iter().zip(new).any(|(old, new)| old != "null" && *old != new);
    for new in &plan.program.vocabularies {
        let Some(old) = state.vocabulary(&new.name) else { continue };
        if old.signature != new.signature {
            return refused(&new.name, &new.origin);
        }
        if old.held() > 0 && is_retyped(&old.values, new.key.type_names()) {
            let (name, before, now) = (&new.name, old.values.join(", "), new.key.type_names().join(", "));
            return Err(new.origin.error(format!(
                "the values of `{name}` were {before}, and the inputs or a joined table now make them {now}, which would move its \
                 published ids; give them their old type again, or pass `--rebuild` to rank the ids afresh"
            )));
        }
    }
    match plan.ids.iter().find(|(name, (new, _))| state.ids.get(*name).is_some_and(|old| old != new)) {
        Some((name, (_, origin))) => refused(name, origin),
        None => Ok(()),
    }
}

pub(super) fn id_signatures(Orders { draft, state, .. }: &Orders) -> BTreeMap<String, String> {
    let mut all = state.filter(|_| draft.keeps_ids()).map(|state| state.ids.clone()).unwrap_or_default();
    all.extend(draft.plan.ids.iter().map(|(name, (signature, _))| (name.clone(), signature.clone())));
    all
}

pub(super) fn vocabularies(
    Orders { draft, state, .. }: &Orders,
    outcome: &Outcome,
    version: u64,
) -> Result<Vec<Vocabulary>> {
    let program = &draft.plan.program;
    if outcome.usage.len() < program.vocabularies.len() {
        return unchanged(state.map(|state| &state.vocabularies), outcome.usage.len());
    }
    let ranges = program.id_ranges(&outcome.usage.values().map(|usage| usage.size).collect::<Vec<_>>());
    let mut all = Vec::new();
    for ((plan, usage), (offset, cardinality)) in program.vocabularies.iter().zip(outcome.usage.values()).zip(ranges) {
        plan.check_dtype(offset + u64::from(plan.first_id() + usage.size))?;
        let old = state.filter(|_| draft.keeps_ids()).and_then(|state| state.vocabulary(&plan.name));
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

pub(super) fn tables(Orders { draft, state, .. }: &Orders, outcome: &Outcome) -> Result<Vec<GroupTable>> {
    let plans = &draft.plan.program.tables;
    if outcome.group_usage.len() < plans.len() {
        return unchanged(state.map(|state| &state.tables), outcome.group_usage.len());
    }
    let table = |(plan, usage): (&GroupPlan, &shardmill_operators::GroupUsage)| GroupTable {
        name: plan.name.clone(),
        step: plan.step.to_owned(),
        signature: plan.signature.clone(),
        makeup: plan.makeup.clone(),
        keys: plan.key.type_names(),
        groups: usage.groups,
        rows_in_use: usage.rows_in_use,
        medians: usage.medians,
    };
    Ok(plans.iter().zip(outcome.group_usage.values()).map(table).collect())
}

/// For a commit that needed no workers.
fn unchanged<T: Clone>(before: Option<&Vec<T>>, reported: usize) -> Result<Vec<T>> {
    before.filter(|_| reported == 0).cloned().ok_or_else(|| Error::internal("the workers left something unreported"))
}

/// `running` is over the fitted splits.
pub(super) fn statistics(Orders { draft, state, .. }: &Orders, mut running: Notes, version: u64) -> Vec<Statistic> {
    let statistic = |(index, plan): (usize, &StatisticPlan)| {
        let in_use = state.filter(|_| draft.keeps_fitted_values()).and_then(|state| state.in_use(&plan.signature));
        let old = state.iter().flat_map(|state| &state.statistics).find(|old| old.signature == plan.signature);
        Statistic {
            observed_in: old.map_or(0, |old| if old.in_use.is_some() { old.observed_in } else { version }),
            name: plan.name.clone(),
            step: plan.step.to_owned(),
            signature: plan.signature.clone(),
            in_use: in_use.or_else(|| Fitted::of(running.moments_at(index))),
            given: plan.given.clone(),
            median: plan.median,
        }
    };
    draft.plan.program.statistics.iter().enumerate().map(statistic).collect()
}

pub(super) fn dormant(Orders { draft, state, .. }: &Orders) -> Dormant {
    let Some(state) = state.filter(|_| draft.keeps_ids()) else { return Dormant::default() };
    let (program, log, mut all) = (&draft.plan.program, &state.log.extents, state.dormant.clone());
    all.vocabularies.extend(state.vocabularies.iter().map(|old| (old.clone(), Vec::new())));
    all.vocabularies.retain(|(old, _)| !program.vocabularies.iter().any(|new| new.name == old.name));
    all.tables.extend(state.tables.iter().map(|old| (old.clone(), Vec::new())));
    all.tables.retain(|(old, _)| {
        draft.keeps_fitted_values() && !program.tables.iter().any(|new| new.signature == old.signature)
    });
    all.statistics.extend(state.statistics.iter().filter_map(|old| Some((old.signature.clone(), old.in_use?))));
    all.statistics
        .retain(|old, _| draft.keeps_fitted_values() && !program.statistics.iter().any(|new| new.signature == *old));
    // Those that have just gone are in the log as it stands.
    let extents = all
        .vocabularies
        .iter_mut()
        .map(|(_, extents)| extents)
        .chain(all.tables.iter_mut().map(|(_, extents)| extents));
    extents.filter(|extents| extents.is_empty()).for_each(|extents| extents.clone_from(log));
    all
}
