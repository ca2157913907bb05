//! Reads small numbers that are stored as Parquet's levels and indices are: in runs that either repeat one number or
//! hold groups of eight, bit-packed.

use multiversion::multiversion;

const GROUP: usize = 8;

/// A place in such runs. The caller keeps their bytes, and passes the same ones to every call.
#[derive(Clone, Debug, Default)]
pub struct RunReader {
    width: usize,
    /// Where the next group or the next run's header starts.
    at: usize,
    /// How many numbers the current run has left.
    left: usize,
    repeated: Option<u32>,
    /// A group that has been taken only in part, and how many of its numbers are left.
    group: [u32; GROUP],
    in_group: usize,
}

impl RunReader {
    /// For numbers of `width` bits. `None` past 32.
    pub fn new(width: u8) -> Option<Self> {
        (width <= 32).then(|| Self { width: width.into(), ..Self::default() })
    }

    /// Passes over the next `count` numbers if one run repeats `number` for all of them, and says whether it has.
    pub fn skip_repeats(&mut self, bytes: &[u8], number: u32, count: usize) -> Option<bool> {
        self.start_run(bytes)?;
        let is_repeated = self.repeated == Some(number) && self.left >= count;
        if is_repeated {
            self.left -= count;
        }
        Some(is_repeated)
    }

    /// Fills `numbers`. `None` if the runs end first.
    pub fn read(&mut self, bytes: &[u8], mut numbers: &mut [u32]) -> Option<()> {
        while !numbers.is_empty() {
            self.start_run(bytes)?;
            let wanted = self.left.min(numbers.len());
            let taken = match self.repeated {
                Some(number) => {
                    numbers[..wanted].fill(number);
                    wanted
                }
                None => self.unpack_some(bytes, &mut numbers[..wanted]),
            };
            self.left -= taken;
            numbers = &mut numbers[taken..];
        }
        Some(())
    }

    /// Takes whole groups if it can, and else a part of one. Returns how many numbers that was.
    fn unpack_some(&mut self, bytes: &[u8], numbers: &mut [u32]) -> usize {
        if self.in_group == 0 && numbers.len() >= GROUP {
            let groups = numbers.as_chunks_mut().0;
            unpack(&bytes[self.at..], self.width, groups);
            self.at += groups.len() * self.width;
            return groups.len() * GROUP;
        }
        if self.in_group == 0 {
            unpack(&bytes[self.at..], self.width, std::slice::from_mut(&mut self.group));
            self.at += self.width;
            self.in_group = GROUP;
        }
        let count = self.in_group.min(numbers.len());
        numbers[..count].copy_from_slice(&self.group[GROUP - self.in_group..][..count]);
        self.in_group -= count;
        count
    }

    /// Reads headers until the current run has a number left.
    fn start_run(&mut self, bytes: &[u8]) -> Option<()> {
        while self.left == 0 {
            let header = self.header(bytes)?;
            let length = usize::try_from(header >> 1).ok()?;
            if header & 1 == 1 {
                // Some writers do not pad their last group.
                let stored = ((bytes.len() - self.at) * 8).checked_div(self.width).unwrap_or(usize::MAX);
                let claimed = length.checked_mul(GROUP)?;
                self.left = claimed.min(stored);
                if claimed - self.left >= GROUP {
                    return None;
                }
                self.repeated = None;
            } else {
                let own = bytes.get(self.at..self.at + self.width.div_ceil(8))?;
                self.at += own.len();
                self.left = length;
                self.repeated = Some(own.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte)));
            }
        }
        Some(())
    }

    fn header(&mut self, bytes: &[u8]) -> Option<u64> {
        let mut header = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *bytes.get(self.at)?;
            self.at += 1;
            header |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(header);
            }
        }
        None
    }
}

/// Bits past the end of `packed` are 0.
pub(crate) fn unpack(packed: &[u8], width: usize, groups: &mut [[u32; GROUP]]) {
    macro_rules! by_width {
        ($($bits:literal)*) => {
            match width {
                $($bits => unpack_width::<$bits>(packed, groups),)*
                _ => groups.fill([0; GROUP]),
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
}

/// With the width known to the compiler, each number is one load, one shift and one mask.
fn unpack_width<const WIDTH: usize>(packed: &[u8], groups: &mut [[u32; GROUP]]) {
    /// The widest group, and room for a load of eight bytes at its last number.
    const WINDOW: usize = 40;
    for (index, group) in groups.iter_mut().enumerate() {
        let rest = packed.get(index * WIDTH..).unwrap_or_default();
        let mut padded;
        let window: &[u8; WINDOW] = match rest.first_chunk() {
            Some(window) => window,
            None => {
                padded = [0; WINDOW];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        for (place, number) in group.iter_mut().enumerate() {
            let bit = place * WIDTH;
            let word = u64::from_le(bytemuck::pod_read_unaligned(&window[bit / 8..bit / 8 + 8]));
            *number = (word >> (bit % 8) & ((1 << WIDTH) - 1)) as u32;
        }
    }
}

/// How many levels are 1. Each is 0 or 1.
#[multiversion(targets = "simd")]
pub fn count_set(levels: &[u32]) -> usize {
    levels.iter().fold(0u32, |count, level| count.wrapping_add(level & 1)) as usize
}

/// Adds 1 to each number, and says whether all were below `bound`.
#[multiversion(targets = "simd")]
pub fn increment_below(numbers: &mut [u32], bound: u32) -> bool {
    let mut greatest = 0;
    for number in numbers.iter_mut() {
        greatest = greatest.max(*number);
        *number = number.wrapping_add(1);
    }
    greatest < bound || numbers.is_empty()
}

/// Replaces each level of 1 by the next of `numbers`, and each other by 0. `numbers` has eight more than are needed.
pub fn fill_levels(levels: &mut [u32], numbers: &[u32]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        // SAFETY: the processor has the features that the function is compiled for.
        return unsafe { fill_levels_avx2(levels, numbers) };
    }
    fill_levels_plain(levels, numbers);
}

fn fill_levels_plain(levels: &mut [u32], numbers: &[u32]) {
    let mut next = 0;
    for level in levels {
        let is_set = *level & 1;
        *level = numbers[next] & is_set.wrapping_neg();
        next += is_set as usize;
    }
}

/// Eight levels at a time. Their bits choose the permutation that moves the next numbers to their places.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
fn fill_levels_avx2(levels: &mut [u32], numbers: &[u32]) {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    /// For each eight bits, how many are set below each of them.
    static SET_BELOW: [[u32; GROUP]; 256] = {
        let mut table = [[0; GROUP]; 256];
        let mut at = 0;
        while at < 256 * GROUP {
            table[at / GROUP][at % GROUP] = ((at / GROUP) & ((1 << (at % GROUP)) - 1)).count_ones();
            at += 1;
        }
        table
    };
    let (groups, rest) = levels.as_chunks_mut::<GROUP>();
    let mut next = 0;
    for group in groups {
        let is_set = _mm256_srai_epi32::<31>(_mm256_slli_epi32::<31>(cast(*group)));
        let bits = _mm256_movemask_ps(_mm256_castsi256_ps(is_set)) as u8;
        let window: [u32; GROUP] = *numbers[next..].first_chunk().expect("there are eight numbers to spare");
        let moved = _mm256_permutevar8x32_epi32(cast(window), cast(SET_BELOW[usize::from(bits)]));
        *group = cast(_mm256_and_si256(moved, is_set));
        next += bits.count_ones() as usize;
    }
    fill_levels_plain(rest, &numbers[next..]);
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// A bit at a time. Each run is packed, or repeats its first number.
    fn write(runs: &[(bool, Vec<u32>)], width: usize) -> (Vec<u8>, Vec<u32>) {
        let mut bytes = Vec::new();
        let mut all = Vec::new();
        for (is_packed, numbers) in runs {
            let mut numbers: Vec<u32> = numbers.iter().map(|&own| (u64::from(own) % (1 << width)) as u32).collect();
            if *is_packed {
                numbers.resize(numbers.len().next_multiple_of(8), 0);
                bytes.push((numbers.len() / 8 * 2 + 1) as u8);
                let bits: Vec<u32> = numbers.iter().flat_map(|own| (0..width).map(move |bit| own >> bit & 1)).collect();
                bytes.extend(bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |all, &bit| all << 1 | bit as u8)));
            } else {
                let first = numbers[0];
                numbers.fill(first);
                bytes.extend([(2 * numbers.len()) as u8 | 0x80, (2 * numbers.len() / 128) as u8]);
                bytes.extend(&first.to_le_bytes()[..width.div_ceil(8)]);
            }
            all.extend(numbers);
        }
        (bytes, all)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn runs_come_back_in_parts_of_any_length(
            runs in vec((any::<bool>(), vec(any::<u32>(), 1..100)), 1..6),
            width in 0..=32usize,
            part in 1..70usize,
        ) {
            let (bytes, expected) = write(&runs, width);
            let mut reader = RunReader::new(width as u8).unwrap();
            let mut found = vec![7; expected.len()];
            for numbers in found.chunks_mut(part) {
                reader.read(&bytes, numbers).unwrap();
            }
            prop_assert_eq!(found, expected);
            prop_assert_eq!(reader.read(&bytes, &mut [0]), None);
        }

        #[test]
        fn levels_take_their_numbers_in_order(levels in vec(0..2u32, 0..100)) {
            let numbers: Vec<u32> = (100..).take(count_set(&levels) + 8).collect();
            let mut next = numbers.iter();
            let expected: Vec<u32> = levels.iter().map(|&level| if level == 1 { *next.next().unwrap() } else { 0 }).collect();
            for fill in [fill_levels, fill_levels_plain] {
                let mut filled = levels.clone();
                fill(&mut filled, &numbers);
                prop_assert_eq!(&filled, &expected);
            }
        }

        #[test]
        fn any_bytes_end_without_a_panic(bytes in vec(any::<u8>(), 0..60), width in 0..=32u8, part in 1..20usize) {
            let mut reader = RunReader::new(width).unwrap();
            let mut numbers = vec![0; part];
            for _ in 0..200 {
                if reader.read(&bytes, &mut numbers).is_none() {
                    prop_assert_eq!(RunReader::new(width).unwrap().read(&bytes, &mut vec![0; 200 * part]), None);
                    break;
                }
            }
        }
    }

    #[test]
    fn a_last_group_that_is_cut_short_gives_only_what_it_holds() {
        let mut numbers = [0; 3];
        assert_eq!(RunReader::new(8).unwrap().read(&[3, 5, 6, 7], &mut numbers), Some(()));
        assert_eq!(numbers, [5, 6, 7]);
        assert_eq!(RunReader::new(8).unwrap().read(&[3, 5, 6], &mut numbers), None);
        assert_eq!(RunReader::new(8).unwrap().read(&[5, 5, 6, 7], &mut numbers), None);
    }

    #[test]
    fn an_index_at_the_bound_is_found() {
        let mut numbers = [0, 4, 2];
        assert_eq!((increment_below(&mut numbers, 5), numbers), (true, [1, 5, 3]));
        assert!(
            !increment_below(&mut numbers, 5) && !increment_below(&mut [u32::MAX], 5) && increment_below(&mut [], 0)
        );
    }
}
