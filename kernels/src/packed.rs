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
        if width <= MOST_PACKED {
            pack_wide_bits(numbers, 0, width, &mut bytes);
        } else {
            width = u32::BITS;
            bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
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
    }
}
