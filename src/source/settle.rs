//! Fixes the dataset's columns, and checks each file against them.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::{ParquetFile, Wanted};
use crate::model::conform::same_family;
use crate::model::error::{Error, Result};
use crate::model::schema::{element_type, item_type, plain_field, with_element_type};
use crate::model::text::{quoted_list, suggestion};

/// The dataset's columns: those already fixed, or else the first file's, and any other that the pipeline names.
///
/// A column takes its type from the first file that has a value in it, widened to suit the other files that fix it.
pub(crate) fn settle_schema(fixed: Option<&Schema>, files: &[&ParquetFile], mentioned: &BTreeSet<String>) -> SchemaRef {
    let first = files.iter().find(|file| file.rows() > 0).or(files.first()).map(|file| file.schema().as_ref());
    let mut names: Vec<&String> =
        fixed.or(first).iter().flat_map(|schema| schema.fields()).map(|field| field.name()).collect();
    for name in files.iter().flat_map(|file| file.schema().fields()).map(|field| field.name()) {
        if mentioned.contains(name) && !names.contains(&name) {
            names.push(name);
        }
    }
    let settle = |name: &String| match fixed.and_then(|schema| schema.field_with_name(name).ok()) {
        Some(field) if !element_type(field.data_type()).is_null() => field.clone(),
        field => Field::new(
            name,
            type_in(files, name).or(field.map(|field| field.data_type().clone())).unwrap_or(DataType::Null),
            true,
        ),
    };
    Arc::new(Schema::new(names.into_iter().map(settle).collect::<Vec<_>>()))
}

fn type_in(files: &[&ParquetFile], name: &str) -> Option<DataType> {
    let mut types: Vec<(bool, DataType)> = Vec::new();
    for file in files {
        if let Ok(index) = file.schema().index_of(name) {
            let data_type = plain_field(file.schema().field(index)).data_type().clone();
            types.push((file.is_all_null(index) || element_type(&data_type).is_null(), data_type));
        }
    }
    let any_value = types.iter().any(|(empty, _)| !empty);
    types.retain(|(empty, _)| !(any_value && *empty));
    types.into_iter().map(|(_, data_type)| data_type).reduce(|a, b| wider(&a, &b))
}

fn wider(a: &DataType, b: &DataType) -> DataType {
    match (a, b) {
        (DataType::Null, _) => b.clone(),
        _ if a == b || !same_family(a, b) => a.clone(),
        (DataType::Timestamp(coarse, zone), DataType::Timestamp(fine, _)) => {
            DataType::Timestamp(*coarse.max(fine), zone.clone())
        }
        _ if item_type(a).is_some() => with_element_type(a, wider(element_type(a), element_type(b))),
        _ if a.is_integer() && b.is_integer() && a.is_signed_integer() != b.is_signed_integer() => DataType::Int64,
        _ if a.is_integer() == b.is_integer()
            && a.is_floating() == b.is_floating()
            && b.primitive_width() > a.primitive_width() =>
        {
            b.clone()
        }
        _ => a.clone(),
    }
}

/// An error if the file lacks a column that a step needs. Otherwise a note about any column that it adds.
pub(crate) fn check_columns<'a>(
    file: &ParquetFile,
    schema: &Schema,
    wanted: impl Iterator<Item = &'a Wanted>,
) -> Result<Option<String>> {
    let own = || file.schema().fields().iter().map(|field| field.name().as_str());
    let known: BTreeSet<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let added: Vec<&str> = own().filter(|name| !known.contains(name)).collect();
    let present: BTreeSet<&str> = own().collect();
    for name in wanted.filter(|wanted| wanted.required && file.rows() > 0).map(|wanted| wanted.field.name()) {
        if !present.contains(name.as_str()) {
            let hint =
                Some(suggestion(name, added.iter().copied())).filter(|hint| hint.ends_with('?')).unwrap_or_default();
            let problem =
                format!("it has no column `{name}`, which a step needs; add the column, or move the file away{hint}");
            return Err(Error::input(problem).within(file.path().display()));
        }
    }
    Ok((!added.is_empty()).then(|| quoted_list(&added)))
}
