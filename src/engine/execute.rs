//! Has the workers carry out a commit's job, and collects what they report.

use std::collections::BTreeMap;

use shardmill_base::error::{Error, ErrorKind};
use shardmill_base::wording::counted;

use super::commit::draft::Draft;
use super::commit::job_builder::JobBuilder;
use super::commit::journal::Journal;
use super::commit::runs::JobRuns;
use super::discover::error::CommitError;
use crate::exec::executor::Executor;
use crate::exec::job::budget::Budget;
use crate::exec::job::messages::{Failure, Job, Report};
use crate::exec::job::outcome::{Collector, Outcome};
use crate::exec::job::progress::Progress;
use crate::exec::workers::Workers;
use crate::model::state::StoredTable;
use crate::options::{Event, Options};
use crate::published::tables;
use crate::source::batch_bytes;

pub(super) struct Execution<'a> {
    pub builder: &'a JobBuilder<'a>,
    pub draft: &'a Draft<'a>,
    pub attached: &'a BTreeMap<String, StoredTable>,
    pub executor: &'a Executor,
    pub options: &'a Options,
    /// No job follows on these workers.
    pub is_last: bool,
    /// By input, whether its bad files are skipped.
    pub skips: Vec<bool>,
}

impl Execution<'_> {
    pub fn run(&self, workers: &mut Workers) -> Result<(Outcome, JobRuns), CommitError> {
        let Self { builder, draft, options, .. } = *self;
        let staging = &draft.staging;
        let commit_plan = builder.commit_plan;
        let (mut journal, resumed) = match draft.store {
            Some(store) => Journal::start(store, staging, builder.pipeline, commit_plan)?,
            None => Default::default(),
        };
        if !resumed.files.is_empty() {
            let files = counted(resumed.files.len() as u64, "file");
            options.tell(Event::Note(format!("going on with the counts of {files} from an earlier attempt")));
        }
        let threads = options.worker_count();
        let assigner = builder.assign(self.job()?, &resumed, self.executor.worker_count(options), threads)?;
        let budget = Budget::new(options, &draft.work_folder());
        budget.forecast(&commit_plan.plan, assigner.input(), self.executor.processes(), options);
        let mut collector = Collector::new(staging, options, assigner.rows());
        for (&file, own) in &resumed.files {
            collector.outcome.resume(file, own, builder.reads_again(file));
        }
        let followed = (0..).zip(&assigner.job.files).filter(|(_, file)| file.counted && !file.is_resumed);
        let mut progress = Progress::new(followed.map(|(file, _)| (file, assigner.rows_of(file))));
        let Job { runs: stored, merged, sequence, .. } = &assigner.job;
        let runs = JobRuns { stored: stored.clone(), merged: merged.clone(), sequence: *sequence };

        // A job that has met a file to skip goes on to count the others and find the other bad ones, so that one more
        // attempt is enough.
        let mut bad = BTreeMap::new();
        let ended = workers.execute(assigner.job, options, |report| {
            if let Some((journal, (file, own))) = journal.as_mut().zip(progress.receive(&report)) {
                journal.note(file, own)?;
            }
            match report {
                Report::Failed(Failure { error, file: Some(file) }) if self.is_skipped(file, &error) => {
                    bad.entry(file).or_insert(error);
                    Ok(())
                }
                Report::Failed(failure) => Err(failure),
                _ if !bad.is_empty() => Ok(()),
                other => collector.receive(other),
            }
        });
        match ended {
            Err(Failure { error, file: Some(file) }) => _ = bad.entry(file).or_insert(error),
            Err(Failure { error, .. }) if bad.is_empty() || error.kind() == ErrorKind::Stopped => {
                return Err(error.into());
            }
            _ => {}
        }
        options.begin_phase(Some("wait for the disk"));
        let outcome = if bad.is_empty() { collector.finish()? } else { Outcome::default() };
        options.begin_phase(Some("publish"));
        if bad.is_empty() {
            let reads = commit_plan.reads.iter().enumerate();
            bad.extend(reads.filter_map(|(file, read)| Some((file, read.opened.found.check_unchanged().err()?))));
        }
        if bad.is_empty() {
            return Ok((outcome, runs));
        }
        let blame =
            |(file, error): (usize, Error)| (self.input_of(file), commit_plan.reads[file].opened.found.clone(), error);
        Err(CommitError::Files(bad.into_iter().map(blame).collect()))
    }

    /// One that says where state is read and files are written.
    fn job(&self) -> Result<Job, Error> {
        let commit_plan = self.builder.commit_plan;
        // A commit that makes no version reads no row, and may keep an older table that has no runs.
        let joins = if commit_plan.reads.is_empty() { &[][..] } else { &commit_plan.plan.program.joins };
        Ok(Job {
            is_last: self.is_last,
            batch_bytes: batch_bytes(self.options),
            root: self.draft.root.to_owned(),
            staging: self.draft.staging.folder().to_owned(),
            sequence: self.draft.sequence,
            joins: tables::runs_of(joins, |path| Some(&self.attached.get(path)?.indexes))?,
            ..Job::default()
        })
    }

    fn input_of(&self, file: usize) -> usize {
        let commit_plan = self.builder.commit_plan;
        commit_plan.discovery.members[commit_plan.reads[file].member].input
    }

    fn is_skipped(&self, file: usize, error: &Error) -> bool {
        error.kind() == ErrorKind::Input && self.skips[self.input_of(file)]
    }
}
