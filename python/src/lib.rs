//! `shardmill._native`: carries calls and data between Python and the library, and decides nothing.

mod arrays;
mod commands;
mod encoder;
mod errors;
mod exits;
mod flags;
mod forks;
mod loader;
mod steps;
mod tables;
mod values;
mod waiting;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::commands::{delete_tag, export, fit, main, rollback, run, status, tag, version_of, watch};
    #[pymodule_export]
    use super::encoder::Encoder;
    #[pymodule_export]
    use super::exits::shut_down;
    #[pymodule_export]
    use super::forks::{after_fork_in_child, after_fork_in_parent, before_fork};
    #[pymodule_export]
    use super::loader::{Batches, batch_columns, plan_batches};
    #[pymodule_export]
    use super::tables::Table;
    #[pymodule_export]
    use super::values::check_nesting;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
