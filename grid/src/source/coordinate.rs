//! A small array that is held whole: labels, latitudes, times.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use shardmill_base::error::Result;

use super::variable::{Attributes, MOST_ELEMENTS, Reader, Slices, Stored, Variable, text_of};
use crate::boxes::{lengths, offset, strides, walk};
use crate::calendar::Calendar;
use crate::config::name_format::{Label, python_float};
use crate::digest::digest;
use crate::kind::Kind;

/// Sums and differences of times within this cannot overflow.
const LATEST: i128 = 1 << 61;

#[derive(Clone, Debug)]
pub(crate) struct Coordinate {
    pub dims: Vec<String>,
    pub shape: Vec<usize>,
    pub values: Values,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Values {
    Whole(Vec<i64>, Kind),
    Real(Vec<f64>, Kind),
    Time(Vec<i64>, Calendar),
    Text(Vec<String>),
}

impl Coordinate {
    pub fn along(dim: &str, values: Values) -> Self {
        Self { dims: vec![dim.to_owned()], shape: vec![values.len()], values, attributes: Attributes::new() }
    }

    /// For a source that computes it. Loading that variable gives it back.
    pub(super) fn into_variable(mut self, name: &str, place: &str) -> Result<Option<Variable>> {
        let kind = match self.values {
            Values::Whole(_, kind) | Values::Real(_, kind) => Some(kind),
            Values::Text(_) => None,
            Values::Time(_, calendar) => {
                let [units, (key, value)] = match calendar {
                    Calendar::Elapsed => [("units", "microseconds"), ("dtype", "timedelta64[ns]")],
                    _ => [("units", "microseconds since 1970-01-01"), ("calendar", calendar.name())],
                };
                self.attributes.extend([units, (key, value)].map(|(key, value)| (key.to_owned(), value.into())));
                Some(Kind::I64)
            }
        };
        let stored =
            Stored::plain(self.dims.clone(), self.shape.clone(), kind, self.attributes.clone(), Box::new(self));
        Variable::found(name, place, Ok(Some(stored)))
    }

    /// Some places of one of its dimensions. Those past its end are `later`'s. `None` if that is of another kind or shape.
    pub fn along_with(&self, dim: &str, later: Option<&Self>, places: &[usize]) -> Option<Self> {
        let at = self.dims.iter().position(|own| own == dim)?;
        let with_size = |shape: &[usize], size: usize| [&shape[..at], &[size], &shape[at + 1..]].concat();
        let values = match later {
            None => self.values.clone(),
            Some(later) if later.dims != self.dims || with_size(&later.shape, 0) != with_size(&self.shape, 0) => {
                return None;
            }
            Some(later) => self.values.clone().followed_by(&later.values)?,
        };
        let inner: usize = self.shape[at + 1..].iter().product();
        let (own, theirs) = (self.shape[at], later.map_or(0, |later| later.shape[at]));
        let start = |outer: usize, place: usize| match place.checked_sub(own) {
            None => (outer * own + place) * inner,
            Some(place) => self.values.len() + (outer * theirs + place) * inner,
        };
        let starts = (0..self.shape[..at].iter().product())
            .flat_map(|outer| places.iter().map(move |&place| start(outer, place)));
        let values = values.take(starts.flat_map(|start| start..start + inner));
        Some(Self {
            values,
            shape: with_size(&self.shape, places.len()),
            dims: self.dims.clone(),
            attributes: self.attributes.clone(),
        })
    }

    pub fn load(variable: &Variable) -> Result<Self> {
        if variable
            .shape
            .iter()
            .try_fold(1usize, |count, &size| count.checked_mul(size))
            .is_none_or(|count| count > MOST_ELEMENTS / 8)
        {
            return Err(variable.bad("it has over 2^28 values, which is the limit for a coordinate"));
        }
        let whole: Vec<_> = variable.shape.iter().map(|&size| 0..size).collect();
        let mut attributes = variable.attributes.clone();
        let values = match variable.kind() {
            None => Values::Text(variable.texts()?),
            Some(_) if text_of(&attributes, "units").contains(" since ") || is_elapsed(variable) => {
                attributes.retain(|key, _| key != "units" && key != "calendar");
                times(variable, &whole)?
            }
            Some(kind) if kind.is_float() => Values::Real(variable.read(&whole)?, kind),
            Some(kind) => Values::Whole(variable.read(&whole)?, kind),
        };
        if values.len() != variable.shape.iter().product::<usize>() {
            return Err(variable.bad("it holds less than its shape says").with_remedy("write it again"));
        }
        // The arrays that these name are not carried over.
        attributes.retain(|key, _| key != "coordinates" && key != "bounds");
        Ok(Self { dims: variable.dims.clone(), shape: variable.shape.clone(), values, attributes })
    }
}

impl Reader for Coordinate {
    fn numbers(&self, ranges: &[Range<usize>]) -> Result<Vec<u8>> {
        let strides = strides(&self.shape);
        let mut places = Vec::new();
        let first = offset(ranges.iter().map(|range| range.start), &strides);
        walk(&lengths(ranges), [&strides; 2], [first; 2], &mut |[place, _]| places.push(place));
        Ok(match self.values.take(places.into_iter()) {
            Values::Whole(values, kind) => kind.bytes_of(&values),
            Values::Real(values, kind) => kind.bytes_of(&values),
            Values::Time(values, _) => Kind::I64.bytes_of(&values),
            Values::Text(_) => Vec::new(),
        })
    }

    fn texts(&self) -> Result<Vec<String>> {
        Ok((0..self.values.len()).map(|place| self.values.spell(place)).collect())
    }

    fn versions(&self, slices: Slices) -> Result<Vec<u64>> {
        Ok(vec![digest(&self.values); slices.indices.len()])
    }
}

/// xarray marks lengths of time so.
fn is_elapsed(variable: &Variable) -> bool {
    text_of(&variable.attributes, "dtype").starts_with("timedelta64")
}

fn times(variable: &Variable, whole: &[Range<usize>]) -> Result<Values> {
    let units = text_of(&variable.attributes, "units");
    let name = Some(text_of(&variable.attributes, "calendar")).filter(|name| !name.is_empty()).unwrap_or("standard");
    let calendar = is_elapsed(variable).then_some(Calendar::Elapsed).or(Calendar::named(name)).ok_or_else(|| {
        variable
            .bad(format!("its calendar `{name}` is not known"))
            .with_remedy("use `standard`, `noleap`, `all_leap` or `360_day`")
    })?;
    let ((unit, per), origin) = calendar.parse_units(units, name).ok_or_else(|| {
        variable.bad(format!("its units `{units}` are not known")).with_remedy("give days or less, since a date")
    })?;
    let reals = variable.read::<f64>(whole)?;
    let lengths: Vec<i128> = match variable.unpacked_kind().filter(|kind| !kind.is_float()) {
        Some(_) => variable
            .read::<i64>(whole)?
            .into_iter()
            .map(|count| i128::from(count) * i128::from(unit) / i128::from(per))
            .collect(),
        None => reals
            .iter()
            .map(|count| rounded(count * unit as f64 / per as f64, variable.kind() == Some(Kind::F64)))
            .collect(),
    };
    let time = |(length, real): (i128, f64)| {
        Some(length.saturating_add(origin.into()))
            .filter(|time| time.unsigned_abs() < LATEST as u128 && real.is_finite())
            .map(|time| time as i64)
    };
    let times = lengths.into_iter().zip(reals).map(time).collect::<Option<_>>();
    times
        .map(|times| Values::Time(times, calendar))
        .ok_or_else(|| variable.bad("one of its times is missing or is its fill value").with_remedy("mend the source"))
}

/// A float cannot hold most fractions of a day, and what is left over would look like an uneven step.
fn rounded(microseconds: f64, is_wide: bool) -> i128 {
    let second = (microseconds / 1e6).round() * 1e6;
    let slack = microseconds.abs() * if is_wide { 2.0 * f64::EPSILON } else { f64::from(f32::EPSILON) };
    if (second - microseconds).abs() <= slack { second as i128 } else { microseconds.round() as i128 }
}

impl Values {
    pub fn counting(count: usize) -> Self {
        Self::Whole((0..count as i64).collect(), Kind::I64)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Whole(values, _) | Self::Time(values, _) => values.len(),
            Self::Real(values, _) => values.len(),
            Self::Text(values) => values.len(),
        }
    }

    pub fn take(&self, places: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Whole(values, kind) => Self::Whole(places.map(|place| values[place]).collect(), *kind),
            Self::Real(values, kind) => Self::Real(places.map(|place| values[place]).collect(), *kind),
            Self::Time(values, calendar) => Self::Time(places.map(|place| values[place]).collect(), *calendar),
            Self::Text(values) => Self::Text(places.map(|place| values[place].clone()).collect()),
        }
    }

    /// `None` if the two are not of one kind.
    pub fn followed_by(mut self, later: &Self) -> Option<Self> {
        match (&mut self, later) {
            (Self::Whole(own, kind), Self::Whole(theirs, other)) if !kind.with(*other).is_float() => {
                own.extend(theirs);
                *kind = kind.with(*other);
            }
            (Self::Real(own, kind), Self::Real(theirs, other)) => {
                own.extend(theirs);
                *kind = kind.with(*other);
            }
            (Self::Time(own, calendar), Self::Time(theirs, other)) if calendar == other => own.extend(theirs),
            (Self::Text(own), Self::Text(theirs)) => own.extend_from_slice(theirs),
            _ => return None,
        }
        Some(self)
    }

    /// If they are numbers.
    pub fn reals(&self) -> Option<Vec<f64>> {
        match self {
            Self::Whole(values, _) => Some(values.iter().map(|&value| value as f64).collect()),
            Self::Real(values, _) => Some(values.clone()),
            _ => None,
        }
    }

    pub fn label(&self, place: usize) -> Label {
        match self {
            Self::Whole(values, _) => Label::Whole(values[place]),
            Self::Real(values, _) => Label::Real(values[place]),
            Self::Time(values, calendar) => Label::Text(calendar.spell(values[place])),
            Self::Text(values) => Label::Text(values[place].clone()),
        }
    }

    pub fn spell(&self, place: usize) -> String {
        match self.label(place) {
            Label::Whole(whole) => whole.to_string(),
            Label::Real(real) => python_float(real),
            Label::Text(text) => text,
        }
    }

    /// The first place at which the two have different values, of those that both have.
    pub fn first_difference(&self, other: &Self) -> Option<usize> {
        match (self, other) {
            (Self::Whole(own, _), Self::Whole(theirs, _)) => own.iter().zip(theirs).position(|(a, b)| a != b),
            (Self::Time(own, ours), Self::Time(theirs, other)) if ours == other => {
                own.iter().zip(theirs).position(|(a, b)| a != b)
            }
            (Self::Text(own), Self::Text(theirs)) => own.iter().zip(theirs).position(|(a, b)| a != b),
            _ => match self.reals().zip(other.reals()) {
                Some((own, theirs)) => own.iter().zip(theirs).position(|(&a, b)| a != b && !(a.is_nan() && b.is_nan())),
                None => (self.len().min(other.len()) > 0).then_some(0),
            },
        }
    }

    /// Of the first so many.
    pub fn digest(&self, count: usize) -> String {
        shardmill_base::signature::signature(match self {
            Self::Whole(values, _) | Self::Time(values, _) => vec![Kind::I64.bytes_of(&values[..count])],
            Self::Real(values, _) => vec![Kind::F64.bytes_of(&values[..count])],
            Self::Text(values) => values[..count].iter().map(|text| text.clone().into_bytes()).collect(),
        })
    }
}
