//! An input's files, or an error if their absence looks like a mistake.

use std::collections::BTreeSet;
use std::path::Path;

use super::Rules;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::ledger::FileRecord;
use crate::model::text::counted;
use crate::pipeline::{Input, OnMissing};
use crate::source::{Found, Lister, Location};

pub(super) fn list(lister: &Lister, input: &Input, records: &[&FileRecord], rules: &Rules) -> Result<Vec<Found>> {
    let keeps = input.on_missing == OnMissing::Keep && !rules.drop_missing;
    let (may_be_empty, name) = (if records.is_empty() { rules.patient } else { keeps }, &input.name);
    let (mut found, gone) = (Vec::new(), |problem: String| Error::new(ErrorKind::Io, problem));
    for path in &input.paths {
        if lister.excludes(path) {
            return Err(input
                .origin
                .error(format!("the input `{path}` lies in the output folder; keep the two apart")));
        }
        let is_awaited = || {
            let roots = lister.roots_of(path);
            rules.patient && !records.iter().any(|record| roots.contains(&record.key.root))
        };
        match lister
            .list(path)
            .map_err(|error| if error.kind() == ErrorKind::Usage { input.origin.error(error) } else { error })?
        {
            Some(files) => found.extend(files),
            None if may_be_empty || is_awaited() => {}
            None => {
                return Err(gone(format!(
                    "`{path}`, an input of `{name}`, does not exist; check the path, and that its disk is mounted"
                )));
            }
        }
    }
    if found.is_empty() && !may_be_empty {
        let remedy = match records.len() {
            0 => "check the path. Names that start with `_` or `.` are skipped".to_owned(),
            had => format!(
                "it had {}. Check that its disk is mounted, or take the split out of the pipeline",
                counted(had as u64, "file")
            ),
        };
        return Err(gone(format!("`{name}` has no files in `{}`; {remedy}", input.paths.join("`, `"))));
    }
    let known: BTreeSet<String> = records.iter().filter(|_| !keeps).map(|record| record.key.path()).collect();
    let had_files = |folder: String| known.range(folder.clone()..).next().is_some_and(|path| path.starts_with(&folder));
    if let Some(link) = found.iter().find(|file| had_files(file.key.path() + "/") && file.is_broken_link()) {
        return Err(gone(format!(
            "{}: this link to a folder of inputs leads nowhere; check that its disk is mounted",
            link.location
        )));
    }
    // Paths that overlap name a file twice.
    if input.paths.len() > 1 {
        let mut seen = BTreeSet::new();
        found.retain(|file| seen.insert(real_place(&file.location)));
    }
    Ok(found)
}

fn real_place(location: &Location) -> Location {
    let real = |path: &Path| Some(Path::new(".").join(path.parent()?).canonicalize().ok()?.join(path.file_name()?));
    location.as_local().and_then(real).map_or(location.clone(), Location::Local)
}
