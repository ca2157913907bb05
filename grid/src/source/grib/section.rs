//! The fields of a GRIB 2 section, by the numbers that the WMO's manual gives its octets, which start at 1.

use std::ops::RangeInclusive;

use shardmill_base::error::{Error, Result};

use crate::calendar::Calendar;

#[derive(Clone, Copy)]
pub(super) struct Section<'a>(pub &'a [u8]);

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("it cannot be read as GRIB ({cause})")).with_remedy("if it is not whole, fetch it again")
}

impl Section<'_> {
    pub fn unsigned(self, octets: RangeInclusive<usize>) -> Result<u64> {
        let bytes = self.0.get(octets.start() - 1..*octets.end()).ok_or_else(|| damaged("a section is too short"))?;
        Ok(bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn octet(self, octet: usize) -> Result<u8> {
        Ok(self.unsigned(octet..=octet)? as u8)
    }

    /// The first bit is the sign.
    pub fn signed(self, octets: RangeInclusive<usize>) -> Result<i64> {
        let sign = 1 << (8 * octets.clone().count() - 1);
        let bits = self.unsigned(octets)?;
        Ok(if bits & sign == 0 { bits as i64 } else { -((bits ^ sign) as i64) })
    }

    /// A power of ten at that octet, and four octets that are divided by it. One that is missing is 0.
    pub fn scaled(self, first: usize) -> Result<f64> {
        if self.unsigned(first + 1..=first + 4)? == u64::from(u32::MAX) {
            return Ok(0.0);
        }
        let power = if self.octet(first)? == u8::MAX { 0 } else { self.signed(first..=first)? };
        let (value, factor) = (self.signed(first + 1..=first + 4)? as f64, 10f64.powi(power.abs() as i32));
        Ok(if power < 0 { value * factor } else { value / factor })
    }

    /// Seven octets, from the year to the second.
    pub fn time(self, first: usize) -> Result<i64> {
        let year = self.unsigned(first..=first + 1)?;
        let [month, day, hour, minute, second] = [2, 3, 4, 5, 6].map(|offset| self.octet(first + offset));
        let text = format!("{year:04}-{}-{} {}:{}:{}", month?, day?, hour?, minute?, second?);
        Calendar::Gregorian.parse(&text).map(|time| time.start).ok_or_else(|| damaged(format!("`{text}` is no time")))
    }
}
