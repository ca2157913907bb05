//! Finds an expression's columns and checks its types.

use std::fmt::Write;

use arrow_schema::DataType;
use shardmill_base::error::Error;
use shardmill_base::wording::{nearest, quoted_list};

use super::cast::Forms;
use super::datum::{Datum, Scalar};
use super::evaluate::failure;
use super::functions::{Site, built_in, refused};
use super::kind::Kind;
use super::mistake::{Checked, Mistake, Span, shortened};
use super::names::{as_written, is_plain_name, matching};
use super::syntax::{Form, Syntax};
use super::tree::{Expr, Op};
use crate::model::type_name::type_name;

/// A column that an expression may name.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub name: &'a str,
    pub data_type: &'a DataType,
    /// See [`holds_integers`](crate::model::marks::holds_integers).
    pub holds_integers: bool,
}

pub(super) struct Checker<'a> {
    columns: &'a [Input<'a>],
    /// The places in `columns` of those that are read, in the order of their first use.
    pub inputs: Vec<usize>,
    /// The same for all spellings of an expression. Stored signatures hold it, so its form never changes.
    pub canonical: String,
    pub forms: Forms,
}

impl<'a> Checker<'a> {
    pub fn new(columns: &'a [Input<'a>]) -> Self {
        Self { columns, inputs: Vec::new(), canonical: String::new(), forms: Forms::default() }
    }

    pub fn check(&mut self, syntax: &Syntax) -> Checked<Expr> {
        let function = match &syntax.form {
            Form::Call(function) => *function,
            Form::Field(_) => built_in("[]"),
            _ => return self.leaf(syntax),
        };
        self.canonical += function.names[0];
        self.canonical += "(";
        let mut args = Vec::with_capacity(syntax.args.len());
        for arg in &syntax.args {
            args.push(self.check(arg)?);
            self.canonical += ",";
        }
        if let Form::Field(name) = &syntax.form {
            args.push(self.field(&args[0], name, syntax.span));
        }
        self.canonical += ")";
        (function.build)(Site { function, args, span: syntax.span, forms: &mut self.forms })
    }

    /// The name after a dot, as a key. Its letter case counts only if another case could find another value.
    fn field(&mut self, parent: &Expr, name: &str, span: Span) -> Expr {
        let is_any_case = match &parent.data_type {
            DataType::Struct(fields) => {
                let lower = name.to_lowercase();
                fields.iter().filter(|field| field.name().to_lowercase() == lower).count() == 1
            }
            other => other.is_null(),
        };
        self.write_text(&if is_any_case { name.to_lowercase() } else { name.to_owned() });
        Expr::constant(Scalar::Text(name.into()), DataType::Utf8, span)
    }

    fn write_text(&mut self, text: &str) {
        _ = write!(self.canonical, "'{}'", text.replace('\'', "''"));
    }

    fn leaf(&mut self, syntax: &Syntax) -> Checked<Expr> {
        let span = syntax.span;
        let (value, kind) = match &syntax.form {
            Form::Column { name, is_quoted } => return self.column(name, *is_quoted, span),
            Form::Type(data_type) => {
                self.canonical += &type_name(data_type);
                return Ok(Expr::null(data_type.clone(), span));
            }
            &Form::Bool(flag) => {
                _ = write!(self.canonical, "{flag}");
                (Scalar::Bool(flag), Kind::Bool)
            }
            &Form::Int(whole) => {
                _ = write!(self.canonical, "{whole}");
                (Scalar::Int(whole), Kind::Int)
            }
            &Form::Float(real) => {
                _ = write!(self.canonical, "#{:x}", real.to_bits());
                (Scalar::float(real), Kind::Float)
            }
            Form::Text(text) => {
                self.write_text(text);
                (Scalar::Text(text.as_str().into()), Kind::Text)
            }
            Form::Null | Form::Field(_) | Form::Call(_) => {
                self.canonical += "null";
                (Scalar::Null, Kind::Null)
            }
        };
        Ok(Expr::constant(value, kind.data_type(), span))
    }

    fn column(&mut self, name: &str, is_quoted: bool, span: Span) -> Checked<Expr> {
        let found = match matching(self.columns.iter().map(|column| column.name), name)[..] {
            [found] => found,
            [] => return Err(self.unknown(name, is_quoted, span)),
            ref several => {
                let names: Vec<&str> = several.iter().map(|&found| self.columns[found].name).collect();
                return Err(span.mistake(format!("this may be any of {}", quoted_list(&names)), "write its exact name"));
            }
        };
        let column = self.columns[found];
        let place = self.inputs.iter().position(|&input| input == found).unwrap_or_else(|| {
            self.inputs.push(found);
            self.forms.hold_integers.push(column.holds_integers);
            self.inputs.len() - 1
        });
        _ = write!(self.canonical, "${place}");
        Ok(Expr { op: Op::Column(place), args: Vec::new(), data_type: column.data_type.clone(), span })
    }

    fn unknown(&self, name: &str, is_quoted: bool, span: Span) -> Mistake {
        if name.to_lowercase().starts_with("current_")
            && let Some(refusal) = refused(&name.to_lowercase(), span)
        {
            return refusal;
        }
        let names: Vec<&str> = self.columns.iter().map(|column| column.name).collect();
        let error = Error::usage(format!("there is no column `{}`", shortened(name))).with_column(name);
        let longer = names.iter().copied().find(|own| !is_plain_name(own) && own.starts_with(name));
        span.blame(match longer.or_else(|| nearest(name, &names)) {
            Some(near) => error.with_remedy(format!("did you mean `{}`?", as_written(near))),
            None if is_quoted => error.with_remedy("double quotes are for names, so put text in single quotes"),
            None => error.suggesting(name, names),
        })
    }
}

/// Fails if every row would: on a call of constants that stands in no branch.
pub(super) fn check_constants(expr: &Expr) -> Checked<()> {
    let is_branching = matches!(expr.op, Op::And | Op::Or | Op::Case | Op::Coalesce);
    for arg in expr.args.iter().take(if is_branching { 1 } else { usize::MAX }) {
        check_constants(arg)?;
    }
    let constants: Option<Vec<Datum>> = expr.args.iter().map(|arg| arg.value().cloned().map(Datum::One)).collect();
    match (&expr.op, constants) {
        (Op::Call(call), Some(values)) => call.run(&values, None).map(drop).map_err(|own| failure(expr, &values, own)),
        _ => Ok(()),
    }
}
