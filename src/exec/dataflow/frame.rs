//! A batch of rows on its way through the steps.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, UInt32Array};
use arrow_buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result};
use shardmill_operators::{CodedColumn, Column, Held};

use super::context::Context;
use crate::exec::job::messages::{Job, Part};
use crate::pipeline::{MOST_SPLITS, Plan};
use crate::steps::{Action, Known, Node, Slot};

const SPLIT_BITS: u32 = MOST_SPLITS.ilog2();
/// If at most one row in so many leaves, as in an erasure, copying the stretches between them is faster than picking rows.
const FEW_DROPPED: usize = 32;

/// A frame's number is that of its first row among all that the job reads, and then its split's.
pub(super) fn frame_number(row: u64, split: usize) -> u64 {
    row << SPLIT_BITS | split as u64
}

/// The input file that a frame came from, and its split.
pub(super) fn part_of(job: &Job, frame: u64) -> Option<Part> {
    let file = job.files.partition_point(|file| file.rows_before + file.rows <= frame >> SPLIT_BITS);
    (file < job.files.len()).then_some(Part { file, split: frame as usize % MOST_SPLITS })
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Frame {
    pub number: u64,
    /// How many rows its file has before those that were read into it.
    pub first_row: u64,
    pub part: Part,
    pub rows: usize,
    pub slots: Vec<Option<Column>>,
    /// For each list column whose elements are away being encoded: its node, and where its rows end.
    pub lists: Vec<(usize, Column)>,
    /// The steps make much of its rows, so only one such frame is worked on at a time.
    pub is_wide: bool,
}

impl Frame {
    pub fn hold(self) -> Held<Self> {
        let bytes = self.slots.iter().flatten().chain(self.lists.iter().map(|(_, ends)| ends)).map(Column::bytes).sum();
        Held::new(self, bytes)
    }
    pub fn column(&self, slot: Slot) -> Result<&Column> {
        self.slots[slot].as_ref().ok_or_else(|| Error::internal("a column was needed after it was freed"))
    }

    pub fn array(&self, slot: Slot) -> Result<ArrayRef> {
        self.column(slot).map(Column::to_array)
    }

    pub fn arrays(&self, slots: &[Slot]) -> Result<Vec<ArrayRef>> {
        slots.iter().map(|&slot| self.array(slot)).collect()
    }

    /// Runs the nodes of a stage that need no fitting.
    pub fn map(&mut self, context: &Context, stage: usize) -> Result<()> {
        let plan = context.plan();
        let learnt = context.learnt.borrow();
        let in_fitted_split = context.job().splits[self.part.split].fit;
        let is_local = |node: &Node| !node.action.is_fitted() && !matches!(node.action, Action::Sequence);
        for (index, node) in plan.program.nodes_at(stage).filter(|(_, node)| is_local(node)) {
            let known = Known {
                rows: self.rows,
                statistics: &learnt.statistics,
                offsets: &learnt.offsets,
                in_fitted_split,
                joins: context,
            };
            if let Some(made) = self.map_coded(node, &known) {
                self.free_after(plan, index);
                self.slots[node.writes] = Some(Column::Coded(made));
                continue;
            }
            let inputs = self.arrays(&node.reads)?;
            self.free_after(plan, index);
            match node.action {
                Action::Filter => self.retain(inputs[0].as_boolean().values()),
                _ => self.slots[node.writes] = Some(Column::Array(node.map(&inputs, &known)?)),
            }
        }
        Ok(())
    }

    /// What a node makes of a coded column, if it only has to map that column's values. A value that fails may be in
    /// no row, so a failure is left to the rows.
    fn map_coded(&self, node: &Node, known: &Known) -> Option<CodedColumn> {
        let [slot] = node.reads[..] else { return None };
        let Some(Column::Coded(column)) = &self.slots[slot] else { return None };
        let values = column.values();
        if !node.maps_each_to_a_number() || values.len() > self.rows {
            return None;
        }
        let made = node.map(std::slice::from_ref(values), &Known { rows: values.len(), ..*known }).ok()?;
        Some(column.with_values(made))
    }

    pub fn retain(&mut self, keep: &BooleanBuffer) {
        if keep.count_set_bits() < self.rows {
            let rows = UInt32Array::from_iter_values(keep.set_indices_u32());
            let drops_few = FEW_DROPPED * (self.rows - rows.len()) <= self.rows;
            let dropped: Option<Vec<u32>> = drops_few.then(|| (!keep).set_indices_u32().collect());
            for column in self.slots.iter_mut().flatten() {
                *column = match (&*column, &dropped) {
                    (Column::Coded(coded), Some(dropped)) => Column::Coded(coded.without(dropped)),
                    (Column::Coded(coded), None) => Column::Coded(coded.take(rows.values())),
                    _ => Column::Array(column.take(&rows)),
                };
            }
            self.rows = rows.len();
        }
    }

    /// Frees the slots that this node was the last to need.
    pub fn free_after(&mut self, plan: &Plan, node: usize) {
        for &slot in plan.program.nodes[node].reads.iter().filter(|&&slot| plan.last_reader[slot] == Some(node)) {
            self.slots[slot] = None;
        }
    }
}
