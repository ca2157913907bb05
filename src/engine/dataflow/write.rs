//! Shuffles finished rows into blocks, encodes those, and joins them into staged files.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use arrow_array::ArrayRef;
use arrow_schema::{ArrowError, FieldRef};
use serde_bytes::ByteBuf;
use shardmill_operators::{AssembleBlocks, Block, Census, Column, InOrder, Layout, Part, Rows, Shuffle};
use timely::dataflow::operators::Concatenate;

use super::frame::Frame;
use super::stage::failure;
use super::{Context, Flow, Wiring};
use crate::engine::job::{Report, SplitOrder, Target};
use crate::model::error::{IoContext, Result};
use crate::model::ledger::Notes;
use crate::model::lists::arrow_error;
use crate::pipeline::Plan;
use crate::sink::parquet::{Format, Joiner};
use crate::sink::{categories, fixed_width, plain_size};

/// Wide rows get smaller row groups.
const BLOCK_BYTES: u64 = 128 << 20;

pub(super) type RowGroup = Part<Target, ByteBuf>;
type OpenFile = (Joiner<BufWriter<Box<dyn Write + Send>>>, u64);

pub(super) fn format_of(plan: &Plan, target: Target) -> Format {
    match target {
        Target::Shard { .. } | Target::Filtered { .. } => plan.format(),
        Target::Remap { .. } => categories::remap_format(),
        Target::Unique { vocabulary, first_id, size } => {
            let vocabulary = &plan.program.vocabularies[vocabulary];
            categories::unique_format(&vocabulary.name, vocabulary.key.fields(), first_id, size)
        }
        Target::Groups { table, .. } => {
            let table = &plan.program.tables[table];
            let statistics = table.columns.iter().map(|column| column.field.clone());
            categories::groups_format(table.key.fields().into_iter().chain(statistics).collect())
        }
    }
}

pub(super) fn shards<'scope>(wiring: &mut Wiring<'scope>, frames: Flow<'scope, Frame>) {
    let rows = wiring.step(frames, "Finish", |context, mut frame: Frame, rows, reports| {
        match finish(context, &mut frame, reports) {
            Ok(finished) => rows.extend(finished),
            Err(error) => reports.push(failure(context, &frame, error)),
        }
    });
    let context = wiring.context.clone();
    let pieces = rows.shuffle(move |&split, Census { rows, bytes }| {
        let SplitOrder { name, sharding, part_size, .. } = &context.job().splits[split];
        let rows_in = |size: u64| size / bytes.div_ceil(rows).max(1);
        let block_rows = part_size.map_or(rows_in(BLOCK_BYTES).min(Layout::BLOCK_ROWS), rows_in);
        Layout::new(rows, sharding.shards(rows, bytes), sharding.seed_for(name)).with_block_rows(block_rows)
    });
    let row_groups =
        wiring.step(pieces.assemble_blocks(), "EncodeBlock", |context, block: Block<usize>, row_groups, reports| {
            let (plan, span) = (context.plan(), &block.span);
            if span.positions.start == 0 {
                reports.push(Report::Layout { split: block.group, layout: block.layout });
            }
            let whole = Target::Shard { split: block.group, index: span.shard };
            match plan.format().encode(block.columns().zip(plan.output.fields()).map(in_own_type)) {
                Ok(data) => row_groups.push(Part { whole, index: span.index, of: span.of, data: data.into() }),
                Err(error) => reports.push(error.into()),
            }
            reports.push(Report::Encoded { rows: block.rows() as u64 });
        });
    wiring.row_groups.push(row_groups);
}

/// The frame's output columns, if it is written.
fn finish(context: &Context, frame: &mut Frame, reports: &mut Vec<Report>) -> Result<Option<Rows<usize>>> {
    let (plan, job, part) = (context.plan(), context.job(), frame.part);
    if !frame.slots.is_empty() {
        frame.map(context, plan.program.fitting_stages())?;
    }
    let (reading, rows) = (&job.files[part.file], frame.rows as u64);
    reports.extend(reading.counted.then(|| Report::Notes { part, notes: Notes { rows, ..Notes::default() } }));
    if !reading.written {
        return Ok(None);
    }
    reports.push(Report::Kept { part, rows });
    let columns = plan.slots.iter().map(|&slot| frame.column(slot).cloned()).collect::<Result<Vec<Column>>>()?;
    let size_of = |(column, field): (&Column, &FieldRef)| match column {
        Column::Array(array) => plain_size(array, field.data_type()),
        _ => frame.rows as u64 * fixed_width(field.data_type()).unwrap_or(0),
    };
    let size = Census { rows: frame.rows as u64, bytes: columns.iter().zip(plan.output.fields()).map(size_of).sum() };
    Ok(Some(Rows { group: part.split, order: frame.number, size, columns }))
}

/// Ids that do not fit their type become null here. The leader refuses such a commit, and can say how large they are.
fn in_own_type((array, field): (Result<ArrayRef, ArrowError>, &FieldRef)) -> Result<ArrayRef> {
    array.and_then(|array| arrow_cast::cast(&array, field.data_type())).map_err(arrow_error)
}

pub(super) fn files(wiring: &mut Wiring<'_>) {
    let row_groups =
        wiring.jobs.scope().concatenate(std::mem::take(&mut wiring.row_groups)).in_order(|target| target.route());
    let mut open = BTreeMap::new();
    wiring.step::<_, ()>(row_groups, "WriteFiles", move |context, row_group, _, reports| {
        reports.extend(append(context, &mut open, row_group).unwrap_or_else(|error| Some(error.into())));
    });
}

fn append(context: &Context, open: &mut BTreeMap<Target, OpenFile>, row_group: RowGroup) -> Result<Option<Report>> {
    let (target, is_last, staging) = (row_group.whole, row_group.is_last(), context.staging());
    let path = staging.path(&target.staged_name());
    let (mut file, mut rows) = match open.remove(&target) {
        Some(file) => file,
        // An earlier part has failed, and said so.
        None if row_group.index > 0 => return Ok(None),
        None => {
            let output = BufWriter::with_capacity(256 << 10, staging.create(&target.staged_name())?);
            (format_of(context.plan(), target).create(output).doing("write", &path)?, 0)
        }
    };
    rows += file.append(row_group.data.into_vec()).doing("write", &path)?;
    if !is_last {
        open.insert(target, (file, rows));
        return Ok(None);
    }
    file.finish().and_then(|mut output| output.flush()).doing("write", &path)?;
    Ok(Some(Report::Written { target, rows }))
}
