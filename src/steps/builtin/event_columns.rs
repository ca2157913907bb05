//! The key and the time of events, as `history` and `sequence` take them.

use std::sync::Arc;

use arrow_array::LargeBinaryArray;
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use shardmill_base::config::Node;
use shardmill_base::error::Result;

use crate::steps::arrays::numbers::nan_as_null;
use crate::steps::column::joined_names;
use crate::steps::settings::clock::Clock;
use crate::steps::{Builder, Column, KeyShape, Made, Role};

/// One column for a key. It is null where any of its parts is.
pub(super) fn key_column(builder: &mut Builder, step: &'static str, parts: &[Column], at: &Node) -> Result<Column> {
    let shape = KeyShape::of(parts, at, step)?;
    if let [only] = parts {
        return Ok(only.clone());
    }
    let made = Made::new(step, "key", &joined_names(parts, "_"), DataType::LargeBinary, Role::Unknown);
    Ok(builder.add_map(&Vec::from_iter(parts), made, move |parts| {
        let (offsets, bytes, _) = shape.keys_of(parts)?.iter().collect::<LargeBinaryArray>().into_parts();
        let nulls = parts.iter().map(|part| nan_as_null(part).logical_nulls());
        let nulls = nulls.fold(None, |all, own| NullBuffer::union(all.as_ref(), own.as_ref()));
        Ok(Arc::new(LargeBinaryArray::new(offsets, bytes, nulls)))
    }))
}

/// `own` is the column's clock.
pub(super) fn time_column(
    builder: &mut Builder,
    step: &'static str,
    time: &Column,
    own: Clock,
    common: Clock,
) -> Column {
    let made = time.remade(step, "time", DataType::Int64, Role::Unknown);
    builder.add_map(&[time], made, move |inputs| own.read(&inputs[0], common))
}
