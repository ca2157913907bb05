//! Follows how far the first round of counting has come with each file, so that a job that is cut off need not start over.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::messages::{Owner, Report, Tally};
use crate::model::ledger::{Extent, RunningStats};

/// What the first round has made of one whole file. Later rounds rest on all files, so nothing of them is kept.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CountedFile {
    /// By split. Their rows are those that the round's filters have left.
    pub parts: BTreeMap<usize, RunningStats>,
    pub value_counts: Vec<Extent>,
    /// Its rows that lie in no split.
    pub unassigned: u64,
}

/// Reports come in any order, so each kind says how many of the next are to come.
#[derive(Default)]
struct Open {
    rows_to_read: i64,
    rows_to_observe: i64,
    batches_to_tally: i64,
    counted: CountedFile,
}

#[derive(Default)]
pub(crate) struct Progress(BTreeMap<usize, Open>);

impl Progress {
    /// For some of the job's files, each with how many of its rows are read.
    pub fn new(files: impl Iterator<Item = (usize, u64)>) -> Self {
        Self(files.map(|(file, rows)| (file, Open { rows_to_read: rows as i64, ..Open::default() })).collect())
    }

    /// Returns a file, if this was the last report of it.
    pub fn receive(&mut self, report: &Report) -> Option<(usize, CountedFile)> {
        let file = match report {
            &Report::Read { file, rows, in_frames, unassigned } => {
                let open = self.0.get_mut(&file)?;
                open.rows_to_read -= rows as i64;
                open.rows_to_observe += in_frames as i64;
                open.counted.unassigned += unassigned;
                file
            }
            &Report::Observed { part, stage: 0, rows, batches, ref running_stats } => {
                let open = self.0.get_mut(&part.file)?;
                open.rows_to_observe -= rows as i64;
                open.batches_to_tally += batches as i64;
                open.counted.parts.entry(part.split).or_default().merge(running_stats);
                part.file
            }
            Report::Tallied(tally) => self.note(tally, None)?,
            Report::Stored { owner: Owner::Batch(tally), extent } => self.note(tally, Some(extent))?,
            _ => return None,
        };
        let Open { rows_to_read: 0, rows_to_observe: 0, batches_to_tally: 0, .. } = self.0[&file] else { return None };
        Some((file, self.0.remove(&file)?.counted))
    }

    fn note(&mut self, tally: &Tally, extent: Option<&Extent>) -> Option<usize> {
        let open = self.0.get_mut(&tally.part.file).filter(|_| tally.stage == 0)?;
        open.batches_to_tally -= 1;
        tally.add_to(open.counted.parts.entry(tally.part.split).or_default());
        if let Some(extent) = extent {
            extent.clone().push_to(&mut open.counted.value_counts);
        }
        Some(tally.part.file)
    }
}
