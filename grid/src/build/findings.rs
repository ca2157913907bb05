//! Values that a user should know of.

use serde::{Deserialize, Serialize};

use crate::kind::{Element, Kind};
use crate::plan::Feature;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Finding {
    Missing,
    Infinite,
    Invalid,
    DefaultFill,
}

impl Finding {
    /// Those of some values of a feature.
    pub fn all_in<T: Element>(values: &[T], feature: &Feature) -> Vec<Self> {
        let variable = feature.variable();
        let (low, high) = variable.map_or((f64::MIN, f64::MAX), |variable| variable.valid);
        let widest = if T::KIND == Kind::F32 { f64::from(f32::MAX) } else { f64::MAX };
        let (low, high) = (T::of(low.max(-widest)), T::of(high.min(widest)));
        let fill =
            variable.and_then(|variable| variable.unwritten).filter(|own| own.is_rare).map(|own| T::of(own.value));
        // With no early exit, these loops use vector instructions.
        let has_fill = fill.is_some_and(|fill| values.iter().fold(false, |found, value| found | (*value == fill)));
        let mut all = Vec::from_iter(has_fill.then_some(Self::DefaultFill));
        if values.iter().fold(true, |fine, value| fine & (*value >= low) & (*value <= high)) {
            return all;
        }
        let reals = || values.iter().map(|&value| f64::of(value));
        all.extend(reals().any(f64::is_nan).then_some(Self::Missing));
        all.extend(reals().any(f64::is_infinite).then_some(Self::Infinite));
        let is_invalid = |value: &T| (*value < low || *value > high) && f64::of(*value).is_finite();
        all.extend(values.iter().any(is_invalid).then_some(Self::Invalid));
        all
    }

    pub fn warning(self, features: &str) -> String {
        match self {
            Self::Missing => format!("there is NaN in {features}, which the statistics pass over"),
            Self::Infinite => {
                format!("there are infinite values in {features}, so the statistics over them are not finite")
            }
            Self::Invalid => format!(
                "there are values outside the `valid_range` in {features}, which are stored and counted as they are"
            ),
            Self::DefaultFill => format!(
                "there is NetCDF's default fill value in {features}, which is stored and counted as data; if it marks what was \
                 never written, give the variable a `_FillValue`"
            ),
        }
    }
}
