//! The least and the greatest number of a column in a row group, by which readers skip row groups.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use parquet::file::statistics::{Statistics, ValueStatistics};

/// For a type that `numbers::suits`.
pub(super) fn of(array: &ArrayRef) -> Statistics {
    match array.data_type() {
        DataType::Int32 => Statistics::Int32(summary(array, i32::cmp)),
        DataType::Float32 => Statistics::Float(summary(array, f32::total_cmp)),
        DataType::Float64 => Statistics::Double(summary(array, f64::total_cmp)),
        _ => Statistics::Int64(summary(array, i64::cmp)),
    }
}

/// Readers disagree on where NaN lies among numbers, so a column that has one gets no bounds.
fn summary<T: ArrowNativeType>(array: &ArrayRef, order: impl Fn(&T, &T) -> std::cmp::Ordering) -> ValueStatistics<T> {
    let data = array.to_data();
    let values = &data.buffer::<T>(0)[..data.len()];
    let mut bounds: Option<(T, T)> = None;
    let mut nans = 0;
    for (_, &value) in values.iter().enumerate().filter(|(row, _)| data.is_valid(*row)) {
        nans += u64::from(value.partial_cmp(&value).is_none());
        let (low, high) = bounds.unwrap_or((value, value));
        bounds = Some((std::cmp::min_by(low, value, &order), std::cmp::max_by(high, value, &order)));
    }
    let (low, high) = bounds.filter(|_| nans == 0).unzip();
    ValueStatistics::new(low, high, None, Some(data.null_count() as u64), false)
        .with_nan_count(array.data_type().is_floating().then_some(nans))
}
