//! YAML text to settings that know their lines.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, Span, StrInput};

use crate::config::{Node, Value};
use crate::error::ErrorKind;
use crate::error::{Error, IoContext, Result};

const LARGEST_FILE: u64 = 16 << 20;
const DEEPEST: usize = 32;
/// Counted with aliases expanded, which is how a small file can describe a huge one.
const LARGEST_EXPANSION: usize = 256 << 20;

/// `action` is for the message if it cannot be read.
pub fn read(path: &std::path::Path, action: &str) -> Result<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    read.doing(action, path)
        .map_err(|error| error.with_kind(ErrorKind::Usage))
        .map(|_| crate::text::decode(&bytes).into_owned())
}

pub fn parse(text: &str, file: &str) -> Result<Node> {
    if text.len() as u64 > LARGEST_FILE {
        return Err(Error::usage(format!("{file} is larger than 16 MiB, the limit for a pipeline file or a config"))
            .with_remedy("is it the right file?"));
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut loader =
        Loader { text, file: file.into(), parser: Parser::new_from_str(text), anchors: HashMap::new(), size: 0 };
    // The parser takes a NUL for the end, and would drop the rest without a word.
    if let Some(at) = text.find('\0') {
        return Err(loader
            .at(text[..at].split('\n').count())
            .error("this is not a text file")
            .with_remedy("save it as UTF-8"));
    }
    // Text that is copied from a page has these, and YAML takes them for part of a word.
    let is_stray = |line: &str| {
        line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
            || line.split(['#', '"', '\'']).take(1).any(|code| code.contains(":\u{a0}"))
    };
    if let Some(line) = text.lines().position(is_stray) {
        return Err(loader
            .at(line + 1)
            .error("there is a no-break space here")
            .with_remedy("type a plain space in its place"));
    }
    let mut document: Option<Node> = None;
    loop {
        match loader.next()? {
            (Event::StreamEnd, _) => return Ok(document.unwrap_or(loader.at(1))),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => match (loader.node(event, span, 0)?, &document) {
                (Node { value: Value::Null, .. }, _) => {}
                (node, None) => document = Some(node),
                (node, Some(_)) => {
                    return Err(node
                        .error("a pipeline file holds one document")
                        .with_remedy("take out the `---` above"));
                }
            },
        }
    }
}

struct Loader<'a> {
    text: &'a str,
    file: Arc<str>,
    parser: Parser<'a, StrInput<'a>>,
    /// Each with its size and its depth.
    anchors: HashMap<usize, (Node, usize, usize)>,
    size: usize,
}

impl<'a> Loader<'a> {
    fn at(&self, line: usize) -> Node {
        Node { file: self.file.clone(), line, value: Value::Null }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        self.parser
            .next_event()
            .unwrap_or(Ok((Event::StreamEnd, Span::default())))
            .map_err(|error| self.syntax_error(&error))
    }

    fn syntax_error(&self, error: &ScanError) -> Error {
        let line = error.marker().line().min(self.text.lines().count()).max(1);
        let hint = match self.text.lines().nth(line - 1).unwrap_or_default() {
            source if source.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs",
            source if source.contains('*') && (error.info().contains("anchor") || error.info().contains("alias")) => {
                "put a glob that starts with `*` in quotes"
            }
            source if source.starts_with("```") => "take out the Markdown fence",
            _ if error.info().contains("escape") => "put text with backslashes in single quotes",
            _ => "check the indentation, brackets and quotes here and on the line above",
        };
        self.at(line).error(format!("this is not valid YAML ({})", error.info())).with_remedy(hint)
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node> {
        let mut node = self.at(span.start.line());
        let size_before = self.size;
        self.grow(&node, size_of::<Node>(), depth)?;
        let anchor;
        (node.value, anchor) = match event {
            Event::Alias(anchor) => {
                let &(_, size, below) = self
                    .anchors
                    .get(&anchor)
                    .ok_or_else(|| node.error("an alias cannot stand inside its own anchor"))?;
                self.grow(&node, size, depth + below)?;
                return Ok(self.anchors[&anchor].0.clone());
            }
            Event::Scalar(text, style, anchor, tag) => {
                self.grow(&node, text.len(), depth)?;
                let quoted = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
                let is_null = !quoted && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                (if is_null { Value::Null } else { Value::Scalar { text: text.into_owned(), quoted } }, anchor)
            }
            Event::SequenceStart(anchor, _) => (Value::List(self.children(depth + 1)?), anchor),
            Event::MappingStart(anchor, _) => (Value::Map(pair_up(self.children(depth + 1)?)?), anchor),
            _ => return Err(node.error("this is not valid YAML").with_remedy("check the indentation")),
        };
        if anchor > 0 {
            let size = self.size - size_before;
            self.grow(&node, size, depth)?;
            self.anchors.insert(anchor, (node.clone(), size, depth_of(&node)));
        }
        Ok(node)
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(children),
                (event, span) => children.push(self.node(event, span, depth)?),
            }
        }
    }

    fn grow(&mut self, node: &Node, size: usize, depth: usize) -> Result<()> {
        self.size += size;
        if depth > DEEPEST {
            return Err(node.error(format!("this is nested more than {DEEPEST} levels deep, which no setting needs")));
        }
        if self.size > LARGEST_EXPANSION {
            return Err(node
                .error("the file is too large once its aliases are expanded")
                .with_remedy("use fewer of them"));
        }
        Ok(())
    }
}

fn depth_of(node: &Node) -> usize {
    match &node.value {
        Value::List(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Map(entries) => {
            1 + entries.iter().map(|(key, value)| depth_of(key).max(depth_of(value))).max().unwrap_or(0)
        }
        _ => 0,
    }
}

/// Pairs keys with values, refuses a repeated key, and fills in what `<<` merges.
fn pair_up(children: Vec<Node>) -> Result<Vec<(Node, Node)>> {
    let mut entries = Vec::new();
    let mut merged = Vec::new();
    let mut seen = HashSet::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
        if matches!(value.value, Value::Null) {
            value.line = key.line;
        }
        match (key.text(), value) {
            (Some("<<"), Node { value: Value::Map(more), .. }) => merged.extend(more),
            (Some(name), _) if !seen.insert(name.to_owned()) => {
                return Err(key.error(format!("the key `{name}` is given twice")).with_remedy("keep one"));
            }
            (_, value) => entries.push((key, value)),
        }
    }
    entries.extend(merged.into_iter().filter(|(key, _)| key.text().is_some_and(|name| seen.insert(name.to_owned()))));
    Ok(entries)
}

/// YAML on one line, which reads back as the same settings.
pub fn to_text(node: &Node) -> String {
    match &node.value {
        Value::Null => "null".to_owned(),
        // Quotes would turn a number into text.
        Value::Scalar { text, quoted: false } if needs_no_quotes(text) => text.clone(),
        Value::Scalar { text, .. } => format!("\"{}\"", text.chars().map(escaped).collect::<String>()),
        Value::List(items) => format!("[{}]", items.iter().map(to_text).collect::<Vec<_>>().join(", ")),
        Value::Map(entries) => {
            let entries = entries.iter().map(|(key, value)| format!("{}: {}", to_text(key), to_text(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
    }
}

fn needs_no_quotes(text: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "+-._".contains(character);
    text.chars().all(is_plain) && text.contains(|character: char| character.is_ascii_alphanumeric())
}

fn escaped(character: char) -> String {
    if (character == ' ' || character.is_ascii_graphic()) && !"\"\\".contains(character) {
        return character.into();
    }
    format!("\\U{:08x}", u32::from(character))
}
