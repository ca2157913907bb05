//! What is written to the output folder, a file a format.

pub(crate) mod categories;
pub(crate) mod dense;
pub(crate) mod manifest;
pub(crate) mod merlin;
pub(crate) mod parquet;
pub(crate) mod partition;
pub(crate) mod records;
mod sharding;
mod shards;
pub(crate) mod stats;
pub(crate) mod tfds;

use arrow_schema::FieldRef;

pub(crate) use self::parquet::Compression;
pub(crate) use self::sharding::{ShardCount, Sharding, fixed_width, plain_size};
pub(crate) use self::shards::{Joiner, Sinks};
use crate::model::state::Vocabulary;

#[derive(Clone, Debug)]
pub(crate) struct OutputColumn {
    pub field: FieldRef,
    pub tag: Option<Tag>,
    pub ids: Option<Ids>,
}

/// What a column's ids stand for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ids {
    /// The values of the vocabulary at this index.
    Vocabulary(usize),
    Buckets(u32),
}

impl OutputColumn {
    /// For a column of ids, how many rows its embedding table needs, and its vocabulary if it has one.
    fn domain<'a>(&self, vocabularies: &'a [Vocabulary]) -> Option<(u64, Option<&'a Vocabulary>)> {
        Some(match self.ids? {
            Ids::Vocabulary(index) => (vocabularies[index].cardinality, Some(&vocabularies[index])),
            Ids::Buckets(count) => (count.into(), None),
        })
    }
}

/// What a column is to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    Label,
    Categorical,
    Continuous,
}

impl Tag {
    /// Merlin's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Label => "target",
            Self::Categorical => "categorical",
            Self::Continuous => "continuous",
        }
    }
}

fn json_bytes(value: &serde_json::Value) -> Vec<u8> {
    format!("{value:#}\n").into_bytes()
}
