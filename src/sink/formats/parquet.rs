//! Parquet shards, with the files beside them that Merlin reads.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::BooleanArray;
use bytes::Bytes;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use shardmill_base::error::{Error, Result};

use super::merlin;
use crate::model::type_name::type_name;
use crate::sink::parquet::{Format, Joiner, suits};
use crate::sink::{CommitFiles, FileKind, OutputRows, OutputSpec, Parts, ShardWriter, Sink, Traits, damaged_shard};
use crate::source::Found;
use crate::source::formats::parquet::footer_of;

pub(crate) const NAME: &str = "parquet";

pub(crate) fn traits() -> Traits {
    Traits {
        has_partitions: true,
        converts_types: true,
        opens_when_empty: true,
        ignores_role_order: true,
        ..Traits::default()
    }
}

struct Parquet {
    spec: OutputSpec,
    format: Format,
    /// Those of the last commit's shards, by path, so that a watch reads each only once.
    footers: Mutex<HashMap<String, Arc<ParquetMetaData>>>,
}

pub(crate) fn make(spec: &OutputSpec) -> Result<Box<dyn Sink>> {
    if let Some(field) = spec.schema.fields().iter().find(|field| !suits(field.data_type())) {
        let problem =
            format!("column `{}` is {}, which Parquet cannot hold", field.name(), type_name(field.data_type()));
        return Err(Error::usage(problem).with_column(field.name()).with_remedy("`drop` it"));
    }
    Ok(Box::new(Parquet { spec: spec.clone(), format: spec.parquet(), footers: Mutex::default() }))
}

impl Sink for Parquet {
    fn kinds(&self) -> Vec<FileKind> {
        vec![FileKind::new(NAME, ".parquet")]
    }

    fn encode(&self, rows: &OutputRows) -> Result<Vec<Vec<u8>>> {
        Ok(vec![self.format.encode(rows.columns())?])
    }

    fn create(&self, _kind: usize, _rows: u64, file: Box<dyn Write + Send>) -> io::Result<Box<dyn ShardWriter>> {
        Ok(Box::new(self.format.create(file)?))
    }

    fn retain(&self, _kind: usize, old: &Found, keep: BooleanArray) -> Result<Parts> {
        Ok(Box::new(self.format.retain(old, keep)?))
    }

    fn publish(&self, commit: &mut CommitFiles) -> Result<()> {
        let state = commit.state;
        let empty = Bytes::from(self.format.file_of(Vec::new())?);
        let empty = ParquetMetaDataReader::new().parse_and_finish(&empty).map_err(Error::internal)?;
        // Readers put the columns of folders last.
        let order = self.spec.file_columns().chain(self.spec.partition_by.iter().copied());
        let columns: Vec<_> = order.map(|column| self.spec.columns[column].clone()).collect();

        let mut footers = self.footers.lock().unwrap_or_else(PoisonError::into_inner);
        let mut known = std::mem::take(&mut *footers);
        for split in state.split_names() {
            let mut shards = Vec::new();
            for shard in state.files_of(split, NAME) {
                let place = (commit.locate)(&shard.path);
                // A commit that failed may have had another file under a new one's path.
                let footer = match known.remove(&shard.path) {
                    Some(footer) if !place.is_new => footer,
                    _ => footer_of(&place.file).map_err(damaged_shard)?,
                };
                footers.insert(shard.path.clone(), footer.clone());
                shards.push((shard.path[split.len() + 1..].to_owned(), footer));
            }
            let files = merlin::files(&shards, &empty, &columns, Some(state))?;
            for (name, bytes) in merlin::NAMES.into_iter().zip(files) {
                commit.write(&format!("{split}/{name}"), bytes)?;
            }
        }
        Ok(())
    }
}

impl<W: Write + Send> ShardWriter for Joiner<W> {
    fn append(&mut self, part: Vec<u8>) -> io::Result<()> {
        Joiner::append(self, part)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Joiner::finish(*self).map(drop)
    }
}
