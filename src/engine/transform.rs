//! Applies a published encoding to other files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use super::convert::{Conversion, Converted, check_destination};
use super::job::SplitOrder;
use super::options::Options;
use crate::model::error::{Error, Result};
use crate::model::paths::lies_in;
use crate::model::state::State;
use crate::model::text::quoted_list;
use crate::pipeline::{Input, Pipeline, Plan};
use crate::published::{compile, latest_state, tables};
use crate::sink::{ShardCount, Sharding};
use crate::source::{Found, InputFile, Lister, ReadOptions, check_columns, open_all};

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
pub fn transform(
    dataset: impl AsRef<Path>,
    inputs: &[impl AsRef<str>],
    destination: impl AsRef<Path>,
    options: &Options,
) -> Result<Transformed> {
    let (started, dataset, destination) = (Instant::now(), dataset.as_ref(), destination.as_ref());
    let state = latest_state(dataset)?;
    let (pipeline, plan) = compile(dataset, &state.pipeline, &state.schema, &tables::read_all(dataset, &state)?)?;
    if lies_in(destination, dataset) {
        return Err(Error::usage("it lies in the dataset, which `transform` does not change; choose another folder")
            .within(destination.display()));
    }
    check_destination(destination, &[])?;
    let files = open(&Lister::new(Path::new(""), [dataset]).list_all(inputs)?, &pipeline, &state, &plan, options)?;

    let (files_read, order) =
        (files.len() as u64, SplitOrder::alone(Sharding { seed: None, count: ShardCount::Automatic }));
    let conversion = Conversion { plan: Arc::new(plan), fitted: Some((dataset, &state)), files, order };
    let Converted { files, rows_read, rows_written } = conversion.write(destination, options)?;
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
    let mut ways: Vec<(&str, ReadOptions)> =
        pipeline.inputs.iter().map(|input| (&*input.name, way_of(input))).collect();
    let is_in_doubt = ways.iter().filter_map(|(_, way)| way.csv.names.as_ref()).collect::<BTreeSet<_>>().len() > 1;
    ways.push(("", ReadOptions { csv: Default::default(), ..ways[0].1.clone() }));
    let places: BTreeSet<(&str, &str)> =
        state.files.iter().map(|file| (last_folder(&file.key.root), &*file.input)).collect();
    let owner = |file: &Found| {
        let folder = last_folder(&file.key.root);
        let mut owners = (0..ways.len()).filter(|&way| places.contains(&(folder, ways[way].0)));
        let by_name =
            |way: &usize| state.files.iter().any(|own| own.input == ways[*way].0 && own.key.name == file.key.name);
        let first = owners.next()?;
        if owners.clone().next().is_none() { Some(first) } else { [first].into_iter().chain(owners).find(by_name) }
    };
    let owners: Vec<Option<usize>> = files.iter().map(owner).collect();
    let names: BTreeSet<String> = plan.input.fields().iter().map(|field| field.name().clone()).collect();
    let hints = options.hints(&names);
    let exact: Vec<_> =
        pipeline.inputs.iter().map(|input| ReadOptions { format: None, ..input.reading.clone() }).collect();
    let firsts: Vec<_> = files
        .iter()
        .zip(&owners)
        .map(|(file, owner)| (file, owner.map_or(&ways[0].1, |owner| &exact[owner])))
        .collect();
    let mut opened = Vec::new();
    for ((found, owner), first) in files.iter().zip(owners).zip(open_all(&firsts, hints)) {
        let (tried, first) = (owner.unwrap_or(0), first.and_then(|file| checked(file, plan, options)));
        let other = |way: usize| {
            let is_new = ways[way].1.csv.given() != ways[tried].1.csv.given();
            let file = is_new.then(|| InputFile::open(found, &ways[way].1, hints))?;
            Some((way, file.and_then(|file| checked(file, plan, options)).ok()?))
        };
        let (way, file) =
            first.map(|file| (tried, file)).or_else(|error| (0..ways.len()).find_map(other).ok_or(error))?;
        let is_named_blindly =
            ways[way].1.csv.names.is_some() && file.as_text().is_some_and(|text| !text.names_its_columns());
        if is_in_doubt && owner != Some(way) && is_named_blindly {
            let (place, input) = (&found.location, ways[way].0);
            options
                .warn(format!("{place}: took the `csv.names` of `{input}`; a header would say which column is which"));
        }
        opened.push(file);
    }
    Ok(opened)
}

/// Where the names are known, a header shows itself, and other files may have one.
fn way_of(input: &Input) -> ReadOptions {
    let mut way = ReadOptions { format: None, ..input.reading.clone() };
    if way.csv.header == Some(false) && way.csv.names.is_some() {
        (way.csv.header, way.csv.skip_rows) = (None, way.csv.skip_rows.or(Some(0)));
    }
    way
}

fn last_folder(root: &str) -> &str {
    root.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

fn checked(file: InputFile, plan: &Plan, options: &Options) -> Result<Arc<InputFile>> {
    let (wanted, place) = (plan.wanted(None, true), &file.found.location);
    if let Some(added) = check_columns(&file, &plan.input, wanted.iter().map(|(_, wanted)| wanted))? {
        options.warn(format!("{place}: left out {added}, which the dataset does not have"));
    }
    let lacking: Vec<&String> = wanted
        .iter()
        .map(|(_, wanted)| wanted.field.name())
        .filter(|name| file.schema().index_of(name).is_err())
        .collect();
    if !lacking.is_empty() {
        options.warn(format!("{place}: took null for {}, which it does not have", quoted_list(&lacking)));
    }
    file.warnings().for_each(|warning| options.warn(warning));
    Ok(Arc::new(file))
}
