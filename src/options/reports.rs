//! What a caller is told, during the work and after it.

use serde::{Deserialize, Serialize};

/// Something to tell the user while the work goes on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A commit has advanced.
    #[non_exhaustive]
    Progress {
        /// Rows read so far, and in all.
        read: (u64, u64),
        /// Rows written so far, and in all.
        written: (u64, u64),
    },
    /// A gridded dataset has advanced: its values so far, and in all.
    #[doc(hidden)]
    Values(u64, u64),
    /// Something that does not stop the work, but that the user should know.
    Warning(String),
    /// Something that is good to know, such as how much disk the work will need.
    Note(String),
}

/// What one commit did. A replaced file counts as one removed and one added.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The dataset's version afterwards; 0 if it has none yet.
    pub version: u64,
    /// Ids are comparable within a generation.
    pub generation: u64,
    /// Whether there is a new version.
    pub committed: bool,
    /// Files that were new to the dataset.
    pub files_added: u64,
    /// Files that were taken out.
    pub files_removed: u64,
    /// Bad files that were passed over, and those that a watch holds back because a check has failed.
    pub files_skipped: u64,
    /// Input rows that were decoded.
    pub rows_read: u64,
    /// Those of them that were left out, since they lie in no range of their input's `split`.
    pub rows_unassigned: u64,
    /// Those that were left out under `duplicates: ignore`.
    pub rows_duplicate: u64,
    /// Rows that were encoded and written to shards.
    pub rows_written: u64,
    /// Rows that left the shards: those of removed files, or of sequences that have changed.
    pub rows_removed: u64,
    /// Shards that were written.
    pub shards_written: u64,
    /// Values that got an id.
    pub new_ids: u64,
    /// Wall time.
    pub seconds: f64,
    /// In a dry run, what would be done. The figures above then say what would be read and written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<Vec<String>>,
    /// What the pipeline's `checks` have found in the added rows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckResult>,
    /// When each added file was put in place, in nanoseconds since 1970.
    #[serde(skip)]
    pub(crate) arrivals: Vec<i64>,
}

/// What one of a pipeline's `checks` has found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckResult {
    /// Its key, such as `max_null_rate`.
    pub check: String,
    /// Its column, its vocabulary or its expression. `min_rows` has none.
    pub subject: Option<String>,
    /// What was measured. For `expect`, it is the number of rows for which the expression is false.
    pub figure: f64,
    /// What the pipeline allows.
    pub limit: f64,
    /// Whether the figure is within the limit.
    pub passed: bool,
    /// If it is not, the files that are to blame.
    pub files: Vec<String>,
    /// All of that as a sentence.
    pub message: String,
}
