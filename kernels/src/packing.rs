//! Dictionaries and bit-packing, for writing columns of numbers.

use multiversion::multiversion;

/// The least and the greatest value.
#[multiversion(targets = "simd")]
pub fn bounds<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
    let mut low = *values.first()?;
    let mut high = *values.first()?;
    for &value in values {
        low = if value < low { value } else { low };
        high = if value > high { value } else { high };
    }
    Some((low, high))
}

/// The distinct values in order of first appearance, and each row's index among them; or `None` if there are more than
/// `limit`, which is below 65,536.
pub fn dictionary<T: Copy + Default + Eq + Into<u64>>(values: &[T], limit: usize) -> Option<(Vec<T>, Vec<u16>)> {
    /// Nearly every value is found at once among so many recent ones, which fit the second cache.
    const MOST_RECENT: usize = 1 << 14;
    let Some(&first) = values.first() else { return Some(Default::default()) };
    let mut table = Entries::starting_with(first, limit.min(usize::from(u16::MAX)).min(values.len()))?;
    let size = values.len().next_power_of_two().min(MOST_RECENT);
    let mut recent = vec![(first, 0u16); size];
    let mut indices = vec![0; values.len()];
    for (&value, index) in values.iter().zip(&mut indices) {
        let slot = &mut recent[spread(value) & (size - 1)];
        if slot.0 != value {
            *slot = (value, table.index_of(value)?);
        }
        *index = slot.1;
    }
    Some((table.distinct, indices))
}

/// A hash whose low 18 bits are all well mixed.
#[inline(always)]
fn spread<T: Into<u64>>(value: T) -> usize {
    let word: u64 = value.into();
    ((word ^ word >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 46) as usize
}

/// The values of a dictionary, in a table with open addressing.
struct Entries<T> {
    distinct: Vec<T>,
    /// An index plus one, or 0 in an empty bucket.
    buckets: Vec<u16>,
    limit: usize,
}

impl<T: Copy + Eq + Into<u64>> Entries<T> {
    fn starting_with(first: T, limit: usize) -> Option<Self> {
        let mut entries = Self { distinct: Vec::new(), buckets: vec![0; (2 * limit + 1).next_power_of_two()], limit };
        entries.index_of(first).map(|_| entries)
    }

    /// `None` if the value is new and there is no room for it.
    #[inline(never)]
    fn index_of(&mut self, value: T) -> Option<u16> {
        let mut at = spread(value);
        loop {
            at &= self.buckets.len() - 1;
            match self.buckets[at] {
                0 if self.distinct.len() == self.limit => return None,
                0 => {
                    self.distinct.push(value);
                    self.buckets[at] = self.distinct.len() as u16;
                }
                entry if self.distinct[usize::from(entry - 1)] == value => return Some(entry - 1),
                _ => at += 1,
            }
        }
    }
}

/// As [`dictionary`], but ascending and with no hashing, for values that lie from `low` to `high`. It takes time and
/// memory for that whole range.
pub fn dictionary_in_range<T: Copy + Into<u64>>(
    values: &[T],
    low: T,
    high: T,
    limit: usize,
) -> Option<(Vec<u64>, Vec<u16>)> {
    let place = |value: T| (value.into() - low.into()) as usize;
    let mut table = vec![0u16; place(high) + 1];
    values.iter().for_each(|&value| table[place(value)] = 1);
    let count: usize = table.iter().map(|&is_used| usize::from(is_used)).sum();
    if count > limit.min(usize::from(u16::MAX)) {
        return None;
    }
    let mut distinct = vec![0; count + 1];
    let mut next = 0;
    for (offset, entry) in (0..).zip(&mut table) {
        distinct[usize::from(next)] = low.into() + offset;
        next += std::mem::replace(entry, next);
    }
    distinct.pop();
    Some((distinct, values.iter().map(|&value| table[place(value)]).collect()))
}

/// The same with wider indices, for up to 2²⁴ distinct values.
#[doc(hidden)]
pub fn wide_dictionary_in_range<T: Copy + Default + Into<u64>>(
    values: &[T],
    low: T,
    high: T,
    limit: usize,
) -> Option<(Vec<T>, Vec<u32>)> {
    let place = |value: T| (value.into() - low.into()) as usize;
    // A bit for each value, and a count for each word of them, stay in the cache where an index for each would not.
    let mut is_used = vec![0u64; place(high) / 64 + 1];
    values.iter().for_each(|&value| is_used[place(value) / 64] |= 1 << (place(value) % 64));
    let mut count = 0;
    let mut words = Vec::with_capacity(is_used.len());
    for bits in is_used {
        words.push((bits, count as u32));
        count += bits.count_ones() as usize;
    }
    if count > limit.min(1 << 24) {
        return None;
    }
    let indices = ranks(values, low.into(), &words);
    let mut distinct = vec![T::default(); count];
    indices.iter().zip(values).for_each(|(&index, &value)| distinct[index as usize] = value);
    Some((distinct, indices))
}

/// For each value, how many bits are set before its own. Each word has the count of those in the words before it.
#[multiversion(targets = "simd")]
fn ranks<T: Copy + Into<u64>>(values: &[T], low: u64, words: &[(u64, u32)]) -> Vec<u32> {
    let mut ranks = vec![0; values.len()];
    for (rank, &value) in ranks.iter_mut().zip(values) {
        let place = value.into() - low;
        let (bits, before) = words[(place / 64) as usize];
        *rank = before + (bits & ((1 << (place % 64)) - 1)).count_ones();
    }
    ranks
}

/// Appends the low `width` bits of each value, least significant first, padded with zeros to a multiple of 8 values.
/// `width` is at most 16, and every value fits it.
pub fn pack_bits(values: &[u16], width: u32, packed: &mut Vec<u8>) {
    let start = packed.len();
    let step = width as usize;
    let end = start + values.len().div_ceil(8) * step;
    packed.resize(end + 16, 0);
    let (groups, rest) = values.as_chunks::<8>();
    let last = (!rest.is_empty()).then(|| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)));
    let mut put = |at: usize, group: &[u16; 8]| {
        // Closes the gaps between neighbours, then between pairs, then between fours.
        let [low, high] = bytemuck::cast::<_, [u64; 2]>(group.map(u16::to_le)).map(|four| {
            const EVEN: u64 = 0x0000_ffff_0000_ffff;
            let four = u64::from_le(four);
            let pairs = four & EVEN | (four & !EVEN) >> (16 - width);
            pairs & 0xffff_ffff | pairs >> 32 << (2 * width)
        });
        packed[at..at + 16].copy_from_slice(&(u128::from(low) | u128::from(high) << (4 * width)).to_le_bytes());
    };
    groups.iter().enumerate().for_each(|(index, group)| put(start + index * step, group));
    last.iter().for_each(|group| put(end - step, group));
    packed.truncate(end);
}

/// As [`pack_bits`], for each value less `low`, and a `width` of up to 28.
#[doc(hidden)]
pub fn pack_wide_bits<T: Copy + Into<u64>>(values: &[T], low: u64, width: u32, packed: &mut Vec<u8>) {
    let step = width as usize;
    let mut at = packed.len();
    let end = at + values.len().div_ceil(8) * step;
    packed.resize(end + 8, 0);
    let mut word = 0;
    let mut bits = 0;
    for pair in values.chunks(2) {
        let second = pair.get(1).map_or(0, |&value| value.into() - low);
        word |= ((pair[0].into() - low) | second << width) << bits;
        packed[at..at + 8].copy_from_slice(&word.to_le_bytes());
        let whole_bytes = (bits + 2 * width) / 8;
        at += whole_bytes as usize;
        word >>= 8 * whole_bytes;
        bits = (bits + 2 * width) % 8;
    }
    packed.truncate(end);
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn bits_match_packing_one_at_a_time(values in vec(any::<u16>(), 0..40), width in 1..=16u32) {
            let values: Vec<u16> = values.iter().map(|value| value >> (16 - width)).collect();
            let mut twin = vec![0u8; values.len().div_ceil(8) * width as usize];
            for bit in 0..values.len() * width as usize {
                twin[bit / 8] |= (values[bit / width as usize] >> (bit % width as usize) & 1) as u8 * (1 << (bit % 8));
            }
            let mut packed = vec![7];
            pack_bits(&values, width, &mut packed);
            prop_assert_eq!(packed, [vec![7], twin].concat());
        }

        #[test]
        fn wide_bits_match_packing_one_at_a_time(values in vec(any::<u32>(), 0..40), width in 1..=28u32) {
            let values: Vec<u32> = values.iter().map(|value| (value >> (32 - width)) + 5).collect();
            let mut twin = vec![0u8; values.len().div_ceil(8) * width as usize];
            for bit in 0..values.len() * width as usize {
                twin[bit / 8] |= ((values[bit / width as usize] - 5) >> (bit % width as usize) & 1) as u8 * (1 << (bit % 8));
            }
            let mut packed = vec![7];
            pack_wide_bits(&values, 5, width, &mut packed);
            prop_assert_eq!(packed, [vec![7], twin].concat());
        }

        #[test]
        fn a_range_gives_the_values_back(offsets in vec(0..200u64, 1..60), top in any::<bool>(), limit in 0..50usize) {
            let values: Vec<u64> = offsets.iter().map(|&offset| if top { u64::MAX - offset } else { offset }).collect();
            let twin: Vec<u64> = values.iter().copied().collect::<std::collections::BTreeSet<_>>().into_iter().collect();
            let indices = values.iter().map(|value| twin.binary_search(value).unwrap() as u16).collect();
            let found = dictionary_in_range(&values, twin[0], twin[twin.len() - 1], limit);
            let wide = wide_dictionary_in_range(&values, twin[0], twin[twin.len() - 1], limit);
            prop_assert_eq!(&wide, &found.clone().map(|(all, own)| (all, own.into_iter().map(u32::from).collect())));
            prop_assert_eq!(found, (twin.len() <= limit).then_some((twin, indices)));
        }

        #[test]
        fn a_dictionary_gives_the_values_back(values in vec(prop_oneof![0..9u64, any::<u64>()], 0..60), limit in 0..40usize) {
            let count = values.iter().collect::<std::collections::BTreeSet<_>>().len();
            let decoded = dictionary(&values, limit).map(|(distinct, indices)| {
                (distinct.len(), indices.iter().map(|&index| distinct[usize::from(index)]).collect::<Vec<_>>())
            });
            prop_assert_eq!(decoded, (count <= limit).then_some((count, values)));
        }
    }

    #[test]
    fn the_largest_dictionary_fits_its_indices() {
        let values: Vec<u32> = (0..65_536).collect();
        assert_eq!(dictionary(&values[1..], 65_535).unwrap().1.last(), Some(&65_534));
        assert!(dictionary(&values, usize::MAX).is_none());
    }
}
