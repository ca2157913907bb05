//! Statistics by group, as sums of integers.
//!
//! Rows become [`Term`]s. Terms with the same place add up in any order and subtract again, with no rounding, so a
//! dataflow can keep them as differences. A group's totals then give its [`Summary`].

mod summary;
mod terms;

use serde::{Deserialize, Serialize};

pub use self::summary::Summary;
pub use self::terms::{Measure, Terms};

/// What is kept of each group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// For each measured column, whether it holds integers. There are fewer than 65,536.
    pub integers: Vec<bool>,
    /// How many folds get a count and a sum of their own, up to 4,096.
    pub folds: usize,
    /// The variance.
    pub spread: bool,
    /// The least and the greatest value.
    pub extremes: bool,
    /// The median, for which every distinct value is kept.
    pub median: bool,
    /// So many boundaries, which cut the values into parts of about equal size. They need `median`.
    pub boundaries: usize,
}

/// An amount at a place. Stored state holds terms, so what a place means never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    /// Which sum, and which power of two or which value within it.
    pub place: (u32, u64),
    /// What is added there.
    pub amount: i128,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Rows,
    Count,
    /// Binned by exponent.
    Sum,
    Squares,
    /// How often each value occurs. For the extremes it is enough to note those of each batch.
    Values,
}

/// Bin `b` counts multiples of `2^(BIN × b - BIAS)`. A shifted mantissa takes 79 bits, which leaves 48 for adding up.
const BIN: i64 = 16;
const BIAS: i64 = 2176;
const FOLD_BITS: u32 = 12;

impl Lane {
    fn of(self, measure: usize, fold: usize) -> u32 {
        (measure as u32) << 16 | (self as u32) << FOLD_BITS | fold as u32
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;

    use super::*;
    use crate::Moments;
    use crate::testing::seeded;

    fn summarize(shape: &Shape, batches: &[(i128, Measure, Vec<u32>)]) -> Vec<u64> {
        let mut totals = BTreeMap::<_, i128>::new();
        for (sign, values, folds) in batches {
            let terms = Terms::of(shape, 1, &vec![0; folds.len()], std::slice::from_ref(values), folds);
            terms.of_group(0).iter().for_each(|term| *totals.entry(term.place).or_default() += sign * term.amount);
        }
        let totals =
            totals.into_iter().filter(|(_, amount)| *amount != 0).map(|(place, amount)| Term { place, amount });
        shape.summarize(&totals.collect::<Vec<_>>())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_summary_matches_the_values_that_remain(
            kept in vec((option::of(prop_oneof![-1e3..1e3, 1.7e9..1.7e9 + 1.0, Just(0.0), Just(5e-324)]), 0..3u32), 0..30),
            gone in vec(proptest::num::f64::NORMAL, 0..5),
        ) {
            let shape = Shape { integers: vec![false], folds: 3, spread: true, extremes: true, median: true, boundaries: 0 };
            let batch = |rows: &[(Option<f64>, u32)]| (1, Measure::Real(rows.iter().map(|row| row.0).collect()), rows.iter().map(|row| row.1).collect());
            let mut batches: Vec<_> = kept.chunks(4).map(batch).collect();
            batches.extend([1, -1].map(|sign| (sign, Measure::Real(gone.iter().copied().map(Some).collect()), vec![0; gone.len()])));
            let words = summarize(&shape, &batches);
            prop_assert_eq!(&words, &summarize(&shape, &[batch(&kept)]));

            let mut values: Vec<f64> = kept.iter().filter_map(|row| row.0).collect();
            values.sort_by(f64::total_cmp);
            let summary = shape.summary(&words);
            let twin = Moments::of_f64(&values);
            let n = values.len();
            let close = |a: f64, b: f64| (a - b).abs() <= 1e-9 * (1.0 + b.abs());
            prop_assert_eq!((summary.rows(), summary.count(0)), (kept.len() as u64, n as u64));
            prop_assert!(close(summary.sum(0), values.iter().sum()));
            prop_assert!(close(summary.variance(0).map_or(-1.0, f64::sqrt), twin.std().unwrap_or(-1.0)));
            prop_assert_eq!(summary.extremes(0).map(|words| words.map(f64::from_bits).into()), twin.range());
            prop_assert_eq!(summary.median(0), (n > 0).then(|| f64::midpoint(values[(n - 1) / 2], values[n / 2])));
            let in_fold: Vec<f64> = kept.iter().filter(|row| row.1 == 1).filter_map(|row| row.0).collect();
            prop_assert_eq!(summary.fold(0, 1).0, in_fold.len() as u64);
            prop_assert!(close(summary.fold(0, 1).1, in_fold.iter().sum()));
        }
    }

    #[test]
    fn integers_keep_every_digit() {
        let shape = Shape { integers: vec![true], spread: true, extremes: true, ..Shape::default() };
        let of = |values: &[i64]| {
            summarize(&shape, &[(1, Measure::Whole(values.iter().copied().map(Some).collect()), vec![0; values.len()])])
        };
        let big = (1 << 61) + 1;
        let words = of(&[big, big + 2, big + 4]);
        let summary = shape.summary(&words);
        assert_eq!((summary.whole_sum(0), summary.variance(0)), (3 * i128::from(big) + 6, Some(4.0)));
        assert_eq!(summary.extremes(0), Some([big as u64, big as u64 + 4]));
        assert_eq!(shape.summary(&of(&[i64::MIN, i64::MIN])).whole_sum(0), -(1 << 64));
    }
}
