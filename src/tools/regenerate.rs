//! Rewrites a dataset with files and row groups of even size.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use shardmill_base::error::{Error, Result};
use shardmill_base::paths::lies_in;
use shardmill_base::remote::is_url;
use shardmill_base::stored;

use super::Access;
use super::convert::{Conversion, Converted, Written, check_destination};
use crate::exec::job::messages::SplitOrder;
use crate::options::Options;
use crate::pipeline::{Pipeline, Plan};
use crate::registry::Registry;
use crate::sink::formats::merlin;
use crate::sink::{ShardCount, Sharding};
use crate::source::formats::parquet::footer_of;
use crate::source::{InputFile, is_pandas_index, resolve, settle_schema};
use crate::steps::Tables;

/// How [`regenerate`] cuts and describes its files. Start from [`Regeneration::default`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Regeneration {
    /// The size of a file before compression. The default is 1 GiB.
    pub file_size: u64,
    /// The size of a row group before compression. The default is 128 MiB.
    pub part_size: u64,
    /// The columns to keep, in order. The default is all.
    pub columns: Option<Vec<String>>,
    /// The categorical columns, for `_metadata.json`.
    pub cats: Option<Vec<String>>,
    /// The continuous columns.
    pub conts: Option<Vec<String>>,
    /// The labels.
    pub labels: Option<Vec<String>>,
}

impl Default for Regeneration {
    fn default() -> Self {
        Self { file_size: 1 << 30, part_size: 128 << 20, columns: None, cats: None, conts: None, labels: None }
    }
}

/// Rewrites files, folders, globs or URLs in order, as Parquet files and row groups of even size.
///
/// A dry run opens and checks the inputs, and writes nothing.
pub fn regenerate(
    inputs: &[impl AsRef<str>],
    destination: impl AsRef<Path>,
    regeneration: &Regeneration,
    registry: &Registry,
    options: &Options,
) -> Result<Written> {
    let started = Instant::now();
    let destination = destination.as_ref();
    let &Regeneration { file_size, part_size, ref columns, ref cats, ref conts, ref labels } = regeneration;
    if file_size == 0 || part_size == 0 {
        return Err(Error::usage("the size of a file or a row group cannot be 0"));
    }
    let path_of = |input: &str| if is_url(input) { input.into() } else { resolve(Path::new(""), input) };
    if let Some(input) = inputs.iter().map(AsRef::as_ref).find(|input| lies_in(destination, &path_of(input))) {
        return Err(Error::usage(format!("it lies in the input `{input}`"))
            .with_remedy("choose a folder outside it")
            .in_file(destination.display()));
    }
    check_destination(destination, &merlin::NAMES)?;
    let output = json!({"path": ".", "columns": columns, "cats": cats, "conts": conts, "labels": labels});
    let pipeline = Pipeline::parse_named(
        &json!({"inputs": {"all": "."}, "output": output}).to_string(),
        "the options",
        Path::new(""),
        registry,
    )?;

    let access = Access::new(registry, options).expecting(&pipeline.mentioned);
    let found = access.find(inputs)?;
    if let Some(document) = found.iter().find(|file| file.is_document() && found.len() > 1) {
        return Err(document
            .bad("this seems to be no data")
            .with_remedy("move it away, or name the files with a glob"));
    }
    let files = access.open(&found).into_iter().collect::<Result<Vec<_>>>()?;
    files.iter().flat_map(InputFile::warnings).for_each(|warning| options.warn(warning));
    // No column of any file is left behind in silence.
    let names = files.iter().flat_map(|file| file.schema().fields()).map(|field| field.name().clone());
    let (indexes, mut names): (BTreeSet<_>, BTreeSet<_>) = names.partition(|name| is_pandas_index(name));
    names.extend(pipeline.mentioned.clone());
    for index in indexes.difference(&names) {
        options.warn(format!("left out `{index}`, the unnamed index of pandas; to keep it, list it in `--columns`"));
    }
    let schema = settle_schema(None, &files.iter().collect::<Vec<_>>(), &names);
    if schema.fields().is_empty() {
        return Err(found[0].bad("it has no columns").with_remedy("name files that have"));
    }
    let plan = Arc::new(Plan::new(&pipeline, schema, &Tables::new())?);
    let files_read = found.len() as u64;
    if options.dry_run {
        return Ok(Written {
            files_read,
            rows_written: 0,
            files: Vec::new(),
            seconds: started.elapsed().as_secs_f64(),
        });
    }

    let order = SplitOrder {
        part_size: Some(part_size),
        ..SplitOrder::alone(Sharding { seed: None, count: ShardCount::BytesEach(file_size) })
    };
    let conversion =
        Conversion { plan: plan.clone(), fitted: None, files: files.into_iter().map(Arc::new).collect(), order };
    let Converted { files, rows_written, .. } = conversion.write(destination, options)?;
    let named =
        |path: &PathBuf| Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), footer_of(path)?));
    let footers = files.iter().map(named).collect::<Result<Vec<_>>>()?;
    for (name, bytes) in
        merlin::NAMES.into_iter().zip(merlin::files(&footers, &footers[0].1, &plan.sinks.spec.columns, None)?)
    {
        stored::write(&destination.join(name), bytes)?;
    }
    Ok(Written { files_read, rows_written, files, seconds: started.elapsed().as_secs_f64() })
}
