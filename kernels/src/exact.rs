//! Binary fractions with no rounding.

use std::ops::{Add, Mul, Neg};

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};
use serde::{Deserialize, Serialize};

/// `mantissa × 2^exponent`, with an odd mantissa or zero, so that each number has one form. Stored as `"5p-1"`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Exact {
    mantissa: BigInt,
    exponent: i64,
}

impl Exact {
    pub(crate) fn new(mantissa: impl Into<BigInt>, exponent: i64) -> Self {
        let mantissa: BigInt = mantissa.into();
        match mantissa.trailing_zeros() {
            Some(zeros) => Self { mantissa: mantissa >> zeros, exponent: exponent + zeros as i64 },
            None => Self::default(),
        }
    }

    /// `self / divisor`, rounded.
    pub(crate) fn divided(&self, divisor: u128) -> f64 {
        let (mantissa, exponent) = self.quotient(divisor);
        to_float(mantissa, exponent)
    }

    /// `√(self / divisor)`, which can be finite where the quotient is not. `self` is not negative.
    pub(crate) fn root_of_divided(&self, divisor: u128) -> f64 {
        let (mantissa, exponent) = self.quotient(divisor);
        to_float(mantissa.abs().sqrt(), exponent / 2)
    }

    /// With far more bits than a float keeps, and an even exponent.
    fn quotient(&self, divisor: u128) -> (BigInt, i64) {
        let shift = 384 + (self.exponent & 1);
        ((&self.mantissa << shift) / divisor, self.exponent - shift)
    }
}

fn to_float(mantissa: BigInt, exponent: i64) -> f64 {
    let excess = mantissa.bits().saturating_sub(120);
    let value = (mantissa >> excess).to_f64().unwrap_or(f64::NAN);
    scaled(value, exponent + excess as i64)
}

/// `value × 2^exponent`.
#[inline]
pub(crate) fn scaled(value: f64, exponent: i64) -> f64 {
    // In three steps, since the whole power of two may not be a float even when the result is.
    let exponent = exponent.clamp(-3000, 3000);
    let power = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << 52);
    value * power(exponent / 3) * power(exponent / 3) * power(exponent - exponent / 3 * 2)
}

impl Add for &Exact {
    type Output = Exact;

    #[allow(clippy::suspicious_arithmetic_impl, reason = "mantissas are shifted to one exponent")]
    fn add(self, other: Self) -> Exact {
        if self.mantissa.is_zero() {
            return other.clone();
        }
        let exponent = self.exponent.min(other.exponent);
        let aligned = |number: &Exact| &number.mantissa << (number.exponent - exponent);
        Exact::new(aligned(self) + aligned(other), exponent)
    }
}

impl Mul for &Exact {
    type Output = Exact;

    fn mul(self, other: Self) -> Exact {
        Exact::new(&self.mantissa * &other.mantissa, self.exponent + other.exponent)
    }
}

impl Neg for Exact {
    type Output = Self;

    fn neg(self) -> Self {
        Self { mantissa: -self.mantissa, ..self }
    }
}

impl From<Exact> for String {
    fn from(number: Exact) -> Self {
        format!("{}p{}", number.mantissa, number.exponent)
    }
}

impl TryFrom<String> for Exact {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = |(mantissa, exponent): (&str, &str)| {
            Some(Self::new(mantissa.parse::<BigInt>().ok()?, exponent.parse::<i16>().ok()?.into()))
        };
        text.split_once('p').and_then(parse).ok_or_else(|| format!("`{text}` is not an exact number"))
    }
}
