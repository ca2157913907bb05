//! A worker's side of the store of runs: it reads the job's runs, writes new ones, and merges old ones.

use std::collections::btree_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use shardmill_kernels::Keys;
use shardmill_operators::Epochs;
use shardmill_operators::runs::{Failure, Home, Piece, ReadRange, Run, RunFiles, RunStore, Table, probe, share};
use timely::dataflow::operators::Concatenate;
use timely::dataflow::operators::vec::Map;

use super::context::{Context, Written};
use super::{Flow, Wiring};
use crate::exec::job::messages::{Report, RunKind};
use crate::steps::{Joins, TableRow};
use crate::store::{SegmentWriter, damaged_piece, from_failure, open_piece};

/// The store as one stage's operator sees it.
pub(super) struct StageRuns {
    context: Rc<Context>,
    /// The index that the plan has for each of the operator's tables.
    members: Arc<[usize]>,
}

impl StageRuns {
    pub fn new(context: &Rc<Context>, members: &Arc<[usize]>) -> Rc<Self> {
        Rc::new(Self { context: context.clone(), members: members.clone() })
    }

    fn in_plan(&self, table: Table) -> Table {
        let index = |local: u32| self.members[local as usize] as u32;
        match table {
            Table::Vocabulary(local) => Table::Vocabulary(index(local)),
            Table::Groups(local) => Table::Groups(index(local)),
            Table::Numbers(local) => Table::Numbers(index(local)),
            Table::Tails(local) => Table::Tails(index(local)),
        }
    }
}

fn segment_name(context: &Context, kind: &str) -> String {
    format!("{}-{kind}-{}", context.job().sequence, context.worker)
}

/// A segment is created when it gets its first piece.
fn append_to(context: &Context, name: String, content: &[u8]) -> Result<Home, Failure> {
    let Written { open, segments, .. } = &mut *context.written.borrow_mut();
    let segment = match open.entry(name) {
        Entry::Occupied(segment) => segment.into_mut(),
        Entry::Vacant(place) => {
            segments.push(place.key().clone());
            let segment = SegmentWriter::create(&context.staging(), place.key().clone())?;
            place.insert(segment)
        }
    };
    let extent = segment.append(content)?;
    Ok(Home::File(extent.segment, extent.offset))
}

/// The job's runs, for a writer whose own go to one segment.
pub(super) struct Segment {
    context: Rc<Context>,
    name: String,
    /// No other writer has it, so it is closed when this is dropped.
    is_own: bool,
}

impl Segment {
    /// Tails can be made again of the inputs and ids cannot, so they share no file.
    pub fn of_table(context: &Rc<Context>, table: Table) -> Rc<Self> {
        let name = segment_name(context, if let Table::Tails(_) = table { "tails" } else { "ids" });
        Rc::new(Self { context: context.clone(), name, is_own: false })
    }

    pub fn numbered(context: &Rc<Context>, kind: &str) -> Rc<Self> {
        let mut written = context.written.borrow_mut();
        written.numbered += 1;
        let name = format!("{}-{}", segment_name(context, kind), written.numbered);
        Rc::new(Self { context: context.clone(), name, is_own: true })
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        if self.is_own {
            self.context.written.borrow_mut().open.remove(&self.name);
        }
    }
}

impl RunFiles for Segment {
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure> {
        append_to(&self.context, self.name.clone(), &content)
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        self.context.open(piece)
    }

    fn damaged(&self, piece: &Piece) -> Failure {
        self.context.damaged(piece)
    }
}

impl RunFiles for Context {
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure> {
        append_to(self, segment_name(self, "ids"), &content)
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        let job = self.job();
        let staged = job.stages(&piece.file).then(|| self.staging());
        Ok(open_piece(&job.root, staged.as_ref(), piece, &self.setup.downloads)?)
    }

    fn damaged(&self, piece: &Piece) -> Failure {
        damaged_piece(&self.job().root, piece).into()
    }
}

impl Joins for Context {
    fn rows_of(&self, join: usize, keys: &Keys) -> crate::Result<Vec<TableRow>> {
        probe(self, &self.job().joins[join..=join], keys).map_err(from_failure)
    }
}

impl RunFiles for StageRuns {
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure> {
        self.context.append(content)
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        self.context.open(piece)
    }

    fn damaged(&self, piece: &Piece) -> Failure {
        self.context.damaged(piece)
    }
}

impl RunStore for StageRuns {
    fn free_ids(&self, vocabulary: u32) -> Arc<Vec<u32>> {
        self.context.job().free_ids.get(&self.members[vocabulary as usize]).cloned().unwrap_or_default()
    }

    fn earlier_ids(&self, vocabulary: u32) -> Vec<Run> {
        self.context.job().earlier_ids.get(&self.members[vocabulary as usize]).cloned().unwrap_or_default()
    }

    fn runs(&self, table: Table) -> Vec<Run> {
        let table = self.in_plan(table);
        let job = self.context.job();
        let written = self.context.written.borrow();
        job.runs.get(&table).into_iter().chain(written.added.get(&table)).flatten().cloned().collect()
    }

    fn add(&self, table: Table, run: Run) {
        self.context.written.borrow_mut().added.entry(self.in_plan(table)).or_default().push(run);
    }
}

/// Merges this worker's share of the runs that the job names.
pub(super) fn merge(wiring: &mut Wiring<'_>) {
    let context = wiring.context.clone();
    let places = share(context.worker, wiring.jobs.scope().peers());
    let reports = wiring.jobs.clone().per_epoch("MergeRuns", move |_, _| {
        let context = context.clone();
        let places = places.clone();
        context.job().merged.clone().into_iter().flat_map(move |(table, first)| {
            let steps =
                table.merged(Segment::of_table(&context, table), &context.job().runs[&table][first..], places.clone());
            steps.map(move |step| match step {
                Ok(pieces) => Report::pieces(table, RunKind::Merged, pieces),
                Err(failure) => Some(from_failure(failure).into()),
            })
        })
    });
    wiring.pieces.push(reports.flat_map(|report| report));
}

/// Reports the new pieces, and closes their segments when the last has been written.
pub(super) fn close<'scope>(wiring: &mut Wiring<'scope>) {
    let pieces: Flow<'scope, Report> = wiring.jobs.scope().concatenate(std::mem::take(&mut wiring.pieces));
    let context = wiring.context.clone();
    let written = pieces.clone().map(drop);
    wiring.reports.push(pieces);
    wiring.reports.push(written.per_epoch("CloseRuns", move |_, _| {
        let mut written = context.written.borrow_mut();
        written.open.clear();
        let close = |name: String| context.close(&name).map_or_else(Report::from, |()| Report::Packed { name });
        written.segments.drain(..).map(close).collect::<Vec<_>>().into_iter()
    }));
}
