//! Puts shuffled rows in their final order, a block of a shard at a time.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, downcast_primitive};
use arrow_buffer::NullBuffer;
use arrow_schema::ArrowError;
use shardmill_kernels::scatter;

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
    runs: Vec<Run<G>>,
}

type Run<G> = (Rc<Piece<G>>, Range<usize>);

/// Shard assignment.
pub trait AssembleBlocks<'scope, T: Epoch, G> {
    /// Gathers the pieces from [`shuffle`](crate::Shuffle::shuffle) into blocks, first to last on each worker.
    fn assemble_blocks(self) -> Batches<'scope, T, Block<G>>;
}

impl<'scope, T: Epoch, G: Ord + Clone + 'static> AssembleBlocks<'scope, T, G> for Batches<'scope, T, Piece<G>> {
    fn assemble_blocks(self) -> Batches<'scope, T, Block<G>> {
        self.per_epoch("AssembleBlocks", |_, pieces| {
            let mut groups = BTreeMap::<G, (Layout, BTreeMap<usize, Vec<Run<G>>>)>::new();
            for piece in pieces.into_iter().map(Rc::new) {
                let (_, blocks) = groups.entry(piece.group.clone()).or_insert((piece.layout, BTreeMap::new()));
                for (block, rows) in &piece.runs {
                    blocks.entry(*block).or_default().push((piece.clone(), rows.clone()));
                }
            }
            groups.into_iter().flat_map(|(group, (layout, blocks))| {
                let spans = layout.blocks();
                let block = move |(block, runs): (usize, _)| Block {
                    group: group.clone(),
                    layout,
                    span: spans[block].clone(),
                    runs,
                };
                blocks.into_iter().map(block)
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
    pub fn columns(&self) -> impl Iterator<Item = Result<ArrayRef, ArrowError>> {
        let sources = LazyCell::new(|| self.sources());
        (0..self.runs[0].0.columns.len()).map(move |column| {
            macro_rules! scattered {
                ($kind:ty) => {
                    Ok(self.scatter_column::<$kind>(column))
                };
            }
            downcast_primitive! {
                self.runs[0].0.columns[column].data_type() => (scattered),
                _ => {
                    let arrays: Vec<&dyn Array> = self.runs.iter().map(|(piece, _)| piece.columns[column].as_ref()).collect();
                    arrow_select::interleave::interleave(&arrays, &sources)
                }
            }
        })
    }

    /// The run and the row that each place in the block comes from.
    fn sources(&self) -> Vec<(usize, usize)> {
        let mut sources = vec![(0, 0); self.rows()];
        for (run, (piece, rows)) in self.runs.iter().enumerate() {
            rows.clone().for_each(|row| sources[piece.offsets[row] as usize] = (run, row));
        }
        sources
    }

    fn scatter_column<P: ArrowPrimitiveType>(&self, column: usize) -> ArrayRef {
        let mut values = vec![P::Native::default(); self.rows()];
        let mut valid = None;
        for (piece, rows) in &self.runs {
            let (array, offsets) = (piece.columns[column].as_primitive::<P>(), &piece.offsets[rows.clone()]);
            scatter(&array.values()[rows.clone()], offsets, &mut values);
            if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
                let valid = valid.get_or_insert_with(|| vec![true; self.rows()]);
                rows.clone().zip(offsets).for_each(|(row, &offset)| valid[offset as usize] = nulls.is_valid(row));
            }
        }
        let data_type = self.runs[0].0.columns[column].data_type().clone();
        Arc::new(PrimitiveArray::<P>::new(values.into(), valid.map(NullBuffer::from)).with_data_type(data_type))
    }
}
