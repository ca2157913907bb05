//! A column as a short list of values and a code for each row, as a Parquet dictionary gives it.
//!
//! A step that maps each value alone then runs on that list, and the rows wait in one or two bytes each.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt8Type, UInt16Type, UInt32Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, DictionaryArray, Int32Array, PrimitiveArray, UInt8Array, UInt16Array,
    UInt32Array, make_array,
};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use shardmill_kernels::{Codes, Width};

/// A null is one of the values. Some values may be in no row, and some may be there twice.
#[derive(Clone, Debug)]
pub struct CodedColumn {
    values: ArrayRef,
    codes: Arc<Codes>,
    counts: Arc<[u32]>,
}

impl CodedColumn {
    /// Whether an array is a dictionary whose keys are unsigned and never null.
    pub fn suits(array: &dyn Array) -> bool {
        let is_narrow = |key: &DataType| matches!(key, DataType::UInt8 | DataType::UInt16 | DataType::UInt32);
        matches!(array.data_type(), DataType::Dictionary(key, _) if is_narrow(key)) && array.null_count() == 0
    }

    /// Of an array that [`suits`](Self::suits). Its keys are copied only if somebody else holds them too.
    pub fn of(array: ArrayRef) -> Self {
        let dictionary = array.as_any_dictionary();
        let values = dictionary.values().clone();
        let keys = make_array(dictionary.keys().to_data());
        drop(array);
        let width = match keys.data_type() {
            DataType::UInt8 => Width::One(into_vec::<UInt8Type>(keys)),
            DataType::UInt16 => Width::Two(into_vec::<UInt16Type>(keys)),
            _ => Width::Four(into_vec::<UInt32Type>(keys)),
        };
        Self::new(values, width.into())
    }

    fn new(values: ArrayRef, codes: Codes) -> Self {
        let counts = codes.count(values.len()).into();
        Self { values: values.clone(), codes: Arc::new(codes), counts }.with_values(values)
    }

    /// The same rows, with another value in the place of each.
    pub fn with_values(&self, values: ArrayRef) -> Self {
        assert_eq!(values.len(), self.counts.len(), "each value is replaced by one");
        let mut column = Self { values, ..self.clone() };
        // Rows are gathered much faster from numbers that have no null.
        if column.values.data_type().is_primitive() && column.values.null_count() > 0 && column.null_count() == 0 {
            let data = column.values.to_data().into_builder().nulls(None).build();
            column.values = data.map_or(column.values, make_array);
        }
        column
    }

    /// The values that the codes stand for.
    pub fn values(&self) -> &ArrayRef {
        &self.values
    }

    /// How many rows have each value.
    pub fn counts(&self) -> &[u32] {
        &self.counts
    }

    /// One for each row.
    pub fn codes(&self) -> &Codes {
        &self.codes
    }

    /// The codes and the counts.
    pub fn into_parts(self) -> (Codes, Vec<u32>) {
        (Arc::unwrap_or_clone(self.codes), self.counts.to_vec())
    }

    /// How many rows have one of the values whose bit is set.
    pub fn rows_with(&self, values: &BooleanBuffer) -> usize {
        values.set_indices().map(|code| self.counts[code] as usize).sum()
    }

    /// How many rows are null.
    pub fn null_count(&self) -> usize {
        self.values.nulls().map_or(0, |nulls| self.rows_with(&!nulls.inner()))
    }

    /// The given rows.
    pub fn take(&self, rows: &[u32]) -> Self {
        Self::new(self.values.clone(), self.codes.take(rows))
    }

    /// All rows but a few, which ascend. The others are copied in stretches, and are not counted again.
    pub fn without(&self, rows: &[u32]) -> Self {
        let mut counts = self.counts.to_vec();
        for &code in to_signed(&to_array(self.codes.take(rows))).values() {
            counts[code as usize] -= 1;
        }
        let codes = Arc::new(self.codes.without(rows));
        Self { values: self.values.clone(), codes, counts: counts.into() }.with_values(self.values.clone())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.codes.bytes() + self.values.get_array_memory_size() + size_of_val(&self.counts[..])
    }

    /// Numbers come as a plain array. Text stays a dictionary, since its rows together may not fit one array.
    pub(crate) fn array_of(&self, codes: Codes) -> ArrayRef {
        let codes = to_array(codes);
        if self.values.data_type().is_primitive() {
            return arrow_select::take::take(&self.values, &codes, None).expect("each code has a value");
        }
        Arc::new(DictionaryArray::new(to_signed(&codes), self.values.clone()))
    }
}

fn into_vec<P: ArrowPrimitiveType>(array: ArrayRef) -> Vec<P::Native> {
    let own: PrimitiveArray<P> = array.as_primitive().clone();
    drop(array);
    own.into_parts().1.into()
}

/// As unsigned integers of their own width.
pub(crate) fn to_array(codes: Codes) -> ArrayRef {
    match codes.into() {
        Width::One(codes) => Arc::new(UInt8Array::from(codes)),
        Width::Two(codes) => Arc::new(UInt16Array::from(codes)),
        Width::Four(codes) => Arc::new(UInt32Array::from(codes)),
    }
}

/// Of an array that [`to_array`] has made.
pub(crate) fn to_signed(codes: &dyn Array) -> Int32Array {
    match codes.data_type() {
        DataType::UInt8 => codes.as_primitive::<UInt8Type>().unary(i32::from),
        DataType::UInt16 => codes.as_primitive::<UInt16Type>().unary(i32::from),
        _ => codes.as_primitive::<UInt32Type>().unary(|code| code as i32),
    }
}
