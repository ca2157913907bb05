//! Turns values into text, and notes where that is done.
//!
//! A column of integers may widen to floats as files arrive. If `7` then became `7.0`, ids that are made of it would move.

use std::sync::Arc;

use arrow_schema::DataType;

use super::coercion::cast;
use crate::expr::kernel::Args;
use crate::expr::kind::Kind;
use crate::expr::mistake::{Checked, Span};
use crate::expr::spelling::write_float;
use crate::expr::tree::{Call, Expr, Op};

/// A value that an expression writes as text.
#[derive(Clone, Debug)]
pub(crate) struct Spelled {
    /// Its place among the expression's inputs, if it is a bare column.
    pub input: Option<usize>,
    /// What it is written as. Two types that write a value alike have the same name.
    pub form: &'static str,
}

#[derive(Default)]
pub(crate) struct Speller {
    /// By input: whether it has floats or texts that were integers in some files.
    pub hold_integers: Vec<bool>,
    pub spelled: Vec<Spelled>,
}

impl Speller {
    pub fn spell(&mut self, value: Expr, is_lenient: bool, span: Span) -> Checked<Expr> {
        let input = if let Op::Column(place) = value.op { Some(place) } else { None };
        let has_widened = input.is_some_and(|place| self.hold_integers[place]);
        let form = match value.kind() {
            _ if has_widened => Kind::Int.name(),
            Kind::Decimal => "decimal",
            _ if matches!(value.data_type, DataType::Float16 | DataType::Float32) => "float32",
            kind => kind.name(),
        };
        self.spelled.push(Spelled { input, form });
        if has_widened && value.kind() == Kind::Float {
            Ok(integers_spelled(value))
        } else {
            cast(value, &DataType::Utf8, is_lenient, span)
        }
    }
}

/// Floats as text, with `7.0` written as the integer that it was.
fn integers_spelled(floats: Expr) -> Expr {
    let kernel = |args: &Args| {
        let floats = args.floats(0);
        args.write(|row, text| {
            write_float(floats.at(row), text);
            text.truncate(text.strip_suffix(".0").unwrap_or(text).len());
        })
    };
    let span = floats.span;
    Expr::call(Call::strict(Arc::new(kernel)), vec![floats], DataType::Utf8, span)
}
