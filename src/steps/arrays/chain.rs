//! Numeric steps that one kernel takes together.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_schema::DataType;
use shardmill_base::config::Number;
use shardmill_base::error::Result;
use shardmill_kernels::numeric::{self, Mapped, Scale};

use super::numbers::{cast, with_number_type, without_nan};
use crate::expr::Scalar;
use crate::model::lists::map_elements;

/// A chain's bounds in the number type that they are wanted in.
macro_rules! native_clip {
    ($chain:expr) => {{
        let native = |number| match number {
            Number::Whole(whole) => whole as _,
            Number::Real(real) => real as _,
        };
        $chain.clip.map(|(low, high)| (native(low), native(high)))
    }};
}

/// A [`numeric::Chain`] for columns and lists of any number type.
#[derive(Clone)]
pub(crate) struct Chain {
    /// What the values are cast to first.
    pub(crate) input: DataType,
    /// One row of that type.
    pub(crate) fill: Option<ArrayRef>,
    pub(crate) clip: Option<(Number, Number)>,
    pub(crate) log: Option<f32>,
    pub(crate) scale: Option<Scale>,
}

impl Chain {
    pub(crate) fn of(input: DataType) -> Self {
        Self { input, fill: None, clip: None, log: None, scale: None }
    }

    /// If the value is an integer or a float.
    pub(crate) fn filling(value: &ArrayRef) -> Option<Self> {
        let data_type = value.data_type();
        (data_type.is_integer() || matches!(data_type, DataType::Float32 | DataType::Float64))
            .then(|| Self { fill: Some(value.clone()), ..Self::of(data_type.clone()) })
    }

    /// Both as one, if they are in the kernel's order and no cast lies between them.
    pub(crate) fn then(&self, next: &Self) -> Option<Self> {
        let steps =
            |chain: &Self| [chain.fill.is_some(), chain.clip.is_some(), chain.log.is_some(), chain.scale.is_some()];
        let is_in_order = steps(self).iter().rposition(|&is_on| is_on) < steps(next).iter().position(|&is_on| is_on);
        let result = if self.log.is_some() { &DataType::Float32 } else { &self.input };
        (is_in_order && *result == next.input).then(|| Self {
            clip: self.clip.or(next.clip),
            log: self.log.or(next.log),
            scale: next.scale,
            ..self.clone()
        })
    }

    #[allow(clippy::unnecessary_cast, reason = "one body serves every type")]
    pub fn apply(&self, column: &ArrayRef) -> Result<ArrayRef> {
        map_elements(column, |values| {
            let values = cast(values, &self.input)?;
            with_number_type!(&self.input, Kind => Ok(self.run::<Kind>(values.as_primitive(), native_clip!(self))))
        })
    }

    pub(crate) fn result_type(&self) -> &DataType {
        match (self.scale, self.log) {
            (Some(scale), _) if scale.is_wide => &DataType::Float64,
            (None, None) => &self.input,
            _ => &DataType::Float32,
        }
    }

    /// What [`apply`](Self::apply) makes of one value. `None` for the rarer types, and for a value that is out of range.
    #[allow(clippy::unnecessary_cast, reason = "one macro serves every type")]
    pub(crate) fn apply_to_scalar(&self, value: &Scalar) -> Option<Scalar> {
        let (whole, real) = match *value {
            Scalar::Null => (None, None),
            Scalar::Int(whole) => (Some(whole), None),
            Scalar::Float(real) => (None, Some(real)),
            _ => return None,
        };
        Some(match self.input {
            DataType::Int32 if real.is_none() => {
                let value = whole.map(i32::try_from).transpose().ok()?;
                self.run_on_one::<Int32Type>(value, native_clip!(self), |made| Scalar::Int(made.into()))
            }
            DataType::Int64 if real.is_none() => self.run_on_one::<Int64Type>(whole, native_clip!(self), Scalar::Int),
            DataType::Float32 => {
                let value = whole.map(|whole| whole as f32).or(real.map(|real| real as f32));
                if value.is_some_and(f32::is_infinite) {
                    return None;
                }
                self.run_on_one::<Float32Type>(value, native_clip!(self), |made| Scalar::float(made.into()))
            }
            DataType::Float64 => {
                let value = whole.map(|whole| whole as f64).or(real);
                self.run_on_one::<Float64Type>(value, native_clip!(self), Scalar::float)
            }
            _ => return None,
        })
    }

    fn run_on_one<P>(
        &self,
        value: Option<P::Native>,
        clip: Option<(P::Native, P::Native)>,
        as_scalar: fn(P::Native) -> Scalar,
    ) -> Scalar
    where
        P: ArrowPrimitiveType<Native: numeric::Number>,
    {
        let filled = value.or_else(|| self.fill.as_ref().map(|fill| fill.as_primitive::<P>().value(0)));
        let Some(filled) = filled else { return Scalar::Null };
        let chain = numeric::Chain { fill: None, clip, log: self.log, scale: self.scale };
        chain.apply_to_one(filled).map_or_else(as_scalar, Scalar::float)
    }

    fn run<P>(&self, values: &PrimitiveArray<P>, clip: Option<(P::Native, P::Native)>) -> ArrayRef
    where
        P: ArrowPrimitiveType<Native: numeric::Number>,
    {
        let fill = self.fill.as_ref().map(|fill| fill.as_primitive::<P>().value(0));
        let (valid, nulls) = match values.nulls() {
            Some(nulls) if fill.is_some() => (nulls.inner().bit_chunks().iter_padded().collect(), None),
            nulls => (Vec::new(), nulls.cloned()),
        };
        let chain = numeric::Chain { fill, clip, log: self.log, scale: self.scale };
        match chain.apply(values.values(), &valid) {
            Mapped::Same(values) => without_nan(PrimitiveArray::<P>::new(values.into(), nulls)),
            Mapped::Single(values) => without_nan(PrimitiveArray::<Float32Type>::new(values.into(), nulls)),
            Mapped::Double(values) => without_nan(PrimitiveArray::<Float64Type>::new(values.into(), nulls)),
        }
    }
}
