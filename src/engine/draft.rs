//! Decides what the next commit does, before any row is read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::attachments::Attachments;
use super::fitted::check_published_stay;
use super::options::{Options, Rewrite};
use super::survey::{Member, Survey};
use crate::model::error::Error;
use crate::model::ledger::FileId;

use crate::model::state::State;
use crate::model::text::counted;
use crate::pipeline::{Pipeline, Plan};
use crate::source::{Found, ParquetFile, check_columns, settle_schema};

/// Why a commit cannot go ahead as drafted.
pub(super) enum Setback {
    /// These files, each with its input's index, are in the way.
    Files(Vec<(usize, Found, Error)>),
    Other(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// A file to read.
pub(super) struct Read {
    pub member: usize,
    pub found: Found,
    pub opened: ParquetFile,
    pub counted: bool,
    pub written: bool,
}

pub(super) struct Draft {
    pub survey: Survey,
    pub plan: Arc<Plan>,
    pub attachments: Attachments,
    pub asked: Option<Rewrite>,
    /// Counts start from nothing, and every file is read.
    pub recount: bool,
    /// Shards are written at all, and all of them are.
    pub writes: bool,
    pub rewrite: bool,
    pub reads: Vec<Read>,
    /// The files whose rows leave the shards.
    pub leaving: BTreeSet<FileId>,
    pub warnings: Vec<String>,
}

pub(super) struct Drafter<'a> {
    pub pipeline: &'a Pipeline,
    pub options: &'a Options,
    pub state: Option<&'a State>,
    /// The last one made, which usually still holds, and what went into it.
    pub plan: Option<(Arc<Plan>, Attachments)>,
    pub writes: bool,
}

impl Drafter<'_> {
    /// `None` if there is nothing to start a dataset from.
    pub fn draft(self, survey: Survey) -> Result<Option<Draft>, Setback> {
        let Self { pipeline, state, writes, .. } = self;
        let asked = self.options.rewrite.filter(|_| writes);
        let kept = state.filter(|_| asked != Some(Rewrite::Rebuild));
        // Rows that are written before the first fitted file would be out of vocabulary for good.
        if state.is_none() && !survey.members.iter().any(|member| pipeline.inputs[member.input].fit) {
            return Ok(None);
        }
        let mut opened = BTreeMap::new();
        let edited = kept.is_none_or(|state| state.pipeline != pipeline.text);
        open(&survey, &mut opened, |member| edited || member.record.is_none())?;
        let (plan, attachments) = self.plan_for(&survey, &opened, kept, edited)?;
        kept.iter().try_for_each(|state| check_published_stay(state, &plan))?;

        let recount = asked.is_some() || state.is_none_or(|state| state.counted_as != plan.counted_as);
        let written_as = state.and_then(|state| state.written_as.as_ref());
        let rewrite = writes && (recount || written_as.is_some_and(|written_as| *written_as != plan.written_as));
        let in_shards = state.filter(|_| !rewrite).map(State::written_files).unwrap_or_default();
        let is_counted = |member: &Member| recount || member.record.is_none();
        let is_written =
            |member: &Member| writes && (rewrite || !member.record.as_ref().is_some_and(|record| record.written));
        let is_needed = |member: &Member| is_counted(member) || is_written(member);
        refuse_unreadable(&survey, is_needed)?;
        open(&survey, &mut opened, is_needed)?;

        let mut reads = Vec::new();
        for (index, member) in survey.members.iter().enumerate().filter(|(_, member)| is_needed(member)) {
            let (counted, written) = (is_counted(member), is_written(member));
            reads.extend(member.found.clone().zip(opened.remove(&index)).map(|(found, opened)| Read {
                member: index,
                found,
                opened,
                counted,
                written,
            }));
        }
        let warnings = check_files(&survey, &plan, &reads)?.into_iter().chain(attachments.warnings()).collect();
        let staying: BTreeSet<FileId> =
            survey.members.iter().filter_map(|member| Some(member.record.as_ref()?.id)).collect();
        let leaving = if writes { &in_shards - &staying } else { BTreeSet::new() };
        Ok(Some(Draft { survey, plan, attachments, asked, recount, writes, rewrite, reads, leaving, warnings }))
    }

    fn plan_for(
        &self,
        survey: &Survey,
        opened: &BTreeMap<usize, ParquetFile>,
        kept: Option<&State>,
        edited: bool,
    ) -> Result<(Arc<Plan>, Attachments), Error> {
        let mut files: Vec<(&usize, &ParquetFile)> = opened.iter().collect();
        files.sort_by_key(|&(&member, _)| !self.pipeline.inputs[survey.members[member].input].fit);
        let files: Vec<&ParquetFile> = files.into_iter().map(|(_, file)| file).collect();
        let fixed = kept.or(self.state.filter(|_| files.is_empty())).map(|state| state.schema.as_ref());
        let schema =
            settle_schema(fixed, &files, if edited { &self.pipeline.mentioned } else { const { &BTreeSet::new() } });
        if let Some(first) = files.first().filter(|_| schema.fields().is_empty()) {
            return Err(Error::input("it has no columns; move it out of the input").within(first.path().display()));
        }
        let known = self.plan.as_ref().map(|(_, attachments)| attachments.clone()).unwrap_or_default();
        let attachments = known.refreshed(self.pipeline, self.state)?;
        match self.plan.clone().filter(|(plan, _)| plan.input == schema && attachments.holds_the_same(&known)) {
            Some((plan, _)) => Ok((plan, attachments)),
            None => Ok((Arc::new(Plan::new(self.pipeline, schema, &attachments.tables())?), attachments)),
        }
    }
}

fn open(
    survey: &Survey,
    opened: &mut BTreeMap<usize, ParquetFile>,
    wanted: impl Fn(&Member) -> bool,
) -> Result<(), Setback> {
    let mut failed = Vec::new();
    for (index, member) in survey.members.iter().enumerate().filter(|(_, member)| wanted(member)) {
        let Some(found) = member.found.as_ref().filter(|_| !opened.contains_key(&index)) else { continue };
        match ParquetFile::open(&found.path) {
            Ok(file) => _ = opened.insert(index, file),
            Err(error) => failed.push((member.input, found.clone(), error)),
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(Setback::Files(failed)) }
}

/// Returns a warning for each set of columns that files add.
fn check_files(survey: &Survey, plan: &Plan, reads: &[Read]) -> Result<Vec<String>, Setback> {
    let (mut failed, mut added) = (Vec::new(), BTreeMap::<String, Vec<&Found>>::new());
    let required: Vec<_> = (0..plan.selections.len()).map(|input| plan.wanted(Some(input), false)).collect();
    for read in reads {
        match check_columns(
            &read.opened,
            &plan.input,
            required[survey.members[read.member].input].iter().map(|(_, wanted)| wanted),
        ) {
            Ok(columns) => columns.into_iter().for_each(|columns| added.entry(columns).or_default().push(&read.found)),
            Err(error) => failed.push((survey.members[read.member].input, read.found.clone(), error)),
        }
    }
    let warning = |(columns, files): (String, Vec<&Found>)| {
        let others = if files.len() > 1 {
            format!(" and {}", counted(files.len() as u64 - 1, "other file"))
        } else {
            String::new()
        };
        let place = files[0].path.display();
        format!(
            "{place}{others}: left out {columns}, which the dataset does not have; to take a column in, name it in `output.columns`"
        )
    };
    if failed.is_empty() { Ok(added.into_iter().map(warning).collect()) } else { Err(Setback::Files(failed)) }
}

fn refuse_unreadable(survey: &Survey, is_needed: impl Fn(&Member) -> bool) -> Result<(), Error> {
    let mut lost = survey.members.iter().filter(|member| member.found.is_none() && is_needed(member));
    let Some(first) = lost.next() else { return Ok(()) };
    let others = Some(lost.count() as u64)
        .filter(|&more| more > 0)
        .map(|more| format!(" (and {})", counted(more, "other file")));
    Err(Error::output(format!(
        "{}{} has to be read again, but is missing or no longer as it was, so its rows would be lost; put it back, or pass \
         `--drop-missing` to take them out",
        first.key.path(),
        others.unwrap_or_default()
    )))
}

impl Draft {
    /// Files that `fit` counted are added once more, by the run that writes them.
    pub fn files_added(&self) -> u64 {
        let is_new = |read: &&Read| {
            self.survey.members[read.member].record.as_ref().is_none_or(|record| read.written && !record.written)
        };
        self.reads.iter().filter(is_new).count() as u64
    }

    pub fn keeps_ids(&self) -> bool {
        self.asked != Some(Rewrite::Rebuild)
    }

    pub fn keeps_fitted_values(&self) -> bool {
        matches!(self.asked, None | Some(Rewrite::Reshuffle))
    }

    /// Whether the commit makes a new version.
    pub fn changes_data(&self) -> bool {
        self.recount
            || self.rewrite
            || !self.reads.is_empty()
            || !self.leaving.is_empty()
            || !self.survey.removed.is_empty()
    }

    pub fn changes_counts(&self, pipeline: &Pipeline) -> bool {
        let adds =
            self.reads.iter().any(|read| read.counted && pipeline.inputs[self.survey.members[read.member].input].fit);
        self.recount || adds || self.survey.removed.iter().any(|record| !record.tallies.is_empty())
    }

    /// What a dry run prints.
    pub fn describe(&self, is_first: bool) -> Vec<String> {
        let mut lines: Vec<String> =
            self.survey.removed.iter().map(|record| format!("remove {}", record.key.path())).collect();
        for read in &self.reads {
            let member = &self.survey.members[read.member];
            let verb = if member.record.is_none() {
                "add"
            } else if read.counted {
                "read again"
            } else {
                "write"
            };
            lines.push(format!("{verb} {} ({})", member.key.path(), counted(read.opened.rows(), "row")));
        }
        lines.extend((self.rewrite && !is_first).then(|| "write all shards again".to_owned()));
        lines.extend((!self.keeps_ids() && !is_first).then(|| "rank all ids afresh, in a new generation".to_owned()));
        lines
    }
}
