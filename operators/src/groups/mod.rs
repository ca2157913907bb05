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
use crate::batcher::count_key;
use crate::route::Asker;
use crate::{Batches, Epoch, Epochs, ListRequest, Tag};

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
#[non_exhaustive]
pub struct Summarized {
    /// The batch's own.
    pub tag: Tag,
    /// The batch's own.
    pub codes: Vec<u32>,
    /// [`Shape::width`] words for each group.
    pub summaries: Vec<u64>,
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
}

impl GroupUsage {
    /// Adds another worker's share.
    pub fn merge(&mut self, other: &Self) {
        self.groups += other.groups;
        self.rows_in_use += other.rows_in_use;
        self.medians = self.medians.or(other.medians);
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
    /// then on. `updates` restores stored entries and retracts terms. Give every worker the same `requests`.
    fn summarize_groups(
        self,
        shapes: Vec<Shape>,
        updates: Batches<'scope, T, GroupEntries>,
        requests: Batches<'scope, T, ListRequest>,
    ) -> (Batches<'scope, T, Summarized>, Batches<'scope, T, GroupListing>);
}

#[derive(Clone, Serialize, Deserialize)]
struct Answer {
    asker: Asker,
    owner: usize,
    summaries: Vec<u64>,
}

struct Kept {
    ticket: u64,
    batch: Summarized,
    width: usize,
    /// For each owner, the groups that went to it.
    sent: Vec<Vec<u32>>,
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
        shapes: Vec<Shape>,
        updates: Batches<'scope, T, GroupEntries>,
        requests: Batches<'scope, T, ListRequest>,
    ) -> (Batches<'scope, T, Summarized>, Batches<'scope, T, GroupListing>) {
        let worker = self.scope().index();
        let (deliveries, kept) = route(self, updates, shapes.iter().map(Shape::width).collect());
        let interners = Rc::new(RefCell::new(shapes.iter().map(|_| Interner::default()).collect::<Vec<_>>()));
        let shared = interners.clone();
        let (events, terms) = deliveries.fork("InternGroups", move |(asker, entries): Delivery, events, terms| {
            let GroupEntries { table, keys, terms: own, in_use } = entries;
            if !own.is_empty() || !in_use.is_empty() {
                let slots = shared.borrow_mut()[table as usize].intern(&keys);
                for (group, &slot) in slots.iter().enumerate() {
                    terms.extend(own.of_group(group).iter().map(|&term| (count_key(table, slot), term)));
                }
                events.push(Event::Touched { table, slots, in_use });
            }
            events.extend(asker.map(|asker| Event::Asked { table, asker, keys }));
        });
        let terms = terms.with_epoch("Stamp", |time, (key, term), timed| {
            timed.push(((key, term.place), time.clone(), term.amount));
        });
        let arranged = arrange_core::<_, _, _, ValSpine<_, _, T, i128>>(terms, Pipeline, "GroupTerms", ValBatcher::new);

        let mut owner = Owner::new(worker, shapes, interners, arranged.trace);
        let events = events.concat(arranged.stream.flat_map(|_| None));
        let results = events.join_epochs(requests, "Summarize", move |time, events, requests| {
            owner.close_epoch(time, events, requests.first()).into_iter()
        });
        let (answers, listings) = results.fork("SortSummaries", |result, answers, listings| match result {
            Result::Answer(answer) => answers.push(answer),
            Result::Listing(listing) => listings.push(listing),
        });
        (collect(kept, answers.exchange(|answer| answer.asker.worker.into())), join_tables(listings))
    }
}

type Delivery = (Option<Asker>, GroupEntries);

fn route<'scope, T: Epoch>(
    batches: Batches<'scope, T, GroupBatch>,
    updates: Batches<'scope, T, GroupEntries>,
    widths: Vec<usize>,
) -> (Batches<'scope, T, Delivery>, Batches<'scope, T, Kept>) {
    let (worker, peers, mut ticket) = (batches.scope().index() as u32, batches.scope().peers(), 0);
    let divide = |entries: &GroupEntries, shares: &[Vec<u32>], asker| -> Vec<(u64, Delivery)> {
        let shares = (0..).zip(shares).filter(|(_, share)| !share.is_empty());
        shares.map(|(owner, share)| (owner, (asker, entries.take(share)))).collect()
    };
    let (deliveries, kept) = batches.fork("RouteGroups", move |GroupBatch { tag, groups, codes }, deliveries, kept| {
        ticket += 1;
        let sent = groups.shares(peers);
        deliveries.extend(divide(&groups, &sent, Some(Asker { worker, ticket })));
        let batch = Summarized { tag, codes, summaries: Vec::new() };
        kept.push(Kept { ticket, batch, width: widths[groups.table as usize], sent });
    });
    let updates = updates.flat_map(move |entries| divide(&entries, &entries.shares(peers), None));
    (deliveries.concat(updates).exchange(|(owner, _)| *owner).map(|(_, delivery)| delivery), kept)
}

fn collect<'scope, T: Epoch>(
    kept: Batches<'scope, T, Kept>,
    answers: Batches<'scope, T, Answer>,
) -> Batches<'scope, T, Summarized> {
    kept.join_epochs(answers, "CollectSummaries", |_, kept, answers| {
        let mut by_ticket = HashMap::<u64, Vec<Answer>>::new();
        answers.into_iter().for_each(|answer| by_ticket.entry(answer.asker.ticket).or_default().push(answer));
        kept.into_iter().map(move |Kept { ticket, batch, width, sent }| {
            let mut summaries = vec![0; width * sent.iter().map(Vec::len).sum::<usize>()];
            for answer in by_ticket.remove(&ticket).unwrap_or_default() {
                for (&group, summary) in sent[answer.owner].iter().zip(answer.summaries.chunks(width)) {
                    summaries[group as usize * width..][..width].copy_from_slice(summary);
                }
            }
            Summarized { summaries, ..batch }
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
