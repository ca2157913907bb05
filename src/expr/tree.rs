//! An expression whose types are checked.

use std::cmp::Ordering;

use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

use super::datum::{Datum, Scalar};
use super::kernel::{Args, Kernel, Outcome};
use super::kind::Kind;
use super::mistake::Span;

#[derive(Clone)]
pub(super) struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    pub data_type: DataType,
    pub span: Span,
}

#[derive(Clone)]
pub(super) enum Op {
    Constant(Datum),
    /// The input at this place.
    Column(usize),
    Call(Call),
    /// Its second argument, in which `Subject` stands for the first. So `x between a and b` computes `x` once.
    With,
    Subject,
    /// These four compute an argument only for the rows that the earlier ones have left open.
    And,
    Or,
    /// A condition and a result for each branch, and then the result for the other rows.
    Case,
    Coalesce,
}

#[derive(Clone)]
pub(super) struct Call {
    pub kernel: Kernel,
    /// As for [`Args`].
    pub is_strict: bool,
    pub is_lenient: bool,
    pub relation: Relation,
}

/// What is known of a call's result from the least and the greatest values of its arguments.
#[derive(Clone)]
pub(super) enum Relation {
    Unknown,
    /// It never falls as its one varying argument rises.
    Rising,
    Comparison(Comparison),
    /// It says whether its argument is one of these values.
    Among(Vec<Scalar>),
    Not,
}

/// Which orders of two values pass.
#[derive(Clone, Copy)]
pub(super) struct Comparison {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
}

impl Comparison {
    pub const EQUAL: Self = Self { less: false, equal: true, greater: false };
    pub const LESS: Self = Self { less: true, equal: false, greater: false };
    pub const GREATER: Self = Self { less: false, equal: false, greater: true };

    pub const fn negated(self) -> Self {
        Self { less: !self.less, equal: !self.equal, greater: !self.greater }
    }

    #[inline]
    pub fn passes(self, order: Ordering) -> bool {
        (self.less & order.is_lt()) | (self.equal & order.is_eq()) | (self.greater & order.is_gt())
    }
}

impl Call {
    /// One that gives null for a row with a null argument.
    pub fn strict(kernel: Kernel) -> Self {
        Self { kernel, is_strict: true, is_lenient: false, relation: Relation::Unknown }
    }

    /// One whose kernel deals with nulls itself.
    pub fn seeing_nulls(kernel: Kernel) -> Self {
        Self { is_strict: false, ..Self::strict(kernel) }
    }

    pub fn with_relation(self, relation: Relation) -> Self {
        Self { relation, ..self }
    }

    pub fn run(&self, values: &[Datum], active: Option<&BooleanBuffer>) -> Outcome {
        if self.is_strict && values.iter().any(|value| matches!(value, Datum::One(Scalar::Null))) {
            return Ok(Datum::NULL);
        }
        (self.kernel)(&Args { values, active, is_strict: self.is_strict, is_lenient: self.is_lenient })
    }
}

impl Expr {
    pub fn constant(value: Scalar, data_type: DataType, span: Span) -> Self {
        Self { op: Op::Constant(Datum::One(value)), args: Vec::new(), data_type, span }
    }

    pub fn null(data_type: DataType, span: Span) -> Self {
        Self::constant(Scalar::Null, data_type, span)
    }

    /// A call of constants is computed now. One that fails stays a call, since no row may ever take its branch.
    pub fn call(call: Call, args: Vec<Self>, data_type: DataType, span: Span) -> Self {
        let constants: Option<Vec<Datum>> = args.iter().map(|arg| arg.value().cloned().map(Datum::One)).collect();
        match constants.map(|constants| call.run(&constants, None)) {
            Some(Ok(Datum::One(value))) => Self::constant(value, data_type, span),
            _ => Self { op: Op::Call(call), args, data_type, span },
        }
    }

    /// What stands for it in the body that [`used_in`](Self::used_in) is given. A constant stands for itself.
    pub fn as_subject(&self) -> Self {
        let op = if self.value().is_some() { self.op.clone() } else { Op::Subject };
        Self { op, args: Vec::new(), data_type: self.data_type.clone(), span: self.span }
    }

    /// Computes it once, and then `body`.
    pub fn used_in(self, body: Self) -> Self {
        Self { op: Op::With, data_type: body.data_type.clone(), span: body.span, args: vec![self, body] }
    }

    pub fn kind(&self) -> Kind {
        Kind::of(&self.data_type)
    }

    /// Its value, if that is the same in every row.
    pub fn value(&self) -> Option<&Scalar> {
        if let Op::Constant(Datum::One(value)) = &self.op { Some(value) } else { None }
    }

    /// Its value, if that is constant text.
    pub fn text(&self) -> Option<&str> {
        if let Some(Scalar::Text(text)) = self.value() { Some(text) } else { None }
    }
}
