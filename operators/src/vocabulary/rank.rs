//! Appends ids: one worker for each vocabulary merges the owners' ranked lists, a page at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Keys, as_bytes};
use timely::dataflow::operators::vec::{Broadcast, Map};

use super::pages::PAGE;
use super::table::{Grown, VocabularySpec};
use crate::keyed::spills::source;
use crate::runs::{Merge, Records, RunStore, or_raise};
use crate::{Batches, Deliver, Epoch, Epochs, Held};

/// Ids fit a signed 32-bit integer.
const ID_LIMIT: u32 = i32::MAX as u32;

/// An owner, and the number of one of its chunks.
pub(super) type List = (usize, u32);

/// A page of one chunk's values, in rank order, with their counts.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Nominees {
    pub vocabulary: u32,
    pub list: List,
    pub page: u32,
    pub values: Records<u64>,
}

/// The ids of the next values of a list.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    pub vocabulary: u32,
    pub list: List,
    #[serde(with = "as_bytes")]
    pub ids: Vec<u32>,
}

/// Values that have just got ids, in that order. They lie within one [`PAGE`] of their vocabulary.
#[derive(Clone, Serialize, Deserialize)]
pub struct Appended {
    /// The vocabulary's index.
    pub vocabulary: u32,
    /// How many values have a lower id than the first of these.
    pub start: u32,
    /// The values.
    pub keys: Keys,
    /// Their counts.
    #[serde(with = "as_bytes")]
    pub counts: Vec<i64>,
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

/// One vocabulary's pages, by list.
type Lists = BTreeMap<List, Vec<Held<Records<u64>>>>;

pub(super) fn rank<'scope, T: Epoch>(
    nominees: Batches<'scope, T, Nominees>,
    specs: &[VocabularySpec],
    store: Rc<dyn RunStore>,
) -> Ranking<'scope, T> {
    let specs = specs.to_vec();
    let mut sizes: Vec<u32> = specs.iter().map(|spec| spec.assigned).collect();
    let held = nominees.deliver(|own| (own.vocabulary.into(), own.values.bytes())).map(|own| {
        let Nominees { vocabulary, list, page, values } = own;
        ((vocabulary, list, page), values.keys.len(), values.hold())
    });
    let ranked = held.per_epoch("Rank", move |_, mut pages| {
        pages.sort_by_key(|(place, ..)| *place);
        let mut vocabularies = BTreeMap::<u32, (usize, Lists)>::new();
        for ((vocabulary, list, _), count, page) in pages {
            let (total, lists) = vocabularies.entry(vocabulary).or_default();
            *total += count;
            lists.entry(list).or_default().push(page);
        }
        let mut all = Vec::new();
        for (vocabulary, (total, lists)) in vocabularies {
            let spec = &specs[vocabulary as usize];
            let size = &mut sizes[vocabulary as usize];
            let start = *size;
            let room = spec.capacity.min(ID_LIMIT.saturating_sub(spec.first_id())).saturating_sub(start);
            let free = store.free_ids(vocabulary);
            let reused = free[..total.min(free.len())].to_vec();
            *size += (total - reused.len()).min(room as usize) as u32;
            all.push(grant(vocabulary, spec.first_id(), reused, start..*size, lists));
        }
        all.into_iter().flatten()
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
    Ranking { grants, appended, grown: grown.broadcast() }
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
    let grown = Grown { vocabulary, end: first_id + places.end, reused: reused.len() as u32 };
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
            let counts = records.into_iter().map(|count| count as i64).collect();
            ranked.push(Ranked::Appended(Appended { vocabulary, start, keys, counts }));
            start += next_ids.len() as u32;
        }
        let granted = lists.iter().zip(ids).filter(|(_, ids)| !ids.is_empty());
        ranked.extend(granted.map(|(&list, ids)| Ranked::Grant(Grant { vocabulary, list, ids })));
        Some(ranked)
    });
    std::iter::once(Ranked::Grown(grown)).chain(pages.flatten())
}
