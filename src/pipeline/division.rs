//! An input's `filters` and `split`: which of its rows are taken, and for which split.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use arrow_schema::Field;
use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};
use shardmill_base::signature::signature;

use crate::steps::{
    BoundSql, Column, Conditions, DRAWS, Drawer, KeyShape, KeyUse, Listed, Predicate, Selector, Slot, Sql, Tests,
    hashes, row_hashes,
};

pub(super) const KEYS: &[Key] = &[
    Key::optional("key", Selector::SHAPE, "Columns whose hash decides a row's split."),
    Key::optional("seed", Shape::Count, "Deals the rows or the keys out differently."),
    Key::optional("fractions", Shape::Map(&Shape::Number), "The share of each split. They add up to 1."),
    Key::optional("column", Shape::Text, "A column or an expression whose value decides, with `ranges`."),
    Key::optional(
        "ranges",
        Shape::Map(&Shape::List(&Shape::Any)),
        "For each split, its first and its last value, with null for an open end.",
    ),
];

#[derive(Clone, Debug, Default)]
pub(crate) enum Division {
    #[default]
    Whole,
    /// By the key's hash, or else at random if there is a seed, or else by position. `ends` rise to 1.
    Fractions { key: Option<Selector>, seed: Option<u64>, ends: Vec<f64> },
    /// `column` is a column's name, or else an expression. Which of the two is known only once the columns are.
    Ranges { column: Node, ranges: Vec<(Node, Listed)> },
}

impl Division {
    /// Also returns the names of the splits.
    pub fn parse(setting: Setting) -> Result<(Self, Vec<Node>)> {
        let options = setting.table_of(KEYS)?;
        let (division, parts) = match ["key", "fractions", "column", "ranges"].map(|key| options.get(key)) {
            [_, Some(fractions), None, None] => {
                let key = options.read("key", Selector::parse)?;
                let seed = options.read("seed", |seed| seed.whole(0..=u64::MAX))?;
                let ends = fraction_ends(fractions)?;
                (Self::Fractions { key, seed, ends }, fractions.entries()?)
            }
            [None, None, Some(column), Some(ranges)]
                if options.get("seed").is_none() && column.text().is_ok() && !ranges.entries()?.is_empty() =>
            {
                let range = |(name, range): (&Node, Setting)| match range.items()[..] {
                    [low, high] => Ok((name.clone(), Listed::between(column.node, low.node, high.node))),
                    _ => Err(range.must_be("`[first, last]`, with `null` for an open end")),
                };
                let all = ranges.entries()?.into_iter().map(range).collect::<Result<_>>()?;
                (Self::Ranges { column: column.node.clone(), ranges: all }, ranges.entries()?)
            }
            _ => {
                return Err(setting.error(
                    "`split` takes either `fractions`, with or without `key` and `seed`, or `column` and `ranges`",
                ));
            }
        };
        Ok((division, parts.into_iter().map(|(name, _)| name.clone()).collect()))
    }

    /// The names and globs of the columns that it may read.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Whole => Vec::new(),
            Self::Fractions { key, .. } => key.iter().flat_map(Selector::patterns).collect(),
            Self::Ranges { column, .. } => {
                let sql = as_sql(column).ok();
                column.text().into_iter().chain(sql.iter().flat_map(Sql::names)).map(str::to_owned).collect()
            }
        }
    }

    pub fn warning(&self, input: &str) -> Option<String> {
        let Self::Fractions { key: None, seed: None, ends } = self else { return None };
        ends.iter().any(|end| 0.0 < *end && *end < 1.0).then(|| {
            format!(
                "the `split` of `{input}` has neither `key` nor `seed`, so its first split takes the first rows of each \
                 file, and a sorted file gives unlike splits; add `seed: 0` to split the rows at random"
            )
        })
    }
}

fn as_sql(column: &Node) -> Result<Sql> {
    Sql::parse(Setting { key: "split.column", node: column })
}

fn fraction_ends(fractions: Setting) -> Result<Vec<f64>> {
    let mut ends = Vec::new();
    let mut total = 0.0;
    for (_, fraction) in fractions.entries()? {
        let share = Some(fraction.number()?.real()).filter(|share| (0.0..=1.0).contains(share));
        total += share.ok_or_else(|| fraction.must_be("a number from 0 to 1"))?;
        ends.push(total);
    }
    // Three thirds are often written as 0.333 each.
    if (total - 1.0).abs() > 0.002 {
        return Err(fractions
            .error(format!("the `fractions` add up to {total:.3}"))
            .with_remedy("make them add up to 1"));
    }
    Ok(ends.iter().map(|end| end / total).collect())
}

/// A division and filters, checked against the input's columns.
pub(crate) struct Selection {
    /// The pipeline's split for each part.
    splits: Vec<usize>,
    pub filter: Option<Predicate>,
    rule: Rule,
    pub key_uses: Vec<KeyUse>,
}

enum Rule {
    Whole,
    /// With no columns, it is the hash of the row's file and number.
    Hash {
        key: Vec<Column>,
        seed: Option<u64>,
        ends: Vec<f64>,
    },
    Position(Vec<f64>),
    /// The ranges are of a column, or of what `computed` gives.
    Ranges {
        computed: Option<BoundSql>,
        ranges: Vec<Tests>,
    },
}

pub(crate) struct Divided {
    /// Each split's rows.
    pub parts: Vec<(usize, BooleanBuffer)>,
    /// Rows that pass the filters, and lie in no range.
    pub unassigned: u64,
}

impl Selection {
    pub fn new(
        division: &Division,
        filters: Option<&Conditions>,
        splits: &[usize],
        columns: &[Column],
    ) -> Result<Self> {
        let rule = match division {
            Division::Whole => Rule::Whole,
            Division::Fractions { key: None, seed: None, ends } => Rule::Position(ends.clone()),
            Division::Fractions { key, seed, ends } => {
                let mut parts = Vec::new();
                if let Some(key) = key {
                    parts = key.some_columns(columns, "key")?;
                    KeyShape::of(&parts, &key.origin, "split")?;
                }
                Rule::Hash { key: parts, seed: *seed, ends: ends.clone() }
            }
            Division::Ranges { column, ranges } => ranges_of(column, ranges, columns)?,
        };
        let key_uses = match (division, &rule) {
            (Division::Fractions { key: Some(key), .. }, Rule::Hash { key: parts, .. }) => {
                parts.iter().map(|part| KeyUse::by_hash("split", part, &key.origin)).collect()
            }
            (_, Rule::Ranges { computed: Some(computed), ranges }) => computed.key_uses("split", &ranges[0].columns[0]),
            _ => Vec::new(),
        };
        Ok(Self {
            key_uses,
            splits: splits.to_vec(),
            filter: filters.map(|filters| filters.bind(columns, "filters")).transpose()?,
            rule,
        })
    }

    pub fn draws_by_file(&self) -> bool {
        matches!(&self.rule, Rule::Hash { key, .. } if key.is_empty())
    }

    pub fn reads(&self, slot: Slot) -> bool {
        let of_rule = match &self.rule {
            Rule::Whole | Rule::Position(_) => &[][..],
            Rule::Hash { key, .. } => key,
            Rule::Ranges { computed: Some(computed), .. } => &computed.columns,
            Rule::Ranges { computed: None, ranges } => &ranges[0].columns,
        };
        self.filter.iter().flat_map(|filter| &filter.columns).chain(of_rule).any(|column| column.slot == slot)
    }

    /// `None` if all rows go to one split.
    pub fn signature(&self) -> Option<String> {
        let mut parts: Vec<String> = self.filter.iter().map(|filter| filter.signature.clone()).collect();
        match &self.rule {
            Rule::Whole => {}
            Rule::Position(ends) => parts.extend(ends.iter().map(f64::to_string)),
            Rule::Hash { key, seed, ends } => {
                parts.extend(key.iter().map(|column| column.lineage.clone()));
                parts.extend(ends.iter().map(f64::to_string));
                parts.extend(seed.map(|seed| format!("seed {seed}")));
            }
            Rule::Ranges { ranges, .. } => parts.extend(ranges.iter().map(|range| range.signature.clone())),
        }
        (!parts.is_empty()).then(|| signature(parts))
    }

    /// `numbers` are the rows' places in their file, which has `file_rows`.
    pub fn divide(
        &self,
        slot: impl Fn(Slot) -> Result<ArrayRef>,
        numbers: Range<u64>,
        file_rows: u64,
        file_seed: u64,
    ) -> Result<Divided> {
        let rows = (numbers.end - numbers.start) as usize;
        let arrays = |columns: &[Column]| columns.iter().map(|column| slot(column.slot)).collect::<Result<Vec<_>>>();
        let select = |predicate: &Predicate| predicate.select(rows, &arrays(&predicate.columns)?);
        let taken = self.filter.as_ref().map_or(Ok(BooleanBuffer::new_set(rows)), select)?;
        let between = |ends: &[f64], scale: f64, value: &dyn Fn(usize) -> u64| -> Vec<BooleanBuffer> {
            let cut = |part: usize| part.checked_sub(1).map_or(0, |before| (ends[before] * scale).round() as u64);
            let ranges = (0..ends.len()).map(|part| cut(part)..cut(part + 1));
            ranges.map(|range| BooleanBuffer::collect_bool(rows, |row| range.contains(&value(row)))).collect()
        };
        let parts = match &self.rule {
            Rule::Whole => vec![BooleanBuffer::new_set(rows)],
            Rule::Position(ends) => between(ends, file_rows as f64, &|row| numbers.start + row as u64),
            Rule::Hash { key, seed, ends } => {
                let mut draws: Vec<u64> = if key.is_empty() {
                    row_hashes(file_seed, numbers.clone()).collect()
                } else {
                    let holds_integers: Vec<bool> = key.iter().map(|part| part.holds_integers).collect();
                    hashes(&arrays(key)?, &holds_integers)?.into_iter().map(u64::from).collect()
                };
                if let Some(drawer) = seed.map(|seed| Drawer::new("split", seed)) {
                    draws.iter_mut().for_each(|hash| *hash = drawer.draw(*hash));
                }
                between(ends, DRAWS, &|row| draws[row])
            }
            Rule::Ranges { computed, ranges } => {
                let values = match computed {
                    // A row that the filters drop may have no value to compute, and so must not fail.
                    Some(computed) => computed.compiled.evaluate_in(&taken, &arrays(&computed.columns)?),
                    None => slot(ranges[0].columns[0].slot),
                }?;
                let within = |range: &Tests| range.select(rows, &vec![values.clone(); range.columns.len()]);
                ranges.iter().map(within).collect::<Result<_>>()?
            }
        };
        let parts: Vec<_> = self.splits.iter().zip(parts).map(|(&split, part)| (split, &part & &taken)).collect();
        let assigned: usize = parts.iter().map(|(_, part)| part.count_set_bits()).sum();
        Ok(Divided { parts, unassigned: taken.count_set_bits().saturating_sub(assigned) as u64 })
    }
}

fn ranges_of(column: &Node, ranges: &[(Node, Listed)], columns: &[Column]) -> Result<Rule> {
    let text = column.text().unwrap_or_default();
    if columns.iter().any(|own| own.name == text) {
        return Ok(Rule::Ranges { computed: None, ranges: bind_ranges(ranges, columns)? });
    }
    let computed = as_sql(column)?.bind(columns, "split")?;
    let field = Field::new(text, computed.compiled.data_type.clone(), true);
    let result = Column { lineage: computed.signature(), ..Column::input(&field, 0) };
    Ok(Rule::Ranges { ranges: bind_ranges(ranges, &[result])?, computed: Some(computed) })
}

fn bind_ranges(ranges: &[(Node, Listed)], columns: &[Column]) -> Result<Vec<Tests>> {
    let bound = ranges.iter().map(|(_, range)| range.bind(columns, "split")).collect::<Result<Vec<_>>>()?;
    let name = |index: usize| ranges[index].0.text().unwrap_or_default();
    for (index, range) in bound.iter().enumerate().filter(|(_, range)| !range.columns[0].data_type.is_null()) {
        if range.ends_before(range) {
            return Err(ranges[index]
                .0
                .error(format!("the range of `{}` ends before it starts", name(index)))
                .with_remedy("swap its ends"));
        }
        if let Some(other) =
            bound[..index].iter().position(|other| !other.ends_before(range) && !range.ends_before(other))
        {
            let problem = format!("the ranges of `{}` and `{}` overlap", name(other), name(index));
            return Err(ranges[index].0.error(problem).with_remedy("both ends are included, so move one"));
        }
    }
    Ok(bound)
}
