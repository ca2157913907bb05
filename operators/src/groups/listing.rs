//! Reads out the tables of groups that an operator keeps itself.

use std::rc::Rc;

use shardmill_kernels::Keys;
use shardmill_kernels::groups::{Shape, Term};
use timely::dataflow::operators::Concat;

use super::settle::SettledGroups;
use super::sorted::{GroupRuns, SortedGroups, sorted_groups};
use super::{GroupEntries, GroupListing, GroupTable, GroupUsage};
use crate::runs::{Group, InMemory, Order, Records, or_raise, probe, scan};
use crate::{Batches, Epoch, Epochs, ListRequest};

enum Read {
    Listing(GroupListing),
    Table(GroupRuns),
}

pub(super) fn list<'scope, T: Epoch>(
    settled: Batches<'scope, T, SettledGroups>,
    requests: Batches<'scope, T, ListRequest>,
    shapes: Vec<Shape>,
) -> Batches<'scope, T, GroupListing> {
    let empty = |(table, shape)| GroupRuns { table, shape, groups: Vec::new(), numbers: Vec::new() };
    let nothing: Vec<GroupRuns> = (0..).zip(shapes).map(empty).collect();
    let mut tables = nothing.clone();
    let mut usages = vec![GroupUsage::default(); tables.len()];
    let read = settled.join_epochs(requests, "ListGroups", move |_, settled, requests| {
        let mut changes = nothing.clone();
        for SettledGroups { added, runs, mut usage } in settled {
            let table = runs.table as usize;
            usage.merge(&usages[table]);
            (changes[table], tables[table], usages[table]) = (added, runs, usage);
        }
        let mut read = Vec::new();
        for ((runs, changes), usage) in tables.iter().zip(&changes).zip(&usages) {
            let Some(request) = requests.first() else { break };
            read.push(Read::Listing(GroupListing::Usage(runs.table, usage.clone())));
            read.extend(request.changes.then(|| Read::Listing(entries(changes, runs))));
            read.extend(request.everything.then(|| Read::Listing(entries(runs, runs))));
            read.extend(request.pages.then(|| Read::Table(runs.clone())));
        }
        read.into_iter()
    });
    let (listings, requests) = read.fork("SortTables", |read, listings, requests| match read {
        Read::Listing(listing) => listings.push(listing),
        Read::Table(runs) => requests.push(runs),
    });
    let mut whole = GroupTable { groups: GroupEntries::default(), running: Vec::new() };
    let parts = sorted_groups(requests, Rc::new(InMemory));
    listings.concat(parts.with_epoch("JoinTables", move |_, SortedGroups { part, is_last }, tables| {
        whole.groups.table = part.groups.table;
        (0..part.groups.keys.len()).for_each(|group| whole.groups.keys.push_from(&part.groups.keys, group));
        whole.groups.in_use.extend(part.groups.in_use);
        whole.running.extend(part.running);
        if is_last {
            let groups = std::mem::take(&mut whole.groups);
            tables.push(GroupListing::Table(GroupTable { groups, running: std::mem::take(&mut whole.running) }));
        }
    }))
}

/// The groups of `listed` with the terms that they have there, and the summaries that they have in `all`.
fn entries(listed: &GroupRuns, all: &GroupRuns) -> GroupListing {
    let mut entries = GroupEntries { table: listed.table, ..GroupEntries::default() };
    let lane = listed.shape.lane_of_values().unwrap_or_default();
    let numbers = listed.numbers(Rc::new(InMemory)).map(|(word, amount)| Term { place: (lane, word), amount });
    let mut numbers: Vec<Term> = numbers.collect();
    let mut add = |Records { keys, records }: Records<Group>, numbers: &mut Vec<Term>| {
        let totals: Vec<Group> = or_raise(probe(&InMemory, &all.groups, &keys));
        for (index, total) in totals.into_iter().enumerate().filter(|(_, total)| !total.in_use.is_empty()) {
            let mut terms = records[index].terms();
            if keys.is_null(index) {
                terms.append(numbers);
                terms.sort_by_key(|term| term.place);
            }
            entries.keys.push_from(&keys, index);
            entries.terms.push(&terms);
            entries.in_use.extend(total.in_use);
        }
    };
    for groups in scan(Rc::new(InMemory), &listed.groups, Order::Hash, 0..=u32::MAX) {
        add(or_raise(groups), &mut numbers);
    }
    // An epoch may change the null group's numbers and none of its sums.
    if !numbers.is_empty() {
        add(Records { keys: Keys::from_iter([None::<&[u8]>]), records: vec![Group::default()] }, &mut numbers);
    }
    GroupListing::Entries(entries)
}
