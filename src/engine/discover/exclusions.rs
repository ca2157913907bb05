//! The values that the inputs' `exclude` lists, today and ever before.
//!
//! A dataset keeps a hash of each, so a value stays out even when its list is deleted, which holds personal data too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::ArrayRef;
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::file::Stamp;
use shardmill_base::remote::is_url;
use shardmill_base::secrets::bare_url;
use shardmill_base::signature::signature;

use super::compare::lister;
use super::quarantine::Quarantine;
use crate::model::ledger::Extent;
use crate::model::schema::plain_field;
use crate::model::state::State;
use crate::model::value_hashes::{ValueHashes, due_key};
use crate::options::Options;
use crate::pipeline::{Exclude, Pipeline};
use crate::source::{Found, Hints, ReadOptions, Wanted, absence};
use crate::store::{read_frames, read_value};

/// One for each of the pipeline's `excludes`.
#[derive(Clone, Default)]
pub(crate) struct Exclusions {
    pub lists: Vec<Exclusion>,
    /// Some rows leave, or may come back because an `exclude` has been taken out of the pipeline.
    pub have_changed: bool,
}

#[derive(Clone)]
pub(crate) struct Exclusion {
    /// Under which a commit stores it.
    pub key: String,
    pub column: String,
    pub all: Arc<ValueHashes>,
    pub digest: String,
    /// What the last commit did not exclude yet.
    pub new: Option<Arc<NewValues>>,
    /// Where that commit has the others.
    pub stored: Option<Extent>,
    stamps: Vec<Stamp>,
}

pub(crate) struct NewValues {
    pub exact: ValueHashes,
    /// For the texts that steps such as `lower` and `trim` have made of them.
    pub folded: ValueHashes,
}

impl Exclusions {
    /// Reads the lists that are not as they were in `self`.
    pub fn refreshed(
        &self,
        pipeline: &Pipeline,
        state: Option<&State>,
        quarantine: &Quarantine,
        options: &Options,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let none = BTreeMap::new();
        let stored = state.map_or(&none, |state| &state.exclusions);
        let mut lists = Vec::new();
        for (place, exclude) in pipeline.excludes().enumerate() {
            let key = format!("{}/{}", pipeline.inputs[exclude.input].name, exclude.column);
            let due = stored.get(&due_key(&key));
            let stored = stored.get(&key).cloned();
            let mut files = list(pipeline, exclude, stored.is_some() || due.is_some(), options, warnings)?;
            // Half a line would be another value, and would stay excluded for good.
            let is_whole =
                |file: &Found| pipeline.registry.sources.detects_partial_files(file, &ReadOptions::default());
            let known = self.lists.get(place);
            let is_known = |file: &Found| known.is_some_and(|known| known.stamps.contains(&file.stamp));
            files.retain(|file| is_known(file) || is_whole(file) || !quarantine.may_grow(file));
            let stamps: Vec<Stamp> = files.iter().map(|file| file.stamp.clone()).collect();
            lists.push(match known.filter(|known| known.stamps == stamps && known.stored == stored) {
                Some(known) => known.clone(),
                None => {
                    let read = |extent| read_value(read_frames(&pipeline.output.folder, extent)?);
                    let before: ValueHashes = stored.as_ref().map(read).transpose()?.unwrap_or_default();
                    let due: ValueHashes = due.map(read).transpose()?.unwrap_or_default();
                    let (all, new) = with_listed(&before, &due, pipeline, exclude, &files, options)?;
                    let digest = signature(all.iter().map(u128::to_le_bytes));
                    Exclusion { key, column: exclude.column.clone(), all: Arc::new(all), digest, new, stored, stamps }
                }
            });
        }
        let is_dropped = |key: &String| lists.iter().all(|own: &Exclusion| own.key != *key);
        let have_changed = lists.iter().any(|own| own.new.is_some()) || stored.keys().any(is_dropped);
        Ok(Self { lists, have_changed })
    }

    /// Whether some value is excluded for the first time.
    pub fn erase(&self) -> bool {
        self.lists.iter().any(|own| own.new.is_some())
    }
}

/// A path that leads nowhere may be misspelt, unless it has given values before. A bucket has no empty folders.
fn list(
    pipeline: &Pipeline,
    exclude: &Exclude,
    has_values: bool,
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<Vec<Found>> {
    let lister = lister(pipeline, &options.stop);
    let mut files = Vec::new();
    for path in &exclude.paths {
        let (problem, remedy) = absence(path);
        let problem = format!("`{}`, the list of `exclude`, {problem}", bare_url(path));
        match lister.list(path)? {
            Some(own) => files.extend(own),
            None if has_values => {}
            None if is_url(path) => warnings.push(problem),
            None => {
                let error = Error::new(ErrorKind::Io, problem).with_file(path);
                return Err(error.with_remedy(format!("{remedy}. It may be an empty folder")));
            }
        }
    }
    warnings.extend(lister.take_warnings(&files));
    Ok(files)
}

/// Also returns those that are new, if any is. `due` are those that a rollback has brought back.
fn with_listed(
    before: &ValueHashes,
    due: &ValueHashes,
    pipeline: &Pipeline,
    exclude: &Exclude,
    files: &[Found],
    options: &Options,
) -> Result<(ValueHashes, Option<Arc<NewValues>>)> {
    let mut exact: Vec<u128> = due.iter().filter(|&hash| !before.has(hash)).collect();
    let mut folded = Vec::new();
    for file in files {
        for values in values_in(file, &exclude.column, pipeline, options)? {
            let is_new = arrow_array::BooleanArray::from(!&before.find(&values)?);
            let new = arrow_select::filter::filter(&values, &is_new).map_err(Error::internal)?;
            exact.extend(ValueHashes::listed(&values)?.iter().filter(|&hash| !before.has(hash)));
            folded.extend(ValueHashes::folded(&new)?.iter());
        }
        file.check_unchanged()?;
    }
    let all = before.iter().chain(exact.iter().copied()).collect();
    let new = NewValues { exact: exact.into_iter().collect(), folded: folded.into_iter().collect() };
    Ok((all, (!new.exact.is_empty()).then(|| Arc::new(new))))
}

/// Each file keeps its own type, and a text file gives text, so that no digit is lost on the way.
fn values_in(found: &Found, column: &str, pipeline: &Pipeline, options: &Options) -> Result<Vec<ArrayRef>> {
    let reading = ReadOptions { text_columns: vec![column.to_owned()], ..ReadOptions::default() };
    let names = BTreeSet::from([column.to_owned()]);
    let file = pipeline.registry.sources.open(found, &reading, Hints::new(options, &names))?;
    let field = file.column_index(column).map(|index| plain_field(file.schema().field(index)));
    let Some(field) = field.filter(|field| !field.data_type().is_nested()) else {
        if file.rows() == 0 && file.own_columns() == 0 {
            return Ok(Vec::new());
        }
        let error = found.bad(format!("this list of `exclude` has no column `{column}` of single values"));
        return Err(error
            .with_column(column)
            .with_remedy(format!("give it one, in a text file with the header `{column}`")));
    };
    let wanted = [Wanted::plain(Arc::new(field))];
    file.read_all(&wanted)?.map(|batch| Ok(batch?.1.remove(0))).collect()
}
