//! Stable ids for values: joins routing, counting, ranking and encoding.

use std::cell::RefCell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Counter, KeyEncoding, Keys, Sums};
use timely::dataflow::operators::vec::Map;

use crate::count::{Changes, CountTrace, count};
use crate::encode::{Encoded, answer, encode};
use crate::memory::Account;
use crate::rank::{Grown, rank};
use crate::route::route;
use crate::{Batches, Distinct, Epoch};

/// The id of null. 0 is padding, and the out-of-vocabulary buckets start at 2.
pub const NULL_ID: u32 = 1;
pub(crate) const NO_ID: u32 = 0;

/// Which values get ids.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VocabularySpec {
    /// What it is called if it outgrows the memory.
    pub name: String,
    /// A value qualifies once it has been counted this often.
    pub freq_threshold: u64,
    /// At most this many values get an id.
    pub capacity: u32,
    /// How many ids the values without one are hashed to.
    pub buckets: u32,
    /// What the keys stand for, which decides their bucket.
    pub encoding: KeyEncoding,
    /// How many ids an earlier dataflow gave out. They come back as [`Entries`].
    pub assigned: u32,
    /// About how many values will come back, with or without an id. Room for them is made at once.
    pub expected: u64,
}

impl Default for VocabularySpec {
    fn default() -> Self {
        Self {
            name: String::new(),
            freq_threshold: 1,
            capacity: u32::MAX,
            buckets: 1,
            encoding: KeyEncoding::Bytes,
            assigned: 0,
            expected: 0,
        }
    }
}

impl VocabularySpec {
    /// The id of the commonest value.
    pub fn first_id(&self) -> u32 {
        NULL_ID + 1 + self.buckets
    }

    /// The id of a value that has none of its own.
    pub fn fallback_id(&self, key: Option<&[u8]>) -> u32 {
        key.map_or(NULL_ID, |key| NULL_ID + 1 + self.encoding.bucket(key, self.buckets))
    }
}

/// Values with counts and ids, as they go into a vocabulary or come out of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entries {
    /// The vocabulary's index.
    pub vocabulary: u32,
    /// The values, null among them.
    pub keys: Keys,
    /// One for each key. Going in, they add to the counts, and negative ones retract.
    #[serde(with = "shardmill_kernels::as_bytes")]
    pub counts: Vec<i64>,
    /// One for each key, with 0 for none; or empty, if no key has one.
    #[serde(with = "shardmill_kernels::as_bytes")]
    pub ids: Vec<u32>,
    /// Going in: whether an earlier dataflow listed them. Such entries are where counting starts from, and no change: they
    /// earn no id and are in no list of changes. They must come in the first epoch.
    pub restored: bool,
}

/// One worker's share of a vocabulary: the values that hash to it.
pub(crate) struct Table {
    pub spec: VocabularySpec,
    pub counter: Counter,
    account: Account,
    /// By slot. An operator that lags behind may find ids from later epochs here, and tells them by their size.
    pub ids: Vec<u32>,
    /// By slot, as far as it goes: the restored counts. The arrangement holds only what has changed since.
    pub base: Vec<i64>,
}

impl Table {
    /// As [`Counter::add`]. New values have no id.
    pub fn add(&mut self, keys: &Keys, changes: &[i64], sums: &mut Sums) -> Vec<u32> {
        let slots = self.counter.add(keys, changes, sums);
        self.cover_new_slots();
        slots
    }

    /// As [`add`](Self::add), to the base.
    pub fn restore(&mut self, keys: &Keys, counts: &[i64]) -> Vec<u32> {
        let slots = self.counter.intern(keys);
        self.cover_new_slots();
        self.base.reserve_exact(self.ids.capacity() - self.base.len());
        self.base.resize(self.ids.len(), 0);
        slots.iter().zip(counts).for_each(|(&slot, count)| self.base[slot as usize] += count);
        slots
    }

    fn cover_new_slots(&mut self) {
        let known = self.counter.keys();
        self.account.grow_to(bytes_for(known));
        let new_slots = self.ids.len()..known.len();
        self.ids.extend(new_slots.map(|slot| if known.is_null(slot) { NULL_ID } else { NO_ID }));
    }
}

/// What a value of up to 15 bytes takes at the most: its cell, bucket, id and count, and its share of ranking and listing.
const VALUE_BYTES: usize = 80;

/// A longer value is also there a second time while it is ranked or stored.
pub(crate) fn bytes_for(keys: &Keys) -> usize {
    keys.len() * VALUE_BYTES + 2 * (keys.bytes() - 16 * keys.len())
}

/// Shared by the operators of one worker, as a trace is.
pub(crate) type Tables = Rc<RefCell<Vec<Table>>>;

/// Where each vocabulary's ids end, as of the epoch that an operator has reached.
#[derive(Clone)]
pub(crate) struct IdEnds(pub Vec<u32>);

impl IdEnds {
    pub fn new(tables: &Tables) -> Self {
        Self(tables.borrow().iter().map(|table| table.spec.first_id() + table.spec.assigned).collect())
    }

    pub fn advance(&mut self, grown: Grown) {
        self.0[grown.vocabulary as usize] = grown.end;
    }
}

/// The vocabularies of one [`Categorify::categorify`], for reading out with [`list`](Self::list).
pub struct Vocabularies<'scope, T: Epoch> {
    pub(crate) tables: Tables,
    pub(crate) trace: CountTrace<T>,
    pub(crate) changes: Batches<'scope, T, Rc<Changes>>,
    pub(crate) grown: Batches<'scope, T, Grown>,
}

impl<'scope, T: Epoch> Vocabularies<'scope, T> {
    /// Tells every worker of each vocabulary that has grown: its index, and where its ids now end.
    pub fn growth(&self) -> Batches<'scope, T, (u32, u32)> {
        self.grown.clone().map(|Grown { vocabulary, end }| (vocabulary, end))
    }
}

/// Counting and encoding.
pub trait Categorify<'scope, T: Epoch> {
    /// Counts the values of each epoch, appends ids for those that newly qualify, and encodes the epoch's batches.
    ///
    /// New ids are ranked by count descending, then by value ascending. An id never moves and is never reused, even if
    /// its value's count falls to 0. Each result appears on the worker that held its batch. `updates` restores stored
    /// entries and retracts counts, from any worker.
    fn categorify(
        self,
        specs: Vec<VocabularySpec>,
        updates: Option<Batches<'scope, T, Entries>>,
    ) -> (Batches<'scope, T, Encoded>, Vocabularies<'scope, T>);
}

impl<'scope, T: Epoch> Categorify<'scope, T> for Batches<'scope, T, Distinct> {
    fn categorify(
        self,
        specs: Vec<VocabularySpec>,
        updates: Option<Batches<'scope, T, Entries>>,
    ) -> (Batches<'scope, T, Encoded>, Vocabularies<'scope, T>) {
        let peers = self.scope().peers();
        let table = |spec: VocabularySpec| {
            let (share, mut account) = (spec.expected as usize / peers * 9 / 8, Account::new(&spec.name));
            account.grow_to(spec.expected as usize / peers * VALUE_BYTES);
            let counter = Counter::new(&spec.name, share);
            Table { counter, spec, account, ids: Vec::with_capacity(share), base: Vec::new() }
        };
        let tables: Tables = Rc::new(RefCell::new(specs.into_iter().map(table).collect()));
        let (deliveries, kept) = route(self, updates);
        let (questions, changes, trace) = count(deliveries, tables.clone());
        let grown = rank(changes.clone(), tables.clone());
        let encoded = encode(kept, answer(questions, grown.clone(), tables.clone()));
        (encoded, Vocabularies { tables, trace, changes, grown })
    }
}
