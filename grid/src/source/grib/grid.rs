//! The points of a GRIB field, with the dimensions and coordinates that cfgrib gives them.

use std::collections::BTreeMap;

use grib::codetables::{CodeTable3_1, Lookup};
use grib::{GridDefinition, GridDefinitionTemplateValues, LatLons};
use serde_json::{Value, json};
use shardmill_base::error::{Error, Result, catch_panic};

use super::section::{Section, damaged};
use crate::kind::{Class, Kind};
use crate::source::coordinate::{Coordinate, Values};
use crate::source::dataset::Attributes;

/// Numbers of grid templates.
const REGULAR: u64 = 0;
const LAMBERT: u64 = 30;
const GAUSSIAN: u64 = 40;
/// Bits of the scanning mode.
const WESTWARDS: u8 = 0x80;
const BY_COLUMNS: u8 = 0x20;
const ALTERNATING: u8 = 0x10;
const MOST_POINTS: usize = 1 << 28;
pub(super) const PROJECTION: &str = "crs";

#[derive(Clone)]
pub(super) struct Grid {
    section: Vec<u8>,
    template: u64,
    pub rows: usize,
    pub columns: usize,
    scanning: u8,
}

fn object(value: Value) -> Attributes {
    value.as_object().cloned().unwrap_or_default()
}

impl Grid {
    /// `place` is that of its file.
    pub fn new(bytes: &[u8], place: &str) -> Result<Self> {
        let section = Section(bytes);
        let template = section.unsigned(13..=14)?;
        let is_reduced = section.octet(11)? != 0;
        if is_reduced || ![REGULAR, LAMBERT, GAUSSIAN].contains(&template) {
            let name = CodeTable3_1.lookup(template as usize);
            let reduced = if is_reduced { "reduced " } else { "" };
            return Err(Error::input(format!("its grid is not read: {reduced}{name} (template 3.{template})"))
                .with_remedy(format!(
                    "move it to a regular one with CDO: `cdo -f grb2 remapnn,r1440x721 {place} new.grib2`"
                )));
        }
        let (columns, rows) = (section.unsigned(31..=34)? as usize, section.unsigned(35..=38)? as usize);
        if rows * columns != section.unsigned(7..=10)? as usize || !(1..=MOST_POINTS).contains(&(rows * columns)) {
            return Err(damaged("its grid has another number of points than it says, or over 2^28"));
        }
        let scanning = section.octet(if template == LAMBERT { 65 } else { 72 })?;
        Ok(Self { section: bytes.to_vec(), template, rows, columns, scanning })
    }

    pub fn is_projected(&self) -> bool {
        self.template == LAMBERT
    }

    pub fn dims(&self) -> [&'static str; 2] {
        if self.is_projected() { ["y", "x"] } else { ["latitude", "longitude"] }
    }

    /// Puts values that are in the order of the file row by row.
    pub fn in_rows<T: Copy>(&self, mut values: Vec<T>) -> Vec<T> {
        let is_by_columns = self.scanning & BY_COLUMNS != 0;
        if self.scanning & ALTERNATING != 0 {
            let lines = values.chunks_mut(if is_by_columns { self.rows } else { self.columns });
            lines.skip(1).step_by(2).for_each(<[T]>::reverse);
        }
        if !is_by_columns {
            return values;
        }
        (0..values.len()).map(|place| values[place % self.columns * self.rows + place / self.columns]).collect()
    }

    pub fn coordinates(&self) -> Result<BTreeMap<String, Coordinate>> {
        let (north, east) = match self.template {
            LAMBERT => self.points()?.into_iter().map(|(north, east)| (north, east.rem_euclid(360.0))).unzip(),
            GAUSSIAN => {
                (self.points()?.into_iter().step_by(self.columns).map(|(north, _)| north).collect(), self.longitudes()?)
            }
            _ => (evenly(self.angle(47)?, self.angle(56)?, self.rows), self.longitudes()?),
        };
        let coordinate = |name: &str, units: &str, values: Vec<f64>| {
            let mut own = Coordinate::along(name, Values::Real(values, Kind::F64));
            if self.is_projected() {
                (own.dims, own.shape) = (self.dims().map(str::to_owned).into(), vec![self.rows, self.columns]);
            }
            own.attributes = object(json!({"units": units, "standard_name": name, "long_name": name}));
            (name.to_owned(), own)
        };
        let mut all = BTreeMap::from([
            coordinate("latitude", "degrees_north", north),
            coordinate("longitude", "degrees_east", east),
        ]);
        if self.is_projected() {
            let values = Values::Whole(vec![0], Kind { class: Class::Signed, width: 4 });
            all.insert(
                PROJECTION.to_owned(),
                Coordinate { dims: Vec::new(), shape: Vec::new(), values, attributes: self.projection()? },
            );
        }
        Ok(all)
    }

    /// In degrees, at that octet. A regular grid may have a unit of its own.
    fn angle(&self, first: usize) -> Result<f64> {
        let section = Section(&self.section);
        let given =
            |octets| section.unsigned(octets).map(|own| Some(own as u32).filter(|own| !matches!(*own, 0 | u32::MAX)));
        let own_unit = if self.is_projected() { None } else { given(39..=42)?.zip(given(43..=46)?) };
        let (degrees, parts) = own_unit.unwrap_or((1, 1_000_000));
        Ok(section.signed(first..=first + 3)? as f64 * f64::from(degrees) / f64::from(parts))
    }

    /// Where they cross the meridian of 0, those before it are negative.
    fn longitudes(&self) -> Result<Vec<f64>> {
        let (mut first, mut last) = (self.angle(51)?, self.angle(60)?);
        let (west, east) =
            if self.scanning & WESTWARDS == 0 { (&mut first, &mut last) } else { (&mut last, &mut first) };
        if *east <= *west && self.columns > 1 {
            if *west > 0.0 { *west -= 360.0 } else { *east += 360.0 }
        }
        Ok(evenly(first, last, self.columns))
    }

    /// The two half axes of the earth, in metres, if the message gives its own.
    fn own_earth(&self) -> Result<Option<[f64; 2]>> {
        let section = Section(&self.section);
        Ok(match section.octet(15)? {
            1 => Some([section.scaled(16)?; 2]),
            3 => Some([section.scaled(21)?, section.scaled(26)?].map(|kilometres| kilometres * 1000.0)),
            7 => Some([section.scaled(21)?, section.scaled(26)?]),
            _ => None,
        })
    }

    fn definition(&self) -> Result<GridDefinitionTemplateValues> {
        let mut section = self.section.clone();
        // The crate multiplies by the scale factor of a radius where it should divide, so it is given whole metres.
        if let Some(axes) = self.own_earth()? {
            section[14] = 7;
            for (axis, at) in axes.into_iter().zip([20, 25]) {
                section[at] = 0;
                section[at + 1..at + 5].copy_from_slice(&(axis.round() as u32).to_be_bytes());
            }
        }
        let definition = GridDefinition::from_payload(section[5..].into()).map_err(damaged)?;
        GridDefinitionTemplateValues::try_from(&definition).map_err(damaged)
    }

    /// The latitude and the longitude of each, row by row.
    fn points(&self) -> Result<Vec<(f64, f64)>> {
        let definition = self.definition()?;
        let points = catch_panic(|| definition.latlons_unchecked().map(Iterator::collect::<Vec<_>>));
        let points = points.map_err(damaged)?.map_err(damaged)?;
        if points.len() == self.rows * self.columns {
            Ok(self.in_rows(points))
        } else {
            Err(damaged("its grid has too few points"))
        }
    }

    /// As the CF conventions describe it.
    fn projection(&self) -> Result<Attributes> {
        let mut attributes = object(json!({
            "grid_mapping_name": "lambert_conformal_conic",
            "latitude_of_projection_origin": self.angle(48)?,
            "longitude_of_central_meridian": self.angle(52)?,
            "standard_parallel": [self.angle(66)?, self.angle(70)?],
        }));
        if let GridDefinitionTemplateValues::Template30(own) = self.definition()?
            && let Some((major, minor)) = own.earth_shape.radii()
        {
            attributes.extend(object(json!({"semi_major_axis": major, "semi_minor_axis": minor})));
        }
        Ok(attributes)
    }
}

/// Rounded, so that a label such as 10.1 is the number that a config means by it.
fn evenly(first: f64, last: f64, count: usize) -> Vec<f64> {
    let step = (last - first) / count.saturating_sub(1).max(1) as f64;
    (0..count).map(|place| ((first + place as f64 * step) * 1e9).round() / 1e9).collect()
}
