//! The statistics of the blocks of steps that have been summarised, in this run or an earlier one.
//!
//! Blocks are merged in order. The latest are also remembered apart, so that one can be revised without reading the others.
//! With a statistic for each point they would outgrow the data, so the older ones are remembered only as their total.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::tiling::Tiling;
use crate::boxes::lengths;
use crate::op::Op;
use crate::plan::{Plan, STEP};
use crate::statistics::{Cells, Reduction};

/// What the blocks that are remembered apart may take, and what a cell and a block's name take.
const REMEMBERED_BYTES: usize = 16 << 20;
const CELL_BYTES: usize = 48;

/// As a store keeps them. Each is by a signature of what went into it, and has the cells of every column.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Remembered {
    /// By target, the step at which its blocks start to be kept apart.
    ends: Vec<usize>,
    totals: BTreeMap<String, Vec<Cells>>,
    blocks: BTreeMap<String, Vec<Cells>>,
}

pub(crate) struct Totals {
    /// As in [`Remembered`], and whether any block is.
    ends: Vec<(usize, bool)>,
    /// By reduction and column.
    sums: Vec<Vec<Sum>>,
}

#[derive(Clone, Default)]
struct Sum {
    total: Cells,
    /// By their first step, those that are not in the total.
    blocks: BTreeMap<usize, Cells>,
}

/// Of a reduction's steps within these. `None` if it has none there.
fn signature(reduction: &Reduction, within: Range<usize>) -> Option<String> {
    let Reduction { target, steps, is_diff, kept, ops, .. } = reduction;
    let steps = Some(steps.start.max(within.start)..steps.end.min(within.end)).filter(|steps| !steps.is_empty())?;
    let kept: String = kept.iter().map(|&is_kept| if is_kept { 'k' } else { '-' }).collect();
    Some(format!("{target} {} {} {is_diff} {kept} {}", steps.start, steps.end, ops.contains(&Op::Prod)))
}

/// A median keeps every value.
fn is_remembered(reduction: &Reduction) -> bool {
    !reduction.ops.contains(&Op::Median)
}

impl Sum {
    /// Merges the blocks that start before `end` into the total.
    fn merge_until(&mut self, end: usize, reduction: &Reduction, column: &[Range<usize>]) {
        while let Some(block) = self.blocks.first_entry().filter(|block| *block.key() < end) {
            let offset = if reduction.kept[STEP] { block.key() * reduction.cells_in_step(&lengths(column)) } else { 0 };
            self.total.merge(reduction, offset, block.remove());
        }
    }
}

impl Totals {
    pub fn new(plan: &Plan, tilings: &[Tiling], reductions: &[Reduction]) -> Self {
        let end = |(index, tiling): (usize, &Tiling)| {
            let target = &plan.targets[index];
            let own = || reductions.iter().filter(|own| own.target == index);
            let cells = |own: &Reduction| {
                let steps = if own.kept[STEP] { tiling.block } else { 1 };
                1 + steps * tiling.columns.iter().map(|column| own.cells_in_step(&lengths(column))).sum::<usize>()
            };
            let each = (CELL_BYTES * tilings.len() * own().map(cells).sum::<usize>()).max(1);
            let count = if target.has_steps() && own().all(is_remembered) { REMEMBERED_BYTES / each } else { 0 };
            (tiling.closed_end(target, plan.steps()).saturating_sub(count * tiling.block), count > 0)
        };
        let sums = reductions.iter().map(|own| vec![Sum::default(); tilings[own.target].columns.len()]);
        Self { ends: tilings.iter().enumerate().map(end).collect(), sums: sums.collect() }
    }

    /// Takes in what still holds of one target's `old` statistics, and says of each of its blocks whether it has to be read.
    /// A block that `is_read` anyway is not taken, and none is that rests on a step that `has_changed`.
    pub fn resume(
        &mut self,
        (target, tiling): (usize, &Tiling),
        reductions: &[Reduction],
        old: &Remembered,
        has_changed: &[bool],
        is_read: impl Fn(Range<usize>) -> bool,
    ) -> Vec<bool> {
        let own = || reductions.iter().enumerate().filter(|(_, own)| own.target == target);
        // By reduction, if all are there.
        let find = |all: &BTreeMap<String, Vec<Cells>>, steps: Range<usize>| -> Option<Vec<(usize, Vec<Cells>)>> {
            let before = steps.start.saturating_sub(1);
            let is_unchanged = !has_changed.get(before..steps.end)?.contains(&true) && !is_read(steps.clone());
            let wanted = own().filter_map(|(number, own)| Some((number, own, signature(own, steps.clone())?)));
            let cells = |(number, own, signature): (usize, &Reduction, String)| {
                let fits =
                    |cells: &&Vec<Cells>| is_unchanged && is_remembered(own) && cells.len() == tiling.columns.len();
                Some((number, all.get(&signature).filter(fits)?.clone()))
            };
            wanted.map(cells).collect()
        };
        let mut covered = 0;
        if let Some(&end) = old.ends.get(target)
            && let Some(totals) = find(&old.totals, 0..end).filter(|totals| !totals.is_empty() && !is_read(0..end))
        {
            for (number, columns) in totals {
                self.sums[number].iter_mut().zip(columns).for_each(|(sum, cells)| sum.total = cells);
            }
            covered = end;
            self.ends[target].0 = self.ends[target].0.max(end);
        }
        let steps = has_changed.len();
        let needs_reading = |first: usize| {
            let block = first..steps.min(first + tiling.block);
            if first < covered || is_read(block.clone()) {
                return first >= covered;
            }
            let Some(blocks) = find(&old.blocks, block) else { return true };
            for (number, columns) in blocks {
                self.sums[number].iter_mut().zip(columns).for_each(|(sum, cells)| _ = sum.blocks.insert(first, cells));
            }
            false
        };
        (0..steps).step_by(tiling.block).map(needs_reading).collect()
    }

    /// The blocks of one reduction and column must come in order.
    pub fn add(
        &mut self,
        (number, reduction): (usize, &Reduction),
        (column, tiling): (usize, &Tiling),
        first: usize,
        cells: Cells,
    ) {
        let sum = &mut self.sums[number][column];
        sum.blocks.insert(first, cells);
        sum.merge_until(self.ends[reduction.target].0.min(first + 1), reduction, &tiling.columns[column]);
    }

    /// What a store keeps of it, and the cells of all steps, by reduction and column.
    pub fn finish(self, tilings: &[Tiling], reductions: &[Reduction]) -> (Remembered, Vec<Vec<Cells>>) {
        let mut remembered =
            Remembered { ends: self.ends.iter().map(|(end, _)| *end).collect(), ..Remembered::default() };
        let mut all = Vec::new();
        for (reduction, mut sums) in reductions.iter().zip(self.sums) {
            let tiling = &tilings[reduction.target];
            let (end, keeps_blocks) = self.ends[reduction.target];
            let merge_until = |sums: &mut [Sum], end: usize| {
                sums.iter_mut().zip(&tiling.columns).for_each(|(sum, column)| sum.merge_until(end, reduction, column))
            };
            merge_until(&mut sums, end);
            if let Some(signature) = signature(reduction, 0..end).filter(|_| is_remembered(reduction)) {
                remembered.totals.insert(signature, sums.iter().map(|sum| sum.total.clone()).collect());
            }
            for &first in sums[0].blocks.keys().filter(|_| keeps_blocks) {
                let columns = sums.iter().filter_map(|sum| sum.blocks.get(&first).cloned()).collect();
                remembered.blocks.extend(signature(reduction, first..first + tiling.block).map(|own| (own, columns)));
            }
            merge_until(&mut sums, usize::MAX);
            all.push(sums.into_iter().map(|sum| sum.total).collect());
        }
        (remembered, all)
    }
}
