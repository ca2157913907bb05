//! Functions in Python as steps of a pipeline.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use pyo3::prelude::*;
use shardmill::{Builder, Column, Error, ErrorKind, Needs, Registry, Result, Selector, Setting, Step};
use shardmill_base::config::{Node, Number, Value};

use crate::errors::keep_cause;
use crate::exits::with_gil;
use crate::tables::{self, Table};

/// Each step's name, its version, and what `shardmill._steps` has made of its function.
pub type Steps = Vec<(String, u32, Py<PyAny>)>;

/// The registry takes names that live for good, so each is leaked, but only once. The GIL is held around the lock.
static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Debug)]
struct Function {
    name: &'static str,
    version: u32,
    call: Arc<Py<PyAny>>,
    columns: Option<Selector>,
    /// The other options, as a JSON object.
    keywords: String,
}

pub fn registry(_: Python, steps: Steps) -> Registry {
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let mut registry = Registry::default();
    for (name, version, call) in steps {
        let name = names.get(name.as_str()).copied().unwrap_or_else(|| name.leak());
        names.insert(name);
        let function = Function { name, version, call: Arc::new(call), columns: None, keywords: String::new() };
        registry = registry.step(name, move |options| Ok(Box::new(function.with_options(options)?)));
    }
    registry
}

impl Function {
    fn with_options(&self, options: Setting) -> Result<Self> {
        let mut own = self.clone();
        let mut keywords = serde_json::Map::new();
        let entries = if matches!(options.node.value, Value::Null) { Vec::new() } else { options.entries()? };
        for (_, option) in entries {
            match (option.key, &option.node.value) {
                ("columns", Value::Null) => {}
                ("columns", _) => own.columns = Some(Selector::parse(option)?),
                // Like any option it is part of the step's signature, which is all that it is for.
                ("version", _) => {}
                (key, _) => _ = keywords.insert(key.to_owned(), as_json(option.node)),
            }
        }
        own.keywords = serde_json::Value::Object(keywords).to_string();
        Ok(own)
    }

    fn call(&self, py: Python, batch: RecordBatch) -> Result<RecordBatch> {
        let table = Table { schema: batch.schema(), batches: vec![batch] };
        let made = self.call.bind(py).call1((table, &self.keywords)).and_then(|made| tables::read(&made));
        let batch = made.map_err(|cause| self.failure(py, cause))?.pop();
        batch.ok_or_else(|| Error::internal("a table has no batch"))
    }

    fn failure(&self, py: Python, cause: PyErr) -> Error {
        let input_error = py.import("shardmill._errors").and_then(|errors| errors.getattr("InputError"));
        let error = if input_error.is_ok_and(|class| cause.is_instance(py, &class)) {
            Error::new(ErrorKind::Input, cause.value(py))
        } else {
            Error::usage(format!("it failed with {cause}"))
        };
        let error = error.with_step(self.name);
        keep_cause(py, &error, cause);
        error
    }
}

impl Step for Function {
    fn needs(&self) -> Needs {
        self.columns.iter().fold(Needs::default(), Needs::columns)
    }

    fn version(&self) -> u32 {
        self.version
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let columns: Vec<Column> = match &self.columns {
            Some(selector) => selector.columns(builder.columns())?,
            None => builder.columns().to_vec(),
        };
        let own = self.clone();
        builder.map_batches(&columns.iter().collect::<Vec<_>>(), move |batch| with_gil(|py| own.call(py, batch)))
    }
}

/// What stands in no quotes is a number or a truth value if it spells one.
fn as_json(node: &Node) -> serde_json::Value {
    match &node.value {
        Value::Null => serde_json::Value::Null,
        Value::Scalar { text, quoted: true } => text.as_str().into(),
        Value::Scalar { text, quoted: false } => {
            match (text.to_lowercase().as_str(), text.parse::<i64>(), Number::parse(text)) {
                ("true", ..) => true.into(),
                ("false", ..) => false.into(),
                (_, Ok(whole), _) => whole.into(),
                (_, _, Some(number)) if number.real().is_finite() => number.real().into(),
                _ => text.as_str().into(),
            }
        }
        Value::List(items) => items.iter().map(as_json).collect(),
        Value::Map(entries) => {
            entries.iter().map(|(key, value)| (key.text().unwrap_or_default(), as_json(value))).collect()
        }
    }
}
