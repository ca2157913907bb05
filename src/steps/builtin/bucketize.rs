//! `bucketize`: how many of the boundaries are at most the value.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_schema::DataType;
use shardmill_base::config::{Number, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};
use shardmill_base::signature::signature;

use super::quantiles;
use crate::model::lists::map_elements;
use crate::model::schema::with_element_type;
use crate::steps::arrays::numbers::{as_numbers, nan_as_null, number_type, with_number_type};
use crate::steps::settings::per_name::PerName;
use crate::steps::{Builder, Column, Needs, Role, Selector, Step};

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::optional(
        "boundaries",
        Shape::PerColumn(&Shape::OneOrMore(&Shape::Number)),
        "The edges between the buckets, in ascending order.",
    ),
    Key::optional(
        "quantiles",
        Shape::PerColumn(&Shape::Count),
        "How many buckets to fit, with about as many rows in each.",
    ),
];

pub(crate) const KEY: Key =
    Key::required("bucketize", Shape::Table(OPTIONS), "Replaces each number by the number of its bucket.");

#[derive(Debug)]
struct Bucketize {
    columns: Selector,
    boundaries: Boundaries,
}

#[derive(Debug)]
enum Boundaries {
    Given(PerName<Vec<Number>>),
    /// Fitted, for so many buckets.
    Quantiles(PerName<u32>),
}

const MOST_QUANTILES: u64 = 4096;

pub(crate) fn parse(setting: Setting) -> Result<Box<dyn Step>> {
    let options = setting.table_of(OPTIONS)?;
    let read = |list: Setting| {
        let boundaries = list.items().into_iter().map(Setting::number).collect::<Result<Vec<_>>>()?;
        if !boundaries.is_empty() && boundaries.is_sorted_by_key(|boundary| boundary.real()) {
            Ok(boundaries)
        } else {
            Err(list.error("the `boundaries` of `bucketize` must be one or more numbers, in ascending order"))
        }
    };
    let count = |count: Setting| count.whole(2..=MOST_QUANTILES).map(|count| count as u32);
    let boundaries = match (options.get("boundaries"), options.get("quantiles")) {
        (given @ Some(_), None) => Boundaries::Given(PerName::parse(given, read)?),
        (None, counts @ Some(_)) => Boundaries::Quantiles(PerName::parse(counts, count)?),
        _ => return Err(setting.error("`bucketize` needs either `boundaries` or `quantiles`")),
    };
    Ok(Box::new(Bucketize { columns: Selector::parse(options.require("columns")?)?, boundaries }))
}

impl Step for Bucketize {
    fn needs(&self) -> Needs {
        Needs::default().numbers(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let columns = self.columns.columns(builder.columns())?;
        let origin = &self.columns.origin;
        let names = columns.iter().map(|column| &column.name);
        match &self.boundaries {
            Boundaries::Given(given) => given.check_names(names),
            Boundaries::Quantiles(counts) => counts.check_names(names),
        }?;
        for column in columns {
            number_type(&column, origin, "bucketize")?;
            let (buckets, count) = match &self.boundaries {
                Boundaries::Given(given) => {
                    let boundaries = given.require(&column.name, "boundaries", origin)?;
                    (buckets(builder, &column, boundaries.clone()), boundaries.len() as u32 + 1)
                }
                Boundaries::Quantiles(counts) => {
                    let count = *counts.require(&column.name, "quantiles", origin)?;
                    (quantiles::buckets(builder, &column, count), count)
                }
            };
            let buckets = builder.as_buckets(buckets, count, origin);
            builder.replace(buckets)?;
        }
        Ok(())
    }
}

fn buckets(builder: &mut Builder, column: &Column, boundaries: Vec<Number>) -> Column {
    let options = signature(boundaries.iter().map(Number::to_string));
    let made =
        column.remade("bucketize", options, with_element_type(&column.data_type, DataType::Int32), Role::Unknown);
    builder.add_map(&[column], made, move |inputs| map_elements(&inputs[0], |values| bucketize(values, &boundaries)))
}

#[allow(clippy::unnecessary_cast, reason = "one body serves every type")]
fn bucketize(values: &ArrayRef, boundaries: &[Number]) -> Result<ArrayRef> {
    let values = nan_as_null(&as_numbers(values)?);
    let whole =
        |boundary: &Number| if let Number::Whole(whole) = *boundary { whole } else { boundary.real().ceil() as i128 };
    let (wholes, reals): (Vec<i128>, Vec<f64>) =
        boundaries.iter().map(|boundary| (whole(boundary), boundary.real())).unzip();
    let buckets = with_number_type!(values.data_type(), Kind =>
        Ok(values.as_primitive::<Kind>().unary::<_, Int32Type>(|value| wholes.partition_point(|&at| at <= value as i128) as i32)),
        Ok(values.as_primitive::<Kind>().unary::<_, Int32Type>(|value| reals.partition_point(|&at| at <= value as f64) as i32))
    )?;
    Ok(Arc::new(buckets))
}
