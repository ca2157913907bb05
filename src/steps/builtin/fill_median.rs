//! `fill_median`: puts the exact median where there is null or NaN.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, NullArray};
use arrow_schema::DataType;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};
use shardmill_kernels::groups;

use super::fill_missing::{add_filled_column, fill};
use crate::model::lists::map_elements;
use crate::model::schema::with_element_type;
use crate::steps::arrays::numbers::{cast, nan_as_null, number_type};
use crate::steps::program::groups::{GroupPlan, Summaries};
use crate::steps::settings::given::{GivenNumbers, spelled};
use crate::steps::{Builder, KeyShape, Needs, Role, Selector, Step};

const STEP: &str = "fill_median";

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::optional("add_binary_cols", Shape::Flag, "Adds a column that says which rows were filled."),
    Key::optional("fitted", Shape::Any, "Values to use in place of those that would be fitted."),
];

pub(crate) const KEY: Key = Key::required("fill_median", Shape::Table(OPTIONS), "Replaces null by the median.");

#[derive(Debug)]
struct FillMedian {
    columns: Selector,
    add_binary_cols: bool,
    fitted: GivenNumbers,
}

pub(crate) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    let options = options.table_of(OPTIONS)?;
    Ok(Box::new(FillMedian {
        columns: Selector::parse(options.require("columns")?)?,
        add_binary_cols: options.read("add_binary_cols", Setting::flag)?.unwrap_or(false),
        fitted: GivenNumbers::parse(options.get("fitted"), &["median"])?,
    }))
}

impl Step for FillMedian {
    fn needs(&self) -> Needs {
        Needs::default().numbers(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        for (column, numbers) in self.fitted.for_columns(self.columns.columns(builder.columns())?)? {
            number_type(&column, &self.columns.origin, STEP)?;
            if self.add_binary_cols {
                add_filled_column(builder, &column, &self.columns.origin)?;
            }
            let data_type = with_element_type(&column.data_type, DataType::Float64);
            let made = column.remade(STEP, spelled(&numbers), data_type, Role::Continuous);
            let given = numbers.get("median").copied();
            let table = given.is_none().then_some(builder.program().tables.len());
            builder.add_measure(&column, STEP, numbers, table);
            let filled = if given.is_some() {
                builder.add_map(&[&column], made, move |inputs| fill_with(&inputs[0], given))
            } else {
                // All rows are one group, whose key is null.
                let key =
                    builder.add_map(&[&column], column.remade(STEP, "key", DataType::Null, Role::Unknown), |inputs| {
                        Ok(Arc::new(NullArray::new(inputs[0].len())))
                    });
                let mut shape = groups::Shape::default();
                shape.integers = vec![false];
                shape.median = true;
                let summaries = builder.add_groups(
                    &[&key, &column],
                    GroupPlan::new(STEP, &column.name, KeyShape(Vec::new()), shape.clone()),
                );
                builder.add_map(&[&column, &summaries], made, move |inputs| {
                    fill_with(&inputs[0], Summaries::of(&inputs[1], &shape).iter().next().and_then(|all| all.median(0)))
                })
            };
            builder.replace(filled)?;
        }
        Ok(())
    }
}

fn fill_with(values: &ArrayRef, median: Option<f64>) -> Result<ArrayRef> {
    map_elements(values, |values| match median {
        Some(median) => fill(values, &(Arc::new(Float64Array::from(vec![median])) as ArrayRef)),
        None => Ok(nan_as_null(&cast(values, &DataType::Float64)?)),
    })
}
