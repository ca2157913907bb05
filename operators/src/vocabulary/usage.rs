//! How a vocabulary's ids are used.

use serde::{Deserialize, Serialize};

use super::table::{NO_ID, NULL_ID};

/// How one worker's share of a vocabulary is used. All but `size` add up over the workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// How many ids the whole vocabulary has given out.
    pub size: u32,
    /// Occurrences of null.
    pub nulls: i64,
    /// Occurrences of values with an id.
    pub kept: i64,
    /// Occurrences of values without one.
    pub cut: i64,
    /// Values that have an id and occur.
    pub kept_values: i64,
    /// Values that occur and have no id.
    pub cut_values: i64,
}

impl Usage {
    /// Adds another worker's share.
    pub fn merge(&mut self, other: &Self) {
        self.size = other.size;
        self.nulls += other.nulls;
        self.kept += other.kept;
        self.cut += other.cut;
        self.kept_values += other.kept_values;
        self.cut_values += other.cut_values;
    }

    #[inline]
    pub(super) fn add(&mut self, id: u32, count: i64, sign: i64) {
        let (occurrences, values) = match id {
            NO_ID => (&mut self.cut, &mut self.cut_values),
            NULL_ID => (&mut self.nulls, &mut 0),
            _ => (&mut self.kept, &mut self.kept_values),
        };
        *occurrences += sign * count;
        *values += sign * i64::from(count > 0);
    }
}
