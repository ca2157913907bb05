//! Applies a published encoding to other files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use shardmill_base::error::{Error, Result};
use shardmill_base::paths::lies_in;
use shardmill_base::wording::quoted_list;

use super::convert::{Conversion, Converted, check_destination};
use crate::exec::job::messages::SplitOrder;
use crate::model::state::State;
use crate::options::Options;
use crate::pipeline::{Pipeline, Plan};
use crate::published::{StoredPipeline, latest_state, state_at, tables};
use crate::registry::Registry;
use crate::sink::{ShardCount, Sharding};
use crate::source::{Found, Hints, InputFile, Lister, ReadOptions, check_columns};

/// What [`transform`] did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Transformed {
    /// The version of the dataset whose encoding was used.
    pub version: u64,
    /// How many files were read.
    pub files_read: u64,
    /// How many rows they had.
    pub rows_read: u64,
    /// How many rows were written.
    pub rows_written: u64,
    /// The files that were written, in reading order.
    pub files: Vec<PathBuf>,
    /// Wall time.
    pub seconds: f64,
}

/// Encodes `inputs` (files, folders, globs or URLs) as the dataset in `dataset` is encoded, and writes their rows to
/// `destination` as Parquet, in order. The dataset is only read.
///
/// A dry run opens and checks the inputs, and writes nothing. It runs in this process alone, and warns of a cluster.
pub fn transform(
    dataset: impl AsRef<Path>,
    inputs: &[impl AsRef<str>],
    destination: impl AsRef<Path>,
    options: &Options,
) -> Result<Transformed> {
    transform_with(dataset, inputs, destination, &Registry::default(), options)
}

/// [`transform`], for a dataset whose pipeline has steps or sources of your own.
pub fn transform_with(
    dataset: impl AsRef<Path>,
    inputs: &[impl AsRef<str>],
    destination: impl AsRef<Path>,
    registry: &Registry,
    options: &Options,
) -> Result<Transformed> {
    let started = Instant::now();
    let dataset = dataset.as_ref();
    let destination = destination.as_ref();
    if options.cluster.as_ref().is_some_and(|cluster| cluster.hosts.len() > 1) {
        options
            .warn("`transform` does not run on a cluster, so this process does all of it; call it in one process only");
    }
    let state = options.version.map_or_else(|| latest_state(dataset), |version| state_at(dataset, Some(version)))?;
    let (pipeline, plan) =
        StoredPipeline::of(dataset, &state).compile(&tables::read_all(dataset, &state)?, registry)?;
    if lies_in(destination, dataset) {
        return Err(Error::usage("it lies in the dataset, which `transform` does not change")
            .with_remedy("choose another folder")
            .in_file(destination.display()));
    }
    check_destination(destination, &[])?;
    let found = Lister::new(Path::new(""), [dataset], &options.stop).list_all(inputs, &|said| options.warn(said))?;
    let files = open(&found, &pipeline, &state, &plan, options)?;

    let files_read = files.len() as u64;
    let Converted { files, rows_read, rows_written } = if options.dry_run {
        Converted { files: Vec::new(), rows_read: files.iter().map(|file| file.rows()).sum(), rows_written: 0 }
    } else {
        let order = SplitOrder::alone(Sharding { seed: None, count: ShardCount::Automatic });
        Conversion { plan: Arc::new(plan), fitted: Some((dataset, &state)), files, order }
            .write(destination, options)?
    };
    Ok(Transformed {
        version: state.version,
        files_read,
        rows_read,
        rows_written,
        files,
        seconds: started.elapsed().as_secs_f64(),
    })
}

/// Text is read as the input is whose folder has the same name. Otherwise it is read as any input is, or else by detection
/// alone: whichever first gives the needed columns.
fn open(
    files: &[Found],
    pipeline: &Pipeline,
    state: &State,
    plan: &Plan,
    options: &Options,
) -> Result<Vec<Arc<InputFile>>> {
    let as_first_released = !state.has_mended_reading;
    let sources = &pipeline.registry.sources;
    let mut own = Vec::new();
    for input in pipeline.inputs.iter().filter(|input| !input.is_events()) {
        // The built-in formats are told apart by their names and content, and a user's own may not be.
        let is_users = |name: &&str| sources.get(name).is_some_and(|source| source.is_custom);
        own.push(ReadOptions {
            format: input.reading.format.filter(is_users),
            as_first_released,
            ..input.reading.clone()
        });
    }
    let is_in_doubt = own.iter().filter_map(|way| way.csv.names.as_ref()).collect::<BTreeSet<_>>().len() > 1;
    // One for each input, and then detection.
    let mut ways: Vec<ReadOptions> = own.iter().map(allowing_a_header).collect();
    ways.push(ReadOptions { format: None, csv: Default::default(), ..own[0].clone() });

    let owners = owners(files, pipeline, state);
    let names: BTreeSet<String> = plan.input.fields().iter().map(|field| field.name().clone()).collect();
    let hints = Hints::new(options, &names);
    let firsts: Vec<_> =
        files.iter().zip(owners.iter().map(|owner| owner.map_or(&ways[0], |input| &own[input]))).collect();
    let mut opened = Vec::new();
    for ((found, owner), first) in files.iter().zip(owners).zip(sources.open_all(&firsts, hints)) {
        let first_way = owner.unwrap_or(0);
        let mut tried = vec![(ways[first_way].format, ways[first_way].csv.given())];
        let other = |(index, way): (usize, &ReadOptions)| {
            if tried.contains(&(way.format, way.csv.given())) {
                return None;
            }
            tried.push((way.format, way.csv.given()));
            Some((index, sources.open(found, way, hints).and_then(|file| checked(file, plan, options)).ok()?))
        };
        let (way, file) = match first.and_then(|file| checked(file, plan, options)) {
            Ok(file) => (first_way, file),
            Err(error) => ways.iter().enumerate().find_map(other).ok_or(error)?,
        };
        let is_named_blindly = ways[way].csv.names.is_some() && !file.facts().names_its_columns();
        if is_in_doubt && owner != Some(way) && is_named_blindly {
            let place = &found.location;
            let input = &pipeline.inputs[way].name;
            options
                .warn(format!("{place}: took the `csv.names` of `{input}`; a header would say which column is which"));
        }
        opened.push(file);
    }
    Ok(opened)
}

/// For each file, the input that has a folder of its folder's name. Among several, the one with a file of its name.
fn owners(files: &[Found], pipeline: &Pipeline, state: &State) -> Vec<Option<usize>> {
    let folders: BTreeSet<(&str, &str)> =
        state.files.iter().map(|own| (&*own.input, last_folder(&own.key.root))).collect();
    let names: BTreeSet<(&str, &str)> = state.files.iter().map(|own| (&*own.input, &*own.key.name)).collect();
    let input = |index: usize| &*pipeline.inputs[index].name;
    let owner = |Found { key, .. }: &Found| {
        let has_folder = |index: &usize| folders.contains(&(input(*index), last_folder(&key.root)));
        let of_rows = (0..pipeline.inputs.len()).filter(|&index| !pipeline.inputs[index].is_events());
        match of_rows.filter(has_folder).collect::<Vec<_>>()[..] {
            [only] => Some(only),
            ref several => several.iter().copied().find(|&index| names.contains(&(input(index), &*key.name))),
        }
    };
    files.iter().map(owner).collect()
}

/// Where the names are known, a header shows itself, and other files may have one.
fn allowing_a_header(way: &ReadOptions) -> ReadOptions {
    let mut way = way.clone();
    if way.csv.header == Some(false) && way.csv.names.is_some() {
        way.csv.header = None;
        way.csv.skip_rows = way.csv.skip_rows.or(Some(0));
    }
    way
}

fn last_folder(root: &str) -> &str {
    root.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

fn checked(file: InputFile, plan: &Plan, options: &Options) -> Result<Arc<InputFile>> {
    let wanted = plan.wanted(None, true);
    let place = &file.found.location;
    if let Some(added) = check_columns(&file, &plan.input, wanted.iter().map(|(_, wanted)| wanted))? {
        options.warn(format!("{place}: left out {added}, which the dataset does not have"));
    }
    let lacking: Vec<&String> =
        wanted.iter().map(|(_, wanted)| wanted.field.name()).filter(|name| file.column_index(name).is_none()).collect();
    if !lacking.is_empty() {
        options.warn(format!("{place}: took null for {}, which it does not have", quoted_list(&lacking)));
    }
    file.warnings().for_each(|warning| options.warn(warning));
    Ok(Arc::new(file))
}
