//! What the command prints: results to standard output, progress and messages to standard error.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::json;
use shardmill_base::wording::{counted, grouped};

use crate::{Error, Event, Summary, Transformed};

#[derive(Clone)]
pub(super) struct Console {
    json: bool,
    quiet: bool,
    /// While a commit is under way. It draws only on a terminal.
    bar: Arc<Mutex<Option<ProgressBar>>>,
    /// Why a result could not be printed.
    unprinted: Arc<OnceLock<Error>>,
    has_findings: Arc<AtomicBool>,
    /// A program that takes the warnings and the results in place of the terminal.
    caller: Option<Arc<dyn Fn(Told) + Send + Sync>>,
}

/// What a command hands to a program that calls it.
pub enum Told {
    /// Something that does not stop the work.
    Warning(String),
    /// What `--json` would print.
    Result(String),
}

impl Console {
    pub fn new(json: bool, quiet: bool) -> Self {
        Self { json, quiet, bar: Arc::default(), unprinted: Arc::default(), has_findings: Arc::default(), caller: None }
    }

    pub fn telling(self, caller: impl Fn(Told) + Send + Sync + 'static) -> Self {
        Self { json: true, caller: Some(Arc::new(caller)), ..self }
    }

    pub fn event(&self, event: &Event) {
        match event {
            Event::Warning(warning) => match &self.caller {
                Some(caller) => caller(Told::Warning(warning.clone())),
                None => self.message(format!("warning: {warning}")),
            },
            Event::Note(note) => self.note(note),
            &Event::Progress { read, written } if !self.quiet => {
                let mut bar = self.bar.lock().unwrap_or_else(PoisonError::into_inner);
                let bar = bar.get_or_insert_with(|| new_bar("rows"));
                let (verb, (done, total)) =
                    if read.0 < read.1 || written.1 == 0 { ("reading", read) } else { ("writing", written) };
                bar.set_message(format!("{verb} {} of {} rows", grouped(done), grouped(total)));
                bar.set_length(read.1 + written.1);
                bar.set_position(read.0 + written.0);
            }
            &Event::Values(done, total) if !self.quiet => {
                let mut bar = self.bar.lock().unwrap_or_else(PoisonError::into_inner);
                let bar = bar.get_or_insert_with(|| new_bar("values"));
                bar.set_message(format!("{}%", 100 * done / total.max(1)));
                bar.set_length(total);
                bar.set_position(done);
            }
            Event::Progress { .. } | Event::Values(..) => {}
        }
    }

    pub fn error(&self, error: &Error) {
        self.message(format!("error: {error}"));
        self.record_error(error);
    }

    pub fn record_error(&self, error: &Error) {
        if !self.has_findings.load(Ordering::Relaxed) {
            self.record(&json!({"error": {
                "kind": error.kind(),
                "message": error.to_string(),
                "file": error.file(),
                "line": error.line(),
                "column": error.column(),
                "step": error.step(),
                "remedy": error.remedy(),
            }}));
        }
    }

    /// A result that says itself what is wrong. It stays the only line of JSON, though the command fails.
    pub fn record_findings(&self, result: &impl Serialize) {
        self.note_findings();
        self.record(result);
    }

    /// Says the same of the result that has been recorded.
    pub fn note_findings(&self) {
        self.has_findings.store(true, Ordering::Relaxed);
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    pub fn message(&self, message: impl Display) {
        self.clear_bar();
        _ = writeln!(std::io::stderr(), "{}", printable(&message.to_string()));
    }

    /// A message that `--quiet` leaves out.
    pub fn note(&self, message: impl Display) {
        if !self.quiet {
            self.message(message);
        }
    }

    /// A result for people, unless they asked for none or for JSON.
    pub fn say(&self, text: impl Display) {
        if !self.quiet && !self.json {
            self.print(printable(&text.to_string()));
        }
    }

    /// A result for programs, if they asked for it.
    pub fn record(&self, result: &impl Serialize) {
        if let Some(line) = self.json.then(|| serde_json::to_string(result).ok()).flatten() {
            match &self.caller {
                Some(caller) => caller(Told::Result(line)),
                None => self.print(line),
            }
        }
    }

    /// A result that is a file's text, which `--quiet` does not hide. In JSON it goes under `key`.
    pub fn file(&self, key: &str, text: &str) {
        if self.json { self.record(&json!({key: text})) } else { self.print(text.trim_end()) }
    }

    pub fn summary(&self, folder: &Path, summary: &Summary) {
        self.record(summary);
        self.say(describe(folder, summary));
    }

    pub fn transformed(&self, folder: &Path, done: &Transformed) {
        self.record(done);
        let rows = counted(done.rows_written, "row");
        let files = counted(done.files.len() as u64, "file");
        self.say(format!(
            "{}: wrote {rows} to {files} in {:.2} s, encoded as in version {}",
            folder.display(),
            done.seconds,
            done.version
        ));
    }

    /// A closed pipe is no reason to fail work that is done.
    pub fn print(&self, text: impl Display) {
        self.clear_bar();
        if let Some(error) =
            writeln!(std::io::stdout(), "{text}").err().filter(|error| error.kind() != std::io::ErrorKind::BrokenPipe)
        {
            _ = self.unprinted.set(Error::io("write", Path::new("standard output"), &error));
        }
    }

    pub fn check_printed(&self) -> Result<(), Error> {
        self.unprinted.get().cloned().map_or(Ok(()), Err)
    }

    pub fn clear_bar(&self) {
        if let Some(bar) = self.bar.lock().unwrap_or_else(PoisonError::into_inner).take() {
            bar.finish_and_clear();
        }
    }
}

/// Shows progress and notes on standard error, for a program that calls the commands' functions.
#[derive(Clone)]
pub struct Progress(Console);

impl Progress {
    /// With `quiet` it shows only warnings.
    pub fn new(quiet: bool) -> Self {
        Self(Console::new(false, quiet))
    }

    /// Give it to [`Options::on_event`](crate::Options::on_event).
    pub fn show(&self, event: &Event) {
        self.0.event(event);
    }

    /// Takes the bar away, once the work has ended.
    pub fn clear(&self) {
        self.0.clear_bar();
    }
}

fn new_bar(unit: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {{msg}}, {{rate}} {unit}/s, {{eta}} left"))
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let rate = |state: &indicatif::ProgressState, text: &mut dyn std::fmt::Write| {
        _ = text.write_str(&grouped(state.per_sec() as u64))
    };
    let bar = ProgressBar::no_length().with_style(style.with_key("rate", rate));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// Names come from files, and must not drive the terminal.
fn printable(text: &str) -> String {
    let safe = |character: char| {
        if character.is_control() && character != '\n' {
            character.escape_default().to_string()
        } else {
            character.into()
        }
    };
    text.chars().map(safe).collect()
}

fn describe(folder: &Path, summary: &Summary) -> String {
    let folder = folder.display();
    let version = summary.version;
    let skipped = if summary.files_skipped > 0 {
        format!("; skipped {}", counted(summary.files_skipped, "bad file"))
    } else {
        String::new()
    };
    match &summary.dry_run {
        Some(actions) if !actions.is_empty() => {
            let checks = summary
                .checks
                .iter()
                .map(|own| format!("{} {}", if own.passed { "passes" } else { "FAILS" }, own.message));
            return actions.iter().map(|action| format!("would {action}")).chain(checks).collect::<Vec<_>>().join("\n");
        }
        _ if version == 0 => {
            return format!(
                "{folder}: nothing to write, since no file of a fitted split is ready, and within its `window` and `filters`{skipped}"
            );
        }
        _ if !summary.committed => return format!("{folder}: version {version} is up to date{skipped}"),
        _ => {}
    }
    let rows_removed = counted(summary.rows_removed, "row");
    let removed = match summary.files_removed {
        0 => format!("took out {rows_removed}"),
        files => format!("removed {} ({rows_removed})", counted(files, "file")),
    };
    let parts = [
        (summary.files_added, format!("added {}", counted(summary.files_added, "file"))),
        (summary.files_removed + summary.rows_removed, removed),
        (1, format!("read {}", counted(summary.rows_read, "row"))),
        (summary.shards_written, format!("wrote {}", counted(summary.shards_written, "shard"))),
        (summary.new_ids, format!("gave out {}", counted(summary.new_ids, "id"))),
    ];
    let done: Vec<String> = parts.into_iter().filter(|(amount, _)| *amount > 0).map(|(_, part)| part).collect();
    format!("{folder}: version {version} in {:.2} s: {}{skipped}", summary.seconds, done.join(", "))
}
