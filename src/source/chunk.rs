//! The units in which a file is read.

use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardmill_base::error::Result;
use shardmill_operators::CodedColumn;

/// A batch of this many rows keeps a column in the second cache, and still repeats most of its values.
pub(crate) const BATCH_ROWS: u64 = 1 << 18;

/// Wide rows come in smaller batches, well under the 2 GiB that one Arrow text column can hold.
pub(crate) const LARGEST_BATCH: u64 = 128 << 20;

/// Rows of a file that one worker reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// The format's own units: row groups, record batches or spans of text.
    pub(crate) parts: Range<usize>,
    /// How many rows the file has before those.
    pub(super) before: u64,
    /// Which of their rows.
    pub(super) rows: Range<u64>,
    /// About how much work it is.
    pub(crate) bytes: u64,
}

impl Chunk {
    /// The file's `rows`, counted from 0. `index` is for the reader's own use, and `bytes` is about how large they are.
    pub fn new(index: usize, rows: Range<u64>, bytes: u64) -> Self {
        Self {
            parts: index..index.saturating_add(1),
            before: rows.start,
            rows: 0..rows.end.saturating_sub(rows.start),
            bytes,
        }
    }

    /// The `index` that it was made with.
    pub fn index(&self) -> usize {
        self.parts.start
    }

    /// How many rows the file has before it.
    pub fn first_row(&self) -> u64 {
        self.before + self.rows.start
    }

    /// How many rows it has.
    pub fn rows(&self) -> u64 {
        self.rows.end - self.rows.start
    }
}

/// A column to read.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub(crate) field: FieldRef,
    /// A file without it is bad. Otherwise the column is null there.
    pub(crate) required: bool,
    /// It may come as a dictionary, where the file holds it as one.
    pub(crate) as_dictionary: bool,
    /// It may also come as a dictionary that suits `CodedColumn`. Numbers may do so even without `as_dictionary`.
    pub(crate) as_codes: bool,
}

impl Wanted {
    /// Its name, and the type that it has in the dataset. A reader may give it in the file's own type.
    pub fn field(&self) -> &FieldRef {
        &self.field
    }

    pub(crate) fn plain(field: FieldRef) -> Self {
        Self { field, required: true, as_dictionary: false, as_codes: false }
    }

    /// Whether a reader's array for it is in the form that `as_codes` allows.
    pub(crate) fn is_coded_in(&self, array: &ArrayRef) -> bool {
        let wanted = self.field.data_type();
        let has_type = || matches!(array.data_type(), DataType::Dictionary(_, values) if **values == *wanted);
        let is_allowed =
            wanted.is_numeric() || (self.as_dictionary && matches!(wanted, DataType::Utf8 | DataType::Binary));
        self.as_codes && is_allowed && CodedColumn::suits(array) && has_type()
    }
}

/// The rows of a chunk, in order.
pub type RecordBatches = Box<dyn Iterator<Item = Result<RecordBatch>>>;

/// Each with its number of rows.
pub(crate) type Batches = Box<dyn Iterator<Item = Result<(usize, Vec<ArrayRef>)>>>;

/// Text that has been unpacked, for any worker to parse.
pub(crate) type Parcels = Box<dyn Iterator<Item = Result<(Chunk, Bytes)>>>;
