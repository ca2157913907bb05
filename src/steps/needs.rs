//! What a step asks for before any input is opened.

use shardmill_base::config::Node;
use shardmill_base::shape::{Key, Shape};

use super::settings::select::Selector;
use super::table_path::TablePath;

/// What a step asks for before any input is opened. Start from [`Needs::default`].
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// Names and globs. The two that follow are parts of it.
    pub(crate) columns: Vec<String>,
    pub(crate) text_columns: Vec<String>,
    pub(crate) number_columns: Vec<String>,
    pub(crate) tables: Vec<(TablePath, TableUse)>,
    pub(crate) events: Option<Box<EventInput>>,
    /// The names of the splits that it adds.
    pub(crate) splits: Vec<Node>,
}

/// The options of a step's own input: those of any input that has no splits, and the names of its key and its time.
pub(crate) const EVENT_INPUT_KEYS: &[Key] = &[
    Key::required("path", Shape::Defined("input/properties/path"), "Where the events are."),
    Key::optional("format", Shape::Defined("input/properties/format"), "The format of their files."),
    Key::optional("csv", Shape::Defined("input/properties/csv"), "How to read them if they are CSV."),
    Key::optional("filters", Shape::Defined("input/properties/filters"), "What an event must pass."),
    Key::optional("window", Shape::Defined("input/properties/window"), "Keeps only the latest files."),
    Key::optional("ready", Shape::Defined("input/properties/ready"), "A marker file that a folder must have."),
    Key::optional("on_missing", Shape::Defined("input/properties/on_missing"), "What to do when a file has gone."),
    Key::optional(
        "on_bad_file",
        Shape::Defined("input/properties/on_bad_file"),
        "What to do with a file that cannot be read.",
    ),
    Key::optional("key", Selector::SHAPE, "The key's columns there, if their names differ."),
    Key::optional("time", Shape::Text, "The time's column there, if its name differs."),
];

/// An input that only one step reads.
#[derive(Clone, Debug)]
pub(crate) struct EventInput {
    /// Its paths and its options.
    pub setting: Node,
    /// What the step needs of its columns.
    pub needs: Needs,
}

/// What a step takes from a table. An export keeps no more than that.
#[derive(Clone, Debug)]
pub(crate) enum TableUse {
    Whole,
    /// Rows are found by `keys`, and the columns in `added` are joined. `None` stands for all columns.
    Join {
        keys: Vec<String>,
        added: Option<Vec<String>>,
    },
    /// The values of the vocabulary with this name.
    Vocabulary(String),
}

impl Needs {
    /// It reads these columns. They are then taken in even if only some files have them.
    pub fn columns(self, selector: &Selector) -> Self {
        self.names(selector.patterns())
    }

    /// It reads these columns as text, so a CSV file's `007` stays `007`.
    pub fn text(mut self, selector: &Selector) -> Self {
        self.text_columns.extend(selector.patterns());
        self.columns(selector)
    }

    /// It reads these columns as numbers, so a CSV column of nothing but `NA` is null.
    pub fn numbers(mut self, selector: &Selector) -> Self {
        self.number_columns.extend(selector.patterns());
        self.columns(selector)
    }

    /// It reads this table with [`Builder::table`](super::Builder::table). The dataset and its exports keep a copy.
    pub fn table(self, path: &TablePath) -> Self {
        self.part_of_table(path, TableUse::Whole)
    }

    pub(crate) fn names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns.extend(names.into_iter().map(Into::into));
        self
    }

    pub(crate) fn part_of_table(mut self, path: &TablePath, table_use: TableUse) -> Self {
        self.tables.push((path.clone(), table_use));
        self
    }
}
