//! Appends ids: one worker for each range of a vocabulary merges the owners' ranked lists, a page at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Keys, PackedCounts, as_bytes};
use timely::dataflow::operators::vec::Map;

use super::divide::{List, Nominees, RangeKey, Ranges, divide};
use super::pages::PAGE;
use super::table::{Grown, VocabularySpec};
use crate::runs::{Merge, Records, RunStore, Source, or_raise};
use crate::{Batches, Deliver, Epoch, Epochs, Held};

/// Ids fit a signed 32-bit integer.
const ID_LIMIT: u32 = i32::MAX as u32;

/// The ids of the next values of a list.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    pub vocabulary: u32,
    pub list: List,
    #[serde(with = "as_bytes")]
    pub ids: Vec<u32>,
}

/// Values that have just got ids, in that order. They lie within one [`PAGE`] of their vocabulary, which may have other such parts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Appended {
    /// The vocabulary's index.
    pub vocabulary: u32,
    /// How many values have a lower id than the first of these.
    pub start: u32,
    /// The values.
    pub keys: Keys,
    /// Their counts.
    pub counts: PackedCounts,
}

enum Ranked {
    Grant(Grant),
    Appended(Appended),
    Grown(Grown),
}

pub(super) struct Ranking<'scope, T: Epoch> {
    /// At their owners.
    pub grants: Batches<'scope, T, Grant>,
    pub appended: Batches<'scope, T, Appended>,
    /// On every worker.
    pub grown: Batches<'scope, T, Grown>,
}

/// One range's pages, by list.
type Lists = BTreeMap<List, Vec<Held<Nominees>>>;

pub(super) fn rank<'scope, T: Epoch>(
    nominees: Batches<'scope, T, Nominees>,
    specs: &[VocabularySpec],
    store: Rc<dyn RunStore>,
) -> Ranking<'scope, T> {
    let specs = specs.to_vec();
    let mut sizes: Vec<u32> = specs.iter().map(|spec| spec.assigned).collect();
    let Ranges { nominees, sizes: range_sizes } = divide(nominees);
    let held = nominees.map(|(range, own)| (((own.vocabulary, range), own.list, own.page), own.hold()));
    let ranked = held.join_epochs(range_sizes, "Rank", move |_, mut pages, range_sizes| {
        pages.sort_by_key(|(place, _)| *place);
        let mut own_ranges = BTreeMap::<RangeKey, Lists>::new();
        for ((range, list, _), page) in pages {
            own_ranges.entry(range).or_default().entry(list).or_default().push(page);
        }
        let mut grown = Vec::new();
        let mut granted = Vec::new();
        for (vocabulary, ranges) in ranks_of_ranges(range_sizes) {
            let spec = &specs[vocabulary as usize];
            let total = ranges.last().map_or(0, |(_, ranks)| ranks.end);
            let start = sizes[vocabulary as usize];
            let room = spec.capacity.min(ID_LIMIT.saturating_sub(spec.first_id())).saturating_sub(start);
            let free = store.free_ids(vocabulary);
            let reused = total.min(free.len());
            // The best values take the free ids, and the next best are appended while there is room.
            let place_of = |rank: usize| start + rank.saturating_sub(reused).min(room as usize) as u32;
            sizes[vocabulary as usize] = place_of(total);
            grown.push(Ranked::Grown(Grown {
                vocabulary,
                end: spec.first_id() + place_of(total),
                reused: reused as u32,
            }));
            for (range, ranks) in ranges {
                let Some(lists) = own_ranges.remove(&(vocabulary, range)) else { continue };
                let ids = free[ranks.start.min(reused)..ranks.end.min(reused)].to_vec();
                granted.push(grant(
                    vocabulary,
                    spec.first_id(),
                    ids,
                    place_of(ranks.start)..place_of(ranks.end),
                    lists,
                ));
            }
        }
        grown.into_iter().chain(granted.into_iter().flatten())
    });
    let (grants, others) = ranked.fork("SortGrants", |ranked, grants, others| match ranked {
        Ranked::Grant(grant) => grants.push(grant),
        other => others.push(other),
    });
    let (appended, grown) = others.fork("SortAppended", |ranked, appended, grown| match ranked {
        Ranked::Appended(own) => appended.push(own),
        Ranked::Grown(own) => grown.push(own),
        Ranked::Grant(_) => {}
    });
    let grants = grants.deliver(|grant| (grant.list.0 as u64, 4 * grant.ids.len()));
    Ranking { grants, appended, grown }
}

/// By vocabulary, its ranges in order, each with the ranks of its values.
fn ranks_of_ranges(mut sizes: Vec<(RangeKey, usize)>) -> BTreeMap<u32, Vec<(u32, Range<usize>)>> {
    sizes.sort_unstable();
    let mut vocabularies = BTreeMap::<u32, Vec<(u32, Range<usize>)>>::new();
    for shares in sizes.chunk_by(|a, b| a.0 == b.0) {
        let (vocabulary, range) = shares[0].0;
        let ranges = vocabularies.entry(vocabulary).or_default();
        let start = ranges.last().map_or(0, |(_, ranks)| ranks.end);
        ranges.push((range, start..start + shares.iter().map(|(_, size)| size).sum::<usize>()));
    }
    vocabularies
}

fn source(pages: Vec<Held<Nominees>>) -> Source<u64> {
    let records =
        |Nominees { keys, counts, .. }| Records { keys, records: counts.unpack().map(|count| count as u64).collect() };
    Box::new(pages.into_iter().map(move |page| Ok(records(page.take()))))
}

/// Gives the best of the lists' values the `reused` ids, and the next best the `places` at the end of their vocabulary.
fn grant(
    vocabulary: u32,
    first_id: u32,
    reused: Vec<u32>,
    places: Range<u32>,
    lists: Lists,
) -> impl Iterator<Item = Ranked> {
    let (lists, sources): (Vec<List>, Vec<_>) = lists.into_iter().map(|(list, pages)| (list, source(pages))).unzip();
    let mut merge = Merge::new(sources, |values: &Records<u64>, index| !values.records[index]);
    let mut reused = reused.into_iter();
    let mut start = places.start;
    let pages = std::iter::from_fn(move || {
        let mut next_ids: Vec<u32> = reused.by_ref().take(PAGE as usize).collect();
        let appends = next_ids.is_empty();
        if appends {
            next_ids.extend((first_id + start..).take((places.end - start).min(PAGE - start % PAGE) as usize));
        }
        let mut ids = vec![Vec::new(); lists.len()];
        let note = |list: usize, index: usize| ids[list].push(next_ids[index]);
        let Records { keys, records } = or_raise(merge.take(next_ids.len(), usize::MAX, |_, _| (), note))?;
        let mut ranked = Vec::new();
        if appends {
            let counts = PackedCounts::new(records.iter().map(|&count| count as i64));
            ranked.push(Ranked::Appended(Appended { vocabulary, start, keys, counts }));
            start += next_ids.len() as u32;
        }
        let granted = lists.iter().zip(ids).filter(|(_, ids)| !ids.is_empty());
        ranked.extend(granted.map(|(&list, ids)| Ranked::Grant(Grant { vocabulary, list, ids })));
        Some(ranked)
    });
    pages.flatten()
}
