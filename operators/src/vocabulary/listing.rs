//! Reads out the vocabularies that an operator keeps itself.

use std::rc::Rc;

use shardmill_kernels::Keys;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::pages::{Page, PageRequest, pages};
use super::settle::Settled;
use super::table::NULL_ID;
use super::usage::Usage;
use crate::keyed::ListRequest;
use crate::runs::{Count, InMemory, Order, Run, or_raise, probe, scan};
use crate::{Batches, Entries, Epoch, Epochs, Part, Vocabularies};

/// What [`Vocabularies::list`] reads out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Listing {
    /// For the vocabulary at this index.
    Usage(u32, Usage),
    /// For [`ListRequest::changes`], in parts.
    Changes(Entries),
    /// For [`ListRequest::everything`], in parts.
    Everything(Entries),
    /// For [`ListRequest::pages`], by vocabulary. An empty vocabulary has one empty page.
    Page(Part<u32, Page>),
}

enum Event {
    Settled(Settled),
    Grown(u32, u32),
}

enum Read {
    Listing(Listing),
    Pages(PageRequest),
}

/// One worker's share of a vocabulary, as of the epoch that the listing has reached.
#[derive(Clone, Default)]
struct Share {
    usage: Usage,
    runs: Vec<Run>,
    /// The run of that epoch's changes, if it had any.
    changes: Option<Run>,
}

impl<'scope, T: Epoch> Vocabularies<'scope, T> {
    /// Reads out this worker's share at the end of each epoch in which it gets a request. Give every worker the same.
    pub fn list(self, requests: Batches<'scope, T, ListRequest>) -> Batches<'scope, T, Listing> {
        let Self { specs, settled, growth } = self;
        let mut shares = vec![Share::default(); specs.len()];
        shares.iter_mut().zip(&specs).for_each(|(share, spec)| share.usage.size = spec.assigned);
        let events = settled.map(Event::Settled).concat(growth.map(|(vocabulary, end)| Event::Grown(vocabulary, end)));
        let read = events.join_epochs(requests, "List", move |_, mut events, requests| {
            shares.iter_mut().for_each(|share| share.changes = None);
            events.sort_by_key(|event| !matches!(event, Event::Settled(Settled { is_restored: true, .. })));
            for event in events {
                match event {
                    Event::Grown(vocabulary, end) => {
                        shares[vocabulary as usize].usage.size = end - specs[vocabulary as usize].first_id();
                    }
                    Event::Settled(settled) => shares[settled.vocabulary as usize].take_in(settled),
                }
            }
            let mut read = Vec::new();
            for ((vocabulary, share), spec) in (0..).zip(&shares).zip(&specs) {
                read.extend(requests.first().map(|request| share.clone().read(vocabulary, spec.first_id(), *request)));
            }
            read.into_iter().flatten()
        });
        let (listings, requests) = read.fork("Pages", |read, listings, requests| match read {
            Read::Listing(listing) => listings.push(listing),
            Read::Pages(request) => requests.push(request),
        });
        listings.concat(pages(requests, Rc::new(InMemory)).map(Listing::Page))
    }
}

impl Share {
    fn take_in(&mut self, Settled { is_restored, added, runs, usage, .. }: Settled) {
        self.usage.merge(&Usage { size: self.usage.size, ..usage });
        self.runs = runs;
        self.changes = (!is_restored).then_some(added);
    }

    fn read(self, vocabulary: u32, first_id: u32, request: ListRequest) -> impl Iterator<Item = Read> {
        let Self { usage, runs, changes } = self;
        let all_of = |runs: &[Run]| scan::<Count>(Rc::new(InMemory), runs, Order::Hash, 0..=u32::MAX).map(or_raise);
        let everything = all_of(if request.everything { &runs } else { &[] }).map(move |values| {
            let is_wanted = |record: &Count| *record != Count::default();
            Listing::Everything(entries(vocabulary, &values.keys, &values.records, is_wanted))
        });
        let pages = request.pages.then(|| PageRequest { vocabulary, first_id, size: usage.size, runs: runs.clone() });
        let changed = all_of(if request.changes { changes.as_slice() } else { &[] }).map(move |mut values| {
            let totals: Vec<Count> = or_raise(probe(&InMemory, &runs, &values.keys));
            values.records.iter_mut().zip(totals).for_each(|(change, total)| change.id = total.id);
            Listing::Changes(entries(vocabulary, &values.keys, &values.records, |change| change.count != 0))
        });
        let listings = std::iter::once(Listing::Usage(vocabulary, usage)).chain(changed).chain(everything);
        listings.map(Read::Listing).chain(pages.map(Read::Pages))
    }
}

fn entries(vocabulary: u32, keys: &Keys, records: &[Count], is_wanted: impl Fn(&Count) -> bool) -> Entries {
    let mut entries = Entries { vocabulary, ..Entries::default() };
    for (index, record) in records.iter().enumerate().filter(|(_, record)| is_wanted(record)) {
        entries.keys.push_from(keys, index);
        entries.counts.push(record.count);
        entries.ids.push(if keys.is_null(index) { NULL_ID } else { record.id });
    }
    entries
}
