//! `normalize`: `(x - mean) / std`.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType;
use shardmill_kernels::numeric::standardize;

use super::numbers::{as_numbers, float_dtype, number_type, result_of, with_number_type};
use super::{Builder, Role, Selector, Step};
use crate::model::config::Setting;
use crate::model::error::Result;
use crate::model::lists::map_elements;
use crate::model::schema::with_element_type;
use crate::model::state::Fitted;

#[derive(Debug)]
struct Normalize {
    columns: Selector,
    dtype: DataType,
}

pub(super) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    let options = options.table(&["columns", "dtype"])?;
    let dtype = options.read("dtype", float_dtype)?.unwrap_or(DataType::Float64);
    Ok(Box::new(Normalize { columns: Selector::parse(options.require("columns")?)?, dtype }))
}

impl Step for Normalize {
    fn compile(&self, builder: &mut Builder) -> Result<()> {
        for column in self.columns.columns(builder.columns())? {
            number_type(&column, &self.columns.origin, "normalize")?;
            let dtype = self.dtype.clone();
            let bits = if dtype == DataType::Float32 { 32 } else { 64 };
            let made =
                column.remade("normalize", bits, with_element_type(&column.data_type, dtype.clone()), Role::Continuous);
            let scaled = builder.scale(&column, made, move |input, fitted| {
                map_elements(input, |values| normalize(values, fitted, &dtype))
            });
            builder.replace(scaled);
        }
        Ok(())
    }
}

fn normalize(values: &ArrayRef, fitted: Option<&Fitted>, dtype: &DataType) -> Result<ArrayRef> {
    let Some(&Fitted { mean, std, .. }) = fitted else { return Ok(new_null_array(dtype, values.len())) };
    let (values, scale) = (as_numbers(values)?, if std > 0.0 { std } else { 1.0 });
    with_number_type!(values.data_type(), Kind => {
        let numbers = values.as_primitive::<Kind>().values();
        match dtype {
            DataType::Float32 => result_of::<Float32Type>(&values, standardize(numbers, mean, scale)),
            _ => result_of::<Float64Type>(&values, standardize(numbers, mean, scale)),
        }
    })
}
