//! `sequence`: a row for each key or session, with its events as lists.

mod options;
mod step;

pub(crate) use self::options::KEY;
pub(crate) use self::step::parse;

pub(crate) const STEP: &str = "sequence";
