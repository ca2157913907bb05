//! Small numbers in as few bits as the greatest of them needs, for as long as they only wait.

use crate::packing::{bounds, pack_wide_bits};
use crate::unpacking::unpack;

/// The widest that [`pack_wide_bits`] takes.
const MOST_PACKED: u32 = 28;

/// A list of numbers of up to 32 bits.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Packed {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    width: u32,
    len: usize,
}

impl Packed {
    /// Copies them.
    pub fn new(numbers: &[u32]) -> Self {
        let mut width = u32::BITS - bounds(numbers).map_or(0, |(_, last)| last).leading_zeros();
        let mut bytes = Vec::new();
        if width > MOST_PACKED {
            width = u32::BITS;
            bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        } else if width > 0 {
            pack_wide_bits(numbers, 0, width, &mut bytes);
        }
        Self { bytes, width, len: numbers.len() }
    }

    /// What they take in memory.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The numbers as they were.
    pub fn unpack(&self) -> Vec<u32> {
        let mut groups = vec![[0; 8]; self.len.div_ceil(8)];
        unpack(&self.bytes, self.width as usize, &mut groups);
        let mut numbers = groups.into_flattened();
        numbers.truncate(self.len);
        numbers
    }
}

/// The same for counts of 64 bits, whose high halves are nearly always 0 and then take no room.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct PackedCounts {
    low: Packed,
    high: Packed,
}

impl PackedCounts {
    /// Copies them.
    pub fn new(counts: impl Iterator<Item = i64> + Clone) -> Self {
        // The sign goes to the lowest bit, so that a small negative count stays small.
        let words = counts.map(|count| (count << 1 ^ count >> 63) as u64);
        let half = |shift: u32| Packed::new(&Vec::from_iter(words.clone().map(|word| (word >> shift) as u32)));
        Self { low: half(0), high: half(32) }
    }

    /// What they take in memory.
    pub fn bytes(&self) -> usize {
        self.low.bytes() + self.high.bytes()
    }

    /// The counts as they were.
    pub fn unpack(&self) -> impl Iterator<Item = i64> + use<> {
        let words = self.low.unpack().into_iter().zip(self.high.unpack());
        words
            .map(|(low, high)| u64::from(high) << 32 | u64::from(low))
            .map(|word| (word >> 1) as i64 ^ -(word as i64 & 1))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn numbers_come_back(numbers in vec(any::<u32>(), 0..100), shift in 0..=32u32) {
            let numbers: Vec<u32> = numbers.iter().map(|number| number.checked_shr(shift).unwrap_or(0)).collect();
            prop_assert_eq!(Packed::new(&numbers).unpack(), numbers);
        }

        #[test]
        fn counts_come_back(counts in vec(any::<i64>(), 0..100), shift in 0..64u32) {
            let counts = counts.iter().map(|count| count >> shift);
            prop_assert!(PackedCounts::new(counts.clone()).unpack().eq(counts));
        }
    }
}
