//! Cuts the order of a vocabulary's new values into ranges, so that many workers can rank them side by side.
//!
//! The cuts come from a sample. They decide who merges what, and have no part in the result.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Keys, PackedCounts};
use timely::dataflow::operators::vec::Broadcast;

use crate::{Batches, Deliver, Epoch, Epochs, Held};

const VALUES_PER_SAMPLE: usize = 512;
/// A range with fewer values than these samples stand for is not worth the messages.
const SAMPLES_PER_RANGE: usize = 16;

/// An owner, and the number of one of its chunks.
pub(super) type List = (usize, u32);

/// A page of one chunk's values, in rank order, with their counts.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Nominees {
    pub vocabulary: u32,
    pub list: List,
    pub page: u32,
    pub keys: Keys,
    pub counts: PackedCounts,
}

impl Nominees {
    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.counts.bytes()
    }

    pub fn hold(self) -> Held<Self> {
        let bytes = self.bytes();
        Held::new(self, bytes)
    }
}

/// A vocabulary, and the number of one of its ranges.
pub(super) type RangeKey = (u32, u32);

/// It sorts as values are ranked.
type Sample = (Reverse<i64>, Vec<u8>);

enum Divided {
    Nominees(u32, Nominees),
    Size(RangeKey, usize),
}

pub(super) struct Ranges<'scope, T: Epoch> {
    /// With their range, at the worker that merges it.
    pub nominees: Batches<'scope, T, (u32, Nominees)>,
    /// How many values each owner has in each range, on every worker.
    pub sizes: Batches<'scope, T, (RangeKey, usize)>,
}

pub(super) fn divide<T: Epoch>(nominees: Batches<'_, T, Nominees>) -> Ranges<'_, T> {
    let peers = nominees.scope().peers();
    // Each owner starts elsewhere, or all would sample the same ranks.
    let mut next = nominees.scope().index() * VALUES_PER_SAMPLE / peers;
    let (held, samples) = nominees.fork("SampleNominees", move |own: Nominees, held, samples| {
        let keys = &own.keys;
        let counts: Vec<i64> = own.counts.unpack().collect();
        let sample = |index: usize| (Reverse(counts[index]), keys.get(index).unwrap_or_default().to_vec());
        let taken: Vec<Sample> = (next..keys.len()).step_by(VALUES_PER_SAMPLE).map(sample).collect();
        next = next + taken.len() * VALUES_PER_SAMPLE - keys.len();
        if peers > 1 && !taken.is_empty() {
            samples.push((own.vocabulary, taken));
        }
        held.push(own.hold());
    });
    let samples = samples.deliver(|(vocabulary, _)| (u64::from(*vocabulary), 0));
    let cuts = samples.per_epoch("ChooseCuts", move |_, samples| cuts_of(samples, peers)).broadcast();
    let divided = held.join_epochs(cuts, "DivideNominees", |_, held, cuts| {
        let cuts = BTreeMap::from_iter(cuts);
        let mut pages = held.into_iter();
        let mut sizes = BTreeMap::<RangeKey, usize>::new();
        let steps = std::iter::from_fn(move || {
            let Some(page) = pages.next().map(Held::take) else {
                return sizes.pop_first().map(|(range, size)| vec![Divided::Size(range, size)]);
            };
            let own_cuts = cuts.get(&page.vocabulary).map_or(&[][..], Vec::as_slice);
            let mut divided = Vec::new();
            for (range, part) in cut(page, own_cuts) {
                *sizes.entry((part.vocabulary, range)).or_default() += part.keys.len();
                divided.push(Divided::Nominees(range, part));
            }
            Some(divided)
        });
        steps.flatten()
    });
    let (nominees, sizes) = divided.fork("SortDivided", |divided, nominees, sizes| match divided {
        Divided::Nominees(range, own) => nominees.push((range, own)),
        Divided::Size(range, size) => sizes.push((range, size)),
    });
    let nominees = nominees.deliver(|(range, own)| (u64::from(own.vocabulary + range), own.bytes()));
    Ranges { nominees, sizes: sizes.broadcast() }
}

/// Where each range but the first begins, for the vocabularies that have several.
fn cuts_of(samples: Vec<(u32, Vec<Sample>)>, peers: usize) -> impl Iterator<Item = (u32, Vec<Sample>)> + use<> {
    let mut by_vocabulary = BTreeMap::<u32, Vec<Sample>>::new();
    for (vocabulary, own) in samples {
        by_vocabulary.entry(vocabulary).or_default().extend(own);
    }
    by_vocabulary.into_iter().filter_map(move |(vocabulary, mut samples)| {
        samples.sort_unstable();
        let ranges = peers.min(samples.len() / SAMPLES_PER_RANGE);
        let cuts = (1..ranges).map(|range| samples[range * samples.len() / ranges].clone());
        (ranges > 1).then(|| (vocabulary, cuts.collect()))
    })
}

/// The parts of a page, each with its range.
fn cut(page: Nominees, cuts: &[Sample]) -> Vec<(u32, Nominees)> {
    let keys = &page.keys;
    let counts: Vec<i64> = page.counts.unpack().collect();
    let starts = cuts.iter().map(|cut| values_before(keys, &counts, cut));
    let ends: Vec<usize> = std::iter::once(0).chain(starts).chain([keys.len()]).collect();
    let parts = (0..).zip(ends.windows(2).map(|ends| ends[0]..ends[1])).filter(|(_, indices)| !indices.is_empty());
    let parts: Vec<(u32, Range<usize>)> = parts.collect();
    if let [(range, _)] = parts[..] {
        return vec![(range, page)];
    }
    let part = |(range, indices): (u32, Range<usize>)| {
        let counts = PackedCounts::new(counts[indices.clone()].iter().copied());
        let mut own = Nominees { keys: Keys::default(), counts, ..page };
        own.keys.extend_from(keys, indices);
        (range, own)
    };
    parts.into_iter().map(part).collect()
}

fn values_before(keys: &Keys, counts: &[i64], (count, key): &Sample) -> usize {
    let mut low = 0;
    let mut high = keys.len();
    while low < high {
        let middle = low.midpoint(high);
        match (Reverse(counts[middle]), keys.get(middle).unwrap_or_default()).cmp(&(*count, key)) {
            Ordering::Less => low = middle + 1,
            _ => high = middle,
        }
    }
    low
}
