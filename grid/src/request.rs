//! What a caller asks for, and what it gets back.

use std::path::PathBuf;

/// What to do with a store that is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Build it again.
    Replace,
    /// Build it again, unless the config and the sources' coordinates are as they were.
    ReplaceIfChanged,
    /// Leave it as it is.
    Keep,
    /// Write only the steps that are new or have changed in the sources, and keep those that they have lost.
    Append,
}

/// A type for all targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dtype {
    /// Single precision.
    Float32,
    /// Double precision.
    Float64,
}

/// Which gridded dataset to build, and where.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// A config of mllam-data-prep.
    pub config: PathBuf,
    /// The Zarr store to write, as a folder or a URL in a bucket.
    pub output: PathBuf,
    /// What to do with a store that is there.
    pub mode: Mode,
    /// 2 or 3. With none: that of the store to append to, or else 2.
    pub zarr_format: Option<u8>,
    /// With none: that of the store to append to, or else the one that holds all features of each target.
    pub dtype: Option<Dtype>,
    /// A store whose statistics this one takes, in place of its own. They stay through later appends.
    pub statistics_from: Option<PathBuf>,
    /// In an append, the steps from this time on are read again, even if their files seem unchanged.
    pub redo_from: Option<String>,
    /// A store may be replaced although it holds steps that the sources have lost.
    pub drops_kept_steps: bool,
}

impl Request {
    /// One that replaces the store with the config's name and the ending `.zarr`.
    pub fn new(config: impl Into<PathBuf>) -> Self {
        let config = config.into();
        Self {
            output: config.with_extension("zarr"),
            config,
            mode: Mode::Replace,
            zarr_format: None,
            dtype: None,
            statistics_from: None,
            redo_from: None,
            drops_kept_steps: false,
        }
    }
}

/// What one build or append did.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Whether the store has changed.
    pub committed: bool,
    /// How many it has along the dimension of the splits, or of time.
    pub steps: usize,
    /// How many of those are new.
    pub steps_added: usize,
    /// How many were written again, since the sources have changed there.
    pub steps_revised: usize,
    /// How many the sources no longer have.
    pub steps_kept: usize,
    /// How many chunks were written.
    pub chunks_written: u64,
    /// Wall time.
    pub seconds: f64,
}
