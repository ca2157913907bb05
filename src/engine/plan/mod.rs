//! Decides what the next commit does, before any row is read.

pub(super) mod attachments;
mod check_inputs;
mod column_warnings;
pub(super) mod commit_plan;
mod edits;
mod event_columns;
pub(super) mod kind;
mod leaks;
pub(super) mod opening;
pub(super) mod planner;
mod reranking;
mod stability;
mod typing;
