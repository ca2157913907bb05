//! `vocabs`: values whose ids are given.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_kernels::Keys;

use crate::model::schema::element_type;
use crate::steps::arrays::literal::literals;
use crate::steps::arrays::numbers::cast;
use crate::steps::program::joins::describe;
use crate::steps::settings::lookup::{Table, index};
use crate::steps::{Builder, Column, KeyShape, TablePath};

#[derive(Debug)]
pub(super) enum Given {
    File(TablePath),
    /// Where the list is, and each value's parts.
    Listed(Node, Vec<Vec<Node>>),
}

impl Given {
    pub fn parse(setting: Setting) -> Result<Self> {
        if !setting.is_list() {
            return TablePath::parse(setting).map(Self::File).map_err(|_| setting.must_be("a list or a path"));
        }
        let parts = |value: Setting| value.items().iter().map(|part| part.node.clone()).collect();
        Ok(Self::Listed(setting.node.clone(), setting.items().into_iter().map(parts).collect()))
    }

    pub fn file(&self) -> Option<&TablePath> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// The values in id order, from `first_id` on.
    pub fn keys(
        &self,
        builder: &mut Builder,
        name: &str,
        inputs: &[Column],
        shape: &mut KeyShape,
        first_id: u64,
    ) -> Result<Keys> {
        // The float32 nearest to 0.1 is not the float64 nearest to it.
        let is_narrow = inputs.iter().all(|input| *element_type(&input.data_type) == DataType::Float32);
        let (at, parts) = match self {
            Self::File(path) => {
                let table = Table::named(builder, path)?;
                let parts = stored(table, shape, first_id)?;
                if let Some(warning) = unused_ids(table, name, shape, first_id) {
                    builder.warn(warning);
                }
                (&path.node, parts)
            }
            Self::Listed(at, values) => (at, listed(values, name, shape, is_narrow)?),
        };
        let refused = |problem: String| at.error(format!("`vocabs` of `{name}`: {problem}"));
        let keys = shape.keys_of_table(&parts).map_err(|error| refused(error.to_string()))?;
        if let Some(place) = keys.iter().position(|key| key.is_none()) {
            return Err(
                refused(format!("value {} is null, which always has id 1", place + 1)).with_remedy("take it out")
            );
        }
        index(&keys)
            .map_err(|place| refused(format!("{} is repeated", describe(&parts, place))).with_remedy("keep one"))?;
        Ok(keys)
    }
}

fn listed(values: &[Vec<Node>], name: &str, shape: &KeyShape, is_narrow: bool) -> Result<Vec<ArrayRef>> {
    let fields = shape.fields();
    if let Some(odd) = values.iter().find(|parts| parts.len() != fields.len()).map(|parts| parts.first()) {
        let problem =
            format!("each value of `{name}` in `vocabs` must have {} parts, one for each column", fields.len());
        return Err(odd.map_or_else(|| crate::Error::usage(&problem), |at| at.error(&problem)));
    }
    let part = |(index, field): (usize, &arrow_schema::Field)| {
        literals(
            values.iter().map(|parts| &parts[index]),
            field.name(),
            if is_narrow { &DataType::Float32 } else { field.data_type() },
        )
    };
    fields.iter().enumerate().map(part).collect()
}

fn stored(table: Table, shape: &KeyShape, first_id: u64) -> Result<Vec<ArrayRef>> {
    if let Some(start) = first_stored_id(table.rows).filter(|&start| start != 0 && start != first_id as i64) {
        let remedy =
            if start > 2 { format!("set `num_buckets` to {}", start - 2) } else { "save it without an index".into() };
        let problem = format!(
            "the ids in {} start at {start}, but with this `num_buckets` they would start at {first_id}",
            table.name()
        );
        return Err(table.path.error(problem).with_remedy(remedy));
    }
    // A bare list of values would lose its first line as a header.
    let is_stored_by_name = table.name().ends_with(".parquet");
    match (&shape.fields()[..], table.rows.columns()) {
        ([_], [only]) if is_stored_by_name => Ok(vec![only.clone()]),
        (fields, _) => fields.iter().map(|field| table.column(field.name())).collect(),
    }
}

/// A warning if the table has a column of what may be ids, and they are not those that its values get.
fn unused_ids(table: Table, name: &str, shape: &KeyShape, first_id: u64) -> Option<String> {
    let keys = shape.fields();
    let is_count = |column: &str| {
        ["size", "count", "counts", "freq", "frequency"].iter().any(|word| column.to_lowercase().ends_with(word))
    };
    let differs = |ids: &ArrayRef| {
        let Ok(ids) = cast(ids, &DataType::Float64) else { return false };
        let ids = || ids.as_primitive::<Float64Type>().iter();
        ids().flatten().all(|id| id.fract() == 0.0) && ids().zip(first_id..).any(|(id, own)| id != Some(own as f64))
    };
    let columns = table.rows.schema_ref().fields().iter().zip(table.rows.columns());
    let mut others = columns.filter(|(field, _)| keys.iter().all(|key| key.name() != field.name()));
    let (field, _) =
        others.find(|(field, ids)| field.data_type().is_numeric() && !is_count(field.name()) && differs(ids))?;
    let is_plain_index = field.name().starts_with("__index") && first_stored_id(table.rows).is_some();
    (table.rows.num_columns() > 1 && !is_plain_index).then(|| {
        format!(
            "{}: its column `{}` is not used. The values of `{name}` get the ids from {first_id} on, in the order of the \
             rows; to keep other ids, sort the rows by them and fill the gaps with values that never occur",
            table.name(),
            field.name()
        )
    })
}

/// NVTabular keeps the ids as the pandas index: a range in the footer, or a column.
fn first_stored_id(rows: &RecordBatch) -> Option<i64> {
    let pandas: serde_json::Value = serde_json::from_str(rows.schema_ref().metadata().get("pandas")?).ok()?;
    let index = &pandas["index_columns"][0];
    let Some(name) = index.as_str().filter(|name| name.starts_with("__index")) else { return index["start"].as_i64() };
    let ids = cast(rows.column_by_name(name)?, &DataType::Int64).ok()?;
    let ids = ids.as_primitive::<Int64Type>().values();
    let counts_up = ids.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    if counts_up { ids.first().copied() } else { None }
}
