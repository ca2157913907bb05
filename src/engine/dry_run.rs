//! What a dry run says of a planned commit.

use std::sync::Arc;

use shardmill_base::error::IoContext;

use super::attempt::Attempt;
use super::commit::draft::Draft;
use super::discover::error::CommitError;
use super::plan::commit_plan::CommitPlan;
use crate::exec::executor::Executor;
use crate::model::state::State;
use crate::options::{CheckResult, Options, Summary};
use crate::pipeline::Pipeline;
use crate::store::{Disk, Staging, Storage};

/// No commit has this number.
const SEQUENCE: u64 = u64::MAX / 2;

/// From the files' lists and footers alone.
pub(super) fn forecast(pipeline: &Pipeline, commit_plan: &CommitPlan, state: Option<&State>) -> Summary {
    let rows = |written_only: bool| {
        commit_plan.reads.iter().filter(|read| read.written || !written_only).map(|read| read.opened.rows()).sum()
    };
    let in_shards = state.map(State::written_files).unwrap_or_default();
    let removed =
        commit_plan.discovery.removed.iter().filter(|record| in_shards.contains(&record.id) && commit_plan.writes);
    Summary {
        files_added: commit_plan.files_added(),
        files_removed: commit_plan.discovery.removed.len() as u64,
        rows_read: rows(false),
        // How many rows events make is not known before they are read.
        rows_written: if commit_plan.plan.program.sequence.is_some() { 0 } else { rows(true) },
        rows_removed: removed.map(|record| record.rows).sum(),
        dry_run: Some(commit_plan.describe(pipeline, state.is_none())),
        ..Summary::default()
    }
}

/// Does the commit's work in this process and in a temporary folder, for the figures of the checks. `skips` says for each
/// input whether its bad files are skipped.
pub(super) fn check(
    pipeline: &Pipeline,
    commit_plan: &CommitPlan,
    state: Option<&State>,
    options: &Options,
    skips: Vec<bool>,
) -> Result<Vec<CheckResult>, CommitError> {
    if commit_plan.plan.checks.is_empty() {
        options.warn("the pipeline has no `checks`");
    }
    if commit_plan.plan.checks.is_empty() || commit_plan.reads.is_empty() {
        return Ok(Vec::new());
    }
    let parent = options.scratch.clone().unwrap_or_else(std::env::temp_dir);
    let folder = tempfile::Builder::new().prefix("shardmill-check-").tempdir_in(&parent).doing("write to", &parent)?;
    let storage: Arc<dyn Storage> = Arc::new(Disk);
    let staging = Staging::new(folder.path().to_owned(), storage.clone());
    let attempt = Attempt {
        pipeline,
        options,
        executor: &Executor::default(),
        storage: &storage,
        commit_plan,
        state,
        is_rollback: false,
        export: false,
        copy: false,
        is_last: true,
        skips,
        is_under_way: false,
    };
    let draft = Draft { root: &pipeline.output.folder, sequence: SEQUENCE, staging, store: None };
    Ok(attempt.prepare(&draft, &mut None)?.summary.checks)
}
