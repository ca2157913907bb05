//! Which features there are, and which events each of them sees.

use std::ops::Range;

/// What a feature makes of the events that it sees. All but `List` skip null and NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stat {
    /// How many values there are, or with no column, how many events.
    Count,
    /// Their exact sum, rounded once.
    Sum,
    /// That sum over their count.
    Mean,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// How many differ.
    Distinct,
    /// The latest.
    Last,
    /// All of them, oldest first.
    List,
}

/// The type of a column of the events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `i64`.
    Whole,
    /// `f64`.
    Real,
    /// Byte strings, which are compared as such.
    Bytes,
}

/// The times of the events that a row at time `t` sees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    /// `t - reach <= time < t - delay`.
    Whole {
        /// With -1, a tie is seen too.
        delay: i64,
        /// No less than `delay`. With none, there is no earliest time.
        reach: Option<i64>,
    },
    /// `t - delay - length <= time < t - delay`, for times that [`real_time`] has made of floats.
    Real {
        /// Not negative.
        delay: f64,
        /// With none, there is no earliest time.
        length: Option<f64>,
        /// `t - delay` itself is seen too.
        is_inclusive: bool,
    },
}

/// An integer that sorts as the float does.
pub fn real_time(time: f64) -> i64 {
    // Adding 0 makes one time of the two zeros.
    flip_negative((time + 0.0).to_bits() as i64)
}

/// The float that [`real_time`] has made this integer of.
#[doc(hidden)]
#[inline]
pub fn time_as_real(time: i64) -> f64 {
    f64::from_bits(flip_negative(time) as u64)
}

/// Its own inverse.
fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl Window {
    /// What a row at `time` sees. Neither end ever falls as `time` rises.
    #[inline]
    pub fn at(self, time: i64) -> Range<i64> {
        match self {
            Self::Whole { delay, reach } => {
                reach.map_or(i64::MIN, |reach| time.saturating_sub(reach))..time.saturating_sub(delay)
            }
            Self::Real { delay, length, is_inclusive } => {
                let end = time_as_real(time) - delay;
                let start = length.map_or(i64::MIN, |length| real_time(end - length));
                start..real_time(end).saturating_add(is_inclusive.into())
            }
        }
    }

    /// Whether it has an earliest time.
    pub fn is_bounded(self) -> bool {
        matches!(self, Self::Whole { reach: Some(_), .. } | Self::Real { length: Some(_), .. })
    }
}

/// One result for each row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Feature {
    /// What it makes of its events.
    pub stat: Stat,
    /// The index of its column. Only `Count` may have none, and `Sum` and `Mean` need numbers.
    pub of: Option<usize>,
    /// The index of a column that is null for the events that it passes over.
    pub condition: Option<usize>,
    /// The times that it sees.
    pub window: Window,
    /// It takes only so many of those events, the latest.
    pub last: Option<usize>,
}

impl Feature {
    /// One that takes every event in its window.
    pub fn new(stat: Stat, of: Option<usize>, window: Window) -> Self {
        Self { stat, of, condition: None, window, last: None }
    }
}

/// The events' columns, and the features of them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Spec {
    /// The type of each column.
    pub columns: Vec<Kind>,
    /// So many of the first columns order events of equal time, with null last. They are `Bytes`.
    pub order: usize,
    /// In the order of the results.
    pub features: Vec<Feature>,
}

impl Spec {
    /// That of a feature's values.
    pub fn kind_of(&self, feature: &Feature) -> Kind {
        feature.of.map_or(Kind::Whole, |column| self.columns[column])
    }

    /// That of its result, or of a list's items.
    pub fn result_kind(&self, feature: &Feature) -> Kind {
        match feature.stat {
            Stat::Count | Stat::Distinct => Kind::Whole,
            Stat::Mean => Kind::Real,
            _ => self.kind_of(feature),
        }
    }

    /// Whether some feature sees events of any age.
    pub fn has_unbounded(&self) -> bool {
        self.features.iter().any(|feature| !feature.window.is_bounded())
    }
}
