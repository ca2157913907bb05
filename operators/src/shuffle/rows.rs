//! Gives every row its final position, and with it the worker that builds that part of its shard.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int32Array, UInt32Array};
use serde::{Deserialize, Serialize};
use shardmill_kernels::{Codes, Permutation};
use timely::ExchangeData;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::{Broadcast, Map};

use super::bins::{Binned, Share, deal};
use super::carried::Form;
use super::lists::{Narrow, narrowed};
use crate::coded::to_array;
use crate::{Batches, BlockSpan, CodedColumn, Encoded, Epoch, Epochs, Held, Layout, wire};

/// A column of [`Rows`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Column {
    /// Any Arrow array.
    Array(ArrayRef),
    /// Ids, which become an `Int32` array as they are shuffled.
    Ids(Encoded),
    /// It serves the crate `shardmill`.
    #[doc(hidden)]
    Coded(CodedColumn),
}

/// Ids come back as an array.
impl Serialize for Column {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        wire::one::serialize(&self.to_array(), serializer)
    }
}

impl<'de> Deserialize<'de> for Column {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        wire::one::deserialize(deserializer).map(Self::Array)
    }
}

impl Column {
    /// What it takes in memory.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Array(array) => array.get_array_memory_size(),
            Self::Ids(encoded) => encoded.bytes(),
            Self::Coded(coded) => coded.bytes(),
        }
    }

    /// The column as an array.
    pub fn to_array(&self) -> ArrayRef {
        match self {
            Self::Array(array) => array.clone(),
            Self::Ids(encoded) => Arc::new(Int32Array::from(encoded.ids())),
            Self::Coded(coded) => coded.array_of(coded.codes().clone()),
        }
    }

    /// The given rows, each at most once.
    pub fn take(&self, rows: &UInt32Array) -> ArrayRef {
        self.take_parts(std::slice::from_ref(rows)).remove(0)
    }

    fn take_parts(&self, parts: &[UInt32Array]) -> Vec<ArrayRef> {
        match self {
            Self::Array(array) => {
                if let Some(lists) = Narrow::of(array) {
                    return parts.iter().map(|rows| lists.take(rows.values())).collect();
                }
                let take =
                    |rows| arrow_select::take::take(array, rows, None).expect("a subset of an array fits its type");
                parts.iter().map(|rows| take(rows)).collect()
            }
            Self::Ids(encoded) => {
                let parts: Vec<&[u32]> = parts.iter().map(|rows| &rows.values()[..]).collect();
                encoded.ids_of(&parts).into_iter().map(|ids| Arc::new(Int32Array::from(ids)) as ArrayRef).collect()
            }
            Self::Coded(coded) => parts.iter().map(|rows| coded.array_of(coded.codes().take(rows.values()))).collect(),
        }
    }

    /// Its rows for each worker, and the form that they are in.
    fn divide(&self, dealt: &Dealt) -> (Vec<ArrayRef>, Form) {
        // Reading in order and writing to a few dozen places is faster than picking each block's rows out of all.
        let cut = |codes: Codes| dealt.shares.iter().map(|share| to_array(codes.slice(share.rows.clone()))).collect();
        match self {
            Self::Ids(encoded) => (cut(encoded.scattered(&dealt.positions)), Form::Ids),
            Self::Coded(coded) if travels_coded(coded, dealt.shares.len()) => {
                (cut(coded.codes().scattered(&dealt.positions)), Form::Codes(coded.values().clone()))
            }
            _ => (self.take_parts(&dealt.parts), Form::Plain),
        }
    }
}

/// Every worker gets all of the values, so they have to be few beside its rows.
fn travels_coded(coded: &CodedColumn, workers: usize) -> bool {
    let values = coded.values();
    values.data_type().is_primitive() && values.null_count() == 0 && 4 * workers * values.len() <= coded.codes().len()
}

/// A batch's rows, sorted by worker and then by block.
struct Dealt {
    shares: Vec<Share>,
    /// The rows of each share.
    parts: Vec<UInt32Array>,
    /// Where each row stands in that order.
    positions: Vec<u32>,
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
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rows<G> {
    /// Rows are mixed with those of the same group and epoch.
    pub group: G,
    /// The batch's place in the input. No other batch of the group has the same.
    pub order: u64,
    /// How many rows, fewer than 2³², and how large they are.
    pub size: Census,
    /// Of the same types in every batch of the group.
    pub columns: Vec<Column>,
    /// Each row's position in its group, as [`RankByKey`](crate::RankByKey) gives it. With none, the layout decides.
    pub ranks: Vec<u64>,
}

impl<G: ExchangeData> Rows<G> {
    fn with_narrow_lists(mut self) -> Self {
        for column in &mut self.columns {
            if let Column::Array(array) = column
                && let Some(narrow) = narrowed(array)
            {
                *array = narrow;
            }
        }
        self
    }

    /// Lets the rows go to disk while they wait.
    pub fn hold(self) -> Held<Self> {
        let bytes = self.columns.iter().map(Column::bytes).sum::<usize>() + 8 * self.ranks.len();
        Held::new(self, bytes)
    }
}

/// The rows of one batch that are bound for one worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece<G>(pub(crate) Binned<BlockKey<G>>);

/// A group, its layout, a shard and a block of that. In such a bin, the first column is each row's place in the block.
pub(crate) type BlockKey<G> = (G, Layout, u64, u64);

/// A full shuffle without a sort.
pub trait Shuffle<'scope, T: Epoch, G> {
    /// Numbers each epoch's rows by group and `order`, and places them as `layout` says, which must give every worker
    /// the same answer.
    fn shuffle(self, layout: impl Fn(&G, Census) -> Layout + 'static) -> Batches<'scope, T, Piece<G>>;

    /// The same, given each batch's group, `order` and size from any worker. Rows that come after all `sizes` need not wait.
    fn shuffle_counted(
        self,
        sizes: Batches<'scope, T, (G, u64, Census)>,
        layout: impl Fn(&G, Census) -> Layout + 'static,
    ) -> Batches<'scope, T, Piece<G>>;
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
        let (rows, sizes) = self.fork("Census", |rows: Rows<G>, kept, sizes| {
            sizes.push((rows.group.clone(), rows.order, rows.size));
            kept.push(rows);
        });
        rows.shuffle_counted(sizes, layout)
    }

    fn shuffle_counted(
        self,
        sizes: Batches<'scope, T, (G, u64, Census)>,
        layout: impl Fn(&G, Census) -> Layout + 'static,
    ) -> Batches<'scope, T, Piece<G>> {
        let peers = self.scope().peers();
        let known = Rc::new(RefCell::new(BTreeMap::new()));
        let noting = known.clone();
        let looking = known.clone();
        let placed = sizes.broadcast().per_epoch("Place", move |time, mut sizes| {
            sizes.retain(|(.., size)| size.rows > 0);
            noting.borrow_mut().insert(time.clone(), place(sizes, &layout));
            std::iter::once(())
        });
        let rows = self.map(Rows::with_narrow_lists);
        let sorted =
            rows.with_epoch("CutOrHold", move |time, rows: Rows<G>, sorted| match looking.borrow().get(time) {
                _ if rows.size.rows == 0 => {}
                Some(placements) => sorted.push(Ok(cut(&rows, &placements[&rows.group], peers))),
                None => sorted.push(Err(rows.hold())),
            });
        let (pieces, waiting) = sorted.fork("SortCut", |sorted, pieces, waiting| match sorted {
            Ok(own) => pieces.extend(own),
            Err(rows) => waiting.push(rows),
        });
        pieces.concat(waiting.join_epochs(placed, "CutHeld", move |time, rows, _| {
            let placements = known.borrow_mut().remove(time).unwrap_or_default();
            rows.into_iter().map(Held::take).flat_map(move |rows| cut(&rows, &placements[&rows.group], peers))
        }))
    }
}

fn place<G: Ord + Clone>(
    mut sizes: Vec<(G, u64, Census)>,
    layout: impl Fn(&G, Census) -> Layout,
) -> BTreeMap<G, Placement> {
    sizes.sort_unstable_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
    let mut placements = BTreeMap::new();
    let mut first_worker = 0;
    for batches in sizes.chunk_by(|a, b| a.0 == b.0) {
        let mut total = Census::default();
        let mut starts = BTreeMap::new();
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
        _ if !rows.ranks.is_empty() => rows.ranks.clone(),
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

    let (order, shares) = deal(&targets, blocks.len(), *first_worker, peers);
    let order = UInt32Array::from(order);
    let piece = |Share { worker, rows: own, runs }: &Share| {
        let offset = |&row: &u32| (positions[row as usize] - blocks[targets[row as usize]].positions.start) as u32;
        let offsets = UInt32Array::from_iter_values(order.values()[own.clone()].iter().map(offset));
        let key = |block: usize| (rows.group.clone(), *layout, blocks[block].shard, blocks[block].index);
        Piece(Binned {
            worker: *worker,
            runs: runs.iter().map(|(block, rows)| (key(*block), rows.clone())).collect(),
            columns: vec![Arc::new(offsets) as ArrayRef].into(),
        })
    };
    let mut pieces: Vec<Piece<G>> = shares.iter().map(piece).collect();
    let parts: Vec<UInt32Array> = shares.iter().map(|share| order.slice(share.rows.start, share.rows.len())).collect();
    let mut positions = vec![0; order.len()];
    (0..).zip(order.values()).for_each(|(position, &row)| positions[row as usize] = position);
    let dealt = Dealt { shares, parts, positions };
    // Column by column, so that each is fetched from memory once.
    for column in &rows.columns {
        let (parts, form) = column.divide(&dealt);
        pieces.iter_mut().zip(parts).for_each(|(piece, part)| piece.0.columns.push(part, form.clone()));
    }
    pieces
}
