//! What a function's code is given, and the loops that run it over rows.
//!
//! A kernel says what one row gives. The loops here skip the rows that are null or in another branch, and call it just
//! once if every argument is a single value.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, IntervalMonthDayNanoType};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Float64Array, Int64Array, IntervalMonthDayNanoArray,
    StringArray, UInt32Array, UInt64Array,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, IntervalMonthDayNano, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};

use super::datum::{Datum, Scalar, held};
use super::time::interval;

/// The longest text that a function may make. Without a limit, a few nested `replace` could fill any memory.
pub(super) const LONGEST_TEXT: usize = 64 << 20;

pub(super) type Kernel = Arc<dyn Fn(&Args) -> Outcome + Send + Sync>;
pub(super) type Outcome = Result<Datum, RowFault>;

/// Why a function has no value for its arguments.
#[derive(Debug)]
pub(super) struct Fault {
    pub problem: &'static str,
    pub remedy: &'static str,
}

pub(super) const OVERFLOW: &Fault = &Fault {
    problem: "the result overflows its type",
    remedy: "mend or `filter` the value, or `cast` it to `double` first",
};
pub(super) const OUT_OF_CALENDAR: &Fault = &Fault {
    problem: "the time or the interval overflows",
    remedy: "check the value's unit, or mend or `filter` the value",
};
pub(super) const TOO_LARGE: &Fault = &Fault {
    problem: "a text would be longer than 64 MiB, or a batch larger than 2 GiB",
    remedy: "shorten or `filter` the value",
};

#[derive(Debug)]
pub(super) struct RowFault {
    pub row: usize,
    pub fault: &'static Fault,
}

/// Arrow refuses arrays of the right types only when they outgrow their offsets.
impl From<ArrowError> for RowFault {
    fn from(_: ArrowError) -> Self {
        Self { row: 0, fault: TOO_LARGE }
    }
}

/// What a kernel makes of one row. `None` is null.
pub(super) type Cell<T> = Result<Option<T>, &'static Fault>;

/// A function's arguments, in the kinds that it takes.
#[derive(Clone, Copy)]
pub(super) struct Args<'a> {
    pub values: &'a [Datum],
    /// The rows that reach this call, if not all do. The others may get any value.
    pub active: Option<&'a BooleanBuffer>,
    /// A row is null if any of its arguments is.
    pub is_strict: bool,
    /// A fault gives null.
    pub is_lenient: bool,
}

/// An argument's values by row. What it gives for a null has no meaning.
#[derive(Clone, Copy)]
pub(super) struct Values<'a, T> {
    values: &'a [T],
    /// Zero for a single value, so that every row finds it without a branch.
    mask: usize,
}

impl<T: Copy> Values<'_, T> {
    #[inline]
    pub fn at(&self, row: usize) -> T {
        self.values[row & self.mask]
    }
}

#[derive(Clone, Copy)]
pub(super) enum Texts<'a> {
    One(&'a str),
    Many(&'a StringArray),
}

impl<'a> Texts<'a> {
    #[inline]
    pub fn at(&self, row: usize) -> &'a str {
        match self {
            Self::One(text) => text,
            Self::Many(texts) => texts.value(row),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Flags<'a> {
    One(bool),
    Many(&'a BooleanBuffer),
}

impl Flags<'_> {
    #[inline]
    pub fn at(&self, row: usize) -> bool {
        match self {
            Self::One(flag) => *flag,
            Self::Many(flags) => flags.value(row),
        }
    }
}

/// Values of any kind that has an order.
#[derive(Clone, Copy)]
pub(super) enum Ordered<'a> {
    Flags(Flags<'a>),
    Ints(Values<'a, i64>),
    Floats(Values<'a, f64>),
    Texts(Texts<'a>),
    Intervals(Values<'a, IntervalMonthDayNano>),
    /// Nulls, which are never compared.
    None,
}

impl<'a> Ordered<'a> {
    pub fn of(datum: &'a Datum) -> Self {
        fn one<T>(value: &T) -> Values<'_, T> {
            Values { values: std::slice::from_ref(value), mask: 0 }
        }
        fn many<P: ArrowPrimitiveType>(array: &ArrayRef) -> Values<'_, P::Native> {
            Values { values: array.as_primitive::<P>().values(), mask: usize::MAX }
        }
        match datum {
            Datum::One(Scalar::Bool(flag)) => Self::Flags(Flags::One(*flag)),
            Datum::One(Scalar::Int(whole)) => Self::Ints(one(whole)),
            Datum::One(Scalar::Float(real)) => Self::Floats(one(real)),
            Datum::One(Scalar::Text(text)) => Self::Texts(Texts::One(text)),
            Datum::One(Scalar::Interval(interval)) => Self::Intervals(one(interval)),
            Datum::One(Scalar::Null | Scalar::Other(_)) => Self::None,
            Datum::Many(array) => match array.data_type() {
                DataType::Boolean => Self::Flags(Flags::Many(array.as_boolean().values())),
                DataType::Int64 => Self::Ints(many::<Int64Type>(array)),
                DataType::Float64 => Self::Floats(many::<Float64Type>(array)),
                DataType::Utf8 => Self::Texts(Texts::Many(array.as_string())),
                DataType::Interval(_) => Self::Intervals(many::<IntervalMonthDayNanoType>(array)),
                _ => Self::None,
            },
        }
    }

    /// How a row stands to a row of other values of the same kind. Neither is null.
    #[inline(always)]
    pub fn order(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        match (self, other) {
            (Self::Ints(own), Self::Ints(other)) => own.at(row).cmp(&other.at(other_row)),
            (Self::Floats(own), Self::Floats(other)) => {
                own.at(row).partial_cmp(&other.at(other_row)).unwrap_or(Ordering::Equal)
            }
            (Self::Texts(own), Self::Texts(other)) => own.at(row).cmp(other.at(other_row)),
            (Self::Flags(own), Self::Flags(other)) => own.at(row).cmp(&other.at(other_row)),
            (Self::Intervals(own), Self::Intervals(other)) => interval::order(own.at(row), other.at(other_row)),
            _ => Ordering::Equal,
        }
    }
}

/// A value that a kernel can give.
pub(super) trait Output: Copy + Default {
    fn scalar(self) -> Scalar;
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>) -> ArrayRef;
    fn is_nan(self) -> bool {
        false
    }
}

impl Output for bool {
    fn scalar(self) -> Scalar {
        Scalar::Bool(self)
    }
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(values.len(), |row| values[row]), nulls))
    }
}

impl Output for i64 {
    fn scalar(self) -> Scalar {
        Scalar::Int(self)
    }
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(Int64Array::new(values.into(), nulls))
    }
}

impl Output for u64 {
    fn scalar(self) -> Scalar {
        Scalar::Other(Self::array(vec![self], None))
    }
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(UInt64Array::new(values.into(), nulls))
    }
}

impl Output for f64 {
    fn scalar(self) -> Scalar {
        Scalar::float(self)
    }
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(Float64Array::new(values.into(), nulls))
    }
    fn is_nan(self) -> bool {
        f64::is_nan(self)
    }
}

impl Output for IntervalMonthDayNano {
    fn scalar(self) -> Scalar {
        Scalar::Interval(self)
    }
    fn array(values: Vec<Self>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(IntervalMonthDayNanoArray::new(values.into(), nulls))
    }
}

impl<'a> Args<'a> {
    pub fn ints(&self, index: usize) -> Values<'a, i64> {
        if let Ordered::Ints(values) = self.ordered(index) { values } else { Values { values: &[0], mask: 0 } }
    }

    pub fn floats(&self, index: usize) -> Values<'a, f64> {
        if let Ordered::Floats(values) = self.ordered(index) { values } else { Values { values: &[0.0], mask: 0 } }
    }

    pub fn intervals(&self, index: usize) -> Values<'a, IntervalMonthDayNano> {
        match self.ordered(index) {
            Ordered::Intervals(values) => values,
            _ => Values { values: &[IntervalMonthDayNano::ZERO], mask: 0 },
        }
    }

    pub fn texts(&self, index: usize) -> Texts<'a> {
        if let Ordered::Texts(texts) = self.ordered(index) { texts } else { Texts::One("") }
    }

    pub fn flags(&self, index: usize) -> Flags<'a> {
        if let Ordered::Flags(flags) = self.ordered(index) { flags } else { Flags::One(false) }
    }

    /// An optional argument that was left out reads as null does.
    pub fn ordered(&self, index: usize) -> Ordered<'a> {
        self.values.get(index).map_or(Ordered::None, Ordered::of)
    }

    /// The rows to compute, or `None` if every argument is a single value.
    pub fn rows(&self) -> Option<BooleanBuffer> {
        let mut rows = None::<BooleanBuffer>;
        for value in self.values {
            let Datum::Many(array) = value else { continue };
            let all = || self.active.cloned().unwrap_or_else(|| BooleanBuffer::new_set(array.len()));
            let rows = rows.get_or_insert_with(all);
            if self.is_strict
                && let Some(valid) = array.nulls()
            {
                *rows = &*rows & valid.inner();
            }
        }
        rows
    }

    /// Calls `compute` for each of `rows`, and returns those for which it has found a value.
    #[inline]
    pub fn each(
        &self,
        rows: &BooleanBuffer,
        mut compute: impl FnMut(usize) -> Cell<()>,
    ) -> Result<Option<NullBuffer>, RowFault> {
        let mut valid = BooleanBufferBuilder::new(rows.len());
        valid.append_buffer(rows);
        for row in rows.set_indices() {
            match compute(row) {
                Ok(Some(())) => {}
                Err(fault) if !self.is_lenient => return Err(RowFault { row, fault }),
                _ => valid.set_bit(row, false),
            }
        }
        Ok(Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0))
    }

    fn single<T>(&self, cell: Cell<T>, scalar: impl FnOnce(T) -> Scalar) -> Outcome {
        match cell {
            Ok(Some(value)) => Ok(Datum::One(scalar(value))),
            Err(fault) if !self.is_lenient => Err(RowFault { row: 0, fault }),
            _ => Ok(Datum::NULL),
        }
    }

    /// For a function that may fail or give null.
    pub fn try_map<T: Output>(&self, mut compute: impl FnMut(usize) -> Cell<T>) -> Outcome {
        let Some(rows) = self.rows() else { return self.single(compute(0), T::scalar) };
        let mut values = vec![T::default(); rows.len()];
        let nulls = self.each(&rows, |row| {
            let value = compute(row)?.filter(|value| !value.is_nan());
            Ok(value.map(|value| values[row] = value))
        })?;
        Ok(Datum::Many(T::array(values, nulls)))
    }

    pub fn map<T: Output>(&self, mut compute: impl FnMut(usize) -> T) -> Outcome {
        self.try_map(|row| Ok(Some(compute(row))))
    }

    /// For a function whose `None` is this fault.
    pub fn map_or<T: Output>(&self, fault: &'static Fault, mut compute: impl FnMut(usize) -> Option<T>) -> Outcome {
        self.try_map(|row| compute(row).map(Some).ok_or(fault))
    }

    /// For a function that gives text, which it appends to the string.
    pub fn try_write(&self, mut write: impl FnMut(usize, &mut String) -> Cell<()>) -> Outcome {
        self.write_rows(&mut write)
    }

    pub fn write(&self, mut write: impl FnMut(usize, &mut String)) -> Outcome {
        self.write_rows(&mut |row, text| {
            write(row, text);
            Ok(Some(()))
        })
    }

    fn write_rows(&self, write: &mut dyn FnMut(usize, &mut String) -> Cell<()>) -> Outcome {
        let mut text = String::new();
        let Some(rows) = self.rows() else {
            let cell = write(0, &mut text);
            return self.single(cell, |()| Scalar::Text(text.into()));
        };
        let mut offsets = Vec::with_capacity(rows.len() + 1);
        let nulls = self.each(&rows, |row| {
            let start = text.len();
            offsets.resize(row + 1, start as i32);
            let mut cell = write(row, &mut text);
            if text.len() > i32::MAX as usize {
                cell = Err(TOO_LARGE);
            }
            if !matches!(cell, Ok(Some(()))) {
                text.truncate(start);
            }
            cell
        })?;
        offsets.resize(rows.len() + 1, text.len() as i32);
        let texts = StringArray::try_new(OffsetBuffer::new(offsets.into()), text.into_bytes().into(), nulls)?;
        Ok(Datum::Many(Arc::new(texts)))
    }

    /// For a function that gives one of `values`, such as the elements of lists, by its place there.
    pub fn pick(&self, values: &ArrayRef, mut place: impl FnMut(usize) -> Option<usize>) -> Outcome {
        let Some(rows) = self.rows() else {
            return Ok(Datum::One(place(0).map_or(Ok(Scalar::Null), |place| Scalar::of_column(values, place))?));
        };
        let mut places = vec![0; rows.len()];
        let nulls = self.each(&rows, |row| Ok(place(row).map(|place| places[row] = place as u32)))?;
        let taken = arrow_select::take::take(values, &UInt32Array::new(places.into(), nulls), None)?;
        Ok(Datum::Many(held(&taken)?))
    }

    /// For a function that makes its own array, which has one row if every argument is a single value.
    pub fn give(&self, array: ArrayRef) -> Outcome {
        let is_single = self.values.iter().all(|value| matches!(value, Datum::One(_)));
        Ok(if is_single { Datum::One(Scalar::at(&array, 0)) } else { Datum::Many(array) })
    }
}

/// For each row, its value in the source that `sources_of_rows` names. All sources have the type `data_type`.
pub(super) fn interleave(sources: &[Datum], sources_of_rows: &[u32], data_type: &DataType) -> Outcome {
    if data_type.is_null() {
        return Ok(Datum::NULL);
    }
    let arrays: Vec<ArrayRef> = sources.iter().map(|source| source.array(data_type)).collect();
    let place = |(row, &source): (usize, &u32)| (source as usize, sources[source as usize].place(row));
    let places: Vec<(usize, usize)> = sources_of_rows.iter().enumerate().map(place).collect();
    let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
    Ok(Datum::Many(arrow_select::interleave::interleave(&arrays, &places)?))
}
