//! Rows as small numbers that index a table.

use std::ops::Range;

use crate::cuda::{maps, on_gpu};
use crate::packing::bounds;

/// Up to this many codes, several counts for each still fit the first cache.
const CACHED_LANES: usize = 2048;

/// One index a row, in the narrowest type that holds them all: codes are what waits in memory while ids are ranked.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Codes(Width);

/// Codes, by the bytes that each takes.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Width {
    One(#[serde(with = "crate::as_bytes")] Vec<u8>),
    Two(#[serde(with = "crate::as_bytes")] Vec<u16>),
    Four(#[serde(with = "crate::as_bytes")] Vec<u32>),
}

macro_rules! with_codes {
    ($width:expr, $codes:ident => $body:expr) => {
        match $width {
            Width::One($codes) => $body,
            Width::Two($codes) => $body,
            Width::Four($codes) => $body,
        }
    };
}

/// The same, for a body that makes codes of the same width.
macro_rules! map_codes {
    ($width:expr, $codes:ident => $body:expr) => {
        Codes(match $width {
            Width::One($codes) => Width::One($body),
            Width::Two($codes) => Width::Two($body),
            Width::Four($codes) => Width::Four($body),
        })
    };
}

#[doc(hidden)]
impl From<Width> for Codes {
    fn from(width: Width) -> Self {
        Self(width)
    }
}

#[doc(hidden)]
impl From<Codes> for Width {
    fn from(codes: Codes) -> Self {
        codes.0
    }
}

/// What the crates `shardmill-operators` and `shardmill` do with codes.
#[doc(hidden)]
#[allow(clippy::unnecessary_cast, clippy::useless_conversion, reason = "one body serves every width")]
impl Codes {
    /// Empty, with room for so many rows whose codes are below `bound`.
    pub fn with_capacity(rows: usize, bound: usize) -> Self {
        let mut codes = Self::new(&[], bound);
        with_codes!(&mut codes.0, codes => codes.reserve_exact(rows));
        codes
    }

    /// Appends codes that fit its width.
    pub fn extend(&mut self, more: &[u32]) {
        match &mut self.0 {
            Width::One(codes) => codes.extend(more.iter().map(|&code| code as u8)),
            Width::Two(codes) => codes.extend(more.iter().map(|&code| code as u16)),
            Width::Four(codes) => codes.extend_from_slice(more),
        }
    }

    /// Lets it take any code from now on, with room for so many rows.
    pub fn widen(&mut self, rows: usize) {
        if !self.is_wide() {
            let mut wide = Vec::with_capacity(rows);
            with_codes!(&self.0, codes => wide.extend(codes.iter().map(|&code| u32::from(code))));
            self.0 = Width::Four(wide);
        }
    }

    /// Whether each takes four bytes.
    pub fn is_wide(&self) -> bool {
        matches!(self.0, Width::Four(_))
    }

    /// Those of the given rows.
    pub fn take(&self, rows: &[u32]) -> Self {
        map_codes!(&self.0, codes => rows.iter().map(|&row| codes[row as usize]).collect())
    }

    /// `table[code]` for each row. All of those are below `bound`.
    pub fn replaced(&self, table: &[u32], bound: usize) -> Self {
        let table = Self::new(table, bound);
        map_codes!(&table.0, table => with_codes!(&self.0, codes => codes.iter().map(|&code| table[code as usize]).collect()))
    }

    /// Those of all rows but the given ones, which ascend.
    pub fn without(&self, rows: &[u32]) -> Self {
        map_codes!(&self.0, codes => {
            let mut kept = Vec::with_capacity(codes.len() - rows.len());
            let mut start = 0;
            for &row in rows {
                kept.extend_from_slice(&codes[start..row as usize]);
                start = row as usize + 1;
            }
            kept.extend_from_slice(&codes[start..]);
            kept
        })
    }

    /// Those of some neighbouring rows.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        map_codes!(&self.0, codes => codes[rows].to_vec())
    }

    /// Each row at its position. The positions are those of all rows, in some order.
    pub fn scattered(&self, positions: &[u32]) -> Self {
        map_codes!(&self.0, codes => scattered(codes, positions, |code| code))
    }

    /// Likewise `table[code]` for each row, as narrow as the table allows. None of its numbers is negative.
    pub fn look_up_scattered(&self, table: &[i32], positions: &[u32]) -> Self {
        let bound = bounds(table).map_or(0, |(_, last)| last as usize + 1);
        if let Some(ids) = on_gpu(|session| maps::gather(session, self.below(table.len()).raw(), table)) {
            return Self::new(bytemuck::cast_slice(&ids), bound).scattered(positions);
        }
        let table = Self::new(bytemuck::cast_slice(table), bound);
        map_codes!(&table.0, table => with_codes!(&self.0, codes => scattered(codes, positions, |code| table[code as usize])))
    }
}

fn scattered<T: Copy, U: Copy + Default>(values: &[T], positions: &[u32], map: impl Fn(T) -> U) -> Vec<U> {
    let mut target = vec![U::default(); values.len()];
    scatter_with(values, positions, &mut target, map);
    target
}

/// Neighbours are counted apart. Otherwise each row of a common code would wait for the sum of the row before.
fn count_in_lanes<T: Copy + Into<u32>>(codes: &[T], bound: usize) -> Vec<u32> {
    const LANES: usize = 4;
    let mut counts = vec![[0u32; LANES]; bound];
    let (groups, rest) = codes.as_chunks::<LANES>();
    for group in groups {
        for (lane, &code) in group.iter().enumerate() {
            counts[code.into() as usize][lane] += 1;
        }
    }
    rest.iter().for_each(|&code| counts[code.into() as usize][0] += 1);
    counts.iter().map(|lanes| lanes.iter().sum()).collect()
}

#[allow(clippy::unnecessary_cast, reason = "one body serves every width")]
impl Codes {
    /// Narrows `codes`, each of which is below `bound`.
    pub fn new(codes: &[u32], bound: usize) -> Self {
        Self(match bound {
            0..=0x100 => Width::One(codes.iter().map(|&code| code as u8).collect()),
            0x101..=0x1_0000 => Width::Two(codes.iter().map(|&code| code as u16).collect()),
            _ => Width::Four(codes.to_vec()),
        })
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        with_codes!(&self.0, codes => codes.len())
    }

    /// What they take in memory.
    pub fn bytes(&self) -> usize {
        with_codes!(&self.0, codes => size_of_val(&codes[..]))
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Gives `code` to the rows whose bit in `valid` is clear, 64 rows a word.
    pub fn replace_invalid(&mut self, valid: impl Iterator<Item = u64>, code: u32) {
        with_codes!(&mut self.0, codes => crate::numeric::fill_invalid(codes, valid, code as _));
    }

    /// How often each code below `bound` occurs.
    pub fn count(&self, bound: usize) -> Vec<u32> {
        on_gpu(|session| maps::count(session, self.below(bound).raw(), bound)).unwrap_or_else(|| {
            if bound <= CACHED_LANES && 8 * bound <= self.len() {
                return with_codes!(&self.0, codes => count_in_lanes(codes, bound));
            }
            let mut counts = vec![0u32; bound];
            with_codes!(&self.0, codes => codes.iter().for_each(|&code| counts[code as usize] += 1));
            counts
        })
    }

    /// `table[code]` for every row.
    pub fn gather(&self, table: &[i32]) -> Vec<i32> {
        on_gpu(|session| maps::gather(session, self.below(table.len()).raw(), table))
            .unwrap_or_else(|| with_codes!(&self.0, codes => codes.iter().map(|&code| table[code as usize]).collect()))
    }

    /// `table[code]` for each of several choices of rows.
    pub fn gather_parts(&self, table: &[i32], parts: &[&[u32]]) -> Vec<Vec<i32>> {
        let gathered = on_gpu(|session| {
            assert!(
                parts.iter().filter_map(|rows| bounds(rows)).all(|(_, last)| (last as usize) < self.len()),
                "no such row"
            );
            maps::gather_parts(session, self.below(table.len()).raw(), table, parts)
        });
        let part = |rows: &&[u32]| with_codes!(&self.0, codes => rows.iter().map(|&row| table[codes[row as usize] as usize]).collect());
        gathered.unwrap_or_else(|| parts.iter().map(part).collect())
    }

    /// A GPU checks no index itself.
    fn below(&self, bound: usize) -> &Self {
        assert!(
            with_codes!(&self.0, codes => bounds(codes).is_none_or(|(_, last)| (last as usize) < bound)),
            "no such code"
        );
        self
    }

    fn raw(&self) -> maps::RawCodes<'_> {
        with_codes!(&self.0, codes => maps::RawCodes {
            bytes: bytemuck::cast_slice(codes),
            width: codes.first().map_or(1, size_of_val) as u64,
        })
    }
}

/// Writes each value to its position in `target`.
pub fn scatter<T: Copy>(values: &[T], positions: &[u32], target: &mut [T]) {
    scatter_with(values, positions, target, |value| value);
}

/// The same with what `map` makes of each value.
#[inline]
pub fn scatter_with<T: Copy, U>(values: &[T], positions: &[u32], target: &mut [U], map: impl Fn(T) -> U) {
    for (&value, &position) in values.iter().zip(positions) {
        target[position as usize] = map(value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_code_fits_at_every_width() {
        for bound in [2u32, 256, 257, 65_536, 65_537] {
            let table: Vec<i32> = (0..bound as i32).map(|code| code * 2).collect();
            let mut codes = Codes::new(&[bound - 1, 0, 0, bound - 1], table.len());
            codes.replace_invalid([0b1011].into_iter(), bound - 1);
            let last = 2 * (bound as i32 - 1);
            assert_eq!(codes.gather(&table), [last, 0, last, last]);
            assert_eq!(codes.gather_parts(&table, &[&[3], &[1]]), [[last], [0]]);
            let counts = codes.count(table.len());
            assert_eq!((counts[0], counts[table.len() - 1]), (1, 3));
        }
    }
}
