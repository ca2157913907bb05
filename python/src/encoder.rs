//! [`shardmill::Encoder`].

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use shardmill::{Encoding, Value};

use crate::errors::OrRaise;
use crate::tables::{self, Table};
use crate::values::{from_python, to_python};
use crate::waiting::in_background;

/// So many rows are encoded between looks for Ctrl-C.
const SLICE_ROWS: usize = 1 << 17;

#[pyclass(frozen, module = "shardmill._native")]
pub struct Encoder {
    inner: Arc<shardmill::Encoder>,
    names: Mutex<Option<Arc<Names>>>,
}

/// Its columns' names, made once, since making and hashing them would take a good part of a record's time.
struct Names {
    schemas: [SchemaRef; 2],
    inputs: Vec<Py<PyString>>,
    outputs: Vec<Py<PyString>>,
}

impl Encoder {
    fn names(&self, py: Python, encoding: &Encoding) -> Arc<Names> {
        let cached = || self.names.lock().unwrap_or_else(PoisonError::into_inner);
        let is_current = |names: &Arc<Names>| {
            Arc::ptr_eq(&names.schemas[0], encoding.inputs()) && Arc::ptr_eq(&names.schemas[1], encoding.outputs())
        };
        let known = cached().clone().filter(is_current);
        known.unwrap_or_else(|| {
            let schemas = [encoding.inputs().clone(), encoding.outputs().clone()];
            let [inputs, outputs] = schemas.each_ref().map(|schema| {
                schema.fields().iter().map(|field| PyString::intern(py, field.name()).unbind()).collect()
            });
            cached().insert(Arc::new(Names { schemas, inputs, outputs })).clone()
        })
    }
}

fn transform(py: Python, encoding: &Encoding, batches: &[RecordBatch]) -> PyResult<Table> {
    let mut encoded = Vec::new();
    for batch in batches {
        for start in (0..batch.num_rows().max(1)).step_by(SLICE_ROWS) {
            py.check_signals()?;
            let slice = batch.slice(start, SLICE_ROWS.min(batch.num_rows() - start));
            encoded.push(py.detach(|| encoding.transform(&slice)).or_raise()?);
        }
    }
    Ok(Table { schema: encoding.outputs().clone(), batches: encoded })
}

#[pymethods]
impl Encoder {
    #[new]
    fn new(py: Python, folder: PathBuf, version: Option<u64>, is_pinned: bool) -> PyResult<Self> {
        let inner = in_background(py, move || shardmill::Encoder::open(folder, version))?.or_raise()?;
        Ok(Self { inner: Arc::new(if is_pinned { inner } else { inner.unpinned() }), names: Mutex::default() })
    }

    /// The generation, the version, and the dataset's identity.
    fn commit(&self) -> (u64, u64, String) {
        let encoding = self.inner.current();
        (encoding.generation(), encoding.version(), encoding.identity().to_owned())
    }

    fn inputs(&self) -> Vec<String> {
        self.inner.current().inputs().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn refresh(&self, py: Python) -> PyResult<bool> {
        let inner = self.inner.clone();
        in_background(py, move || inner.refresh())?.or_raise()
    }

    fn encode<'py>(&self, record: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let (py, encoding) = (record.py(), self.inner.current());
        let (names, mut values) = (self.names(py, &encoding), Vec::with_capacity(encoding.inputs().fields().len()));
        for (name, field) in names.inputs.iter().zip(encoding.inputs().fields()) {
            values.push(record.get_item(name)?.map_or(Ok(Value::Null), |value| from_python(&value, field.name()))?);
        }
        let row = PyDict::new(py);
        for (name, value) in names.outputs.iter().zip(encoding.encode_in_order(&values).or_raise()?) {
            row.set_item(name, to_python(py, value)?)?;
        }
        Ok(row)
    }

    fn transform(&self, table: &Bound<PyAny>) -> PyResult<Table> {
        transform(table.py(), &self.inner.current(), &tables::read(table)?)
    }

    fn transform_lists(&self, py: Python, columns: Vec<(String, Vec<Bound<PyAny>>)>) -> PyResult<Table> {
        let values = columns.iter().map(|(name, cells)| cells.iter().map(|cell| from_python(cell, name)).collect());
        let (values, encoding) = (values.collect::<PyResult<Vec<Vec<Value>>>>()?, self.inner.current());
        let rows =
            encoding.rows_of(columns.iter().zip(&values).map(|((name, _), values)| (name.as_str(), &values[..])));
        transform(py, &encoding, &[rows.or_raise()?])
    }

    fn decode<'py>(&self, py: Python<'py>, column: &str, ids: Vec<i64>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, Value::List(py.detach(|| self.inner.current().decode(column, &ids)).or_raise()?))
    }

    fn embedding_sizes(&self) -> Vec<(String, (u64, u64))> {
        self.inner
            .current()
            .embedding_sizes()
            .into_iter()
            .map(|(name, rows, width)| (name.to_owned(), (rows, width)))
            .collect()
    }
}
