//! One feature's result over a window that events enter at one end and leave at the other.

use std::cmp::Ordering;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::fields::{Fields, TOO_LARGE, Value, push_field, push_number, push_word, real_of, real_word};
use super::spec::{Feature, Kind, Stat};
use super::sum::Sum;

/// An event, as far as one feature needs it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub(super) time: i64,
    pub(super) value: Value,
}

impl Item {
    /// What it takes in memory.
    #[inline]
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + if let Value::Bytes(bytes) = &self.value { bytes.len() } else { 0 }
    }
}

/// A queue with two ends. One key's window may outgrow memory, so the caller chooses where its middle is kept.
#[allow(missing_docs, reason = "the methods are those of `VecDeque`")]
pub trait Queue: Default {
    fn push_back(&mut self, item: Item);
    fn front(&mut self) -> Option<&Item>;
    fn back(&mut self) -> Option<&Item>;
    fn pop_front(&mut self) -> Option<Item>;
    fn pop_back(&mut self) -> Option<Item>;
    fn clear(&mut self);
}

impl Queue for VecDeque<Item> {
    fn push_back(&mut self, item: Item) {
        Self::push_back(self, item);
    }

    fn front(&mut self) -> Option<&Item> {
        Self::front(self)
    }

    fn back(&mut self) -> Option<&Item> {
        Self::back(self)
    }

    fn pop_front(&mut self) -> Option<Item> {
        Self::pop_front(self)
    }

    fn pop_back(&mut self) -> Option<Item> {
        Self::pop_back(self)
    }

    fn clear(&mut self) {
        Self::clear(self);
    }
}

/// Only the fields that its statistic needs are ever filled.
pub(super) struct Total<Q> {
    stat: Stat,
    kind: Kind,
    /// The most events that it holds.
    most: usize,
    /// Whether events ever leave. If so, `held` has them all.
    slides: bool,
    held: Q,
    held_count: usize,
    /// The values that are not null.
    count: u64,
    sum: Sum,
    /// The values that may yet be the least or the greatest, with the present one first.
    extremes: Q,
    distinct: HashMap<Value, u64>,
    latest: Value,
    /// From `list_start` on, the fields of all that it holds.
    list: Vec<u8>,
    list_start: usize,
}

impl<Q: Queue> Total<Q> {
    pub fn new(feature: &Feature, kind: Kind) -> Self {
        Self {
            stat: feature.stat,
            kind,
            most: feature.last.unwrap_or(usize::MAX),
            slides: feature.last.is_some() || feature.window.is_bounded() || feature.stat == Stat::List,
            held: Q::default(),
            held_count: 0,
            count: 0,
            sum: Sum::default(),
            extremes: Q::default(),
            distinct: HashMap::new(),
            latest: Value::Null,
            list: Vec::new(),
            list_start: 0,
        }
    }

    pub fn clear(&mut self) {
        self.held.clear();
        self.held_count = 0;
        self.count = 0;
        self.sum = Sum::default();
        self.extremes.clear();
        if !self.distinct.is_empty() {
            // Clearing takes as long as the table is large, so the room of one large key is not kept.
            self.distinct.clear();
            self.distinct.shrink_to(64);
        }
        self.list.clear();
        self.list_start = 0;
    }

    /// The value as this statistic takes it.
    #[inline]
    pub fn value_of(&self, field: Option<&[u8]>) -> Value {
        match (Value::of(field, self.kind), self.stat) {
            (value, Stat::List) => value,
            (Value::Word(word), _) if self.kind == Kind::Real && real_of(word).is_nan() => Value::Null,
            (Value::Word(word), Stat::Distinct) if self.kind == Kind::Real => {
                Value::Word(real_word(real_of(word) + 0.0))
            }
            (Value::Bytes(_), Stat::Count) => Value::Word(0),
            (value, _) => value,
        }
    }

    #[inline]
    pub fn enter(&mut self, item: Item) {
        match (&item.value, self.stat) {
            (value, Stat::List) => value.push_to(&mut self.list),
            (Value::Null, _) | (_, Stat::Count) => {}
            (value, Stat::Sum | Stat::Mean) => self.add(value, 1),
            (_, Stat::Min | Stat::Max) => self.enter_extreme(&item),
            (value, Stat::Distinct) => *self.distinct.entry(value.clone()).or_default() += 1,
            (value, Stat::Last) => self.latest.clone_from(value),
        }
        self.count += u64::from(item.value != Value::Null);
        if self.slides {
            self.held.push_back(item);
            self.held_count += 1;
            if self.held_count > self.most {
                self.drop_oldest();
            }
        }
    }

    fn enter_extreme(&mut self, item: &Item) {
        let beaten = if self.stat == Stat::Min { Ordering::Greater } else { Ordering::Less };
        let kind = self.kind;
        while self.extremes.back().is_some_and(|last| compare(&last.value, &item.value, kind) == beaten) {
            self.extremes.pop_back();
        }
        if self.slides || self.extremes.front().is_none() {
            self.extremes.push_back(item.clone());
        }
    }

    #[inline]
    fn add(&mut self, value: &Value, sign: i64) {
        match *value {
            Value::Word(word) if self.kind == Kind::Real => self.sum.add_real(real_of(word), sign),
            Value::Word(word) => self.sum.add_whole(word as i64, sign),
            _ => {}
        }
    }

    #[inline]
    pub fn drop_before(&mut self, time: i64) {
        while self.held.front().is_some_and(|oldest| oldest.time < time) {
            self.drop_oldest();
        }
    }

    #[inline]
    fn drop_oldest(&mut self) {
        let Some(Item { value, .. }) = self.held.pop_front() else { return };
        self.held_count -= 1;
        self.count -= u64::from(value != Value::Null);
        match (value, self.stat) {
            (_, Stat::List) => self.drop_from_list(),
            (Value::Null, _) | (_, Stat::Count | Stat::Last) => {}
            (value, Stat::Sum | Stat::Mean) => self.add(&value, -1),
            (value, Stat::Min | Stat::Max) => {
                if self.extremes.front().is_some_and(|first| first.value == value) {
                    self.extremes.pop_front();
                }
            }
            (value, Stat::Distinct) => match self.distinct.entry(value) {
                Entry::Occupied(entry) if *entry.get() == 1 => _ = entry.remove(),
                entry => _ = entry.and_modify(|count| *count -= 1),
            },
        }
    }

    #[inline]
    fn drop_from_list(&mut self) {
        let mut rest = Fields(&self.list[self.list_start..]);
        rest.field();
        self.list_start = self.list.len() - rest.0.len();
        // The rest is moved only once as much has been dropped, so each byte moves about once.
        if self.list_start > rest.0.len().max(4096) {
            self.list.drain(..self.list_start);
            self.list_start = 0;
        }
    }

    /// Appends its result: a field, or for a list, a number and so many fields.
    #[inline]
    pub fn answer(&mut self, bytes: &mut Vec<u8>) {
        let real = |value: Option<f64>| value.map_or(Value::Null, |value| Value::Word(real_word(value)));
        match self.stat {
            Stat::Count => push_word(bytes, self.count),
            Stat::Distinct => push_word(bytes, self.distinct.len() as u64),
            Stat::List => {
                push_number(bytes, self.held_count as u64);
                bytes.extend_from_slice(&self.list[self.list_start..]);
            }
            _ if self.count == 0 => push_field(bytes, None),
            Stat::Sum if self.kind == Kind::Real => real(self.sum.real()).push_to(bytes),
            Stat::Sum => match self.sum.whole() {
                Some(sum) => push_word(bytes, sum as u64),
                None => push_field(bytes, Some(TOO_LARGE)),
            },
            Stat::Mean => real(self.sum.real().map(|sum| sum / self.count as f64)).push_to(bytes),
            Stat::Min | Stat::Max => self.extremes.front().map_or(&Value::Null, |first| &first.value).push_to(bytes),
            Stat::Last => self.latest.push_to(bytes),
        }
    }

    /// For a window with no earliest time: appends all that [`restore`](Self::restore) needs. It is of no use afterwards.
    pub fn save(&mut self, bytes: &mut Vec<u8>) {
        match self.stat {
            Stat::List => self.answer(bytes),
            _ if self.slides => {
                push_number(bytes, self.held_count as u64);
                while let Some(item) = self.held.pop_front() {
                    item.value.push_to(bytes);
                }
            }
            Stat::Count | Stat::Sum | Stat::Mean => {
                push_number(bytes, self.count);
                self.sum.save(bytes);
            }
            Stat::Distinct => {
                push_number(bytes, self.distinct.len() as u64);
                self.distinct.keys().for_each(|value| value.push_to(bytes));
            }
            // The result itself stands for all of the events.
            Stat::Min | Stat::Max | Stat::Last => {
                push_number(bytes, 1);
                self.answer(bytes);
            }
        }
    }

    /// For one that is empty.
    pub fn restore(&mut self, saved: &mut Fields) {
        let count = saved.number();
        if !self.slides && matches!(self.stat, Stat::Count | Stat::Sum | Stat::Mean) {
            self.count = count;
            self.sum = Sum::restored(saved);
            return;
        }
        for _ in 0..count.min(saved.0.len() as u64) {
            self.enter(Item { time: i64::MIN, value: self.value_of(saved.field()) });
        }
    }
}

fn compare(own: &Value, other: &Value, kind: Kind) -> Ordering {
    match (own, other) {
        (&Value::Word(own), &Value::Word(other)) if kind == Kind::Real => real_of(own).total_cmp(&real_of(other)),
        (&Value::Word(own), &Value::Word(other)) => (own as i64).cmp(&(other as i64)),
        (Value::Bytes(own), Value::Bytes(other)) => own.cmp(other),
        _ => Ordering::Equal,
    }
}
