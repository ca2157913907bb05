//! The JSON documents of a store, and what an append keeps of the old ones.

use std::path::Path;

use serde_json::{Value, json};
use shardmill_base::error::Result;
use shardmill_base::stored;

use super::array::Array;
use crate::source::{Attributes, parse_json};

/// What these say of an array changes with it, so they are never taken over.
const OWN_ATTRIBUTES: [&str; 6] =
    ["_ARRAY_DIMENSIONS", "_FillValue", "coordinates", "grid_mapping", "calendar", "dtype"];

/// One that is missing or damaged is `None`.
fn document(store: &Path, path: &str) -> Result<Option<Value>> {
    Ok(stored::read(&store.join(path))?.and_then(|bytes| parse_json(&bytes).ok()))
}

/// Those of a store's array, or with no name its own. Not the consolidated copy, which an edit leaves behind.
pub(crate) fn attributes_in(store: &Path, name: &str, is_v3: bool) -> Result<Attributes> {
    let folder = if name.is_empty() { String::new() } else { format!("{name}/") };
    let attributes = if is_v3 {
        document(store, &format!("{folder}zarr.json"))?.map(|node| node["attributes"].clone())
    } else {
        document(store, &format!("{folder}.zattrs"))?
    };
    Ok(attributes.and_then(|own| own.as_object().cloned()).unwrap_or_default())
}

/// Gives an array the attributes that it has in an `old` store, where a user may have added or edited some.
pub(super) fn take_over(array: &mut Array, old: &Path, is_v3: bool) -> Result<()> {
    let holds_times = ["calendar", "dtype"].iter().any(|key| array.attributes.contains_key(*key));
    let is_own = |key: &str| OWN_ATTRIBUTES.contains(&key) || (holds_times && key == "units");
    array.attributes.extend(attributes_in(old, &array.name, is_v3)?.into_iter().filter(|(key, _)| !is_own(key)));
    Ok(())
}

/// The documents of an array that a user has added, by their paths. It has none if it no longer fits the `arrays`, since
/// xarray would then refuse the whole store.
pub(super) fn of_added(old: &Path, name: &str, arrays: &[Array], is_v3: bool) -> Result<Vec<(String, Value)>> {
    let mut documents = Vec::new();
    for file in if is_v3 { &["zarr.json"][..] } else { &[".zarray", ".zattrs"] } {
        let path = format!("{name}/{file}");
        documents.extend(document(old, &path)?.map(|own| (path, own)));
    }
    let field = |key: &str| documents.iter().find_map(|(_, own)| own[key].as_array());
    let dims = field("dimension_names").or(field("_ARRAY_DIMENSIONS"));
    let fits = |(dim, size): (&Value, &Value)| {
        arrays
            .iter()
            .flat_map(|array| array.dims.iter().zip(&array.shape))
            .all(|(own, length)| dim != own || size == length)
    };
    let is_listed = dims.zip(field("shape")).is_some_and(|(dims, shape)| dims.iter().zip(shape).all(fits));
    Ok(if is_listed { documents } else { Vec::new() })
}

/// The store's own documents, by their paths. `of_arrays` are those of all its arrays.
pub(super) fn of_group(mut of_arrays: Attributes, attributes: Attributes, is_v3: bool) -> Vec<(&'static str, Value)> {
    if is_v3 {
        let listed: Attributes =
            of_arrays.into_iter().map(|(path, own)| (path.trim_end_matches("/zarr.json").to_owned(), own)).collect();
        let consolidated = json!({"kind": "inline", "must_understand": false, "metadata": listed});
        let group = json!({"zarr_format": 3, "node_type": "group", "attributes": attributes, "consolidated_metadata": consolidated});
        return vec![("zarr.json", group)];
    }
    let mut own = vec![(".zgroup", json!({"zarr_format": 2})), (".zattrs", attributes.into())];
    of_arrays.extend(own.iter().map(|(path, document)| ((*path).to_owned(), document.clone())));
    own.push((".zmetadata", json!({"zarr_consolidated_format": 1, "metadata": of_arrays})));
    own
}

/// zarr-python 2 reads metadata as ASCII.
pub(super) fn ascii_json(document: &Value) -> String {
    let escaped = |point: char| {
        if point.is_ascii() {
            point.to_string()
        } else {
            point.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        }
    };
    format!("{document:#}").chars().map(escaped).collect()
}
