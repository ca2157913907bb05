//! `checks`: what must hold of the rows that a commit adds.

use std::collections::BTreeMap;

use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::model::state::LENGTHS_STEP;
use crate::steps::{BoundSql, Column, Program, Slot, Sql};

pub(super) const KEYS: &[Key] = &[
    Key::optional("min_rows", Shape::Count, "The fewest rows that a commit may add."),
    Key::optional("max_null_rate", Shape::Map(&Shape::Number), "For each input column, the greatest share of nulls."),
    Key::optional("max_new_ids", Shape::Map(&Shape::Count), "For each vocabulary, the most new ids."),
    Key::optional(
        "max_drift",
        Shape::Map(&Shape::Number),
        "For each fitted column, how many standard deviations its mean may move.",
    ),
    Key::optional("expect", Shape::TEXTS, "SQL conditions that every row must pass."),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Checks {
    min_rows: Option<u64>,
    /// Each limit is for a name or a glob.
    max_null_rate: Vec<(Node, f64)>,
    max_new_ids: Vec<(Node, f64)>,
    max_drift: Vec<(Node, f64)>,
    /// Each with its text.
    expect: Vec<(String, Sql)>,
}

/// Checks whose names have been looked up.
#[derive(Default)]
pub(crate) struct BoundChecks {
    pub min_rows: Option<u64>,
    /// By input column, by vocabulary and by statistic.
    pub max_null_rate: BTreeMap<Slot, f64>,
    pub max_new_ids: BTreeMap<usize, f64>,
    pub max_drift: BTreeMap<usize, f64>,
    pub expect: Vec<(String, BoundSql)>,
}

impl Checks {
    pub fn parse(setting: Setting) -> Result<Self> {
        let options = setting.table_of(KEYS)?;
        let by_name = |key: &str, read: &dyn Fn(Setting) -> Result<f64>| -> Result<Vec<(Node, f64)>> {
            let Some(limits) = options.get(key) else { return Ok(Vec::new()) };
            let entries = limits.entries().map_err(|_| limits.must_be("a mapping from columns to their limits"))?;
            entries.into_iter().map(|(name, limit)| Ok((name.clone(), read(limit)?))).collect()
        };
        let within = |limit: Setting, most: f64, wanted: &str| {
            limit.real().ok().filter(|own| (0.0..=most).contains(own)).ok_or_else(|| limit.must_be(wanted))
        };
        let expectation = |item: Setting| Ok((item.text().unwrap_or_default().to_owned(), Sql::parse(item)?));
        let expect = options.get("expect").map(Setting::items).unwrap_or_default();
        Ok(Self {
            min_rows: options.read("min_rows", |rows| rows.whole(0..=u64::MAX))?,
            max_null_rate: by_name("max_null_rate", &|rate| {
                within(rate, 1.0, "a share from 0 to 1, such as 0.01 for 1%")
            })?,
            max_new_ids: by_name("max_new_ids", &|ids| Ok(ids.whole(0..=u64::MAX)? as f64))?,
            max_drift: by_name("max_drift", &|drift| {
                within(drift, f64::MAX, "a number of standard deviations, from 0")
            })?,
            expect: expect.into_iter().map(expectation).collect::<Result<_>>()?,
        })
    }

    /// The names and globs of the input columns that they read.
    pub fn named_columns(&self) -> impl Iterator<Item = String> {
        let of_nulls = self.max_null_rate.iter().filter_map(|(name, _)| name.text());
        of_nulls.chain(self.expect.iter().flat_map(|(_, sql)| sql.names())).map(str::to_owned)
    }

    /// `inputs` are the columns before any step.
    pub fn bind(&self, inputs: &[Column], program: &Program) -> Result<BoundChecks> {
        let columns = inputs.iter().map(|column| (column.name.as_str(), column.slot));
        let vocabularies = program.vocabularies.iter().enumerate().map(|(index, own)| (own.name.as_str(), index));
        let statistics = program.statistics.iter().enumerate().filter(|(_, own)| own.step != LENGTHS_STEP);
        // Of several statistics of one column, the last is kept, since the model gets what that step makes.
        let statistics = statistics.map(|(index, own)| (own.name.as_str(), index));
        let expectation = |(text, sql): &(String, Sql)| Ok((text.clone(), sql.bind_condition(inputs, "expect")?));
        Ok(BoundChecks {
            min_rows: self.min_rows,
            max_null_rate: look_up(
                &self.max_null_rate,
                columns.collect(),
                "`max_null_rate` goes by the columns of the input, before any step",
            )?,
            max_new_ids: look_up(
                &self.max_new_ids,
                vocabularies.collect(),
                "`max_new_ids` goes by the vocabularies of `categorify`",
            )?,
            max_drift: look_up(
                &self.max_drift,
                statistics.collect(),
                "`max_drift` goes by the columns that a step such as `normalize` is fitted on",
            )?,
            expect: self.expect.iter().map(expectation).collect::<Result<_>>()?,
        })
    }
}

/// A limit for a name wins over one for a glob. `rule` says in an error what the names stand for.
fn look_up(limits: &[(Node, f64)], known: BTreeMap<&str, usize>, rule: &str) -> Result<BTreeMap<usize, f64>> {
    let mut found = BTreeMap::new();
    for (node, limit) in limits {
        let name = node.text().unwrap_or_default();
        if let Some(&index) = known.get(name) {
            found.insert(index, *limit);
            continue;
        }
        let glob = glob::Pattern::new(name).ok();
        let mut matched =
            known.iter().filter(|(own, _)| glob.as_ref().is_some_and(|glob| glob.matches(own))).peekable();
        if matched.peek().is_none() {
            let error = node.error(format!("{rule}, and `{name}` is none of them")).with_column(name);
            return Err(error.suggesting(name, known.keys().copied()));
        }
        matched.for_each(|(_, &index)| _ = found.entry(index).or_insert(*limit));
    }
    Ok(found)
}

impl BoundChecks {
    pub fn is_empty(&self) -> bool {
        let limits = self.max_null_rate.len() + self.max_new_ids.len() + self.max_drift.len();
        self.min_rows.is_none() && limits == 0 && self.expect.is_empty()
    }

    /// Whether an expectation reads an input column.
    pub fn evaluates(&self, slot: Slot) -> bool {
        self.expect.iter().flat_map(|(_, sql)| &sql.columns).any(|column| column.slot == slot)
    }
}
