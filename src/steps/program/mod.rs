//! What steps compile to: nodes that map, filter or are fitted.

pub(super) mod groups;
pub(crate) mod history;
pub(super) mod joins;
pub(super) mod key_use;
pub(super) mod nodes;
pub(super) mod one_batch;
pub(crate) mod sequence;
pub(super) mod vocabulary;
