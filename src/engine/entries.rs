//! Vocabulary entries as they are stored: one Arrow IPC stream of `value`, `count` and perhaps `id`.
//!
//! They hold values and never a worker's slots, so any number of workers can resume from them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{
    Array, ArrayRef, FixedSizeBinaryArray, Int8Array, Int16Array, Int32Array, Int64Array, LargeBinaryArray,
    RecordBatch, UInt32Array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, DataType, Field, Schema};
use shardmill_kernels::Keys;
use shardmill_kernels::packing::bounds;
use shardmill_operators::Entries;

use crate::model::error::{Error, Result};

const NAME: &str = "vocabulary";

pub(super) fn to_frame(name: &str, keys: &Keys, counts: &[i64], ids: &[u32]) -> Result<Vec<u8>> {
    let write = || -> Result<Vec<u8>, ArrowError> {
        let mut columns = vec![("value", values(keys)?), ("count", narrowest(counts))];
        columns.extend((!ids.is_empty()).then(|| ("id", Arc::new(UInt32Array::from(ids.to_vec())) as ArrayRef)));
        let fields: Vec<Field> =
            columns.iter().map(|(name, array)| Field::new(*name, array.data_type().clone(), true)).collect();
        let schema = Schema::new_with_metadata(fields, HashMap::from([(NAME.to_owned(), name.to_owned())]));
        let batch = RecordBatch::try_new(Arc::new(schema), columns.into_iter().map(|(_, array)| array).collect())?;
        let mut writer =
            StreamWriter::try_new(Vec::with_capacity(batch.get_array_memory_size() + 1024), batch.schema_ref())?;
        writer.write(&batch)?;
        writer.into_inner()
    };
    write().map_err(Error::internal)
}

/// The entries of a frame, unless `index_of` has no use for its vocabulary.
pub(super) fn from_frame(frame: Vec<u8>, index_of: impl Fn(&str) -> Option<usize>) -> Result<Option<Entries>> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from(frame)).map_err(Error::internal)?;
    let batch = batch.ok_or_else(|| Error::internal("a stored frame has no entries"))?;
    let Some(vocabulary) = batch.schema_ref().metadata().get(NAME).and_then(|name| index_of(name)) else {
        return Ok(None);
    };
    let values = batch.column(0);
    let mut keys = match values.as_fixed_size_binary_opt() {
        Some(fixed) => {
            let width = fixed.value_length() as usize;
            Keys::from_ranges(fixed.value_data(), (0..fixed.len()).map(|row| row * width..(row + 1) * width))
        }
        None => {
            let varied = values.as_binary::<i64>();
            Keys::from_ranges(
                varied.value_data(),
                varied.value_offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize),
            )
        }
    };
    values.nulls().iter().for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| keys.set_null(row)));
    let counts = arrow_cast::cast(batch.column(1), &DataType::Int64).map_err(Error::internal)?;
    let ids = batch.columns().get(2).map(|ids| ids.as_primitive::<UInt32Type>().values().to_vec()).unwrap_or_default();
    Ok(Some(Entries {
        vocabulary: vocabulary as u32,
        keys,
        counts: counts.as_primitive::<Int64Type>().values().to_vec(),
        ids,
    }))
}

/// Numbers, hashes and UUIDs all have one length, and then need no offsets.
fn values(keys: &Keys) -> Result<ArrayRef, ArrowError> {
    let valid = NullBuffer::from(BooleanBuffer::collect_bool(keys.len(), |row| !keys.is_null(row)));
    if let Some((width, data)) = keys.fixed_width().filter(|(_, data)| data.len() < i32::MAX as usize) {
        return Ok(Arc::new(FixedSizeBinaryArray::try_new(width as i32, data.into(), Some(valid))?));
    }
    let (data, ends) = keys.concatenated();
    let offsets = OffsetBuffer::new(std::iter::once(0).chain(ends.into_iter().map(|end| end as i64)).collect());
    Ok(Arc::new(LargeBinaryArray::try_new(offsets, data.into(), Some(valid))?))
}

fn narrowest(counts: &[i64]) -> ArrayRef {
    let counts_as = || counts.iter().copied();
    match bounds(counts).map_or(0, |(low, high)| low.unsigned_abs().max(high.unsigned_abs())) {
        0..0x80 => Arc::new(Int8Array::from_iter_values(counts_as().map(|count| count as i8))),
        0x80..0x8000 => Arc::new(Int16Array::from_iter_values(counts_as().map(|count| count as i16))),
        0x8000..0x8000_0000 => Arc::new(Int32Array::from_iter_values(counts_as().map(|count| count as i32))),
        _ => Arc::new(Int64Array::from_iter_values(counts_as())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back() {
        let long = "a value too long to be held inline";
        let cases = [
            [Some("ab"), None, Some("cd")],
            [Some(""), None, Some("x")],
            [None, Some(long), Some(long)],
            [Some(""), None, None],
        ];
        for (values, largest) in cases.into_iter().zip([127, 128, -40_000, 1 << 31]) {
            let frame = to_frame("C1", &values.into_iter().collect(), &[1, largest, -1], &[3, 1, 0]).unwrap();
            assert!(from_frame(frame.clone(), |_| None).unwrap().is_none());
            let entries = from_frame(frame, |name| (name == "C1").then_some(4)).unwrap().unwrap();
            assert!(entries.keys.iter().eq(values.map(|value| value.map(str::as_bytes))));
            assert_eq!((entries.vocabulary, entries.counts, entries.ids), (4, vec![1, largest, -1], vec![3, 1, 0]));
        }
    }
}
