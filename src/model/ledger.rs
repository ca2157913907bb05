//! The input files that have been counted, and what each contributed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardmill_base::file::{FileKey, Stamp};
use shardmill_kernels::Moments;
use shardmill_operators::runs::Piece;

/// One content of one input file. A replacement gets a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct FileId(pub u64);

impl FileId {
    /// No file has it. It stands for the source of rows that a `sequence` has made of many files.
    pub const SEQUENCES: Self = Self(0);
}

/// Whole frames of a state file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    #[serde(rename = "pack")]
    pub segment: String,
    pub offset: u64,
    pub bytes: u64,
}

impl Extent {
    /// Extents are read in parallel, so they are not joined past this size.
    const JOINED: u64 = 8 << 20;
    /// What a frame has before its content: a length and a checksum.
    pub const FRAME_HEADER: u64 = 16;

    /// The frame that a piece of a run is stored as.
    pub fn of_piece(piece: &Piece) -> Self {
        Self { segment: piece.file.clone(), offset: piece.offset, bytes: Self::FRAME_HEADER + piece.bytes }
    }

    pub fn push_to(self, extents: &mut Vec<Self>) {
        let last = extents.iter_mut().rev().find(|last| last.segment == self.segment);
        match last.filter(|last| last.offset + last.bytes == self.offset && last.bytes < Self::JOINED) {
            Some(last) => last.bytes += self.bytes,
            None => extents.push(self),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileRecord {
    pub id: FileId,
    /// The name of its input.
    pub input: String,
    #[serde(flatten)]
    pub key: FileKey,
    pub stamp: Stamp,
    /// XXH3-128 of the content, in hexadecimal.
    pub digest: String,
    pub rows: u64,
    /// `fit` counts a file without writing its rows.
    pub written: bool,
    /// The columns that it writes with a decimal comma.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decimal_commas: Vec<String>,
    /// The files whose rows were written in place of some of its own, which had the same keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_to: Vec<FileId>,
    /// Its values and their counts, kept because a deleted file cannot be read again.
    #[serde(rename = "tallies")]
    pub value_counts: Vec<Extent>,
    /// Its [`RunningStats`], by split.
    #[serde(rename = "notes")]
    pub running_stats: Extent,
    /// Its [`HeldIds`](super::id_log::HeldIds), if some vocabulary recycles its ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_ids: Option<Extent>,
}

/// What some rows add to the running statistics, in the order of the plan's statistics and vocabularies.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RunningStats {
    pub rows: u64,
    pub moments: Vec<Moments>,
    pub cells: Vec<Cells>,
    /// By input column, before any step. Earlier releases did not count these.
    #[serde(default)]
    pub nulls: BTreeMap<String, Cells>,
}

/// How many values of a column or a vocabulary were there, and how many were null.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cells {
    pub present: u64,
    pub missing: u64,
}

impl Cells {
    pub fn add(&mut self, other: Self) {
        self.present += other.present;
        self.missing += other.missing;
    }

    pub fn null_rate(self) -> f64 {
        self.missing as f64 / (self.present + self.missing).max(1) as f64
    }
}

impl RunningStats {
    pub fn moments_at(&mut self, statistic: usize) -> &mut Moments {
        self.moments.resize(self.moments.len().max(statistic + 1), Moments::default());
        &mut self.moments[statistic]
    }

    pub fn cells_at(&mut self, vocabulary: usize) -> &mut Cells {
        self.cells.resize(self.cells.len().max(vocabulary + 1), Cells::default());
        &mut self.cells[vocabulary]
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        for (statistic, moments) in other.moments.iter().enumerate() {
            self.moments_at(statistic).merge(moments);
        }
        for (vocabulary, cells) in other.cells.iter().enumerate() {
            self.cells_at(vocabulary).add(*cells);
        }
        for (column, cells) in &other.nulls {
            self.nulls.entry(column.clone()).or_default().add(*cells);
        }
    }
}
