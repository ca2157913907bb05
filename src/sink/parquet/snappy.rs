//! Snappy for pages of numbers. Most of them are bit-packed indices or ids, in which the usual search for repeats takes
//! much time and finds little. What is written here is plain Snappy, which every reader takes.

use std::hint::select_unpredictable;

use snap::raw::Encoder;

/// The start of each stretch decides whether it is compressed.
const STRETCH: usize = 128 << 10;
const SAMPLE: usize = 2 << 10;
/// It starts bytes that stand for themselves. Three more bytes give their number, less one.
const LITERAL: u8 = 62 << 2;
const WORD: usize = 4;

/// `ids` is how many 32-bit integers the page ends with, if they are stored plainly.
pub(super) fn compress(page: &[u8], ids: usize) -> Result<Vec<u8>, snap::Error> {
    let mut encoder = Encoder::new();
    if page.len() <= SAMPLE || u32::try_from(page.len()).is_err() {
        return encoder.compress_vec(page);
    }
    let mut compressed = Vec::with_capacity(page.len() + page.len() / 32 + 64);
    let mut length = page.len();
    while length >= 0x80 {
        compressed.push(length as u8 | 0x80);
        length >>= 7;
    }
    compressed.push(length as u8);
    let (others, words) = page.split_at(page.len() - WORD * ids);
    for stretch in others.chunks(STRETCH) {
        let sample = &stretch[..stretch.len().min(SAMPLE)];
        if encoder.compress_vec(sample)?.len() < sample.len() - sample.len() / 8 {
            // Each result starts with its own length, whose last byte is the first below 0x80.
            let own = encoder.compress_vec(stretch)?;
            compressed.extend_from_slice(&own[own.iter().take_while(|&&byte| byte >= 0x80).count() + 1..]);
        } else {
            compressed.push(LITERAL);
            compressed.extend_from_slice(&(stretch.len() as u32 - 1).to_le_bytes()[..3]);
            compressed.extend_from_slice(stretch);
        }
    }
    push_words(words.as_chunks().0, &mut compressed);
    Ok(compressed)
}

/// Writes a word that has occurred lately as a copy of two or three bytes. Whether it has is a coin toss, so no branch
/// depends on that.
fn push_words(words: &[[u8; WORD]], compressed: &mut Vec<u8>) {
    const TABLE_BITS: u32 = 12;
    /// The farthest that the two kinds of copy reach back, in bytes.
    const NEAR: usize = (1 << 11) - 1;
    const FAR: usize = (1 << 16) - 1;
    /// The first bytes of a copy of one word. The near kind also has the high bits of its distance there.
    const NEAR_COPY: u32 = 1;
    const FAR_COPY: u32 = 2 | (WORD as u32 - 1) << 2;
    /// A longer literal would need a second byte for its length.
    const LONGEST_LITERAL: usize = 60;

    let mut at = compressed.len();
    // Copies and literals in turn take no more than the words do.
    compressed.resize(at + WORD * words.len() + words.len() / 8 + 16, 0);
    let output = &mut compressed[..];
    // For each hash, the last word that had it, and where that ends.
    let mut latest = [(0u32, 0u32); 1 << TABLE_BITS];
    let mut tag_at = at;
    let mut literal_bytes = 0;
    for (end, &word) in (WORD as u32..).step_by(WORD).zip(words) {
        let word = u32::from_le_bytes(word);
        let slot = &mut latest[(word.wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS)) as usize];
        let (earlier, earlier_end) = std::mem::replace(slot, (word, end));
        let distance = end - earlier_end;
        let is_copy = (earlier == word) & (earlier_end > 0) & (distance as usize <= FAR);
        let is_near = distance as usize <= NEAR;
        let near = NEAR_COPY | (distance >> 8) << 5 | (distance & 0xff) << 8;
        let copy = select_unpredictable(is_near, near, FAR_COPY | distance << 8);

        let goes_on = !is_copy & (literal_bytes > 0) & (literal_bytes < LONGEST_LITERAL);
        literal_bytes = select_unpredictable(goes_on, literal_bytes, 0) + WORD;
        tag_at = select_unpredictable(goes_on, tag_at, at);
        // A copy writes over this tag.
        output[tag_at] = ((literal_bytes - 1) << 2) as u8;
        at += usize::from(!is_copy & !goes_on);
        output[at..at + WORD].copy_from_slice(&select_unpredictable(is_copy, copy, word).to_le_bytes());
        at += select_unpredictable(is_copy, 3 - usize::from(is_near), WORD);
        literal_bytes = select_unpredictable(is_copy, 0, literal_bytes);
    }
    compressed.truncate(at);
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    fn noise(at: u64) -> u64 {
        xxh3_64(&at.to_le_bytes())
    }

    #[test]
    fn a_page_comes_back_and_loses_its_repeats() {
        for length in [0, 1, STRETCH, STRETCH + 1, 5 * STRETCH + 70_000] {
            let mut page = vec![0xff; 3 * STRETCH];
            page.extend((0..length as u64).map(|at| noise(at) as u8));
            let compressed = compress(&page, 0).unwrap();
            assert!(compressed.len() < length + STRETCH / 4);
            assert!(snap::raw::Decoder::new().decompress_vec(&compressed).unwrap() == page);
        }
    }

    #[test]
    fn ids_come_back_however_they_repeat() {
        type Shape = (fn(u64) -> u64, usize);
        // With the most that each may take, in hundredths of the page.
        let shapes: [Shape; 7] = [
            (|_| 0, 51),
            (noise, 102),
            (|row| noise(row) >> (noise(row + 1) % 32 + 32), 95),
            (|row| if row % 2 == 0 { noise(row) } else { 7 }, 88),
            (|row| row % 511, 55),
            (|row| row % 512, 78),
            (|row| row % 16_384, 102),
        ];
        for (shape, most) in shapes {
            let mut page = vec![1, 2, 3];
            page.extend((0..40_000).flat_map(|row| (shape(row) as u32).to_le_bytes()));
            let compressed = compress(&page, 40_000).unwrap();
            assert!(snap::raw::Decoder::new().decompress_vec(&compressed).unwrap() == page);
            assert!(100 * compressed.len() <= most * page.len(), "{} for {most}", compressed.len());
        }
    }
}
