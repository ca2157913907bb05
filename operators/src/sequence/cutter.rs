//! Cuts each key's events into sequences in both views, and finds those that differ.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use shardmill_kernels::Keys;

use super::events::{EventOrder, Events, Grouped, bytes_in, concat_columns, range_of, take_columns};
use super::rows::{Sequences, id_of};
use super::sources::{AFTER, BEFORE, BOTH, views_where};
use super::spec::Spec;
use crate::runs::Failure;

/// The sequence that a view has under way. It has none while the length is 0.
#[derive(Clone, Copy, Default)]
struct Open {
    length: u64,
    last_time: i64,
}

/// The values of a sequence that began in an earlier batch, oldest first.
#[derive(Default)]
struct Carried {
    parts: VecDeque<Vec<ArrayRef>>,
    events: usize,
}

impl Carried {
    fn push(&mut self, part: Vec<ArrayRef>) {
        self.events += part[0].len();
        self.parts.push_back(part);
    }

    fn keep_last(&mut self, events: usize) {
        while let Some(first) = self.parts.front_mut().filter(|_| self.events > events) {
            let length = first[0].len();
            let dropped = length.min(self.events - events);
            self.events -= dropped;
            if dropped == length {
                self.parts.pop_front();
            } else {
                first.iter_mut().for_each(|values| *values = values.slice(dropped, length - dropped));
            }
        }
    }
}

/// Takes events in the order of their keys.
pub(super) struct Cutter {
    spec: Arc<Spec>,
    order: EventOrder,
    key: Vec<u8>,
    split: u16,
    before: Open,
    after: Open,
    /// How many of their latest events the two have in common.
    common: u64,
    /// The events of `after`: those of earlier batches, and then those of `picked` from `start` on.
    carried: Carried,
    start: usize,
    /// The values of the new sequences: of the first as far as it was carried, and then these events of the batch.
    head: Carried,
    picked: Vec<u32>,
    new: Sequences,
    /// The ids of the sequences that are no more as they were.
    pub gone: Keys,
}

impl Cutter {
    pub fn new(spec: Arc<Spec>, order: EventOrder) -> Self {
        Self {
            spec,
            order,
            key: Vec::new(),
            split: 0,
            before: Open::default(),
            after: Open::default(),
            common: 0,
            carried: Carried::default(),
            start: 0,
            head: Carried::default(),
            picked: Vec::new(),
            new: Sequences::default(),
            gone: Keys::default(),
        }
    }

    /// The key of the sequence under way, and the bytes that it has so far.
    pub fn unfinished(&self) -> (&[u8], usize) {
        (&self.key, self.carried.parts.iter().map(|part| bytes_in(part)).sum())
    }

    /// Returns the new sequences that have ended. `views` has one for each of the batch's indices.
    pub fn push(&mut self, batch: Grouped, views: &[u8], is_last: bool) -> Result<Sequences, Failure> {
        let Grouped { keys, ends, mut indices, events } = batch;
        let mut views_by_event = vec![0; events.len()];
        let mut scratch = Vec::new();
        for (key, bytes) in keys.iter().flatten().enumerate() {
            let range = range_of(&ends, key);
            let may_go_on = key == 0 || key + 1 == keys.len();
            if !may_go_on && !has_changed(&views[range.clone()]) {
                continue;
            }
            if bytes != self.key {
                self.close(BOTH);
                bytes.clone_into(&mut self.key);
            }
            let own = &mut indices[range.clone()];
            own.iter().zip(&views[range]).for_each(|(&event, &views)| views_by_event[event as usize] = views);
            self.order.sort(&events, own, &mut scratch);
            own.iter().for_each(|&event| self.take_in(&events, event, views_by_event[event as usize]));
        }
        if is_last {
            self.close(BOTH);
        }
        self.take_new(&events.columns)
    }

    /// Ends the sequence under way, where no batch was known to be the last.
    pub fn finish(&mut self) -> Result<Sequences, Failure> {
        self.close(BOTH);
        let head = std::mem::take(&mut self.head);
        self.new_with(head)
    }

    #[inline(always)]
    fn take_in(&mut self, events: &Events, event: u32, views: u8) {
        if views == 0 {
            return;
        }
        let split = events.splits[event as usize];
        let time = events.times[event as usize];
        if split != self.split {
            self.close(BOTH);
            self.split = split;
        }
        if let Some(gap) = self.spec.gap {
            let has_ended = |open: Open| open.length > 0 && gap.is_exceeded(open.last_time, time);
            let ended = views_where([self.before, self.after].map(has_ended));
            if ended != 0 {
                self.close(ended);
            }
        }
        if views & BEFORE != 0 {
            self.before = Open { length: self.before.length + 1, last_time: time };
        }
        if views & AFTER != 0 {
            self.after = Open { length: self.after.length + 1, last_time: time };
            self.picked.push(event);
        }
        self.common = if views == BOTH { self.common + 1 } else { 0 };
    }

    /// Ends the sequences of some views.
    fn close(&mut self, views: u8) {
        let window = self.spec.window(self.split);
        let min_length = self.spec.min_length.max(1);
        let end = |open: &mut Open, view: u8| {
            let open = if views & view != 0 { std::mem::take(open) } else { Open::default() };
            (open.length >= min_length).then_some(Open { length: open.length.min(window), ..open })
        };
        let old = end(&mut self.before, BEFORE);
        let new = end(&mut self.after, AFTER);
        let common = std::mem::take(&mut self.common);
        let is_same = old.zip(new).is_some_and(|(old, new)| old.length == new.length && common >= new.length);
        if let Some(old) = old.filter(|_| !is_same) {
            self.gone.push(Some(&id_of(&self.key, self.split, old.last_time)));
        }
        if views & AFTER == 0 {
            return;
        }
        let length = new.filter(|_| !is_same).map_or(0, |new| new.length as usize);
        self.keep_last(length);
        if self.carried.events > 0 {
            self.head = std::mem::take(&mut self.carried);
        }
        self.start = self.picked.len();
        if let Some(new) = new.filter(|_| !is_same) {
            let end = self.head.events + self.picked.len();
            self.new.keys.push(Some(&self.key));
            self.new.splits.push(self.split);
            self.new.ids.push(id_of(&self.key, self.split, new.last_time));
            self.new.ranges.push(end - length..end);
        }
    }

    /// Drops all but so many events of `after`.
    fn keep_last(&mut self, events: usize) {
        let in_batch = self.picked.len() - self.start;
        self.picked.drain(self.start..self.start + in_batch.saturating_sub(events));
        self.carried.keep_last(events.saturating_sub(in_batch));
    }

    /// Takes what is needed out of a batch's columns.
    fn take_new(&mut self, columns: &[ArrayRef]) -> Result<Sequences, Failure> {
        self.keep_last(self.spec.window(self.split).try_into().unwrap_or(usize::MAX));
        let wanted = || self.spec.lists.iter().chain(&self.spec.latest).map(|&column| &columns[column]);
        let unfinished = self.picked.split_off(std::mem::take(&mut self.start));
        if !unfinished.is_empty() {
            self.carried.push(take_columns(wanted(), &UInt32Array::from(unfinished))?);
        }
        let mut values = std::mem::take(&mut self.head);
        if !self.picked.is_empty() {
            values.push(take_columns(wanted(), &UInt32Array::from(std::mem::take(&mut self.picked)))?);
        }
        self.new_with(values)
    }

    fn new_with(&mut self, values: Carried) -> Result<Sequences, Failure> {
        let mut new = std::mem::take(&mut self.new);
        if values.events > 0 {
            new.values = concat_columns(&values.parts.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        }
        Ok(new)
    }
}

/// Whether some event is in one view only.
fn has_changed(views: &[u8]) -> bool {
    views.iter().fold(0, |changed, views| changed | (views ^ (views >> 1))) & 1 != 0
}
