//! Unpacks the fields of one GRIB variable.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use grib::Grib2SubmessageDecoder;
use grib::codetables::{CodeTable5_0, Lookup};
use shardmill_base::error::{Error, Result};

use super::grid::Grid;
use super::index::Field;
use super::section::{Section, damaged};
use crate::boxes::cut;
use crate::calendar::Calendar;
use crate::digest::digest;
use crate::source::dataset::overlap_differs;
use crate::source::file::File;
use crate::source::variable::{Reader, Slices};

/// The templates of section 5 that are read: simple, complex, complex with differences, JPEG 2000, PNG and CCSDS.
const PACKINGS: [u64; 6] = [0, 2, 3, 40, PNG, 42];
const PNG: u64 = 41;

/// A field, with its file.
pub(super) type Held = (Arc<File>, Field);

#[derive(Clone)]
pub(super) struct FieldReader {
    pub grid: Grid,
    /// By their indices in the dimensions before the grid's. Where files overlap, there are several.
    pub fields: Arc<BTreeMap<Vec<usize>, Vec<Held>>>,
}

/// From the header of the image in a section 7. `None` if its rows end within a byte, since the crate would take the
/// padding for values.
fn pixel_bits(data: Section) -> Result<Option<u8>> {
    let (width, height) = (data.unsigned(22..=25)?, data.unsigned(26..=29)?);
    let channels = match data.octet(31)? {
        2 => 3,
        6 => 4,
        _ => 1,
    };
    let bits = data.octet(30)?.saturating_mul(channels);
    Ok((height == 1 || (width * u64::from(bits)).is_multiple_of(8)).then_some(bits))
}

impl FieldReader {
    /// Row by row, and NaN where its bitmap has no value.
    fn unpack(&self, file: &File, field: &Field) -> Result<Vec<f32>> {
        let [packing, bitmap, data] =
            [&field.packing, &field.bitmap, &field.data].map(|range| file.read(range.clone()));
        let (mut packing, data) = (packing?.to_vec(), data?);
        let section = Section(&packing);
        let template = section.unsigned(10..=11)?;
        let pixel_bits = if template == PNG && data.len() > 5 { Some(pixel_bits(Section(&data))?) } else { None };
        if !PACKINGS.contains(&template) || pixel_bits == Some(None) {
            let name = CodeTable5_0.lookup(template as usize);
            let command = format!("grib_set -r -s packingType=grid_simple {} new.grib2", file.place);
            return Err(Error::input(format!("its packing is not read: {name} (template 5.{template})"))
                .with_remedy(format!("convert it with ecCodes: `{command}`")));
        }
        let reference = f64::from(f32::from_bits(section.unsigned(12..=15)? as u32));
        let binary = 2f64.powi(section.signed(16..=17)? as i32);
        // As in ecCodes, a constant field is its reference value, unscaled.
        let is_constant = section.unsigned(20..=21)? >> 8 == 0 && !matches!(template, 2 | 3);
        let decimal = if is_constant { 1.0 } else { 10f64.powi(-section.signed(18..=19)? as i32) };
        // The crate scales in single precision, and ecCodes in double. So it is asked for the integers, with no scale.
        packing[11..19].fill(0);
        packing[20] = 0;
        // Writers round a value's bits up to those of a pixel, which the crate does not expect.
        packing[19] = pixel_bits.flatten().unwrap_or(packing[19]);
        let points = self.grid.rows * self.grid.columns;
        let decoder = Grib2SubmessageDecoder::new(points, packing, bitmap?.to_vec(), data.to_vec()).map_err(damaged)?;
        let integers = decoder.dispatch().map_err(damaged)?;
        let values: Vec<f32> = integers.map(|own| ((f64::from(own) * binary + reference) * decimal) as f32).collect();
        if values.len() == points { Ok(self.grid.in_rows(values)) } else { Err(damaged("a field has too few values")) }
    }

    /// `None` if no file has that field.
    fn field(&self, indices: &[usize]) -> Result<Option<Vec<f32>>> {
        let Some([(file, first), others @ ..]) = self.fields.get(indices).map(Vec::as_slice) else { return Ok(None) };
        let unpack = |file: &File, field| self.unpack(file, field).map_err(|error| error.in_file(&file.place));
        let values = unpack(file, first)?;
        for (other_file, other) in others {
            if !values.iter().map(|own| own.to_bits()).eq(unpack(other_file, other)?.iter().map(|own| own.to_bits())) {
                let time = Calendar::Gregorian.spell(first.reference_time.saturating_add(first.lead_time));
                return Err(overlap_differs([&file.place, &other_file.place], &time));
            }
        }
        Ok(Some(values))
    }
}

impl Reader for FieldReader {
    fn numbers(&self, ranges: &[Range<usize>]) -> Result<Vec<u8>> {
        let [outer @ .., rows, columns] = ranges else { return Ok(Vec::new()) };
        let mut all = Vec::with_capacity(ranges.iter().map(Range::len).product());
        for cell in cut(outer, &vec![1; outer.len()]) {
            match self.field(&cell.iter().map(|range| range.start).collect::<Vec<_>>())? {
                Some(values) => {
                    let lines = values.chunks(self.grid.columns).take(rows.end).skip(rows.start);
                    lines.for_each(|line| all.extend_from_slice(&line[columns.clone()]));
                }
                None => all.resize(all.len() + rows.len() * columns.len(), f32::NAN),
            }
        }
        Ok(bytemuck::cast_slice(&all).to_vec())
    }

    fn versions(&self, Slices { dim, indices, .. }: Slices) -> Result<Vec<u64>> {
        let is_outer = |dim: &usize| self.fields.keys().next().is_some_and(|own| *dim < own.len());
        let dim = dim.filter(is_outer);
        let mut by_index = BTreeMap::new();
        for (cell, fields) in self.fields.iter() {
            let version: &mut u64 = by_index.entry(dim.map(|dim| cell[dim])).or_default();
            fields.iter().for_each(|(file, field)| *version = digest(&(*version, file.version(), &field.data)));
        }
        Ok(indices.iter().map(|&index| by_index.get(&dim.map(|_| index)).copied().unwrap_or(0)).collect())
    }
}
