//! Snappy for large pages, which are those of lists. Most of such a page is bit-packed ids, and a search for repeats in
//! them would take a seventh of a small commit's time and save nothing.

use snap::raw::Encoder;

/// No page of single numbers is as large.
const LARGE_PAGE: usize = 5 << 18;
/// The start of each stretch decides whether it is compressed.
const STRETCH: usize = 128 << 10;
const SAMPLE: usize = 4 << 10;
/// It starts bytes that stand for themselves. Three more bytes give their number, less one.
const LITERAL: u8 = 62 << 2;

pub(super) fn compress(page: &[u8]) -> Result<Vec<u8>, snap::Error> {
    let mut encoder = Encoder::new();
    if page.len() < LARGE_PAGE || u32::try_from(page.len()).is_err() {
        return encoder.compress_vec(page);
    }
    let mut compressed = Vec::with_capacity(page.len() + page.len() / SAMPLE);
    let mut length = page.len();
    while length >= 0x80 {
        compressed.push(length as u8 | 0x80);
        length >>= 7;
    }
    compressed.push(length as u8);
    for stretch in page.chunks(STRETCH) {
        let sample = &stretch[..stretch.len().min(SAMPLE)];
        if encoder.compress_vec(sample)?.len() < sample.len() - sample.len() / 32 {
            // Each result starts with its own length, whose last byte is the first below 0x80.
            let own = encoder.compress_vec(stretch)?;
            compressed.extend_from_slice(&own[own.iter().take_while(|&&byte| byte >= 0x80).count() + 1..]);
        } else {
            compressed.push(LITERAL);
            compressed.extend_from_slice(&(stretch.len() as u32 - 1).to_le_bytes()[..3]);
            compressed.extend_from_slice(stretch);
        }
    }
    Ok(compressed)
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;

    #[test]
    fn a_large_page_comes_back_and_loses_its_repeats() {
        for noise in [LARGE_PAGE, LARGE_PAGE + 1, LARGE_PAGE + 70_000] {
            let mut page = vec![0xff; 3 * STRETCH];
            page.extend((0..noise as u64).map(|at| xxh3_64(&at.to_le_bytes()) as u8));
            let compressed = compress(&page).unwrap();
            assert!(compressed.len() < noise + STRETCH / 4);
            assert!(snap::raw::Decoder::new().decompress_vec(&compressed).unwrap() == page);
        }
    }
}
