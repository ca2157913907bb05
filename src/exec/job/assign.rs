//! Turns what has to be done into tasks, and deals them to the workers.

use arrow_schema::Field;
use shardmill_base::error::Result;

use super::messages::{Job, Load, Reading, Task};
use crate::model::ledger::Extent;
use crate::source::{Chunk, InputFile};
use crate::steps::Predicate;

/// Hashing a byte of a file takes about this many times less than decoding and counting one.
const DIGEST_SPEEDUP: u64 = 20;

/// A job that is being put together. Each task goes to the worker that has the least so far.
pub(crate) struct Assigner {
    pub job: Job,
    loads: Vec<u64>,
    /// By file.
    rows_to_read: Vec<u64>,
    bytes_to_read: u64,
    rows_to_write: u64,
}

impl Assigner {
    pub fn new(job: Job, workers: usize) -> Self {
        Self { job, loads: vec![0; workers], rows_to_read: Vec::new(), bytes_to_read: 0, rows_to_write: 0 }
    }

    pub fn add(&mut self, task: Task, cost: u64) {
        let worker = (0..self.loads.len()).min_by_key(|&worker| self.loads[worker]).unwrap_or(0);
        self.loads[worker] += cost.max(1);
        self.job.tasks.push((worker, task));
    }

    /// Leaves out the row groups whose statistics show that no row passes `filter`.
    pub fn scan(&mut self, opened: &InputFile, reading: Reading, filter: Option<&Predicate>) -> Result<()> {
        let file = self.job.files.len();
        let mut chunks = opened.chunks(self.loads.len())?;
        if let Some(filter) = filter {
            chunks.retain(|chunk| {
                filter.may_pass(|column| {
                    opened.facts().bounds(chunk, &Field::new(&column.name, column.data_type.clone(), true))
                })
            });
        }
        let rows: u64 = chunks.iter().map(Chunk::rows).sum();
        self.rows_to_read.push(rows);
        self.bytes_to_read += chunks.iter().map(|chunk| chunk.bytes).sum::<u64>();
        self.rows_to_write += if reading.written { rows } else { 0 };
        if opened.facts().is_stream() {
            self.add(Task::Unpack { file }, chunks.iter().map(|chunk| chunk.bytes).sum());
        } else {
            for chunk in chunks {
                let cost = chunk.bytes;
                self.add(Task::Scan { file, chunk }, cost);
            }
        }
        self.add_file(reading);
        Ok(())
    }

    /// For a file that belongs to the job, though none of its rows is read.
    pub fn pass_over(&mut self, reading: Reading) {
        self.rows_to_read.push(0);
        self.add_file(reading);
    }

    /// How many of a file's rows will be read.
    pub fn rows_of(&self, file: usize) -> u64 {
        self.rows_to_read[file]
    }

    fn add_file(&mut self, reading: Reading) {
        let rows_before = self.job.files.last().map_or(0, |last| last.rows_before + last.rows);
        self.job.files.push(Reading { rows_before, ..reading });
    }

    pub fn digest(&mut self, file: usize, bytes: u64) {
        self.add(Task::Digest { file }, bytes / DIGEST_SPEEDUP);
    }

    pub fn load(&mut self, extents: &[Extent], purpose: Load, only: Option<&str>) {
        for extent in extents {
            self.add(Task::Load { extent: extent.clone(), purpose, only: only.map(str::to_owned) }, extent.bytes);
        }
    }

    /// How many rows will be read, and about how large they are.
    pub fn input(&self) -> (u64, u64) {
        (self.rows_to_read.iter().sum(), self.bytes_to_read)
    }

    /// How many rows will be read, and how many written.
    pub fn rows(&self) -> (u64, u64) {
        // How many rows events make is not known beforehand.
        let rows_to_write = if self.job.sequence_order.is_some() { 0 } else { self.rows_to_write };
        (self.rows_to_read.iter().sum(), rows_to_write)
    }
}
