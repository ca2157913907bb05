//! What a job is, how it is divided among the workers, and what they report.

pub(crate) mod assign;
pub(crate) mod budget;
pub(crate) mod carry_over;
pub(crate) mod histories;
pub(crate) mod messages;
pub(super) mod origins;
pub(crate) mod outcome;
pub(crate) mod progress;
pub(crate) mod queue;
pub(crate) mod restore;
pub(crate) mod sequence;
pub(crate) mod twins;
