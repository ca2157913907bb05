//! The command line as a program, and the commands as functions. Each function returns its result as JSON.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use pyo3::prelude::*;
use serde_json::json;
use shardmill::cli::{self, Progress, WorkingFolder};
use shardmill::{Error, Event, Options, Pipeline, Result, Stop, commands};
use shardmill_base::config::parse_duration;

use crate::errors::OrRaise;
use crate::exits::{Call, without_gil};
use crate::flags::{self, Flags};
use crate::steps::{Steps, registry};
use crate::waiting::{failed, in_background, receive_polling};

#[pyfunction]
pub fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cli::main(arguments))
}

/// A pipeline file, a text, the keywords and the steps. If there is a text, that is the pipeline, and the file only says
/// where its paths start.
#[derive(FromPyObject)]
pub struct Given(PathBuf, Option<String>, Flags, Steps);

/// The caller's functions, which are called on the caller's thread.
struct Listeners<'py> {
    warn: Bound<'py, PyAny>,
    on_commit: Option<Bound<'py, PyAny>>,
    /// It says whether to stop.
    is_stopped: Option<Bound<'py, PyAny>>,
}

enum Message {
    Warning(String),
    /// Its summary as JSON.
    Commit(String),
    Done,
}

impl<'py> Listeners<'py> {
    fn of_warnings(warn: Bound<'py, PyAny>) -> Self {
        Self { warn, on_commit: None, is_stopped: None }
    }
}

#[pyfunction]
pub fn run(given: Given, warn: Bound<PyAny>) -> PyResult<String> {
    update(given, true, &Listeners::of_warnings(warn), |pipeline, options, _| {
        Ok(json!(commands::run(pipeline, options)?).to_string())
    })
}

#[pyfunction]
pub fn fit(given: Given, warn: Bound<PyAny>) -> PyResult<String> {
    update(given, false, &Listeners::of_warnings(warn), |pipeline, options, _| {
        Ok(json!(commands::fit(pipeline, options)?).to_string())
    })
}

#[pyfunction]
pub fn watch<'py>(
    given: Given,
    warn: Bound<'py, PyAny>,
    interval: &str,
    on_commit: Option<Bound<'py, PyAny>>,
    is_stopped: Option<Bound<'py, PyAny>>,
) -> PyResult<()> {
    let wrong = |_| Error::usage(format!("`interval` must be a time such as `30s`, but is `{interval}`"));
    let interval: Duration = parse_duration(interval).map_err(wrong).or_raise()?;
    update(given, false, &Listeners { warn, on_commit, is_stopped }, move |pipeline, options, messages| {
        commands::watch(pipeline, options, interval, |summary| {
            _ = messages.send(Message::Commit(json!(summary).to_string()))
        })
    })
}

#[pyfunction]
pub fn export(
    mut dataset: PathBuf,
    mut output: PathBuf,
    version: Option<u64>,
    steps: Steps,
    warn: Bound<PyAny>,
) -> PyResult<String> {
    let folder = WorkingFolder::fix(vec![&mut dataset, &mut output]);
    let registry = registry(warn.py(), steps);
    call(Options::default(), &folder, Progress::new(true), &Listeners::of_warnings(warn), move |_, _| {
        Ok(json!(commands::export(dataset, version, output, &registry)?).to_string())
    })
}

#[pyfunction]
pub fn version_of(py: Python, dataset: PathBuf, version: String) -> PyResult<u64> {
    let _call = Call::begin(py);
    in_background(py, move || commands::version_of(dataset, &version))?.or_raise()
}

#[pyfunction]
pub fn status(py: Python, dataset: PathBuf, version: Option<u64>) -> PyResult<String> {
    let _call = Call::begin(py);
    let read =
        move || version.map_or_else(|| commands::status(&dataset), |version| commands::status_at(&dataset, version));
    Ok(json!(in_background(py, read)?.or_raise()?).to_string())
}

#[pyfunction]
pub fn tag(py: Python, dataset: PathBuf, name: String, version: Option<u64>) -> PyResult<String> {
    let _call = Call::begin(py);
    Ok(json!(in_background(py, move || commands::tag(dataset, &name, version))?.or_raise()?).to_string())
}

#[pyfunction]
pub fn delete_tag(py: Python, dataset: PathBuf, name: String) -> PyResult<()> {
    let _call = Call::begin(py);
    in_background(py, move || commands::delete_tag(dataset, &name))?.or_raise()
}

#[pyfunction]
pub fn rollback(mut dataset: PathBuf, version: u64, steps: Steps, warn: Bound<PyAny>) -> PyResult<String> {
    let folder = WorkingFolder::fix(vec![&mut dataset]);
    let registry = registry(warn.py(), steps);
    call(Options::default(), &folder, Progress::new(true), &Listeners::of_warnings(warn), move |options, _| {
        Ok(json!(commands::rollback(dataset, version, &registry, options)?).to_string())
    })
}

fn update<T: Send + 'static>(
    Given(mut file, text, flags, steps): Given,
    may_rewrite: bool,
    listeners: &Listeners,
    command: impl FnOnce(&Pipeline, &Options, &Sender<Message>) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let folder = WorkingFolder::fix(vec![&mut file]);
    let options =
        flags::options(&flags, may_rewrite, &folder).map_err(|error| folder.shorten_error(&error)).or_raise()?;
    let registry = registry(listeners.warn.py(), steps);
    call(options, &folder, Progress::new(flags.contains_key("quiet")), listeners, move |options, messages| {
        let pipeline = match text {
            Some(text) => Pipeline::parse_with(&text, file.parent().unwrap_or(Path::new("")), &registry)?,
            None => Pipeline::load_with(&file, &registry)?,
        };
        command(&pipeline, options, messages)
    })
}

/// Does the work on another thread. An exception from a listener or a signal stops it, and it then clears up.
fn call<T: Send + 'static>(
    options: Options,
    folder: &WorkingFolder,
    progress: Progress,
    Listeners { warn, on_commit, is_stopped }: &Listeners,
    work: impl FnOnce(&Options, &Sender<Message>) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let py = warn.py();
    let _call = Call::begin(py);
    let stop = Stop::default();
    let (sender, mut messages) = channel();
    let warnings = sender.clone();
    let shown = progress.clone();
    let options = options.stop(stop.clone()).on_event(move |event| match event {
        Event::Warning(warning) => _ = warnings.send(Message::Warning(warning.clone())),
        other => shown.show(other),
    });
    let working = std::thread::Builder::new().spawn(move || {
        let outcome = work(&options, &sender);
        progress.clear();
        _ = sender.send(Message::Done);
        outcome
    })?;
    let poll = || {
        if let Some(is_stopped) = is_stopped
            && is_stopped.call0()?.is_truthy()?
        {
            stop.request();
        }
        Ok(())
    };
    let mut listen = || loop {
        match (receive_polling(py, &mut messages, poll)?, on_commit) {
            (Some(Message::Warning(warning)), _) => _ = warn.call1((folder.shorten(&warning),))?,
            (Some(Message::Commit(summary)), Some(on_commit)) => _ = on_commit.call1((summary,))?,
            (Some(Message::Commit(_)), None) => {}
            (Some(Message::Done) | None, _) => return PyResult::Ok(()),
        }
    };
    let listened = listen().inspect_err(|_| stop.request());
    let outcome = without_gil(py, || working.join());
    listened?;
    outcome.map_err(|_| failed())?.map_err(|error| folder.shorten_error(&error)).or_raise()
}
