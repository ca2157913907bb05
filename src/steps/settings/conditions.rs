//! Conditions on rows: SQL text, or lists of `[column, op, value]`.

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::Shape;
use shardmill_base::signature::signature;

use super::listed::{self, Listed, Tests};
use super::sql::{BoundSql, Sql};
use crate::steps::Column;

#[derive(Clone, Debug)]
pub(crate) enum Conditions {
    Listed(Listed),
    /// All of them must hold.
    Sql(Vec<Sql>),
}

/// Conditions, checked against columns.
#[derive(Debug)]
pub(crate) struct Predicate {
    /// The ones that it reads, in the order in which it takes them.
    pub columns: Vec<Column>,
    pub signature: String,
    rule: Rule,
}

#[derive(Debug)]
enum Rule {
    Listed(Tests),
    Sql(Vec<BoundSql>),
}

impl Conditions {
    pub const SHAPE: Shape = Shape::Either(&[Shape::Text, Shape::List(&Shape::Any)]);

    pub fn parse(setting: Setting) -> Result<Self> {
        if listed::is_listed(setting) {
            return Listed::parse(setting).map(Self::Listed);
        }
        setting.items().into_iter().map(Sql::parse).collect::<Result<_>>().map(Self::Sql)
    }

    /// Without what it says of other columns, so that it passes every row that `self` could.
    pub fn only_on(&self, names: &[String]) -> Self {
        match self {
            Self::Listed(listed) => Self::Listed(listed.only_on(names)),
            Self::Sql(all) => Self::Sql(all.iter().map(|sql| sql.only_on(names)).collect()),
        }
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Listed(listed) => listed.names().collect(),
            Self::Sql(all) => all.iter().flat_map(Sql::names).collect(),
        }
    }

    pub fn bind(&self, columns: &[Column], step: &str) -> Result<Predicate> {
        let all = match self {
            Self::Listed(listed) => {
                let tests = listed.bind(columns, step)?;
                let Tests { columns, signature, .. } = &tests;
                return Ok(Predicate {
                    columns: columns.clone(),
                    signature: signature.clone(),
                    rule: Rule::Listed(tests),
                });
            }
            Self::Sql(all) => all.iter().map(|sql| sql.bind_condition(columns, step)).collect::<Result<Vec<_>>>()?,
        };
        Ok(Predicate {
            columns: all.iter().flat_map(|bound| bound.columns.clone()).collect(),
            signature: signature(all.iter().map(BoundSql::signature)),
            rule: Rule::Sql(all),
        })
    }
}

impl Predicate {
    /// Which of `rows` rows pass.
    pub fn select(&self, rows: usize, mut inputs: &[ArrayRef]) -> Result<BooleanBuffer> {
        let all = match &self.rule {
            Rule::Listed(tests) => return tests.select(rows, inputs),
            Rule::Sql(all) => all,
        };
        let mut passing = BooleanBuffer::new_set(rows);
        for bound in all {
            let (own, rest) = inputs.split_at(bound.columns.len());
            passing = bound.compiled.select(passing, own)?;
            inputs = rest;
        }
        Ok(passing)
    }

    /// A signature of the types that its result rests on, if it rests on any.
    pub fn forms(&self) -> Option<String> {
        let Rule::Sql(all) = &self.rule else { return None };
        let forms: Vec<&String> = all.iter().flat_map(|bound| &bound.compiled.forms).collect();
        (!forms.is_empty()).then(|| signature(forms))
    }

    /// Whether some row could pass, given the least and the greatest value of each column for which they are known.
    pub fn may_pass(&self, bounds: impl Fn(&Column) -> Option<[ArrayRef; 2]>) -> bool {
        match &self.rule {
            Rule::Listed(tests) => tests.may_pass(bounds),
            Rule::Sql(all) => all.iter().all(|bound| bound.compiled.may_pass(|input| bounds(&bound.columns[input]))),
        }
    }
}
