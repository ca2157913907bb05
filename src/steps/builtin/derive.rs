//! `derive`: columns that SQL expressions compute, in order.

use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::steps::{Builder, Column, Made, Needs, Role, Sql, Step};

pub(crate) const STEP: &str = "derive";

pub(crate) const KEY: Key =
    Key::required("derive", Shape::Map(&Shape::Text), "Adds or replaces columns, each computed by a SQL expression.");

#[derive(Debug)]
struct Derive(Vec<(String, Sql)>);

pub(crate) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    let wanted = || options.must_be("names with their expressions, such as `{total: \"price * quantity\"}`");
    let entries = options.entries().ok().filter(|entries| !entries.is_empty()).ok_or_else(wanted)?;
    let column = |(key, value): (&Node, Setting)| {
        let name = value.key;
        if name.is_empty() {
            return Err(key.error("a derived column has no name").with_remedy("give it one"));
        }
        Ok((name.to_owned(), Sql::parse_as(value, format!("`{STEP}` of column `{name}`"))?))
    };
    Ok(Box::new(Derive(entries.into_iter().map(column).collect::<Result<_>>()?)))
}

impl Step for Derive {
    fn needs(&self) -> Needs {
        Needs::default().names(self.0.iter().flat_map(|(_, sql)| sql.names()))
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        for (name, sql) in &self.0 {
            let column = derived(builder, STEP, name, sql)?;
            builder.put(column)?;
        }
        Ok(())
    }
}

/// The column that an expression computes from the columns so far.
pub(super) fn derived(builder: &mut Builder, step: &'static str, name: &str, sql: &Sql) -> Result<Column> {
    let bound = sql.bind(builder.columns(), step)?;
    // A column under another name keeps its type, so that a decimal id loses no digit.
    if bound.compiled.is_column() {
        return Ok(Column { name: name.to_owned(), ..bound.columns[0].clone() });
    }
    let compiled = bound.compiled.clone();
    let made = Made::new(step, &compiled.canonical, name, compiled.data_type.clone(), Role::Unknown);
    let inputs: Vec<&Column> = bound.columns.iter().collect();
    let column = builder.add_fitted_map(0, &inputs, made, move |inputs, known| compiled.evaluate(known.rows, inputs));
    let compiled = bound.compiled.clone();
    builder.add_scalar_form(&column, move |inputs, _| compiled.evaluate_scalars(inputs));
    builder.note_forms(bound.key_uses(step, &column));
    Ok(column)
}
