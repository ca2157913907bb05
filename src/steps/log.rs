//! `log`: `ln(x + offset)`, as `float32`.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_schema::DataType;
use shardmill_kernels::numeric;

use super::numbers::{as_numbers, number_type, result_of, with_number_type};
use super::{Builder, Role, Selector, Step};
use crate::model::config::{Number, Setting};
use crate::model::error::Result;
use crate::model::lists::map_elements;
use crate::model::schema::with_element_type;

#[derive(Debug)]
struct Log {
    columns: Selector,
    offset: Number,
}

pub(super) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    let options = options.table(&["columns", "offset"])?;
    let offset = options.read("offset", Setting::number)?.unwrap_or(Number::Whole(1));
    Ok(Box::new(Log { columns: Selector::parse(options.require("columns")?)?, offset }))
}

impl Step for Log {
    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let offset = self.offset.real() as f32;
        for column in self.columns.columns(builder.columns())? {
            number_type(&column, &self.columns.origin, "log")?;
            let made = column.remade(
                "log",
                self.offset,
                with_element_type(&column.data_type, DataType::Float32),
                Role::Continuous,
            );
            let logged =
                builder.map(&[&column], made, move |inputs| map_elements(&inputs[0], |values| log(values, offset)));
            builder.replace(logged);
        }
        Ok(())
    }
}

fn log(values: &ArrayRef, offset: f32) -> Result<ArrayRef> {
    let values = as_numbers(values)?;
    with_number_type!(values.data_type(), Kind => {
        result_of::<Float32Type>(&values, numeric::log(values.as_primitive::<Kind>().values(), offset))
    })
}
