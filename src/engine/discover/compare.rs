//! Compares the files that are there with the ledger.

use std::collections::BTreeSet;

use shardmill_base::error::Result;
use shardmill_base::file::FileKey;
use shardmill_base::stop::Stop;

use super::discovery::{Discovery, Rules};
use super::error::CommitError;
use super::pairing::{Pair, pair_up};
use super::ready::Markers;
use super::{kept, listing};
use crate::model::ledger::FileRecord;
use crate::model::state::State;
use crate::pipeline::{Input, OnMissing, Pipeline};
use crate::source::files::hive;
use crate::source::{Found, Lister, Standing};

pub(crate) fn lister<'a>(pipeline: &'a Pipeline, stop: &Stop) -> Lister<'a> {
    Lister::new(&pipeline.folder, [pipeline.output.folder.as_path()].into_iter().chain(pipeline.file.as_deref()), stop)
}

pub(crate) fn discover(pipeline: &Pipeline, state: Option<&State>, rules: &Rules) -> Result<Discovery, CommitError> {
    let lister = lister(pipeline, rules.stop);
    let mut discovery = Discovery::default();
    let known = state.map_or(&[][..], |state| &state.files);
    let has_input = |record: &&FileRecord| pipeline.inputs.iter().any(|input| input.name == record.input);
    discovery.removed.extend(known.iter().filter(|record| !has_input(record)).cloned());
    for (index, input) in pipeline.inputs.iter().enumerate() {
        let records: Vec<&FileRecord> = known.iter().filter(|record| record.input == input.name).collect();
        let found =
            listing::list(&lister, &pipeline.registry.sources, input, &records, state, rules, &mut discovery.warnings)?;
        let ruled_out = found
            .iter()
            .zip(input.may_pass(&pipeline.registry.sources, &found, state.map(|state| state.schema.as_ref())))
            .filter(|(_, passes)| !passes);
        let ruled_out: Vec<&Found> = ruled_out.map(|(file, _)| file).collect();
        let untyped = ruled_out.iter().filter(|file| !file.is_of_table());
        discovery.text_folders.extend(untyped.flat_map(|file| hive::text_columns(&file.key)));
        let ruled_out: BTreeSet<String> = ruled_out.into_iter().map(|file| file.key.path()).collect();
        let roots: Vec<String> = input.paths.iter().flat_map(|path| lister.roots_of(path)).collect();
        let mut pairs = pair_up(found, &records, &roots)?;
        discovery.report_leftovers(input, &mut pairs, &lister);
        let is_in_table = |key: &FileKey| lister.is_in_table(&key.path());
        let keys = pairs.iter().map(|pair| &pair.key).filter(|key| !is_in_table(key));
        let markers = input.ready.as_ref().map(|marker| Markers::find(&lister, marker, keys)).transpose()?;
        let is_ready = |key: &FileKey| markers.as_ref().is_none_or(|markers| is_in_table(key) || markers.cover(key));

        // A held file that another input has taken keeps its place in the window, so that a rolling holdout stands still.
        let mut placeholders =
            if rules.drop_missing { Vec::new() } else { kept::kept_by_others(input, pipeline, known, &lister) };
        pairs.retain_mut(|pair| {
            pair.frozen = match &pair.found {
                Some(found) => {
                    !is_ready(&pair.key) || rules.quarantine.holds(pipeline, index, found, pair.record.as_ref())
                }
                // Its rows have been deleted, or written to another file. Keeping them would bring them back, or twice.
                None if is_in_table(&pair.key) => false,
                None if lister.is_leftover(&pair.path) => true,
                // One that is still on the disk has not gone: the pipeline no longer names it.
                None => {
                    !rules.drop_missing
                        && (input.on_missing == OnMissing::Keep || !is_ready(&pair.key))
                        && !lister.is_on_disk(&pair.key.path())
                }
            };
            let stays = if pair.frozen { pair.record.is_some() } else { pair.found.is_some() }
                && !ruled_out.contains(&pair.path);
            if !stays && pair.frozen && input.window.is_some() && known.iter().any(|record| record.key == pair.key) {
                placeholders.push(pair.path.clone());
            }
            discovery.removed.extend(pair.record.take_if(|_| !stays));
            stays
        });
        let now = shardmill_base::file::nanoseconds(std::time::SystemTime::now()) / 1_000_000_000;
        discovery
            .warnings
            .extend(input.window.iter().filter_map(|own| own.warning(pairs.iter().map(|pair| &pair.path), now)));
        let inside = window(index, input, &pairs, &placeholders, rules)?;
        for (pair, inside) in pairs.into_iter().zip(inside) {
            if inside { discovery.admit(index, pair, rules)? } else { discovery.removed.extend(pair.record) }
        }
    }
    if let Some(state) = state
        && !rules.drop_missing
    {
        kept::check_none_lost(&discovery, pipeline, state, &lister)?;
    }
    Ok(discovery)
}

/// For each pair, whether it lies in the input's window.
fn window(
    index: usize,
    input: &Input,
    pairs: &[Pair],
    placeholders: &[String],
    rules: &Rules,
) -> Result<Vec<bool>, CommitError> {
    let Some(window) = &input.window else { return Ok(vec![true; pairs.len()]) };
    let standings = window.standings(pairs.iter().map(|pair| &pair.path).chain(placeholders));
    let stray = |(pair, standing): (&Pair, &Result<Standing, String>)| {
        standing.as_ref().err().and_then(|problem| Some((pair.found.clone()?, problem.clone())))
    };
    let strays: Vec<(Found, String)> =
        pairs.iter().zip(&standings).filter(|(pair, _)| !pair.frozen).filter_map(stray).collect();
    match strays.first() {
        Some((file, problem)) if strays.len() == pairs.len() && !rules.patient => {
            Err(window.origin.error(file.bad(problem)).into())
        }
        Some(_) => Err(CommitError::Files(
            strays.into_iter().map(|(file, problem)| (index, file.clone(), file.bad(problem))).collect(),
        )),
        // What stays as it was committed can grow too old, but never too new.
        None => Ok(pairs
            .iter()
            .zip(standings)
            .map(|(pair, standing)| {
                standing == Ok(Standing::Inside) || (pair.frozen && standing != Ok(Standing::TooOld))
            })
            .collect()),
    }
}
