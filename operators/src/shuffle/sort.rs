//! Orders rows by a key, across workers. Only the keys travel: each worker sorts some ranges of them, and sends ranks back.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, LargeBinaryArray, UInt32Array, UInt64Array};
use timely::ExchangeData;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::{Broadcast, Map};

use super::bins::{self, Binned, Bins, Run, deal};
use crate::{Batches, Column, Epoch, Epochs, Held};

/// Together they make ranges of about 260,000 keys.
const ROWS_PER_SAMPLE: usize = 1 << 14;
const SAMPLES_PER_RANGE: usize = 16;
/// Marks the number of a row whose key an earlier row has.
const REPEAT: u32 = 1 << 31;

/// A batch of rows with their keys.
#[derive(Clone, Debug)]
pub struct Keyed<G, D> {
    /// Rows are ordered among those of the same group and epoch.
    pub group: G,
    /// The batch's place in the input. No other batch of the group has the same.
    pub order: u64,
    /// One a row, fewer than 2³¹, and never null. They are compared as bytes.
    pub keys: LargeBinaryArray,
    /// Whatever waits for the ranks. It stays on its worker.
    pub data: D,
}

/// Where a batch's rows stand in their group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ranked<D> {
    /// The batch's own.
    pub data: D,
    /// For each row that is the first with its key, in the batch's order: how many distinct keys are less than its own.
    pub ranks: Vec<u64>,
    /// The other rows, ascending, each with the `order` of the batch that has the first row with its key.
    pub repeats: Vec<(u32, u64)>,
}

/// A distributed sort.
pub trait RankByKey<'scope, T: Epoch, D> {
    /// Ranks each epoch's rows by key, and finds those that repeat one. A batch with no row is dropped.
    fn rank_by_key(self) -> Batches<'scope, T, Ranked<D>>;
}

/// A group, and one of its ranges or batches.
type Within<G> = (G, u64);

enum Waiting<G, D> {
    Batch(Within<G>, D),
    /// How many distinct keys a range has.
    Count(Within<G>, u64),
}

impl<'scope, T: Epoch, G: ExchangeData + Ord + Clone, D: 'static> RankByKey<'scope, T, D>
    for Batches<'scope, T, Keyed<G, D>>
{
    fn rank_by_key(self) -> Batches<'scope, T, Ranked<D>> {
        let worker = self.scope().index();
        let peers = self.scope().peers();
        let (batches, samples) =
            self.fork("SampleKeys", |Keyed { group, order, keys, data }: Keyed<G, D>, batches, samples| {
                if !keys.is_empty() {
                    samples.push((group.clone(), sample(&keys)));
                    let bytes = keys.get_array_memory_size();
                    batches.push((group, order, Held::new(Column::Array(Arc::new(keys)), bytes), data));
                }
            });
        let divided = batches.join_epochs(samples.broadcast(), "DivideKeys", move |_, batches, samples| {
            let splitters = splitters(samples, peers);
            batches.into_iter().map(move |(group, order, keys, data)| {
                let shares =
                    divide(&group, order, keys.take().to_array().as_binary(), &splitters[&group], (worker, peers));
                (shares, Waiting::Batch((group, order), data))
            })
        });
        let (keys, waiting) = divided.fork("SendKeys", |(shares, batch), keys, waiting| {
            keys.extend(shares);
            waiting.push(batch);
        });
        let ranges = bins::collect(keys);
        let sorted = ranges.per_epoch("SortKeys", |_, ranges| {
            ranges.into_iter().flat_map(Bins::drain).map(|(range, runs)| (sort(&range, &runs), range))
        });
        let (replies, counts) = sorted.fork("SendRanks", |((shares, distinct), range), replies, counts| {
            replies.extend(shares);
            counts.push((range, distinct));
        });
        let waiting = waiting.concat(counts.broadcast().map(|(range, count)| Waiting::Count(range, count)));
        let replies = bins::collect(replies);
        waiting.join_epochs(replies, "TakeRanks", |_, waiting, replies| take_ranks(waiting, replies))
    }
}

fn sample(keys: &LargeBinaryArray) -> Vec<Vec<u8>> {
    let count = keys.len().div_ceil(ROWS_PER_SAMPLE);
    (0..count).map(|index| keys.value((2 * index + 1) * keys.len() / (2 * count)).to_vec()).collect()
}

/// Where a group's ranges begin, but for the first, and the worker that gets that one.
type Splitters = (Vec<Vec<u8>>, usize);

/// They decide who sorts what, and have no part in the result.
fn splitters<G: Ord>(samples: Vec<(G, Vec<Vec<u8>>)>, peers: usize) -> BTreeMap<G, Splitters> {
    let mut groups = BTreeMap::<G, Splitters>::new();
    let mut dealt = 0;
    samples.into_iter().for_each(|(group, own)| groups.entry(group).or_default().0.extend(own));
    for (keys, first_worker) in groups.values_mut() {
        keys.sort_unstable();
        let ranges = keys.len().div_ceil(SAMPLES_PER_RANGE).max(peers).min(keys.len());
        *keys = (1..ranges).map(|range| keys[range * keys.len() / ranges].clone()).collect();
        *first_worker = dealt;
        dealt += ranges;
    }
    groups
}

/// The columns are the key, its batch's order, and its worker with its row.
fn divide<G: Clone>(
    group: &G,
    order: u64,
    keys: &LargeBinaryArray,
    (splitters, first_worker): &Splitters,
    (worker, peers): (usize, usize),
) -> Vec<Binned<Within<G>>> {
    let range_of = |row| splitters.partition_point(|splitter| splitter[..] <= *keys.value(row));
    let targets: Vec<usize> = (0..keys.len()).map(range_of).collect();
    let (rows, shares) = deal(&targets, splitters.len() + 1, *first_worker, peers);
    let binned = |share: bins::Share| {
        let rows = || rows[share.rows.clone()].iter();
        let columns: Vec<ArrayRef> = vec![
            Arc::new(LargeBinaryArray::from_iter_values(rows().map(|&row| keys.value(row as usize)))),
            Arc::new(UInt64Array::from_value(order, share.rows.len())),
            Arc::new(UInt64Array::from_iter_values(rows().map(|&row| (worker as u64) << 32 | u64::from(row)))),
        ];
        let runs = share.runs.into_iter().map(|(range, rows)| ((group.clone(), range as u64), rows)).collect();
        Binned { worker: share.worker, runs, columns: columns.into() }
    };
    shares.into_iter().map(binned).collect()
}

/// Each row, with its range and its rank there, or if it is a repeat, with the first's batch.
type Replies = Vec<(u32, u64)>;

/// Returns the [`Replies`] by batch, and how many distinct keys there are.
fn sort<G: Clone>((group, range): &Within<G>, runs: &[Run]) -> (Vec<Binned<Within<G>>>, u64) {
    let mut entries = Vec::with_capacity(runs.iter().map(|(_, rows)| rows.len()).sum());
    for (columns, rows) in runs {
        let numbers = |column: usize| columns[column].as_primitive::<UInt64Type>().values();
        let keys = columns[0].as_binary::<i64>();
        let orders = numbers(1);
        let places = numbers(2);
        entries.extend(rows.clone().map(|row| (leading(keys.value(row)), keys.value(row), orders[row], places[row])));
    }
    entries.sort_unstable();

    let mut batches = BTreeMap::<(usize, u64), Replies>::new();
    let mut distinct = 0;
    for equal in entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        for (turn, &(_, _, order, place)) in equal.iter().enumerate() {
            let reply =
                if turn == 0 { (place as u32, range << 32 | distinct) } else { (place as u32 | REPEAT, equal[0].2) };
            batches.entry(((place >> 32) as usize, order)).or_default().push(reply);
        }
        distinct += 1;
    }
    let batches: Vec<_> = batches.into_iter().collect();
    let binned = |own: &[((usize, u64), Replies)]| {
        let mut runs = Vec::new();
        let mut all = Replies::new();
        for ((_, order), replies) in own {
            runs.push(((group.clone(), *order), all.len()..all.len() + replies.len()));
            all.extend(replies);
        }
        let (rows, ranks): (Vec<u32>, Vec<u64>) = all.into_iter().unzip();
        Binned {
            worker: own[0].0.0,
            runs,
            columns: vec![Arc::new(UInt32Array::from(rows)) as ArrayRef, Arc::new(UInt64Array::from(ranks))].into(),
        }
    };
    (batches.chunk_by(|a, b| a.0.0 == b.0.0).map(binned).collect(), distinct)
}

/// Comparing these settles nearly every pair without a look at the keys.
fn leading(key: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..key.len().min(8)].copy_from_slice(&key[..key.len().min(8)]);
    u64::from_be_bytes(bytes)
}

fn take_ranks<G: ExchangeData + Ord, D>(
    waiting: Vec<Waiting<G, D>>,
    replies: Vec<Bins<Within<G>>>,
) -> impl Iterator<Item = Ranked<D>> {
    let mut batches = BTreeMap::new();
    let mut starts = BTreeMap::<G, Vec<u64>>::new();
    for item in waiting {
        match item {
            Waiting::Batch(batch, data) => _ = batches.insert(batch, data),
            Waiting::Count((group, range), count) => {
                let counts = starts.entry(group).or_default();
                counts.resize(counts.len().max(range as usize + 1), 0);
                counts[range as usize] = count;
            }
        }
    }
    for counts in starts.values_mut() {
        counts.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
    }
    replies.into_iter().flat_map(Bins::drain).filter_map(move |(batch, runs)| {
        let starts = &starts[&batch.0];
        let mut ranks = vec![u64::MAX; runs.iter().map(|(_, rows)| rows.len()).sum()];
        let mut repeats = Vec::new();
        for (columns, rows) in runs {
            let numbers = &columns[0].as_primitive::<UInt32Type>().values()[rows.clone()];
            for (&row, &reply) in numbers.iter().zip(&columns[1].as_primitive::<UInt64Type>().values()[rows]) {
                match row & REPEAT {
                    0 => ranks[row as usize] = starts[(reply >> 32) as usize] + u64::from(reply as u32),
                    _ => repeats.push((row ^ REPEAT, reply)),
                }
            }
        }
        ranks.retain(|&rank| rank != u64::MAX);
        repeats.sort_unstable();
        Some(Ranked { data: batches.remove(&batch)?, ranks, repeats })
    })
}
