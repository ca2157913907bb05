//! Applies a published encoding to other files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use super::assign::Assigner;
use super::attachments::Attachments;
use super::dataflow::Setup;
use super::job::{Job, Load, Reading, SplitOrder, Target};
use super::options::Options;
use super::orders;
use super::outcome::{Collector, Outcome};
use super::workers::Workers;
use crate::model::error::{Error, ErrorKind, IoContext, Result};
use crate::model::state::State;
use crate::model::text::quoted_list;
use crate::pipeline::{Pipeline, Plan};
use crate::sink::{ShardCount, Sharding};
use crate::source::{Found, Lister, ParquetFile, check_columns};
use crate::store::{Disk, Staging, read_latest};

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

/// The latest commit in a dataset's folder.
pub(super) fn published_state(dataset: &Path) -> Result<State> {
    let nothing =
        || Error::output("nothing has been published here; give the `output.path` of a pipeline that has been run");
    read_latest(dataset)?.ok_or_else(|| nothing().within(dataset.display()))
}

/// Encodes `inputs` (files, folders or globs) as the dataset in `dataset` is encoded, and writes their rows to
/// `destination` as Parquet, in order. The dataset is only read.
pub fn transform(
    dataset: impl AsRef<Path>,
    inputs: &[impl AsRef<str>],
    destination: impl AsRef<Path>,
    options: &Options,
) -> Result<Transformed> {
    let (started, dataset, destination) = (Instant::now(), dataset.as_ref(), destination.as_ref());
    let state = published_state(dataset)?;
    let pipeline = Pipeline::parse_named(
        &state.pipeline,
        &format!("the pipeline stored in {}", dataset.display()),
        Path::new(""),
    )?;
    let plan = Arc::new(Plan::new(&pipeline, state.schema.clone(), &Attachments::stored(dataset, &state)?.tables())?);
    check_destination(dataset, destination)?;
    let files = find(inputs, dataset, destination)?;

    let sharding = Sharding { seed: None, count: ShardCount::Automatic };
    let statistics = state.statistics.iter().map(|statistic| (statistic.in_use, Default::default())).collect();
    let job = Job {
        is_last: true,
        splits: vec![SplitOrder { name: String::new(), fit: false, sharding }],
        statistics,
        ..Job::default()
    };
    let mut assigner = Assigner::new(job, options.worker_count());
    for file in &files {
        let opened = ParquetFile::open(&file.path)?;
        check_file(&opened, &plan, options)?;
        assigner.scan(Reading::of(file, &opened), &opened);
    }

    let made: Vec<&Path> = destination.ancestors().take_while(|folder| !folder.exists()).collect();
    let write = || {
        std::fs::create_dir_all(destination).doing("create", destination)?;
        let scratch =
            tempfile::Builder::new().prefix(".shardmill-").tempdir_in(destination).doing("write to", destination)?;
        let staging = Staging::new(scratch.path().to_owned(), Arc::new(Disk));
        let outcome = encode(dataset, &state, &plan, assigner, &staging, options)?;
        files.iter().try_for_each(Found::check_unchanged)?;
        Ok((publish(&outcome, &plan, &staging, destination)?, outcome))
    };
    let (written, Outcome { rows_read, rows_written, .. }) =
        write().inspect_err(|_: &Error| _ = made.iter().try_for_each(std::fs::remove_dir))?;
    let seconds = started.elapsed().as_secs_f64();
    Ok(Transformed {
        version: state.version,
        files_read: files.len() as u64,
        rows_read,
        rows_written,
        files: written,
        seconds,
    })
}

fn check_destination(dataset: &Path, destination: &Path) -> Result<()> {
    let real = |path: &Path| Path::new(".").join(path).ancestors().find_map(|folder| folder.canonicalize().ok());
    if real(destination).zip(real(dataset)).is_some_and(|(destination, dataset)| destination.starts_with(dataset)) {
        return Err(Error::usage("it lies in the dataset, which `transform` does not change; choose another folder")
            .within(destination.display()));
    }
    let is_part = |name: &str| name.starts_with("part-") && name.ends_with(".parquet");
    match destination
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .find(|entry| is_part(&entry.file_name().to_string_lossy()))
    {
        Some(entry) => Err(Error::output("it would be mixed with the new files; remove it, or choose another folder")
            .within(entry.path().display())),
        None => Ok(()),
    }
}

fn find(inputs: &[impl AsRef<str>], dataset: &Path, destination: &Path) -> Result<Vec<Found>> {
    let (lister, mut files) = (Lister::new(Path::new(""), [dataset]), Vec::new());
    for input in inputs.iter().map(AsRef::as_ref) {
        let problem = match lister.list(input)? {
            None => "does not exist; check the path",
            Some(_) if lister.excludes(input) => "lies in the dataset, whose rows are encoded already; give raw files",
            Some(found) if found.is_empty() => "has no files; check the path",
            Some(found) => {
                files.extend(found);
                continue;
            }
        };
        return Err(Error::new(ErrorKind::Io, format!("`{input}` {problem}")));
    }
    match files.is_empty() {
        true => Err(Error::usage(format!("there is nothing to write to {}; name an input", destination.display()))),
        false => Ok(files),
    }
}

fn check_file(file: &ParquetFile, plan: &Plan, options: &Options) -> Result<()> {
    let (wanted, path) = (plan.wanted(None, true), file.path().display());
    if let Some(added) = check_columns(file, &plan.input, wanted.iter().map(|(_, wanted)| wanted))? {
        options.warn(format!("{path}: left out {added}, which the dataset does not have"));
    }
    let lacking: Vec<&String> = wanted
        .iter()
        .map(|(_, wanted)| wanted.field.name())
        .filter(|name| file.schema().index_of(name).is_err())
        .collect();
    if !lacking.is_empty() {
        options.warn(format!("{path}: wrote null for {}, which it does not have", quoted_list(&lacking)));
    }
    Ok(())
}

fn encode(
    dataset: &Path,
    state: &State,
    plan: &Arc<Plan>,
    mut assigner: Assigner,
    staging: &Staging,
    options: &Options,
) -> Result<Outcome> {
    let count = options.worker_count();
    let mut workers = Workers::start(Setup::new(plan.clone(), Some(state), Arc::new(Disk)), count)?;
    let mut collector = Collector::new(staging, options, assigner.rows());
    assigner.job.staging = staging.folder().to_owned();
    for job in [orders::restore(dataset, state, plan, Load::RestorePublished, count), assigner.job] {
        workers.execute(job, &options.stop, |report| collector.receive(report)).map_err(|failure| failure.error)?;
    }
    Ok(collector.outcome)
}

fn publish(outcome: &Outcome, plan: &Plan, staging: &Staging, destination: &Path) -> Result<Vec<PathBuf>> {
    let mut names: Vec<String> = outcome.written.keys().copied().map(Target::staged_name).collect();
    // With no rows, one empty file still gives the columns.
    if names.is_empty() {
        names.push("empty".to_owned());
        staging.write(&names[0], &plan.format().file_of(Vec::new())?)?;
    }
    let place = |(index, name): (usize, &String)| {
        let path = destination.join(format!("part-{index:05}.parquet"));
        std::fs::rename(staging.path(name), &path).doing("write", &path).map(|()| path)
    };
    names.iter().enumerate().map(place).collect()
}
