//! An expression as it is written, before its columns and their types are known.

use arrow_schema::DataType;

use super::functions::Function;
use super::mistake::{Checked, Mistake, Span};

/// Checking and computing recurse, and this many levels fit any thread's stack.
pub(super) const DEEPEST: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Syntax {
    pub form: Form,
    pub args: Vec<Syntax>,
    pub span: Span,
    depth: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    /// The second argument of a `cast`.
    Type(DataType),
    Column {
        name: String,
        is_quoted: bool,
    },
    /// The name after a dot. Its one argument is what stands before the dot.
    Field(String),
    /// Operators and forms such as `case` are calls too.
    Call(&'static Function),
}

impl Syntax {
    pub fn leaf(form: Form, span: Span) -> Self {
        Self { form, args: Vec::new(), span, depth: 1 }
    }

    pub fn new(form: Form, args: Vec<Self>, span: Span) -> Checked<Self> {
        let depth = 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0);
        if depth > DEEPEST { Err(too_deep(span)) } else { Ok(Self { form, args, span, depth }) }
    }

    /// With other arguments, which are no deeper than its own.
    pub fn with_args(&self, args: Vec<Self>) -> Self {
        Self { form: self.form.clone(), args, span: self.span, depth: self.depth }
    }

    /// The names of its columns, as they are written.
    pub fn collect_names<'a>(&'a self, names: &mut Vec<&'a str>) {
        if let Form::Column { name, .. } = &self.form {
            names.push(name);
        }
        self.args.iter().for_each(|arg| arg.collect_names(names));
    }
}

pub(super) fn too_deep(span: Span) -> Mistake {
    span.mistake(format!("the expression is nested more than {DEEPEST} levels deep"), "`derive` it in several parts")
}
