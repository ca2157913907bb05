//! An option whose value is an SQL expression.

use shardmill_base::config::{Node, Setting};
use shardmill_base::error::{Error, Result};
use shardmill_base::signature::signature;

use crate::expr::{Compiled, Expression, Input};
use crate::steps::{Column, KeyUse};

#[derive(Clone, Debug)]
pub(crate) struct Sql {
    origin: Node,
    /// What an error starts with, such as `` `where` ``.
    subject: String,
    expression: Expression,
}

/// An expression, checked against columns.
#[derive(Clone, Debug)]
pub(crate) struct BoundSql {
    pub compiled: Compiled,
    /// The ones that it reads, in the order in which it takes them.
    pub columns: Vec<Column>,
}

impl Sql {
    pub fn parse(setting: Setting) -> Result<Self> {
        Self::parse_as(setting, format!("`{}`", setting.key))
    }

    pub fn parse_as(setting: Setting, subject: String) -> Result<Self> {
        let text = setting.text().map_err(|_| setting.must_be("an expression in quotes, such as \"price * 2\""))?;
        let origin = setting.node.clone();
        let expression = Expression::parse(text).map_err(|error| origin.locate(error.within(&subject)))?;
        Ok(Self { origin, subject, expression })
    }

    pub fn names(&self) -> Vec<&str> {
        self.expression.names()
    }

    /// See [`Expression::only_on`].
    pub fn only_on(&self, names: &[String]) -> Self {
        Self { expression: self.expression.only_on(&|name| names.iter().any(|own| own == name)), ..self.clone() }
    }

    pub fn bind(&self, columns: &[Column], step: &str) -> Result<BoundSql> {
        self.bind_with(columns, step, Expression::compile)
    }

    pub fn bind_condition(&self, columns: &[Column], step: &str) -> Result<BoundSql> {
        self.bind_with(columns, step, Expression::compile_condition)
    }

    fn bind_with(
        &self,
        columns: &[Column],
        step: &str,
        compile: fn(&Expression, &[Input]) -> Result<Compiled>,
    ) -> Result<BoundSql> {
        let inputs: Vec<Input> = columns.iter().map(Column::as_input).collect();
        let compiled = compile(&self.expression, &inputs).map_err(|error| self.explained(error).with_step(step))?;
        Ok(BoundSql { columns: compiled.inputs.iter().map(|&place| columns[place].clone()).collect(), compiled })
    }

    fn explained(&self, error: Error) -> Error {
        let was_quoted = Setting { key: "", node: &self.origin }.is_quoted() && error.column() == self.origin.text();
        let error = self.origin.locate(error.within(&self.subject));
        if was_quoted {
            error.with_note("YAML takes one pair of quotes away, so write text as \"'text'\".")
        } else {
            error
        }
    }

    /// The places where `bound`, which was made from this, writes values as text.
    pub fn spellings(&self, bound: &BoundSql, made: &Column) -> Vec<KeyUse> {
        let spelled = bound.compiled.spelled.iter().enumerate();
        let uses = spelled.map(|(place, spelled)| {
            let mut own = match spelled.input {
                Some(input) => KeyUse::by_value("derive", &bound.columns[input], &self.origin),
                None => KeyUse {
                    lineage: signature([made.lineage.clone(), place.to_string()]),
                    ..KeyUse::by_value("derive", made, &self.origin)
                },
            };
            own.form = Some(spelled.form.to_owned());
            own
        });
        uses.collect()
    }
}

impl BoundSql {
    /// Of the expression and of the columns that it reads.
    pub fn signature(&self) -> String {
        let lineages = self.columns.iter().map(|column| column.lineage.as_str());
        signature([self.compiled.canonical.as_str()].into_iter().chain(lineages))
    }
}
