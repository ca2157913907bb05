//! Features of a key's earlier events, computed in one pass over those events in the order of time.

#[doc(hidden)]
pub mod fields;
mod spec;
mod sum;
mod sweep;
mod total;

#[doc(hidden)]
pub use self::spec::time_as_real;
pub use self::spec::{Feature, Kind, Spec, Stat, Window, real_time};
#[doc(hidden)]
pub use self::sweep::Sweep;
#[doc(hidden)]
pub use self::total::{Item, Queue};

#[cfg(test)]
mod tests;
