//! The [`Builder`] that steps compile to: its nodes, and the checked methods that any step may call.

mod api;
mod batch_map;
mod cast;
mod nodes;

pub use self::api::Statistic;
pub use self::nodes::Builder;
pub(super) use self::nodes::{CurrentStep, Measured};
