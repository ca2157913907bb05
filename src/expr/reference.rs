//! The reference page, which is made from the table of functions.

use std::fmt::Write;

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use shardmill_base::error::{Error, Result};

use super::datum::Scalar;
use super::expression::Expression;
use super::functions::SECTIONS;
use super::kind::Kind;
use super::spelling::shown;

const INTRODUCTION: &str = "# Functions

These are the operators and functions of [expressions](expressions.md). Each gives null when an argument is null, unless it says
otherwise. `shardmill functions` prints this page, and computes every example as it does so.
";

/// The reference page of all operators and functions that expressions have, in Markdown.
pub fn functions() -> Result<String> {
    let mut page = INTRODUCTION.to_owned();
    for (title, parts) in SECTIONS {
        _ = write!(page, "\n## {title}\n\n| Form | Meaning | Example |\n| --- | --- | --- |\n");
        for function in parts.iter().copied().flatten() {
            let mut about = function.about.to_owned();
            let aliases = function.names.iter().filter(|name| !name.contains(' ') && !function.usage.contains(**name));
            let aliases: Vec<String> = aliases.filter(|name| **name != "[]").map(|name| format!("`{name}`")).collect();
            if !aliases.is_empty() {
                about += &format!(" Also {}.", aliases.join(", "));
            }
            let forms: Vec<String> = function.usage.split("; ").map(|form| format!("`{form}`")).collect();
            let example = format!("`{}` gives `{}`", function.example, result_of(function.example)?);
            let cells = [forms.join(", "), about, example].map(|cell| cell.replace('|', "\\|"));
            _ = writeln!(page, "| {} |", cells.join(" | "));
        }
    }
    Ok(page)
}

fn result_of(example: &str) -> Result<String> {
    let compiled = Expression::parse(example)?.compile(&[])?;
    let result = compiled.evaluate(1, &[])?;
    if Kind::of(&compiled.data_type) == Kind::List {
        let options = FormatOptions::new().with_null("null");
        return Ok(ArrayFormatter::try_new(&result, &options).map_err(Error::internal)?.value(0).to_string());
    }
    Ok(shown(&Scalar::of_column(&result, 0).map_err(Error::internal)?, &compiled.data_type))
}
