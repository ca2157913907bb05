//! `manifest.json`: what a reader needs to know of a commit.

use serde_json::{Map, Value, json};

use crate::model::shard_set::{Shard, ShardFile, ShardSet, format_order};
use crate::model::state::{State, embedding_dim};
use crate::sink::{OutputColumn, json_bytes};

pub(crate) const PATH: &str = "manifest.json";

/// One entry for each of a shard's formats.
fn entries<'a>(shard_set: &ShardSet, shard: &'a Shard) -> Vec<(&'a str, Value)> {
    let entry = |files: &'a [ShardFile]| {
        let format = files[0].kind.format.as_str();
        let bytes = files.iter().map(|file| file.bytes).sum::<u64>();
        let mut entry = json!({"path": files[0].path, "format": format, "rows": shard.rows, "bytes": bytes, "version": shard_set.version});
        if let Some(checksum) = &files[0].checksum {
            entry["checksum"] = json!(checksum);
        }
        if files.len() > 1 {
            if files[0].checksum.is_some() {
                entry["checksums"] = files.iter().map(|file| (file.kind.part.clone(), file.checksum.clone())).collect();
            }
            entry["files"] = files.iter().map(|file| (file.kind.part.clone(), file.path.clone())).collect();
        }
        (format, entry)
    };
    shard.files.chunk_by(|a, b| a.kind.format == b.kind.format).map(entry).collect()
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
        let shard_sets = state.shard_sets.iter().filter(|shard_set| shard_set.split == name);
        let mut shards: Vec<_> = shard_sets
            .flat_map(|shard_set| shard_set.shards.iter().flat_map(|shard| entries(shard_set, shard)))
            .collect();
        shards.sort_by_key(|(format, _)| format_order(format));
        json!({"rows": state.rows_of(name), "shards": shards.into_iter().map(|(_, entry)| entry).collect::<Value>()})
    };
    let column = |column: &OutputColumn| {
        let (cardinality, vocabulary) = column.domain(&state.vocabularies)?;
        let mut about = json!({"cardinality": cardinality, "embedding_dim": embedding_dim(cardinality)});
        if let Some(vocabulary) = vocabulary {
            about["vocabulary"] = json!(vocabulary.name);
            about["offset"] = json!(vocabulary.offset);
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
