//! The parts and units of a time, which is a count of microseconds since 1970.
//!
//! `None` stands for a time beyond the calendar, which reaches 262,000 years each way.

use chrono::{Datelike, NaiveDate};

pub(crate) const MILLISECOND: i64 = 1_000;
pub(crate) const SECOND: i64 = 1_000 * MILLISECOND;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// What times are cut to and counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Months(i64),
    Week,
    /// So many microseconds, up to a day.
    Fixed(i64),
}

/// What can be taken from a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Year,
    IsoYear,
    Quarter,
    Month,
    Week,
    Day,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
}

/// The first name of each is the one that messages offer.
pub(crate) const UNITS: [(&[&str], Unit); 11] = [
    (&["decade", "decades"], Unit::Months(120)),
    (&["year", "years", "yr", "yrs", "y"], Unit::Months(12)),
    (&["quarter", "quarters"], Unit::Months(3)),
    (&["month", "months", "mon", "mons"], Unit::Months(1)),
    (&["week", "weeks", "w"], Unit::Week),
    (&["day", "days", "d"], Unit::Fixed(DAY)),
    (&["hour", "hours", "hr", "hrs", "h"], Unit::Fixed(HOUR)),
    (&["minute", "minutes", "min", "mins", "m"], Unit::Fixed(MINUTE)),
    (&["second", "seconds", "sec", "secs", "s"], Unit::Fixed(SECOND)),
    (&["millisecond", "milliseconds", "msec", "msecs", "ms"], Unit::Fixed(MILLISECOND)),
    (&["microsecond", "microseconds", "usec", "usecs", "us"], Unit::Fixed(1)),
];

pub(crate) const PARTS: [(&[&str], Part); 14] = [
    (UNITS[1].0, Part::Year),
    (&["isoyear"], Part::IsoYear),
    (UNITS[2].0, Part::Quarter),
    (UNITS[3].0, Part::Month),
    (&["week", "weeks", "w", "weekofyear"], Part::Week),
    (&["day", "days", "d", "dayofmonth"], Part::Day),
    (&["dayofweek", "dow", "weekday"], Part::DayOfWeek),
    (&["isodow"], Part::IsoDayOfWeek),
    (&["dayofyear", "doy"], Part::DayOfYear),
    (UNITS[6].0, Part::Hour),
    (UNITS[7].0, Part::Minute),
    (UNITS[8].0, Part::Second),
    (UNITS[9].0, Part::Millisecond),
    (UNITS[10].0, Part::Microsecond),
];

/// The entry of [`UNITS`] or [`PARTS`] with this name, in any letter case.
pub(crate) fn named<T: Copy>(all: &[(&[&str], T)], name: &str) -> Option<T> {
    all.iter().find(|(names, _)| names.iter().any(|own| own.eq_ignore_ascii_case(name))).map(|&(_, entry)| entry)
}

pub(crate) fn date_of_day(day: i64) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(day.try_into().ok()?)
}

pub(crate) fn date_of(time: i64) -> Option<NaiveDate> {
    date_of_day(time.div_euclid(DAY))
}

pub(crate) fn midnight(date: NaiveDate) -> i64 {
    i64::from(date.to_epoch_days()) * DAY
}

/// From 0 for Monday. 1970 began on a Thursday.
fn days_since_monday(time: i64) -> i64 {
    (time.div_euclid(DAY) + 3).rem_euclid(7)
}

/// How many months have begun since January of the year 0.
fn month_number(date: NaiveDate) -> i64 {
    12 * i64::from(date.year()) + i64::from(date.month0())
}

fn first_of_month(number: i64) -> Option<NaiveDate> {
    NaiveDate::from_ymd_opt(number.div_euclid(12).try_into().ok()?, number.rem_euclid(12) as u32 + 1, 1)
}

/// A day that the new month lacks becomes its last.
pub(crate) fn add_months(time: i64, months: i32) -> Option<i64> {
    let date = date_of(time)?;
    let first = first_of_month(month_number(date) + i64::from(months))?;
    let day = date.day().min(first.num_days_in_month().into());
    Some(midnight(first.with_day(day)?) + time.rem_euclid(DAY))
}

impl Part {
    #[inline]
    pub fn of(self, time: i64) -> Option<i64> {
        Some(match self {
            Self::Year => date_of(time)?.year().into(),
            Self::IsoYear => date_of(time)?.iso_week().year().into(),
            Self::Quarter => date_of(time)?.quarter().into(),
            Self::Month => date_of(time)?.month().into(),
            Self::Week => date_of(time)?.iso_week().week().into(),
            Self::Day => date_of(time)?.day().into(),
            Self::DayOfWeek => (days_since_monday(time) + 1) % 7,
            Self::IsoDayOfWeek => days_since_monday(time) + 1,
            Self::DayOfYear => date_of(time)?.ordinal().into(),
            Self::Hour => time.rem_euclid(DAY) / HOUR,
            Self::Minute => time.rem_euclid(HOUR) / MINUTE,
            Self::Second => time.rem_euclid(MINUTE) / SECOND,
            Self::Millisecond => time.rem_euclid(MINUTE) / MILLISECOND,
            Self::Microsecond => time.rem_euclid(MINUTE),
        })
    }

    pub fn is_of_clock(self) -> bool {
        matches!(self, Self::Hour | Self::Minute | Self::Second | Self::Millisecond | Self::Microsecond)
    }
}

impl Unit {
    /// The start of the unit that a time lies in. A week starts on Monday.
    pub fn truncate(self, time: i64) -> Option<i64> {
        match self {
            Self::Months(months) => {
                first_of_month(month_number(date_of(time)?).div_euclid(months) * months).map(midnight)
            }
            Self::Week => (time.div_euclid(DAY) - days_since_monday(time)).checked_mul(DAY),
            Self::Fixed(length) => time.checked_sub(time.rem_euclid(length)),
        }
    }

    /// How many units begin after `start` and up to `end`. Weeks are counted as whole runs of seven days.
    pub fn between(self, start: i64, end: i64) -> Option<i64> {
        match self {
            Self::Months(months) => {
                let number = |time: i64| Some(month_number(date_of(time)?).div_euclid(months));
                Some(number(end)? - number(start)?)
            }
            Self::Week => Some((end.div_euclid(DAY) - start.div_euclid(DAY)) / 7),
            Self::Fixed(length) => end.div_euclid(length).checked_sub(start.div_euclid(length)),
        }
    }
}
