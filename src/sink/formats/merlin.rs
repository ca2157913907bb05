//! The files beside a split's shards that Merlin reads.

use arrow_schema::DataType;
use parquet::file::metadata::ParquetMetaData;
use serde_json::{Value, json};
use shardmill_base::error::{Error, Result};

use crate::model::ledger::RunningStats;
use crate::model::schema::{element_type, item_type};
use crate::model::state::{State, Vocabulary, embedding_dim};
use crate::sink::metadata::categories::unique_path;
use crate::sink::parquet::summary::{Footers, joined_footer};
use crate::sink::{OutputColumn, Tag, json_bytes};

pub(crate) const NAMES: [&str; 4] = ["_metadata", "_metadata.json", "_file_list.txt", ".merlin/schema.json"];

/// The content of each of [`NAMES`]. `empty` is the footer of a shard with no rows.
pub(crate) fn files(
    shards: &Footers,
    empty: &ParquetMetaData,
    columns: &[OutputColumn],
    state: Option<&State>,
) -> Result<[Vec<u8>; 4]> {
    let with_tag = |tag| {
        let tagged = columns.iter().enumerate().filter(move |(_, column)| column.tag == Some(tag));
        tagged.map(|(index, column)| json!({"col_name": column.field.name(), "index": index})).collect::<Value>()
    };
    let summary = json!({
        "file_stats": shards.iter().map(|(name, footer)| json!({"file_name": name, "num_rows": footer.file_metadata().num_rows()})).collect::<Value>(),
        "cats": with_tag(Tag::Categorical),
        "conts": with_tag(Tag::Continuous),
        "labels": with_tag(Tag::Label),
    });
    // Bare names, so that the folder can be moved or mounted elsewhere.
    let list = shards.iter().fold(format!("{}\n", shards.len()), |list, (name, _)| list + name + "\n");
    let vocabularies = state.map_or(&[][..], |state| &state.vocabularies);
    let mut running = RunningStats::default();
    state.iter().flat_map(|state| &state.splits).for_each(|split| running.merge(&split.running));
    let mut lengths =
        |column: &OutputColumn| running.moments_at(column.lengths?).range().map(|(min, max)| [min as u64, max as u64]);
    let features: Value = columns.iter().map(|column| feature(column, lengths(column), vocabularies)).collect();
    let footer = joined_footer(shards, empty).map_err(Error::internal)?;
    Ok([footer, json_bytes(&summary), list.into_bytes(), json_bytes(&json!({"feature": features}))])
}

/// One entry of a TensorFlow Metadata schema, with Merlin's extras. `lengths` are the least and the greatest.
fn feature(column: &OutputColumn, lengths: Option<[u64; 2]>, vocabularies: &[Vocabulary]) -> Value {
    let name = column.field.name();
    let data_type = column.field.data_type();
    let element = element_type(data_type);
    let is_list = item_type(data_type).is_some();
    let mut feature = json!({"name": name});
    let mut extra =
        json!({"is_list": is_list, "is_ragged": is_list, "_dims": vec![json!([0, null]); 1 + usize::from(is_list)]});
    if element.is_integer() || element.is_floating() {
        feature["type"] = json!(if element.is_integer() { "INT" } else { "FLOAT" });
        extra["dtype_item_size"] = json!(element.primitive_width().map(|bytes| 8 * bytes));
    }
    let fixed = if let DataType::FixedSizeList(_, size) = data_type { Some([*size as u64; 2]) } else { None };
    if let Some([min, max]) = fixed.or(lengths).filter(|_| is_list) {
        feature["valueCount"] = json!({"min": min.to_string(), "max": max.to_string()});
        extra["is_ragged"] = json!(min != max);
        extra["_dims"][1] = json!([min, max]);
    } else if is_list {
        feature["valueCount"] = json!({});
    }
    let domain = column.domain(vocabularies);
    if let Some((cardinality, vocabulary)) = domain {
        let name = vocabulary.map_or(name, |own| &own.name);
        let is_categorical = column.tag == Some(Tag::Categorical);
        feature["intDomain"] =
            json!({"name": name, "max": (cardinality - 1).to_string(), "isCategorical": is_categorical});
        extra["embedding_sizes"] = json!({"cardinality": cardinality, "dimension": embedding_dim(cardinality)});
    }
    if let Some((_, Some(vocabulary))) = domain {
        let buckets = vocabulary.first_id - 2;
        extra["num_buckets"] = json!((buckets > 1).then_some(buckets));
        extra["freq_threshold"] = json!(if vocabulary.freq_threshold > 1 { vocabulary.freq_threshold } else { 0 });
        extra["max_size"] = json!(vocabulary.capacity.map_or(0, |capacity| capacity + vocabulary.first_id));
        extra["cat_path"] = json!(unique_path(&vocabulary.name));
    }
    let role = column.tag.map(Tag::name);
    let others = column.more_tags.iter().map(String::as_str).filter(|&tag| Some(tag) != role);
    feature["annotation"] =
        json!({"tag": role.into_iter().chain(others).collect::<Vec<_>>(), "extraMetadata": [extra]});
    feature
}
