//! What must hold for any text. `fuzz/run` searches for a case where it does not.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, Float64Array, Int64Array, ListArray, StringArray, StructArray, TimestampMicrosecondArray};
use shardmill_base::error::ErrorKind;

use super::check::Input;
use super::expression::Expression;

const ROWS: usize = 4;

fn columns() -> Vec<(&'static str, ArrayRef)> {
    let texts: ArrayRef = Arc::new(StringArray::from(vec![Some("é,b"), Some(""), None, Some("[1, 2]")]));
    let times =
        TimestampMicrosecondArray::from(vec![Some(1_711_846_800_000_000), None, Some(i64::MIN), Some(i64::MAX)]);
    let lists = [Some(vec![Some(1), None]), Some(vec![]), Some(vec![Some(i32::MIN)]), None];
    vec![
        ("n", Arc::new(Int64Array::from(vec![Some(2), Some(i64::MIN), Some(i64::MAX), None]))),
        ("x", Arc::new(Float64Array::from(vec![-0.5, f64::NAN, f64::INFINITY, 1e300]))),
        ("s", texts.clone()),
        ("t", Arc::new(times.with_timezone("UTC"))),
        ("l", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
        ("u", Arc::new(StructArray::try_from(vec![("s", texts)]).expect("one field"))),
    ]
}

/// Text is refused as a mistake, or it gives the same in a batch as for each row alone, or it fails in both.
pub fn check_expression(text: &str) {
    let columns = columns();
    let inputs: Vec<Input> = columns
        .iter()
        .map(|(name, array)| Input { name, data_type: array.data_type(), holds_integers: false })
        .collect();
    let compiled = match Expression::parse(text).and_then(|expression| expression.compile(&inputs)) {
        Ok(compiled) => compiled,
        Err(error) => return assert_eq!(error.kind(), ErrorKind::Usage, "{text}"),
    };
    let rows = |first: usize, count: usize| {
        let arrays: Vec<ArrayRef> = compiled.inputs.iter().map(|&input| columns[input].1.slice(first, count)).collect();
        compiled.evaluate(count, &arrays)
    };
    let alone: Vec<_> = (0..ROWS).map(|row| rows(row, 1)).collect();
    for first in 0..ROWS - 1 {
        for count in 2..=ROWS - first {
            let alone = &alone[first..first + count];
            let Ok(batch) = rows(first, count) else {
                assert!(alone.iter().any(Result::is_err), "{text} fails only in a batch");
                continue;
            };
            assert_eq!(batch.data_type(), &compiled.data_type, "{text}");
            for (row, own) in alone.iter().enumerate() {
                assert_eq!(own.as_ref().ok(), Some(&batch.slice(row, 1)), "{text}");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;
    use crate::expr::functions::SECTIONS;

    #[test]
    fn every_function_takes_or_refuses_any_arguments() {
        const ARGS: [&str; 20] = [
            "n",
            "x",
            "s",
            "t",
            "l",
            "u",
            "null",
            "-1",
            "'day'",
            "'UTC'",
            "'%Y'",
            "''",
            "true",
            "[]",
            "[x]",
            "t::date",
            "interval (n % 9) month",
            "n::ubigint",
            "t::time",
            "[null]",
        ];
        let functions = SECTIONS.iter().flat_map(|(_, parts)| parts.iter().copied().flatten());
        for name in functions.map(|function| function.names[0]) {
            check_expression(&format!("{name}()"));
            for (a, b) in ARGS.iter().flat_map(|a| ARGS.iter().map(move |b| (a, b))) {
                let c = ARGS[xxh3_64(format!("{name}{a}{b}").as_bytes()) as usize % ARGS.len()];
                let forms = match name {
                    "[]" => [format!("({a})[{b}]"), format!("({a}).s"), format!("[{a}, {b}]")],
                    "case of" => [
                        format!("case {a} when {b} then {c} end"),
                        format!("{a} between {b} and {c}"),
                        format!("({a})::varchar"),
                    ],
                    _ if name.starts_with(char::is_alphabetic) => {
                        [format!("{name}({a})"), format!("{name}({a}, {b})"), format!("{name}({a}, {b}, {c})")]
                    }
                    _ => [format!("{name} {a}"), format!("{a} {name} {b}"), format!("{a} {name} {b} {name} {c}")],
                };
                forms.iter().for_each(|text| check_expression(text));
            }
        }
    }

    #[test]
    fn the_deepest_expressions_fit_a_small_stack() {
        let shapes = [
            ("(", "n", ")"),
            ("abs(", "x", ")"),
            ("- ", "x", ""),
            ("not ", "true", ""),
            ("", "x", " + n"),
            ("case when s = 'a' then 0.5 else ", "n", " end"),
            ("nullif(", "s", ", 'a')::varchar"),
            ("(", "x", " between 0 and 1)::int"),
        ];
        let check = move || {
            for (before, core, after) in shapes {
                let nested = |depth: usize| before.repeat(depth) + core + &after.repeat(depth);
                let deepest = (1..1000).take_while(|&depth| Expression::parse(&nested(depth)).is_ok()).last().unwrap();
                assert!((120..=256).contains(&deepest), "{before}{core}{after} nests {deepest} deep");
                check_expression(&nested(deepest));
                assert!(Expression::parse(&nested(20_000)).unwrap_err().to_string().contains("more than 256 levels"));
            }
        };
        std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
    }
}
