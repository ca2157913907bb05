//! Gives a job what a commit has stored of vocabularies and groups.
//!
//! Counting that goes on from the commit looks keys up in its runs. Where counts start from nothing, the values are
//! paired with the ids in those runs. Anything else that stays is sent through the dataflow, which writes it as a new run:
//! groups, keys of a narrower type, and the log that format 1 has in place of runs.

use shardmill_operators::runs::{Run, Table};

use super::assign::Assigner;
use super::carry_over::{carry_overs, displaced};
use super::messages::{Load, Task, Wanted};
use crate::model::state::{State, Vocabulary};
use crate::pipeline::Plan;
use crate::steps::{Retyping, VocabularyPlan};

pub(crate) fn restore(assigner: &mut Assigner, state: &State, plan: &Plan, purpose: Load) {
    let program = &plan.program;
    for (index, new) in program.vocabularies.iter().enumerate() {
        let old = state.vocabulary(&new.name).filter(|old| new.key.retyping(&old.values) == Retyping::Converted);
        assigner.job.retyped.extend(old.map(|old| (index, old.values.clone())));
    }
    assigner.job.displaced = displaced(state, plan);
    assigner.load(&state.log.extents, purpose, None);
    let is_back = |name: &str| program.vocabularies.iter().any(|vocabulary| vocabulary.name == name);
    for (vocabulary, extents) in state.dormant.vocabularies.iter().filter(|(vocabulary, _)| is_back(&vocabulary.name)) {
        assigner.load(extents, Load::RestoreIds, Some(&vocabulary.name));
    }

    for (index, new) in (0..).zip(&program.vocabularies) {
        let Some(old) = state.vocabulary(&new.name) else { continue };
        if purpose == Load::Restore {
            assigner.job.runs.insert(Table::Vocabulary(index), old.runs.clone());
        } else if has_runs_in_order(state, old, new) {
            assigner.job.earlier_ids.insert(index as usize, old.runs.clone());
        } else {
            load_runs(assigner, &old.runs, &Wanted::Ids { vocabulary: index, purpose });
        }
    }
    for (index, new) in (0..).zip(&program.tables) {
        let Some(old) = state.tables.iter().find(|old| old.signature == new.signature) else { continue };
        match purpose {
            _ if assigner.job.displaced.contains(&(index as usize)) => {}
            Load::Restore => {
                assigner.job.runs.insert(Table::Groups(index), old.runs.clone());
                assigner.job.runs.insert(Table::Numbers(index), old.numbers.clone());
            }
            Load::RestorePublished => load_runs(assigner, &old.runs, &Wanted::Summaries { table: index }),
            _ => {}
        }
    }
    if purpose == Load::RestorePublished {
        for ((old, extents), carry_over) in carry_overs(state, plan) {
            for extent in extents {
                assigner.add(Task::Inherit { extent: extent.clone(), carry_over: carry_over.clone() }, extent.bytes);
            }
            load_runs(assigner, &old.runs, &Wanted::Inherited(carry_over));
        }
    }
}

/// Whether all of a vocabulary's ids are in its runs, and in the order that its keys have in today's types.
pub(crate) fn has_runs_in_order(state: &State, old: &Vocabulary, new: &VocabularyPlan) -> bool {
    let is_in_log = !state.log.extents.is_empty()
        || state.dormant.vocabularies.iter().any(|(own, extents)| own.name == old.name && !extents.is_empty());
    !is_in_log && !old.runs.is_empty() && old.values == new.key.type_names()
}

pub(crate) fn load_runs(assigner: &mut Assigner, runs: &[Run], wanted: &Wanted) {
    for piece in runs.iter().flat_map(|run| &run.pieces) {
        assigner.add(Task::LoadPiece { piece: piece.clone(), wanted: wanted.clone() }, piece.bytes);
    }
}
