//! Fast summaries of floats, for callers that fix the order in which they are merged.

use multiversion::multiversion;

/// Independent sums, so that the loops vectorise and still give the same bits on every instruction set.
const LANES: usize = 8;

/// The count, sum, spread and extremes of values that are not NaN.
///
/// It is several times as fast as [`Moments`](crate::Moments) and has a fixed size, but its last bits depend on how the
/// values were divided.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Spread {
    /// How many values there are.
    pub count: u64,
    /// Their sum.
    pub sum: f64,
    /// The sum of their squared distances from their mean.
    pub squares: f64,
    /// The least, or infinity.
    pub min: f64,
    /// The greatest, or minus infinity.
    pub max: f64,
}

impl Default for Spread {
    fn default() -> Self {
        Self { count: 0, sum: 0.0, squares: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Spread {
    /// It reads them twice, so they should fit the cache.
    pub fn of(values: &[f64]) -> Self {
        let (groups, rest) = values.as_chunks::<LANES>();
        let mut spread = if groups.is_empty() { Self::default() } else { of_groups(groups) };
        for &value in rest.iter().filter(|value| !value.is_nan()) {
            spread.merge(&Self { count: 1, sum: value, squares: 0.0 * value.abs(), min: value, max: value });
        }
        spread
    }

    /// NaN with no value.
    pub fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }

    /// Takes in the other's values.
    pub fn merge(&mut self, other: &Self) {
        if self.count > 0 && other.count > 0 {
            let (own, theirs) = (self.count as f64, other.count as f64);
            self.squares += (self.mean() - other.mean()).powi(2) * (own * theirs / (own + theirs));
        }
        (self.count, self.sum, self.squares) =
            (self.count + other.count, self.sum + other.sum, self.squares + other.squares);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
    }
}

#[multiversion(targets = "simd")]
fn of_groups(groups: &[[f64; LANES]]) -> Spread {
    let (mut counts, mut sums, mut squares) = ([0u64; LANES], [0.0; LANES], [0.0; LANES]);
    let (mut lows, mut highs) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
    for group in groups {
        for lane in 0..LANES {
            let value = group[lane];
            counts[lane] += u64::from(!value.is_nan());
            sums[lane] += if value.is_nan() { 0.0 } else { value };
            lows[lane] = if value < lows[lane] { value } else { lows[lane] };
            highs[lane] = if value > highs[lane] { value } else { highs[lane] };
        }
    }
    let (count, sum) = (counts.iter().sum::<u64>(), sums.iter().sum::<f64>());
    let mean = sum / count as f64;
    for group in groups {
        for lane in 0..LANES {
            let distance = group[lane] - mean;
            squares[lane] += if group[lane].is_nan() { 0.0 } else { distance * distance };
        }
    }
    let (min, max) =
        (lows.into_iter().fold(f64::INFINITY, f64::min), highs.into_iter().fold(f64::NEG_INFINITY, f64::max));
    Spread { count, sum, squares: squares.iter().sum(), min, max }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::Moments;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_is_near_the_exact_moments_far_from_zero(values in vec(prop_oneof![1e8..1e8 + 1.0, Just(f64::NAN)], 30..200), cut in 0..30usize) {
            let (mut spread, exact) = (Spread::of(&values[..cut]), Moments::of_f64(&values));
            spread.merge(&Spread::of(&values[cut..]));
            prop_assert_eq!((spread.count, Some((spread.min, spread.max))), (exact.count(), exact.range()));
            prop_assert!((spread.mean() - exact.mean().unwrap()).abs() < 1e-6);
            prop_assert!(((spread.squares / (spread.count - 1) as f64).sqrt() - exact.std().unwrap()).abs() < 1e-6);
        }
    }
}
