//! Finding the bytes that end a field of text.

/// The places of a delimiter, `\n` and `\r`, found 64 bytes at a time.
#[derive(Clone, Debug)]
pub struct Marks {
    delimiter: u8,
    /// Where the 64 bytes start that `mask` describes.
    base: usize,
    mask: u64,
}

impl Marks {
    /// For one text. Its bytes may change only before the places that are still to be asked about.
    pub fn new(text: &[u8], delimiter: u8) -> Self {
        Self { delimiter, base: 0, mask: mask_at(text, 0, delimiter) }
    }

    /// The first mark at `from` or after it, or else the end of the text. `from` lies past the mark given last.
    #[inline(always)]
    pub fn next(&mut self, text: &[u8], from: usize) -> usize {
        // Marks are taken off the mask in turn. Shifting it by `from` would make each field wait for the one before.
        loop {
            while self.mask == 0 {
                self.base = from.max(self.base + 64);
                if self.base >= text.len() {
                    return text.len();
                }
                self.mask = mask_at(text, self.base, self.delimiter);
            }
            let mark = self.base + self.mask.trailing_zeros() as usize;
            self.mask &= self.mask - 1;
            if mark >= from {
                return mark;
            }
        }
    }

    /// Appends where the field at `from` starts and ends, and does the same for the later ones of its line. It stops
    /// before a field that starts with a quote, and once there are `limit`. Returns where the last one ends.
    #[doc(hidden)]
    pub fn plain_fields(&mut self, text: &[u8], mut from: usize, fields: &mut Vec<(u32, u32)>, limit: usize) -> usize {
        // Copies of its own stay in registers.
        let mut marks = self.clone();
        let mut found = std::mem::take(fields);
        let end = loop {
            let end = marks.next(text, from);
            found.push((from as u32, end as u32));
            match text[end..] {
                [mark, next, ..] if mark == marks.delimiter && next != b'"' && found.len() < limit => from = end + 1,
                _ => break end,
            }
        };
        *self = marks;
        *fields = found;
        end
    }
}

#[inline(always)]
fn mask_at(text: &[u8], base: usize, delimiter: u8) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if let Some(window) = text[base..].first_chunk::<64>() {
        use std::arch::x86_64::{__m128i, _mm_cmpeq_epi8, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8};
        // SAFETY: SSE2 is part of x86-64, and these functions touch no memory.
        let mask = |bytes: __m128i| unsafe {
            let equal = |byte: u8| _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8));
            _mm_movemask_epi8(_mm_or_si128(equal(delimiter), _mm_or_si128(equal(b'\n'), equal(b'\r')))) as u16
        };
        return bytemuck::cast(bytemuck::cast::<_, [__m128i; 4]>(*window).map(mask));
    }
    let is_mark = |byte: u8| (byte == delimiter) | (byte == b'\n') | (byte == b'\r');
    text[base..].iter().take(64).enumerate().fold(0, |mask, (at, &byte)| mask | u64::from(is_mark(byte)) << at)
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
        fn marks_match_a_search(text in vec(prop_oneof![30 => Just(b'a'), 1 => Just(b';'), 1 => Just(b'\n'), 1 => Just(b'\r')], 0..400), step in 1..90usize) {
            let mut marks = Marks::new(&text, b';');
            for from in (0..=text.len()).step_by(step) {
                let twin = text[from..].iter().position(|&byte| byte != b'a').map_or(text.len(), |at| from + at);
                prop_assert_eq!(marks.clone().next(&text, from), twin);
                if twin < from + step {
                    marks.next(&text, from);
                }
            }
        }
    }
}
