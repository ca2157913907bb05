//! `hash_bucket` and `hashed_cross`: ids by MurmurHash3, with no vocabulary.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Int32Array, Int64Array};
use arrow_schema::DataType;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};
use shardmill_kernels::KeyEncoding;

use crate::model::conform::exact_integer;
use crate::model::lists::{elements, list_of};
use crate::model::schema::{element_type, item_field, item_type};
use crate::steps::arrays::keys::{KeyType, row_keys};
use crate::steps::arrays::numbers::cast;
use crate::steps::column::joined_names;
use crate::steps::settings::per_name::PerName;
use crate::steps::{Builder, KeyShape, KeyUse, Made, Needs, Role, Selector, Step};

const OPTIONS: &[Key] =
    &[Selector::COLUMNS, Key::required("num_buckets", Shape::PerColumn(&Shape::Count), "How many buckets there are.")];

pub(crate) const BUCKET: Key = Key::required(
    "hash_bucket",
    Shape::Table(OPTIONS),
    "Replaces values by the buckets of their hashes, with no vocabulary.",
);

pub(crate) const CROSS: Key =
    Key::required("hashed_cross", Shape::Table(OPTIONS), "Adds the bucket of the hash of several columns together.");

#[derive(Debug)]
struct HashBucket {
    columns: Selector,
    num_buckets: PerName<u32>,
}

#[derive(Debug)]
struct HashedCross {
    columns: Selector,
    num_buckets: u32,
}

fn bucket_count(setting: Setting) -> Result<u32> {
    setting.whole(1..=1 << 31).map(|count| count as u32)
}

pub(crate) fn parse_bucket(options: Setting) -> Result<Box<dyn Step>> {
    let options = options.table_of(OPTIONS)?;
    let num_buckets = PerName::parse(Some(options.require("num_buckets")?), bucket_count)?;
    Ok(Box::new(HashBucket { columns: Selector::parse(options.require("columns")?)?, num_buckets }))
}

pub(crate) fn parse_cross(options: Setting) -> Result<Box<dyn Step>> {
    let options = options.table_of(OPTIONS)?;
    let num_buckets = bucket_count(options.require("num_buckets")?)?;
    Ok(Box::new(HashedCross { columns: Selector::parse(options.require("columns")?)?, num_buckets }))
}

impl Step for HashBucket {
    fn needs(&self) -> Needs {
        Needs::default().columns(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let columns = self.columns.columns(builder.columns())?;
        let origin = &self.columns.origin;
        self.num_buckets.check_names(columns.iter().map(|column| &column.name))?;
        for column in columns {
            KeyType::of(element_type(&column.data_type))
                .ok_or_else(|| column.unsuitable(origin, "hash_bucket", "single values or lists of them"))?;
            let count = *self.num_buckets.require(&column.name, "num_buckets", origin)?;
            let data_type =
                item_type(&column.data_type).map_or(DataType::Int32, |_| DataType::List(item_field(DataType::Int32)));
            builder.note_key(KeyUse::by_hash("hash_bucket", &column, origin));
            let holds_integers = [column.holds_integers];
            let hashed = builder.add_map(
                &[&column],
                column.remade("hash_bucket", count, data_type, Role::Unknown),
                move |inputs| {
                    let (values, offsets) = elements(&inputs[0])?;
                    let buckets = buckets(&[values], &holds_integers, count)?;
                    Ok(offsets.map_or(buckets.clone(), |offsets| list_of(buckets, offsets)))
                },
            );
            let hashed = builder.as_buckets(hashed, count, origin);
            builder.replace(hashed)?;
        }
        Ok(())
    }
}

impl Step for HashedCross {
    fn needs(&self) -> Needs {
        Needs::default().columns(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let columns = self.columns.columns(builder.columns())?;
        let origin = &self.columns.origin;
        let count = self.num_buckets;
        if columns.len() < 2 {
            return Err(origin
                .error("`hashed_cross` needs two or more columns")
                .with_remedy("for one, use `hash_bucket`"));
        }
        KeyShape::of(&columns, origin, "hashed_cross")?;
        let made = Made::new("hashed_cross", count, &joined_names(&columns, "_X_"), DataType::Int32, Role::Unknown);
        columns.iter().for_each(|column| builder.note_key(KeyUse::by_hash("hashed_cross", column, origin)));
        let holds_integers: Vec<bool> = columns.iter().map(|column| column.holds_integers).collect();
        let cross = builder
            .add_map(&columns.iter().collect::<Vec<_>>(), made, move |inputs| buckets(inputs, &holds_integers, count));
        let cross = builder.as_buckets(cross, count, origin);
        builder.append_at(cross, origin)
    }
}

/// Each row's hash, with each part's seeding the next. For each part, see [`Column::holds_integers`](crate::steps::Column).
pub(crate) fn hashes(parts: &[ArrayRef], holds_integers: &[bool]) -> Result<Vec<u32>> {
    let mut hashes = vec![0; parts[0].len()];
    for (part, &holds_integers) in parts.iter().zip(holds_integers) {
        let as_integers = if holds_integers { Some((integers_in(part)?, hashes.clone())) } else { None };
        let encoding = KeyType::of(part.data_type()).map(|key_type| key_type.encoding()).unwrap_or_default();
        encoding.hash_all(&row_keys(part)?, &mut hashes);
        if let Some((integers, mut own)) = as_integers {
            KeyEncoding::Signed.hash_all(&row_keys(&integers)?, &mut own);
            (0..own.len()).filter(|&row| integers.is_valid(row)).for_each(|row| hashes[row] = own[row]);
        }
    }
    Ok(hashes)
}

/// The integer that each float or text stands for, or null. An unsigned one has the same bits, and so the same hash.
fn integers_in(values: &ArrayRef) -> Result<ArrayRef> {
    let spelled = |text: &str| {
        let digits = text.strip_suffix(".0").unwrap_or(text);
        let whole = digits.parse::<i64>().ok().map(i128::from).or(digits.parse::<u64>().ok().map(i128::from))?;
        (whole.to_string() == digits).then_some(whole as i64)
    };
    let integers: Int64Array = if values.data_type().is_string() {
        cast(values, &DataType::LargeUtf8)?.as_string::<i64>().iter().map(|text| spelled(text?)).collect()
    } else {
        cast(values, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .iter()
            .map(|real| exact_integer(real?))
            .collect()
    };
    Ok(Arc::new(integers))
}

fn buckets(parts: &[ArrayRef], holds_integers: &[bool], count: u32) -> Result<ArrayRef> {
    let hashes = hashes(parts, holds_integers)?;
    Ok(Arc::new(Int32Array::from_iter_values(hashes.into_iter().map(|hash| (hash % count) as i32))))
}
