//! Comparing values.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::entry::{Function, Site};
use crate::expr::bounds::order;
use crate::expr::cast::{coerce, unify};
use crate::expr::datum::{Datum, Scalar};
use crate::expr::kernel::{Args, Ordered, Outcome, interleave};
use crate::expr::kind::{Kind, described};
use crate::expr::mistake::{Checked, Span};
use crate::expr::tree::{Call, Comparison, Expr, Op, Relation};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        names: &["=", "=="],
        usage: "a = b",
        about: "Whether two values are equal. Text in quotes takes the type of the other side.",
        example: "date '2024-03-01' = '2024-3-1'",
        build: |site| comparison(site, Comparison::EQUAL),
    },
    Function {
        names: &["<>", "!="],
        usage: "a <> b",
        about: "Whether they differ.",
        example: "1 <> 1.0",
        build: |site| comparison(site, Comparison::EQUAL.negated()),
    },
    Function {
        names: &["<"],
        usage: "a < b",
        about: "Whether `a` is less. Text is in the order of its code points.",
        example: "'Z' < 'a'",
        build: |site| comparison(site, Comparison::LESS),
    },
    Function {
        names: &["<="],
        usage: "a <= b",
        about: "Whether `a` is less or equal.",
        example: "2 <= 2",
        build: |site| comparison(site, Comparison::GREATER.negated()),
    },
    Function {
        names: &[">"],
        usage: "a > b",
        about: "Whether `a` is greater.",
        example: "2 > null",
        build: |site| comparison(site, Comparison::GREATER),
    },
    Function {
        names: &[">="],
        usage: "a >= b",
        about: "Whether `a` is greater or equal.",
        example: "interval 1 day >= interval 24 hours",
        build: |site| comparison(site, Comparison::LESS.negated()),
    },
    Function {
        names: &["is distinct from"],
        usage: "a is distinct from b; a is not distinct from b",
        about: "Whether they differ, with null as a value like any other.",
        example: "1 is distinct from null",
        build: distinct,
    },
    Function {
        names: &["between"],
        usage: "x between low and high; x not between low and high",
        about: "Whether `x` lies in the range, with both ends included.",
        example: "5 between 1 and 5",
        build: between,
    },
    Function {
        names: &["in"],
        usage: "x in (a, b); x not in (a, b)",
        about: "Whether `x` is one of the values. If it is not and one of them is null, the result is null.",
        example: "'buy' in ('click', 'buy')",
        build: among,
    },
    Function {
        names: &["greatest"],
        usage: "greatest(a, b, ...)",
        about: "The greatest of the values that are not null.",
        example: "greatest(3, null, 7)",
        build: |site| extreme(site, Ordering::Greater),
    },
    Function {
        names: &["least"],
        usage: "least(a, b, ...)",
        about: "The least of the values that are not null.",
        example: "least(3, 2.5)",
        build: |site| extreme(site, Ordering::Less),
    },
];

/// Brings values to one type that has an order.
pub(super) fn comparable(values: Vec<Expr>, span: Span) -> Checked<(Vec<Expr>, DataType)> {
    let (values, common) = unify(values)?;
    match Kind::of(&common) {
        Kind::Unsigned => {
            let signed = values.into_iter().map(|value| coerce(value, &DataType::Int64));
            Ok((signed.collect::<Checked<_>>()?, DataType::Int64))
        }
        Kind::List | Kind::Other => Err(span.mistake(
            format!("values of {} cannot be compared", described(&common)),
            "compare their elements or fields, or `cast` them",
        )),
        _ => Ok((values, common)),
    }
}

fn comparison(mut site: Site, comparison: Comparison) -> Checked<Expr> {
    let [left, right] = site.exactly()?;
    compare(left, comparison, right, site.span)
}

pub(super) fn compare(left: Expr, comparison: Comparison, right: Expr, span: Span) -> Checked<Expr> {
    let kernel = move |args: &Args| match (args.ordered(0), args.ordered(1)) {
        // The commonest kinds get a loop that does not look at the kind in each row.
        (Ordered::Ints(left), Ordered::Ints(right)) => {
            args.map(|row| comparison.passes(left.at(row).cmp(&right.at(row))))
        }
        (left, right) => args.map(|row| comparison.passes(left.order(row, &right, row))),
    };
    let call = Call::strict(Arc::new(kernel)).with_relation(Relation::Comparison(comparison));
    Ok(Expr::call(call, comparable(vec![left, right], span)?.0, DataType::Boolean, span))
}

fn distinct(mut site: Site) -> Checked<Expr> {
    let kernel = |args: &Args| {
        let left = args.ordered(0);
        let right = args.ordered(1);
        args.map(|row| match (args.values[0].is_null(row), args.values[1].is_null(row)) {
            (false, false) => left.order(row, &right, row).is_ne(),
            (is_left_null, is_right_null) => is_left_null != is_right_null,
        })
    };
    let (args, _) = comparable(site.exactly::<2>()?.into(), site.span)?;
    Ok(Expr::call(Call::seeing_nulls(Arc::new(kernel)), args, DataType::Boolean, site.span))
}

fn between(mut site: Site) -> Checked<Expr> {
    let span = site.span;
    let (mut ends, _) = comparable(site.exactly::<3>()?.into(), span)?;
    let value = ends.remove(0);
    let within = |(end, outside): (Expr, Comparison)| compare(value.as_subject(), outside.negated(), end, span);
    let tests = ends.into_iter().zip([Comparison::LESS, Comparison::GREATER]).map(within).collect::<Checked<_>>()?;
    Ok(value.used_in(Expr { op: Op::And, args: tests, data_type: DataType::Boolean, span }))
}

fn among(mut site: Site) -> Checked<Expr> {
    let span = site.span;
    let (mut choices, common) = comparable(site.at_least(2)?, span)?;
    let value = choices.remove(0);
    let Some(constants) = choices.iter().map(|choice| choice.value().cloned()).collect::<Option<Vec<Scalar>>>() else {
        let is_equal = |choice: Expr| compare(value.as_subject(), Comparison::EQUAL, choice, span);
        let tests = choices.into_iter().map(is_equal).collect::<Checked<_>>()?;
        return Ok(value.used_in(Expr { op: Op::Or, args: tests, data_type: DataType::Boolean, span }));
    };
    let (nulls, mut constants): (Vec<_>, Vec<_>) = constants.into_iter().partition(|own| matches!(own, Scalar::Null));
    constants.sort_by(order);
    let arrays: Vec<ArrayRef> = constants.iter().map(|own| Datum::One(own.clone()).array(&common)).collect();
    let Ok(sorted) = arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())
    else {
        // It has nothing but nulls to join.
        return Ok(Expr::null(DataType::Boolean, span));
    };
    let places: Vec<usize> = (0..sorted.len()).collect();
    let sorted = Datum::Many(sorted);
    let kernel = move |args: &Args| {
        let values = args.ordered(0);
        let sorted = Ordered::of(&sorted);
        args.try_map(|row| {
            let is_found = places.binary_search_by(|&place| sorted.order(place, &values, row)).is_ok();
            Ok((is_found || nulls.is_empty()).then_some(is_found))
        })
    };
    let call = Call::strict(Arc::new(kernel)).with_relation(Relation::Among(constants));
    Ok(Expr::call(call, vec![value], DataType::Boolean, span))
}

fn extreme(mut site: Site, wanted: Ordering) -> Checked<Expr> {
    let (args, common) = comparable(site.at_least(1)?, site.span)?;
    let data_type = common.clone();
    let kernel = move |args: &Args| -> Outcome {
        let all: Vec<Ordered> = args.values.iter().map(Ordered::of).collect();
        let best = |row: usize| {
            let present = (0..all.len()).filter(|&index| !args.values[index].is_null(row));
            let better =
                |best: usize, next: usize| if all[next].order(row, &all[best], row) == wanted { next } else { best };
            present.reduce(better).unwrap_or(0)
        };
        match args.rows() {
            None => Ok(args.values[best(0)].clone()),
            Some(rows) => {
                interleave(args.values, &(0..rows.len()).map(|row| best(row) as u32).collect::<Vec<_>>(), &common)
            }
        }
    };
    Ok(Expr::call(Call::seeing_nulls(Arc::new(kernel)), args, data_type, site.span))
}
