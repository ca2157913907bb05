//! Conversions between types: those that `cast` asks for, and those that a function's arguments get by themselves.

mod coercion;
mod conversion;
mod forms;
mod numbers;
mod text_lists;

pub(super) use self::coercion::{cast, coerce, unify};
pub(super) use self::forms::Forms;
pub(super) use self::numbers::rounded;
