//! What steps do to arrays of values.

pub(super) mod chain;
pub(super) mod draws;
pub(super) mod event_values;
pub(super) mod key_shape;
pub(super) mod keys;
pub(super) mod literal;
pub(super) mod numbers;
pub(super) mod numerals;
pub(super) mod retype;
pub(super) mod row_bytes;
pub(super) mod times;
