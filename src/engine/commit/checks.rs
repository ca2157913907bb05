//! What is checked of the output folder before a commit, and what the user is told after it.

use std::collections::BTreeSet;

use shardmill_base::error::Result;
use shardmill_base::wording::counted;

use crate::engine::plan::commit_plan::CommitPlan;
use crate::engine::plan::kind::CommitKind;
use crate::exec::job::outcome::Outcome;
use crate::model::state::{Split, State, segments_of};
use crate::pipeline::Pipeline;
use crate::published::check_state_is_current;
use crate::published::verify::check_shards;
use crate::sink::Sinks;
use crate::sink::metadata::categories;
use crate::store::{Inventory, Store, check_segments};

/// An error, before any work is done, if the commit would build on something that is gone.
pub(crate) fn check_output(inventory: &Inventory, state: Option<&State>, commit_plan: &CommitPlan) -> Result<()> {
    check_state_is_current(&inventory.root, state)?;
    let Some(state) = state else { return Ok(()) };
    match commit_plan.kind {
        CommitKind::Refresh | CommitKind::Update | CommitKind::Reformat => {
            check_segments(inventory, &state.segments())?
        }
        CommitKind::Recount | CommitKind::Refit => check_segments(inventory, &segments_of(&state.keyed_extents()))?,
        CommitKind::Rebuild => {}
    }
    if commit_plan.writes_all_shards() { Ok(()) } else { check_shards(inventory, state) }
}

/// Whether some of `categories/`, and whether any published file, has been deleted or has another size.
pub(crate) fn lost_files(store: &Store, inventory: &Inventory) -> Result<(bool, bool)> {
    let mut lost = store.disturbed(inventory)?;
    lost.retain(|path| !categories::is_remap_path(path));
    Ok((lost.iter().any(|path| path.starts_with(categories::FOLDER)), !lost.is_empty()))
}

/// Files among the shards that a glob would read too.
pub(crate) fn strangers(store: &Store, inventory: &Inventory, pipeline: &Pipeline, sinks: &Sinks) -> Vec<String> {
    let stranger_in = |split: &str| {
        let names = inventory.names_in(split).into_iter().map(|name| format!("{split}/{name}"));
        let path = names.filter(|path| sinks.looks_like_a_shard(path) && !store.published().contains(path)).min()?;
        Some(format!(
            "{} is not a shard of this dataset, but a glob will read it as one; move it away",
            store.root().join(path).display()
        ))
    };
    pipeline.splits.iter().filter_map(|split| stranger_in(&split.name)).collect()
}

/// What a commit has left out, or cannot hold as it was.
pub(crate) fn row_warnings(commit_plan: &CommitPlan, outcome: &Outcome, state: &State) -> Vec<String> {
    let left_out = |rows: u64, why: &str| (rows > 0).then(|| format!("left out {} {why}", counted(rows, "row")));
    let mut warnings: Vec<String> = outcome.warnings.iter().cloned().collect();
    warnings.extend(left_out(outcome.rows_unassigned, "in no range of `split`"));
    warnings.extend(left_out(outcome.rows_duplicate, "with a duplicate key"));
    for (plan, own) in commit_plan.plan.program.vocabularies.iter().zip(&state.vocabularies) {
        let is_closed_empty = plan.shared_table.is_some() && plan.max_size.is_none() && own.capacity == Some(0);
        warnings.extend((is_closed_empty && outcome.rows_read > 0).then(|| {
            format!(
                "`{}` had no value in its first fit, so its range of the `single_table` has no room; give it a `max_size`, or \
                 pass `--rebuild` once it has values",
                own.name
            )
        }));
    }
    warnings
}

/// The splits that a commit has left empty, and the vocabularies that it has filled.
pub(crate) fn size_warnings(commit_plan: &CommitPlan, before: Option<&State>, state: &State) -> Vec<String> {
    let mut warnings = Vec::new();
    let had_rows = |split: &str| before.is_some_and(|before| before.rows_of(split) > 0);
    let is_news = |split: &str| {
        commit_plan.writes_all_shards() || had_rows(split) || before.is_none_or(|own| own.written_as.is_none())
    };
    for Split { name, .. } in state.splits.iter().filter(|split| commit_plan.writes && state.rows_of(&split.name) == 0)
    {
        let format = commit_plan.plan.sinks.first_with(|traits| !traits.opens_when_empty);
        let reader =
            format.map(|format| format!(", so a reader of `{}` will find none", format.name)).unwrap_or_default();
        warnings.extend(is_news(name).then(|| format!("split `{name}` is empty: it has no row{reader}")));
    }
    for (plan, own) in commit_plan.plan.program.vocabularies.iter().zip(&state.vocabularies) {
        let was_full = before.and_then(|before| before.vocabulary(&own.name)).is_some_and(|old| old.is_full());
        // A list that is given and closed is full by design, and an empty range has a warning of its own.
        if own.is_full() && !was_full && plan.extend && own.size > 0 && (plan.max_size.is_some() || own.cut_values > 0)
        {
            let remedy = match plan.shared_table {
                Some(_) => "`--rebuild` with a larger `max_size` makes room",
                None if plan.recycle_after.is_some() => "raise `max_size`",
                None => "raise `max_size`, or set `recycle_after` to use dead ids again",
            };
            let values = counted(own.size.into(), "value");
            warnings.push(format!(
                "the vocabulary `{}` is full at {values}, so others are out of vocabulary; {remedy}",
                own.name
            ));
        }
    }
    warnings
}

/// What has gone amiss with the numbers in this commit.
pub(crate) fn numeric_warnings(before: Option<&State>, state: &State) -> Vec<String> {
    let totals = |state: &State, index: usize| {
        let moments = state.splits.iter().filter_map(|split| split.running.moments.get(index));
        moments.fold((0, 0), |(finite, infinite), moments| (finite + moments.count(), infinite + moments.infinite()))
    };
    let mut warnings = BTreeSet::new();
    for (index, statistic) in state.statistics.iter().enumerate() {
        let name = &statistic.name;
        let step = &statistic.step;
        let (finite, infinite) = totals(state, index);
        let earlier = before
            .filter(|before| before.counted_as == state.counted_as)
            .map_or((0, 0), |before| totals(before, index));
        if statistic.in_use.is_none() && finite > earlier.0 {
            warnings.insert(format!(
                "`{name}` has no value in the fitted splits yet, so `{step}` wrote null for it in the others; once it has, \
                 `--reshuffle` writes them again"
            ));
        }
        if infinite > earlier.1 {
            let values = counted(infinite - earlier.1, "infinite value");
            warnings.insert(format!("`{name}` has {values}, which `{step}` leaves out of its statistics and passes on; `clip` would bound them"));
        }
    }
    warnings.into_iter().collect()
}
