//! `history`: features of each key's earlier events, as they were at the row's time.

mod columns;
mod options;
mod step;

pub(crate) use self::options::KEY;
pub(crate) use self::step::parse;

pub(crate) const STEP: &str = "history";
