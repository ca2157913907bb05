//! The other spellings that mllam-data-prep takes.

use shardmill_base::config::{Node, Setting, Value};
use shardmill_base::error::Result;

const FIELDS: [&str; 14] = [
    "schema_version",
    "dataset_version",
    "coord_ranges",
    "domain_cropping",
    "compute_statistics",
    "margin_width_degrees",
    "interior_dataset_config_path",
    "include_interior_points",
    "target_output_variable",
    "derived_variables",
    "dim_mapping",
    "name_format",
    "long_name",
    "extra",
];

/// Fields may have hyphens. The names that users choose, and `extra`, stay as they are.
pub(super) fn with_underscores(node: &mut Node) {
    let Value::Map(entries) = &mut node.value else { return };
    for (key, value) in entries {
        let Value::Scalar { text, .. } = &mut key.value else { continue };
        FIELDS.iter().find(|field| **field == text.replace('-', "_")).inspect(|field| *text = (**field).to_owned());
        if text != "extra" {
            with_underscores(value);
        }
    }
}

/// It reads YAML 1.1, which has more words for these.
pub(super) fn truth(text: &str) -> Option<bool> {
    let word = text.to_lowercase();
    [["false", "no", "off"], ["true", "yes", "on"]]
        .iter()
        .position(|words| words.contains(&word.as_str()))
        .map(|place| place == 1)
}

/// fsspec's prefixes that only ask for a cache.
const CACHES: [&str; 4] = ["simplecache::", "filecache::", "blockcache::", "cached::"];

/// A local path may start with `file://` or `~/`.
pub(super) fn path(written: &str) -> String {
    if let Some(rest) = CACHES.iter().find_map(|cache| written.strip_prefix(cache)) {
        return path(rest);
    }
    if let Some(rest) = written.strip_prefix("gcs://") {
        return format!("gs://{rest}");
    }
    let at_home =
        written.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest).to_str()?.to_owned()));
    at_home.unwrap_or_else(|| written.strip_prefix("file://").unwrap_or(written).to_owned())
}

pub(super) fn flag(setting: Setting) -> Result<bool> {
    setting.node.text().and_then(truth).map_or_else(|| setting.flag(), Ok)
}
