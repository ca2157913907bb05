//! A table's rows as bytes, for the records of runs. Stored state holds this form, so it never changes.
//!
//! A value is a byte that is 0 for null and otherwise 1, and then its content. That is a number's little-endian bytes,
//! a struct's fields, or a length of four bytes followed by the bytes or the items.

use arrow_array::{Array, ArrayRef, RecordBatch, StructArray, make_array};
use arrow_buffer::{BooleanBufferBuilder, Buffer, MutableBuffer, NullBuffer, bit_util};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Fields};
use shardmill_base::error::{Error, Result};

/// How a type's values lie in Arrow's buffers.
#[derive(Clone, Copy)]
enum Layout {
    Null,
    Bits,
    Fixed(usize),
    /// These two have offsets, of 64 bits if so marked.
    Bytes(bool),
    List(bool),
    /// Each child has so many items for each value: one for a struct, and more for a list of fixed size.
    Children(usize),
}

/// With the types of its children.
fn layout_of(data_type: &DataType) -> Option<(Layout, Vec<&DataType>)> {
    use DataType::*;
    Some(match data_type {
        Null => (Layout::Null, vec![]),
        Boolean => (Layout::Bits, vec![]),
        FixedSizeBinary(width) => (Layout::Fixed(*width as usize), vec![]),
        Utf8 | Binary => (Layout::Bytes(false), vec![]),
        LargeUtf8 | LargeBinary => (Layout::Bytes(true), vec![]),
        List(item) | Map(item, _) => (Layout::List(false), vec![item.data_type()]),
        LargeList(item) => (Layout::List(true), vec![item.data_type()]),
        FixedSizeList(item, length) => (Layout::Children(*length as usize), vec![item.data_type()]),
        Struct(fields) => (Layout::Children(1), fields.iter().map(|field| field.data_type()).collect()),
        other => (Layout::Fixed(other.primitive_width()?), vec![]),
    })
}

/// Whether values of this type can be stored so.
pub(crate) fn suits(data_type: &DataType) -> bool {
    cfg!(target_endian = "little") && layout_of(data_type).is_some_and(|(_, children)| children.into_iter().all(suits))
}

fn unsuitable() -> Error {
    Error::internal("a table's rows cannot be stored with their types")
}

/// Gives the bytes of a batch's rows.
pub(crate) struct RowWriter {
    data: ArrayData,
    layout: Layout,
    children: Vec<RowWriter>,
}

impl RowWriter {
    pub fn new(rows: &RecordBatch) -> Result<Self> {
        Self::of(StructArray::from(rows.clone()).into_data())
    }

    fn of(data: ArrayData) -> Result<Self> {
        let (layout, _) = layout_of(data.data_type()).ok_or_else(unsuitable)?;
        let children = data.child_data().iter().cloned().map(Self::of).collect::<Result<_>>()?;
        Ok(Self { data, layout, children })
    }

    pub fn row(&self, row: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(row, &mut bytes);
        bytes
    }

    fn write(&self, row: usize, bytes: &mut Vec<u8>) {
        let data = &self.data;
        let is_valid = data.is_valid(row) && !matches!(self.layout, Layout::Null);
        bytes.push(u8::from(is_valid));
        let at = data.offset() + row;
        match self.layout {
            _ if !is_valid => {}
            Layout::Null => {}
            Layout::Bits => bytes.push(u8::from(bit_util::get_bit(&data.buffers()[0], at))),
            Layout::Fixed(width) => bytes.extend_from_slice(&data.buffers()[0][at * width..][..width]),
            Layout::Bytes(is_large) | Layout::List(is_large) => {
                let offset = |row| {
                    if is_large { data.buffer::<i64>(0)[row] as usize } else { data.buffer::<i32>(0)[row] as usize }
                };
                let range = offset(row)..offset(row + 1);
                bytes.extend((range.len() as u32).to_le_bytes());
                match self.children.first() {
                    Some(items) => range.for_each(|item| items.write(item, bytes)),
                    None => bytes.extend_from_slice(&data.buffers()[1][range]),
                }
            }
            Layout::Children(each) => {
                for child in &self.children {
                    (at * each..(at + 1) * each).for_each(|item| child.write(item, bytes));
                }
            }
        }
    }
}

/// Collects rows that have these fields, as a struct.
pub(crate) struct RowReader {
    data_type: DataType,
    layout: Layout,
    valid: BooleanBufferBuilder,
    values: MutableBuffer,
    ends: Vec<usize>,
    children: Vec<RowReader>,
}

impl RowReader {
    pub fn new(fields: &Fields) -> Result<Self> {
        Self::of(&DataType::Struct(fields.clone()))
    }

    fn of(data_type: &DataType) -> Result<Self> {
        let (layout, children) = layout_of(data_type).ok_or_else(unsuitable)?;
        Ok(Self {
            data_type: data_type.clone(),
            layout,
            valid: BooleanBufferBuilder::new(0),
            values: MutableBuffer::new(0),
            ends: vec![0],
            children: children.into_iter().map(Self::of).collect::<Result<_>>()?,
        })
    }

    pub fn push(&mut self, mut row: &[u8]) -> Result<()> {
        self.read(&mut row).filter(|()| row.is_empty()).ok_or_else(unsuitable)
    }

    fn read(&mut self, bytes: &mut &[u8]) -> Option<()> {
        if *bytes.split_off_first()? == 0 {
            self.push_null();
            return Some(());
        }
        self.valid.append(true);
        match self.layout {
            Layout::Null => {}
            Layout::Bits => self.values.push(*bytes.split_off_first()?),
            Layout::Fixed(width) => self.values.extend_from_slice(bytes.split_off(..width)?),
            Layout::Bytes(_) | Layout::List(_) => {
                let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize;
                self.ends.push(self.ends.last()? + length);
                match self.children.first_mut() {
                    Some(items) => (0..length).try_for_each(|_| items.read(bytes))?,
                    None => self.values.extend_from_slice(bytes.split_off(..length)?),
                }
            }
            Layout::Children(each) => {
                for child in &mut self.children {
                    (0..each).try_for_each(|_| child.read(bytes))?;
                }
            }
        }
        Some(())
    }

    fn push_null(&mut self) {
        self.valid.append(false);
        match self.layout {
            Layout::Null => {}
            Layout::Bits => self.values.push(0u8),
            Layout::Fixed(width) => self.values.extend_zeros(width),
            Layout::Bytes(_) | Layout::List(_) => self.ends.push(self.ends[self.ends.len() - 1]),
            Layout::Children(each) => {
                self.children.iter_mut().for_each(|child| (0..each).for_each(|_| child.push_null()))
            }
        }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        self.into_data().map(make_array)
    }

    fn into_data(mut self) -> Result<ArrayData> {
        let too_long = |_| {
            Error::input("the joined values of one batch are past the limit of 2 GiB")
                .with_remedy("lower `--memory-limit`")
        };
        let offsets = |is_large: bool| -> Result<Buffer> {
            if is_large {
                return Ok(self.ends.iter().map(|&end| end as i64).collect());
            }
            self.ends
                .iter()
                .map(|&end| i32::try_from(end))
                .collect::<Result<Vec<_>, _>>()
                .map(Buffer::from)
                .map_err(too_long)
        };
        let buffers = match self.layout {
            Layout::Null | Layout::Children(_) => vec![],
            Layout::Bits => vec![self.values.iter().map(|&bit| bit != 0).collect()],
            Layout::Fixed(_) => vec![self.values.into()],
            Layout::Bytes(is_large) => vec![offsets(is_large)?, self.values.into()],
            Layout::List(is_large) => vec![offsets(is_large)?],
        };
        let length = self.valid.len();
        let nulls = (!matches!(self.layout, Layout::Null)).then(|| NullBuffer::new(self.valid.finish()));
        let children = self.children.into_iter().map(Self::into_data).collect::<Result<_>>()?;
        let data = ArrayData::builder(self.data_type).len(length).buffers(buffers).nulls(nulls).child_data(children);
        data.build().map_err(Error::internal)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
    use arrow_array::types::Int64Type;
    use arrow_array::{Int64Array, ListArray, NullArray};
    use arrow_schema::Field;

    use super::*;

    #[test]
    fn rows_of_every_layout_come_back() {
        let numbers = Int64Array::from(vec![Some(7), Some(0), None, Some(-3)]);
        let types = ["Int8", "Boolean", "Float64", "Utf8", "LargeUtf8", "Decimal128(9, 2)", "Timestamp(ms, \"UTC\")"];
        let mut columns: Vec<ArrayRef> =
            types.iter().map(|name| arrow_cast::cast(&numbers, &name.parse().unwrap()).unwrap()).collect();
        let pairs = [Some([Some(1), Some(2)]), Some([Some(3), None]), None, Some([Some(5), Some(6)])];
        let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(pairs);
        let item = Arc::new(Field::new_list_field(DataType::Int64, true));
        for data_type in
            [DataType::List(item.clone()), DataType::LargeList(item.clone()), DataType::FixedSizeList(item, 2)]
        {
            columns.push(arrow_cast::cast(&lists, &data_type).unwrap());
        }
        let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
        for row in 0..4 {
            (0..row % 2).for_each(|_| maps.keys().append_value("k"));
            (0..row % 2).for_each(|_| maps.values().append_value(row));
            maps.append(row != 2).unwrap();
        }
        columns.extend([Arc::new(maps.finish()) as ArrayRef, Arc::new(NullArray::new(4))]);
        let batch_of = |columns: &[ArrayRef]| {
            RecordBatch::try_from_iter_with_nullable(
                (0..).zip(columns).map(|(at, own)| (format!("c{at}"), own.clone(), true)),
            )
            .unwrap()
        };
        let (fields, parts, _) = StructArray::from(batch_of(&columns)).into_parts();
        columns.push(Arc::new(StructArray::new(fields, parts, Some(vec![true, true, true, false].into()))));
        let batch = batch_of(&columns).slice(1, 3);

        let writer = RowWriter::new(&batch).unwrap();
        let mut reader = RowReader::new(batch.schema_ref().fields()).unwrap();
        (0..3).for_each(|row| reader.push(&writer.row(row)).unwrap());
        assert_eq!(reader.finish().unwrap().to_data(), StructArray::from(batch).to_data());
    }

    #[test]
    fn the_stored_form_stays() {
        let columns: [(&str, ArrayRef); 2] = [
            ("a", Arc::new(arrow_array::Int16Array::from(vec![258]))),
            ("b", Arc::new(arrow_array::StringArray::from(vec!["x"]))),
        ];
        let writer = RowWriter::new(&RecordBatch::try_from_iter(columns).unwrap()).unwrap();
        assert_eq!(writer.row(0), [1, 1, 2, 1, 1, 1, 0, 0, 0, b'x']);
    }
}
