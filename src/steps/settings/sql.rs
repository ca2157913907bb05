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
    origin: Node,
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
        let compiled =
            compile(&self.expression, &inputs).map_err(|error| self.explained(error, step).with_step(step))?;
        Ok(BoundSql {
            columns: compiled.inputs.iter().map(|&place| columns[place].clone()).collect(),
            compiled,
            origin: self.origin.clone(),
        })
    }

    fn explained(&self, error: Error, step: &str) -> Error {
        let was_quoted = Setting { key: "", node: &self.origin }.is_quoted() && error.column() == self.origin.text();
        let error = self.origin.locate(error.within(&self.subject));
        if was_quoted && step == "derive" {
            error.with_note("YAML takes one pair of quotes away, so write text as \"'text'\".")
        } else {
            error
        }
    }
}

impl BoundSql {
    /// Of the expression and of the columns that it reads.
    pub fn signature(&self) -> String {
        let lineages = self.columns.iter().map(|column| column.lineage.as_str());
        signature([self.compiled.canonical.as_str()].into_iter().chain(lineages))
    }

    /// One for each place where the result rests on a value's type. They hold if `made`, its column, is taken as a key.
    pub fn key_uses(&self, step: &'static str, made: &Column) -> Vec<KeyUse> {
        let own = |(place, form): (usize, &String)| KeyUse {
            lineage: signature([made.lineage.clone(), place.to_string()]),
            source: None,
            form: Some(form.clone()),
            ..KeyUse::by_value(step, made, &self.origin)
        };
        self.compiled.forms.iter().enumerate().map(own).collect()
    }
}
