//! CF times, as microseconds since 1970 in their own calendar.

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const HOUR: i64 = 3600 * SECOND;
pub(crate) const DAY: i64 = 24 * HOUR;
/// Longest first.
const UNITS: [(&[&str], i64); 7] = [
    (&["weeks", "week", "w"], 7 * DAY),
    (&["days", "day", "d"], DAY),
    (&["hours", "hour", "hrs", "hr", "h"], HOUR),
    (&["minutes", "minute", "mins", "min", "m", "t"], 60 * SECOND),
    (&["seconds", "second", "secs", "sec", "s"], SECOND),
    (&["milliseconds", "millisecond", "ms"], 1000),
    (&["microseconds", "microsecond", "us"], 1),
];
const LAST_YEAR: i64 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Calendar {
    Gregorian,
    /// Every year has so many days: 360, 365 or 366.
    Fixed(i64),
    /// No calendar: lengths of time, such as a forecast's lead.
    Elapsed,
}

/// A time as it was written, and how long the last unit that it gives is. `2020-01-31` lasts a day.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Written {
    pub start: i64,
    pub length: i64,
}

fn unit_named(name: &str) -> Option<i64> {
    UNITS.iter().find(|(names, _)| names.contains(&name.to_lowercase().as_str())).map(|&(_, length)| length)
}

impl Calendar {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "standard" | "gregorian" | "proleptic_gregorian" => Self::Gregorian,
            "noleap" | "365_day" => Self::Fixed(365),
            "all_leap" | "366_day" => Self::Fixed(366),
            "360_day" => Self::Fixed(360),
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gregorian | Self::Elapsed => "proleptic_gregorian",
            Self::Fixed(360) => "360_day",
            Self::Fixed(365) => "noleap",
            Self::Fixed(_) => "all_leap",
        }
    }

    /// In days since 1970.
    fn year_start(self, year: i64) -> i64 {
        let since_zero = |year: i64| {
            365 * year + (year + 3).div_euclid(4) - (year + 99).div_euclid(100) + (year + 399).div_euclid(400)
        };
        match self {
            Self::Gregorian | Self::Elapsed => since_zero(year) - since_zero(1970),
            Self::Fixed(days) => (year - 1970) * days,
        }
    }

    fn months(self, year: i64) -> [i64; 12] {
        match self.year_start(year + 1) - self.year_start(year) {
            360 => [30; 12],
            days => [31, days - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31],
        }
    }

    /// The year, and the day in it from 0.
    pub fn year_and_day(self, time: i64) -> (i64, i64) {
        let days = time.div_euclid(DAY);
        let mut year = 1970 + days / 365;
        while self.year_start(year) > days {
            year -= 1;
        }
        while self.year_start(year + 1) <= days {
            year += 1;
        }
        (year, days - self.year_start(year))
    }

    /// `2020-01-31T06:00:00.5+01:00`, or any start of it.
    pub fn parse(self, text: &str) -> Option<Written> {
        if self == Self::Elapsed {
            return parse_length(text).map(|start| Written { start, length: 1 });
        }
        let text = text.trim().to_uppercase();
        let text = text.trim_end_matches("UTC").trim_end_matches("GMT").trim_end_matches(['Z', ' ']);
        let (date, clock) = text.split_once(['T', ' ', '_']).unwrap_or((text, ""));
        let (clock, zone) = clock.trim().split_at(clock.trim().find(['+', '-', ' ']).unwrap_or(clock.trim().len()));
        let date: Vec<i64> = date.split(['-', '/']).map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let date = match date[..] {
            [joined] if joined >= 10_000_000 => vec![joined / 10_000, joined / 100 % 100, joined % 100],
            _ => date,
        };
        let year = Some(date[0]).filter(|year| *year <= LAST_YEAR)?;
        let month = *date.get(1).unwrap_or(&1);
        let day = *date.get(2).unwrap_or(&1);
        let months = self.months(year);
        let month_days = *months
            .get(usize::try_from(month - 1).ok()?)
            .filter(|&&days| (1..=days).contains(&day) && date.len() <= 3)?;
        let mut start = (self.year_start(year) + months[..month as usize - 1].iter().sum::<i64>() + day - 1) * DAY;
        let mut length = [months.iter().sum(), month_days, 1][date.len() - 1] * DAY;
        let mut units = [(HOUR, 24.0), (60 * SECOND, 60.0), (SECOND, 61.0)].into_iter();
        if !clock.is_empty() {
            for part in clock.split(':') {
                let (unit, bound) = units.next()?;
                start += (part.parse::<f64>().ok().filter(|count| (0.0..bound).contains(count))? * unit as f64).round()
                    as i64;
                length = if part.contains('.') { 1 } else { unit };
            }
        }
        let digits = zone.trim().trim_start_matches(['+', '-']);
        let (hours, minutes) = digits
            .split_once(':')
            .or_else(|| if digits.len() == 4 { digits.split_at_checked(2) } else { None })
            .unwrap_or((digits, "0"));
        let ahead = if digits.is_empty() {
            0
        } else {
            i64::from(hours.parse::<u8>().ok()?) * HOUR + i64::from(minutes.parse::<u8>().ok()?) * 60 * SECOND
        };
        Some(Written { start: start - if zone.contains('-') { -ahead } else { ahead }, length })
    }

    pub fn spell(self, time: i64) -> String {
        if self == Self::Elapsed {
            let (names, unit) = unit_dividing(&[time]);
            return format!("{} {}", time / unit, names[0]);
        }
        let (year, mut day) = self.year_and_day(time);
        let clock = time.rem_euclid(DAY);
        let month =
            self.months(year).iter().take_while(|&&days| (day >= days).then(|| day -= days).is_some()).count() + 1;
        let fraction =
            Some(clock % SECOND).filter(|&part| part > 0).map(|part| format!(".{part:06}")).unwrap_or_default();
        format!(
            "{year:04}-{month:02}-{:02} {:02}:{:02}:{:02}{fraction}",
            day + 1,
            clock / HOUR,
            clock / SECOND / 60 % 60,
            clock / SECOND % 60
        )
    }

    /// For `hours since 1900-01-01`: the unit in microseconds, as a fraction, and the origin. `calendar` is as the source names it.
    pub fn parse_units(self, units: &str, calendar: &str) -> Option<((i64, i64), i64)> {
        let (unit, origin) = if self == Self::Elapsed { (units, "0s") } else { units.split_once(" since ")? };
        let unit = if ["nanoseconds", "nanosecond", "ns"].contains(&unit.trim()) {
            (1, 1000)
        } else {
            (unit_named(unit.trim())?, 1)
        };
        let mut origin = self.parse(origin)?.start;
        // Before the reform, the standard calendar is the Julian one.
        if self == Self::Gregorian
            && !calendar.eq_ignore_ascii_case("proleptic_gregorian")
            && origin < self.parse("1582-10-15")?.start
        {
            let (year, day) = self.year_and_day(origin);
            let year = year - i64::from(day < self.months(year)[..2].iter().sum());
            origin += (year.div_euclid(100) - year.div_euclid(400) - 2) * DAY;
        }
        Some((unit, origin))
    }

    /// The units of the times as whole numbers from the first, and those numbers.
    pub fn encode(self, times: &[i64]) -> (String, Vec<i64>) {
        let first = if self != Self::Elapsed { times.first().copied() } else { None };
        let lengths: Vec<i64> = times.iter().map(|time| time - first.unwrap_or(0)).collect();
        let (names, unit) = unit_dividing(&lengths);
        let origin = first.map(|first| format!(" since {}", self.spell(first)));
        (format!("{}{}", names[0], origin.unwrap_or_default()), lengths.iter().map(|length| length / unit).collect())
    }
}

fn unit_dividing(lengths: &[i64]) -> (&'static [&'static str], i64) {
    *UNITS[2..].iter().find(|(_, unit)| lengths.iter().all(|length| length % unit == 0)).unwrap_or(&UNITS[6])
}

/// `PT3H`, `P1DT12H`, `3h` or `90 min`.
pub(crate) fn parse_length(text: &str) -> Option<i64> {
    let (is_iso, mut rest) = text.trim().strip_prefix('P').map_or((false, text.trim()), |rest| (true, rest));
    let mut total = 0.0;
    let mut is_past_days = !is_iso;
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix('T')
            && is_iso
        {
            rest = after;
            is_past_days = true;
        }
        let (count, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let after = after.trim_start();
        let (unit, after) = after.split_at_checked(if is_iso {
            1
        } else {
            after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len())
        })?;
        // A month has no one length.
        if unit == "M" && !is_past_days {
            return None;
        }
        total += count.parse::<f64>().ok()? * unit_named(unit)? as f64;
        rest = after.trim_start();
    }
    Some(total.round() as i64).filter(|&total| total < 1 << 61 && text.contains(|digit: char| digit.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values come from cftime.
    #[test]
    fn times_are_those_of_cf() {
        let decode = |calendar: &str, units: &str, count: i64| {
            let own = Calendar::named(calendar).unwrap();
            let ((unit, per), origin) = own.parse_units(units, calendar).unwrap();
            own.spell(origin + count * unit / per)
        };
        assert_eq!(decode("standard", "hours since 1-1-1 00:00:0.0", 17_067_072), "1948-01-01 00:00:00");
        assert_eq!(decode("gregorian", "hours since 1900-01-01 00:00:00.0", 1_053_318), "2020-02-29 06:00:00");
        assert_eq!(decode("standard", "seconds since 1970-01-01T01:00:00+01:00", -1), "1969-12-31 23:59:59");
        for origin in ["2021-03-01 00:00:00 GMT", "2021/03/01 utc", "2021-03-01_00:00:00"] {
            assert_eq!(decode("standard", &format!("hours since {origin}"), 3), "2021-03-01 03:00:00");
        }
        assert_eq!(decode("noleap", "days since 2000-02-28", 1), "2000-03-01 00:00:00");
        assert_eq!(decode("360_day", "days since 2000-02-29", 361), "2001-02-30 00:00:00");
        assert_eq!(decode("standard", "nanoseconds since 2000-01-01", 1500), "2000-01-01 00:00:00.000001");
    }

    #[test]
    fn written_times_and_lengths() {
        let length = |text| Calendar::Gregorian.parse(text).map(|written| written.length);
        assert_eq!(
            ["2021", "2020-02", "20200229", "2020-02-29T03"].map(length),
            [365 * DAY, 29 * DAY, DAY, HOUR].map(Some)
        );
        assert_eq!(["2021-02-29", "2021-13", "2021-01-01T24", "noon", ""].map(length), [None; 5]);
        assert_eq!(["PT3H", "3h", "180 min", "P0DT2H60M", "3H"].map(parse_length), [Some(3 * HOUR); 5]);
        assert_eq!(["P1M", "3", "", "PT"].map(parse_length), [None; 4]);
    }
}
