//! Tables cross through the Arrow C stream interface, with no copy.

use std::ffi::CStr;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use shardmill::{ErrorKind, Value};

use crate::errors::{OrRaise, raised};
use crate::values::to_python;

const STREAM: &CStr = c"arrow_array_stream";

/// The batches of anything that has `__arrow_c_stream__`. A table with no rows has one.
pub fn read(table: &Bound<PyAny>) -> PyResult<Vec<RecordBatch>> {
    let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(STREAM))?.cast::<FFI_ArrowArrayStream>();
    let refused = |cause: ArrowError| raised(ErrorKind::Input, format!("the table cannot be read as Arrow: {cause}"));
    // SAFETY: a capsule of this name holds a stream. It is moved out, and a released one is left behind.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr()) }.map_err(refused)?;
    let (empty, batches) =
        (RecordBatch::new_empty(reader.schema()), reader.collect::<Result<Vec<_>, _>>().map_err(refused)?);
    Ok(if batches.is_empty() { vec![empty] } else { batches })
}

#[pyclass(frozen, module = "shardmill._native")]
pub struct Table {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

#[pymethods]
impl Table {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface leaves a cast to the caller.
        drop(requested_schema);
        let reader = RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }

    /// Each column as a list.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let columns = PyDict::new(py);
        for (index, field) in self.schema.fields().iter().enumerate() {
            let parts = self
                .batches
                .iter()
                .map(|batch| Value::all_in(batch.column(index)))
                .collect::<Result<Vec<_>, _>>()
                .or_raise()?;
            columns.set_item(field.name(), to_python(py, Value::List(parts.concat()))?)?;
        }
        Ok(columns)
    }
}
