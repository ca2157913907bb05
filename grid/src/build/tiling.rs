//! Cuts a target into *columns*, which have all its steps, and those into *runs* of *tiles*. A tile is a box of whole
//! chunks that one worker holds at a time.

use std::ops::Range;

use shardmill_base::error::{Error, Result};

use crate::boxes::{cut, whole};
use crate::plan::{FEATURE, Field, Plan, STEP, Target};
use crate::statistics::Reduction;

/// It decides the columns, and so the order in which statistics are summed. So it does not follow the memory limit.
const COLUMN_BYTES: usize = 32 << 20;
const LARGEST_TILE: usize = 256 << 20;
/// Blosc's limit.
const LARGEST_CHUNK: usize = (1 << 31) - 32;
/// A block has at least so many steps, and an append reads the last block again.
const BLOCK_STEPS: usize = 4;
/// A run reads one step more than its own, for the differences.
const RUN_STEPS: usize = 64;
/// With more cells than this in a step, few blocks may wait to be merged.
const MANY_CELLS: usize = 1 << 14;

pub(crate) struct Tiling {
    pub columns: Vec<Vec<Range<usize>>>,
    /// The steps of a block of statistics, and of a tile.
    pub block: usize,
    pub span: usize,
    /// How far into one of the sources' chunks the first step lies.
    phase: usize,
}

impl Tiling {
    /// `room` is how many bytes a worker may take.
    pub fn new(plan: &Plan, target: &Target, room: usize) -> Result<Self> {
        let shape = plan.shape(&target.axes);
        let chunks = plan.chunks(&target.axes);
        let width = if target.kind.is_float() { target.kind.width } else { 8 };
        let bytes = |shape: &[usize]| shape.iter().fold(width, |bytes, &size| bytes.saturating_mul(size));
        // The tile, what was read into it, a chunk and its compressed form.
        if bytes(&chunks) > LARGEST_CHUNK.min(room / 4) {
            let name = &target.name;
            let size = bytesize::ByteSize(bytes(&chunks) as u64);
            let most = bytesize::ByteSize(LARGEST_CHUNK.min(room / 4) as u64);
            return Err(Error::usage(format!(
                "a chunk of `{name}` would take {size}, and the limit is {most}: a quarter of a worker's memory, \
                     and under 2 GiB"
            ))
            .with_remedy("give `output.chunking`, such as `{time: 1}`, or fewer `--workers`"));
        }
        // Whole dimensions are read faster than strips of them.
        let mut column = chunks.clone();
        for axis in (FEATURE..shape.len()).rev() {
            column[axis] = shape[axis].min(chunks[axis] * (COLUMN_BYTES / bytes(&column)).max(1));
        }
        let (stored, first) = stored_steps(plan, target).max().unwrap_or((1, 0));
        let chunk = chunks[STEP];
        let most = (LARGEST_TILE.min(room / 4) / bytes(&column)).max(1);
        let span = chunk
            * (1..=most.min(stored)).find(|count| (count * chunk).is_multiple_of(stored)).unwrap_or(most.min(stored));
        column[STEP] = shape[STEP];
        let columns = cut(&whole(&shape), &column).collect();
        let phase = Some(first % stored).filter(|phase| phase % chunk == 0).unwrap_or(0);
        Ok(Self { columns, block: BLOCK_STEPS.next_multiple_of(chunk), span, phase })
    }

    /// Some whole blocks as runs, as even as can be among the workers.
    pub fn runs<'a>(
        &self,
        Range { start, end }: Range<usize>,
        workers: usize,
        mut reductions: impl Iterator<Item = &'a Reduction>,
    ) -> Vec<Range<usize>> {
        let shape = crate::boxes::lengths(&self.columns[0]);
        let longest = if reductions.any(|own| own.cells_in_step(&shape) > MANY_CELLS) {
            self.span
        } else {
            RUN_STEPS.max(8 * self.span)
        };
        let count = (end - start).div_ceil(longest).next_multiple_of(workers.div_ceil(self.columns.len())).max(1);
        let length = (end - start).div_ceil(count).max(1).next_multiple_of(self.block);
        (start..end).step_by(length).map(|first| first..end.min(first + length)).collect()
    }

    /// Where the whole blocks end, when the store has so many steps.
    pub fn closed_end(&self, target: &Target, steps: usize) -> usize {
        if target.has_steps() { steps - steps % self.block } else { 1 }
    }

    /// The steps of the first tile of these. It ends where a chunk of the sources does.
    pub fn first_tile(&self, steps: &Range<usize>) -> Range<usize> {
        steps.start..steps.end.min((steps.start + self.phase + 1).next_multiple_of(self.span) - self.phase)
    }
}

/// For each stored feature, how many steps its source's chunks have, and the index there of the first step.
fn stored_steps<'a>(plan: &'a Plan, target: &'a Target) -> impl Iterator<Item = (usize, usize)> + 'a {
    target.features.iter().filter_map(|feature| {
        let (Field::Stored(variable, _), (dim, indices)) =
            (&feature.field, &plan.views[feature.view].axis(&target.axes[STEP])?.parts[0])
        else {
            return None;
        };
        Some((*variable.chunks.get(variable.dims.iter().position(|own| own == dim)?)?, indices[0] as usize))
            .filter(|&(steps, _)| steps > 0)
    })
}
