//! A set of values that holds none of them, so that a dataset can remember whom it has erased.
//!
//! The hashes are stored, so they never change. They do not depend on a column's width, which may grow.

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use shardmill_base::error::Result;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::lists::arrow_error;

/// Starts the key of a state's exclusion whose values a rollback has brought back. No input's name has a colon.
pub(crate) const DUE: &str = "due:";

pub(crate) fn due_key(key: &str) -> String {
    format!("{DUE}{key}")
}

/// In order, and each once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ValueHashes(Vec<u128>);

fn of_bytes(bytes: &[u8]) -> u128 {
    xxh3_128_with_seed(bytes, 0)
}

fn of_integer(integer: i128) -> u128 {
    xxh3_128_with_seed(&integer.to_le_bytes(), 1)
}

/// `7`, `07` and `7.0` are one number.
fn of_number(text: &str) -> Option<u128> {
    let whole = text.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    if let Ok(integer) = whole.map_or(text, |(whole, _)| whole).parse() {
        return Some(of_integer(integer));
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    Some(if float.fract() == 0.0 { of_integer(float as i128) } else { xxh3_128_with_seed(&float.to_le_bytes(), 2) })
}

fn of_uuid(text: &str) -> Option<u128> {
    let digits = Some(text.replace('-', "")).filter(|digits| digits.len() == 32)?;
    Some(of_bytes(&u128::from_str_radix(&digits, 16).ok()?.to_be_bytes()))
}

/// Each value's bytes, if it is binary, or else its text.
fn spelled(values: &ArrayRef) -> Result<ArrayRef> {
    let is_binary = values.data_type().is_binary() || matches!(values.data_type(), DataType::FixedSizeBinary(_));
    let text = if is_binary { Ok(values.clone()) } else { arrow_cast::cast(values, &DataType::LargeUtf8) };
    text.and_then(|text| arrow_cast::cast(&text, &DataType::LargeBinary)).map_err(arrow_error)
}

/// Without its case, and the spaces around it.
fn folded(bytes: &[u8]) -> u128 {
    of_bytes(String::from_utf8_lossy(bytes).trim().to_lowercase().as_bytes())
}

impl ValueHashes {
    /// Those of a list, whose column may have another type than the dataset's: the text `007` also stands for the number 7.
    pub fn listed(values: &ArrayRef) -> Result<Self> {
        let mut hashes = Vec::new();
        for bytes in spelled(values)?.as_binary::<i64>().iter().flatten() {
            hashes.push(of_bytes(bytes));
            let Ok(text) = std::str::from_utf8(bytes).map(str::trim) else { continue };
            hashes.extend([Some(of_bytes(text.as_bytes())), of_number(text), of_uuid(text)].into_iter().flatten());
            // pandas writes integers as floats when one is missing.
            let whole = text.strip_suffix(".0").filter(|_| values.data_type().is_floating());
            hashes.extend(whole.map(|whole| of_bytes(whole.as_bytes())));
        }
        Ok(hashes.into_iter().collect())
    }

    /// Those of a list, for [`find_folded`](Self::find_folded).
    pub fn folded(values: &ArrayRef) -> Result<Self> {
        Ok(spelled(values)?.as_binary::<i64>().iter().flatten().map(folded).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = u128> {
        self.0.iter().copied()
    }

    pub fn has(&self, hash: u128) -> bool {
        self.0.binary_search(&hash).is_ok()
    }

    /// Which of a column's values are in the set. Null never is.
    pub fn find(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        if values.data_type().is_integer() {
            let wide = arrow_cast::cast(values, &DataType::Decimal128(38, 0)).map_err(arrow_error)?;
            let integers = wide.as_primitive::<Decimal128Type>().iter();
            return Ok(integers.map(|integer| integer.is_some_and(|own| self.has(of_integer(own)))).collect());
        }
        if values.data_type().is_numeric() {
            return self.find_by(values, |bytes| of_number(std::str::from_utf8(bytes).ok()?));
        }
        self.find_by(values, |bytes| Some(of_bytes(bytes)))
    }

    /// Which texts are in a [`folded`](Self::folded) set, whatever their case and the spaces around them.
    pub fn find_folded(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        self.find_by(values, |bytes| Some(folded(bytes)))
    }

    fn find_by(&self, values: &ArrayRef, hash: impl Fn(&[u8]) -> Option<u128>) -> Result<BooleanBuffer> {
        // A bit for the start of each listed hash spares nearly every other value the search.
        let mut starts = [0u64; 1 << 10];
        let place = |hash: u128| ((hash >> 118) as usize, 1 << ((hash >> 112) % 64));
        let is_filtered = self.0.len() < values.len();
        for (word, bit) in self.iter().take_while(|_| is_filtered).map(place) {
            starts[word] |= bit;
        }
        let may_have = |&hash: &u128| !is_filtered || starts[place(hash).0] & place(hash).1 != 0;
        let is_in = |bytes: Option<&[u8]>| bytes.and_then(&hash).filter(may_have).is_some_and(|hash| self.has(hash));
        Ok(spelled(values)?.as_binary::<i64>().iter().map(is_in).collect())
    }
}

impl FromIterator<u128> for ValueHashes {
    fn from_iter<I: IntoIterator<Item = u128>>(hashes: I) -> Self {
        let mut hashes = Vec::from_iter(hashes);
        hashes.sort_unstable();
        hashes.dedup();
        Self(hashes)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{FixedSizeBinaryArray, Float64Array, Int16Array, StringArray, UInt64Array};

    use super::*;

    fn found(set: &ValueHashes, values: impl Array + 'static) -> Vec<usize> {
        set.find(&(Arc::new(values) as ArrayRef)).unwrap().set_indices().collect()
    }

    #[test]
    fn a_listed_text_stands_for_its_number_and_not_for_other_texts() {
        let uuid = "00000000-0000-0000-0000-0000000000ff";
        let listed =
            StringArray::from(vec![Some("007"), Some(" bob "), None, Some("18446744073709551615"), Some(uuid)]);
        let set = ValueHashes::listed(&(Arc::new(listed) as ArrayRef)).unwrap();
        assert_eq!(
            found(&set, StringArray::from(vec![Some("7"), Some("007"), Some("bob"), Some("Bob"), None])),
            [1, 2]
        );
        assert_eq!(found(&set, Int16Array::from(vec![Some(7), Some(8), None])), [0]);
        assert_eq!(found(&set, Float64Array::from(vec![7.5, 7.0, f64::NAN])), [1]);
        assert_eq!(found(&set, UInt64Array::from(vec![u64::MAX - 1, u64::MAX])), [1]);
        let uuids = [254u128, 255].map(u128::to_be_bytes);
        assert_eq!(found(&set, FixedSizeBinaryArray::try_from_iter(uuids.iter()).unwrap()), [1]);
    }

    #[test]
    fn a_listed_number_stands_for_its_text() {
        let set = ValueHashes::listed(&(Arc::new(Float64Array::from(vec![7.0])) as ArrayRef)).unwrap();
        assert_eq!(found(&set, StringArray::from(vec!["07", "7"])), [1]);
    }
}
