//! Carries out this worker's reading tasks, a batch at a time.

use std::rc::Rc;

use shardmill_operators::{Column, Entries, Epochs, NULL_ID};

use super::frame::{Frame, frame_number};
use super::{Context, Flow, Wiring};
use crate::engine::entries::from_frame;
use crate::engine::job::{Load, Report, Task};
use crate::model::error::Result;
use crate::model::ledger::{Extent, Notes};
use crate::source::{self, Chunk, ParquetFile};
use crate::store::read_frames;

/// Stored entries, and what they were loaded for.
pub(super) type Stored = (Load, Entries);

enum Scanned {
    Frame(Frame),
    Stored(Stored),
    Report(Report),
}

type Items = Box<dyn Iterator<Item = Scanned>>;

pub(super) fn scan<'scope>(wiring: &mut Wiring<'scope>) -> (Flow<'scope, Frame>, Flow<'scope, Stored>) {
    let context = wiring.context.clone();
    let scanned = wiring.jobs.clone().per_epoch("Scan", move |_, _| {
        let (context, job, mut open) = (context.clone(), context.job(), None);
        let own: Vec<usize> = (0..job.tasks.len()).filter(|&task| job.tasks[task].0 == context.worker).collect();
        own.into_iter().flat_map(move |task| -> Items {
            let one = |report| Box::new(std::iter::once(Scanned::Report(report))) as Items;
            match &job.tasks[task].1 {
                &Task::Scan { file, ref chunk } => read(&context, task, file, chunk, &mut open)
                    .unwrap_or_else(|error| one(Report::bad_file(file, error))),
                &Task::Digest { file } => one(match source::digest(&job.files[file].path) {
                    Ok(digest) => Report::Digest { file, digest },
                    Err(error) => Report::bad_file(file, error),
                }),
                Task::Load { extent, purpose, only } => {
                    load(&context, extent, *purpose, only.clone()).unwrap_or_else(|error| one(error.into()))
                }
                Task::Filter { .. } => Box::new(std::iter::empty()),
            }
        })
    });
    let data = wiring.step(scanned, "NoteScanned", |context, scanned, data, reports| match scanned {
        Scanned::Report(report) => reports.push(report),
        Scanned::Stored(stored) => data.push(Err(stored)),
        Scanned::Frame(frame) => {
            let (file, rows) = (frame.file, frame.rows as u64);
            reports.push(Report::Read { rows });
            reports.extend(
                context.job().files[file]
                    .counted
                    .then(|| Report::Notes { file, notes: Notes { rows, ..Notes::default() } }),
            );
            data.push(Ok(frame));
        }
    });
    data.fork("SortScanned", |item, frames, stored| match item {
        Ok(frame) => frames.push(frame),
        Err(entries) => stored.push(entries),
    })
}

/// `open` is the file of the task before, which is often the same.
fn read(
    context: &Context,
    task: usize,
    file: usize,
    chunk: &Chunk,
    open: &mut Option<(usize, ParquetFile)>,
) -> Result<Items> {
    let job = context.job();
    let opened = match open.take() {
        Some((index, opened)) if index == file => opened,
        _ => ParquetFile::open(&job.files[file].path)?,
    };
    let (slots, wanted): (Vec<_>, Vec<_>) = context.plan().wanted(job.files[file].written).into_iter().unzip();
    let batches = open.insert((file, opened)).1.read(chunk, wanted)?;
    let slot_count = context.plan().program.slots;
    Ok(Box::new(batches.enumerate().map(move |(within, batch)| match batch {
        Ok((rows, columns)) => {
            let mut frame = Frame {
                number: frame_number(task, within),
                file,
                rows,
                slots: vec![None; slot_count],
                lists: Vec::new(),
            };
            slots.iter().zip(columns).for_each(|(&slot, array)| frame.slots[slot] = Some(Column::Array(array)));
            Scanned::Frame(frame)
        }
        Err(error) => Scanned::Report(Report::bad_file(file, error)),
    })))
}

fn load(context: &Rc<Context>, extent: &Extent, purpose: Load, only: Option<String>) -> Result<Items> {
    let context = context.clone();
    Ok(Box::new(read_frames(&context.job().root, extent)?.filter_map(move |frame| {
        let index_of = |name: &str| {
            let index = context.plan().program.vocabularies.iter().position(|vocabulary| vocabulary.name == name);
            index.filter(|_| only.as_ref().is_none_or(|only| only == name))
        };
        match frame.and_then(|frame| from_frame(frame, index_of)).transpose()? {
            Ok(entries) => Some(Scanned::Stored((purpose, adapt(entries, purpose)))),
            Err(error) => Some(Scanned::Report(error.into())),
        }
    })))
}

fn adapt(mut entries: Entries, purpose: Load) -> Entries {
    match purpose {
        Load::Restore => {}
        Load::Retract => entries.counts.iter_mut().for_each(|count| *count = -*count),
        Load::RestoreIds | Load::Remap => {
            let with_ids: Vec<u32> =
                (0..).zip(&entries.ids).filter(|&(_, &id)| id > NULL_ID).map(|(index, _)| index).collect();
            entries.ids.retain(|&id| id > NULL_ID);
            (entries.keys, entries.counts) = (entries.keys.take(&with_ids), vec![0; with_ids.len()]);
        }
    }
    entries
}
