//! The leader: brings an output folder up to date with its inputs, one commit at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shardmill_base::error::{Error, ErrorKind, Result};
use tracing::{debug, info};

use super::commit::histories::{self, Histories};
use super::commit::job_builder::JobBuilder;
use super::commit::next_state::settle;
use super::commit::publish::Publisher;
use super::commit::sequence::{self, Sequence};
use super::commit::tables::TableWriter;
use super::commit::{checks, file_stats};
use super::discover::compare::discover;
use super::discover::discovery::{Discovery, Rules};
use super::discover::error::CommitError;
use super::discover::growing::Growing;
use super::discover::quarantine::Quarantine;
use super::execute::Execution;
use super::plan::attachments::Attachments;
use super::plan::commit_plan::CommitPlan;
use super::plan::opening::Opened;
use super::plan::planner::Planner;
use crate::exec::executor::Executor;
use crate::exec::job::budget::Budget;
use crate::exec::job::outcome::Outcome;
use crate::exec::workers::Workers;
use crate::model::state::State;
use crate::options::{Options, Summary};
use crate::pipeline::{OnBadFile, Pipeline, Plan};
use crate::sink::metadata::{manifest, stats};
use crate::store::{Inventory, STATE, Storage, Store, damage_apart, read_frames};

/// How long a run waits before each new try at an input that gave an I/O error.
const RETRIES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];
/// Up to this many ids, writing `categories/` costs so little that it never lags.
const CHEAP_EXPORT: u64 = 100_000;
/// Likewise the whole copies of splits, up to this many bytes.
const CHEAP_COPY: u64 = 32 << 20;

/// A watch looks at every file of the output before each commit, as long as that takes no more than this.
const CHEAP_CHECKS: Duration = Duration::from_millis(2);
/// Beyond that, it rests this many times as long as the look took. A commit still checks the files that it reads.
const CHECKS_REST: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Run,
    Fit,
    Watch,
}

impl Mode {
    /// The processes of a cluster compare it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "Run",
            Self::Fit => "Fit",
            Self::Watch => "Watch",
        }
    }
}

/// Workers that are kept for the next commit, since they know how many ids the latest has given out.
struct Warm {
    workers: Workers,
    plan: Arc<Plan>,
}

pub(super) struct Leader<'a> {
    pipeline: &'a Pipeline,
    options: Options,
    executor: Executor,
    mode: Mode,
    /// Declared before the store, so that the workers end before the lock is let go.
    warm: Option<Warm>,
    /// `None` in a dry run.
    store: Option<Store>,
    storage: Arc<dyn Storage>,
    state: Option<State>,
    plan: Option<(Arc<Plan>, Attachments)>,
    quarantine: Quarantine,
    opened: Opened,
    /// It has got through one look at the inputs.
    is_under_way: bool,
    /// The output folder has been checked since it was last recovered.
    checked: bool,
    /// Until then, commits do not look whether all of its files are still there.
    next_checks: Instant,
}

impl<'a> Leader<'a> {
    pub fn open(
        pipeline: &'a Pipeline,
        options: &Options,
        executor: Executor,
        mode: Mode,
        storage: Arc<dyn Storage>,
    ) -> Result<Self> {
        let (store, state) = Store::open(&pipeline.output.folder, storage.clone())?;
        Ok(Self::new(pipeline, options, executor, mode, Some(store), state, storage))
    }

    pub fn new(
        pipeline: &'a Pipeline,
        options: &Options,
        executor: Executor,
        mode: Mode,
        store: Option<Store>,
        state: Option<State>,
        storage: Arc<dyn Storage>,
    ) -> Self {
        Self {
            pipeline,
            options: options.clone(),
            executor,
            mode,
            warm: None,
            store,
            storage,
            state,
            plan: None,
            quarantine: Quarantine::default(),
            opened: Opened::default(),
            is_under_way: false,
            checked: false,
            next_checks: Instant::now(),
        }
    }

    pub fn state(&self) -> Option<&State> {
        self.state.as_ref()
    }

    pub fn quarantine(&self) -> &Quarantine {
        &self.quarantine
    }

    /// From now on, files that may still grow are waited for.
    pub fn growing(&mut self) -> Arc<Growing> {
        self.quarantine.growing.get_or_insert_default().clone()
    }

    /// Makes at most one commit. Without `export`, large whole copies may be left behind it.
    pub fn update(&mut self, export: bool) -> Result<Summary> {
        let started = Instant::now();
        let watching = self.mode == Mode::Watch;
        let mut retries = RETRIES.into_iter();
        let summary = loop {
            self.options.stop.check()?;
            self.quarantine.review(&self.options, watching)?;
            let files = match self.attempt(export).map_err(|error| self.blame_other_writer(error)) {
                Ok(summary) => break summary,
                Err(CommitError::Files(files)) => files,
                Err(CommitError::Other(error)) => return Err(error),
            };
            for (input, file, error) in files {
                // A file that changed under the reader may look bad without being so.
                let error = file.check_unchanged().err().unwrap_or(error);
                let policy = self.policy(input);
                match error.kind() {
                    ErrorKind::Input => self.quarantine.add(input, &file, error, policy),
                    ErrorKind::Io if watching => self.quarantine.add(input, &file, error, policy),
                    ErrorKind::Io => {
                        std::thread::sleep(retries.next().ok_or(error)?);
                        break;
                    }
                    _ => return Err(error),
                }
            }
        };
        // `--reshuffle`, `--refit` and `--rebuild` apply only to the first commit of a watch.
        self.options.rewrite = None;
        self.opened = Opened::default();
        self.is_under_way = true;
        // An attempt's counts are of no use once the output is up to date without them.
        if let Some(Err(error)) = self.store.as_ref().map(Store::drop_progress) {
            self.options.warn(error);
        }
        if let Some(Err(error)) = self.store.as_ref().map(|store| store.prune(self.pipeline.output.retain)) {
            self.options.warn(error);
        }
        let (generation, version) = self.state.as_ref().map_or((0, 0), |state| (state.generation, state.version));
        Ok(Summary {
            generation,
            version,
            files_skipped: self.quarantine.skipped(),
            seconds: started.elapsed().as_secs_f64(),
            ..summary
        })
    }

    /// Brings the whole copies up to the last commit, whatever has arrived since.
    pub fn finish(&mut self) -> Result<()> {
        self.resume()?;
        self.options.stop = self.options.stop.only_by_failure();
        let Some(state) = self.state.as_ref().filter(|state| state.lags() && !self.pipeline.is_edited_since(state))
        else {
            return Ok(());
        };
        let planner = Planner {
            pipeline: self.pipeline,
            options: &Options::default(),
            state: Some(state),
            plan: self.plan.clone(),
            writes: false,
            is_under_way: false,
        };
        let state_lags = state.categories_lag;
        let exported =
            planner.plan_commit(Discovery::unchanged(self.pipeline, state), &mut Opened::default()).and_then(
                |commit_plan| commit_plan.map(|commit_plan| self.commit(&commit_plan, state_lags, true)).transpose(),
            );
        match exported {
            Err(CommitError::Other(error)) => Err(error),
            _ => Ok(()),
        }
    }

    fn attempt(&mut self, export: bool) -> Result<Summary, CommitError> {
        let pipeline = self.pipeline;
        let state = self.state.as_ref();
        let rules = Rules {
            patient: self.mode == Mode::Watch,
            drop_missing: self.options.drop_missing,
            quarantine: &self.quarantine,
            stop: &self.options.stop,
        };
        let discovery = discover(pipeline, state, &rules)?;
        debug!(files = discovery.members.len(), removed = discovery.removed.len(), "listed the inputs");
        self.quarantine.warn_once(&discovery.warnings, &self.options);
        let planner = Planner {
            pipeline,
            options: &self.options,
            state,
            plan: self.plan.clone(),
            writes: self.mode != Mode::Fit,
            is_under_way: self.is_under_way,
        };
        let Some(commit_plan) = planner.plan_commit(discovery, &mut self.opened)? else {
            return Ok(Summary { dry_run: self.options.dry_run.then(Vec::new), ..Summary::default() });
        };
        if let Some(store) = &self.store {
            store.check_held()?;
        }
        let checks_began = Instant::now();
        let is_due = commit_plan.kind.replaces_shards()
            || (commit_plan.kind.makes_version() && checks_began >= self.next_checks);
        let needs_checks = !self.checked || is_due;
        let take_inventory =
            || self.store.as_ref().map_or_else(|| Inventory::whole(&pipeline.output.folder), Store::inventory);
        let inventory = needs_checks.then(take_inventory).transpose()?;
        if let Some(inventory) = &inventory {
            checks::check_output(inventory, state, &commit_plan)?;
        }
        let Some(store) = &self.store else {
            let inputs = commit_plan.reads.iter().map(|read| (read.opened.rows(), read.opened.found.stamp.bytes));
            self.forecast_spill(&commit_plan.plan, inputs.fold((0, 0), |all, own| (all.0 + own.0, all.1 + own.1)));
            return Ok(forecast(&commit_plan, state));
        };
        if let Some(inventory) = inventory.as_ref().filter(|_| !self.checked) {
            [manifest::PATH, stats::PATH].into_iter().try_for_each(|path| store.check_free(path))?;
            checks::strangers(store, inventory, pipeline, &commit_plan.plan.sinks)
                .into_iter()
                .for_each(|warning| self.options.warn(warning));
        }
        let (lost_categories, lost_any) =
            inventory.map_or(Ok((false, false)), |inventory| checks::lost_files(store, &inventory))?;
        if needs_checks {
            self.next_checks = checks_began + checks_began.elapsed().saturating_sub(CHEAP_CHECKS) * CHECKS_REST;
        }
        let ids = state.map_or(0, State::held);
        let lags = commit_plan.changes_counts(pipeline) || state.is_some_and(|state| state.categories_lag);
        let copied = state
            .iter()
            .flat_map(|state| state.shard_files())
            .filter(|(_, file)| commit_plan.plan.sinks.is_copied(&file.kind));
        let is_cheap = copied.map(|(_, file)| file.bytes).sum::<u64>() <= CHEAP_COPY;
        let is_current = state.is_some_and(|state| state.written_as.as_ref() == Some(&commit_plan.plan.written_as));
        let copy = commit_plan.writes_all_shards() || (is_current && (export || is_cheap));
        let export = lost_categories || (lags && (export || commit_plan.kind.recounts() || ids <= CHEAP_EXPORT));
        let is_stale = lost_any
            || store.has_other_drafts()
            || commit_plan.discovery.restamped
            || state.is_some_and(|state| pipeline.is_edited_since(state));
        let catches_up = export || (copy && state.is_some_and(|state| !state.copies_lag.is_empty()));
        let summary = if commit_plan.kind.makes_version() || catches_up || is_stale {
            self.commit(&commit_plan, export, copy).inspect_err(|error| self.abandon(error))?
        } else {
            Summary::default()
        };
        self.plan = Some((commit_plan.plan, commit_plan.attachments));
        self.checked = true;
        Ok(summary)
    }

    /// In a bucket, another writer's commit takes files away from under this one, which shows as any kind of error.
    fn blame_other_writer(&self, error: CommitError) -> CommitError {
        let (Some(store), CommitError::Other(own)) = (&self.store, &error) else { return error };
        if !store.is_in_bucket() || matches!(own.kind(), ErrorKind::Stopped | ErrorKind::Busy) {
            return error;
        }
        store.check_held().err().filter(|held| held.kind() == ErrorKind::Busy).map_or(error, CommitError::Other)
    }

    /// After a failure the workers hold counts that were never committed, and the folder may be half way.
    fn abandon(&mut self, error: &CommitError) {
        info!("abandoned the commit");
        self.warm = None;
        self.checked = false;
        if let Some(store) = &self.store {
            // An I/O error may be that of a full disk, which needs all the room back.
            store.abandon(!matches!(error, CommitError::Other(error) if error.kind() == ErrorKind::Io));
        }
    }

    /// Rolls forward a commit that failed after it was recorded. Call it before going on after an error.
    pub fn resume(&mut self) -> Result<()> {
        if let Some(store) = &mut self.store {
            self.state = store.recover()?;
        }
        Ok(())
    }

    fn commit(&mut self, commit_plan: &CommitPlan, export: bool, copy: bool) -> Result<Summary, CommitError> {
        let mut warm =
            self.warm.take().filter(|warm| !commit_plan.kind.recounts() && Arc::ptr_eq(&warm.plan, &commit_plan.plan));
        let (Some(store), state) = (&self.store, self.state.as_ref()) else { return Ok(Summary::default()) };
        let remap = !commit_plan.kind.keeps_ids() && state.map_or(Ok(false), |state| self.can_read_ids(state))?;
        commit_plan.log();
        let builder = JobBuilder {
            pipeline: self.pipeline,
            commit_plan,
            state,
            base: file_stats::remaining(store.root(), state, commit_plan)?,
            histories: Histories::new(commit_plan, state),
            sequence: Sequence::new(self.pipeline, commit_plan, state),
            export,
            copy,
            remap,
            stop: &self.options.stop,
        };
        let staging = store.stage()?;
        let writer = TableWriter { store, staging: &staging, commit_plan, options: &self.options };
        // A table that is being replaced under a watch will soon be whole again.
        let for_now = |error: Error| {
            if self.is_under_way && error.kind() != ErrorKind::Stopped { error.with_kind(ErrorKind::Io) } else { error }
        };
        let attached = writer.write_all(state).map_err(for_now)?;
        let mut outcome = Outcome::default();
        let mut runs = None;
        if commit_plan.kind.makes_version() || export {
            let kept = state.filter(|_| commit_plan.kind.keeps_ids());
            let started = warm.take().map_or_else(|| self.start_workers(commit_plan.plan.clone(), kept), Ok)?;
            let execution = Execution {
                builder: &builder,
                store,
                staging: &staging,
                attached: &attached,
                executor: &self.executor,
                options: &self.options,
                is_last: self.mode != Mode::Watch,
                skips: (0..self.pipeline.inputs.len())
                    .map(|input| matches!(self.policy(input), OnBadFile::Skip))
                    .collect(),
            };
            let executed = execution.run(&mut warm.insert(started).workers)?;
            (outcome, runs) = (executed.0, Some(executed.1));
            info!(rows_read = outcome.rows_read, shards = outcome.shards.len(), "the workers have finished");
        }
        let running_stats = file_stats::store(&staging, store.next_sequence(), self.pipeline, commit_plan, &outcome)?;
        let mut settled = settle(&builder, &outcome, runs.as_ref(), running_stats, attached)?;
        let commit = Publisher::new(store, &staging).prepare(&builder, &outcome, &settled)?;
        let mut warnings = checks::numeric_warnings(state, &settled.state);
        warnings.extend(checks::row_warnings(commit_plan, &outcome, &settled.state));
        warnings.extend(histories::warnings(&outcome, &settled.state));
        if commit_plan.kind.makes_version() {
            let memory = self.options.memory().saturating_mul(self.executor.processes() as u64);
            warnings.extend(sequence::warnings(&outcome, &settled.state, memory));
        }
        // The ranges of a shared table close with their first fit.
        let has_shared_table = commit_plan.plan.program.vocabularies.iter().any(|own| own.shared_table.is_some());
        if commit_plan.kind.recounts() && has_shared_table {
            warm = None;
        }
        self.options.stop.check()?;
        if let Some(store) = &mut self.store {
            store.commit(&staging, commit, self.state.as_mut(), &mut settled.state)?;
        }
        info!(generation = settled.state.generation, version = settled.state.version, "published");

        commit_plan.warnings.iter().chain(&warnings).for_each(|warning| self.options.warn(warning));
        commit_plan.reads.iter().for_each(|read| {
            self.quarantine.clear(commit_plan.discovery.members[read.member].input, &read.opened.found)
        });
        self.warm = warm.filter(|_| self.mode == Mode::Watch);
        self.state = Some(settled.state);
        let note = settled.note;
        let added = commit_plan.reads.iter().filter(|read| commit_plan.discovery.members[read.member].record.is_none());
        Ok(Summary {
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
            arrivals: added.map(|read| read.opened.found.stamp.changed.max(read.opened.found.stamp.modified)).collect(),
            ..Summary::default()
        })
    }

    /// Says how much will spill to disk, if any will. `input` are the rows to read, and their bytes.
    fn forecast_spill(&self, plan: &Plan, input: (u64, u64)) {
        let budget = Budget::new(&self.options, &self.pipeline.output.folder.join(STATE));
        budget.forecast(plan, input, self.executor.processes(), &self.options);
    }

    fn policy(&self, input: usize) -> OnBadFile {
        let default = if self.mode == Mode::Watch { OnBadFile::Skip } else { OnBadFile::Fail };
        self.pipeline.inputs[input].on_bad_file.unwrap_or(default)
    }

    /// `kept` is the commit whose ids stay.
    fn start_workers(&self, plan: Arc<Plan>, kept: Option<&State>) -> Result<Warm> {
        let folder = self.pipeline.output.folder.join(STATE);
        let workers = self.executor.start_workers(&plan, kept, self.storage.clone(), &folder, &self.options)?;
        Ok(Warm { workers, plan })
    }

    /// A rebuild is the way out of damaged vocabularies, so it must not depend on them.
    fn can_read_ids(&self, state: &State) -> Result<bool> {
        let read = |extent| read_frames(&self.pipeline.output.folder, extent)?.try_for_each(|frame| frame.map(drop));
        let extents = state.keyed_extents();
        let problem = damage_apart(&self.pipeline.output.folder, extents.iter().try_for_each(read))?.err();
        Ok(problem.inspect(|error| self.options.warn(format!("no remap tables can be written: {error}"))).is_none())
    }
}

fn forecast(commit_plan: &CommitPlan, state: Option<&State>) -> Summary {
    let rows = |written_only: bool| {
        commit_plan.reads.iter().filter(|read| read.written || !written_only).map(|read| read.opened.rows()).sum()
    };
    let in_shards = state.map(State::written_files).unwrap_or_default();
    Summary {
        files_added: commit_plan.files_added(),
        files_removed: commit_plan.discovery.removed.len() as u64,
        rows_read: rows(false),
        // How many rows events make is not known before they are read.
        rows_written: if commit_plan.plan.program.sequence.is_some() { 0 } else { rows(true) },
        rows_removed: commit_plan
            .discovery
            .removed
            .iter()
            .filter(|record| in_shards.contains(&record.id) && commit_plan.writes)
            .map(|record| record.rows)
            .sum(),
        dry_run: Some(commit_plan.describe(state.is_none())),
        ..Summary::default()
    }
}
