//! The fields of any number of GRIB 2 files as one source, with the names and dimensions that cfgrib gives them.
//!
//! A field says what it is, so it does not matter how they are divided among the files.

mod grid;
mod index;
mod names;
mod reader;
mod section;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardmill_base::error::{Error, Result};
use shardmill_base::wording::quoted_list;

use self::grid::{Grid, PROJECTION};
use self::index::Field;
pub(super) use self::index::Index;
use self::reader::{FieldReader, Held};
use super::coordinate::{Coordinate, Values};
use super::dataset::{Attributes, Format, Source, Wanted, complete_times, no_variable};
use super::file::File;
use super::variable::{Stored, Variable};
use crate::calendar::Calendar;
use crate::kind::Kind;

/// Levels are sorted and compared as whole numbers of so many parts.
const LEVEL_PARTS: f64 = 1e6;

/// One of the dimensions before the grid's, in their order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Dim {
    Member,
    ReferenceTime,
    ValidTime,
    LeadTime,
    Level(String),
}

struct Grib {
    grid: Grid,
    coordinates: BTreeMap<String, Coordinate>,
    /// The labels of each dimension, in order.
    labels: BTreeMap<Dim, Vec<i64>>,
    variables: BTreeMap<String, (Vec<Dim>, Vec<Held>)>,
}

fn level_of(field: &Field) -> (String, f64) {
    field.quantity.level_label(field.is_layer)
}

impl Dim {
    fn name(&self) -> &str {
        match self {
            Self::Member => "number",
            Self::ReferenceTime => "time",
            Self::ValidTime => "valid_time",
            Self::LeadTime => "step",
            Self::Level(name) => name,
        }
    }

    fn label(&self, field: &Field) -> i64 {
        match self {
            Self::Member => field.member,
            Self::ReferenceTime => field.reference_time,
            Self::ValidTime => field.reference_time.saturating_add(field.lead_time),
            Self::LeadTime => field.lead_time,
            Self::Level(_) => (level_of(field).1 * LEVEL_PARTS * self.direction()).round() as i64,
        }
    }

    /// Pressures go from the ground up.
    fn direction(&self) -> f64 {
        if self.name().starts_with("isobaricIn") { -1.0 } else { 1.0 }
    }

    fn labels<'a>(&self, fields: impl IntoIterator<Item = &'a Held>) -> BTreeSet<i64> {
        fields.into_iter().map(|(_, field)| self.label(field)).collect()
    }

    fn coordinate(&self, labels: Vec<i64>) -> Coordinate {
        let values = match self {
            Self::Member => Values::Whole(labels, Kind::I64),
            Self::ReferenceTime | Self::ValidTime => Values::Time(labels, Calendar::Gregorian),
            Self::LeadTime => Values::Time(labels, Calendar::Elapsed),
            Self::Level(_) => {
                Values::Real(labels.iter().map(|&own| own as f64 * self.direction() / LEVEL_PARTS).collect(), Kind::F64)
            }
        };
        let mut coordinate = Coordinate::along(self.name(), values);
        if let Self::Level(name) = self {
            coordinate.attributes.insert("units".to_owned(), names::level_units(name).into());
        }
        coordinate
    }
}

pub(super) fn join(place: String, files: Vec<(File, Arc<Index>)>, wanted: &Wanted) -> Result<Source> {
    let is_listed = |dim: &Dim| wanted.dims.iter().any(|own| own == dim.name());
    let time = [Dim::ValidTime, Dim::ReferenceTime].into_iter().find(is_listed);
    let mut by_name = BTreeMap::<String, Vec<Held>>::new();
    let mut grids = BTreeMap::<&String, &Index>::new();
    for (file, index) in &files {
        let shared = Arc::new(file.clone());
        index
            .fields
            .iter()
            .for_each(|field| by_name.entry(field.name.clone()).or_default().push((shared.clone(), field.clone())));
        grids.insert(&file.place, index);
    }
    if let Some(name) = wanted.variables.iter().find(|name| !by_name.contains_key(*name)) {
        let known: BTreeSet<&String> = files.iter().flat_map(|(_, index)| &index.names).collect();
        let note = "A parameter that has no name here goes by its discipline, category and number, as in `p0_1_37`.";
        return Err(no_variable(name, known.into_iter(), &place).with_note(note));
    }
    let mut variables = BTreeMap::new();
    for (name, mut fields) in by_name {
        // An input of derived variables alone needs only the times and the grid.
        let dims = match &time {
            _ if wanted.variables.is_empty() => Vec::from_iter(time.clone()),
            time => dims_of(&mut fields, time.as_ref(), is_listed)
                .map_err(|error| error.in_file(format!("{place}, variable `{name}`")))?,
        };
        variables.insert(name, (dims, fields));
    }
    let fields = || variables.values().flat_map(|(_, fields)| fields);
    if time == Some(Dim::ReferenceTime) && !is_listed(&Dim::LeadTime) && Dim::LeadTime.labels(fields()).len() > 1 {
        return Err(Error::input("its fields have several forecast steps, and `time` is when a forecast starts")
            .with_remedy("list `valid_time` in `dims` in its place, or add `step`")
            .in_file(place));
    }
    let grid = common_grid(fields().map(|(file, field)| (&file.place, &grids[&file.place].grids[field.grid])), &place)?;
    let mut labels = BTreeMap::<Dim, BTreeSet<i64>>::new();
    for (dims, fields) in variables.values() {
        dims.iter().for_each(|dim| labels.entry(dim.clone()).or_default().extend(dim.labels(fields)));
    }
    let mut labels: BTreeMap<Dim, Vec<i64>> = labels.into_iter().map(|(dim, own)| (dim, Vec::from_iter(own))).collect();
    let mut warnings = Vec::new();
    if let Some(time) = time.filter(|_| !wanted.variables.is_empty()) {
        let times = variables.iter().map(|(name, (_, fields))| (name, time.labels(fields))).collect();
        let (complete, warning) = complete_times(&times, |time| Calendar::Gregorian.spell(time), &place)?;
        labels.insert(time, complete);
        warnings.extend(warning);
    }
    let mut coordinates = grid.coordinates().map_err(|error| error.in_file(&place))?;
    coordinates.extend(labels.iter().map(|(dim, own)| (dim.name().to_owned(), dim.coordinate(own.clone()))));
    Ok(Source { warnings, ..Source::new(place, Grib { grid, coordinates, labels, variables }) })
}

/// The dimensions of a variable. Leaves only its fields on one kind of level, and with no `time`, only the earliest.
fn dims_of(fields: &mut Vec<Held>, time: Option<&Dim>, is_listed: impl Fn(&Dim) -> bool) -> Result<Vec<Dim>> {
    let kinds: BTreeSet<Dim> = fields.iter().map(|(_, field)| Dim::Level(level_of(field).0)).collect();
    let listed: Vec<&Dim> = kinds.iter().filter(|kind| kinds.len() == 1 || is_listed(kind)).collect();
    let [level] = listed[..] else {
        let names: Vec<&str> = kinds.iter().map(Dim::name).collect();
        return Err(Error::input(format!("it is on several kinds of level: {}", quoted_list(&names)))
            .with_remedy("list the one that you want in `dims`"));
    };
    fields.retain(|(_, field)| level_of(field).0 == level.name());
    if time.is_none() {
        let first = fields.iter().map(|(_, field)| (field.reference_time, field.lead_time)).min();
        let has_steps = is_listed(&Dim::LeadTime);
        fields.retain(|(_, own)| {
            first.is_some_and(|first| own.reference_time == first.0 && (has_steps || own.lead_time == first.1))
        });
    }
    let mut dims = Vec::from_iter(time.cloned().into_iter().chain(Some(Dim::LeadTime).filter(&is_listed)));
    // One that the input does not list is a dimension all the same if it has several labels, and is refused as such.
    dims.extend(
        [Dim::Member, level.clone()].into_iter().filter(|dim| is_listed(dim) || dim.labels(&*fields).len() > 1),
    );
    dims.sort();
    Ok(dims)
}

/// Each section comes with the place of its file.
fn common_grid<'a>(mut sections: impl Iterator<Item = (&'a String, &'a Vec<u8>)>, place: &str) -> Result<Grid> {
    let (first, section) =
        sections.next().ok_or_else(|| Error::input("it has no field that is read").in_file(place))?;
    let grid = Grid::new(section, first).map_err(|error| error.in_file(first))?;
    match sections.find(|(_, own)| *own != section) {
        None => Ok(grid),
        Some((other, _)) => Err(Error::input(format!("{first} and {other} have fields on different grids"))
            .with_remedy("give each grid an input of its own")),
    }
}

impl Format for Grib {
    fn attributes(&self) -> Attributes {
        Attributes::from_iter([("GRIB_edition".to_owned(), 2.into())])
    }

    fn listing(&self) -> BTreeMap<String, String> {
        self.variables.keys().map(|name| (name.clone(), "latitude longitude".to_owned())).collect()
    }

    fn variable(&self, name: &str, place: &str) -> Result<Option<Variable>> {
        if let Some(coordinate) = self.coordinates.get(name) {
            return coordinate.clone().into_variable(name, place);
        }
        let Some((dims, held)) = self.variables.get(name) else { return Ok(None) };
        let mut fields = BTreeMap::<Vec<usize>, Vec<Held>>::new();
        for own in held {
            let indices = dims.iter().map(|dim| self.labels[dim].binary_search(&dim.label(&own.1)).ok());
            if let Some(indices) = indices.collect() {
                fields.entry(indices).or_default().push(own.clone());
            }
        }
        let (_, units, long_name) = held[0].1.quantity.described();
        let projection = self.grid.is_projected().then_some(("grid_mapping", PROJECTION));
        let attributes = [("units", units), ("long_name", long_name)].into_iter().chain(projection);
        let stored = Stored::plain(
            dims.iter().map(Dim::name).chain(self.grid.dims()).map(str::to_owned).collect(),
            dims.iter().map(|dim| self.labels[dim].len()).chain([self.grid.rows, self.grid.columns]).collect(),
            Some(Kind::F32),
            attributes.map(|(key, value)| (key.to_owned(), value.into())).collect(),
            Box::new(FieldReader { grid: self.grid.clone(), fields: Arc::new(fields) }),
        );
        Variable::found(name, place, Ok(Some(stored)))
    }
}
