//! The library's errors as the exceptions of `shardmill._errors`.

use pyo3::prelude::*;
use shardmill::{Error, ErrorKind};

pub fn raised(kind: ErrorKind, message: impl ToString) -> PyErr {
    let name = match kind {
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
    Python::attach(|py| {
        let made = py.import("shardmill._errors").and_then(|module| module.call_method1(name, (message.to_string(),)));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| raised(error.kind(), error))
    }
}
