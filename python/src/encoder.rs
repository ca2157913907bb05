//! [`shardmill::Encoder`].

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use shardmill::{Encoding, ErrorKind, Value};

use crate::errors::{OrRaise, raised};
use crate::exits::{Call, without_gil};
use crate::steps::{Steps, registry};
use crate::tables::{self, Table};
use crate::values::{from_python, push_from_python, to_python};
use crate::waiting::in_background;

/// So many rows are encoded between looks for Ctrl-C.
const SLICE_ROWS: usize = 1 << 17;

/// It never changes, and a refresh makes another. So there is no lock that a fork could catch in another thread's hands.
#[pyclass(frozen, module = "shardmill._native")]
pub struct Encoder {
    /// Only copies of it are refreshed.
    inner: shardmill::Encoder,
    encoding: Arc<Encoding>,
    /// Its columns' names, made once, since making and hashing them would take a good part of a record's time.
    inputs: Vec<Py<PyString>>,
    outputs: Vec<Py<PyString>>,
    /// A row of nulls. A copy of it has its keys in place, and never has to grow.
    empty_row: Py<PyDict>,
}

impl Encoder {
    fn of(py: Python, inner: shardmill::Encoder) -> PyResult<Self> {
        let encoding = inner.current();
        let names = |schema: &SchemaRef| {
            schema.fields().iter().map(|field| PyString::intern(py, field.name()).unbind()).collect()
        };
        let outputs: Vec<Py<PyString>> = names(encoding.outputs());
        let empty_row = PyDict::new(py);
        outputs.iter().try_for_each(|name| empty_row.set_item(name, py.None()))?;
        Ok(Self { inputs: names(encoding.inputs()), outputs, empty_row: empty_row.unbind(), inner, encoding })
    }

    fn as_dict<'py>(&self, py: Python<'py>, values: Vec<Value>) -> PyResult<Bound<'py, PyDict>> {
        let row = self.empty_row.bind(py).copy()?;
        for (name, value) in self.outputs.iter().zip(values) {
            row.set_item(name, to_python(py, value)?)?;
        }
        Ok(row)
    }

    fn with_batches(&self, py: Python, feature: Option<&str>, events: &[RecordBatch]) -> PyResult<Self> {
        let mut encoding = self.encoding.clone();
        for batch in events {
            encoding = Arc::new(encoding.with_events(feature, batch).or_raise()?);
        }
        let copy = |names: &[Py<PyString>]| names.iter().map(|name| name.clone_ref(py)).collect();
        Ok(Self {
            inner: self.inner.clone(),
            encoding,
            inputs: copy(&self.inputs),
            outputs: copy(&self.outputs),
            empty_row: self.empty_row.clone_ref(py),
        })
    }
}

/// Columns by their names.
type Lists<'py> = Vec<(String, Vec<Bound<'py, PyAny>>)>;

fn values_of(columns: &Lists) -> PyResult<Vec<Vec<Value>>> {
    columns.iter().map(|(name, cells)| cells.iter().map(|cell| from_python(cell, name)).collect()).collect()
}

/// A key's events may lie in any of a table's batches. There is at least one.
fn as_one(batches: &[RecordBatch]) -> PyResult<RecordBatch> {
    arrow_select::concat::concat_batches(batches[0].schema_ref(), batches).map_err(|cause| {
        raised(ErrorKind::Input, format!("the table is too large to be one batch ({cause}); give fewer keys"))
    })
}

fn transform(py: Python, encoding: &Encoding, batches: &[RecordBatch]) -> PyResult<Table> {
    let mut encoded = Vec::new();
    if encoding.has_sequence() {
        let events = as_one(batches)?;
        encoded.push(without_gil(py, || encoding.transform(&events)).or_raise()?);
        return Ok(Table { schema: encoding.outputs().clone(), batches: encoded });
    }
    for batch in batches {
        for start in (0..batch.num_rows().max(1)).step_by(SLICE_ROWS) {
            py.check_signals()?;
            let slice = batch.slice(start, SLICE_ROWS.min(batch.num_rows() - start));
            encoded.push(without_gil(py, || encoding.transform(&slice)).or_raise()?);
        }
    }
    Ok(Table { schema: encoding.outputs().clone(), batches: encoded })
}

#[pymethods]
impl Encoder {
    #[new]
    fn new(py: Python, folder: PathBuf, version: Option<u64>, is_pinned: bool, steps: Steps) -> PyResult<Self> {
        let _call = Call::begin(py);
        let registry = registry(py, steps);
        let inner = in_background(py, move || shardmill::Encoder::open_with(folder, version, &registry))?.or_raise()?;
        Self::of(py, if is_pinned { inner } else { inner.unpinned() })
    }

    /// The generation, the version, and the dataset's identity.
    fn commit(&self) -> (u64, u64, String) {
        (self.encoding.generation(), self.encoding.version(), self.encoding.identity().to_owned())
    }

    fn mark(&self) -> Option<String> {
        self.encoding.mark()
    }

    fn inputs(&self) -> Vec<String> {
        self.encoding.inputs().fields().iter().map(|field| field.name().clone()).collect()
    }

    /// `None` if nothing has changed.
    fn refreshed(&self, py: Python, ids_only: bool) -> PyResult<Option<Self>> {
        let _call = Call::begin(py);
        let copy = self.inner.clone();
        let copy =
            in_background(py, move || if ids_only { copy.refresh_ids_only() } else { copy.refresh() }.map(|_| copy))?
                .or_raise()?;
        if Arc::ptr_eq(&copy.current(), &self.encoding) {
            return Ok(None);
        }
        Self::of(py, copy).map(Some)
    }

    fn encode<'py>(&self, record: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let py = record.py();
        let _call = Call::begin(py);
        let mut values = Vec::with_capacity(self.inputs.len());
        for (name, field) in self.inputs.iter().zip(self.encoding.inputs().fields()) {
            match record.get_item(name)? {
                Some(value) => push_from_python(&mut values, &value, field.name())?,
                None => values.push(Value::Null),
            }
        }
        self.as_dict(py, self.encoding.encode_in_order(&values).or_raise()?)
    }

    fn has_sequence(&self) -> bool {
        self.encoding.has_sequence()
    }

    /// The row for one key's events in an Arrow table.
    fn encode_sequence<'py>(&self, table: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        let _call = Call::begin(table.py());
        self.as_dict(table.py(), self.encoding.encode_sequence(&as_one(&tables::read(table)?)?).or_raise()?)
    }

    fn encode_sequence_lists<'py>(&self, py: Python<'py>, columns: Lists) -> PyResult<Bound<'py, PyDict>> {
        let _call = Call::begin(py);
        let values = values_of(&columns)?;
        let named = columns.iter().zip(&values).map(|((name, _), values)| (name.as_str(), &values[..]));
        self.as_dict(py, self.encoding.encode_sequence(&self.encoding.rows_of(named).or_raise()?).or_raise()?)
    }

    fn transform(&self, table: &Bound<PyAny>) -> PyResult<Table> {
        let _call = Call::begin(table.py());
        transform(table.py(), &self.encoding, &tables::read(table)?)
    }

    fn transform_lists(&self, py: Python, columns: Lists) -> PyResult<Table> {
        let _call = Call::begin(py);
        let values = values_of(&columns)?;
        let named = columns.iter().zip(&values).map(|((name, _), values)| (name.as_str(), &values[..]));
        transform(py, &self.encoding, &[self.encoding.rows_of(named).or_raise()?])
    }

    fn history_features(&self) -> Vec<String> {
        self.encoding.history_features().map(str::to_owned).collect()
    }

    fn event_columns(&self, feature: Option<&str>) -> PyResult<Vec<String>> {
        let columns = self.encoding.event_columns(feature).or_raise()?;
        Ok(columns.fields().iter().map(|field| field.name().clone()).collect())
    }

    /// One that also sees the events in an Arrow table.
    fn with_events(&self, feature: Option<&str>, table: &Bound<PyAny>) -> PyResult<Self> {
        let _call = Call::begin(table.py());
        self.with_batches(table.py(), feature, &tables::read(table)?)
    }

    fn with_event_lists(&self, py: Python, feature: Option<&str>, columns: Lists) -> PyResult<Self> {
        let _call = Call::begin(py);
        let values = values_of(&columns)?;
        let named = columns.iter().zip(&values).map(|((name, _), values)| (name.as_str(), &values[..]));
        self.with_batches(py, feature, &[self.encoding.events_of(feature, named).or_raise()?])
    }

    fn decode<'py>(&self, py: Python<'py>, column: &str, ids: Vec<i64>) -> PyResult<Bound<'py, PyAny>> {
        let _call = Call::begin(py);
        to_python(py, Value::List(without_gil(py, || self.encoding.decode(column, &ids)).or_raise()?))
    }

    fn reassigned(&self, column: &str, since: u64) -> PyResult<Vec<i64>> {
        self.encoding.reassigned(column, since).or_raise()
    }

    fn embedding_sizes(&self) -> Vec<(String, (u64, u64))> {
        let sizes = self.encoding.embedding_sizes().into_iter();
        sizes.map(|(name, rows, width)| (name.to_owned(), (rows, width))).collect()
    }
}
