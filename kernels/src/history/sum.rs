//! A sum that values can be taken out of again. It is exact, so its result does not depend on what it once held.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};

use super::fields::{Fields, push_field, push_word};
use crate::exact::scaled;

/// `mantissa × 2^exponent`, and the infinities beside that.
#[derive(Clone, Debug, Default)]
pub(super) struct Sum {
    mantissa: i128,
    /// It takes the mantissa's place while the values differ too much in size for 128 bits.
    large: Option<BigInt>,
    exponent: i64,
    /// How many positive ones there are, and how many negative.
    infinities: [i64; 2],
}

/// `None` if it overflows.
#[inline]
fn shifted(mantissa: i128, bits: i64) -> Option<i128> {
    (bits < mantissa.unsigned_abs().leading_zeros().into()).then(|| mantissa << bits)
}

impl Sum {
    /// `sign` is 1 to add a value, and -1 to take it out. A sum is either of integers or of floats.
    #[inline]
    pub fn add_whole(&mut self, value: i64, sign: i64) {
        self.mantissa += i128::from(value) * i128::from(sign);
    }

    /// For any value but NaN.
    #[inline]
    pub fn add_real(&mut self, value: f64, sign: i64) {
        if value.is_infinite() {
            self.infinities[usize::from(value < 0.0)] += sign;
        } else if value != 0.0 {
            let (mantissa, exponent, own_sign) = num_traits::Float::integer_decode(value);
            let zeros = mantissa.trailing_zeros();
            let mantissa = (mantissa >> zeros) as i64 * i64::from(own_sign) * sign;
            self.add(mantissa.into(), i64::from(exponent) + i64::from(zeros));
        }
    }

    #[inline]
    fn add(&mut self, mantissa: i128, exponent: i64) {
        if self.large.is_none() && self.mantissa == 0 {
            self.exponent = exponent;
        }
        let least = self.exponent.min(exponent);
        if self.large.is_none()
            && let Some(own) = shifted(self.mantissa, self.exponent - least)
            && let Some(sum) = shifted(mantissa, exponent - least).and_then(|other| own.checked_add(other))
        {
            self.mantissa = sum;
            self.exponent = least;
            return;
        }
        let own = self.large.take().unwrap_or_else(|| self.mantissa.into());
        let sum = (own << (self.exponent - least)) + (BigInt::from(mantissa) << (exponent - least));
        let zeros = sum.trailing_zeros().unwrap_or(0);
        self.set(sum >> zeros, least + zeros as i64);
    }

    fn set(&mut self, mantissa: BigInt, exponent: i64) {
        self.exponent = exponent;
        match mantissa.to_i128() {
            Some(small) => self.mantissa = small,
            None => self.large = Some(mantissa),
        }
    }

    /// That of integers, if it fits.
    pub fn whole(&self) -> Option<i64> {
        self.mantissa.try_into().ok()
    }

    /// The nearest float. There is none if it has both infinities.
    #[inline]
    pub fn real(&self) -> Option<f64> {
        match (self.infinities, &self.large) {
            ([0, 0], None) => Some(scaled(self.mantissa as f64, self.exponent)),
            ([0, 0], Some(large)) => {
                // The last bit says whether anything was cut off, which decides a tie.
                let excess = large.bits().saturating_sub(120);
                let is_cut = large.trailing_zeros().is_some_and(|zeros| zeros < excess);
                let top = (large.abs() >> excess).to_u128()? | u128::from(is_cut);
                let size = scaled(top as f64, self.exponent + excess as i64);
                Some(if large.is_negative() { -size } else { size })
            }
            ([_, 0], _) => Some(f64::INFINITY),
            ([0, _], _) => Some(f64::NEG_INFINITY),
            _ => None,
        }
    }

    pub fn save(&self, bytes: &mut Vec<u8>) {
        let mantissa = self.large.clone().unwrap_or_else(|| self.mantissa.into());
        push_field(bytes, Some(&mantissa.to_signed_bytes_le()));
        for number in [self.exponent, self.infinities[0], self.infinities[1]] {
            push_word(bytes, number as u64);
        }
    }

    pub fn restored(saved: &mut Fields) -> Self {
        let mantissa = BigInt::from_signed_bytes_le(saved.field().unwrap_or_default());
        let [exponent, positive, negative] = [(); 3].map(|()| saved.word().unwrap_or(0) as i64);
        let mut sum = Self { infinities: [positive, negative], ..Self::default() };
        sum.set(mantissa, exponent);
        sum
    }
}
