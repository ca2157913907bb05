//! Where the fields of a GRIB file lie, and what each is. Only their headers are read.

use std::collections::BTreeSet;
use std::ops::Range;

use netcdf_reader::DynStorage;
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result};

use super::names::Quantity;
use super::section::{Section, damaged};
use crate::calendar::{DAY, HOUR, SECOND};
use crate::source::dataset::Wanted;
use crate::source::file::{File, find_message};

/// Writers put headers and padding between messages. The next is looked for in so many bytes at a time.
const SEARCHED: u64 = 4096;
const INDICATOR_BYTES: u64 = 16;
const END: &[u8] = b"7777";
/// No field that is read lies further into one of the sections before the data.
const HEADER_BYTES: u64 = 128;

#[derive(Default, Serialize, Deserialize)]
pub(in crate::source) struct Index {
    /// Those of the wanted variables.
    pub(super) fields: Vec<Field>,
    /// Their sections that define a grid, each once.
    pub(super) grids: Vec<Vec<u8>>,
    /// Those of all its variables, if it lacks one that is wanted.
    pub(super) names: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Field {
    pub name: String,
    pub quantity: Quantity,
    pub is_layer: bool,
    /// When the forecast starts, and how long after that it holds. A period counts at its end.
    pub reference_time: i64,
    pub lead_time: i64,
    /// In an ensemble.
    pub member: i64,
    pub grid: usize,
    /// Where its sections 5, 6 and 7 lie.
    pub packing: Range<u64>,
    pub bitmap: Range<u64>,
    pub data: Range<u64>,
}

struct Scanner<'a> {
    storage: DynStorage,
    wanted: &'a Wanted,
    index: Index,
}

impl Index {
    pub(in crate::source) fn of(file: &File, wanted: &Wanted) -> Result<Self> {
        let mut scanner = Scanner { storage: file.storage()?, wanted, index: Self::default() };
        scanner.scan(&file.place).map_err(|error| error.in_file(&file.place))?;
        let Scanner { mut index, .. } = scanner;
        if wanted.variables.iter().all(|name| index.names.contains(name)) {
            index.names.clear();
        }
        Ok(index)
    }
}

impl Scanner<'_> {
    /// As much of the range as the file has.
    fn read(&self, start: u64, length: u64) -> Result<Vec<u8>> {
        let length = length.min(self.storage.len().saturating_sub(start));
        Ok(self.storage.read_range(start, length as usize).map_err(damaged)?.as_ref().to_vec())
    }

    fn scan(&mut self, place: &str) -> Result<()> {
        let mut at = 0;
        while at < self.storage.len() {
            let Some(start) = find_message(&self.read(at, SEARCHED + 7)?).map(|offset| at + offset as u64) else {
                at += SEARCHED;
                continue;
            };
            let indicator = self.read(start, INDICATOR_BYTES)?;
            let indicator = Section(&indicator);
            let edition = indicator.octet(8)?;
            if edition != 2 {
                return Err(Error::input(format!("it is in GRIB edition {edition}, and only edition 2 is read"))
                    .with_remedy(format!("convert it with ecCodes: `grib_set -s edition=2 {place} new.grib2`")));
            }
            at = start.saturating_add(indicator.unsigned(9..=16)?);
            if at > self.storage.len() || at < start + INDICATOR_BYTES + 4 || self.read(at - 4, 4)? != END {
                return Err(damaged(format!("the message at byte {start} is cut short")));
            }
            self.scan_message(start + INDICATOR_BYTES..at - 4, indicator.octet(7)?)?;
        }
        Ok(())
    }

    /// A message may repeat its later sections, for several fields.
    fn scan_message(&mut self, mut rest: Range<u64>, discipline: u8) -> Result<()> {
        let mut latest: [(Range<u64>, Vec<u8>); 8] = Default::default();
        let mut last_bitmap = 0..0;
        while !rest.is_empty() {
            let mut head = self.read(rest.start, HEADER_BYTES)?;
            let (length, number) = (Section(&head).unsigned(1..=4)?, usize::from(Section(&head).octet(5)?));
            let mut range = rest.start..rest.start + length;
            if length < 5 || range.end > rest.end || !(1..=7).contains(&number) {
                return Err(damaged(format!("there is no section at byte {}", rest.start)));
            }
            head.truncate(length as usize);
            rest.start = range.end;
            match (number, head.get(5)) {
                (6, Some(0)) => last_bitmap = range.clone(),
                // It stands for the bitmap of an earlier field.
                (6, Some(254)) => range = last_bitmap.clone(),
                _ => {}
            }
            latest[number] = (range, head);
            if number == 7 {
                self.add(discipline, &latest)?;
            }
        }
        Ok(())
    }

    /// `sections` are by their numbers, each with its start.
    fn add(&mut self, discipline: u8, sections: &[(Range<u64>, Vec<u8>); 8]) -> Result<()> {
        let [identification, product] = [1, 4].map(|number| Section(&sections[number].1));
        // Where the period's end and the member's number are. Probabilities and the like would take a plain field's name.
        let (period, member) = match product.unsigned(8..=9)? {
            // Of what is derived from an ensemble, only its means are the parameter itself.
            2 | 12 if product.octet(35)? > 1 => return Ok(()),
            0 | 2 | 15 => (None, None),
            1 => (None, Some(36)),
            8 => (Some(35), None),
            11 => (Some(38), Some(36)),
            12 => (Some(37), None),
            _ => return Ok(()),
        };
        let quantity = Quantity {
            centre: identification.unsigned(6..=7)?,
            parameter: (discipline, product.octet(10)?, product.octet(11)?),
            surface: product.octet(23)?,
            level: product.scaled(24)?,
            process: period.map(|end| product.octet(end + 12)).transpose()?,
        };
        let (name, ..) = quantity.described();
        self.index.names.insert(name.clone());
        if !self.wanted.variables.is_empty() && !self.wanted.variables.contains(&name) {
            return Ok(());
        }
        let reference_time = identification.time(13)?;
        let lead_time = match period {
            Some(end) => product.time(end)? - reference_time,
            None => product
                .signed(19..=22)?
                .checked_mul(time_unit(product.octet(18)?)?)
                .ok_or_else(|| damaged("a step is too long"))?,
        };
        let grids = &mut self.index.grids;
        let grid = grids.iter().position(|own| *own == sections[3].1).unwrap_or_else(|| {
            grids.push(sections[3].1.clone());
            grids.len() - 1
        });
        let [packing, bitmap, data] = [5, 6, 7].map(|number| sections[number].0.clone());
        let is_layer = product.octet(29)? == quantity.surface;
        let member = member.map(|octet| product.octet(octet)).transpose()?.unwrap_or(0).into();
        self.index.fields.push(Field {
            name,
            quantity,
            is_layer,
            reference_time,
            lead_time,
            member,
            grid,
            packing,
            bitmap,
            data,
        });
        Ok(())
    }
}

/// From code table 4.4.
fn time_unit(code: u8) -> Result<i64> {
    Ok(match code {
        0 => 60 * SECOND,
        1 => HOUR,
        2 => DAY,
        10 => 3 * HOUR,
        11 => 6 * HOUR,
        12 => 12 * HOUR,
        13 => SECOND,
        _ => {
            let remedy = "convert it with ecCodes: `grib_to_netcdf -o new.nc FILE`";
            return Err(Error::input("its steps are in months or years, which have no one length").with_remedy(remedy));
        }
    })
}
