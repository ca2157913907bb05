//! A row for each key or session, with its events as lists. It serves the crate `shardmill`, and is no API of its own.
//!
//! The owner of a key sorts each epoch's events into one run of columnar blocks. It then goes through all runs twice:
//! once to find the k-core, and once to cut the keys' events into sequences. Both passes work out two *views* at once,
//! that of the last epoch and that of this one, and only the sequences that differ between them are given out.

mod block;
mod core;
mod cutter;
mod events;
mod in_memory;
mod merge;
mod operator;
mod rows;
mod sorter;
mod sources;
mod spec;

pub use self::core::{CoreValues, is_in_core};
pub use self::in_memory::sequences_of;
pub use self::operator::{Change, Orders, SequenceStore, Written, sequences};
pub use self::rows::{ID_BYTES, SequenceRows};
pub use self::sorter::EventBatch;
pub use self::sources::{AFTER, BEFORE, Sources};
pub use self::spec::{Gap, HeldOut, Spec};
