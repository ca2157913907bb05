//! Carries out this worker's reading tasks, a batch at a time.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::UInt64Array;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use shardmill_base::error::Result;
use shardmill_kernels::groups::Terms;
use shardmill_operators::{Column, Deliver, Epochs, NULL_ID};
use timely::dataflow::operators::Concat;

use super::context::Context;
use super::frame::{Frame, frame_number};
use super::{Flow, Wiring};
use crate::exec::job::messages::{Load, Part, Reading, Report, Task};
use crate::model::label_use::fold_seed;
use crate::model::ledger::Extent;
use crate::published::entries::{CarryOver, Stored, from_frame, inherited, with_ids};
use crate::source::Chunk;
use crate::steps::row_hashes;
use crate::store::read_frames;

/// Stored entries, and what they were loaded for.
pub(super) type Loaded = (Load, Stored);

enum Scanned {
    Frame(Frame),
    Loaded(Loaded),
    Report(Report),
    Parcel(Parcel),
}

/// A chunk to decode, with its text if another worker has unpacked that.
#[derive(Clone, Serialize, Deserialize)]
struct Parcel {
    task: usize,
    file: usize,
    /// The number of its first frame within the task.
    first: usize,
    chunk: Chunk,
    text: Option<ByteBuf>,
}

type Items = Box<dyn Iterator<Item = Scanned>>;

pub(super) fn scan<'scope>(wiring: &mut Wiring<'scope>) -> (Flow<'scope, Frame>, Flow<'scope, Loaded>) {
    let context = wiring.context.clone();
    let scanned = wiring.jobs.clone().per_epoch("Scan", move |_, _| {
        let context = context.clone();
        let job = context.job();
        let own: Vec<usize> = (0..job.tasks.len()).filter(|&task| job.tasks[task].0 == context.worker).collect();
        own.into_iter().flat_map(move |task| -> Items {
            match &job.tasks[task].1 {
                &Task::Scan { file, ref chunk } => {
                    read(&context, Parcel { task, file, first: 0, chunk: chunk.clone(), text: None })
                }
                &Task::Unpack { file } => unpack(&context, &job.files[file], task, file),
                &Task::Digest { file } => one(match job.files[file].file.found().digest() {
                    Ok(digest) => Report::Digest { file, digest },
                    Err(error) => Report::bad_file(file, error),
                }),
                Task::Load { extent, purpose, only } => {
                    load(&context, extent, *purpose, only.clone()).unwrap_or_else(|error| one(error.into()))
                }
                Task::Inherit { extent, carry_overs } => {
                    inherit(&context, extent, carry_overs.clone()).unwrap_or_else(|error| one(error.into()))
                }
                Task::Filter { .. } => Box::new(std::iter::empty()),
            }
        })
    });
    let (parcels, scanned) = scanned.fork("SortParcels", |scanned, parcels, others| match scanned {
        Scanned::Parcel(parcel) => parcels.push(parcel),
        other => others.push(other),
    });
    let context = wiring.context.clone();
    let parsed = parcels
        .deliver(|parcel| ((parcel.task + parcel.first) as u64, 4 * parcel.chunk.bytes as usize))
        .with_epoch("Parse", move |_, parcel, parsed| {
            parsed.extend(read(&context, parcel));
        });
    let data = wiring.step(scanned.concat(parsed), "NoteScanned", |_, scanned, data, reports| match scanned {
        Scanned::Report(report) => reports.push(report),
        Scanned::Loaded(loaded) => data.push(Err(loaded)),
        Scanned::Frame(frame) => data.push(Ok(frame)),
        Scanned::Parcel(_) => {}
    });
    data.fork("SortScanned", |item, frames, loaded| match item {
        Ok(frame) => frames.push(frame),
        Err(entries) => loaded.push(entries),
    })
}

fn one(report: Report) -> Items {
    Box::new(std::iter::once(Scanned::Report(report)))
}

fn unpack(context: &Context, reading: &Reading, task: usize, file: usize) -> Items {
    let opened = reading.file.get(&context.plan().registry.sources);
    match opened.and_then(|opened| opened.facts().parcels()) {
        Ok(parcels) => Box::new(parcels.enumerate().map(move |(first, parcel)| match parcel {
            Ok((chunk, text)) => {
                Scanned::Parcel(Parcel { task, file, first, chunk, text: Some(Vec::from(text).into()) })
            }
            Err(error) => Scanned::Report(Report::bad_file(file, error)),
        })),
        Err(error) => one(Report::bad_file(file, error)),
    }
}

fn read(context: &Rc<Context>, Parcel { task, file, first, chunk, text }: Parcel) -> Items {
    let context = context.clone();
    let reading = context.job().files[file].clone();
    let mut next_row = chunk.first_row();
    let (slots, wanted): (Vec<_>, Vec<_>) = context.plan().wanted(reading.input, reading.written).into_iter().unzip();
    let opened = reading.file.get(&context.plan().registry.sources);
    let batches = match opened.and_then(|opened| opened.read(&chunk, text.map(|text| text.into_vec().into()), wanted)) {
        Ok(batches) => batches,
        Err(error) => return one(Report::bad_file(file, error)),
    };
    Box::new((first..).zip(batches).flat_map(move |(within, batch)| {
        let divided = batch.and_then(|(rows, columns)| {
            let number = frame_number(task, within, 0);
            let part = Part { file, split: 0 };
            let mut frame = Frame {
                number,
                first_row: next_row,
                part,
                rows,
                slots: vec![None; context.plan().program.slots],
                lists: Vec::new(),
            };
            slots.iter().zip(columns).for_each(|(&slot, array)| frame.slots[slot] = Some(Column::Array(array)));
            next_row += rows as u64;
            divide(&context, &reading, frame, next_row - rows as u64..next_row)
                .map_err(|error| error.in_file(&reading.file.found().location))
        });
        divided.unwrap_or_else(|error| vec![Scanned::Report(Report::bad_file(file, error))])
    }))
}

/// One frame for each split that has rows among these, whose `numbers` are their places in the file.
fn divide(context: &Context, reading: &Reading, mut frame: Frame, numbers: Range<u64>) -> Result<Vec<Scanned>> {
    let plan = context.plan();
    let rows = frame.rows as u64;
    let hashes = |seed: u64| Column::Array(Arc::new(UInt64Array::from_iter_values(row_hashes(seed, numbers.clone()))));
    // A file that is renamed keeps its folds. Its samples go by its name alone, as they would in a fresh run.
    let file_seed = fold_seed(&reading.file.found().key.name);
    if plan.program.readers(plan.program.row_hash).next().is_some() {
        frame.slots[plan.program.row_hash] = Some(hashes(file_seed));
    }
    if let Some(key) = plan.key
        && reading.input.is_some()
    {
        frame.slots[plan.program.row_identity] = frame.slots[key].clone();
    } else if plan.program.readers(plan.program.row_identity).next().is_some() {
        frame.slots[plan.program.row_identity] = Some(hashes(reading.identity));
    }
    let Some(input) = reading.input else {
        return Ok(vec![Scanned::Report(Report::Read { rows, unassigned: 0 }), Scanned::Frame(frame)]);
    };
    let divided = plan.selections[input].1.divide(|slot| frame.array(slot), numbers, reading.rows, file_seed)?;
    let mut scanned = vec![Scanned::Report(Report::Read { rows, unassigned: divided.unassigned })];
    for (split, keep) in divided.parts.into_iter().filter(|(_, keep)| keep.count_set_bits() > 0) {
        let mut own =
            Frame { number: frame.number | split as u64, part: Part { split, ..frame.part }, ..frame.clone() };
        own.retain(&keep);
        scanned.push(Scanned::Frame(own));
    }
    Ok(scanned)
}

/// `None` if there is nothing in them for that.
fn prepared_for(purpose: Load, mut stored: Stored) -> Option<Stored> {
    match (&mut stored, purpose) {
        (_, Load::Restore) => {}
        (Stored::Values(entries), Load::Retract) => entries.counts.iter_mut().for_each(|count| *count = -*count),
        (Stored::Values(entries), _) => *entries = with_ids(std::mem::take(entries), |id| id > NULL_ID),
        (Stored::Groups(entries), Load::Retract) => entries.terms.negate(),
        (Stored::Groups(entries), Load::RestorePublished) => entries.terms = Terms::default(),
        (Stored::Groups(_), Load::RestoreIds | Load::Remap) => return None,
    }
    Some(stored)
}

/// With the keys in today's types. `None` for the entries of a table that takes its statistics from another.
fn as_of_today(context: &Context, mut stored: Stored) -> Result<Option<Stored>> {
    let job = context.job();
    match &mut stored {
        Stored::Values(entries) => {
            let vocabulary = entries.vocabulary as usize;
            if let Some(types) = job.retyped.get(&vocabulary) {
                entries.keys = context.plan().program.vocabularies[vocabulary].key.retyped(&entries.keys, types)?;
            }
        }
        Stored::Groups(entries) if job.displaced.contains(&(entries.table as usize)) => return Ok(None),
        Stored::Groups(_) => {}
    }
    Ok(Some(stored))
}

fn load(context: &Rc<Context>, extent: &Extent, purpose: Load, only: Option<String>) -> Result<Items> {
    let context = context.clone();
    Ok(Box::new(read_frames(&context.job().root, extent)?.filter_map(move |frame| {
        let stored = frame.and_then(|frame| from_frame(frame, &context.plan().program, only.as_deref()));
        let prepared = stored.map(|stored| prepared_for(purpose, stored?));
        match prepared.and_then(|stored| stored.map_or(Ok(None), |stored| as_of_today(&context, stored))).transpose()? {
            Ok(stored) => Some(Scanned::Loaded((purpose, stored))),
            Err(error) => Some(Scanned::Report(error.into())),
        }
    })))
}

fn inherit(context: &Rc<Context>, extent: &Extent, carry_overs: Vec<CarryOver>) -> Result<Items> {
    let context = context.clone();
    Ok(Box::new(read_frames(&context.job().root, extent)?.flat_map(move |frame| {
        match frame.and_then(|frame| inherited(frame, &context.plan().program, &carry_overs)) {
            Ok(all) => all.into_iter().map(|stored| Scanned::Loaded((Load::RestorePublished, stored))).collect(),
            Err(error) => vec![Scanned::Report(error.into())],
        }
    })))
}
