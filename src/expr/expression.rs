//! What the rest of the engine sees of an expression.

use std::fmt::{self, Debug};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, new_empty_array, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{ArrowError, DataType};
use shardmill_base::error::{Error, ErrorKind, Result};

use super::bounds::{Bounds, Range};
use super::check::{Checker, Input, check_constants};
use super::datum::{Datum, Scalar};
use super::evaluate::{Rows, rows_with};
use super::functions::{built_in, condition};
use super::kind::plain;
use super::mistake::Checked;
use super::parser::parse;
use super::syntax::{Form, Syntax};
use super::tree::{Expr, Op};

/// In bytes. It leaves room for an `in` with 50,000 ids.
const LONGEST: usize = 1 << 20;

/// An expression that has been read. Its errors show its text, with carets under the place.
#[derive(Clone, Debug)]
pub(crate) struct Expression {
    text: Arc<str>,
    syntax: Arc<Syntax>,
}

/// An expression that has been checked against columns.
#[derive(Clone)]
pub(crate) struct Compiled {
    /// The places of the columns that it reads, in the order in which it takes them.
    pub inputs: Vec<usize>,
    pub data_type: DataType,
    /// The same for all spellings of the expression. Its columns stand in it by their order, and not by name.
    pub canonical: String,
    /// See [`Forms`](super::cast::Forms).
    pub forms: Vec<String>,
    text: Arc<str>,
    tree: Arc<Expr>,
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > LONGEST {
            let problem = "the expression is longer than 1 MiB";
            return Err(Error::usage(problem).with_remedy("put long lists in a table, and `join_external` it"));
        }
        let syntax = parse(text).map_err(|mistake| mistake.shown_in(text))?;
        Ok(Self { text: text.into(), syntax: Arc::new(syntax) })
    }

    /// Its columns as they are written, which may be in another letter case than theirs.
    pub fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        self.syntax.collect_names(&mut names);
        names.sort_unstable();
        names.dedup();
        names
    }

    /// A condition that reads only the known columns, and passes every row that this one could.
    pub fn only_on(&self, is_known: &dyn Fn(&str) -> bool) -> Self {
        Self { text: self.text.clone(), syntax: Arc::new(relaxed(&self.syntax, is_known, true)) }
    }

    pub fn compile(&self, columns: &[Input]) -> Result<Compiled> {
        self.compile_as(columns, Ok)
    }

    /// An error unless it gives true, false or null.
    pub fn compile_condition(&self, columns: &[Input]) -> Result<Compiled> {
        self.compile_as(columns, condition)
    }

    fn compile_as(&self, columns: &[Input], convert: fn(Expr) -> Checked<Expr>) -> Result<Compiled> {
        let mut checker = Checker::new(columns);
        let tree = checker.check(&self.syntax).and_then(convert).and_then(|tree| check_constants(&tree).map(|()| tree));
        let tree = tree.map_err(|mistake| mistake.shown_in(&self.text).with_kind(ErrorKind::Usage))?;
        // `x::float` is how a user asks for a narrow column.
        let declared = self.syntax.args.iter().find_map(|arg| match &arg.form {
            Form::Type(target) if !target.is_decimal() => Some(target.clone()),
            _ => None,
        });
        Ok(Compiled {
            inputs: checker.inputs,
            data_type: declared.unwrap_or_else(|| plain(&tree.data_type)),
            canonical: checker.canonical,
            forms: checker.forms.noted,
            text: self.text.clone(),
            tree: Arc::new(tree),
        })
    }
}

/// With each part that reads an unknown column replaced by the value that lets rows pass, which is `passing`.
fn relaxed(syntax: &Syntax, is_known: &dyn Fn(&str) -> bool, passing: bool) -> Syntax {
    let is_call = |name: &str| matches!(syntax.form, Form::Call(function) if std::ptr::eq(function, built_in(name)));
    if is_call("and") || is_call("or") || is_call("not") {
        let passing = passing != is_call("not");
        let args = syntax.args.iter().map(|arg| relaxed(arg, is_known, passing)).collect();
        return syntax.with_args(args);
    }
    let mut names = Vec::new();
    syntax.collect_names(&mut names);
    if names.into_iter().all(is_known) { syntax.clone() } else { Syntax::leaf(Form::Bool(passing), syntax.span) }
}

impl Compiled {
    /// Whether it is nothing but its one input.
    pub fn is_column(&self) -> bool {
        matches!(self.tree.op, Op::Column(_)) && self.canonical.starts_with('$')
    }

    /// Its value in each of `rows` rows, given an array for each of its inputs.
    pub fn evaluate(&self, rows: usize, inputs: &[ArrayRef]) -> Result<ArrayRef> {
        if rows == 0 {
            return Ok(new_empty_array(&self.data_type));
        }
        self.values(inputs, None)?.to_column(&self.data_type, rows).map_err(|error| self.unfit(&error))
    }

    /// Its value in one row, without an array. `None` if it fails there, for which [`evaluate`](Self::evaluate) has the
    /// message.
    pub fn evaluate_scalars(&self, inputs: &[Scalar]) -> Option<Scalar> {
        let inputs: Vec<Datum> = inputs.iter().cloned().map(Datum::One).collect();
        let value = Rows { inputs: &inputs, active: None, subject: &Datum::NULL }.evaluate(&self.tree).ok()?;
        Some(match (value, &self.data_type) {
            (Datum::One(Scalar::Float(real)), DataType::Float32) => Scalar::Float(f64::from(real as f32)),
            (Datum::One(value), _) => value,
            (Datum::Many(_), DataType::Float32) => return None,
            (many, _) => many.at(0),
        })
    }

    /// Its value in the rows that are set in `rows`. The others get any value, and never fail.
    pub fn evaluate_in(&self, rows: &BooleanBuffer, inputs: &[ArrayRef]) -> Result<ArrayRef> {
        if rows.count_set_bits() == 0 {
            return Ok(new_null_array(&self.data_type, rows.len()));
        }
        self.values(inputs, Some(rows))?.to_column(&self.data_type, rows.len()).map_err(|error| self.unfit(&error))
    }

    /// Those of `rows` for which a condition is true. The others never fail.
    pub fn select(&self, rows: BooleanBuffer, inputs: &[ArrayRef]) -> Result<BooleanBuffer> {
        if rows.count_set_bits() == 0 {
            return Ok(rows);
        }
        Ok(match self.values(inputs, Some(&rows))? {
            Datum::One(Scalar::Bool(true)) => rows,
            Datum::One(_) => BooleanBuffer::new_unset(rows.len()),
            Datum::Many(flags) => &rows & &rows_with(flags.as_boolean(), true),
        })
    }

    /// Whether a condition could hold for some row, given the least and the greatest value of the inputs that have them.
    pub fn may_pass(&self, bounds: impl Fn(usize) -> Option<[ArrayRef; 2]>) -> bool {
        let range = |input: usize| -> Option<Range> {
            let [low, high] = bounds(input)?;
            Some([Scalar::of_column(&low, 0).ok()?, Scalar::of_column(&high, 0).ok()?])
        };
        let inputs: Vec<Option<Range>> = (0..self.inputs.len()).map(range).collect();
        Bounds { inputs: &inputs, subject: None }.may_give(&self.tree, true)
    }

    fn values(&self, inputs: &[ArrayRef], active: Option<&BooleanBuffer>) -> Result<Datum> {
        let mut values = Vec::with_capacity(inputs.len());
        for input in inputs {
            values.push(Datum::of_column(input).map_err(|error| self.unfit(&error))?);
        }
        Rows { inputs: &values, active, subject: &Datum::NULL }
            .evaluate(&self.tree)
            .map_err(|mistake| mistake.shown_in(&self.text))
    }

    #[cold]
    fn unfit(&self, error: &ArrowError) -> Error {
        let error = Error::input(error).with_remedy("mend or `filter` the value, or convert it in the expression");
        self.tree.span.blame(error).shown_in(&self.text)
    }
}

impl Debug for Compiled {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(formatter)
    }
}
