//! Copies stretches of a column, such as the items of some lists.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, UInt32Array, make_array};
use arrow_buffer::MutableBuffer;
use arrow_schema::ArrowError;

/// The values in these ranges, one after the other.
pub(crate) fn copy_ranges(values: &ArrayRef, ranges: &[Range<usize>]) -> Result<ArrayRef, ArrowError> {
    let count = ranges.iter().map(Range::len).sum();
    let Some(width) = values.data_type().primitive_width().filter(|_| values.null_count() == 0) else {
        let rows = UInt32Array::from_iter_values(ranges.iter().flat_map(|range| range.start as u32..range.end as u32));
        return arrow_select::take::take(values, &rows, None);
    };
    let data = values.to_data();
    let bytes = &data.buffers()[0][data.offset() * width..];
    let mut copied = MutableBuffer::with_capacity(count * width);
    ranges.iter().for_each(|range| copied.extend_from_slice(&bytes[range.start * width..range.end * width]));
    data.into_builder().len(count).offset(0).nulls(None).buffers(vec![copied.into()]).build().map(make_array)
}
