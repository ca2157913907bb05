//! Chooses the kernel that turns one type into another.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;

use super::numbers::{parse_bool, parse_float, parse_integer, rounded};
use super::text_lists;
use crate::expr::datum::{Datum, Scalar, held};
use crate::expr::kernel::{Args, Fault, Kernel, OUT_OF_CALENDAR, Outcome, RowFault, TOO_LARGE};
use crate::expr::kind::Kind;
use crate::expr::spelling::{write_float, write_time};
use crate::expr::time::calendar::DAY;
use crate::expr::time::{interval, iso};
use crate::model::schema::{integer_range, item_field, item_type};

const REMEDY: &str = "mend or `filter` the value, or use `try_cast`, which gives null";
const OUT_OF_RANGE: &Fault = &Fault { problem: "the cast overflows its type", remedy: REMEDY };
const UNCONVERTIBLE: &Fault = &Fault { problem: "the cast fails", remedy: REMEDY };
const NO_INTEGER: &Fault = &Fault { problem: "the cast finds no integer that its type can hold", remedy: REMEDY };
const NO_NUMBER: &Fault = &Fault { problem: "the cast finds no number that its type can hold", remedy: REMEDY };
const NO_BOOL: &Fault = &Fault { problem: "the cast finds neither true nor false", remedy: REMEDY };
const NO_INTERVAL: &Fault = &Fault { problem: "the cast finds no interval such as `90 minutes`", remedy: REMEDY };
const NO_LIST: &Fault = &Fault { problem: "the cast finds no list such as `[1, 2]`", remedy: REMEDY };
const NO_TIME: &Fault = &Fault {
    problem: "the cast finds no date or time such as `2024-12-31 23:59:00`",
    remedy: "use `strptime` for another format, or `try_cast`, which gives null",
};

fn kernel(run: impl Fn(&Args) -> Outcome + Send + Sync + 'static) -> Option<Kernel> {
    Some(Arc::new(run))
}

fn unchanged() -> Option<Kernel> {
    kernel(|args| Ok(args.values[0].clone()))
}

/// `None` if there is no such cast.
pub(super) fn conversion(from: &DataType, to: &DataType) -> Option<Kernel> {
    let source = Kind::of(from);
    let target = Kind::of(to);
    match (source, target) {
        (Kind::Null, _) => kernel(|_| Ok(Datum::NULL)),
        (Kind::Other, Kind::Other) if from == to => unchanged(),
        (Kind::List, Kind::List) => of_elements(item_type(from)?, item_type(to)?),
        (Kind::Text, Kind::List) => {
            let item = item_type(to)?;
            let splits_at_spaces = Kind::of(item).is_number() || matches!(Kind::of(item), Kind::Bool | Kind::List);
            chained(kernel(move |args| text_to_list(args, splits_at_spaces))?, of_elements(&DataType::Utf8, item)?)
        }
        (Kind::Unsigned | Kind::Decimal, Kind::Text) => through_arrow(from, DataType::Utf8, UNCONVERTIBLE),
        (Kind::Other, Kind::Text) if from.is_binary() => through_arrow(from, DataType::Utf8, UNCONVERTIBLE),
        // Ids are often kept in these types, and have more digits than a float.
        (Kind::Unsigned | Kind::Decimal, Kind::Int | Kind::Unsigned) if !has_decimals(from) => {
            through_arrow(from, to.clone(), OUT_OF_RANGE)
        }
        (Kind::Unsigned | Kind::Decimal, _) => {
            chained(through_arrow(from, DataType::Float64, OUT_OF_RANGE)?, conversion(&DataType::Float64, to)?)
        }
        (_, Kind::Text) => to_text(from),
        (_, Kind::Bool) => to_bool(source),
        (_, Kind::Int | Kind::Unsigned) => to_integer(source, to),
        (Kind::Float, Kind::Float | Kind::Decimal) => narrowed(to),
        (_, Kind::Float | Kind::Decimal) => chained(to_double(source)?, narrowed(to)?),
        _ => to_time(source, target),
    }
}

fn has_decimals(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Decimal32(_, 1..) | Decimal64(_, 1..) | Decimal128(_, 1..) | Decimal256(_, 1..))
}

fn chained(first: Kernel, second: Kernel) -> Option<Kernel> {
    kernel(move |args| match first(args)? {
        Datum::One(Scalar::Null) => Ok(Datum::NULL),
        between => second(&Args { values: &[between], ..*args }),
    })
}

/// For the types that stay in their arrays. Arrow gives null for a value that does not convert.
fn through_arrow(from: &DataType, to: DataType, fault: &'static Fault) -> Option<Kernel> {
    let from = from.clone();
    kernel(move |args| {
        let converted = held(&arrow_cast::cast(&args.values[0].array(&from), &to)?)?;
        let rows = args.rows().unwrap_or_else(|| BooleanBuffer::new_set(1));
        args.each(&rows, |row| if converted.is_null(row) { Err(fault) } else { Ok(Some(())) })?;
        args.give(converted)
    })
}

fn to_text(from: &DataType) -> Option<Kernel> {
    let is_single = matches!(from, DataType::Float16 | DataType::Float32);
    match Kind::of(from) {
        Kind::Text => unchanged(),
        Kind::Bool => kernel(|args| {
            let flags = args.flags(0);
            args.write(|row, text| text.push_str(if flags.at(row) { "true" } else { "false" }))
        }),
        Kind::Int => kernel(|args| {
            let ints = args.ints(0);
            args.write(|row, text| text.push_str(itoa::Buffer::new().format(ints.at(row))))
        }),
        Kind::Float => kernel(move |args| {
            let floats = args.floats(0);
            args.write(|row, text| {
                if is_single { write_float(floats.at(row) as f32, text) } else { write_float(floats.at(row), text) }
            })
        }),
        Kind::Interval => kernel(|args| {
            let intervals = args.intervals(0);
            args.write(|row, text| interval::write(intervals.at(row), text))
        }),
        kind if kind.is_time() => kernel(move |args| {
            let counts = args.ints(0);
            args.try_write(|row, text| write_time(kind, counts.at(row), text).map(Some).ok_or(OUT_OF_CALENDAR))
        }),
        _ => None,
    }
}

fn to_bool(source: Kind) -> Option<Kernel> {
    match source {
        Kind::Bool => unchanged(),
        Kind::Text => kernel(|args| {
            let texts = args.texts(0);
            args.map_or(NO_BOOL, |row| parse_bool(texts.at(row)))
        }),
        Kind::Int | Kind::Float => chained(
            to_double(source)?,
            kernel(|args| {
                let floats = args.floats(0);
                args.map(|row| floats.at(row) != 0.0)
            })?,
        ),
        _ => None,
    }
}

fn to_integer(source: Kind, to: &DataType) -> Option<Kernel> {
    if !matches!(source, Kind::Bool | Kind::Int | Kind::Float | Kind::Text) {
        return None;
    }
    let (low, high) = integer_range(to)?;
    let is_unsigned = *to == DataType::UInt64;
    let fault = if source == Kind::Text { NO_INTEGER } else { OUT_OF_RANGE };
    kernel(move |args| {
        let flags = args.flags(0);
        let ints = args.ints(0);
        let floats = args.floats(0);
        let texts = args.texts(0);
        let whole = |row: usize| {
            let whole = match source {
                Kind::Bool => flags.at(row).into(),
                Kind::Int => ints.at(row).into(),
                Kind::Float => floats.at(row).round_ties_even() as i128,
                _ => parse_integer(texts.at(row))?,
            };
            Some(whole).filter(|whole| (low..=high).contains(whole))
        };
        if is_unsigned {
            args.map_or(fault, |row| Some(whole(row)? as u64))
        } else {
            args.map_or(fault, |row| Some(whole(row)? as i64))
        }
    })
}

fn to_double(source: Kind) -> Option<Kernel> {
    match source {
        Kind::Float => unchanged(),
        Kind::Bool => kernel(|args| {
            let flags = args.flags(0);
            args.map(|row| f64::from(flags.at(row)))
        }),
        Kind::Int => kernel(|args| {
            let ints = args.ints(0);
            args.map(|row| ints.at(row) as f64)
        }),
        Kind::Text => kernel(|args| {
            let texts = args.texts(0);
            args.map_or(NO_NUMBER, |row| parse_float(texts.at(row)))
        }),
        _ => None,
    }
}

/// From a double to the nearest value of a type of floats or decimals.
fn narrowed(to: &DataType) -> Option<Kernel> {
    match *to {
        DataType::Float64 => to_double(Kind::Float),
        DataType::Decimal128(digits, decimals) => kernel(move |args| {
            let floats = args.floats(0);
            let limit = libm::pow(10.0, f64::from(digits) - f64::from(decimals));
            args.map_or(OUT_OF_RANGE, |row| {
                Some(rounded(floats.at(row), decimals.into())).filter(|own| own.abs() < limit)
            })
        }),
        _ => kernel(|args| {
            let floats = args.floats(0);
            args.map_or(OUT_OF_RANGE, |row| {
                let single = f64::from(floats.at(row) as f32);
                (single.is_finite() || floats.at(row).is_infinite()).then_some(single)
            })
        }),
    }
}

fn to_time(source: Kind, target: Kind) -> Option<Kernel> {
    let of_text = |read: fn(&str) -> Option<i64>| {
        kernel(move |args| {
            let texts = args.texts(0);
            args.map_or(NO_TIME, |row| read(texts.at(row)))
        })
    };
    let of_count = |convert: fn(i64) -> Option<i64>| {
        kernel(move |args| {
            let counts = args.ints(0);
            args.map_or(OUT_OF_CALENDAR, |row| convert(counts.at(row)))
        })
    };
    match (source, target) {
        (Kind::Text, Kind::Date) => of_text(|text| Some(iso::timestamp(text)?.date / DAY)),
        (Kind::Text, Kind::Timestamp) => of_text(|text| Some(iso::timestamp(text)?.local)),
        (Kind::Text, Kind::Instant) => of_text(|text| Some(iso::timestamp(text)?.instant)),
        (Kind::Text, Kind::TimeOfDay) => of_text(iso::time_of_day),
        (Kind::Text, Kind::Interval) => kernel(|args| {
            let texts = args.texts(0);
            args.map_or(NO_INTERVAL, |row| interval::parse(texts.at(row)))
        }),
        (Kind::Date, Kind::Timestamp | Kind::Instant) => of_count(|days| days.checked_mul(DAY)),
        (Kind::Timestamp | Kind::Instant, Kind::Date) => of_count(|time| Some(time.div_euclid(DAY))),
        (Kind::Timestamp | Kind::Instant, Kind::TimeOfDay) => of_count(|time| Some(time.rem_euclid(DAY))),
        (Kind::Timestamp | Kind::Instant, Kind::Timestamp | Kind::Instant) => unchanged(),
        _ if source == target && source.is_time() => unchanged(),
        _ => None,
    }
}

fn text_to_list(args: &Args, splits_at_spaces: bool) -> Outcome {
    let texts = args.texts(0);
    let rows = args.rows().unwrap_or_else(|| BooleanBuffer::new_set(1));
    let mut items = StringBuilder::new();
    let mut lengths = vec![0; rows.len()];
    let nulls = args.each(&rows, |row| {
        let own = text_lists::items(texts.at(row), splits_at_spaces).ok_or(NO_LIST)?;
        if items.values_slice().len() + texts.at(row).len() > i32::MAX as usize {
            return Err(TOO_LARGE);
        }
        lengths[row] = own.len();
        items.extend(own);
        Ok(Some(()))
    })?;
    args.give(list_array(OffsetBuffer::from_lengths(lengths), Arc::new(items.finish()), nulls))
}

fn list_array(offsets: OffsetBuffer<i32>, elements: ArrayRef, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(ListArray::new(item_field(elements.data_type().clone()), offsets, elements, nulls))
}

/// Converts the elements of lists. Under `try_cast`, only an element that fails is null, and not its whole list.
fn of_elements(from: &DataType, to: &DataType) -> Option<Kernel> {
    let convert = conversion(from, to)?;
    let list_type = DataType::List(item_field(from.clone()));
    let to = to.clone();
    kernel(move |args| {
        let lists = args.values[0].array(&list_type);
        let lists = lists.as_list::<i32>();
        let offsets = lists.offsets();
        // A list that is a slice of a column still has the whole column's elements.
        let first = offsets[0];
        let count = (offsets[lists.len()] - first) as usize;
        let offsets = OffsetBuffer::new(offsets.iter().map(|offset| offset - first).collect());
        let rows = args.rows().unwrap_or_else(|| BooleanBuffer::new_set(1));
        let mut active = BooleanBufferBuilder::new(count);
        offsets.lengths().zip(&rows).for_each(|(length, is_active)| active.append_n(length, is_active));
        let active = active.finish();

        let elements = [Datum::Many(held(&lists.values().slice(first as usize, count))?)];
        let converted =
            convert(&Args { values: &elements, active: Some(&active), ..*args }).map_err(|own| RowFault {
                row: offsets.partition_point(|&offset| offset as usize <= own.row).clamp(1, lists.len()) - 1,
                ..own
            })?;
        args.give(list_array(offsets, converted.to_column(&to, count)?, lists.nulls().cloned()))
    })
}
