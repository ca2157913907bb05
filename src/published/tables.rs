//! The stored copies of the tables that steps name, in frames of Arrow IPC. A table is one frame, unless it is large.
//! Then its first frame has no rows, and its batches follow.

use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use shardmill_base::error::{Error, Result};
use shardmill_operators::runs::Run;

use crate::model::ledger::Extent;
use crate::model::state::{State, StoredTable};
use crate::steps::{JoinPlan, NamedTable, TableBatches, TableSource, Tables};
use crate::store::{Frames, read_frames};

pub(crate) fn read_all(root: &Path, state: &State) -> Result<Tables> {
    state.attached.iter().map(|(path, stored)| Ok((path.clone(), read(root, stored)?))).collect()
}

pub(crate) fn read(root: &Path, stored: &StoredTable) -> Result<NamedTable> {
    let mut table = NamedTable::new(first_batch(read_frames(root, &stored.extent)?)?, stored.is_large);
    if stored.is_large {
        table.source = Some(std::sync::Arc::new(StoredCopy(root.to_owned(), stored.extent.clone())));
    }
    Ok(table)
}

struct StoredCopy(PathBuf, Extent);

impl TableSource for StoredCopy {
    fn batches(&self) -> Result<TableBatches<'_>> {
        Ok(batches_in(read_frames(&self.0, &self.1)?))
    }
}

pub(crate) fn batches_in(frames: Frames) -> TableBatches<'static> {
    Box::new(frames.map(|frame| from_ipc(&frame?)))
}

pub(crate) fn first_batch(mut frames: Frames) -> Result<RecordBatch> {
    from_ipc(&frames.next().transpose()?.unwrap_or_default())
}

/// The run of each join, which `indexes_of` finds by its table's path.
pub(crate) fn runs_of<'a>(
    joins: &[JoinPlan],
    indexes_of: impl Fn(&str) -> Option<&'a std::collections::BTreeMap<String, Run>>,
) -> Result<Vec<Run>> {
    let run = |join: &JoinPlan| indexes_of(&join.path)?.get(&join.index_name()).cloned();
    joins.iter().map(|join| run(join).ok_or_else(|| Error::internal("a large table has no index"))).collect()
}

pub(crate) fn from_ipc(bytes: &[u8]) -> Result<RecordBatch> {
    let rows = StreamReader::try_new(bytes, None).and_then(|mut reader| reader.next().transpose());
    rows.map_err(Error::internal)?.ok_or_else(|| Error::internal("a stored table has no rows"))
}

pub(crate) fn to_ipc(rows: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
    writer.write(rows)?;
    writer.into_inner()
}
