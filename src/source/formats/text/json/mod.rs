//! JSON Lines, and JSON arrays of records. Numbers are read from their own digits, so none is rounded on the way.

mod build;
mod raw;
mod shape;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_schema::{Field, Schema};
use serde::{Deserialize, Serialize};
use shardmill_base::error::Error;
use shardmill_base::error::Result;

use self::raw::Framing;
use self::shape::Columns;
use self::table::{REMEDY, WholeTable, whole_table};
use super::blocks::{self, Broken, Surveyed, Surveyor, line_at};
use super::stream::{Sample, Stream};
use crate::model::schema::least_bytes;
use crate::source::near::NearType;
use crate::source::{Hints, ReadOptions};

#[derive(Serialize, Deserialize)]
pub(super) struct Json {
    framing: Framing,
    pub warnings: Vec<String>,
    /// By column, why it cannot be read.
    pub problems: BTreeMap<String, String>,
    pub near_types: BTreeMap<String, NearType>,
    /// The columns that are floats.
    pub with_floats: BTreeSet<String>,
}

pub(super) fn starts_like(text: &[u8]) -> bool {
    let rest = text.trim_ascii_start().strip_prefix(b"[").unwrap_or(text).trim_ascii_start();
    rest.strip_prefix(b"{").is_some_and(|rest| matches!(rest.trim_ascii_start(), [b'"' | b'}', ..]))
}

#[derive(Default)]
pub(super) struct Notes {
    columns: Columns,
    /// Of a block that has one record.
    whole_table: Option<WholeTable>,
}

impl Surveyor for Framing {
    type Notes = Notes;

    fn last_end(&self, text: &[u8]) -> Option<usize> {
        let [first, second] = self.ends();
        memchr::memrchr2(first, second, text).map(|at| at + 1)
    }

    fn survey(&self, block: &mut [u8], line: u64) -> Result<(usize, Notes), Broken> {
        let mut notes = Notes::default();
        let mut rows = 0;
        for (at, record) in self.records(block) {
            notes.columns.add(&record, &|| line_at(block, at, line)).map_err(|problem| Broken { at, problem })?;
            rows += 1;
        }
        if rows == 1 && *self == Self::Lines {
            notes.whole_table = self.records(block).next().and_then(|(_, record)| whole_table(&record));
        }
        Ok((rows, notes))
    }

    fn merge(&self, all: &mut Notes, later: Notes) -> Result<(), Error> {
        all.whole_table = all.whole_table.or(later.whole_table);
        all.columns.merge(later.columns)
    }
}

impl Json {
    pub fn survey(
        stream: &mut Stream,
        sample: &Sample,
        options: &ReadOptions,
        hints: Hints,
    ) -> Result<(Surveyed, Self, Vec<Field>)> {
        let mut framing = Framing::Lines;
        if sample.text.trim_ascii_start().starts_with(b"[") {
            stream.open_json_array();
            framing = Framing::Array;
        }
        let (surveyed, notes) = blocks::survey(stream, 1, &framing, hints)?;
        let rows: u64 = surveyed.spans.iter().map(|span| span.rows).sum();
        let mut warnings = Vec::new();
        let whole_table = if rows == 1 && options.format.is_none() { notes.whole_table } else { None };
        match whole_table {
            Some(WholeTable::Certain) if !options.as_first_released => {
                return Err(stream.found.bad("this is a whole table in one JSON object").with_remedy(REMEDY));
            }
            Some(_) => warnings.push(format!("it is read as one row, but looks like a whole table; {REMEDY}")),
            None => {}
        }
        let fields = notes.columns.fields();
        let problems = notes.columns.problems();
        let near_types = notes.columns.near_types();
        let floats = fields.iter().filter(|field| field.data_type().is_floating());
        let with_floats = floats.map(|field| field.name().clone()).collect();
        Ok((surveyed, Self { framing, warnings, problems, near_types, with_floats }, fields))
    }

    pub fn describe(&self) -> &'static str {
        match self.framing {
            Framing::Lines => "JSON Lines",
            Framing::Array => "a JSON array",
        }
    }

    /// Cuts a span into batches. A key that a record lacks takes no text but as much room as any, so the size of the
    /// text does not tell that of a batch.
    pub fn parts(&self, text: &[u8], rows: u64, schema: &Schema, batch_bytes: u64) -> Parts {
        let row_bytes = schema.fields().iter().map(|field| least_bytes(field.data_type()).max(1)).sum::<u64>();
        let most = (batch_bytes / row_bytes.max(1)).max(1) as usize;
        let mut starts = vec![0];
        if rows > most as u64 {
            starts.extend(self.framing.records(text).step_by(most).skip(1).map(|(start, _)| start));
        }
        let ends = starts.iter().skip(1).copied().chain([text.len()]);
        Parts { framing: self.framing, ranges: starts.iter().zip(ends).map(|(&start, end)| start..end).collect() }
    }
}

/// The batches of a span.
pub(super) struct Parts {
    framing: Framing,
    pub ranges: Vec<Range<usize>>,
}

impl Parts {
    /// Returns the number of rows too.
    pub fn parse(&self, text: &[u8], range: Range<usize>, fields: &[&Field]) -> Result<(usize, Vec<ArrayRef>), Broken> {
        let records = self.framing.records(&text[range.clone()]).map(|(at, record)| (range.start + at, record));
        build::parse(&records.collect::<Vec<_>>(), fields)
    }
}
