//! The k-core: the events that are left once each key and each counted value has enough of them.
//!
//! It is found anew in each epoch, for both views, from a graph that has a few bytes for each event. A worker has all
//! events of its keys, so it drops a key's at once. It tells the owners of values by how much their counts have changed,
//! and they tell all workers which values have fallen short. That goes on in rounds, until none does.

mod builder;
mod chunk;
mod graph;
mod peeling;
mod slots;
mod totals;
mod values;

pub(super) use self::builder::GraphBuilder;
pub(super) use self::graph::Views;
pub(super) use self::peeling::Peeling;
pub use self::values::{CoreValues, is_in_core};
