//! The state after a commit, from the state before and the workers' outcome.

use std::time::SystemTime;

use super::job::Target;
use super::orders::Orders;
use super::outcome::{FileOutcome, Outcome};
use crate::model::error::{Error, Result};
use crate::model::ledger::{Extent, FileId, FileRecord, nanoseconds};
use crate::model::lot::{Lot, Shard, Source};
use crate::model::schema::type_name;
use crate::model::state::{CommitNote, Fitted, Log, Split, State, Statistic, Vocabulary};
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
pub(super) fn settle(orders: &Orders, outcome: &Outcome, notes: Vec<Extent>) -> Result<Settled> {
    let Orders { pipeline, draft, state: before, .. } = *orders;
    let version = before.map_or(0, |state| state.version) + u64::from(draft.changes_data());
    let mut settler = Settler { orders, outcome, version, shards: Vec::new() };
    let mut next_file = before.map_or(FileId(1), |state| state.next_file);
    let (files, ids) = settler.files(&mut next_file, notes);
    let mut lots = settler.remaining_lots();
    lots.extend(settler.new_lots(&ids)?);
    let vocabularies = settler.vocabularies()?;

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
        dormant: kept.map(|state| dormant(state, &vocabularies)).unwrap_or_default(),
        vocabularies,
        log: settler.log(),
        categories_lag: !orders.export
            && (draft.changes_counts(pipeline) || before.is_some_and(|state| state.categories_lag)),
        history,
    };
    let mut fitted = state.fitted_notes();
    for (index, plan) in draft.plan.program.statistics.iter().enumerate() {
        let in_use = before.filter(|_| draft.keeps_fitted_values()).and_then(|state| state.in_use(&plan.signature));
        let in_use = in_use.or_else(|| Fitted::of(fitted.moments_at(index)));
        state.statistics.push(Statistic {
            name: plan.name.clone(),
            step: plan.step.to_owned(),
            signature: plan.signature.clone(),
            in_use,
        });
    }
    Ok(Settled { state, shards: settler.shards, note })
}

fn dormant(before: &State, in_use: &[Vocabulary]) -> Vec<(Vocabulary, Vec<Extent>)> {
    let is_unused = |vocabulary: &Vocabulary| !in_use.iter().any(|new| new.name == vocabulary.name);
    let dropped =
        before.vocabularies.iter().filter(|old| is_unused(old)).map(|old| (old.clone(), before.log.extents.clone()));
    dropped.chain(before.dormant.iter().filter(|(old, _)| is_unused(old)).cloned()).collect()
}

impl Settler<'_> {
    fn file(&self, file: usize) -> &FileOutcome {
        static NOTHING: std::sync::LazyLock<FileOutcome> = std::sync::LazyLock::new(FileOutcome::default);
        self.outcome.files.get(&file).unwrap_or(&NOTHING)
    }

    /// The ledger, and the id of each file that was read.
    fn files(&self, next: &mut FileId, notes: Vec<Extent>) -> (Vec<FileRecord>, Vec<FileId>) {
        let (draft, mut notes, mut ids) = (self.orders.draft, notes.into_iter(), Vec::new());
        let mut records: Vec<Option<FileRecord>> =
            draft.survey.members.iter().map(|member| member.record.clone()).collect();
        for (file, read) in draft.reads.iter().enumerate() {
            let (member, outcome) = (&draft.survey.members[read.member], self.file(file));
            let record = records[read.member].get_or_insert_with(|| FileRecord {
                id: std::mem::replace(next, FileId(next.0 + 1)),
                split: self.orders.pipeline.inputs[member.input].split.clone(),
                key: member.key.clone(),
                stamp: read.found.stamp.clone(),
                digest: outcome.digest.clone().unwrap_or_default(),
                rows: read.opened.rows(),
                written: false,
                tallies: Vec::new(),
                notes: Extent::default(),
            });
            record.written |= read.written;
            if read.counted {
                (record.tallies, record.notes) = (outcome.tallies.clone(), notes.next().unwrap_or_default());
            }
            ids.push(record.id);
        }
        (records.into_iter().flatten().collect(), ids)
    }

    fn splits(&self) -> Vec<Split> {
        let Orders { pipeline, draft, base, .. } = self.orders;
        let split = |input: &crate::pipeline::Input| Split {
            name: input.split.clone(),
            fit: input.fit,
            running: base.get(&input.split).cloned().unwrap_or_default(),
        };
        let mut splits: Vec<Split> = pipeline.inputs.iter().map(split).collect();
        for (file, read) in draft.reads.iter().enumerate() {
            splits[draft.survey.members[read.member].input].running.merge(&self.file(file).notes);
        }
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
            let name = &pipeline.inputs[split].split;
            let source = |file: usize| {
                let FileOutcome { rows_written: rows, out_of_vocabulary, .. } = self.file(file);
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
                (0..draft.reads.len()).filter(|&file| draft.survey.members[draft.reads[file].member].input == split);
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
        let expected: u64 = self.outcome.files.values().map(|file| file.rows_written).sum();
        if lots.iter().flat_map(|lot| &lot.shards).map(|shard| shard.rows).sum::<u64>() != expected {
            return Err(Error::internal("the new shards do not hold the rows that were read"));
        }
        Ok(lots)
    }

    fn vocabularies(&self) -> Result<Vec<Vocabulary>> {
        let vocabulary = |(index, plan): (usize, &crate::steps::VocabularyPlan)| {
            let Some(usage) = self.outcome.usage.get(&index) else {
                let unchanged = self.orders.state.and_then(|state| state.vocabularies.get(index)).cloned();
                return unchanged.ok_or_else(|| Error::internal("a vocabulary was not reported"));
            };
            plan.check_dtype(usage.size).map_err(|problem| plan.origin.error(problem))?;
            let kept = self.orders.state.filter(|_| self.orders.draft.keeps_ids());
            let same = kept.and_then(|state| state.vocabulary(&plan.name)).filter(|old| old.size == usage.size);
            Ok(Vocabulary {
                grown_in: same.map_or(self.version, |old| old.grown_in),
                name: plan.name.clone(),
                signature: plan.signature.clone(),
                values: type_name(plan.key_type.data_type()),
                freq_threshold: plan.freq_threshold,
                first_id: plan.first_id(),
                capacity: plan.capacity(),
                size: usage.size,
                nulls: usage.nulls as u64,
                kept: usage.kept as u64,
                cut: usage.cut as u64,
                kept_values: usage.kept_values as u64,
                cut_values: usage.cut_values as u64,
            })
        };
        self.orders.draft.plan.program.vocabularies.iter().enumerate().map(vocabulary).collect()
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
