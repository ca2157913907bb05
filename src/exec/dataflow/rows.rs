//! Rows that have their output columns.

use serde::{Deserialize, Serialize};
use shardmill_base::error::Result;
use shardmill_operators::Column;

use crate::exec::job::messages::{Part, Report};
use crate::sink::{OutputRows, Sinks};

/// Rows with their output columns.
#[derive(Serialize, Deserialize)]
pub(super) struct Finished {
    pub number: u64,
    pub first_row: u64,
    pub part: Part,
    pub rows: usize,
    pub columns: Vec<Column>,
    /// The column of the output's key, or the ids of sequences.
    pub keys: Option<Column>,
    /// Under a key, the rows' positions in their split, once they are known.
    pub ranks: Vec<u64>,
}

/// Shows rows to the formats here, where a value that does not fit can still be traced to its file. Returns their size,
/// if a format has measured it.
pub(super) fn inspect(sinks: &Sinks, finished: &Finished, reports: &mut Vec<Report>) -> Result<Option<u64>> {
    let gather = |column: usize| Ok(finished.columns[column].to_array());
    let findings = sinks.inspect(&OutputRows::new(&sinks.spec.schema, finished.rows, &gather))?;
    for (column, id) in findings.largest_ids {
        reports.push(Report::Largest { part: finished.part, column, id });
    }
    reports.extend(findings.warnings.into_iter().map(Report::Warning));
    Ok(findings.bytes)
}
