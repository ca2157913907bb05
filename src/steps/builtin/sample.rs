//! `sample`: keeps a share of the rows that match a condition, and all the others.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{BooleanArray, Float64Array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use super::filter::passing;
use super::hashing::hashes;
use crate::steps::arrays::draws::{DRAWS, Drawer};
use crate::steps::{Builder, Column, Conditions, KeyShape, KeyUse, Made, Needs, Role, Selector, Step};

pub(crate) const STEP: &str = "sample";

const OPTIONS: &[Key] = &[
    Key::required("fraction", Shape::Number, "The share to keep, above 0 and up to 1."),
    Key::optional("where", Conditions::SHAPE, "The rows to sample. All others are kept."),
    Key::optional("seed", Shape::Count, "Default: 0."),
    Key::optional(
        "key",
        Selector::SHAPE,
        "Columns whose hash decides, so that rows with the same key stay or go together.",
    ),
    Key::optional("weight", Shape::Text, "The name of a column to add, with each row's weight."),
];

pub(crate) const KEY: Key = Key::required("sample", Shape::Table(OPTIONS), "Keeps a share of the rows.");

#[derive(Debug)]
struct Sample {
    fraction: f64,
    condition: Conditions,
    seed: u64,
    key: Option<Selector>,
    weight: Option<Node>,
}

pub(crate) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    let options = options.table_of(OPTIONS)?;
    let fraction = options.require("fraction")?;
    let share = fraction.real().ok().filter(|share| *share > 0.0 && *share <= 1.0);
    let name = |weight: Setting| match weight.node.text() {
        Some(name) if !name.is_empty() => Ok(weight.node.clone()),
        _ => Err(weight.must_be("the name of the column to add")),
    };
    Ok(Box::new(Sample {
        fraction: share.ok_or_else(|| fraction.must_be("a number above 0 and up to 1"))?,
        condition: options.read("where", Conditions::parse)?.unwrap_or(Conditions::Sql(Vec::new())),
        seed: options.read("seed", |seed| seed.whole(0..=u64::MAX))?.unwrap_or(0),
        key: options.read("key", Selector::parse)?,
        weight: options.read("weight", name)?,
    }))
}

impl Step for Sample {
    fn needs(&self) -> Needs {
        Needs::default().names(self.condition.names()).names(self.key.iter().flat_map(Selector::patterns))
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let predicate = self.condition.bind(builder.columns(), STEP)?;
        let matches = passing(builder, STEP, predicate);
        let drawn = self.drawn(builder)?;
        let made = Made::new(STEP, "kept", &matches.name, DataType::Boolean, Role::Unknown);
        let kept = builder.add_map(&[&matches, &drawn], made, |inputs| {
            Ok(Arc::new(BooleanArray::from(&!inputs[0].as_boolean().values() | inputs[1].as_boolean().values())))
        });
        builder.add_filter(&kept);
        let Some(at) = &self.weight else { return Ok(()) };
        let weight = 1.0 / self.fraction;
        let options = format!("weight {weight}");
        let made = Made::new(STEP, options, at.text().unwrap_or_default(), DataType::Float64, Role::Unknown);
        let weights = builder.add_map(&[&matches], made, move |inputs| {
            let matches = inputs[0].as_boolean().values().iter();
            Ok(Arc::new(Float64Array::from_iter_values(matches.map(|is_match| if is_match { weight } else { 1.0 }))))
        });
        builder.append_at(weights, at)
    }
}

impl Sample {
    /// Whether each row's draw falls within the fraction.
    fn drawn(&self, builder: &mut Builder) -> Result<Column> {
        let end = (self.fraction * DRAWS).round() as u64;
        let flags = move |drawer: Drawer, hashes: &[u64]| {
            BooleanArray::from(BooleanBuffer::collect_bool(hashes.len(), |row| drawer.draw(hashes[row]) < end))
        };
        let made = |purpose: &str| {
            Made::new(STEP, format!("{purpose} {} {end}", self.seed), STEP, DataType::Boolean, Role::Unknown)
        };
        let Some(key) = &self.key else {
            // A second sample must not favour the rows that the first has kept, or its weights would be wrong.
            let purpose = format!("sample {}", builder.program().readers(builder.program().row_hash).count());
            let drawer = Drawer::new(&purpose, self.seed);
            return Ok(builder.add_map(&[&builder.row_hash()], made(&purpose), move |inputs| {
                Ok(Arc::new(flags(drawer, inputs[0].as_primitive::<UInt64Type>().values())))
            }));
        };
        let parts = key.some_columns(builder.columns(), "key")?;
        KeyShape::of(&parts, &key.origin, STEP)?;
        parts.iter().for_each(|part| builder.note_key(KeyUse::by_hash(STEP, part, &key.origin)));
        let holds_integers: Vec<bool> = parts.iter().map(|part| part.holds_integers).collect();
        let drawer = Drawer::new(STEP, self.seed);
        Ok(builder.add_map(&parts.iter().collect::<Vec<_>>(), made("key"), move |inputs| {
            let hashes: Vec<u64> = hashes(inputs, &holds_integers)?.into_iter().map(u64::from).collect();
            Ok(Arc::new(flags(drawer, &hashes)))
        }))
    }
}
