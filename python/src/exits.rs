//! Keeps daemon threads out of this module's code while the interpreter shuts down.
//!
//! Python ends such a thread when it next asks for the GIL, by unwinding its stack. If that happens in Python code that
//! Rust has called, such as an import or a warning, the process aborts. So the shutdown waits until every thread has
//! left this module or has let go of the GIL in it, and from then on a thread that would come back sleeps instead.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use pyo3::marker::Ungil;
use pyo3::prelude::*;

/// A caller's own code, such as a reader of batches, may never return.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
/// How many calls are under way, apart from those that are in [`without_gil`].
static CALLS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// This thread's part of `CALLS`. Python code that one call runs may make another.
    static OWN_CALLS: Cell<usize> = const { Cell::new(0) };
    /// It goes on to run destructors, which may still use the module.
    static IS_SHUTTING_DOWN: Cell<bool> = const { Cell::new(false) };
}

/// Held by each function that Python calls, for as long as it runs.
pub struct Call(());

impl Call {
    pub fn begin(py: Python) -> Self {
        if OWN_CALLS.get() == 0 {
            sleep_if_closed(py);
        }
        set_own_calls(OWN_CALLS.get() + 1);
        Self(())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        set_own_calls(OWN_CALLS.get().saturating_sub(1));
    }
}

/// Takes the place of [`Python::detach`], so that the shutdown does not wait for long work.
pub fn without_gil<T: Ungil>(py: Python, work: impl FnOnce() -> T + Ungil) -> T {
    let calls = OWN_CALLS.get();
    set_own_calls(0);
    let result = py.detach(work);
    sleep_if_closed(py);
    set_own_calls(calls);
    result
}

/// Takes the place of [`Python::attach`] for a step's function, which any thread may call.
pub fn with_gil<T>(work: impl FnOnce(Python) -> T) -> T {
    // The caller may hold the GIL already, and then the shutdown is waiting for it.
    while IS_CLOSED.load(Ordering::SeqCst) && !IS_SHUTTING_DOWN.get() && OWN_CALLS.get() == 0 {
        std::thread::park();
    }
    Python::attach(|py| {
        let _call = Call::begin(py);
        work(py)
    })
}

/// Called once the last `atexit` function has returned.
#[pyfunction]
pub fn shut_down(py: Python) {
    IS_SHUTTING_DOWN.set(true);
    IS_CLOSED.store(true, Ordering::SeqCst);
    let started = Instant::now();
    while CALLS.load(Ordering::SeqCst) > OWN_CALLS.get() && started.elapsed() < LONGEST_WAIT {
        py.detach(|| std::thread::sleep(Duration::from_millis(1)));
    }
}

/// A forked child has only the thread that forked.
pub fn forget_other_threads() {
    CALLS.store(OWN_CALLS.get(), Ordering::SeqCst);
}

/// The GIL is held, so the shutdown never sees the count half way.
fn set_own_calls(calls: usize) {
    CALLS.fetch_add(calls, Ordering::SeqCst);
    CALLS.fetch_sub(OWN_CALLS.replace(calls), Ordering::SeqCst);
}

fn sleep_if_closed(py: Python) {
    if IS_CLOSED.load(Ordering::SeqCst) && !IS_SHUTTING_DOWN.get() {
        py.detach(|| {
            loop {
                std::thread::park();
            }
        })
    }
}
