//! `list_slice`: Python's `[start:end]` of each list, padded if asked.

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;
use shardmill_base::config::{Node, Number, Setting, Value};
use shardmill_base::error::{Error, Result};
use shardmill_base::shape::{Key, Shape};

use crate::model::lists::{arrow_error, elements, list_of};
use crate::model::schema::{item_field, item_type};
use crate::steps::arrays::literal::literals;
use crate::steps::arrays::numbers::cast;
use crate::steps::{Builder, Needs, Selector, Step};

const LONGEST_PADDING: i64 = 1 << 16;

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::optional("start", Shape::Number, "The first place, from 0, or from the end if negative."),
    Key::optional("end", Shape::Number, "The place after the last."),
    Key::optional("pad", Shape::Flag, "Fills each list on the right to the slice's length."),
    Key::optional("pad_value", Shape::Text, "What it is filled with. Default: 0."),
];

pub(crate) const KEY: Key = Key::required("list_slice", Shape::Table(OPTIONS), "Keeps a part of each list.");

#[derive(Debug)]
struct ListSlice {
    columns: Selector,
    slice: Slice,
    pad_value: Option<Node>,
}

#[derive(Clone, Copy, Debug)]
struct Slice {
    start: i64,
    end: i64,
    /// 0 for no padding.
    padded_length: usize,
}

pub(crate) fn parse(setting: Setting) -> Result<Box<dyn Step>> {
    let options = setting.table_of(OPTIONS)?;
    let place = |place: Setting| match place.number() {
        Ok(Number::Whole(whole)) => Ok(whole.clamp(i32::MIN.into(), i32::MAX.into()) as i64),
        _ => Err(place.must_be("a whole number")),
    };
    let start = options.read("start", place)?.unwrap_or(0);
    let end = options.read("end", place)?;
    let length = match end {
        None => (start < 0).then_some(-start),
        Some(end) => ((start < 0) == (end < 0)).then_some((end - start).max(0)),
    };
    let padded_length = match options.read("pad", Setting::flag)? {
        Some(true) => length.filter(|&length| length <= LONGEST_PADDING).ok_or_else(|| {
            setting.error("`pad` needs a slice of one length, up to 65,536: give `end` with the sign of `start`, or a negative `start` alone")
        })?,
        _ => 0,
    };
    Ok(Box::new(ListSlice {
        columns: Selector::parse(options.require("columns")?)?,
        slice: Slice { start, end: end.unwrap_or(i64::MAX), padded_length: padded_length as usize },
        pad_value: options.get("pad_value").map(|value| value.node.clone()),
    }))
}

impl Step for ListSlice {
    fn needs(&self) -> Needs {
        Needs::default().columns(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let origin = &self.columns.origin;
        let slice = self.slice;
        for column in self.columns.columns(builder.columns())? {
            let item = item_type(&column.data_type).or(Some(&column.data_type).filter(|own| own.is_null()));
            let item = item.ok_or_else(|| column.unsuitable(origin, "list_slice", "lists"))?;
            let text = if item.is_numeric() || item.is_null() || *item == DataType::Boolean { "0" } else { "" };
            let default = Node { value: Value::Scalar { text: text.to_owned(), quoted: true }, ..origin.clone() };
            let value = self.pad_value.as_ref().unwrap_or(&default);
            let padding = match (slice.padded_length, item) {
                (0, _) => arrow_array::new_empty_array(item),
                (_, DataType::Null) if value.text().and_then(Number::parse).is_some() => {
                    literals([value].into_iter(), &column.name, &DataType::Int64)?
                }
                _ => literals([value].into_iter(), &column.name, item)?,
            };
            let options =
                format!("{} {} {} {}", slice.start, slice.end, slice.padded_length, value.text().unwrap_or_default());
            let data_type = DataType::List(item_field(padding.data_type().clone()));
            let made = column.remade("list_slice", options, data_type.clone(), column.role).with_values_of(&column);
            let sliced =
                builder.add_map(&[&column], made, move |inputs| slice.apply(&cast(&inputs[0], &data_type)?, &padding));
            builder.replace(sliced)?;
        }
        Ok(())
    }
}

impl Slice {
    fn apply(self, lists: &ArrayRef, padding: &ArrayRef) -> Result<ArrayRef> {
        let (values, offsets) = elements(lists)?;
        if values.len() + lists.len() * self.padded_length > i32::MAX as usize {
            return Err(
                Error::input("the padded lists of one row group are too large").with_remedy("write smaller row groups")
            );
        }
        let mut indices = Vec::new();
        let mut lengths = Vec::new();
        for ends in offsets.iter().flat_map(|offsets| offsets.windows(2)) {
            let first = i64::from(ends[0]);
            let length = i64::from(ends[1] - ends[0]);
            let before = indices.len();
            let at = |place: i64| (first + if place < 0 { (length + place).max(0) } else { place.min(length) }) as u32;
            indices.extend(at(self.start)..at(self.end));
            indices.resize(indices.len().max(before + self.padded_length), values.len() as u32);
            lengths.push(indices.len() - before);
        }
        let padded = arrow_select::concat::concat(&[&values, padding]).map_err(arrow_error)?;
        let values = arrow_select::take::take(&padded, &UInt32Array::from(indices), None).map_err(arrow_error)?;
        Ok(list_of(values, OffsetBuffer::from_lengths(lengths)))
    }
}
