//! Hive folders, such as `day=3/`, as columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray, UInt32Array};
use arrow_schema::{DataType, Field};
use percent_encoding::percent_decode_str;
use shardmill_base::error::{Error, Result};
use shardmill_base::file::FileKey;

use crate::model::lists::arrow_error;
use crate::model::type_name::type_name;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Each column's name and value.
pub(crate) type Partition = Vec<(String, Option<String>)>;

pub(crate) fn parse_folder(folder: &str) -> Option<(String, Option<String>)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8().map_or(text.to_owned(), String::from);
    let (name, value) = folder.split_once('=').filter(|(name, _)| !name.is_empty())?;
    Some((decoded(name), (value != NULL).then(|| decoded(value))))
}

/// What [`parse_folder`] reads back.
#[cfg(feature = "delta")]
pub(crate) fn folder_name(name: &str, value: Option<&str>) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b'%').add(b'/').add(b'=');
    let escaped = |text| percent_encoding::utf8_percent_encode(text, ESCAPED);
    format!("{}={}", escaped(name), escaped(value.unwrap_or(NULL)))
}

/// From the folders within the input, and those that its own path ends with. The innermost of a name counts.
pub(crate) fn partition_of(key: &FileKey) -> Partition {
    let within = key.name.rsplit('/').skip(1).filter_map(parse_folder);
    let mut partition = Partition::new();
    for (name, value) in within.chain(key.root.rsplit('/').skip(1).map_while(parse_folder)) {
        if !partition.iter().any(|(known, _)| *known == name) {
            partition.insert(0, (name, value));
        }
    }
    partition
}

/// Integers if all of the values are, else text.
pub(crate) fn type_of<'a>(values: impl IntoIterator<Item = Option<&'a str>>) -> DataType {
    let own = |value: &str| {
        if value.parse::<i64>().is_ok() && !value.starts_with('+') { DataType::Int64 } else { DataType::Utf8 }
    };
    values
        .into_iter()
        .flatten()
        .map(own)
        .reduce(|a, b| if a == b { a } else { DataType::Utf8 })
        .unwrap_or(DataType::Null)
}

/// The columns to which a file's folders give text.
pub(crate) fn text_columns(key: &FileKey) -> impl Iterator<Item = String> + use<> {
    partition_of(key).into_iter().filter(|(_, value)| type_of([value.as_deref()]).is_string()).map(|(name, _)| name)
}

/// The values of folders, in a column's type.
pub(crate) fn column<'a>(values: impl IntoIterator<Item = Option<&'a str>>, field: &Field) -> Result<ArrayRef> {
    let texts: ArrayRef = Arc::new(values.into_iter().collect::<StringArray>());
    if texts.null_count() == texts.len() {
        return Ok(arrow_array::new_null_array(field.data_type(), texts.len()));
    }
    let options = arrow_cast::CastOptions { safe: false, ..Default::default() };
    arrow_cast::cast_with_options(&texts, field.data_type(), &options).map_err(|_| {
        let name = field.name();
        let wanted = type_name(field.data_type());
        Error::input(format!("its folder gives column `{name}` a string, but that is {wanted} in the dataset"))
            .with_column(name)
            .with_remedy("rename the folder, or give the column a type in `csv.types`")
    })
}

pub(crate) fn repeated(value: Option<&str>, field: &Field, rows: usize) -> Result<ArrayRef> {
    copies(&column([value], field)?, rows)
}

pub(crate) fn copies(single: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    arrow_select::take::take(single, &UInt32Array::from(vec![0; rows]), None).map_err(arrow_error)
}

/// Whether the value is an integer that is written with leading zeros.
pub(crate) fn is_padded(value: &str) -> bool {
    value.parse::<i64>().is_ok_and(|whole| whole.to_string() != value)
}
