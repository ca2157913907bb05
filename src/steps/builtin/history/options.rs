//! The options of `history`.

use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape, names};
use shardmill_base::wording::grouped;
use shardmill_kernels::history::Stat;

use crate::steps::settings::clock::{Length, Reach};
use crate::steps::settings::select::column_name;
use crate::steps::{Conditions, EVENT_INPUT_KEYS, Selector};

/// Signatures hold these names.
const STATS: [(&str, Stat); 8] = [
    ("count", Stat::Count),
    ("sum", Stat::Sum),
    ("mean", Stat::Mean),
    ("min", Stat::Min),
    ("max", Stat::Max),
    ("distinct", Stat::Distinct),
    ("last", Stat::Last),
    ("list", Stat::List),
];
const LONGEST_LIST: u64 = 10_000;
const MOST_LAST: u64 = 1_000_000;

const FEATURE: &[Key] = &[
    Key::required("stat", Shape::Choice(|| names(&STATS)), "What to compute of the events."),
    Key::optional("of", Shape::Text, "The column to compute it of. Only `count` needs none."),
    Key::optional("window", Shape::Text, "How far back events count, such as `7d`. Default: all time."),
    Key::optional("delay", Shape::Text, "How old an event has to be, for labels that come late."),
    Key::optional("last", Shape::Count, "Only so many of the latest events count."),
    Key::optional("where", Conditions::SHAPE, "Only the events that match count."),
];

const OPTIONS: &[Key] = &[
    Key::required("key", Selector::SHAPE, "The columns that say whose events they are, such as the user."),
    Key::required("time", Shape::Text, "The column with the time."),
    Key::optional("order", Selector::SHAPE, "Columns that order events of equal time."),
    Key::optional(
        "events",
        Shape::Either(&[Shape::TEXTS, Shape::Table(EVENT_INPUT_KEYS)]),
        "An input of its own for the events. Default: the rows themselves.",
    ),
    Key::optional("inclusive", Shape::Flag, "With `events`, lets a row see the events of its own time too."),
    Key::required("features", Shape::Map(&Shape::Table(FEATURE)), "The columns to add, by name."),
];

pub(crate) const KEY: Key = Key::required(
    "history",
    Shape::Table(OPTIONS),
    "Adds features of each key's earlier events, as they were at the row's time.",
);

#[derive(Debug)]
pub(super) struct Options {
    pub key: Selector,
    pub time: Node,
    pub order: Option<Selector>,
    pub events: Option<EventOptions>,
    pub features: Vec<FeatureOptions>,
}

#[derive(Debug)]
pub(super) struct EventOptions {
    /// As the pipeline file has it, with its paths.
    pub input: Node,
    pub key: Option<Selector>,
    pub time: Option<Node>,
    pub filters: Option<Conditions>,
}

#[derive(Debug)]
pub(super) struct FeatureOptions {
    pub name: Node,
    pub stat: Stat,
    pub of: Option<Node>,
    pub reach: Reach,
    pub last: Option<u64>,
    pub condition: Option<Conditions>,
}

impl Options {
    pub fn parse(setting: Setting) -> Result<Self> {
        let options = setting.table_of(OPTIONS)?;
        let events = options.read("events", EventOptions::parse)?;
        let is_inclusive = options.read("inclusive", Setting::flag)?.unwrap_or(false);
        if is_inclusive && events.is_none() {
            let problem = "`inclusive` needs `events`, since a row would otherwise see itself";
            return Err(options.require("inclusive")?.error(problem).with_remedy("take it out"));
        }
        let listed = options.require("features")?;
        let example = "`clicks_7d: {stat: count, window: 7d}`";
        let entries = listed.entries().map_err(|_| listed.must_be(format!("a mapping of names, such as {example}")))?;
        if entries.is_empty() {
            return Err(listed.error("`features` is empty").with_remedy(format!("add one, such as {example}")));
        }
        let features = entries.into_iter().map(|(name, own)| FeatureOptions::parse(name, own, is_inclusive));
        Ok(Self {
            key: Selector::parse(options.require("key")?)?,
            time: column_name(options.require("time")?)?,
            order: options.read("order", Selector::parse)?,
            events,
            features: features.collect::<Result<_>>()?,
        })
    }

    /// The names and globs of the columns that it reads of the rows.
    pub fn row_columns(&self) -> Vec<String> {
        self.key.patterns().into_iter().chain(self.time.text().map(str::to_owned)).collect()
    }

    pub fn event_key(&self) -> &Selector {
        self.events.as_ref().and_then(|events| events.key.as_ref()).unwrap_or(&self.key)
    }

    pub fn event_time(&self) -> &Node {
        self.events.as_ref().and_then(|events| events.time.as_ref()).unwrap_or(&self.time)
    }

    /// Those that it reads of the events.
    pub fn event_columns(&self) -> Vec<String> {
        let conditions = self.features.iter().filter_map(|feature| feature.condition.as_ref());
        let conditions = conditions.chain(self.events.iter().filter_map(|events| events.filters.as_ref()));
        let named = self.features.iter().filter_map(|feature| feature.of.as_ref()).chain([self.event_time()]);
        let mut names = self.event_key().patterns();
        names.extend(self.order.iter().flat_map(Selector::patterns));
        names.extend(named.filter_map(Node::text).chain(conditions.flat_map(Conditions::names)).map(str::to_owned));
        names
    }
}

impl EventOptions {
    /// The pipeline reads the rest, as it does for any input.
    fn parse(setting: Setting) -> Result<Self> {
        let mut events = Self { input: setting.node.clone(), key: None, time: None, filters: None };
        if setting.is_map() {
            let options = setting.table_of(EVENT_INPUT_KEYS)?;
            events.key = options.read("key", Selector::parse)?;
            events.time = options.read("time", column_name)?;
            events.filters = options.read("filters", Conditions::parse)?;
        }
        Ok(events)
    }
}

impl FeatureOptions {
    fn parse(name: &Node, setting: Setting, is_inclusive: bool) -> Result<Self> {
        let options = setting.table_of(FEATURE)?;
        let stat = options.require("stat")?.choice(&STATS)?;
        let most = if stat == Stat::List { LONGEST_LIST } else { MOST_LAST };
        let feature = Self {
            name: name.clone(),
            stat,
            of: options.read("of", column_name)?,
            reach: Reach {
                window: options.read("window", Length::parse)?,
                delay: options.read("delay", Length::parse)?,
                is_inclusive,
            },
            last: options.read("last", |last| last.whole(1..=most))?,
            condition: options.read("where", Conditions::parse)?,
        };
        let name = setting.key;
        if feature.of.is_none() && stat != Stat::Count {
            let problem = format!("`{name}` takes the `{}` of no column", feature.stat_name());
            return Err(setting.error(problem).with_remedy("name one with `of`"));
        }
        if feature.last.is_none() && stat == Stat::List {
            let remedy = format!("give the most items that it may have, such as `last: 50` (up to {})", grouped(most));
            return Err(setting.error(format!("`{name}` is a `list`, and so needs `last`")).with_remedy(remedy));
        }
        if feature.reach.window.as_ref().is_some_and(Length::is_zero) && !is_inclusive {
            return Err(options.require("window")?.must_be("more than 0, or be left out for all time"));
        }
        Ok(feature)
    }

    pub fn stat_name(&self) -> &'static str {
        STATS.iter().find(|(_, stat)| *stat == self.stat).map_or("", |(name, _)| name)
    }
}
