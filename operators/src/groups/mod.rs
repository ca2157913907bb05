//! Statistics by group: owners keep each group's terms in a differential arrangement, and answer with its summary.

mod owner;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use differential_dataflow::operators::arrange::arrangement::arrange_core;
use differential_dataflow::trace::implementations::{ValBatcher, ValSpine};
use serde::{Deserialize, Serialize};
use shardmill_kernels::groups::{Shape, Terms};
use shardmill_kernels::{Interner, Keys};
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, Exchange};

use self::owner::{Event, Owner, Result};
use crate::keyed::{Asker, Lazy, count_key, lazy};
use crate::memory::Account;
use crate::{Batches, Deliver, Epoch, Epochs, Held, ListRequest, Tag};

/// About what a term takes in the arrangement, and on its way there.
const TERM_BYTES: usize = 96;

/// Groups with their terms and summaries, as they go into a table or come out of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GroupEntries {
    /// The table's index.
    pub table: u32,
    /// Each group's key. Null is a group like any other.
    pub keys: Keys,
    /// Going in, they add to the totals, and negated ones retract. With none, a batch is only looked up.
    pub terms: Terms,
    /// The summary in use for each key, or nothing.
    pub in_use: Vec<u64>,
}

/// A batch of rows, reduced to its groups.
#[derive(Clone, Debug)]
pub struct GroupBatch {
    /// The caller's name for it.
    pub tag: Tag,
    /// Its groups, and what it adds to them.
    pub groups: GroupEntries,
    /// Each row's group.
    pub codes: Vec<u32>,
}

/// The summaries in use for a batch's groups.
#[derive(Clone, Debug)]
pub struct Summarized {
    tag: Tag,
    parts: Lazy<(Vec<u32>, Vec<u64>)>,
}

impl Summarized {
    /// The batch's own.
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// The batch's own.
    pub fn codes(&self) -> &[u32] {
        &self.parts.0
    }

    /// [`Shape::width`] words for each group.
    pub fn summaries(&self) -> &[u64] {
        &self.parts.1
    }
}

/// How one worker's share of a table is used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupUsage {
    /// Groups that have a summary in use.
    pub groups: u64,
    /// The rows that those summaries rest on.
    pub rows_in_use: u64,
    /// For the null group of a table that keeps medians: the one in use, and the running one.
    pub medians: Option<(f64, Option<f64>)>,
    /// For that of a table that keeps boundaries: those in use.
    pub boundaries: Option<Vec<f64>>,
}

impl GroupUsage {
    /// Adds another worker's share.
    pub fn merge(&mut self, other: &Self) {
        self.groups += other.groups;
        self.rows_in_use += other.rows_in_use;
        self.medians = self.medians.or(other.medians);
        self.boundaries = self.boundaries.take().or_else(|| other.boundaries.clone());
    }
}

/// A whole table, in order of its keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupTable {
    /// Without terms.
    pub groups: GroupEntries,
    /// Each group's summary as it would be fitted now.
    pub running: Vec<u64>,
}

/// What is read out at the end of an epoch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum GroupListing {
    /// For the table at this index.
    Usage(u32, GroupUsage),
    /// For [`ListRequest::changes`] or [`ListRequest::everything`].
    Entries(GroupEntries),
    /// For [`ListRequest::pages`].
    Table(GroupTable),
}

/// Group statistics.
pub trait SummarizeGroups<'scope, T: Epoch> {
    /// Adds each epoch's terms to their groups, and gives every batch the summaries in use, on the worker that held it.
    ///
    /// A statistic comes into use at the end of the first epoch that has an observation of it, and stays as it is from
    /// then on. `updates` restores stored entries and retracts terms. Give every worker the same `requests`. A table's
    /// name is what it is called if it outgrows the memory.
    fn summarize_groups(
        self,
        tables: Vec<(String, Shape)>,
        updates: Batches<'scope, T, GroupEntries>,
        requests: Batches<'scope, T, ListRequest>,
    ) -> (Batches<'scope, T, Summarized>, Batches<'scope, T, GroupListing>);
}

#[derive(Clone, Serialize, Deserialize)]
struct Answer {
    asker: Asker,
    owner: usize,
    #[serde(with = "shardmill_kernels::as_bytes")]
    summaries: Vec<u64>,
}

struct Kept {
    ticket: u64,
    tag: Tag,
    width: usize,
    /// Each row's group, and for each owner, the groups that went to it.
    rows: Held<(Vec<u32>, Vec<Vec<u32>>)>,
}

impl GroupEntries {
    fn take(&self, groups: &[u32]) -> Self {
        let mut terms = Terms::default();
        groups.iter().for_each(|&group| terms.push(self.terms.of_group(group as usize)));
        Self {
            table: self.table,
            keys: self.keys.take(groups),
            terms,
            in_use: take_rows(&self.in_use, self.keys.len(), groups),
        }
    }

    /// Each owner's groups. Tables start at different workers, so that those of one group do not all meet.
    fn shares(&self, peers: usize) -> Vec<Vec<u32>> {
        let mut shares = self.keys.partition(peers, |_| true);
        shares.rotate_right(self.table as usize % peers);
        shares
    }
}

fn take_rows(words: &[u64], rows: usize, wanted: &[u32]) -> Vec<u64> {
    let width = words.len() / rows.max(1);
    wanted.iter().flat_map(|&row| &words[row as usize * width..][..width]).copied().collect()
}

impl<'scope, T: Epoch> SummarizeGroups<'scope, T> for Batches<'scope, T, GroupBatch> {
    fn summarize_groups(
        self,
        tables: Vec<(String, Shape)>,
        updates: Batches<'scope, T, GroupEntries>,
        requests: Batches<'scope, T, ListRequest>,
    ) -> (Batches<'scope, T, Summarized>, Batches<'scope, T, GroupListing>) {
        let worker = self.scope().index();
        let mut accounts: Vec<_> = tables.iter().map(|(name, shape)| (Account::new(name), shape.clone())).collect();
        let shapes: Vec<Shape> = tables.into_iter().map(|(_, shape)| shape).collect();
        let (deliveries, kept) = route(self, updates, shapes.iter().map(Shape::width).collect());
        let interners = Rc::new(RefCell::new(shapes.iter().map(|_| Interner::default()).collect::<Vec<_>>()));
        let shared = interners.clone();
        let (events, terms) = deliveries.fork("InternGroups", move |(asker, entries): Delivery, events, terms| {
            let GroupEntries { table, keys, terms: own, in_use } = entries;
            if !own.is_empty() || !in_use.is_empty() {
                let interner = &mut shared.borrow_mut()[table as usize];
                let (account, shape) = &mut accounts[table as usize];
                let slots = interner.intern(&keys);
                let before = terms.len();
                for (group, &slot) in slots.iter().enumerate() {
                    terms.extend(own.of_group(group).iter().map(|&term| (count_key(table, slot), term)));
                }
                let each = 16 * shape.width() + TERM_BYTES * (terms.len() - before) / slots.len().max(1);
                account.grow_to(crate::keyed::bytes_for(interner.keys()) + each * interner.keys().len());
                let bytes = 4 * slots.len() + 8 * in_use.len();
                events.push(Event::Touched { table, touched: Held::new((slots, in_use), bytes) });
            }
            let bytes = keys.bytes();
            events.extend(asker.map(|asker| Event::Asked { table, asker, keys: Held::new(keys, bytes) }));
        });
        let terms = terms.with_epoch("Stamp", |time, (key, term), timed| {
            timed.push(((key, term.place), time.clone(), term.amount));
        });
        let arranged = arrange_core::<_, _, _, ValSpine<_, _, T, i128>>(terms, Pipeline, "GroupTerms", ValBatcher::new);

        let owner = Rc::new(RefCell::new(Owner::new(worker, shapes, interners, arranged.trace)));
        let events = events.concat(arranged.stream.flat_map(|_| None));
        let results = events.join_epochs(requests, "Summarize", move |time, events, requests| {
            let (listings, questions) = owner.borrow_mut().close_epoch(time, events, requests.first());
            let owner = owner.clone();
            let answers = questions
                .into_iter()
                .map(move |(table, asker, keys)| owner.borrow().answer(table, asker, &keys.take()));
            listings.into_iter().map(Result::Listing).chain(answers.map(Result::Answer))
        });
        let (answers, listings) = results.fork("SortSummaries", |result, answers, listings| match result {
            Result::Answer(answer) => answers.push(answer),
            Result::Listing(listing) => listings.push(listing),
        });
        (
            collect(kept, answers.deliver(|answer| (answer.asker.worker.into(), 8 * answer.summaries.len()))),
            join_tables(listings),
        )
    }
}

type Delivery = (Option<Asker>, GroupEntries);

fn route<'scope, T: Epoch>(
    batches: Batches<'scope, T, GroupBatch>,
    updates: Batches<'scope, T, GroupEntries>,
    widths: Vec<usize>,
) -> (Batches<'scope, T, Delivery>, Batches<'scope, T, Kept>) {
    let worker = batches.scope().index() as u32;
    let peers = batches.scope().peers();
    let mut ticket = 0;
    let divide = |entries: &GroupEntries, shares: &[Vec<u32>], asker| -> Vec<(u64, Delivery)> {
        let shares = (0..).zip(shares).filter(|(_, share)| !share.is_empty());
        shares.map(|(owner, share)| (owner, (asker, entries.take(share)))).collect()
    };
    let (deliveries, kept) = batches.fork("RouteGroups", move |GroupBatch { tag, groups, codes }, deliveries, kept| {
        ticket += 1;
        let sent = groups.shares(peers);
        deliveries.extend(divide(&groups, &sent, Some(Asker { worker, ticket })));
        let bytes = 4 * (codes.len() + groups.keys.len());
        kept.push(Kept { ticket, tag, width: widths[groups.table as usize], rows: Held::new((codes, sent), bytes) });
    });
    let updates = updates.flat_map(move |entries| divide(&entries, &entries.shares(peers), None));
    (
        deliveries
            .concat(updates)
            .deliver(|(owner, (_, entries))| (*owner, entries.keys.len() * 2 * TERM_BYTES))
            .map(|(_, delivery)| delivery),
        kept,
    )
}

fn collect<'scope, T: Epoch>(
    kept: Batches<'scope, T, Kept>,
    answers: Batches<'scope, T, Answer>,
) -> Batches<'scope, T, Summarized> {
    let answers = answers.map(|answer| {
        let bytes = 8 * answer.summaries.len();
        (answer.asker.ticket, Held::new(answer, bytes))
    });
    kept.join_epochs(answers, "CollectSummaries", |_, kept, answers| {
        let mut by_ticket = HashMap::<u64, Vec<Held<Answer>>>::new();
        answers.into_iter().for_each(|(ticket, answer)| by_ticket.entry(ticket).or_default().push(answer));
        kept.into_iter().map(move |Kept { ticket, tag, width, rows }| {
            let answers = by_ticket.remove(&ticket).unwrap_or_default();
            let parts = lazy(move || {
                let (codes, sent) = rows.take();
                let mut summaries = vec![0; width * sent.iter().map(Vec::len).sum::<usize>()];
                for answer in answers.into_iter().map(Held::take) {
                    for (&group, summary) in sent[answer.owner].iter().zip(answer.summaries.chunks(width)) {
                        summaries[group as usize * width..][..width].copy_from_slice(summary);
                    }
                }
                (codes, summaries)
            });
            Summarized { tag, parts }
        })
    })
}

/// Brings the owners' shares of each table together.
fn join_tables<T: Epoch>(listings: Batches<'_, T, GroupListing>) -> Batches<'_, T, GroupListing> {
    let (shares, others) = listings.fork("SortTables", |listing, shares, others| match listing {
        GroupListing::Table(share) => shares.push(share),
        other => others.push(other),
    });
    let tables = shares.exchange(|share| share.groups.table.into()).per_epoch("JoinTables", |_, shares| {
        let mut tables = BTreeMap::<u32, (GroupEntries, Vec<u64>)>::new();
        for GroupTable { groups, running } in shares {
            let (all, all_running) = tables.entry(groups.table).or_default();
            (0..groups.keys.len()).for_each(|group| all.keys.push_from(&groups.keys, group));
            all.table = groups.table;
            all.in_use.extend(groups.in_use);
            all_running.extend(running);
        }
        tables.into_values().map(|(groups, running)| {
            let mut order: Vec<u32> = (0..groups.keys.len() as u32).collect();
            order.sort_unstable_by_key(|&group| groups.keys.get(group as usize));
            let running = take_rows(&running, order.len(), &order);
            GroupListing::Table(GroupTable { groups: groups.take(&order), running })
        })
    });
    others.concat(tables)
}
