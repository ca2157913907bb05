//! `fill_missing`: puts a value where there is null or NaN.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, Scalar, StringArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use shardmill_base::config::{Node, Number, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::model::lists::{arrow_error, map_elements};
use crate::model::schema::{element_type, with_element_type};
use crate::model::type_name::type_name;
use crate::steps::arrays::chain::Chain;
use crate::steps::arrays::numbers::{cast, nan_as_null, type_holding};
use crate::steps::{Builder, Column, Made, Needs, Role, Selector, Step};

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::optional("value", Shape::Text, "A number or text. Default: 0."),
    Key::optional("add_binary_cols", Shape::Flag, "Adds a column that says which rows were filled."),
];

pub(crate) const KEY: Key = Key::required("fill_missing", Shape::Table(OPTIONS), "Replaces null by a value.");

#[derive(Debug)]
struct FillMissing {
    columns: Selector,
    value: String,
    /// The value, if it was written as a number.
    number: Option<Number>,
    origin: Node,
    add_binary_cols: bool,
}

pub(crate) fn parse(setting: Setting) -> Result<Box<dyn Step>> {
    let options = setting.table_of(OPTIONS)?;
    let given = options.get("value");
    let value =
        given.map(|value| value.text().map_err(|_| value.must_be("one number or text"))).transpose()?.unwrap_or("0");
    Ok(Box::new(FillMissing {
        columns: Selector::parse(options.require("columns")?)?,
        value: value.to_owned(),
        number: if given.is_some_and(Setting::is_quoted) { None } else { Number::parse(value) },
        origin: given.unwrap_or(setting).node.clone(),
        add_binary_cols: options.read("add_binary_cols", Setting::flag)?.unwrap_or(false),
    }))
}

impl FillMissing {
    /// The value, as one row of the type that the filled column has.
    fn value_for(&self, column: &Column) -> Result<ArrayRef> {
        let input = element_type(&column.data_type);
        let (text, data_type) = match (input, self.number.or(Number::parse(&self.value))) {
            (DataType::Null, _) if self.number.is_none() => (self.value.clone(), DataType::Utf8),
            (DataType::Null, Some(number)) => (number.to_string(), type_holding(&DataType::Int64, number)),
            (DataType::Float16, Some(number)) => (number.to_string(), DataType::Float32),
            (
                DataType::Decimal32(_, scale)
                | DataType::Decimal64(_, scale)
                | DataType::Decimal128(_, scale)
                | DataType::Decimal256(_, scale),
                Some(number),
            ) if number.to_string().split('.').nth(1).is_some_and(|digits| digits.len() > (*scale).max(0) as usize) => {
                (number.to_string(), DataType::Float64)
            }
            (_, Some(number)) if input.is_numeric() => (number.to_string(), type_holding(input, number)),
            _ => (self.value.clone(), input.clone()),
        };
        let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
        let value = if input.is_nested() { None } else { cast(&text, &data_type).ok() };
        value.ok_or_else(|| {
            let name = &column.name;
            let found = type_name(&column.data_type);
            let problem = format!("`fill_missing` cannot put `{}` in column `{name}`, which is {found}", self.value);
            self.origin.error(problem).with_remedy("give a `value` of that type")
        })
    }
}

impl Step for FillMissing {
    fn needs(&self) -> Needs {
        Needs::default().columns(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        for column in self.columns.columns(builder.columns())? {
            let value = self.value_for(&column)?;
            if self.add_binary_cols {
                add_filled_column(builder, &column, &self.columns.origin)?;
            }
            let is_number = value.data_type().is_numeric();
            let role = if column.role == Role::Unknown && is_number { Role::Continuous } else { column.role };
            let options = match self.number {
                Some(number) if is_number => number.to_string(),
                _ => self.value.clone(),
            };
            let made = column
                .remade("fill_missing", options, with_element_type(&column.data_type, value.data_type().clone()), role)
                .with_values_of(&column);
            let filled = match Chain::filling(&value) {
                Some(chain) => builder.add_chain(&column, made, chain),
                None => builder
                    .add_map(&[&column], made, move |inputs| map_elements(&inputs[0], |values| fill(values, &value))),
            };
            builder.replace(filled)?;
        }
        Ok(())
    }
}

/// Adds `<column>_filled`, which is true where the column has no value.
pub(super) fn add_filled_column(builder: &mut Builder, column: &Column, at: &Node) -> Result<()> {
    let data_type = with_element_type(&column.data_type, DataType::Boolean);
    let made =
        Made { name: format!("{}_filled", column.name), ..column.remade("filled", "", data_type, Role::Unknown) };
    let flags = builder.add_map(&[column], made, |inputs| {
        map_elements(&inputs[0], |values| {
            let missing = nan_as_null(values).logical_nulls().map(|nulls| !nulls.inner());
            Ok(Arc::new(BooleanArray::from(missing.unwrap_or_else(|| BooleanBuffer::new_unset(values.len())))))
        })
    });
    builder.append_at(flags, at)
}

pub(crate) fn fill(values: &ArrayRef, value: &ArrayRef) -> Result<ArrayRef> {
    if let Some(chain) = Chain::filling(value) {
        return chain.apply(values);
    }
    let values = cast(values, value.data_type())?;
    let Some(nulls) = values.nulls().filter(|nulls| nulls.null_count() > 0) else { return Ok(values) };
    arrow_select::zip::zip(&BooleanArray::from(nulls.inner().clone()), &values, &Scalar::new(value))
        .map_err(arrow_error)
}
