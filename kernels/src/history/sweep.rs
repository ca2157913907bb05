//! Moves every feature's window along one key's events.

use std::ops::Range;

use super::fields::Fields;
use super::spec::{Feature, Spec};
use super::total::{Item, Queue, Total};

/// For each of a key's rows in the order of time, call [`move_to`](Self::move_to), [`push`](Self::push) the events that
/// it asks for, and take the [`answer`](Self::answer).
pub struct Sweep<Q> {
    features: Vec<Moving<Q>>,
    /// Where each column's value is in the event at hand.
    values: Vec<Option<Range<usize>>>,
}

struct Moving<Q> {
    feature: Feature,
    seen: Range<i64>,
    /// The events before this time are in the total already.
    restored_until: i64,
    /// The events that another feature has asked for, and that this one does not see yet.
    delayed: Q,
    total: Total<Q>,
}

impl<Q: Queue> Sweep<Q> {
    /// For a key with no events so far.
    pub fn new(spec: &Spec) -> Self {
        let moving = |feature: &Feature| Moving {
            feature: feature.clone(),
            seen: 0..0,
            restored_until: i64::MIN,
            delayed: Q::default(),
            total: Total::new(feature, spec.kind_of(feature)),
        };
        Self { features: spec.features.iter().map(moving).collect(), values: vec![None; spec.columns.len()] }
    }

    /// Starts on another key.
    pub fn clear(&mut self) {
        for moving in &mut self.features {
            moving.restored_until = i64::MIN;
            moving.delayed.clear();
            moving.total.clear();
        }
    }

    /// Goes on to a row. Returns the time before which all events have to be pushed.
    #[inline]
    pub fn move_to(&mut self, time: i64) -> i64 {
        let mut end = i64::MIN;
        for Moving { feature, seen, delayed, total, .. } in &mut self.features {
            *seen = feature.window.at(time);
            while delayed.front().is_some_and(|item| item.time < seen.end)
                && let Some(item) = delayed.pop_front()
            {
                total.enter(item);
            }
            total.drop_before(seen.start);
            end = end.max(seen.end);
        }
        end
    }

    /// Takes the key's next event, which has a field for each column.
    #[inline]
    pub fn push(&mut self, time: i64, event: &[u8]) {
        let mut fields = Fields(event);
        for range in &mut self.values {
            let length = fields.field().map(<[u8]>::len);
            let end = event.len() - fields.0.len();
            *range = length.map(|length| end - length..end);
        }
        for Moving { feature, seen, restored_until, delayed, total } in &mut self.features {
            let is_passed_over = feature.condition.is_some_and(|column| self.values[column].is_none());
            if is_passed_over || time < seen.start.max(*restored_until) {
                continue;
            }
            let field = feature.of.map_or(Some(&[][..]), |column| self.values[column].clone().map(|own| &event[own]));
            let item = Item { time, value: total.value_of(field) };
            if time < seen.end { total.enter(item) } else { delayed.push_back(item) }
        }
    }

    /// Appends each feature's result.
    #[inline]
    pub fn answer(&mut self, bytes: &mut Vec<u8>) {
        self.features.iter_mut().for_each(|moving| moving.total.answer(bytes));
    }

    /// After the last row, or in place of any: has the features without an earliest time take in all that is pushed, to be saved.
    pub fn move_past_all(&mut self) {
        for moving in &mut self.features {
            while !moving.feature.window.is_bounded()
                && let Some(item) = moving.delayed.pop_front()
            {
                moving.total.enter(item);
            }
            moving.seen = if moving.feature.window.is_bounded() { i64::MAX } else { i64::MIN }..i64::MAX;
        }
    }

    /// Appends what those features have made of the events. It has to be cleared afterwards.
    pub fn save(&mut self, bytes: &mut Vec<u8>) {
        self.unbounded().for_each(|moving| moving.total.save(bytes));
    }

    /// Starts from what was saved of the events before `until`. No row may see less than those.
    pub fn restore(&mut self, saved: &[u8], until: i64) {
        let mut saved = Fields(saved);
        for moving in self.unbounded() {
            moving.total.restore(&mut saved);
            moving.restored_until = until;
        }
    }

    fn unbounded(&mut self) -> impl Iterator<Item = &mut Moving<Q>> {
        self.features.iter_mut().filter(|moving| !moving.feature.window.is_bounded())
    }
}
