//! `demo`: runs on a week of click logs, adds a day, and compares the ids.

use std::path::{Path, PathBuf};

use arrow_cast::display::array_value_to_string;
use serde::Serialize;
use shardmill_base::error::{Error, Result};

use super::clicks;
use crate::engine::run;
use crate::options::{Options, Summary};
use crate::pipeline::Pipeline;
use crate::sink::metadata::categories::unique_path;
use crate::source::{Found, InputFile, Wanted};

const DAYS: u64 = 7;
const ROWS_A_DAY: u64 = 50_000;
const COLUMNS: [&str; 2] = ["user", "item_recent_items"];

pub(crate) const PIPELINE: &str = "\
inputs:
  train: clicks/
steps:
  - derive: {clicked: \"event = 'click'\"}
  - history:
      key: user
      time: time
      features:
        clicks_7d: {stat: count, window: 7d, where: clicked}
        recent_items: {stat: list, of: item, last: 5, where: clicked}
  - normalize: {columns: price}
  - categorify: {columns: [user, [item, recent_items]]}
output:
  path: out
  columns: [user, item, price, clicks_7d, recent_items, clicked]
  labels: [clicked]
";

/// What [`demo`] did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Demo {
    /// The pipeline file that it wrote.
    pub pipeline: PathBuf,
    /// That pipeline's output folder.
    pub output: PathBuf,
    /// How many days the first run had. The second had one more.
    pub days: u64,
    /// The two runs.
    pub runs: [Summary; 2],
    /// The columns of ids.
    pub columns: Vec<DemoColumn>,
}

/// The ids of one column, before and after the demo's second run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DemoColumn {
    /// The column's name, or that of the vocabulary which several share.
    pub name: &'static str,
    /// How many values had an id before.
    pub ids_before: u64,
    /// How many have one after.
    pub ids_after: u64,
    /// How many of the earlier ids stand for another value now.
    pub moved: u64,
}

/// Makes some click logs in `folder`, runs a pipeline on them, adds a day, runs again, and compares the ids.
pub fn demo(folder: impl AsRef<Path>, options: &Options) -> Result<Demo> {
    let folder = folder.as_ref();
    let needed = ["pipeline.yaml", "clicks", "out"].map(|name| folder.join(name));
    if let Some(taken) = needed.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(Error::output("the demo would overwrite this")
            .with_remedy("remove it, or give the demo a new folder")
            .in_file(taken.display()));
    }
    let file = clicks::write_pipeline(folder, PIPELINE)?;
    let pipeline = Pipeline::load(&file)?;
    let output = pipeline.output_folder();
    let vocabularies = || COLUMNS.iter().map(|column| vocabulary(output, column)).collect::<Result<Vec<_>>>();

    (1..=DAYS).try_for_each(|day| clicks::write_day(folder, day, ROWS_A_DAY))?;
    let first = run(&pipeline, options)?;
    let before = vocabularies()?;
    clicks::write_day(folder, DAYS + 1, ROWS_A_DAY)?;
    let second = run(&pipeline, options)?;
    let after = vocabularies()?;

    let mut columns = Vec::new();
    for (name, (before, after)) in COLUMNS.into_iter().zip(before.iter().zip(&after)) {
        let moved = before.iter().enumerate().filter(|&(index, value)| after.get(index) != Some(value)).count();
        columns.push(DemoColumn {
            name,
            ids_before: before.len() as u64,
            ids_after: after.len() as u64,
            moved: moved as u64,
        });
    }
    Ok(Demo { output: output.to_owned(), pipeline: file, days: DAYS, runs: [first, second], columns })
}

/// A published vocabulary's values, in id order.
fn vocabulary(dataset: &Path, column: &str) -> Result<Vec<String>> {
    let file = InputFile::parquet(&Found::at(&dataset.join(unique_path(column)))?)?;
    let mut values = Vec::new();
    for batch in file.read_all(&[Wanted::plain(file.schema().fields()[0].clone())])? {
        let (rows, columns) = batch?;
        values.extend((0..rows).filter_map(|row| array_value_to_string(&columns[0], row).ok()));
    }
    Ok(values)
}
