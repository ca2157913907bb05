//! The steps of a pipeline. Each reads its own options, and compiles to nodes of a [`Program`].

mod arrays;
mod builder;
pub(crate) mod builtin;
mod column;
mod needs;
mod program;
mod settings;
mod step;
mod table_path;

pub(crate) use self::arrays::draws::{DRAWS, Drawer, row_hashes};
pub(crate) use self::arrays::key_shape::KeyShape;
pub(crate) use self::arrays::keys::{row_keys, to_keys};
pub(crate) use self::arrays::numbers::{moments_of, moments_of_counted};
pub(crate) use self::arrays::retype::Retyping;
pub(crate) use self::arrays::row_bytes::{RowWriter, suits as can_be_large};
pub use self::builder::{Builder, Statistic};
pub(crate) use self::builtin::hashing::hashes;
pub use self::column::Column;
use self::column::Made;
pub(crate) use self::column::{Role, Slot, input_lineage};
pub use self::needs::Needs;
pub(crate) use self::needs::{EVENT_INPUT_KEYS, EventInput, TableUse};
pub(crate) use self::program::groups::GroupPlan;
pub(crate) use self::program::history::{self, HistoryPlan};
pub(crate) use self::program::joins::{
    JoinPlan, Joins, NamedTable, TableBatches, TableRow, TableSource, Tables, batch_of,
};
pub(crate) use self::program::key_use::{INTEGER_FORM, KeyUse, NO_FORM};
pub(crate) use self::program::nodes::{Action, EventProgram, Known, Node, Program, StatisticPlan, Untried};
pub(crate) use self::program::one_batch::{run_on_batch, try_on_batch};
pub(crate) use self::program::sequence::{self, SequencePlan};
pub(crate) use self::program::vocabulary::{SignedLimits, VocabularyPlan};
pub(crate) use self::settings::conditions::{Conditions, Predicate};
pub(crate) use self::settings::listed::{Listed, Tests};
pub use self::settings::select::Selector;
pub(crate) use self::settings::sql::{BoundSql, Sql};
pub use self::step::Step;
pub(crate) use self::step::{NamedStep, RegisteredStep};
pub use self::table_path::TablePath;
