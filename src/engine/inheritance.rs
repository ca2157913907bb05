//! Which statistics of groups an edited pipeline takes over from the tables that it had.

use crate::model::ledger::Extent;
use crate::model::state::{GroupTable, State};
use crate::pipeline::Plan;
use crate::published::entries::Bequest;
use crate::steps::GroupPlan;

/// By where they are stored. Each statistic has one source, so the order of loading cannot matter.
pub(super) fn bequests<'a>(state: &'a State, plan: &Plan) -> Vec<(&'a [Extent], Vec<Bequest>)> {
    let mut all: Vec<(&[Extent], Vec<Bequest>)> = Vec::new();
    let is_new = |(_, new): &(usize, &GroupPlan)| state.tables.iter().all(|old| old.signature != new.signature);
    for (to, new) in plan.program.tables.iter().enumerate().filter(is_new) {
        let mut is_taken = vec![false; new.makeup.measures.len()];
        for (rank, (old, extents)) in forerunners(state, plan, new).enumerate() {
            let mut place = |(index, measure): (usize, &String)| {
                let place = old.makeup.measures.iter().position(|own| own == measure);
                place.filter(|_| !std::mem::replace(&mut is_taken[index], true))
            };
            let places: Vec<Option<usize>> = new.makeup.measures.iter().enumerate().map(&mut place).collect();
            if rank > 0 && places.iter().all(Option::is_none) {
                continue;
            }
            let bequest = Bequest { from: old.signature.clone(), to, takes_rows: rank == 0, places };
            match all.iter_mut().find(|(known, _)| *known == extents) {
                Some((_, bequests)) => bequests.push(bequest),
                None => all.push((extents, vec![bequest])),
            }
        }
    }
    all
}

/// The tables of the same grouping that the plan no longer has, those that were last in use first.
fn forerunners<'a>(
    state: &'a State,
    plan: &Plan,
    new: &GroupPlan,
) -> impl Iterator<Item = (&'a GroupTable, &'a [Extent])> {
    let has_gone = |old: &&GroupTable| plan.program.tables.iter().all(|own| own.signature != old.signature);
    let latest = state.tables.iter().filter(has_gone).map(|old| (old, &state.log.extents[..]));
    let mut dormant: Vec<_> = state.dormant.tables.iter().rev().map(|(old, extents)| (old, &extents[..])).collect();
    // One step may stand both before a filter and after it, and each has its own table.
    dormant.sort_by_key(|(old, _)| old.signature != new.signature);
    latest.chain(dormant).filter(|(old, _)| old.makeup.grouping == new.makeup.grouping)
}
