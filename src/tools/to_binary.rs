//! The conversion of NVIDIA's `parquet_to_binary.py`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use shardmill_base::error::{Error, Result};
use shardmill_base::stored;

use super::Access;
use super::convert::{Conversion, Written};
use crate::exec::job::messages::SplitOrder;
use crate::options::Options;
use crate::pipeline::{Pipeline, Plan};
use crate::sink::formats::dense::dlrm::data_path;
use crate::sink::{ShardCount, Sharding};
use crate::source::{Found, InputFile, natural_order, settle_schema};
use crate::steps::Tables;
use crate::store::Delivery;

const SPLITS: [&str; 3] = ["train", "test", "validation"];
/// The label, 13 continuous columns and 26 categories.
const COLUMNS: usize = 40;
const FIRST_CATEGORY: usize = 14;

/// Converts `source/{train,test,validation}/*.parquet` to DLRM's binary files. None is replaced until all three are whole.
///
/// A dry run opens and checks the inputs, and writes nothing.
pub fn parquet_to_binary(
    source: impl AsRef<Path>,
    destination: impl AsRef<Path>,
    options: &Options,
) -> Result<Written> {
    let started = Instant::now();
    let source = source.as_ref();
    let destination = destination.as_ref();
    let names: Vec<String> = (0..COLUMNS).map(|index| format!("_c{index}")).collect();
    let output = json!({
        "path": ".", "format": "dlrm", "columns": names,
        "labels": names[..1], "conts": names[1..FIRST_CATEGORY], "cats": names[FIRST_CATEGORY..],
    });
    let pipeline = Pipeline::parse(&json!({"inputs": {"all": "."}, "output": output}).to_string(), "")?;
    let conversions = SPLITS.iter().map(|split| prepare(&source.join(split), split, &pipeline, options));
    let conversions = conversions.collect::<Result<Vec<_>>>()?;
    let files_read = conversions.iter().map(|conversion| conversion.files.len() as u64).sum();
    if options.dry_run {
        return Ok(Written {
            files_read,
            rows_written: 0,
            files: Vec::new(),
            seconds: started.elapsed().as_secs_f64(),
        });
    }
    let mut delivery = Delivery::to(destination, options);
    let mut rows_written = 0;
    let mut staged = Vec::new();
    for (conversion, split) in conversions.iter().zip(SPLITS) {
        let staging = delivery.stage()?;
        let outcome = conversion.encode(&staging, options)?;
        let folder = source.join(split);
        let name = outcome.shard_names().next().ok_or_else(|| no_split(&folder, split, "its files have no row"))?;
        staged.push(staging.path(name));
        rows_written += outcome.rows_written;
    }
    let files = staged.iter().zip(SPLITS).map(|(file, split)| delivery.deliver(file, &data_path(split)));
    let files = files.collect::<Result<_>>()?;
    Ok(Written { files_read, rows_written, files, seconds: started.elapsed().as_secs_f64() })
}

fn no_split(folder: &Path, split: &str, why: &str) -> Error {
    let remedy = "`--src_dir` needs Parquet files in each of `train`, `test` and `validation`. For other splits, run a pipeline with `format: dlrm`";
    Error::input(format!("split `{split}` is missing: {why}")).with_remedy(remedy).in_file(folder.display())
}

fn prepare(folder: &Path, split: &str, pipeline: &Pipeline, options: &Options) -> Result<Conversion<'static>> {
    if !stored::is_folder(folder)? {
        return Err(no_split(folder, split, "there is no such folder"));
    }
    let mut names = stored::names_in(folder)?;
    names.retain(|name| name.ends_with(".parquet") && !name.starts_with('.'));
    names.sort_by(|a, b| natural_order(a, b));
    let found = names.iter().map(|name| Found::at(&folder.join(name))).collect::<Result<Vec<_>>>()?;
    let access = Access::new(&pipeline.registry, options).expecting(&pipeline.mentioned);
    let mut files = access.open(&found).into_iter().collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.rows() > 0);
    if files.is_empty() {
        return Err(no_split(folder, split, "it has no `*.parquet` file with a row"));
    }
    files.iter().try_for_each(|file| check_columns(file, &pipeline.mentioned))?;
    let schema = settle_schema(None, &files.iter().collect::<Vec<_>>(), &pipeline.mentioned);
    Ok(Conversion {
        plan: Arc::new(Plan::new(pipeline, schema, &Tables::new())?),
        fitted: None,
        files: files.into_iter().map(Arc::new).collect(),
        order: SplitOrder::alone(Sharding { seed: None, count: ShardCount::Exactly(1) }),
    })
}

fn check_columns(file: &InputFile, names: &BTreeSet<String>) -> Result<()> {
    let is_number = |name: &&String| {
        file.schema()
            .field_with_name(name)
            .is_ok_and(|field| crate::sink::formats::dense::record::suits(field.data_type()))
    };
    names.iter().find(|name| !is_number(name)).map_or(Ok(()), |name| {
        Err(file
            .found
            .bad(format!("it has no column of numbers named `{name}`, and `_c0` to `_c39` are needed"))
            .with_remedy("for other columns, run a pipeline with `format: dlrm`"))
    })
}
