//! `log`: `ln(x + offset)`, as `float32`.

use arrow_schema::DataType;
use shardmill_base::config::{Number, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::model::schema::with_element_type;
use crate::steps::arrays::chain::Chain;
use crate::steps::arrays::numbers::number_type;
use crate::steps::{Builder, Needs, Role, Selector, Step};

const OPTIONS: &[Key] = &[Selector::COLUMNS, Key::optional("offset", Shape::Number, "Default: 1.")];

pub(crate) const KEY: Key = Key::required("log", Shape::Table(OPTIONS), "Replaces x by ln(x + offset).");

#[derive(Debug)]
struct Log {
    columns: Selector,
    offset: Number,
}

pub(crate) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    let options = options.table_of(OPTIONS)?;
    let offset = options.read("offset", Setting::number)?.unwrap_or(Number::Whole(1));
    Ok(Box::new(Log { columns: Selector::parse(options.require("columns")?)?, offset }))
}

impl Step for Log {
    fn needs(&self) -> Needs {
        Needs::default().numbers(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let offset = self.offset.real() as f32;
        for column in self.columns.columns(builder.columns())? {
            let input = number_type(&column, &self.columns.origin, "log")?;
            let made = column.remade(
                "log",
                self.offset,
                with_element_type(&column.data_type, DataType::Float32),
                Role::Continuous,
            );
            let logged = builder.add_chain(&column, made, Chain { log: Some(offset), ..Chain::of(input) });
            builder.replace(logged)?;
        }
        Ok(())
    }
}
