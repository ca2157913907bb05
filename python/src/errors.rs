//! The library's errors as the exceptions of `shardmill._errors`.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use shardmill::{Error, ErrorKind};

/// The latest exceptions of steps' functions, each with the message that stands for it. The library's errors hold only
/// text, since they may cross machines. The GIL is held around the lock, and no Python code runs under it.
static CAUSES: Mutex<VecDeque<(String, PyErr)>> = Mutex::new(VecDeque::new());
/// Some are never asked for, as when a file is skipped, and each keeps its frames alive.
const MOST_CAUSES: usize = 32;

/// Has the exception that `error` later becomes raised from `cause`.
pub fn keep_cause(_: Python, error: &Error, cause: PyErr) {
    let mut causes = CAUSES.lock().unwrap_or_else(PoisonError::into_inner);
    causes.push_back((error.to_string(), cause));
    let oldest = if causes.len() > MOST_CAUSES { causes.pop_front() } else { None };
    drop(causes);
    drop(oldest);
}

fn take_cause(_: Python, error: &Error) -> Option<PyErr> {
    error.step()?;
    let message = error.to_string();
    let mut causes = CAUSES.lock().unwrap_or_else(PoisonError::into_inner);
    let place = causes.iter().rposition(|(own, _)| message.contains(own))?;
    causes.remove(place).map(|(_, cause)| cause)
}

pub fn raised(kind: ErrorKind, message: impl Display) -> PyErr {
    exception(&Error::new(kind, message))
}

pub fn exception(error: &Error) -> PyErr {
    let name = match error.kind() {
        ErrorKind::Usage => "UsageError",
        ErrorKind::Input => "InputError",
        ErrorKind::Io => "StorageError",
        ErrorKind::Output => "OutputError",
        ErrorKind::Busy => "BusyError",
        ErrorKind::Memory => "MemoryLimitError",
        ErrorKind::Cluster => "ClusterError",
        ErrorKind::Device => "DeviceError",
        ErrorKind::Generation => "GenerationError",
        _ => "ShardmillError",
    };
    let make = |py: Python| -> PyResult<PyErr> {
        let cause = match take_cause(py, error) {
            // Ctrl-C and `sys.exit` are no faults of the step.
            Some(cause) if !cause.is_instance_of::<PyException>(py) => return Ok(cause),
            cause => cause,
        };
        let made = py.import("shardmill._errors")?.call_method1(name, (error.to_string(),))?;
        made.setattr("file", error.file())?;
        made.setattr("line", error.line())?;
        made.setattr("column", error.column())?;
        made.setattr("step", error.step())?;
        made.setattr("remedy", error.remedy())?;
        let raised = PyErr::from_value(made);
        if cause.is_some() {
            raised.set_cause(py, cause);
        }
        Ok(raised)
    };
    Python::attach(make).unwrap_or_else(|failure| failure)
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(&error))
    }
}
