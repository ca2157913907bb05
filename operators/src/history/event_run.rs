//! A run whose record for a key is that key's events, in order. Stored state holds this form, so it never changes.
//!
//! A record is the byte 0 and then the events. Where they are many, it is 1 and then a list of pages, which lie in
//! the same file. A key of any size is thus read a page at a time, and only at the times that are wanted.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::history::fields::{Fields, push_number, push_word};
use xxhash_rust::xxh3::xxh3_64;

use super::event::{Event, Span};
use crate::runs::{Failure, Home, Order, Piece, Run, RunFiles, RunWriter, due_for_merging};

pub(super) const PAGED: u8 = 1;
/// A look for a key reads its neighbours' records too.
const LARGEST_RECORD: usize = 4 << 10;
const PAGE_BYTES: usize = 32 << 10;
/// A run of so many events is never merged with others, so it costs nothing once no window reaches it.
pub const LARGE_RUN: u64 = 1 << 18;
/// About what an event takes.
const EVENT_BYTES: u64 = 32;

/// Some events of any keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EventRun {
    /// Its pieces.
    pub run: Run,
    pub(super) times: Span,
    /// How many events each source has in it. Those of a source that is not listed have been removed.
    pub sources: BTreeMap<u64, u64>,
    /// How many it was written with.
    written: u64,
    /// Its slice was too large for one run, so merging its parts would only cut them again.
    pub(super) is_full: bool,
}

impl EventRun {
    /// Adds another worker's keys.
    pub fn join(&mut self, other: Self) {
        self.run.pieces.extend(other.run.pieces);
        self.run.pieces.sort_by_key(|piece| (piece.first, piece.last, piece.offset));
        self.times = self.times.join(other.times);
        other.sources.into_iter().for_each(|(source, events)| *self.sources.entry(source).or_default() += events);
        self.written += other.written;
        self.is_full |= other.is_full;
    }

    pub(super) fn is_whole(&self) -> bool {
        self.events() == self.written
    }

    /// How many events it has, besides those that have been removed.
    pub fn events(&self) -> u64 {
        self.sources.values().sum()
    }
}

/// Which of some runs, oldest first, are due to be written again, in groups that each become one. Small ones are merged,
/// and one that has lost most of its events gives their room back.
pub fn due_for_rewriting<'a>(runs: impl Iterator<Item = &'a EventRun>, removed: &BTreeSet<u64>) -> Vec<Vec<usize>> {
    let mut groups = Vec::new();
    let mut small = Vec::new();
    let mut sizes = Vec::new();
    for (index, run) in runs.enumerate() {
        let staying = run.sources.iter().filter(|(source, _)| !removed.contains(source));
        match staying.map(|(_, events)| events).sum::<u64>() {
            0 => {}
            events if 2 * events < run.written => groups.push(vec![index]),
            events if events < LARGE_RUN && !run.is_full => {
                small.push(index);
                sizes.push(events * EVENT_BYTES);
            }
            _ => {}
        }
    }
    groups.extend(due_for_merging(&sizes).map(|first| small.split_off(first)));
    groups
}

/// A run, with the files that it lies in.
#[derive(Clone)]
pub struct OpenRun {
    /// The run.
    pub about: Arc<EventRun>,
    /// The files.
    pub files: Rc<dyn RunFiles>,
}

/// Where some of a key's events are.
pub(super) struct Page {
    pub times: Span,
    offset: u64,
    bytes: u64,
    checksum: u64,
}

impl Page {
    pub fn read(record: &mut Fields) -> Self {
        let times = Span { first: record.time(), last: record.time() };
        Self { times, offset: record.number(), bytes: record.number(), checksum: record.word().unwrap_or(0) }
    }

    fn push_to(&self, record: &mut Vec<u8>) {
        record.extend([self.times.first, self.times.last].map(i64::to_le_bytes).as_flattened());
        push_number(record, self.offset);
        push_number(record, self.bytes);
        push_word(record, self.checksum);
    }

    /// Its events. `piece` is the one that lists it.
    pub fn load(&self, files: &dyn RunFiles, piece: &Piece) -> Result<Vec<u8>, Failure> {
        let mut place = piece.clone();
        place.offset = self.offset;
        place.bytes = self.bytes;
        let mut events = vec![0; self.bytes as usize];
        files.open(&place)?(0, &mut events)?;
        if xxh3_64(&events) == self.checksum { Ok(events) } else { Err(files.damaged(piece)) }
    }
}

/// Takes keys in the order of their hashes, and each key's events in their own.
pub(super) struct EventWriter {
    files: Rc<dyn RunFiles>,
    writer: RunWriter,
    about: EventRun,
    /// Ascending, each with its events so far, and the place of the latest.
    sources: Vec<(u64, u64)>,
    source: usize,
    /// The present key's latest events, with their times, and the pages that have its others.
    events: Vec<u8>,
    times: Span,
    pages: Vec<u8>,
    record: Vec<u8>,
}

impl EventWriter {
    /// `files` must put all that they are given in one file.
    pub fn new(files: Rc<dyn RunFiles>) -> Self {
        Self {
            writer: RunWriter::new(files.clone(), Order::Hash),
            files,
            about: EventRun::default(),
            sources: Vec::new(),
            source: 0,
            events: Vec::new(),
            times: Span::default(),
            pages: Vec::new(),
            record: Vec::new(),
        }
    }

    #[inline]
    pub fn push(&mut self, event: Event) -> Result<(), Failure> {
        event.push_to(&mut self.events);
        self.note(event.time, event.source)
    }

    /// The same, for an event that is bytes already.
    #[inline]
    pub fn push_stored(&mut self, event: &[u8]) -> Result<(), Failure> {
        self.events.extend_from_slice(event);
        let mut head = Fields(event);
        self.note(head.time(), head.number())
    }

    #[inline(always)]
    fn note(&mut self, time: i64, source: u64) -> Result<(), Failure> {
        self.times = Span { first: self.times.first.min(time), last: time };
        // A key's events mostly go through the sources in order.
        let near = self.source..self.sources.len().min(self.source + 2);
        self.source = near.into_iter().find(|&place| self.sources[place].0 == source).unwrap_or_else(|| {
            self.sources.binary_search_by_key(&source, |(own, _)| *own).unwrap_or_else(|place| {
                self.sources.insert(place, (source, 0));
                place
            })
        });
        self.sources[self.source].1 += 1;
        if self.events.len() >= PAGE_BYTES { self.write_page() } else { Ok(()) }
    }

    fn write_page(&mut self) -> Result<(), Failure> {
        let events = std::mem::take(&mut self.events);
        let bytes = events.len() as u64;
        let checksum = xxh3_64(&events);
        let Home::File(_, offset) = self.files.append(events)? else { return Err("a page needs a file".into()) };
        self.about.times = self.about.times.join(self.times);
        Page { times: std::mem::take(&mut self.times), offset, bytes, checksum }.push_to(&mut self.pages);
        Ok(())
    }

    /// Files the events since the last call under this key, if there were any.
    #[inline]
    pub fn end_key(&mut self, key: &[u8], hash: u32) -> Result<(), Failure> {
        if self.events.len() > LARGEST_RECORD || (!self.pages.is_empty() && !self.events.is_empty()) {
            self.write_page()?;
        }
        if self.events.is_empty() && self.pages.is_empty() {
            return Ok(());
        }
        self.about.times = self.about.times.join(std::mem::take(&mut self.times));
        self.record.clear();
        self.record.push(if self.pages.is_empty() { 0 } else { PAGED });
        self.record.append(&mut self.events);
        self.record.append(&mut self.pages);
        self.writer.push_bytes(hash, Some(key), &self.record)
    }

    pub fn finish(self) -> Result<EventRun, Failure> {
        let run = Run { commit: 0, pieces: self.writer.finish()? };
        let written = self.sources.iter().map(|(_, events)| events).sum();
        Ok(EventRun { run, written, sources: self.sources.into_iter().collect(), ..self.about })
    }
}
