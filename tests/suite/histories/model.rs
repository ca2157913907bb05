//! What the promises mean, worked out the slow way.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use arrow_array::ArrayRef;

use crate::project::{Project, pipeline};
use crate::tables::{floats, ints, is_close, lists, text};

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub number: i64,
    pub c: Option<u8>,
    pub tags: Vec<u8>,
    pub x: Option<f64>,
}

pub type Files = BTreeMap<u8, Vec<Row>>;

/// Some are too long to be held inline.
fn word(value: u8) -> String {
    format!("v{}{value}", "-".repeat(usize::from(value) % 2 * 20))
}

impl Row {
    pub fn columns(rows: &[Self]) -> Vec<(&'static str, ArrayRef)> {
        let words = |of: fn(&Self) -> String| rows.iter().map(of).collect::<Vec<_>>().join(" ");
        vec![
            ("row", ints(rows.iter().map(|row| row.number))),
            ("c", text(&words(|row| row.c.map_or("-".to_owned(), word)))),
            ("tags", lists(&words(|row| row.tags.iter().fold(".".to_owned(), |all, &tag| all + "," + &word(tag))))),
            ("x", floats(rows.iter().map(|row| row.x))),
        ]
    }

    fn values(&self) -> impl Iterator<Item = String> {
        self.c.iter().chain(&self.tags).map(|&value| word(value))
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub threshold: i64,
    pub max_size: Option<usize>,
    pub window: Option<usize>,
    pub shuffle: bool,
    pub shards: u8,
}

impl Settings {
    pub fn pipeline(&self) -> String {
        let Self { threshold, shuffle, shards, .. } = self;
        let (max_size, last) = (self.max_size.unwrap_or(0), self.window.unwrap_or(99));
        pipeline(
            &format!("data/, window: {{last: {last}}}"),
            &format!(
                "categorify: {{columns: [[c, tags]], freq_threshold: {threshold}, max_size: {max_size}}}, \
                 normalize: {{columns: x}}"
            ),
            &format!("shuffle: {shuffle}, shards: {shards}"),
        )
    }
}

/// A row as it should stand in the shards: its ids as text, and its numbers.
type Encoded = (Vec<String>, Vec<Option<f64>>);

const IDS: [&str; 2] = ["c", "tags"];
const NUMBERS: [&str; 1] = ["x"];

pub struct Model {
    settings: Settings,
    counted: Files,
    vocabulary: Vec<String>,
    /// The mean and the standard deviation in use.
    scale: Option<(f64, f64)>,
    written: BTreeMap<i64, Encoded>,
}

fn mean_and_std(values: &[f64]) -> Option<(f64, f64)> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (!values.is_empty()).then(|| (mean, (squares / (values.len() - 1).max(1) as f64).sqrt()))
}

impl Model {
    pub fn new(settings: &Settings) -> Self {
        let settings = settings.clone();
        Self { settings, counted: Files::new(), vocabulary: Vec::new(), scale: None, written: BTreeMap::new() }
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.counted.values().flatten()
    }

    fn count(&self, value: &str) -> i64 {
        self.rows().flat_map(Row::values).filter(|other| other == value).count() as i64
    }

    fn numbers(&self) -> Vec<f64> {
        self.rows().filter_map(|row| row.x).collect()
    }

    /// Returns whether the files have changed.
    pub fn commit(&mut self, files: &Files, command: &str) -> bool {
        let inside = files.clone().into_iter().rev().take(self.settings.window.unwrap_or(99)).collect();
        let changed = std::mem::replace(&mut self.counted, inside) != self.counted;
        if command.contains("--") {
            self.written.clear();
        }
        if command.contains("--refit") || command.contains("--rebuild") {
            self.scale = None;
        }
        if command.contains("--rebuild") {
            self.vocabulary.clear();
        }

        let mut new: Vec<String> = self.rows().flat_map(Row::values).collect();
        new.retain(|value| self.count(value) >= self.settings.threshold && !self.vocabulary.contains(value));
        new.sort_by_key(|value| (Reverse(self.count(value)), value.clone()));
        new.dedup();
        self.vocabulary.extend(new);
        self.vocabulary.truncate(self.settings.max_size.unwrap_or(99) - 3);
        self.scale = self.scale.or(mean_and_std(&self.numbers()));

        if command != "fit" {
            let kept_or_new = |row: &Row| self.written.get(&row.number).cloned().unwrap_or_else(|| self.encode(row));
            self.written = self.rows().map(|row| (row.number, kept_or_new(row))).collect();
        }
        changed
    }

    fn encode(&self, row: &Row) -> Encoded {
        let id = |&value: &u8| self.vocabulary.iter().position(|known| *known == word(value)).map_or(2, |at| at + 3);
        let tags: Vec<String> = row.tags.iter().map(|tag| id(tag).to_string()).collect();
        let scaled = row.x.zip(self.scale).map(|(x, (mean, std))| (x - mean) / if std > 0.0 { std } else { 1.0 });
        (vec![row.c.as_ref().map_or(1, id).to_string(), format!("[{}]", tags.join(","))], vec![scaled])
    }

    pub fn check(&self, project: &Project) {
        let entries: Vec<String> =
            self.vocabulary.iter().map(|value| format!("{value}:{}", self.count(value))).collect();
        assert_eq!(project.vocabulary("c_tags"), entries.join(" "));

        let running = &project.json("stats")["splits"]["train"]["columns"]["x"]["running"];
        assert_eq!(running["count"], self.numbers().len());
        assert_eq!(running["min"].as_f64(), self.numbers().into_iter().reduce(f64::min));
        assert!(is_close(running["mean"].as_f64(), mean_and_std(&self.numbers()).map(|(mean, _)| mean)));

        let train = project.train();
        assert!(train.sorted("row").iter().eq(self.written.keys()));
        let (ids, numbers) = (IDS.map(|name| train.words(name)), NUMBERS.map(|name| train.floats(name)));
        for (at, number) in train.ints("row").iter().enumerate() {
            let expected = &self.written[number];
            assert!(ids.iter().map(|column| &column[at]).eq(&expected.0), "row {number} is not {expected:?}");
            for ((name, column), &expected) in NUMBERS.iter().zip(&numbers).zip(&expected.1) {
                assert!(is_close(column[at], expected), "{name} of row {number} is {:?}, not {expected:?}", column[at]);
            }
        }
    }
}
