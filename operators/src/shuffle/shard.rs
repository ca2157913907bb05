//! Puts shuffled rows in their final order, a block of a shard at a time.

use std::cell::LazyCell;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, downcast_primitive};
use arrow_buffer::NullBuffer;
use arrow_schema::ArrowError;
use timely::ExchangeData;
use timely::dataflow::operators::vec::Map;

use super::bins::{self, Bins, Run};
use super::carried::Part;
use super::lists::{Narrow, gather_widened};
use crate::{Batches, BlockSpan, Epoch, Epochs, Layout, Piece};

/// Consecutive rows of a shard. Its columns are put in order as they are asked for, so each can be written while it is
/// still in the cache.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Block<G> {
    /// The group of its rows.
    pub group: G,
    /// That group's layout in this epoch.
    pub layout: Layout,
    /// Its place there.
    pub span: BlockSpan,
    runs: Vec<Run>,
}

/// The place in its block of each row of a run.
fn offsets((columns, rows): &Run) -> &[u32] {
    &columns[0].as_primitive::<UInt32Type>().values()[rows.clone()]
}

/// Shard assignment.
pub trait AssembleBlocks<'scope, T: Epoch, G> {
    /// Brings the pieces from [`shuffle`](crate::Shuffle::shuffle) to their workers, as blocks, first to last on each.
    fn assemble_blocks(self) -> Batches<'scope, T, Block<G>>;
}

impl<'scope, T: Epoch, G: ExchangeData + Ord + Clone> AssembleBlocks<'scope, T, G> for Batches<'scope, T, Piece<G>> {
    fn assemble_blocks(self) -> Batches<'scope, T, Block<G>> {
        bins::collect(self.map(|piece| piece.0)).per_epoch("AssembleBlocks", |_, blocks| {
            let blocks = blocks.into_iter().flat_map(Bins::drain);
            blocks.map(|((group, layout, shard, index), runs)| Block {
                group,
                layout,
                span: layout.block(shard, index),
                runs,
            })
        })
    }
}

impl<G> Block<G> {
    /// How many rows it holds.
    pub fn rows(&self) -> usize {
        (self.span.positions.end - self.span.positions.start) as usize
    }

    /// Its columns. One fails if its values together outgrow its type, as 2 GiB of `Utf8` do.
    pub fn columns(&self) -> impl DoubleEndedIterator<Item = Result<ArrayRef, ArrowError>> {
        (0..self.runs[0].0.len() - 1).map(self.gatherer())
    }

    /// A function that gathers the column at an index, for a caller that wants them in an order of its own.
    pub fn gatherer(&self) -> impl Fn(usize) -> Result<ArrayRef, ArrowError> {
        let sources = LazyCell::new(|| self.sources());
        // Looking these up for each column would wait for memory as often as there are runs.
        let offsets: Vec<&[u32]> = self.runs.iter().map(offsets).collect();
        move |index| {
            // The runs' first column holds each row's place.
            let column = index + 1;
            macro_rules! scattered {
                ($kind:ty) => {
                    Ok(self.scatter_column::<$kind>(column, &offsets))
                };
            }
            downcast_primitive! {
                self.runs[0].0.data_type(column) => (scattered),
                _ => self.interleave_column(column, &sources)
            }
        }
    }

    fn interleave_column(&self, column: usize, sources: &[(usize, usize)]) -> Result<ArrayRef, ArrowError> {
        let narrow: Option<Vec<Narrow>> = self.runs.iter().map(|(columns, _)| Narrow::of(&columns[column])).collect();
        if let Some(lists) = narrow.and_then(|parts| gather_widened(&parts, sources)) {
            return Ok(lists);
        }
        let own_rows = |(columns, rows): &Run| match Narrow::of(&columns[column]) {
            Some(lists) => lists.widened(rows.clone()),
            None => columns[column].slice(rows.start, rows.len()),
        };
        let arrays: Vec<ArrayRef> = self.runs.iter().map(own_rows).collect();
        let sources: Vec<_> = sources.iter().map(|&(run, row)| (run, row - self.runs[run].1.start)).collect();
        arrow_select::interleave::interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &sources)
    }

    /// The run and the row that each place in the block comes from.
    fn sources(&self) -> Vec<(usize, usize)> {
        let mut sources = vec![(0, 0); self.rows()];
        for (index, run) in self.runs.iter().enumerate() {
            run.1.clone().zip(offsets(run)).for_each(|(row, &offset)| sources[offset as usize] = (index, row));
        }
        sources
    }

    fn scatter_column<P: ArrowPrimitiveType>(&self, column: usize, offsets: &[&[u32]]) -> ArrayRef {
        let mut values = vec![P::Native::default(); self.rows()];
        let mut valid = None;
        // Small files make many short runs. All are looked up first, so that their trips to memory overlap.
        let parts: Vec<Part<P>> = self.runs.iter().map(|(columns, rows)| columns.part(column, rows.clone())).collect();
        for (index, (part, &offsets)) in parts.iter().zip(offsets).enumerate() {
            if let Some(next) = parts.get(index + 1) {
                next.prefetch();
            }
            part.scatter(offsets, &mut values);
            if let Part::Plain(array, rows) = part
                && let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0)
            {
                let valid = valid.get_or_insert_with(|| vec![true; self.rows()]);
                rows.clone().zip(offsets).for_each(|(row, &offset)| valid[offset as usize] = nulls.is_valid(row));
            }
        }
        let data_type = self.runs[0].0.data_type(column).clone();
        Arc::new(PrimitiveArray::<P>::new(values.into(), valid.map(NullBuffer::from)).with_data_type(data_type))
    }
}
