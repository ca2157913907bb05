//! Runs a checked expression over some rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, BooleanArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use shardmill_base::error::Error;

use super::datum::{Datum, Scalar};
use super::kernel::{RowFault, interleave};
use super::mistake::{Checked, Mistake};
use super::spelling;
use super::tree::{Call, Expr, Op};

/// The rows that an expression is computed for.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub inputs: &'a [Datum],
    /// Those that take this branch, unless all do. There is at least one. The others may get any value, and never fail.
    pub active: Option<&'a BooleanBuffer>,
    pub subject: &'a Datum,
}

impl Rows<'_> {
    pub fn evaluate(self, expr: &Expr) -> Checked<Datum> {
        match &expr.op {
            Op::Constant(value) => Ok(value.clone()),
            Op::Column(place) => Ok(self.inputs[*place].clone()),
            Op::Subject => Ok(self.subject.clone()),
            Op::With => Rows { subject: &self.evaluate(&expr.args[0])?, ..self }.evaluate(&expr.args[1]),
            Op::Call(call) => self.call(call, expr),
            Op::And => self.connect(&expr.args, false),
            Op::Or => self.connect(&expr.args, true),
            Op::Case => self.case(expr),
            Op::Coalesce => self.coalesce(expr),
        }
    }

    fn call(self, call: &Call, expr: &Expr) -> Checked<Datum> {
        let mut values = Vec::with_capacity(expr.args.len());
        for arg in &expr.args {
            values.push(self.evaluate(arg)?);
        }
        call.run(&values, self.active).map_err(|fault| failure(expr, &values, fault))
    }

    /// `and` if `deciding` is false, and `or` if it is true: the value that settles a row whatever follows.
    fn connect(self, operands: &[Expr], deciding: bool) -> Checked<Datum> {
        let mut open = self.active.cloned();
        let mut has_null = false;
        // Where an operand differs by row: the rows that are settled, and those that have met no null.
        let mut seen = None::<(BooleanBuffer, BooleanBuffer)>;
        for operand in operands {
            match (Rows { active: open.as_ref(), ..self }).evaluate(operand)? {
                Datum::One(Scalar::Bool(flag)) if flag == deciding => return Ok(Datum::One(Scalar::Bool(deciding))),
                Datum::One(value) => has_null |= matches!(value, Scalar::Null),
                Datum::Many(flags) => {
                    let flags = flags.as_boolean();
                    let settled = rows_with(flags, deciding);
                    let valid = valid_rows(flags);
                    let rest = within(open.as_ref(), !&settled);
                    let is_done = rest.count_set_bits() == 0;
                    open = Some(rest);
                    seen = Some(match seen {
                        Some((all_settled, all_valid)) => (&all_settled | &settled, &all_valid & &valid),
                        None => (settled, valid),
                    });
                    if is_done {
                        break;
                    }
                }
            }
        }
        let Some((settled, valid)) = seen else {
            return Ok(if has_null { Datum::NULL } else { Datum::One(Scalar::Bool(!deciding)) });
        };
        let known = if has_null { settled.clone() } else { &settled | &valid };
        let values = if deciding { settled } else { !&settled };
        Ok(Datum::Many(Arc::new(BooleanArray::new(values, Some(NullBuffer::new(known))))))
    }

    fn case(self, expr: &Expr) -> Checked<Datum> {
        let mut branches = Branches::new(self.active);
        for branch in expr.args.chunks(2) {
            let open = Rows { active: branches.open.as_ref(), ..self };
            let [condition, result] = branch else { return branches.finish(open.evaluate(&branch[0])?, expr) };
            match open.evaluate(condition)? {
                Datum::One(Scalar::Bool(true)) => return branches.finish(open.evaluate(result)?, expr),
                Datum::One(_) => {}
                Datum::Many(flags) => {
                    let taken = within(open.active, rows_with(flags.as_boolean(), true));
                    if taken.count_set_bits() > 0 {
                        let value = Rows { active: Some(&taken), ..self }.evaluate(result)?;
                        if !branches.take(&taken, value) {
                            break;
                        }
                    }
                }
            }
        }
        branches.finish(Datum::NULL, expr)
    }

    fn coalesce(self, expr: &Expr) -> Checked<Datum> {
        let mut branches = Branches::new(self.active);
        for arg in &expr.args {
            match (Rows { active: branches.open.as_ref(), ..self }).evaluate(arg)? {
                Datum::One(Scalar::Null) => {}
                Datum::Many(values) if values.null_count() > 0 => {
                    let taken = within(branches.open.as_ref(), valid_rows(&values));
                    if !branches.take(&taken, Datum::Many(values)) {
                        break;
                    }
                }
                value => return branches.finish(value, expr),
            }
        }
        branches.finish(Datum::NULL, expr)
    }
}

/// The results of a `case` or a `coalesce` so far.
struct Branches {
    /// The rows that have none yet.
    open: Option<BooleanBuffer>,
    /// The first is for the rows that stay open.
    results: Vec<Datum>,
    results_of_rows: Vec<u32>,
}

impl Branches {
    fn new(active: Option<&BooleanBuffer>) -> Self {
        Self { open: active.cloned(), results: Vec::new(), results_of_rows: Vec::new() }
    }

    /// Returns whether any row is still open.
    fn take(&mut self, rows: &BooleanBuffer, result: Datum) -> bool {
        if self.results.is_empty() {
            self.results.push(Datum::NULL);
            self.results_of_rows = vec![0; rows.len()];
        }
        rows.set_indices().for_each(|row| self.results_of_rows[row] = self.results.len() as u32);
        self.results.push(result);
        self.open.insert(within(self.open.clone().as_ref(), !rows)).count_set_bits() > 0
    }

    fn finish(&mut self, rest: Datum, expr: &Expr) -> Checked<Datum> {
        let Some(first) = self.results.first_mut() else { return Ok(rest) };
        *first = rest;
        interleave(&self.results, &self.results_of_rows, &expr.data_type).map_err(|fault| failure(expr, &[], fault))
    }
}

pub(super) fn rows_with(flags: &BooleanArray, wanted: bool) -> BooleanBuffer {
    let matching = if wanted { flags.values().clone() } else { !flags.values() };
    within(flags.nulls().map(NullBuffer::inner), matching)
}

fn valid_rows(array: &dyn Array) -> BooleanBuffer {
    array.nulls().map_or_else(|| BooleanBuffer::new_set(array.len()), |nulls| nulls.inner().clone())
}

fn within(outer: Option<&BooleanBuffer>, rows: BooleanBuffer) -> BooleanBuffer {
    match outer {
        Some(outer) => outer & &rows,
        None => rows,
    }
}

/// Says which values a call has failed on.
#[cold]
pub(super) fn failure(expr: &Expr, values: &[Datum], RowFault { row, fault }: RowFault) -> Mistake {
    let shown = values.iter().zip(&expr.args).map(|(value, arg)| spelling::shown(&value.at(row), &arg.data_type));
    let shown: Vec<String> = shown.take(8).collect();
    let problem = if shown.is_empty() {
        fault.problem.to_owned()
    } else {
        format!("for {}, {}", shown.join(" and "), fault.problem)
    };
    expr.span.blame(Error::input(problem).with_remedy(fault.remedy))
}
