//! Compares the files that are there with the ledger.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::aside::Aside;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::ledger::{FileKey, FileRecord, Stamp};
use crate::model::state::State;
use crate::model::text::counted;
use crate::pipeline::{Input, OnMissing, Pipeline};
use crate::source::{Found, Lister, digest, natural_order};

/// A file that belongs to the dataset.
pub(super) struct Member {
    pub input: usize,
    pub key: FileKey,
    /// `None` if what was counted cannot be read now: it has gone and is kept, or its replacement is bad or not ready.
    pub found: Option<Found>,
    /// `None` if it has not been counted.
    pub record: Option<FileRecord>,
}

#[derive(Default)]
pub(super) struct Survey {
    /// By input, in natural order.
    pub members: Vec<Member>,
    pub removed: Vec<FileRecord>,
    /// A file was touched or moved, but has the same content.
    pub restamped: bool,
}

pub(super) struct Rules<'a> {
    /// An input that has never had a file is waited for.
    pub patient: bool,
    pub drop_missing: bool,
    pub aside: &'a Aside,
}

/// What is there under one name, and what was.
struct Pair {
    key: FileKey,
    found: Option<Found>,
    record: Option<FileRecord>,
    /// It stays as it was last committed.
    frozen: bool,
}

pub(super) fn lister(pipeline: &Pipeline) -> Lister<'_> {
    Lister::new(&pipeline.folder, [pipeline.output.folder.as_path()].into_iter().chain(pipeline.file.as_deref()))
}

pub(super) fn survey(pipeline: &Pipeline, known: &[FileRecord], rules: &Rules) -> Result<Survey> {
    let (lister, mut survey) = (lister(pipeline), Survey::default());
    let has_input = |record: &&FileRecord| pipeline.inputs.iter().any(|input| input.name == record.input);
    survey.removed.extend(known.iter().filter(|record| !has_input(record)).cloned());
    for (index, input) in pipeline.inputs.iter().enumerate() {
        let records: Vec<&FileRecord> = known.iter().filter(|record| record.input == input.name).collect();
        let roots: Vec<String> = input.paths.iter().map(|path| lister.root_of(path)).collect();
        let mut pairs = pair_up(list(&lister, input, &records, rules)?, &records, &roots);
        pairs.retain_mut(|pair| {
            pair.frozen = match &pair.found {
                Some(found) => rules.aside.holds(found) || !is_ready(pipeline, input, &pair.key, Some(&found.stamp)),
                None if rules.drop_missing => false,
                None => input.on_missing == OnMissing::Keep || !is_ready(pipeline, input, &pair.key, None),
            };
            let stays = if pair.frozen { pair.record.is_some() } else { pair.found.is_some() };
            survey.removed.extend(pair.record.take_if(|_| !stays));
            stays
        });
        let paths: Vec<String> = pairs.iter().map(|pair| pair.key.path()).collect();
        let inside = input.window.as_ref().map_or(Ok(vec![true; pairs.len()]), |window| window.select(&paths))?;
        for (pair, inside) in pairs.into_iter().zip(inside) {
            if inside { survey.admit(index, pair, rules.drop_missing)? } else { survey.removed.extend(pair.record) }
        }
    }
    Ok(survey)
}

impl Survey {
    /// The files of a commit of this pipeline, with no look at the disk.
    pub fn unchanged(pipeline: &Pipeline, state: &State) -> Self {
        let member = |record: &FileRecord| {
            let input = pipeline.inputs.iter().position(|input| input.name == record.input)?;
            Some(Member { input, key: record.key.clone(), found: None, record: Some(record.clone()) })
        };
        Self { members: state.files.iter().filter_map(member).collect(), ..Self::default() }
    }

    fn admit(
        &mut self,
        input: usize,
        Pair { key, mut found, mut record, frozen }: Pair,
        drop_missing: bool,
    ) -> Result<()> {
        if let (Some(now), Some(old)) = (&found, &mut record)
            && (now.stamp != old.stamp || now.key != old.key)
        {
            if frozen {
                found = None;
                if drop_missing {
                    self.removed.extend(record);
                    return Ok(());
                }
            } else if now.stamp.bytes == old.stamp.bytes && digest(&now.path)? == old.digest {
                now.check_unchanged()?;
                (old.stamp, old.key, self.restamped) = (now.stamp.clone(), now.key.clone(), true);
            } else {
                self.removed.extend(record.take());
            }
        }
        self.members.push(Member { input, key, found, record });
        Ok(())
    }
}

fn list(lister: &Lister, input: &Input, records: &[&FileRecord], rules: &Rules) -> Result<Vec<Found>> {
    let keeps = input.on_missing == OnMissing::Keep && !rules.drop_missing;
    let (may_be_empty, split) = (if records.is_empty() { rules.patient } else { keeps }, &input.name);
    let mut found = Vec::new();
    for path in &input.paths {
        if lister.excludes(path) {
            return Err(input
                .origin
                .error(format!("the input `{path}` lies in the output folder; keep the two apart")));
        }
        let is_awaited = || rules.patient && !records.iter().any(|record| record.key.root == lister.root_of(path));
        match lister
            .list(path)
            .map_err(|error| if error.kind() == ErrorKind::Usage { input.origin.error(error) } else { error })?
        {
            Some(files) => found.extend(files),
            None if may_be_empty || is_awaited() => {}
            None => {
                let problem = format!(
                    "`{path}`, an input of `{split}`, does not exist; check the path, and that its disk is mounted"
                );
                return Err(Error::new(ErrorKind::Io, problem));
            }
        }
    }
    if found.is_empty() && !may_be_empty {
        let paths = input.paths.join("`, `");
        let remedy = match records.len() {
            0 => "check the path. Names that start with `_` or `.` are skipped".to_owned(),
            had => format!(
                "it had {}. Check that its disk is mounted, or take the split out of the pipeline",
                counted(had as u64, "file")
            ),
        };
        return Err(Error::new(ErrorKind::Io, format!("`{split}` has no files in `{paths}`; {remedy}")));
    }
    // Paths that overlap name a file twice.
    if input.paths.len() > 1 {
        let mut seen = HashSet::new();
        found.retain(|file| seen.insert(real_place(&file.path)));
    }
    Ok(found)
}

fn real_place(path: &Path) -> std::path::PathBuf {
    let folder = path.parent().and_then(|folder| Path::new(".").join(folder).canonicalize().ok());
    folder.zip(path.file_name()).map_or(path.to_owned(), |(folder, name)| folder.join(name))
}

/// A file is known by its path. If the pipeline no longer names the folder that it was in, the input has moved, and the
/// path within the folder is enough.
fn pair_up(found: Vec<Found>, records: &[&FileRecord], roots: &[String]) -> Vec<Pair> {
    let mut unmatched: BTreeMap<String, &FileRecord> =
        records.iter().map(|&record| (record.key.path(), record)).collect();
    let pair = |found: Found| Pair {
        record: unmatched.remove(&found.key.path()).cloned(),
        key: found.key.clone(),
        found: Some(found),
        frozen: false,
    };
    let mut pairs: Vec<Pair> = found.into_iter().map(pair).collect();
    let moved = unmatched.iter().filter(|(_, record)| !roots.contains(&record.key.root));
    let mut moved: BTreeMap<&str, String> =
        moved.map(|(path, &record)| (record.key.name.as_str(), path.clone())).collect();
    for pair in pairs.iter_mut().filter(|pair| pair.record.is_none()) {
        pair.record = moved.remove(pair.key.name.as_str()).and_then(|path| unmatched.remove(&path)).cloned();
    }
    pairs.extend(unmatched.into_values().map(|record| Pair {
        key: record.key.clone(),
        found: None,
        record: Some(record.clone()),
        frozen: false,
    }));
    let mut keyed: Vec<(String, Pair)> = pairs.into_iter().map(|pair| (pair.key.path(), pair)).collect();
    keyed.sort_by(|a, b| natural_order(&a.0, &b.0));
    keyed.into_iter().map(|(_, pair)| pair).collect()
}

/// A marker in the file's own folder counts. So does one further up that is not older than the file, which is how Spark
/// marks a partitioned write. A folder that has gone altogether is not waited for.
fn is_ready(pipeline: &Pipeline, input: &Input, key: &FileKey, stamp: Option<&Stamp>) -> bool {
    let Some(marker) = &input.ready else { return true };
    let path = crate::source::resolve(&pipeline.folder, &key.path());
    let mut folders =
        path.ancestors().skip(1).take(key.name.split('/').count()).map(|folder| Path::new(".").join(folder));
    let covers = |folder: std::path::PathBuf| {
        folder
            .join(marker)
            .metadata()
            .is_ok_and(|marker| stamp.is_none_or(|stamp| Stamp::of(&marker).modified >= stamp.modified))
    };
    folders.next().is_some_and(|own| own.join(marker).exists() || !own.exists()) || folders.any(covers)
}
