//! Gives a column of a file the names and the types that its table has today, down to the fields of its structs.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, Field, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::source::files::table_file::StoredAs;

/// Which of a file's fields it is, if the file has it. Delta's names do not depend on their case.
pub(super) fn place_among(fields: &Fields, stored: &StoredAs) -> Option<usize> {
    let id_of = |field: &Field| field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse::<i64>().ok();
    if stored.id.is_some() && fields.iter().any(|field| id_of(field).is_some()) {
        return fields.iter().position(|field| id_of(field) == stored.id);
    }
    let exact = fields.iter().position(|field| *field.name() == stored.name);
    exact.or_else(|| fields.iter().position(|field| field.name().to_lowercase() == stored.name.to_lowercase()))
}

pub(super) fn reshape(array: &ArrayRef, to: &DataType, stored: &StoredAs) -> Result<ArrayRef, ArrowError> {
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    Ok(match (to, array.data_type()) {
        (DataType::Struct(fields), DataType::Struct(own)) => {
            let array = array.as_struct();
            let column = |(field, part): (&Arc<Field>, &StoredAs)| match place_among(own, part) {
                Some(place) => reshape(array.column(place), field.data_type(), part),
                None => Ok(new_null_array(field.data_type(), array.len())),
            };
            let columns = fields.iter().zip(&stored.parts).map(column).collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, array.nulls().cloned(), array.len())?)
        }
        (DataType::List(item), DataType::List(own) | DataType::LargeList(own) | DataType::FixedSizeList(own, _)) => {
            let lists = cast_with_options(array, &DataType::List(own.clone()), &exact)?;
            let lists = lists.as_list::<i32>();
            let items = reshape(lists.values(), item.data_type(), &stored.parts[0])?;
            Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, lists.nulls().cloned())?)
        }
        (DataType::Map(entries, _), DataType::Map(..)) => {
            let DataType::Struct(pair) = entries.data_type() else { return cast_with_options(array, to, &exact) };
            let maps = array.as_map();
            let keys = reshape(maps.keys(), pair[0].data_type(), &stored.parts[0])?;
            let values = reshape(maps.values(), pair[1].data_type(), &stored.parts[1])?;
            let pairs = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
            Arc::new(MapArray::try_new(entries.clone(), maps.offsets().clone(), pairs, maps.nulls().cloned(), false)?)
        }
        _ => cast_with_options(array, to, &exact)?,
    })
}
