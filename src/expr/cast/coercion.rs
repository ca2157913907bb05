//! Puts conversions into the tree.

use arrow_schema::DataType;

use super::conversion::conversion;
use crate::expr::kind::{Kind, common_type, described, held_as};
use crate::expr::mistake::{Checked, Span};
use crate::expr::tree::{Call, Expr, Relation};

/// `cast`, or if `is_lenient`, `try_cast`.
pub(crate) fn cast(value: Expr, target: &DataType, is_lenient: bool, span: Span) -> Checked<Expr> {
    // A decimal type rounds and limits, and the result is a float as all decimals are.
    let data_type = if target.is_decimal() { DataType::Float64 } else { target.clone() };
    if value.kind() == Kind::Null {
        return Ok(Expr::null(data_type, span));
    }
    if value.data_type == *target && !target.is_decimal() {
        return Ok(value);
    }
    let Some(kernel) = conversion(&value.data_type, target) else {
        let remedy = match (value.kind(), Kind::of(target)) {
            (from, to) if from.is_number() && to.is_time() => {
                "use `to_timestamp` for seconds, or `epoch_ms` for milliseconds"
            }
            (from, to) if from.is_time() && to.is_number() => "use `epoch` or `epoch_ms`",
            (Kind::List | Kind::Other, _) => "take an element or a field of it first",
            _ => "cast it to `varchar` first",
        };
        return Err(
            span.mistake(format!("{} cannot be cast to {}", described(&value.data_type), described(target)), remedy)
        );
    };
    let is_dated = |kind: Kind| matches!(kind, Kind::Date | Kind::Timestamp | Kind::Instant);
    let keeps_order = (value.kind().is_number() && Kind::of(target).is_number())
        || (is_dated(value.kind()) && is_dated(Kind::of(target)));
    let relation = if keeps_order { Relation::Rising } else { Relation::Unknown };
    Ok(Expr::call(Call { is_lenient, relation, ..Call::strict(kernel) }, vec![value], data_type, span))
}

/// The value as one of the kind of `target`, which it is known to fit. Text in quotes must spell such a value.
pub(crate) fn coerce(value: Expr, target: &DataType) -> Checked<Expr> {
    if held_as(&value.data_type) == held_as(target) && value.kind() == Kind::of(target) {
        return Ok(value);
    }
    let span = value.span;
    let is_literal = value.text().is_some();
    let converted = cast(value, target, false, span)?;
    if is_literal && converted.value().is_none() {
        return Err(span.mistake(format!("this text is no {}", described(target)), "mend it, or `cast` the other side"));
    }
    Ok(converted)
}

/// Brings values to one type. Text in quotes takes the type of the others.
pub(crate) fn unify(values: Vec<Expr>) -> Checked<(Vec<Expr>, DataType)> {
    let mut common = DataType::Null;
    for value in values.iter().filter(|value| value.text().is_none()) {
        common = common_type(&common, &value.data_type).ok_or_else(|| {
            let problem =
                format!("this is {}, which does not go with {}", described(&value.data_type), described(&common));
            value.span.mistake(problem, "`cast` one of them")
        })?;
    }
    if common.is_null() && values.iter().any(|value| value.text().is_some()) {
        common = DataType::Utf8;
    }
    Ok((values.into_iter().map(|value| coerce(value, &common)).collect::<Checked<_>>()?, common))
}
