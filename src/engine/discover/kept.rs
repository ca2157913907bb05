//! A file that is kept and has gone lives on only in the shards, so it cannot move to another input.

use std::collections::BTreeSet;

use shardmill_base::error::{Error, Result};
use shardmill_base::wording::counted;

use super::discovery::Discovery;
use crate::model::ledger::FileRecord;
use crate::model::state::State;
use crate::pipeline::{Input, OnMissing, Pipeline, stored_inputs};
use crate::source::{Lister, Standing};

/// An error if the survey would drop the last copy of some rows that the pipeline did not mean to drop.
pub(super) fn check_none_lost(
    discovery: &Discovery,
    pipeline: &Pipeline,
    state: &State,
    lister: &Lister,
) -> Result<()> {
    let mut earlier = None;
    let mut lost = Vec::new();
    let is_missing = |path: String| !lister.exists(&path) && !lister.is_in_table(&path);
    for record in discovery.removed.iter().filter(|record| record.rows > 0 && is_missing(record.key.path())) {
        let name = &record.input;
        let (problem, remedy) = match pipeline.inputs.iter().find(|input| input.name == *name) {
            Some(input) => match heir(discovery, pipeline, input, record, lister) {
                Some(heir) => (format!("moves from `{name}` to `{}`", heir.name), "widen the `window` that it leaves"),
                None => continue,
            },
            None if earlier.get_or_insert_with(|| keeping_inputs(state)).contains(name) => {
                (format!("was kept for `{name}`, which the pipeline no longer has"), "restore that input")
            }
            None => continue,
        };
        lost.push((record, problem, remedy));
    }
    let Some((first, problem, remedy)) = lost.first() else { return Ok(()) };
    let advice = drop_missing_advice(lost.iter().map(|(record, ..)| *record).chain(discovery.missing()));
    Err(Error::output(format!("{} {problem}, but is missing, so its rows would be lost", first.key.path()))
        .with_remedy(format!("put it back, or {remedy}, or {advice}")))
}

/// The flag takes out every missing file, and not only the one that a message is about, so all are counted.
pub(in crate::engine) fn drop_missing_advice<'a>(missing: impl Iterator<Item = &'a FileRecord>) -> String {
    let rows: Vec<u64> = missing.map(|record| record.rows).collect();
    format!(
        "pass `--drop-missing`, which takes out the {} of {} for good",
        counted(rows.iter().sum(), "row"),
        counted(rows.len() as u64, "missing file")
    )
}

fn keeping_inputs(state: &State) -> BTreeSet<String> {
    let inputs = stored_inputs(&state.pipeline);
    inputs.into_iter().filter(|input| input.on_missing == OnMissing::Keep).map(|input| input.name).collect()
}

/// The files that would be this input's, and that only another input still has. They keep their places in its window.
pub(super) fn kept_by_others(input: &Input, pipeline: &Pipeline, known: &[FileRecord], lister: &Lister) -> Vec<String> {
    if input.window.is_none() {
        return Vec::new();
    }
    let keeps = |other: &&Input| other.on_missing == OnMissing::Keep && other.name != input.name;
    let records =
        pipeline.inputs.iter().filter(keeps).flat_map(|other| known.iter().filter(|record| record.input == other.name));
    let is_named = names(input, lister);
    records
        .map(|record| record.key.path())
        .filter(|path| is_named(path) && !lister.exists(path) && !lister.is_in_table(path))
        .collect()
}

fn names(input: &Input, lister: &Lister) -> impl Fn(&str) -> bool + use<> {
    let matchers: Vec<_> = input.paths.iter().map(|written| lister.matcher(written)).collect();
    move |path| matchers.iter().any(|matches| matches(path))
}

/// The other input whose window the record would enter, as in a rolling holdout.
fn heir<'a>(
    discovery: &Discovery,
    pipeline: &'a Pipeline,
    input: &Input,
    record: &FileRecord,
    lister: &Lister,
) -> Option<&'a Input> {
    if input.window.is_none() || input.on_missing != OnMissing::Keep {
        return None;
    }
    let path = record.key.path();
    let takes = |(index, other): &(usize, &Input)| {
        let window = match &other.window {
            Some(window) if other.name != input.name => window,
            _ => return false,
        };
        let is_named = names(other, lister);
        let others: Vec<String> =
            discovery.members.iter().map(|member| member.key.path()).filter(|own| is_named(own)).collect();
        is_named(&path)
            && !discovery.members.iter().any(|member| member.input == *index && member.key.path() == path)
            && window.standings([&path].into_iter().chain(&others))[0] == Ok(Standing::Inside)
    };
    pipeline.inputs.iter().enumerate().find(takes).map(|(_, heir)| heir)
}
