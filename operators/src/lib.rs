//! The dataflow operators of shardmill, for use in any timely dataflow.
//!
//! Batches flow, never single cells, and every message between workers can be serialized. Results depend on what each
//! epoch holds, and not on how it was cut into batches or spread over workers.
//!
//! | to | use |
//! | --- | --- |
//! | give values stable ids | [`HashKeys`], then [`Categorify`] |
//! | read counts and ids out | [`Vocabularies::list`] |
//! | sum numbers exactly | [`TotalMoments`] |
//! | keep statistics by group | [`SummarizeGroups`] |
//! | shuffle rows into even shards | [`Shuffle`], then [`AssembleBlocks`] and [`InOrder`] |
//! | order them by a key instead | [`RankByKey`], before [`Shuffle`] |
//! | stay within a memory limit | [`Memory`], with [`Held`] and [`Deliver`] for data of your own |
//!
//! ```
//! use shardmill_operators::{Categorify, HashKeys, KeyBatch, Tag, VocabularySpec};
//! use timely::dataflow::operators::{Inspect, ToStream};
//!
//! timely::example(|scope| {
//!     let keys = [Some("fig"), Some("pear"), None, Some("pear")].into_iter().collect();
//!     let batches = [KeyBatch::new(Tag::default(), 0, keys)].to_stream(scope).container::<Vec<_>>();
//!     let (encoded, _) = batches.hash_keys().categorify(vec![VocabularySpec::default()], None);
//!     encoded.inspect(|column| assert_eq!(column.ids(), [4, 3, 1, 3]));
//! });
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod batcher;
mod bins;
mod count;
mod encode;
mod epochs;
mod groups;
mod hash;
mod layout;
mod listing;
mod memory;
mod moments;
mod order;
mod rank;
mod route;
mod shard;
mod shuffle;
mod sort;
mod vocabulary;
mod wire;

pub use encode::Encoded;
pub use epochs::{Batches, Epoch, Epochs};
pub use groups::{GroupBatch, GroupEntries, GroupListing, GroupTable, GroupUsage, SummarizeGroups, Summarized};
pub use hash::{Distinct, HashKeys, KeyBatch, Tag};
pub use layout::{BlockSpan, Layout};
pub use listing::{ListRequest, Listing, Page, Usage};
pub use memory::pace::Deliver;
pub use memory::{Exhausted, Held, Limits, Memory};
pub use moments::TotalMoments;
pub use order::{InOrder, Part};
pub use shard::{AssembleBlocks, Block};
pub use shardmill_kernels as kernels;
pub use shuffle::{Census, Column, Piece, Rows, Shuffle};
pub use sort::{Keyed, RankByKey, Ranked};
pub use vocabulary::{Categorify, Entries, NULL_ID, Vocabularies, VocabularySpec};
