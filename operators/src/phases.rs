//! Tells a profiler which phase of the work a worker is in. It serves the crate `shardmill`, and is no API of its own.

use std::cell::{Cell, OnceCell};

thread_local! {
    static BEING_BUILT: Cell<&'static str> = const { Cell::new("") };
    static LISTENER: OnceCell<Box<dyn Fn(&'static str)>> = const { OnceCell::new() };
}

/// The operators that this worker builds from now on belong to the phase of that name.
pub fn begin(name: &'static str) {
    BEING_BUILT.set(name);
}

/// `listener` gets the phase of each operator that this worker runs, just before it runs.
pub fn listen(listener: impl Fn(&'static str) + 'static) {
    LISTENER.with(|own| _ = own.set(Box::new(listener)));
}

#[derive(Clone, Copy)]
pub(crate) struct Phase(&'static str);

impl Phase {
    pub fn being_built() -> Self {
        Self(BEING_BUILT.get())
    }

    pub fn enter(self) {
        LISTENER.with(|listener| {
            if let Some(listener) = listener.get() {
                listener(self.0);
            }
        });
    }
}
