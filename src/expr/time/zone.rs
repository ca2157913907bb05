//! Time zones. Their rules are compiled in, so that every machine has the same.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::calendar::{DAY, SECOND};

/// The tables of daylight saving time end with this year.
const LAST_YEAR: i32 = 2099;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Zone(Tz);

impl Zone {
    /// An IANA name such as `Europe/Oslo`, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let in_any_case = || TZ_VARIANTS.iter().copied().find(|zone| zone.name().eq_ignore_ascii_case(name));
        name.parse().ok().or_else(in_any_case).map(Self)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        TZ_VARIANTS.iter().map(|zone| zone.name())
    }

    /// What the zone's clocks show at an instant.
    pub fn to_local(self, instant: i64) -> Option<i64> {
        instant.checked_add(microseconds(self.0.offset_from_utc_datetime(&within_tables(instant)?)))
    }

    /// A time that the clocks show twice is the later one. One that they skip has the offset from before the change.
    pub fn to_instant(self, local: i64) -> Option<i64> {
        let offset = match self.0.offset_from_local_datetime(&within_tables(local)?).latest() {
            Some(offset) => offset,
            None => self.0.offset_from_utc_datetime(&within_tables(local - DAY)?),
        };
        local.checked_sub(microseconds(offset))
    }
}

fn microseconds(offset: impl Offset) -> i64 {
    i64::from(offset.fix().local_minus_utc()) * SECOND
}

/// A time after the tables' end changes its clocks as the same day does in a late year with the same calendar.
fn within_tables(time: i64) -> Option<NaiveDateTime> {
    let time = DateTime::from_timestamp(time.div_euclid(SECOND), 0)?.naive_utc();
    if time.year() <= LAST_YEAR {
        return Some(time);
    }
    let calendar = |year: i32| NaiveDate::from_ymd_opt(year, 1, 1).map(|first| (first.weekday(), first.leap_year()));
    time.with_year((LAST_YEAR - 28..=LAST_YEAR).rfind(|&year| calendar(year) == calendar(time.year()))?)
}
