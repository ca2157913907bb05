//! The formats of `strptime` and `strftime`.
//!
//! chrono has formats too, but differs from DuckDB in `%f`, in `%y`, in what it lets pass, and in the parts left out.

use std::fmt::Write;

use chrono::NaiveDate;

use super::calendar::{HOUR, MINUTE, Part, SECOND, midnight};
use super::iso::Cursor;
use super::zone::Zone;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
/// The letters that may follow `%`, besides those that [`shorthand`] knows.
const CODES: &str = "YymdjHIMSfgnpbhBaAwuzZ";

#[derive(Clone, Copy, Debug)]
enum Piece {
    Literal(char),
    Code { letter: char, is_padded: bool },
}

#[derive(Clone, Debug)]
pub(crate) struct Format(Vec<Piece>);

/// What a text has said so far.
struct Fields {
    year: i64,
    month: i64,
    day: i64,
    day_of_year: Option<i64>,
    hour: i64,
    is_afternoon: Option<bool>,
    /// The minutes and all that is finer, less the offset, in microseconds.
    rest: i64,
    zone: Option<Zone>,
}

fn shorthand(letter: char) -> Option<&'static str> {
    match letter {
        'c' => Some("%Y-%m-%d %H:%M:%S"),
        'x' | 'F' => Some("%Y-%m-%d"),
        'X' | 'T' => Some("%H:%M:%S"),
        _ => None,
    }
}

impl Format {
    /// The error is the code that it does not know.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            if character != '%' {
                pieces.push(Piece::Literal(character));
                continue;
            }
            let is_padded = characters.next_if_eq(&'-').is_none();
            let letter = characters.next().ok_or("%")?;
            match shorthand(letter) {
                Some(long) => pieces.extend(Self::parse(long)?.0),
                None if letter == '%' => pieces.push(Piece::Literal('%')),
                None if CODES.contains(letter) => pieces.push(Piece::Code { letter, is_padded }),
                None => return Err(format!("%{letter}")),
            }
        }
        Ok(Self(pieces))
    }

    pub fn has_zone(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Code { letter: 'z' | 'Z', .. }))
    }

    /// The time, in UTC if the text has a zone. What the format lacks is that of the start of 1900.
    pub fn read(&self, text: &str) -> Option<i64> {
        let mut cursor = Cursor(text.trim_ascii_start());
        let mut fields = Fields {
            year: 1900,
            month: 1,
            day: 1,
            day_of_year: None,
            hour: 0,
            is_afternoon: None,
            rest: 0,
            zone: None,
        };
        let mut follows_space = false;
        for &piece in &self.0 {
            let is_space = matches!(piece, Piece::Literal(character) if character.is_ascii_whitespace());
            match piece {
                // Any run of spaces stands for any other.
                _ if is_space && (follows_space || cursor.0.starts_with(|next: char| next.is_ascii_whitespace())) => {
                    cursor.0 = cursor.0.trim_ascii_start();
                }
                Piece::Literal(character) => cursor.skip(character).then_some(())?,
                Piece::Code { letter, .. } => fields.read(letter, &mut cursor)?,
            }
            follows_space = is_space;
        }
        if cursor.0.trim_ascii().is_empty() { fields.time() } else { None }
    }

    /// `None` if the calendar does not reach the time.
    pub fn write(&self, time: i64, is_instant: bool, text: &mut String) -> Option<()> {
        for &piece in &self.0 {
            match piece {
                Piece::Literal(character) => text.push(character),
                Piece::Code { letter: 'Z', .. } => text.push_str(if is_instant { "UTC" } else { "" }),
                Piece::Code { letter, is_padded } => write_code(letter, is_padded, time, text)?,
            }
        }
        Some(())
    }
}

impl Fields {
    fn read(&mut self, letter: char, cursor: &mut Cursor) -> Option<()> {
        let mut number =
            |digits: usize, low: i64, high: i64| cursor.number(1, digits).filter(|own| (low..=high).contains(own));
        match letter {
            'Y' => self.year = number(4, 0, 9999)?,
            'y' => self.year = number(2, 0, 99).map(|year| year + if year < 69 { 2000 } else { 1900 })?,
            'm' => self.month = number(2, 1, 12)?,
            'd' => self.day = number(2, 1, 31)?,
            'j' => self.day_of_year = Some(number(3, 1, 366)?),
            'H' => self.hour = number(2, 0, 23)?,
            'I' => self.hour = number(2, 1, 12)?,
            'M' => self.rest += number(2, 0, 59)? * MINUTE,
            'S' => self.rest += number(2, 0, 59)? * SECOND,
            'w' => _ = number(1, 0, 6)?,
            'u' => _ = number(1, 1, 7)?,
            'g' => self.rest += cursor.fraction(3)?,
            'f' => self.rest += cursor.fraction(6)?,
            'n' => self.rest += cursor.fraction(9)?,
            'p' => self.is_afternoon = Some(read_name(cursor, &["AM", "PM"], false)? == 1),
            'b' | 'h' | 'B' => self.month = read_name(cursor, &MONTHS, letter != 'B')? + 1,
            'a' | 'A' => _ = read_name(cursor, &WEEKDAYS, letter == 'a')?,
            'z' if cursor.skip('Z') => {}
            'z' => self.rest -= cursor.offset()?,
            _ => {
                let is_in_name = |next: char| next.is_ascii_alphanumeric() || "_/+-".contains(next);
                let (name, rest) = cursor.0.split_at(cursor.0.find(|next| !is_in_name(next)).unwrap_or(cursor.0.len()));
                self.zone = Some(Zone::named(name)?);
                cursor.0 = rest;
            }
        }
        Some(())
    }

    fn time(&self) -> Option<i64> {
        let date = match self.day_of_year {
            Some(day) => NaiveDate::from_yo_opt(self.year as i32, day as u32)?,
            None => NaiveDate::from_ymd_opt(self.year as i32, self.month as u32, self.day as u32)?,
        };
        let hour = match self.is_afternoon {
            Some(_) if self.hour > 12 => return None,
            Some(is_afternoon) => self.hour % 12 + if is_afternoon { 12 } else { 0 },
            None => self.hour,
        };
        let time = midnight(date) + hour * HOUR + self.rest;
        self.zone.map_or(Some(time), |zone| zone.to_instant(time))
    }
}

/// The place of the name that the text goes on with. A short name has three letters.
fn read_name(cursor: &mut Cursor, names: &[&str], is_short: bool) -> Option<i64> {
    for (place, name) in (0..).zip(names) {
        let name = if is_short { &name[..3] } else { name };
        if let Some((start, rest)) = cursor.0.split_at_checked(name.len())
            && start.eq_ignore_ascii_case(name)
        {
            cursor.0 = rest;
            return Some(place);
        }
    }
    None
}

fn write_code(letter: char, is_padded: bool, time: i64, text: &mut String) -> Option<()> {
    let month = || Some(MONTHS[Part::Month.of(time)? as usize - 1]);
    let weekday = || Some(WEEKDAYS[Part::DayOfWeek.of(time)? as usize]);
    let name = match letter {
        'p' => ["AM", "PM"][Part::Hour.of(time)? as usize / 12],
        'b' | 'h' => &month()?[..3],
        'B' => month()?,
        'a' => &weekday()?[..3],
        'A' => weekday()?,
        'z' => "+00",
        _ => {
            let (number, digits) = number_of_code(letter, time)?;
            return write!(text, "{number:0width$}", width = if is_padded { digits } else { 0 }).ok();
        }
    };
    text.push_str(name);
    Some(())
}

/// With how many digits it is padded to.
fn number_of_code(letter: char, time: i64) -> Option<(i64, usize)> {
    let fraction = time.rem_euclid(SECOND);
    Some(match letter {
        'Y' => (Part::Year.of(time)?, 4),
        'y' => (Part::Year.of(time)?.abs() % 100, 2),
        'm' => (Part::Month.of(time)?, 2),
        'd' => (Part::Day.of(time)?, 2),
        'j' => (Part::DayOfYear.of(time)?, 3),
        'H' => (Part::Hour.of(time)?, 2),
        'I' => ((Part::Hour.of(time)? + 11) % 12 + 1, 2),
        'M' => (Part::Minute.of(time)?, 2),
        'S' => (Part::Second.of(time)?, 2),
        'w' => (Part::DayOfWeek.of(time)?, 1),
        'u' => (Part::IsoDayOfWeek.of(time)?, 1),
        'g' => (fraction / 1_000, 3),
        'f' => (fraction, 6),
        _ => (fraction * 1_000, 9),
    })
}
