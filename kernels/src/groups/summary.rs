//! From a group's totals to its statistics, as a row of 64-bit words. Stored state holds such rows.

use super::{BIAS, BIN, FOLD_BITS, Lane, Shape, Term};
use crate::KeyEncoding;
use crate::exact::Exact;

// A row is the number of rows, then for each measure these words, a count and a sum for each fold, and the boundaries.
const COUNT: usize = 0;
const SUM: usize = 1;
const WHOLE_SUM: usize = 2;
const VARIANCE: usize = 4;
const EXTREMES: usize = 5;
const MEDIAN: usize = 7;
const FOLDS: usize = 8;

// What a summary has in place of the statistics that its shape does not keep.
const NO_VARIANCE: u64 = u64::MAX;
const NO_EXTREMES: [u64; 2] = [1, 0];
/// Stands before a part that has no values, and that no other part with values follows.
const NO_BOUNDARY: u64 = u64::MAX;
/// Marks a variance that came into use later than the count beside it.
const LATE: u64 = 1 << 63;

/// One group's statistics. All zeros stands for a group with no rows.
#[derive(Clone, Copy, Debug)]
pub struct Summary<'a> {
    words: &'a [u64],
    stride: usize,
    boundaries: usize,
}

impl Shape {
    fn stride(&self) -> usize {
        FOLDS + 2 * self.folds + self.boundaries
    }

    /// How many words a group's statistics take.
    pub fn width(&self) -> usize {
        1 + self.integers.len() * self.stride()
    }

    /// Reads what [`summarize`](Self::summarize) wrote.
    pub fn summary<'a>(&self, words: &'a [u64]) -> Summary<'a> {
        Summary { words, stride: self.stride(), boundaries: self.boundaries }
    }

    /// The statistics of a group, from its totals in order of place, none of them 0.
    pub fn summarize(&self, totals: &[Term]) -> Vec<u64> {
        let within = |first: u32, lanes: u32| {
            let at = |lane: u32| totals.partition_point(|term| term.place.0 < lane);
            &totals[at(first)..at(first + lanes)]
        };
        let amount = |terms: &[Term]| terms.iter().map(|term| term.amount).sum::<i128>();
        let mut words = vec![0; self.width()];
        words[0] = amount(within(Lane::Rows.of(0, 0), 1)) as u64;
        for (measure, words) in words[1..].chunks_mut(self.stride()).enumerate() {
            let all = |lane: Lane| within(lane.of(measure, 0), 1 << FOLD_BITS);
            let count = amount(all(Lane::Count)) as u128;
            let sums = all(Lane::Sum);
            words[COUNT] = count as u64;
            words[SUM] = rounded(sums).to_bits();
            if self.integers[measure] {
                words[WHOLE_SUM] = amount(sums) as u64;
                words[WHOLE_SUM + 1] = (amount(sums) >> 64) as u64;
            }
            if !self.extremes {
                words[EXTREMES..][..2].copy_from_slice(&NO_EXTREMES);
            }
            if !self.spread {
                words[VARIANCE] = NO_VARIANCE;
            } else if count > 1 {
                let spread = &(&Exact::new(count, 0) * &exact(all(Lane::Squares))) + &-(&exact(sums) * &exact(sums));
                words[VARIANCE] = spread.divided(count * (count - 1)).to_bits();
            }
            self.note_values(measure, words, all(Lane::Values).iter().map(|term| (term.place.1, term.amount)));
            for (fold, words) in words[FOLDS..].chunks_mut(2).take(self.folds).enumerate() {
                words[0] = amount(within(Lane::Count.of(measure, fold), 1)) as u64;
                words[1] = rounded(within(Lane::Sum.of(measure, fold), 1)).to_bits();
            }
        }
        words
    }

    /// Where the terms stand that count each value of the first measure, if this shape keeps them all.
    #[doc(hidden)]
    pub fn lane_of_values(&self) -> Option<u32> {
        (self.median && !self.integers.is_empty()).then(|| Lane::Values.of(0, 0))
    }

    /// Completes a summary of totals that lacked that lane. `values` are its words in order, each with its amount.
    #[doc(hidden)]
    pub fn add_values(&self, summary: &mut [u64], values: impl Iterator<Item = (u64, i128)>) {
        self.note_values(0, &mut summary[1..][..self.stride()], values);
    }

    /// Finds the extremes, the median and the boundaries in one pass, since the values may not fit in memory.
    fn note_values(&self, measure: usize, words: &mut [u64], values: impl Iterator<Item = (u64, i128)>) {
        let is_integer = self.integers[measure];
        let encoding = if is_integer { KeyEncoding::Signed } else { KeyEncoding::Float };
        let number = |bits: u64| if is_integer { bits as i64 as f64 } else { f64::from_bits(bits) };
        let count = i128::from(words[COUNT]);
        let has_median = self.median && count > 0;
        let (words, boundaries) = words.split_at_mut(FOLDS + 2 * self.folds);
        let parts = boundaries.len() as i128 + 1;
        let mut boundaries = (1..).zip(boundaries).peekable();
        let mut middle = [0.0; 2];
        let mut before = 0;
        for (index, (word, amount)) in values.enumerate() {
            let bits = encoding.number_bits(&word.to_be_bytes());
            if index == 0 {
                words[EXTREMES] = bits;
            }
            words[EXTREMES + 1] = bits;
            if !has_median {
                continue;
            }
            for (value, rank) in middle.iter_mut().zip([(count - 1) / 2, count / 2]) {
                if (before..before + amount).contains(&rank) {
                    *value = number(bits);
                }
            }
            // Equal values stay together, in the part where the middle of them falls.
            let reaches = |part: i128| (2 * before + amount) * parts >= 2 * part * count;
            while let Some((_, boundary)) = boundaries.next_if(|(part, _)| reaches(*part)) {
                *boundary = number(bits).to_bits();
            }
            before += amount;
        }
        if has_median {
            words[MEDIAN] = f64::midpoint(middle[0], middle[1]).to_bits();
            boundaries.for_each(|(_, boundary)| *boundary = NO_BOUNDARY);
        }
    }

    /// Part of a summary, from one of another shape with the same folds. `places` says where that has each measure to take.
    /// The rest is left for [`publish`](Self::publish).
    pub fn inherit(&self, summary: &[u64], takes_rows: bool, places: &[Option<usize>]) -> Vec<u64> {
        let mut words = vec![0; self.width()];
        words[0] = if takes_rows { summary[0] } else { 0 };
        for (words, place) in words[1..].chunks_mut(self.stride()).zip(places) {
            place.inspect(|place| words.copy_from_slice(&summary[1 + place * self.stride()..][..self.stride()]));
        }
        words
    }

    /// Makes a measure of a summary that was kept of integers read as one of floats.
    #[doc(hidden)]
    pub fn integers_to_floats(&self, summary: &mut [u64], measure: usize) {
        let words = &mut summary[1 + measure * self.stride()..];
        words[WHOLE_SUM..][..2].fill(0);
        if let Some(extremes) = extremes_in(words) {
            words[EXTREMES..][..2].copy_from_slice(&extremes.map(|bits| (bits as i64 as f64).to_bits()));
        }
    }

    /// Copies from `running` what `in_use` has no observation of yet.
    pub fn publish(&self, running: &[u64], in_use: &mut [u64]) {
        if in_use[0] == 0 {
            in_use[0] = running[0];
        }
        for (running, in_use) in running[1..].chunks(self.stride()).zip(in_use[1..].chunks_mut(self.stride())) {
            if in_use[COUNT] == 0 && running[COUNT] > 0 {
                in_use.copy_from_slice(running);
            }
            if let Some(variance) = variance_in(running)
                && in_use[VARIANCE] == NO_VARIANCE
            {
                in_use[VARIANCE] = variance.to_bits() | LATE;
            }
            if let Some(extremes) = extremes_in(running)
                && in_use[EXTREMES..][..2] == NO_EXTREMES
            {
                in_use[EXTREMES..][..2].copy_from_slice(&extremes);
            }
        }
    }
}

/// These two read the words of one measure.
fn variance_in(words: &[u64]) -> Option<f64> {
    let word = words[VARIANCE];
    (word != NO_VARIANCE && (words[COUNT] > 1 || word & LATE != 0)).then(|| f64::from_bits(word & !LATE))
}

fn extremes_in(words: &[u64]) -> Option<[u64; 2]> {
    Some([words[EXTREMES], words[EXTREMES + 1]]).filter(|&extremes| words[COUNT] > 0 && extremes != NO_EXTREMES)
}

fn exponent(term: &Term) -> i64 {
    BIN * term.place.1 as i64 - BIAS
}

fn rounded(bins: &[Term]) -> f64 {
    // In two steps, since the whole power of two may not be a float even when the result is.
    let power = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << 52);
    bins.iter().fold(0.0, |sum, bin| sum + bin.amount as f64 * power(exponent(bin) / 2) * power(exponent(bin) / 2))
}

fn exact(bins: &[Term]) -> Exact {
    bins.iter().fold(Exact::default(), |sum, bin| &sum + &Exact::new(bin.amount, exponent(bin)))
}

impl Summary<'_> {
    fn word(&self, measure: usize, at: usize) -> u64 {
        self.words[1 + measure * self.stride + at]
    }

    /// How many rows the group has.
    pub fn rows(&self) -> u64 {
        self.words[0]
    }

    /// How many of them have a value of this measure.
    pub fn count(&self, measure: usize) -> u64 {
        self.word(measure, COUNT)
    }

    /// The sum, rounded.
    pub fn sum(&self, measure: usize) -> f64 {
        f64::from_bits(self.word(measure, SUM))
    }

    /// The sum of a measure of integers.
    pub fn whole_sum(&self, measure: usize) -> i128 {
        i128::from(self.word(measure, WHOLE_SUM + 1) as i64) << 64 | i128::from(self.word(measure, WHOLE_SUM))
    }

    /// The sample variance, if there are two values.
    pub fn variance(&self, measure: usize) -> Option<f64> {
        variance_in(&self.words[1 + measure * self.stride..])
    }

    /// The bits of the least and the greatest `i64` or `f64`.
    pub fn extremes(&self, measure: usize) -> Option<[u64; 2]> {
        extremes_in(&self.words[1 + measure * self.stride..])
    }

    /// The middle value, or the mean of the middle two.
    pub fn median(&self, measure: usize) -> Option<f64> {
        (self.count(measure) > 0).then(|| f64::from_bits(self.word(measure, MEDIAN)))
    }

    /// Where each part but the first starts, if there is a value. Empty parts at the end have no boundary.
    pub fn boundaries(&self, measure: usize) -> Option<Vec<f64>> {
        let words = (self.stride - self.boundaries..self.stride).map(|at| self.word(measure, at));
        (self.count(measure) > 0).then(|| words.take_while(|&word| word != NO_BOUNDARY).map(f64::from_bits).collect())
    }

    /// The count and the sum within one fold.
    pub fn fold(&self, measure: usize, fold: usize) -> (u64, f64) {
        (self.word(measure, FOLDS + 2 * fold), f64::from_bits(self.word(measure, FOLDS + 2 * fold + 1)))
    }
}
