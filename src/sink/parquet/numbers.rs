//! Encodes columns of 32- and 64-bit numbers, which are nearly all of a training set, a whole column at a time.
//!
//! The `parquet` crate goes value by value. Only plain and dictionary pages are written, which every reader takes.

use std::ops::RangeInclusive;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{ArrowNativeType, ToByteSlice};
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;
use shardmill_kernels::packing::{
    bounds, dictionary, dictionary_in_range, pack_bits, pack_wide_bits, wide_dictionary_in_range,
};

use super::Compression;
use super::pages::{Dictionary, Pages, RUN, compress, push_packed_levels};

pub(super) fn suits(field: &Field) -> bool {
    use DataType::*;
    use arrow_schema::TimeUnit::*;
    cfg!(target_endian = "little")
        && field.is_nullable()
        && matches!(
            field.data_type(),
            Int32 | Int64 | Float32 | Float64 | Timestamp(Millisecond | Microsecond | Nanosecond, _)
        )
}

pub(super) fn encode(
    array: &ArrayRef,
    column: ColumnDescPtr,
    compression: Compression,
) -> Result<(Bytes, ColumnCloseResult)> {
    write(
        Leaf { levels: definition_levels(array), entries: array.len(), rows: array.len(), values: array },
        column,
        compression,
    )
}

/// A column of numbers, or the items of a column of lists.
pub(super) struct Leaf<'a> {
    /// As they start a page, and for how many entries they are.
    pub levels: Vec<u8>,
    pub entries: usize,
    pub rows: usize,
    pub values: &'a ArrayRef,
}

pub(super) fn write(leaf: Leaf, column: ColumnDescPtr, compression: Compression) -> Result<(Bytes, ColumnCloseResult)> {
    let array = leaf.values;
    let mut page = leaf.levels;
    let present = match array.nulls() {
        Some(nulls) => arrow_select::filter::filter(array, &BooleanArray::from(nulls.inner().clone()))?.to_data(),
        None => array.to_data(),
    };
    let rows = present.len();
    let is_integer = array.data_type().is_integer();
    let entries = match array.data_type().primitive_width() {
        Some(4) => encode_values(&present.buffer::<u32>(0)[..rows], is_integer, &mut page),
        _ => encode_values(&present.buffer::<u64>(0)[..rows], is_integer, &mut page),
    };
    let dictionary = match entries {
        Some((count, bytes)) => {
            Some(Dictionary { count, size: bytes.len(), compressed: compress(bytes, 0, compression)? })
        }
        None => None,
    };
    let plain_ids = if dictionary.is_none() && *array.data_type() == DataType::Int32 { rows } else { 0 };
    Pages { dictionary, data: page, plain_ids, entries: leaf.entries, rows: leaf.rows }.write(column, compression)
}

/// Which rows have a value: a length, then one repeated run or the validity bits as they are.
fn definition_levels(array: &ArrayRef) -> Vec<u8> {
    let mut page = Vec::new();
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        None => {
            let mut run = Vec::new();
            let mut header = array.len() << 1;
            while header >= 0x80 {
                run.push(header as u8 | 0x80);
                header >>= 7;
            }
            run.extend([header as u8, 1]);
            page.extend((run.len() as u32).to_le_bytes().into_iter().chain(run));
        }
        Some(nulls) => {
            let bits: Vec<u8> = nulls.inner().bit_chunks().iter_padded().flat_map(u64::to_le_bytes).collect();
            push_packed_levels(&mut page, &bits[..array.len().div_ceil(8)], 1);
        }
    }
    page
}

/// Appends the values to `page`. If they go as indices, returns the dictionary's length and its bytes.
fn encode_values<W: ArrowNativeType + Ord + Into<u64>>(
    values: &[W],
    is_integer: bool,
    page: &mut Vec<u8>,
) -> Option<(usize, Vec<u8>)> {
    // Past this many values, two bytes of index and the dictionary take more room than the compressed values.
    let limit = values.len() / 5;
    let word = |value: u64| W::usize_as(value as usize);
    // Ids are small and dense, so they need no hashing. Of a few, every one is likely to occur.
    let encoded =
        match is_integer.then(|| bounds(values)).flatten().map(|(low, high)| (low, high, high.into() - low.into())) {
            Some((low, high, span)) if span < (values.len() as u64 / 64).min(1 << 16) => {
                let range = (low.into()..=high.into()).map(word);
                Some((range.collect(), values.iter().map(|&value| (value.into() - low.into()) as u16).collect()))
            }
            Some((low, high, span)) if span < (values.len() as u64 / 8).min(1 << 24) && span >= 1 << 16 => {
                return Some(encode_in_wide_range(values, low.into()..=high.into(), page));
            }
            Some((low, high, span)) if span < 4 * values.len() as u64 => {
                // Only the items of lists are so many that a dictionary of more than 16 bits pays.
                if limit.min(span as usize) > usize::from(u16::MAX)
                    && let Some((entries, indices)) = wide_dictionary_in_range(values, low, high, limit)
                {
                    push_wide_indices(&indices, 0, entries.len(), page);
                    return Some((entries.len(), entries.to_byte_slice().to_vec()));
                }
                dictionary_in_range(values, low, high, limit)
                    .map(|(entries, indices)| (entries.into_iter().map(word).collect(), indices))
            }
            // A bit for each id of the range shows sooner than hashing does that they are too many.
            Some((low, high, span)) if span < 64 * values.len() as u64 => {
                if let Some((entries, indices)) = wide_dictionary_in_range(values, low, high, limit) {
                    push_wide_indices(&indices, 0, entries.len(), page);
                    return Some((entries.len(), entries.to_byte_slice().to_vec()));
                }
                None
            }
            _ => dictionary(values, limit),
        };
    if values.is_empty() {
        return None;
    }
    let Some((entries, indices)) = encoded else {
        page.extend_from_slice(values.to_byte_slice());
        return None;
    };
    let width = entries.len().next_power_of_two().ilog2().max(1);
    page.reserve(indices.len() * width as usize / 8 + indices.len() / RUN + 64);
    page.push(width as u8);
    for run in indices.chunks(RUN) {
        page.push((run.len().div_ceil(8) as u8) << 1 | 1);
        pack_bits(run, width, page);
    }
    Some((entries.len(), entries.to_byte_slice().to_vec()))
}

/// For the many items of lists, whose ids may need more than 16 bits. The dictionary is the whole range.
fn encode_in_wide_range<W: ArrowNativeType + Into<u64>>(
    values: &[W],
    range: RangeInclusive<u64>,
    page: &mut Vec<u8>,
) -> (usize, Vec<u8>) {
    let low = *range.start();
    let entries: Vec<W> = range.map(|value| W::usize_as(value as usize)).collect();
    push_wide_indices(values, low, entries.len(), page);
    (entries.len(), entries.to_byte_slice().to_vec())
}

/// Each value less `low` is an index into a dictionary of so many entries.
fn push_wide_indices<W: Copy + Into<u64>>(values: &[W], low: u64, entries: usize, page: &mut Vec<u8>) {
    let width = entries.next_power_of_two().ilog2().max(1);
    page.reserve(values.len() * width as usize / 8 + values.len() / RUN + 64);
    page.push(width as u8);
    for run in values.chunks(RUN) {
        page.push((run.len().div_ceil(8) as u8) << 1 | 1);
        pack_wide_bits(run, low, width, page);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::Int64Array;
    use arrow_schema::Schema;
    use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

    use super::super::Format;
    use super::*;

    #[test]
    fn the_parquet_crate_reads_back_every_shape() {
        let shapes: [fn(i64) -> Option<i64>; 7] = [
            |_| None,
            |_| Some(-7),
            |row| Some(row % 3 - 1),
            |row| Some(1000 + row * 31 % 100),
            |row| (row % 5 > 0).then_some(row % 300 * 1_000_003),
            |row| Some(row * 7919 - 5000),
            |row| (row % 64 == 63).then_some(row),
        ];
        let times = DataType::Timestamp(arrow_schema::TimeUnit::Microsecond, None);
        let types = [times, DataType::Int32, DataType::Int64, DataType::Float32, DataType::Float64];
        for (rows, (_, compression)) in
            [1, 7, 8, 504, 505, 3000].into_iter().zip(Compression::NAMES.into_iter().cycle())
        {
            for (shape, data_type) in
                shapes.iter().flat_map(|shape| types.iter().map(move |data_type| (shape, data_type)))
            {
                let array = arrow_cast::cast(&(0..rows + 3).map(shape).collect::<Int64Array>(), data_type)
                    .unwrap()
                    .slice(3, rows as usize);
                let schema = Arc::new(Schema::new(vec![Field::new("x", data_type.clone(), true)]));
                let file = Format { schema, compression, repeats: true, statistics: false }
                    .file_of(vec![array.clone()])
                    .unwrap();
                let batch =
                    ParquetRecordBatchReader::try_new(Bytes::from(file), 5000).unwrap().next().unwrap().unwrap();
                assert_eq!(batch.column(0), &array);
            }
        }
    }
}
