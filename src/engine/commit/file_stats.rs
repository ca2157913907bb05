//! Each file's share of the running statistics, stored apart from the commit record so that the record stays small.

use std::collections::BTreeMap;
use std::path::Path;

use shardmill_base::error::{Error, Result};

use crate::engine::plan::commit_plan::CommitPlan;
use crate::exec::job::outcome::Outcome;
use crate::model::ledger::{Extent, RunningStats};
use crate::model::state::State;
use crate::pipeline::Pipeline;
use crate::store::{SegmentWriter, Staging, read_small_extents};

/// By split, the running statistics of the files that stay and are not counted again.
pub(crate) fn remaining(
    root: &Path,
    state: Option<&State>,
    commit_plan: &CommitPlan,
) -> Result<BTreeMap<String, RunningStats>> {
    if commit_plan.kind.recounts() {
        return Ok(BTreeMap::new());
    }
    let splits = state.iter().flat_map(|state| &state.splits);
    if commit_plan.discovery.removed.is_empty() {
        return Ok(splits.map(|split| (split.name.clone(), split.running.clone())).collect());
    }
    // A minimum cannot be subtracted, so what stays is added up again.
    let mut totals = BTreeMap::<String, RunningStats>::new();
    let records = commit_plan.discovery.members.iter().filter_map(|member| member.record.as_ref());
    let extents: Vec<_> = records.map(|record| &record.running_stats).collect();
    for frame in read_small_extents(root, &extents)?.into_iter().flatten() {
        let own: BTreeMap<String, RunningStats> = serde_json::from_slice(&frame).map_err(Error::internal)?;
        own.into_iter().for_each(|(split, running_stats)| totals.entry(split).or_default().merge(&running_stats));
    }
    Ok(totals)
}

/// Writes and syncs a segment with a frame for each file that was counted: its running statistics, by split.
pub(crate) fn store(
    staging: &Staging,
    sequence: u64,
    pipeline: &Pipeline,
    commit_plan: &CommitPlan,
    outcome: &Outcome,
) -> Result<Vec<Extent>> {
    if !commit_plan.reads.iter().any(|read| read.counted) {
        return Ok(Vec::new());
    }
    let mut segment = SegmentWriter::create(staging, format!("{sequence}-notes"))?;
    let mut extents = Vec::new();
    for file in (0..commit_plan.reads.len()).filter(|&file| commit_plan.reads[file].counted) {
        let own: BTreeMap<_, _> =
            outcome.parts_of(file).map(|(split, part)| (&pipeline.splits[split].name, &part.running_stats)).collect();
        extents.push(segment.append(&serde_json::to_vec(&own).map_err(Error::internal)?)?);
    }
    staging.sync(&segment.close())?;
    Ok(extents)
}
