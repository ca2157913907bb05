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
//! | compute features of earlier events | [`History`] |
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

mod coded;
mod deliver;
mod epochs;
mod groups;
mod history;
mod keyed;
mod memory;
mod moments;
mod order;
#[doc(hidden)]
pub mod phases;
mod ranges;
mod rounds;
#[doc(hidden)]
pub mod runs;
mod scope;
#[doc(hidden)]
pub mod sequence;
mod shuffle;
mod vocabulary;
mod wire;

pub use shardmill_kernels as kernels;

/// For items that take much more room once they are worked on. It serves the crate `shardmill` too.
#[doc(hidden)]
pub mod pacing {
    pub use crate::epochs::one_at_a_time;
    pub use crate::memory::pace::end_turn;
}

/// The operators on runs that their caller stores. It serves the crate `shardmill`, and is no API of its own.
#[doc(hidden)]
pub mod stored {
    pub use crate::groups::settle::{SettledGroups, summarize};
    pub use crate::groups::sorted::{GroupRuns, SortedGroups, sorted_groups};
    pub use crate::history::event::Places;
    pub use crate::history::event_run::{EventRun, LARGE_RUN, OpenRun, due_for_rewriting};
    pub use crate::history::look_up::{copy_events, look_up};
    pub use crate::history::operator::{Answers, with_store as history};
    pub use crate::history::store::{Changes, HistoryStore, RunName, Stored};
    pub use crate::vocabulary::categorify::{Counted, count};
    pub use crate::vocabulary::pages::{PAGE, PageRequest, pages};
    pub use crate::vocabulary::rank::Appended;
    pub use crate::vocabulary::settle::{Recounted, Settled};
}

#[doc(hidden)]
pub use self::coded::CodedColumn;
pub use self::deliver::Deliver;
pub use self::epochs::{Batches, Epoch, Epochs};
pub use self::groups::{GroupBatch, GroupEntries, GroupListing, GroupTable, GroupUsage, SummarizeGroups, Summarized};
pub use self::history::History;
pub use self::history::answers::Features;
pub use self::history::batch::{EventBatch, RowBatch};
pub use self::keyed::{ListRequest, Tag};
pub use self::memory::{Exhausted, Held, Limits, Memory};
pub use self::moments::TotalMoments;
pub use self::order::{InOrder, Part};
#[doc(hidden)]
pub use self::scope::build_dataflow;
pub use self::shuffle::layout::{BlockSpan, Layout};
pub use self::shuffle::rows::{Census, Column, Piece, Rows, Shuffle};
pub use self::shuffle::shard::{AssembleBlocks, Block};
pub use self::shuffle::sort::{Keyed, RankByKey, Ranked};
pub use self::vocabulary::categorify::{Categorify, Vocabularies};
pub use self::vocabulary::encode::Encoded;
pub use self::vocabulary::hash::{Distinct, HashKeys, KeyBatch};
pub use self::vocabulary::listing::Listing;
pub use self::vocabulary::pages::Page;
pub use self::vocabulary::table::{Entries, NULL_ID, VocabularySpec};
pub use self::vocabulary::usage::Usage;
