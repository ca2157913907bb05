//! When an epoch is complete, owners set its groups against the stored runs, write a run, and answer the batches.

use std::cell::RefCell;
use std::rc::Rc;

use shardmill_kernels::groups::Shape;

use super::buffer::{GroupBuffer, Merged};
use super::route::{Answer, collect, route};
use super::sorted::GroupRuns;
use super::{GroupBatch, GroupEntries, GroupUsage, Summarized};
use crate::keyed::buffers::Buffers;
use crate::keyed::spills::{Chunks, Origins, Replies};
use crate::runs::{Count, Difference, Group, Order, Records, Run, RunStore, RunWriter, Table, or_raise, probe};
use crate::{Batches, Epoch, Epochs};

/// What an epoch has made of one worker's share of a table.
#[derive(Clone, Debug)]
pub struct SettledGroups {
    /// The runs that it has added.
    pub added: GroupRuns,
    /// All runs, those included.
    pub runs: GroupRuns,
    /// By how much the use has grown. It has medians and boundaries only if the epoch has touched them.
    pub usage: GroupUsage,
}

enum Outcome {
    Answer(Answer),
    Settled(Box<SettledGroups>),
    /// A chunk is done, and other operators may have their turn.
    Progress,
}

type Outcomes = Box<dyn Iterator<Item = Outcome>>;

/// [`SummarizeGroups::summarize_groups`](crate::SummarizeGroups::summarize_groups), on the runs of a store.
pub fn summarize<'scope, T: Epoch>(
    batches: Batches<'scope, T, GroupBatch>,
    tables: &[(String, Shape)],
    updates: Batches<'scope, T, GroupEntries>,
    store: Rc<dyn RunStore>,
) -> (Batches<'scope, T, Summarized>, Batches<'scope, T, SettledGroups>) {
    let worker = batches.scope().index();
    let tables: Rc<[(String, Shape)]> = tables.into();
    let (deliveries, kept) = route(batches, updates, tables.iter().map(|(_, shape)| shape.width()).collect());
    let buffers = Rc::new(RefCell::new(Buffers::<T, u32, GroupBuffer>::default()));
    let shared = buffers.clone();
    let own = tables.clone();
    let added = deliveries.with_epoch("AddTerms", move |time, (asker, entries), added| {
        let (name, shape) = &own[entries.table as usize];
        let make = || GroupBuffer::new(name, shape);
        shared.borrow_mut().change(time, entries.table, make, |buffer| buffer.add(asker, &entries));
        added.push(());
    });
    let outcomes = added.per_epoch("Summarize", move |time, _| {
        let tables = tables.clone();
        let store = store.clone();
        buffers.borrow_mut().take(time).flat_map(move |(table, buffer)| {
            Settling::new(store.clone(), worker, table, &tables[table as usize].1, buffer.merge()).steps()
        })
    });
    let (answers, settled) = outcomes.fork("SortSummaries", |outcome, answers, settled| match outcome {
        Outcome::Answer(answer) => answers.push(answer),
        Outcome::Settled(own) => settled.push(*own),
        Outcome::Progress => {}
    });
    (collect(kept, answers), settled)
}

struct Settling {
    store: Rc<dyn RunStore>,
    worker: usize,
    /// Those of the numbers have the epoch's own, once that is written.
    runs: GroupRuns,
    added: GroupRuns,
    groups: Chunks<Group>,
    writer: RunWriter,
    /// They are written first, since the median is read from their runs.
    numbers: Option<(Chunks<Count>, RunWriter)>,
    replies: Replies<u64>,
    usage: GroupUsage,
}

impl Settling {
    fn new(store: Rc<dyn RunStore>, worker: usize, table: u32, shape: &Shape, merged: Merged) -> Self {
        Self {
            worker,
            runs: GroupRuns::in_store(&*store, table, shape),
            added: GroupRuns { table, shape: shape.clone(), groups: Vec::new(), numbers: Vec::new() },
            groups: merged.groups,
            writer: RunWriter::new(store.clone(), Order::Hash),
            numbers: merged.numbers.map(|numbers| (numbers, RunWriter::new(store.clone(), Order::Key))),
            replies: merged.replies,
            usage: GroupUsage::default(),
            store,
        }
    }

    fn steps(self) -> impl Iterator<Item = Outcome> {
        let mut open = Some(self);
        let steps = std::iter::from_fn(move || -> Option<Outcomes> {
            if open.as_mut()?.step() {
                Some(Box::new([Outcome::Progress].into_iter()))
            } else {
                open.take().map(Self::finish)
            }
        });
        steps.flatten()
    }

    /// Works on one chunk, and says whether there was any.
    fn step(&mut self) -> bool {
        if let Some((mut numbers, mut writer)) = self.numbers.take() {
            if let Some((chunk, _)) = numbers.next() {
                or_raise(writer.extend(&chunk));
                self.numbers = Some((numbers, writer));
            } else {
                self.added.numbers = add_run(&*self.store, Table::Numbers(self.runs.table), writer);
                self.runs.numbers.extend_from_slice(&self.added.numbers);
            }
            return true;
        }
        self.groups.next().map(|(chunk, origins)| self.take_in(chunk, &origins)).is_some()
    }

    fn take_in(&mut self, Records { keys, records }: Records<Group>, origins: &Origins) {
        let width = self.runs.shape.width();
        let stored: Vec<Group> = or_raise(probe(&*self.store, &self.runs.groups, &keys));
        let mut answers = vec![0; keys.len() * width];
        for (index, (mut change, total)) in records.into_iter().zip(stored).enumerate() {
            let in_use = &mut answers[index * width..][..width];
            in_use[..total.in_use.len()].copy_from_slice(&total.in_use);
            let is_null = keys.is_null(index);
            if !change.is_nothing() || (is_null && !self.added.numbers.is_empty()) {
                self.update(is_null, total, &mut change, in_use);
                or_raise(self.writer.push(&keys, index, &change));
            }
        }
        self.replies.push(origins, answers, width);
    }

    /// Brings a group's summary `in_use` up to date, and leaves in `change` what has to be stored.
    fn update(&mut self, is_null: bool, mut total: Group, change: &mut Group, in_use: &mut [u64]) {
        let shape = &self.runs.shape;
        let restored = std::mem::take(&mut change.in_use);
        if !restored.is_empty() {
            shape.publish(&restored, in_use);
        }
        total.add(change.clone());
        let running = self.runs.running(self.store.clone(), is_null, &total);
        shape.publish(&running, in_use);
        // Parts of a summary may have been restored for a group that has no row any more.
        if shape.summary(in_use).rows() == 0 {
            return in_use.fill(0);
        }
        let summary = shape.summary(in_use);
        if total.in_use.is_empty() {
            self.usage.groups += 1;
            self.usage.rows_in_use += summary.rows();
        }
        if shape.boundaries > 0 {
            self.usage.boundaries = summary.boundaries(0);
        } else if shape.median && is_null {
            self.usage.medians = summary.median(0).map(|median| (median, shape.summary(&running).median(0)));
        }
        if total.in_use != in_use {
            change.in_use = in_use.to_vec();
        }
    }

    fn finish(self) -> Outcomes {
        let Self { store, worker, mut added, writer, replies, usage, .. } = self;
        added.groups = add_run(&*store, Table::Groups(added.table), writer);
        let answers = replies.finish(added.shape.width());
        let answers =
            answers.map(move |(asker, summaries)| Outcome::Answer(Answer { asker, owner: worker, summaries }));
        let runs = GroupRuns::in_store(&*store, added.table, &added.shape);
        Box::new(std::iter::once(Outcome::Settled(Box::new(SettledGroups { added, runs, usage }))).chain(answers))
    }
}

/// Returns the run, unless it is empty.
fn add_run(store: &dyn RunStore, table: Table, writer: RunWriter) -> Vec<Run> {
    let run = Run { commit: 0, pieces: or_raise(writer.finish()) };
    if run.pieces.is_empty() {
        return Vec::new();
    }
    store.add(table, run.clone());
    vec![run]
}
