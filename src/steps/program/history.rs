//! What a `history` step compiles to.
//!
//! Its node reads the key and the time. Where the rows are the events too, it also reads each row's number in its file,
//! and then the columns of its spec. It writes a struct with a field for each feature.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, Int64Array, StructArray};
use arrow_schema::{DataType, Field};
use shardmill_base::error::{Error, Result};
use shardmill_kernels::Keys;
use shardmill_kernels::history::{Spec, Stat};
use shardmill_operators::{EventBatch, Features, RowBatch};

use crate::model::schema::{item_type, least_bytes};
use crate::steps::arrays::keys::row_keys;

/// About what a value takes while a row's features are put together, besides its own bytes.
const VALUE_BYTES: u64 = 16;

/// The name of the input of the `events` that so many steps have had before. No split can have it.
pub(crate) fn event_input_name(earlier: usize) -> String {
    if earlier == 0 { "history events".to_owned() } else { format!("history events {}", earlier + 1) }
}

#[derive(Clone)]
pub(crate) struct HistoryPlan {
    /// The names and the types of the columns that it adds.
    pub features: Vec<String>,
    pub types: Vec<DataType>,
    pub spec: Arc<Spec>,
}

impl HistoryPlan {
    /// What its node writes.
    pub fn results(&self, Features { columns, overflow, .. }: Features) -> Result<ArrayRef> {
        if let Some(feature) = overflow {
            let name = &self.features[feature];
            return Err(Error::input(format!("`{name}` outgrows int64 for one of its rows"))
                .with_column(name)
                .with_remedy("make the summed column float64, with `cast` or in the files of `events`"));
        }
        let fields =
            self.features.iter().zip(&columns).map(|(name, own)| Field::new(name, own.data_type().clone(), true));
        Ok(Arc::new(StructArray::new(fields.collect(), columns, None)))
    }

    /// For each feature that is a list, its index and how many items it may have.
    pub fn lists(&self) -> impl Iterator<Item = (usize, usize)> {
        let features = self.spec.features.iter().enumerate();
        features.filter(|(_, own)| own.stat == Stat::List).filter_map(|(index, own)| Some((index, own.last?)))
    }

    /// What a row's lists take once they are full, as far as their types tell.
    pub fn list_bytes(&self) -> u64 {
        let item_bytes = |feature: usize| VALUE_BYTES + item_type(&self.types[feature]).map_or(0, least_bytes);
        self.lists().map(|(feature, items)| items as u64 * item_bytes(feature)).sum()
    }
}

fn keys_and_times(inputs: &[ArrayRef]) -> Result<(Keys, Int64Array)> {
    Ok((row_keys(&inputs[0])?, inputs[1].as_primitive::<Int64Type>().clone()))
}

/// `inputs` are those of a history's node.
pub(crate) fn rows_of(inputs: &[ArrayRef], batch: u64) -> Result<RowBatch> {
    let (keys, times) = keys_and_times(inputs)?;
    Ok(RowBatch::new(batch, keys, times))
}

/// Likewise, or the slots of the program of its own input.
pub(crate) fn events_of(inputs: &[ArrayRef], source: u64) -> Result<EventBatch> {
    let (keys, times) = keys_and_times(inputs)?;
    let mut events = EventBatch::new(keys, times, inputs[3..].to_vec(), source, 0);
    events.places.copy_from_slice(inputs[2].as_primitive::<UInt64Type>().values());
    Ok(events)
}

/// How many rows have a null for either.
pub(crate) fn count_unusable(keys: &Keys, times: &Int64Array) -> u64 {
    (0..keys.len()).filter(|&row| keys.is_null(row) || times.is_null(row)).count() as u64
}
