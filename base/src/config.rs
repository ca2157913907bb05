//! Settings as the user wrote them, each with its line, and readers that turn them into typed values.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::shape::Key;
use crate::wording::grouped;

#[derive(Clone, Debug)]
pub struct Node {
    pub file: Arc<str>,
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// Kept as text until a reader says what it should be, so a column named `007` or `on` keeps its name.
    Scalar {
        text: String,
        quoted: bool,
    },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// A number that keeps every digit of a 64-bit integer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().replace('_', "").to_lowercase();
        if let Some(whole) = text.parse().ok().or_else(|| i128::from_str_radix(text.strip_prefix("0x")?, 16).ok()) {
            return Some(Self::Whole(whole));
        }
        let real: f64 = text.replace(".inf", "inf").parse().ok().filter(|real: &f64| !real.is_nan())?;
        Some(if real.fract() == 0.0 && real.abs() < 1e30 { Self::Whole(real as i128) } else { Self::Real(real) })
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }
}

impl Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(whole) => write!(formatter, "{whole}"),
            Self::Real(real) => write!(formatter, "{real}"),
        }
    }
}

/// A value in a pipeline file. The errors of its readers name its key and its line.
#[derive(Clone, Copy, Debug)]
pub struct Setting<'a> {
    #[doc(hidden)]
    pub key: &'a str,
    #[doc(hidden)]
    pub node: &'a Node,
}

/// A mapping whose keys are all known.
#[derive(Clone, Debug)]
pub struct Table<'a> {
    #[doc(hidden)]
    pub whole: Setting<'a>,
    entries: Vec<Setting<'a>>,
}

impl Node {
    pub fn error(&self, message: impl Display) -> Error {
        self.locate(Error::usage(message))
    }

    /// Turns an error into a mistake at this place.
    pub fn locate(&self, error: Error) -> Error {
        let place = format!("{}, line {}", self.file, self.line);
        let error = error.with_kind(ErrorKind::Usage).within(place);
        // A line number would be taken for one of the file that the error names already.
        if error.file().is_some() { error } else { error.with_file(&self.file).with_line(self.line as u64) }
    }

    pub fn text(&self) -> Option<&str> {
        if let Value::Scalar { text, .. } = &self.value { Some(text) } else { None }
    }

    /// Another value at the same place.
    pub fn with_text(&self, text: &str) -> Self {
        Self { file: self.file.clone(), line: self.line, value: Value::Scalar { text: text.to_owned(), quoted: false } }
    }

    /// Calls `visit` with every scalar value below this node.
    pub fn each_text<'a>(&'a self, visit: &mut impl FnMut(&'a str)) {
        match &self.value {
            Value::Null => {}
            Value::Scalar { text, .. } => visit(text),
            Value::List(items) => items.iter().for_each(|item| item.each_text(visit)),
            Value::Map(entries) => entries.iter().for_each(|(_, value)| value.each_text(visit)),
        }
    }
}

impl<'a> Setting<'a> {
    /// A mistake at this line.
    pub fn error(self, message: impl Display) -> Error {
        self.node.error(message)
    }

    /// The mistake that the value is not what is `wanted`, such as `an even number`.
    pub fn must_be(self, wanted: impl Display) -> Error {
        let found = match &self.node.value {
            Value::Null => "empty".to_owned(),
            Value::Scalar { text, .. } => format!("`{}`", text.chars().take(80).collect::<String>()),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
        };
        self.error(format!("`{}` must be {wanted}, but is {found}", self.key))
    }

    #[doc(hidden)]
    pub fn is_map(self) -> bool {
        matches!(self.node.value, Value::Map(_))
    }

    #[doc(hidden)]
    pub fn is_list(self) -> bool {
        matches!(self.node.value, Value::List(_))
    }

    #[doc(hidden)]
    pub fn is_quoted(self) -> bool {
        matches!(self.node.value, Value::Scalar { quoted: true, .. })
    }

    /// The value as it is written.
    pub fn text(self) -> Result<&'a str> {
        self.node.text().ok_or_else(|| self.must_be("text"))
    }

    /// A path, which keeps its line for later messages.
    #[doc(hidden)]
    pub fn path(self) -> Result<Node> {
        self.node
            .text()
            .filter(|text| !text.is_empty())
            .map(|_| self.node.clone())
            .ok_or_else(|| self.must_be("a path"))
    }

    #[doc(hidden)]
    pub fn number(self) -> Result<Number> {
        self.node.text().and_then(Number::parse).ok_or_else(|| self.must_be("a number"))
    }

    /// A number, with or without a fraction.
    pub fn real(self) -> Result<f64> {
        self.number().map(Number::real)
    }

    /// A whole number in this range.
    pub fn whole(self, range: RangeInclusive<u64>) -> Result<u64> {
        let whole = match self.number() {
            Ok(Number::Whole(whole)) => u64::try_from(whole).ok().filter(|whole| range.contains(whole)),
            _ => None,
        };
        whole.ok_or_else(|| match *range.end() {
            u64::MAX => self.must_be(format!("a whole number, {} or more", range.start())),
            end => self.must_be(format!("a whole number from {} to {}", range.start(), grouped(end))),
        })
    }

    /// `true` or `false`.
    pub fn flag(self) -> Result<bool> {
        self.node
            .text()
            .and_then(|text| text.to_lowercase().parse().ok())
            .ok_or_else(|| self.must_be("`true` or `false`"))
    }

    /// A time such as `90s` or `1h`.
    pub fn duration(self) -> Result<Duration> {
        self.node
            .text()
            .and_then(|text| parse_duration(text).ok())
            .ok_or_else(|| self.must_be("a time such as `90s` or `1h`"))
    }

    /// A number of bytes, such as `256MiB`.
    pub fn size(self) -> Result<u64> {
        self.node.text().and_then(|text| parse_size(text).ok()).ok_or_else(|| self.must_be("a size such as `256MiB`"))
    }

    /// The value that stands beside the chosen name. Letter case does not matter.
    pub fn choice<T: Clone>(self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, choice)| choice.clone());
        let names = choices.iter().map(|(name, _)| *name);
        chosen.ok_or_else(|| self.error(format!("`{}` cannot be `{text}`", self.key)).suggesting(text, names))
    }

    /// The items of a list, or the value itself if it is no list.
    pub fn items(self) -> Vec<Self> {
        match &self.node.value {
            Value::List(items) => items.iter().map(|node| Self { node, ..self }).collect(),
            _ => vec![self],
        }
    }

    /// The entries of a mapping whose keys the user chooses, each with its key's node.
    #[doc(hidden)]
    pub fn entries(self) -> Result<Vec<(&'a Node, Self)>> {
        let Value::Map(entries) = &self.node.value else { return Err(self.must_be("a mapping, written `key: value`")) };
        let entry = |(key, node): &'a (Node, Node)| match key.text() {
            Some(text) => Ok((key, Self { key: text, node })),
            None => Err(key.error(format!("a key in `{}` is not text", self.key)).with_remedy("put it in quotes")),
        };
        entries.iter().map(entry).collect()
    }

    /// A mapping, which may have only the `known` keys.
    pub fn table(self, known: &[&str]) -> Result<Table<'a>> {
        let entries = if matches!(self.node.value, Value::Null) { Vec::new() } else { self.entries()? };
        if let Some((key, entry)) = entries.iter().find(|(_, entry)| !known.contains(&entry.key)) {
            let error = key.error(format!("unknown key `{}` in `{}`", entry.key, self.key));
            return Err(match entry.key.split_once(':') {
                Some((before, _)) if known.contains(&before) => error.with_remedy("put a space after the colon"),
                _ => error.suggesting(entry.key, known.iter().copied()),
            });
        }
        Ok(Table { whole: self, entries: entries.into_iter().map(|(_, entry)| entry).collect() })
    }

    /// The same for keys that the schema has too.
    #[doc(hidden)]
    pub fn table_of(self, keys: &[Key]) -> Result<Table<'a>> {
        self.table(&keys.iter().map(|key| key.name).collect::<Vec<_>>())
    }
}

impl<'a> Table<'a> {
    /// The key's value. A null counts as absent.
    pub fn get(&self, key: &str) -> Option<Setting<'a>> {
        self.entries.iter().copied().find(|entry| entry.key == key && !matches!(entry.node.value, Value::Null))
    }

    /// An error if the key is absent.
    pub fn require(&self, key: &str) -> Result<Setting<'a>> {
        self.get(key).ok_or_else(|| self.whole.error(format!("`{}` needs `{key}`", self.whole.key)))
    }

    /// The key's value as `read` takes it, or `None` if the key is absent.
    pub fn read<T>(&self, key: &str, read: impl FnOnce(Setting<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }
}

/// `90s`, `1h 30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string()),
        Err(_) => {
            humantime::parse_duration(text).map_err(|_| "expected a time such as `500ms`, `90s` or `1h`".to_owned())
        }
    }
}

/// `256MiB`, `1.5 GB`, or a bare number of bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = text.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64()).filter(|&bytes| bytes > 0);
    size.ok_or_else(|| "expected a size such as `256MiB` or `2GB`".to_owned())
}
