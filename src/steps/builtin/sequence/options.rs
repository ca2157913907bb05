//! The options of `sequence`.

use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::steps::Selector;
use crate::steps::settings::clock::Length;
use crate::steps::settings::select::column_name;

const KEYS: &[Key] = &[
    Key::required("key", Selector::SHAPE, "The columns that say whose events they are, such as the user."),
    Key::required("time", Shape::Text, "The column with the time."),
    Key::optional("order", Selector::SHAPE, "Columns that order events of equal time."),
    Key::optional("columns", Selector::SHAPE, "The columns that become lists, oldest first."),
    Key::optional("core", Shape::Map(&Shape::Count), "Drops events until each value of these columns has so many."),
    Key::optional("session_gap", Shape::Text, "A longer gap than this, such as `30m`, starts a new row."),
    Key::optional("min_length", Shape::Count, "Drops shorter sequences."),
    Key::optional("leave_last", Shape::TEXTS, "The splits that get the last events, such as `[valid, test]`."),
    Key::optional("max_length", Shape::Count, "Keeps only so many of the latest events."),
];
const MOST_EVENTS: u64 = 1_000_000_000;

pub(crate) const KEY: Key =
    Key::required("sequence", Shape::Table(KEYS), "Makes one row of the events of each key or session.");

#[derive(Debug)]
pub(super) struct Options {
    pub origin: Node,
    pub key: Selector,
    pub time: Node,
    pub order: Option<Selector>,
    /// Without it, all but those of the key.
    pub columns: Option<Selector>,
    /// Each column's name, with its threshold.
    pub core: Vec<(Node, u32)>,
    pub session_gap: Option<Length>,
    pub min_length: u64,
    pub leave_last: Vec<Node>,
    pub max_length: Option<u64>,
}

impl Options {
    pub fn parse(setting: Setting) -> Result<Self> {
        let options = setting.table_of(KEYS)?;
        Ok(Self {
            origin: setting.node.clone(),
            key: Selector::parse(options.require("key")?)?,
            time: column_name(options.require("time")?)?,
            order: options.read("order", Selector::parse)?,
            columns: options.read("columns", Selector::parse)?,
            core: options.read("core", parse_core)?.unwrap_or_default(),
            session_gap: options.read("session_gap", Length::parse)?,
            min_length: options.read("min_length", |length| length.whole(0..=MOST_EVENTS))?.unwrap_or(0).max(1),
            leave_last: options.read("leave_last", parse_splits)?.unwrap_or_default(),
            max_length: options.read("max_length", |length| length.whole(1..=MOST_EVENTS))?,
        })
    }

    /// The names and globs of the columns that it asks for.
    pub fn names(&self) -> Vec<String> {
        let selectors = [Some(&self.key), self.order.as_ref(), self.columns.as_ref()];
        let names = self.core.iter().map(|(name, _)| name).chain([&self.time]).filter_map(Node::text);
        selectors.into_iter().flatten().flat_map(Selector::patterns).chain(names.map(str::to_owned)).collect()
    }

    /// `core`, as a message shows it.
    pub fn spelled_core(&self) -> Option<String> {
        let entry = |(name, threshold): &(Node, u32)| format!("{}: {threshold}", name.text().unwrap_or_default());
        let entries: Vec<String> = self.core.iter().map(entry).collect();
        (!entries.is_empty()).then(|| format!("{{{}}}", entries.join(", ")))
    }
}

fn parse_core(setting: Setting) -> Result<Vec<(Node, u32)>> {
    let refused = |_| setting.must_be("a mapping from columns to counts of events, such as `{user: 5, item: 5}`");
    let entry = |(name, threshold): (&Node, Setting)| Ok((name.clone(), threshold.whole(0..=MOST_EVENTS)? as u32));
    setting.entries().map_err(refused)?.into_iter().map(entry).collect()
}

fn parse_splits(setting: Setting) -> Result<Vec<Node>> {
    let name = |item: Setting| match item.node.text() {
        Some(text) if item.whole(0..=u64::MAX).is_err() && item.flag().is_err() && !text.is_empty() => {
            Ok(item.node.clone())
        }
        _ => Err(setting.must_be("the names of new splits, such as `[valid, test]`")),
    };
    setting.items().into_iter().map(name).collect()
}
