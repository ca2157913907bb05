//! [`Value`]s as [`Scalar`]s and back, for the commonest types. The others go by way of arrays.

use arrow_schema::{DataType, TimeUnit};

use super::to_arrow::whole_in;
use super::value::{Value, time_unit};
use crate::expr::Scalar;

/// What a column of this type would hold for the value. `None` leaves it to the array, which also words the errors.
pub(super) fn scalar_of(value: &Value, data_type: &DataType) -> Option<Scalar> {
    let real = |real: f64| Scalar::float(if *data_type == DataType::Float32 { f64::from(real as f32) } else { real });
    match (value, data_type) {
        (Value::Null, _) if Scalar::is_plain(data_type) => Some(Scalar::Null),
        (&Value::Bool(flag), DataType::Boolean) => Some(Scalar::Bool(flag)),
        (Value::Int(_), _) if data_type.is_signed_integer() => Some(Scalar::Int(whole_in(value, data_type)? as i64)),
        (&Value::Int(whole), DataType::Float32 | DataType::Float64) => Some(real(whole as f64)),
        (&Value::Float(number), DataType::Float32 | DataType::Float64) => Some(real(number)),
        (Value::Text(text), DataType::Utf8) if text.len() <= i32::MAX as usize => Some(Scalar::Text((**text).into())),
        (&Value::Time(kind, nanoseconds), DataType::Date32 | DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            let (own_kind, unit) = time_unit(data_type)?;
            let count = i64::try_from(nanoseconds / unit).ok()?;
            let is_in_range = *data_type != DataType::Date32 || i32::try_from(count).is_ok();
            let is_exact = i128::from(count) * unit == nanoseconds;
            (kind == own_kind && is_exact && is_in_range).then_some(Scalar::Int(count))
        }
        _ => None,
    }
}

/// The value of a scalar of a [plain](Scalar::is_plain) type.
pub(super) fn value_of(scalar: &Scalar) -> Option<Value> {
    match scalar {
        Scalar::Null => Some(Value::Null),
        &Scalar::Bool(flag) => Some(flag.into()),
        &Scalar::Int(whole) => Some(whole.into()),
        &Scalar::Float(real) => Some(real.into()),
        Scalar::Text(text) => Some((**text).into()),
        Scalar::Interval(_) | Scalar::Other(_) => None,
    }
}
