//! Carries out this worker's reading tasks, a batch at a time.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::UInt64Array;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_operators::pacing::one_at_a_time;
use shardmill_operators::{CodedColumn, Column, Deliver, Epochs};
use timely::dataflow::operators::Concat;

use super::context::Context;
use super::frame::{Frame, frame_number};
use super::histories::{self, Fed};
use super::inspection::{allowed, inspect};
use super::load::{self, Loaded, Loading};
use super::{Flow, ForLater, Wiring};
use crate::exec::job::messages::{Part, Reading, Report, Task};
use crate::model::label_use::fold_seed;
use crate::source::Chunk;
use crate::steps::row_hashes;

enum Scanned {
    Frame(Frame),
    Loaded(Loaded),
    Events(Fed),
    Report(Report),
    Parcel(Parcel),
}

/// A chunk to decode, with its text if another worker has unpacked that.
#[derive(Clone, Serialize, Deserialize)]
struct Parcel {
    file: usize,
    /// The worker that decodes it, modulo their number.
    turn: usize,
    chunk: Chunk,
    text: Option<ByteBuf>,
}

/// A report, and then a report and a frame for each of a few splits.
const ITEMS_OF_A_BATCH: usize = 7;

const EVENT_TYPES: &str = "A column of `events` keeps its type until `run --reshuffle`. Its key is always read in the type \
                           of the rows' key, so to take other keys, change that.";

type Items = Box<dyn Iterator<Item = Scanned>>;

pub(super) fn scan<'scope>(wiring: &mut Wiring<'scope>) -> (Flow<'scope, Frame>, ForLater<'scope>) {
    let context = wiring.context.clone();
    let scanned = wiring.jobs.clone().per_epoch("Scan", move |&epoch, _| {
        let context = context.clone();
        let job = context.job();
        let own = context.clone();
        let tasks = std::iter::from_fn(move || own.tasks.next(&own.job(), epoch, own.worker));
        tasks.flat_map(move |task| -> Items {
            match &job.tasks[task].1 {
                &Task::Scan { file, ref chunk } => {
                    read(&context, Parcel { file, turn: 0, chunk: chunk.clone(), text: None })
                }
                &Task::Unpack { file } => unpack(&context, &job.files[file], task, file),
                &Task::Digest { file } => one(match job.files[file].file.found().digest() {
                    Ok(digest) => Report::Digest { file, digest },
                    Err(error) => Report::bad_file(file, error),
                }),
                Task::Load { extent, purpose, only } => loaded(load::frames(&context, extent, *purpose, only.clone())),
                Task::Inherit { extent, carry_over } => loaded(load::inherit(&context, extent, carry_over.clone())),
                Task::LoadPiece { piece, wanted } => loaded(Ok(load::piece(&context, piece, wanted.clone()))),
                Task::Filter { .. } => Box::new(std::iter::empty()),
            }
        })
    });
    let (parcels, scanned) = scanned.fork("SortParcels", |scanned, parcels, others| match scanned {
        Scanned::Parcel(parcel) => parcels.push(parcel),
        other => others.push(other),
    });
    let context = wiring.context.clone();
    let parcels = parcels.deliver(|parcel| (parcel.turn as u64, 4 * parcel.chunk.bytes as usize));
    // A parcel is parsed as it arrives, which paces its sender. Only one of sparse JSON has more batches than one.
    let (parsed, rest) = parcels.fork("Parse", move |parcel, parsed, rest| {
        let mut items = read(&context, parcel);
        parsed.extend(items.by_ref().take(ITEMS_OF_A_BATCH));
        rest.push(items);
    });
    let parsed = parsed.concat(one_at_a_time(rest, "ParseRest", |items| items));
    let data = wiring.step(scanned.concat(parsed), "NoteScanned", |_, scanned, data, reports| match scanned {
        Scanned::Report(report) => reports.push(report),
        other => data.push(other),
    });
    let (frames, others) = data.fork("SortFrames", |scanned, frames, others| match scanned {
        Scanned::Frame(frame) => frames.push(frame),
        other => others.push(other),
    });
    let (loaded, events) = others.fork("SortLoaded", |scanned, loaded, events| match scanned {
        Scanned::Loaded(entries) => loaded.push(entries),
        Scanned::Events(fed) => events.push(fed),
        _ => {}
    });
    (frames, ForLater { loaded, events })
}

fn one(report: Report) -> Items {
    Box::new(std::iter::once(Scanned::Report(report)))
}

fn loaded(loading: Result<Loading>) -> Items {
    match loading {
        Ok(all) => Box::new(all.map(|own| own.map_or_else(|error| Scanned::Report(error.into()), Scanned::Loaded))),
        Err(error) => one(error.into()),
    }
}

fn unpack(context: &Context, reading: &Reading, task: usize, file: usize) -> Items {
    let opened = reading.file.get(&context.plan().registry.sources);
    match opened.and_then(|opened| opened.facts().parcels()) {
        Ok(parcels) => Box::new(parcels.enumerate().map(move |(index, parcel)| match parcel {
            Ok((chunk, text)) => {
                Scanned::Parcel(Parcel { file, turn: task + index, chunk, text: Some(Vec::from(text).into()) })
            }
            Err(error) => Scanned::Report(Report::bad_file(file, error)),
        })),
        Err(error) => one(Report::bad_file(file, error)),
    }
}

fn read(context: &Rc<Context>, Parcel { file, chunk, text, .. }: Parcel) -> Items {
    let context = context.clone();
    let reading = context.job().files[file].clone();
    let is_events = context.plan().events_of(reading.input).is_some();
    let explained = move |error: Error| {
        let is_about_values = error.kind() == ErrorKind::Input && error.column().is_some();
        if is_events && is_about_values { error.with_note(EVENT_TYPES) } else { error }
    };
    let mut next_row = chunk.first_row();
    let mut slots = context.plan().wanted(reading.input, reading.written);
    slots.iter_mut().for_each(|(_, wanted)| wanted.as_codes = !is_events);
    let wanted = slots.iter().map(|(_, wanted)| wanted.clone()).collect();
    let opened = reading.file.get(&context.plan().registry.sources);
    let batches = match opened.and_then(|opened| opened.read(&chunk, text.map(|text| text.into_vec().into()), wanted)) {
        Ok(batches) => batches,
        Err(error) => return one(Report::bad_file(file, explained(error))),
    };
    // A frame without rows would have the number of the next.
    Box::new(batches.filter(|batch| !matches!(batch, Ok((0, _)))).flat_map(move |batch| {
        let divided = batch.map_err(explained).and_then(|(rows, columns)| {
            let number = frame_number(reading.rows_before + next_row, 0);
            let part = Part { file, split: 0 };
            let program =
                context.plan().events_of(reading.input).map_or(&context.plan().program, |(_, own)| &own.program);
            let mut frame = Frame {
                number,
                first_row: next_row,
                part,
                rows,
                slots: vec![None; program.slots],
                lists: Vec::new(),
                is_wide: false,
            };
            for ((slot, wanted), array) in slots.iter().zip(columns) {
                let is_coded = wanted.is_coded_in(&array);
                frame.slots[*slot] =
                    Some(if is_coded { Column::Coded(CodedColumn::of(array)) } else { Column::Array(array) });
            }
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
    let file = frame.part.file;
    let allowed = allowed(context, reading.input, &frame)?;
    if let Some(events) = plan.events_of(reading.input) {
        allowed.inspect(|allowed| frame.retain(allowed));
        if frame.rows == 0 {
            return Ok(vec![Scanned::Report(Report::Read { file, rows, in_frames: 0, unassigned: 0 })]);
        }
        let (fed, unusable) = histories::read(events, reading, &frame)?;
        let reports = [Report::Read { file, rows, in_frames: 0, unassigned: 0 }].into_iter().chain(unusable);
        return Ok(reports.map(Scanned::Report).chain([Scanned::Events(fed)]).collect());
    }
    if plan.program.readers(plan.program.row_number).next().is_some() {
        frame.slots[plan.program.row_number] =
            Some(Column::Array(Arc::new(UInt64Array::from_iter_values(numbers.clone()))));
    }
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
        return Ok(vec![
            Scanned::Report(Report::Read { file, rows, in_frames: rows, unassigned: 0 }),
            Scanned::Frame(frame),
        ]);
    };
    let mut divided = plan.selections[input].1.divide(|slot| frame.array(slot), numbers, reading.rows, file_seed)?;
    if let Some(allowed) = &allowed {
        divided.parts.iter_mut().for_each(|(_, keep)| *keep &= allowed);
    }
    let in_frames = divided.parts.iter().map(|(_, keep)| keep.count_set_bits() as u64).sum();
    let mut scanned = vec![Scanned::Report(Report::Read { file, rows, in_frames, unassigned: divided.unassigned })];
    for (split, keep) in divided.parts.into_iter().filter(|(_, keep)| keep.count_set_bits() > 0) {
        let mut own =
            Frame { number: frame.number | split as u64, part: Part { split, ..frame.part }, ..frame.clone() };
        own.retain(&keep);
        if reading.counted {
            scanned.push(Scanned::Report(Report::Inspected { part: own.part, inspection: inspect(context, &own)? }));
        }
        scanned.push(Scanned::Frame(own));
    }
    Ok(scanned)
}
