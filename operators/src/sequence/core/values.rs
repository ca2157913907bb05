//! The values of the columns that a core counts, and the stored lists of those that are in it.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use shardmill_kernels::{Interner, Keys};

use crate::runs::{Count, Failure, Order, Run, RunFiles, probe};
use crate::sequence::spec::Spec;

/// For each column that a core counts, a run with a record for each value that is in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CoreValues(pub Vec<Run>);

/// Stored runs hold these keys, so they never change.
pub(super) fn keys_of(column: &ArrayRef) -> Keys {
    let mut keys = match column.data_type() {
        DataType::Int32 => Keys::from_words(column.as_primitive::<Int32Type>().values().iter().map(|&own| own as u64)),
        DataType::Int64 => Keys::from_words(column.as_primitive::<Int64Type>().values().iter().map(|&own| own as u64)),
        DataType::Utf8 => {
            let texts = column.as_string::<i32>();
            let ranges = texts.value_offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
            Keys::from_ranges(texts.value_data(), ranges)
        }
        _ => column.as_binary::<i64>().iter().collect(),
    };
    if let Some(nulls) = column.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| keys.set_null(row));
    }
    keys
}

/// For each of some events, whether all its counted values are in a stored core. `columns` are those of the spec.
pub fn is_in_core(
    spec: &Spec,
    core: &CoreValues,
    files: &dyn RunFiles,
    columns: &[ArrayRef],
) -> Result<Vec<bool>, Failure> {
    let mut is_in = vec![true; columns[0].len()];
    for (&(column, _), run) in spec.core.iter().zip(&core.0) {
        if spec.core_of_key.contains(&column) {
            continue;
        }
        let mut distinct = Interner::default();
        let slots = distinct.intern(&keys_of(&columns[column]));
        let sorted = Order::Hash.sort(distinct.keys());
        let records = probe::<Count>(files, std::slice::from_ref(run), &distinct.keys().take(&sorted))?;
        let mut is_listed = vec![false; sorted.len()];
        sorted.iter().zip(records).for_each(|(&slot, record)| is_listed[slot as usize] = record.count > 0);
        is_in.iter_mut().zip(slots).for_each(|(is_in, slot)| *is_in &= is_listed[slot as usize]);
    }
    Ok(is_in)
}
