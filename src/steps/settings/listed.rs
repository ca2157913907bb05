//! Conditions on rows, written `[[column, op, value], ...]`, or as a list of such lists of which any may hold.
//!
//! Null and NaN pass no comparison. They are asked for by name, as in `[x, "==", null]`.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Scalar, StringArray};
use arrow_buffer::BooleanBuffer;
use arrow_ord::cmp;
use arrow_schema::{DataType, TimeUnit};
use shardmill_base::config::{Node, Number, Setting, Value};
use shardmill_base::error::Result;
use shardmill_base::signature::signature;
use shardmill_kernels::Interner;

use super::select::named;
use crate::model::lists::arrow_error;
use crate::steps::Column;
use crate::steps::arrays::keys::{KeyType, row_keys};
use crate::steps::arrays::literal::literals;
use crate::steps::arrays::numbers::{cast, nan_as_null, type_holding};
use crate::steps::arrays::numerals::{self, bare_number};
use crate::steps::arrays::times::{self, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Op {
    In,
    NotIn,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Op {
    /// What stands for it in stored signatures, and so never changes.
    fn code(self) -> u8 {
        match self {
            Self::In => 0,
            Self::NotIn => 1,
            Self::Less => 2,
            Self::AtMost => 3,
            Self::Greater => 4,
            Self::AtLeast => 5,
        }
    }
}

const OPS: [(&str, Op); 9] = [
    ("==", Op::In),
    ("!=", Op::NotIn),
    ("<", Op::Less),
    ("<=", Op::AtMost),
    (">", Op::Greater),
    (">=", Op::AtLeast),
    ("in", Op::In),
    ("not in", Op::NotIn),
    ("=", Op::In),
];

#[derive(Clone, Debug)]
struct Condition {
    column: Node,
    op: Op,
    values: Vec<Node>,
}

#[derive(Clone, Debug)]
pub(crate) struct Listed(Vec<Vec<Condition>>);

/// Whether a setting is in this form, and not SQL text or a list of such texts.
pub(super) fn is_listed(setting: Setting) -> bool {
    let items = setting.items();
    let is_op = |item: &Setting| item.choice(&OPS).is_ok();
    // A bare name before the op is what `[price, >=, 1]` and its misspellings start with.
    let is_name = |item: &Setting| item.node.text().is_none_or(|text| !text.contains([' ', '(', '<', '=', '>']));
    let is_triple = items.len() > 1 && (is_op(&items[1]) || is_name(&items[0]));
    setting.is_map()
        || (setting.is_list() && (items.first().is_none_or(|first| first.node.text().is_none()) || is_triple))
}

impl Condition {
    fn parse(setting: Setting) -> Result<Self> {
        let [column, op, value] = setting.items()[..] else {
            return Err(setting
                .error("a condition is `[column, op, value]`, such as `[price, \">=\", 1]`, with the op in quotes"));
        };
        let name = op.text().map_err(|_| op.error("put the op in quotes, as in `\"!=\"`"))?;
        let op = op.choice(&OPS)?;
        if value.is_map() || (value.is_list() && !name.to_lowercase().ends_with("in")) {
            return Err(value
                .error(format!("`{name}` compares with one value"))
                .with_remedy("`in` and `not in` take a list"));
        }
        if matches!(value.node.value, Value::Null) && !matches!(op, Op::In | Op::NotIn) {
            return Err(value
                .error(format!("`{name}` needs a value"))
                .with_remedy("only `==` and `!=` compare with null"));
        }
        column.text()?;
        Ok(Self {
            column: column.node.clone(),
            op,
            values: value.items().iter().map(|item| item.node.clone()).collect(),
        })
    }

    /// `input` is the column's place among those that are read.
    fn test(&self, column: &Column, input: usize) -> Result<Test> {
        let reading = if column.data_type.is_string() { self.reading_of_text()? } else { Reading::AsItIs };
        let is_numerals = matches!(reading, Reading::Numbers(_));
        let data_type = self.common_type(if is_numerals { &DataType::Float64 } else { &column.data_type });
        let values: ArrayRef = match &reading {
            Reading::Times(times) => Arc::new(StringArray::from_iter_values(times.iter().map(|time| time.sortable()))),
            _ => comparable(&literals(self.values.iter(), &column.name, &data_type)?, &data_type)?,
        };
        let mut set = Interner::default();
        set.intern(&row_keys(&values)?);
        let is_sought = column.data_type.is_string() && matches!(self.op, Op::In | Op::NotIn);
        let compact_date = if is_sought { times::first_compact(&self.values) } else { None };
        Ok(Test { input, column: column.name.clone(), op: self.op, values, set, reading, compact_date })
    }

    /// What a column of text is taken as, by the values that it is compared with.
    fn reading_of_text(&self) -> Result<Reading> {
        let Some(first) = self.values.first() else { return Ok(Reading::AsItIs) };
        if let Some(numbers) = self.values.iter().map(bare_number).collect() {
            return Ok(Reading::Numbers(numerals::sorted(numbers)));
        }
        if let Some(mut times) = self.values.iter().map(|value| Time::parse(value.text()?)).collect::<Option<Vec<_>>>()
        {
            times.sort();
            return Ok(Reading::Times(times));
        }
        if matches!(self.op, Op::In | Op::NotIn) {
            return Ok(Reading::AsItIs);
        }
        times::check_bound(first)?;
        let year =
            first.text().filter(|text| text.len() >= 4 && text.bytes().take(4).all(|byte| byte.is_ascii_digit()));
        Ok(year.map_or(Reading::AsItIs, |bound| Reading::SortedDates(bound.to_owned())))
    }

    /// A type that holds both the column's values and the condition's.
    fn common_type(&self, column: &DataType) -> DataType {
        let numbers = || self.values.iter().filter_map(Node::text).filter_map(Number::parse);
        let texts = || self.values.iter().filter_map(Node::text);
        let fits = |scale: i8| {
            texts().all(|text| {
                !text.contains(['e', 'E', 'n', '_', 'x'])
                    && text.split('.').nth(1).map_or(0, str::len) <= scale.max(0) as usize
            })
        };
        match column {
            &(DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) | DataType::Decimal256(..=38, scale))
                if fits(scale) =>
            {
                DataType::Decimal128(38, scale)
            }
            DataType::Date32 if texts().any(|text| text.contains(':')) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            _ if column.is_integer() && numbers().all(|number| type_holding(column, number) == *column) => {
                column.clone()
            }
            _ if column.is_integer() && numbers().all(|number| matches!(number, Number::Whole(_))) => {
                DataType::Decimal128(38, 0)
            }
            DataType::Float16 | DataType::Float32 => DataType::Float32,
            _ if column.is_numeric() => DataType::Float64,
            DataType::FixedSizeBinary(_) => DataType::Binary,
            DataType::Null => DataType::Utf8,
            _ => column.clone(),
        }
    }
}

impl Listed {
    pub fn parse(setting: Setting) -> Result<Self> {
        let depth =
            std::iter::successors(
                Some(setting),
                |outer| if outer.is_list() { outer.items().first().copied() } else { None },
            );
        let all_of = |list: Setting| list.items().into_iter().map(Condition::parse).collect::<Result<Vec<_>>>();
        Ok(Self(match depth.filter(|inner| inner.is_list()).count() {
            0 => return Err(setting.must_be("a condition, such as `\"price >= 1\"`")),
            1 if !setting.items().is_empty() => vec![vec![Condition::parse(setting)?]],
            1 | 2 => vec![all_of(setting)?],
            _ => setting.items().into_iter().map(all_of).collect::<Result<_>>()?,
        }))
    }

    /// Both ends are included, and a null end is open.
    pub fn between(column: &Node, low: &Node, high: &Node) -> Self {
        let ends =
            [(Op::AtLeast, low), (Op::AtMost, high)].into_iter().filter(|(_, end)| !matches!(end.value, Value::Null));
        let condition = |(op, end): (Op, &Node)| Condition { column: column.clone(), op, values: vec![end.clone()] };
        let has_value = Condition { column: column.clone(), op: Op::NotIn, values: Vec::new() };
        Self(vec![ends.map(condition).chain([has_value]).collect()])
    }

    /// Without the conditions on other columns, so that it passes every row that `self` could.
    pub fn only_on(&self, names: &[String]) -> Self {
        let is_known = |condition: &&Condition| names.iter().any(|name| condition.column.text() == Some(name));
        Self(self.0.iter().map(|all| all.iter().filter(is_known).cloned().collect()).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().filter_map(|condition| condition.column.text())
    }

    pub fn bind(&self, columns: &[Column], step: &str) -> Result<Tests> {
        let mut bound = Tests::default();
        let mut parts = Vec::new();
        for conditions in &self.0 {
            let mut tests = Vec::new();
            for condition in conditions {
                let column = named(&condition.column, columns)?;
                KeyType::of(&column.data_type)
                    .ok_or_else(|| column.unsuitable(&condition.column, step, "single values"))?;
                tests.push(condition.test(&column, bound.columns.len())?);
                let mark = |value: &Node| if bare_number(value).is_some() { '#' } else { '=' };
                let spelled =
                    |value: &Node| value.text().map_or(String::new(), |text| format!("{}{text}", mark(value)));
                let texts = condition.values.iter().map(spelled);
                parts.push(format!("{} {} {}", column.lineage, condition.op.code(), signature(texts)));
                bound.columns.push(column);
            }
            bound.any.push(tests);
            parts.push("or".to_owned());
        }
        Ok(Tests { signature: signature(parts), ..bound })
    }
}

/// Conditions, checked against columns.
#[derive(Debug, Default)]
pub(crate) struct Tests {
    /// The ones that it reads, in the order that it takes them.
    pub columns: Vec<Column>,
    pub signature: String,
    any: Vec<Vec<Test>>,
}

#[derive(Debug)]
struct Test {
    input: usize,
    column: String,
    op: Op,
    values: ArrayRef,
    set: Interner,
    reading: Reading,
    /// A value that is sought in text, and may be a date without its dashes.
    compact_date: Option<String>,
}

/// What a column's values are compared as. All but the first are for text.
#[derive(Debug)]
enum Reading {
    AsItIs,
    /// With these, sorted.
    Numbers(Vec<Number>),
    Times(Vec<Time>),
    /// As text, with a bound that may be a year or a month. Dates that do not sort as text are refused.
    SortedDates(String),
}

impl Tests {
    /// Which of `rows` rows pass.
    pub fn select(&self, rows: usize, inputs: &[ArrayRef]) -> Result<BooleanBuffer> {
        self.combine(rows, |test| test.select(&inputs[test.input]))
    }

    /// Whether some row could pass, given the least and the greatest value of each column for which they are known.
    pub fn may_pass(&self, bounds: impl Fn(&Column) -> Option<[ArrayRef; 2]>) -> bool {
        // The bounds of text say nothing of the numbers or times in it.
        let bounds = |test: &Test| match test.reading {
            Reading::AsItIs => bounds(&self.columns[test.input]),
            _ => None,
        };
        let may_pass = |test: &Test| bounds(test).is_none_or(|bounds| test.may_pass(&bounds).unwrap_or(true));
        self.any.iter().any(|tests| tests.iter().all(may_pass))
    }

    fn combine(&self, rows: usize, passes: impl Fn(&Test) -> Result<BooleanBuffer>) -> Result<BooleanBuffer> {
        self.any.iter().try_fold(BooleanBuffer::new_unset(rows), |any, tests| {
            let all =
                tests.iter().try_fold(BooleanBuffer::new_set(rows), |all, test| passes(test).map(|own| &all & &own))?;
            Ok(&any | &all)
        })
    }

    /// For two ranges from [`Listed::between`], whether this one ends before the other starts.
    pub fn ends_before(&self, other: &Self) -> bool {
        let end = |range: &Self, op| range.any[0].iter().find(|test| test.op == op).map(|test| test.values.clone());
        let Some((high, low)) = end(self, Op::AtMost).zip(end(other, Op::AtLeast)) else { return false };
        let common = if high.data_type() == low.data_type() { high.data_type() } else { &DataType::Float64 };
        let ends = cast(&high, common).ok().zip(cast(&low, common).ok());
        ends.is_some_and(|(high, low)| cmp::lt(&high, &low).is_ok_and(|before| before.value(0)))
    }
}

impl Test {
    fn may_pass(&self, [low, high]: &[ArrayRef; 2]) -> Result<bool> {
        let low = comparable(low, self.values.data_type())?;
        let high = comparable(high, self.values.data_type())?;
        if low.is_null(0) || high.is_null(0) || self.values.null_count() > 0 {
            return Ok(true);
        }
        Ok(match self.op {
            Op::NotIn => true,
            Op::In => {
                let above = compare(Op::AtLeast, &self.values, &low)?;
                let below = compare(Op::AtMost, &self.values, &high)?;
                (above.values() & below.values()).count_set_bits() > 0
            }
            Op::Less | Op::AtMost => compare(self.op, &low, &self.values)?.value(0),
            Op::Greater | Op::AtLeast => compare(self.op, &high, &self.values)?.value(0),
        })
    }

    fn select(&self, input: &ArrayRef) -> Result<BooleanBuffer> {
        let column = &self.column;
        let wanted = self.op == Op::In;
        let passes: Option<fn(Ordering) -> bool> = match self.op {
            Op::In | Op::NotIn => None,
            Op::Less => Some(Ordering::is_lt),
            Op::AtMost => Some(Ordering::is_le),
            Op::Greater => Some(Ordering::is_gt),
            Op::AtLeast => Some(Ordering::is_ge),
        };
        if let Some(value) = &self.compact_date {
            times::check_not_compact(input, column, value)?;
        }
        match (&self.reading, passes) {
            (Reading::Numbers(numbers), None) => return numerals::among(input, numbers, wanted),
            (Reading::Numbers(numbers), Some(passes)) => return numerals::ordered(input, column, numbers[0], passes),
            (Reading::Times(times), None) => return times::among(input, column, times, wanted),
            (Reading::Times(times), Some(passes)) => return times::ordered(input, column, times[0], passes),
            (Reading::SortedDates(bound), _) => times::check_sortable(input, column, bound)?,
            (Reading::AsItIs, _) => {}
        }
        let input = comparable(input, self.values.data_type())?;
        if matches!(self.op, Op::In | Op::NotIn) {
            let keys = row_keys(&input)?;
            let slots = self.set.find(&keys);
            let passes = |row: usize| (slots[row] != Interner::ABSENT) == wanted && (wanted || !keys.is_null(row));
            return Ok(BooleanBuffer::collect_bool(slots.len(), passes));
        }
        compare(self.op, &input, &self.values).map(|passed| is_true(&passed))
    }
}

fn compare(op: Op, input: &ArrayRef, value: &ArrayRef) -> Result<BooleanArray> {
    let compare = match op {
        Op::Less => cmp::lt,
        Op::AtMost => cmp::lt_eq,
        Op::Greater => cmp::gt,
        _ => cmp::gt_eq,
    };
    compare(input, &Scalar::new(value)).map_err(arrow_error)
}

fn is_true(flags: &BooleanArray) -> BooleanBuffer {
    flags.nulls().map_or(flags.values().clone(), |nulls| nulls.inner() & flags.values())
}

/// Arrow orders floats by their bits, which sets -0 below 0 and NaN above all.
fn comparable(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let array = nan_as_null(&cast(array, data_type)?);
    Ok(match data_type {
        DataType::Float32 => Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(|value| value + 0.0)),
        DataType::Float64 => Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value + 0.0)),
        _ => array,
    })
}
