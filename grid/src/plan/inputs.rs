//! The inputs, cut to their ranges and made to agree on what they share.

use std::collections::{BTreeMap, BTreeSet};

use shardmill_base::config::Node;
use shardmill_base::error::{Error, Result};

use super::features::{self, Feature};
use super::view::View;
use super::{Coordinates, crop, labels};
use crate::calendar::Calendar;
use crate::config::{Config, text};
use crate::source::{Context, Coordinate, Values};

pub(super) struct Inputs {
    pub views: Vec<View>,
    pub features: Vec<Feature>,
    pub coordinates: Coordinates,
    pub lead: Option<String>,
    pub warnings: Vec<String>,
}

pub(super) fn unknown_dim<'a>(dim: &Node, known: impl Iterator<Item = &'a String>) -> Error {
    dim.error(format!("the output has no such dimension as `{}` here", text(dim),))
        .suggesting(text(dim), known.map(String::as_str).collect::<BTreeSet<_>>())
}

/// Those of one of a view's axes. One that has none counts from 0.
fn labels_in(view: &View, name: &str) -> Option<Coordinate> {
    let axis = view.axis(name)?;
    Some(view.labels(axis).unwrap_or_else(|| Coordinate::along(name, Values::counting(axis.len()))))
}

fn is_projection(coordinate: &Coordinate) -> bool {
    coordinate.attributes.contains_key("grid_mapping_name")
}

impl Inputs {
    pub fn open(config: &Config, context: Context, depth: usize) -> Result<Self> {
        let opened = config.inputs.iter().enumerate().map(|(index, input)| features::of_input(input, index, context));
        let (views, features): (Vec<_>, Vec<_>) = opened.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let mut own = Self {
            views,
            features: features.into_iter().flatten().collect(),
            coordinates: Coordinates::new(),
            lead: None,
            warnings: Vec::new(),
        };
        for dim in config
            .ranges
            .iter()
            .map(|bounds| &bounds.name)
            .chain(config.splitting.as_ref().map(|splitting| &splitting.dim))
        {
            own.axis_names().find(|name| *name == text(dim)).ok_or_else(|| unknown_dim(dim, own.axis_names()))?;
        }
        for (view, bounds) in own
            .views
            .iter()
            .enumerate()
            .flat_map(|(view, _)| config.ranges.iter().map(move |bounds| (view, bounds)))
            .collect::<Vec<_>>()
        {
            let view = &mut own.views[view];
            let name = text(&bounds.name);
            let Some(own) = labels_in(view, name) else { continue };
            let places = labels::range(&own, bounds, context.may_grow);
            view.keep(name, places.map_err(|error| error.within(format!("input `{}`", view.name)))?.into_iter());
        }
        let is_time = |name: &&String| {
            own.views.iter().any(|view| {
                view.axis(name).and_then(|axis| view.labels(axis)).is_some_and(
                    |labels| matches!(labels.values, Values::Time(_, calendar) if calendar != Calendar::Elapsed),
                )
            })
        };
        let of_time =
            || own.axis_names().find(|name| *name == "time").or_else(|| own.axis_names().find(is_time)).cloned();
        own.lead = config.splitting.as_ref().map(|splitting| text(&splitting.dim).to_owned()).or_else(of_time);
        if let Some(lead) = own.lead.clone().filter(|_| context.may_grow) {
            own.keep_common_steps(&lead)?;
        }
        own.align()?;
        if let Some(cropping) = &config.cropping {
            let of_interior =
                |config: &Config| Ok(Self::open(config, Context { may_grow: true, ..context }, depth + 1)?.coordinates);
            let (dim, places) = crop::kept(cropping, &own.coordinates, depth, of_interior)?;
            own.keep(&dim, places.into_iter())?;
        }
        Ok(own)
    }

    /// Sources that grow do not all gain a step, or lose one, at the same moment.
    fn keep_common_steps(&mut self, lead: &str) -> Result<()> {
        let spelt = |view: &View| {
            let values = view.labels(view.axis(lead)?)?.values;
            Some((0..values.len()).map(|place| values.spell(place)).collect::<Vec<_>>())
        };
        let all: Vec<_> = self.views.iter().map(spelt).collect();
        let sets: Vec<BTreeSet<&String>> = all.iter().flatten().map(|own| own.iter().collect()).collect();
        for (view, own) in self.views.iter_mut().zip(&all).filter(|_| sets.len() > 1) {
            let Some(own) = own else { continue };
            let places = (0..own.len()).filter(|&place| sets.iter().all(|set| set.contains(&own[place])));
            if places.clone().next().is_none() {
                let problem = format!("input `{}` has no step of `{lead}` that all others have too", view.name);
                return Err(Error::input(problem).with_remedy("mend a source, or wait for its files"));
            }
            view.keep(lead, places);
        }
        // An input with no labels goes by position.
        let least = self.views.iter().filter_map(|view| view.axis(lead)).map(|axis| axis.len()).min().unwrap_or(0);
        self.views.iter_mut().for_each(|view| view.keep(lead, 0..least));
        Ok(())
    }

    fn axis_names(&self) -> impl Iterator<Item = &String> {
        self.views.iter().flat_map(|view| &view.axes).map(|axis| &axis.name)
    }

    fn keep(&mut self, dim: &str, places: impl Iterator<Item = usize> + Clone) -> Result<()> {
        self.views.iter_mut().for_each(|view| view.keep(dim, places.clone()));
        self.align()
    }

    fn align(&mut self) -> Result<()> {
        let mut all = BTreeMap::<String, (&str, Coordinate)>::new();
        let mut sizes = BTreeMap::new();
        let mut dropped = BTreeSet::new();
        for view in &self.views {
            let differs = |name: &str, first: &str, how: String| {
                Error::input(format!("inputs `{first}` and `{}` differ in coordinate `{name}`: {how}", view.name))
                    .with_remedy("give `coord_ranges` that make them agree, or mend a source")
            };
            for axis in &view.axes {
                let (first, size) = *sizes.entry(&axis.name).or_insert((&view.name, axis.len()));
                if size != axis.len() {
                    return Err(differs(&axis.name, first, format!("{size} places against {}", axis.len())));
                }
            }
            // A field that was cut from one step may still have that step's time.
            let is_shadowed = |name: &String| view.axis(name).is_none() && self.axis_names().any(|axis| axis == name);
            for (name, own) in view.output_coordinates().into_iter().filter(|(name, _)| !is_shadowed(name)) {
                let Some((first, known)) = all.get(&name) else {
                    all.insert(name, (&view.name, own));
                    continue;
                };
                match (known.dims == own.dims).then(|| known.values.first_difference(&own.values)) {
                    Some(None) if is_projection(known) && known.attributes != own.attributes => {
                        _ = dropped.insert(name)
                    }
                    Some(None) => {}
                    // Such as the version of the experiment that each step is from.
                    _ if self.lead.as_ref().is_some_and(|lead| name != *lead && own.dims.contains(lead)) => {
                        _ = dropped.insert(name)
                    }
                    // Such as the heights of 2 m temperature and of 10 m wind.
                    _ if known.dims.is_empty() || own.dims.is_empty() => _ = dropped.insert(name),
                    Some(Some(place)) => {
                        return Err(differs(
                            &name,
                            first,
                            format!("{} against {}", known.values.spell(place), own.values.spell(place)),
                        ));
                    }
                    None => return Err(differs(&name, first, "it has other dimensions".to_owned())),
                }
            }
        }

        self.warnings = dropped
            .iter()
            .map(|name| format!("left out the coordinate `{name}`, in which the inputs differ"))
            .collect();
        self.warnings.extend(self.views.iter().flat_map(|view| view.warnings.clone()));
        self.coordinates = all
            .into_iter()
            .filter(|(name, _)| !dropped.contains(name))
            .map(|(name, (_, coordinate))| (name, coordinate))
            .collect();
        Ok(())
    }
}
