//! Tables whose log says which of their files count. Their folders also hold rows that were deleted or never committed.

use shardmill_base::error::{Error, Result};

pub(super) struct Log {
    /// Within the table's folder.
    pub folder: &'static str,
    table: &'static str,
    /// Where the folder has an ordinary name, one of its entries has to show that it is a log.
    shown_by: Option<fn(&str) -> bool>,
}

pub(super) const DELTA_LOG: &str = "_delta_log";

pub(super) const LOGS: [Log; 4] = [
    Log { folder: DELTA_LOG, table: "a Delta table", shown_by: None },
    Log { folder: "metadata", table: "an Iceberg table", shown_by: Some(is_iceberg_metadata) },
    Log { folder: ".hoodie", table: "a Hudi table", shown_by: None },
    Log { folder: "_spark_metadata", table: "the output of a Spark stream", shown_by: None },
];

/// Such as `v3.metadata.json` or `00003-<uuid>.gz.metadata.json`.
fn is_iceberg_metadata(name: &str) -> bool {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let is_numbered = digits(name) >= 5 || name.strip_prefix('v').is_some_and(|rest| digits(rest) > 0);
    name == "version-hint.text" || (is_numbered && name.trim_end_matches(".gz").ends_with(".metadata.json"))
}

impl Log {
    /// Whether a folder of its name, with these entries, is such a log.
    pub fn is_shown_by(&self, mut entries: impl Iterator<Item = String>) -> bool {
        self.shown_by.is_none_or(|is_telling| entries.any(|name| is_telling(&name)))
    }

    pub fn in_folder(&self, folder: impl std::fmt::Display) -> Table {
        let words = format!("{folder} is {}, whose log in `{}` says which of its files count", self.table, self.folder);
        Table { words, is_delta: self.folder == DELTA_LOG }
    }
}

/// A table that has been found around or among an input's files.
#[derive(Clone)]
pub(super) struct Table {
    words: String,
    is_delta: bool,
}

impl Table {
    pub fn refuse<T>(&self) -> Result<T> {
        let (problem, remedy) = match self.is_delta {
            true if cfg!(feature = "delta") => (
                "The log is read only where an input names the table's own folder",
                "name that folder, with no glob, and choose its partitions with `filters`",
            ),
            true => ("This build reads no such log", "build shardmill with the feature `delta`"),
            false => (
                "Such a log is not read, so deleted and unfinished rows would come in",
                "write the table's rows to a Delta table or a plain folder of Parquet files, and name that",
            ),
        };
        Err(Error::input(format!("{}. {problem}", self.words)).with_remedy(remedy))
    }

    /// For files that are named one by one, which is how the log's answer can be passed on.
    pub fn warning(&self) -> String {
        format!("{}. The files that are named are read whole, with any rows that the table has deleted", self.words)
    }
}
