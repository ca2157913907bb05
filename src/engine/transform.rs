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
use crate::model::text::quoted_list;
use crate::pipeline::{Pipeline, Plan};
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
    let files = open(&Lister::new(Path::new(""), [dataset]).list_all(inputs)?, &pipeline, &plan, options)?;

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

/// Text is read as one of the pipeline's inputs is, or else by detection alone: whichever first gives the needed columns.
fn open(files: &[Found], pipeline: &Pipeline, plan: &Plan, options: &Options) -> Result<Vec<Arc<InputFile>>> {
    let mut ways: Vec<ReadOptions> =
        pipeline.inputs.iter().map(|input| ReadOptions { format: None, ..input.reading.clone() }).collect();
    ways.push(ReadOptions { csv: Default::default(), ..ways[0].clone() });
    ways.dedup_by_key(|way| way.csv.given());
    let names: BTreeSet<String> = plan.input.fields().iter().map(|field| field.name().clone()).collect();
    let hints = options.hints(&names);
    let first_tries = open_all(&files.iter().map(|file| (file, &ways[0])).collect::<Vec<_>>(), hints);
    let settle = |(file, first): (&Found, Result<InputFile>)| {
        let other =
            |way: &ReadOptions| InputFile::open(file, way, hints).and_then(|file| checked(file, plan, options)).ok();
        first
            .and_then(|file| checked(file, plan, options))
            .or_else(|error| ways[1..].iter().find_map(other).ok_or(error))
    };
    files.iter().zip(first_tries).map(settle).collect()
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
