//! Joins encoded parts into staged files.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use serde_bytes::ByteBuf;
use shardmill_base::error::{IoContext, Result};
use shardmill_operators::{InOrder, Part};
use timely::dataflow::operators::Concatenate;
use xxhash_rust::xxh3::Xxh3;

use super::Wiring;
use super::context::Context;
use crate::exec::job::messages::{Report, Target};
use crate::pipeline::Plan;
use crate::published::verify::spell_checksum;
use crate::sink::ShardWriter;
use crate::sink::metadata::categories;
use crate::sink::parquet::Format;
use crate::store::StagedFile;

/// An encoded part of a file, such as a row group.
pub(super) type RowGroup = Part<Target, ByteBuf>;

/// The form of a table in `categories/`.
pub(super) fn format_of(plan: &Plan, target: Target) -> Format {
    match target {
        Target::Shard { .. } => plan.sinks.spec.parquet(),
        Target::Remap { generations, .. } => categories::remap_format(generations),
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

pub(super) fn files(wiring: &mut Wiring<'_>) {
    let row_groups =
        wiring.jobs.scope().concatenate(std::mem::take(&mut wiring.row_groups)).in_order(|target| target.route());
    let mut open = BTreeMap::new();
    wiring.step::<_, ()>(row_groups, "WriteFiles", move |context, row_group: RowGroup, _, reports| {
        let appended = match row_group.whole {
            Target::Shard { kind, .. } => context.plan().sinks.writing(kind, || append(context, &mut open, row_group)),
            _ => append(context, &mut open, row_group),
        };
        reports.extend(appended.unwrap_or_else(|error| Some(error.into())));
    });
}

struct SummedFile {
    file: StagedFile,
    /// Of what has been written so far.
    hasher: Xxh3,
    bytes: u64,
}

/// A file that its writer and the worker both hold.
/// The worker flushes it after each part, which frees its descriptor.
#[derive(Clone)]
struct SharedFile(Arc<Mutex<SummedFile>>);

impl Write for SharedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let own = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let written = own.file.write(bytes)?;
        own.hasher.update(&bytes[..written]);
        own.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).file.flush()
    }
}

struct OpenFile {
    writer: Box<dyn ShardWriter>,
    file: SharedFile,
}

fn create(plan: &Plan, target: Target, file: StagedFile) -> io::Result<OpenFile> {
    let file = SharedFile(Arc::new(Mutex::new(SummedFile { file, hasher: Xxh3::new(), bytes: 0 })));
    let writer = match target {
        Target::Shard { kind, rows, .. } => plan.sinks.create(kind, rows, Box::new(file.clone()))?,
        _ => Box::new(format_of(plan, target).create(file.clone())?),
    };
    Ok(OpenFile { writer, file })
}

fn append(context: &Context, open: &mut BTreeMap<Target, OpenFile>, part: RowGroup) -> Result<Option<Report>> {
    let target = part.whole;
    let is_last = part.is_last();
    let staging = context.staging();
    let name = target.staged_name();
    let path = staging.path(&name);
    let bytes = part.data.len() as u64;
    let OpenFile { mut writer, mut file } = match open.remove(&target) {
        Some(started) => started,
        // An earlier part has failed, and said so.
        None if part.places.start > 0 => return Ok(None),
        None => create(context.plan(), target, staging.begin(&name)?).doing("write", &path)?,
    };
    writer.append(part.data.into_vec()).doing("write", &path)?;
    if !is_last {
        file.flush().doing("write", &path)?;
        open.insert(target, OpenFile { writer, file });
        return Ok((!context.setup.syncs).then_some(Report::Grown { target, bytes }));
    }
    writer.finish().doing("write", &path)?;
    file.flush().doing("write", &path)?;
    context.close(&name)?;
    let file = file.0.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(Some(Report::Written { target, bytes: file.bytes, checksum: spell_checksum(&file.hasher) }))
}
