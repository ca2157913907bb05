//! One key's events from several runs, in order.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use shardmill_kernels::history::fields::Fields;

use super::event::{Event, EventOrder, Span};
use super::event_run::Page;
use super::lists::List;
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
    list: List,
    /// If the list has pages: the one at hand, and where the list names the next.
    page: Option<(Vec<u8>, usize)>,
    /// Where the event at hand is, and its time.
    at: Range<usize>,
    time: i64,
    /// The last source that was found to be taken.
    taken: Option<u64>,
}

impl Cursor {
    #[inline(always)]
    fn events(&self) -> &[u8] {
        self.page.as_ref().map_or_else(|| self.list.content().1, |(page, _)| page)
    }

    #[inline(always)]
    fn event(&self) -> Event<'_> {
        Event::read(&mut Fields(&self.events()[self.at.start..]))
    }

    /// Moves to the next event that is wanted. Returns whether there is one.
    #[inline]
    fn advance(&mut self, times: Span, sources: &Sources) -> Result<bool, Failure> {
        loop {
            let events = self.events();
            if self.at.end >= events.len() {
                if self.load_page(times)? {
                    continue;
                }
                return Ok(false);
            }
            let mut rest = Fields(&events[self.at.end..]);
            let Event { time, source, .. } = Event::read(&mut rest);
            self.at = self.at.end..events.len() - rest.0.len();
            if time > times.last {
                return Ok(false);
            }
            if time >= times.first && (self.taken == Some(source) || self.takes(source, sources)) {
                self.time = time;
                self.taken = Some(source);
                return Ok(true);
            }
        }
    }

    fn takes(&self, source: u64, sources: &Sources) -> bool {
        self.list.from.run.about.sources.contains_key(&source)
            && match sources {
                Sources::All => true,
                Sources::Only(some) => some.contains(&source),
                Sources::AllBut(some) => !some.contains(&source),
            }
    }

    /// Returns whether there was another page with some of these times.
    fn load_page(&mut self, times: Span) -> Result<bool, Failure> {
        let Some((_, next)) = self.page else { return Ok(false) };
        let (_, pages) = self.list.content();
        let mut rest = Fields(&pages[next..]);
        while !rest.0.is_empty() {
            let page = Page::read(&mut rest);
            if page.times.overlaps(times) {
                let from = &self.list.from;
                self.page = Some((page.load(&*from.run.files, &from.piece)?, pages.len() - rest.0.len()));
                self.at = 0..0;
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
            let page = list.content().0.then(Default::default);
            let mut cursor = Cursor { list: list.clone(), page, at: 0..0, time: 0, taken: None };
            if cursor.advance(times, &sources)? {
                cursors.push(cursor);
            }
        }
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
    #[inline]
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
