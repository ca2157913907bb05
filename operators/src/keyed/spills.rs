//! What a buffer has spilled, merged again in order, and the way back from there to the batches that asked.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardmill_kernels::{Keys, Packed};

use super::Asker;
use crate::Held;
use crate::memory::room_for_tables;
use crate::runs::{Merge, Order, Record, Records, Source, or_raise};

/// How many bytes of records are worked on at a time, when an epoch is complete. The work takes a few times as much.
pub(crate) fn chunk_bytes() -> usize {
    (room_for_tables() / 8).clamp(16 << 10, 32 << 20)
}

/// How many bytes of a sorted list are in memory while it is merged with others, of which there may be a thousand.
pub(crate) fn page_bytes() -> usize {
    (chunk_bytes() / 128).max(2 << 10)
}

/// The keys at `indices` with their records, in parts of about so many bytes. `bytes` is what all keys' records take.
pub(crate) fn in_parts<'a, R: Record>(
    keys: &'a Keys,
    indices: &'a [u32],
    bytes: usize,
    part_bytes: usize,
    mut record: impl FnMut(u32) -> R + 'a,
) -> impl Iterator<Item = Records<R>> + 'a {
    let each = (keys.bytes() + bytes).div_ceil(keys.len().max(1));
    indices
        .chunks((part_bytes / each.max(1)).max(1))
        .map(move |part| Records { keys: keys.take(part), records: part.iter().map(|&index| record(index)).collect() })
}

pub(crate) fn source<R: Record>(pages: Vec<Held<Records<R>>>) -> Source<R> {
    Box::new(pages.into_iter().map(|page| Ok(page.take())))
}

fn hold_slots(slots: &[u32]) -> Held<Packed> {
    let packed = Packed::new(slots);
    let bytes = packed.bytes();
    Held::new(packed, bytes)
}

/// The batches that have asked about one spill's keys.
struct Asked {
    /// The slot that each of its sorted keys had.
    slots: Held<Packed>,
    /// Each with the slots of its keys.
    questions: Vec<(Asker, Held<Packed>)>,
}

/// Each time that a buffer spills, its keys are sorted, and their slots start again from 0.
pub(crate) struct Spills<R> {
    order: Order,
    sorted: Vec<Vec<Held<Records<R>>>>,
    asked: BTreeMap<usize, Asked>,
    /// Those about the keys that the buffer has now.
    questions: Vec<(Asker, Held<Packed>)>,
}

/// For each record that went into a merged chunk: its spill, and its key's index in the chunk. There is nothing to say
/// where there is one spill.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Origins(#[serde(with = "shardmill_kernels::as_bytes")] Vec<[u32; 2]>);

impl Origins {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

pub(crate) type Chunks<R> = Box<dyn Iterator<Item = (Records<R>, Origins)>>;

impl<R: Record> Spills<R> {
    pub fn new(order: Order) -> Self {
        Self { order, sorted: Vec::new(), asked: BTreeMap::new(), questions: Vec::new() }
    }

    /// Notes a batch that wants an answer for each of some slots.
    pub fn ask(&mut self, asker: Asker, slots: Vec<u32>) {
        self.questions.push((asker, hold_slots(&slots)));
    }

    /// Takes what a buffer has. `record` gives that of a slot, and `bytes` is about what they all take.
    pub fn push(&mut self, keys: &Keys, bytes: usize, record: impl FnMut(u32) -> R, is_last: bool) {
        let slots = self.order.sort(keys);
        // A lone spill is not merged, so its parts are the chunks.
        let part_bytes = if is_last && self.sorted.is_empty() { chunk_bytes() } else { page_bytes() };
        let pages = in_parts(keys, &slots, bytes, part_bytes, record).map(Records::hold).collect();
        if !self.questions.is_empty() {
            let asked = Asked { slots: hold_slots(&slots), questions: std::mem::take(&mut self.questions) };
            self.asked.insert(self.sorted.len(), asked);
        }
        self.sorted.push(pages);
    }

    /// All keys in order, with their records joined by `add`.
    pub fn merge<W>(mut self, add: impl Fn(&mut R, R) + 'static) -> (Chunks<R>, Replies<W>) {
        let replies = Replies(self.asked.into_iter().map(|(spill, asked)| (spill, (asked, Vec::new()))).collect());
        if self.sorted.len() == 1 {
            let chunks = self.sorted.remove(0).into_iter().map(|chunk| (chunk.take(), Origins::default()));
            return (Box::new(chunks), replies);
        }
        let order = self.order;
        let sources = self.sorted.into_iter().map(source).collect();
        let mut merge = Merge::new(sources, move |own: &Records<R>, index| order.place(&own.keys, index).into());
        let chunks = std::iter::from_fn(move || {
            let mut origins = Vec::new();
            let note = |spill: usize, index: usize| origins.push([spill as u32, index as u32]);
            let chunk = or_raise(merge.take(usize::MAX, chunk_bytes(), &add, note))?;
            Some((chunk, Origins(origins)))
        });
        (Box::new(chunks), replies)
    }
}

/// By spill, the answers for its keys so far, in order. Each is the same number of words.
pub(crate) struct Replies<W>(BTreeMap<usize, (Asked, Answers<W>)>);

/// One part for each chunk.
type Answers<W> = Vec<Held<Vec<W>>>;

impl<W: Copy + Default + Serialize + DeserializeOwned + 'static> Replies<W> {
    /// Takes the answers for the keys of the next chunk.
    pub fn push(&mut self, origins: &Origins, answers: Vec<W>, width: usize) {
        let Some((&last, _)) = self.0.last_key_value() else { return };
        let mut shares = vec![Vec::new(); last + 1];
        for &[spill, index] in &origins.0 {
            if let Some(share) = shares.get_mut(spill as usize) {
                share.extend_from_slice(&answers[index as usize * width..][..width]);
            }
        }
        if origins.0.is_empty() {
            shares[0] = answers;
        }
        for (spill, share) in shares.into_iter().enumerate().filter(|(_, share)| !share.is_empty()) {
            if let Some((_, parts)) = self.0.get_mut(&spill) {
                let bytes = size_of_val(&share[..]);
                parts.push(Held::new(share, bytes));
            }
        }
    }

    /// Each batch with the answers for its keys. Only one spill's are in memory at a time.
    pub fn finish(self, width: usize) -> impl Iterator<Item = (Asker, Vec<W>)> {
        self.0.into_values().flat_map(move |(Asked { slots, questions }, parts)| {
            let slots = slots.take().unpack();
            let mut by_slot = vec![W::default(); slots.len() * width];
            let mut rest = &slots[..];
            for part in parts.into_iter().map(Held::take) {
                let (own, later) = rest.split_at(part.len() / width);
                scatter_rows(&part, own, width, &mut by_slot);
                rest = later;
            }
            questions.into_iter().map(move |(asker, slots)| (asker, take_rows(&by_slot, width, &slots.take().unpack())))
        })
    }
}

fn scatter_rows<W: Copy>(rows: &[W], places: &[u32], width: usize, target: &mut [W]) {
    if width == 1 {
        return shardmill_kernels::scatter(rows, places, target);
    }
    for (row, &place) in rows.chunks(width).zip(places) {
        target[place as usize * width..][..width].copy_from_slice(row);
    }
}

/// Some rows of a table that has `width` words in each.
pub(crate) fn take_rows<W: Copy>(words: &[W], width: usize, wanted: &[u32]) -> Vec<W> {
    if width == 1 {
        return wanted.iter().map(|&row| words[row as usize]).collect();
    }
    let mut rows = Vec::with_capacity(width * wanted.len());
    wanted.iter().for_each(|&row| rows.extend_from_slice(&words[row as usize * width..][..width]));
    rows
}
