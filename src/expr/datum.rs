//! The values of an expression for some rows, and their way from and to columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, DurationMicrosecondType, Float32Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNanoType,
    TimestampMicrosecondType,
};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, IntervalMonthDayNanoArray, StringArray, UInt32Array,
    new_null_array,
};
use arrow_buffer::{BooleanBuffer, IntervalMonthDayNano, NullBuffer};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use shardmill_kernels::numeric::any_nan;

use super::kind::{Kind, held_as};
use super::time::calendar::DAY;
use super::time::interval;

/// One value. It costs no array, which is what makes a served record fast.
#[derive(Clone, Debug)]
pub(crate) enum Scalar {
    Null,
    Bool(bool),
    Int(i64),
    /// Never NaN.
    Float(f64),
    Text(Arc<str>),
    Interval(IntervalMonthDayNano),
    /// An array of one row, which is not null.
    Other(ArrayRef),
}

#[derive(Clone, Debug)]
pub(super) enum Datum {
    /// The same in every row.
    One(Scalar),
    /// In the type that [`held_as`] gives, and with null for NaN.
    Many(ArrayRef),
}

impl Scalar {
    /// Whether a scalar of this type means the same to steps and to users as it does in an expression. A date does not,
    /// since it is held as a number.
    pub fn is_plain(data_type: &DataType) -> bool {
        data_type.is_signed_integer()
            || matches!(data_type, DataType::Boolean | DataType::Float32 | DataType::Float64 | DataType::Utf8)
    }

    /// A cell of an array that is [held](held_as) for computing.
    pub fn at(array: &ArrayRef, row: usize) -> Self {
        match array.data_type() {
            DataType::Null => Self::Null,
            _ if array.is_null(row) => Self::Null,
            DataType::Boolean => Self::Bool(array.as_boolean().value(row)),
            DataType::Int64 => Self::Int(array.as_primitive::<Int64Type>().value(row)),
            DataType::Float64 => Self::float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Utf8 => Self::Text(array.as_string::<i32>().value(row).into()),
            DataType::Interval(_) => Self::Interval(array.as_primitive::<IntervalMonthDayNanoType>().value(row)),
            _ => Self::Other(array.slice(row, 1)),
        }
    }

    /// A cell of a column. The commonest types need no array in between.
    pub fn of_column(column: &ArrayRef, row: usize) -> Result<Self, ArrowError> {
        Ok(match column.data_type() {
            _ if column.is_null(row) => Self::Null,
            DataType::Boolean | DataType::Int64 | DataType::Float64 | DataType::Utf8 => Self::at(column, row),
            DataType::Int32 => Self::Int(column.as_primitive::<Int32Type>().value(row).into()),
            DataType::Float32 => Self::float(column.as_primitive::<Float32Type>().value(row).into()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Self::Int(column.as_primitive::<TimestampMicrosecondType>().value(row))
            }
            _ => Self::at(&held(&column.slice(row, 1))?, 0),
        })
    }

    pub fn float(value: f64) -> Self {
        if value.is_nan() { Self::Null } else { Self::Float(value) }
    }

    /// A column of one row and of this type, whose range the value is known to be in.
    pub fn to_column(&self, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
        Datum::One(self.clone()).to_column(data_type, 1)
    }

    /// An array of one row, as values of `data_type` are held.
    fn to_array(&self, data_type: &DataType) -> ArrayRef {
        match self {
            Self::Null => new_null_array(&held_as(data_type), 1),
            &Self::Bool(flag) => Arc::new(BooleanArray::from(BooleanBuffer::collect_bool(1, |_| flag))),
            &Self::Int(whole) => Arc::new(Int64Array::from_value(whole, 1)),
            &Self::Float(real) => Arc::new(Float64Array::from_value(real, 1)),
            Self::Text(text) => Arc::new(StringArray::from_iter_values([text])),
            &Self::Interval(interval) => Arc::new(IntervalMonthDayNanoArray::from_value(interval, 1)),
            Self::Other(array) => array.clone(),
        }
    }
}

impl Datum {
    pub const NULL: Self = Self::One(Scalar::Null);

    pub fn of_column(column: &ArrayRef) -> Result<Self, ArrowError> {
        if column.data_type().is_null() {
            Ok(Self::NULL)
        } else if column.len() == 1 {
            Scalar::of_column(column, 0).map(Self::One)
        } else {
            held(column).map(Self::Many)
        }
    }

    pub fn at(&self, row: usize) -> Scalar {
        match self {
            Self::One(value) => value.clone(),
            Self::Many(values) => Scalar::at(values, row),
        }
    }

    pub fn is_null(&self, row: usize) -> bool {
        match self {
            Self::One(value) => matches!(value, Scalar::Null),
            Self::Many(values) => values.is_null(row),
        }
    }

    /// Its array, which has one row if all rows are alike.
    pub fn array(&self, data_type: &DataType) -> ArrayRef {
        match self {
            Self::One(value) => value.to_array(data_type),
            Self::Many(values) => values.clone(),
        }
    }

    /// Where a row is in that array.
    pub fn place(&self, row: usize) -> usize {
        if matches!(self, Self::One(_)) { 0 } else { row }
    }

    /// A column of this type, whose range the values are known to be in.
    pub fn to_column(&self, data_type: &DataType, rows: usize) -> Result<ArrayRef, ArrowError> {
        match self {
            Self::One(Scalar::Null) => Ok(new_null_array(data_type, rows)),
            Self::One(value) if rows != 1 => {
                let single = as_column(value.to_array(data_type), data_type)?;
                arrow_select::take::take(&single, &UInt32Array::from_value(0, rows), None)
            }
            _ => as_column(self.array(data_type), data_type),
        }
    }
}

/// A column in the form that is computed with.
pub(super) fn held(column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let data_type = column.data_type();
    match data_type {
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => {
            Ok(Arc::new(microseconds(column, *unit)?))
        }
        DataType::Duration(unit) => {
            let lengths = microseconds(column, *unit)?;
            Ok(Arc::new(lengths.unary::<_, IntervalMonthDayNanoType>(interval::of_duration)))
        }
        DataType::Dictionary(_, values) => held(&arrow_cast::cast(column, values)?),
        DataType::Date64 => held(&arrow_cast::cast(column, &DataType::Date32)?),
        _ if data_type.is_floating() => Ok(nan_as_null(converted(column.clone(), &DataType::Float64)?)),
        _ => converted(column.clone(), &held_as(data_type)),
    }
}

fn converted(array: ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    if array.data_type() == data_type { Ok(array) } else { arrow_cast::cast(&array, data_type) }
}

fn microseconds(times: &ArrayRef, unit: TimeUnit) -> Result<Int64Array, ArrowError> {
    let counts = arrow_cast::cast(times, &DataType::Int64)?;
    let counts = counts.as_primitive::<Int64Type>();
    Ok(match unit {
        TimeUnit::Second => counts.unary(|count| count.saturating_mul(1_000_000)),
        TimeUnit::Millisecond => counts.unary(|count| count.saturating_mul(1_000)),
        TimeUnit::Microsecond => counts.clone(),
        TimeUnit::Nanosecond => counts.unary(|count| count.div_euclid(1_000)),
    })
}

fn nan_as_null(array: ArrayRef) -> ArrayRef {
    let floats = array.as_primitive::<Float64Type>();
    if !any_nan(floats.values()) {
        return array;
    }
    let numbers = NullBuffer::new(BooleanBuffer::collect_bool(floats.len(), |row| !floats.value(row).is_nan()));
    Arc::new(Float64Array::new(floats.values().clone(), NullBuffer::union(floats.nulls(), Some(&numbers))))
}

fn as_column(values: ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    match (Kind::of(data_type), data_type) {
        (Kind::Date, DataType::Date32) => {
            Ok(Arc::new(values.as_primitive::<Int64Type>().unary::<_, Date32Type>(|days| days as i32)))
        }
        (_, DataType::Timestamp(TimeUnit::Microsecond, zone)) => {
            let times = values.as_primitive::<Int64Type>().reinterpret_cast::<TimestampMicrosecondType>();
            Ok(Arc::new(times.with_timezone_opt(zone.clone())))
        }
        (Kind::Interval, _) => {
            let length = |interval: IntervalMonthDayNano| {
                let days = i64::from(interval.days).checked_mul(DAY).filter(|_| interval.months == 0);
                days.and_then(|days| days.checked_add(interval.nanoseconds / 1_000)).ok_or_else(|| {
                    ArrowError::CastError("a column cannot hold an interval of months, or one as long".to_owned())
                })
            };
            let intervals = values.as_primitive::<IntervalMonthDayNanoType>();
            Ok(Arc::new(intervals.try_unary::<_, DurationMicrosecondType, _>(length)?))
        }
        _ => converted(values, data_type),
    }
}
