//! `output`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use shardmill_base::config::{Node, Setting, Table};
use shardmill_base::error::Result;
use shardmill_base::remote::{Object, is_url};
use shardmill_base::shape::{Key, Shape, names};

use super::inputs::{Split, find_split};
use super::names::Names;
use crate::registry::Registry;
use crate::sink::formats::tfds::names::suits_dataset;
use crate::sink::{Compression, ShardCount, ShardFormat, Sharding};
use crate::source::resolve;
use crate::steps::Selector;

const MOST_SHARDS: u64 = 1_000_000;

const SEED_KEYS: &[Key] = &[Key::required("seed", Shape::Count, "The seed of the shuffle.")];

const SPLIT_KEYS: &[Key] = &[
    Key::optional(
        "shuffle",
        Shape::Either(&[Shape::Flag, Shape::Table(SEED_KEYS)]),
        "Whether the rows are mixed, which is the default, or the seed to mix them by.",
    ),
    Key::optional("shards", Shape::Count, "How many shards each commit writes for a split."),
    Key::optional("shard_size", Shape::Text, "The size of a shard before compression, such as `256MiB`."),
];

const DUPLICATES: [(&str, bool); 2] = [("error", false), ("ignore", true)];

pub(super) const KEYS: &[Key] = &[
    Key::required("path", Shape::Text, "The output folder, or a URL in a bucket."),
    Key::optional("format", Shape::OneOrMore(&Shape::Defined("sink")), "The format of the shards. Default: `parquet`."),
    Key::optional("columns", Selector::SHAPE, "The columns to write, in order. Default: all."),
    Key::optional("labels", Selector::SHAPE, "What the model predicts."),
    Key::optional("cats", Selector::SHAPE, "The categorical columns, if not as the steps have it."),
    Key::optional("conts", Selector::SHAPE, "The continuous columns, if not as the steps have it."),
    Key::optional("tags", Shape::Map(&Selector::SHAPE), "Tags for Merlin's schema, each with its columns."),
    Key::optional(
        "shuffle",
        Shape::Either(&[Shape::Flag, Shape::Table(SEED_KEYS)]),
        "Whether the rows are mixed, which is the default, or the seed to mix them by.",
    ),
    Key::optional("key", Shape::Text, "An input column that identifies a row, and orders the rows as TFDS does."),
    Key::optional(
        "duplicates",
        Shape::Choice(|| names(&DUPLICATES)),
        "What to do with two rows that have the same key. Default: `error`.",
    ),
    Key::optional("shards", Shape::Count, "How many shards each commit writes for a split."),
    Key::optional("shard_size", Shape::Text, "The size of a shard before compression, such as `256MiB`."),
    Key::optional("partition_by", Selector::SHAPE, "Columns to write as hive folders."),
    Key::optional(
        "compression",
        Shape::Choice(|| names(&Compression::NAMES)),
        "Parquet's compression. Default: `snappy`.",
    ),
    Key::optional("name", Shape::Text, "The dataset's name in the formats of TFDS."),
    Key::optional(
        "splits",
        Shape::Map(&Shape::Table(SPLIT_KEYS)),
        "Another shuffle or number of shards for some splits.",
    ),
    Key::optional("retain", Shape::Text, "How long old versions are kept. Default: `1h`."),
];

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub folder: PathBuf,
    pub formats: Vec<ShardFormat>,
    pub format_origin: Node,
    pub name: String,
    pub key: Option<Node>,
    /// Whether the key orders the rows, and does not only decide their folds.
    pub orders_by_key: bool,
    pub ignores_duplicates: bool,
    pub partition_by: Option<Selector>,
    pub columns: Option<Selector>,
    pub labels: Option<Selector>,
    pub cats: Option<Selector>,
    pub conts: Option<Selector>,
    /// For Merlin's schema: each tag, and the columns that have it.
    pub tags: Vec<(String, Selector)>,
    pub compression: Compression,
    pub retain: Duration,
    pub sharding: Sharding,
    /// For the splits that have their own.
    pub split_sharding: BTreeMap<String, Sharding>,
}

impl Output {
    /// The same columns as plain Parquet, in the input's order.
    pub fn make_plain(&mut self) {
        self.formats = vec![Registry::plain_format()];
        self.orders_by_key = false;
        self.partition_by = None;
    }

    /// The names and globs of the columns that it asks for.
    pub(super) fn named_columns(&self) -> Vec<String> {
        let selectors = [&self.partition_by, &self.columns, &self.labels, &self.cats, &self.conts];
        let key = self.key.as_ref().and_then(Node::text).map(str::to_owned);
        let tagged = self.tags.iter().map(|(_, columns)| columns);
        selectors.into_iter().flatten().chain(tagged).flat_map(Selector::patterns).chain(key).collect()
    }

    pub fn sharding_of(&self, split: &str) -> Sharding {
        *self.split_sharding.get(split).unwrap_or(&self.sharding)
    }
}

pub(super) fn parse(setting: Setting, splits: &[Split], folder: &Path, names: Names) -> Result<Output> {
    if !setting.is_map() {
        return Err(setting.must_be("a mapping, such as `{path: out}`"));
    }
    let options = setting.table_of(KEYS)?;
    let path = options.require("path")?;
    let written = path.text()?;
    if written.is_empty() || (written.contains("://") && !is_url(written)) {
        return Err(path.must_be("a folder, or a URL in a bucket"));
    }
    let object = Object::at(Path::new(written)).map_err(|error| path.node.locate(error))?;
    let formats = parse_formats(&options, splits, names)?;
    let key = options.read("key", |key| key.text().map(|_| key.node.clone()))?;
    if let Some(duplicates) = options.get("duplicates")
        && key.is_none()
    {
        return Err(duplicates
            .error("`duplicates` are rows with the same key")
            .with_remedy("add `key`, or leave this out"));
    }
    let partition_by = options.get("partition_by").filter(|columns| !columns.items().is_empty());
    if let Some(columns) = partition_by
        && !formats.iter().any(|format| format.traits.has_partitions)
    {
        return Err(columns
            .error("`partition_by` makes folders of Parquet files")
            .with_remedy("add `parquet` to `format`, or leave this out"));
    }
    let name = |name: Setting| match name.text()? {
        text if suits_dataset(text) => Ok(text.to_owned()),
        _ => Err(name.must_be("a letter and up to 63 letters, digits or `_`, as TFDS needs it")),
    };
    let sharding = parse_sharding(&options, Sharding { seed: Some(0), count: ShardCount::Automatic }, key.is_some())?;
    let mut split_sharding = BTreeMap::new();
    for (name, split) in options.read("splits", Setting::entries)?.unwrap_or_default() {
        find_split(split.key, name, splits)?;
        let own = parse_sharding(&split.table_of(SPLIT_KEYS)?, sharding, key.is_some())?;
        split_sharding.insert(split.key.to_owned(), own);
    }
    let tag = |(_, columns): (&Node, Setting)| Ok((columns.key.to_owned(), Selector::parse(columns)?));
    Ok(Output {
        tags: options
            .read("tags", Setting::entries)?
            .unwrap_or_default()
            .into_iter()
            .map(tag)
            .collect::<Result<_>>()?,
        folder: object.map_or_else(|| resolve(folder, written), |object| object.to_string().into()),
        formats,
        format_origin: options.get("format").unwrap_or(setting).node.clone(),
        name: options.read("name", name)?.unwrap_or("dataset".to_owned()),
        orders_by_key: key.is_some(),
        key,
        ignores_duplicates: options.read("duplicates", |own| own.choice(&DUPLICATES))? == Some(true),
        partition_by: partition_by.map(Selector::parse).transpose()?,
        columns: options.read("columns", Selector::parse)?,
        labels: options.read("labels", Selector::parse)?,
        cats: options.read("cats", Selector::parse)?,
        conts: options.read("conts", Selector::parse)?,
        compression: options
            .read("compression", |compression| compression.choice(&Compression::NAMES))?
            .unwrap_or_default(),
        retain: options.read("retain", Setting::duration)?.unwrap_or(Duration::from_secs(3600)),
        sharding,
        split_sharding,
    })
}

fn parse_formats(options: &Table, splits: &[Split], names: Names) -> Result<Vec<ShardFormat>> {
    let Some(setting) = options.get("format") else { return Ok(vec![names.default_format()]) };
    let formats = names.formats(setting)?;
    if formats.is_empty() {
        return Err(setting.error("`format` is empty").with_remedy("name one, or leave it out"));
    }
    for check in formats.iter().filter_map(|format| format.traits.check_split) {
        splits.iter().try_for_each(|split| check(&split.name)).map_err(|error| setting.node.locate(error))?;
    }
    Ok(formats)
}

fn parse_sharding(options: &Table, default: Sharding, is_keyed: bool) -> Result<Sharding> {
    let seed = |shuffle: Setting| match shuffle.flag() {
        Ok(shuffled) => Ok(shuffled.then_some(default.seed.unwrap_or(0))),
        Err(_) if !shuffle.is_map() => Err(shuffle.must_be("`true`, `false` or `{seed: N}`")),
        Err(_) if is_keyed => Err(shuffle
            .error("with `key`, the keys alone decide the order")
            .with_remedy("leave out the `seed`, or the `key`")),
        Err(_) => shuffle.table_of(SEED_KEYS)?.require("seed")?.whole(0..=u64::MAX).map(Some),
    };
    let count = match (options.get("shards"), options.get("shard_size")) {
        (Some(_), Some(size)) => {
            return Err(size.error("`shards` and `shard_size` both set the number of shards").with_remedy("keep one"));
        }
        (Some(shards), None) => ShardCount::Exactly(shards.whole(1..=MOST_SHARDS)?),
        (None, Some(size)) => ShardCount::BytesEach(size.size()?),
        (None, None) => default.count,
    };
    Ok(Sharding { seed: options.read("shuffle", seed)?.unwrap_or(default.seed), count })
}
