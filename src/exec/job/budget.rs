//! How a process's memory limit is divided, and what is said when it does not reach.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use shardmill_base::error::{Error, ErrorKind, IoContext, Result};
use shardmill_base::paths::is_remote;
use shardmill_operators::{Exhausted, Limits};

use crate::options::machine::free_disk;
use crate::options::{Device, Event, Options};
use crate::pipeline::Plan;
use crate::sink::fixed_width;
use crate::store::from_failure;

/// The program, its threads and the leader's own data.
const BASE: u64 = 24 << 20;

/// For each worker. With less, its tables would spill after every batch.
const LEAST_FOR_TABLES: u64 = 64 << 10;

#[derive(Clone)]
pub(crate) struct Budget {
    limit: u64,
    workers: u64,
    scratch: PathBuf,
    pub device: Device,
}

impl Budget {
    /// Without `--scratch`, spill files go to `fallback`, or to the system's temporary folder if that is in a bucket.
    pub fn new(options: &Options, fallback: &Path) -> Self {
        let fallback = || if is_remote(fallback) { std::env::temp_dir() } else { fallback.to_owned() };
        let scratch = options.scratch.clone().unwrap_or_else(fallback);
        Self { limit: options.memory(), workers: options.worker_count() as u64, scratch, device: options.device }
    }

    /// Tries the device and the folder that the user has given, so that a wrong one shows before any work is done.
    pub fn prepare(options: &Options) -> Result<()> {
        options.device.gpus(options.worker_count())?;
        let Some(folder) = &options.scratch else { return Ok(()) };
        let made = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        made.map(drop).doing("write to this `--scratch` folder", folder)
    }

    pub fn limits(&self) -> Limits {
        let share = self.limit / self.workers;
        // What is left when each worker has so much for the batch or the block that it is working on.
        let less = |each: u64| self.limit.saturating_sub(BASE + self.workers * each);
        let mut limits = Limits::default();
        limits.workers = self.workers as usize;
        limits.room = less((share / 3 * 2).min(share / 8 + (512 << 20))) as usize;
        limits.tables = (limits.room / 3 * 2).max((self.workers * LEAST_FOR_TABLES) as usize);
        limits.in_flight = (share / 16).clamp(256 << 10, 32 << 20) as usize;
        limits.scratch.clone_from(&self.scratch);
        limits
    }

    pub fn explain(&self, exhausted: Exhausted) -> Error {
        match exhausted {
            Exhausted::Scratch(cause) => {
                let error = Error::io("spill rows to this folder", &self.scratch, &cause);
                Error::new(ErrorKind::Io, error)
                    .with_remedy("`--scratch` names another folder, and a higher `--memory-limit` needs less of it")
            }
            Exhausted::Runs(failure) => from_failure(failure),
            other => Error::internal(format!("{other:?}")),
        }
    }

    /// Says how much each process will spill, if it will. `input` are the rows to read, and their bytes.
    pub fn forecast(&self, plan: &Plan, (rows, bytes): (u64, u64), processes: usize, options: &Options) {
        // An id waits as a code and, at worst, a slot at its owner.
        let widths = plan
            .sinks
            .spec
            .columns
            .iter()
            .map(|column| column.ids.map_or(fixed_width(column.field.data_type()), |_| Some(6)));
        let fixed: u64 = widths.clone().flatten().sum::<u64>() + if plan.ordering.is_some() { 48 } else { 0 };
        let needed =
            (rows * fixed + if widths.clone().all(|width| width.is_some()) { 0 } else { bytes }) / processes as u64;
        if needed <= self.limits().room as u64 {
            return;
        }
        let place = self.scratch.display();
        let size = ByteSize(needed);
        let said = format!(
            "the rows do not fit the memory limit of {}, so about {size} of disk is needed in {place}",
            ByteSize(self.limit)
        );
        match free_disk(&self.scratch).filter(|&free| free < needed) {
            Some(free) => options
                .warn(format!("{said}, which has only {} free; `--scratch` names another folder", ByteSize(free))),
            None => options.tell(Event::Note(said)),
        }
    }
}
