//! One event as bytes, and the order of a key's events. Stored state holds this form, so it never changes.
//!
//! An event is its time in eight bytes, its source and its place there as numbers, and one field that holds the fields
//! of its columns. Rows that ask for features, or that have been given them, take the same form.

use std::cmp::Ordering;
use std::rc::Rc;

use shardmill_kernels::history::fields::{Fields, push_field, push_number};

#[derive(Clone, Copy)]
pub(super) struct Event<'a> {
    pub time: i64,
    pub source: u64,
    pub row: u64,
    pub columns: &'a [u8],
}

impl<'a> Event<'a> {
    #[inline(always)]
    pub fn read(bytes: &mut Fields<'a>) -> Self {
        Self {
            time: bytes.time(),
            source: bytes.number(),
            row: bytes.number(),
            columns: bytes.field().unwrap_or_default(),
        }
    }

    #[inline(always)]
    pub fn push_to(self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&self.time.to_le_bytes());
        push_number(bytes, self.source);
        push_number(bytes, self.row);
        push_field(bytes, Some(self.columns));
    }
}

/// Most keys are one number, which needs no call to compare bytes.
#[inline(always)]
pub(super) fn is_same_key(own: &[u8], other: &[u8]) -> bool {
    match (<[u8; 8]>::try_from(own), <[u8; 8]>::try_from(other)) {
        (Ok(own), Ok(other)) => own == other,
        _ => own == other,
    }
}

/// Gives each source its place in the input.
pub type Places = Rc<dyn Fn(u64) -> u64>;

/// Events go by their time, then by their first columns, and then by their place in the input.
#[derive(Clone)]
pub(super) struct EventOrder {
    pub columns: usize,
    pub places: Places,
}

impl EventOrder {
    /// For rows, whose order within one time does not matter.
    pub fn of_rows() -> Self {
        Self { columns: 0, places: Rc::new(|source| source) }
    }

    pub fn compare(&self, own: Event, other: Event) -> Ordering {
        let mut order = own.time.cmp(&other.time);
        let mut own_columns = Fields(own.columns);
        let mut other_columns = Fields(other.columns);
        for _ in 0..self.columns {
            let [own, other] = [own_columns.field(), other_columns.field()].map(|value| (value.is_none(), value));
            order = order.then(own.cmp(&other));
        }
        if order.is_eq() && own.source != other.source {
            order = (self.places)(own.source).cmp(&(self.places)(other.source));
        }
        order.then(own.row.cmp(&other.row))
    }
}

/// The times from `first` to `last`. By default there are none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Span {
    pub first: i64,
    pub last: i64,
}

impl Default for Span {
    fn default() -> Self {
        Self { first: i64::MAX, last: i64::MIN }
    }
}

impl Span {
    pub const ALL: Self = Self { first: i64::MIN, last: i64::MAX };

    pub fn at(time: i64) -> Self {
        Self { first: time, last: time }
    }

    pub fn is_empty(self) -> bool {
        self.first > self.last
    }

    /// The shortest that has both.
    pub fn join(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self { first: self.first.min(other.first), last: self.last.max(other.last) },
        }
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.first.max(other.first) <= self.last.min(other.last)
    }
}
