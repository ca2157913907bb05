//! Natural order: `day_2` before `day_10`.

use std::cmp::Ordering;

/// Compares paths folder by folder, and runs of digits by their value. Only equal texts are equal.
pub(crate) fn natural_order(a: &str, b: &str) -> Ordering {
    tokens(a).cmp(tokens(b)).then_with(|| a.cmp(b))
}

/// Each number or other byte, as where it sorts among bytes, then its length and digits.
fn tokens(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
    text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| match run[0] {
        b'0'..=b'9' => {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (b'0', digits.len(), digits)
        }
        b'/' => (0, 0, &[][..]),
        byte => (byte, 0, &[][..]),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_value() {
        let sorted = ["a/z", "a-1/b", "day_02", "day_2", "day_2.parquet", "day_10", "day_99999999999999999999999", "e"];
        assert!(sorted.is_sorted_by(|a, b| natural_order(a, b).is_lt()));
    }
}
