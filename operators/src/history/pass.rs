//! One worker's pass over the keys of an epoch: it answers the new rows, checks the old ones, and saves the tails.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use shardmill_kernels::history::{Spec, Sweep};
use xxhash_rust::xxh3::xxh3_64;

use super::answers::Replies;
use super::batch::Question;
use super::event::{Event, EventOrder, Span};
use super::event_run::EventWriter;
use super::gather::{Gatherer, KeyWork, all_seen_before, seen_from};
use super::lists::ranges;
use super::merge::{Merged, Sources};
use super::queue::SpillingQueue;
use super::store::Stored;
use crate::keyed::spills::chunk_bytes;
use crate::runs::{Failure, RunWriter, SavedTotals, Tail};

/// A key whose totals are larger, as those of `distinct` can be, has its events read in each epoch instead.
const LARGEST_TAIL: usize = 256 << 10;
/// About how much is read at a time, at the least and at the most.
const READ_BYTES: [usize; 2] = [64 << 10, 8 << 20];

/// A sweep, and the events that it has still to take.
struct Sweeping {
    sweep: Sweep<SpillingQueue>,
    events: Option<Merged>,
    answer: Vec<u8>,
}

impl Sweeping {
    fn new(spec: &Spec) -> Self {
        Self { sweep: Sweep::new(spec), events: None, answer: Vec::new() }
    }

    fn start(&mut self, events: Merged, tail: &SavedTotals) {
        self.sweep.clear();
        self.sweep.restore(&tail.totals, tail.until);
        self.events = Some(events);
    }

    #[inline]
    fn take_events_before(&mut self, end: i64) -> Result<(), Failure> {
        while let Some(events) = &mut self.events
            && let Some(event) = events.peek_before(end)
        {
            self.sweep.push(event.time, event.columns);
            events.advance()?;
        }
        Ok(())
    }

    #[inline]
    fn answer_at(&mut self, time: i64) -> Result<&[u8], Failure> {
        let end = self.sweep.move_to(time);
        self.take_events_before(end)?;
        self.answer.clear();
        self.sweep.answer(&mut self.answer);
        Ok(&self.answer)
    }
}

/// What is kept of a row's features. Stored state holds it, so it never changes.
#[inline]
fn fingerprint(answer: &[u8]) -> [u8; 4] {
    (xxh3_64(answer) as u32).to_le_bytes()
}

/// What a pass writes besides its answers.
pub(super) struct Writers {
    pub rows: EventWriter,
    pub tails: RunWriter,
    /// See [`Changes::stale`](super::store::Changes::stale).
    pub stale: BTreeMap<u64, i64>,
}

/// A key whose rows are being answered.
struct Answering {
    work: KeyWork,
    /// Those that are left.
    rows: Merged,
    /// The key's next tail, without its totals, if the same sweep can go on to them.
    tail: Option<SavedTotals>,
}

pub(super) struct Pass {
    spec: Arc<Spec>,
    gatherer: Gatherer,
    order: EventOrder,
    row_order: EventOrder,
    read_bytes: u64,
    /// What is left: ranges of hashes, the keys of one range, and those of them that have their old events.
    ranges: Box<dyn Iterator<Item = RangeInclusive<u32>>>,
    keys: std::vec::IntoIter<KeyWork>,
    keys_at_a_time: usize,
    ready: std::vec::IntoIter<KeyWork>,
    current: Option<Answering>,
    now: Sweeping,
    /// With the events as they were before this epoch.
    before: Sweeping,
    /// `None` if it only looks features up.
    writers: Option<Writers>,
}

impl Pass {
    pub fn new(spec: Arc<Spec>, gatherer: Gatherer, hashes: RangeInclusive<u32>, writers: Option<Writers>) -> Self {
        let read_bytes = chunk_bytes().clamp(READ_BYTES[0], READ_BYTES[1]) as u64;
        Self {
            order: EventOrder { columns: spec.order, places: gatherer.stored.places.clone() },
            row_order: EventOrder::of_rows(),
            read_bytes,
            ranges: Box::new(ranges(hashes.clone(), gatherer.ranges_for(&hashes, read_bytes))),
            keys: Default::default(),
            keys_at_a_time: 0,
            ready: Default::default(),
            current: None,
            now: Sweeping::new(&spec),
            before: Sweeping::new(&spec),
            spec,
            gatherer,
            writers,
        }
    }

    /// Does a little of the work. Returns whether there is more.
    pub fn step(&mut self, replies: &mut Replies) -> Result<bool, Failure> {
        while !replies.is_full() {
            if self.current.is_some() {
                self.answer(replies)?;
            } else if let Some(work) = self.ready.next() {
                self.begin(work)?;
            } else {
                return self.read_on();
            }
        }
        Ok(true)
    }

    pub fn finish(self) -> (Stored, Option<Writers>) {
        (self.gatherer.stored, self.writers)
    }

    /// Returns whether there was anything left to read.
    fn read_on(&mut self) -> Result<bool, Failure> {
        if self.keys.len() == 0 {
            let Some(hashes) = self.ranges.next() else { return Ok(false) };
            let keys = self.gatherer.keys_at(&self.spec, &hashes)?;
            let parts = self.gatherer.old_bytes(&self.spec, &keys, &hashes).div_ceil(self.read_bytes);
            self.keys_at_a_time = keys.len().div_ceil(parts.max(1) as usize);
            self.keys = keys.into_iter();
        }
        let mut ready: Vec<KeyWork> = self.keys.by_ref().take(self.keys_at_a_time).collect();
        self.gatherer.add_old(&self.spec, &mut ready)?;
        self.ready = ready.into_iter();
        Ok(true)
    }

    /// A key's events at some times, as this epoch leaves them.
    fn events_of(&self, work: &KeyWork, times: Span) -> Result<Merged, Failure> {
        let sources = Sources::AllBut(self.gatherer.stored.removed.clone());
        Merged::new(work.old_events.iter().chain(&work.new_events), times, sources, &self.order)
    }

    fn begin(&mut self, work: KeyWork) -> Result<(), Failure> {
        let mut tail = None;
        if self.writers.is_some() && !work.changed.is_empty() {
            self.recheck(&work)?;
            tail = self.next_tail(&work)?;
        }
        let mut times = seen_from(&self.spec.features, work.asked_times);
        // A sweep cannot go back, so where the rows see later events than the tail may have, the tail needs its own.
        if let Some(tail) = tail.take_if(|tail| work.asked.is_empty() || times.last >= tail.until) {
            self.now.start(self.events_of(&work, Span { first: work.tail.until, last: tail.until })?, &work.tail);
            self.save_tail(&work, tail)?;
        }
        if work.asked.is_empty() {
            return Ok(());
        }
        if let Some(tail) = &tail {
            times = Span { first: i64::MIN, last: tail.until };
        }
        let bounded = self.spec.features.iter().filter(|feature| feature.window.is_bounded());
        times.first = times.first.max(work.tail.until.min(seen_from(bounded, work.asked_times).first));
        self.now.start(self.events_of(&work, times)?, &work.tail);
        let rows = Merged::new(&work.asked, Span::ALL, Sources::All, &self.row_order)?;
        self.current = Some(Answering { work, rows, tail });
        Ok(())
    }

    /// Answers the current key's rows, as far as there is room.
    fn answer(&mut self, replies: &mut Replies) -> Result<(), Failure> {
        let Some(Answering { work, rows, .. }) = &mut self.current else { return Ok(()) };
        while let Some(row) = rows.peek() {
            if replies.is_full() {
                return Ok(());
            }
            let question = Question::read(row);
            let answer = self.now.answer_at(row.time)?;
            replies.push(&question, row.row as u32, answer);
            if let Some(writers) = self.writers.as_mut().filter(|_| question.is_kept) {
                writers.rows.push(Event { row: 0, columns: &fingerprint(answer), ..row })?;
            }
            rows.advance()?;
        }
        if let Some(writers) = &mut self.writers {
            writers.rows.end_key(work.name.key(), work.name.hash)?;
        }
        match self.current.take() {
            Some(Answering { work, tail: Some(tail), .. }) => self.save_tail(&work, tail),
            _ => Ok(()),
        }
    }

    /// Counts the earlier rows that this epoch makes stale, less those that it makes right again.
    fn recheck(&mut self, work: &KeyWork) -> Result<(), Failure> {
        if work.rechecked.is_empty() {
            return Ok(());
        }
        let times = seen_from(&self.spec.features, work.rechecked);
        let order = EventOrder { columns: self.spec.order, places: self.gatherer.stored.places_before.clone() };
        self.before.start(Merged::new(&work.old_events, times, Sources::All, &order)?, &SavedTotals::default());
        self.now.start(self.events_of(work, times)?, &SavedTotals::default());
        let mut rows = Merged::new(&work.old_rows, work.rechecked, Sources::All, &self.row_order)?;
        while let Some(row) = rows.peek() {
            let was_stale = fingerprint(self.before.answer_at(row.time)?) != row.columns;
            let is_stale = fingerprint(self.now.answer_at(row.time)?) != row.columns;
            if let Some(writers) = self.writers.as_mut().filter(|_| is_stale != was_stale) {
                *writers.stale.entry(row.source).or_default() += if is_stale { 1 } else { -1 };
            }
            rows.advance()?;
        }
        self.before.sweep.clear();
        Ok(())
    }

    /// The tail that any row after the key's latest event can start from, as yet without its totals.
    fn next_tail(&self, work: &KeyWork) -> Result<Option<SavedTotals>, Failure> {
        if !self.spec.has_unbounded() {
            return Ok(None);
        }
        let mut latest = work.tail.latest.max(Some(work.changed.last));
        if work.loses_events {
            let times = self.events_of(work, Span::ALL)?.times(|_| true)?;
            latest = (!times.is_empty()).then_some(times.last);
        }
        let next = latest.map_or(i64::MIN, |latest| latest.saturating_add(1));
        let until = latest.map_or(next, |_| all_seen_before(&self.spec, next).min(next));
        Ok(Some(SavedTotals { until, latest, totals: Vec::new() }))
    }

    /// Takes the sweep on to where the tail ends, and writes that.
    fn save_tail(&mut self, work: &KeyWork, mut tail: SavedTotals) -> Result<(), Failure> {
        self.now.sweep.move_past_all();
        self.now.take_events_before(tail.until)?;
        self.now.answer.clear();
        self.now.sweep.save(&mut self.now.answer);
        if self.now.answer.len() <= LARGEST_TAIL {
            tail.totals.clone_from(&self.now.answer);
        } else {
            tail.until = i64::MIN;
        }
        let Some(writers) = &mut self.writers else { return Ok(()) };
        writers.tails.push_key(work.name.hash, Some(work.name.key()), &Tail(Some(tail)))
    }
}
