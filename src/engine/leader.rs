//! The leader: brings an output folder up to date with its inputs, one commit at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shardmill_base::error::{Error, ErrorKind, Result};
use tracing::{debug, info};

use super::attempt::{Attempt, Warm};
use super::commit::checks;
use super::commit::draft::Draft;
use super::discover::compare::discover;
use super::discover::discovery::Rules;
use super::discover::error::CommitError;
use super::discover::exclusions::Exclusions;
use super::discover::growing::Growing;
use super::discover::quarantine::Quarantine;
use super::dry_run;
use super::plan::attachments::Attachments;
use super::plan::commit_plan::CommitPlan;
use super::plan::opening::Opened;
use super::plan::planner::Planner;
use super::refresh::{self, Refresh};
use crate::exec::executor::Executor;
use crate::exec::job::budget::Budget;
use crate::model::state::State;
use crate::options::{Options, Summary};
use crate::pipeline::{OnBadFile, Pipeline, Plan};
use crate::sink::metadata::{manifest, stats};
use crate::store::{Inventory, STATE, Storage, Store};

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
    exclusions: Exclusions,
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
            opened: Opened::new(executor.clone()),
            executor,
            mode,
            warm: None,
            store,
            storage,
            state,
            plan: None,
            exclusions: Exclusions::default(),
            quarantine: Quarantine::default(),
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
                Err(CommitError::Checks(files, _)) if watching => {
                    files
                        .into_iter()
                        .for_each(|(input, file, error)| self.quarantine.hold_back(input, &file, error, &self.options));
                    continue;
                }
                Err(CommitError::Other(error) | CommitError::Checks(_, error)) => return Err(error),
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
        self.options.reranked.clear();
        self.opened.clear();
        self.is_under_way = true;
        self.retire_record_of_erasure()?;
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

    /// The record of an erasure names the shards that it has retired, whose folders may be named after an erased value.
    fn retire_record_of_erasure(&mut self) -> Result<()> {
        let is_due = |state: &State| {
            state.erased_in == state.version && self.store.as_ref().is_some_and(Store::names_retired_partitions)
        };
        if self.state.as_ref().is_some_and(is_due) { self.refresh(false, false) } else { Ok(()) }
    }

    /// Commits the last state again, with no new version. `export` and `copy` say what it brings up to date.
    fn refresh(&mut self, export: bool, copy: bool) -> Result<()> {
        let Some(state) = &self.state else { return Ok(()) };
        let planned = refresh::plan(self.pipeline, state, self.plan.clone());
        match planned.and_then(|own| own.map(|own| self.commit(&own, export, copy)).transpose()) {
            Err(CommitError::Other(error)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Brings the whole copies up to the last commit, whatever has arrived since.
    pub fn finish(&mut self) -> Result<()> {
        self.resume()?;
        self.options.stop = self.options.stop.only_by_failure();
        let Some(state) = self.state.as_ref().filter(|state| state.lags() && !self.pipeline.is_edited_since(state))
        else {
            return Ok(());
        };
        self.refresh(state.categories_lag, true)
    }

    fn attempt(&mut self, export: bool) -> Result<Summary, CommitError> {
        self.options.begin_phase(Some("open and plan"));
        let pipeline = self.pipeline;
        let mut warnings = Vec::new();
        let exclusions =
            self.exclusions.refreshed(pipeline, self.state.as_ref(), &self.quarantine, &self.options, &mut warnings);
        // Nothing is committed while a list cannot be read, since its rows might come in.
        let waits = |error: &Error| self.mode == Mode::Watch && error.kind() == ErrorKind::Input;
        self.exclusions =
            exclusions.map_err(|error| if waits(&error) { error.with_kind(ErrorKind::Io) } else { error })?;
        if self.exclusions.erase() || !self.options.reranked.is_empty() {
            self.migrate()?;
        }
        let state = self.state.as_ref();
        let rules = Rules {
            patient: self.mode == Mode::Watch,
            drop_missing: self.options.drop_missing,
            quarantine: &self.quarantine,
            stop: &self.options.stop,
        };
        let discovery = discover(pipeline, state, &rules)?;
        debug!(files = discovery.members.len(), removed = discovery.removed.len(), "listed the inputs");
        warnings.extend(discovery.warnings.iter().cloned());
        self.quarantine.warn_once(&warnings, &self.options);
        let planner = Planner {
            pipeline,
            options: &self.options,
            state,
            plan: self.plan.clone(),
            exclusions: Some(&self.exclusions),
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
            let mut summary = dry_run::forecast(pipeline, &commit_plan, state);
            if self.options.check {
                summary.checks = dry_run::check(pipeline, &commit_plan, state, &self.options, self.skips())?;
            }
            return Ok(summary);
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
        let may_free_ids = commit_plan.plan.program.recycles() && commit_plan.kind.makes_version();
        let lags =
            commit_plan.changes_counts(pipeline) || may_free_ids || state.is_some_and(|state| state.categories_lag);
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
        let skips = self.skips();
        let Some(store) = &mut self.store else { return Ok(Summary::default()) };
        let attempt = Attempt {
            pipeline: self.pipeline,
            options: &self.options,
            executor: &self.executor,
            storage: &self.storage,
            commit_plan,
            state: self.state.as_ref(),
            is_rollback: false,
            export,
            copy,
            is_last: self.mode != Mode::Watch,
            skips,
            is_under_way: self.is_under_way,
        };
        let staging = store.stage()?;
        let mut warm = self.warm.take();
        let mut prepared = attempt.prepare(&Draft::of(store, staging.clone()), &mut warm)?;
        self.options.stop.check()?;
        store.commit(&staging, prepared.commit, self.state.as_mut(), &mut prepared.state)?;
        info!(generation = prepared.state.generation, version = prepared.state.version, "published");

        prepared.warnings.iter().for_each(|warning| self.options.warn(warning));
        commit_plan.reads.iter().for_each(|read| {
            self.quarantine.clear(commit_plan.discovery.members[read.member].input, &read.opened.found)
        });
        self.warm = warm.filter(|_| self.mode == Mode::Watch);
        self.state = Some(prepared.state);
        Ok(prepared.summary)
    }

    /// Values can be taken only out of runs, so a dataset of format 1 first gets those, in a commit with no new version.
    fn migrate(&mut self) -> Result<()> {
        let (Some(store), Some(state)) = (&mut self.store, &mut self.state) else { return Ok(()) };
        if state.log.extents.is_empty() {
            return Ok(());
        }
        let refresh = Refresh::of(state, store.root(), &self.pipeline.registry, &self.storage, &self.options)?;
        let staging = store.stage()?;
        *state = refresh.commit(store, staging, &mut state.clone(), state).inspect_err(|_| store.abandon(false))?;
        Ok(())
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

    /// By input, whether its bad files are skipped.
    fn skips(&self) -> Vec<bool> {
        (0..self.pipeline.inputs.len()).map(|input| self.policy(input) == OnBadFile::Skip).collect()
    }
}
