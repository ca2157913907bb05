//! Options that several steps take.

pub(super) mod clock;
pub(super) mod conditions;
pub(super) mod given;
pub(super) mod listed;
pub(super) mod lookup;
pub(super) mod per_name;
pub(super) mod select;
pub(super) mod sql;
