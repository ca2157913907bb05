//! Encodes columns of lists of numbers, a whole column at a time.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray};
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use super::Compression;
use super::numbers::{self, Leaf};
use super::pages::push_packed_levels;

/// Parquet's definition levels of a list and an item that may both be null. An item with a value has 3.
const NULL_LIST: u8 = 0;
const EMPTY_LIST: u8 = 1;
const NULL_ITEM: u8 = 2;

pub(super) fn suits(field: &Field, array: &ArrayRef) -> bool {
    let (DataType::List(item), Some(lists)) = (field.data_type(), array.as_list_opt::<i32>()) else { return false };
    // Arrow lets a null list cover some values, which would have to be taken out.
    let hides_values = || (0..lists.len()).any(|row| lists.is_null(row) && lists.value_length(row) > 0);
    field.is_nullable() && numbers::suits(item) && (lists.null_count() == 0 || !hides_values())
}

pub(super) fn encode(
    array: &ArrayRef,
    column: ColumnDescPtr,
    compression: Compression,
) -> Result<(Bytes, ColumnCloseResult)> {
    let lists = array.as_list::<i32>();
    let offsets = lists.value_offsets();
    let items = lists.values().slice(offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize);
    let (levels, entries) = levels_of(lists);
    numbers::write(Leaf { levels, entries, rows: lists.len(), values: &items }, column, compression)
}

/// The repetition levels and then the definition levels, and how many there are of each. A list with no item has one.
fn levels_of(lists: &ListArray) -> (Vec<u8>, usize) {
    let entries: usize = lists.offsets().lengths().map(|length| length.max(1)).sum();
    // Nearly every entry goes on with its list and has a value, so only the others are touched.
    let mut repeats = vec![0xff; entries.div_ceil(8)];
    let mut defined = vec![0xff; 2 * entries.div_ceil(8)];
    let mut define = |entry: usize, level: u8| defined[entry / 4] ^= (3 ^ level) << (2 * (entry % 4));
    let item_nulls = lists.values().nulls().filter(|nulls| nulls.null_count() > 0);
    let mut entry = 0;
    for (row, ends) in lists.value_offsets().windows(2).enumerate() {
        let items = ends[0] as usize..ends[1] as usize;
        repeats[entry / 8] ^= 1 << (entry % 8);
        if items.is_empty() {
            define(entry, if lists.is_null(row) { NULL_LIST } else { EMPTY_LIST });
        } else if let Some(nulls) = item_nulls {
            (entry..)
                .zip(items.clone())
                .filter(|(_, item)| nulls.is_null(*item))
                .for_each(|(own, _)| define(own, NULL_ITEM));
        }
        entry += items.len().max(1);
    }
    let mut levels = Vec::new();
    push_packed_levels(&mut levels, &repeats, 1);
    push_packed_levels(&mut levels, &defined, 2);
    (levels, entries)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::types::Int64Type;
    use arrow_schema::Schema;
    use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

    use super::super::Format;
    use super::*;
    use crate::model::schema::item_field;

    #[test]
    fn the_parquet_crate_reads_back_every_shape() {
        type Shape = fn(i64) -> Option<Vec<Option<i64>>>;
        let shapes: [Shape; 7] = [
            |_| None,
            |_| Some(vec![]),
            |_| Some(vec![None]),
            |row| (row % 7 > 0).then(|| (0..row % 5).map(|item| (item != 2).then_some(row - item - 9)).collect()),
            |row| Some((0..row % 20).map(|item| Some((row * 31 + item) % 50)).collect()),
            // With many rows, these need a dictionary of more than 16 bits.
            |row| Some((0..200).map(|item| Some((row * 7919 + item * 104_729) % 70_001)).collect()),
            // These leave most of their range unused.
            |row| Some((0..200).map(|item| Some((row * 7919 + item * 104_729) % 70_001 * 9)).collect()),
        ];
        for (shape, rows) in shapes.iter().flat_map(|shape| [1, 8, 505, 3000].map(|rows| (shape, rows))) {
            let lists = ListArray::from_iter_primitive::<Int64Type, _, _>((0..rows + 3).map(shape));
            for item in [DataType::Int32, DataType::Int64, DataType::Float32, DataType::Float64] {
                let field = Field::new("x", DataType::List(item_field(item)), true);
                let array = arrow_cast::cast(&lists, field.data_type()).unwrap().slice(3, rows as usize);
                assert!(suits(&field, &array));
                let format = Format {
                    schema: Arc::new(Schema::new([Arc::new(field)])),
                    compression: Compression::Snappy,
                    repeats: true,
                    statistics: false,
                };
                let file = Bytes::from(format.file_of(vec![array.clone()]).unwrap());
                let batch = ParquetRecordBatchReader::try_new(file, 5000).unwrap().next().unwrap().unwrap();
                assert!(batch.column(0) == &array, "{rows} rows of {}", array.data_type());
            }
        }
    }
}
