//! Whether a condition can hold anywhere in a row group, judging by the least and the greatest value of its columns.

use std::cmp::Ordering;

use super::datum::{Datum, Scalar};
use super::kernel::Ordered;
use super::tree::{Call, Comparison, Expr, Op, Relation};

/// Every value that is not null lies between the two, which are not null themselves.
pub(super) type Range = [Scalar; 2];

#[derive(Clone, Copy)]
pub(super) struct Bounds<'a> {
    /// By input, where they are known.
    pub inputs: &'a [Option<Range>],
    pub subject: Option<&'a Range>,
}

impl Bounds<'_> {
    /// False only if no row can give `wanted`. A null is neither true nor false.
    pub fn may_give(self, condition: &Expr, wanted: bool) -> bool {
        let args = &condition.args;
        match &condition.op {
            Op::Constant(value) => matches!(value, Datum::One(Scalar::Bool(flag)) if *flag == wanted),
            Op::And if wanted => args.iter().all(|arg| self.may_give(arg, wanted)),
            Op::Or if !wanted => args.iter().all(|arg| self.may_give(arg, wanted)),
            Op::And | Op::Or => args.iter().any(|arg| self.may_give(arg, wanted)),
            Op::With => Bounds { subject: self.range(&args[0]).as_ref(), ..self }.may_give(&args[1], wanted),
            Op::Call(Call { relation: Relation::Not, .. }) => self.may_give(&args[0], !wanted),
            Op::Call(Call { relation: Relation::Comparison(comparison), .. }) => {
                let comparison = if wanted { *comparison } else { comparison.negated() };
                let ranges = self.range(&args[0]).zip(self.range(&args[1]));
                ranges.is_none_or(|(left, right)| may_compare(&left, comparison, &right))
            }
            Op::Call(Call { relation: Relation::Among(values), .. }) if wanted => {
                let has = |[low, high]: &Range, value| order(low, value).is_le() && order(value, high).is_le();
                self.range(&args[0]).is_none_or(|range| values.iter().any(|value| has(&range, value)))
            }
            _ => {
                let wanted = [Scalar::Bool(wanted), Scalar::Bool(wanted)];
                self.range(condition).is_none_or(|range| may_compare(&range, Comparison::EQUAL, &wanted))
            }
        }
    }

    fn range(self, expr: &Expr) -> Option<Range> {
        let range = match &expr.op {
            Op::Constant(Datum::One(value)) => [value.clone(), value.clone()],
            Op::Column(place) => self.inputs[*place].clone()?,
            Op::Subject => self.subject?.clone(),
            Op::Call(call @ Call { relation: Relation::Rising, .. })
                if expr.args.iter().filter(|arg| arg.value().is_none()).count() == 1 =>
            {
                let ranges: Vec<Range> = expr.args.iter().map(|arg| self.range(arg)).collect::<Option<_>>()?;
                let at = |end: usize| {
                    let values: Vec<Datum> = ranges.iter().map(|range| Datum::One(range[end].clone())).collect();
                    call.run(&values, None).ok().map(|result| result.at(0))
                };
                [at(0)?, at(1)?]
            }
            _ => return None,
        };
        Some(range).filter(|range| !range.iter().any(|end| matches!(end, Scalar::Null)))
    }
}

fn may_compare([left_low, left_high]: &Range, comparison: Comparison, [right_low, right_high]: &Range) -> bool {
    let lowest = order(left_low, right_high);
    let highest = order(left_high, right_low);
    (comparison.less && lowest.is_lt())
        || (comparison.greater && highest.is_gt())
        || (comparison.equal && lowest.is_le() && highest.is_ge())
}

pub(super) fn order(left: &Scalar, right: &Scalar) -> Ordering {
    Ordered::of(&Datum::One(left.clone())).order(0, &Ordered::of(&Datum::One(right.clone())), 0)
}
