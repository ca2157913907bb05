//! What runs hold, and in which order. Stored state has these records as postcard writes them, so they never change.

use differential_dataflow::consolidation::consolidate;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardmill_kernels::groups::Term;
use shardmill_kernels::{Keys, sort_spread};

use crate::Held;

/// What goes with a key.
pub trait Record: Clone + Default + Serialize + DeserializeOwned + Send + 'static {
    /// What it takes in memory.
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }
}

/// A change to a key's state.
pub trait Difference: Record {
    /// Adds a change that came after this one.
    fn add(&mut self, later: Self);

    /// Whether it changes nothing, and so need not be stored.
    fn is_nothing(&self) -> bool;
}

impl Record for u64 {}

impl Record for Vec<u64> {
    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self[..])
    }
}

/// A value's occurrences and its id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// How many more times it occurs.
    pub count: i64,
    /// The id that it gets, or 0. Only the run that gives a value its id has that.
    pub id: u32,
}

impl Record for Count {}

impl Difference for Count {
    fn add(&mut self, later: Self) {
        self.count += later.count;
        if later.id != 0 {
            self.id = later.id;
        }
    }

    fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
}

/// A group's terms and its summary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// What is added to its totals, in order of place.
    pub terms: Vec<((u32, u64), i128)>,
    /// The summary that is in use from now on. It is empty if that stays as it was.
    pub in_use: Vec<u64>,
}

impl Group {
    pub(crate) fn terms(&self) -> Vec<Term> {
        self.terms.iter().map(|&(place, amount)| Term { place, amount }).collect()
    }
}

impl Record for Group {
    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.terms[..]) + size_of_val(&self.in_use[..])
    }
}

impl Difference for Group {
    fn add(&mut self, later: Self) {
        if self.terms.is_empty() {
            self.terms = later.terms;
        } else if !later.terms.is_empty() {
            self.terms.extend(later.terms);
            consolidate(&mut self.terms);
        }
        if !later.in_use.is_empty() {
            self.in_use = later.in_use;
        }
    }

    fn is_nothing(&self) -> bool {
        self.terms.is_empty() && self.in_use.is_empty()
    }
}

/// What the features with no earliest time have made of a key's events, so that those need not be read again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedTotals {
    /// They are of the events before this time.
    pub until: i64,
    /// The time of the key's latest event, if it has any.
    pub latest: Option<i64>,
    /// As a sweep saves them.
    #[serde(with = "serde_bytes")]
    pub totals: Vec<u8>,
}

impl Default for SavedTotals {
    fn default() -> Self {
        Self { until: i64::MIN, latest: None, totals: Vec::new() }
    }
}

/// The totals that a key has from now on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tail(pub Option<SavedTotals>);

impl Record for Tail {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.0.as_ref().map_or(0, |saved| saved.totals.len())
    }
}

impl Difference for Tail {
    fn add(&mut self, later: Self) {
        if later.0.is_some() {
            *self = later;
        }
    }

    fn is_nothing(&self) -> bool {
        self.0.is_none()
    }
}

/// Keys are ordered by a number, their *place*, and then by their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The place is the key's hash, which spreads keys evenly.
    Hash,
    /// The place is the key's first bytes, so the order is that of the keys.
    Key,
}

impl Order {
    /// The place of the key at `index`.
    #[inline]
    pub fn place(self, keys: &Keys, index: usize) -> u32 {
        match self {
            Self::Hash => keys.stable_hash(index),
            Self::Key => (keys.prefix(index) >> 32) as u32,
        }
    }

    /// The keys' indices in this order.
    pub fn sort(self, keys: &Keys) -> Vec<u32> {
        let pack = |index: usize| u64::from(self.place(keys, index)) << 32 | index as u64;
        let mut packed: Vec<u64> = (0..keys.len()).map(pack).collect();
        sort_spread(&mut packed);
        for tied in packed.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by(|&a, &b| keys.order(a as u32 as usize, keys, b as u32 as usize));
        }
        packed.iter().map(|&entry| entry as u32).collect()
    }
}

/// Some keys, each with its record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Records<R> {
    /// No key is there twice.
    pub keys: Keys,
    /// One for each key.
    pub records: Vec<R>,
}

impl<R: Record> Records<R> {
    /// What they take in memory.
    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.records.iter().map(R::bytes).sum::<usize>()
    }

    pub(crate) fn hold(self) -> Held<Self> {
        let bytes = self.bytes();
        Held::new(self, bytes)
    }
}
