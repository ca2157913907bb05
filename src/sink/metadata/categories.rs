//! `categories/`, in NVTabular's layout.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};
use arrow_schema::{DataType, Field, Schema};
use serde_json::json;
use shardmill_base::error::Result;
use shardmill_base::wording::file_name_part;

use crate::model::state::Vocabulary;
use crate::sink::parquet::{Compression, Format};

pub(crate) const FOLDER: &str = "categories/";

pub(crate) fn unique_path(name: &str) -> String {
    format!("{FOLDER}unique.{}.parquet", file_name_part(name))
}

pub(crate) fn meta_path(name: &str) -> String {
    format!("{FOLDER}meta.{}.parquet", file_name_part(name))
}

pub(crate) fn remap_path(name: &str) -> String {
    format!("{FOLDER}remap.{}.parquet", file_name_part(name))
}

/// Where a remap goes when the next takes its place.
pub(crate) fn earlier_remap_path(name: &str, (from, to): (u64, u64)) -> String {
    format!("{FOLDER}remap.{from}-{to}/{}.parquet", file_name_part(name))
}

/// The running statistics are a folder with one part, as NVTabular's are.
pub(crate) fn groups_path(name: &str, in_use: bool) -> String {
    if in_use {
        format!("{FOLDER}in_use.{}.parquet", file_name_part(name))
    } else {
        format!("{FOLDER}cat_stats.{}.parquet/part.0.parquet", file_name_part(name))
    }
}

pub(crate) fn is_remap_path(path: &str) -> bool {
    path.strip_prefix(FOLDER).is_some_and(|name| name.starts_with("remap."))
}

fn format(fields: Vec<Field>, metadata: HashMap<String, String>) -> Format {
    Format {
        schema: Arc::new(Schema::new_with_metadata(fields, metadata)),
        compression: Compression::None,
        repeats: false,
        statistics: false,
    }
}

fn whole(name: &str) -> Field {
    Field::new(name, DataType::Int64, true)
}

/// Values and counts in id order. The id is no column: NVTabular reads it from a pandas range index.
pub(crate) fn unique_format(name: &str, mut fields: Vec<Field>, first_id: u64, size: u32) -> Format {
    let index =
        json!({"kind": "range", "name": null, "start": first_id, "stop": first_id + u64::from(size), "step": 1});
    let pandas = json!({"index_columns": [index], "column_indexes": [], "columns": []});
    fields.push(whole(&format!("{name}_size")));
    format(fields, HashMap::from([("pandas".to_owned(), pandas.to_string())]))
}

pub(crate) fn groups_format(fields: Vec<Field>) -> Format {
    format(fields, HashMap::new())
}

pub(crate) fn remap_format((from, to): (u64, u64)) -> Format {
    let metadata =
        [("from_generation", from), ("to_generation", to)].map(|(key, own)| (key.to_owned(), own.to_string()));
    format(vec![whole("old_id"), whole("new_id")], metadata.into())
}

pub(crate) fn meta_file(vocabulary: &Vocabulary) -> Result<Vec<u8>> {
    let Vocabulary { first_id, offset, size, nulls, kept, cut, .. } = *vocabulary;
    let column =
        |values: [u64; 4]| Arc::new(Int64Array::from_iter_values(values.map(|value| value as i64))) as ArrayRef;
    let fields =
        vec![Field::new("kind", DataType::Utf8, true), whole("offset"), whole("num_indices"), whole("num_observed")];
    format(fields, HashMap::new()).file_of(vec![
        Arc::new(StringArray::from(vec!["pad", "null", "oov", "unique"])),
        column([0, 1, 2, first_id.into()].map(|start| offset + start)),
        column([1, 1, u64::from(first_id) - 2, size.into()]),
        column([0, nulls, cut, kept]),
    ])
}
