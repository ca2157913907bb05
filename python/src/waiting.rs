//! Long calls run on a thread of their own, so that the caller's can let go of the GIL and hear Ctrl-C.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::prelude::*;
use shardmill::ErrorKind;

use crate::errors::raised;
use crate::exits::without_gil;

const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// The next message, or `None` once there is no sender. An exception from a signal's handler ends the wait.
pub fn receive<T: Send>(py: Python, receiver: &mut Receiver<T>) -> PyResult<Option<T>> {
    receive_polling(py, receiver, || Ok(()))
}

/// The same, and it calls `poll` whenever it looks for signals.
pub fn receive_polling<T: Send>(
    py: Python,
    receiver: &mut Receiver<T>,
    poll: impl Fn() -> PyResult<()>,
) -> PyResult<Option<T>> {
    loop {
        py.check_signals()?;
        poll()?;
        let receiver = &mut *receiver;
        match without_gil(py, move || receiver.recv_timeout(SIGNAL_CHECK)) {
            Err(RecvTimeoutError::Timeout) => {}
            message => return Ok(message.ok()),
        }
    }
}

/// For work that changes no file. After Ctrl-C it ends by itself.
pub fn in_background<T: Send + 'static>(py: Python, work: impl FnOnce() -> T + Send + 'static) -> PyResult<T> {
    let (sender, mut receiver) = channel();
    std::thread::Builder::new().spawn(move || sender.send(work()).is_ok())?;
    receive(py, &mut receiver)?.ok_or_else(failed)
}

pub fn failed() -> PyErr {
    raised(ErrorKind::Internal, "internal error, please report it: a thread failed")
}
