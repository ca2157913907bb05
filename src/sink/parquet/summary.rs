//! `_metadata`: one footer with the row groups of many files.

use std::collections::HashMap;
use std::sync::Arc;

use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataWriter};

use crate::model::footer::with_row_groups;

/// Files, each by its path from the folder of `_metadata`.
pub(crate) type Footers = [(String, Arc<ParquetMetaData>)];

/// `model` gives the schema, which all files share.
pub(crate) fn joined_footer(files: &Footers, model: &ParquetMetaData) -> Result<Vec<u8>, ParquetError> {
    let mut groups = Vec::new();
    for (name, footer) in files {
        for group in footer.row_groups() {
            let mut group = group.clone().into_builder();
            let located = group
                .take_columns()
                .into_iter()
                .map(|column| column.into_builder().set_file_path(name.clone()).build());
            groups.push(group.set_column_metadata(located.collect::<Result<_, _>>()?).build()?);
        }
    }
    let mut bytes = b"PAR1".to_vec();
    ParquetMetaDataWriter::new(&mut bytes, &with_row_groups(model, groups)).finish()?;
    Ok(bytes)
}

/// The footers that were joined, by the paths of their files.
pub(crate) fn split_footer(joined: &ParquetMetaData) -> HashMap<String, ParquetMetaData> {
    let mut groups = HashMap::<&str, Vec<_>>::new();
    for group in joined.row_groups() {
        if let Some(name) = group.columns().first().and_then(|column| column.file_path()) {
            groups.entry(name).or_default().push(group.clone());
        }
    }
    groups.into_iter().map(|(name, groups)| (name.to_owned(), with_row_groups(joined, groups))).collect()
}
