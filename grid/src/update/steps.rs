//! Which steps a store has after an append: those of the sources, and the stored ones that the sources have lost.

use std::cmp::Ordering;

use shardmill_base::config::Number;
use shardmill_base::error::{Error, Result};
use shardmill_base::wording::counted;

use super::base::Base;
use super::ledger::Presence;
use crate::boxes::whole;
use crate::build::Gatherer;
use crate::config::{Config, provenance, text};
use crate::options::Options;
use crate::plan::{FEATURE, Plan, STEP, labels};
use crate::source::{Values, text_of};

#[derive(Clone, Copy)]
pub(super) struct Step {
    /// Its index among the sources' steps, and in the old store.
    pub source: Option<usize>,
    pub stored: Option<usize>,
    pub presence: Presence,
    /// It is read from the sources, whether or not their files seem to have changed.
    pub is_redone: bool,
}

impl Step {
    pub fn new(source: usize) -> Self {
        Self { source: Some(source), stored: None, presence: Presence::InSources, is_redone: false }
    }
}

/// `--redo-from`, as a label of the same kind as these.
fn parse_label(like: &Values, written: &str) -> Result<Values> {
    let label = match (like, Number::parse(written)) {
        (Values::Time(_, calendar), _) => calendar.parse(written).map(|time| Values::Time(vec![time.start], *calendar)),
        (Values::Whole(_, kind), Some(Number::Whole(whole))) => Some(Values::Whole(vec![whole as i64], *kind)),
        (Values::Real(_, kind), Some(number)) => Some(Values::Real(vec![number.real()], *kind)),
        (Values::Text(_), _) => Some(Values::Text(vec![written.to_owned()])),
        _ => None,
    };
    label.ok_or_else(|| {
        Error::usage(format!("`--redo-from` is `{written}`"))
            .with_remedy(format!("give a step such as `{}`", like.spell(0)))
    })
}

/// The plan's steps and the `stored` ones, in order. From `redo_from` on, only an expired step is kept without the sources.
pub(super) fn merged(plan: &Plan, base: &Base, stored: &Values, redo_from: Option<&str>) -> Result<Vec<Step>> {
    let own = plan.step_labels();
    let name = plan.lead.as_deref().unwrap_or_default();
    let [is_rising, was_rising] =
        [&own, stored].map(|values| labels::direction(values, name).map(|own| (values.len() > 1).then_some(own)));
    let (is_rising, was_rising) = (is_rising?, was_rising?);
    if is_rising.zip(was_rising).is_some_and(|(now, then)| now != then) {
        return Err(base.refusal("the sources' steps run the other way"));
    }
    let order = |one: (&Values, usize), other: (&Values, usize)| {
        if is_rising.or(was_rising).unwrap_or(true) { labels::compare(one, other) } else { labels::compare(other, one) }
    };
    let redo_from = redo_from.map(|written| parse_label(&own, written)).transpose()?;
    let is_redone = |label: (&Values, usize)| redo_from.as_ref().is_some_and(|first| order(label, (first, 0)).is_ge());
    let mut steps = Vec::new();
    let (mut next, mut old) = (0, 0);
    while next < own.len() || old < stored.len() {
        let order = match () {
            () if old == stored.len() => Ordering::Less,
            () if next == own.len() => Ordering::Greater,
            () => order((&own, next), (stored, old)),
        };
        if order.is_le() {
            steps.push(Step {
                stored: order.is_eq().then_some(old),
                is_redone: is_redone((&own, next)),
                ..Step::new(next)
            });
        } else {
            let has_expired = next == 0 || base.ledger.details.presence.get(old) == Some(&Presence::Expired);
            let presence = if has_expired { Presence::Expired } else { Presence::Missing };
            let step = Step { source: None, stored: Some(old), presence, is_redone: false };
            steps.extend((has_expired || !is_redone((stored, old))).then_some(step));
        }
        next += usize::from(order.is_le());
        old += usize::from(order.is_ge());
    }
    Ok(steps)
}

/// An error unless the config still describes the steps that only the store has. Returns a warning about those that are missing.
pub(super) fn check_kept(
    steps: &[Step],
    stored: &Values,
    (config, plan): (&Config, &Plan),
    base: &Base,
    is_forced: bool,
) -> Result<Option<String>> {
    let only_stored = || steps.iter().filter(|step| step.source.is_none());
    let kept = stored.take(only_stored().filter_map(|step| step.stored));
    let Some(lead) = plan.lead.as_ref().filter(|_| kept.len() > 0) else { return Ok(None) };
    let of_inputs = config.inputs.iter().zip(&plan.views).flat_map(|(input, view)| {
        let dim = view.axis(lead).map(|axis| axis.parts[0].0.as_str());
        input.ranges.iter().filter(move |bounds| Some(text(&bounds.name)) == dim)
    });
    for bounds in config.ranges.iter().filter(|bounds| text(&bounds.name) == lead).chain(of_inputs) {
        if labels::admitted(&kept, bounds)?.len() < kept.len() {
            return Err(base.refusal(format!("it has steps that the range of `{}` now leaves out", text(&bounds.name))));
        }
    }
    let moved = provenance::moved_input(text_of(&base.attributes, "creation_config"), &config.text);
    if let Some(input) = moved.filter(|_| !is_forced) {
        let problem = format!(
            "input `{input}` has another `path`, which lacks {} of the store",
            counted(kept.len() as u64, "step")
        );
        return Err(Error::output(format!("cannot append, since {problem}"))
            .with_remedy("keep the steps before some time with `--redo-from TIME`, or build afresh without `--append`")
            .in_file(&base.source.place));
    }
    let missing: Vec<usize> =
        only_stored().filter(|step| step.presence == Presence::Missing).filter_map(|step| step.stored).collect();
    Ok(missing.first().map(|&first| {
        format!(
            "the sources have lost {}, the first at {}, which the store keeps; `--redo-from` that time takes them out",
            counted(missing.len() as u64, "step"),
            stored.spell(first)
        )
    }))
}

/// The files of one step do not all expire at once. So the oldest steps count as expired as soon as they have changed and
/// lack a feature that the store has. `versions` are those of the sources' steps, by target.
pub(super) fn keep_emptied(steps: &mut [Step], plan: &Plan, base: &Base, versions: &[Vec<u64>]) -> Result<()> {
    let mut gatherer = Gatherer::default();
    for step in steps.iter_mut().filter(|step| step.source.is_some()) {
        let Some((place, stored)) = step.source.zip(step.stored) else { break };
        let mut has_lost = false;
        for (index, target) in plan.targets.iter().enumerate().filter(|(_, target)| target.has_steps()) {
            let old_version = base.ledger.details.versions.get(index).and_then(|own| own.get(stored));
            if old_version == Some(&versions[index][place]) {
                continue;
            }
            let old = base.source.require(&target.name)?;
            let mut ranges = whole(&plan.shape(&target.axes));
            let mut values = vec![0f32; ranges[FEATURE + 1..].iter().map(|range| range.len()).product()];
            for feature in 0..target.features.len() {
                (ranges[STEP], ranges[FEATURE]) = (place..place + 1, feature..feature + 1);
                gatherer.fill(plan, target, &ranges, &mut values)?;
                if values.iter().all(|value| value.is_nan()) {
                    ranges[STEP] = stored..stored + 1;
                    let axis_of = |dim: &String| target.axes.iter().position(|axis| axis == dim);
                    let held: Vec<_> = old.dims.iter().filter_map(axis_of).map(|axis| ranges[axis].clone()).collect();
                    has_lost |= old.read::<f32>(&held)?.iter().any(|value| !value.is_nan());
                }
            }
        }
        if !has_lost {
            break;
        }
        *step = Step { source: None, stored: Some(stored), presence: Presence::Expired, is_redone: false };
    }
    Ok(())
}

/// A writer may make room for a step before it fills it, and a trainer must not take that for data. So the last new steps
/// wait while a feature is empty there, unless it has been so since the last step that the store has.
pub(super) fn drop_unfinished(steps: &mut Vec<Step>, plan: &Plan, options: &Options) -> Result<()> {
    let known = steps.iter().rposition(|step| step.stored.is_some()).unwrap_or(0) + 1;
    let mut gatherer = Gatherer::default();
    loop {
        let before = steps.len();
        for target in plan.targets.iter().filter(|target| target.has_steps()) {
            let mut ranges = whole(&plan.shape(&target.axes));
            let mut values = vec![0f32; ranges[FEATURE + 1..].iter().map(|range| range.len()).product()];
            for (index, feature) in target.features.iter().enumerate() {
                let Some(variable) = feature.variable() else { continue };
                let unwritten = variable.unwritten.map(|own| own.value as f32);
                let mut is_empty = |step: &Step| -> Result<bool> {
                    let Some(place) = step.source else { return Ok(false) };
                    ranges[STEP] = place..place + 1;
                    ranges[FEATURE] = index..index + 1;
                    options.stop.check()?;
                    gatherer.fill(plan, target, &ranges, &mut values)?;
                    Ok(values.iter().all(|value| value.is_nan() || Some(*value) == unwritten))
                };
                let mut filled = steps.len();
                while steps.len() > known && filled >= known && is_empty(&steps[filled - 1])? {
                    filled -= 1;
                }
                if (known..steps.len()).contains(&filled) {
                    let waiting = counted((steps.len() - filled) as u64, "step");
                    let name = &feature.name;
                    options.warn(format!(
                        "left out the last {waiting}, where `{name}` is all NaN or unwritten so far; a build without `--append` takes every step"
                    ));
                    steps.truncate(filled);
                }
            }
        }
        if steps.len() == before {
            return Ok(());
        }
    }
}
