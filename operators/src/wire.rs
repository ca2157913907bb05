//! Arrow arrays in messages and spill files. Plain numbers go in the fewest bytes that hold them, and the rest as Arrow IPC.

use std::borrow::Cow;

use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, ToByteSlice};
use arrow_data::ArrayData;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, DataType};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

const NUMBERS: [DataType; 8] = {
    use DataType::*;
    [Int32, UInt32, Float32, Int64, UInt64, Float64, UInt8, UInt16]
};

#[derive(Serialize, Deserialize)]
enum Wire<'a> {
    Numbers {
        /// Its place in [`NUMBERS`].
        kind: usize,
        rows: usize,
        #[serde(with = "serde_bytes", borrow)]
        values: Cow<'a, [u8]>,
        #[serde(with = "serde_bytes")]
        valid: Vec<u8>,
    },
    Other(#[serde(with = "serde_bytes")] Vec<u8>),
}

pub(crate) fn serialize<S: Serializer>(arrays: &[ArrayRef], serializer: S) -> Result<S::Ok, S::Error> {
    let data: Vec<ArrayData> = arrays.iter().map(|array| array.to_data()).collect();
    data.iter().map(to_wire).collect::<Result<Vec<_>, _>>().map_err(ser::Error::custom)?.serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ArrayRef>, D::Error> {
    Vec::<Wire>::deserialize(deserializer)?
        .into_iter()
        .map(from_wire)
        .collect::<Result<_, _>>()
        .map_err(de::Error::custom)
}

/// The same for a single array.
pub(crate) mod one {
    use super::*;

    pub fn serialize<S: Serializer>(array: &ArrayRef, serializer: S) -> Result<S::Ok, S::Error> {
        super::serialize(std::slice::from_ref(array), serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ArrayRef, D::Error> {
        super::deserialize(deserializer)?.pop().ok_or_else(|| de::Error::custom("no array"))
    }
}

fn to_wire(data: &ArrayData) -> Result<Wire<'_>, ArrowError> {
    let (Some(kind), rows) = (NUMBERS.iter().position(|number| number == data.data_type()), data.len()) else {
        return to_ipc(&make_array(data.clone())).map(Wire::Other);
    };
    let values = match data.data_type().primitive_width() {
        Some(1) => data.buffer::<u8>(0)[..rows].into(),
        Some(2) => data.buffer::<u16>(0)[..rows].to_byte_slice().into(),
        Some(4) => narrowed(&data.buffer::<u32>(0)[..rows]),
        _ => narrowed(&data.buffer::<u64>(0)[..rows]),
    };
    let valid = data.nulls().map(|nulls| nulls.inner().sliced()[..rows.div_ceil(8)].to_vec()).unwrap_or_default();
    Ok(Wire::Numbers { kind, rows, values, valid })
}

fn narrowed<W: ArrowNativeType + Into<u64> + std::ops::BitOr<Output = W>>(values: &[W]) -> Cow<'_, [u8]> {
    fn cut<const BYTES: usize, W: Copy + Into<u64>>(values: &[W]) -> Cow<'static, [u8]> {
        let low = |&value: &W| std::array::from_fn(|byte| (value.into() >> (8 * byte)) as u8);
        values.iter().map(low).collect::<Vec<[u8; BYTES]>>().into_flattened().into()
    }
    match values.iter().fold(W::default(), |bits, &value| bits | value).into() {
        0..=0xff => cut::<1, W>(values),
        0x100..=0xffff => cut::<2, W>(values),
        0x1_0000..=0xffff_ffff if size_of::<W>() > 4 => cut::<4, W>(values),
        _ => values.to_byte_slice().into(),
    }
}

fn widened<W: ArrowNativeType + From<u32>>(bytes: &[u8], rows: usize) -> Buffer {
    let words: Vec<W> = match bytes.len() / rows.max(1) {
        1 => bytes.iter().map(|&byte| u32::from(byte).into()).collect(),
        2 => bytes.as_chunks().0.iter().map(|&pair| u32::from(u16::from_le_bytes(pair)).into()).collect(),
        4 if size_of::<W>() > 4 => bytes.as_chunks().0.iter().map(|&four| u32::from_le_bytes(four).into()).collect(),
        _ => return Buffer::from(bytes),
    };
    words.into()
}

fn from_wire(wire: Wire) -> Result<ArrayRef, ArrowError> {
    match wire {
        Wire::Numbers { kind, rows, values, valid } => {
            let data_type = NUMBERS.get(kind).ok_or_else(unknown)?;
            let values = match data_type.primitive_width() {
                Some(4) => widened::<u32>(&values, rows),
                Some(8) => widened::<u64>(&values, rows),
                _ => Buffer::from_slice_ref(&values),
            };
            let nulls = (!valid.is_empty()).then(|| NullBuffer::new(BooleanBuffer::new(valid.into(), 0, rows)));
            ArrayData::builder(data_type.clone()).len(rows).add_buffer(values).nulls(nulls).build().map(make_array)
        }
        Wire::Other(bytes) => from_ipc(&bytes),
    }
}

pub(crate) fn to_ipc(array: &ArrayRef) -> Result<Vec<u8>, ArrowError> {
    let batch = RecordBatch::try_from_iter_with_nullable([("", array.clone(), true)])?;
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&batch)?;
    writer.into_inner()
}

pub(crate) fn from_ipc(bytes: &[u8]) -> Result<ArrayRef, ArrowError> {
    Ok(StreamReader::try_new(bytes, None)?.next().ok_or_else(unknown)??.column(0).clone())
}

fn unknown() -> ArrowError {
    ArrowError::ParseError("no such array".to_owned())
}

/// What the arrays keep in memory.
pub(crate) fn bytes_of(arrays: &[ArrayRef]) -> usize {
    arrays.iter().map(|array| array.get_array_memory_size()).sum()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Float64Array, Int32Array, Int64Array, StringArray};

    use super::*;

    #[test]
    fn arrays_come_back_at_every_width() {
        for largest in [0, 255, 256, 65_535, 65_536, (1 << 32) - 1, 1 << 32, -1i64] {
            let values = || (0..20).map(|row| (row % 3 > 0).then_some(if row == 10 { largest } else { row }));
            let arrays: [ArrayRef; 4] = [
                Arc::new(values().collect::<Int64Array>()),
                Arc::new(values().map(|value| value.map(|value| value as i32)).collect::<Int32Array>()),
                Arc::new(values().map(|value| value.map(|value| value as f64)).collect::<Float64Array>()),
                Arc::new(values().map(|value| value.map(|value| value.to_string())).collect::<StringArray>()),
            ];
            for array in arrays.iter().flat_map(|array| [array.slice(3, 15), array.slice(0, 0)]) {
                assert_eq!(&from_wire(to_wire(&array.to_data()).unwrap()).unwrap(), &array);
            }
        }
    }
}
