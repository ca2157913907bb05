//! Decides what the next commit does, before any row is read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_schema::{Field, Metadata, Schema, SchemaRef};
use shardmill_base::error::{Error, ErrorKind};

use super::attachments::Attachments;
use super::check_inputs::{check_decimal_marks, check_files, refuse_unreadable};
use super::column_warnings;
use super::commit_plan::{CommitPlan, Read};
use super::event_columns::event_columns;
use super::kind::CommitKind;
use super::leaks::{self, Compiled, Labels};
use super::opening::{Opened, explained, first_plan, with_causes};
use super::reranking;
use super::stability::{check_hashes_stay, check_published_stay, retyped, signed_limits};
use super::typing::{Leeway, Refusal, Typed, Typing};
use crate::engine::discover::discovery::{Discovery, Member};
use crate::engine::discover::error::CommitError;
use crate::engine::discover::exclusions::Exclusions;
use crate::model::ledger::{FileId, FileRecord};
use crate::model::marks;
use crate::model::schema::element_type;
use crate::model::state::State;
use crate::options::{Options, Rewrite};
use crate::pipeline::{Pipeline, Plan, Trials, left_out};
use crate::published::{StoredPipeline, tables};
use crate::source::files::hive;
use crate::source::{InputFile, ReadOptions, settle_schema, with_text_folders};
use crate::steps::Retyping;
use crate::store::damage_apart;

pub(crate) struct Planner<'a> {
    pub pipeline: &'a Pipeline,
    pub options: &'a Options,
    pub state: Option<&'a State>,
    /// The last one made, which usually still holds, and what went into it.
    pub plan: Option<(Arc<Plan>, Attachments)>,
    /// `None` if only what lags behind the last commit is written. That commit's own tables then stay.
    pub exclusions: Option<&'a Exclusions>,
    pub writes: bool,
    /// A watch has started, so what comes in now is to blame if the steps do not suit it.
    pub is_under_way: bool,
}

impl Planner<'_> {
    /// `None` if there is nothing to start a dataset from.
    pub fn plan_commit(self, mut discovery: Discovery, opened: &mut Opened) -> Result<Option<CommitPlan>, CommitError> {
        let Self { pipeline, state, writes, .. } = self;
        // A shared table that was closed before any row came would stay empty for good.
        let starts_over = state.is_some_and(|state| !state.has_rows() && state.has_empty_range())
            && discovery.members.iter().any(|member| member.record.is_none());
        let asked = if starts_over {
            Some(Rewrite::Rebuild)
        } else if writes {
            self.options.rewrite.or((!self.options.reranked.is_empty()).then_some(Rewrite::Reshuffle))
        } else {
            None
        };
        let kept = if asked != Some(Rewrite::Rebuild) { state } else { None };
        // Rows that are written before the first fitted file would be out of vocabulary for good.
        if state.is_none() && !discovery.members.iter().any(|member| pipeline.inputs[member.input].fit) {
            return Ok(None);
        }
        let as_first_released = kept.is_some_and(|state| state.has_rows() && !state.has_mended_reading);
        let exclusions = self.exclusions.cloned().unwrap_or_default();
        if exclusions.have_changed && !writes && state.is_some_and(|state| state.written_as.is_some()) {
            let error =
                Error::output("the values of `exclude` have changed, and `fit` would leave their rows in the shards");
            return Err(error.with_remedy("`run` takes them out").into());
        }
        let edited = kept.filter(|state| pipeline.is_edited_since(state));
        let before_edit = edited.map_or(Ok(None), |state| self.plan_of(state, &Attachments::default()))?;
        let limits = kept.map(|state| signed_limits(state, before_edit.as_ref().map(|(_, plan)| plan.as_ref())));
        let mut start = Start::new(&self, kept, asked, as_first_released, limits.unwrap_or_default());
        start.reads_all |= exclusions.have_changed;
        let fixed = start.fixed.map(|state| state.schema.as_ref());
        let has_new = discovery.members.iter().any(|member| member.record.is_none());
        let opens_all = start.reads_all && (start.is_edited || asked.is_some() || has_new || exclusions.have_changed);
        let wanted = discovery.members.iter().filter(|member| opens_all || member.record.is_none());
        opened.open(pipeline, self.options, fixed, as_first_released, wanted.collect())?;
        let (Typed { plan, converts, mut warnings }, attachments) = self.plan_for(&discovery, opened, &start)?;
        // The pipeline or the types of the last commit, where they were others.
        let earlier = kept.filter(|state| start.is_edited || state.schema != plan.input);
        let earlier = match before_edit {
            None => earlier.map_or(Ok(None), |state| self.plan_of(state, &attachments))?,
            known => known,
        };
        let reranked = reranking::vocabularies(if writes { &self.options.reranked } else { &[] }, &plan)?;
        if let Some(state) = kept {
            check_published_stay(state, earlier.as_ref(), (pipeline, &plan), &reranked)?;
            if let Some((_, before)) = &earlier
                && state.has_rows()
            {
                check_hashes_stay(before, &plan, start.is_edited)?;
            }
        }

        let retyped = kept.map(|state| retyped(state, &plan)).unwrap_or_default();
        for (name, _) in retyped.iter().filter(|(_, retyping)| *retyping == Retyping::Impossible) {
            warnings.push(format!(
                "the keys of the groups of `{name}` have another type, so their statistics were fitted anew"
            ));
        }
        let renamed = state.filter(|_| plan.draws_by_file()).and_then(|state| renamed(state, &discovery));
        warnings.extend(
            renamed.iter().map(|path| {
                format!("{path} has another name within its input, so its rows are split and sampled anew")
            }),
        );
        let has_sequence = plan.program.sequence.is_some();
        let is_counted_otherwise = !retyped.is_empty()
            || renamed.is_some()
            || exclusions.have_changed
            || state.is_some_and(|state| plan.program.has_events() && is_reordered(state, &discovery))
            || state.is_none_or(|state| state.counted_as != plan.counted_as);
        let written_as = state.and_then(|state| state.written_as.as_ref());
        let is_written_otherwise = !converts && written_as.is_some_and(|written_as| *written_as != plan.written_as);
        let sequences_lag = state.and_then(|state| state.sequence.as_ref()).is_some_and(|own| own.shards_lag);
        let mut kind = match asked {
            Some(Rewrite::Rebuild) => CommitKind::Rebuild,
            Some(Rewrite::Refit) => CommitKind::Refit,
            Some(Rewrite::Reshuffle) => CommitKind::Recount,
            None if is_counted_otherwise => CommitKind::Recount,
            None if writes && (is_written_otherwise || sequences_lag) => CommitKind::Reformat,
            None => CommitKind::Update,
        };
        // Rows are written with the tables that they were counted with.
        if !kind.recounts() && state.is_some_and(|state| attachments.have_changed_since(state)) {
            discovery.recount_unwritten();
        }
        let writes_all = writes && kind.replaces_shards();
        let in_shards = match state {
            Some(state) if !writes_all && state.sequence.is_none() => state.written_files(),
            _ => BTreeSet::new(),
        };
        let is_counted = |member: &Member| kind.recounts() || member.record.is_none();
        let staying: BTreeSet<FileId> =
            discovery.members.iter().filter_map(|member| Some(member.record.as_ref()?.id)).collect();
        let settled = &staying - &regaining_rows(&discovery, &staying);
        let is_in_place = |record: &FileRecord| record.written && settled.contains(&record.id);
        let is_written = |member: &Member| {
            let has_rows = !pipeline.inputs[member.input].is_events();
            if has_sequence {
                // A file's rows become stored events as it is counted, and the shards are made of those.
                return has_rows && is_counted(member);
            }
            writes && has_rows && (writes_all || !member.record.as_ref().is_some_and(is_in_place))
        };
        let is_needed = |member: &Member| is_counted(member) || is_written(member);
        refuse_unreadable(&discovery, is_needed)?;
        opened.open(
            pipeline,
            self.options,
            Some(&plan.input),
            as_first_released,
            discovery.members.iter().filter(|member| is_needed(member)).collect(),
        )?;

        let mut reads = Vec::new();
        for (index, member) in discovery.members.iter().enumerate().filter(|(_, member)| is_needed(member)) {
            let counted = is_counted(member);
            let written = is_written(member);
            reads.extend(opened.get(member).map(|opened| Read {
                member: index,
                opened: opened.clone(),
                counted,
                written,
            }));
        }
        warnings.extend(check_files(&discovery, &plan, &reads)?);
        if self.exclusions.is_some() {
            warnings.extend(attachments.warnings(state));
        }
        if writes_all {
            warnings.extend(left_out(&plan.sinks));
        }
        if kind.recounts() || state.is_some_and(|state| attachments.have_changed_since(state)) {
            warnings.extend(plan.program.warnings.iter().cloned());
        }
        check_decimal_marks(&discovery, &reads)?;
        let of_rows = reads.iter().filter(|read| !pipeline.inputs[discovery.members[read.member].input].is_events());
        let files: Vec<&InputFile> = of_rows.map(|read| read.opened.as_ref()).collect();
        let settled_columns = kept.filter(|state| state.has_rows()).map(|state| state.schema.as_ref());
        warnings.extend(column_warnings::of_columns(&plan, settled_columns, &files));
        let folders = || kept.iter().flat_map(|state| &state.files).map(|file| hive::partition_of(&file.key)).collect();
        warnings.extend(column_warnings::of_folders(&plan, &files, folders));
        if as_first_released {
            warnings.extend(column_warnings::as_first_released(&plan, &files));
        }

        let labels = match kept {
            Some(state) if kind.keeps_fitted_values() => {
                let rows = reads.iter().map(|read| (read.member, read.opened.rows()));
                let before_edit = if start.is_edited { earlier.as_ref() } else { None };
                leaks::follow(state, before_edit, pipeline, &plan, &discovery, rows)?
            }
            _ => Labels::default(),
        };
        warnings.extend(labels.warning.clone());
        let leaving = if writes { &in_shards - &settled } else { BTreeSet::new() };
        let is_idle = !converts && reads.is_empty() && leaving.is_empty() && discovery.removed.is_empty();
        let has_new_tables = state.is_some_and(|state| attachments.have_changed_since(state));
        if kind == CommitKind::Update && is_idle && !has_new_tables {
            kind = CommitKind::Refresh;
        }
        Ok(Some(CommitPlan {
            discovery,
            plan,
            attachments,
            exclusions,
            kind,
            reranked: if kept.is_some() { reranked } else { BTreeSet::new() },
            writes,
            converts,
            as_first_released,
            labels,
            reads,
            leaving,
            warnings,
        }))
    }

    /// Keys in a text file are read as text where the dataset's own are, since `7` there may well be `"7"`.
    fn attachments(&self, schema: &Schema, as_first_released: bool) -> Result<Attachments, Error> {
        let Some(exclusions) = self.exclusions else {
            return self.state.map_or(Ok(Attachments::default()), |state| Attachments::stored(self.pipeline, state));
        };
        let known = self.plan.as_ref().map(|(_, attachments)| attachments.clone()).unwrap_or_default();
        let texts =
            schema.fields().iter().filter(|field| field.data_type().is_string()).map(|field| field.name().clone());
        let text_columns =
            self.pipeline.steps.iter().flat_map(|step| step.needs.text_columns.clone()).chain(texts).collect();
        let reading = ReadOptions { text_columns, as_first_released, ..ReadOptions::default() };
        known.refreshed(self.pipeline, self.options, self.state, reading, exclusions)
    }

    /// That of a commit. `None` if its steps or its tables can no longer be had.
    fn plan_of(&self, state: &State, attachments: &Attachments) -> Result<Option<Compiled>, Error> {
        let root = &self.pipeline.output.folder;
        let tables = damage_apart(root, tables::read_all(root, state))?.unwrap_or_else(|_| attachments.tables());
        let Ok(pipeline) = StoredPipeline::of(root, state).parse(&self.pipeline.registry) else { return Ok(None) };
        let plan = Plan::new(&pipeline, state.schema.clone(), &tables);
        Ok(plan.ok().map(|plan| (pipeline, Arc::new(plan))))
    }

    fn plan_for(
        &self,
        discovery: &Discovery,
        opened: &Opened,
        start: &Start,
    ) -> Result<(Typed, Attachments), CommitError> {
        let (members, files) = opened.of(self.pipeline, discovery);
        let fixed = if files.is_empty() { start.fixed.or(self.state) } else { start.fixed };
        let inputs = members.iter().map(|member| member.input).zip(files.iter().copied()).collect();
        let stored = start.kept.map(|state| state.schema.as_ref());
        let mut settled = event_columns(self.pipeline, discovery, opened, stored, start.is_edited, start.reads_all);
        start.limits.iter().for_each(|(key, limits)| _ = settled.insert(key.clone(), limits.clone()));
        let trials = Trials::new(self.pipeline, inputs, fixed.map(|state| state.schema.as_ref()), settled);
        self.typed_plan(discovery, (&members, &files), start, fixed, &trials).map_err(|error| match trials.failure() {
            Some((place, error)) => CommitError::Files(vec![(members[place].input, files[place].found.clone(), error)]),
            None => self.explained_by_events(error, discovery, opened),
        })
    }

    /// Adds to an error about the columns of a step's own input what its files have to do with it.
    fn explained_by_events(&self, error: CommitError, discovery: &Discovery, opened: &Opened) -> CommitError {
        let CommitError::Other(error) = error else { return error };
        match self.pipeline.inputs.iter().position(|input| error.input_name() == Some(&input.name)) {
            Some(input) => with_causes(error, &opened.of_input(discovery, input)).into(),
            None => error.into(),
        }
    }

    /// `fixed` is the commit whose columns stay.
    fn typed_plan(
        &self,
        discovery: &Discovery,
        (members, files): (&[&Member], &[&InputFile]),
        start: &Start,
        fixed: Option<&State>,
        trials: &Trials,
    ) -> Result<(Typed, Attachments), CommitError> {
        let none = BTreeSet::new();
        let mentioned = if start.takes_more { &self.pipeline.mentioned } else { &none };
        // A table that is being replaced under a watch will soon be whole again.
        let for_now = |error: Error| if self.is_under_way { error.with_kind(ErrorKind::Io) } else { error };
        let schema = settle_schema(fixed.map(|state| state.schema.as_ref()), files, mentioned);
        let attachments = self.attachments(&schema, start.as_first_released).map_err(for_now)?;
        let compile = |schema: SchemaRef| match &self.plan {
            Some((plan, known))
                if plan.input.fields() == schema.fields()
                    && attachments.holds_the_same(known)
                    && trials.are_settled_in(&plan.input) =>
            {
                Ok(plan.clone())
            }
            _ => {
                let tables = attachments.tables();
                Plan::new(self.pipeline, trials.completed(schema, &tables)?, &tables).map(Arc::new)
            }
        };
        let threads = self.options.worker_count();
        let typing = Typing { pipeline: self.pipeline, files, compile: &compile, threads };
        let Some(state) = fixed else {
            return match self.first_types(&typing, discovery, start) {
                Err(error) if self.is_under_way => {
                    let blame = |member: &Member| {
                        member.found.clone().map(|found| {
                            (
                                member.input,
                                found.clone(),
                                error.clone().with_kind(ErrorKind::Input).in_file(&found.location),
                            )
                        })
                    };
                    Err(CommitError::Files(discovery.members.iter().filter_map(blame).collect()))
                }
                typed => Ok((typed?, attachments.clone())),
            };
        };
        let has_lost_files = discovery.members.iter().any(|member| member.found.is_none());
        match typing.evolved(
            state,
            mentioned,
            &Leeway { reads_all: start.reads_all, has_lost_files, writes: self.writes },
        ) {
            Ok(typed) => Ok((typed, attachments.clone())),
            Err(Refusal::Other(error)) => Err(for_now(explained(error, files)).into()),
            Err(Refusal::Files(bad)) => {
                let blame = |(place, error): (usize, Error)| (members[place].input, files[place].found.clone(), error);
                Err(CommitError::Files(bad.into_iter().map(blame).collect()))
            }
        }
    }

    /// For a first run, a rebuild, or an edit of the way in which text is read.
    fn first_types(&self, typing: &Typing, discovery: &Discovery, start: &Start) -> Result<Typed, Error> {
        let kept = start.kept.filter(|state| state.has_rows());
        let is_new = |field: &Field| {
            let old = kept.and_then(|state| state.schema.field_with_name(field.name()).ok());
            old.is_none_or(|old| marks::is_empty(old) || !element_type(old.data_type()).is_numeric())
        };
        let typed = first_plan(typing.files, &self.pipeline.mentioned, |schema| {
            let schema = with_text_folders(&schema, typing.files, &discovery.text_folders);
            let schema = kept.map_or(schema.clone(), |state| typing.carried_over(&state.schema, &schema));
            typing.with_integer_keys(&schema, is_new)
        })?;
        match (kept, self.state) {
            (Some(state), _) => typing.check_spellings_stay(state, &typed.plan).map(|()| typed),
            (None, Some(state)) => typing.with_splits_kept(&state.schema, typed),
            (None, None) => Ok(typed),
        }
    }
}

/// What a commit knows of its columns before it has opened a file.
struct Start<'a> {
    /// The last commit, if its ids stay.
    kept: Option<&'a State>,
    /// Likewise if its columns do. Those that no row has ever had, or that were read in another way, are fixed anew.
    fixed: Option<&'a State>,
    is_edited: bool,
    /// An edit may name a column that only some of the old files have.
    takes_more: bool,
    /// Every file will be read, whatever the new ones hold.
    reads_all: bool,
    as_first_released: bool,
    /// See [`signed_limits`].
    limits: Metadata,
}

impl<'a> Start<'a> {
    fn new(
        planner: &Planner,
        kept: Option<&'a State>,
        asked: Option<Rewrite>,
        as_first_released: bool,
        limits: Metadata,
    ) -> Self {
        let pipeline = planner.pipeline;
        let fixed = kept.filter(|state| state.has_rows() && state.read_as == pipeline.read_as());
        let is_edited = kept.is_none_or(|state| pipeline.is_edited_since(state));
        let mut takes_more = fixed.is_none();
        let mut reads_all = fixed.is_none() || asked.is_some();
        if let Some(state) = fixed
            && is_edited
        {
            let attachments = planner.attachments(&state.schema, as_first_released);
            let mut metadata = state.schema.metadata().clone();
            limits.iter().for_each(|(key, limits)| _ = metadata.insert(key.clone(), limits.clone()));
            let schema = Arc::new(Schema::new_with_metadata(state.schema.fields().clone(), metadata));
            let plan = attachments.and_then(|own| Plan::new(pipeline, schema, &own.tables()));
            takes_more = plan.is_err();
            reads_all |= !plan.is_ok_and(|plan| {
                let is_rewritten =
                    planner.writes && state.written_as.as_ref().is_some_and(|old| *old != plan.written_as);
                plan.counted_as == state.counted_as && !is_rewritten
            });
        }
        Self { kept, fixed, is_edited, takes_more, reads_all, as_first_released, limits }
    }
}

/// The path of a counted file that an edit of its input's `path` has given another name.
fn renamed(state: &State, discovery: &Discovery) -> Option<String> {
    let names: BTreeMap<FileId, &String> = state.files.iter().map(|file| (file.id, &file.key.name)).collect();
    let is_renamed =
        |member: &&Member| member.record.as_ref().is_some_and(|record| *names[&record.id] != member.key.name);
    discovery.members.iter().find(is_renamed).map(|member| member.key.path())
}

/// Whether the files that stay are in another order than they were, as they are when two inputs have changed places.
/// That order decides between events of equal time.
fn is_reordered(state: &State, discovery: &Discovery) -> bool {
    let mut before = state.files.iter();
    let mut staying = discovery.members.iter().filter_map(|member| member.record.as_ref());
    !staying.all(|record| before.any(|old| old.id == record.id))
}

/// The files that lost duplicates to one that has gone, and in turn those that they lost others to. They are written
/// again together, so that each key still has one row.
fn regaining_rows(discovery: &Discovery, staying: &BTreeSet<FileId>) -> BTreeSet<FileId> {
    let records = discovery.members.iter().filter_map(|member| member.record.as_ref());
    let losers: BTreeMap<FileId, &Vec<FileId>> =
        records.filter(|record| !record.lost_to.is_empty()).map(|record| (record.id, &record.lost_to)).collect();
    let bereft = losers.iter().filter(|(_, winners)| winners.iter().any(|winner| !staying.contains(winner)));
    let mut pending: Vec<FileId> = bereft.map(|(&file, _)| file).collect();
    let mut all = BTreeSet::new();
    while let Some(file) = pending.pop() {
        if all.insert(file) {
            pending.extend(losers.get(&file).copied().into_iter().flatten());
        }
    }
    all
}
