//! A dataset as its readers see it. They take no lock and repair nothing.

pub(crate) mod entries;
pub(crate) mod history;
pub(crate) mod status;
pub(crate) mod tables;
pub(crate) mod tags;
pub(crate) mod verify;

use std::path::Path;

use arrow_schema::SchemaRef;
use shardmill_base::error::{Error, Result};
use shardmill_base::stored;

use crate::model::id_log::IdLog;
use crate::model::state::{State, StepVersion, Vocabulary};
use crate::pipeline::{Pipeline, Plan};
use crate::registry::Registry;
use crate::sink::metadata::manifest;
use crate::steps::{NamedStep, Tables};
use crate::store::{read_earlier, read_frames, read_latest, read_value};

/// What makes a folder an export.
pub(crate) const EXPORT_FILE: &str = "encoder.json";

/// The latest commit in a dataset's folder.
pub(crate) fn latest_state(dataset: &Path) -> Result<State> {
    let state = read_latest(dataset)?;
    check_state_is_current(dataset, state.as_ref())?;
    if let Some(state) = state {
        return Ok(state);
    }
    let problem = if stored::size(&dataset.join(EXPORT_FILE))?.is_some() {
        "this is an export, which has only the encoder of one version and no shards, so only `Encoder` opens it"
    } else {
        "nothing has been published here"
    };
    Err(Error::output(problem)
        .with_remedy("give the `output.path` of a pipeline that has been run")
        .in_file(dataset.display()))
}

pub(crate) fn id_log_of(dataset: &Path, vocabulary: &Vocabulary) -> Result<IdLog> {
    vocabulary.id_log.as_ref().map_or(Ok(IdLog::default()), |extent| read_value(read_frames(dataset, extent)?))
}

/// That of a version, or else of the manifest, whose shards are all in place.
pub(crate) fn state_at(dataset: &Path, version: Option<u64>) -> Result<State> {
    loop {
        let listed = manifest::version_in(dataset)?;
        let latest = latest_state(dataset)?;
        let wanted = version.or(listed).unwrap_or(latest.version);
        if wanted == latest.version {
            return Ok(latest);
        }
        let problem = match read_earlier(dataset, wanted)? {
            Some(state) => return Ok(state),
            // A writer has gone on meanwhile.
            None if version.is_none() && manifest::version_in(dataset)? != listed => continue,
            None if version.is_none() => return Ok(latest),
            None if wanted == 0 || wanted > latest.version => format!("there is no version {wanted}"),
            None => format!(
                "version {wanted} has expired and is no longer kept; a `tag`, a longer `output.retain` or an `export` keeps one"
            ),
        };
        return Err(Error::output(format!("{problem}. The latest is {}", latest.version)).in_file(dataset.display()));
    }
}

/// A pipeline as a commit or an export has stored it.
#[derive(Clone, Copy)]
pub(crate) struct StoredPipeline<'a> {
    /// The folder that it is stored in.
    pub place: &'a Path,
    pub text: &'a str,
    pub step_versions: &'a [StepVersion],
    /// The input columns.
    pub schema: &'a SchemaRef,
}

impl<'a> StoredPipeline<'a> {
    pub fn of(place: &'a Path, state: &'a State) -> Self {
        Self { place, text: &state.pipeline, step_versions: &state.step_versions, schema: &state.schema }
    }

    pub fn parse(self, registry: &Registry) -> Result<Pipeline> {
        let name = format!("the pipeline stored in {}", self.place.display());
        Pipeline::stored(self.text, self.step_versions, &name, registry)
    }

    /// Its steps, to be applied as they were, with their columns as plain Parquet would have them.
    pub fn compile(self, tables: &Tables, registry: &Registry) -> Result<(Pipeline, Plan)> {
        let mut pipeline = self.parse(registry)?;
        if let Some(NamedStep { name, step, version, .. }) =
            pipeline.steps.iter().find(|own| own.version.number != own.step.version())
        {
            let problem = format!(
                "it was made with version {} of the step `{name}`, and this program has version {}",
                version.number,
                step.version()
            );
            return Err(Error::usage(problem)
                .with_step(name)
                .with_remedy("use the program that made it, or run its pipeline again with this one")
                .in_file(self.place.display()));
        }
        pipeline.output.make_plain();
        let plan = Plan::new(&pipeline, self.schema.clone(), tables)?;
        Ok((pipeline, plan))
    }
}

/// Going on from a state that is older than what has been published would give ids out twice.
pub(crate) fn check_state_is_current(root: &Path, state: Option<&State>) -> Result<()> {
    let (Some(published), known) = (manifest::version_in(root)?, state.map_or(0, |state| state.version)) else {
        return Ok(());
    };
    // A writer may have published since the state was read.
    if published <= known || read_latest(root)?.is_some_and(|now| published <= now.version) {
        return Ok(());
    }
    let problem = if known == 0 { "is missing".to_owned() } else { format!("ends at version {known}") };
    Err(Error::output(format!("this state {problem}, though version {published} has been published"))
        .with_remedy(
            "restore it from a backup, or move the output folder away and run again. That ranks the ids afresh, \
             unless `vocabs` names the old `categories/` with `extend: true`",
        )
        .in_file(root.join("_state").display()))
}
