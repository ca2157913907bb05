//! Times as the integers that events are sorted by, and windows and gaps in the same unit.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_schema::{DataType, TimeUnit};
use shardmill_base::config::{Node, Number, Setting, parse_duration};
use shardmill_base::error::{Error, Result};
use shardmill_kernels::history::{Window, real_time};
use shardmill_operators::sequence::Gap;

use crate::model::type_name::type_name;
use crate::steps::Column;
use crate::steps::arrays::event_values::Form;

const BILLION: i128 = 1_000_000_000;

/// A `window`, a `delay` or a `session_gap`.
#[derive(Debug)]
pub(crate) struct Length {
    /// It is a duration, and not a bare number.
    has_unit: bool,
    /// Nanoseconds, or billionths of that number.
    billionths: i128,
    real: f64,
    key: String,
    origin: Node,
}

impl Length {
    pub fn parse(setting: Setting) -> Result<Self> {
        let refused = || setting.must_be("a duration such as `7d` or `30m`, or a number that is not negative");
        let text = setting.node.text().ok_or_else(refused)?;
        match Number::parse(text) {
            Some(number) if (0.0..f64::INFINITY).contains(&number.real()) => Ok(Self::number(number, setting)),
            Some(_) => Err(refused()),
            None => parse_duration(text).map(|duration| Self::duration(duration, setting)).map_err(|_| refused()),
        }
    }

    fn number(number: Number, at: Setting) -> Self {
        let billionths = match number {
            Number::Whole(whole) => whole.saturating_mul(BILLION),
            Number::Real(real) => (real * 1e9).ceil() as i128,
        };
        Self { has_unit: false, billionths, real: number.real(), key: at.key.to_owned(), origin: at.node.clone() }
    }

    fn duration(duration: Duration, at: Setting) -> Self {
        let number = Self::number(Number::Real(duration.as_secs_f64()), at);
        Self { has_unit: true, billionths: duration.as_nanos() as i128, ..number }
    }

    /// The same for `7d` and `168h`.
    pub fn signature(&self) -> String {
        format!("{} {:x}", self.billionths, self.real.to_bits())
    }

    pub fn is_zero(&self) -> bool {
        self.real == 0.0
    }
}

/// The times that a feature sees.
#[derive(Debug)]
pub(crate) struct Reach {
    pub window: Option<Length>,
    pub delay: Option<Length>,
    pub is_inclusive: bool,
}

impl Reach {
    pub fn signature(&self) -> String {
        let delay = self.delay.as_ref().filter(|delay| !delay.is_zero());
        let [window, delay] =
            [self.window.as_ref(), delay].map(|length| length.map_or("none".to_owned(), Length::signature));
        format!("{window} {delay} {}", self.is_inclusive)
    }
}

/// What a column of times counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    /// The column has had no value yet.
    Unknown,
    /// Steps of so many nanoseconds.
    Ticks(i64),
    Whole,
    Real,
}

impl Clock {
    pub fn of(time: &Column, at: &Node) -> Result<Self> {
        Ok(match &time.data_type {
            DataType::Null => Self::Unknown,
            DataType::Date32 => Self::Ticks(86_400_000_000_000),
            DataType::Timestamp(TimeUnit::Second, _) => Self::Ticks(1_000_000_000),
            DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => Self::Ticks(1_000_000),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Self::Ticks(1_000),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Self::Ticks(1),
            integers if integers.is_integer() => Self::Whole,
            numbers if numbers.is_numeric() => Self::Real,
            other => {
                let name = &time.name;
                let found = type_name(other);
                return Err(at
                    .error(format!("`time` must be timestamps, dates or numbers, but column `{name}` is {found}"))
                    .about_type_of(name)
                    .with_remedy("give its type in its input's `csv.types`, or for the rows, convert it with `derive` and `strptime`"));
            }
        })
    }

    /// One that can tell the times of both apart.
    pub fn common(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => Some(known),
            (Self::Ticks(own), Self::Ticks(other)) => Some(Self::Ticks(own.min(other))),
            (Self::Ticks(_), _) | (_, Self::Ticks(_)) => None,
            (Self::Whole, Self::Whole) => Some(Self::Whole),
            _ => Some(Self::Real),
        }
    }

    /// A column of this clock, on the `common` one. NaN and the infinities are null.
    pub fn read(self, times: &ArrayRef, common: Self) -> Result<ArrayRef> {
        if common == Self::Real {
            let reals = Form::Real.store(times)?;
            let finite = |time: f64| time.is_finite().then(|| real_time(time));
            return Ok(Arc::new(reals.as_primitive::<Float64Type>().unary_opt::<_, Int64Type>(finite)));
        }
        let counts = Form::Whole.store(times)?;
        let factor = match (self, common) {
            (Self::Ticks(own), Self::Ticks(common)) if own != common => own / common,
            _ => return Ok(counts),
        };
        let too_far = || {
            Error::input("a time is too far from 1970 for the finer unit of the rows' and the events' times")
                .with_remedy("give both the same unit, or filter that time out")
        };
        let finer = |count: i64| count.checked_mul(factor).ok_or_else(too_far);
        Ok(Arc::new(counts.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(finer)?))
    }

    /// `time` is the name of the column.
    pub fn window(self, reach: &Reach, time: &str) -> Result<Window> {
        let Reach { window, delay, is_inclusive } = reach;
        window.iter().chain(delay).try_for_each(|length| self.check(length, time))?;
        let tick = match self {
            Self::Real => {
                let delay = delay.as_ref().map_or(0.0, |delay| delay.real);
                return Ok(Window::Real {
                    delay,
                    length: window.as_ref().map(|own| own.real),
                    is_inclusive: *is_inclusive,
                });
            }
            Self::Ticks(nanoseconds) => nanoseconds.into(),
            Self::Whole | Self::Unknown => BILLION,
        };
        // Times are whole ticks, so rounding down loses nothing. To see a tie is to have a delay that is a little shorter.
        let ticks = |billionths: i128| i64::try_from(billionths.div_euclid(tick)).unwrap_or(i64::MAX);
        let delay = delay.as_ref().map_or(0, |delay| delay.billionths);
        Ok(Window::Whole {
            delay: ticks(delay - i128::from(*is_inclusive)),
            reach: window.as_ref().map(|window| ticks(delay.saturating_add(window.billionths))),
        })
    }

    /// Likewise for the longest gap within a session.
    pub fn gap(self, length: &Length, time: &str) -> Result<Gap> {
        self.check(length, time)?;
        let tick = match self {
            Self::Real => return Ok(Gap::Real(length.real)),
            Self::Ticks(nanoseconds) => nanoseconds.into(),
            Self::Whole | Self::Unknown => BILLION,
        };
        Ok(Gap::Whole(u64::try_from(length.billionths / tick).unwrap_or(u64::MAX)))
    }

    fn check(self, length: &Length, time: &str) -> Result<()> {
        let key = &length.key;
        let (problem, remedy) = match self {
            Self::Ticks(_) if !length.has_unit && !length.is_zero() => (
                format!("`{key}` is a bare number, but column `{time}` has timestamps or dates"),
                "give it a unit, as in `7d`, `12h` or `90s`",
            ),
            Self::Whole | Self::Real if length.has_unit => (
                format!("`{key}` is a duration, but column `{time}` has numbers, whose unit is not known"),
                "give a number in that unit, or make the column timestamps first, with `derive` and `to_timestamp`",
            ),
            _ => return Ok(()),
        };
        Err(length.origin.error(problem).about_type_of(time).with_remedy(remedy))
    }
}
