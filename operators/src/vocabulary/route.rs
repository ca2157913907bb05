//! Sends each value to the worker that owns it.

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Codes, Keys, Packed, Width};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use crate::keyed::Asker;
use crate::{Batches, Deliver, Distinct, Entries, Epoch, Epochs, Held, Tag};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Delivery {
    /// A batch's values, which want ids. Without counts they are only looked up.
    Batch {
        asker: Asker,
        vocabulary: u32,
        keys: Keys,
        counts: Option<Vec<u32>>,
    },
    Update(Entries),
}

/// What stays behind while a batch's values are with their owners.
pub(crate) struct Kept {
    pub ticket: u64,
    pub tag: Tag,
    pub nulls: u64,
    pub rows: Held<Coded>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Coded {
    pub codes: WaitingCodes,
    /// For each code, the worker that its value went to, or the number of workers if no row has it.
    pub owners: Packed,
}

/// Codes that take more than two bytes need little more than that, so only those are worth packing.
#[derive(Serialize, Deserialize)]
pub(crate) enum WaitingCodes {
    Narrow(Codes),
    Packed(Packed),
}

impl WaitingCodes {
    fn new(codes: Codes) -> Self {
        match codes.into() {
            Width::Four(wide) => Self::Packed(Packed::new(&wide)),
            narrow => Self::Narrow(narrow.into()),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Narrow(codes) => codes.bytes(),
            Self::Packed(packed) => packed.bytes(),
        }
    }

    pub fn into_codes(self) -> Codes {
        match self {
            Self::Narrow(codes) => codes,
            Self::Packed(packed) => Width::Four(packed.unpack()).into(),
        }
    }
}

pub(crate) fn take<V: Copy>(values: &[V], indices: &[u32]) -> Vec<V> {
    indices.iter().map(|&index| values[index as usize]).collect()
}

pub(crate) fn route<'scope, T: Epoch>(
    batches: Batches<'scope, T, Distinct>,
    updates: Option<Batches<'scope, T, Entries>>,
) -> (Batches<'scope, T, Delivery>, Batches<'scope, T, Kept>) {
    let worker = batches.scope().index() as u32;
    let peers = batches.scope().peers();
    let mut ticket = 0;
    let (mut deliveries, kept) = batches.fork("Route", move |batch: Distinct, deliveries, kept| {
        let nulls = batch.nulls();
        let Distinct { tag, vocabulary, counted, keys, counts, codes } = batch;
        ticket += 1;
        let sent = keys.partition(peers, |code| counts[code] > 0);
        let mut owners = vec![peers as u32; keys.len()];
        for (owner, indices) in sent.iter().enumerate().filter(|(_, indices)| !indices.is_empty()) {
            indices.iter().for_each(|&code| owners[code as usize] = owner as u32);
            let keys = keys.take(indices);
            let counts = counted.then(|| take(&counts, indices));
            deliveries.push((owner, Delivery::Batch { asker: Asker { worker, ticket }, vocabulary, keys, counts }));
        }
        let coded = Coded { codes: WaitingCodes::new(codes), owners: Packed::new(&owners) };
        let bytes = coded.codes.bytes() + coded.owners.bytes();
        kept.push(Kept { ticket, tag, nulls, rows: Held::new(coded, bytes) });
    });
    if let Some(updates) = updates {
        deliveries = deliveries.concat(updates.flat_map(move |entries| divide(entries, worker as usize, peers)));
    }
    let about = |(owner, Delivery::Batch { keys, .. } | Delivery::Update(Entries { keys, .. })): &(usize, _)| {
        (*owner as u64, keys.bytes() * 3 / 2)
    };
    (deliveries.deliver(about).map(|(_, delivery)| delivery), kept)
}

/// Entries with no key stay on their worker, which then settles their vocabulary even if it gets no value of it.
fn divide(entries: Entries, worker: usize, peers: usize) -> Vec<(usize, Delivery)> {
    if entries.keys.is_empty() {
        return vec![(worker, Delivery::Update(entries))];
    }
    let shares = entries.keys.partition(peers, |_| true);
    // State that was stored by as many workers as there are now comes back in whole shares.
    if let Some(owner) = shares.iter().position(|share| share.len() == entries.keys.len()) {
        return vec![(owner, Delivery::Update(entries))];
    }
    let share = |indices: &Vec<u32>| Entries {
        vocabulary: entries.vocabulary,
        keys: entries.keys.take(indices),
        counts: take(&entries.counts, indices),
        ids: if entries.ids.is_empty() { Vec::new() } else { take(&entries.ids, indices) },
        restored: entries.restored,
    };
    shares.iter().map(share).map(Delivery::Update).enumerate().collect()
}
