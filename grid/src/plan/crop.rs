//! `domain_cropping`: keeps the points around another dataset's.

use std::path::Path;

use shardmill_base::error::{Error, Result};

use super::Coordinates;
use super::hull::{Hull, Point, point};
use crate::config::{Config, Cropping, text};

/// How many configs may each be cropped to the next.
const DEEPEST: usize = 4;

/// The dimension to crop, and its places to keep. `coordinates_of` opens the interior's inputs.
pub(super) fn kept(
    cropping: &Cropping,
    coordinates: &Coordinates,
    depth: usize,
    coordinates_of: impl FnOnce(&Config) -> Result<Coordinates>,
) -> Result<(String, Vec<usize>)> {
    let at = &cropping.interior;
    if depth >= DEEPEST {
        return Err(at
            .error(format!("over {DEEPEST} configs are each cropped to the next"))
            .with_remedy("does this one name itself?"));
    }
    let interior = coordinates_of(&Config::load(Path::new(text(at)))?)?;
    let missing = |whose: &str| {
        at.error(format!(
            "cropping needs {whose} `lat` and `lon`, or `latitude` and `longitude`, along one stacked dimension"
        ))
    };
    let (dim, outer) = points(coordinates).ok_or_else(|| missing("this dataset's"))?;
    let (_, inner) = points(&interior).ok_or_else(|| missing("the interior's"))?;
    let hull = Hull::of(&inner).ok_or_else(|| {
        Error::input(at.error("the interior's points must span an area within one hemisphere, and none may be NaN"))
    })?;
    let is_kept = |point: Point| {
        if hull.holds(point) {
            cropping.includes_interior
        } else {
            hull.is_near(point, cropping.margin_degrees.to_radians())
        }
    };
    match (0..outer.len()).filter(|&place| is_kept(outer[place])).collect::<Vec<_>>() {
        none if none.is_empty() => Err(Error::input(
            at.error("cropping leaves no point")
                .with_remedy("widen `margin_width_degrees`, or set `include_interior_points`"),
        )),
        places => Ok((dim, places)),
    }
}

fn points(coordinates: &Coordinates) -> Option<(String, Vec<Point>)> {
    let (north, east) = [["lat", "lon"], ["latitude", "longitude"]]
        .iter()
        .find_map(|[north, east]| coordinates.get(*north).zip(coordinates.get(*east)))?;
    let points = north.values.reals()?.into_iter().zip(east.values.reals()?).map(|(north, east)| point(north, east));
    (north.dims.len() == 1 && north.dims == east.dims).then(|| (north.dims[0].clone(), points.collect()))
}
