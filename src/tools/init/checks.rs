//! The `checks` of the pipeline file that `init` prints. Their limits are wide, since only a sample has been seen.

use arrow_array::{Array, ArrayRef};
use shardmill_base::wording::grouped;

use super::quoting;

/// A null rate may be so much above the sample's, which has only the first rows of each file.
const MARGIN: f64 = 0.2;
const MOST_COLUMNS: usize = 20;

/// `columns` are those that a model can least do without, each with its sampled values. `rows` are those of the smallest file.
pub(super) fn checks(columns: &[(&str, &ArrayRef)], rows: u64) -> String {
    let mut text =
        "# A commit is refused if the rows that it adds fail one of these.\nchecks:\n  min_rows: 1".to_owned();
    text += &format!("  # The smallest file that has rows has {}.\n", grouped(rows));
    let limit = |(name, values): &(&str, &ArrayRef)| {
        let limit = values.logical_null_count() as f64 / values.len().max(1) as f64 + MARGIN;
        (limit < 1.0).then(|| format!("    {}: {limit:.2}\n", quoting::column(name)))
    };
    let limits: String = columns.iter().filter_map(limit).take(MOST_COLUMNS).collect();
    if !limits.is_empty() {
        text += &format!("  # The share of nulls in the sample, and {MARGIN} more.\n  max_null_rate:\n{limits}");
    }
    text
}
