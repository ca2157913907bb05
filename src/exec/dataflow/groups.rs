//! A stage's tables of groups: sums and looks up its batches, and stores and publishes what changed.

use std::sync::Arc;

use shardmill_base::error::Result;
use shardmill_kernels::Keys;
use shardmill_operators::runs::Table;
use shardmill_operators::stored::{self, GroupRuns, SettledGroups, SortedGroups, sorted_groups};
use shardmill_operators::{Epochs, GroupBatch, GroupEntries, Layout, Part, Summarized};
use timely::dataflow::operators::vec::Map;

use super::context::Context;
use super::frame::part_of;
use super::load::Loaded;
use super::runs::StageRuns;
use super::segments::{Packed, write_segment};
use super::write::{RowGroup, format_of};
use super::{Flow, Wiring};
use crate::exec::job::messages::{Owner, Report, RunKind, Tally, Target};
use crate::pipeline::Plan;
use crate::published::entries::{Stored, groups_to_frame};

/// Wide summaries get smaller row groups.
const ROW_GROUP_WORDS: usize = 2 << 20;

/// Returns the batches' summaries, and the stored entries that are for later stages.
pub(super) fn summarize<'scope>(
    wiring: &mut Wiring<'scope>,
    stage: usize,
    batches: Flow<'scope, GroupBatch>,
    loaded: Flow<'scope, Loaded>,
) -> (Flow<'scope, Summarized>, Flow<'scope, Loaded>) {
    let context = wiring.context.clone();
    let all = &context.plan().program.tables;
    let members: Arc<[usize]> = (0..all.len()).filter(|&index| all[index].stage == stage).collect();
    if members.is_empty() {
        return (batches.flat_map(|_| None), loaded);
    }
    let own = members.clone();
    let (updates, later) = loaded.fork("OwnGroups", move |loaded, updates, later| match loaded {
        (_, Stored::Groups(entries)) if own.contains(&(entries.table as usize)) => {
            updates.push(GroupEntries {
                table: own.partition_point(|&index| index < entries.table as usize) as u32,
                ..entries
            });
        }
        other => later.push(other),
    });

    let own = members.clone();
    let tallied = wiring.step(batches, "TallyGroups", move |context, batch: GroupBatch, tallied, reports| {
        let job = context.job();
        let part = part_of(&job, batch.tag.batch).filter(|&part| job.is_counted(part, stage));
        let mut tally = part.map(|part| Tally { part, stage, cells: None });
        let stored = tally.take_if(|_| !batch.groups.terms.is_empty());
        let frame = stored.map(|tally| packed(context, own[batch.groups.table as usize], &batch.groups, tally));
        reports.extend(tally.map(Report::Tallied));
        tallied.push((batch, frame));
    });
    let (batches, frames) = tallied.fork("TalliedGroups", |(batch, frame), batches, frames| {
        batches.push(batch);
        frames.extend(frame);
    });
    write_segment(wiring, format!("sums{stage}"), frames);

    let shapes: Vec<_> = members.iter().map(|&index| (all[index].name.clone(), all[index].shape.clone())).collect();
    let (summarized, settled) = stored::summarize(batches, &shapes, updates, StageRuns::new(&context, &members));
    export(wiring, settled.clone().map(drop), members.clone());
    let pieces = wiring.step(settled, "ReportGroups", move |_, SettledGroups { added, usage, .. }, pieces, reports| {
        let table = members[added.table as usize];
        reports.push(Report::GroupUsage { table, usage });
        for (table, runs) in
            [(Table::Groups(table as u32), added.groups), (Table::Numbers(table as u32), added.numbers)]
        {
            pieces.extend(runs.into_iter().filter_map(|run| Report::pieces(table, RunKind::Changes, run.pieces)));
        }
    });
    wiring.pieces.push(pieces);
    (summarized, later)
}

fn packed(context: &Context, table: usize, entries: &GroupEntries, tally: Tally) -> Result<Packed> {
    let bytes = groups_to_frame(&context.plan().program.tables[table].signature, entries)?;
    Ok(Packed { owner: Owner::Batch(tally), bytes })
}

/// Writes each table's files in `categories/`, once its runs are written.
fn export<'scope>(wiring: &mut Wiring<'scope>, settled: Flow<'scope, ()>, members: Arc<[usize]>) {
    let context = wiring.context.clone();
    let store = StageRuns::new(&context, &members);
    let own = members.clone();
    let requests = wiring.jobs.clone().join_epochs(settled, "AskForGroups", move |_, _, _| {
        let tables = (0..).zip(own.iter().map(|&table| &context.plan().program.tables[table]));
        let exported = tables.filter(|(_, about)| context.job().writes_categories && about.is_exported());
        exported.map(|(local, about)| GroupRuns::in_store(&*store, local, &about.shape)).collect::<Vec<_>>().into_iter()
    });
    let sorted = sorted_groups(requests, wiring.context.clone());
    let mut files = [false, true].map(|in_use| GroupFile { in_use, ..GroupFile::default() });
    let row_groups = wiring.step(sorted, "EncodeGroups", move |context, sorted: SortedGroups, row_groups, reports| {
        let table = members[sorted.part.groups.table as usize];
        for file in &mut files {
            match file.add(context.plan(), table, &sorted) {
                Ok(own) => row_groups.extend(own),
                Err(error) => reports.push(error.into()),
            }
        }
    });
    wiring.row_groups.push(row_groups);
}

/// Cuts a table's file of running statistics, or of those in use, into row groups.
#[derive(Default)]
struct GroupFile {
    in_use: bool,
    /// The groups of the next row group, and their summaries.
    keys: Keys,
    words: Vec<u64>,
    row_groups: u64,
}

impl GroupFile {
    fn add(
        &mut self,
        plan: &Plan,
        table: usize,
        SortedGroups { part, is_last }: &SortedGroups,
    ) -> Result<Vec<RowGroup>> {
        let shape = &plan.program.tables[table].shape;
        let most = (ROW_GROUP_WORDS / shape.width()).clamp(1, Layout::BLOCK_ROWS as usize);
        let summaries = if self.in_use { &part.groups.in_use } else { &part.running }.chunks(shape.width());
        let mut row_groups = Vec::new();
        for (group, summary) in summaries.enumerate().filter(|(_, summary)| shape.summary(summary).rows() > 0) {
            if self.keys.len() == most {
                row_groups.push(self.encode(plan, table, false)?);
            }
            self.keys.push_from(&part.groups.keys, group);
            self.words.extend_from_slice(summary);
        }
        if *is_last {
            row_groups.push(self.encode(plan, table, true)?);
        }
        Ok(row_groups)
    }

    fn encode(&mut self, plan: &Plan, table: usize, is_last: bool) -> Result<RowGroup> {
        let next =
            Self { in_use: self.in_use, row_groups: if is_last { 0 } else { self.row_groups + 1 }, ..Self::default() };
        let Self { in_use, keys, words, row_groups: index } = std::mem::replace(self, next);
        let about = &plan.program.tables[table];
        let whole = Target::Groups { table, in_use };
        let summaries = || words.chunks(about.shape.width()).map(|summary| about.shape.summary(summary));
        let statistics = about.columns.iter().map(|column| column.of(&about.shape, summaries()));
        let bytes = format_of(plan, whole).encode(about.key.to_arrays(&keys)?.into_iter().map(Ok).chain(statistics))?;
        // How many row groups there are is known only at the last.
        Ok(Part::new(whole, index, if is_last { index + 1 } else { u64::MAX }, bytes.into()))
    }
}
