//! Numbers and truth values that are written as text, and rounding.

use std::borrow::Cow;

/// `1_000` without its marks. Any other underscore stays, and so fails.
fn without_underscores(text: &str) -> Cow<'_, str> {
    let is_digit = |at: Option<usize>| at.and_then(|at| text.as_bytes().get(at)).is_some_and(u8::is_ascii_digit);
    let is_between_digits = |(at, _): (usize, &str)| is_digit(at.checked_sub(1)) && is_digit(Some(at + 1));
    if text.contains('_') && text.match_indices('_').all(is_between_digits) {
        text.replace('_', "").into()
    } else {
        text.into()
    }
}

pub(super) fn parse_float(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| without_underscores(text.trim_ascii()).parse().ok())
}

/// A fraction is rounded, and a half away from zero.
pub(super) fn parse_integer(text: &str) -> Option<i128> {
    if let Ok(whole) = text.parse::<i64>() {
        return Some(whole.into());
    }
    let text = without_underscores(text.trim_ascii());
    for (prefix, radix) in [("0x", 16), ("0X", 16), ("0b", 2), ("0B", 2)] {
        if let Some(digits) = text.strip_prefix(prefix) {
            return u64::from_str_radix(digits, radix).ok().map(i128::from);
        }
    }
    let real = text.parse::<f64>().ok().filter(|real| real.abs() < 1e30)?;
    // A float would lose the last digits of a long id.
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    match whole.parse::<i128>() {
        Ok(whole) if !fraction.contains(['e', 'E']) => {
            Some(whole + if fraction >= "5" { real.signum() as i128 } else { 0 })
        }
        _ => Some(real.round() as i128),
    }
}

pub(super) fn parse_bool(text: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_one_of(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        is_one_of(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

/// To so many decimals, or with a negative count to tens, hundreds and so on. A half goes away from zero.
pub(crate) fn rounded(value: f64, decimals: i64) -> f64 {
    let scale = libm::pow(10.0, decimals.unsigned_abs() as f64);
    let result = if decimals < 0 { (value / scale).round() * scale } else { (value * scale).round() / scale };
    if result.is_finite() {
        result
    } else if decimals < 0 && value.is_finite() {
        0.0
    } else {
        value
    }
}
