//! Columns of any type as the integers, floats or bytes that a history keeps, and back.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, LargeBinaryArray, RecordBatch, new_null_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use shardmill_base::error::{Error, Result};
use shardmill_kernels::history::Kind;

use super::keys::{KeyType, row_keys};
use super::numbers::cast;
use super::row_bytes::{self, RowReader, RowWriter};
use crate::model::lists::{arrow_error, list_of};

/// Stored events hold these forms, so they never change. All but `Nested` keep the order of their values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Whole,
    /// With the highest bit flipped.
    Unsigned,
    Real,
    Bytes,
    /// As a vocabulary has its values.
    Key,
    Nested,
}

/// A row of one null, as [`RowWriter`] gives it.
const NULL_ROW: &[u8] = &[1, 0];

impl Form {
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            UInt64 => Self::Unsigned,
            Utf8 | LargeUtf8 | Binary | LargeBinary | FixedSizeBinary(_) => Self::Bytes,
            Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Self::Key,
            _ if data_type.is_floating() => Self::Real,
            _ if KeyType::of(data_type).is_some() => Self::Whole,
            _ => return row_bytes::suits(data_type).then_some(Self::Nested),
        })
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Whole | Self::Unsigned => Kind::Whole,
            Self::Real => Kind::Real,
            Self::Bytes | Self::Key | Self::Nested => Kind::Bytes,
        }
    }

    pub fn data_type(self) -> DataType {
        match self.kind() {
            Kind::Whole => DataType::Int64,
            Kind::Real => DataType::Float64,
            Kind::Bytes => DataType::LargeBinary,
        }
    }

    pub fn store(self, array: &ArrayRef) -> Result<ArrayRef> {
        Ok(match self {
            _ if array.data_type().is_null() => new_null_array(&self.data_type(), array.len()),
            Self::Unsigned => {
                Arc::new(array.as_primitive::<UInt64Type>().unary::<_, Int64Type>(|value| value as i64 ^ i64::MIN))
            }
            Self::Key => Arc::new(row_keys(array)?.iter().collect::<LargeBinaryArray>()),
            Self::Nested => {
                let rows =
                    RecordBatch::try_from_iter_with_nullable([("", array.clone(), true)]).map_err(arrow_error)?;
                let writer = RowWriter::new(&rows)?;
                let rows = (0..array.len()).map(|row| array.is_valid(row).then(|| writer.row(row)));
                Arc::new(rows.collect::<LargeBinaryArray>())
            }
            Self::Whole | Self::Real | Self::Bytes => cast(array, &self.data_type())?,
        })
    }

    /// Stored values, or large lists of them, as values of that type or lists of those.
    pub fn restore(self, stored: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
        let Some(lists) = stored.as_list_opt::<i64>() else { return self.restore_values(stored, data_type) };
        if i32::try_from(lists.values().len()).is_err() {
            return Err(Error::usage("the lists of one batch have more than 2^31 items").with_remedy("give fewer rows"));
        }
        let offsets = OffsetBuffer::new(lists.offsets().iter().map(|&end| end as i32).collect());
        Ok(list_of(self.restore_values(lists.values(), data_type)?, offsets))
    }

    fn restore_values(self, stored: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
        match (self, KeyType::of(data_type)) {
            _ if data_type.is_null() => Ok(new_null_array(data_type, stored.len())),
            (Self::Unsigned, _) => Ok(Arc::new(
                stored.as_primitive::<Int64Type>().unary::<_, UInt64Type>(|value| (value ^ i64::MIN) as u64),
            )),
            (Self::Key, Some(key_type)) => cast(&key_type.to_array(&row_keys(stored)?)?, data_type),
            (Self::Nested, _) => {
                let mut reader = RowReader::new(&vec![Field::new("", data_type.clone(), true)].into())?;
                stored.as_binary::<i64>().iter().try_for_each(|row| reader.push(row.unwrap_or(NULL_ROW)))?;
                Ok(reader.finish()?.as_struct().column(0).clone())
            }
            // Arrow makes dates and times of 32 bits only of integers of as many.
            (Self::Whole, _) if data_type.is_temporal() && data_type.primitive_width() == Some(4) => {
                cast(&cast(stored, &DataType::Int32)?, data_type)
            }
            _ => cast(stored, data_type),
        }
    }
}
