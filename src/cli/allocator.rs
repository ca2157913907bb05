//! The setting of mimalloc, which the command and the Python module allocate with.

use std::ffi::c_long;

/// In milliseconds. With mimalloc's own 1,000, the gaps that growing tables leave stay until a short job has ended. Much
/// less than this has the system clear the same pages again and again.
const PURGE_DELAY: c_long = 100;

pub(super) fn return_free_memory_sooner() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY);
}
