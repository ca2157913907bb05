//! Everything that a commit records, apart from the vocabularies' values, which it points to.

use std::collections::{BTreeMap, BTreeSet};

use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};
use shardmill_kernels::Moments;
use shardmill_operators::runs::Run;

use super::events::StoredHistory;
use super::label_use::LabelUse;
use super::ledger::{Extent, FileId, FileRecord, RunningStats};
use super::sequence::StoredSequence;
use super::shard_set::{Naming, Shard, ShardFile, ShardSet};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct State {
    /// Drawn at the first commit. It tells this dataset from one that is later made in its place.
    pub identity: String,
    pub generation: u64,
    pub version: u64,
    /// The pipeline file's text, from which readers rebuild the steps.
    pub pipeline: String,
    /// The version of each of its steps. It is empty if all are the default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub step_versions: Vec<StepVersion>,
    /// The shards' columns, so that a reader needs none of the steps. Release 0.1.0 did not store them.
    #[serde(default)]
    pub shard_schema: Option<StoredSchema>,
    /// The input columns.
    #[serde(with = "super::schema")]
    pub schema: SchemaRef,
    /// Signatures of how text was read, of what was counted and of how the shards were written. An edit that changes one is worked in.
    pub read_as: String,
    pub counted_as: String,
    pub written_as: Option<String>,
    /// False if release 0.1.0 began this generation, whose files are then read as that release read them.
    #[serde(default)]
    pub has_mended_reading: bool,
    pub splits: Vec<Split>,
    pub next_file: FileId,
    pub files: Vec<FileRecord>,
    #[serde(rename = "lots")]
    pub shard_sets: Vec<ShardSet>,
    /// For each split that has ever had TFDS shards.
    pub namings: BTreeMap<String, Naming>,
    /// The splits whose whole copy, such as DLRM's one file, is behind this commit.
    pub copies_lag: BTreeSet<String>,
    pub statistics: Vec<Statistic>,
    pub vocabularies: Vec<Vocabulary>,
    pub tables: Vec<GroupTable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histories: Vec<StoredHistory>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<StoredSequence>,
    #[serde(default)]
    pub label_use: LabelUse,
    /// Copies of the tables that steps name, by their paths as written.
    pub attached: BTreeMap<String, StoredTable>,
    /// For each column of ids that this generation has had, a signature of what they stand for.
    pub ids: BTreeMap<String, String>,
    /// Where format 1 has the entries of vocabularies and tables. The first commit that has workers turns them into runs.
    pub log: Log,
    pub dormant: Dormant,
    /// `categories/` is behind this commit.
    pub categories_lag: bool,
    /// The shards are those of an earlier pipeline.
    pub shards_lag: bool,
    /// The latest commits, oldest first.
    pub history: Vec<CommitNote>,
    /// Drawn for each of the latest versions. They tell this history from one that a restored backup has abandoned.
    #[serde(default)]
    pub marks: BTreeMap<u64, String>,
    /// By each version that has changed the generation, the generation from then on. Earlier releases did not note them.
    #[serde(default)]
    pub generations: BTreeMap<u64, u64>,
    /// By vocabulary, the two generations that its latest table from old ids to new joins.
    #[serde(default)]
    pub remaps: BTreeMap<String, (u64, u64)>,
    /// The version that last refreshed the fitted values, or 0.
    #[serde(default)]
    pub refitted_in: u64,
    /// By input and column, the [`ValueHashes`](super::value_hashes::ValueHashes) of all that has ever been excluded.
    #[serde(default)]
    pub exclusions: BTreeMap<String, Extent>,
    /// The version that last erased a value, or 0.
    #[serde(default)]
    pub erased_in: u64,
}

/// Which code a step's name stood for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StepVersion {
    /// It was a user's own, which may have the name of a built-in step.
    pub is_custom: bool,
    pub number: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredSchema(#[serde(with = "super::schema")] pub SchemaRef);

/// What has been fitted for steps that the pipeline no longer has. It comes back as it was if they do. Each has
/// its runs, or if it was stored in format 1, the extents of a log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Dormant {
    pub vocabularies: Vec<(Vocabulary, Vec<Extent>)>,
    /// Oldest first.
    pub tables: Vec<(GroupTable, Vec<Extent>)>,
    /// By signature, as release 0.1.0 kept them.
    pub statistics: BTreeMap<String, Fitted>,
    /// Latest first.
    #[serde(default)]
    pub named_statistics: Vec<Statistic>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredTable {
    pub digest: String,
    pub extent: Extent,
    /// Its rows are not kept in memory.
    #[serde(default)]
    pub is_large: bool,
    /// If so, its rows by their keys, for each way in which they are joined.
    #[serde(default)]
    pub indexes: BTreeMap<String, Run>,
}

/// A table of statistics by group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GroupTable {
    pub name: String,
    pub step: String,
    pub signature: String,
    /// A signature of the filters before it.
    #[serde(default)]
    pub filters: Option<String>,
    pub makeup: Makeup,
    /// The names of its keys' types. A table that keeps a median has none.
    pub keys: Vec<String>,
    /// Groups that have statistics in use, and the rows that those rest on.
    pub groups: u64,
    pub rows_in_use: u64,
    /// The one in use, and the running one.
    pub medians: Option<(f64, Option<f64>)>,
    /// For a table of quantiles, those in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boundaries: Option<Vec<f64>>,
    /// Its groups, oldest first.
    #[serde(default)]
    pub runs: Vec<Run>,
    /// Likewise the numbers that its median or its quantiles are taken of.
    #[serde(default)]
    pub numbers: Vec<Run>,
}

/// What a table keeps. By this an edited step finds the statistics that it had.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Makeup {
    /// Signatures of its step, keys and folds, and of each column that it measures.
    pub grouping: String,
    pub measures: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Split {
    pub name: String,
    /// Whether it feeds the fitted steps.
    pub fit: bool,
    /// Over its counted files.
    pub running: RunningStats,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Log {
    pub extents: Vec<Extent>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Statistic {
    pub name: String,
    pub step: String,
    pub signature: String,
    /// A signature of the filters before it.
    #[serde(default)]
    pub filters: Option<String>,
    pub in_use: Option<Fitted>,
    /// The version in which it had its first observation. Shards from before that hold null.
    pub observed_in: u64,
    /// What the pipeline file gives in its place.
    pub given: BTreeMap<String, f64>,
    /// The table that keeps its median or its quantiles.
    pub median: Option<usize>,
}

/// The step whose statistics only describe the data. Nothing is computed from them, so they cannot drift.
pub(crate) const LENGTHS_STEP: &str = "value_count";

/// The values that a numeric step works with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fitted {
    pub count: u64,
    pub mean: f64,
    /// 0 for a single value.
    pub std: f64,
    pub min: f64,
    pub max: f64,
}

impl Fitted {
    /// `None` until there is an observation.
    pub fn of(moments: &Moments) -> Option<Self> {
        let (min, max) = moments.range()?;
        // JSON has no infinity, which a spread of the very largest floats would round to.
        let std = moments.std().unwrap_or(0.0).min(f64::MAX);
        Some(Self { count: moments.count(), mean: moments.mean()?, std, min, max })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Vocabulary {
    pub name: String,
    pub signature: String,
    /// The names of its values' types, one for each part.
    pub values: Vec<String>,
    /// How many values the pipeline gives.
    pub given: u32,
    /// Where its ids start, and how many ids their table has. Both count the other ranges of a shared table.
    pub offset: u64,
    pub cardinality: u64,
    pub freq_threshold: u64,
    pub first_id: u32,
    /// How many values may have an id.
    pub capacity: Option<u32>,
    /// How many ids it has given out.
    pub size: u32,
    /// How many of those have lost their value since.
    #[serde(default)]
    pub vacant: u32,
    /// Its [`IdLog`](super::id_log::IdLog), if it has anything to say.
    #[serde(default)]
    pub id_log: Option<Extent>,
    #[serde(default)]
    pub recycle_after: Option<u64>,
    /// The version that gave out its latest id.
    pub grown_in: u64,
    /// Occurrences, in the fitted splits: of null, of values with an id, and of values without.
    pub nulls: u64,
    pub kept: u64,
    pub cut: u64,
    /// Distinct values that occur there, with an id and without.
    pub kept_values: u64,
    pub cut_values: u64,
    /// Its values, oldest first.
    #[serde(default)]
    pub runs: Vec<Run>,
    /// The checksum of its file in `categories/`, if that has this commit's values and counts.
    #[serde(default)]
    pub exported: Option<String>,
}

/// That of a version, by a later state's `generations`. `None` if they do not say.
pub(crate) fn generation_at(generations: &BTreeMap<u64, u64>, version: u64) -> Option<u64> {
    generations.range(..=version).next_back().map(|(_, generation)| *generation)
}

/// NVTabular's rule of thumb.
pub(crate) fn embedding_dim(cardinality: u64) -> u64 {
    ((1.6 * (cardinality as f64).powf(0.56)).round() as u64).clamp(16, 512)
}

impl Vocabulary {
    /// How many values have an id.
    pub fn values_with_id(&self) -> u32 {
        self.size - self.vacant
    }

    /// Whether no more values can get an id, for now.
    pub fn is_full(&self) -> bool {
        let may_reuse = self.vacant > 0 && self.recycle_after.is_some();
        self.capacity.is_some_and(|capacity| self.size >= capacity) && !may_reuse
    }

    /// The ids that it has given out, without its offset.
    pub fn ids(&self) -> std::ops::Range<u32> {
        self.first_id..self.first_id + self.size
    }

    /// How many values it holds, with or without an id.
    pub fn held(&self) -> u64 {
        u64::from(self.size) + self.cut_values
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CommitNote {
    pub version: u64,
    /// Seconds since 1970.
    pub time: u64,
    pub files_added: u64,
    pub files_removed: u64,
    pub rows_written: u64,
    pub rows_removed: u64,
    /// The shards that it wrote again without their removed rows: how many, the rows that they kept, and their size.
    #[serde(default)]
    pub shards_rewritten: u64,
    #[serde(default)]
    pub rows_rewritten: u64,
    #[serde(default)]
    pub bytes_rewritten: u64,
    pub new_ids: u64,
    /// Of the category cells that it wrote, those that were not null, and those without an id of their own.
    pub cells: u64,
    pub out_of_vocabulary: u64,
    /// That share for each vocabulary, and the share of nulls in each input column of the added rows. Zeros are left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub out_of_vocabulary_rates: BTreeMap<String, f32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub null_rates: BTreeMap<String, f32>,
    /// For a rollback, the version that it has restored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored: Option<u64>,
}

impl State {
    /// The pipeline's splits, and any that it has lost whose shards are still there, as they are after `fit`.
    pub fn split_names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.splits.iter().map(|split| split.name.as_str()).collect();
        for shard_set in &self.shard_sets {
            if !names.contains(&shard_set.split.as_str()) {
                names.push(&shard_set.split);
            }
        }
        names
    }

    /// They hold each row once.
    pub fn shard_sets_of<'a>(&'a self, split: &'a str) -> impl Iterator<Item = &'a ShardSet> {
        self.shard_sets.iter().filter(move |shard_set| shard_set.split == split && !shard_set.is_copy)
    }

    /// In reading order.
    pub fn shards_of<'a>(&'a self, split: &'a str) -> impl Iterator<Item = &'a Shard> {
        self.shard_sets_of(split).flat_map(|shard_set| &shard_set.shards)
    }

    pub fn rows_of(&self, split: &str) -> u64 {
        self.shards_of(split).map(|shard| shard.rows).sum()
    }

    /// Of every format.
    pub fn shard_files(&self) -> impl Iterator<Item = (&ShardSet, &ShardFile)> {
        self.shard_sets.iter().flat_map(|shard_set| {
            shard_set.shards.iter().flat_map(|shard| &shard.files).map(move |file| (shard_set, file))
        })
    }

    /// In reading order.
    pub fn files_of<'a>(&'a self, split: &'a str, format: &'a str) -> impl Iterator<Item = &'a ShardFile> {
        self.shard_files()
            .filter(move |(shard_set, file)| shard_set.split == split && file.kind.format == format)
            .map(|(_, file)| file)
    }

    /// The number of the next rebuild's generation. After a rollback, the one that follows this may have been used.
    pub fn next_generation(&self) -> u64 {
        1 + self.generations.values().copied().fold(self.generation, u64::max)
    }

    /// Its `generations`, once the next version has this one.
    pub fn generations_with(&self, next: u64) -> BTreeMap<u64, u64> {
        let mut all = self.generations.clone();
        if next != self.generation {
            if all.is_empty() {
                all.insert(if self.generation == 1 { 1 } else { self.version }, self.generation);
            }
            all.insert(self.version + 1, next);
        }
        all
    }

    /// Whether some whole copy is behind this commit.
    pub fn lags(&self) -> bool {
        self.categories_lag || !self.copies_lag.is_empty()
    }

    /// The numbers of its files in the order of the input, if a history needs them.
    pub fn file_order(&self) -> Vec<u64> {
        if self.histories.is_empty() { Vec::new() } else { self.files.iter().map(|file| file.id.0).collect() }
    }

    /// The files whose rows are in the shards.
    pub fn written_files(&self) -> BTreeSet<FileId> {
        self.shard_sets.iter().flat_map(ShardSet::live_sources).map(|source| source.file).collect()
    }

    /// The cells of a split that were encoded before some version and got no id of their own, by vocabulary.
    pub fn out_of_vocabulary<'a>(&'a self, split: &'a str, before: u64) -> BTreeMap<&'a str, u64> {
        let shard_sets = self.shard_sets_of(split).filter(|shard_set| shard_set.version < before);
        let of_rows = shard_sets.flat_map(ShardSet::live_sources).map(|source| &source.out_of_vocabulary);
        let files = self.sequence.iter().flat_map(|sequence| sequence.files.values());
        let of_events = files.filter(|file| file.version < before).filter_map(|file| file.out_of_vocabulary.get(split));
        let mut totals = BTreeMap::new();
        for (name, cells) in of_rows.chain(of_events).flatten() {
            *totals.entry(name.as_str()).or_default() += cells;
        }
        totals
    }

    /// Those of all splits.
    pub fn rows(&self) -> u64 {
        self.split_names().into_iter().map(|split| self.rows_of(split)).sum()
    }

    /// The running statistics of the fitted splits together.
    pub fn fitted_running_stats(&self) -> RunningStats {
        let mut running_stats = RunningStats::default();
        self.splits.iter().filter(|split| split.fit).for_each(|split| running_stats.merge(&split.running));
        running_stats
    }

    /// The vocabulary of this name, whether in use or dormant.
    pub fn vocabulary(&self, name: &str) -> Option<&Vocabulary> {
        self.vocabularies
            .iter()
            .chain(self.dormant.vocabularies.iter().map(|(vocabulary, _)| vocabulary))
            .find(|vocabulary| vocabulary.name == name)
    }

    pub fn vocabulary_mut(&mut self, name: &str) -> Option<&mut Vocabulary> {
        let dormant = self.dormant.vocabularies.iter_mut().map(|(vocabulary, _)| vocabulary);
        self.vocabularies.iter_mut().chain(dormant).find(|vocabulary| vocabulary.name == name)
    }

    /// Whether it has ever counted a row. Until then its columns are not fixed.
    pub fn has_rows(&self) -> bool {
        self.held() > 0 || self.files.iter().any(|file| file.rows > 0)
    }

    /// Whether some vocabulary can never give out an id.
    pub fn has_empty_range(&self) -> bool {
        self.vocabularies.iter().any(|vocabulary| vocabulary.capacity == Some(0))
    }

    /// How many values and groups there are.
    pub fn held(&self) -> u64 {
        self.vocabularies.iter().map(Vocabulary::held).chain(self.tables.iter().map(|table| table.groups)).sum()
    }

    /// Where the vocabularies and groups that are in use are stored.
    pub fn keyed_extents(&self) -> Vec<Extent> {
        let mut extents = self.log.extents.clone();
        extents.extend(extents_of_runs(self.vocabularies.iter(), self.tables.iter()));
        extents
    }

    /// Every segment that this commit needs, and how much of it.
    pub fn segments(&self) -> BTreeMap<String, u64> {
        let of_files = self
            .files
            .iter()
            .flat_map(|file| file.value_counts.iter().chain([&file.running_stats]).chain(&file.held_ids));
        let of_shards = self.shard_sets.iter().flat_map(|shard_set| &shard_set.shards).flat_map(|shard| &shard.origins);
        let Dormant { vocabularies, tables, .. } = &self.dormant;
        let mut others = self.keyed_extents();
        others.extend(
            vocabularies.iter().flat_map(|(_, log)| log).chain(tables.iter().flat_map(|(_, log)| log)).cloned(),
        );
        others.extend(extents_of_runs(vocabularies.iter().map(|(own, _)| own), tables.iter().map(|(own, _)| own)));
        others.extend(self.exclusions.values().cloned());
        others.extend(self.attached.values().map(|table| table.extent.clone()));
        let indexes = self.attached.values().flat_map(|table| table.indexes.values());
        others.extend(indexes.flat_map(|run| &run.pieces).map(Extent::of_piece));
        others.extend(self.histories.iter().flat_map(StoredHistory::pieces).map(Extent::of_piece));
        others.extend(self.sequence.iter().flat_map(StoredSequence::pieces).map(Extent::of_piece));
        segments_of(of_files.chain(of_shards).chain(&others))
    }
}

fn extents_of_runs<'a>(
    vocabularies: impl Iterator<Item = &'a Vocabulary> + Clone,
    tables: impl Iterator<Item = &'a GroupTable>,
) -> impl Iterator<Item = Extent> {
    let logs = vocabularies.clone().filter_map(|own| own.id_log.clone());
    let runs = vocabularies.flat_map(|own| &own.runs).chain(tables.flat_map(|own| own.runs.iter().chain(&own.numbers)));
    runs.flat_map(|run| &run.pieces).map(Extent::of_piece).chain(logs)
}

pub(crate) fn segments_of<'a>(extents: impl IntoIterator<Item = &'a Extent>) -> BTreeMap<String, u64> {
    let mut segments = BTreeMap::<String, u64>::new();
    for extent in extents {
        let bytes = segments.entry(extent.segment.clone()).or_default();
        *bytes = (extent.offset + extent.bytes).max(*bytes);
    }
    segments
}
