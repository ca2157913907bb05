//! Writes the store that an update has planned.

use std::ops::Range;

use shardmill_base::error::{Error, ErrorKind, Result};

use super::base::Base;
use super::borrowed::Borrowed;
use super::contents::{provenance, statistic_arrays, write_labels, write_statistics};
use super::ledger::Ledger;
use super::steps::Step;
use crate::boxes::whole;
use crate::build::{Remembered, Schedule, Tiling, Totals, Work, at_steps};
use crate::config::Config;
use crate::op::Op;
use crate::options::Options;
use crate::plan::{Plan, STEP};
use crate::request::Summary;
use crate::source::Attributes;
use crate::statistics::Reduction;
use crate::store::{Array, Place, Store};

/// What a summary takes, with its copies while it is merged and stored.
const CELL_BYTES: usize = 256;

/// What the store is to hold.
pub(super) struct Next {
    pub plan: Plan,
    pub steps: Vec<Step>,
    /// The statistics that are computed, and those that are not.
    pub reductions: Vec<Reduction>,
    pub borrowed: Option<Borrowed>,
    /// It lacks the statistics.
    pub ledger: Ledger,
}

impl Next {
    pub fn write(self, config: &Config, place: &dyn Place, base: Option<&Base>, options: &Options) -> Result<Summary> {
        let room = self.room_beside_statistics(options.memory as usize)? / options.workers;
        let tilings =
            self.plan.targets.iter().map(|target| Tiling::new(&self.plan, target, room)).collect::<Result<Vec<_>>>()?;
        let mut totals = Totals::new(&self.plan, &tilings, &self.reductions);
        let schedules =
            tilings.iter().enumerate().map(|own| self.schedule(own, base, &mut totals)).collect::<Result<_>>()?;
        let Self { plan, steps, reductions, borrowed, mut ledger } = self;
        let store = Store::begin(place, ledger.outline.is_v3, base.is_some())?;
        let work = Work::new(plan, reductions, tilings, store, schedules, options.workers);
        let Work { plan, store, reductions, .. } = &*work;

        let borrowed = borrowed.map(|own| own.arrays).unwrap_or_default();
        let mut arrays = work.arrays.clone();
        arrays.extend(reductions.iter().flat_map(|own| statistic_arrays(plan, own)).map(|(.., array)| array));
        arrays.extend(borrowed.iter().map(|(array, ..)| array.clone()));
        arrays.iter().try_for_each(|array| store.add_folder(array))?;
        arrays.extend(write_labels(store, config, plan)?);
        for (array, kind, values) in &borrowed {
            store.write_box(array, &array.dims, &whole(&array.shape), &kind.bytes_of(values))?;
        }
        keep_chunks(&work)?;
        let built = work.execute(&mut totals, options)?;
        let (remembered, totals) = totals.finish(&work.tilings, reductions);
        ledger.details.statistics = remembered;
        store.put(&Ledger::path(config), ledger.to_bytes()?)?;
        write_statistics(&work, totals)?.into_iter().for_each(|warning| options.warn(warning));

        // Files that were only touched leave nothing but the ledger to change.
        let committed = store.has_changed() || base.is_none_or(|base| base.ledger.outline != ledger.outline);
        let mut attributes = base.map_or_else(Attributes::new, |base| base.attributes.clone());
        if committed {
            attributes.extend(provenance(config));
        }
        options.stop.check()?;
        store.publish(arrays, attributes, |name| was_own(name, plan))?;
        Ok(Summary {
            committed,
            steps: steps.len(),
            steps_added: steps.iter().filter(|step| step.stored.is_none()).count(),
            steps_revised: built.steps.iter().filter(|&&step| steps[step].stored.is_some()).count(),
            steps_kept: ledger.kept_steps(),
            chunks_written: built.chunks,
            seconds: 0.0,
        })
    }

    /// Also gives `totals` the target's statistics that still hold.
    fn schedule(
        &self,
        (index, tiling): (usize, &Tiling),
        base: Option<&Base>,
        totals: &mut Totals,
    ) -> Result<Schedule> {
        let target = &self.plan.targets[index];
        let chunks = &self.ledger.outline.chunks[index];
        let is_redone = self.steps.iter().any(|step| step.is_redone);
        let only = [Step { stored: base.map(|_| 0), is_redone, ..Step::new(0) }];
        let steps = if target.has_steps() { &self.steps[..] } else { &only };
        let old_versions = base.and_then(|base| base.ledger.details.versions.get(index));
        let is_as_stored = |step: &Step, version: &u64| {
            let old = step.stored.and_then(|stored| old_versions?.get(stored));
            step.source.is_none() || (old == Some(version) && !step.is_redone)
        };
        let stored: Vec<Option<usize>> = steps
            .iter()
            .zip(&self.ledger.details.versions[index])
            .map(|(step, version)| step.stored.filter(|_| is_as_stored(step, version)))
            .collect();
        let has_same_chunks = base.is_some_and(|base| base.ledger.outline.chunks[index] == *chunks);
        let has_changed: Vec<bool> =
            stored.iter().enumerate().map(|(step, own)| !has_same_chunks || *own != Some(step)).collect();
        let old_steps = base.filter(|_| target.has_steps()).map_or(1, |base| base.ledger.outline.steps);
        let length = chunks[STEP];
        let is_written = |(number, own): (usize, &[bool])| {
            own.contains(&true) || number * length + own.len() != old_steps.min((number + 1) * length)
        };
        let is_written: Vec<bool> = has_changed.chunks(length).enumerate().map(is_written).collect();

        let none = Remembered::default();
        let remembered = base.map_or(&none, |base| &base.ledger.details.statistics);
        let has_written =
            |steps: Range<usize>| is_written[steps.start / length..steps.end.div_ceil(length)].contains(&true);
        let is_read = totals.resume((index, tiling), &self.reductions, remembered, &has_changed, has_written);
        let old = base.map(|base| base.source.require(&target.name)).transpose()?.map(|variable| {
            let (dims, shape, chunks) = (variable.dims.clone(), variable.shape.clone(), variable.chunks.clone());
            (Array { dims, shape, chunks, ..Array::of_target(&self.plan, target) }, variable)
        });
        Ok(Schedule { stored, old, is_written, is_read })
    }

    /// The memory that the statistics leave.
    fn room_beside_statistics(&self, limit: usize) -> Result<usize> {
        let Self { plan, reductions, .. } = self;
        let bytes = |own: &Reduction| {
            let mut shape = plan.shape(&plan.targets[own.target].axes);
            let cells = own.reduced(&shape).into_iter().fold(CELL_BYTES, usize::saturating_mul);
            shape[STEP] = own.steps.len();
            cells.saturating_add(if own.ops.contains(&Op::Median) {
                shape.into_iter().fold(24, usize::saturating_mul)
            } else {
                0
            })
        };
        let needed = reductions.iter().map(bytes).fold(0, usize::saturating_add);
        limit.checked_sub(needed).ok_or_else(|| {
            let needed = bytesize::ByteSize(needed as u64);
            let limit = bytesize::ByteSize(limit as u64);
            Error::new(
                ErrorKind::Memory,
                format!("the statistics would take {needed}, and the memory limit is {limit}"),
            )
            .with_remedy("`median` holds every value, so leave it out, or list more `dims`")
        })
    }
}

/// Takes over the targets' chunks that are not written.
fn keep_chunks(work: &Work) -> Result<()> {
    for ((array, target), schedule) in work.arrays.iter().zip(&work.plan.targets).zip(&work.schedules) {
        let length = work.plan.chunks(&target.axes)[STEP];
        for number in (0..schedule.is_written.len()).filter(|&number| !schedule.is_written[number]) {
            work.store.keep_box(array, &at_steps(array, target, number * length..(number + 1) * length))?;
        }
    }
    Ok(())
}

/// Whether an array of the old store that the new one lacks is a statistic that the config no longer asks for.
fn was_own(name: &str, plan: &Plan) -> bool {
    plan.targets.iter().any(|target| name.strip_prefix(&target.name).is_some_and(|rest| rest.starts_with("__")))
}
