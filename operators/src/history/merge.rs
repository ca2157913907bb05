//! One key's events from several runs, in order.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use shardmill_kernels::history::fields::Fields;

use super::event::{Event, EventOrder, Span};
use super::event_run::Page;
use super::lists::{Excerpt, List};
use crate::runs::Failure;

/// Which events are taken, by their source.
#[derive(Clone)]
pub(super) enum Sources {
    All,
    Only(Rc<BTreeSet<u64>>),
    AllBut(Rc<BTreeSet<u64>>),
}

/// Goes through one list.
struct Cursor {
    from: Rc<Excerpt>,
    /// If the list has pages: the one at hand, and where in the excerpt the others are listed.
    page: Option<Box<(Vec<u8>, Range<usize>)>>,
    /// Where the events after the one at hand are, in the page or else in the excerpt.
    rest: Range<usize>,
    /// The event at hand. Its columns end where the rest begins.
    time: i64,
    source: u64,
    row: u64,
    columns: usize,
}

impl Cursor {
    /// At its first event that is wanted, if it has one.
    #[inline]
    fn new(list: &List, times: Span, sources: &Sources) -> Result<Option<Self>, Failure> {
        let (page, rest) = match list.content() {
            (true, pages) => (Some(Box::new((Vec::new(), pages))), 0..0),
            (false, events) => (None, events),
        };
        let mut cursor = Self { from: list.from.clone(), page, rest, time: 0, source: 0, row: 0, columns: 0 };
        Ok(cursor.advance(times, sources)?.then_some(cursor))
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        self.page.as_ref().map_or(&self.from.bytes, |page| &page.0)
    }

    #[inline(always)]
    fn event(&self) -> Event<'_> {
        Event {
            time: self.time,
            source: self.source,
            row: self.row,
            columns: &self.bytes()[self.columns..self.rest.start],
        }
    }

    /// Moves to the next event that is wanted. Returns whether there is one.
    #[inline(always)]
    fn advance(&mut self, times: Span, sources: &Sources) -> Result<bool, Failure> {
        while !self.rest.is_empty() || (self.page.is_some() && self.load_page(times)?) {
            let mut rest = Fields(&self.bytes()[self.rest.clone()]);
            let Event { time, source, row, columns } = Event::read(&mut rest);
            let end = self.rest.end - rest.0.len();
            self.columns = end - columns.len();
            self.rest.start = end;
            if time > times.last {
                break;
            }
            if time >= times.first && self.takes(source, sources) {
                (self.time, self.source, self.row) = (time, source, row);
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn takes(&self, source: u64, sources: &Sources) -> bool {
        (self.from.is_whole || self.from.run.about.sources.contains_key(&source))
            && match sources {
                Sources::All => true,
                Sources::Only(some) => some.contains(&source),
                Sources::AllBut(some) => some.is_empty() || !some.contains(&source),
            }
    }

    /// Returns whether there was another page with some of these times.
    fn load_page(&mut self, times: Span) -> Result<bool, Failure> {
        let Some((events, pages)) = self.page.as_deref_mut() else { return Ok(false) };
        let mut rest = Fields(&self.from.bytes[pages.clone()]);
        while !rest.0.is_empty() {
            let page = Page::read(&mut rest);
            if page.times.overlaps(times) {
                *events = page.load(&*self.from.run.files, &self.from.piece)?;
                pages.start = pages.end - rest.0.len();
                self.rest = 0..events.len();
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) struct Merged {
    /// By their events at hand, with the earliest last. Runs seldom overlap in time, so the order seldom changes.
    cursors: Vec<Cursor>,
    times: Span,
    sources: Sources,
    order: EventOrder,
}

#[inline(always)]
fn compare(order: &EventOrder, own: &Cursor, other: &Cursor) -> std::cmp::Ordering {
    own.time.cmp(&other.time).then_with(|| order.compare(own.event(), other.event()))
}

impl Merged {
    /// The events of some lists that have these times and sources.
    pub fn new<'a>(
        lists: impl IntoIterator<Item = &'a List>,
        times: Span,
        sources: Sources,
        order: &EventOrder,
    ) -> Result<Self, Failure> {
        let lists = lists.into_iter();
        let mut cursors = Vec::with_capacity(lists.size_hint().0);
        for list in lists.filter(|list| list.from.run.about.times.overlaps(times)) {
            cursors.extend(Cursor::new(list, times, &sources)?);
        }
        // The runs mostly come oldest first.
        cursors.reverse();
        cursors.sort_unstable_by(|own, other| compare(order, other, own));
        Ok(Self { cursors, times, sources, order: order.clone() })
    }

    /// The earliest that is left.
    #[inline(always)]
    pub fn peek(&self) -> Option<Event<'_>> {
        self.cursors.last().map(Cursor::event)
    }

    /// The same, if it is before that time.
    #[inline(always)]
    pub fn peek_before(&self, time: i64) -> Option<Event<'_>> {
        self.cursors.last().filter(|cursor| cursor.time < time).map(Cursor::event)
    }

    /// Goes past the earliest.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<(), Failure> {
        let Some((cursor, others)) = self.cursors.split_last_mut() else { return Ok(()) };
        if !cursor.advance(self.times, &self.sources)? {
            self.cursors.pop();
        } else if others.last().is_some_and(|next| compare(&self.order, next, cursor).is_lt()) {
            let place = others.partition_point(|other| compare(&self.order, other, cursor).is_gt());
            self.cursors[place..].rotate_right(1);
        }
        Ok(())
    }

    /// The times of the events that are left, and that `is_wanted` accepts.
    pub fn times(mut self, is_wanted: impl Fn(i64) -> bool) -> Result<Span, Failure> {
        let mut times = Span::default();
        while let Some(Event { time, .. }) = self.peek() {
            if is_wanted(time) {
                times = times.join(Span::at(time));
            }
            self.advance()?;
        }
        Ok(times)
    }
}
