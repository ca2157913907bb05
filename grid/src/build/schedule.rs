//! Which steps of a target are read and written, and where their values come from.

use std::ops::Range;
use std::sync::Arc;

use shardmill_base::error::Result;

use super::gather::Gatherer;
use crate::boxes::{lengths, strides, walk, whole};
use crate::kind::Element;
use crate::plan::{Plan, STEP, Target};
use crate::source::Variable;
use crate::store::{Array, Store};

pub(crate) struct Schedule {
    /// By step, its index in the old store, if that has its values. The others are read from the sources.
    pub stored: Vec<Option<usize>>,
    /// The target's array there.
    pub old: Option<(Array, Arc<Variable>)>,
    /// By chunk of steps. The others stay as they are.
    pub is_written: Vec<bool>,
    /// By block of steps.
    pub is_read: Vec<bool>,
}

impl Schedule {
    /// A box of the target, in the order of its axes.
    pub(super) fn fill<T: Element>(
        &self,
        (plan, target): (&Plan, &Target),
        store: &Store,
        gatherer: &mut Gatherer,
        ranges: &[Range<usize>],
        tile: &mut Vec<T>,
    ) -> Result<()> {
        tile.resize(lengths(ranges).iter().product(), T::default());
        let plane = tile.len() / ranges[STEP].len();
        let mut own = ranges.to_vec();
        let mut done = 0;
        for run in self.stored[ranges[STEP].clone()].chunk_by(|a, b| a.map(|index| index + 1) == *b) {
            let cells = &mut tile[done * plane..][..run.len() * plane];
            let first = run[0].unwrap_or(ranges[STEP].start + done);
            own[STEP] = first..first + run.len();
            match self.old.as_ref().filter(|_| run[0].is_some()) {
                Some(old) => fill_from_store(old, &target.axes, store, &own, cells)?,
                None => gatherer.fill(plan, target, &own, cells)?,
            }
            done += run.len();
        }
        Ok(())
    }
}

fn fill_from_store<T: Element>(
    (array, variable): &(Array, Arc<Variable>),
    axes: &[String],
    store: &Store,
    ranges: &[Range<usize>],
    cells: &mut [T],
) -> Result<()> {
    let axis_of = |dim: &String| axes.iter().position(|axis| axis == dim).unwrap_or(STEP);
    let held: Vec<_> = array.dims.iter().map(|dim| ranges[axis_of(dim)].clone()).collect();
    let chunks: Vec<_> =
        held.iter().zip(&array.chunks).map(|(range, size)| range.start / size * size..range.end).collect();
    store.old_chunks(array, &chunks)?;
    let shape = lengths(&held);
    let in_tile = strides(&lengths(ranges));
    let to: Vec<usize> = array.dims.iter().map(|dim| in_tile[axis_of(dim)]).collect();
    let from = strides(&shape);
    // The last dimension is copied as one where it is the last of both.
    let outer = shape.len() - usize::from(to.last() == Some(&1));
    let run: usize = shape[outer..].iter().product();
    variable.with_box(&held, |values: &[T]| {
        walk(&shape[..outer], [&from, &to], [0, 0], &mut |[from, to]| {
            cells[to..][..run].copy_from_slice(&values[from..][..run])
        })
    })
}

/// All of an array, at some of its target's steps.
pub(crate) fn at_steps(array: &Array, target: &Target, steps: Range<usize>) -> Vec<Range<usize>> {
    let mut ranges = whole(&array.shape);
    array.dims.iter().position(|dim| *dim == target.axes[STEP]).inspect(|&at| ranges[at] = steps);
    ranges
}
