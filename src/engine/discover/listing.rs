//! An input's files, or an error if their absence looks like a mistake.

use std::collections::BTreeSet;
use std::path::Path;

use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::remote::{Url, is_url};
use shardmill_base::secrets::bare_url;
use shardmill_base::wording::counted;

use super::discovery::Rules;
use crate::model::ledger::FileRecord;
use crate::model::state::State;
use crate::pipeline::{Input, OnMissing, stored_inputs};
use crate::source::{Found, Lister, Location, Sources, absence};

pub(super) fn list(
    lister: &Lister,
    sources: &Sources,
    input: &Input,
    records: &[&FileRecord],
    state: Option<&State>,
    rules: &Rules,
    warnings: &mut Vec<String>,
) -> Result<Vec<Found>> {
    let keeps = input.on_missing == OnMissing::Keep && !rules.drop_missing;
    let mut may_be_empty = if records.is_empty() { rules.patient } else { keeps };
    let name = &input.name;
    let mut found = Vec::new();
    let gone = |problem: String| Error::new(ErrorKind::Io, problem);
    for path in &input.paths {
        if lister.excludes(path) {
            return Err(input
                .origin
                .error(format!("the input `{path}` lies in the output folder"))
                .with_remedy("keep the two apart"));
        }
        let is_awaited = || {
            let roots = lister.roots_of(path);
            rules.patient && !records.iter().any(|record| roots.contains(&record.key.root))
        };
        let listed = sources
            .list(path, &input.reading, lister)
            .map_err(|error| if error.kind() == ErrorKind::Usage { input.origin.locate(error) } else { error })?;
        if lister.names_table(path) {
            // Its log shows that a table is empty, and not out of reach.
            may_be_empty |= !records.is_empty() && input.paths.len() == 1;
            if input.on_missing == OnMissing::Keep {
                warnings.push(format!(
                    "`on_missing: keep` does not apply to `{}`, a Delta table: rows that it deletes leave the dataset",
                    bare_url(path)
                ));
            }
        }
        match listed {
            Some(files) if !files.is_empty() => found.extend(files),
            _ if may_be_empty || is_awaited() => {}
            None if !has_been_emptied(path, state) => {
                let (problem, remedy) = absence(path);
                return Err(gone(format!("`{path}`, an input of `{name}`, {problem}"))
                    .with_file(path)
                    .with_remedy(remedy));
            }
            _ => warnings.push(format!("`{}`, an input of `{name}`, has no files", bare_url(path))),
        }
    }
    if let Some(marker) = &input.ready {
        found.retain(|file| file.key.path().rsplit('/').next() != Some(marker));
    }
    let passed_over = lister.take_warnings(&found);
    if found.is_empty() && !may_be_empty {
        let remedy = match records.len() {
            0 if input.paths.iter().all(|path| lister.names_table(path)) => {
                "the Delta table has no rows yet".to_owned()
            }
            0 => "check the path. Names that start with `_` or `.` are skipped".to_owned(),
            had => format!(
                "it had {}. Check that its disk is mounted or its bucket is the right one, or take the {} out of the pipeline",
                counted(had as u64, "file"),
                if input.is_events() { "step" } else { "split" }
            ),
        };
        let notes: String = passed_over.iter().map(|note| format!("\n  {note}")).collect();
        return Err(gone(format!("`{name}` has no files in `{}`", input.paths.join("`, `")))
            .with_remedy(format!("{remedy}{notes}")));
    }
    for warning in passed_over {
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    let known: BTreeSet<String> =
        if keeps { BTreeSet::new() } else { records.iter().map(|record| record.key.path()).collect() };
    let had_files = |folder: String| known.range(folder.clone()..).next().is_some_and(|path| path.starts_with(&folder));
    if let Some(link) = found.iter().find(|file| had_files(file.key.path() + "/") && file.is_broken_link()) {
        return Err(gone(format!("{}: this link to a folder of inputs leads nowhere", link.location))
            .with_remedy("check that its disk is mounted"));
    }
    // Paths that overlap name a file twice.
    if input.paths.len() > 1 {
        let mut seen = BTreeSet::new();
        found.retain(|file| seen.insert(real_place(&file.location)));
        check_keys_differ(&found)?;
    }
    Ok(found)
}

/// A prefix in a bucket ends with its last object. One that the last commit had too is thus empty, and not misspelt.
fn has_been_emptied(path: &str, state: Option<&State>) -> bool {
    if !is_url(path) || !Url::parse(path).is_ok_and(|url| !url.start().is_on_web()) {
        return false;
    }
    let earlier = state.map(|state| stored_inputs(&state.pipeline)).unwrap_or_default();
    earlier.iter().any(|input| input.paths.contains(&bare_url(path)))
}

/// The ledger could not tell two files with one key apart.
fn check_keys_differ(found: &[Found]) -> Result<()> {
    let mut keys = BTreeSet::new();
    let Some(twin) = found.iter().find(|file| !keys.insert((file.key.path(), &file.key.query))) else { return Ok(()) };
    Err(twin
        .bad("two paths of the input go by this name, since credentials, in a query or elsewhere, do not count")
        .with_remedy("keep one, or download them and name the copies"))
}

fn real_place(location: &Location) -> Location {
    let real = |path: &Path| Some(Path::new(".").join(path.parent()?).canonicalize().ok()?.join(path.file_name()?));
    location.as_local().and_then(real).map_or(location.clone(), Location::Local)
}
