//! Sorts numbers that are spread evenly, as hashes are.

/// The counts of a pass stay in the first cache.
const DIGIT_BITS: u32 = 11;
const DIGITS: usize = 1 << DIGIT_BITS;
/// For fewer numbers, going through the counts takes longer than comparing.
const LEAST: usize = 2 * DIGITS;

/// Two radix passes order them by the 22 leading bits in which they differ, and comparisons settle the few ties.
pub fn sort_spread(numbers: &mut [u64]) {
    let bounds = crate::packing::bounds(numbers).filter(|_| numbers.len() >= LEAST);
    let Some((low, high)) = bounds else { return numbers.sort_unstable() };
    let shift = (u64::BITS - (high - low).leading_zeros()).saturating_sub(2 * DIGIT_BITS);
    let leading = move |number: u64| ((number - low) >> shift) as usize;
    let mut other = vec![0; numbers.len()];
    by_digit(numbers, &mut other, leading);
    by_digit(&other, numbers, |number| leading(number) >> DIGIT_BITS);
    for tied in numbers.chunk_by_mut(|&a, &b| leading(a) == leading(b)).filter(|tied| tied.len() > 1) {
        tied.sort_unstable();
    }
}

/// Only the low bits of `digit` count. Numbers with the same keep their order.
fn by_digit(from: &[u64], to: &mut [u64], digit: impl Fn(u64) -> usize) {
    let mut next = [0; DIGITS];
    for &number in from {
        next[digit(number) % DIGITS] += 1;
    }
    let mut start = 0;
    for count in &mut next {
        start += std::mem::replace(count, start);
    }
    for &number in from {
        let place = &mut next[digit(number) % DIGITS];
        to[*place] = number;
        *place += 1;
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    #[test]
    fn any_spread_is_sorted_as_by_comparing() {
        for (count, shift, base) in [(10, 0, 0), (9000, 0, 0), (9000, 3, 1 << 63), (9000, 54, 5), (9000, 63, 0)] {
            let number = |index: u64| base + (xxh3_64(&index.to_le_bytes()) >> shift);
            let mut numbers: Vec<u64> = (0..count).map(number).collect();
            let mut expected = numbers.clone();
            expected.sort_unstable();
            sort_spread(&mut numbers);
            assert_eq!(numbers, expected);
        }
    }
}
