//! Writes frames of state to one segment for each worker and epoch.

use std::cell::RefCell;
use std::rc::Rc;

use shardmill_base::error::Result;
use shardmill_operators::Epochs;

use super::context::Context;
use super::{Flow, Wiring};
use crate::exec::job::messages::{Owner, Report};
use crate::store::SegmentWriter;

pub(super) struct Packed {
    pub owner: Owner,
    pub bytes: Vec<u8>,
}

pub(super) fn write_segment<'scope>(wiring: &mut Wiring<'scope>, kind: String, frames: Flow<'scope, Result<Packed>>) {
    let open = Rc::new(RefCell::new(None));
    let closing = open.clone();
    let written = wiring.step(frames, "WritePack", move |context, frame: Result<Packed>, written, reports| {
        reports.push(
            frame.and_then(|frame| append(context, &kind, &mut open.borrow_mut(), frame)).unwrap_or_else(Report::from),
        );
        written.push(());
    });
    let context = wiring.context.clone();
    let close = move |_: &u64, _| {
        let name = closing.take().map(SegmentWriter::close);
        name.map(|name| context.close(&name).map_or_else(Report::from, |()| Report::Packed { name })).into_iter()
    };
    wiring.reports.push(written.per_epoch("ClosePack", close));
}

fn append(context: &Context, kind: &str, open: &mut Option<SegmentWriter>, frame: Packed) -> Result<Report> {
    let segment = match open {
        Some(segment) => segment,
        None => {
            let job = context.job();
            // The segments of earlier attempts may be part of this commit too.
            let attempt = if job.attempt == 0 { String::new() } else { format!("-{}", job.attempt) };
            let name = format!("{}-{kind}-{}{attempt}", job.sequence, context.worker);
            open.insert(SegmentWriter::create(&context.staging(), name)?)
        }
    };
    Ok(Report::Stored { owner: frame.owner, extent: segment.append(&frame.bytes)? })
}
