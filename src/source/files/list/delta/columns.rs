//! A Delta table's columns as Arrow fields, and the names or ids that they have in its files.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use delta_kernel::Snapshot;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::schema::{self as delta, StructField};
use delta_kernel::table_features::ColumnMappingMode;
use shardmill_base::error::{Error, Result};
use shardmill_base::signature::signature;

use crate::model::schema::item_field;
use crate::model::type_name::type_name;
use crate::source::files::table_file::{StoredAs, TableColumns};

/// Also the columns that it is partitioned by, each with the name that its values have in the log.
pub(super) fn of(snapshot: &Snapshot) -> Result<(TableColumns, Vec<(String, String)>)> {
    let configuration = snapshot.table_configuration();
    let mode = configuration.column_mapping_mode();
    let mut fields = Vec::new();
    let mut stored = Vec::new();
    let mut problems = BTreeMap::new();
    let mut signatures = Vec::<String>::new();
    for column in snapshot.schema().fields() {
        let name = column.name();
        let (field, own) = field_of(column, mode).unwrap_or_else(|kind| {
            problems.insert(
                name.clone(),
                format!("column `{name}` has Delta's type `{kind}`, which is not supported; cast it"),
            );
            (Field::new(name, DataType::Null, true), StoredAs::default())
        });
        let before = signatures.last().cloned().unwrap_or_default();
        signatures.push(signature([before, name.clone(), type_name(field.data_type()), spelled(&own)]));
        fields.push(field);
        stored.push(own);
    }
    let partition_column = |name: &String| {
        let place = fields.iter().position(|field| field.name() == name);
        let unknown =
            || Error::input(format!("this Delta table is partitioned by `{name}`, which is none of its columns"));
        place.map(|place| (name.clone(), stored[place].name.clone())).ok_or_else(unknown)
    };
    let partitioned_by =
        configuration.logical_partition_columns().iter().map(partition_column).collect::<Result<_>>()?;
    Ok((TableColumns { schema: Arc::new(Schema::new(fields)), stored, problems, signatures }, partitioned_by))
}

fn spelled(stored: &StoredAs) -> String {
    let id = stored.id.map(|id| id.to_string()).unwrap_or_default();
    signature([stored.name.clone(), id].into_iter().chain(stored.parts.iter().map(spelled)))
}

/// The error is the name of a type that cannot be read.
fn field_of(field: &StructField, mode: ColumnMappingMode) -> Result<(Field, StoredAs), String> {
    let (data_type, parts) = type_of(field.data_type(), mode)?;
    let id = field.column_mapping_id().filter(|_| mode == ColumnMappingMode::Id);
    let stored = StoredAs { name: field.physical_name(mode).to_owned(), id, parts };
    Ok((Field::new(field.name(), data_type, true), stored))
}

fn type_of(data_type: &delta::DataType, mode: ColumnMappingMode) -> Result<(DataType, Vec<StoredAs>), String> {
    let unnamed = |parts| StoredAs { parts, ..StoredAs::default() };
    match data_type {
        delta::DataType::Struct(fields) => {
            let fields = fields.fields().map(|field| field_of(field, mode)).collect::<Result<Vec<_>, _>>()?;
            let (fields, parts): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
            Ok((DataType::Struct(fields.into()), parts))
        }
        delta::DataType::Array(list) => {
            let (item, parts) = type_of(list.element_type(), mode)?;
            Ok((DataType::List(item_field(item)), vec![unnamed(parts)]))
        }
        delta::DataType::Map(map) => {
            let (key, key_parts) = type_of(map.key_type(), mode)?;
            let (value, value_parts) = type_of(map.value_type(), mode)?;
            let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
            let entries = Arc::new(Field::new("key_value", DataType::Struct(pair.into()), false));
            Ok((DataType::Map(entries, false), vec![unnamed(key_parts), unnamed(value_parts)]))
        }
        delta::DataType::Variant(_) => Err("variant".to_owned()),
        plain => Ok((plain.try_into_arrow().map_err(|_| plain.to_string())?, Vec::new())),
    }
}
