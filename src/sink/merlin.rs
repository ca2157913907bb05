//! The files beside a split's shards that Merlin reads.

use std::sync::Arc;

use arrow_schema::DataType;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataWriter};
use serde_json::{Value, json};

use super::categories::unique_path;
use super::{OutputColumn, Tag, json_bytes};
use crate::model::error::{Error, Result};
use crate::model::lot::Shard;
use crate::model::schema::{element_type, item_type};
use crate::model::state::{Vocabulary, embedding_dim};

pub(crate) const NAMES: [&str; 4] = ["_metadata", "_metadata.json", "_file_list.txt", ".merlin/schema.json"];

/// A split's shards, each with its footer.
pub(crate) type Shards<'a> = [(&'a Shard, Arc<ParquetMetaData>)];

/// The content of each of [`NAMES`]. `empty` is the footer of a shard with no rows.
pub(crate) fn files(
    shards: &Shards,
    empty: &ParquetMetaData,
    columns: &[OutputColumn],
    vocabularies: &[Vocabulary],
) -> Result<[Vec<u8>; 4]> {
    let with_tag = |tag| {
        let tagged = columns.iter().enumerate().filter(move |(_, column)| column.tag == Some(tag));
        tagged.map(|(index, column)| json!({"col_name": column.field.name(), "index": index})).collect::<Value>()
    };
    let summary = json!({
        "file_stats": shards.iter().map(|(shard, _)| json!({"file_name": file_name(shard), "num_rows": shard.rows})).collect::<Value>(),
        "cats": with_tag(Tag::Categorical),
        "conts": with_tag(Tag::Continuous),
        "labels": with_tag(Tag::Label),
    });
    // Bare names, so that the folder can be moved or mounted elsewhere.
    let list = shards.iter().fold(format!("{}\n", shards.len()), |list, (shard, _)| list + file_name(shard) + "\n");
    let features: Value = columns.iter().map(|column| feature(column, vocabularies)).collect();
    let footer = joined_footer(shards, empty).map_err(Error::internal)?;
    Ok([footer, json_bytes(&summary), list.into_bytes(), json_bytes(&json!({"feature": features}))])
}

fn file_name(shard: &Shard) -> &str {
    shard.path.split_once('/').map_or(&shard.path, |(_, name)| name)
}

fn joined_footer(shards: &Shards, empty: &ParquetMetaData) -> Result<Vec<u8>, ParquetError> {
    let mut groups = Vec::new();
    for (shard, footer) in shards {
        for group in footer.row_groups() {
            let mut group = group.clone().into_builder();
            let located = group
                .take_columns()
                .into_iter()
                .map(|column| column.into_builder().set_file_path(file_name(shard).to_owned()).build());
            groups.push(group.set_column_metadata(located.collect::<Result<_, _>>()?).build()?);
        }
    }
    let (own, rows) = (empty.file_metadata(), groups.iter().map(|group| group.num_rows()).sum());
    let (created_by, entries) = (own.created_by().map(str::to_owned), own.key_value_metadata().cloned());
    let file = FileMetaData::new(
        own.version(),
        rows,
        created_by,
        entries,
        own.schema_descr_ptr(),
        own.column_orders().cloned(),
    );
    let mut bytes = b"PAR1".to_vec();
    ParquetMetaDataWriter::new(&mut bytes, &ParquetMetaData::new(file, groups)).finish()?;
    Ok(bytes)
}

/// One entry of a TensorFlow Metadata schema, with Merlin's extras.
fn feature(column: &OutputColumn, vocabularies: &[Vocabulary]) -> Value {
    let (name, data_type) = (column.field.name(), column.field.data_type());
    let (element, is_list) = (element_type(data_type), item_type(data_type).is_some());
    let mut feature = json!({"name": name});
    let mut extra =
        json!({"is_list": is_list, "is_ragged": is_list, "_dims": vec![json!([0, null]); 1 + usize::from(is_list)]});
    if element.is_integer() || element.is_floating() {
        feature["type"] = json!(if element.is_integer() { "INT" } else { "FLOAT" });
        extra["dtype_item_size"] = json!(element.primitive_width().map(|bytes| 8 * bytes));
    }
    if let DataType::FixedSizeList(_, size) = data_type {
        feature["valueCount"] = json!({"min": size.to_string(), "max": size.to_string()});
        (extra["is_ragged"], extra["_dims"][1]) = (json!(false), json!([size, size]));
    } else if is_list {
        feature["valueCount"] = json!({});
    }
    let domain = column.domain(vocabularies);
    if let Some((cardinality, vocabulary)) = domain {
        let (name, is_categorical) = (vocabulary.map_or(name, |own| &own.name), column.tag == Some(Tag::Categorical));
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
    feature["annotation"] = json!({"tag": column.tag.map(Tag::name).as_slice(), "extraMetadata": [extra]});
    feature
}
