//! Reads an expression's text.
//!
//! The crate `sqlparser` groups `'a' || 1 + 2` and `a is distinct from b and c` otherwise than DuckDB does, takes a
//! column named `interval` for the keyword, and does not say where an operator stands. Hence this parser.

mod cursor;
mod grammar;
mod types;

pub(super) use self::grammar::parse;
