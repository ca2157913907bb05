//! A batch's entries as they are stored, in one Arrow IPC stream, so that they can be taken back when their file has gone.
//!
//! A vocabulary's are `value` and `count`. A table's are `value` and `terms`, with a list of integers in each cell, as
//! postcard writes them. The log of format 1 has such frames too, with a third column: `id` or `in_use`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{
    Array, ArrayRef, FixedSizeBinaryArray, Int8Array, Int16Array, Int32Array, Int64Array, LargeBinaryArray, RecordBatch,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, DataType, Field, Schema};
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result};
use shardmill_kernels::Keys;
use shardmill_kernels::groups::Term;
use shardmill_kernels::packing::bounds;
use shardmill_operators::{Entries, GroupEntries};

use crate::steps::{Program, Retyping};

/// The keys in a frame's metadata that say whose entries it holds.
const VOCABULARY: &str = "vocabulary";
const TABLE: &str = "table";

/// With the index that the program has for their vocabulary or table.
pub(crate) enum Stored {
    Values(Entries),
    Groups(GroupEntries),
}

/// Those whose ids are `wanted`, with counts of 0.
pub(crate) fn with_ids(mut entries: Entries, wanted: impl Fn(u32) -> bool) -> Entries {
    let places: Vec<u32> = (0..).zip(&entries.ids).filter(|&(_, &id)| wanted(id)).map(|(place, _)| place).collect();
    entries.ids.retain(|&id| wanted(id));
    Entries { keys: entries.keys.take(&places), counts: vec![0; places.len()], ..entries }
}

/// What a batch adds to a vocabulary's counts.
pub(crate) fn to_frame(name: &str, keys: &Keys, counts: &[i64]) -> Result<Vec<u8>> {
    write((VOCABULARY, name), keys, ("count", narrowest(counts))).map_err(Error::internal)
}

/// What a batch adds to a table's groups.
pub(crate) fn groups_to_frame(signature: &str, GroupEntries { keys, terms, .. }: &GroupEntries) -> Result<Vec<u8>> {
    let cells = (0..keys.len()).map(|group| postcard::to_stdvec(terms.of_group(group)).map(Some));
    let cells = cells.collect::<Result<LargeBinaryArray, _>>().map_err(Error::internal)?;
    write((TABLE, signature), keys, ("terms", Arc::new(cells))).map_err(Error::internal)
}

fn write((kind, name): (&str, &str), keys: &Keys, changes: (&str, ArrayRef)) -> Result<Vec<u8>, ArrowError> {
    let columns = [("value", values(keys)?), changes].into_iter();
    let (fields, arrays): (Vec<_>, _) =
        columns.map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array)).unzip();
    let schema = Schema::new_with_metadata(fields, HashMap::from([(kind.to_owned(), name.to_owned())]));
    let batch = RecordBatch::try_new(Arc::new(schema), arrays)?;
    let mut writer =
        StreamWriter::try_new(Vec::with_capacity(batch.get_array_memory_size() + 1024), batch.schema_ref())?;
    writer.write(&batch)?;
    writer.into_inner()
}

/// The entries of a frame, if the program has their vocabulary or table, and it is the `only` one or none is given.
pub(crate) fn from_frame(frame: Vec<u8>, program: &Program, only: Option<&str>) -> Result<Option<Stored>> {
    let batch = read(frame)?;
    let name =
        |kind: &str| batch.schema_ref().metadata().get(kind).filter(|&name| only.is_none_or(|only| only == name));
    let vocabulary = name(VOCABULARY).and_then(|name| program.vocabularies.iter().position(|own| own.name == *name));
    let table = name(TABLE).and_then(|signature| program.tables.iter().position(|own| own.signature == *signature));
    let values = vocabulary.map(|index| value_entries(&batch, index as u32).map(Stored::Values));
    values.or_else(|| table.map(|index| group_entries(&batch, index as u32).map(Stored::Groups))).transpose()
}

/// What one of the program's tables takes over from a table that an earlier pipeline had.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CarryOver {
    /// The old table's signature, and the new one's index.
    pub from: String,
    pub to: usize,
    pub takes_rows: bool,
    /// For each measure that is taken, its place in the old table.
    pub places: Vec<Option<usize>>,
    /// The measures that were integers there, and are floats now.
    pub widened: Vec<usize>,
    /// The names of the types of its keys.
    pub keys: Vec<String>,
}

impl CarryOver {
    /// What the new table takes of the old one's summaries.
    pub fn apply(
        &self,
        GroupEntries { mut keys, in_use, .. }: GroupEntries,
        program: &Program,
    ) -> Result<GroupEntries> {
        let new = &program.tables[self.to];
        let summaries = in_use.chunks((in_use.len() / keys.len().max(1)).max(1));
        let inherit = |summary: &[u64]| {
            let mut words = new.shape.inherit(summary, self.takes_rows, &self.places);
            self.widened.iter().for_each(|&measure| new.shape.integers_to_floats(&mut words, measure));
            words
        };
        let in_use = summaries.flat_map(inherit).collect();
        if new.key.retyping(&self.keys) == Retyping::Converted {
            keys = new.key.retyped(&keys, &self.keys)?;
        }
        Ok(GroupEntries { table: self.to as u32, keys, in_use, ..GroupEntries::default() })
    }
}

/// The entries of a frame, if they are those of the table with this signature.
pub(crate) fn groups_in_frame(frame: Vec<u8>, signature: &str) -> Result<Option<GroupEntries>> {
    let batch = read(frame)?;
    let is_wanted = batch.schema_ref().metadata().get(TABLE).is_some_and(|own| own == signature);
    is_wanted.then(|| group_entries(&batch, 0)).transpose()
}

fn read(frame: Vec<u8>) -> Result<RecordBatch> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from(frame)).map_err(Error::internal)?;
    batch.ok_or_else(|| Error::internal("a stored frame has no entries"))
}

fn group_entries(batch: &RecordBatch, table: u32) -> Result<GroupEntries> {
    let mut entries = GroupEntries { table, keys: keys_of(batch.column(0)), ..GroupEntries::default() };
    for cell in batch.column(1).as_binary::<i64>().iter().flatten() {
        entries.terms.push(&postcard::from_bytes::<Vec<Term>>(cell).map_err(Error::internal)?);
    }
    for cell in batch.columns().get(2).iter().flat_map(|in_use| in_use.as_binary::<i64>()).flatten() {
        entries.in_use.extend(postcard::from_bytes::<Vec<u64>>(cell).map_err(Error::internal)?);
    }
    Ok(entries)
}

fn value_entries(batch: &RecordBatch, vocabulary: u32) -> Result<Entries> {
    let counts = arrow_cast::cast(batch.column(1), &DataType::Int64).map_err(Error::internal)?;
    let ids = batch.columns().get(2).map(|ids| ids.as_primitive::<UInt32Type>().values().to_vec()).unwrap_or_default();
    Ok(Entries {
        vocabulary,
        keys: keys_of(batch.column(0)),
        counts: counts.as_primitive::<Int64Type>().values().to_vec(),
        ids,
        restored: false,
    })
}

fn keys_of(values: &ArrayRef) -> Keys {
    let mut keys = match values.as_fixed_size_binary_opt() {
        Some(fixed) => {
            let width = fixed.value_length() as usize;
            Keys::from_ranges(fixed.value_data(), (0..fixed.len()).map(|row| row * width..(row + 1) * width))
        }
        None => {
            let varied = values.as_binary::<i64>();
            Keys::from_ranges(
                varied.value_data(),
                varied.value_offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize),
            )
        }
    };
    if let Some(nulls) = values.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| keys.set_null(row));
    }
    keys
}

/// Numbers, hashes and UUIDs all have one length, and then need no offsets.
fn values(keys: &Keys) -> Result<ArrayRef, ArrowError> {
    let valid = NullBuffer::from(BooleanBuffer::collect_bool(keys.len(), |row| !keys.is_null(row)));
    if let Some((width, data)) = keys.fixed_width().filter(|(_, data)| data.len() < i32::MAX as usize) {
        return Ok(Arc::new(FixedSizeBinaryArray::try_new(width as i32, data.into(), Some(valid))?));
    }
    let (data, ends) = keys.concatenated();
    let offsets = OffsetBuffer::new(std::iter::once(0).chain(ends.into_iter().map(|end| end as i64)).collect());
    Ok(Arc::new(LargeBinaryArray::try_new(offsets, data.into(), Some(valid))?))
}

fn narrowest(counts: &[i64]) -> ArrayRef {
    let counts_as = || counts.iter().copied();
    match bounds(counts).map_or(0, |(low, high)| low.unsigned_abs().max(high.unsigned_abs())) {
        0..0x80 => Arc::new(Int8Array::from_iter_values(counts_as().map(|count| count as i8))),
        0x80..0x8000 => Arc::new(Int16Array::from_iter_values(counts_as().map(|count| count as i16))),
        0x8000..0x8000_0000 => Arc::new(Int32Array::from_iter_values(counts_as().map(|count| count as i32))),
        _ => Arc::new(Int64Array::from_iter_values(counts_as())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back() {
        let long = "a value too long to be held inline";
        let cases = [
            [Some("ab"), None, Some("cd")],
            [Some(""), None, Some("x")],
            [None, Some(long), Some(long)],
            [Some(""), None, None],
        ];
        for (values, largest) in cases.into_iter().zip([127, 128, -40_000, 1 << 31]) {
            let frame = to_frame("C1", &values.into_iter().collect(), &[1, largest, -1]).unwrap();
            let entries = value_entries(&read(frame).unwrap(), 4).unwrap();
            assert!(entries.keys.iter().eq(values.map(|value| value.map(str::as_bytes))));
            assert_eq!((entries.vocabulary, entries.counts), (4, vec![1, largest, -1]));
        }
    }
}
