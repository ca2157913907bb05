//! The types that expressions compute in. Columns of many Arrow types share each one.

use arrow_schema::{DataType, IntervalUnit, TimeUnit};

use crate::model::schema::{item_field, item_type};
use crate::model::type_name::type_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Of the literal `null`, and of a column that has had no value yet.
    Null,
    Bool,
    Int,
    Float,
    Text,
    /// This and the next three are held as integers: days since 1970, or microseconds.
    Date,
    /// On a clock of no zone.
    Timestamp,
    /// A timestamp with a zone, in UTC.
    Instant,
    TimeOfDay,
    Interval,
    /// The rest stay in their Arrow arrays. These two become `Int` and `Float` when they are computed with.
    Unsigned,
    Decimal,
    List,
    Other,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Bool,
            DataType::UInt64 => Self::Unsigned,
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Timestamp(_, None) => Self::Timestamp,
            DataType::Timestamp(_, Some(_)) => Self::Instant,
            DataType::Time32(_) | DataType::Time64(_) => Self::TimeOfDay,
            DataType::Duration(_) | DataType::Interval(_) => Self::Interval,
            DataType::Dictionary(_, values) => Self::of(values),
            _ if data_type.is_integer() => Self::Int,
            _ if data_type.is_floating() => Self::Float,
            _ if data_type.is_decimal() => Self::Decimal,
            _ if data_type.is_string() => Self::Text,
            _ if item_type(data_type).is_some() => Self::List,
            _ => Self::Other,
        }
    }

    /// The type of a result of this kind. The only lists that functions make from single values are of text.
    pub fn data_type(self) -> DataType {
        match self {
            Self::Null | Self::Other => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Unsigned => DataType::UInt64,
            Self::Float | Self::Decimal => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimeOfDay => DataType::Time64(TimeUnit::Microsecond),
            Self::Interval => DataType::Duration(TimeUnit::Microsecond),
            Self::List => DataType::List(item_field(DataType::Utf8)),
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Float | Self::Unsigned | Self::Decimal)
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::Instant | Self::TimeOfDay | Self::Interval)
    }

    /// How far it is to `wanted`, if a value may be taken as that without a `cast`. The nearest form of a function wins.
    pub fn distance(self, wanted: Self) -> Option<u32> {
        match (self, wanted) {
            _ if self == wanted => Some(0),
            (Self::Null, _) => Some(0),
            (Self::Unsigned, Self::Int) | (Self::Int | Self::Decimal, Self::Float) => Some(1),
            (Self::Date, Self::Timestamp) | (Self::Timestamp, Self::Instant) => Some(1),
            (Self::Unsigned, Self::Float) | (Self::Date, Self::Instant) => Some(2),
            // In UTC the two count alike.
            (Self::Instant, Self::Timestamp) => Some(3),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int | Self::Unsigned => "integer",
            Self::Float | Self::Decimal => "float",
            Self::Text => "text",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Instant => "timestamptz",
            Self::TimeOfDay => "time",
            Self::Interval => "interval",
            Self::List => "list",
            Self::Other => "value",
        }
    }
}

/// The widest type of its kind, so that a column can widen without changing what is derived from it.
pub(super) fn plain(data_type: &DataType) -> DataType {
    match (Kind::of(data_type), item_type(data_type)) {
        (_, Some(item)) => DataType::List(item_field(item.clone())),
        (Kind::Other, _) => data_type.clone(),
        (kind, _) => kind.data_type(),
    }
}

/// The type of the arrays in which values of this type are computed with.
pub(super) fn held_as(data_type: &DataType) -> DataType {
    match Kind::of(data_type) {
        Kind::Date | Kind::Timestamp | Kind::Instant | Kind::TimeOfDay => DataType::Int64,
        Kind::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        Kind::Decimal => data_type.clone(),
        _ => plain(data_type),
    }
}

/// A type that holds the values of both, as the branches of a `case` need.
pub(super) fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    if let Some((left, right)) = item_type(left).zip(item_type(right)) {
        let item = if left == right { left.clone() } else { common_type(left, right)? };
        return Some(DataType::List(item_field(item)));
    }
    let kind = match (Kind::of(left), Kind::of(right)) {
        (Kind::Null, _) => return Some(plain(right)),
        (_, Kind::Null) => return Some(plain(left)),
        (Kind::Other, Kind::Other) => return (left == right).then(|| left.clone()),
        (left, right) if left == right => left,
        (Kind::Bool | Kind::Int | Kind::Unsigned, Kind::Bool | Kind::Int | Kind::Unsigned) => Kind::Int,
        (left, right) if [left, right].iter().all(|kind| kind.is_number() || *kind == Kind::Bool) => Kind::Float,
        (Kind::Date, Kind::Timestamp) | (Kind::Timestamp, Kind::Date) => Kind::Timestamp,
        (Kind::Date | Kind::Timestamp, Kind::Instant) | (Kind::Instant, Kind::Date | Kind::Timestamp) => Kind::Instant,
        _ => return None,
    };
    Some(kind.data_type())
}

/// For messages.
pub(super) fn described(data_type: &DataType) -> String {
    match (Kind::of(data_type), item_type(data_type)) {
        (_, Some(item)) => format!("list of {}", described(item)),
        (Kind::Other, _) if matches!(data_type, DataType::Struct(_)) => "struct".to_owned(),
        (Kind::Other, _) if matches!(data_type, DataType::Map(..)) => "map".to_owned(),
        (Kind::Other, _) => type_name(data_type),
        (kind, _) => kind.name().to_owned(),
    }
}

/// The types that a `cast` can name, but for `decimal` and lists. In SQL, `int8` has eight bytes.
pub(super) fn named_types() -> [(&'static [&'static str], DataType); 17] {
    [
        (&["boolean", "bool"], DataType::Boolean),
        (&["tinyint", "int1"], DataType::Int8),
        (&["smallint", "int16", "int2"], DataType::Int16),
        (&["integer", "int", "int32", "int4"], DataType::Int32),
        (&["bigint", "int64", "long", "int8"], DataType::Int64),
        (&["utinyint", "uint8"], DataType::UInt8),
        (&["usmallint", "uint16"], DataType::UInt16),
        (&["uinteger", "uint32"], DataType::UInt32),
        (&["ubigint", "uint64"], DataType::UInt64),
        (&["float", "real", "float32", "float4"], DataType::Float32),
        (&["double", "float64", "float8"], DataType::Float64),
        (&["varchar", "text", "string", "json"], DataType::Utf8),
        (&["date"], Kind::Date.data_type()),
        (&["timestamp", "datetime"], Kind::Timestamp.data_type()),
        (&["timestamptz"], Kind::Instant.data_type()),
        (&["time"], Kind::TimeOfDay.data_type()),
        (&["interval"], Kind::Interval.data_type()),
    ]
}
