//! Starts a dataflow for the crate `shardmill`.

use timely::dataflow::Scope;
use timely::worker::Worker;

type Wire<'a> = Box<dyn FnOnce(Scope<'_, u64>) + 'a>;

/// It is not generic, so timely's scheduler and its tracking of progress are compiled in this crate. Tests spend much of
/// their time there, and optimise this crate but not the far larger one that calls it.
#[inline(never)]
pub fn build_dataflow(worker: &mut Worker, name: &str, build: Wire<'_>) {
    worker.dataflow_named(name, build);
}
