//! What a dataset's latest commit says of its health.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use shardmill_base::error::Result;
use shardmill_base::wording::{counted, grouped};

use super::tags::{self, Tag};
use super::verify::check_shards;
use super::{latest_state, state_at};
use crate::model::events::StoredHistory;
use crate::model::label_use;
use crate::model::ledger::{Cells, FileRecord};
use crate::model::sequence::StoredSequence;
use crate::model::state::{
    CommitNote, Fitted, GroupTable, LENGTHS_STEP, Split, State, Statistic, Vocabulary, embedding_dim,
};
use crate::model::value_hashes::DUE;
use crate::sink::formats::dense::dlrm;
use crate::sink::metadata::categories;
use crate::store::{Inventory, check_segments, damage_apart, is_changing};

/// A mean that has moved by this many standard deviations, or a spread by this share, is worth a word.
const NOTABLE_DRIFT: f64 = 0.1;
/// So is a vocabulary in which this share of the ids is unused.
const NOTABLE_DEAD: f64 = 0.1;

/// What [`status`] finds. Serialized, it is what `--json` prints, which also has the statistics and the latest commits.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Ids are comparable within a generation.
    pub generation: u64,
    /// That of the latest commit, or the one that was asked for.
    pub version: u64,
    /// One for each split.
    pub splits: Vec<SplitStatus>,
    /// One for each vocabulary.
    pub vocabularies: Vec<VocabularyStatus>,
    /// One for each input column that has been read.
    pub columns: Vec<ColumnStatus>,
    /// The input files of this version.
    pub files: Vec<FileStatus>,
    /// The dataset's tags.
    pub tags: Vec<Tag>,
    /// One for each `history` step.
    pub histories: Vec<HistoryStatus>,
    /// That of the `sequence` step, if there is one.
    pub sequence: Option<SequenceStatus>,
    pub(crate) statistics: Vec<StatisticStatus>,
    /// The latest, oldest first.
    pub(crate) commits: Vec<CommitStatus>,
    /// What needs attention.
    pub findings: Vec<Finding>,
}

/// The size of a split.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SplitStatus {
    /// Its name.
    pub name: String,
    /// Whether it feeds the fitted steps.
    pub fit: bool,
    /// How many input files it has.
    pub files: u64,
    /// How many rows its shards have.
    pub rows: u64,
    /// How many shards it has.
    pub shards: u64,
    /// Their size, in all formats.
    pub bytes: u64,
}

/// How complete an input column is, before any step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ColumnStatus {
    /// Its name.
    pub name: String,
    /// How many rows have null or NaN in it.
    pub nulls: u64,
    /// Their share.
    pub null_rate: f64,
}

/// An input file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileStatus {
    /// The name of its input.
    pub input: String,
    /// Its path, as that input spells it.
    pub path: String,
    /// How many rows it has, before any filter.
    pub rows: u64,
}

/// The size and the health of a vocabulary.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VocabularyStatus {
    /// Its name.
    pub name: String,
    /// How many rows its embedding table needs.
    pub cardinality: u64,
    /// A width for that table to start from.
    pub embedding_dim: u64,
    /// Ids whose values no longer occur.
    pub dead_ids: u64,
    /// Ids that have no value, since it was erased or recycled.
    pub vacant_ids: u64,
    /// Of the values in the shards, the share that was written without an id of its own.
    pub out_of_vocabulary_rate: f64,
    /// How many of those, in the fitted splits, have since got one.
    pub stale_rows: u64,
    /// Whether no more values can get an id.
    pub full: bool,
}

/// The size and the health of a `history` step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HistoryStatus {
    /// The names of its features.
    pub features: Vec<String>,
    /// How many events it keeps. It keeps none that no feature takes.
    pub events: u64,
    /// How many rows and events have a null key or time.
    pub null_keys_or_times: u64,
    /// How many rows were written with other features than they would get now, since events came late or were removed.
    pub stale_rows: u64,
}

impl HistoryStatus {
    fn of(stored: &StoredHistory) -> Self {
        Self {
            features: stored.features.clone(),
            events: stored.events.values().map(|run| run.events()).sum(),
            null_keys_or_times: stored.unusable.values().sum(),
            stale_rows: stored.stale.values().sum(),
        }
    }
}

/// The size of a `sequence` step, and what the latest commit has done to its shards.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SequenceStatus {
    /// The names of its key's columns.
    pub key: String,
    /// How many events it keeps.
    pub events: u64,
    /// How many of them its core has. With no core, it has all.
    pub events_in_core: u64,
    /// How many rows were no events, since their key or time is null.
    pub null_keys_or_times: u64,
    /// The rows that the latest commit has written, because they were new or had changed.
    pub rows_written: u64,
    /// The rows that it has taken out of the shards, because they had changed or gone.
    pub rows_removed: u64,
    /// The shards that it has written again for that.
    pub shards_rewritten: u64,
    /// The rows that those have kept.
    pub rows_rewritten: u64,
    /// Their size, in all formats.
    pub bytes_rewritten: u64,
}

impl SequenceStatus {
    fn of(stored: &StoredSequence, latest: Option<&CommitNote>) -> Self {
        let CommitNote { rows_written, rows_removed, shards_rewritten, rows_rewritten, bytes_rewritten, .. } =
            latest.cloned().unwrap_or_default();
        Self {
            key: stored.key.clone(),
            events: stored.events(),
            events_in_core: stored.events_in_core,
            null_keys_or_times: stored.files.values().map(|file| file.unusable).sum(),
            rows_written,
            rows_removed,
            shards_rewritten,
            rows_rewritten,
            bytes_rewritten,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct StatisticStatus {
    pub name: String,
    pub step: String,
    pub in_use: Option<Fitted>,
    pub running: Option<Fitted>,
    /// How far the mean or the spread has moved, in standard deviations.
    pub drift: f64,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct CommitStatus {
    #[serde(flatten)]
    pub note: CommitNote,
    pub out_of_vocabulary_rate: Option<f64>,
}

/// Something about a dataset that needs attention.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is.
    pub problem: String,
    /// What would mend it.
    pub remedy: &'static str,
}

/// The health of the dataset in a pipeline's output folder, which is only read.
pub fn status(dataset: impl AsRef<Path>) -> Result<Status> {
    let dataset = dataset.as_ref();
    let state = latest_state(dataset)?;
    let mut status = Status::in_full(dataset, &state)?;
    let inventory = Inventory::whole(dataset)?;
    let checked = check_shards(&inventory, &state).and_then(|()| check_segments(&inventory, &state.segments()));
    let damage = damage_apart(dataset, checked)?.err();
    // A writer that has gone on since then has retired what looks lost.
    if let Some(damage) = damage
        && !is_changing(dataset)?
        && latest_state(dataset).is_ok_and(|now| now.version == state.version)
    {
        status
            .findings
            .insert(0, Finding { problem: damage.to_string(), remedy: "until then, `run` refuses to go on" });
    }
    Ok(status)
}

/// [`status`], as of a version that is tagged or still within `retain`.
pub fn status_at(dataset: impl AsRef<Path>, version: u64) -> Result<Status> {
    let dataset = dataset.as_ref();
    if latest_state(dataset)?.version == version {
        return status(dataset);
    }
    Status::in_full(dataset, &state_at(dataset, Some(version))?)
}

impl Status {
    /// With the files and the tags, which the metrics do without.
    fn in_full(dataset: &Path, state: &State) -> Result<Self> {
        let file = |own: &FileRecord| FileStatus { input: own.input.clone(), path: own.key.path(), rows: own.rows };
        let mut status = Self { files: state.files.iter().map(file).collect(), ..Self::of(state) };
        match damage_apart(dataset, tags::all(dataset))? {
            Ok(tags) => status.tags = tags,
            Err(damage) => status
                .findings
                .push(Finding { problem: damage.to_string(), remedy: "until then, the output only grows" }),
        }
        for Tag { name, version } in status.tags.iter().filter(|tag| tag.version < state.erased_in) {
            status.findings.push(Finding {
                problem: format!(
                    "the tag `{name}` keeps version {version}, which still holds what was erased by version {}",
                    state.erased_in
                ),
                remedy: "`tag --delete` gives a version up, and the next run deletes its files",
            });
        }
        Ok(status)
    }

    pub(crate) fn of(state: &State) -> Self {
        let sources = |name| {
            state
                .shard_sets_of(name)
                .flat_map(|shard_set| shard_set.live_sources())
                .map(|source| source.file)
                .collect::<BTreeSet<_>>()
        };
        let split = |(name, sources): (&str, BTreeSet<_>)| SplitStatus {
            name: name.to_owned(),
            fit: state.splits.iter().any(|split| split.name == name && split.fit),
            files: state
                .files
                .iter()
                .filter(|file| sources.contains(&file.id) || is_of_split(state, file, name))
                .count() as u64,
            rows: state.rows_of(name),
            shards: state.shards_of(name).count() as u64,
            bytes: state
                .shard_files()
                .filter(|(shard_set, _)| shard_set.split == name)
                .map(|(_, file)| file.bytes)
                .sum(),
        };
        let commit = |note: &CommitNote| CommitStatus {
            note: note.clone(),
            out_of_vocabulary_rate: (note.cells > 0).then(|| note.out_of_vocabulary as f64 / note.cells as f64),
        };
        let mut status = Self {
            generation: state.generation,
            version: state.version,
            splits: state.split_names().into_iter().map(|name| (name, sources(name))).map(split).collect(),
            vocabularies: vocabularies(state),
            columns: columns(state),
            files: Vec::new(),
            tags: Vec::new(),
            histories: state.histories.iter().map(HistoryStatus::of).collect(),
            sequence: state.sequence.as_ref().map(|stored| SequenceStatus::of(stored, state.history.last())),
            statistics: statistics(state),
            commits: state.history.iter().map(commit).collect(),
            findings: Vec::new(),
        };
        status.findings = findings(state, &status);
        status
    }
}

fn is_of_split(state: &State, file: &FileRecord, split: &str) -> bool {
    file.input == split || state.sequence.as_ref().is_some_and(|sequence| sequence.feeds(file.id.0, split))
}

fn columns(state: &State) -> Vec<ColumnStatus> {
    let mut all = BTreeMap::<&String, Cells>::new();
    state
        .splits
        .iter()
        .flat_map(|split| &split.running.nulls)
        .for_each(|(name, own)| all.entry(name).or_default().add(*own));
    let column = |name: &String| {
        all.get(name).map(|own| ColumnStatus { name: name.clone(), nulls: own.missing, null_rate: own.null_rate() })
    };
    state.schema.fields().iter().filter_map(|field| column(field.name())).collect()
}

fn vocabularies(state: &State) -> Vec<VocabularyStatus> {
    let written: Vec<_> =
        state.splits.iter().map(|split| (split, state.out_of_vocabulary(&split.name, u64::MAX))).collect();
    let describe = |(index, vocabulary): (usize, &Vocabulary)| {
        let mut cells = 0;
        let mut without_id = 0;
        let mut fitted_without_id = 0;
        for (split, written) in &written {
            let own = written.get(vocabulary.name.as_str()).copied().unwrap_or(0);
            cells += split.running.cells.get(index).map_or(0, |cells| cells.present);
            without_id += own;
            fitted_without_id += if split.fit { own } else { 0 };
        }
        VocabularyStatus {
            name: vocabulary.name.clone(),
            cardinality: vocabulary.cardinality,
            embedding_dim: embedding_dim(vocabulary.cardinality),
            dead_ids: u64::from(vocabulary.values_with_id()) - vocabulary.kept_values,
            vacant_ids: vocabulary.vacant.into(),
            out_of_vocabulary_rate: without_id as f64 / cells.max(1) as f64,
            // A value that has no id now never had one, so all its rows were written without. The rest have one by now.
            stale_rows: fitted_without_id.saturating_sub(vocabulary.cut),
            full: vocabulary.is_full(),
        }
    };
    state.vocabularies.iter().enumerate().map(describe).collect()
}

fn statistics(state: &State) -> Vec<StatisticStatus> {
    let mut running_stats = state.fitted_running_stats();
    let mut all = Vec::new();
    for (index, statistic) in state.statistics.iter().enumerate().filter(|(_, own)| own.step != LENGTHS_STEP) {
        let in_use = if statistic.given.is_empty() { statistic.in_use } else { None };
        let running = Fitted::of(running_stats.moments_at(index));
        let drift = in_use.zip(running).map_or(0.0, |(in_use, running)| {
            let moves = match (statistic.median.and_then(|table| state.tables[table].medians), statistic.step.as_str())
            {
                (Some((own, now)), _) => [now.unwrap_or(own) - own, 0.0],
                (_, "normalize_min_max") => [running.min - in_use.min, running.max - in_use.max],
                _ => [running.mean - in_use.mean, running.std - in_use.std],
            };
            (moves[0].abs().max(moves[1].abs()) / if in_use.std > 0.0 { in_use.std } else { 1.0 }).min(f64::MAX)
        });
        all.push(StatisticStatus {
            name: statistic.name.clone(),
            step: statistic.step.clone(),
            in_use,
            running,
            drift,
        });
    }
    all
}

fn findings(state: &State, status: &Status) -> Vec<Finding> {
    const RESHUFFLE: &str = "`run --reshuffle` writes the shards again with today's ids; no id moves";
    const REFIT: &str = "`run --refit` refreshes the fitted values and writes the shards again; no id moves";
    const MORE_ROOM: &str = "a larger `max_size` or `recycle_after` makes room and moves no id in use; `run --rebuild` ranks the ids afresh";
    const LARGER_TABLE: &str =
        "a larger `max_size` makes room and moves no id in use; `run --rebuild` ranks the ids afresh";
    const GIVE_IDS: &str = "each gets one when it next occurs, or at once by `run --reshuffle`; no id moves";
    const RECYCLE: &str = "`recycle_after` gives dead ids to new values; `run --rebuild` ranks the ids afresh, and writes tables from old ids to new";
    let mut findings = Vec::new();
    let mut find = |problem: String, remedy| findings.push(Finding { problem, remedy });

    let unwritten = state.files.iter().filter(|file| !file.written).count() as u64;
    if unwritten > 0 {
        find(format!("the shards lack {} that `fit` has counted", counted(unwritten, "file")), "`run` writes them");
    }
    if state.exclusions.keys().any(|key| key.starts_with(DUE)) {
        find("a rollback has brought back values that were erased".to_owned(), "`run` erases them again");
    }
    if state.shards_lag {
        find("`fit` has taken in an edit that the shards do not have yet".to_owned(), "`run` writes them");
    }
    if let Some(sequence) = &state.sequence {
        if sequence.shards_lag && !state.shards_lag {
            find("the shards lack the events that `fit` has taken in".to_owned(), "`run` writes them");
        }
        if let Some(problem) = sequence.why_empty(state.rows()) {
            find(problem, "lower that threshold, or add more events");
        }
    }
    for (vocabulary, about) in state.vocabularies.iter().zip(&status.vocabularies) {
        let name = &vocabulary.name;
        if about.stale_rows > 0 {
            let rows = counted(about.stale_rows, "row");
            find(format!("`{name}` is out of vocabulary in {rows} whose values have since got an id"), RESHUFFLE);
        }
        for split in state.splits.iter().filter(|split| !split.fit) {
            let rows = state.out_of_vocabulary(&split.name, vocabulary.grown_in).remove(name.as_str()).unwrap_or(0);
            if rows > 0 {
                let split = &split.name;
                let rows = counted(rows, "row");
                find(
                    format!("`{name}` has grown since `{split}` was written, with {rows} out of vocabulary"),
                    RESHUFFLE,
                );
            }
        }
        if about.full && vocabulary.cut_values > 0 {
            let size = counted(vocabulary.size.into(), "value");
            let values = counted(vocabulary.cut_values, "other");
            let is_closed = vocabulary.given > 0 && vocabulary.size == vocabulary.given;
            let remedy = match vocabulary.recycle_after {
                _ if is_closed => "`extend: true` appends new values to a given vocabulary",
                Some(_) => LARGER_TABLE,
                None => MORE_ROOM,
            };
            find(format!("`{name}` is full at {size}, with no id for {values}"), remedy);
        }
        // More rows than rare values alone could have: some were turned away while it was full or its threshold higher.
        if !about.full && vocabulary.cut > vocabulary.cut_values.saturating_mul(vocabulary.freq_threshold.max(1) - 1) {
            find(format!("`{name}` has room for values that were turned away earlier, and still have no id"), GIVE_IDS);
        }
        if vocabulary.given == 0
            && vocabulary.recycle_after.is_none()
            && about.dead_ids > 0
            && about.dead_ids as f64 >= NOTABLE_DEAD * f64::from(vocabulary.size)
        {
            find(format!("`{name}` has {} whose values no longer occur", counted(about.dead_ids, "dead id")), RECYCLE);
        }
    }
    for HistoryStatus { features, stale_rows, .. } in status.histories.iter().filter(|own| own.stale_rows > 0) {
        let rows = counted(*stale_rows, "stale row");
        find(
            format!("the `history` of `{}` has {rows}, since events came late or were removed", features[0]),
            "`run --reshuffle` writes the shards again with today's events; no id moves",
        );
    }
    for StatisticStatus { name, step, drift, .. } in &status.statistics {
        if *drift >= NOTABLE_DRIFT {
            find(format!("`{name}` has drifted by {drift:.2} standard deviations from what `{step}` uses"), REFIT);
        }
    }
    for Statistic { name, step, observed_in, .. } in state.statistics.iter().filter(|own| own.given.is_empty()) {
        let is_older = |split: &&Split| {
            !split.fit && state.shard_sets_of(&split.name).any(|shard_set| shard_set.version < *observed_in)
        };
        for Split { name: split, .. } in state.splits.iter().filter(is_older) {
            find(
                format!("`{name}` had no value to fit on when `{split}` was written, so `{step}` wrote null"),
                RESHUFFLE,
            );
        }
    }
    let rows = state.fitted_running_stats().rows;
    for GroupTable { name, step, rows_in_use, .. } in state.tables.iter().filter(|table| !table.keys.is_empty()) {
        if (rows as f64) > (1.0 + NOTABLE_DRIFT) * *rows_in_use as f64 {
            let used = counted(*rows_in_use, "row");
            let rows = grouped(rows);
            find(
                format!("what `{step}` uses for the groups of `{name}` rests on {used}, and there are {rows} by now"),
                REFIT,
            );
        } else if state.label_use.rows_gone as f64 > NOTABLE_DRIFT * *rows_in_use as f64 {
            let used = counted(*rows_in_use, "row");
            let gone = grouped(state.label_use.rows_gone);
            find(
                format!(
                    "what `{step}` uses for the groups of `{name}` rests on {used}, and {gone} have left the fitted inputs since"
                ),
                REFIT,
            );
        }
    }
    if let Some(leak) = state.label_use.leak.as_ref()
        && state.tables.iter().any(|table| !table.keys.is_empty())
    {
        find(label_use::describe(leak), REFIT);
    }
    let copies = state.copies_lag.iter().map(|split| dlrm::data_path(split));
    for path in state.categories_lag.then(|| categories::FOLDER.to_owned()).into_iter().chain(copies) {
        find(format!("`{path}` is behind the latest commit"), "`watch` catches up by itself, and so does `run`");
    }
    findings
}
