//! What is written to the output folder: the formats of shards, and the files that describe them.

mod columns;
mod commit_files;
pub(crate) mod formats;
pub(crate) mod key_order;
pub(crate) mod metadata;
mod output_rows;
mod outputs;
pub(crate) mod parquet;
pub(crate) mod partition;
mod sharding;
mod spec;
mod writer;

pub(crate) use self::columns::{Ids, OutputColumn, Tag};
pub use self::commit_files::{CommitFiles, ListedShard};
pub(crate) use self::commit_files::{Place, Renaming};
pub use self::output_rows::OutputRows;
pub(crate) use self::outputs::{ShardFormat, Sinks};
pub(crate) use self::parquet::Compression;
pub(crate) use self::sharding::{ShardCount, Sharding, fixed_width, least_row_bytes, plain_size};
pub use self::spec::OutputSpec;
pub use self::writer::{FileKind, Parts, ShardWriter, Sink};
pub(crate) use self::writer::{Traits, damaged_shard};

fn json_bytes(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).expect("its keys are text");
    bytes.push(b'\n');
    bytes
}
