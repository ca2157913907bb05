//! Column types: their plain forms, and how they are stored.

use std::sync::Arc;

use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serializer, de};

/// The types that a pipeline file can name.
pub(crate) const NAMED_TYPES: &[(&str, DataType)] = &[
    ("int8", DataType::Int8),
    ("int16", DataType::Int16),
    ("int32", DataType::Int32),
    ("int64", DataType::Int64),
    ("uint8", DataType::UInt8),
    ("uint16", DataType::UInt16),
    ("uint32", DataType::UInt32),
    ("uint64", DataType::UInt64),
    ("float16", DataType::Float16),
    ("float32", DataType::Float32),
    ("float64", DataType::Float64),
    ("bool", DataType::Boolean),
    ("string", DataType::Utf8),
    ("binary", DataType::Binary),
    ("date", DataType::Date32),
    ("timestamp", DataType::Timestamp(TimeUnit::Microsecond, None)),
];
pub(crate) const INTEGER_TYPES: &[(&str, DataType)] = NAMED_TYPES.split_at(8).0;

/// The field as the engine holds it: nullable, with no metadata, and with dictionaries and views unpacked.
pub(crate) fn plain_field(field: &Field) -> Field {
    Field::new(field.name(), plain_type(field.data_type()), true)
}

fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::RunEndEncoded(_, values) => plain_type(values.data_type()),
        // Parquet has no such units, and other readers would see plain integers.
        DataType::Date64 => DataType::Date32,
        DataType::Time32(_) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Timestamp(TimeUnit::Second, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
        // Nor has it negative scales.
        &DataType::Decimal32(all, scale @ ..0)
        | &DataType::Decimal64(all, scale @ ..0)
        | &DataType::Decimal128(all, scale @ ..0)
        | &DataType::Decimal256(all, scale @ ..0) => decimal_type(i16::from(all) - i16::from(scale), 0),
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::List(item) | DataType::ListView(item) => DataType::List(item_field(plain_type(item.data_type()))),
        DataType::LargeList(item) | DataType::LargeListView(item) => {
            DataType::LargeList(item_field(plain_type(item.data_type())))
        }
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(item_field(plain_type(item.data_type())), *size),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| plain_field(field)).collect()),
        other => other.clone(),
    }
}

/// For so many digits in all, or as many as a decimal can have.
pub(crate) fn decimal_type(digits: i16, scale: i8) -> DataType {
    match digits.clamp(1, 76) as u8 {
        all @ ..=38 => DataType::Decimal128(all, scale),
        all => DataType::Decimal256(all, scale),
    }
}

/// The least and the greatest value of an integer type.
pub(crate) fn integer_range(data_type: &DataType) -> Option<(i128, i128)> {
    if !data_type.is_integer() {
        return None;
    }
    let bits = 8 * data_type.primitive_width()? as u32;
    Some(if data_type.is_signed_integer() { (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) })
}

/// How deep a column may be nested.
pub(crate) const DEEPEST: usize = 32;

pub(crate) fn depth_of(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => 1 + fields.iter().map(|field| depth_of(field.data_type())).max().unwrap_or(0),
        DataType::Map(entries, _) => depth_of(entries.data_type()),
        _ => item_type(data_type).map_or(0, |item| 1 + depth_of(item)),
    }
}

pub(crate) fn item_field(data_type: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(data_type, true))
}

/// The type of a list's elements, or `None` for any other type.
pub(crate) fn item_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}

/// The type of a list's elements, or the type itself.
pub(crate) fn element_type(data_type: &DataType) -> &DataType {
    item_type(data_type).unwrap_or(data_type)
}

/// The same kind of list over `element`, or `element` itself if the type is no list.
pub(crate) fn with_element_type(data_type: &DataType, element: DataType) -> DataType {
    match data_type {
        DataType::List(_) => DataType::List(item_field(element)),
        DataType::LargeList(_) => DataType::LargeList(item_field(element)),
        DataType::FixedSizeList(_, size) => DataType::FixedSizeList(item_field(element), *size),
        _ => element,
    }
}

/// Stores a schema as Arrow IPC, the one form of it that Arrow promises to keep reading.
pub(crate) fn to_text(schema: &Schema) -> String {
    parquet::arrow::encode_arrow_schema(schema)
}

pub(crate) fn from_text(text: &str) -> Result<Schema, ArrowError> {
    let bytes = BASE64_STANDARD.decode(text).map_err(|error| ArrowError::ParseError(error.to_string()))?;
    arrow_ipc::convert::try_schema_from_ipc_buffer(&bytes)
}

pub(crate) fn serialize<S: Serializer>(schema: &SchemaRef, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&to_text(schema))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SchemaRef, D::Error> {
    from_text(&String::deserialize(deserializer)?).map(Arc::new).map_err(de::Error::custom)
}

/// What a value of this type takes in memory even if it is null.
pub(crate) fn least_bytes(data_type: &DataType) -> u64 {
    match data_type {
        DataType::Null => 0,
        DataType::Boolean => 1,
        DataType::FixedSizeBinary(width) => *width as u64,
        DataType::FixedSizeList(item, length) => *length as u64 * least_bytes(item.data_type()),
        DataType::Struct(fields) => fields.iter().map(|field| least_bytes(field.data_type())).sum(),
        other => other.primitive_width().unwrap_or(size_of::<i32>()) as u64,
    }
}
