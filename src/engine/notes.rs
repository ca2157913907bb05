//! Each file's share of the running statistics, stored apart from the commit record so that the record stays small.

use std::collections::BTreeMap;
use std::path::Path;

use super::draft::Draft;
use crate::model::error::{Error, Result};
use crate::model::ledger::{Extent, Notes};
use crate::model::state::State;
use crate::store::{PackWriter, Staging, read_frames};

/// By split, the running statistics of the files that stay and are not counted again.
pub(super) fn remaining(root: &Path, state: Option<&State>, draft: &Draft) -> Result<BTreeMap<String, Notes>> {
    let mut totals = BTreeMap::new();
    for split in state.iter().filter(|_| !draft.recount).flat_map(|state| &state.splits) {
        let mut total = split.running.clone();
        // A minimum cannot be subtracted, so a split that loses a file is added up again.
        if draft.survey.removed.iter().any(|record| record.split == split.name) {
            total = Notes::default();
            for record in draft
                .survey
                .members
                .iter()
                .filter_map(|member| member.record.as_ref())
                .filter(|record| record.split == split.name)
            {
                for frame in read_frames(root, &record.notes)? {
                    total.merge(&serde_json::from_slice(&frame?).map_err(Error::internal)?);
                }
            }
        }
        totals.insert(split.name.clone(), total);
    }
    Ok(totals)
}

/// Writes and syncs a pack with a frame for each of `notes`.
pub(super) fn store(staging: &Staging, sequence: u64, notes: &[&Notes]) -> Result<Vec<Extent>> {
    if notes.is_empty() {
        return Ok(Vec::new());
    }
    let mut pack = PackWriter::create(staging, format!("{sequence}-notes"))?;
    let extents = notes
        .iter()
        .map(|notes| pack.append(&serde_json::to_vec(notes).map_err(Error::internal)?))
        .collect::<Result<_>>()?;
    staging.sync(&pack.close())?;
    Ok(extents)
}
