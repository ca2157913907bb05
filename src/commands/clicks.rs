//! Made-up click logs, for `demo` and `gpu-check`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray};
use shardmill_base::error::{Error, IoContext, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::sink::parquet::{Compression, Format};

/// The first of March 2026, in seconds since 1970.
const FIRST_DAY: u64 = 1_772_323_200;
const SECONDS_A_DAY: u64 = 86_400;

/// Returns the file's path.
pub(super) fn write_pipeline(folder: &Path, text: &str) -> Result<PathBuf> {
    let file = folder.join("pipeline.yaml");
    std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&file, text)).doing("write", &file).map(|()| file)
}

pub(super) fn write_day(folder: &Path, number: u64, rows: u64) -> Result<()> {
    let logs = folder.join("clicks");
    let bytes = day(number, rows)?;
    let file = logs.join(format!("day_{number}.parquet"));
    std::fs::create_dir_all(&logs).and_then(|()| std::fs::write(&file, bytes)).doing("write", &file)
}

/// A day as a Parquet file. A few users and items are very common, and each day brings new ones.
fn day(day: u64, rows: u64) -> Result<Vec<u8>> {
    let draws = |column: u64| {
        (0..rows).map(move |row| {
            (xxh3_64_with_seed(&row.to_le_bytes(), day << 8 | column) >> 11) as f64 / (1u64 << 53) as f64
        })
    };
    let long_tail = |draw: f64, values: u64| (values as f64).powf(draw) as i64;
    let time = |row: u64| (1000 * (FIRST_DAY + (day - 1) * SECONDS_A_DAY) + 1000 * SECONDS_A_DAY * row / rows) as i64;
    let event = |draw: f64| if draw < 0.04 { "click" } else { "view" };
    let columns: [(&str, ArrayRef); 7] = [
        ("time", Arc::new(TimestampMillisecondArray::from_iter_values((0..rows).map(time)))),
        ("event", Arc::new(StringArray::from_iter_values(draws(0).map(event)))),
        (
            "price",
            Arc::new(
                draws(1)
                    .map(|draw| (draw > 0.1).then(|| (200f64.powf(draw) * 100.0).round() / 100.0))
                    .collect::<Float64Array>(),
            ),
        ),
        (
            "dwell_seconds",
            Arc::new(draws(2).map(|draw| (draw > 0.2).then(|| long_tail(draw, 600))).collect::<Int64Array>()),
        ),
        ("user", Arc::new(Int64Array::from_iter_values(draws(3).map(|draw| long_tail(draw, 50_000 + 2_000 * day))))),
        (
            "item",
            Arc::new(StringArray::from_iter_values(
                draws(4).map(|draw| format!("sku-{:05}", long_tail(draw, 20_000 + 1_000 * day))),
            )),
        ),
        (
            "device",
            Arc::new(
                draws(5)
                    .map(|draw| ["phone", "phone", "desktop", "tablet"].get((draw * 4.1) as usize).copied())
                    .collect::<StringArray>(),
            ),
        ),
    ];
    let batch = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .map_err(Error::internal)?;
    Format { schema: batch.schema(), compression: Compression::Snappy, repeats: true, statistics: false }
        .file_of(batch.columns().to_vec())
}
