//! `manifest.json`: what a reader needs to know of a commit.

use serde_json::{Map, Value, json};

use super::{OutputColumn, json_bytes};
use crate::model::state::{State, embedding_dim};

pub(crate) const PATH: &str = "manifest.json";

/// Padded, so that a glob lists shards in reading order. A shard that loses rows is named anew, and keeps its place.
pub(crate) fn shard_path(split: &str, version: u64, index: u64, filtered_in: Option<u64>) -> String {
    let revision = filtered_in.map(|version| format!("-r{version}")).unwrap_or_default();
    format!("{split}/part-{version:05}-{index:05}{revision}.parquet")
}

/// That of the manifest in a folder, if there is one that shardmill wrote.
pub(crate) fn version_in(root: &std::path::Path) -> Option<u64> {
    #[derive(serde::Deserialize)]
    struct Head {
        format_version: u64,
        generation: u64,
        version: u64,
    }
    let head: Head = serde_json::from_slice(&std::fs::read(root.join(PATH)).ok()?).ok()?;
    (head.format_version > 0 && head.generation > 0).then_some(head.version)
}

pub(crate) fn file(state: &State, columns: &[OutputColumn]) -> Vec<u8> {
    let split = |name: &str| {
        let shards = state.lots_of(name).flat_map(|lot| lot.shards.iter().map(move |shard| (lot, shard)));
        let shards = shards.map(|(lot, shard)| {
            json!({"path": shard.path, "format": "parquet", "rows": shard.rows, "bytes": shard.bytes, "version": lot.version})
        });
        json!({"rows": state.shards_of(name).map(|shard| shard.rows).sum::<u64>(), "shards": shards.collect::<Value>()})
    };
    let column = |column: &OutputColumn| {
        let (cardinality, vocabulary) = column.domain(&state.vocabularies)?;
        let mut about = json!({"cardinality": cardinality, "embedding_dim": embedding_dim(cardinality)});
        if let Some(vocabulary) = vocabulary {
            (about["vocabulary"], about["offset"]) = (json!(vocabulary.name), json!(vocabulary.offset));
        }
        Some((column.field.name().clone(), about))
    };
    json_bytes(&json!({
        "format_version": 1,
        "generation": state.generation,
        "version": state.version,
        "splits": state.split_names().into_iter().map(|name| (name.to_owned(), split(name))).collect::<Map<_, _>>(),
        "columns": columns.iter().filter_map(column).collect::<Map<_, _>>(),
    }))
}
