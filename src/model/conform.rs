//! Converts a file's column to the dataset's type for it, where nothing is lost.

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field};

use crate::model::error::{Error, Result};
use crate::model::lists::elements;
use crate::model::schema::{item_type, plain_field, type_name};

pub(crate) fn conform(array: ArrayRef, field: &Field) -> Result<ArrayRef> {
    let (own, wanted) = (array.data_type(), field.data_type());
    if own == wanted {
        return Ok(array);
    }
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(wanted, array.len()));
    }
    let cast = |array: &ArrayRef, to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
    };
    let plain = plain_field(&Field::new("", own.clone(), true));
    let converted = cast(&array, plain.data_type()).ok().and_then(|plain| {
        let has_no_element = || elements(&plain).is_ok_and(|(values, _)| values.logical_null_count() == values.len());
        if plain.data_type() == wanted || (item_type(own).and(item_type(wanted)).is_some() && has_no_element()) {
            return cast(&plain, wanted).ok();
        }
        let converted = cast(&plain, wanted).ok().filter(|_| same_family(plain.data_type(), wanted))?;
        let comes_back = || cast(&converted, plain.data_type()).is_ok_and(|back| back.to_data() == plain.to_data());
        (is_exact(plain.data_type(), wanted) || comes_back()).then_some(converted)
    });
    converted.ok_or_else(|| {
        Error::input(format!(
            "column `{}` is {} here, but {} in the dataset, and cannot be converted without loss; write the file with that type",
            field.name(),
            type_name(own),
            type_name(wanted)
        ))
    })
}

/// Whether the two types hold the same kind of thing, so that only a value can stand in the way.
pub(crate) fn same_family(a: &DataType, b: &DataType) -> bool {
    use DataType::*;
    match (a, b) {
        (Null, _) => true,
        (Timestamp(_, a), Timestamp(_, b)) => a.is_some() == b.is_some(),
        (Date32 | Date64, Date32 | Date64)
        | (Time32(_) | Time64(_), Time32(_) | Time64(_))
        | (Duration(_), Duration(_)) => true,
        (Struct(a), Struct(b)) => {
            a.len() == b.len()
                && a.iter().all(|a| b.find(a.name()).is_some_and(|(_, b)| same_family(a.data_type(), b.data_type())))
        }
        (Map(a, _), Map(b, _)) => match (a.data_type(), b.data_type()) {
            (Struct(a), Struct(b)) => a.iter().zip(b).all(|(a, b)| same_family(a.data_type(), b.data_type())),
            _ => false,
        },
        _ => match (item_type(a), item_type(b)) {
            (Some(a), Some(b)) => same_family(a, b),
            _ => a == b || (a.is_numeric() && b.is_numeric()) || (is_bytes(a) && is_bytes(b)),
        },
    }
}

fn is_bytes(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Utf8 | LargeUtf8 | Binary | LargeBinary | FixedSizeBinary(_))
}

/// Whether a cast either fails or keeps every value.
fn is_exact(from: &DataType, to: &DataType) -> bool {
    let wider_float = from.is_floating() && to.is_floating() && from.primitive_width() <= to.primitive_width();
    wider_float || (from.is_integer() && to.is_integer()) || (is_bytes(from) && is_bytes(to))
}
