//! What a job is told of its sequence, and what it reports of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardmill_operators::runs::{Piece, Run};
use shardmill_operators::sequence::{AFTER, CoreValues, Written};

use crate::model::ledger::FileId;
use crate::model::sequence::StoredSequence;

/// See [`Orders`](shardmill_operators::sequence::Orders).
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SequenceOrder {
    pub runs: Vec<Run>,
    pub rewritten: Vec<Vec<usize>>,
    /// The number of each file with its views, in the order of the input.
    pub sources: Vec<(u64, u8)>,
    pub only_adds: bool,
    pub gives_rows: bool,
    /// For events that belong to no dataset: the values that are in the core of one.
    pub given_core: Option<CoreValues>,
}

impl SequenceOrder {
    /// For a job that makes rows of its own files alone, as a commit would have them.
    pub fn to_apply(stored: &StoredSequence) -> Self {
        Self {
            sources: vec![(FileId::default().0, AFTER)],
            gives_rows: true,
            given_core: Some(stored.core_values.clone()),
            ..Self::default()
        }
    }
}

/// What the workers have reported.
#[derive(Default)]
pub(crate) struct SequenceOutcome {
    pub written: Written,
    /// By the job's files, the rows whose key or time is null.
    pub unusable: BTreeMap<usize, u64>,
}

impl SequenceOutcome {
    /// Adds what one worker has stored.
    pub fn add(&mut self, Written { new, counts, rewritten, core_values, in_core, core_bytes }: Written) {
        let all = &mut self.written;
        all.new.extend(new);
        counts.into_iter().for_each(|(file, events)| *all.counts.entry(file).or_default() += events);
        add_pieces(&mut all.rewritten, rewritten);
        add_pieces(&mut all.core_values, core_values);
        all.core_bytes += core_bytes;
        if let Some(events) = in_core {
            *all.in_core.get_or_insert(0) += events;
        }
    }
}

fn add_pieces(runs: &mut Vec<Vec<Piece>>, parts: Vec<Vec<Piece>>) {
    runs.resize(runs.len().max(parts.len()), Vec::new());
    runs.iter_mut().zip(parts).for_each(|(run, part)| run.extend(part));
}
