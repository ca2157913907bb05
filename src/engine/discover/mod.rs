//! Finds out which files have come, changed or gone.

pub(super) mod compare;
pub(super) mod discovery;
pub(super) mod error;
pub(super) mod exclusions;
pub(super) mod growing;
pub(super) mod kept;
mod listing;
mod pairing;
pub(super) mod quarantine;
mod ready;
