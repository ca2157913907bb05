//! Functions of lists, structs and maps.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, ListArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{ArrowError, DataType, Fields};
use shardmill_base::error::Error;

use super::comparisons::comparable;
use super::entry::{Function, Overload, Site, overload};
use crate::expr::cast::{coerce, unify};
use crate::expr::datum::{Datum, held};
use crate::expr::kernel::{Args, Fault, Ordered, Outcome};
use crate::expr::kind::{Kind, described};
use crate::expr::mistake::{Checked, Span, shortened};
use crate::expr::names::matching;
use crate::expr::tree::{Call, Expr};
use crate::model::schema::{DEEPEST, depth_of, item_field, item_type};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        names: &["list_value"],
        usage: "[a, b, ...]",
        about: "A list of these values.",
        example: "[1, null, 2.5]",
        build: list_value,
    },
    Function {
        names: &["[]", "list_extract", "struct_extract"],
        usage: "list[place]; struct.field; map['key']",
        about: "An element, from 1 or from -1 at the end, a field, or a key's value. A missing element or key gives null.",
        example: "[10, 20, 30][-1]",
        build: member,
    },
    Function {
        names: &["list_contains", "list_has", "array_contains"],
        usage: "list_contains(list, x); x in list",
        about: "Whether an element equals `x`.",
        example: "list_contains(['new', 'sale'], 'sale')",
        build: contains,
    },
    Function {
        names: &["list_inner_product", "list_dot_product"],
        usage: "list_inner_product(a, b)",
        about: "The sum of the products of two lists of numbers that are equally long.",
        example: "list_inner_product([1, 2], [3, 4])",
        build: |site| of_vectors(site, |[product, _, _]| product),
    },
    Function {
        names: &["list_cosine_similarity"],
        usage: "list_cosine_similarity(a, b)",
        about: "The cosine of the angle between them, or null if one has only zeros.",
        example: "list_cosine_similarity([1, 0], [3, 4])",
        build: |site| of_vectors(site, |[product, a, b]| (product / (a * b).sqrt()).clamp(-1.0, 1.0)),
    },
];

const UNLIKE_LISTS: &Fault =
    &Fault { problem: "the lists differ in length, or hold a null", remedy: "mend or `filter` the row" };

/// An argument that is a list or a map.
struct Lists<'a> {
    datum: &'a Datum,
    offsets: OffsetBuffer<i32>,
    /// For a map, the struct of its keys and values.
    elements: ArrayRef,
}

impl<'a> Lists<'a> {
    /// The call is strict, so a single value is not null, and is held as an array.
    fn of(args: &Args<'a>, index: usize) -> Self {
        let datum = &args.values[index];
        let array = datum.array(&DataType::Null);
        match array.as_map_opt() {
            Some(maps) => Self { datum, offsets: maps.offsets().clone(), elements: Arc::new(maps.entries().clone()) },
            None => {
                let lists = array.as_list::<i32>();
                Self { datum, offsets: lists.offsets().clone(), elements: lists.values().clone() }
            }
        }
    }

    fn range(&self, row: usize) -> Range<usize> {
        let place = self.datum.place(row);
        self.offsets[place] as usize..self.offsets[place + 1] as usize
    }
}

pub(super) fn length() -> Overload {
    overload(&[Kind::List], Kind::Int, |args| {
        let lists = Lists::of(args, 0);
        args.map(|row| lists.range(row).len() as i64)
    })
}

fn list_value(mut site: Site) -> Checked<Expr> {
    let (values, item) = unify(site.at_least(0)?)?;
    if depth_of(&item) >= DEEPEST {
        return Err(site.span.mistake(format!("lists nest {DEEPEST} levels at most"), "take some out"));
    }
    let field = item_field(item.clone());
    let data_type = DataType::List(field.clone());
    let kernel = move |args: &Args| -> Outcome {
        let rows = args.rows().map_or(1, |rows| rows.len());
        let count = args.values.len();
        i32::try_from(rows * count).map_err(|_| ArrowError::OffsetOverflowError(rows * count))?;
        let columns = args.values.iter().map(|value| value.to_column(&item, rows)).collect::<Result<Vec<_>, _>>()?;
        let places: Vec<(usize, usize)> = (0..rows).flat_map(|row| (0..count).map(move |index| (index, row))).collect();
        let elements = match count {
            0 => arrow_array::new_empty_array(&item),
            _ => arrow_select::interleave::interleave(&columns.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?,
        };
        let offsets = OffsetBuffer::from_repeated_length(count, rows);
        args.give(Arc::new(ListArray::try_new(field.clone(), offsets, elements, None)?))
    };
    Ok(Expr::call(Call::seeing_nulls(Arc::new(kernel)), values, data_type, site.span))
}

fn member(mut site: Site) -> Checked<Expr> {
    let span = site.span;
    let [parent, key] = site.exactly()?;
    match parent.data_type.clone() {
        DataType::Null => Ok(Expr::null(DataType::Null, span)),
        DataType::Struct(fields) => field(parent, &fields, &key, span),
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => value_of_key(parent, pair, key, span),
            _ => Err(site.misfit_of([&parent, &key].into_iter())),
        },
        other => match item_type(&other) {
            Some(item) if key.kind().distance(Kind::Int).is_some() => element(parent, item, key, span),
            Some(_) => Err(key.span.mistake("a list's elements are found by their places", "write `list[1]`")),
            None => Err(parent.span.mistake(
                format!("this is {}, which has no elements or fields", described(&other)),
                "use `json_extract_string` for JSON, `substring` for text, or a `cast` for a list that was saved as text",
            )),
        },
    }
}

fn element(list: Expr, item: &DataType, place: Expr, span: Span) -> Checked<Expr> {
    let kernel = |args: &Args| {
        let (lists, places) = (Lists::of(args, 0), args.ints(1));
        args.pick(&lists.elements, |row| match places.at(row) {
            0 => None,
            place @ 1.. => lists.range(row).nth(place as usize - 1),
            from_end => lists.range(row).nth_back((from_end + 1).unsigned_abs() as usize),
        })
    };
    let args = vec![list, coerce(place, &DataType::Int64)?];
    Ok(Expr::call(Call::strict(Arc::new(kernel)), args, item.clone(), span))
}

fn field(parent: Expr, fields: &Fields, key: &Expr, span: Span) -> Checked<Expr> {
    let name = key.text().ok_or_else(|| key.span.mistake("a field is found by its name", "write `struct.field`"))?;
    let names = || fields.iter().map(|field| field.name().as_str());
    let [place] = matching(names(), name)[..] else {
        return Err(
            span.blame(Error::usage(format!("there is no field `{}`", shortened(name))).suggesting(name, names()))
        );
    };
    let kernel = move |args: &Args| {
        let structs = args.values[0].array(&DataType::Null);
        args.pick(structs.as_struct().column(place), Some)
    };
    Ok(Expr::call(Call::strict(Arc::new(kernel)), vec![parent], fields[place].data_type().clone(), span))
}

/// `sought` in a type that it shares with `elements`, and that type.
fn to_seek(sought: Expr, elements: &DataType, span: Span) -> Checked<(Expr, DataType)> {
    let (mut both, common) = comparable(vec![Expr::null(elements.clone(), span), sought], span)?;
    Ok((both.remove(1), common))
}

/// Elements in the form that their kind is compared in. One that `common` cannot hold equals nothing, and becomes null.
fn to_compare(elements: &ArrayRef, common: &DataType) -> Result<Datum, ArrowError> {
    let is_alike = Kind::of(elements.data_type()) == Kind::of(common);
    Ok(Datum::Many(held(&if is_alike { elements.clone() } else { arrow_cast::cast(elements, common)? })?))
}

/// The first place in `range` whose element equals the second argument's value in `row`.
fn find(args: &Args, row: usize, elements: &Datum, mut range: Range<usize>) -> Option<usize> {
    let (all, sought) = (Ordered::of(elements), args.ordered(1));
    range.find(|&place| !elements.is_null(place) && all.order(place, &sought, row).is_eq())
}

fn value_of_key(map: Expr, pair: &Fields, key: Expr, span: Span) -> Checked<Expr> {
    let (key, common) = to_seek(key, pair[0].data_type(), span)?;
    let kernel = move |args: &Args| {
        let maps = Lists::of(args, 0);
        let entries = maps.elements.as_struct();
        let keys = to_compare(entries.column(0), &common)?;
        args.pick(entries.column(1), |row| find(args, row, &keys, maps.range(row)))
    };
    Ok(Expr::call(Call::strict(Arc::new(kernel)), vec![map, key], pair[1].data_type().clone(), span))
}

pub(super) fn contains(mut site: Site) -> Checked<Expr> {
    let [list, sought] = site.exactly()?;
    if list.kind() == Kind::Null {
        return Ok(Expr::null(DataType::Boolean, site.span));
    }
    let item = item_type(&list.data_type).ok_or_else(|| site.misfit_of([&list, &sought].into_iter()))?;
    let (sought, common) = to_seek(sought, item, site.span)?;
    let kernel = move |args: &Args| {
        let lists = Lists::of(args, 0);
        let elements = to_compare(&lists.elements, &common)?;
        args.map(|row| find(args, row, &elements, lists.range(row)).is_some())
    };
    Ok(Expr::call(Call::strict(Arc::new(kernel)), vec![list, sought], DataType::Boolean, site.span))
}

/// `combine` is given the inner product of the two lists, and that of each with itself.
fn of_vectors(mut site: Site, combine: fn([f64; 3]) -> f64) -> Checked<Expr> {
    let both: [Expr; 2] = site.exactly()?;
    let has_numbers = |list: &Expr| {
        let item = item_type(&list.data_type).map(Kind::of);
        list.kind() == Kind::Null || item.is_some_and(|item| item.is_number() || item == Kind::Null)
    };
    if !both.iter().all(has_numbers) {
        return Err(site.misfit_of(both.iter()));
    }
    let vectors = DataType::List(item_field(DataType::Float64));
    let args = both.into_iter().map(|list| coerce(list, &vectors)).collect::<Checked<_>>()?;
    let kernel = move |args: &Args| {
        let (left, right) = (Lists::of(args, 0), Lists::of(args, 1));
        let [a, b] = [&left, &right].map(|lists| lists.elements.as_primitive::<Float64Type>());
        args.map_or(UNLIKE_LISTS, |row| {
            if left.range(row).len() != right.range(row).len() {
                return None;
            }
            let mut sums = [0.0; 3];
            for (in_a, in_b) in left.range(row).zip(right.range(row)) {
                let (x, y) = (a.is_valid(in_a) && b.is_valid(in_b)).then(|| (a.value(in_a), b.value(in_b)))?;
                sums = [sums[0] + x * y, sums[1] + x * x, sums[2] + y * y];
            }
            Some(combine(sums))
        })
    };
    Ok(Expr::call(Call::strict(Arc::new(kernel)), args, DataType::Float64, site.span))
}
