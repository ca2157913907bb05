//! Text formats. A file is read twice: a survey finds its types, its rows and where it can be cut, and then any worker
//! parses any span of it.

mod blocks;
mod csv;
mod json;
mod stream;

use std::io::Read;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema, SchemaRef};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use self::blocks::{Broken, Span, Surveyed};
use self::csv::Csv;
pub(crate) use self::csv::CsvOptions;
use self::stream::{Packing, Stream};
use super::file::Parcels;
use super::format::{Format, ReadOptions};
use super::{Chunk, Found, Hints, Wanted};
use crate::model::error::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct TextFile {
    packing: Packing,
    /// It is Windows-1252, which each span is turned from.
    is_legacy: bool,
    spans: Vec<Span>,
    /// `None` for JSON Lines.
    csv: Option<Csv>,
    pub digest: String,
}

impl TextFile {
    pub(super) fn open(
        found: &Found,
        format: Format,
        options: &ReadOptions,
        hints: Hints,
    ) -> Result<(Self, SchemaRef)> {
        let mut stream = Stream::open(found, options.csv.encoding)?;
        let sample = stream.sample()?;
        let is_json = format == Format::Jsonl || (format == Format::Text && json::starts_like(&sample.text));
        let (Surveyed { spans, is_legacy }, csv, fields) = if is_json {
            json::survey(&mut stream, &sample, hints).map(|(surveyed, fields)| (surveyed, None, fields))?
        } else {
            Csv::survey(&mut stream, &sample, options, hints)
                .map(|(surveyed, csv, fields)| (surveyed, Some(csv), fields))?
        };
        Ok((
            Self { packing: stream.packing.clone(), is_legacy, spans, csv, digest: stream.hash.digest() },
            Arc::new(Schema::new(fields)),
        ))
    }

    pub fn is_json(&self) -> bool {
        self.csv.is_none()
    }

    pub fn names_its_columns(&self) -> bool {
        self.csv.as_ref().is_none_or(Csv::has_header)
    }

    /// How it was read, for messages.
    pub fn describe(&self) -> String {
        self.csv.as_ref().map_or("JSON Lines".to_owned(), Csv::describe)
    }

    /// What was passed over.
    pub fn warnings(&self) -> Vec<String> {
        self.csv.as_ref().map(|csv| csv.warnings.clone()).unwrap_or_default()
    }

    /// The columns that it writes with a decimal comma.
    pub fn decimal_commas(&self) -> impl Iterator<Item = &str> {
        self.csv.iter().flat_map(Csv::decimal_commas)
    }

    /// Those whose points were taken for decimal ones, though each has three digits after it.
    pub fn guessed_points(&self) -> impl Iterator<Item = &str> {
        self.csv.iter().flat_map(Csv::guessed_points)
    }

    /// Why a column is not taken for numbers.
    pub fn why_text(&self, column: &str) -> Option<String> {
        self.csv.as_ref()?.why_text(column)
    }

    pub(super) fn is_all_null(&self, column: usize) -> bool {
        self.csv.as_ref().is_some_and(|csv| csv.is_all_null(column))
    }

    pub(super) fn is_declared(&self, column: usize) -> bool {
        self.csv.as_ref().is_some_and(|csv| csv.is_declared(column))
    }

    pub(super) fn is_stream(&self) -> bool {
        self.packing != Packing::default()
    }

    pub(super) fn chunks(&self) -> Vec<Chunk> {
        let mut before = 0;
        let chunk = |(index, span): (usize, &Span)| {
            before += span.rows;
            Chunk {
                parts: index..index + 1,
                before: before - span.rows,
                rows: 0..span.rows,
                bytes: span.bytes.end - span.bytes.start,
            }
        };
        self.spans.iter().enumerate().map(chunk).collect()
    }

    pub(super) fn parcels(&self, found: &Found) -> Result<Parcels> {
        let (mut reader, found, mut at) = (self.packing.unpack(found.reader()?, found)?, found.clone(), 0);
        Ok(Box::new(self.chunks().into_iter().zip(self.spans.clone()).map(move |(chunk, span)| {
            let mut text = Vec::with_capacity(chunk.bytes as usize);
            let skipped = std::io::copy(&mut (&mut reader).take(span.bytes.start - at), &mut std::io::sink());
            skipped
                .and_then(|_| (&mut reader).take(chunk.bytes).read_to_end(&mut text))
                .map_err(|error| stream::failed(&found, error))?;
            at = span.bytes.end;
            Ok((chunk, text.into()))
        })))
    }

    /// The wanted columns, in the types that are wanted.
    pub(super) fn read(
        &self,
        found: &Found,
        chunk: &Chunk,
        parcel: Option<Bytes>,
        wanted: &[Wanted],
    ) -> Result<RecordBatch> {
        let span = &self.spans[chunk.parts.start];
        let mut text = Vec::from(parcel.map_or_else(|| found.read(span.bytes.clone()), Ok)?);
        if self.is_legacy {
            text = encoding_rs::WINDOWS_1252.decode_without_bom_handling(&text).0.into_owned().into_bytes();
        }
        let (fields, rows): (Vec<&Field>, _) =
            (wanted.iter().map(|wanted| wanted.field.as_ref()).collect(), span.rows as usize);
        let parsed: Result<(usize, Vec<ArrayRef>), Broken> = match &self.csv {
            Some(csv) => csv
                .check_types(&fields)
                .map_err(|problem| found.bad(problem))
                .map(|()| csv.parse(&mut text, &fields, rows))?,
            None => json::parse(&text, &fields),
        };
        let (found_rows, columns) = parsed.map_err(|broken| found.bad(broken.describe(&text, span.line)))?;
        if found_rows != rows {
            return Err(found.changed());
        }
        let schema = Arc::new(Schema::new(wanted.iter().map(|wanted| wanted.field.clone()).collect::<Vec<_>>()));
        RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
            .map_err(Error::internal)
    }
}
