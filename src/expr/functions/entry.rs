//! What an entry of the table is made of, and how it finds the form that fits its arguments.

use std::sync::Arc;

use arrow_schema::DataType;

use crate::expr::cast::{Forms, coerce};
use crate::expr::kernel::{Args, Outcome};
use crate::expr::kind::{Kind, described};
use crate::expr::mistake::{Checked, Mistake, Span};
use crate::expr::tree::{Call, Expr, Relation};

/// Text in quotes may stand for a number or a time, if no form takes it as text.
const LITERAL_DISTANCE: u32 = 10;

#[derive(Debug)]
pub(crate) struct Function {
    /// Stored signatures hold the first, so it never changes.
    pub names: &'static [&'static str],
    /// How it is written. Several ways are set apart by `; `.
    pub usage: &'static str,
    pub about: &'static str,
    /// An expression with no columns.
    pub example: &'static str,
    pub build: fn(Site) -> Checked<Expr>,
}

/// A call in an expression, with its arguments checked.
pub(crate) struct Site<'a> {
    pub function: &'static Function,
    pub args: Vec<Expr>,
    pub span: Span,
    pub forms: &'a mut Forms,
}

/// A function's code for arguments of certain kinds.
#[derive(Clone)]
pub(super) struct Overload {
    takes: &'static [Kind],
    /// How many of the last arguments may be left out.
    optional: usize,
    gives: Kind,
    call: Call,
}

pub(super) fn overload(
    takes: &'static [Kind],
    gives: Kind,
    kernel: impl Fn(&Args) -> Outcome + Send + Sync + 'static,
) -> Overload {
    Overload { takes, optional: 0, gives, call: Call::strict(Arc::new(kernel)) }
}

impl Overload {
    pub fn optional(self, optional: usize) -> Self {
        Self { optional, ..self }
    }

    /// See [`Relation::Rising`].
    pub fn rising(self) -> Self {
        Self { call: self.call.with_relation(Relation::Rising), ..self }
    }

    pub fn seeing_nulls(self) -> Self {
        Self { call: Call { is_strict: false, ..self.call }, ..self }
    }

    pub fn lenient(self, is_lenient: bool) -> Self {
        Self { call: Call { is_lenient, ..self.call }, ..self }
    }

    /// The same code for other kinds that are held alike.
    pub fn also(&self, takes: &'static [Kind], gives: Kind) -> Self {
        Self { takes, gives, ..self.clone() }
    }

    fn distance(&self, args: &[Expr]) -> Option<u32> {
        if !(self.takes.len() - self.optional..=self.takes.len()).contains(&args.len()) {
            return None;
        }
        let of_arg = |(arg, &wanted): (&Expr, &Kind)| {
            let may_spell = arg.text().is_some() && (wanted.is_number() || wanted.is_time());
            arg.kind().distance(wanted).or(may_spell.then_some(LITERAL_DISTANCE))
        };
        args.iter().zip(self.takes).map(of_arg).sum()
    }

    fn apply(&self, args: Vec<Expr>, span: Span) -> Checked<Expr> {
        let convert = |(arg, wanted): (Expr, &Kind)| match arg.kind() {
            Kind::List => Ok(arg),
            _ => coerce(arg, &wanted.data_type()),
        };
        let args = args.into_iter().zip(self.takes).map(convert).collect::<Checked<_>>()?;
        Ok(Expr::call(self.call.clone(), args, self.gives.data_type(), span))
    }
}

impl Site<'_> {
    /// Calls the overload whose kinds are nearest to those of the arguments.
    pub(super) fn choose(self, overloads: &[Overload]) -> Checked<Expr> {
        let mut fitting: Vec<(u32, &Overload)> =
            overloads.iter().filter_map(|overload| Some((overload.distance(&self.args)?, overload))).collect();
        fitting.sort_by_key(|&(distance, _)| distance);
        let Some(&(distance, nearest)) = fitting.first() else {
            return Err(self.no_time(overloads).unwrap_or_else(|| self.misfit()));
        };
        // A column that has had no value yet may turn out to have any type, and the result's type rests on that.
        let has_untyped = self.args.iter().any(|arg| arg.kind() == Kind::Null);
        if has_untyped && fitting.iter().any(|(_, other)| other.gives != nearest.gives) {
            return Ok(Expr::null(DataType::Null, self.span));
        }
        // In `time - '1 day'`, only the text itself says which overload is meant.
        let spelled = |(_, overload): &(u32, &Overload)| {
            let is_spelled =
                |(arg, kind): (&Expr, &Kind)| arg.text().is_none() || coerce(arg.clone(), &kind.data_type()).is_ok();
            self.args.iter().zip(overload.takes).all(is_spelled)
        };
        let chosen = if distance < LITERAL_DISTANCE { None } else { fitting.iter().find(|own| spelled(own)) };
        chosen.map_or(nearest, |(_, overload)| overload).apply(self.args, self.span)
    }

    /// The commonest misfit: text or a number where every overload takes a time.
    fn no_time(&self, overloads: &[Overload]) -> Option<Mistake> {
        self.args.iter().enumerate().find_map(|(place, arg)| {
            let takes_time = |overload: &Overload| overload.takes.get(place).is_some_and(|kind| kind.is_time());
            let remedy = match arg.kind() {
                _ if !overloads.iter().all(takes_time) => return None,
                Kind::Text if arg.text().is_none() => {
                    "add `::timestamp`, or `::timestamptz` if it has a zone, or use `strptime` for another format"
                }
                kind if kind.is_number() => {
                    "wrap it in `to_timestamp` if it counts seconds, or in `epoch_ms` if milliseconds"
                }
                _ => return None,
            };
            Some(arg.span.mistake(format!("this is {}, where a time is needed", described(&arg.data_type)), remedy))
        })
    }

    /// Its arguments, if there are just so many.
    pub(super) fn exactly<const N: usize>(&mut self) -> Checked<[Expr; N]> {
        if self.args.len() != N {
            return Err(self.misfit());
        }
        std::mem::take(&mut self.args).try_into().map_err(|_| self.misfit())
    }

    pub(super) fn at_least(&mut self, count: usize) -> Checked<Vec<Expr>> {
        if self.args.len() < count { Err(self.misfit()) } else { Ok(std::mem::take(&mut self.args)) }
    }

    pub(super) fn is_of(&self, index: usize, kind: Kind) -> bool {
        self.args.get(index).is_some_and(|arg| arg.kind() == kind)
    }

    /// An argument that must be the same text in every row.
    pub(super) fn constant(&self, index: usize, what: &str) -> Checked<(&str, Span)> {
        let arg = self.args.get(index).ok_or_else(|| self.misfit())?;
        let varying = || arg.span.mistake(format!("{what} must be the same in every row"), "write it in single quotes");
        Ok((arg.text().ok_or_else(varying)?, arg.span))
    }

    pub(super) fn misfit(&self) -> Mistake {
        self.misfit_of(self.args.iter())
    }

    pub(super) fn misfit_of<'a>(&self, args: impl Iterator<Item = &'a Expr>) -> Mistake {
        let Function { names, usage, .. } = self.function;
        let kinds: Vec<String> = args.take(8).map(|arg| described(&arg.data_type)).collect();
        let problem = match &kinds[..] {
            [] => format!("`{}` needs arguments", names[0]),
            _ => format!("`{}` cannot take {}", names[0], kinds.join(" and ")),
        };
        self.span
            .mistake(problem, format!("write `{}`, and `cast` a value of another type", usage.replace("; ", "` or `")))
    }
}
