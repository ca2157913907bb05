//! Fixes the dataset's columns, and checks each file against them.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};

use super::{InputFile, Wanted};
use crate::model::error::Result;
use crate::model::schema::{element_type, plain_field};
use crate::model::text::{quoted_list, suggestion};
use crate::model::widen::{has_unknown_part, wider, with_parts_known};

/// pandas writes an index that has no name as a column, which nobody thinks of as one.
pub(crate) fn is_pandas_index(name: &str) -> bool {
    name.starts_with("__index_level_")
}

/// The dataset's columns: those already fixed, or else the first file's, and any other that is `mentioned`.
///
/// A column takes its type from the first file that has a value in it, widened to suit the other files that fix it.
pub(crate) fn settle_schema(fixed: Option<&Schema>, files: &[&InputFile], mentioned: &BTreeSet<String>) -> SchemaRef {
    let with_rows = files.iter().filter(|file| file.rows() > 0).min_by_key(|file| file.found.is_document());
    let first = with_rows.or(files.iter().find(|file| file.own_columns() > 0));
    let fields = fixed.or(first.map(|file| file.schema().as_ref())).into_iter().flat_map(Schema::fields);
    let mut names: Vec<&String> =
        fields.map(|field| field.name()).filter(|name| fixed.is_some() || !is_pandas_index(name)).collect();
    for file in files {
        // A key that the first lines of JSON lack, or a folder that the first file is not in, is a column all the same.
        let is_open = |index: usize| {
            fixed.is_none() && (index >= file.own_columns() || file.as_text().is_some_and(|text| text.is_json()))
        };
        for (index, name) in file.schema().fields().iter().map(|field| field.name()).enumerate() {
            if (is_open(index) || mentioned.contains(name)) && !names.contains(&name) {
                names.push(name);
            }
        }
    }
    let settle = |name: &String| {
        let data_type = match fixed.and_then(|schema| schema.field_with_name(name).ok()).map(Field::data_type) {
            Some(fixed) if !has_unknown_part(fixed) => fixed.clone(),
            Some(fixed) => with_parts_known(fixed, &type_in(files, name)),
            None => type_in(files, name),
        };
        Field::new(name, data_type, true)
    };
    Arc::new(Schema::new(names.into_iter().map(settle).collect::<Vec<_>>()))
}

/// With those of the `columns` as text that only folders give.
pub(crate) fn with_text_folders(schema: &Schema, files: &[&InputFile], columns: &BTreeSet<String>) -> SchemaRef {
    let is_own =
        |name: &str| files.iter().any(|file| file.schema().index_of(name).is_ok_and(|at| at < file.own_columns()));
    let typed = |field: &FieldRef| match columns.contains(field.name()) && !is_own(field.name()) {
        true => Arc::new(Field::new(field.name(), DataType::Utf8, true)),
        false => field.clone(),
    };
    Arc::new(Schema::new(schema.fields().iter().map(typed).collect::<Vec<_>>()))
}

fn type_in(files: &[&InputFile], name: &str) -> DataType {
    // Each with whether it has no value, and whether its type was guessed.
    let mut types: Vec<((bool, bool), DataType)> = Vec::new();
    for file in files {
        if let Ok(index) = file.schema().index_of(name) {
            let data_type = plain_field(file.schema().field(index)).data_type().clone();
            types.push((
                (file.is_all_null(index) || element_type(&data_type).is_null(), file.is_guessed(index)),
                data_type,
            ));
        }
    }
    let any_value = types.iter().any(|((is_empty, _), _)| !is_empty);
    types.retain(|((is_empty, _), _)| !(any_value && *is_empty));
    types.sort_by_key(|(rank, _)| *rank);
    let all_guessed = types.iter().all(|((_, is_guessed), _)| *is_guessed);
    let widen = |a: DataType, b: DataType| wider(&a, &b, all_guessed).unwrap_or(a);
    types.into_iter().map(|(_, data_type)| data_type).fold(DataType::Null, widen)
}

/// An error if the file lacks a column that a step needs. Otherwise a note about any column that it adds.
pub(crate) fn check_columns<'a>(
    file: &InputFile,
    schema: &Schema,
    wanted: impl Iterator<Item = &'a Wanted>,
) -> Result<Option<String>> {
    let own: Vec<&str> = file.schema().fields().iter().map(|field| field.name().as_str()).collect();
    let known: BTreeSet<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let added: Vec<&str> = own.iter().copied().filter(|name| !known.contains(name) && !is_pandas_index(name)).collect();
    let (present, has_rows): (BTreeSet<&str>, _) = (own.iter().copied().collect(), file.rows() > 0);
    let read_as = file.as_text().map(|text| format!(" (it was read as {})", text.describe())).unwrap_or_default();
    if let Some(name) = wanted
        .filter(|wanted| wanted.required && has_rows)
        .map(|wanted| wanted.field.name())
        .find(|name| !present.contains(name.as_str()))
    {
        let hint = Some(suggestion(name, added.iter().copied())).filter(|hint| hint.ends_with('?')).unwrap_or_default();
        return Err(file.found.bad(format!(
            "it has no column `{name}`, which a step needs{read_as}; add the column, or move the file away{hint}"
        )));
    }
    if (has_rows || file.as_text().is_some_and(|text| !text.is_json()))
        && file.own_columns() > 0
        && own[..file.own_columns()].iter().all(|name| !known.contains(name))
    {
        return Err(file.found.bad(format!(
            "it has none of the dataset's columns{read_as}; move it out of the input, or name the files with a glob"
        )));
    }
    Ok((!added.is_empty()).then(|| quoted_list(&added)))
}
