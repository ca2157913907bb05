//! A file that is kept and has gone lives on only in the shards, so it cannot move to another input.

use std::collections::BTreeSet;

use super::Survey;
use crate::model::error::{Error, Result};
use crate::model::ledger::FileRecord;
use crate::model::state::State;
use crate::pipeline::{Input, OnMissing, Pipeline};
use crate::source::{Lister, Standing};

/// An error if the survey would drop the last copy of some rows that the pipeline did not mean to drop.
pub(super) fn check_none_lost(survey: &Survey, pipeline: &Pipeline, state: &State, lister: &Lister) -> Result<()> {
    let mut earlier = None;
    for record in survey.removed.iter().filter(|record| record.rows > 0 && !lister.exists(&record.key.path())) {
        let (path, name) = (record.key.path(), &record.input);
        let (problem, remedy) = match pipeline.inputs.iter().find(|input| input.name == *name) {
            Some(input) => match heir(survey, pipeline, input, record) {
                Some(heir) => (format!("moves from `{name}` to `{}`", heir.name), "widen the `window` that it leaves"),
                None => continue,
            },
            None if earlier.get_or_insert_with(|| keeping_inputs(state)).contains(name) => {
                (format!("was kept for `{name}`, which the pipeline no longer has"), "restore that input")
            }
            None => continue,
        };
        return Err(Error::output(format!(
            "{path} {problem}, but is missing, so its rows would be lost; put it back, or {remedy}, or pass \
             `--drop-missing` to take them out"
        )));
    }
    Ok(())
}

fn keeping_inputs(state: &State) -> BTreeSet<String> {
    let inputs = Pipeline::parse(&state.pipeline, "").map(|pipeline| pipeline.inputs).unwrap_or_default();
    inputs.into_iter().filter(|input| input.on_missing == OnMissing::Keep).map(|input| input.name).collect()
}

/// The input on the same files whose window the record would enter, as in a rolling holdout.
fn heir<'a>(survey: &Survey, pipeline: &'a Pipeline, input: &Input, record: &FileRecord) -> Option<&'a Input> {
    input.window.as_ref().filter(|_| input.on_missing == OnMissing::Keep)?;
    let members = || survey.members.iter().filter(|member| pipeline.inputs[member.input].paths == input.paths);
    let paths: Vec<String> =
        [&record.key].into_iter().chain(members().map(|own| &own.key)).map(|key| key.path()).collect();
    let takes = |(index, other): &(usize, &Input)| {
        other.paths == input.paths
            && other.name != input.name
            && !members().any(|member| member.input == *index && member.key == record.key)
            && other.window.as_ref().is_some_and(|window| window.standings(paths.iter())[0] == Ok(Standing::Inside))
    };
    pipeline.inputs.iter().enumerate().find(takes).map(|(_, heir)| heir)
}
