//! Finds a function by its name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use shardmill_base::error::Error;
use shardmill_base::wording::nearest;

use super::entry::Function;
use super::{arithmetic, branches, comparisons, json, nested, numbers, patterns, text, times};
use crate::expr::mistake::{Checked, Mistake, Span, shortened};
use crate::expr::names::is_plain_name;

pub(crate) static SECTIONS: [(&str, &[&[Function]]); 5] = [
    ("Logic", &[comparisons::FUNCTIONS, branches::FUNCTIONS]),
    ("Numbers", &[arithmetic::FUNCTIONS, numbers::FUNCTIONS]),
    ("Text", &[text::FUNCTIONS, patterns::FUNCTIONS]),
    ("Times", &[times::FUNCTIONS]),
    ("Lists, structs, maps and JSON", &[nested::FUNCTIONS, json::FUNCTIONS]),
];

static BY_NAME: LazyLock<BTreeMap<&str, &Function>> = LazyLock::new(|| {
    let all = SECTIONS.iter().flat_map(|(_, parts)| parts.iter().copied().flatten());
    all.flat_map(|function| function.names.iter().map(move |&name| (name, function))).collect()
});

/// What SQL has but a row does not decide, with what to do instead.
const REFUSED: [(&[&str], &str); 3] = [
    (
        &["now", "today", "current_date", "current_time", "current_timestamp", "get_current_timestamp", "age"],
        "use a column or a literal, so that training and serving agree",
    ),
    (&["random", "uuid", "gen_random_uuid", "nextval"], "use the step `sample`, or a `split` with a `seed`"),
    (
        &["count", "sum", "avg", "mean", "min", "max", "median", "stddev", "row_number", "rank", "lag", "lead"],
        "use `join_groupby` for statistics of many rows, or `least` and `greatest` within one",
    ),
];

/// The entry for an operator or a form that the parser knows.
pub(crate) fn built_in(name: &str) -> &'static Function {
    BY_NAME[name]
}

/// The function that a user calls by this name.
pub(crate) fn named(name: &str, span: Span) -> Checked<&'static Function> {
    let name = name.to_lowercase();
    let callable = || BY_NAME.keys().copied().filter(|name| is_plain_name(name));
    BY_NAME.get(name.as_str()).copied().filter(|_| is_plain_name(&name)).ok_or_else(|| {
        refused(&name, span).unwrap_or_else(|| {
            let remedy = match nearest(&name, &callable().collect::<Vec<_>>()) {
                Some(near) => format!("did you mean `{near}`? `shardmill functions` lists them all"),
                None => "`shardmill functions` lists them all".to_owned(),
            };
            span.blame(Error::usage(format!("there is no function `{}`", shortened(&name))).with_remedy(remedy))
        })
    })
}

pub(crate) fn refused(name: &str, span: Span) -> Option<Mistake> {
    let (_, remedy) = REFUSED.iter().find(|(names, _)| names.contains(&name))?;
    Some(span.mistake(format!("`{name}` is no function of the row"), remedy))
}
