//! Writes files through a plan to a plain folder of Parquet files, in order, with no state of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use shardmill_base::error::{Error, Result};
use shardmill_base::stored;
use shardmill_operators::runs::Table;

use crate::exec::executor::Executor;
use crate::exec::job::assign::Assigner;
use crate::exec::job::budget::Budget;
use crate::exec::job::histories::HistoryOrders;
use crate::exec::job::messages::{Job, Load, Reading, SplitOrder};
use crate::exec::job::outcome::{Collector, Outcome};
use crate::exec::job::restore::restore;
use crate::exec::job::sequence::SequenceOrder;
use crate::model::state::State;
use crate::options::Options;
use crate::pipeline::Plan;
use crate::published::tables;
use crate::source::{InputFile, batch_bytes};
use crate::store::{Delivery, Disk, Staging};

pub(super) struct Conversion<'a> {
    pub plan: Arc<Plan>,
    /// The dataset whose fitted values are used.
    pub fitted: Option<(&'a Path, &'a State)>,
    pub files: Vec<Arc<InputFile>>,
    pub order: SplitOrder,
}

/// What a command that converts files has written.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Written {
    /// How many files were read.
    pub files_read: u64,
    /// How many rows were written.
    pub rows_written: u64,
    /// The files that were written, in reading order.
    pub files: Vec<PathBuf>,
    /// Wall time.
    pub seconds: f64,
}

pub(crate) struct Converted {
    pub files: Vec<PathBuf>,
    pub rows_read: u64,
    pub rows_written: u64,
}

/// An error if the folder has files that the new ones would be mixed with, or would overwrite.
pub(super) fn check_destination(destination: &Path, side_files: &[&str]) -> Result<()> {
    let is_mixed = |name: &String| {
        let is_part = name.starts_with("part-") && name.ends_with(".parquet");
        is_part || side_files.contains(&name.as_str())
    };
    let mut mixed = stored::names_in(destination)?.into_iter().filter(is_mixed).min();
    for name in side_files.iter().filter(|name| name.contains('/')) {
        mixed = mixed.or(stored::size(&destination.join(name))?.map(|_| name.to_string()));
    }
    match mixed {
        Some(name) => Err(Error::output("it would be mixed with the new files")
            .with_remedy("remove it, or choose another folder")
            .in_file(destination.join(name).display())),
        None => Ok(()),
    }
}

impl Conversion<'_> {
    pub fn write(self, destination: &Path, options: &Options) -> Result<Converted> {
        let mut delivery = Delivery::to(destination, options);
        let staging = delivery.stage()?;
        let outcome = self.encode(&staging, options)?;
        let files = self.publish(&outcome, &staging, &delivery)?;
        Ok(Converted { files, rows_read: outcome.rows_read, rows_written: outcome.rows_written })
    }

    pub fn encode(&self, staging: &Staging, options: &Options) -> Result<Outcome> {
        let count = options.worker_count();
        let state = self.fitted.map(|(_, state)| state);
        let statistics = state
            .iter()
            .flat_map(|state| &state.statistics)
            .map(|statistic| (statistic.in_use, Default::default()))
            .collect();
        let job = Job {
            sequence_order: state.and_then(|state| state.sequence.as_ref()).map(SequenceOrder::to_apply),
            is_last: true,
            batch_bytes: batch_bytes(options),
            staging: staging.folder().to_owned(),
            splits: vec![self.order.clone()],
            statistics,
            ..Job::default()
        };
        let mut assigner = Assigner::new(job, count);
        let is_plain_records = matches!(&self.plan.sinks.formats[..], [only] if only.traits.whole_copy.is_some());
        if is_plain_records && self.plan.program.nodes.is_empty() {
            let mut rows = 0;
            assigner.job.streamed.push(rows);
            for file in &self.files {
                rows += file.rows();
                assigner.job.streamed.push(rows);
            }
        }
        self.files.iter().try_for_each(|file| assigner.scan(file, Reading::of(file), None))?;

        Budget::prepare(options)?;
        if assigner.job.streamed.is_empty() {
            Budget::new(options, staging.folder()).forecast(&self.plan, assigner.input(), 1, options);
        }
        if let Some((root, state)) = self.fitted {
            assigner.job.root = root.to_owned();
            assigner.job.joins =
                tables::runs_of(&self.plan.program.joins, |path| Some(&state.attached.get(path)?.indexes))?;
            // No count is needed, so those in a log are not loaded.
            let purpose = if state.log.extents.is_empty() { Load::Restore } else { Load::RestorePublished };
            restore(&mut assigner, state, &self.plan, purpose);
            assigner.job.histories = HistoryOrders::of(state);
            let tails = (0..).zip(&state.histories).map(|(history, own)| (Table::Tails(history), own.tails.clone()));
            assigner.job.runs.extend(tails);
        }
        let mut workers =
            Executor::default().start_workers(&self.plan, state, Arc::new(Disk), staging.folder(), options)?;
        let mut collector = Collector::new(staging, options, assigner.rows());
        workers.execute(assigner.job, options, |report| collector.receive(report)).map_err(|failure| failure.error)?;
        self.files.iter().try_for_each(|file| file.found.check_unchanged()).and_then(|()| collector.finish())
    }

    fn publish(&self, outcome: &Outcome, staging: &Staging, delivery: &Delivery) -> Result<Vec<PathBuf>> {
        let mut names: Vec<String> = outcome.shard_names().cloned().collect();
        // With no rows, one empty file still gives the columns.
        if names.is_empty() {
            names.push("empty".to_owned());
            staging.write(&names[0], &self.plan.sinks.spec.parquet().file_of(Vec::new())?)?;
        }
        let mut files = Vec::new();
        for (index, name) in names.iter().enumerate() {
            match delivery.deliver(&staging.path(name), &format!("part-{index:05}.parquet")) {
                Ok(path) => files.push(path),
                Err(error) => {
                    // Some of the parts would look like all of them.
                    files.iter().for_each(|path| _ = stored::remove(path));
                    return Err(error);
                }
            }
        }
        Ok(files)
    }
}
