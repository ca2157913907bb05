//! Owners take in the new ids, write the epoch's run, and answer the batches.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Packed, as_bytes, scatter};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::chunk::{Chunk, PackedChunk};
use super::encode::Answer;
use super::rank::Grant;
use super::table::{NULL_ID, VocabularySpec};
use super::usage::Usage;
use crate::epochs::Gate;
use crate::keyed::spills::Replies;
use crate::runs::{Count, Order, Run, RunStore, RunWriter, Table, or_raise};
use crate::{Batches, Epoch, Epochs, Held};

/// What one worker's operators share.
pub(super) struct Owner {
    pub worker: usize,
    /// The hashes of its values.
    pub places: RangeInclusive<u32>,
    pub specs: Rc<[VocabularySpec]>,
    pub store: Rc<dyn RunStore>,
    /// An epoch's values are set against the last one's run, so that has to be written first.
    pub gate: Rc<Gate>,
}

/// What an epoch has made of one worker's share of a vocabulary.
#[derive(Clone, Debug)]
pub struct Settled {
    /// The vocabulary's index.
    pub vocabulary: u32,
    /// Whether it is of entries that were restored. The epoch's changes then follow apart.
    pub is_restored: bool,
    /// The run that it has added.
    pub added: Run,
    /// All runs, that one included.
    pub runs: Vec<Run>,
    /// By how much the use has changed. It has no `size`.
    pub usage: Usage,
}

/// Changes to the counts of values that had their ids before the epoch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recounted {
    /// The vocabulary's index.
    pub vocabulary: u32,
    /// For each value, how many have a lower id.
    #[serde(with = "as_bytes")]
    pub places: Vec<u32>,
    /// What is added to its count.
    #[serde(with = "as_bytes")]
    pub changes: Vec<i64>,
}

pub(super) enum Outcome {
    Answer(Answer),
    Recounted(Recounted),
    Settled(Settled),
}

/// What stays with an owner while its nominees are ranked.
pub(super) enum Pending {
    /// The owner has begun an epoch, and starts no other until that is settled.
    Begun,
    Chunk(u32, Held<PackedChunk>),
    /// It follows a vocabulary's chunks.
    Replies(u32, Replies<u32>),
    /// Of restored entries, which wait for nothing.
    Settled(Outcome),
}

pub(super) fn settle_epochs<'scope, T: Epoch>(
    pending: Batches<'scope, T, Pending>,
    grants: Batches<'scope, T, Grant>,
    owner: Rc<Owner>,
) -> Batches<'scope, T, Outcome> {
    let (restored, pending) = pending.fork("SortPending", |own, restored, pending| match own {
        Pending::Settled(outcome) => restored.push(outcome),
        other => pending.push(other),
    });
    let grants = grants.map(|grant| {
        let bytes = 4 * grant.ids.len();
        ((grant.vocabulary, grant.list.1), grant.ids[0], Held::new(grant, bytes))
    });
    let outcomes = pending.join_epochs(grants, "Settle", move |_, pending, mut grants| {
        grants.sort_by_key(|&(_, first_id, _)| first_id);
        let mut by_chunk = BTreeMap::<(u32, u32), Vec<Held<Grant>>>::new();
        grants.into_iter().for_each(|(chunk, _, grant)| by_chunk.entry(chunk).or_default().push(grant));
        let mut vocabularies = Vec::new();
        let mut chunks = Vec::new();
        for own in pending {
            match own {
                Pending::Chunk(vocabulary, chunk) => {
                    chunks.push((chunk, by_chunk.remove(&(vocabulary, chunks.len() as u32)).unwrap_or_default()));
                }
                Pending::Replies(vocabulary, replies) => {
                    let chunks =
                        std::mem::take(&mut chunks).into_iter().map(|(chunk, ids)| granted(chunk.take().unpack(), ids));
                    vocabularies.push(settle(owner.clone(), vocabulary, chunks, replies, false));
                }
                Pending::Begun | Pending::Settled(_) => {}
            }
        }
        let gate = owner.gate.clone();
        vocabularies.into_iter().flatten().chain(std::iter::once_with(move || gate.open()).filter_map(|()| None))
    });
    restored.concat(outcomes)
}

/// A list that has more nominees than there was room for gets fewer ids.
fn granted(mut chunk: Chunk, grants: Vec<Held<Grant>>) -> Chunk {
    if grants.is_empty() {
        return chunk;
    }
    // The ids alone stay in the cache while they are put in place, and whole records would not.
    let mut ids = vec![0; chunk.changes.records.len()];
    let mut indices = &chunk.nominated[..];
    for grant in grants.into_iter().map(Held::take) {
        scatter(&grant.ids, indices, &mut ids);
        indices = &indices[grant.ids.len()..];
    }
    chunk.changes.records.iter_mut().zip(ids).for_each(|(record, id)| record.id |= id);
    chunk
}

/// Writes one vocabulary's chunks as a run, and then answers its batches.
pub(super) fn settle(
    owner: Rc<Owner>,
    vocabulary: u32,
    mut chunks: impl Iterator<Item = Chunk>,
    replies: Replies<u32>,
    is_restored: bool,
) -> impl Iterator<Item = Outcome> {
    let writer = RunWriter::new(owner.store.clone(), Order::Hash);
    let mut open = Some(Settling { owner, vocabulary, writer, usage: Usage::default(), replies });
    let steps = std::iter::from_fn(move || -> Option<Box<dyn Iterator<Item = Outcome>>> {
        let settling = open.as_mut()?;
        Some(match chunks.next() {
            Some(chunk) => Box::new(std::iter::once(Outcome::Recounted(settling.take_in(&chunk)))),
            None => Box::new(open.take()?.finish(is_restored)),
        })
    });
    steps.flatten()
}

struct Settling {
    owner: Rc<Owner>,
    vocabulary: u32,
    writer: RunWriter,
    usage: Usage,
    replies: Replies<u32>,
}

impl Settling {
    fn take_in(&mut self, chunk: &Chunk) -> Recounted {
        let spec = &self.owner.specs[self.vocabulary as usize];
        let keys = &chunk.changes.keys;
        let mut recounted = Recounted { vocabulary: self.vocabulary, ..Recounted::default() };
        let mut answers = Vec::with_capacity(keys.len());
        let has_earlier = !self.owner.store.earlier_ids(self.vocabulary).is_empty();
        let earlier_ids = spec.first_id()..spec.first_id() + if has_earlier { spec.assigned } else { 0 };
        for (index, change) in chunk.changes.records.iter().enumerate() {
            let before = chunk.before(index);
            let old_id = if keys.is_null(index) { NULL_ID } else { before.id };
            let new_id = if old_id == 0 { change.id } else { 0 };
            let id = old_id + new_id;
            self.usage.add(old_id, before.count, -1);
            self.usage.add(id, before.count + change.count, 1);
            or_raise(self.writer.push(keys, index, &Count { count: change.count, id: new_id }));
            let had_id = old_id >= spec.first_id() || earlier_ids.contains(&id);
            if had_id && change.count != 0 {
                recounted.places.push(id - spec.first_id());
                recounted.changes.push(change.count);
            }
            answers.push(if id == 0 { spec.fallback_id(keys.get(index)) } else { id });
        }
        self.replies.push(&chunk.origins, answers, 1);
        recounted
    }

    fn finish(self, is_restored: bool) -> impl Iterator<Item = Outcome> {
        let Self { owner, vocabulary, writer, usage, replies } = self;
        let table = Table::Vocabulary(vocabulary);
        let added = Run { commit: 0, pieces: or_raise(writer.finish()) };
        if !added.pieces.is_empty() {
            owner.store.add(table, added.clone());
        }
        let settled = Settled { vocabulary, is_restored, added, runs: owner.store.runs(table), usage };
        let first_id = owner.specs[vocabulary as usize].first_id();
        let answers = replies.finish(1).map(move |(asker, ids)| Answer {
            asker,
            owner: owner.worker,
            first_id,
            ids: Packed::new(&ids),
        });
        std::iter::once(Outcome::Settled(settled)).chain(answers.map(Outcome::Answer))
    }
}
