//! After a rebuild, pairs each value's old id with its new one.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use shardmill_base::error::Result;
use shardmill_operators::{Deliver, Encoded, Entries, Epochs, Held, KeyBatch, Layout, Part, Tag};

use super::context::Context;
use super::write::{RowGroup, format_of};
use super::{Flow, Wiring};
use crate::exec::job::messages::Target;

/// No frame's number has this bit.
const OLD: u64 = 1 << 63;

/// Pairs are sorted in ranges of so many old ids.
const RANGE: u32 = 1 << 20;

/// An old id and a new one.
type Pair = (u32, u32);

pub(super) struct OldIds {
    tag: Tag,
    ids: Held<Vec<u32>>,
}

/// Has the old values looked up, as a test split's are.
pub(super) fn ask(old: Flow<'_, Entries>) -> (Flow<'_, KeyBatch>, Flow<'_, OldIds>) {
    let mut batch = OLD;
    old.fork("AskOld", move |Entries { vocabulary, keys, ids, .. }, asked, kept| {
        batch += 1;
        let tag = Tag { batch, column: vocabulary };
        asked.push(KeyBatch::new(tag, vocabulary, keys).counted(false));
        let bytes = 4 * ids.len();
        kept.push(OldIds { tag, ids: Held::new(ids, bytes) });
    })
}

/// Takes the answers to [`ask`] out of `encoded`, and writes the tables.
pub(super) fn write<'scope>(
    wiring: &mut Wiring<'scope>,
    encoded: Flow<'scope, Encoded>,
    old_ids: Flow<'scope, OldIds>,
    members: Arc<[usize]>,
) -> Flow<'scope, Encoded> {
    let (answers, others) = encoded.fork("SortOld", |encoded: Encoded, answers, others| {
        if encoded.tag().batch >= OLD { answers } else { others }.push(encoded);
    });
    let context = wiring.context.clone();
    let own = members.clone();
    let pairs = old_ids.join_epochs(answers, "PairIds", move |_, old_ids, answers| {
        let mut answers: HashMap<Tag, Encoded> = answers.into_iter().map(|encoded| (encoded.tag(), encoded)).collect();
        let context = context.clone();
        let own = own.clone();
        old_ids.into_iter().map(move |OldIds { tag, ids }| {
            let vocabulary = own[tag.column as usize];
            let first_id = context.plan().program.vocabularies[vocabulary].first_id();
            let new_ids = answers.remove(&tag).map(|encoded| encoded.ids()).unwrap_or_default();
            let pairs = ids.take().into_iter().zip(new_ids.into_iter().map(|id| id as u32));
            let old_offset = context.job().remapped.get(&vocabulary).copied().unwrap_or(0) as u32;
            let new_offset = context.learnt.borrow().offsets[vocabulary] as u32;
            let shifted = |(old, new): (u32, u32)| (old.wrapping_add(old_offset), new.wrapping_add(new_offset));
            (vocabulary, pairs.filter(|&(_, new)| new >= first_id).map(shifted).collect::<Vec<_>>())
        })
    });
    let worker = pairs.scope().index();
    let peers = pairs.scope().peers();
    let pairs = pairs.deliver(|(vocabulary, pairs)| (*vocabulary as u64, size_of_val(&pairs[..])));
    let ranges = pairs.with_epoch("HoldPairs", |_, (vocabulary, mut pairs): (usize, Vec<Pair>), ranges| {
        pairs.sort_unstable_by_key(|(old, _)| old / RANGE);
        for own in pairs.chunk_by(|a, b| a.0 / RANGE == b.0 / RANGE) {
            ranges.push((vocabulary, own[0].0 / RANGE, Held::new(own.to_vec(), size_of_val(own))));
        }
    });
    let context = wiring.context.clone();
    let encoded = ranges.join_epochs(wiring.jobs.clone(), "SortPairs", move |_, ranges, jobs| {
        let remapped = jobs
            .iter()
            .flat_map(|job| job.remapped.keys())
            .filter(|&index| members.contains(index) && index % peers == worker);
        let mut tables: BTreeMap<usize, BTreeMap<u32, Vec<_>>> =
            remapped.map(|&vocabulary| (vocabulary, BTreeMap::new())).collect();
        for (vocabulary, range, pairs) in ranges {
            if let Some(table) = tables.get_mut(&vocabulary) {
                table.entry(range).or_default().push(pairs);
            }
        }
        let context = context.clone();
        tables.into_iter().flat_map(move |(vocabulary, ranges)| {
            row_groups(context.clone(), vocabulary, ranges.into_values().flat_map(sorted))
        })
    });
    let row_groups = wiring.step(encoded, "EncodedPairs", |_, encoded, row_groups, reports| match encoded {
        Ok(row_group) => row_groups.push(row_group),
        Err(error) => reports.push(error.into()),
    });
    wiring.row_groups.push(row_groups);
    others
}

/// The log of format 1 may have a value several times.
fn sorted(parts: Vec<Held<Vec<Pair>>>) -> Vec<Pair> {
    let mut pairs: Vec<Pair> = parts.into_iter().flat_map(Held::take).collect();
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

fn row_groups(
    context: Rc<Context>,
    vocabulary: usize,
    pairs: impl Iterator<Item = Pair>,
) -> impl Iterator<Item = Result<RowGroup>> {
    let whole = Target::Remap { vocabulary, generations: context.job().generations };
    let mut pairs = pairs.peekable();
    (0..).map_while(move |index| {
        let block: Vec<Pair> = pairs.by_ref().take(Layout::BLOCK_ROWS as usize).collect();
        if index > 0 && block.is_empty() {
            return None;
        }
        // How many row groups there are is known only at the last.
        let of = if pairs.peek().is_none() { index + 1 } else { u64::MAX };
        let column = |pick: fn(&Pair) -> u32| {
            Ok(Arc::new(Int64Array::from_iter_values(block.iter().map(|pair| pick(pair).into()))) as ArrayRef)
        };
        let bytes = format_of(context.plan(), whole).encode([column(|pair| pair.0), column(|pair| pair.1)].into_iter());
        Some(bytes.map(|bytes| Part::new(whole, index, of, bytes.into())))
    })
}
