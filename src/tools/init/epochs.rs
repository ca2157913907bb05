//! Tells the columns of numbers that are times, counted from 1970.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::{DataType, Field};
use chrono::NaiveDateTime;

use crate::expr::as_written;

/// The years 1990 to 2099.
const LIKELY_SECONDS: Range<f64> = 631_152_000.0..4_102_444_800.0;
const TIME_WORDS: [&str; 8] = ["time", "timestamp", "ts", "at", "epoch", "date", "datetime", "unixtime"];

/// The expression that makes times of a column, if both its name and all its values say that they are.
pub(super) fn since_1970(column: &Field, values: &ArrayRef) -> Option<String> {
    let is_about_time = words(column.name()).split(' ').any(|word| TIME_WORDS.contains(&word));
    if !column.data_type().is_numeric() || !is_about_time {
        return None;
    }
    let floats = arrow_cast::cast(values, &DataType::Float64).ok()?;
    let numbers = || floats.as_primitive::<Float64Type>().iter().flatten();
    let fit = |per_second: f64| numbers().all(|number| LIKELY_SECONDS.contains(&(number / per_second)));
    let name = as_written(column.name());
    if numbers().all(spells_a_time) {
        None
    } else if fit(1.0) {
        Some(format!("to_timestamp({name})"))
    } else {
        fit(1000.0).then(|| format!("to_timestamp({name} / 1000)"))
    }
}

/// In lower case and with spaces between them, whether the name is written as `created_at` or as `createdAt`.
fn words(name: &str) -> String {
    let mut words = String::new();
    let mut follows_lower_case = false;
    for character in name.chars() {
        if follows_lower_case && character.is_uppercase() {
            words.push(' ');
        }
        words.push(if character.is_alphanumeric() { character.to_ascii_lowercase() } else { ' ' });
        follows_lower_case = character.is_lowercase();
    }
    words
}

/// Such as 2024010123 and 2401011200, which are as large as the seconds since 1970.
fn spells_a_time(number: f64) -> bool {
    let is_like = |digits: String, format: &str| NaiveDateTime::parse_from_str(&digits, format).is_ok();
    is_like(format!("{number}00"), "%Y%m%d%H%M") || is_like(format!("{number:010}"), "%y%m%d%H%M")
}
