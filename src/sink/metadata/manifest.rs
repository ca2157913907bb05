//! `manifest.json`: what a reader needs to know of a commit.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};
use shardmill_base::error::Result;
use shardmill_base::paths::is_remote;
use shardmill_base::stored;

use crate::model::shard_set::{Shard, ShardSet, format_order};
use crate::model::state::{State, embedding_dim};
use crate::sink::{OutputColumn, json_bytes};

pub(crate) const PATH: &str = "manifest.json";

/// The list of shards grows with every commit, so it is written straight from the state.
#[derive(Serialize)]
struct Manifest<'a> {
    format_version: u64,
    generation: u64,
    version: u64,
    #[serde(serialize_with = "as_map")]
    splits: Vec<(&'a str, Split<'a>)>,
    columns: Map<String, Value>,
}

#[derive(Serialize)]
struct Split<'a> {
    rows: u64,
    shards: Vec<Entry<'a>>,
}

/// A shard in one format. Where that has several files, `path` and `checksum` are those of the first.
#[derive(Serialize)]
struct Entry<'a> {
    path: &'a str,
    format: &'a str,
    rows: u64,
    bytes: u64,
    version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<&'a str>,
    #[serde(serialize_with = "as_map", skip_serializing_if = "Vec::is_empty")]
    files: Vec<(&'a str, &'a str)>,
    #[serde(serialize_with = "as_map", skip_serializing_if = "Vec::is_empty")]
    checksums: Vec<(&'a str, &'a str)>,
}

fn as_map<S: Serializer>(pairs: &[(&str, impl Serialize)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

/// One entry for each of a shard's formats.
fn entries<'a>(shard_set: &ShardSet, shard: &'a Shard) -> impl Iterator<Item = Entry<'a>> {
    shard.files.chunk_by(|a, b| a.kind.format == b.kind.format).map(|files| {
        let parts = files.iter().filter(|_| files.len() > 1);
        Entry {
            path: &files[0].path,
            format: &files[0].kind.format,
            rows: shard.rows,
            bytes: files.iter().map(|file| file.bytes).sum(),
            version: shard_set.version,
            checksum: files[0].checksum.as_deref(),
            files: parts.clone().map(|file| (&*file.kind.part, &*file.path)).collect(),
            checksums: parts.filter_map(|file| Some((&*file.kind.part, file.checksum.as_deref()?))).collect(),
        }
    })
}

/// That of the manifest in a folder, if there is one that shardmill wrote.
pub(crate) fn version_in(root: &std::path::Path) -> Result<Option<u64>> {
    #[derive(serde::Deserialize)]
    struct Head {
        format_version: u64,
        generation: u64,
        version: u64,
    }
    let path = root.join(PATH);
    // On a disk, what cannot be read is someone else's, such as a folder of that name.
    let bytes = if is_remote(root) { stored::read(&path)? } else { stored::read(&path).unwrap_or_default() };
    let head = bytes.and_then(|bytes| serde_json::from_slice::<Head>(&bytes).ok());
    Ok(head.filter(|head| head.format_version > 0 && head.generation > 0).map(|head| head.version))
}

/// Whether a manifest has the version and the shards of a commit.
pub(crate) fn lists_shards_of(manifest: &[u8], state: &State) -> bool {
    let [found, expected] =
        [manifest, &file(state, &[])].map(|bytes| serde_json::from_slice::<Value>(bytes).unwrap_or_default());
    ["generation", "version", "splits"].iter().all(|key| found[key] == expected[key])
}

pub(crate) fn file(state: &State, columns: &[OutputColumn]) -> Vec<u8> {
    let split = |name: &str| {
        let shard_sets = state.shard_sets.iter().filter(|shard_set| shard_set.split == name);
        let mut shards: Vec<_> = shard_sets
            .flat_map(|shard_set| shard_set.shards.iter().flat_map(|shard| entries(shard_set, shard)))
            .collect();
        shards.sort_by_key(|entry| format_order(entry.format));
        Split { rows: state.rows_of(name), shards }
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
    json_bytes(&Manifest {
        format_version: 1,
        generation: state.generation,
        version: state.version,
        splits: state.split_names().into_iter().map(|name| (name, split(name))).collect(),
        columns: columns.iter().filter_map(column).collect(),
    })
}
