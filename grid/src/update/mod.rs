//! One build or append: finds out what the store should hold, and whether it does.

mod base;
mod borrowed;
mod contents;
mod ledger;
mod steps;
mod versions;
mod warnings;
mod write;

use std::time::Instant;

use shardmill_base::error::{Error, Result};
use shardmill_base::wording::counted;

use self::base::Base;
use self::borrowed::Borrowed;
use self::ledger::{Details, Ledger, Outline};
use self::steps::Step;
use self::write::Next;
use crate::config::{Config, provenance};
use crate::kind::Kind;
use crate::options::Options;
use crate::plan::Plan;
use crate::request::{Dtype, Mode, Request, Summary};
use crate::source::{Catalog, Context, open_store, text_of};
use crate::statistics::Reduction;
use crate::store::Place;

pub(crate) struct Update<'a> {
    pub request: &'a Request,
    pub config: &'a Config,
    pub place: &'a dyn Place,
    pub options: &'a Options,
    pub is_watching: bool,
}

impl Update<'_> {
    /// `catalog` is that of the last run, if there was one.
    pub fn run(&self, catalog: &mut Catalog) -> Result<Summary> {
        let started = Instant::now();
        let mode = self.request.mode;
        let location = self.place.location();
        let has_store = self.place.settle()?;
        let mut base = None;
        let mut replaced = None;
        match mode {
            _ if !has_store => {}
            Mode::Keep => return Ok(Summary::default()),
            Mode::Append => base = Some(Base::open(location, self.config, &self.options.stop)?),
            _ => replaced = Ledger::find(location),
        }
        if mode == Mode::ReplaceIfChanged
            && has_store
            && replaced.is_none()
            && let Some(steps) = self.steps_of_the_original()
        {
            return Ok(Summary { steps, ..Summary::default() });
        }
        catalog.begin();
        match &mut base {
            // A file may have changed with no sign of it.
            _ if self.request.redo_from.is_some() => *catalog = Catalog::default(),
            Some(base) => catalog.learn(std::mem::take(&mut base.ledger.details.catalog)),
            None => {}
        }
        let earlier =
            base.as_ref().map(|base| &base.ledger).or(replaced.as_ref().filter(|_| mode == Mode::ReplaceIfChanged));
        let next = self.next(base.as_ref(), earlier.and_then(|own| own.details.dtype), catalog)?;
        let Ledger { outline, details, .. } = &next.ledger;
        let is_alike = |old: &Ledger| {
            old.outline == *outline && details.borrowed.is_none_or(|own| old.details.borrowed == Some(own))
        };
        let is_up_to_date = match &base {
            Some(Base { ledger: old, .. }) => {
                let has_same_files =
                    (&old.details.versions, &old.details.presence) == (&details.versions, &details.presence);
                is_alike(old) && has_same_files && self.request.redo_from.is_none()
            }
            None => mode == Mode::ReplaceIfChanged && replaced.as_ref().is_some_and(is_alike),
        };
        let mut summary = Summary { steps: outline.steps, steps_kept: next.ledger.kept_steps(), ..Summary::default() };
        // An append that finds nothing to do may be waiting for a file.
        if !is_up_to_date || mode == Mode::Append {
            next.plan.warnings.iter().for_each(|warning| self.options.warn(warning));
        }
        if !is_up_to_date {
            replaced.iter().try_for_each(|old| self.check_nothing_is_lost(old, outline))?;
            if next.borrowed.is_none() {
                let from_original = warnings::difference_from_the_original(self.config).filter(|_| base.is_none());
                let gaps = warnings::differences_across_gaps(&next.plan, &next.reductions);
                from_original.into_iter().chain(gaps).for_each(|warning| self.options.warn(warning));
            }
            summary = next.write(self.config, self.place, base.as_ref(), self.options)?;
        }
        Ok(Summary { seconds: started.elapsed().as_secs_f64(), ..summary })
    }

    /// If mllam-data-prep built the store from this config, how many steps it has.
    fn steps_of_the_original(&self) -> Option<usize> {
        let store = open_store(&self.place.location().to_string_lossy(), &self.options.stop).ok()?;
        let asks_for_more = self.request.dtype.is_some() || self.request.statistics_from.is_some();
        let is_same = provenance::mean_the_same(text_of(&store.attributes, "creation_config"), &self.config.text);
        let lead = self.config.splitting.as_ref().map_or("time", |splitting| crate::config::text(&splitting.dim));
        let steps = store.find(lead).ok().flatten().and_then(|labels| labels.shape.first().copied());
        (is_same && !asks_for_more).then_some(steps.unwrap_or(1))
    }

    fn check_nothing_is_lost(&self, old: &Ledger, new: &Outline) -> Result<()> {
        if old.kept_steps() == 0 || self.request.drops_kept_steps || old.outline.labels == new.labels {
            return Ok(());
        }
        let steps = counted(old.kept_steps() as u64, "step");
        Err(Error::output(format!("it holds {steps} that its sources have lost, and a new build would drop them"))
            .with_remedy("pass `--append` to keep them, or `--overwrite always` to drop them")
            .in_file(self.request.output.display()))
    }

    /// `old_dtype` is the type that was asked for earlier, and still holds.
    fn next(&self, base: Option<&Base>, old_dtype: Option<Kind>, catalog: &Catalog) -> Result<Next> {
        let Self { request, config, options, .. } = *self;
        let appends = request.mode == Mode::Append;
        let mut plan =
            Plan::new(config, Context { options, catalog, may_grow: appends, skips_bad_files: self.is_watching })?;
        let asked = request.dtype.map(|dtype| if dtype == Dtype::Float32 { Kind::F32 } else { Kind::F64 });
        let dtype = asked.or(old_dtype);
        plan.targets.iter_mut().for_each(|target| target.kind = dtype.unwrap_or(target.kind));
        let is_v3 =
            request.zarr_format.map_or(base.is_some_and(|base| base.ledger.outline.is_v3), |format| format == 3);
        // Before any value is read, so that a file which changes meanwhile is read again by the next append.
        let of_sources =
            plan.targets.iter().map(|target| versions::of_target(&plan, target)).collect::<Result<Vec<_>>>()?;

        let mut steps: Vec<Step> = (0..plan.steps()).map(Step::new).collect();
        if let Some(base) = base {
            let stored = base.check(config, &plan, is_v3)?;
            steps = steps::merged(&plan, base, &stored, request.redo_from.as_deref())?;
            steps::keep_emptied(&mut steps, &plan, base, &of_sources)?;
            let warning = steps::check_kept(&steps, &stored, (config, &plan), base, request.redo_from.is_some())?;
            plan.warnings.extend(warning);
        }
        if appends {
            steps::drop_unfinished(&mut steps, &plan, options)?;
            let places: Vec<usize> =
                steps.iter().filter_map(|step| step.source.or(step.stored.map(|own| plan.steps() + own))).collect();
            plan.set_steps(&places, |name| base.map_or(Ok(None), |base| base.coordinate(name)))?;
        }
        plan.find_splits(config)?;

        let reductions = Reduction::all(config, &plan);
        let lender = request
            .statistics_from
            .as_ref()
            .map(|path| open_store(&path.to_string_lossy(), &options.stop))
            .transpose()?;
        // The statistics that a store has borrowed stay through its appends.
        let lender =
            lender.as_ref().or(base.filter(|base| base.ledger.details.borrowed.is_some()).map(|base| &base.source));
        let borrowed = lender.map(|lender| Borrowed::from(lender, &plan, &reductions)).transpose()?;
        let version = |own: &[u64], step: &Step| step.source.map_or(0, |place| own[place]);
        let versions = plan.targets.iter().zip(of_sources).map(|(target, own)| {
            if target.has_steps() { steps.iter().map(|step| version(&own, step)).collect() } else { own }
        });
        let details = Details {
            dtype,
            borrowed: borrowed.as_ref().map(Borrowed::digest),
            presence: steps.iter().map(|step| step.presence).collect(),
            versions: versions.collect(),
            statistics: Default::default(),
            catalog: catalog.used(),
        };
        let ledger = Ledger { outline: Outline::new(config, &plan, is_v3), details, is_format_1: false };
        let reductions = if borrowed.is_some() { Vec::new() } else { reductions };
        Ok(Next { plan, steps, reductions, borrowed, ledger })
    }
}
