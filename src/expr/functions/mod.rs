//! The table of operators and functions. One entry has a function's names, its line of the reference page, and its code.

mod arithmetic;
mod branches;
mod comparisons;
mod entry;
mod json;
mod nested;
mod numbers;
mod patterns;
mod table;
mod text;
mod times;

pub(super) use self::branches::condition;
pub(super) use self::entry::{Function, Site};
pub(super) use self::table::{SECTIONS, built_in, named, refused};
