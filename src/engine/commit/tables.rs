//! Stores the tables that steps name, and sorts each large one into a run for each of its joins.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use shardmill_base::error::{Error, IoContext, Result};
use shardmill_kernels::Keys;
use shardmill_operators::runs::{Order, Run, RunWriter, scan};

use super::draft::Draft;
use crate::engine::plan::attachments::Attachment;
use crate::engine::plan::commit_plan::CommitPlan;
use crate::model::ledger::Extent;
use crate::model::state::{State, StoredTable, segments_of};
use crate::options::Options;
use crate::published::tables::{batches_in, first_batch, to_ipc};
use crate::steps::{JoinPlan, TableBatches, TableRow};
use crate::store::{
    Disk, RunFile, SegmentWriter, Staging, damage_apart, from_failure, read_frames, read_frames_beside,
};

/// A large table is sorted in parts that take this share of the memory limit. No worker is busy meanwhile.
const SORTED_SHARE: u64 = 8;
const LARGEST_SORTED: u64 = 256 << 20;

pub(crate) struct TableWriter<'a> {
    pub draft: &'a Draft<'a>,
    pub commit_plan: &'a CommitPlan,
    pub options: &'a Options,
}

impl TableWriter<'_> {
    /// Writes and syncs what is not stored yet.
    pub fn write_all(&self, state: Option<&State>) -> Result<BTreeMap<String, StoredTable>> {
        let mut all = BTreeMap::new();
        for (number, (path, attachment)) in self.commit_plan.attachments.iter().enumerate() {
            let name = self.draft.segment_name(&format!("table{number}"));
            let old = match state.and_then(|state| state.attached.get(path)) {
                Some(old) if self.stays(old, attachment)? => Some(old),
                _ => None,
            };
            let mut stored = old.cloned().map_or_else(|| self.write(attachment, name.clone()), Ok)?;
            let joins = self.commit_plan.plan.program.joins.iter().filter(|join| stored.is_large && join.path == *path);
            let mut indexes = BTreeMap::new();
            for (number, join) in
                joins.map(|join| (join.index_name(), join)).collect::<BTreeMap<_, _>>().into_values().enumerate()
            {
                let run = match stored.indexes.remove(&join.index_name()) {
                    Some(run)
                        if self
                            .is_whole(segments_of(&run.pieces.iter().map(Extent::of_piece).collect::<Vec<_>>()))? =>
                    {
                        run
                    }
                    _ => {
                        let frames = match old {
                            Some(old) => read_frames(self.draft.root, &old.extent)?,
                            None => read_frames_beside(self.draft.staging.folder(), &stored.extent)?,
                        };
                        self.index(join, batches_in(frames), format!("{name}-index{number}"))?
                    }
                };
                indexes.insert(join.index_name(), run);
            }
            all.insert(path.clone(), StoredTable { indexes, ..stored });
        }
        Ok(all)
    }

    /// A commit that counts everything again is the way out of damage, so that one reads what it keeps.
    fn is_whole(&self, segments: BTreeMap<String, u64>) -> Result<bool> {
        let root = self.draft.root;
        let read = segments.into_iter().try_for_each(|(segment, bytes)| {
            let mut frames = read_frames(root, &Extent { segment, offset: 0, bytes })?;
            if self.commit_plan.kind.recounts() { frames.try_for_each(|frame| frame.map(drop)) } else { Ok(()) }
        });
        Ok(damage_apart(root, read)?.is_ok())
    }

    /// Whether the stored copy is kept.
    fn stays(&self, old: &StoredTable, new: &Attachment) -> Result<bool> {
        if old.is_large && !new.table.is_large {
            return Ok(false);
        }
        if !self.is_whole(segments_of([&old.extent]))? {
            return Ok(false);
        }
        if !self.commit_plan.kind.makes_version() {
            return Ok(true);
        }
        let has_columns = || {
            let stored = read_frames(self.draft.root, &old.extent).and_then(first_batch);
            stored.is_ok_and(|stored| stored.schema_ref().fields() == new.table.rows.schema_ref().fields())
        };
        let is_same = old.digest == new.digest && old.is_large == new.table.is_large;
        Ok(is_same && (!old.is_large || has_columns()))
    }

    fn write(&self, Attachment { table, digest, .. }: &Attachment, name: String) -> Result<StoredTable> {
        let mut segment = SegmentWriter::create(&self.draft.staging, name)?;
        let mut extent = segment.append(&to_ipc(&table.rows).map_err(Error::internal)?)?;
        if let Some(source) = &table.source {
            for batch in source.batches()? {
                self.options.stop.check()?;
                extent.bytes += segment.append(&to_ipc(&batch?).map_err(Error::internal)?)?.bytes;
            }
        }
        self.draft.staging.sync(&segment.close())?;
        Ok(StoredTable { digest: digest.clone(), extent, is_large: table.is_large, indexes: BTreeMap::new() })
    }

    /// Sorts as many rows at a time as fit, and merges those runs into one.
    fn index(&self, join: &JoinPlan, batches: TableBatches, name: String) -> Result<Run> {
        // In the staging folder, which the next writer clears if this one is killed.
        let folder = self.draft.staging.local_folder()?;
        let scratch = tempfile::tempdir_in(&folder).doing("write to", &folder)?;
        let parts = RunFile::create(&Staging::new(scratch.path().to_owned(), Arc::new(Disk)), name.clone())?;
        let runs = self.sorted_parts(join, batches, &parts)?;
        let mut writer = RunWriter::new(RunFile::create(&self.draft.staging, name.clone())?, Order::Hash);
        for rows in scan::<TableRow>(parts, &runs, Order::Hash, 0..=u32::MAX) {
            self.options.stop.check()?;
            let rows = rows.map_err(from_failure)?;
            if let Some(index) = rows.records.iter().position(|row| row.copies > 1) {
                return Err(join.repeated(&rows.keys, index));
            }
            writer.extend(&rows).map_err(from_failure)?;
        }
        let pieces = writer.finish().map_err(from_failure)?;
        self.draft.staging.sync(&name)?;
        Ok(Run { commit: self.draft.sequence, pieces })
    }

    fn sorted_parts(&self, join: &JoinPlan, batches: TableBatches, file: &Rc<RunFile>) -> Result<Vec<Run>> {
        let most = (self.options.memory() / SORTED_SHARE).min(LARGEST_SORTED) as usize;
        let mut batches = batches.peekable();
        let mut runs = Vec::new();
        while batches.peek().is_some() {
            let mut keys = Keys::default();
            let mut rows = Vec::new();
            let mut bytes = 0;
            while let Some(batch) = batches.next_if(|_| keys.bytes() + bytes < most) {
                self.options.stop.check()?;
                let (own_keys, own_rows) = join.records_of(&batch?)?;
                (0..own_keys.len()).for_each(|index| keys.push_from(&own_keys, index));
                bytes += own_rows.iter().map(|row| size_of::<TableRow>() + row.bytes.capacity()).sum::<usize>();
                rows.extend(own_rows);
            }
            let order = Order::Hash.sort(&keys);
            if let Some(pair) = order.windows(2).find(|pair| keys.get(pair[0] as usize) == keys.get(pair[1] as usize)) {
                return Err(join.repeated(&keys, pair[0] as usize));
            }
            let mut writer = RunWriter::new(file.clone(), Order::Hash);
            for index in order {
                writer.push(&keys, index as usize, &rows[index as usize]).map_err(from_failure)?;
            }
            runs.push(Run { commit: 0, pieces: writer.finish().map_err(from_failure)? });
        }
        Ok(runs)
    }
}
