//! One worker's pass over a run of tiles: read, write, summarise.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result, catch_panic};

use super::Work;
use super::findings::Finding;
use super::gather::Gatherer;
use crate::boxes::lengths;
use crate::kind::{Element, Kind};
use crate::plan::{FEATURE, STEP};
use crate::statistics::Cells;

/// Whole blocks of one column.
#[derive(Clone, Debug)]
pub(super) struct Task {
    pub target: usize,
    pub column: usize,
    pub steps: Range<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Report {
    /// So many values have been done.
    Done(u64),
    /// So many chunks are new or have changed, by these steps of the sources.
    Written(u64, Vec<usize>),
    /// With its feature.
    Found(Finding, String),
    /// A task's blocks, each with its reduction and its first step.
    Blocks(usize, Vec<(usize, usize, Cells)>),
    Failed(Error),
}

pub(super) type Reports = Box<dyn Iterator<Item = Report>>;

pub(super) fn start(work: &Arc<Work>, gatherer: &Rc<RefCell<Gatherer>>, index: usize) -> Reports {
    match work.plan.targets[work.tasks[index].target].kind {
        Kind::F32 => Run::<f32>::start(work, gatherer, index),
        Kind::F64 => Run::<f64>::start(work, gatherer, index),
        _ => Run::<i64>::start(work, gatherer, index),
    }
}

struct Run<T> {
    work: Arc<Work>,
    gatherer: Rc<RefCell<Gatherer>>,
    index: usize,
    /// With the steps that are left.
    task: Task,
    tile: Vec<T>,
    /// The step before the tile, if a difference needs it.
    before: Vec<T>,
    blocks: Vec<(usize, usize, Cells)>,
}

impl<T: Element> Run<T> {
    fn start(work: &Arc<Work>, gatherer: &Rc<RefCell<Gatherer>>, index: usize) -> Reports {
        let work = work.clone();
        let gatherer = gatherer.clone();
        let task = work.tasks[index].clone();
        let mut run = Self { work, gatherer, index, task, tile: Vec::new(), before: Vec::new(), blocks: Vec::new() };
        let tiles = std::iter::from_fn(move || {
            (!run.task.steps.is_empty() && !run.work.has_ended()).then(|| {
                let outcome = catch_panic(|| run.next_tile()).unwrap_or_else(|cause| Err(Error::internal(cause)));
                outcome.inspect_err(|_| run.task.steps = 0..0).unwrap_or_else(|error| vec![Report::Failed(error)])
            })
        });
        Box::new(tiles.flatten())
    }

    fn next_tile(&mut self) -> Result<Vec<Report>> {
        let work = self.work.clone();
        let index = self.task.target;
        let column = self.task.column;
        let target = &work.plan.targets[index];
        let tiling = &work.tilings[index];
        let steps = tiling.first_tile(&self.task.steps);
        let mut ranges = tiling.columns[column].clone();
        let reductions = || work.reductions.iter().enumerate().filter(|(_, own)| own.target == index);
        let has_difference_at = |step: usize| reductions().any(|(_, own)| own.is_diff && own.steps.contains(&step));
        let schedule = &work.schedules[index];
        let gatherer = self.gatherer.clone();
        let fill = |ranges: &[Range<usize>], tile: &mut Vec<T>| {
            schedule.fill((&work.plan, target), &work.store, &mut gatherer.borrow_mut(), ranges, tile)
        };
        if self.before.is_empty() && has_difference_at(steps.start) {
            ranges[STEP] = steps.start - 1..steps.start;
            fill(&ranges, &mut self.before)?;
        }
        ranges[STEP] = steps.clone();
        // A run's first tile may be short, and growing it would hold it twice.
        let largest = tiling.span.min(self.task.steps.len()) * lengths(&ranges)[FEATURE..].iter().product::<usize>();
        self.tile.reserve_exact(largest.saturating_sub(self.tile.len()));
        fill(&ranges, &mut self.tile)?;

        let shape = lengths(&ranges);
        let plane = self.tile.len() / steps.len();
        let befores = std::iter::once(&self.before[..]).chain(self.tile.chunks(plane));
        for ((step, values), before) in steps.clone().zip(self.tile.chunks(plane)).zip(befores) {
            let first = step - step % tiling.block;
            for (number, reduction) in reductions().filter(|(_, own)| own.steps.contains(&step)) {
                let known = self.blocks.iter().rposition(|block| (block.0, block.1) == (number, first));
                self.blocks.extend(known.is_none().then(|| (number, first, Cells::default())));
                let place = known.unwrap_or(self.blocks.len() - 1);
                reduction.add(&mut self.blocks[place].2, step - first, &shape, values, before);
            }
        }
        self.before.clear();
        self.before.extend_from_slice(if has_difference_at(steps.end) {
            &self.tile[self.tile.len() - plane..]
        } else {
            &[]
        });

        let mut reports = self.write(&ranges)?;
        reports.push(Report::Done(self.tile.len() as u64));
        // What was stored earlier has had its warnings.
        for (_, values) in
            steps.clone().zip(self.tile.chunks(plane)).filter(|(step, _)| schedule.stored[*step].is_none())
        {
            for (values, feature) in
                values.chunks(plane / shape[FEATURE]).zip(&target.features[ranges[FEATURE].clone()])
            {
                let findings = Finding::all_in(values, feature).into_iter();
                reports.extend(findings.map(|finding| Report::Found(finding, feature.name.clone())));
            }
        }
        self.task.steps.start = steps.end;
        reports
            .extend(self.task.steps.is_empty().then(|| Report::Blocks(self.index, std::mem::take(&mut self.blocks))));
        Ok(reports)
    }

    fn write(&self, ranges: &[Range<usize>]) -> Result<Vec<Report>> {
        let work = &self.work;
        let index = self.task.target;
        let (target, schedule) = (&work.plan.targets[index], &work.schedules[index]);
        let plane = self.tile.len() / ranges[STEP].len();
        let chunk = work.plan.chunks(&target.axes)[STEP];
        let mut own = ranges.to_vec();
        let mut reports = Vec::new();
        for (first, values) in ranges[STEP].clone().step_by(chunk).zip(self.tile.chunks(chunk * plane)) {
            if !schedule.is_written[first / chunk] {
                continue;
            }
            own[STEP] = first..first + values.len() / plane;
            let narrowed =
                (target.kind != T::KIND || cfg!(target_endian = "big")).then(|| target.kind.bytes_of(values));
            let bytes = narrowed.as_deref().unwrap_or(bytemuck::cast_slice(values));
            let chunks = work.store.write_box(&work.arrays[index], &target.axes, &own, bytes)?;
            let steps = own[STEP].clone().filter(|&step| target.has_steps() && schedule.stored[step].is_none());
            reports.extend((chunks > 0).then(|| Report::Written(chunks, steps.collect())));
        }
        Ok(reports)
    }
}
