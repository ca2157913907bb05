//! The JSON Schema of the pipeline file, made of the lists of keys that its parsers go by.

use serde_json::{Map, Value, json};
use shardmill_base::shape::Shape;

use super::{file, inputs};
use crate::registry::Registry;

/// A JSON Schema of the pipeline file, by which editors complete and check it. It names the steps and the formats of
/// `registry`, and takes any other step for one of your own.
pub fn schema(registry: &Registry) -> String {
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A shardmill pipeline",
    });
    for (key, value) in Shape::Table(file::KEYS).schema().as_object().into_iter().flatten() {
        schema[key] = value.clone();
    }
    schema["definitions"] = json!({
        "input": Shape::Table(inputs::KEYS).schema(),
        "step": step(registry),
        "source": {"enum": registry.sources.names()},
        "sink": {"enum": registry.format_names()},
    });
    format!("{schema:#}")
}

/// A step in Python is known only to the program that runs it, so an unknown name is no mistake here.
fn step(registry: &Registry) -> Value {
    let options =
        registry.steps().map(|step| (step.name.to_owned(), step.options.map_or(json!({}), |own| own.schema())));
    json!({"type": ["object", "string"], "properties": Map::from_iter(options), "minProperties": 1, "maxProperties": 1})
}
