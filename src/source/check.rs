//! Checks a file against the dataset's columns.

use std::collections::HashMap;

use arrow_schema::{DataType, Schema};
use shardmill_base::error::Result;
use shardmill_base::wording::{nearest, quoted_list};

use super::{InputFile, Wanted, is_pandas_index};
use crate::model::schema::item_type;

/// An error if the file lacks a column that a step needs, or cannot give one that is wanted. Otherwise a list of the
/// columns, and of the keys within wanted ones, that the dataset does not have.
pub(crate) fn check_columns<'a>(
    file: &InputFile,
    schema: &Schema,
    wanted: impl Iterator<Item = &'a Wanted>,
) -> Result<Option<String>> {
    let own: Vec<&str> = file.schema().fields().iter().map(|field| field.name().as_str()).collect();
    let known: HashMap<&str, _> = schema.fields().iter().map(|field| (field.name().as_str(), field)).collect();
    let new: Vec<&str> =
        own.iter().copied().filter(|name| !known.contains_key(name) && !is_pandas_index(name)).collect();
    let mut added: Vec<String> = new.iter().map(|&name| name.to_owned()).collect();
    let read_as = if file.facts().is_text() { format!(" (it was read as {})", file.describe()) } else { String::new() };
    let has_rows = file.rows() > 0;
    let has_own = |name: &&str| known.contains_key(name);
    let shares_a_column = own[..file.own_columns()].iter().any(has_own);
    for wanted in wanted {
        let name = wanted.field.name();
        if let Some(index) = file.column_index(name) {
            file.check_readable(name)?;
            new_keys(name, file.schema().field(index).data_type(), wanted.field.data_type(), &mut added);
        } else if wanted.required && has_rows {
            let misspelt = nearest(name, &new);
            // Writers of JSON leave nulls out. A new key of nearly the same name is more likely the column, misspelt.
            if file.facts().omits_nulls() && shares_a_column && misspelt.is_none() {
                continue;
            }
            let hint = misspelt.map(|own| format!("; did you mean `{own}`?"));
            return Err(file
                .found
                .bad(format!("it has no column `{name}`, which a step needs{read_as}"))
                .with_column(name)
                .with_remedy(format!(
                    "add the column, name it in the input's `optional_columns`, or move the file away{}",
                    hint.unwrap_or_default()
                )));
        }
    }
    let names_columns = has_rows || (file.facts().is_text() && !file.facts().omits_nulls());
    if names_columns && file.own_columns() > 0 && !shares_a_column {
        return Err(file
            .found
            .bad(format!("it has none of the dataset's columns{read_as}"))
            .with_remedy("move it out of the input, or name the files with a glob"));
    }
    Ok((!added.is_empty()).then(|| quoted_list(&added)))
}

/// Adds the paths of the keys that the file's type has and the dataset's has not.
fn new_keys(path: &str, own: &DataType, fixed: &DataType, paths: &mut Vec<String>) {
    if let Some((own, fixed)) = item_type(own).zip(item_type(fixed)) {
        return new_keys(path, own, fixed, paths);
    }
    let (DataType::Struct(own), DataType::Struct(fixed)) = (own, fixed) else { return };
    let fixed: HashMap<&String, &DataType> = fixed.iter().map(|part| (part.name(), part.data_type())).collect();
    for part in own.iter().filter(|part| !part.data_type().is_null()) {
        let path = format!("{path}.{}", part.name());
        match fixed.get(part.name()) {
            Some(fixed) => new_keys(&path, part.data_type(), fixed, paths),
            None => paths.push(path),
        }
    }
}
