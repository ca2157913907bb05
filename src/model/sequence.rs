//! What a commit records of a `sequence` step. Its events' sources are the numbers of [files](super::ledger::FileId).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardmill_base::wording::counted;
use shardmill_operators::runs::{Piece, Run};
use shardmill_operators::sequence::CoreValues;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoredSequence {
    /// The names of its key's columns.
    pub key: String,
    /// Oldest first. They go by numbers, so that a commit's record need not repeat the runs that stay.
    pub runs: BTreeMap<u64, SequenceRun>,
    pub files: BTreeMap<u64, FileEvents>,
    /// The thresholds of its core as a pipeline file spells them, if it has one.
    pub core: Option<String>,
    pub core_values: CoreValues,
    pub events_in_core: u64,
    pub min_length: u64,
    /// A step after it can drop rows.
    #[serde(default)]
    pub has_later_filter: bool,
    /// By the name of each split that `leave_last` adds, the one that its events are taken of.
    pub held_out: BTreeMap<String, String>,
    /// `fit` has changed the events since the shards were written.
    pub shards_lag: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SequenceRun {
    pub run: Run,
    /// How many events each file has in it. Those of a file that is not listed have been removed.
    pub sources: BTreeMap<u64, u64>,
    /// How many it was written with.
    pub written: u64,
}

/// What has become of the rows of a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FileEvents {
    /// The version that read them.
    pub version: u64,
    /// Those whose key or time is null.
    pub unusable: u64,
    /// For each split that has some, the cells that got no id of their own, by vocabulary.
    pub out_of_vocabulary: BTreeMap<String, BTreeMap<String, u64>>,
}

impl SequenceRun {
    pub fn events(&self) -> u64 {
        self.sources.values().sum()
    }
}

impl StoredSequence {
    pub fn events(&self) -> u64 {
        self.runs.values().map(SequenceRun::events).sum()
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.runs.values().map(|own| &own.run).chain(&self.core_values.0).flat_map(|run| &run.pieces)
    }

    /// Whether a file has events for the rows of a split.
    pub fn feeds(&self, file: u64, split: &str) -> bool {
        let split = self.held_out.get(split).map_or(split, String::as_str);
        self.files.get(&file).is_some_and(|own| own.out_of_vocabulary.contains_key(split))
    }

    /// The threshold that leaves none of its events, if one does. `rows` are those of all shards.
    pub fn why_empty(&self, rows: u64) -> Option<String> {
        let events = self.events();
        let all = counted(events, "event");
        match &self.core {
            _ if events == 0 => None,
            Some(core) if self.events_in_core == 0 => {
                Some(format!("`core: {core}` of `sequence` leaves nothing of {all}, so there is no row"))
            }
            _ if rows == 0 && self.min_length > 1 && !self.shards_lag => {
                let or_later = if self.has_later_filter { ", or a step after it," } else { "" };
                let length = self.min_length;
                Some(format!(
                    "`min_length: {length}` of `sequence`{or_later} leaves nothing of {all}, so there is no row"
                ))
            }
            _ => None,
        }
    }
}
