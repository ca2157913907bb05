//! Lists of ids on their way through the shuffle. They are most of a row's bytes, so they travel in half their width.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{Array, ArrayRef, Int64Array, ListArray, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Metadata};
use shardmill_kernels::prefetch;

/// In the metadata of the items, it says that they stand for `Int64`.
const NARROWED: &str = "shardmill.narrowed";
/// Rows are fetched from memory so far ahead of their turn.
const AHEAD: usize = 8;

/// The same lists with items of 32 bits, if they are `Int64`, all fit, and none is null.
pub(super) fn narrowed(array: &ArrayRef) -> Option<ArrayRef> {
    let DataType::List(item) = array.data_type() else { return None };
    let lists = array.as_list::<i32>();
    let items = lists.values().as_primitive_opt::<Int64Type>()?;
    if lists.null_count() + items.null_count() > 0 || !item.metadata().is_empty() {
        return None;
    }
    let mut bits = 0;
    let narrow = items.values().iter().inspect(|&&value| bits |= value).map(|&value| value as u32);
    let narrow = UInt32Array::from(narrow.collect::<Vec<u32>>());
    let mark: Metadata = [(NARROWED.to_owned(), String::new())].into_iter().collect();
    let item = Field::clone(item).with_data_type(DataType::UInt32).with_metadata(mark);
    u32::try_from(bits)
        .is_ok()
        .then(|| Arc::new(ListArray::new(item.into(), lists.offsets().clone(), Arc::new(narrow), None)) as ArrayRef)
}

/// Lists that [`narrowed`] has made.
#[derive(Clone, Copy)]
pub(super) struct Narrow<'a> {
    item: &'a Arc<Field>,
    offsets: &'a [i32],
    items: &'a [u32],
}

impl<'a> Narrow<'a> {
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        let DataType::List(item) = array.data_type() else { return None };
        let lists = array.as_list::<i32>();
        let items =
            lists.values().as_primitive_opt::<UInt32Type>().filter(|_| item.metadata().contains_key(NARROWED))?;
        Some(Self { item, offsets: lists.value_offsets(), items: items.values() })
    }

    #[inline(always)]
    fn row(&self, row: usize) -> &'a [u32] {
        &self.items[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    /// Some rows, each at most once. They stay narrow.
    pub fn take(self, rows: &[u32]) -> ArrayRef {
        let offsets = OffsetBuffer::<i32>::from_lengths(rows.iter().map(|&row| self.row(row as usize).len()));
        let mut items = Vec::with_capacity(offsets[rows.len()] as usize);
        for (index, &row) in rows.iter().enumerate() {
            rows.get(index + AHEAD).inspect(|&&ahead| fetch(self.row(ahead as usize)));
            items.extend_from_slice(self.row(row as usize));
        }
        Arc::new(ListArray::new(self.item.clone(), offsets, Arc::new(UInt32Array::from(items)), None))
    }

    fn wide_lists(self, offsets: OffsetBuffer<i32>, items: Vec<i64>) -> ArrayRef {
        let item = Field::clone(self.item).with_data_type(DataType::Int64).with_metadata(Metadata::default());
        Arc::new(ListArray::new(item.into(), offsets, Arc::new(Int64Array::from(items)), None))
    }

    /// Some rows that follow one another, as they were.
    pub fn widened(self, rows: std::ops::Range<usize>) -> ArrayRef {
        let items = &self.items[self.offsets[rows.start] as usize..self.offsets[rows.end] as usize];
        let offsets = OffsetBuffer::from_lengths(rows.map(|row| self.row(row).len()));
        self.wide_lists(offsets, items.iter().map(|&item| item.into()).collect())
    }
}

#[inline(always)]
fn fetch(items: &[u32]) {
    items.first().into_iter().chain(items.last()).for_each(prefetch);
}

/// The rows that `sources` name, each by its place among `parts` and its row there, as they were. `None` if they have
/// too many items for one array.
pub(super) fn gather_widened(parts: &[Narrow], sources: &[(usize, usize)]) -> Option<ArrayRef> {
    let rows: Vec<&[u32]> = sources.iter().map(|&(part, row)| parts[part].row(row)).collect();
    let count = i32::try_from(rows.iter().map(|row| row.len()).sum::<usize>()).ok()?;
    let mut items = Vec::with_capacity(count as usize);
    for (index, row) in rows.iter().enumerate() {
        rows.get(index + AHEAD).inspect(|ahead| fetch(ahead));
        items.extend(row.iter().map(|&item| i64::from(item)));
    }
    Some(parts.first()?.wide_lists(OffsetBuffer::from_lengths(rows.iter().map(|row| row.len())), items))
}
