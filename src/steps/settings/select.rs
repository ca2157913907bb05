//! `columns`: names, globs, and groups of them.

use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::steps::Column;

/// An option that names columns: a name, a glob such as `C*`, or a list of them.
#[derive(Clone, Debug)]
pub struct Selector {
    /// Where it is written.
    pub(crate) origin: Node,
    items: Vec<Item>,
}

#[derive(Clone, Debug)]
enum Item {
    Each(Node),
    Group(Vec<Node>),
}

impl Selector {
    pub(crate) const SHAPE: Shape = Shape::OneOrMore(&Shape::TEXTS);
    pub(crate) const COLUMNS: Key = Key::required(
        "columns",
        Self::SHAPE,
        "A name, a glob such as `C*`, or a list of them. An inner list is a group.",
    );

    /// Reads the option.
    pub fn parse(setting: Setting) -> Result<Self> {
        let name = |item: Setting| match item.node.text() {
            Some(_) => Ok(item.node.clone()),
            None => Err(item.must_be("a column name, a glob, or a list of them")),
        };
        let item = |item: Setting| match item.items() {
            names if item.is_list() && names.is_empty() => Err(item.error("a group of columns is empty")),
            names if item.is_list() => names.into_iter().map(name).collect::<Result<_>>().map(Item::Group),
            _ => name(item).map(Item::Each),
        };
        Ok(Self { origin: setting.node.clone(), items: setting.items().into_iter().map(item).collect::<Result<_>>()? })
    }

    /// The names and the globs, as they are written.
    pub(crate) fn patterns(&self) -> Vec<String> {
        let mut patterns = Vec::new();
        self.origin.each_text(&mut |pattern| patterns.push(pattern.to_owned()));
        patterns
    }

    /// Those of `columns` that it names, each once. An error if a name or a glob matches none.
    pub fn columns(&self, columns: &[Column]) -> Result<Vec<Column>> {
        Ok(distinct(self.groups(columns)?.concat(), |column| column.name.clone()))
    }

    /// The same, and an error if there are none. `option` is the name that it stands under.
    pub(crate) fn some_columns(&self, columns: &[Column], option: &str) -> Result<Vec<Column>> {
        let empty = || self.origin.error(format!("`{option}` is empty")).with_remedy("name a column, or leave it out");
        Some(self.columns(columns)?).filter(|found| !found.is_empty()).ok_or_else(empty)
    }

    /// A group for each inner list, and one for each other column.
    pub(crate) fn groups(&self, columns: &[Column]) -> Result<Vec<Vec<Column>>> {
        let mut groups = Vec::new();
        for item in &self.items {
            match item {
                Item::Each(pattern) => {
                    groups.extend(matching(pattern, columns)?.into_iter().map(|column| vec![column]))
                }
                Item::Group(patterns) => {
                    let members =
                        patterns.iter().map(|pattern| matching(pattern, columns)).collect::<Result<Vec<_>>>()?;
                    groups.push(distinct(members.concat(), |column| column.name.clone()));
                }
            }
        }
        Ok(distinct(groups, |group| group.iter().map(|column| column.name.clone()).collect::<Vec<_>>()))
    }
}

fn distinct<T, K: Ord>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut seen = std::collections::BTreeSet::new();
    items.into_iter().filter(|item| seen.insert(key(item))).collect()
}

/// An option that names one column.
pub(crate) fn column_name(setting: Setting) -> Result<Node> {
    setting.node.text().map(|_| setting.node.clone()).ok_or_else(|| setting.must_be("the name of one column"))
}

/// The one column with this very name.
pub(crate) fn named(name: &Node, columns: &[Column]) -> Result<Column> {
    let text = name.text().unwrap_or_default();
    columns.iter().find(|column| column.name == text).cloned().ok_or_else(|| {
        let known = columns.iter().map(|column| column.name.as_str());
        name.error(format!("there is no column `{text}`")).suggesting(text, known).with_column(text)
    })
}

/// An exact name wins over its reading as a glob.
fn matching(pattern: &Node, columns: &[Column]) -> Result<Vec<Column>> {
    let text = pattern.text().unwrap_or_default();
    if let Some(column) = columns.iter().find(|column| column.name == text) {
        return Ok(vec![column.clone()]);
    }
    let glob = if text.contains(['*', '?', '[']) { glob::Pattern::new(text).ok() } else { None };
    let matches = |column: &&Column| glob.as_ref().is_some_and(|glob| glob.matches(&column.name));
    let found: Vec<Column> = columns.iter().filter(matches).cloned().collect();
    match glob {
        None => named(pattern, columns).map(|column| vec![column]),
        Some(_) if found.is_empty() => {
            let known = columns.iter().map(|column| column.name.as_str());
            Err(pattern.error(format!("no column matches `{text}`")).with_column(text).suggesting(text, known))
        }
        Some(_) => Ok(found),
    }
}
