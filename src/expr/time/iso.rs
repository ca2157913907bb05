//! Reads dates and times that are written with the year first, as a `cast` of text takes them.

use chrono::NaiveDate;

use super::calendar::{DAY, HOUR, MINUTE, SECOND, midnight};
use super::zone::Zone;

/// A time as it is written, before its zone is applied.
pub(crate) struct Written {
    pub date: i64,
    pub local: i64,
    pub instant: i64,
}

/// The text that is still to be read.
pub(super) struct Cursor<'a>(pub &'a str);

impl Cursor<'_> {
    pub fn skip(&mut self, wanted: char) -> bool {
        self.0.strip_prefix(wanted).map(|rest| self.0 = rest).is_some()
    }

    /// A number of `fewest` to `most` digits.
    pub fn number(&mut self, fewest: usize, most: usize) -> Option<i64> {
        let length = self.0.bytes().take(most).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.0.split_at(length);
        self.0 = rest;
        (length >= fewest).then(|| digits.bytes().fold(0, |number, digit| 10 * number + i64::from(digit - b'0')))
    }

    /// The microseconds of up to `most` decimals of a second.
    pub fn fraction(&mut self, most: usize) -> Option<i64> {
        let before = self.0.len();
        let digits = self.number(1, most)?;
        Some(digits * SECOND / 10i64.pow((before - self.0.len()) as u32))
    }

    /// `+02`, `+0200` or `+02:00`, in microseconds.
    pub fn offset(&mut self) -> Option<i64> {
        let is_west = self.skip('-');
        if !is_west && !self.skip('+') {
            return None;
        }
        let hours = self.number(2, 2)?;
        let has_minutes = self.skip(':') || self.0.starts_with(|next: char| next.is_ascii_digit());
        let length = hours * HOUR + if has_minutes { self.number(2, 2)? * MINUTE } else { 0 };
        Some(if is_west { -length } else { length })
    }

    fn date(&mut self) -> Option<i64> {
        // With fewer digits, `01/02/03` would be read as a date of the year 1.
        let year = self.number(4, 6)?;
        let separator = ['-', '/'].into_iter().find(|&separator| self.skip(separator))?;
        let month = self.number(1, 2)?;
        let day = self.skip(separator).then(|| self.number(1, 2))??;
        NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32).map(midnight)
    }

    fn clock(&mut self) -> Option<i64> {
        let hour = self.number(1, 2)?;
        let minute = self.skip(':').then(|| self.number(1, 2))??;
        let mut seconds = 0;
        if self.skip(':') {
            seconds = self.number(1, 2)? * SECOND;
            if self.skip('.') {
                seconds += self.fraction(6)?;
                self.0 = self.0.trim_start_matches(|next: char| next.is_ascii_digit());
            }
        }
        Some(hour * HOUR + minute * MINUTE + seconds).filter(|&clock| minute < 60 && seconds < MINUTE && clock <= DAY)
    }
}

/// A date, which may be followed by a time, and that by `Z`, an offset or the name of a zone.
pub(crate) fn timestamp(text: &str) -> Option<Written> {
    let mut cursor = Cursor(text.trim_ascii());
    let date = cursor.date()?;
    if cursor.0.is_empty() {
        return Some(Written { date, local: date, instant: date });
    }
    if !cursor.skip('T') && !cursor.skip(' ') {
        return None;
    }
    let local = date + cursor.clock()?;
    cursor.skip(' ');
    let instant = match cursor.0 {
        "" | "Z" => local,
        zone if zone.starts_with(['+', '-']) => local - cursor.offset().filter(|_| cursor.0.is_empty())?,
        zone => Zone::named(zone)?.to_instant(local)?,
    };
    Some(Written { date, local, instant })
}

pub(crate) fn time_of_day(text: &str) -> Option<i64> {
    let mut cursor = Cursor(text.trim_ascii());
    match cursor.clock() {
        Some(clock) if cursor.0.is_empty() => Some(clock),
        _ => timestamp(text).map(|written| written.local.rem_euclid(DAY)),
    }
}
