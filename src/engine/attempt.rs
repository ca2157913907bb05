//! One attempt at a planned commit, up to the point where it only has to be recorded.

use std::sync::Arc;

use shardmill_base::error::{Error, ErrorKind, Result};
use tracing::info;

use super::commit::base::Base;
use super::commit::data_checks::Judge;
use super::commit::draft::Draft;
use super::commit::erasure::{self, Erasure};
use super::commit::histories::{self, Histories};
use super::commit::job_builder::JobBuilder;
use super::commit::next_state::{Settled, settle};
use super::commit::publish::Publisher;
use super::commit::sequence::{self, Sequence};
use super::commit::tables::TableWriter;
use super::commit::{checks, file_stats, recycling, restore};
use super::discover::error::CommitError;
use super::execute::Execution;
use super::plan::commit_plan::CommitPlan;
use crate::exec::executor::Executor;
use crate::exec::job::outcome::Outcome;
use crate::exec::workers::Workers;
use crate::model::state::State;
use crate::options::{CheckResult, Options, Summary};
use crate::pipeline::{Pipeline, Plan};
use crate::store::{Commit, Storage, damage_apart, read_frames};

/// Workers that are kept for the next commit, since they know how many ids the latest has given out.
pub(super) struct Warm {
    workers: Workers,
    plan: Arc<Plan>,
}

pub(super) struct Attempt<'a> {
    pub pipeline: &'a Pipeline,
    pub options: &'a Options,
    pub executor: &'a Executor,
    pub storage: &'a Arc<dyn Storage>,
    pub commit_plan: &'a CommitPlan,
    /// What it goes on from: the last commit, or for a rollback an earlier one.
    pub state: Option<&'a State>,
    pub is_rollback: bool,
    /// See [`JobBuilder`].
    pub export: bool,
    pub copy: bool,
    /// See [`Execution`].
    pub is_last: bool,
    pub skips: Vec<bool>,
    /// A watch has started, so a table that cannot be read may soon be whole again.
    pub is_under_way: bool,
}

pub(super) struct Prepared {
    /// In a dry run it is empty.
    pub commit: Commit,
    pub state: State,
    pub summary: Summary,
    pub warnings: Vec<String>,
}

impl Attempt<'_> {
    /// `warm` has the workers of the last commit, if they were kept, and gets those that the next may use.
    pub fn prepare(&self, draft: &Draft, warm: &mut Option<Warm>) -> Result<Prepared, CommitError> {
        let Self { pipeline, options, commit_plan, .. } = *self;
        let kept_workers =
            warm.take().filter(|own| !commit_plan.kind.recounts() && Arc::ptr_eq(&own.plan, &commit_plan.plan));
        commit_plan.log();
        let base = Base::new(pipeline, commit_plan, self.state, draft, options)?;
        let state = base.state.as_deref();
        let builder = JobBuilder {
            pipeline,
            commit_plan,
            state,
            base: file_stats::remaining(draft.root, state, commit_plan)?,
            histories: Histories::new(commit_plan, state),
            sequence: Sequence::new(pipeline, commit_plan, state),
            export: self.export,
            copy: self.copy,
            remap: self.remap()?,
            free_ids: &base.free_ids,
            stop: &options.stop,
        };
        let for_now = |error: Error| {
            if self.is_under_way && error.kind() != ErrorKind::Stopped { error.with_kind(ErrorKind::Io) } else { error }
        };
        let attached = TableWriter { draft, commit_plan, options }.write_all(state).map_err(for_now)?;
        let mut outcome = Outcome::default();
        let mut runs = None;
        let mut workers = kept_workers;
        if commit_plan.kind.makes_version() || self.export {
            let kept = state.filter(|_| commit_plan.kind.keeps_ids());
            let started = workers.take().map_or_else(|| self.start_workers(kept, draft), Ok)?;
            let Self { executor, is_last, .. } = *self;
            let execution = Execution {
                builder: &builder,
                draft,
                attached: &attached,
                executor,
                options,
                is_last,
                skips: self.skips.clone(),
            };
            let executed = execution.run(&mut workers.insert(started).workers)?;
            (outcome, runs) = (executed.0, Some(executed.1));
            info!(rows_read = outcome.rows_read, shards = outcome.shards.len(), "the workers have finished");
        }
        let running_stats = file_stats::store(&draft.staging, draft.sequence, pipeline, commit_plan, &outcome)?;
        let mut settled = settle(&builder, &outcome, runs.as_ref(), running_stats, attached)?;
        let judge = Judge::new(pipeline, commit_plan, &outcome);
        let verdicts = judge.verdicts(&base, &settled.state);
        let mut commit = Commit::default();
        if let Some(store) = draft.store {
            judge.refusal(&verdicts).filter(|_| !options.accept).map_or(Ok(()), Err)?;
            if commit_plan.kind.makes_version() {
                recycling::settle(&base, commit_plan, &outcome, draft, &mut settled.state)?;
                settled.state.exclusions = erasure::store(draft, commit_plan)?;
            }
            if self.is_rollback {
                restore::stage_retired(store, draft, &mut settled)?;
            }
            commit = Publisher::new(store, &draft.staging).prepare(&builder, &outcome, &settled)?;
        }
        // The ranges of a shared table close with their first fit.
        let has_shared_table = commit_plan.plan.program.vocabularies.iter().any(|own| own.shared_table.is_some());
        *warm = workers.filter(|_| !(commit_plan.kind.recounts() && has_shared_table));
        let summary = self.summary(&outcome, &settled, verdicts.into_iter().map(|verdict| verdict.0).collect());
        let warnings = self.warnings(&outcome, &settled.state, &summary.checks);
        Ok(Prepared { commit, state: settled.state, summary, warnings })
    }

    /// `kept` is the commit whose ids stay.
    fn start_workers(&self, kept: Option<&State>, draft: &Draft) -> Result<Warm> {
        let plan = self.commit_plan.plan.clone();
        let workers =
            self.executor.start_workers(&plan, kept, self.storage.clone(), &draft.work_folder(), self.options)?;
        Ok(Warm { workers, plan })
    }

    /// The last commit, if its ids are ranked afresh and can be read. A rebuild is the way out of damaged vocabularies, so
    /// it must not depend on them.
    fn remap(&self) -> Result<Option<&State>> {
        let Some(state) = self.state.filter(|_| self.commit_plan.generations(self.state).is_some()) else {
            return Ok(None);
        };
        let root = &self.pipeline.output.folder;
        let read = |extent| read_frames(root, extent)?.try_for_each(|frame| frame.map(drop));
        let extents = state.keyed_extents();
        let problem = damage_apart(root, extents.iter().try_for_each(read))?.err();
        problem.iter().for_each(|error| self.options.warn(format!("no remap tables can be written: {error}")));
        Ok(problem.is_none().then_some(state))
    }

    fn warnings(&self, outcome: &Outcome, state: &State, results: &[CheckResult]) -> Vec<String> {
        let commit_plan = self.commit_plan;
        let mut warnings = commit_plan.warnings.clone();
        warnings.extend(checks::numeric_warnings(self.state, state));
        warnings.extend(checks::row_warnings(commit_plan, outcome, state));
        warnings.extend(histories::warnings(outcome, state));
        if commit_plan.kind.makes_version() {
            let memory = self.options.memory().saturating_mul(self.executor.processes() as u64);
            warnings.extend(sequence::warnings(outcome, state, memory));
            warnings.extend(checks::size_warnings(commit_plan, self.state, state));
        }
        if self.state.is_some() && commit_plan.kind.keeps_ids() {
            warnings.extend(Erasure::of(self.pipeline, commit_plan).iter().flat_map(|own| own.warnings(self.pipeline)));
        }
        let has_same_files = commit_plan.files_added() == 0 && commit_plan.discovery.removed.is_empty();
        if commit_plan.exclusions.erase() && has_same_files && self.state.is_some_and(|own| own.rows() == state.rows())
        {
            warnings.push(
                "the values that are new in `exclude` have taken no row out; are they spelt as in the input?"
                    .to_owned(),
            );
        }
        warnings.extend(
            results.iter().filter(|own| !own.passed).map(|own| format!("accepted a failed check: {}", own.message)),
        );
        warnings
    }

    fn summary(&self, outcome: &Outcome, Settled { note, .. }: &Settled, checks: Vec<CheckResult>) -> Summary {
        let commit_plan = self.commit_plan;
        let added = commit_plan.reads.iter().filter(|read| commit_plan.discovery.members[read.member].record.is_none());
        Summary {
            committed: commit_plan.kind.makes_version(),
            files_added: note.files_added,
            files_removed: note.files_removed,
            rows_read: outcome.rows_read,
            rows_unassigned: outcome.rows_unassigned,
            rows_written: note.rows_written,
            rows_removed: note.rows_removed,
            rows_duplicate: outcome.rows_duplicate,
            shards_written: outcome.shards.len() as u64,
            new_ids: note.new_ids,
            checks,
            arrivals: added.map(|read| read.opened.found.stamp.changed.max(read.opened.found.stamp.modified)).collect(),
            ..Summary::default()
        }
    }
}
