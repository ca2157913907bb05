//! Opens the files of a survey, and finds those that the first columns can be taken from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_schema::{FieldRef, Schema, SchemaRef};
use shardmill_base::error::{Error, Result};

use crate::engine::discover::discovery::{Discovery, Member};
use crate::engine::discover::error::CommitError;
use crate::exec::executor::Executor;
use crate::exec::opening::Opening;
use crate::options::Options;
use crate::pipeline::Pipeline;
use crate::source::{InputFile, Location, batch_bytes, settle_schema};

/// How many files that differ in their columns are tried as the one that fixes them.
const MOST_TRIED: usize = 32;

/// They are kept from one try at a commit to the next, since opening text means reading it all.
#[derive(Default)]
pub(crate) struct Opened {
    /// By input and place.
    files: BTreeMap<(usize, Location), Arc<InputFile>>,
    executor: Executor,
}

impl Opened {
    pub fn new(executor: Executor) -> Self {
        Self { files: BTreeMap::new(), executor }
    }

    pub fn clear(&mut self) {
        self.files.clear();
    }

    pub fn get(&self, member: &Member) -> Option<&Arc<InputFile>> {
        let found = member.found.as_ref()?;
        self.files.get(&(member.input, found.location.clone())).filter(|file| file.found.stamp == found.stamp)
    }

    /// Those that have the dataset's columns, and those of fitted splits first.
    pub fn of<'a>(&'a self, pipeline: &Pipeline, discovery: &'a Discovery) -> (Vec<&'a Member>, Vec<&'a InputFile>) {
        let has_rows = |member: &&Member| !pipeline.inputs[member.input].is_events();
        let mut members: Vec<&Member> = discovery.members.iter().filter(has_rows).collect();
        members.sort_by_key(|member| !pipeline.inputs[member.input].fit);
        members.into_iter().filter_map(|member| Some((member, self.get(member)?.as_ref()))).unzip()
    }

    pub fn of_input<'a>(&'a self, discovery: &'a Discovery, input: usize) -> Vec<&'a InputFile> {
        let members = discovery.members.iter().filter(|member| member.input == input);
        members.filter_map(|member| Some(self.get(member)?.as_ref())).collect()
    }

    fn first(&self, pipeline: &Pipeline) -> Option<&Arc<InputFile>> {
        self.files.iter().find(|((input, _), _)| !pipeline.inputs[*input].is_events()).map(|(_, file)| file)
    }

    pub fn open(
        &mut self,
        pipeline: &Pipeline,
        options: &Options,
        fixed: Option<&Schema>,
        as_first_released: bool,
        mut members: Vec<&Member>,
    ) -> Result<(), CommitError> {
        members.retain(|member| member.found.is_some() && self.get(member).is_none());
        members.sort_by_key(|member| !pipeline.inputs[member.input].fit);
        let mut names = pipeline.mentioned.clone();
        let mut failed = Vec::new();
        let (events, members): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|own| pipeline.inputs[own.input].is_events());
        let mut open_all = |all: &mut Self, members: &[&Member], names: &BTreeSet<String>| {
            let files = members.iter().filter_map(|member| Some((member.input, member.found.clone()?))).collect();
            let opening = Opening { files, names: names.clone(), as_first_released, batch_bytes: batch_bytes(options) };
            let opened = all.executor.open(&opening, pipeline, options);
            for ((input, found), opened) in opening.files.into_iter().zip(opened) {
                match opened {
                    Ok(file) => _ = all.files.insert((input, found.location), Arc::new(file)),
                    Err(error) => failed.push((input, found, error)),
                }
            }
        };
        // With no columns fixed yet, the first file says how the others' names are spelled.
        let (first, rest) =
            members.split_at(usize::from(fixed.is_none() && self.first(pipeline).is_none()).min(members.len()));
        for members in [first, rest].into_iter().filter(|members| !members.is_empty()) {
            let model = fixed.or(self.first(pipeline).map(|file| file.schema().as_ref()));
            names.extend(model.iter().flat_map(|schema| schema.fields()).map(|field| field.name().clone()));
            open_all(self, members, &names);
        }
        for members in events.chunk_by(|own, other| own.input == other.input) {
            open_all(self, members, &pipeline.inputs[members[0].input].event_columns.clone().unwrap_or_default());
        }
        if failed.is_empty() { Ok(()) } else { Err(CommitError::Files(failed)) }
    }
}

/// The plan for a dataset's first columns. If the files together do not suit the steps and some do, the others are bad.
pub(super) fn first_plan<T>(
    files: &[&InputFile],
    mentioned: &BTreeSet<String>,
    plan: impl Fn(SchemaRef) -> Result<T>,
) -> Result<T> {
    let schema = settle_schema(None, files, mentioned);
    if let Some(first) = files.first()
        && schema.fields().is_empty()
    {
        return Err(first.found.bad("it has no columns").with_remedy("move it out of the input"));
    }
    plan(schema.clone()).or_else(|error| {
        let mut unlike: Vec<&InputFile> = Vec::new();
        for &file in files.iter().filter(|file| file.rows() > 0) {
            if unlike.len() < MOST_TRIED && unlike.iter().all(|other| other.schema().fields() != file.schema().fields())
            {
                unlike.push(file);
            }
        }
        // A column with no value suits every step, which says nothing against the files that have values in it.
        let typed = |field: &FieldRef| match schema.fields().find(field.name()) {
            Some((_, joint)) if field.data_type().is_null() => joint.clone(),
            _ => field.clone(),
        };
        let alone = |file: &InputFile| {
            plan(Arc::new(Schema::new(
                settle_schema(None, &[file], mentioned).fields().iter().map(typed).collect::<Vec<_>>(),
            )))
        };
        unlike.retain(|file| alone(file).is_ok());
        let Some(first) = unlike.first() else { return Err(explained(error, files)) };
        plan(settle_schema(None, &unlike, mentioned)).or_else(|_| alone(first))
    })
}

/// Adds to an error of the plan what the files have to do with it.
pub(super) fn explained(error: Error, files: &[&InputFile]) -> Error {
    if error.input_name().is_some() { error } else { with_causes(error, files) }
}

/// The same, for the files that the error is known to be about.
pub(super) fn with_causes(error: Error, files: &[&InputFile]) -> Error {
    let Some(column) = error.column().map(str::to_owned) else { return error };
    if error.is_about_type() {
        for file in files {
            if let Some(why) = file.why_text(&column) {
                return error.with_note(format!("`{column}` is text because in {}, {why}", file.found.location));
            }
        }
    }
    let Some(first) = files.first() else { return error };
    let read_as = if first.facts().is_text() { format!(", read as {}", first.describe()) } else { String::new() };
    error.with_note(format!("The columns are those of {}{read_as}", first.found.location))
}
