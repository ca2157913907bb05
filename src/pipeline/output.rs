//! `output`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::inputs::{Split, find_split};
use crate::model::config::{Setting, Table};
use crate::model::error::Result;
use crate::sink::{Compression, ShardCount, Sharding};
use crate::source::resolve;
use crate::steps::Selector;

const MOST_SHARDS: u64 = 1_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub folder: PathBuf,
    pub columns: Option<Selector>,
    pub labels: Option<Selector>,
    pub cats: Option<Selector>,
    pub conts: Option<Selector>,
    pub compression: Compression,
    pub retain: Duration,
    pub sharding: Sharding,
    /// For the splits that have their own.
    pub split_sharding: BTreeMap<String, Sharding>,
}

impl Output {
    pub fn sharding_of(&self, split: &str) -> Sharding {
        *self.split_sharding.get(split).unwrap_or(&self.sharding)
    }
}

pub(super) fn parse(setting: Setting, splits: &[Split], folder: &Path) -> Result<Output> {
    if !setting.is_map() {
        return Err(setting.must_be("a mapping, such as `{path: out}`"));
    }
    let options = setting.table(&[
        "path",
        "format",
        "columns",
        "labels",
        "cats",
        "conts",
        "shuffle",
        "shards",
        "shard_size",
        "compression",
        "splits",
        "retain",
    ])?;
    let path = options.require("path")?;
    if path.text()?.is_empty() || path.text()?.contains("://") {
        return Err(path.must_be("a folder on a disk"));
    }
    for format in options.get("format").map(Setting::items).unwrap_or_default() {
        format.choice(&[("parquet", ())])?;
    }
    let sharding = parse_sharding(&options, Sharding { seed: Some(0), count: ShardCount::Automatic })?;
    let mut split_sharding = BTreeMap::new();
    for (key, split) in options.read("splits", Setting::entries)?.unwrap_or_default() {
        find_split(split.key, key, splits)?;
        split_sharding.insert(
            split.key.to_owned(),
            parse_sharding(&split.table(&["shuffle", "shards", "shard_size"])?, sharding)?,
        );
    }
    Ok(Output {
        folder: resolve(folder, path.text()?),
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

fn parse_sharding(options: &Table, default: Sharding) -> Result<Sharding> {
    let seed = |shuffle: Setting| match shuffle.flag() {
        Ok(shuffled) => Ok(shuffled.then_some(default.seed.unwrap_or(0))),
        Err(_) if !shuffle.is_map() => Err(shuffle.must_be("`true`, `false` or `{seed: N}`")),
        Err(_) => shuffle.table(&["seed"])?.require("seed")?.whole(0..=u64::MAX).map(Some),
    };
    let count = match (options.get("shards"), options.get("shard_size")) {
        (Some(_), Some(size)) => {
            return Err(size.error("`shards` and `shard_size` both set the number of shards; keep one"));
        }
        (Some(shards), None) => ShardCount::Exactly(shards.whole(1..=MOST_SHARDS)?),
        (None, Some(size)) => ShardCount::BytesEach(size.size()?),
        (None, None) => default.count,
    };
    Ok(Sharding { seed: options.read("shuffle", seed)?.unwrap_or(default.seed), count })
}
