//! `inputs` and `fit`.

use std::collections::BTreeSet;

use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape, names};

use super::division::{self, Division};
use super::exclude::{self, Exclude};
use super::names::Names;
use crate::source::{CsvOptions, ReadOptions, Window};
use crate::steps::history::event_input_name;
use crate::steps::{Conditions, EVENT_INPUT_KEYS, EventInput, NamedStep};

pub(crate) const MOST_SPLITS: usize = 4096;

pub(super) const KEYS: &[Key] = &[
    Key::required("path", Shape::TEXTS, "A file, a folder, a glob, a URL, or a list of them."),
    Key::optional("format", Shape::Defined("source"), "The format of the files. It is detected if left out."),
    Key::optional("csv", CsvOptions::SHAPE, "How to read CSV, where that cannot be detected."),
    Key::optional("filters", Conditions::SHAPE, "What a row must pass."),
    Key::optional("split", Shape::Table(division::KEYS), "Divides the rows among several splits."),
    Key::optional("window", Window::SHAPE, "Keeps only the latest files in the dataset."),
    Key::optional("ready", Shape::Text, "A marker file, such as `_SUCCESS`. A folder without it is not read."),
    Key::optional(
        "on_missing",
        Shape::Choice(|| names(&ON_MISSING)),
        "What to do when a file has gone. Default: `retract`.",
    ),
    Key::optional("on_bad_file", Shape::Choice(|| names(&ON_BAD_FILE)), "What to do with a file that cannot be read."),
    Key::optional("optional_columns", Shape::TEXTS, "Columns that are null in the files that lack them."),
    Key::optional(
        "exclude",
        Shape::OneOrMore(&Shape::Table(exclude::KEYS)),
        "Values whose rows are erased, and never come in again.",
    ),
];

/// Names in the output folder that a split's folder cannot take.
const RESERVED: [&str; 5] = ["categories", "manifest.json", "stats.json", "dataset_info.json", "model_size.json"];

const ON_MISSING: [(&str, OnMissing); 2] = [("retract", OnMissing::Retract), ("keep", OnMissing::Keep)];

const ON_BAD_FILE: [(&str, OnBadFile); 2] = [("fail", OnBadFile::Fail), ("skip", OnBadFile::Skip)];

#[derive(Clone, Debug)]
pub(crate) struct Split {
    pub name: String,
    /// Whether it feeds the fitted steps.
    pub fit: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub name: String,
    /// The pipeline's splits that its rows go to: one with its own name, unless it is divided.
    pub splits: Vec<usize>,
    /// Whether one of them is fitted.
    pub fit: bool,
    pub division: Division,
    pub filters: Option<Conditions>,
    /// Files, folders and globs, as written.
    pub paths: Vec<String>,
    pub reading: ReadOptions,
    pub window: Option<Window>,
    pub ready: Option<String>,
    pub on_missing: OnMissing,
    /// The default depends on the command.
    pub on_bad_file: Option<OnBadFile>,
    /// Those that are null in the files that lack them.
    pub optional_columns: Vec<String>,
    pub excludes: Vec<Exclude>,
    pub origin: Node,
    /// For the `events` of a step, the names and globs of the columns that the step reads. Such an input has no split.
    pub event_columns: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnMissing {
    Retract,
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnBadFile {
    Fail,
    Skip,
}

impl Input {
    pub fn is_events(&self) -> bool {
        self.event_columns.is_some()
    }

    /// The names and globs of the columns that its options name.
    pub(super) fn named_columns(&self) -> Vec<String> {
        let mut names: Vec<String> = self.filters.iter().flat_map(Conditions::names).map(str::to_owned).collect();
        names.extend(self.division.names());
        names.extend(self.optional_columns.iter().chain(self.excludes.iter().map(|own| &own.column)).cloned());
        names
    }
}

pub(super) fn parse(setting: Setting, fit: Option<Setting>, known: Names) -> Result<(Vec<Input>, Vec<Split>)> {
    let entries = setting
        .entries()
        .map_err(|_| setting.must_be("a mapping from split names to paths, such as `train: data/`"))?;
    let mut splits = Vec::new();
    let mut inputs = entries
        .into_iter()
        .map(|(key, input)| parse_input(key, input, &mut splits, known))
        .collect::<Result<Vec<_>>>()?;
    if inputs.is_empty() {
        return Err(setting.error("`inputs` is empty").with_remedy("add a split, such as `train: data/`"));
    }
    let fitted = match fit {
        Some(fit) if fit.items().is_empty() => {
            return Err(fit.error("`fit` is empty").with_remedy("name a split, or leave it out"));
        }
        Some(fit) => {
            fit.items().into_iter().map(|item| find_split(item.text()?, item.node, &splits)).collect::<Result<_>>()?
        }
        None => splits
            .iter()
            .position(|split| split.name == "train")
            .map_or((0..splits.len()).collect(), |train| vec![train]),
    };
    fitted.into_iter().for_each(|index| splits[index].fit = true);
    for (place, input) in inputs.iter_mut().enumerate() {
        input.fit = input.splits.iter().any(|&split| splits[split].fit);
        input.excludes.iter_mut().for_each(|exclude| exclude.input = place);
    }
    Ok((inputs, splits))
}

pub(super) fn find_split(name: &str, at: &Node, splits: &[Split]) -> Result<usize> {
    let known = splits.iter().map(|split| split.name.as_str());
    splits
        .iter()
        .position(|split| split.name == name)
        .ok_or_else(|| at.error(format!("there is no split `{name}`")).suggesting(name, known))
}

/// Several inputs may feed one split.
fn add_split(at: &Node, splits: &mut Vec<Split>) -> Result<usize> {
    let name = at.text().unwrap_or_default();
    check_split_name(name, at)?;
    match splits.iter().position(|split| split.name == name) {
        Some(index) => Ok(index),
        None if splits.len() == MOST_SPLITS => Err(at.error(format!("a pipeline may have up to {MOST_SPLITS} splits"))),
        None => {
            splits.push(Split { name: name.to_owned(), fit: false });
            Ok(splits.len() - 1)
        }
    }
}

/// Adds the splits that steps make of the others' rows.
pub(super) fn add_splits_of_steps(steps: &[NamedStep], splits: &mut Vec<Split>, known: Names) -> Result<()> {
    for (step, at) in steps.iter().flat_map(|step| step.needs.splits.iter().map(move |at| (step, at))) {
        let name = at.text().unwrap_or_default();
        // An export has an input `train` that only stands in for the real ones.
        if !known.is_stored && splits.iter().any(|split| split.name == name) {
            return Err(at
                .error(format!("`leave_last` adds a split `{name}`, but there is one already"))
                .with_step(step.name)
                .with_remedy("give one of them another name"));
        }
        add_split(at, splits)?;
    }
    Ok(())
}

fn check_split_name(name: &str, at: &Node) -> Result<()> {
    let allowed = |character: char| character.is_alphanumeric() || "_-.".contains(character);
    if RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(name)) {
        return Err(at
            .error(format!("a split cannot be called `{name}`, which the output folder uses"))
            .with_remedy("rename it"));
    }
    if !name.starts_with(char::is_alphanumeric) || !name.chars().all(allowed) || name.len() > 128 {
        return Err(at
            .error(format!("`{name}` cannot name a split, since it names a folder"))
            .with_remedy("start with a letter or a digit, and go on with up to 127 of those, `_`, `-` or `.`"));
    }
    Ok(())
}

fn parse_input(key: &Node, setting: Setting, splits: &mut Vec<Split>, known: Names) -> Result<Input> {
    let (mut input, names) = read_input(key, setting, KEYS, known)?;
    input.splits = names.iter().map(|name| add_split(name, splits)).collect::<Result<_>>()?;
    Ok(input)
}

/// The inputs that these steps have of their own, in order.
pub(super) fn of_steps<'a>(steps: impl IntoIterator<Item = &'a NamedStep>, known: Names) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for EventInput { setting, needs } in steps.into_iter().filter_map(|step| step.needs.events.as_deref()) {
        let (mut input, _) = read_input(setting, Setting { key: "events", node: setting }, EVENT_INPUT_KEYS, known)?;
        input.name = event_input_name(inputs.len());
        input.reading.number_columns.clone_from(&needs.number_columns);
        input.event_columns = Some(needs.columns.iter().cloned().collect());
        inputs.push(input);
    }
    Ok(inputs)
}

/// Also returns the names of its splits. `keys` are the options that it may have.
fn read_input(key: &Node, setting: Setting, keys: &[Key], known: Names) -> Result<(Input, Vec<Node>)> {
    let mut names = vec![key.clone()];
    let mut input = Input {
        name: setting.key.to_owned(),
        splits: Vec::new(),
        division: Division::Whole,
        filters: None,
        fit: false,
        paths: Vec::new(),
        reading: ReadOptions::default(),
        window: None,
        ready: None,
        on_missing: OnMissing::Retract,
        on_bad_file: None,
        optional_columns: Vec::new(),
        excludes: Vec::new(),
        origin: key.clone(),
        event_columns: None,
    };
    let mut paths = setting;
    if setting.is_map() {
        let options = setting.table_of(keys)?;
        paths = options.require("path")?;
        input.reading.format = options.read("format", |format| known.source(format))?.flatten();
        input.reading.csv = options.read("csv", CsvOptions::parse)?.unwrap_or_default();
        input.filters = options.read("filters", Conditions::parse)?;
        if let Some((division, splits)) = options.read("split", Division::parse)? {
            input.division = division;
            names = splits;
        }
        input.window = options.read("window", Window::parse)?;
        input.ready = options.read("ready", Setting::text)?.map(str::to_owned);
        for name in options.get("optional_columns").map(Setting::items).unwrap_or_default() {
            input.optional_columns.push(name.text()?.to_owned());
        }
        input.excludes = options.read("exclude", Exclude::parse_all)?.unwrap_or_default();
        let on_missing = options.read("on_missing", |choice| choice.choice(&ON_MISSING))?;
        input.on_missing = on_missing.unwrap_or(OnMissing::Retract);
        input.on_bad_file = options.read("on_bad_file", |choice| choice.choice(&ON_BAD_FILE))?;
    }
    let path = |item: Setting| match item.node.text() {
        Some(text) if !text.is_empty() => Ok(text.to_owned()),
        _ => Err(item.must_be("a file, a folder, a glob, or a list of them")),
    };
    input.paths = paths.items().into_iter().map(path).collect::<Result<_>>()?;
    if input.paths.is_empty() {
        return Err(paths.error(format!("`{}` lists no path", setting.key)).with_remedy("add one"));
    }
    Ok((input, names))
}
