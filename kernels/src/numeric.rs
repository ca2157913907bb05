//! Maps over numbers. No loop uses a fused multiply-add, so every instruction set gives the same bits.

use multiversion::multiversion;
pub use num_traits::AsPrimitive;

use crate::cuda::{maps, on_gpu};

/// An integer of up to 64 bits, or a float.
pub trait Number: bytemuck::Pod + Default + PartialOrd + AsPrimitive<f32> + AsPrimitive<f64> + Sync {
    /// What numeric.cu calls the type.
    #[doc(hidden)]
    const CODE: u64;
}

macro_rules! numbers {
    ($($number:ty = $code:literal),*) => { $(impl Number for $number { const CODE: u64 = $code; })* };
}
numbers!(i8 = 0, i16 = 1, i32 = 2, i64 = 3, u8 = 4, u16 = 5, u32 = 6, u64 = 7, f32 = 8, f64 = 9);

/// Steps over one column, each optional, in this order. A GPU takes them in one pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct Chain<T> {
    /// Replaces NaN, and the values that are not valid.
    pub fill: Option<T>,
    /// Moves each value into `[low, high]`. NaN stays NaN.
    pub clip: Option<(T, T)>,
    /// `ln(x + offset)`, with `x` and the sum rounded to `f32`.
    pub log: Option<f32>,
    /// Shifts and divides.
    pub scale: Option<Scale>,
}

/// `(x - origin) / unit`, worked out in `f64`.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// What becomes 0.
    pub origin: f64,
    /// The distance that becomes 1.
    pub unit: f64,
    /// Whether the result stays `f64`, or is rounded to `f32`.
    pub is_wide: bool,
}

/// What a [`Chain`] gives.
#[derive(Debug, PartialEq)]
pub enum Mapped<T> {
    /// After nothing but `fill` and `clip`.
    Same(Vec<T>),
    /// After `log`, or a narrow `scale`.
    Single(Vec<f32>),
    /// After a wide `scale`.
    Double(Vec<f64>),
}

impl<T: Number> Chain<T> {
    /// `valid` has a bit for each value, 64 a word, or is empty if all are valid.
    pub fn apply(&self, values: &[T], valid: &[u64]) -> Mapped<T> {
        assert!(valid.is_empty() || valid.len() * 64 >= values.len(), "each value has a bit");
        let mapped = on_gpu(|session| {
            let steps = self.for_device();
            match (self.scale, self.log) {
                (Some(scale), _) if scale.is_wide => maps::numbers(session, &steps, values, valid).map(Mapped::Double),
                (None, None) => maps::numbers(session, &steps, values, valid).map(Mapped::Same),
                _ => maps::numbers(session, &steps, values, valid).map(Mapped::Single),
            }
        });
        mapped.unwrap_or_else(|| self.on_cpu(values, valid))
    }

    /// What [`apply`](Self::apply) makes of one value that needs no `fill`, with no allocation. `Err` has the value in
    /// its own type, after nothing but `clip`.
    #[doc(hidden)]
    #[inline]
    pub fn apply_to_one(&self, value: T) -> Result<f64, T> {
        let value = self.clip.map_or(value, |(low, high)| clipped(value, low, high));
        let logged = self.log.map(|offset| f64::from(ln(AsPrimitive::<f32>::as_(value) + offset)));
        let Some(Scale { origin, unit, is_wide }) = self.scale else { return logged.ok_or(value) };
        let scaled = (logged.unwrap_or(AsPrimitive::<f64>::as_(value)) - origin) / unit;
        Ok(if is_wide { scaled } else { f64::from(scaled as f32) })
    }

    fn for_device(&self) -> maps::NumberSteps {
        let bits = |value: Option<T>| {
            let mut word = [0; 8];
            if let Some(value) = value {
                word[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
            }
            u64::from_ne_bytes(word)
        };
        let Scale { origin, unit, is_wide } = self.scale.unwrap_or(Scale { origin: 0.0, unit: 1.0, is_wide: false });
        // In the order of `Step` in numeric.cu.
        let are_on = [self.fill.is_some(), self.clip.is_some(), self.log.is_some(), self.scale.is_some(), is_wide];
        let (low, high) = self.clip.unzip();
        maps::NumberSteps {
            type_code: T::CODE,
            steps: are_on.into_iter().enumerate().map(|(place, is_on)| u64::from(is_on) << place).sum(),
            fill: bits(self.fill),
            low: bits(low),
            high: bits(high),
            log_offset: self.log.unwrap_or_default().into(),
            origin,
            unit,
        }
    }

    /// Step by step, since a batch fits the cache and simple loops vectorise.
    fn on_cpu(&self, values: &[T], valid: &[u64]) -> Mapped<T> {
        let mut values = std::borrow::Cow::Borrowed(values);
        if let Some(fill) = self.fill {
            fill_invalid(values.to_mut(), valid.iter().copied(), fill);
            if any_nan(&values) {
                values
                    .to_mut()
                    .iter_mut()
                    .filter(|value| value.partial_cmp(value).is_none())
                    .for_each(|value| *value = fill);
            }
        }
        self.clip.inspect(|&(low, high)| clip(values.to_mut(), low, high));
        match (self.log.map(|offset| log(&values, offset)), self.scale) {
            (None, None) => Mapped::Same(values.into_owned()),
            (None, Some(scale)) => scale.apply(&values),
            (Some(logs), None) => Mapped::Single(logs),
            (Some(logs), Some(scale)) => scale.apply(&logs),
        }
    }
}

impl Scale {
    fn apply<T: Number, Same>(self, values: &[T]) -> Mapped<Same> {
        if self.is_wide {
            Mapped::Double(standardize(values, self.origin, self.unit))
        } else {
            Mapped::Single(standardize(values, self.origin, self.unit))
        }
    }
}

/// Writes `fill` where the bit in `valid` is clear, 64 values a word.
#[multiversion(targets = "simd")]
pub(crate) fn fill_invalid<T: Copy, V: Iterator<Item = u64>>(values: &mut [T], valid: V, fill: T) {
    for (values, word) in values.chunks_mut(64).zip(valid) {
        if let Ok(values) = <&mut [T; 64]>::try_from(&mut *values) {
            for (bit, value) in values.iter_mut().enumerate() {
                *value = if word >> bit & 1 == 1 { *value } else { fill };
            }
        } else {
            values.iter_mut().enumerate().filter(|(bit, _)| word >> bit & 1 == 0).for_each(|(_, value)| *value = fill);
        }
    }
}

/// Whether any value is NaN.
#[multiversion(targets = "simd")]
pub fn any_nan<T: Copy + PartialOrd>(values: &[T]) -> bool {
    values.iter().fold(false, |found, value| found | value.partial_cmp(value).is_none())
}

#[multiversion(targets = "simd")]
fn clip<T: Copy + PartialOrd>(values: &mut [T], low: T, high: T) {
    for value in values {
        *value = clipped(*value, low, high);
    }
}

#[inline(always)]
fn clipped<T: Copy + PartialOrd>(value: T, low: T, high: T) -> T {
    let raised = if value < low { low } else { value };
    if raised > high { high } else { raised }
}

#[multiversion(targets = "simd")]
fn log<T: AsPrimitive<f32>>(values: &[T], offset: f32) -> Vec<f32> {
    let mut logs = vec![0.0; values.len()];
    for (log, value) in logs.iter_mut().zip(values) {
        *log = ln(value.as_() + offset);
    }
    logs
}

#[multiversion(targets = "simd")]
fn standardize<T: AsPrimitive<f64>, U: Copy + Default + 'static>(values: &[T], mean: f64, scale: f64) -> Vec<U>
where
    f64: AsPrimitive<U>,
{
    let mut scaled = vec![U::default(); values.len()];
    for (scaled, value) in scaled.iter_mut().zip(values) {
        *scaled = ((value.as_() - mean) / scale).as_();
    }
    scaled
}

/// The platform's `ln` neither vectorises nor agrees from one machine to the next. With `x = 2^k × m` and `m` near 1,
/// `ln m = 2 atanh(s)` for `s = (m - 1) / (m + 1)`, whose series falls by a factor of 34 a term.
#[inline(always)]
fn ln(x: f32) -> f32 {
    use std::f64::consts::{FRAC_1_SQRT_2, LN_2};
    const FRACTION: u64 = (1 << 52) - 1;
    const TWO_TO_52: f64 = 4_503_599_627_370_496.0;
    let bits = f64::from(x).to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    // Reads the exponent through a float's mantissa: AVX2 cannot convert 64-bit integers.
    let k = f64::from_bits(bits >> 52 | TWO_TO_52.to_bits()) - (TWO_TO_52 + 1023.0);
    let m = f64::from_bits((bits & FRACTION) + FRAC_1_SQRT_2.to_bits());
    let s = (m - 1.0) / (m + 1.0);
    let z = s * s;
    let series = 1.0
        + z * (1.0 / 3.0 + z * (1.0 / 5.0 + z * (1.0 / 7.0 + z * (1.0 / 9.0 + z * (1.0 / 11.0 + z * (1.0 / 13.0))))));
    let regular = (k * LN_2 + 2.0 * s * series) as f32;
    let special = if x == 0.0 {
        f32::NEG_INFINITY
    } else if x == f32::INFINITY {
        x
    } else {
        f32::NAN
    };
    if x > 0.0 && x < f32::INFINITY { regular } else { special }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn log_is_within_one_step_of_the_true_value_and_vectorises_to_the_same_bits() {
        let values: Vec<f32> = (1..f32::INFINITY.to_bits()).step_by(9973).map(f32::from_bits).collect();
        for (&value, log) in values.iter().zip(log(&values, 0.0)) {
            assert_eq!(log.to_bits(), ln(std::hint::black_box(value)).to_bits());
            assert!(log.to_bits().abs_diff((f64::from(value).ln() as f32).to_bits()) <= 1, "ln {value} is not {log}");
        }
    }

    #[test]
    fn log_of_special_values() {
        let logs = log(&[0.0, -1.0, f64::INFINITY, -2.0, f64::NAN], 1.0);
        assert_eq!(logs[..3], [0.0, f32::NEG_INFINITY, f32::INFINITY]);
        assert!(logs[3].is_nan() && logs[4].is_nan());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn maps_match_their_twins(values in vec(-50..50i32, 0..200), valid: [u64; 4]) {
            let clipped = Chain { clip: Some((-3, 9)), ..Chain::default() }.apply(&values, &[]);
            prop_assert_eq!(clipped, Mapped::Same(values.iter().map(|value| *value.clamp(&-3, &9)).collect()));
            let scaled: Vec<f32> = standardize(&values, 0.3, 7.0);
            prop_assert!(scaled.into_iter().eq(values.iter().map(|&value| ((f64::from(value) - 0.3) / 7.0) as f32)));
            let mut filled = values.clone();
            fill_invalid(&mut filled, valid.into_iter(), 99);
            let twin = values.iter().enumerate().map(|(row, &value)| if valid[row / 64] >> (row % 64) & 1 == 1 { value } else { 99 });
            prop_assert!(filled.into_iter().eq(twin));
        }
    }
}
