//! How a split's new rows are ordered, and how many shards they get.

use std::fmt;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Schema};
use serde::{Deserialize, Serialize};

use crate::model::lists::elements;
use crate::model::schema::{item_type, least_bytes};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Sharding {
    /// `None` keeps the input's order.
    pub seed: Option<u64>,
    pub count: ShardCount,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum ShardCount {
    Automatic,
    Exactly(u64),
    BytesEach(u64),
}

impl Sharding {
    /// Two splits of equal length are not shuffled alike.
    pub fn seed_for(&self, split: &str) -> Option<u64> {
        self.seed.map(|seed| xxhash_rust::xxh3::xxh3_64_with_seed(split.as_bytes(), seed))
    }

    pub fn shards(&self, rows: u64, bytes: u64) -> u64 {
        match self.count {
            ShardCount::Automatic => tfds_shard_count(rows, bytes),
            ShardCount::Exactly(shards) => shards,
            ShardCount::BytesEach(each) => bytes.div_ceil(each),
        }
    }
}

/// Part of a stored signature.
impl fmt::Display for Sharding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.seed.iter().try_for_each(|seed| write!(formatter, "seed {seed} "))?;
        match self.count {
            ShardCount::Automatic => Ok(()),
            ShardCount::Exactly(shards) => write!(formatter, "shards {shards}"),
            ShardCount::BytesEach(bytes) => write!(formatter, "bytes {bytes}"),
        }
    }
}

/// A power of two that gives shards of 64 MiB to 1 GiB, or past 1,024 shards a multiple of that.
fn tfds_shard_count(rows: u64, bytes: u64) -> u64 {
    let total = bytes + 16 * rows;
    let fewest = total >> 30;
    let most = total >> 26;
    if fewest > 1024 {
        return fewest.next_multiple_of(1024);
    }
    (1..=10).rev().map(|power| 1 << power).find(|count| (fewest..=most.min(rows)).contains(count)).unwrap_or(1)
}

pub(crate) fn fixed_width(data_type: &DataType) -> Option<u64> {
    match data_type {
        DataType::Null => Some(0),
        DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(width) => Some(*width as u64),
        _ => data_type.primitive_width().map(|width| width as u64),
    }
}

/// What a row takes in memory even if it is all nulls.
pub(crate) fn least_row_bytes(schema: &Schema) -> u64 {
    schema.fields().iter().map(|field| least_bytes(field.data_type())).sum()
}

/// The bytes that a column's values take with no compression, when written as `data_type`. It adds up over batches,
/// however the rows are cut.
pub(crate) fn plain_size(array: &ArrayRef, data_type: &DataType) -> u64 {
    let present = (array.len() - array.logical_null_count()) as u64;
    if let Some(width) = fixed_width(data_type) {
        return present * width;
    }
    if let Some(item) = item_type(data_type) {
        return 4 * present + elements(array).map_or(0, |(values, _)| plain_size(&values, item));
    }
    let of_fields = |fields: &[ArrayRef]| fields.iter().map(|field| plain_size(field, field.data_type())).sum::<u64>();
    let lengths: usize = match data_type {
        DataType::Utf8 => array.as_string::<i32>().iter().flatten().map(str::len).sum(),
        DataType::LargeUtf8 => array.as_string::<i64>().iter().flatten().map(str::len).sum(),
        DataType::Binary => array.as_binary::<i32>().iter().flatten().map(<[u8]>::len).sum(),
        DataType::LargeBinary => array.as_binary::<i64>().iter().flatten().map(<[u8]>::len).sum(),
        DataType::Struct(_) => return of_fields(array.as_struct().columns()),
        DataType::Map(..) => array.as_map().iter().flatten().map(|entries| of_fields(entries.columns()) as usize).sum(),
        _ => 0,
    };
    4 * present + lengths as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_count_follows_tfds() {
        let count = |mebibytes: u64| tfds_shard_count(1 << 16, (mebibytes - 1) << 20);
        assert_eq!([1, 127, 128, 255, 256, 100_000, 1_100_000].map(count), [1, 1, 2, 2, 4, 1024, 2048]);
        assert_eq!(tfds_shard_count(3, 1 << 30), 2);
    }
}
