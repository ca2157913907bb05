//! `--statistics-from`: the statistics of another store, for the features of this one.

use std::collections::BTreeMap;

use shardmill_base::error::{Error, Result};

use super::contents::statistic_arrays;
use crate::boxes::{strides, whole};
use crate::digest::digest;
use crate::kind::Kind;
use crate::plan::Plan;
use crate::source::{Coordinate, Source, Values};
use crate::statistics::Reduction;
use crate::store::array::{Array, Item};

pub(super) struct Borrowed {
    /// Each with its values, in the order of its dimensions.
    pub arrays: Vec<(Array, Kind, Vec<f64>)>,
}

impl Borrowed {
    pub fn from(old: &Source, plan: &Plan, reductions: &[Reduction]) -> Result<Self> {
        if reductions.is_empty() {
            return Err(Error::usage("the config asks for no statistics, so `--statistics-from` has none to take")
                .with_remedy("give a split `compute_statistics`"));
        }
        let wanted = reductions.iter().flat_map(|own| statistic_arrays(plan, own));
        Ok(Self { arrays: wanted.map(|(.., array)| take(old, plan, array)).collect::<Result<_>>()? })
    }

    pub fn digest(&self) -> u64 {
        digest(&self.arrays.iter().map(|(array, _, values)| (&array.name, values)).collect::<Vec<_>>())
    }
}

/// It keeps its old type, so that no value changes.
fn take(old: &Source, plan: &Plan, array: Array) -> Result<(Array, Kind, Vec<f64>)> {
    let refused = |problem: String| {
        Error::input(problem)
            .with_remedy("ask only for what that store has, or leave `--statistics-from` out")
            .in_file(&old.place)
    };
    let name = &array.name;
    let variable = old.find(name)?.ok_or_else(|| refused(format!("it has no statistic `{name}`")))?;
    let has_same_dims =
        variable.dims.len() == array.dims.len() && array.dims.iter().all(|dim| variable.dims.contains(dim));
    let kind = variable
        .kind()
        .filter(|_| has_same_dims)
        .ok_or_else(|| refused(format!("its `{name}` was taken over other `dims`")))?;
    let mut places = vec![0];
    for (dim, &size) in array.dims.iter().zip(&array.shape) {
        let at = variable.dims.iter().position(|own| own == dim).unwrap_or(0);
        let theirs = old.find(dim)?.map(|labels| Coordinate::load(&labels)).transpose()?.map(|labels| labels.values);
        let theirs = theirs
            .filter(|own| own.len() == variable.shape[at])
            .unwrap_or_else(|| Values::counting(variable.shape[at]));
        let by_label: BTreeMap<String, usize> = (0..theirs.len()).map(|place| (theirs.spell(place), place)).collect();
        let own = plan.coordinates.get(dim).map_or_else(|| Values::counting(size), |labels| labels.values.clone());
        let find = |label: String| {
            by_label.get(&label).ok_or_else(|| refused(format!("its `{name}` has no `{label}` along `{dim}`")))
        };
        let stride = strides(&variable.shape)[at];
        let offsets = (0..size).map(|place| Ok(find(own.spell(place))? * stride)).collect::<Result<Vec<_>>>()?;
        places = places.iter().flat_map(|outer| offsets.iter().map(move |inner| outer + inner)).collect();
    }
    let values = variable.read::<f64>(&whole(&variable.shape))?;
    Ok((Array { item: Item::Number(kind), ..array }, kind, places.into_iter().map(|place| values[place]).collect()))
}
