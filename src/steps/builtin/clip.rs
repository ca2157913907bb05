//! `clip`: moves values into `[min, max]`.

use shardmill_base::config::{Number, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::model::schema::integer_range;
use crate::model::schema::with_element_type;
use crate::steps::arrays::chain::Chain;
use crate::steps::arrays::numbers::{number_type, type_holding};
use crate::steps::{Builder, Needs, Role, Selector, Step};

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::optional("min", Shape::Number, "The least value."),
    Key::optional("max", Shape::Number, "The greatest value."),
];

pub(crate) const KEY: Key = Key::required("clip", Shape::Table(OPTIONS), "Moves numbers into a range.");

#[derive(Debug)]
struct Clip {
    columns: Selector,
    min: Number,
    max: Number,
}

pub(crate) fn parse(setting: Setting) -> Result<Box<dyn Step>> {
    let options = setting.table_of(OPTIONS)?;
    let columns = Selector::parse(options.require("columns")?)?;
    match (options.read("min", Setting::number)?, options.read("max", Setting::number)?) {
        (None, None) => Err(setting.error("`clip` needs `min`, `max` or both")),
        (Some(min), Some(max)) if min.real() > max.real() => {
            Err(setting.error(format!("`clip` has `min` {min} above `max` {max}")).with_remedy("swap them"))
        }
        (min, max) => {
            let min = min.unwrap_or(Number::Real(f64::NEG_INFINITY));
            let max = max.unwrap_or(Number::Real(f64::INFINITY));
            Ok(Box::new(Clip { columns, min, max }))
        }
    }
}

impl Step for Clip {
    fn needs(&self) -> Needs {
        Needs::default().numbers(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        for column in self.columns.columns(builder.columns())? {
            let input_type = number_type(&column, &self.columns.origin, "clip")?;
            let mut min = self.min;
            let mut max = self.max;
            // A bound that no value of the type can pass does not change the type.
            if let Some((low, high)) = integer_range(&input_type) {
                min = if min.real() < low as f64 { Number::Whole(low) } else { min };
                max = if max.real() > high as f64 { Number::Whole(high) } else { max };
            }
            let element = type_holding(&type_holding(&input_type, min), max);
            let data_type = with_element_type(&column.data_type, element.clone());
            let made = column
                .remade("clip", format!("{} {}", self.min, self.max), data_type, Role::Continuous)
                .with_values_of(&column);
            let clipped = builder.add_chain(&column, made, Chain { clip: Some((min, max)), ..Chain::of(element) });
            builder.replace(clipped)?;
        }
        Ok(())
    }
}
