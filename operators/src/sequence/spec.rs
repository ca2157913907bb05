//! What is made of the events.

use arrow_schema::DataType;
use shardmill_kernels::history::time_as_real;

/// The columns that events have besides their key and their time, and how events become rows.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// The type of each column.
    pub types: Vec<DataType>,
    /// The `LargeBinary` columns that order the events of equal time.
    pub order: Vec<usize>,
    /// The columns that become lists.
    pub lists: Vec<usize>,
    /// The columns of which a row gets one value, that of its sequence's latest event.
    pub latest: Vec<usize>,
    /// How many events a key needs to stay in the core.
    pub key_core: u32,
    /// Likewise the values of some columns, which are `Int32`, `Int64`, `Utf8` or `LargeBinary`.
    pub core: Vec<(usize, u32)>,
    /// Those of them that are parts of the key. Their values are not stored, and any counts as being in a stored core.
    pub core_of_key: Vec<usize>,
    /// A longer one starts a new sequence.
    pub gap: Option<Gap>,
    /// A shorter sequence has no row.
    pub min_length: u64,
    /// A row has at most so many events, the latest.
    pub max_length: Option<u64>,
    /// The splits that the last events of sequences are kept for.
    pub held_out: HeldOut,
}

/// A distance between two times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    /// For times that are integers.
    Whole(u64),
    /// For times that [`real_time`](shardmill_kernels::history::real_time) has made of floats.
    Real(f64),
}

impl Gap {
    #[inline]
    pub(super) fn is_exceeded(self, earlier: i64, later: i64) -> bool {
        match self {
            Self::Whole(gap) => later.abs_diff(earlier) > gap,
            Self::Real(gap) => time_as_real(later) - time_as_real(earlier) > gap,
        }
    }
}

/// Each sequence of the split `from` also has a row in each of `splits`, and each of those has one more event.
#[derive(Clone, Debug, Default)]
pub struct HeldOut {
    /// The split whose rows lose events.
    pub from: u16,
    /// The last has the whole sequence.
    pub splits: Vec<u16>,
}

impl Spec {
    pub(super) fn has_core(&self) -> bool {
        self.key_core > 1 || !self.core.is_empty()
    }

    pub(super) fn held_out_from(&self, split: u16) -> &[u16] {
        if split == self.held_out.from { &self.held_out.splits } else { &[] }
    }

    /// How many of a sequence's latest events can be in one of its rows.
    pub(super) fn window(&self, split: u16) -> u64 {
        self.max_length.map_or(u64::MAX, |most| most + self.held_out_from(split).len() as u64)
    }
}
