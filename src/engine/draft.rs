//! Decides what the next commit does, before any row is read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};

use super::attachments::Attachments;
use super::fitted::check_published_stay;
use super::inspection::{check_decimal_marks, check_files, refuse_unreadable};
use super::opening::{Opened, explained, first_plan};
use super::options::{Options, Rewrite};
use super::survey::{Member, Survey};
use crate::model::error::{Error, ErrorKind};
use crate::model::ledger::{FileId, FileRecord};

use crate::model::state::State;
use crate::model::text::counted;
use crate::pipeline::{Pipeline, Plan, left_out};
use crate::source::{Found, InputFile, settle_schema, with_text_folders};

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
    pub opened: Arc<InputFile>,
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
    /// A watch has started, so what comes in now is to blame if the steps do not suit it.
    pub is_under_way: bool,
}

impl Drafter<'_> {
    /// `None` if there is nothing to start a dataset from.
    pub fn draft(self, mut survey: Survey, opened: &mut Opened) -> Result<Option<Draft>, Setback> {
        let Self { pipeline, state, writes, .. } = self;
        let has_rows = |state: &State| state.held() > 0 || state.files.iter().any(|file| file.rows > 0);
        // A shared table that was closed before any row came would stay empty for good.
        let starts_over = state.is_some_and(|state| !has_rows(state) && state.has_empty_range())
            && survey.members.iter().any(|member| member.record.is_none());
        let asked = if starts_over { Some(Rewrite::Rebuild) } else { self.options.rewrite.filter(|_| writes) };
        let kept = state.filter(|_| asked != Some(Rewrite::Rebuild));
        // Rows that are written before the first fitted file would be out of vocabulary for good.
        if state.is_none() && !survey.members.iter().any(|member| pipeline.inputs[member.input].fit) {
            return Ok(None);
        }
        // Columns that no row has ever had, or that were read in another way, are fixed anew.
        let fixed = kept
            .filter(|state| has_rows(state) && state.read_as == pipeline.read_as())
            .map(|state| state.schema.as_ref());
        let mut open = |wanted: &dyn Fn(&Member) -> bool| {
            opened.open(pipeline, self.options, fixed, survey.members.iter().filter(|member| wanted(member)).collect())
        };
        // An edit may name a column that only some of the old files have.
        let is_edited = kept.is_none_or(|state| state.pipeline != pipeline.text);
        let needs_all = fixed.is_none_or(|fixed| is_edited && !self.suits(fixed));
        open(&|member| {
            member.record.is_none()
                || (needs_all && (is_edited || survey.members.iter().any(|new| new.record.is_none())))
        })?;
        let (plan, attachments) = self.plan_for(&survey, opened, fixed, needs_all)?;
        kept.iter().try_for_each(|state| check_published_stay(state, &plan))?;

        let recount = asked.is_some() || state.is_none_or(|state| state.counted_as != plan.counted_as);
        // Rows are written with the tables that they were counted with.
        if !recount && state.is_some_and(|state| attachments.have_changed_since(state)) {
            survey.recount_unwritten();
        }
        let written_as = state.and_then(|state| state.written_as.as_ref());
        let rewrite = writes && (recount || written_as.is_some_and(|written_as| *written_as != plan.written_as));
        let in_shards = state.filter(|_| !rewrite).map(State::written_files).unwrap_or_default();
        let is_counted = |member: &Member| recount || member.record.is_none();
        let staying: BTreeSet<FileId> =
            survey.members.iter().filter_map(|member| Some(member.record.as_ref()?.id)).collect();
        let settled = &staying - &regaining_rows(&survey, &staying);
        let is_in_place = |record: &FileRecord| record.written && settled.contains(&record.id);
        let is_written = |member: &Member| writes && (rewrite || !member.record.as_ref().is_some_and(is_in_place));
        let is_needed = |member: &Member| is_counted(member) || is_written(member);
        refuse_unreadable(&survey, is_needed)?;
        opened.open(
            pipeline,
            self.options,
            Some(&plan.input),
            survey.members.iter().filter(|member| is_needed(member)).collect(),
        )?;

        let mut reads = Vec::new();
        for (index, member) in survey.members.iter().enumerate().filter(|(_, member)| is_needed(member)) {
            let (counted, written) = (is_counted(member), is_written(member));
            reads.extend(opened.get(member).map(|opened| Read {
                member: index,
                opened: opened.clone(),
                counted,
                written,
            }));
        }
        let mut warnings: Vec<String> =
            check_files(&survey, &plan, &reads)?.into_iter().chain(attachments.warnings()).collect();
        warnings.extend(left_out(&plan.sinks).filter(|_| rewrite));
        check_decimal_marks(&survey, &reads)?;
        let leaving = if writes { &in_shards - &settled } else { BTreeSet::new() };
        Ok(Some(Draft { survey, plan, attachments, asked, recount, writes, rewrite, reads, leaving, warnings }))
    }

    fn suits(&self, schema: &Schema) -> bool {
        self.attachments(schema)
            .is_ok_and(|attachments| Plan::new(self.pipeline, Arc::new(schema.clone()), &attachments.tables()).is_ok())
    }

    fn attachments(&self, schema: &Schema) -> Result<Attachments, Error> {
        let known = self.plan.as_ref().map(|(_, attachments)| attachments.clone()).unwrap_or_default();
        let texts = schema.fields().iter().filter(|field| field.data_type().is_string());
        known.refreshed(
            self.pipeline,
            self.options,
            self.state,
            &texts.map(|field| field.name().clone()).collect::<Vec<_>>(),
        )
    }

    fn plan_for(
        &self,
        survey: &Survey,
        opened: &Opened,
        fixed: Option<&Schema>,
        takes_more: bool,
    ) -> Result<(Arc<Plan>, Attachments), Setback> {
        let (files, none) = (opened.of(self.pipeline, survey), BTreeSet::new());
        let fixed = fixed.or(self.state.filter(|_| files.is_empty()).map(|state| state.schema.as_ref()));
        let schema = settle_schema(fixed, &files, if takes_more { &self.pipeline.mentioned } else { &none });
        // A table that is being replaced under a watch will soon be whole again.
        let for_now = |error: Error| if self.is_under_way { Error::new(ErrorKind::Io, error) } else { error };
        let attachments = self.attachments(&schema).map_err(for_now)?;
        let plan = |schema: SchemaRef| match &self.plan {
            Some((plan, known)) if plan.input == schema && attachments.holds_the_same(known) => Ok(plan.clone()),
            _ => Plan::new(self.pipeline, schema, &attachments.tables()).map(Arc::new),
        };
        let planned = match fixed {
            Some(_) => plan(schema).map_err(|error| for_now(explained(error, &files))),
            None => first_plan(&files, &self.pipeline.mentioned, |schema| {
                plan(with_text_folders(&schema, &files, &survey.text_folders))
            }),
        };
        match planned {
            Err(error) if fixed.is_none() && self.is_under_way => {
                let blame = |member: &Member| {
                    member.found.clone().map(|found| (member.input, found.clone(), found.bad(&error)))
                };
                Err(Setback::Files(survey.members.iter().filter_map(blame).collect()))
            }
            planned => Ok((planned?, attachments)),
        }
    }
}

/// The files that lost duplicates to one that has gone, and in turn those that they lost others to. They are written
/// again together, so that each key still has one row.
fn regaining_rows(survey: &Survey, staying: &BTreeSet<FileId>) -> BTreeSet<FileId> {
    let records = survey.members.iter().filter_map(|member| member.record.as_ref());
    let losers: BTreeMap<FileId, &Vec<FileId>> =
        records.filter(|record| !record.lost_to.is_empty()).map(|record| (record.id, &record.lost_to)).collect();
    let bereft = losers.iter().filter(|(_, winners)| winners.iter().any(|winner| !staying.contains(winner)));
    let (mut pending, mut all): (Vec<FileId>, _) = (bereft.map(|(&file, _)| file).collect(), BTreeSet::new());
    while let Some(file) = pending.pop() {
        if all.insert(file) {
            pending.extend(losers.get(&file).copied().into_iter().flatten());
        }
    }
    all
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
