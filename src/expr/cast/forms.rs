//! Notes the places where a result rests on the type of a value, and not on the value alone.
//!
//! A column may widen as files arrive, as from integers to floats. `7` would then be written `7.0`, and a large product
//! would lose digits, so ids that are made of them would move. The engine compares these notes before and after.

use std::sync::Arc;

use arrow_schema::DataType;

use super::coercion::cast;
use crate::expr::kernel::Args;
use crate::expr::kind::Kind;
use crate::expr::mistake::{Checked, Span};
use crate::expr::spelling::write_float;
use crate::expr::tree::{Call, Expr, Op};
use crate::model::schema::item_type;
use crate::model::type_name::type_name;

#[derive(Default)]
pub(crate) struct Forms {
    /// By input: whether it has floats or texts that were integers in some files.
    pub hold_integers: Vec<bool>,
    /// For each such place, a name that is the same for all types that give the same results there.
    pub noted: Vec<String>,
}

impl Forms {
    /// Casts a value to text, or to lists of text.
    pub fn spell(&mut self, value: Expr, target: &DataType, is_lenient: bool, span: Span) -> Checked<Expr> {
        let has_widened = target.is_string() && matches!(value.op, Op::Column(place) if self.hold_integers[place]);
        self.noted.push(if has_widened { Kind::Int.name().to_owned() } else { spelled_as(&value.data_type) });
        if has_widened && value.kind() == Kind::Float {
            return Ok(integers_spelled(value));
        }
        cast(value, target, is_lenient, span)
    }

    /// Integers compute exactly, and floats do not.
    pub fn note_arithmetic(&mut self, operands: &[Expr]) {
        let has = |kind: &Kind| operands.iter().any(|operand| operand.kind() == *kind);
        let form = [Kind::Null, Kind::Float, Kind::Decimal].into_iter().find(has).unwrap_or(Kind::Int);
        self.noted.push(form.name().to_owned());
    }
}

fn spelled_as(data_type: &DataType) -> String {
    match (Kind::of(data_type), item_type(data_type), data_type) {
        (_, Some(item), _) => spelled_as(item),
        (_, _, DataType::Float16 | DataType::Float32) => type_name(&DataType::Float32),
        (
            _,
            _,
            DataType::Decimal32(_, scale)
            | DataType::Decimal64(_, scale)
            | DataType::Decimal128(_, scale)
            | DataType::Decimal256(_, scale),
        ) => {
            format!("a decimal with {scale} places")
        }
        (kind, ..) => kind.name().to_owned(),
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
