//! Gives every row its final position, and sends it to the worker that builds that part of its shard.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, UInt32Array};
use serde::{Deserialize, Serialize};
use shardmill_kernels::Permutation;
use timely::ExchangeData;
use timely::dataflow::operators::Exchange;
use timely::dataflow::operators::vec::Broadcast;

use crate::{Batches, BlockSpan, Encoded, Epoch, Epochs, Layout};

/// A column of [`Rows`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Column {
    /// Any Arrow array.
    Array(ArrayRef),
    /// Ids, which become an `Int32` array as they are shuffled.
    Ids(Arc<Encoded>),
}

impl Column {
    /// The column as an array.
    pub fn to_array(&self) -> ArrayRef {
        match self {
            Self::Array(array) => array.clone(),
            Self::Ids(encoded) => Arc::new(Int32Array::from(encoded.ids())),
        }
    }

    /// The given rows, each at most once.
    pub fn take(&self, rows: &UInt32Array) -> ArrayRef {
        match self {
            Self::Array(array) => {
                arrow_select::take::take(array, rows, None).expect("a subset of an array fits its type")
            }
            Self::Ids(encoded) => Arc::new(Int32Array::from(encoded.ids_of(rows.values()))),
        }
    }
}

/// How much there is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Census {
    /// Rows.
    pub rows: u64,
    /// Their size, by whatever measure the caller cuts shards.
    pub bytes: u64,
}

/// A batch of rows.
#[derive(Clone, Debug)]
pub struct Rows<G> {
    /// Rows are mixed with those of the same group and epoch.
    pub group: G,
    /// The batch's place in the input. No other batch of the group has the same.
    pub order: u64,
    /// How many rows, fewer than 2³², and how large they are.
    pub size: Census,
    /// Of the same types in every batch of the group.
    pub columns: Vec<Column>,
}

/// The rows of one batch that are bound for one worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece<G> {
    worker: usize,
    pub(crate) group: G,
    pub(crate) layout: Layout,
    /// Which rows go to which block.
    pub(crate) runs: Vec<(usize, Range<usize>)>,
    /// Each row's place in its block.
    pub(crate) offsets: Vec<u32>,
    #[serde(with = "crate::wire")]
    pub(crate) columns: Vec<ArrayRef>,
}

/// A full shuffle without a sort.
pub trait Shuffle<'scope, T: Epoch, G> {
    /// Numbers each epoch's rows by group and `order`, and places them as `layout` says, which must give every worker
    /// the same answer.
    fn shuffle(self, layout: impl Fn(&G, Census) -> Layout + 'static) -> Batches<'scope, T, Piece<G>>;
}

struct Placement {
    layout: Layout,
    blocks: Vec<BlockSpan>,
    /// Blocks are dealt to the workers in turn, across groups.
    first_worker: usize,
    /// The number of each batch's first row, by its `order`.
    starts: BTreeMap<u64, u64>,
}

impl<'scope, T: Epoch, G: ExchangeData + Ord + Clone> Shuffle<'scope, T, G> for Batches<'scope, T, Rows<G>> {
    fn shuffle(self, layout: impl Fn(&G, Census) -> Layout + 'static) -> Batches<'scope, T, Piece<G>> {
        let peers = self.scope().peers();
        let (rows, sizes) = self.fork("Census", |rows: Rows<G>, kept, sizes| {
            if rows.size.rows > 0 {
                sizes.push((rows.group.clone(), rows.order, rows.size));
                kept.push(rows);
            }
        });
        let pieces = rows.join_epochs(sizes.broadcast(), "Shuffle", move |_, rows, sizes| {
            let placements = place(sizes, &layout);
            rows.into_iter().flat_map(move |rows| cut(&rows, &placements[&rows.group], peers))
        });
        pieces.exchange(|piece| piece.worker as u64)
    }
}

fn place<G: Ord + Clone>(
    mut sizes: Vec<(G, u64, Census)>,
    layout: impl Fn(&G, Census) -> Layout,
) -> BTreeMap<G, Placement> {
    sizes.sort_unstable_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    let (mut placements, mut first_worker) = (BTreeMap::new(), 0);
    for batches in sizes.chunk_by(|a, b| a.0 == b.0) {
        let (mut total, mut starts) = (Census::default(), BTreeMap::new());
        for (_, order, size) in batches {
            starts.insert(*order, total.rows);
            total = Census { rows: total.rows + size.rows, bytes: total.bytes + size.bytes };
        }
        let layout = layout(&batches[0].0, total);
        assert_eq!(layout.rows(), total.rows, "a layout must hold the rows that it was made for");
        let placement = Placement { layout, blocks: layout.blocks(), first_worker, starts };
        first_worker += placement.blocks.len();
        placements.insert(batches[0].0.clone(), placement);
    }
    placements
}

fn cut<G: Clone>(rows: &Rows<G>, placement: &Placement, peers: usize) -> Vec<Piece<G>> {
    let Placement { layout, blocks, first_worker, starts } = placement;
    let numbers = starts[&rows.order]..starts[&rows.order] + rows.size.rows;
    let positions = match layout.seed() {
        Some(seed) => Permutation::new(layout.rows(), seed).positions(numbers),
        None => numbers.collect(),
    };
    let blocks_per_position = blocks.len() as f64 / layout.rows() as f64;
    let block_of = |&position: &u64| {
        // Blocks are nearly even, so the guess is nearly always right.
        let guess = (position as f64 * blocks_per_position) as usize;
        match blocks.get(guess) {
            Some(block) if block.positions.contains(&position) => guess,
            _ => blocks.partition_point(|block| block.positions.end <= position),
        }
    };
    let targets: Vec<usize> = positions.iter().map(block_of).collect();

    // A counting sort of the rows, by worker and then by block.
    let mut next = vec![0; blocks.len()];
    targets.iter().for_each(|&block| next[block] += 1);
    let (mut shares, mut end) = (Vec::new(), 0);
    for turn in 0..peers {
        let (start, mut runs) = (end, Vec::new());
        for block in (turn..blocks.len()).step_by(peers) {
            let count = std::mem::replace(&mut next[block], end);
            runs.extend((count > 0).then_some((block, end - start..end - start + count)));
            end += count;
        }
        shares.extend((end > start).then_some(((first_worker + turn) % peers, start..end, runs)));
    }
    let (mut order, mut offsets) = (vec![0; end], vec![0; end]);
    for (row, (&block, position)) in targets.iter().zip(positions).enumerate() {
        (order[next[block]], offsets[next[block]]) = (row as u32, (position - blocks[block].positions.start) as u32);
        next[block] += 1;
    }

    let order = UInt32Array::from(order);
    let piece = |(worker, range, runs): &(usize, Range<usize>, Vec<_>)| Piece {
        worker: *worker,
        group: rows.group.clone(),
        layout: *layout,
        runs: runs.clone(),
        offsets: offsets[range.clone()].to_vec(),
        columns: Vec::with_capacity(rows.columns.len()),
    };
    let mut pieces: Vec<Piece<G>> = shares.iter().map(piece).collect();
    // Column by column, so that each is fetched from memory once.
    for column in &rows.columns {
        for (piece, (_, range, _)) in pieces.iter_mut().zip(&shares) {
            piece.columns.push(column.take(&order.slice(range.start, range.len())));
        }
    }
    pieces
}
