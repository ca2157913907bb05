//! What a `sequence` step compiles to.
//!
//! Its node reads the key, the time, and then the columns of its spec. It writes a struct with the parts of the key,
//! and then the spec's `lists` and its `latest`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, StructArray, UInt32Array, new_empty_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use shardmill_base::error::{Error, Result};
use shardmill_kernels::Keys;
use shardmill_operators::sequence::{EventBatch, HeldOut, SequenceRows, Spec, sequences_of};

use crate::model::lists::{arrow_error, list_of};
use crate::steps::KeyShape;
use crate::steps::arrays::keys::row_keys;

#[derive(Clone)]
pub(crate) struct SequencePlan {
    pub spec: Spec,
    /// That of the values that events are grouped by. For a column of ids, it has those that they stand for.
    pub key: KeyShape,
    pub key_name: String,
    pub key_columns: Vec<String>,
    /// The names of the events' columns that its rows do not have.
    pub left_out: Vec<String>,
    /// The thresholds of its core as a pipeline file spells them, if it has one.
    pub core: Option<String>,
    /// The names of the splits that it adds.
    pub leave_last: Vec<String>,
}

/// What becomes of the keys and the sequences that have too few events for the core or for `min_length`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Short {
    Dropped,
    Kept,
}

/// `inputs` are those of a sequence's node.
pub(crate) fn events_of(inputs: &[ArrayRef]) -> Result<EventBatch> {
    Ok(EventBatch {
        keys: row_keys(&inputs[0])?,
        times: inputs[1].as_primitive::<Int64Type>().clone(),
        columns: inputs[2..].to_vec(),
        source: 0,
        split: 0,
        place: 0,
    })
}

impl SequencePlan {
    /// The spec for rows that belong to no dataset. They are whole, as the last split has them, and the values that a
    /// core counts are looked up in the dataset's.
    pub fn spec_to_apply(&self) -> Spec {
        Spec { core: Vec::new(), held_out: HeldOut::default(), ..self.spec.clone() }
    }

    /// What its node writes.
    pub fn results(&self, SequenceRows { keys, lists, latest, .. }: SequenceRows) -> Result<ArrayRef> {
        self.as_struct(&keys, lists, latest)
    }

    /// The same for one batch of events, of which it takes those that are `taken`.
    pub fn of_batch(&self, inputs: &[ArrayRef], taken: &[bool], short: Short) -> Result<ArrayRef> {
        let mut spec = self.spec_to_apply();
        if short == Short::Kept {
            spec.key_core = 0;
            spec.min_length = 0;
        }
        match sequences_of(spec, &events_of(inputs)?, |row| taken[row]).map_err(Error::input)? {
            Some(rows) => self.results(rows),
            None => Ok(self.without_events(&inputs[0], &self.latest_among(inputs))?.slice(0, 0)),
        }
    }

    /// One row with empty lists. It has the last key of `key` that is not null, and that row's values of `latest`.
    pub fn without_events(&self, key: &ArrayRef, latest: &[ArrayRef]) -> Result<ArrayRef> {
        let keys = row_keys(key)?;
        let row = (0..keys.len()).rfind(|&row| !keys.is_null(row));
        let chosen = UInt32Array::from(vec![row.map(|row| row as u32)]);
        let empty = |&column: &usize| list_of(new_empty_array(&self.spec.types[column]), OffsetBuffer::new_zeroed(1));
        let value = |column: &ArrayRef| arrow_select::take::take(column, &chosen, None).map_err(arrow_error);
        self.as_struct(
            &[row.and_then(|row| keys.get(row))].into_iter().collect(),
            self.spec.lists.iter().map(empty).collect(),
            latest.iter().map(value).collect::<Result<_>>()?,
        )
    }

    /// Those that decide which events a row has, among what its node reads.
    pub fn deciding_among<T: Clone>(&self, inputs: &[T]) -> Vec<T> {
        let counted = self.spec.core.iter().map(|(column, _)| column);
        let columns = self.spec.order.iter().chain(&self.spec.latest).chain(counted);
        inputs[..2].iter().chain(columns.map(|&column| &inputs[2 + column])).cloned().collect()
    }

    /// Adds the remedy to an error of a later step or of the output, if it is about a column that the rows have lost.
    pub fn explain(&self, error: Error) -> Error {
        match error.column().filter(|name| self.left_out.iter().any(|own| own == name)) {
            Some(name) => {
                let remedy = format!("`sequence` leaves `{name}` out, unless its `columns` has it");
                error.with_remedy(remedy)
            }
            None => error,
        }
    }

    /// Those of the spec's `latest`, among what its node reads.
    pub fn latest_among<T: Clone>(&self, inputs: &[T]) -> Vec<T> {
        self.spec.latest.iter().map(|&column| inputs[2 + column].clone()).collect()
    }

    fn as_struct(&self, keys: &Keys, lists: Vec<ArrayRef>, latest: Vec<ArrayRef>) -> Result<ArrayRef> {
        let columns = [self.key.to_arrays(keys)?, lists, latest].concat();
        let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
        Ok(Arc::new(StructArray::new(fields.collect(), columns, None)))
    }

    /// One key, for a message.
    pub fn spell(&self, keys: &Keys, index: usize) -> String {
        let parts = self.key.to_arrays(&keys.take(&[index as u32])).unwrap_or_default();
        let parts = parts.iter().map(|part| arrow_cast::display::array_value_to_string(part, 0).unwrap_or_default());
        parts.collect::<Vec<_>>().join(", ").chars().take(200).collect()
    }
}
