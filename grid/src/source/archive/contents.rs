//! What one store or NetCDF file of an archive holds, as far as joining it to the others needs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardmill_base::error::Result;

use crate::calendar::Calendar;
use crate::digest::digest;
use crate::kind::Kind;
use crate::source::coordinate::{Coordinate, Values};
use crate::source::dataset::{Source, Wanted, text_of};
use crate::source::variable::Variable;

const LEVEL_UNITS: [&str; 6] = ["m", "km", "Pa", "hPa", "mb", "millibars"];

#[derive(Serialize, Deserialize)]
pub(in crate::source) struct Contents {
    /// The name of its dimension of time, if the input lists one.
    pub time: Option<String>,
    /// Its times, and the other coordinates that have a value for each.
    pub along_time: BTreeMap<String, Values>,
    /// The wanted ones that it has.
    pub variables: BTreeMap<String, Form>,
    /// What all files must agree in: digests of those variables' other dimensions, and of their coordinates.
    pub fixed: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
pub(in crate::source) struct Form {
    pub kind: Kind,
    pub has_time: bool,
    pub units: String,
    pub valid: (f64, f64),
}

pub(super) fn holds_times(variable: &Variable) -> bool {
    text_of(&variable.attributes, "units").contains(" since ")
}

impl Contents {
    pub fn of(source: &Source, wanted: &Wanted) -> Result<Self> {
        let mut own =
            Self { time: None, along_time: BTreeMap::new(), variables: BTreeMap::new(), fixed: BTreeMap::new() };
        let mut is_one_step = false;
        let (named_time, others): (Vec<_>, Vec<_>) = wanted.dims.iter().partition(|dim| *dim == "time");
        for dim in named_time.into_iter().chain(others) {
            let labels = source.find(dim)?.filter(|labels| labels.dims.is_empty() || labels.dims == [dim.as_str()]);
            let Some(labels) = labels else { continue };
            let values = Coordinate::load(&labels)?.values;
            if own.time.is_none() && holds_times(&labels) {
                own.time = Some(dim.clone());
                own.along_time.insert(dim.clone(), values);
                is_one_step = labels.dims.is_empty();
            } else {
                own.fixed.insert(dim.clone(), digest_of_labels(&values));
            }
        }
        let variables: Vec<_> = wanted.variables.iter().map(|name| source.find(name)).collect::<Result<_>>()?;
        for variable in variables.iter().flatten() {
            let kind = variable.kind().ok_or_else(|| variable.bad("it holds text, and a feature needs numbers"))?;
            let is_time = |dim: &String| own.time.as_ref() == Some(dim);
            let has_time = is_one_step || variable.dims.iter().any(is_time);
            let sizes = variable.dims.iter().zip(&variable.shape);
            let (times, fixed): (Vec<_>, Vec<_>) = sizes.partition(|(dim, _)| is_time(dim));
            if times.iter().any(|(dim, size)| own.along_time[*dim].len() != **size) {
                return Err(variable
                    .bad("it has another number of steps than its times")
                    .with_remedy("write it again"));
            }
            if own.time.is_none() && fixed.iter().any(|(dim, _)| *dim == "time" && wanted.dims.contains(dim)) {
                return Err(variable
                    .bad("its dimension `time` has no times, so the files cannot be joined along it")
                    .with_remedy("give `time` units such as `hours since 2020-01-01`"));
            }
            own.fixed.insert(variable.name.clone(), digest(&(fixed, has_time)));
            let units = text_of(&variable.attributes, "units").to_owned();
            own.variables.insert(variable.name.clone(), Form { kind, has_time, units, valid: variable.valid });
        }
        for name in source.auxiliary_names(variables.iter().flatten().map(|variable| &**variable)) {
            // The config does not ask for it, so one that cannot be read is left out.
            if let Ok(Some(found)) = source.find(&name) {
                _ = own.add_auxiliary(&found);
            }
        }
        Ok(own)
    }

    fn add_auxiliary(&mut self, found: &Variable) -> Result<()> {
        let values = || Coordinate::load(found).map(|own| own.values);
        let has_time = self.time.as_ref().is_some_and(|time| found.dims.contains(time));
        let units = text_of(&found.attributes, "units");
        let is_level = LEVEL_UNITS.contains(&units) || found.attributes.contains_key("positive");
        match found.shape[..] {
            [length] if has_time && self.times().is_some_and(|(times, _)| times.len() == length) => {
                self.along_time.insert(found.name.clone(), values()?);
            }
            _ if has_time || holds_times(found) => {}
            // Each variable may be on a level of its own, but on the same in all its files.
            [] if is_level => {
                let level = digest_of_labels(&values()?);
                self.fixed.extend(self.variables.keys().map(|name| (format!("{} ({name})", found.name), level)));
            }
            [] => {}
            _ => _ = self.fixed.insert(found.name.clone(), digest_of_labels(&values()?)),
        }
        Ok(())
    }

    pub fn times(&self) -> Option<(&[i64], Calendar)> {
        match self.along_time.get(self.time.as_ref()?)? {
            Values::Time(times, calendar) => Some((times, *calendar)),
            _ => None,
        }
    }
}

/// Some years of an archive may have the same labels in a wider type.
fn digest_of_labels(values: &Values) -> u64 {
    match values.reals() {
        Some(reals) => digest(&reals.into_iter().map(|real| real as f32 + 0.0).collect::<Vec<_>>()),
        None => digest(values),
    }
}
