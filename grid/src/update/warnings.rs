//! What the config's statistics will not be.

use std::collections::BTreeSet;

use shardmill_base::wording::quoted_list;

use crate::config::Config;
use crate::plan::{Plan, labels};
use crate::statistics::Reduction;

/// mllam-data-prep applies every op that follows a `diff_` op to data that it has already differenced.
pub(super) fn difference_from_the_original(config: &Config) -> Option<String> {
    let splits = config.splitting.iter().flat_map(|splitting| &splitting.splits);
    let later = splits.flat_map(|split| split.ops.iter().skip_while(|(is_diff, _)| !is_diff).skip(1));
    let names: Vec<String> =
        later.map(|&(is_diff, op)| op.name(is_diff)).collect::<BTreeSet<_>>().into_iter().collect();
    (!names.is_empty()).then(|| format!(
        "this store has the true {}, where mllam-data-prep 0.7 differences the data once too often; a model trained on its store was scaled otherwise",
        quoted_list(&names)
    ))
}

/// A difference over a longer time is larger, and so widens the spread.
pub(super) fn differences_across_gaps(plan: &Plan, reductions: &[Reduction]) -> Option<String> {
    let steps = plan.step_labels();
    let gaps = labels::after_gaps(&steps);
    let gap_in = |own: &Reduction| gaps.iter().copied().find(|gap| own.is_diff && own.steps.contains(gap));
    let first = reductions.iter().filter_map(gap_in).min()?;
    let targets = reductions.iter().filter(|own| gap_in(own).is_some()).map(|own| &plan.targets[own.target]);
    let names: BTreeSet<&String> = targets.flat_map(|target| &target.features).map(|feature| &feature.name).collect();
    Some(format!(
        "the `diff_` statistics of {} include differences across a gap in time, the first from {} to {}",
        quoted_list(&Vec::from_iter(names)),
        steps.spell(first - 1),
        steps.spell(first)
    ))
}
