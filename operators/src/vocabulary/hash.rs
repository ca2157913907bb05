//! Reduces each batch to its distinct values.

use shardmill_kernels::{Codes, Interner, Keys, distinct};

use crate::keyed::Tag;
use crate::{Batches, CodedColumn, Epoch, Epochs};

/// A column of values on its way to become ids.
#[derive(Clone, Debug)]
pub struct KeyBatch {
    tag: Tag,
    vocabulary: u32,
    counted: bool,
    keys: Keys,
    codes: Option<Codes>,
    counts: Option<Vec<u32>>,
}

impl KeyBatch {
    /// One key a row, for the vocabulary at that index.
    pub fn new(tag: Tag, vocabulary: u32, keys: Keys) -> Self {
        Self { tag, vocabulary, counted: true, keys, codes: None, counts: None }
    }

    /// Makes the keys a dictionary, and `codes` the rows. Such a batch needs no hashing.
    pub fn with_codes(self, codes: Option<Codes>) -> Self {
        Self { codes, counts: None, ..self }
    }

    /// The same, where the keys are those of a coded column's values.
    #[doc(hidden)]
    pub fn with_codes_of(self, column: CodedColumn) -> Self {
        let (codes, counts) = column.into_parts();
        Self { codes: Some(codes), counts: Some(counts), ..self }
    }

    /// Whether the values add to the vocabulary's counts (the default), or are only looked up, as a test set is.
    pub fn counted(self, counted: bool) -> Self {
        Self { counted, ..self }
    }
}

/// A column as its distinct values, their counts, and a code for each row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Distinct {
    /// The batch's own.
    pub tag: Tag,
    /// The batch's own.
    pub vocabulary: u32,
    /// The batch's own.
    pub counted: bool,
    /// The values, null among them.
    pub keys: Keys,
    /// Rows for each key. A dictionary may hold keys that no row uses.
    pub counts: Vec<u32>,
    /// Each row's index in `keys`.
    pub codes: Codes,
}

impl Distinct {
    /// How many rows are null.
    pub fn nulls(&self) -> u64 {
        (0..self.keys.len()).filter(|&code| self.keys.is_null(code)).map(|code| u64::from(self.counts[code])).sum()
    }
}

impl From<KeyBatch> for Distinct {
    fn from(KeyBatch { tag, vocabulary, counted, keys, codes, counts }: KeyBatch) -> Self {
        let (keys, counts, codes) = match codes {
            Some(codes) => {
                let counts = counts.unwrap_or_else(|| codes.count(keys.len()));
                // So large a dictionary is that of a writer that has given up on it, and has a key again for each later row.
                let has_repeats = codes.is_wide() && 2 * keys.len() > codes.len();
                if has_repeats { without_repeats(&keys, &counts, &codes) } else { (keys, counts, codes) }
            }
            None => distinct(&keys),
        };
        Self { tag, vocabulary, counted, counts, keys, codes }
    }
}

fn without_repeats(keys: &Keys, counts: &[u32], codes: &Codes) -> (Keys, Vec<u32>, Codes) {
    let mut interner = Interner::default();
    interner.reserve(keys.len() * 3 / 4);
    let slots = interner.intern(keys);
    let keys = interner.into_keys();
    let mut sums = vec![0; keys.len()];
    slots.iter().zip(counts).for_each(|(&slot, count)| sums[slot as usize] += count);
    let codes = codes.replaced(&slots, keys.len());
    (keys, sums, codes)
}

/// Hashing, on the worker that holds the batch.
pub trait HashKeys<'scope, T: Epoch> {
    /// Collapses each batch to its distinct values, so that a hot value crosses between workers once a batch.
    fn hash_keys(self) -> Batches<'scope, T, Distinct>;
}

impl<'scope, T: Epoch> HashKeys<'scope, T> for Batches<'scope, T, KeyBatch> {
    fn hash_keys(self) -> Batches<'scope, T, Distinct> {
        self.with_epoch("HashKeys", |_, batch, hashed| hashed.push(Distinct::from(batch)))
    }
}
