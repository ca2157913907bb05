//! `inspect`: a dataset's columns, rows, row groups and sizes.

use serde::Serialize;
use shardmill_base::error::Result;

use super::{Access, count_columns};
use crate::model::type_name::type_name;
use crate::options::Options;
use crate::registry::Registry;
use crate::source::{InputFile, settle_schema};

/// What [`inspect`] finds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// In all files.
    pub rows: u64,
    /// In all Parquet files.
    pub row_groups: u64,
    /// The size of all files.
    pub bytes: u64,
    /// Those of all files together.
    pub columns: Vec<ColumnFacts>,
    /// In reading order.
    pub files: Vec<FileFacts>,
}

/// One column of the inspected files.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ColumnFacts {
    /// Its name.
    pub name: String,
    /// The name of its type.
    #[serde(rename = "type")]
    pub data_type: String,
    /// How many files have it.
    pub files: u64,
    /// What it takes in Parquet files.
    pub bytes: u64,
}

/// One inspected file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileFacts {
    /// Its path or URL.
    pub path: String,
    /// How it was read.
    pub format: String,
    /// How many rows it has.
    pub rows: u64,
    /// How many row groups it has, if it is Parquet.
    pub row_groups: u64,
    /// Its size.
    pub bytes: u64,
    /// Before compression.
    pub largest_row_group_bytes: u64,
}

/// Describes files, folders, globs or URLs as one dataset.
pub fn inspect(inputs: &[impl AsRef<str>], registry: &Registry, options: &Options) -> Result<Inspection> {
    let access = Access::new(registry, options);
    let opened = access.open(&access.find(inputs)?).into_iter().collect::<Result<Vec<_>>>()?;
    let names = opened.iter().flat_map(|file| file.schema().fields()).map(|field| field.name().clone()).collect();
    let schema = settle_schema(None, &opened.iter().collect::<Vec<_>>(), &names);
    let mut sizes = std::collections::BTreeMap::<&str, u64>::new();
    for chunk in opened.iter().flat_map(|file| file.facts().row_groups()).flat_map(|group| group.columns()) {
        *sizes.entry(chunk.column_path().parts().first().map_or("", String::as_str)).or_default() +=
            chunk.compressed_size().max(0) as u64;
    }
    let counts = count_columns(&opened);
    let column = |field: &arrow_schema::FieldRef| ColumnFacts {
        name: field.name().clone(),
        data_type: type_name(field.data_type()),
        files: counts.get(field.name().as_str()).map_or(0, |&count| count as u64),
        bytes: sizes.get(field.name().as_str()).copied().unwrap_or(0),
    };
    let files: Vec<FileFacts> = opened.iter().map(facts).collect();
    let total = |of: fn(&FileFacts) -> u64| files.iter().map(of).sum();
    let rows = total(|file| file.rows);
    let row_groups = total(|file| file.row_groups);
    let bytes = total(|file| file.bytes);
    Ok(Inspection { rows, row_groups, bytes, columns: schema.fields().iter().map(column).collect(), files })
}

pub(super) fn facts(file: &InputFile) -> FileFacts {
    let groups = file.facts().row_groups();
    let size = |group: &parquet::file::metadata::RowGroupMetaData| {
        group.columns().iter().map(|chunk| chunk.uncompressed_size().max(0) as u64).sum()
    };
    FileFacts {
        path: file.found.location.to_string(),
        format: file.describe(),
        rows: file.rows(),
        row_groups: groups.len() as u64,
        bytes: file.found.stamp.bytes,
        largest_row_group_bytes: groups.iter().map(size).max().unwrap_or(0),
    }
}
