//! Which statistics of groups an edited pipeline takes over from the tables that it had.

use std::collections::BTreeSet;

use super::twins::{Twin, pair_twins};
use crate::model::ledger::Extent;
use crate::model::state::{GroupTable, State};
use crate::pipeline::Plan;
use crate::published::entries::CarryOver;
use crate::steps::{GroupPlan, Retyping};

/// A table, and the log that it is in if it was stored in format 1.
type Stored<'a> = (&'a GroupTable, &'a [Extent]);

/// Those in use, and then the dormant ones, latest first.
fn stored_tables(state: &State) -> Vec<Stored<'_>> {
    let in_use = state.tables.iter().map(|old| (old, &state.log.extents[..]));
    in_use.chain(state.dormant.tables.iter().rev().map(|(old, extents)| (old, &extents[..]))).collect()
}

/// For each of the plan's tables, its place among the stored ones. A signature ends in a table's rank among its twins,
/// which an edit may shift.
fn earlier_selves(stored: &[Stored], plan: &Plan) -> Vec<Option<usize>> {
    fn twin<'a>(signature: &'a str, name: &'a str, filters: Option<&'a str>) -> Twin<'a> {
        Twin { signature: signature.split('-').next().unwrap_or(signature), name, filters }
    }
    let old: Vec<Twin> =
        stored.iter().map(|(old, _)| twin(&old.signature, &old.name, old.filters.as_deref())).collect();
    let new: Vec<Twin> =
        plan.program.tables.iter().map(|new| twin(&new.signature, &new.name, Some(&new.filters))).collect();
    pair_twins(&new, &old)
}

/// The stored tables that are none of the plan's, oldest first.
pub(crate) fn left_over(state: &State, plan: &Plan) -> Vec<(GroupTable, Vec<Extent>)> {
    let stored = stored_tables(state);
    let taken: BTreeSet<usize> = earlier_selves(&stored, plan).into_iter().flatten().collect();
    let in_use = state.tables.len();
    let places = (in_use..stored.len()).rev().chain(0..in_use).filter(|place| !taken.contains(place));
    places.map(|place| (stored[place].0.clone(), stored[place].1.to_vec())).collect()
}

/// Whether the table goes on from what is stored under its signature.
fn goes_on(state: &State, new: &GroupPlan, earlier: Option<usize>) -> bool {
    earlier
        .and_then(|place| state.tables.get(place))
        .is_some_and(|old| old.signature == new.signature && new.key.retyping(&old.keys) == Retyping::SameBytes)
}

/// The plan's tables that do not.
pub(crate) fn displaced(state: &State, plan: &Plan) -> BTreeSet<usize> {
    let tables = plan.program.tables.iter().zip(earlier_selves(&stored_tables(state), plan)).enumerate();
    tables.filter(|(_, (new, earlier))| !goes_on(state, new, *earlier)).map(|(index, _)| index).collect()
}

/// Each with the table that it is from. Each statistic has one source, so the order of loading cannot matter.
pub(crate) fn carry_overs<'a>(state: &'a State, plan: &Plan) -> Vec<(Stored<'a>, CarryOver)> {
    let stored = stored_tables(state);
    let mut all = Vec::new();
    let selves = earlier_selves(&stored, plan);
    for (to, new) in plan.program.tables.iter().enumerate().filter(|&(to, new)| !goes_on(state, new, selves[to])) {
        // The tables of the same grouping that are nobody else's, those that were last in use first.
        let is_free = |place: &usize| selves.iter().enumerate().all(|(other, own)| other == to || *own != Some(*place));
        let mut places: Vec<usize> = (0..stored.len()).filter(is_free).collect();
        places.retain(|&place| {
            let old = stored[place].0;
            old.makeup.grouping == new.makeup.grouping && new.key.retyping(&old.keys) != Retyping::Impossible
        });
        // One behind other filters was fitted on other rows, so it is the last resort.
        let is_elsewhere = |place: usize| stored[place].0.filters.as_ref().is_some_and(|own| *own != new.filters);
        places.sort_by_key(|&place| (is_elsewhere(place), place >= state.tables.len(), Some(place) != selves[to]));

        let mut is_taken = vec![false; new.makeup.measures.len()];
        for (rank, (old, extents)) in places.into_iter().map(|place| stored[place]).enumerate() {
            let carry_over = carry_over(old, new, to, rank == 0, &mut is_taken);
            if rank > 0 && carry_over.places.iter().all(Option::is_none) {
                continue;
            }
            all.push(((old, extents), carry_over));
        }
    }
    all
}

/// The measures of `new` that `old` has, and that no other table has given.
fn carry_over(old: &GroupTable, new: &GroupPlan, to: usize, takes_rows: bool, is_taken: &mut [bool]) -> CarryOver {
    let mut places = Vec::new();
    let mut widened = Vec::new();
    for (index, measure) in new.makeup.measures.iter().enumerate() {
        let place_of = |wanted: &str| {
            if is_taken[index] { None } else { old.makeup.measures.iter().position(|own| own == wanted) }
        };
        // A measure's signature ends in whether it is of integers.
        let as_integers = measure.strip_suffix("false").and_then(|column| place_of(&format!("{column}true")));
        let same = place_of(measure);
        widened.extend((same.is_none() && as_integers.is_some()).then_some(index));
        places.push(same.or(as_integers));
        is_taken[index] |= places[index].is_some();
    }
    CarryOver { from: old.signature.clone(), to, takes_rows, places, widened, keys: old.keys.clone() }
}
