//! From a pipeline file to a checked plan.

mod checks;
mod division;
mod exclude;
mod file;
mod inputs;
mod names;
mod output;
mod plan;
mod pruning;
mod schema;
mod sinks;
mod stored_text;
mod trial;

pub(crate) use self::division::Division;
pub(crate) use self::exclude::Exclude;
pub use self::file::Pipeline;
pub(crate) use self::file::stored_inputs;
pub(crate) use self::inputs::{Input, MOST_SPLITS, OnBadFile, OnMissing, Split};
pub(crate) use self::output::Output;
pub(crate) use self::plan::Plan;
pub use self::schema::schema;
pub(crate) use self::sinks::left_out;
pub(crate) use self::trial::Trials;
