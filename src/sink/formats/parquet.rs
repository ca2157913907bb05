//! Parquet shards, with the files beside them that Merlin reads.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::BooleanArray;
use bytes::Bytes;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use shardmill_base::error::{Error, Result};
use shardmill_base::paths::is_remote;
use shardmill_base::remote::REQUESTS_AT_ONCE;
use shardmill_base::stored;

use super::merlin;
use crate::model::type_name::type_name;
use crate::sink::parquet::summary::split_footer;
use crate::sink::parquet::{Format, Joiner, suits};
use crate::sink::{CommitFiles, FileKind, OutputRows, OutputSpec, Parts, ShardWriter, Sink, Traits, damaged_shard};
use crate::source::formats::parquet::footer_of;
use crate::source::{Found, parallel};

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
    footers: Mutex<HashMap<String, Footer>>,
}

type Footer = Arc<ParquetMetaData>;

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
        // Shuffled rows span the whole range in every row group, so statistics would cost time and skip nothing.
        let format = Format { statistics: !rows.is_shuffled, ..self.format.clone() };
        Ok(vec![format.encode(rows.columns())?])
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
            let own = footers_of(commit, split, &mut known)?;
            footers.extend(own.iter().cloned());
            let shards: Vec<_> =
                own.into_iter().map(|(path, footer)| (path[split.len() + 1..].to_owned(), footer)).collect();
            let files = merlin::files(&shards, &empty, &columns, Some(state))?;
            for (name, bytes) in merlin::NAMES.into_iter().zip(files) {
                commit.write(&format!("{split}/{name}"), bytes)?;
            }
        }
        Ok(())
    }
}

/// Those of a split's shards, each with its path. `known` are taken if they are still right.
fn footers_of(commit: &CommitFiles, split: &str, known: &mut HashMap<String, Footer>) -> Result<Vec<(String, Footer)>> {
    let shards: Vec<_> =
        commit.state.files_of(split, NAME).map(|shard| (&shard.path, (commit.locate)(&shard.path))).collect();
    let summary = (commit.locate)(&format!("{split}/{}", merlin::NAMES[0])).file;
    let is_in_bucket = is_remote(&summary);
    // There, a request for each old shard would make every commit slower than the last.
    if is_in_bucket && shards.iter().any(|(path, place)| !place.is_new && !known.contains_key(*path)) {
        let joined =
            stored::read(&summary)?.and_then(|bytes| ParquetMetaDataReader::new().parse_and_finish(&bytes).ok());
        let footers = joined.iter().flat_map(split_footer);
        known.extend(footers.map(|(name, footer)| (format!("{split}/{name}"), Arc::new(footer))));
    }
    // A commit that failed may have had another file under a new one's path.
    let shards = shards.into_iter().map(|(path, place)| (path, known.remove(path).filter(|_| !place.is_new), place));
    let footers = parallel::map(if is_in_bucket { REQUESTS_AT_ONCE } else { 1 }, shards, |(path, known, place)| {
        let footer = known.map_or_else(|| footer_of(&place.file).map_err(damaged_shard), Ok)?;
        Ok((path.clone(), footer))
    });
    footers.into_iter().collect()
}

impl<W: Write + Send> ShardWriter for Joiner<W> {
    fn append(&mut self, part: Vec<u8>) -> io::Result<()> {
        Joiner::append(self, part)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Joiner::finish(*self).map(drop)
    }
}
