//! What a column's values could all be, and reading them as that. Nothing is taken for a number if that would lose a digit.

use arrow_cast::parse::{Parser, string_to_timestamp_nanos};
use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

// The readings that a value may allow.
const SIGNED: u16 = 1;
const UNSIGNED: u16 = 1 << 1;
/// A number, written as `1234.5`, `1234,5`, `1,234.5` or `1.234,5`. The last two also allow the one without groups.
const STYLES: [(u16, Style); 4] = [
    (POINT, Style::POINT),
    (1 << 3, Style::COMMA),
    (1 << 4, Style { decimal: b'.', grouped: true }),
    (1 << 5, Style { decimal: b',', grouped: true }),
];
const POINT: u16 = 1 << 2;
const REAL: u16 = 0b11_1100;
const BOOLEAN: u16 = 1 << 6;
const DATE: u16 = 1 << 7;
const LOCAL_TIME: u16 = 1 << 8;
const UTC_TIME: u16 = 1 << 9;

// What some value of a column has shown.
const VALUE: u8 = 1;
const NULL_WORD: u8 = 1 << 1;
/// A number that no hexadecimal id looks like.
const FRACTION: u8 = 1 << 2;
/// Both groups and decimals, which tells one from the other.
const BOTH_MARKS: u8 = 1 << 3;

const NULL_WORDS: [&[u8]; 13] =
    [b"NA", b"N/A", b"n/a", b"null", b"NULL", b"Null", b"NaN", b"nan", b"None", b"\\N", b"#N/A", b"<NA>", b"NaT"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Style {
    pub decimal: u8,
    pub grouped: bool,
}

impl Style {
    pub const POINT: Self = Self { decimal: b'.', grouped: false };
    pub const COMMA: Self = Self { decimal: b',', grouped: false };

    /// The number as Rust reads it, if it is written in this style.
    pub fn plain(self, value: &[u8]) -> Option<String> {
        let text = std::str::from_utf8(value).ok()?;
        let (whole, rest) = text.split_at(text.find([self.decimal as char, 'e', 'E']).unwrap_or(text.len()));
        let other = if self.decimal == b'.' { ',' } else { '.' };
        let groups: Vec<&str> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'']).collect();
        let first = groups[0].trim_start_matches(['-', '+']);
        let is_grouped = || {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && groups[1..].iter().all(|group| group.len() == 3)
        };
        let is_valid = (groups.len() == 1 || self.grouped && is_grouped()) && !rest.contains(other);
        is_valid.then(|| groups.concat() + &rest.replacen(',', ".", 1))
    }
}

/// In a column of numbers, times or booleans, it stands for null.
pub(crate) fn is_null_word(value: &[u8]) -> bool {
    value.is_empty() || NULL_WORDS.contains(&value)
}

/// Up to 15 digits with no leading zero, which a float holds too.
#[inline(always)]
pub(super) fn small_integer(value: &[u8]) -> Option<i64> {
    let digits = value.strip_prefix(b"-").unwrap_or(value);
    if !matches!(digits, [b'1'..=b'9', ..] | [b'0']) || digits.len() > 15 {
        return None;
    }
    let size =
        digits.iter().try_fold(0, |size, digit| digit.is_ascii_digit().then(|| size * 10 + i64::from(digit - b'0')))?;
    Some(if digits.len() < value.len() { -size } else { size })
}

/// The usual field of a column of counts: up to eight digits with no leading zero, or nothing, which gives 0. It is the
/// first `length` bytes of `text`. No branch depends on that length, which differs from row to row.
#[inline(always)]
pub(super) fn short_digits(text: &[u8], length: usize) -> Option<i64> {
    const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
    let word = u64::from_le_bytes(*text.first_chunk().filter(|_| length <= 8)?);
    let half_unused = 4 * (8 - length);
    let digits = (word ^ ZEROS) << half_unused << half_unused;
    let has_others = (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 != 0;
    if has_others | ((word as u8 == b'0') & (length > 1)) {
        return None;
    }
    // Neighbours are joined into pairs, those into fours, and those into the number.
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000).wrapping_add(fours >> 32) & 0xffff_ffff) as i64)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Seen {
    fits: u16,
    shown: u8,
    /// The first value that is no plain number, and the first that is none in any style, each with its line.
    pub odd: [Option<(u64, String)>; 2],
    /// The value that ruled out the last type that those before it allowed.
    misfit: Option<(u64, String)>,
}

impl Default for Seen {
    fn default() -> Self {
        Self { fits: u16::MAX, shown: 0, odd: [None, None], misfit: None }
    }
}

impl Seen {
    /// Whether no further value can change its type.
    pub fn is_text(&self) -> bool {
        self.fits == 0
    }

    /// Whether no further value can change what is said of it either.
    pub fn is_settled(&self) -> bool {
        self.is_text() && self.odd.iter().all(Option::is_some) && self.misfit.is_some()
    }

    /// Notes a value that [`short_digits`] has read.
    pub fn add_digits(&mut self) {
        self.fits &= SIGNED | UNSIGNED | REAL;
        self.shown |= VALUE;
    }

    pub fn has_value(&self) -> bool {
        self.shown & VALUE != 0
    }

    /// `example` gives the value's line and text.
    #[inline(always)]
    pub fn add(&mut self, value: &[u8], example: impl Fn() -> (u64, String)) {
        match small_integer(value) {
            Some(number) => {
                (self.fits, self.shown) =
                    (self.fits & (SIGNED | REAL | if number < 0 { 0 } else { UNSIGNED }), self.shown | VALUE)
            }
            None if value.is_empty() => {}
            None => self.add_other(value.trim_ascii(), &example),
        }
    }

    fn add_other(&mut self, value: &[u8], example: &dyn Fn() -> (u64, String)) {
        if is_null_word(value) {
            self.shown |= NULL_WORD;
            return;
        }
        let (fits, shown) = readings(value, self.fits);
        let example = std::cell::LazyCell::new(example);
        for (odd, kinds) in self.odd.iter_mut().zip([POINT | SIGNED | UNSIGNED, REAL | SIGNED | UNSIGNED]) {
            if odd.is_none() && fits & kinds == 0 {
                *odd = Some(example.clone());
            }
        }
        if self.fits != 0 && self.fits & fits == 0 {
            self.misfit = Some(example.clone());
        }
        self.fits &= fits;
        self.shown = self.shown | shown | VALUE;
    }

    pub fn merge(&mut self, later: Self) {
        self.fits &= later.fits;
        self.shown |= later.shown;
        self.odd.iter_mut().zip(later.odd).for_each(|(own, theirs)| *own = own.take().or(theirs));
        self.misfit = self.misfit.take().or(later.misfit);
    }

    /// The first value that keeps the column from having a type, with its line.
    pub fn first_misfit(&self) -> Option<&(u64, String)> {
        self.misfit.as_ref().or(self.odd[1].as_ref()).or(self.odd[0].as_ref())
    }

    fn allows(&self, style: Style) -> bool {
        STYLES.iter().any(|&(bit, own)| own == style && self.fits & bit != 0)
    }

    /// The decimal mark, if its values can be read with one alone.
    pub fn decimal(&self) -> Option<u8> {
        let allows = |decimal: u8| self.allows(Style { decimal, grouped: true });
        [b'.', b','].into_iter().find(|&decimal| allows(decimal) && !allows(decimal ^ b'.' ^ b','))
    }

    /// Whether it has points, and each could as well divide thousands.
    pub fn has_doubtful_points(&self) -> bool {
        self.decimal().is_none() && self.allows(Style::POINT) && !self.allows(Style::COMMA)
    }

    /// How its numbers are written, if they all are numbers. `given` is the pipeline's decimal mark, and `usual` the file's.
    pub fn style(&self, given: Option<u8>, usual: Option<u8>, delimiter: u8) -> Option<Style> {
        if let Some(decimal) = given {
            return [false, true]
                .map(|grouped| Style { decimal, grouped })
                .into_iter()
                .find(|&style| self.allows(style));
        }
        let has_no_mark = self.allows(Style::POINT) && self.allows(Style::COMMA);
        // `1.234` and `1,234` are each two numbers, and `3,17` between commas may be a list.
        let usual = if has_no_mark { None } else { usual };
        match self.decimal().or(usual) {
            // Semicolons come with decimal commas, where such a point divides thousands.
            None if delimiter == b';' && !has_no_mark => None,
            None | Some(b'.') if self.allows(Style::POINT) => Some(Style::POINT),
            Some(b',') if self.allows(Style::COMMA) && delimiter != b',' => Some(Style::COMMA),
            Some(decimal) if self.shown & BOTH_MARKS != 0 => {
                Some(Style { decimal, grouped: true }).filter(|&style| self.allows(style))
            }
            _ => None,
        }
    }

    /// `style` is what [`style`](Self::style) gave.
    pub fn data_type(&self, style: Option<Style>) -> DataType {
        let fits = |kind: u16| self.fits & kind != 0;
        match style {
            _ if self.shown == 0 => DataType::Null,
            _ if !self.has_value() => DataType::Utf8,
            _ if fits(SIGNED) => DataType::Int64,
            _ if fits(UNSIGNED) => DataType::UInt64,
            Some(_) if self.shown & FRACTION != 0 => DataType::Float64,
            _ if fits(BOOLEAN) => DataType::Boolean,
            _ if fits(DATE) => DataType::Date32,
            _ if fits(LOCAL_TIME) => DataType::Timestamp(TimeUnit::Microsecond, None),
            _ if fits(UTC_TIME) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            _ => DataType::Utf8,
        }
    }

    /// Whether its values are whole numbers, as they are written.
    pub fn is_whole(&self) -> bool {
        self.fits & (SIGNED | UNSIGNED) != 0
    }
}

/// Those among `open` that the value allows, and what it shows.
fn readings(value: &[u8], open: u16) -> (u16, u8) {
    let Ok(text) = std::str::from_utf8(value) else { return (0, 0) };
    if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
        return (BOOLEAN, 0);
    }
    if let [_, _, _, _, b'-', _, _, b'-', _, _, time @ ..] = value {
        return (time_readings(text, time), 0);
    }
    if let Some(whole) = text.parse::<i128>().ok().filter(|whole| whole.to_string() == text) {
        let kinds = [
            (SIGNED, i64::try_from(whole).is_ok()),
            (UNSIGNED, u64::try_from(whole).is_ok()),
            (REAL, whole.abs() <= 1 << 53),
        ];
        return (kinds.iter().filter(|(_, fits)| *fits).fold(0, |all, (kind, _)| all | kind), 0);
    }
    let is_hexadecimal = value.iter().all(u8::is_ascii_hexdigit);
    let has_both = || text.contains(',') && text.contains(['.', ' ', '\u{a0}', '\u{202f}']);
    let fits_style =
        |&&(bit, style): &&(u16, Style)| open & bit != 0 && style.plain(value).is_some_and(|plain| is_real(&plain));
    let fits =
        match is_real(text) && text.contains('.') && text.split('.').nth(1).is_some_and(|fraction| fraction.len() != 3)
        {
            // The usual case, which needs no copy.
            true => POINT | STYLES[2].0,
            false => STYLES.iter().filter(fits_style).fold(0, |all, (bit, _)| all | bit),
        };
    (fits, if is_hexadecimal { 0 } else { FRACTION } | if fits & POINT == 0 && has_both() { BOTH_MARKS } else { 0 })
}

fn is_real(plain: &str) -> bool {
    let unsigned = plain.strip_prefix('-').unwrap_or(plain);
    match unsigned.as_bytes() {
        [b'0', b'0'..=b'9', ..] => false,
        digits if digits.len() > 15 && digits.iter().all(u8::is_ascii_digit) => false,
        [b'0'..=b'9' | b'.', ..] => unsigned.parse::<f64>().is_ok_and(|real| {
            // A long id that has been given a `.0`, or an amount with more digits than a float has.
            let long = unsigned.split_once('.').filter(|(whole, _)| whole.len() > 15 && !unsigned.contains(['e', 'E']));
            real.is_finite()
                && long.is_none_or(|(_, fraction)| format!("{real:.*}", fraction.len().min(30)) == unsigned)
        }),
        _ => unsigned.eq_ignore_ascii_case("inf") || unsigned.eq_ignore_ascii_case("infinity"),
    }
}

/// An offset other than UTC's would be lost, and so would nanoseconds.
fn time_readings(text: &str, time: &[u8]) -> u16 {
    if arrow_array::types::Date32Type::parse(text.get(..10).unwrap_or_default()).is_none() {
        return 0;
    }
    let zone = [&b"Z"[..], b"+00:00"].into_iter().find_map(|zone| time.strip_suffix(zone));
    match zone.unwrap_or(time) {
        [] if zone.is_none() => DATE | LOCAL_TIME,
        [b'T' | b' ', clock @ ..] if clock.len() <= 15 && clock.iter().all(|byte| b"0123456789:.".contains(byte)) => {
            let kind = if zone.is_some() { UTC_TIME } else { LOCAL_TIME };
            let is_valid = std::str::from_utf8(clock)
                .is_ok_and(|clock| string_to_timestamp_nanos(&format!("2000-01-01T{clock}")).is_ok());
            if is_valid { kind } else { 0 }
        }
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_digits_agree_with_the_plain_reading() {
        let numbers = (0..30).map(|power| (1u64 << power).to_string()).chain(["99999999".to_owned()]);
        let others = ["0", "00", "07", "-1", "1:", "/1", "1.5", " 1", "1e3", "12\u{e9}"].map(str::to_owned);
        for value in numbers.chain(others) {
            let expected = small_integer(value.as_bytes()).filter(|&number| number >= 0 && value.len() <= 8);
            assert_eq!(short_digits(format!("{value}9,\u{ff}23456789").as_bytes(), value.len()), expected, "{value}");
        }
        assert_eq!((short_digits(b"\t0123456789", 0), short_digits(b"12", 2)), (Some(0), None));
    }
}
