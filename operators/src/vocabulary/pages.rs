//! Reads vocabularies out of their runs in the order of their ids, a page at a time.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Keys, as_bytes, scatter};
use timely::dataflow::operators::vec::Map;

use crate::keyed::spills::chunk_bytes;
use crate::runs::{Count, Order, Run, RunFiles, or_raise, scan, share};
use crate::{Batches, Deliver, Epoch, Epochs, Held, Part};

/// How many ids a page has. Putting it in order stays in the cache, and large vocabularies spread over the workers.
pub const PAGE: u32 = 1 << 17;

/// Consecutive ids' values and counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page {
    /// How many ids the whole vocabulary has given out.
    pub size: u32,
    /// The values.
    pub keys: Keys,
    /// Their counts.
    #[serde(with = "as_bytes")]
    pub counts: Vec<i64>,
}

/// Asks a worker for its share of a vocabulary. Every worker gets one.
#[derive(Clone)]
pub struct PageRequest {
    /// The vocabulary's index.
    pub vocabulary: u32,
    /// The id of its commonest value.
    pub first_id: u32,
    /// How many ids it has given out.
    pub size: u32,
    /// Its runs.
    pub runs: Vec<Run>,
}

/// Some values of one page.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Share {
    keys: Keys,
    #[serde(with = "as_bytes")]
    counts: Vec<i64>,
    #[serde(with = "as_bytes")]
    offsets: Vec<u32>,
}

impl Share {
    fn bytes(&self) -> usize {
        self.keys.bytes() + 12 * self.offsets.len()
    }
}

/// A vocabulary, its size, and one of its pages.
type PageKey = (u32, u32, u32);

/// An empty vocabulary has one empty page.
pub fn pages<T: Epoch>(
    requests: Batches<'_, T, PageRequest>,
    files: Rc<dyn RunFiles>,
) -> Batches<'_, T, Part<u32, Page>> {
    let places = share(requests.scope().index(), requests.scope().peers());
    let shares = requests.per_epoch("ReadValues", move |_, requests| {
        let files = files.clone();
        let places = places.clone();
        requests.into_iter().flat_map(move |request| shares_of(&request, files.clone(), places.clone()))
    });
    let shares = shares.deliver(|((vocabulary, _, page), share)| (u64::from(vocabulary + page), share.bytes()));
    let held = shares.map(|(key, share)| {
        let bytes = share.bytes();
        (key, Held::new(share, bytes))
    });
    held.per_epoch("AssemblePages", |_, shares| {
        let mut pages = BTreeMap::<PageKey, Vec<Held<Share>>>::new();
        shares.into_iter().for_each(|(key, share)| pages.entry(key).or_default().push(share));
        pages.into_iter().map(|(key, shares)| assemble(key, &shares.into_iter().map(Held::take).collect::<Vec<_>>()))
    })
}

fn shares_of(
    &PageRequest { vocabulary, first_id, size, ref runs }: &PageRequest,
    files: Rc<dyn RunFiles>,
    places: std::ops::RangeInclusive<u32>,
) -> impl Iterator<Item = (PageKey, Share)> + use<> {
    let mut scanned = scan::<Count>(files, runs, Order::Hash, places).map(or_raise).peekable();
    let chunks = std::iter::from_fn(move || {
        scanned.peek()?;
        let mut shares = vec![Share::default(); size.div_ceil(PAGE) as usize];
        let mut bytes = 0;
        while let Some(values) = scanned.next_if(|_| bytes < chunk_bytes()) {
            bytes += values.bytes();
            for (index, record) in values.records.iter().enumerate() {
                let Some(place) = record.id.checked_sub(first_id).filter(|&place| place < size) else { continue };
                let share = &mut shares[(place / PAGE) as usize];
                share.keys.push_from(&values.keys, index);
                share.counts.push(record.count);
                share.offsets.push(place % PAGE);
            }
        }
        Some((0..).zip(shares).filter(|(_, share)| !share.offsets.is_empty()))
    });
    // A page whose ids have all lost their values has no other share.
    let empty = (0..size.div_ceil(PAGE).max(1)).map(|page| (page, Share::default()));
    let shares = empty.chain(chunks.flatten());
    shares.map(move |(page, share)| ((vocabulary, size, page), share))
}

fn assemble((vocabulary, size, page): PageKey, shares: &[Share]) -> Part<u32, Page> {
    let length = (size - page * PAGE).min(PAGE) as usize;
    let keys = Keys::scatter(length, shares.iter().map(|share| (&share.keys, &share.offsets[..])));
    let mut counts = vec![0; length];
    shares.iter().for_each(|share| scatter(&share.counts, &share.offsets, &mut counts));
    Part::new(vocabulary, page.into(), size.div_ceil(PAGE).max(1).into(), Page { size, keys, counts })
}
