//! [`shardmill::loader`]. A plan crosses as JSON, so that it can be pickled for a loader's workers.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use arrow_schema::{DataType, FieldRef};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use shardmill::ErrorKind;
use shardmill::loader::{self, Loader};

use crate::arrays::Arrays;
use crate::errors::{OrRaise, raised};
use crate::exits::{Call, without_gil};
use crate::waiting::in_background;

fn refused(cause: serde_json::Error) -> PyErr {
    raised(ErrorKind::Usage, cause)
}

/// The plan, its version, and how many batches an epoch has.
#[pyfunction]
pub fn plan_batches(py: Python, dataset: PathBuf, request: &str) -> PyResult<(String, u64, u64)> {
    let _call = Call::begin(py);
    let request = serde_json::from_str(request).map_err(refused)?;
    let loader = in_background(py, move || Loader::open(&dataset, request))?.or_raise()?;
    Ok((serde_json::to_string(&loader).map_err(refused)?, loader.version, loader.batch_count()))
}

/// Each column of a plan's batches: its name, whether it has lists, and their length if all have the same.
#[pyfunction]
pub fn batch_columns(plan: &str) -> PyResult<Vec<(String, bool, Option<i32>)>> {
    let loader: Loader = serde_json::from_str(plan).map_err(refused)?;
    let about = |field: &FieldRef| match field.data_type() {
        DataType::FixedSizeList(_, length) => (field.name().clone(), true, Some(*length)),
        other => (field.name().clone(), matches!(other, DataType::List(_) | DataType::LargeList(_)), None),
    };
    Ok(loader.schema().fields().iter().map(about).collect())
}

#[pyclass(frozen, module = "shardmill._native")]
pub struct Batches {
    /// It is `None` only while it is dropped.
    batches: Option<Mutex<loader::Batches>>,
    /// A fork has none of the threads that read ahead, and a lock that one of them held stays taken there.
    process: u32,
    arrays: Arrays,
}

#[pymethods]
impl Batches {
    #[new]
    fn new(py: Python, plan: &str, epoch: u64, start_batch: u64, worker: (u64, u64), taken: u64) -> PyResult<Self> {
        let _call = Call::begin(py);
        let arrays = Arrays::new(py)?;
        let loader: Loader = serde_json::from_str(plan).map_err(refused)?;
        let batches = without_gil(py, || loader.resume(epoch, start_batch, worker, taken)).or_raise()?;
        Ok(Self { batches: Some(Mutex::new(batches)), process: std::process::id(), arrays })
    }

    fn __iter__(own: PyRef<Self>) -> PyRef<Self> {
        own
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let _call = Call::begin(py);
        py.check_signals()?;
        let batches = if std::process::id() == self.process { self.batches.as_ref() } else { None };
        let Some(batches) = batches else {
            let problem = "this pass was started before a fork; iterate over the batches afresh in the child";
            return Err(raised(ErrorKind::Usage, problem));
        };
        let batch = without_gil(py, || batches.lock().unwrap_or_else(PoisonError::into_inner).next());
        batch.map(|batch| self.arrays.of_batch(py, &batch.or_raise()?)).transpose()
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        // Closing the channel to those threads would take one of their locks.
        if std::process::id() != self.process {
            std::mem::forget(self.batches.take());
        }
    }
}
