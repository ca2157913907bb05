//! A field of a record.

/// A field of a record, of whatever width. It takes its column's type where nothing is lost, and a float is rounded to it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i128),
    /// A float. NaN is null in a column that cannot hold it.
    Float(f64),
    /// Text. It may also spell a date, a time or a decimal.
    Text(String),
    /// Binary.
    Bytes(Vec<u8>),
    /// A decimal's digits, such as `-12.50`.
    Decimal(String),
    /// So many nanoseconds.
    Time(TimeKind, i128),
    /// A list, or a map as a list of pairs.
    List(Vec<Value>),
    /// A struct's fields by name.
    Struct(Vec<(String, Value)>),
}

/// What the nanoseconds of a [`Value::Time`] count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeKind {
    /// From 1970 to a day's start.
    Date,
    /// From 1970, on a clock of no zone.
    Local,
    /// From 1970 in UTC.
    Instant,
    /// From midnight.
    OfDay,
    /// A length of time.
    Duration,
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {
        $(impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}
conversions!(bool => Bool, i32 => Int, i64 => Int, u64 => Int, f32 => Float, f64 => Float, &str => Text, String => Text, &[u8] => Bytes, Vec<Value> => List);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// For a type of time: its kind, and the nanoseconds in its unit.
pub(super) fn time_unit(data_type: &arrow_schema::DataType) -> Option<(TimeKind, i128)> {
    use arrow_schema::{DataType, TimeUnit};
    let (kind, unit) = match data_type {
        DataType::Date32 => return Some((TimeKind::Date, 86_400_000_000_000)),
        DataType::Date64 => (TimeKind::Date, &TimeUnit::Millisecond),
        DataType::Timestamp(unit, None) => (TimeKind::Local, unit),
        DataType::Timestamp(unit, Some(_)) => (TimeKind::Instant, unit),
        DataType::Time32(unit) | DataType::Time64(unit) => (TimeKind::OfDay, unit),
        DataType::Duration(unit) => (TimeKind::Duration, unit),
        _ => return None,
    };
    let nanoseconds = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    Some((kind, nanoseconds))
}
