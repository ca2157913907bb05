//! Decides what each commit does, has it executed, and publishes it.

mod attempt;
#[cfg(test)]
mod bucket_tests;
mod commit;
mod discover;
mod dry_run;
mod execute;
#[cfg(test)]
mod fault_tests;
mod leader;
mod plan;
mod refresh;
mod rollback;
pub(crate) mod run;
pub(crate) mod watch;

pub use self::rollback::{RolledBack, rollback};
pub use self::run::{fit, run};
pub use self::watch::watch;
pub(crate) use self::watch::watch_rounds;
