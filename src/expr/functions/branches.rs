//! Truth values, nulls, choices between values, and casts.

use std::sync::Arc;

use arrow_schema::DataType;

use super::comparisons::compare;
use super::entry::{Function, Site};
use crate::expr::cast::{cast, coerce, unify};
use crate::expr::kernel::Args;
use crate::expr::kind::{Kind, described, plain};
use crate::expr::mistake::{Checked, Span};
use crate::expr::tree::{Call, Comparison, Expr, Op, Relation};
use crate::model::schema::item_type;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        names: &["and"],
        usage: "a and b",
        about: "False if either is false, else null if either is null. A row that `a` settles cannot fail in `b`.",
        example: "false and null",
        build: |site| connective(site, Op::And),
    },
    Function {
        names: &["or"],
        usage: "a or b",
        about: "True if either is true, else null if either is null. A row that `a` settles cannot fail in `b`.",
        example: "false or null",
        build: |site| connective(site, Op::Or),
    },
    Function { names: &["not"], usage: "not a", about: "The opposite.", example: "not 1 > 2", build: not },
    Function {
        names: &["is null"],
        usage: "x is null; x is not null",
        about: "Whether it is null. NaN counts as null.",
        example: "1 / 0 is null",
        build: is_null,
    },
    Function {
        names: &["is true"],
        usage: "a is true; a is not true",
        about: "Whether it is true. It never gives null.",
        example: "null is true",
        build: |site| is_flag(site, true),
    },
    Function {
        names: &["is false"],
        usage: "a is false; a is not false",
        about: "Whether it is false. It never gives null.",
        example: "null is not false",
        build: |site| is_flag(site, false),
    },
    Function {
        names: &["case when"],
        usage: "case when a then x else y end",
        about: "The result of the first condition that is true. With no `else`, the other rows get null.",
        example: "case when 3 > 5 then 'high' when 3 > 1 then 'middle' end",
        build: |mut site| case(site.at_least(3)?, site.span),
    },
    Function {
        names: &["case of"],
        usage: "case x when a then y else z end",
        about: "The result of the first value that equals `x`.",
        example: "case 'buy' when 'click' then 1 when 'buy' then 5 else 0 end",
        build: case_of,
    },
    Function {
        names: &["if"],
        usage: "if(a, x, y)",
        about: "`x` where `a` is true, and else `y`.",
        example: "if(null, 1, 2)",
        build: |mut site| case(site.exactly::<3>()?.into(), site.span),
    },
    Function {
        names: &["coalesce", "ifnull"],
        usage: "coalesce(a, b, ...)",
        about: "The first value that is not null.",
        example: "coalesce(null, 2, 3)",
        build: |mut site| {
            let (args, data_type) = unify(site.at_least(1)?)?;
            Ok(Expr { op: Op::Coalesce, args, data_type, span: site.span })
        },
    },
    Function {
        names: &["nullif"],
        usage: "nullif(a, b)",
        about: "Null if the two are equal, and else `a`.",
        example: "nullif('n/a', 'n/a')",
        build: nullif,
    },
    Function {
        names: &["cast"],
        usage: "cast(x as type); x::type",
        about: "The value in another [type](expressions.md#types). One that does not convert makes its file bad.",
        example: "'[1, 2]'::bigint[]",
        build: |site| convert(site, false),
    },
    Function {
        names: &["try_cast"],
        usage: "try_cast(x as type)",
        about: "The same, with null for a value that does not convert.",
        example: "try_cast('n/a' as double)",
        build: |site| convert(site, true),
    },
];

/// The value as a truth value, which it must be.
pub(crate) fn condition(value: Expr) -> Checked<Expr> {
    if matches!(value.kind(), Kind::Bool | Kind::Null) {
        return coerce(value, &DataType::Boolean);
    }
    let problem = format!("this is {}, where true or false is needed", described(&value.data_type));
    Err(value.span.mistake(problem, "compare it with something, as in `x <> 0`"))
}

fn connective(mut site: Site, op: Op) -> Checked<Expr> {
    let args = site.at_least(2)?.into_iter().map(condition).collect::<Checked<_>>()?;
    Ok(Expr { op, args, data_type: DataType::Boolean, span: site.span })
}

fn not(mut site: Site) -> Checked<Expr> {
    let [value] = site.exactly()?;
    let kernel = |args: &Args| {
        let flags = args.flags(0);
        args.map(|row| !flags.at(row))
    };
    let call = Call::strict(Arc::new(kernel)).with_relation(Relation::Not);
    Ok(Expr::call(call, vec![condition(value)?], DataType::Boolean, site.span))
}

fn is_null(mut site: Site) -> Checked<Expr> {
    let kernel = |args: &Args| args.map(|row| args.values[0].is_null(row));
    Ok(Expr::call(Call::seeing_nulls(Arc::new(kernel)), site.exactly::<1>()?.into(), DataType::Boolean, site.span))
}

fn is_flag(mut site: Site, wanted: bool) -> Checked<Expr> {
    let [value] = site.exactly()?;
    let kernel = move |args: &Args| {
        let flags = args.flags(0);
        args.map(|row| !args.values[0].is_null(row) && flags.at(row) == wanted)
    };
    Ok(Expr::call(Call::seeing_nulls(Arc::new(kernel)), vec![condition(value)?], DataType::Boolean, site.span))
}

/// Takes a test and a result for each branch, and then the last result. Gives the tests and the results.
fn tests_and_results(args: Vec<Expr>) -> (Vec<Expr>, Vec<Expr>) {
    let last = args.len() - 1;
    let mut tests = Vec::new();
    let mut results = Vec::new();
    for (index, arg) in args.into_iter().enumerate() {
        if index % 2 == 0 && index < last { tests.push(arg) } else { results.push(arg) }
    }
    (tests, results)
}

fn case(args: Vec<Expr>, span: Span) -> Checked<Expr> {
    let (conditions, results) = tests_and_results(args);
    branches(conditions, results, span)
}

fn branches(conditions: Vec<Expr>, results: Vec<Expr>, span: Span) -> Checked<Expr> {
    let (results, data_type) = unify(results)?;
    let mut conditions = conditions.into_iter();
    let mut args = Vec::new();
    for result in results {
        args.extend(conditions.next().map(condition).transpose()?);
        args.push(result);
    }
    Ok(Expr { op: Op::Case, args, data_type, span })
}

fn case_of(mut site: Site) -> Checked<Expr> {
    let span = site.span;
    let mut args = site.at_least(4)?;
    let value = args.remove(0);
    let (choices, results) = tests_and_results(args);
    let is_equal = |choice: Expr| compare(value.as_subject(), Comparison::EQUAL, choice, span);
    let conditions = choices.into_iter().map(is_equal).collect::<Checked<_>>()?;
    Ok(value.used_in(branches(conditions, results, span)?))
}

fn nullif(mut site: Site) -> Checked<Expr> {
    let span = site.span;
    let [value, other] = site.exactly()?;
    let is_equal = compare(value.as_subject(), Comparison::EQUAL, other, span)?;
    let results = vec![Expr::null(plain(&value.data_type), span), value.as_subject()];
    let chosen = branches(vec![is_equal], results, span)?;
    Ok(value.used_in(chosen))
}

fn convert(mut site: Site, is_lenient: bool) -> Checked<Expr> {
    let [value, target] = site.exactly()?;
    if std::iter::successors(Some(&target.data_type), |own| item_type(own)).any(DataType::is_string) {
        return site.forms.spell(value, &target.data_type, is_lenient, site.span);
    }
    cast(value, &target.data_type, is_lenient, site.span)
}
