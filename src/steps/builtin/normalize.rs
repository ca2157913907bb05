//! `normalize`: `(x - mean) / std`, and `normalize_min_max`: `(x - min) / (max - min)`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape, names};
use shardmill_kernels::numeric::Scale;

use crate::expr::Scalar;
use crate::model::lists::map_elements;
use crate::model::schema::with_element_type;
use crate::model::state::Fitted;
use crate::steps::arrays::chain::Chain;
use crate::steps::arrays::numbers::{FLOAT_TYPES, as_numbers, cast, float_dtype, nan_as_null, number_type};
use crate::steps::settings::given::{GivenNumbers, spelled};
use crate::steps::{Builder, Known, Needs, Role, Selector, Step};

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::optional("dtype", Shape::Choice(|| names(FLOAT_TYPES)), "Default: `float64`."),
    Key::optional("fitted", Shape::Any, "Values to use in place of those that would be fitted."),
];

pub(crate) const STANDARD_KEY: Key =
    Key::required("normalize", Shape::Table(OPTIONS), "Subtracts the mean, and divides by the standard deviation.");

pub(crate) const MIN_MAX_KEY: Key = Key::required(
    "normalize_min_max",
    Shape::Table(OPTIONS),
    "Scales numbers so that the least is 0 and the greatest 1.",
);

#[derive(Debug)]
struct Normalize {
    columns: Selector,
    dtype: DataType,
    method: &'static Method,
    fitted: GivenNumbers,
}

#[derive(Debug)]
struct Method {
    step: &'static str,
    statistics: [&'static str; 2],
    read: fn(&Fitted) -> [f64; 2],
    /// What becomes 0, and the distance that becomes 1.
    origin_and_unit: fn([f64; 2]) -> Option<[f64; 2]>,
}

const STANDARD: Method = Method {
    step: "normalize",
    statistics: ["mean", "std"],
    read: |fitted| [fitted.mean, fitted.std],
    origin_and_unit: |[mean, std]| Some([mean, if std > 0.0 { std } else { 1.0 }]),
};

const MIN_MAX: Method = Method {
    step: "normalize_min_max",
    statistics: ["min", "max"],
    read: |fitted| [fitted.min, fitted.max],
    origin_and_unit: |[min, max]| match max - min {
        0.0 | f64::INFINITY => None,
        range => Some([min, range]),
    },
};

impl Method {
    fn apply(&self, values: &ArrayRef, statistics: [f64; 2], dtype: &DataType) -> Result<ArrayRef> {
        match ((self.origin_and_unit)(statistics), statistics) {
            (Some([origin, unit]), _) => scale(values, origin, unit, dtype),
            (None, [min, max]) if max - min == 0.0 => halves(values, dtype),
            // The range is too wide for a float, and half of it is not.
            (None, [min, max]) => {
                scale(&scale(values, 0.0, 2.0, &DataType::Float64)?, min / 2.0, max / 2.0 - min / 2.0, dtype)
            }
        }
    }
}

pub(crate) fn parse_standard(options: Setting) -> Result<Box<dyn Step>> {
    parse(options, &STANDARD)
}

pub(crate) fn parse_min_max(options: Setting) -> Result<Box<dyn Step>> {
    parse(options, &MIN_MAX)
}

fn parse(options: Setting, method: &'static Method) -> Result<Box<dyn Step>> {
    let options = options.table_of(OPTIONS)?;
    let dtype = options.read("dtype", float_dtype)?.unwrap_or(DataType::Float64);
    let fitted = GivenNumbers::parse(options.get("fitted"), &method.statistics)?;
    Ok(Box::new(Normalize { columns: Selector::parse(options.require("columns")?)?, dtype, method, fitted }))
}

impl Step for Normalize {
    fn needs(&self) -> Needs {
        Needs::default().numbers(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let method = self.method;
        for (column, numbers) in self.fitted.for_columns(self.columns.columns(builder.columns())?)? {
            let input = number_type(&column, &self.columns.origin, method.step)?;
            let dtype = self.dtype.clone();
            let options = format!("{}{}", if dtype == DataType::Float32 { 32 } else { 64 }, spelled(&numbers));
            let made = column.remade(
                method.step,
                options,
                with_element_type(&column.data_type, dtype.clone()),
                Role::Continuous,
            );
            let given = (!numbers.is_empty()).then(|| method.statistics.map(|name| numbers[name]));
            let measured = builder.add_measure(&column, method.step, numbers, None);
            let statistics =
                move |known: &Known| given.or(known.statistics[measured.statistic].as_ref().map(method.read));
            let scaled = builder.add_fitted_map(measured.ready, &[&column], made, move |inputs, known| {
                map_elements(&inputs[0], |values| match statistics(known) {
                    Some(statistics) => method.apply(values, statistics, &dtype),
                    None => Ok(new_null_array(&dtype, values.len())),
                })
            });
            let dtype = self.dtype.clone();
            builder.add_scalar_form(&scaled, move |inputs: &[Scalar], known| {
                let [origin, unit] = (method.origin_and_unit)(statistics(known)?)?;
                scaling(input.clone(), origin, unit, &dtype).apply_to_scalar(&inputs[0])
            });
            builder.replace(scaled)?;
        }
        Ok(())
    }
}

fn scale(values: &ArrayRef, origin: f64, unit: f64, dtype: &DataType) -> Result<ArrayRef> {
    let values = as_numbers(values)?;
    scaling(values.data_type().clone(), origin, unit, dtype).apply(&values)
}

fn scaling(input: DataType, origin: f64, unit: f64, dtype: &DataType) -> Chain {
    Chain { scale: Some(Scale { origin, unit, is_wide: *dtype == DataType::Float64 }), ..Chain::of(input) }
}

fn halves(values: &ArrayRef, dtype: &DataType) -> Result<ArrayRef> {
    let values = nan_as_null(&cast(values, &DataType::Float64)?);
    cast(&(Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|_| 0.5)) as ArrayRef), dtype)
}
