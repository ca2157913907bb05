//! Columns on their way through the shuffle. Ids and coded numbers stay narrow until their block is put in order.

use std::ops::{Deref, Range};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt8Type, UInt16Type, UInt32Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_buffer::{ArrowNativeType, ToByteSlice};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use shardmill_kernels::{prefetch, scatter, scatter_with};

use crate::coded::to_signed;
use crate::wire;

/// What a carried array stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Form {
    Plain,
    /// `Int32`, as unsigned integers that may be narrower.
    Ids,
    /// Each of its unsigned integers is a place among these numbers, of which none is null.
    Codes(#[serde(with = "wire::one")] ArrayRef),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Columns {
    #[serde(with = "wire")]
    arrays: Vec<ArrayRef>,
    forms: Vec<Form>,
}

impl From<Vec<ArrayRef>> for Columns {
    fn from(arrays: Vec<ArrayRef>) -> Self {
        Self { forms: vec![Form::Plain; arrays.len()], arrays }
    }
}

/// The arrays as they are carried.
impl Deref for Columns {
    type Target = [ArrayRef];

    fn deref(&self) -> &[ArrayRef] {
        &self.arrays
    }
}

impl Columns {
    pub fn push(&mut self, array: ArrayRef, form: Form) {
        self.arrays.push(array);
        self.forms.push(form);
    }

    pub(super) fn part<P: ArrowPrimitiveType>(&self, column: usize, rows: Range<usize>) -> Part<'_, P> {
        let array = &self.arrays[column];
        match &self.forms[column] {
            Form::Plain => Part::Plain(array.as_primitive(), rows),
            Form::Ids => Part::Ids(Unsigned::of(array, rows)),
            Form::Codes(values) => Part::Codes(Unsigned::of(array, rows), values.as_primitive::<P>().values()),
        }
    }

    pub fn bytes(&self) -> usize {
        let values = self.forms.iter().map(|form| match form {
            Form::Codes(values) => values.get_array_memory_size(),
            _ => 0,
        });
        wire::bytes_of(&self.arrays) + values.sum::<usize>()
    }

    /// The type that a column stands for.
    pub fn data_type(&self, column: usize) -> &DataType {
        match &self.forms[column] {
            Form::Plain => self.arrays[column].data_type(),
            Form::Ids => &DataType::Int32,
            Form::Codes(values) => values.data_type(),
        }
    }

    /// Some rows of a column, in the type that it stands for.
    pub fn widened(&self, column: usize, rows: &Range<usize>) -> ArrayRef {
        let own = self.arrays[column].slice(rows.start, rows.len());
        match &self.forms[column] {
            Form::Plain => own,
            Form::Ids => Arc::new(to_signed(&own)),
            Form::Codes(values) => arrow_select::take::take(values, &own, None).expect("each code has a value"),
        }
    }
}

/// Some rows of a column of numbers.
pub(super) enum Part<'a, P: ArrowPrimitiveType> {
    Plain(&'a PrimitiveArray<P>, Range<usize>),
    Ids(Unsigned<'a>),
    Codes(Unsigned<'a>, &'a [P::Native]),
}

pub(super) enum Unsigned<'a> {
    One(&'a [u8]),
    Two(&'a [u16]),
    Four(&'a [u32]),
}

impl<'a> Unsigned<'a> {
    fn of(array: &'a dyn Array, rows: Range<usize>) -> Self {
        match array.data_type() {
            DataType::UInt8 => Self::One(&array.as_primitive::<UInt8Type>().values()[rows]),
            DataType::UInt16 => Self::Two(&array.as_primitive::<UInt16Type>().values()[rows]),
            _ => Self::Four(&array.as_primitive::<UInt32Type>().values()[rows]),
        }
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::One(numbers) => numbers,
            Self::Two(numbers) => numbers.to_byte_slice(),
            Self::Four(numbers) => numbers.to_byte_slice(),
        }
    }

    #[inline]
    fn scatter<T>(&self, positions: &[u32], target: &mut [T], widen: impl Fn(usize) -> T) {
        match self {
            Self::One(numbers) => scatter_with(numbers, positions, target, |own| widen(own.into())),
            Self::Two(numbers) => scatter_with(numbers, positions, target, |own| widen(own.into())),
            Self::Four(numbers) => scatter_with(numbers, positions, target, |own| widen(own as usize)),
        }
    }
}

impl<P: ArrowPrimitiveType> Part<'_, P> {
    /// Asks for its start. Past that the processor reads ahead by itself.
    pub fn prefetch(&self) {
        let (rows, values): (&[u8], &[u8]) = match self {
            Self::Plain(array, rows) => (array.values()[rows.clone()].to_byte_slice(), &[]),
            Self::Ids(ids) => (ids.bytes(), &[]),
            Self::Codes(codes, values) => (codes.bytes(), values.to_byte_slice()),
        };
        [rows, values].into_iter().flat_map(|bytes| bytes.iter().step_by(64).take(8)).for_each(prefetch);
    }

    /// Writes each row's number to its position in `target`.
    pub fn scatter(&self, positions: &[u32], target: &mut [P::Native]) {
        match self {
            Self::Plain(array, rows) => scatter(&array.values()[rows.clone()], positions, target),
            Self::Ids(ids) => ids.scatter(positions, target, P::Native::usize_as),
            Self::Codes(codes, values) => codes.scatter(positions, target, |code| values[code]),
        }
    }
}
