//! One input as the output sees it: its dimensions renamed, stacked and cut.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use shardmill_base::config::{Node, Number, Value};
use shardmill_base::error::{Error, ErrorKind, Result};

use super::labels;
use crate::calendar::Calendar;
use crate::config::{self, text};
use crate::kind::{Class, Kind};
use crate::source::{Coordinate, Source, Values, Variable, text_of};

/// An output dimension.
#[derive(Clone)]
pub(crate) struct Axis {
    pub name: String,
    /// The source's dimensions that it is made of, each with its index at every place.
    pub parts: Vec<(String, Vec<u32>)>,
    /// If it is stacked, each place's number, which cropping does not change.
    numbers: Option<Vec<u32>>,
}

pub(crate) struct View {
    pub name: String,
    pub axes: Vec<Axis>,
    /// The source's own, by their names there.
    pub(super) coordinates: BTreeMap<String, Arc<Coordinate>>,
    /// Where the features stand among the axes.
    pub(super) feature_place: usize,
    pub(super) warnings: Vec<String>,
}

/// An input's coordinates, and the indices that are wanted of each of its dimensions.
pub(super) struct Selection<'a> {
    pub input: &'a config::Input,

    pub coordinates: BTreeMap<String, Arc<Coordinate>>,
    pub indices: BTreeMap<String, Vec<u32>>,
    sizes: BTreeMap<String, usize>,
    pub may_grow: bool,
    warnings: Vec<String>,
}

impl Axis {
    pub fn len(&self) -> usize {
        self.parts[0].1.len()
    }

    pub(super) fn keep(&mut self, places: impl Iterator<Item = usize> + Clone) {
        let lists = self.parts.iter_mut().map(|(_, indices)| indices).chain(&mut self.numbers);
        lists.for_each(|list| *list = places.clone().map(|place| list[place]).collect());
    }

    /// For some places, where their values are in a box of an array with these dimensions.
    pub fn offsets(&self, places: Range<usize>, dims: &[String], ranges: &[Range<usize>]) -> Vec<u32> {
        let mut offsets = vec![0; places.len()];
        for (dim, indices) in &self.parts {
            let Some(at) = dims.iter().position(|own| own == dim) else { continue };
            let stride = ranges[at + 1..].iter().map(Range::len).product::<usize>() as u32;
            let first = ranges[at].start as u32;
            offsets
                .iter_mut()
                .zip(&indices[places.clone()])
                .for_each(|(offset, index)| *offset += (index - first) * stride);
        }
        offsets
    }
}

impl<'a> Selection<'a> {
    /// `variables` are all that the input reads.
    pub fn new(input: &'a config::Input, source: &Source, variables: &[Arc<Variable>], may_grow: bool) -> Result<Self> {
        input.attributes.iter().try_for_each(|(name, wanted)| check_attribute(source, name, wanted))?;
        let mut own = Self {
            input,
            coordinates: BTreeMap::new(),
            indices: BTreeMap::new(),
            sizes: BTreeMap::new(),
            warnings: source.warnings.clone(),
            may_grow,
        };
        for variable in variables {
            let mut dims = variable.dims.iter().zip(&variable.shape);
            if let Some((dim, _)) = dims.find(|(dim, size)| !input.dims.contains(dim) && **size != 1) {
                return Err(variable
                    .bad(format!(
                        "it has the dimension `{dim}`, which `dims` of input `{}` does not list",
                        text(&input.name)
                    ))
                    .with_remedy("add it"));
            }
            own.note_sizes(variable)?;
        }
        let mapped = input.mappings.iter().flat_map(|mapping| &mapping.dims).chain(&input.level_dim);
        let wanted: Vec<&String> = mapped
            .chain(input.dims.iter().filter(|dim| !input.derived.is_empty() || own.sizes.contains_key(*dim)))
            .collect();
        for dim in wanted {
            if !own.coordinates.contains_key(dim) {
                source
                    .find(dim)?
                    .filter(|labels| labels.dims == [dim.clone()])
                    .iter()
                    .try_for_each(|labels| own.attach(labels))?;
            }
            let size = own.sizes.get(dim).filter(|&&size| size > 0);
            let missing = || {
                Error::input(format!("its dimension `{dim}` is missing or empty"))
                    .with_remedy(format!("mend `dims` of input `{}`", text(&input.name)))
                    .in_file(&source.place)
            };
            own.indices.insert(dim.clone(), (0..*size.ok_or_else(missing)? as u32).collect());
        }
        own.attach_projections(source, variables);
        for name in source.auxiliary_names(variables.iter().map(|variable| &**variable)) {
            // The config does not ask for it, so it is no reason to build nothing.
            match own.attach_if_its_own(source, &name) {
                Err(error) if error.kind() == ErrorKind::Input => {
                    own.warnings.push(format!("left out a coordinate: {error}"))
                }
                attached => attached?,
            }
        }
        for bounds in &input.ranges {
            if !own.indices.contains_key(text(&bounds.name))
                && source.find(text(&bounds.name))?.is_some_and(|labels| labels.dims == [text(&bounds.name)])
            {
                continue;
            }
            let places = labels::range(&*own.labels(&bounds.name)?, bounds, may_grow)
                .map_err(|error| error.in_file(&source.place))?;
            own.indices.insert(text(&bounds.name).to_owned(), places.into_iter().map(|place| place as u32).collect());
        }
        own.drop_single_times();
        Ok(own)
    }

    /// A static field may come with the one time at which it was written.
    fn drop_single_times(&mut self) {
        for dim in self.input.spare_dims.iter().filter(|dim| self.sizes.get(*dim) == Some(&1)) {
            let labels = self.coordinates.get(dim).map(|labels| &labels.values);
            let holds_times = matches!(labels, Some(Values::Time(_, calendar)) if *calendar != Calendar::Elapsed);
            if holds_times || dim.eq_ignore_ascii_case("time") {
                self.indices.remove(dim);
                self.coordinates.retain(|_, own| own.dims != [dim.as_str()]);
            }
        }
    }

    /// The variables that `grid_mapping` names. All that such a one says is in its attributes.
    fn attach_projections(&mut self, source: &Source, variables: &[Arc<Variable>]) {
        for name in variables.iter().filter_map(|variable| projection_of(variable)) {
            let Some(found) = source.find(name).ok().flatten() else { continue };
            let values = Values::Whole(vec![0], Kind { class: Class::Signed, width: 4 });
            let mut attributes = found.attributes.clone();
            attributes.remove("coordinates");
            let projection = Coordinate { dims: Vec::new(), shape: Vec::new(), values, attributes };
            self.coordinates.insert(name.to_owned(), Arc::new(projection));
        }
    }

    fn note_sizes(&mut self, variable: &Variable) -> Result<()> {
        for (dim, &size) in variable.dims.iter().zip(&variable.shape) {
            let known = *self.sizes.entry(dim.clone()).or_insert(size);
            if known != size {
                return Err(variable
                    .bad(format!("its dimension `{dim}` has {size} places, and another variable's has {known}"))
                    .with_remedy("is the source still being written?"));
            }
        }
        Ok(())
    }

    fn attach_if_its_own(&mut self, source: &Source, name: &str) -> Result<()> {
        let Some(found) = (if self.coordinates.contains_key(name) { None } else { source.find(name)? }) else {
            return Ok(());
        };
        let is_selected = |dim: &String| self.indices.contains_key(dim);
        let is_single = |dim: &String| self.sizes.get(dim) == Some(&1) && found.dims.iter().any(is_selected);
        if found.dims.iter().all(|dim| is_selected(dim) || is_single(dim)) { self.attach(&found) } else { Ok(()) }
    }

    fn attach(&mut self, variable: &Variable) -> Result<()> {
        self.note_sizes(variable)?;
        Coordinate::load(variable)
            .map(|coordinate| _ = self.coordinates.insert(variable.name.clone(), Arc::new(coordinate)))
    }

    /// Those of a dimension that the config names. One that has none counts from 0.
    pub fn labels(&self, dim: &Node) -> Result<Arc<Coordinate>> {
        let name = text(dim);
        let size = self.indices.get(name).and(self.sizes.get(name)).ok_or_else(|| {
            dim.error(format!("input `{}` has no dimension `{name}`", text(&self.input.name),))
                .suggesting(name, self.indices.keys().map(String::as_str))
        })?;
        Ok(self.labels_of(name, *size))
    }

    pub fn labels_of(&self, dim: &str, size: usize) -> Arc<Coordinate> {
        self.coordinates
            .get(dim)
            .filter(|labels| labels.dims == [dim])
            .cloned()
            .unwrap_or_else(|| Arc::new(Coordinate::along(dim, Values::counting(size))))
    }

    /// The dimensions come in the order in which `variables` bring them.
    pub fn into_view(mut self, variables: &[Arc<Variable>]) -> Result<View> {
        let input = self.input;
        let indices = &self.indices;
        let mut dims: Vec<&String> = Vec::new();
        let fullest = variables.iter().rev().max_by_key(|variable| variable.dims.len());
        for dim in fullest
            .into_iter()
            .chain(variables)
            .flat_map(|variable| &variable.dims)
            .chain(&input.dims)
            .filter(|dim| indices.contains_key(*dim))
        {
            dims.extend((!dims.contains(&dim)).then_some(dim));
        }
        let mut axes: Vec<Axis> = dims
            .iter()
            .map(|&dim| Axis { name: dim.clone(), parts: vec![(dim.clone(), indices[dim].clone())], numbers: None })
            .collect();
        let made_of = |axis: &Axis, dims: &[String]| axis.numbers.is_none() && dims.contains(&axis.parts[0].0);
        for mapping in &input.mappings {
            let name = text(&mapping.name).to_owned();
            if mapping.is_stack {
                axes.retain(|axis| !made_of(axis, &mapping.dims));
                axes.push(
                    stacked(name, mapping.dims.iter().map(|dim| (dim, &indices[dim])).collect())
                        .ok_or_else(|| mapping.name.error("it would have over 2^31 places, which is the limit"))?,
                );
            } else {
                axes.iter_mut()
                    .filter(|axis| made_of(axis, &mapping.dims))
                    .for_each(|axis| axis.name.clone_from(&name));
            }
        }
        let first_with =
            |axis: &Axis| variables.iter().position(|own| axis.parts.iter().any(|(dim, _)| own.dims.contains(dim)));
        axes.sort_by_key(|axis| first_with(axis).unwrap_or(variables.len()));
        let level = axes.iter().position(|axis| made_of(axis, input.level_dim.as_slice()));
        level.inspect(|&place| _ = axes.remove(place));
        if let Some(axis) = axes.iter().find(|axis| {
            axis.name == input.feature_dim || axes.iter().filter(|other| other.name == axis.name).count() > 1
        }) {
            return Err(input
                .name
                .error(format!("two dimensions would be named `{}`", axis.name))
                .with_remedy("map the source's own to another name"));
        }
        let stacked_dims = input.mappings.iter().filter(|mapping| mapping.is_stack).flat_map(|mapping| &mapping.dims);
        let counted: Vec<_> = stacked_dims.map(|dim| (dim.clone(), self.labels_of(dim, self.sizes[dim]))).collect();
        self.coordinates.extend(counted);
        self.coordinates
            .retain(|_, coordinate| !coordinate.dims.iter().any(|dim| input.level_dim.as_ref() == Some(dim)));
        Ok(View {
            name: text(&input.name).to_owned(),
            axes,
            coordinates: self.coordinates,
            feature_place: level.unwrap_or(0),
            warnings: self.warnings,
        })
    }
}

/// The first name in its `grid_mapping`.
pub(crate) fn projection_of(variable: &Variable) -> Option<&str> {
    text_of(&variable.attributes, "grid_mapping").split([':', ' ']).next().filter(|name| !name.is_empty())
}

/// The first dimension is the slowest.
fn stacked(name: String, parts: Vec<(&String, &Vec<u32>)>) -> Option<Axis> {
    let count = parts.iter().try_fold(1i32, |count, (_, indices)| count.checked_mul(indices.len() as i32))? as usize;
    let mut run = count;
    let part = |(dim, indices): (&String, &Vec<u32>)| {
        run /= indices.len();
        (dim.clone(), indices.iter().flat_map(|&index| std::iter::repeat_n(index, run)).cycle().take(count).collect())
    };
    Some(Axis { name, parts: parts.into_iter().map(part).collect(), numbers: Some((0..count as u32).collect()) })
}

fn check_attribute(source: &Source, name: &Node, wanted: &Node) -> Result<()> {
    fn is_same(found: &serde_json::Value, wanted: &Node) -> bool {
        match (found, &wanted.value) {
            (serde_json::Value::Array(found), Value::List(wanted)) => {
                found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| is_same(found, wanted))
            }
            (serde_json::Value::Object(found), Value::Map(wanted)) => {
                found.len() == wanted.len()
                    && wanted
                        .iter()
                        .all(|(key, wanted)| found.get(text(key)).is_some_and(|found| is_same(found, wanted)))
            }
            (serde_json::Value::String(found), Value::Scalar { text, .. }) => found == text,
            (serde_json::Value::Bool(found), Value::Scalar { text, .. }) => {
                text.eq_ignore_ascii_case(&found.to_string())
            }
            (serde_json::Value::Number(found), Value::Scalar { text, .. }) => {
                Number::parse(text).map(Number::real) == found.as_f64()
            }
            (found, wanted) => found.is_null() && matches!(wanted, Value::Null),
        }
    }
    match source.attributes.get(text(name)) {
        Some(found) if is_same(found, wanted) => Ok(()),
        found => {
            let found = found.map_or("missing".to_owned(), ToString::to_string);
            let place = &source.place;
            Err(Error::input(
                name.error(format!(
                    "attribute `{}` of {place} is {found}, and not what `attributes` asks for",
                    text(name)
                ))
                .with_remedy("is it the right source?"),
            ))
        }
    }
}

impl View {
    pub fn axis(&self, name: &str) -> Option<&Axis> {
        self.axes.iter().find(|axis| axis.name == name)
    }

    pub(super) fn keep(&mut self, name: &str, places: impl Iterator<Item = usize> + Clone) {
        self.axes.iter_mut().filter(|axis| axis.name == name).for_each(|axis| axis.keep(places.clone()));
    }

    /// An axis's own, if it has any.
    pub(super) fn labels(&self, axis: &Axis) -> Option<Coordinate> {
        match &axis.numbers {
            Some(numbers) => Some(Coordinate::along(
                &axis.name,
                Values::Whole(numbers.iter().map(|&number| number.into()).collect(), Kind::I64),
            )),
            None => self
                .coordinates
                .get(&axis.parts[0].0)
                .filter(|labels| labels.dims.len() == 1)
                .map(|labels| self.mapped(labels)),
        }
    }

    /// Its coordinates as the output has them.
    pub(super) fn output_coordinates(&self) -> Vec<(String, Coordinate)> {
        let is_taken = |name: &String| {
            self.axes.iter().any(|axis| axis.name == *name || (axis.numbers.is_none() && axis.parts[0].0 == *name))
        };
        let others = self
            .coordinates
            .iter()
            .filter(|(name, _)| !is_taken(name))
            .map(|(name, coordinate)| (name.clone(), self.mapped(coordinate)));
        self.axes.iter().filter_map(|axis| Some((axis.name.clone(), self.labels(axis)?))).chain(others).collect()
    }

    fn mapped(&self, coordinate: &Coordinate) -> Coordinate {
        let axes: Vec<&Axis> =
            self.axes.iter().filter(|axis| axis.parts.iter().any(|(dim, _)| coordinate.dims.contains(dim))).collect();
        let whole: Vec<_> = coordinate.shape.iter().map(|&size| 0..size).collect();
        let places = axes.iter().fold(vec![0], |outer, axis| {
            let inner = axis.offsets(0..axis.len(), &coordinate.dims, &whole);
            outer
                .iter()
                .flat_map(|outer| inner.iter().map(move |inner| outer + *inner as usize))
                .collect::<Vec<usize>>()
        });
        let (dims, shape) = axes.iter().map(|axis| (axis.name.clone(), axis.len())).unzip();
        Coordinate {
            dims,
            shape,
            values: coordinate.values.take(places.into_iter()),
            attributes: coordinate.attributes.clone(),
        }
    }
}
