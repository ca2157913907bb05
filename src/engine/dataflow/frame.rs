//! A batch of rows on its way through the steps.

use arrow_array::ArrayRef;
use arrow_buffer::OffsetBuffer;
use shardmill_operators::Column;

use crate::engine::job::{Job, Task};
use crate::model::error::{Error, Result};
use crate::pipeline::Plan;
use crate::steps::{Action, Slot};

/// A frame's number is its task's, then its own within the task.
const FRAME_BITS: u32 = 32;

pub(super) fn frame_number(task: usize, within: usize) -> u64 {
    (task as u64) << FRAME_BITS | within as u64
}

/// The index of the input file that a frame came from.
pub(super) fn file_of(job: &Job, frame: u64) -> Option<usize> {
    match job.tasks.get((frame >> FRAME_BITS) as usize) {
        Some((_, Task::Scan { file, .. })) => Some(*file),
        _ => None,
    }
}

pub(super) struct Frame {
    pub number: u64,
    pub file: usize,
    pub rows: usize,
    pub slots: Vec<Option<Column>>,
    /// For each list column whose elements are away being encoded: its node, and where its rows end.
    pub lists: Vec<(usize, OffsetBuffer<i32>)>,
}

impl Frame {
    pub fn column(&self, slot: Slot) -> Result<&Column> {
        self.slots[slot].as_ref().ok_or_else(|| Error::internal("a column was needed after it was freed"))
    }

    pub fn array(&self, slot: Slot) -> Result<ArrayRef> {
        self.column(slot).map(Column::to_array)
    }

    /// Runs the nodes of a stage that need no fitting.
    pub fn map(&mut self, plan: &Plan, stage: usize) -> Result<()> {
        for (index, node) in plan.program.nodes.iter().enumerate().filter(|(_, node)| node.stage == stage) {
            let Action::Map(map) = &node.action else { continue };
            let inputs = node.reads.iter().map(|&slot| self.array(slot)).collect::<Result<Vec<_>>>()?;
            self.slots[node.writes] = Some(Column::Array(map(&inputs).map_err(|error| error.within(&node.label))?));
            self.free_after(plan, index);
        }
        Ok(())
    }

    /// Frees the slots that this node was the last to need.
    pub fn free_after(&mut self, plan: &Plan, node: usize) {
        for &slot in plan.program.nodes[node].reads.iter().filter(|&&slot| plan.last_reader[slot] == Some(node)) {
            self.slots[slot] = None;
        }
    }
}
