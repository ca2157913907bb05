//! Reads keys' records out of a run of events.

use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use shardmill_kernels::Keys;
use shardmill_kernels::history::fields::Fields;

use super::event::{Event, Span};
use super::event_run::{OpenRun, PAGED, Page};
use crate::runs::{Failure, Piece, visit_blocks};

/// What has been read of one piece.
pub(super) struct Excerpt {
    pub run: OpenRun,
    pub piece: Piece,
    /// None of the run's events has been removed.
    pub is_whole: bool,
    pub bytes: Vec<u8>,
}

/// One key's record in one run.
#[derive(Clone)]
pub(super) struct List {
    pub hash: u32,
    pub from: Rc<Excerpt>,
    /// Where its key starts in the excerpt, where its record does, and where that ends.
    bounds: [u32; 3],
}

impl List {
    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.from.bytes[self.bounds[0] as usize..self.bounds[1] as usize]
    }

    /// Whether it lists pages, and where in its excerpt the pages or the events are.
    #[inline(always)]
    pub fn content(&self) -> (bool, Range<usize>) {
        let start = self.bounds[1] as usize;
        (self.from.bytes.get(start) == Some(&PAGED), start + 1..self.bounds[2] as usize)
    }

    /// Those of all its events, whether or not they have been removed.
    pub fn times(&self) -> Span {
        let (is_paged, content) = self.content();
        let mut rest = Fields(self.from.bytes.get(content).unwrap_or_default());
        let mut times = Span::default();
        while !rest.0.is_empty() {
            times =
                times.join(if is_paged { Page::read(&mut rest).times } else { Span::at(Event::read(&mut rest).time) });
        }
        times
    }
}

/// The records at some hashes, in order.
pub(super) fn scan(run: &OpenRun, hashes: &RangeInclusive<u32>) -> Result<Vec<List>, Failure> {
    let mut lists = Vec::new();
    for piece in run.about.run.pieces_at(hashes) {
        let blocks = piece.block_of(piece.first.max(*hashes.start()))..=piece.block_of(piece.last.min(*hashes.end()));
        read(run, piece, &Vec::from_iter(blocks), |_, hash| hashes.contains(&hash), &mut lists)?;
    }
    Ok(lists)
}

/// The records that have one of some ascending hashes, in order. Only the blocks that they lie in are read.
pub(super) fn probe(run: &OpenRun, hashes: &[u32]) -> Result<Vec<List>, Failure> {
    let mut lists = Vec::new();
    let (Some(&first), Some(&last)) = (hashes.first(), hashes.last()) else { return Ok(lists) };
    for piece in run.about.run.pieces_at(&(first..=last)) {
        let start = hashes.partition_point(|&hash| hash < piece.first);
        let end = hashes.partition_point(|&hash| hash <= piece.last);
        let mut blocks = Vec::new();
        let mut wanted: Vec<Range<usize>> = Vec::new();
        for (index, &hash) in (start..).zip(&hashes[start..end]) {
            let block = piece.block_of(hash);
            match wanted.last_mut() {
                Some(own) if blocks.last() == Some(&block) => own.end += 1,
                _ => {
                    blocks.push(block);
                    wanted.push(index..index + 1);
                }
            }
        }
        read(run, piece, &blocks, |at, hash| hashes[wanted[at].clone()].binary_search(&hash).is_ok(), &mut lists)?;
    }
    Ok(lists)
}

/// `is_wanted` gets a place among the `blocks`, and the hash of a key there.
fn read(
    run: &OpenRun,
    piece: &Piece,
    blocks: &[usize],
    is_wanted: impl Fn(usize, u32) -> bool,
    lists: &mut Vec<List>,
) -> Result<(), Failure> {
    let mut bytes = Vec::new();
    let mut found = Vec::new();
    visit_blocks(&*run.files, piece, blocks, |at, entries| {
        for (key, record) in entries {
            let hash = Keys::stable_hash_of(key);
            if is_wanted(at, hash) {
                let key = key.unwrap_or_default();
                let bounds = [0, key.len(), key.len() + record.len()].map(|offset| (bytes.len() + offset) as u32);
                bytes.extend_from_slice(key);
                bytes.extend_from_slice(record);
                found.push((hash, bounds));
            }
        }
        Ok(())
    })?;
    if !found.is_empty() {
        let from = Rc::new(Excerpt { run: run.clone(), piece: piece.clone(), is_whole: run.about.is_whole(), bytes });
        lists.extend(found.into_iter().map(|(hash, bounds)| List { hash, from: from.clone(), bounds }));
    }
    Ok(())
}

/// Cuts some hashes into so many even ranges.
pub(super) fn ranges(hashes: RangeInclusive<u32>, count: u64) -> impl Iterator<Item = RangeInclusive<u32>> {
    let first = u64::from(*hashes.start());
    let width = u64::from(*hashes.end()) + 1 - first;
    let count = count.clamp(1, width.min(1 << 30));
    let start = move |index: u64| first + index * width / count;
    (0..count).map(move |index| start(index) as u32..=(start(index + 1) - 1) as u32)
}

/// About what a run's records at some hashes take in memory. Hashes are even, and a large record is only a list of pages.
pub(super) fn bytes_at(run: &crate::runs::Run, hashes: &RangeInclusive<u32>) -> u64 {
    let share = |piece: &Piece| {
        let width = u64::from(piece.last.min(*hashes.end()) - piece.first.max(*hashes.start())) + 1;
        2 * (piece.bytes * width / (u64::from(piece.last - piece.first) + 1))
    };
    run.pieces_at(hashes).iter().map(share).sum()
}
