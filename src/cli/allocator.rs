//! The settings of mimalloc, which the command and the Python module allocate with.

use std::ffi::c_long;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::options::machine::resident_memory;

/// In milliseconds. With mimalloc's own 1,000, the gaps that growing tables leave stay until a short job has ended. Much
/// less than this has the system clear the same pages again and again.
const PURGE_DELAY: c_long = 100;

/// The fastest that a process is expected to grow, which says how soon it could be near its limit.
const BYTES_PER_MILLISECOND: u64 = 8 << 20;

/// While it lives, freed memory goes back to the system at once whenever the process is near its limit.
///
/// The limit counts the memory in use. What has been freed but not yet given back can add a third to that.
pub(super) struct Purging(Option<(Sender<()>, JoinHandle<()>)>);

impl Purging {
    pub fn start(limit: u64) -> Self {
        set_delay(PURGE_DELAY);
        // A Python process has data of its own, which the limit is not meant for.
        let Some(at_start) = resident_memory() else { return Self(None) };
        let (stop, stopped) = mpsc::channel();
        let follow = move || {
            while let Some(resident) = resident_memory() {
                let (delay, pause) = delay_and_pause(limit, resident.saturating_sub(at_start));
                set_delay(delay);
                if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
            set_delay(PURGE_DELAY);
        };
        Self(thread::Builder::new().name("purging".into()).spawn(follow).ok().map(|thread| (stop, thread)))
    }
}

impl Drop for Purging {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

/// The purge delay for a process of this size, and how long to wait before measuring it again.
fn delay_and_pause(limit: u64, resident: u64) -> (c_long, Duration) {
    // Purging at once can double the time. Under a large limit the waiting rows alone may take four fifths of it, so
    // the margin is less than that leaves.
    let margin = (limit / 4).min(limit / 16 + (128 << 20));
    let left = (limit - margin).saturating_sub(resident);
    let delay = if left == 0 { 0 } else { PURGE_DELAY };
    (delay, Duration::from_millis((left / BYTES_PER_MILLISECOND).clamp(10, 1000)))
}

fn set_delay(milliseconds: c_long) {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, milliseconds);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_mebibytes(limit: u64, resident: u64) -> (c_long, u128) {
        let (delay, pause) = delay_and_pause(limit << 20, resident << 20);
        (delay, pause.as_millis())
    }

    #[test]
    fn near_the_limit_freed_memory_goes_back_at_once() {
        assert_eq!(in_mebibytes(512, 383), (100, 10));
        assert_eq!(in_mebibytes(512, 384), (0, 10));
        assert_eq!(in_mebibytes(1, 50), (0, 10));
    }

    #[test]
    fn waiting_rows_that_fill_a_large_limit_do_not_slow_the_run() {
        assert_eq!(in_mebibytes(64_000, 56_000).0, 100);
        assert_eq!(in_mebibytes(64_000, 60_000).0, 0);
    }

    #[test]
    fn far_from_the_limit_the_process_is_seldom_measured() {
        assert_eq!(in_mebibytes(16_000, 100), (100, 1000));
    }
}
