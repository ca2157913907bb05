//! Python's values and the library's. `shardmill._values` deals with the rarer types.

use std::sync::OnceLock;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyTuple};
use shardmill::Error;
use shardmill::{ErrorKind, TimeKind, Value};

use crate::errors::exception;
use crate::errors::raised;
use crate::exits::Call;

/// That of a column's nesting.
const DEEPEST: usize = 32;
const HELPERS: &str = "shardmill._values";
/// In the order of their numbers there.
const TIME_KINDS: [TimeKind; 5] =
    [TimeKind::Date, TimeKind::Local, TimeKind::Instant, TimeKind::OfDay, TimeKind::Duration];

pub fn from_python(object: &Bound<PyAny>, column: &str) -> PyResult<Value> {
    convert(object, 0).map_err(|cause| {
        if cause.is_instance_of::<pyo3::exceptions::PyException>(object.py()) {
            exception(&Error::input(cause.value(object.py())).in_column(column))
        } else {
            cause
        }
    })
}

/// The same, to the end of a record. Plain text and integers go there straight, since a record has dozens.
#[inline]
pub fn push_from_python(values: &mut Vec<Value>, object: &Bound<PyAny>, column: &str) -> PyResult<()> {
    if let Ok(text) = object.cast_exact::<PyString>()
        && let Ok(text) = text.to_str()
    {
        values.push(Value::Text(text.to_owned()));
    } else if object.is_exact_instance_of::<PyInt>()
        && let Ok(whole) = object.extract::<i64>()
    {
        values.push(Value::Int(whole.into()));
    } else {
        values.push(from_python(object, column)?);
    }
    Ok(())
}

/// An error if a cell is nested too deep, or holds itself. pyarrow would crash on it.
#[pyfunction]
pub fn check_nesting(column: &str, cells: &Bound<PyList>) -> PyResult<()> {
    let _call = Call::begin(cells.py());
    for cell in cells {
        if is_too_deep(&cell, 0)? {
            let problem = format!("its value is nested more than {DEEPEST} levels deep; flatten it");
            return Err(exception(&Error::input(problem).in_column(column)));
        }
    }
    Ok(())
}

fn is_too_deep(object: &Bound<PyAny>, depth: usize) -> PyResult<bool> {
    let items = if object.is_instance_of::<PyString>()
        || object.is_instance_of::<PyInt>()
        || object.is_instance_of::<PyFloat>()
    {
        return Ok(false);
    } else if object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PySet>()
    {
        object.clone()
    } else if let Ok(fields) = object.cast::<PyDict>() {
        fields.values().into_any()
    } else if is_array_of_objects(object) {
        object.getattr("flat")?
    } else {
        return Ok(false);
    };
    if depth > 2 * DEEPEST {
        return Ok(true);
    }
    for item in items.try_iter()? {
        if is_too_deep(&item?, depth + 1)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_array_of_objects(object: &Bound<PyAny>) -> bool {
    let has_objects = || object.getattr("dtype")?.getattr("hasobject")?.is_truthy();
    object.get_type().name().is_ok_and(|name| name == "ndarray") && has_objects().unwrap_or(false)
}

/// What is used of `shardmill._values`. An import takes longer than a conversion, so it is done once.
struct Helpers {
    to_plain: Py<PyAny>,
    epoch_date: Py<PyAny>,
    epoch: Py<PyAny>,
    utc_epoch: Py<PyAny>,
    /// The names of a `timedelta`'s fields, with the nanoseconds in each.
    fields: [(Py<PyString>, i128); 3],
    tzinfo: Py<PyString>,
}

impl Helpers {
    fn get(py: Python<'_>) -> PyResult<&'static Self> {
        // It is set with the GIL held and in one step, so a fork never finds it half set.
        static ONCE: OnceLock<Helpers> = OnceLock::new();
        if let Some(helpers) = ONCE.get() {
            return Ok(helpers);
        }
        let module = py.import(HELPERS)?;
        let member = |name: &str| module.getattr(name).map(Bound::unbind);
        let name = |name: &str| PyString::intern(py, name).unbind();
        let helpers = Self {
            to_plain: member("to_plain")?,
            epoch_date: member("EPOCH_DATE")?,
            epoch: member("EPOCH")?,
            utc_epoch: member("UTC_EPOCH")?,
            fields: [
                (name("days"), 86_400_000_000_000),
                (name("seconds"), 1_000_000_000),
                (name("microseconds"), 1_000),
            ],
            tzinfo: name("tzinfo"),
        };
        Ok(ONCE.get_or_init(|| helpers))
    }

    /// A `date` or a `datetime` that is of no subclass. These are common, and a call of `to_plain` would cost a
    /// microsecond for each.
    fn plain_time(&self, object: &Bound<PyAny>) -> PyResult<Option<Value>> {
        let py = object.py();
        let has_type_of = |other: &Py<PyAny>| object.get_type().is(other.bind(py).get_type());
        let (kind, epoch) = if has_type_of(&self.epoch_date) {
            (TimeKind::Date, &self.epoch_date)
        } else if !has_type_of(&self.epoch) {
            return Ok(None);
        } else if object.getattr(&self.tzinfo)?.is_none() {
            (TimeKind::Local, &self.epoch)
        } else {
            (TimeKind::Instant, &self.utc_epoch)
        };
        // It fails for a zone that has no offset, which `to_plain` takes for none.
        let Ok(length) = object.sub(epoch) else { return Ok(None) };
        let mut nanoseconds = 0;
        for (name, each) in &self.fields {
            nanoseconds += i128::from(length.getattr(name)?.extract::<i64>()?) * each;
        }
        Ok(Some(Value::Time(kind, nanoseconds)))
    }
}

fn convert(object: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    if depth > 2 * DEEPEST {
        return Err(raised(
            ErrorKind::Input,
            format!("its value is nested more than {DEEPEST} levels deep; flatten it"),
        ));
    }
    let inner = |item: Bound<PyAny>| convert(&item, depth + 1);
    Ok(if let Ok(text) = object.cast::<PyString>() {
        text.to_str()?.into()
    } else if object.is_none() {
        Value::Null
    } else if let Ok(flag) = object.cast::<PyBool>() {
        flag.is_true().into()
    } else if object.is_instance_of::<PyInt>() {
        object.extract::<i64>().map(i128::from).or_else(|_| object.extract()).map(Value::Int)?
    } else if let Ok(real) = object.cast::<PyFloat>() {
        real.value().into()
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        bytes.as_bytes().into()
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        Value::List(object.try_iter()?.map(|item| inner(item?)).collect::<PyResult<_>>()?)
    } else if let Ok(fields) = object.cast::<PyDict>() {
        match fields.keys().extract::<Vec<String>>() {
            Ok(names) => Value::Struct(
                names
                    .into_iter()
                    .zip(fields.values())
                    .map(|(name, field)| Ok((name, inner(field)?)))
                    .collect::<PyResult<_>>()?,
            ),
            Err(_) => inner(fields.items().into_any())?,
        }
    } else if let Some(time) = Helpers::get(object.py())?.plain_time(object)? {
        time
    } else {
        let to_plain = Helpers::get(object.py())?.to_plain.bind(object.py());
        let (kind, plain): (Option<usize>, Bound<PyAny>) = to_plain.call1((object,))?.extract()?;
        match kind.map(|kind| TIME_KINDS.get(kind)) {
            Some(Some(&kind)) => Value::Time(kind, plain.extract()?),
            Some(None) => Value::Decimal(plain.extract()?),
            None => inner(plain)?,
        }
    })
}

#[inline]
pub fn to_python<'py>(py: Python<'py>, value: Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Int(whole) => {
            i64::try_from(whole).map_or_else(|_| whole.into_bound_py_any(py), |whole| whole.into_bound_py_any(py))
        }
        Value::Float(real) => real.into_bound_py_any(py),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
        Value::List(items) => {
            items.into_iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Struct(fields) => {
            let dict = PyDict::new(py);
            fields
                .into_iter()
                .try_for_each(|(name, field)| dict.set_item(name, to_python(py, field)?))
                .map(|()| dict.into_any())
        }
        Value::Decimal(digits) => py.import("decimal")?.call_method1("Decimal", (digits,)),
        Value::Time(kind, nanoseconds) => {
            py.import(HELPERS)?.call_method1("to_time", (TIME_KINDS.iter().position(|&own| own == kind), nanoseconds))
        }
        _ => Ok(py.None().into_bound(py)),
    }
}
