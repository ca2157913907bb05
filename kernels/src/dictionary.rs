//! Makes an Arrow dictionary array. It stands here because it needs `unsafe`.

use arrow_array::types::ArrowDictionaryKeyType;
use arrow_array::{ArrayRef, DictionaryArray, PrimitiveArray};
use arrow_buffer::ArrowNativeType;

use crate::packing::bounds;

/// `None` unless each key is a place among the values. Arrow checks that a key at a time, and this with vectors.
pub fn dictionary_array<K>(keys: Vec<K::Native>, values: ArrayRef) -> Option<DictionaryArray<K>>
where
    K: ArrowDictionaryKeyType<Native: Ord>,
{
    let is_place = |key: K::Native| key.to_usize().is_some_and(|key| key < values.len());
    if bounds(&keys).is_some_and(|(low, high)| !is_place(low) || !is_place(high)) {
        return None;
    }
    // SAFETY: the least and the greatest key are places among the values, which is all that `try_new` checks.
    Some(unsafe { DictionaryArray::new_unchecked(PrimitiveArray::new(keys.into(), None), values) })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::Int64Array;
    use arrow_array::types::Int8Type;

    use super::*;

    #[test]
    fn a_key_outside_the_values_is_refused() {
        let values: ArrayRef = Arc::new(Int64Array::from(vec![7, 8]));
        let made = |keys: &[i8]| dictionary_array::<Int8Type>(keys.to_vec(), values.clone());
        assert_eq!(made(&[1, 0]), Some(DictionaryArray::new(vec![1, 0].into(), values.clone())));
        assert_eq!((made(&[0, 2]), made(&[-1, 1])), (None, None));
    }
}
