//! Reads a table of groups out of its runs, in the order of its keys.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use shardmill_kernels::Keys;
use shardmill_kernels::groups::Shape;
use timely::dataflow::operators::vec::Map;

use super::route::owned;
use super::{GroupEntries, GroupTable};
use crate::keyed::spills::{chunk_bytes, in_parts, page_bytes, source};
use crate::runs::{Count, Group, Merge, Order, Records, Run, RunFiles, RunStore, Table, or_raise, scan};
use crate::{Batches, Deliver, Epoch, Epochs, Held};

/// A table of groups as it is stored.
#[derive(Clone, Debug)]
pub struct GroupRuns {
    /// The table's index.
    pub table: u32,
    /// What it keeps.
    pub shape: Shape,
    /// The runs of [`Table::Groups`].
    pub groups: Vec<Run>,
    /// Those of [`Table::Numbers`].
    pub numbers: Vec<Run>,
}

impl GroupRuns {
    /// As a store has it now.
    pub fn in_store(store: &dyn RunStore, table: u32, shape: &Shape) -> Self {
        let groups = store.runs(Table::Groups(table));
        Self { table, shape: shape.clone(), groups, numbers: store.runs(Table::Numbers(table)) }
    }

    /// The numbers of the null group in order, each as its word and how often it occurs.
    pub(super) fn numbers(&self, files: Rc<dyn RunFiles>) -> impl Iterator<Item = (u64, i128)> + use<> {
        let parts = scan::<Count>(files, &self.numbers, Order::Key, 0..=u32::MAX).map(or_raise);
        let numbers = parts.flat_map(|Records { keys, records }| {
            records.into_iter().enumerate().map(move |(index, record)| (keys.prefix(index), record.count.into()))
        });
        numbers.filter(|&(_, amount)| amount != 0)
    }

    /// A group's summary as it would be fitted now.
    pub(super) fn running(&self, files: Rc<dyn RunFiles>, is_null: bool, total: &Group) -> Vec<u64> {
        let mut summary = self.shape.summarize(&total.terms());
        if is_null && self.shape.lane_of_values().is_some() {
            self.shape.add_values(&mut summary, self.numbers(files));
        }
        summary
    }
}

/// Consecutive groups of a table.
#[derive(Clone, Debug)]
pub struct SortedGroups {
    /// The groups.
    pub part: GroupTable,
    /// Whether none follows.
    pub is_last: bool,
}

/// Groups with their summaries: the one in use, and then the running one.
type Summaries = Records<Vec<u64>>;
/// A table, a worker, one of its chunks, and a page of that.
type PageKey = (u32, usize, usize, usize);

/// Gives all parts of a table on one worker, first to last. Every worker must be asked for it.
pub fn sorted_groups<T: Epoch>(
    requests: Batches<'_, T, GroupRuns>,
    files: Rc<dyn RunFiles>,
) -> Batches<'_, T, SortedGroups> {
    let worker = requests.scope().index();
    let peers = requests.scope().peers();
    let pages = requests.per_epoch("ReadGroups", move |_, requests| {
        let files = files.clone();
        requests.into_iter().flat_map(move |runs| {
            let table = runs.table;
            let chunks = sorted_chunks(runs, files.clone(), owned(table, worker, peers));
            // An empty page sees to it that an empty table is given too.
            std::iter::once(vec![Records::default()]).chain(chunks).enumerate().flat_map(move |(chunk, pages)| {
                pages.into_iter().enumerate().map(move |(page, groups)| ((table, worker, chunk, page), groups))
            })
        })
    });
    let pages = pages.deliver(|((table, ..), groups): &(PageKey, Summaries)| (u64::from(*table), groups.bytes()));
    pages.map(|(key, groups)| (key, groups.hold())).per_epoch("MergeGroups", |_, mut pages| {
        pages.sort_by_key(|(key, _)| *key);
        let mut tables = BTreeMap::<u32, BTreeMap<(usize, usize), Vec<Held<Summaries>>>>::new();
        for ((table, worker, chunk, _), page) in pages {
            tables.entry(table).or_default().entry((worker, chunk)).or_default().push(page);
        }
        tables.into_iter().flat_map(|(table, lists)| merge(table, lists.into_values().collect()))
    })
}

/// A worker's groups in chunks, each as the pages of one sorted list.
fn sorted_chunks(
    runs: GroupRuns,
    files: Rc<dyn RunFiles>,
    places: RangeInclusive<u32>,
) -> impl Iterator<Item = Vec<Summaries>> {
    let mut scanned = scan::<Group>(files.clone(), &runs.groups, Order::Hash, places).map(or_raise).peekable();
    std::iter::from_fn(move || {
        scanned.peek()?;
        let width = 2 * runs.shape.width();
        let mut keys = Keys::default();
        let mut words = Vec::new();
        while let Some(groups) = scanned.next_if(|_| keys.bytes() + 8 * words.len() < chunk_bytes()) {
            for (index, group) in groups.records.iter().enumerate().filter(|(_, group)| !group.in_use.is_empty()) {
                keys.push_from(&groups.keys, index);
                words.extend_from_slice(&group.in_use);
                words.extend(runs.running(files.clone(), groups.keys.is_null(index), group));
            }
        }
        let summaries = |group: u32| words[group as usize * width..][..width].to_vec();
        Some(in_parts(&keys, &Order::Key.sort(&keys), 8 * words.len(), page_bytes(), summaries).collect())
    })
}

fn merge(table: u32, lists: Vec<Vec<Held<Summaries>>>) -> impl Iterator<Item = SortedGroups> {
    let mut merge = Merge::new(lists.into_iter().map(source).collect(), |_: &Summaries, _| 0);
    let mut has_ended = false;
    std::iter::from_fn(move || {
        if has_ended {
            return None;
        }
        let next = or_raise(merge.take(usize::MAX, chunk_bytes() / 8, |_, _| (), |_, _| ()));
        has_ended = next.is_none();
        let Records { keys, records } = next.unwrap_or_default();
        let mut part =
            GroupTable { groups: GroupEntries { table, keys, ..GroupEntries::default() }, running: Vec::new() };
        for words in records {
            let (in_use, running) = words.split_at(words.len() / 2);
            part.groups.in_use.extend_from_slice(in_use);
            part.running.extend_from_slice(running);
        }
        Some(SortedGroups { part, is_last: has_ended })
    })
}
