//! Values as bytes, in events and in answers. Stored state holds this form, so it never changes.
//!
//! A field is a number in base 128, which is 0 for null and otherwise one more than its length, and then its bytes. A
//! number's bytes are those of a word, lowest first, without the zeros at the end. A float's word is its bits with the
//! bytes reversed, since round floats have their zeros at the low end.

use super::spec::Kind;

/// What stands in an answer for a sum of integers that does not fit 64 bits.
pub const TOO_LARGE: &[u8] = &[0xff; 9];

/// Appends a number in base 128.
#[inline]
pub fn push_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Appends a field.
#[inline]
pub fn push_field(bytes: &mut Vec<u8>, value: Option<&[u8]>) {
    push_number(bytes, value.map_or(0, |value| value.len() as u64 + 1));
    bytes.extend_from_slice(value.unwrap_or_default());
}

/// Appends a field that holds a word.
#[inline]
pub fn push_word(bytes: &mut Vec<u8>, word: u64) {
    let zeros = word.leading_zeros() as usize / 8;
    bytes.push(9 - zeros as u8);
    // A copy of fixed size is one instruction.
    bytes.extend_from_slice(&word.to_le_bytes());
    bytes.truncate(bytes.len() - zeros);
}

/// The word of a float.
#[inline]
pub fn real_word(value: f64) -> u64 {
    value.to_bits().swap_bytes()
}

/// The float of a word.
#[inline]
pub fn real_of(word: u64) -> f64 {
    f64::from_bits(word.swap_bytes())
}

/// The word in a field's bytes.
#[inline]
pub fn word_of(value: &[u8]) -> u64 {
    value.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// Reads what has been appended. Past the end it gives 0 and null, so that bytes from a disk cannot make it panic.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// The next number in base 128.
    #[inline(always)]
    pub fn number(&mut self) -> u64 {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.0.split_off_first().copied().unwrap_or(0);
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        number
    }

    /// The next field.
    #[inline(always)]
    pub fn field(&mut self) -> Option<&'a [u8]> {
        let length = self.number().checked_sub(1)?;
        self.0.split_off(..length as usize)
    }

    /// The next field, which holds a word.
    #[inline(always)]
    pub fn word(&mut self) -> Option<u64> {
        // One wide load and a mask, where a loop over the bytes would be mispredicted.
        if let Some(&[head @ 1..=9, ref window @ ..]) = self.0.first_chunk::<9>() {
            self.0 = &self.0[usize::from(head)..];
            let mask = u64::MAX.checked_shr(8 * (9 - u32::from(head))).unwrap_or(0);
            return Some(u64::from_le_bytes(*window) & mask);
        }
        self.field().map(word_of)
    }

    /// The next eight bytes, as a time.
    #[inline(always)]
    pub fn time(&mut self) -> i64 {
        let (time, rest) = self.0.split_first_chunk().unwrap_or((&[0; 8], &[]));
        self.0 = rest;
        i64::from_le_bytes(*time)
    }
}

/// A field that has been read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(super) enum Value {
    #[default]
    Null,
    Word(u64),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Value {
    #[inline]
    pub fn of(field: Option<&[u8]>, kind: Kind) -> Self {
        match field {
            None => Self::Null,
            Some(bytes) if kind == Kind::Bytes => Self::Bytes(bytes.to_vec()),
            Some(bytes) => Self::Word(word_of(bytes)),
        }
    }

    #[inline]
    pub fn push_to(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Null => push_field(bytes, None),
            Self::Word(word) => push_word(bytes, *word),
            Self::Bytes(value) => push_field(bytes, Some(value)),
        }
    }
}
