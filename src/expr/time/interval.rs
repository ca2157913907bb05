//! Lengths of time. Months, days and the clock's time are kept apart, since months differ in length.
//!
//! `None` stands for an overflow, or for text that is no interval.

use std::cmp::Ordering;
use std::fmt::Write;

use arrow_buffer::IntervalMonthDayNano as Interval;

use super::calendar::{self, DAY, HOUR, MILLISECOND, MINUTE, Part, SECOND, UNITS, Unit};

/// Where a month has to have a length.
const DAYS_IN_MONTH: i64 = 30;

fn of_parts(months: i64, days: i64, microseconds: i64) -> Option<Interval> {
    Some(Interval::new(months.try_into().ok()?, days.try_into().ok()?, microseconds.checked_mul(1_000)?))
}

fn clock(interval: Interval) -> i64 {
    interval.nanoseconds / 1_000
}

/// Whole days, and the rest.
pub(crate) fn of_microseconds(length: i64) -> Interval {
    Interval::new(0, (length / DAY) as i32, length % DAY * 1_000)
}

/// A column's length of time has no days, so that 25 hours stay 25 hours, unless it is too long for that.
pub(crate) fn of_duration(length: i64) -> Interval {
    of_parts(0, 0, length).unwrap_or_else(|| of_microseconds(length))
}

pub(crate) fn of_units(count: i64, unit: Unit) -> Option<Interval> {
    match unit {
        Unit::Months(months) => of_parts(count.checked_mul(months)?, 0, 0),
        Unit::Week => of_parts(0, count.checked_mul(7)?, 0),
        Unit::Fixed(DAY) => of_parts(0, count, 0),
        Unit::Fixed(length) => of_parts(0, 0, count.checked_mul(length)?),
    }
}

/// What is left of a month goes to the days, and what is left of a day to the clock.
pub(crate) fn of_fraction(count: f64, unit: Unit) -> Option<Interval> {
    let whole = |value: f64| (value.abs() < 2f64.powi(62)).then_some(value as i64);
    match unit {
        Unit::Months(months) => {
            let months = count * months as f64;
            of_parts(whole(months)?, whole(months.fract() * DAYS_IN_MONTH as f64)?, 0)
        }
        Unit::Week => of_fraction(7.0 * count, Unit::Fixed(DAY)),
        Unit::Fixed(DAY) => of_parts(0, whole(count)?, whole((count.fract() * DAY as f64).round())?),
        Unit::Fixed(length) => of_parts(0, 0, whole((count * length as f64).round())?),
    }
}

pub(crate) fn times(interval: Interval, factor: i64) -> Option<Interval> {
    let scaled = |part: i64| part.checked_mul(factor);
    of_parts(scaled(interval.months.into())?, scaled(interval.days.into())?, scaled(clock(interval))?)
}

pub(crate) fn add_to(time: i64, interval: Interval) -> Option<i64> {
    let time = if interval.months == 0 { time } else { calendar::add_months(time, interval.months)? };
    time.checked_add(i64::from(interval.days).checked_mul(DAY)?)?.checked_add(clock(interval))
}

/// With a zone, DuckDB adds the clock's time before the months if any part is negative. It matters at a month's end.
pub(crate) fn add_to_instant(time: i64, interval: Interval) -> Option<i64> {
    if interval.months >= 0 && interval.days >= 0 && interval.nanoseconds >= 0 {
        return add_to(time, interval);
    }
    add_to(time.checked_add(clock(interval))?, Interval { nanoseconds: 0, ..interval })
}

pub(crate) fn order(left: Interval, right: Interval) -> Ordering {
    let length = |own: Interval| {
        i128::from(i64::from(own.months) * DAYS_IN_MONTH + i64::from(own.days)) * i128::from(DAY)
            + i128::from(clock(own))
    };
    length(left).cmp(&length(right))
}

/// A year counts 365.25 days.
pub(crate) fn seconds(interval: Interval) -> f64 {
    let years = i64::from(interval.months / 12);
    let days = 365 * years + i64::from(interval.months % 12) * DAYS_IN_MONTH + i64::from(interval.days);
    (days * (DAY / SECOND) + years * (DAY / SECOND / 4)) as f64 + clock(interval) as f64 / SECOND as f64
}

/// `None` for a part that only a date has.
pub(crate) fn part(interval: Interval, part: Part) -> Option<i64> {
    Some(match part {
        Part::Year => (interval.months / 12).into(),
        Part::Month => (interval.months % 12).into(),
        Part::Day => interval.days.into(),
        Part::Hour => clock(interval) / HOUR,
        Part::Minute => clock(interval) % HOUR / MINUTE,
        Part::Second => clock(interval) % MINUTE / SECOND,
        Part::Millisecond => clock(interval) % MINUTE / MILLISECOND,
        Part::Microsecond => clock(interval) % MINUTE,
        _ => return None,
    })
}

/// Reads `90 minutes`, `1 day 02:30:00`, `7d` or `2 weeks ago`. A number alone counts seconds.
pub(crate) fn parse(text: &str) -> Option<Interval> {
    let mut rest = text.trim();
    let mut total = None::<Interval>;
    while !rest.is_empty() {
        if rest.eq_ignore_ascii_case("ago") {
            return total?.checked_neg();
        }
        let (amount, after) =
            rest.split_at(rest.find(|next: char| !"+-.:0123456789".contains(next)).unwrap_or(rest.len()));
        let after = after.trim_start();
        let (unit, after_unit) =
            after.split_at(after.find(|next: char| !next.is_ascii_alphabetic()).unwrap_or(after.len()));
        let own = if amount.contains(':') {
            rest = after;
            parse_clock(amount)?
        } else {
            rest = after_unit.trim_start();
            let is_alone = after.is_empty() && total.is_none();
            parse_amount(amount, if is_alone { Unit::Fixed(SECOND) } else { calendar::named(&UNITS, unit)? })?
        };
        total = Some(total.unwrap_or_default().checked_add(own)?);
    }
    total
}

fn parse_amount(amount: &str, unit: Unit) -> Option<Interval> {
    match amount.parse() {
        Ok(count) => of_units(count, unit),
        Err(_) => of_fraction(amount.parse().ok()?, unit),
    }
}

fn parse_clock(text: &str) -> Option<Interval> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    if digits.contains(['+', '-']) || digits.matches(':').count() > 2 {
        return None;
    }
    let mut total = Interval::ZERO;
    for (amount, length) in digits.split(':').zip([HOUR, MINUTE, SECOND]) {
        total = total.checked_add(parse_amount(amount, Unit::Fixed(length))?)?;
    }
    if text.starts_with('-') { total.checked_neg() } else { Some(total) }
}

pub(crate) fn write(interval: Interval, text: &mut String) {
    let start = text.len();
    for (count, unit) in [(interval.months / 12, "year"), (interval.months % 12, "month"), (interval.days, "day")] {
        if count != 0 {
            _ = write!(text, "{count} {unit}{} ", if count.unsigned_abs() == 1 { "" } else { "s" });
        }
    }
    if clock(interval) != 0 || text.len() == start {
        write_clock(clock(interval), text);
    } else {
        text.pop();
    }
}

/// As `02:30:00`, with as many decimals as it has.
pub(crate) fn write_clock(microseconds: i64, text: &mut String) {
    let sign = if microseconds < 0 { "-" } else { "" };
    let length = microseconds.saturating_abs();
    _ = write!(text, "{sign}{:02}:{:02}:{:02}", length / HOUR, length % HOUR / MINUTE, length % MINUTE / SECOND);
    if length % SECOND != 0 {
        _ = write!(text, ".{:06}", length % SECOND);
        text.truncate(text.trim_end_matches('0').len());
    }
}
