//! Values as text, as DuckDB's `cast` writes them.

use std::fmt::{Display, LowerExp, Write};
use std::str::FromStr;

use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use chrono::{Datelike, NaiveDate};

use super::datum::Scalar;
use super::kind::Kind;
use super::mistake::shortened;
use super::time::calendar::{DAY, date_of_day};
use super::time::interval;

/// A float or a double, with at least two digits in an exponent.
pub(super) fn write_float<T: Float>(value: T, text: &mut String) {
    let size = value.into().abs();
    let digits = shortest(value, size != 0.0 && !(1e-4..1e16).contains(&size));
    _ = match digits.split_once('e') {
        Some((mantissa, exponent)) => write!(text, "{mantissa}e{:+03}", exponent.parse().unwrap_or(0)),
        None => write!(text, "{digits}"),
    };
}

pub(super) trait Float: Copy + PartialEq + Display + LowerExp + FromStr + Into<f64> {}
impl Float for f32 {}
impl Float for f64 {}

/// With the fewest digits that read back as the value.
pub(super) fn shortest<T: Float>(value: T, has_exponent: bool) -> String {
    let digits = if has_exponent { format!("{value:e}") } else { value.to_string() };
    let Some((_, fraction)) = digits.split_once('.') else {
        return if has_exponent || !value.into().is_finite() { digits } else { digits + ".0" };
    };
    // Between two that are equally near, Rust takes the greater, but DuckDB and Python take the even one.
    let decimals = fraction.find('e').unwrap_or(fraction.len());
    let even = if has_exponent { format!("{value:.decimals$e}") } else { format!("{value:.decimals$}") };
    if even.parse::<T>().is_ok_and(|read| read == value) { even } else { digits }
}

/// A date or a time that is held as `count`. `None` if the calendar does not reach it.
pub(super) fn write_time(kind: Kind, count: i64, text: &mut String) -> Option<()> {
    match kind {
        Kind::Date => write_date(date_of_day(count)?, text),
        Kind::TimeOfDay => interval::write_clock(count, text),
        _ => {
            write_date(date_of_day(count.div_euclid(DAY))?, text);
            text.push(' ');
            interval::write_clock(count.rem_euclid(DAY), text);
            if kind == Kind::Instant {
                text.push_str("+00");
            }
        }
    }
    Some(())
}

fn write_date(date: NaiveDate, text: &mut String) {
    let (is_common_era, year) = date.year_ce();
    let era = if is_common_era { "" } else { " (BC)" };
    _ = write!(text, "{year:04}-{:02}-{:02}{era}", date.month(), date.day());
}

/// A value for a message.
pub(super) fn shown(value: &Scalar, data_type: &DataType) -> String {
    let kind = Kind::of(data_type);
    let mut text = String::new();
    match value {
        Scalar::Null => text.push_str("null"),
        Scalar::Bool(flag) => text = flag.to_string(),
        &Scalar::Int(count) => {
            if !kind.is_time() || write_time(kind, count, &mut text).is_none() {
                text = count.to_string();
            }
        }
        Scalar::Float(real) => write_float(*real, &mut text),
        Scalar::Text(own) => text = format!("'{}'", shortened(own)),
        &Scalar::Interval(own) => interval::write(own, &mut text),
        Scalar::Other(array) => text = shortened(&array_value_to_string(array, 0).unwrap_or_default()),
    }
    text
}
