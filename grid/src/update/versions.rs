//! A digest for each step of a target, which changes when a file that it is read from does.

use std::sync::Arc;

use shardmill_base::error::Result;
use shardmill_kernels::packing::bounds;

use crate::boxes::whole;
use crate::digest::digest;
use crate::plan::{Field, Plan, STEP, Target};
use crate::source::Slices;

/// The plan has the sources' steps, and no others.
pub(super) fn of_target(plan: &Plan, target: &Target) -> Result<Vec<u64>> {
    let mut all = vec![0; plan.shape(&target.axes)[STEP]];
    let is_same_array = |a: Option<&Arc<_>>, b: Option<&Arc<_>>| a.zip(b).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
    for features in target.features.chunk_by(|a, b| is_same_array(a.variable(), b.variable())) {
        let view = &plan.views[features[0].view];
        let along = view.axis(&target.axes[STEP]).map(|axis| &axis.parts[0]);
        let versions = match &features[0].field {
            // Its times are the steps' own labels.
            Field::Derived(formula) => {
                let factors = formula.terms.iter().flatten();
                let fixed = factors
                    .filter(|own| along.is_none_or(|(dim, _)| !formula.arguments[own.argument].dims.contains(dim)));
                vec![digest(&fixed.map(|own| &own.values).collect::<Vec<_>>())]
            }
            Field::Stored(variable, _) => {
                let place_of = |dim: &String| variable.dims.iter().position(|own| own == dim);
                let mut held = whole(&variable.shape);
                for (dim, indices) in view.axes.iter().flat_map(|axis| &axis.parts) {
                    if let Some((at, (low, high))) = place_of(dim).zip(bounds(indices)) {
                        held[at] = low as usize..high as usize + 1;
                    }
                }
                let dim = along.and_then(|(dim, _)| place_of(dim));
                let indices: Vec<usize> = match along.filter(|_| dim.is_some()) {
                    Some((_, indices)) => indices.iter().map(|&index| index as usize).collect(),
                    None => vec![0],
                };
                variable.versions(Slices { dim, indices: &indices, held: &held })?
            }
        };
        all.iter_mut().zip(versions.iter().cycle()).for_each(|(all, version)| *all = digest(&(*all, version)));
    }
    Ok(all)
}
