//! `gpu-check`: each kernel and the whole job, on both devices.

use std::path::Path;

use serde::Serialize;
use shardmill_base::error::{Error, ErrorKind, IoContext, Result};
use shardmill_kernels::cuda::{Bandwidth, Throughput};

use super::clicks;
use crate::options::device::explain;
use crate::options::{Device, Options};
use crate::pipeline::Pipeline;

/// Each of its steps but the first has a kernel.
const PIPELINE: &str = "\
inputs:
  train: clicks/
steps:
  - derive: {clicked: \"event = 'click'\"}
  - fill_missing: {columns: [price, dwell_seconds], value: 0}
  - log: {columns: [price, dwell_seconds]}
  - normalize: {columns: [price, dwell_seconds], dtype: float32}
  - categorify: {columns: [user, item, device], freq_threshold: 2, dtype: int32}
output:
  path: out
  columns: [clicked, price, dwell_seconds, user, item, device]
  labels: [clicked]
  shards: 2
";

const DAYS: u64 = 4;

/// What [`gpu_check`] has measured.
#[derive(Serialize)]
#[non_exhaustive]
pub struct GpuCheck {
    /// One for each GPU.
    pub gpus: Vec<GpuFigures>,
    /// `None` if only the self-test ran.
    pub job: Option<JobFigures>,
}

/// A GPU that has passed the self-test.
#[derive(Serialize)]
#[non_exhaustive]
pub struct GpuFigures {
    /// As its driver gives it.
    pub name: String,
    /// How fast it copies. `None` if only the self-test ran.
    pub bytes_per_second: Option<Bandwidth>,
    /// How fast each kernel is, beside the CPU's.
    pub rows_per_second: Vec<Throughput>,
}

/// The demo's job, which has given the same shards on both devices.
#[derive(Serialize)]
#[non_exhaustive]
pub struct JobFigures {
    /// How many rows it read.
    pub rows: u64,
    /// Its wall time on the CPU.
    pub cpu_seconds: f64,
    /// Its wall time with the GPU.
    pub cuda_seconds: f64,
}

/// Checks every GPU kernel against the CPU's, and times them and a whole job on so many rows. With 0 rows, only the
/// self-test runs. `on_gpu` hears of each GPU as soon as it is done.
pub fn gpu_check(rows: u32, options: &Options, mut on_gpu: impl FnMut(&GpuFigures)) -> Result<GpuCheck> {
    let mut gpus = Vec::new();
    for gpu in Device::Cuda.gpus(usize::MAX)? {
        let mut figures =
            GpuFigures { name: gpu.name().to_owned(), bytes_per_second: None, rows_per_second: Vec::new() };
        if rows > 0 {
            figures.bytes_per_second = Some(gpu.bandwidth().map_err(|fault| explain(&fault))?);
            figures.rows_per_second =
                gpu.measure(rows as usize, options.worker_count()).map_err(|fault| explain(&fault))?;
        }
        on_gpu(&figures);
        gpus.push(figures);
        options.stop.check()?;
    }
    let job = if rows > 0 { Some(whole_job(rows.into(), options)?) } else { None };
    Ok(GpuCheck { gpus, job })
}

fn whole_job(rows: u64, options: &Options) -> Result<JobFigures> {
    let folder = tempfile::tempdir().doing("create a folder in", &std::env::temp_dir())?;
    (1..=DAYS).try_for_each(|day| clicks::write_day(folder.path(), day, rows.div_ceil(DAYS)))?;
    let run = |device: Device| {
        let pipeline = Pipeline::load(clicks::write_pipeline(folder.path(), PIPELINE)?)?;
        let summary = crate::engine::run(&pipeline, &options.clone().device(device))?;
        let out = pipeline.output_folder();
        let shards = shards(pipeline.output_folder())?;
        std::fs::remove_dir_all(out).doing("remove", out).map(|()| (summary, shards))
    };
    let (cpu, expected) = run(Device::Cpu)?;
    let (cuda, found) = run(Device::Cuda)?;
    if expected.is_empty() || found != expected {
        return Err(Error::new(ErrorKind::Device, "the GPU's shards are not the CPU's")
            .with_remedy("do not use `--device cuda` here"));
    }
    Ok(JobFigures { rows: cpu.rows_read, cpu_seconds: cpu.seconds, cuda_seconds: cuda.seconds })
}

/// A digest of each, in the order of their names.
fn shards(out: &Path) -> Result<Vec<u128>> {
    let files = walkdir::WalkDir::new(out.join("train")).sort_by_file_name().into_iter().flatten();
    files
        .filter(|file| file.path().extension().is_some_and(|extension| extension == "parquet"))
        .map(|file| {
            std::fs::read(file.path()).doing("read", file.path()).map(|bytes| xxhash_rust::xxh3::xxh3_128(&bytes))
        })
        .collect()
}
