//! What one epoch adds to one worker's groups of a table.

use differential_dataflow::consolidation::consolidate;
use shardmill_kernels::groups::Shape;
use shardmill_kernels::{Interner, Keys};

use super::GroupEntries;
use crate::keyed::buffers::Buffer;
use crate::keyed::counts::Counts;
use crate::keyed::spills::{Chunks, Replies, Spills};
use crate::keyed::{Asker, bytes_for};
use crate::runs::{Count, Difference, Group, Order};

/// A slot with a place, and an amount.
type SlotTerm = ((u32, (u32, u64)), i128);

/// Below this many, terms are not worth adding up early.
const LEAST_CONSOLIDATED: usize = 1 << 12;

pub(super) struct GroupBuffer {
    name: String,
    shape: Shape,
    interner: Interner,
    terms: Vec<SlotTerm>,
    /// How many terms there were when they were last added up.
    consolidated: usize,
    /// By slot, as far as it goes: the summaries that have been restored.
    in_use: Vec<u64>,
    spills: Spills<Group>,
    /// The numbers that the null group's median is taken of.
    numbers: Option<Counts>,
}

/// A buffer's content, in order.
pub(super) struct Merged {
    pub groups: Chunks<Group>,
    pub replies: Replies<u64>,
    pub numbers: Option<Chunks<Count>>,
}

impl GroupBuffer {
    pub fn new(name: &str, shape: &Shape) -> Self {
        Self {
            name: name.to_owned(),
            shape: shape.clone(),
            interner: Interner::default(),
            terms: Vec::new(),
            consolidated: 0,
            in_use: Vec::new(),
            spills: Spills::new(Order::Hash),
            numbers: None,
        }
    }

    pub fn add(&mut self, asker: Option<Asker>, GroupEntries { keys, terms, in_use, .. }: &GroupEntries) {
        let slots = self.interner.intern(keys);
        let mut numbers = Vec::new();
        let mut amounts = Vec::new();
        for (group, &slot) in slots.iter().enumerate() {
            let lane_apart = self.shape.lane_of_values().filter(|_| keys.is_null(group));
            for term in terms.of_group(group) {
                if Some(term.place.0) == lane_apart {
                    numbers.push(term.place.1);
                    amounts.push(term.amount as i64);
                } else {
                    self.terms.push(((slot, term.place), term.amount));
                }
            }
        }
        if !numbers.is_empty() {
            let counts = self.numbers.get_or_insert_with(|| Counts::new(&self.name, Order::Key));
            counts.add(&Keys::from_words(numbers.into_iter()), &amounts, &[]);
        }
        // So that the list follows the groups, and not the batches.
        if self.terms.len() > 3 * self.consolidated.max(LEAST_CONSOLIDATED) {
            consolidate(&mut self.terms);
            self.consolidated = self.terms.len();
        }
        let width = self.shape.width();
        if !in_use.is_empty() {
            self.in_use.resize(self.interner.keys().len() * width, 0);
        }
        for (&slot, summary) in slots.iter().zip(in_use.chunks(width)) {
            self.shape.publish(summary, &mut self.in_use[slot as usize * width..][..width]);
        }
        if let Some(asker) = asker {
            self.spills.ask(asker, slots);
        }
    }

    pub fn merge(mut self) -> Merged {
        self.sort(true);
        let shape = self.shape;
        // A summary may be restored in parts, from several tables of an earlier pipeline.
        let (groups, replies) = self.spills.merge(move |group: &mut Group, mut later: Group| {
            if !group.in_use.is_empty() && !later.in_use.is_empty() {
                shape.publish(&std::mem::take(&mut later.in_use), &mut group.in_use);
            }
            group.add(later);
        });
        Merged { groups, replies, numbers: self.numbers.map(|numbers| numbers.merge().0) }
    }

    fn sort(&mut self, is_last: bool) {
        let keys = std::mem::take(&mut self.interner).into_keys();
        let mut terms = std::mem::take(&mut self.terms);
        let in_use = std::mem::take(&mut self.in_use);
        consolidate(&mut terms);
        self.consolidated = 0;
        let mut starts = vec![0; keys.len() + 1];
        terms.iter().for_each(|&((slot, _), _)| starts[slot as usize + 1] += 1);
        (0..keys.len()).for_each(|slot| starts[slot + 1] += starts[slot]);
        let width = self.shape.width();
        let record = |slot: u32| {
            let own = &terms[starts[slot as usize]..starts[slot as usize + 1]];
            let restored = in_use.chunks(width).nth(slot as usize).filter(|words| words.iter().any(|&word| word != 0));
            Group {
                terms: own.iter().map(|&((_, place), amount)| (place, amount)).collect(),
                in_use: restored.unwrap_or_default().to_vec(),
            }
        };
        // Each group will also have a summary while its chunk is worked on.
        let bytes = size_of_val(&terms[..]) + keys.len() * (size_of::<Group>() + 8 * width);
        self.spills.push(&keys, bytes, record, is_last);
    }
}

impl Buffer for GroupBuffer {
    fn bytes(&self) -> usize {
        let keys = self.interner.keys();
        // The summaries of one spill's groups are in memory together while they are answered.
        let own = bytes_for(keys) + size_of_val(&self.terms[..]) * 3 / 2 + 8 * self.shape.width() * keys.len();
        own + self.numbers.as_ref().map_or(0, Counts::bytes)
    }

    fn spill(&mut self) {
        self.sort(false);
        if let Some(numbers) = &mut self.numbers {
            numbers.spill();
        }
    }
}
