//! Commits that read no input: they publish a state as it is, with all the files that are made of it.

use std::path::Path;
use std::sync::Arc;

use shardmill_base::error::{Error, Result};

use super::attempt::Attempt;
use super::commit::draft::Draft;
use super::discover::discovery::Discovery;
use super::discover::error::CommitError;
use super::plan::attachments::Attachments;
use super::plan::commit_plan::CommitPlan;
use super::plan::opening::Opened;
use super::plan::planner::Planner;
use crate::exec::executor::Executor;
use crate::model::state::State;
use crate::options::Options;
use crate::pipeline::{Pipeline, Plan};
use crate::published::StoredPipeline;
use crate::registry::Registry;
use crate::store::{Staging, Storage, Store};

pub(super) struct Refresh<'a> {
    pipeline: Pipeline,
    commit_plan: CommitPlan,
    storage: &'a Arc<dyn Storage>,
    options: &'a Options,
}

/// `known` is the plan of that state, if it is at hand.
pub(super) fn plan(
    pipeline: &Pipeline,
    state: &State,
    known: Option<(Arc<Plan>, Attachments)>,
) -> Result<Option<CommitPlan>, CommitError> {
    let options = Options::default();
    let planner = Planner {
        pipeline,
        options: &options,
        state: Some(state),
        plan: known,
        exclusions: None,
        writes: false,
        is_under_way: false,
    };
    planner.plan_commit(Discovery::unchanged(pipeline, state), &mut Opened::default())
}

fn plain(error: CommitError) -> Error {
    match error {
        CommitError::Other(error) | CommitError::Checks(_, error) => error,
        CommitError::Files(_) => Error::internal("a commit that reads no file has failed on one"),
    }
}

impl<'a> Refresh<'a> {
    /// With the pipeline that the state has stored.
    pub fn of(
        state: &State,
        root: &Path,
        registry: &Registry,
        storage: &'a Arc<dyn Storage>,
        options: &'a Options,
    ) -> Result<Self> {
        let mut pipeline = StoredPipeline::of(root, state).parse(registry)?;
        pipeline.output.folder = root.to_owned();
        let commit_plan =
            plan(&pipeline, state, None).map_err(plain)?.ok_or_else(|| Error::internal("a commit has no plan"))?;
        Ok(Self { pipeline, commit_plan, storage, options })
    }

    /// Makes the commit that follows `latest` and has `state`, and returns what it has stored. Some of its segments may be
    /// in `staging`, and any other file may have been retired.
    pub fn commit(&self, store: &mut Store, staging: Staging, latest: &mut State, state: &State) -> Result<State> {
        let attempt = Attempt {
            pipeline: &self.pipeline,
            options: self.options,
            executor: &Executor::default(),
            storage: self.storage,
            commit_plan: &self.commit_plan,
            state: Some(state),
            is_rollback: true,
            export: true,
            copy: true,
            is_last: true,
            skips: Vec::new(),
            is_under_way: false,
        };
        let draft = Draft::of(store, staging.clone());
        let mut prepared = attempt.prepare(&draft, &mut None).map_err(plain)?;
        self.options.stop.check()?;
        store.commit(&staging, prepared.commit, Some(latest), &mut prepared.state)?;
        Ok(prepared.state)
    }
}
