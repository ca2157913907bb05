//! The boundaries of `bucketize: {quantiles: N}`, from a histogram that files are added to and subtracted from.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use arrow_array::{ArrayRef, Int32Array, NullArray};
use arrow_schema::DataType;
use shardmill_base::error::Result;
use shardmill_kernels::groups::Shape;

use crate::model::lists::map_elements;
use crate::model::schema::with_element_type;
use crate::steps::arrays::numbers::{cast, nan_as_null};
use crate::steps::program::groups::{GroupPlan, Summaries};
use crate::steps::{Builder, Column, KeyShape, Role};

const STEP: &str = "bucketize";

/// A bin is a float with so many bits after its first, so that there are 4,096 from each power of two to the next.
const BITS: u32 = 12;

/// The ids of `count` buckets that hold about as many fitted values each.
pub(super) fn buckets(builder: &mut Builder, column: &Column, count: u32) -> Column {
    let table = builder.program().tables.len();
    let measured = builder.add_measure(column, STEP, BTreeMap::new(), Some(table));
    let made = column.remade(STEP, "bins", with_element_type(&column.data_type, DataType::Float64), Role::Unknown);
    let bins = builder.add_fitted_map(measured.ready, &[column], made, move |inputs, known| {
        // Bins are finest near their origin. Years and latitudes lie close together, and would share a few bins around zero.
        let origins = known.statistics[measured.statistic].map_or([0.0; 3], |fitted| [0.0, fitted.min, fitted.max]);
        let finest = |value: f64| {
            origins.iter().map(|&origin| bin_of(value, origin)).filter(|&edge| edge <= value).reduce(f64::max)
        };
        map_elements(&inputs[0], |values| {
            let floats = as_floats(values)?;
            Ok(Arc::new(
                floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| finest(value).unwrap_or(value)),
            ))
        })
    });
    // All rows are one group, whose key is null.
    let made = column.remade(STEP, format!("key {count}"), DataType::Null, Role::Unknown);
    let key = builder.add_map(&[column], made, |inputs| Ok(Arc::new(NullArray::new(inputs[0].len()))));
    let mut shape = Shape::default();
    shape.integers = vec![false];
    shape.median = true;
    shape.boundaries = count as usize - 1;
    let plan = GroupPlan::new(STEP, &column.name, KeyShape(Vec::new()), shape.clone());
    let summaries = builder.add_groups(&[&key, &bins], plan);
    let made = column.remade(STEP, "quantiles", with_element_type(&column.data_type, DataType::Int32), Role::Unknown);
    builder.add_map(&[column, &summaries], made, move |inputs| {
        let boundaries = Summaries::of(&inputs[1], &shape).iter().next().and_then(|all| all.boundaries(0));
        map_elements(&inputs[0], |values| {
            let Some(boundaries) = &boundaries else { return Ok(Arc::new(Int32Array::new_null(values.len()))) };
            let bucket = |value: f64| boundaries.partition_point(|&boundary| boundary <= value) as i32;
            Ok(Arc::new(as_floats(values)?.as_primitive::<Float64Type>().unary::<_, Int32Type>(bucket)))
        })
    })
}

fn as_floats(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(nan_as_null(&cast(values, &DataType::Float64)?))
}

/// The lower edge of a value's bin.
fn bin_of(value: f64, origin: f64) -> f64 {
    let dropped = (1u64 << (f64::MANTISSA_DIGITS - 1 - BITS)) - 1;
    let offset = value - origin;
    if !offset.is_finite() {
        return value;
    }
    let bits = if offset < 0.0 { offset.to_bits() + dropped } else { offset.to_bits() };
    (origin + f64::from_bits(bits & !dropped)).max(f64::MIN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bin_starts_at_or_just_below_its_values() {
        for value in [0.0, 0.1, -0.1, 7.0, -7.0, 8191.0, 1e300, -1e-300, f64::MAX, f64::MIN] {
            let edge = bin_of(value, 0.0);
            assert!(edge <= value && value - edge <= value.abs() / 4096.0, "{value} is in the bin of {edge}");
        }
        assert_eq!(bin_of(8191.0, 0.0), 8191.0);
        assert_eq!(bin_of(1_700_000_123.0, 1_700_000_000.0), 1_700_000_123.0);
    }
}
