//! [`Value`]s as a column of a given type.

use std::sync::Arc;

use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{
    ArrayRef, BooleanArray, Int64Array, LargeBinaryArray, LargeListArray, LargeStringArray, MapArray, PrimitiveArray,
    StructArray, downcast_integer, new_null_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field};
use shardmill_base::error::{Error, Result};

use super::value::{TimeKind, Value, time_unit};
use crate::model::conform::{Rounding, from_text};
use crate::model::lists::arrow_error;
use crate::model::marks;
use crate::model::schema::integer_range;
use crate::model::schema::{item_field, item_type};
use crate::model::type_name::type_name;

pub(super) fn column_of(values: &[Value], field: &Field) -> Result<ArrayRef> {
    if let Some(column) = array_of(values, field.data_type()) {
        return Ok(column);
    }
    // A server may go on passing integers for a column that has widened to text.
    if marks::holds_integers(field) && field.data_type().is_string() {
        let spelled = |value: &Value| match whole_in(value, &DataType::Int64).or(whole_in(value, &DataType::UInt64)) {
            Some(whole) => Value::Text(whole.to_string()),
            None => value.clone(),
        };
        if let Some(column) = array_of(&values.iter().map(spelled).collect::<Vec<_>>(), field.data_type()) {
            return Ok(column);
        }
    }
    // One by one, since a column may spell its values in several ways.
    let alone = |value: &Value| {
        array_of(std::slice::from_ref(value), field.data_type()).ok_or_else(|| {
            let name = field.name();
            let wanted = type_name(field.data_type());
            let shown = describe(value).chars().take(80).collect::<String>();
            Error::input(format!("column `{name}` is {wanted} in the dataset, which cannot hold {shown}"))
                .about_type_of(name)
                .with_remedy("give it as that type")
        })
    };
    let rows = values.iter().map(alone).collect::<Result<Vec<_>>>()?;
    arrow_select::concat::concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(arrow_error)
}

fn describe(value: &Value) -> String {
    match value {
        Value::Text(text) => format!("the text `{text}`"),
        Value::Int(whole) => format!("the integer {whole}"),
        Value::Float(real) => format!("the float {real:?}"),
        Value::Decimal(digits) => format!("the decimal {digits}"),
        Value::Bool(flag) => format!("the bool {flag}"),
        Value::Time(TimeKind::Instant, _) => "this time, which has a zone or is too fine".to_owned(),
        Value::Time(TimeKind::Local, _) => "this time, which has no zone or is too fine".to_owned(),
        Value::Time(..) => "this date or length of time".to_owned(),
        Value::List(_) => "this list".to_owned(),
        Value::Bytes(_) => "these bytes".to_owned(),
        _ => "this value".to_owned(),
    }
}

fn is_missing(value: &Value) -> bool {
    matches!(value, Value::Null) || matches!(value, Value::Float(real) if real.is_nan())
}

/// The value, if it is one of that integer type.
pub(super) fn whole_in(value: &Value, data_type: &DataType) -> Option<i128> {
    let whole = match *value {
        Value::Int(whole) => whole,
        Value::Bool(flag) => flag.into(),
        Value::Decimal(ref digits) => digits
            .split_once('.')
            .filter(|(_, rest)| rest.bytes().all(|digit| digit == b'0'))
            .map_or(&**digits, |(whole, _)| whole)
            .parse()
            .ok()?,
        // Past this, a float may stand for any of several integers.
        Value::Float(real) if real.fract() == 0.0 && real.abs() < 2f64.powi(53) => real as i128,
        _ => return None,
    };
    integer_range(data_type).filter(|&(low, high)| (low..=high).contains(&whole)).map(|_| whole)
}

/// `None` if a value that is not missing does not convert.
fn each<'a, T, A: FromIterator<Option<T>>>(values: &'a [Value], convert: impl Fn(&'a Value) -> Option<T>) -> Option<A> {
    values.iter().map(|value| if is_missing(value) { Some(None) } else { convert(value).map(Some) }).collect()
}

fn floats<P: arrow_array::ArrowPrimitiveType>(values: &[Value], round: fn(f64) -> P::Native) -> Option<ArrayRef> {
    let real = |value: &Value| match *value {
        Value::Null => Some(None),
        Value::Float(real) => Some(Some(round(real))),
        Value::Int(whole) => Some(Some(round(whole as f64))),
        Value::Decimal(ref digits) => digits.parse().ok().map(|real| Some(round(real))),
        _ => None,
    };
    Some(Arc::new(values.iter().map(real).collect::<Option<PrimitiveArray<P>>>()?))
}

fn cast(array: ArrayRef, data_type: &DataType) -> Option<ArrayRef> {
    cast_with_options(&array, data_type, &CastOptions { safe: false, ..CastOptions::default() }).ok()
}

fn array_of(values: &[Value], data_type: &DataType) -> Option<ArrayRef> {
    macro_rules! integers {
        ($kind:ty) => {
            Some(Arc::new(each::<_, PrimitiveArray<$kind>>(values, |value| {
                whole_in(value, data_type).map(|whole| whole as <$kind as arrow_array::ArrowPrimitiveType>::Native)
            })?))
        };
    }
    downcast_integer! {
        data_type => (integers),
        DataType::Float32 => floats::<Float32Type>(values, |real| real as f32),
        DataType::Float64 => floats::<Float64Type>(values, |real| real),
        DataType::Float16 => cast(array_of(values, &DataType::Float64)?, data_type),
        _ if values.iter().all(is_missing) => Some(new_null_array(data_type, values.len())),
        DataType::Boolean => {
            let flag = |value: &Value| whole_in(value, &DataType::UInt8).filter(|&whole| whole < 2).map(|whole| whole == 1);
            Some(Arc::new(each::<_, BooleanArray>(values, flag)?))
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary | DataType::FixedSizeBinary(_) => {
            let bytes = each::<_, LargeBinaryArray>(values, |value| match value {
                Value::Text(text) => Some(text.as_bytes()),
                Value::Bytes(bytes) => Some(&bytes[..]),
                _ => None,
            });
            cast(Arc::new(bytes?), data_type)
        }
        nested if nested.is_nested() => nested_array(values, nested),
        other => counted_times(values, other).or_else(|| spelled(values, other)),
    }
}

fn counted_times(values: &[Value], data_type: &DataType) -> Option<ArrayRef> {
    let (kind, unit) = time_unit(data_type)?;
    let counts = each::<_, Int64Array>(values, |value| match *value {
        Value::Time(own, nanoseconds)
            if (own == kind || (own, kind) == (TimeKind::Date, TimeKind::Local)) && nanoseconds % unit == 0 =>
        {
            i64::try_from(nanoseconds / unit).ok()
        }
        _ => None,
    });
    let width = if data_type.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 };
    cast(cast(Arc::new(counts?), &width)?, data_type)
}

fn spelled(values: &[Value], data_type: &DataType) -> Option<ArrayRef> {
    let texts = each::<_, LargeStringArray>(values, |value| match value {
        Value::Text(text) | Value::Decimal(text) => Some(text.clone()),
        Value::Int(whole) if data_type.is_decimal() => Some(whole.to_string()),
        Value::Float(real) if data_type.is_decimal() => Some(real.to_string()),
        _ => None,
    });
    from_text(&(Arc::new(texts?) as ArrayRef), data_type, Rounding::Allowed).ok()
}

fn nested_array(values: &[Value], data_type: &DataType) -> Option<ArrayRef> {
    let nulls = Some(values.iter().map(|value| !is_missing(value)).collect::<NullBuffer>());
    if let DataType::Struct(fields) = data_type {
        let part = |value: &Value, place: usize| match value {
            Value::Struct(parts) => Some(
                parts
                    .iter()
                    .find(|(name, _)| name == fields[place].name())
                    .map(|(_, part)| part.clone())
                    .unwrap_or_default(),
            ),
            Value::List(parts) if parts.len() == fields.len() => Some(parts[place].clone()),
            other => is_missing(other).then_some(Value::Null),
        };
        let column = |place: usize| {
            array_of(
                &values.iter().map(|value| part(value, place)).collect::<Option<Vec<_>>>()?,
                fields[place].data_type(),
            )
        };
        let columns = (0..fields.len()).map(column).collect::<Option<_>>()?;
        return Some(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, values.len()).ok()?));
    }
    let items = |value: &Value| match (value, data_type) {
        (Value::List(items), _) => Some(items.clone()),
        (Value::Struct(pairs), DataType::Map(..)) => {
            Some(pairs.iter().map(|(key, value)| Value::List(vec![key.as_str().into(), value.clone()])).collect())
        }
        (other, _) => is_missing(other).then(Vec::new),
    };
    let lists = values.iter().map(items).collect::<Option<Vec<_>>>()?;
    let lengths = lists.iter().map(Vec::len);
    if let DataType::Map(entry, is_sorted) = data_type {
        let entries = StructArray::from(array_of(&lists.concat(), entry.data_type())?.to_data());
        return Some(Arc::new(
            MapArray::try_new(entry.clone(), OffsetBuffer::from_lengths(lengths), entries, nulls, *is_sorted).ok()?,
        ));
    }
    let item = item_type(data_type)?;
    let lists = LargeListArray::try_new(
        item_field(item.clone()),
        OffsetBuffer::from_lengths(lengths),
        array_of(&lists.concat(), item)?,
        nulls,
    );
    cast(Arc::new(lists.ok()?), data_type)
}
