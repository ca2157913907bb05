//! SQL expressions over the columns of a row, with DuckDB's names and meanings.
//!
//! `parser` turns text into `syntax`, `check` turns that into a typed `tree` by the table in `functions/`, and `evaluate`
//! runs the tree. A batch and a single record go through the same kernels.

mod bounds;
mod cast;
mod check;
mod datum;
mod evaluate;
mod expression;
mod functions;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod kernel;
mod kind;
mod lexer;
mod mistake;
mod names;
mod parser;
mod reference;
mod spelling;
mod syntax;
mod time;
mod tree;

pub(crate) use self::check::Input;
pub(crate) use self::datum::Scalar;
pub(crate) use self::expression::{Compiled, Expression};
pub(crate) use self::names::as_written;
pub use self::reference::functions;
