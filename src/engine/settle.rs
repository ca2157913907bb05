//! The state after a commit, from the state before and the workers' outcome.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::fitted;
use super::job::Target;
use super::orders::Orders;
use super::outcome::{Outcome, PartOutcome};
use crate::model::error::{Error, Result};
use crate::model::ledger::{Extent, FileId, FileRecord, nanoseconds};
use crate::model::lot::{Lot, Shard, Source};
use crate::model::state::{CommitNote, Log, Split, State, StoredTable};
use crate::sink::manifest::shard_path;

/// How many commits `status` can look back on.
const HISTORY: usize = 200;

pub(super) struct Settled {
    pub state: State,
    /// The staged shards, with their paths.
    pub shards: Vec<(Target, String)>,
    pub note: CommitNote,
}

struct Settler<'a> {
    orders: &'a Orders<'a>,
    outcome: &'a Outcome,
    version: u64,
    shards: Vec<(Target, String)>,
}

/// `notes` are where the notes of the counted files were stored, in order.
pub(super) fn settle(
    orders: &Orders,
    outcome: &Outcome,
    notes: Vec<Extent>,
    attached: BTreeMap<String, StoredTable>,
) -> Result<Settled> {
    let Orders { pipeline, draft, state: before, .. } = *orders;
    let version = before.map_or(0, |state| state.version) + u64::from(draft.changes_data());
    let mut settler = Settler { orders, outcome, version, shards: Vec::new() };
    let mut next_file = before.map_or(FileId(1), |state| state.next_file);
    let (files, ids) = settler.files(&mut next_file, notes);
    let mut lots = settler.remaining_lots();
    lots.extend(settler.new_lots(&ids)?);
    let vocabularies = fitted::vocabularies(orders, outcome, version)?;

    let kept = before.filter(|_| draft.keeps_ids());
    let old_size = |name: &str| kept.and_then(|state| state.vocabulary(name)).map_or(0, |old| old.size);
    let note = CommitNote {
        version,
        time: nanoseconds(SystemTime::now()) as u64 / 1_000_000_000,
        files_added: draft.files_added(),
        files_removed: draft.survey.removed.len() as u64,
        rows_written: outcome.rows_written,
        rows_removed: settler.rows_removed(&files),
        new_ids: vocabularies.iter().map(|new| u64::from(new.size - old_size(&new.name))).sum(),
        cells: outcome.cells,
        out_of_vocabulary: outcome.out_of_vocabulary,
    };
    let mut history = before.map(|state| state.history.clone()).unwrap_or_default();
    history.extend(draft.changes_data().then(|| note.clone()));
    history.drain(..history.len().saturating_sub(HISTORY));

    let mut state = State {
        generation: before.map_or(1, |state| state.generation + u64::from(!draft.keeps_ids())),
        version,
        pipeline: pipeline.text.clone(),
        schema: draft.plan.input.clone(),
        read_as: pipeline.read_as(),
        counted_as: draft.plan.counted_as.clone(),
        written_as: if draft.writes {
            Some(draft.plan.written_as.clone())
        } else {
            before.and_then(|state| state.written_as.clone())
        },
        splits: settler.splits(),
        next_file,
        files,
        lots,
        statistics: Vec::new(),
        tables: fitted::tables(orders, outcome)?,
        attached,
        ids: fitted::id_signatures(orders),
        dormant: fitted::dormant(orders),
        vocabularies,
        log: settler.log(),
        categories_lag: !orders.export
            && (draft.changes_counts(pipeline) || before.is_some_and(|state| state.categories_lag)),
        shards_lag: !draft.writes
            && before.and_then(|state| state.written_as.as_ref()).is_some_and(|old| *old != draft.plan.written_as),
        history,
    };
    state.statistics = fitted::statistics(orders, state.fitted_notes());
    Ok(Settled { state, shards: settler.shards, note })
}

impl Settler<'_> {
    /// The ledger, and the id of each file that was read.
    fn files(&self, next: &mut FileId, notes: Vec<Extent>) -> (Vec<FileRecord>, Vec<FileId>) {
        let (draft, mut notes, mut ids) = (self.orders.draft, notes.into_iter(), Vec::new());
        let mut records: Vec<Option<FileRecord>> =
            draft.survey.members.iter().map(|member| member.record.clone()).collect();
        for (file, read) in draft.reads.iter().enumerate() {
            let (member, outcome) =
                (&draft.survey.members[read.member], self.outcome.files.get(&file).cloned().unwrap_or_default());
            let record = records[read.member].get_or_insert_with(|| FileRecord {
                id: std::mem::replace(next, FileId(next.0 + 1)),
                input: self.orders.pipeline.inputs[member.input].name.clone(),
                key: member.key.clone(),
                stamp: read.opened.found.stamp.clone(),
                digest: read.opened.as_text().map_or(outcome.digest, |text| text.digest.clone()),
                rows: read.opened.rows(),
                written: false,
                tallies: Vec::new(),
                notes: Extent::default(),
            });
            record.written |= read.written;
            if read.counted {
                (record.tallies, record.notes) = (outcome.tallies, notes.next().unwrap_or_default());
            }
            ids.push(record.id);
        }
        (records.into_iter().flatten().collect(), ids)
    }

    fn splits(&self) -> Vec<Split> {
        let Orders { pipeline, base, .. } = self.orders;
        let split = |split: &crate::pipeline::Split| Split {
            name: split.name.clone(),
            fit: split.fit,
            running: base.get(&split.name).cloned().unwrap_or_default(),
        };
        let mut splits: Vec<Split> = pipeline.splits.iter().map(split).collect();
        self.outcome.parts.iter().for_each(|(part, own)| splits[part.split].running.merge(&own.notes));
        splits
    }

    fn rows_removed(&self, files: &[FileRecord]) -> u64 {
        let staying: std::collections::BTreeSet<FileId> = files.iter().map(|file| file.id).collect();
        let lots = self.orders.state.iter().filter(|_| self.orders.draft.writes).flat_map(|state| &state.lots);
        lots.flat_map(Lot::live_sources)
            .filter(|source| !staying.contains(&source.file))
            .map(|source| source.rows)
            .sum()
    }

    fn remaining_lots(&mut self) -> Vec<Lot> {
        let Orders { draft, state, .. } = *self.orders;
        let mut lots = state.filter(|_| !draft.rewrite).map(|state| state.lots.clone()).unwrap_or_default();
        for (index, lot) in lots.iter_mut().enumerate() {
            for source in lot.sources.iter_mut().filter(|source| draft.leaving.contains(&source.file)) {
                source.retracted = true;
                source.out_of_vocabulary.clear();
            }
            for (place, mut shard) in std::mem::take(&mut lot.shards).into_iter().enumerate() {
                let target = Target::Filtered { lot: index, shard: place };
                if let Some(&(rows, bytes)) = self.outcome.written.get(&target) {
                    shard = Shard {
                        path: shard_path(&lot.split, lot.version, shard.index, Some(self.version)),
                        rows,
                        bytes,
                        ..shard
                    };
                    self.shards.push((target, shard.path.clone()));
                }
                lot.shards.extend((!self.outcome.emptied.contains(&target)).then_some(shard));
            }
        }
        lots.retain(|lot| lot.live_sources().next().is_some());
        lots
    }

    fn new_lots(&mut self, ids: &[FileId]) -> Result<Vec<Lot>> {
        let (Orders { pipeline, draft, .. }, version, mut lots) = (self.orders, self.version, Vec::new());
        for (&split, layout) in &self.outcome.layouts {
            let name = &pipeline.splits[split].name;
            let source = |(file, PartOutcome { rows_written: rows, out_of_vocabulary, .. }): (usize, &PartOutcome)| {
                let named = out_of_vocabulary
                    .iter()
                    .map(|(&index, &cells)| (draft.plan.program.vocabularies[index].name.clone(), cells));
                Source {
                    file: ids[file],
                    rows: *rows,
                    retracted: false,
                    out_of_vocabulary: named.filter(|(_, cells)| *cells > 0).collect(),
                }
            };
            let own =
                self.outcome.parts.iter().filter(|(part, _)| part.split == split).map(|(part, own)| (part.file, own));
            let sources = own.map(source).filter(|source| source.rows > 0).collect();
            let mut lot = Lot { split: name.clone(), version, seed: layout.seed(), sources, shards: Vec::new() };
            for index in 0..layout.shards() {
                let (target, path) = (Target::Shard { split, index }, shard_path(name, version, index, None));
                let (rows, bytes) = self.outcome.written.get(&target).copied().unwrap_or_default();
                self.shards.push((target, path.clone()));
                lot.shards.push(Shard { path, index, positions: layout.shard(index), rows, bytes });
            }
            lots.push(lot);
        }
        let expected: u64 = self.outcome.parts.values().map(|part| part.rows_written).sum();
        if lots.iter().flat_map(|lot| &lot.shards).map(|shard| shard.rows).sum::<u64>() != expected {
            return Err(Error::internal("the new shards do not hold the rows that were read"));
        }
        Ok(lots)
    }

    fn log(&self) -> Log {
        let mut log =
            self.orders.state.filter(|_| !self.orders.checkpoints()).map(|state| state.log.clone()).unwrap_or_default();
        log.extents.extend_from_slice(&self.outcome.log);
        log.entries += self.outcome.log_entries;
        log.commits += u64::from(!self.outcome.log.is_empty());
        log
    }
}
