//! From the fields of a column to an array of the type that is wanted.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, Int64Array, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field};
use shardmill_base::error::Error;

use super::kinds::{Style, is_null_word, short_digits, small_integer};
use super::rows::Grid;
use crate::model::conform::{Rounding, exact_integer, from_text};
use crate::model::type_name::type_name;
use crate::source::formats::text::blocks::Broken;
use crate::source::formats::text::stream::readable;

pub(super) struct Builder {
    field: Field,
    style: Style,
    values: Values,
    valid: Vec<bool>,
}

enum Values {
    Whole(Vec<i64>),
    Real(Vec<f64>),
    /// Also for the types that Arrow reads from text.
    Text {
        ends: Vec<i32>,
        data: Vec<u8>,
    },
}

impl Builder {
    pub fn new(field: Field, style: Style, rows: usize) -> Self {
        let values = match field.data_type() {
            whole if whole.is_integer() && *whole != DataType::UInt64 => Values::Whole(Vec::with_capacity(rows)),
            real if real.is_floating() => Values::Real(Vec::with_capacity(rows)),
            _ => {
                let mut ends = Vec::with_capacity(rows + 1);
                ends.push(0);
                Values::Text { ends, data: Vec::with_capacity(8 * rows + 16) }
            }
        };
        Self { field, style, values, valid: Vec::with_capacity(rows) }
    }

    /// Each value comes with its place in the text.
    #[inline(always)]
    pub fn extend<'a>(
        &mut self,
        text: &[u8],
        cells: impl Iterator<Item = (usize, &'a [u8])>,
        grid: &Grid,
    ) -> Result<(), Broken> {
        let Self { field, style, values, valid } = self;
        let is_null = |value: &[u8]| grid.is_given_null(value) || is_null_word(value.trim_ascii());
        let refused = |at: usize, value: &[u8]| mismatch(at, &readable(value), field);
        match values {
            Values::Whole(numbers) => {
                for (at, value) in cells {
                    if let Some(number) = short_digits(&text[at..], value.len()).filter(|_| !grid.is_given_null(value))
                    {
                        numbers.push(number);
                        valid.push(!value.is_empty());
                        continue;
                    }
                    let number = match small_integer(value) {
                        Some(number) if !grid.is_given_null(value) => Some(number),
                        _ if is_null(value) => None,
                        _ => Some(whole(value, *style).ok_or_else(|| refused(at, value))?),
                    };
                    numbers.push(number.unwrap_or(0));
                    valid.push(number.is_some());
                }
            }
            Values::Real(numbers) => {
                for (at, value) in cells {
                    let number =
                        (!is_null(value)).then(|| real(value, *style).ok_or_else(|| refused(at, value))).transpose()?;
                    numbers.push(number.unwrap_or(0.0));
                    valid.push(number.is_some());
                }
            }
            Values::Text { ends, data } if field.data_type().is_string() || field.data_type().is_binary() => {
                let keeps_empty = grid.keeps_empty_text();
                for (at, value) in cells {
                    let is_given_null = grid.is_given_null(value);
                    let is_valid = (keeps_empty | !value.is_empty()) & !is_given_null;
                    match text[at..].first_chunk::<16>() {
                        _ if is_given_null => {}
                        // A copy of fixed size is one instruction.
                        Some(window) if value.len() <= window.len() => {
                            data.extend_from_slice(window);
                            data.truncate(data.len() - window.len() + value.len());
                        }
                        _ => data.extend_from_slice(value),
                    }
                    ends.push(data.len() as i32);
                    valid.push(is_valid);
                }
            }
            Values::Text { ends, data } => {
                for (_, value) in cells {
                    let mut number = field.data_type().is_numeric().then(|| style.plain(value.trim_ascii())).flatten();
                    if field.data_type().is_integer() {
                        number = whole(value, *style).map(|whole| whole.to_string()).or(number);
                    }
                    data.extend_from_slice(if is_null(value) {
                        &[]
                    } else {
                        number.as_ref().map_or(value.trim_ascii(), String::as_bytes)
                    });
                    ends.push(data.len() as i32);
                    valid.push(!is_null(value));
                }
            }
        }
        Ok(())
    }

    /// `starts` are where the rows are in the text.
    pub fn finish(self, starts: &[usize], rounding: Rounding) -> Result<ArrayRef, Broken> {
        let valid = NullBuffer::new(BooleanBuffer::collect_bool(self.valid.len(), |row| self.valid[row]));
        let nulls = Some(valid).filter(|valid| valid.null_count() > 0);
        let wanted = self.field.data_type();
        let array: ArrayRef = match self.values {
            Values::Whole(numbers) => Arc::new(Int64Array::new(numbers.into(), nulls)),
            Values::Real(numbers) => Arc::new(Float64Array::new(numbers.into(), nulls)),
            Values::Text { ends, data } => {
                let texts = StringArray::try_new(OffsetBuffer::new(ends.into()), data.into(), nulls);
                Arc::new(texts.map_err(|_| Broken {
                    at: 0,
                    problem: Error::input("from here on, some text is not UTF-8").with_remedy("give `csv.encoding`"),
                })?)
            }
        };
        from_text(&array, wanted, rounding).map_err(|row| {
            mismatch(
                starts.get(row).copied().unwrap_or(0),
                &array_value_to_string(array.as_ref() as &dyn Array, row).unwrap_or_default(),
                &self.field,
            )
        })
    }
}

fn mismatch(at: usize, value: &str, field: &Field) -> Broken {
    let name = field.name();
    let wanted = type_name(field.data_type());
    let value = value.chars().take(60).collect::<String>();
    let found = if value.parse::<i64>().is_ok() {
        "int64"
    } else if value.parse::<u64>().is_ok() {
        "uint64"
    } else if value.parse::<i128>().is_ok() {
        "an integer of more than 64 bits"
    } else if value.parse::<f64>().is_ok() {
        "float64"
    } else {
        "string"
    };
    let problem = Error::input(format!("column `{name}` has `{value}`, which is {found}, but the column is {wanted}"))
        .with_remedy("mend the value, or give another type in `csv.types`");
    Broken { at, problem: problem.with_column(name) }
}

/// pandas writes integers as `3.0` where their column has a null.
fn whole(value: &[u8], style: Style) -> Option<i64> {
    let plain = style.plain(value.trim_ascii())?;
    plain.parse().ok().or_else(|| exact_integer(plain.parse().ok()?))
}

fn real(value: &[u8], style: Style) -> Option<f64> {
    let parse = |plain: &str| {
        let real: f64 = plain.parse().ok()?;
        // An integer that a float would round is an id.
        (real.abs() < (1u64 << 53) as f64 || !plain.parse::<i128>().is_ok_and(|whole| real as i128 != whole))
            .then_some(real)
    };
    match style {
        Style::POINT => parse(std::str::from_utf8(value.trim_ascii()).ok()?),
        _ => parse(&style.plain(value.trim_ascii())?),
    }
}
