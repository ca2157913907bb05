//! A function for each command of the command line. Each result serializes to what `--json` prints.
//!
//! ```no_run
//! let status = shardmill::commands::status("out")?;
//! for finding in &status.findings {
//!     println!("{}: {}", finding.problem, finding.remedy);
//! }
//! # Ok::<(), shardmill::Error>(())
//! ```

mod clicks;
pub(crate) mod demo;
mod export;
mod gpu_check;
#[cfg(feature = "grid")]
mod grid;

#[cfg(feature = "grid")]
pub use shardmill_grid::{Dtype as GridDtype, Mode as GridMode, Request as GridRequest, Summary as GridSummary};

pub use self::demo::{Demo, DemoColumn, demo};
pub use self::export::{Exported, export};
pub use self::gpu_check::{GpuCheck, GpuFigures, JobFigures, gpu_check};
#[cfg(feature = "grid")]
pub use self::grid::{grid, watch_grid};
pub use crate::engine::{RolledBack, fit, rollback, run, watch};
pub use crate::expr::functions;
pub use crate::pipeline::schema;
pub use crate::published::status::{
    ColumnStatus, FileStatus, Finding, HistoryStatus, SequenceStatus, SplitStatus, Status, VocabularyStatus, status,
    status_at,
};
pub use crate::published::tags::{Tag, delete_tag, tag, version_of};
pub use crate::published::verify::{DamagedFile, Verification, verify};
pub use crate::tools::Written;
pub use crate::tools::init::init;
pub use crate::tools::inspect::{ColumnFacts, FileFacts, Inspection, inspect};
pub use crate::tools::regenerate::{Regeneration, regenerate};
pub use crate::tools::to_binary::parquet_to_binary;
pub use crate::tools::transform::{transform, transform_with};
pub use crate::tools::validate::{Limits, Problem, Validation, validate};
