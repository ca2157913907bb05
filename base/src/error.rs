//! One error type. Its message names the file, the column or key, and the remedy.

use std::fmt::Display;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::secrets::without_secrets;
use crate::wording::suggestion;

/// A result whose error is shardmill's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, broadly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The pipeline file or an argument is wrong.
    Usage,
    /// An input's content cannot be used.
    Input,
    /// A file could not be read or written, or changed while it was read. Trying again may help.
    Io,
    /// The output folder or its stored state cannot be used as it is.
    Output,
    /// Another process is writing to the output folder.
    Busy,
    /// The vocabularies do not fit the memory limit.
    Memory,
    /// A peer did not come, was lost, or does not match.
    Cluster,
    /// There is no GPU that can be used, or one has failed.
    Device,
    /// The ids have been ranked afresh since an encoder was opened.
    Generation,
    /// The caller asked for the work to stop.
    Stopped,
    /// A fault in shardmill.
    Internal,
}

/// An error. It prints as a message for people, and its fields say the same to a program.
///
/// ```
/// # use shardmill_base::error::Error;
/// let error = Error::input("it has a negative price").in_column("price").with_remedy("`filter` such rows out");
/// assert_eq!(error.to_string(), "column `price`: it has a negative price; `filter` such rows out");
/// assert_eq!(error.column(), Some("price"));
/// ```
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// Boxed, since every `Result` is as large as its error.
    #[serde(default)]
    fields: Box<Fields>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Fields {
    file: Option<String>,
    line: Option<u64>,
    column: Option<String>,
    step: Option<String>,
    /// The input whose columns it is about, where those are not the dataset's.
    input: Option<String>,
    remedy: Option<String>,
    /// The column is there, and its type is what is wrong.
    is_about_type: bool,
}

impl Error {
    /// What went wrong, broadly.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file, folder or URL that it is about. For a mistake in a pipeline, that is the pipeline file.
    pub fn file(&self) -> Option<&str> {
        self.fields.file.as_deref()
    }

    /// The line of that file, from 1.
    pub fn line(&self) -> Option<u64> {
        self.fields.line
    }

    /// The column that it is about.
    pub fn column(&self) -> Option<&str> {
        self.fields.column.as_deref()
    }

    /// The name of the step that it arose in.
    pub fn step(&self) -> Option<&str> {
        self.fields.step.as_deref()
    }

    /// What to do about it.
    pub fn remedy(&self) -> Option<&str> {
        self.fields.remedy.as_deref()
    }

    /// The pipeline file or an argument is wrong.
    pub fn usage(problem: impl Display) -> Self {
        Self::new(ErrorKind::Usage, problem)
    }

    /// An input's content cannot be used.
    pub fn input(problem: impl Display) -> Self {
        Self::new(ErrorKind::Input, problem)
    }

    /// Ends the message with what to do about it.
    pub fn with_remedy(mut self, remedy: impl Display) -> Self {
        let remedy = without_secrets(&remedy.to_string());
        self.message = format!("{}; {remedy}", self.message);
        self.fields.remedy = Some(remedy);
        self
    }

    /// Starts the message with the column that it is about.
    pub fn in_column(self, column: impl Display) -> Self {
        self.within(format!("column `{column}`")).with_column(column)
    }
}

/// For the crates of shardmill. Where a field is set twice, the first value stays, since it is nearest to the cause.
#[doc(hidden)]
impl Error {
    pub fn new(kind: ErrorKind, problem: impl Display) -> Self {
        Self { kind, message: without_secrets(&problem.to_string()), fields: Box::default() }
    }

    pub fn output(problem: impl Display) -> Self {
        Self::new(ErrorKind::Output, problem)
    }

    pub fn internal(problem: impl Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error, please report it: {problem}"))
    }

    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        // A bucket's error has passed through a reader or a writer, and names its object and its remedy already.
        if let Some(own) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Self>())
            && matches!(own.kind, ErrorKind::Io | ErrorKind::Stopped | ErrorKind::Busy | ErrorKind::Cluster)
        {
            return own.clone();
        }
        let error = Self::new(ErrorKind::Io, format!("cannot {action}: {cause}")).in_file(path.display());
        match cause.kind() {
            io::ErrorKind::NotFound => error.with_remedy("check the path"),
            io::ErrorKind::PermissionDenied => error.with_remedy("check its permissions"),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                error.with_remedy("free some space and run again")
            }
            _ => error,
        }
    }

    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Takes the nearest of the `known` names as the remedy, or else a list of them.
    pub fn suggesting<'a>(self, given: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match suggestion(given, known) {
            Some(suggestion) => self.with_remedy(suggestion),
            None => self,
        }
    }

    /// Starts the message with a place that is neither a file nor a column.
    pub fn within(mut self, place: impl Display) -> Self {
        self.message = format!("{}: {}", without_secrets(&place.to_string()), self.message);
        self
    }

    /// Starts the message with a file, a folder or a URL.
    pub fn in_file(self, file: impl Display) -> Self {
        self.within(&file).with_file(file)
    }

    /// Starts the message with a line of a file that is named later.
    pub fn at_line(self, line: u64) -> Self {
        self.within(format!("line {line}")).with_line(line)
    }

    /// Ends the message with a line of background.
    pub fn with_note(mut self, note: impl Display) -> Self {
        self.message = format!("{}\n  {}", self.message, without_secrets(&note.to_string()));
        self
    }

    #[doc(hidden)]
    pub fn about_input(mut self, input: &str) -> Self {
        self.fields.input = Some(input.to_owned());
        self
    }

    #[doc(hidden)]
    pub fn input_name(&self) -> Option<&str> {
        self.fields.input.as_deref()
    }

    /// Ends the message with the step, unless it names one already.
    pub fn in_step(mut self, step: &str) -> Self {
        if self.fields.step.is_none() {
            self.message = format!("{} (in `{step}`)", self.message);
        }
        self.with_step(step)
    }

    /// For a message that names the file already. So it is with the four that follow.
    pub fn with_file(mut self, file: impl Display) -> Self {
        self.fields.file.get_or_insert_with(|| without_secrets(&file.to_string()));
        self
    }

    pub fn with_line(mut self, line: u64) -> Self {
        self.fields.line.get_or_insert(line);
        self
    }

    pub fn with_step(mut self, step: &str) -> Self {
        self.fields.step.get_or_insert_with(|| step.to_owned());
        self
    }

    pub fn with_column(mut self, column: impl Display) -> Self {
        self.fields.column.get_or_insert_with(|| column.to_string());
        self
    }

    pub fn about_type_of(mut self, column: impl Display) -> Self {
        self.fields.is_about_type = true;
        self.with_column(column)
    }

    pub fn is_about_type(&self) -> bool {
        self.fields.is_about_type
    }

    /// The same error with its paths spelled in another way.
    pub fn respelled(mut self, respell: impl Fn(&str) -> String) -> Self {
        self.message = respell(&self.message);
        self.fields.file = self.fields.file.as_deref().map(&respell);
        self.fields.remedy = self.fields.remedy.as_deref().map(&respell);
        self
    }
}

/// Names the path and the action in an I/O error.
pub trait IoContext<T> {
    fn doing(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::io(action, path, &error))
    }
}

thread_local! {
    static EXPECTING_PANIC: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Runs code that may panic, as decoders do on some damaged files, and returns the panic's message.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let outer = EXPECTING_PANIC.replace(true);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    EXPECTING_PANIC.set(outer);
    outcome.map_err(|panic| panic_message(&*panic))
}

pub fn panic_message(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("unknown fault").to_owned()
}

/// Keeps the panics that [`catch_panic`] turns into errors off standard error.
pub fn silence_caught_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        if !EXPECTING_PANIC.get() {
            report(info);
        }
    }));
}
