//! Shuffles finished rows into blocks, and encodes each block in every format.

use shardmill_base::error::{Error, Result};
use shardmill_operators::{AssembleBlocks, Block, Census, Epochs, Layout, Part, Rows, Shuffle, phases};

use super::context::Context;
use super::segments::{Packed, write_segment};
use super::write::RowGroup;
use super::{Flow, WRITE, Wiring};
use crate::exec::job::messages::{Owner, Report, ShardId, ShardSetKey, SplitOrder, Target};
use crate::exec::job::origins;
use crate::model::lists::arrow_error;
use crate::sink::{OutputRows, least_row_bytes};

/// Wide rows get smaller blocks.
const BLOCK_BYTES: u64 = 32 << 20;

pub(super) fn encode<'scope>(wiring: &mut Wiring<'scope>, rows: Flow<'scope, Rows<ShardSetKey>>) {
    let context = wiring.context.clone();
    let least = least_row_bytes(&context.plan().sinks.spec.schema);
    let layout = move |shard_set: &ShardSetKey, Census { rows, bytes }| {
        let SplitOrder { name, sharding, part_size, .. } = &context.job().splits[shard_set.split];
        let row_bytes = bytes.div_ceil(rows).max(1);
        let suited = (BLOCK_BYTES / row_bytes.max(least)).min(Layout::BLOCK_ROWS);
        let block_rows = part_size.map_or(suited, |size| size / row_bytes);
        let seed = if context.plan().ordering.is_none() { sharding.seed_for(name) } else { None };
        let seed = seed.map(|seed| seed ^ shard_set.partition.unwrap_or(0) as u64);
        Layout::new(rows, sharding.shards(rows, bytes), seed).with_block_rows(block_rows)
    };
    let pieces = match wiring.sizes.take() {
        Some(sizes) => rows.shuffle_counted(sizes, layout),
        None => rows.shuffle(layout),
    };
    phases::begin(WRITE);
    let encoded =
        wiring.step(pieces.assemble_blocks(), "EncodeBlock", |context, block: Block<ShardSetKey>, encoded, reports| {
            let shard_set = block.group;
            reports.extend(
                (block.span.positions.start == 0).then_some(Report::Layout { shard_set, layout: block.layout }),
            );
            match parts_of(context, &block) {
                Ok(parts) => encoded.push((parts, context.keeps_origins().then(|| origins_of(&block)))),
                Err(error) => reports.push(error.into()),
            }
            reports.extend(
                (!context.plan().sinks.is_copy(shard_set.partition.is_some()))
                    .then_some(Report::Encoded { rows: block.rows() as u64 }),
            );
        });
    let (parts, origins) = encoded.fork("EncodedBlocks", |(own, origin), parts, origins| {
        parts.extend(own);
        origins.extend(origin);
    });
    write_segment(wiring, "origins".to_owned(), origins);
    wiring.row_groups.push(parts);
}

fn parts_of(context: &Context, block: &Block<ShardSetKey>) -> Result<Vec<RowGroup>> {
    let sinks = &context.plan().sinks;
    let span = &block.span;
    let in_partition = block.group.partition.is_some();
    let kinds = sinks.kinds(in_partition);
    let schema = if in_partition { sinks.spec.file_schema() } else { sinks.spec.schema.clone() };
    let gatherer = block.gatherer();
    let gather = |column: usize| gatherer(column).map_err(arrow_error);
    let mut rows = OutputRows::new(&schema, block.rows(), &gather);
    rows.is_shuffled = block.layout.seed().is_some();
    let parts = sinks.encode(rows, in_partition)?;
    let shard = ShardId::New { shard_set: block.group, index: span.shard };
    let positions = block.layout.shard(span.shard);
    let part = |(&kind, data): (_, Vec<u8>)| {
        let whole = Target::Shard { shard, kind, rows: positions.end - positions.start };
        Part::new(whole, span.index, span.of, data.into())
    };
    Ok(kinds.iter().zip(parts).map(part).collect())
}

fn origins_of(block: &Block<ShardSetKey>) -> Result<Packed> {
    let files = block.columns().next_back().ok_or_else(|| Error::internal("a block has no origins"))?;
    let owner = Owner::Block { shard_set: block.group, shard: block.span.shard, index: block.span.index };
    Ok(Packed { owner, bytes: origins::to_frame(&files.map_err(arrow_error)?)? })
}
