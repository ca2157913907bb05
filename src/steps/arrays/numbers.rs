//! What the numeric steps share.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use shardmill_base::config::{Node, Number, Setting};
use shardmill_base::error::Result;
use shardmill_kernels::{Moments, numeric};

use crate::model::lists::{arrow_error, elements};
use crate::model::schema::element_type;
use crate::model::schema::integer_range;
use crate::steps::Column;

/// Evaluates one of two bodies with `$kind` as the Arrow type of an integer or a float column.
macro_rules! with_number_type {
    ($data_type:expr, $kind:ident => $body:expr) => {
        with_number_type!($data_type, $kind => $body, $body)
    };
    ($data_type:expr, $kind:ident => $integer:expr, $float:expr) => {
        with_number_type!(@arms $data_type, $kind,
            Int8 Int8Type $integer, Int16 Int16Type $integer, Int32 Int32Type $integer, Int64 Int64Type $integer,
            UInt8 UInt8Type $integer, UInt16 UInt16Type $integer, UInt32 UInt32Type $integer, UInt64 UInt64Type $integer,
            Float32 Float32Type $float, Float64 Float64Type $float)
    };
    (@arms $data_type:expr, $kind:ident, $($variant:ident $arrow:ident $body:expr),*) => {
        match $data_type {
            $(arrow_schema::DataType::$variant => {
                #[allow(dead_code, reason = "not every body names the type")]
                type $kind = arrow_array::types::$arrow;
                $body
            })*
            other => Err(shardmill_base::error::Error::internal(format!("{other} reached a numeric step"))),
        }
    };
}
pub(crate) use with_number_type;

/// The integer or float type that values of this type are worked on in.
fn working_type(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Float16 => Some(DataType::Float32),
        DataType::Boolean => Some(DataType::UInt8),
        _ if data_type.is_integer() || data_type.is_floating() => Some(data_type.clone()),
        _ if data_type.is_numeric() || data_type.is_null() => Some(DataType::Float64),
        _ => None,
    }
}

/// The type that a column's values, or its lists' elements, are worked on in.
pub(crate) fn number_type(column: &Column, at: &Node, step: &str) -> Result<DataType> {
    working_type(element_type(&column.data_type)).ok_or_else(|| column.unsuitable(at, step, "numbers"))
}

/// Likewise, for a column that may not be a list.
pub(crate) fn single_number_type(column: &Column, at: &Node, step: &str) -> Result<DataType> {
    working_type(&column.data_type).ok_or_else(|| column.unsuitable(at, step, "single numbers"))
}

pub(crate) fn as_numbers(array: &ArrayRef) -> Result<ArrayRef> {
    cast(array, &working_type(array.data_type()).unwrap_or(DataType::Float64))
}

pub(crate) fn cast(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    arrow_cast::cast_with_options(array, data_type, &arrow_cast::CastOptions { safe: false, ..Default::default() })
        .map_err(arrow_error)
}

pub(crate) const FLOAT_TYPES: &[(&str, DataType)] = &[("float32", DataType::Float32), ("float64", DataType::Float64)];

pub(crate) fn float_dtype(setting: Setting) -> Result<DataType> {
    setting.choice(FLOAT_TYPES)
}

/// `data_type` if it can hold `number`, and else the nearest type that can hold both.
pub(crate) fn type_holding(data_type: &DataType, number: Number) -> DataType {
    let Some((low, high)) = integer_range(data_type) else { return data_type.clone() };
    match number {
        Number::Whole(whole) if (low..=high).contains(&whole) => data_type.clone(),
        Number::Whole(whole) if i64::try_from(whole).is_ok() => DataType::Int64,
        _ => DataType::Float64,
    }
}

/// An array whose NaNs are null, since steps treat the two as one.
pub(super) fn without_nan<P: ArrowPrimitiveType>(array: PrimitiveArray<P>) -> ArrayRef {
    if !P::DATA_TYPE.is_floating() || !numeric::any_nan(array.values()) {
        return Arc::new(array);
    }
    let (_, values, nulls) = array.into_parts();
    let numbers = BooleanBuffer::collect_bool(values.len(), |row| values[row].partial_cmp(&values[row]).is_some());
    Arc::new(PrimitiveArray::<P>::new(values, NullBuffer::union(nulls.as_ref(), Some(&numbers.into()))))
}

/// The array itself, unless it holds floats: then with its NaNs null.
pub(crate) fn nan_as_null(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Float16 => without_nan(array.as_primitive::<Float16Type>().clone()),
        DataType::Float32 => without_nan(array.as_primitive::<Float32Type>().clone()),
        DataType::Float64 => without_nan(array.as_primitive::<Float64Type>().clone()),
        _ => array.clone(),
    }
}

/// The summary of a numeric column, or of its lists' elements.
pub(crate) fn moments_of(array: &ArrayRef) -> Result<Moments> {
    let mut values = as_numbers(&elements(array)?.0)?;
    let nulls = values.null_count();
    if let Some(valid) = values.nulls()
        && nulls > 0
    {
        let valid = arrow_array::BooleanArray::from(valid.inner().clone());
        values = arrow_select::filter::filter(&values, &valid).map_err(arrow_error)?;
    }
    let mut moments = match values.data_type() {
        DataType::Float32 => Moments::of_f32(values.as_primitive::<Float32Type>().values()),
        other => with_number_type!(other, Kind =>
            Ok(Moments::of_integers(values.as_primitive::<Kind>().values())),
            Ok(Moments::of_f64(values.as_primitive::<Float64Type>().values()))
        )?,
    };
    moments.add_missing(nulls as u64);
    Ok(moments)
}

/// Those of a column that has each of `values` so many times. The sums are exact, so they can be doubled from the
/// highest bit of the counts down, with the values that have each bit added on the way.
pub(crate) fn moments_of_counted(values: &ArrayRef, counts: &[u32]) -> Result<Moments> {
    let all_bits = counts.iter().fold(0, |bits, count| bits | count);
    let mut moments = Moments::default();
    for bit in (0..u32::BITS - all_bits.leading_zeros()).rev() {
        moments.merge(&moments.clone());
        let has_bit = arrow_buffer::BooleanBuffer::collect_bool(counts.len(), |index| counts[index] >> bit & 1 == 1);
        moments.merge(&moments_of(&arrow_select::filter::filter(values, &has_bit.into()).map_err(arrow_error)?)?);
    }
    Ok(moments)
}
