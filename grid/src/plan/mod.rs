//! A config set against its sources: the targets, their features and their coordinates. No field is read yet.

mod crop;
mod features;
mod hull;
mod inputs;
pub(crate) mod labels;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use shardmill_base::config::Node;
use shardmill_base::error::Result;

pub(crate) use self::features::{Feature, Field};
use self::inputs::{Inputs, unknown_dim};
pub(crate) use self::view::{View, projection_of};
use crate::config::{Config, text};
use crate::kind::Kind;
use crate::source::{Context, Coordinate, Values};

pub(crate) type Coordinates = BTreeMap<String, Coordinate>;

/// The places of the first two of a target's [`axes`](Target::axes).
pub(crate) const STEP: usize = 0;
pub(crate) const FEATURE: usize = 1;

pub(crate) struct Plan {
    pub views: Vec<View>,
    pub targets: Vec<Target>,
    pub coordinates: Coordinates,
    pub sizes: BTreeMap<String, usize>,
    pub chunking: BTreeMap<String, usize>,
    /// The dimension of the splits, or else of time. Its places are *steps*, and the store grows along it.
    pub lead: Option<String>,
    /// The steps of each of the config's splits.
    pub splits: Vec<Range<usize>>,
    pub warnings: Vec<String>,
}

pub(crate) struct Target {
    pub name: String,
    pub kind: Kind,
    pub features: Vec<Feature>,
    /// As stored.
    pub dims: Vec<String>,
    /// As worked on: steps, features, then the rest. If it has no steps, the first has no name and one place.
    pub axes: Vec<String>,
}

impl Plan {
    /// It has the sources' steps, and no splits yet.
    pub fn new(config: &Config, context: Context) -> Result<Self> {
        let Inputs { views, mut features, coordinates, lead, warnings } = Inputs::open(config, context, 0)?;
        let sizes = views.iter().flat_map(|view| &view.axes).map(|axis| (axis.name.clone(), axis.len())).collect();
        let mut plan = Self {
            views,
            targets: Vec::new(),
            coordinates,
            sizes,
            chunking: BTreeMap::new(),
            lead,
            splits: Vec::new(),
            warnings,
        };
        for (name, _) in &config.targets {
            let own: Vec<Feature> =
                features.extract_if(.., |feature| text(&config.inputs[feature.view].target) == text(name)).collect();
            if own.is_empty() {
                plan.warnings
                    .push(format!("no input has `{}` as its `target_output_variable`, so it is left out", text(name)))
            } else {
                plan.add_target(config, name, own)?
            }
        }
        let listed = config.splitting.iter().flat_map(|splitting| &splitting.splits).flat_map(|split| &split.dims);
        if let Some(dim) =
            config.chunking.iter().map(|(dim, _)| dim).chain(listed).find(|dim| !plan.sizes.contains_key(text(dim)))
        {
            return Err(unknown_dim(dim, plan.sizes.keys()));
        }
        plan.chunking =
            config.chunking.iter().filter_map(|(dim, size)| Some((text(dim).to_owned(), (*size)?))).collect();
        plan.lead.iter().try_for_each(|lead| labels::direction(&plan.step_labels(), lead).map(drop))?;
        Ok(plan)
    }

    /// Gives it other steps. A place past its own stands for one of a store's, whose coordinates `stored` finds. Such a step
    /// must not be read from the sources.
    pub fn set_steps(&mut self, places: &[usize], stored: impl Fn(&str) -> Result<Option<Coordinate>>) -> Result<()> {
        let Some(lead) = self.lead.clone() else { return Ok(()) };
        let own = self.steps();
        let has_stored = places.iter().any(|&place| place >= own);
        for (name, coordinate) in std::mem::take(&mut self.coordinates) {
            let coordinate = if !coordinate.dims.contains(&lead) {
                Some(coordinate)
            } else if has_stored {
                stored(&name)?.and_then(|stored| coordinate.along_with(&lead, Some(&stored), places))
            } else {
                coordinate.along_with(&lead, None, places)
            };
            match coordinate {
                Some(coordinate) => _ = self.coordinates.insert(name, coordinate),
                None => self.warnings.push(format!("left out the coordinate `{name}`, which the older steps lack")),
            }
        }
        let in_sources = places.iter().map(|&place| if place < own { place } else { 0 });
        self.views.iter_mut().for_each(|view| view.keep(&lead, in_sources.clone()));
        self.sizes.insert(lead, places.len());
        Ok(())
    }

    fn add_target(&mut self, config: &Config, name: &Node, features: Vec<Feature>) -> Result<()> {
        let first = &self.views[features[0].view];
        let dim = &config.inputs[features[0].view].feature_dim;
        let mut dims: Vec<String> = first.axes.iter().map(|axis| axis.name.clone()).collect();
        dims.insert(first.feature_place, dim.clone());
        let mut names = BTreeSet::new();
        for feature in &features {
            let input = &config.inputs[feature.view];
            if input.feature_dim != *dim {
                return Err(input
                    .name
                    .error(format!("the features of `{}` go along `{dim}` in an earlier input", text(name)))
                    .with_remedy("use that here too"));
            }
            if !names.insert(&feature.name) {
                return Err(input
                    .name_format
                    .error(format!("`{}` would have two features named `{}`", text(name), feature.name))
                    .with_remedy("change `name_format`"));
            }
            for axis in &self.views[feature.view].axes {
                dims.extend((!dims.contains(&axis.name)).then(|| axis.name.clone()));
            }
        }
        if self.sizes.insert(dim.clone(), features.len()).is_some() {
            return Err(name
                .error(format!("another target or input has the dimension `{dim}`"))
                .with_remedy(format!("give the features of `{}` one of their own", text(name))));
        }
        let column = |part: &dyn Fn(&Feature) -> &String| {
            Coordinate::along(dim, Values::Text(features.iter().map(|feature| part(feature).clone()).collect()))
        };
        let sources = Coordinate::along(
            dim,
            Values::Text(features.iter().map(|feature| self.views[feature.view].name.clone()).collect()),
        );
        let described = [
            ("", column(&|own| &own.name)),
            ("_units", column(&|own| &own.units)),
            ("_long_name", column(&|own| &own.long_name)),
            ("_source_dataset", sources),
        ];
        self.coordinates.extend(described.map(|(end, coordinate)| (format!("{dim}{end}"), coordinate)));

        let lead = self.lead.clone().filter(|lead| dims.contains(lead)).unwrap_or_default();
        let axes = [lead.clone(), dim.clone()]
            .into_iter()
            .chain(dims.iter().filter(|own| **own != lead && *own != dim).cloned())
            .collect();
        let kind = features.iter().map(|feature| feature.kind).reduce(Kind::with).unwrap_or(Kind::F32);
        self.targets.push(Target { name: text(name).to_owned(), kind, features, dims, axes });
        Ok(())
    }

    pub fn find_splits(&mut self, config: &Config) -> Result<()> {
        let (Some(lead), steps) = (&self.lead, self.step_labels()) else { return Ok(()) };
        self.warnings.extend(labels::gap(&steps, lead));
        for split in config.splitting.iter().flat_map(|splitting| &splitting.splits) {
            let places = labels::between(&steps, &split.bounds, lead, true)?;
            let name = text(&split.bounds.name);
            let end = if split.ops.is_empty() { "" } else { ", so its statistics are NaN" };
            self.warnings.extend(
                places
                    .is_empty()
                    .then(|| format!("split `{name}` has no step of `{lead}`{end}: {}", labels::extent(&steps))),
            );
            self.splits.push(places);
        }
        Ok(())
    }

    pub fn steps(&self) -> usize {
        self.lead.as_ref().map_or(1, |lead| self.sizes[lead])
    }

    pub fn step_labels(&self) -> Values {
        self.lead
            .as_ref()
            .and_then(|lead| self.coordinates.get(lead))
            .map_or_else(|| Values::counting(self.steps()), |labels| labels.values.clone())
    }

    pub fn shape(&self, dims: &[String]) -> Vec<usize> {
        dims.iter().map(|dim| self.sizes.get(dim).copied().unwrap_or(1)).collect()
    }

    pub fn chunks(&self, dims: &[String]) -> Vec<usize> {
        dims.iter()
            .zip(self.shape(dims))
            .map(|(dim, size)| self.chunking.get(dim).map_or(size, |&chunk| chunk.min(size)))
            .collect()
    }
}

impl Target {
    pub fn has_steps(&self) -> bool {
        !self.axes[STEP].is_empty()
    }
}
