//! The tables that steps name, and joins with those that are too large for memory.
//!
//! A large table's rows are the records of a run, by their keys, and each batch looks its own keys up there.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef, DictionaryArray, RecordBatch, UInt32Array};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{Fields, SchemaRef};
use serde::{Deserialize, Serialize};
use shardmill_base::config::Node;
use shardmill_base::error::{Error, Result};
use shardmill_base::signature::signature;
use shardmill_kernels::{Interner, Keys};
use shardmill_operators::runs::{Difference, Order, Record};

use crate::model::lists::arrow_error;
use crate::steps::KeyShape;
use crate::steps::arrays::numbers::nan_as_null;
use crate::steps::arrays::row_bytes::{RowReader, RowWriter};

/// By their paths as written.
pub(crate) type Tables = BTreeMap<String, NamedTable>;

pub(crate) type TableBatches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

/// Reads a large table, a batch at a time.
pub(crate) trait TableSource: Send + Sync {
    fn batches(&self) -> Result<TableBatches<'_>>;
}

#[derive(Clone)]
pub(crate) struct NamedTable {
    /// All its rows, or for a large one only its columns.
    pub rows: RecordBatch,
    /// Only `join_external` names a table that is.
    pub is_large: bool,
    /// The leader has one for a large table.
    pub source: Option<Arc<dyn TableSource>>,
}

impl NamedTable {
    pub fn new(rows: RecordBatch, is_large: bool) -> Self {
        Self { rows, is_large, source: None }
    }
}

/// A row of a large table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TableRow {
    /// How many rows have its key.
    pub copies: u32,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl Record for TableRow {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }
}

impl Difference for TableRow {
    fn add(&mut self, later: Self) {
        *self = Self { copies: self.copies + later.copies, ..later };
    }

    fn is_nothing(&self) -> bool {
        self.copies == 0
    }
}

/// Finds the rows of large tables.
pub(crate) trait Joins {
    /// One for each key of the program's join at that index. The keys are in the order of their hashes.
    fn rows_of(&self, join: usize, keys: &Keys) -> Result<Vec<TableRow>>;
}

/// A join with a large table.
#[derive(Clone)]
pub(crate) struct JoinPlan {
    /// The table's path as written, less any credentials.
    pub path: String,
    /// Where the pipeline file names it.
    pub origin: Node,
    /// The table's columns that are the key, and the types that they are taken as.
    pub keys: Vec<String>,
    pub shape: KeyShape,
    pub source: Option<Arc<dyn TableSource>>,
}

impl JoinPlan {
    /// What its run is stored under. Joins that take the same keys as the same types share one.
    pub fn index_name(&self) -> String {
        signature(self.keys.iter().cloned().chain(self.shape.type_names()))
    }

    /// The keys of some of the table's rows, and those rows. A row with a null in its key matches nothing, and is left out.
    pub fn records_of(&self, batch: &RecordBatch) -> Result<(Keys, Vec<TableRow>)> {
        let name = self.origin.text().unwrap_or_default();
        let part = |key: &String| batch.column_by_name(key).map(nan_as_null);
        let parts: Option<Vec<ArrayRef>> = self.keys.iter().map(part).collect();
        let parts = parts.ok_or_else(|| Error::internal("a stored table lacks its key"))?;
        let keys = self.shape.clone().keys_of_table(&parts).map_err(|error| self.origin.locate(error.in_file(name)))?;
        let missing: Vec<_> = parts.iter().filter_map(Array::logical_nulls).collect();
        let rows: Vec<u32> =
            (0..keys.len() as u32).filter(|&row| missing.iter().all(|part| part.is_valid(row as usize))).collect();
        let writer = RowWriter::new(batch)?;
        let records = rows.iter().map(|&row| TableRow { copies: 1, bytes: writer.row(row as usize) }).collect();
        Ok((keys.take(&rows), records))
    }

    /// The error for a key that several rows have.
    pub fn repeated(&self, keys: &Keys, index: usize) -> Error {
        match self.shape.to_arrays(&keys.take(&[index as u32])) {
            Ok(parts) => repeated(&self.keys, &describe(&parts, 0), self.origin.text().unwrap_or_default()),
            Err(error) => error,
        }
    }
}

/// `key` is the value of the `columns` that several rows of the table have.
pub(crate) fn repeated(columns: &[String], key: &str, table: &str) -> Error {
    Error::input(format!("the key `{}` is repeated: {key} occurs more than once", columns.join("`, `")))
        .with_remedy("keep one row for each")
        .in_file(table)
}

pub(crate) fn describe(parts: &[ArrayRef], row: usize) -> String {
    let value = |part: &ArrayRef| format!("`{}`", array_value_to_string(part, row).unwrap_or_default());
    parts.iter().map(value).collect::<Vec<_>>().join(", ")
}

/// For each key, the table's row or null: a dictionary of structs with the table's `fields`.
pub(crate) fn look_up(joins: &dyn Joins, join: usize, keys: &Keys, fields: &Fields) -> Result<ArrayRef> {
    let mut distinct = Interner::default();
    let codes = distinct.intern(keys);
    let order = Order::Hash.sort(distinct.keys());
    let mut places = vec![None; order.len()];
    let mut reader = RowReader::new(fields)?;
    let found = order.iter().zip(joins.rows_of(join, &distinct.keys().take(&order))?);
    for (place, (&code, row)) in (0..).zip(found.filter(|(_, row)| !row.is_nothing())) {
        reader.push(&row.bytes)?;
        places[code as usize] = Some(place);
    }
    let places: UInt32Array = codes.into_iter().map(|code| places[code as usize]).collect();
    Ok(Arc::new(DictionaryArray::try_new(places, reader.finish()?).map_err(arrow_error)?))
}

/// One column of what [`look_up`] has found.
pub(crate) fn found_column(found: &ArrayRef, column: usize) -> Result<ArrayRef> {
    let found = found.as_dictionary::<UInt32Type>();
    arrow_select::take::take(found.values().as_struct().column(column), found.keys(), None).map_err(arrow_error)
}

/// The rows of a table that has this schema.
pub(crate) fn batch_of(schema: &SchemaRef, rows: &[TableRow]) -> Result<RecordBatch> {
    let mut reader = RowReader::new(schema.fields())?;
    rows.iter().try_for_each(|row| reader.push(&row.bytes))?;
    Ok(reader.finish()?.as_struct().into())
}

/// Goes through a whole table, for a trial of a step that comes before any run is written.
impl Joins for Vec<JoinPlan> {
    fn rows_of(&self, join: usize, keys: &Keys) -> Result<Vec<TableRow>> {
        let join = &self[join];
        let mut wanted = Interner::default();
        wanted.intern(keys);
        let mut found = vec![TableRow::default(); keys.len()];
        let Some(source) = join.source.as_ref().filter(|_| !keys.is_empty()) else { return Ok(found) };
        for batch in source.batches()? {
            let (keys, rows) = join.records_of(&batch?)?;
            for (slot, row) in wanted.find(&keys).into_iter().zip(rows).filter(|(slot, _)| *slot != Interner::ABSENT) {
                found[slot as usize] = row;
            }
        }
        Ok(found)
    }
}
