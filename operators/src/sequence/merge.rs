//! Goes through several runs together, a block or so at a time.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use super::block;
use super::events::{EventOrder, Grouped, Sorted, compare_keys, range_of};
use super::spec::Spec;
use crate::runs::{Failure, Piece, RunFiles};

/// Some pieces of a run, in order, with the files that they lie in.
pub(super) type Pieces = (Vec<Piece>, Rc<dyn RunFiles>);

struct Cursor {
    later: std::vec::IntoIter<Piece>,
    files: Rc<dyn RunFiles>,
    /// What is left of the piece at hand.
    block: Option<Sorted>,
}

/// Gives the events of some hashes, in the order of their keys. A key may go on from one item to the next, and then
/// its events in the first all come before those in the second.
pub(super) struct Merge {
    cursors: Vec<Cursor>,
    hashes: RangeInclusive<u32>,
    spec: Arc<Spec>,
    order: EventOrder,
}

impl Merge {
    pub fn new(runs: Vec<Pieces>, hashes: RangeInclusive<u32>, spec: Arc<Spec>, order: EventOrder) -> Self {
        let cursor = |(pieces, files): Pieces| Cursor { later: pieces.into_iter(), files, block: None };
        Self { cursors: runs.into_iter().map(cursor).collect(), hashes, spec, order }
    }

    fn fill(&mut self) -> Result<(), Failure> {
        for cursor in &mut self.cursors {
            while cursor.block.is_none()
                && let Some(piece) = cursor.later.next()
            {
                cursor.block = within(block::read(&*cursor.files, &piece, &self.spec.types)?, &self.hashes);
            }
        }
        self.cursors.retain(|cursor| cursor.block.is_some());
        Ok(())
    }

    /// How many events of `block` do not come after the last one of `limit`.
    fn count_up_to(&self, block: &Sorted, limit: &Sorted) -> usize {
        let last_key = (&limit.keys, limit.keys.len() - 1);
        let key = first_where(0..block.keys.len(), |key| compare_keys((&block.keys, key), last_key).is_ge());
        if key == block.keys.len() {
            return block.len();
        }
        let own = range_of(&block.ends, key);
        if compare_keys((&block.keys, key), last_key).is_gt() {
            return own.start;
        }
        first_where(own, |event| self.order.compare((&block.events, event), (&limit.events, limit.len() - 1)).is_gt())
    }

    fn step(&mut self) -> Result<Option<Grouped>, Failure> {
        self.fill()?;
        let blocks: Vec<Sorted> = self.cursors.iter_mut().filter_map(|cursor| cursor.block.take()).collect();
        if blocks.is_empty() {
            return Ok(None);
        }
        // What a run has not loaded yet comes after its block, so all events up to the earliest such end are at hand.
        let unfinished = blocks.iter().zip(&self.cursors).filter(|(_, cursor)| cursor.later.len() > 0);
        let limit = unfinished
            .map(|(block, _)| block)
            .reduce(|limit, block| if self.count_up_to(block, limit) == block.len() { block } else { limit });
        let counts: Vec<usize> =
            blocks.iter().map(|block| limit.map_or(block.len(), |limit| self.count_up_to(block, limit))).collect();
        let mut parts = Vec::new();
        for ((block, count), cursor) in blocks.into_iter().zip(counts).zip(&mut self.cursors) {
            if count == block.len() {
                parts.push(block);
            } else if count == 0 {
                cursor.block = Some(block);
            } else {
                parts.push(block.slice(0..count));
                cursor.block = Some(block.slice(count..block.len()));
            }
        }
        Grouped::of_parts(&parts).map(Some)
    }
}

impl Iterator for Merge {
    type Item = Result<Grouped, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step().transpose()
    }
}

/// The first place for which `holds` is true, or the end. It must be true for all later ones too.
fn first_where(mut places: std::ops::Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    while !places.is_empty() {
        let middle = places.start + places.len() / 2;
        if holds(middle) { places.end = middle } else { places.start = middle + 1 }
    }
    places.start
}

/// A block at the edge of a worker's hashes may have been written for another number of workers.
fn within(block: Sorted, hashes: &RangeInclusive<u32>) -> Option<Sorted> {
    let all = 0..block.keys.len();
    let first = first_where(all.clone(), |key| block.keys.stable_hash(key) >= *hashes.start());
    let end = first_where(all.clone(), |key| block.keys.stable_hash(key) > *hashes.end());
    if (first..end) == all {
        return Some(block);
    }
    (first < end).then(|| block.slice(range_of(&block.ends, first).start..block.ends[end - 1] as usize))
}
