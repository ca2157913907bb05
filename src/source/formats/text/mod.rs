//! Text formats. A file is read twice: a survey finds its types, its rows and where it can be cut, and then any worker
//! parses any span of it.

mod blocks;
mod csv;
mod json;
mod json_array;
mod packing;
mod stream;

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema, SchemaRef};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::text::LEGACY;

use self::blocks::{Span, Surveyed};
pub(crate) use self::csv::is_null_word;
use self::csv::{Csv, Escape};
use self::json::Json;
use self::packing::Packing;
use self::stream::Stream;
use super::saved;
use crate::source::chunk::Parcels;
use crate::source::facts::{Facts, FileFacts};
use crate::source::near::NearType;
use crate::source::{Chunk, Found, Hints, Reader, RecordBatches, Source, Wanted};

/// Files that would be read as nonsense: their first bytes, what they are, and the remedy.
const OTHER_FILES: [(&[u8], &str, &str); 4] = [
    (b"\xd0\xcf\x11\xe0", "a spreadsheet", "save it as CSV"),
    (b"Obj\x01", "an Avro file", "convert it to Parquet"),
    (b"FEA1", "a Feather file of version 1", "write it as version 2"),
    (b"PARE", "an encrypted Parquet file", "decrypt it first"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TextSource {
    Csv,
    Jsonl,
    /// CSV or JSON Lines, as a file's first character tells.
    Either,
}

impl Source for TextSource {
    fn open(&self, file: &Found, hints: Hints, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        if let Some(saved) = saved {
            // What this process knows of a remote file does not travel.
            return Ok(Box::new(TextFile { found: file.clone(), ..saved::read(saved)? }));
        }
        let start = file.read(0..8)?;
        if let Some((_, what, remedy)) = OTHER_FILES.iter().find(|(mark, ..)| start.starts_with(mark)) {
            return Err(file.bad(format!("this is {what}")).with_remedy(remedy));
        }
        Ok(Box::new(TextFile::open(file, *self, hints)?))
    }

    fn extensions(&self) -> &[&str] {
        match self {
            Self::Csv => &["csv", "tsv", "psv", "tab"],
            Self::Jsonl => &["jsonl", "ndjson", "json"],
            Self::Either => &[],
        }
    }

    fn is_text(&self) -> bool {
        true
    }
}

#[derive(Serialize, Deserialize)]
struct TextFile {
    found: Found,
    #[serde(with = "crate::model::schema")]
    schema: SchemaRef,
    packing: Packing,
    /// It is Windows-1252, which each span is turned from.
    is_legacy: bool,
    spans: Vec<Span>,
    syntax: Syntax,
    digest: String,
    batch_bytes: u64,
}

#[derive(Serialize, Deserialize)]
enum Syntax {
    Csv(Csv),
    Json(Json),
}

impl TextFile {
    fn open(found: &Found, format: TextSource, hints: Hints) -> Result<Self> {
        let options = hints.reading;
        let mut stream = Stream::open(found, options.csv.encoding)?;
        let sample = stream.sample()?;
        if format == TextSource::Jsonl || (format == TextSource::Either && json::starts_like(&sample.text)) {
            let (surveyed, json, fields) = Json::survey(&mut stream, &sample, options, hints)?;
            return Self::new(found, &stream, surveyed, Syntax::Json(json), fields, hints);
        }
        let error = match Csv::survey(&mut stream, &sample, Escape::Doubled, options, hints) {
            Ok((surveyed, csv, fields)) => return Self::new(found, &stream, surveyed, Syntax::Csv(csv), fields, hints),
            Err(error) if error.kind() == ErrorKind::Input && options.csv.quotes != Some(false) => error,
            Err(error) => return Err(error),
        };
        // A backslash is an ordinary character in standard CSV, so Spark's escapes are tried only where that fails.
        let mut stream = Stream::open(found, options.csv.encoding)?;
        let sample = stream.sample()?;
        match Csv::survey(&mut stream, &sample, Escape::Backslash, options, hints) {
            Ok((surveyed, csv, fields)) if csv.has_escapes => {
                Self::new(found, &stream, surveyed, Syntax::Csv(csv), fields, hints)
            }
            Err(second) if second.kind() != ErrorKind::Input => Err(second),
            _ => Err(error),
        }
    }

    fn new(
        found: &Found,
        stream: &Stream,
        surveyed: Surveyed,
        syntax: Syntax,
        fields: Vec<Field>,
        hints: Hints,
    ) -> Result<Self> {
        Ok(Self {
            found: found.clone(),
            schema: Arc::new(Schema::new(fields)),
            packing: stream.packing.clone(),
            is_legacy: surveyed.is_legacy,
            spans: surveyed.spans,
            syntax,
            digest: stream.digest()?,
            batch_bytes: hints.batch_bytes,
        })
    }

    fn csv(&self) -> Option<&Csv> {
        if let Syntax::Csv(csv) = &self.syntax { Some(csv) } else { None }
    }

    /// The wanted columns, in the types that are wanted.
    fn parse(&self, chunk: &Chunk, text: Bytes, wanted: &[Wanted]) -> Result<RecordBatches> {
        let found = self.found.clone();
        let Span { line, rows, .. } = self.spans[chunk.parts.start];
        let mut text = Vec::from(text);
        if self.is_legacy {
            text = LEGACY.decode_without_bom_handling(&text).0.into_owned().into_bytes();
        }
        let schema = Arc::new(Schema::new(wanted.iter().map(|wanted| wanted.field.clone()).collect::<Vec<_>>()));
        let csv = match &self.syntax {
            Syntax::Csv(csv) => csv,
            Syntax::Json(json) => {
                let parts = json.parts(&text, rows, &schema, self.batch_bytes);
                return Ok(Box::new(parts.ranges.clone().into_iter().map(move |range| {
                    let parsed = parts.parse(&text, range, &fields_of(&schema));
                    batch_of(&schema, parsed.map_err(|broken| broken.locate(&found, &text, line))?)
                })));
            }
        };
        let fields = fields_of(&schema);
        csv.check_types(&fields).map_err(|error| error.in_file(&found.location))?;
        let parsed =
            csv.parse(&mut text, &fields, rows as usize).map_err(|broken| broken.locate(&found, &text, line))?;
        if parsed.0 as u64 != rows {
            return Err(found.changed());
        }
        Ok(Box::new(std::iter::once(batch_of(&schema, parsed))))
    }
}

fn fields_of(schema: &Schema) -> Vec<&Field> {
    schema.fields().iter().map(AsRef::as_ref).collect()
}

fn batch_of(schema: &SchemaRef, (rows, columns): (usize, Vec<ArrayRef>)) -> Result<RecordBatch> {
    RecordBatch::try_new_with_options(schema.clone(), columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
        .map_err(Error::internal)
}

impl Reader for TextFile {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn chunks(&self, _workers: usize) -> Vec<Chunk> {
        let mut chunks = Vec::new();
        let mut before = 0;
        for (index, span) in self.spans.iter().enumerate() {
            chunks.push(Chunk::new(index, before..before + span.rows, span.bytes.end - span.bytes.start));
            before += span.rows;
        }
        chunks
    }

    fn read(&self, chunk: &Chunk, wanted: &[Wanted]) -> Result<RecordBatches> {
        self.read_parcel(chunk, self.found.read(self.spans[chunk.index()].bytes.clone())?, wanted)
    }

    fn save(&self) -> Vec<u8> {
        saved::save(self)
    }

    fn facts(&self) -> FileFacts<'_> {
        FileFacts(self)
    }
}

impl Facts for TextFile {
    fn is_text(&self) -> bool {
        true
    }

    fn digest(&self) -> Option<&str> {
        Some(&self.digest)
    }

    fn omits_nulls(&self) -> bool {
        self.csv().is_none()
    }

    fn names_its_columns(&self) -> bool {
        self.csv().is_none_or(Csv::has_header)
    }

    fn describe(&self) -> Option<String> {
        Some(match &self.syntax {
            Syntax::Csv(csv) => csv.describe(),
            Syntax::Json(json) => json.describe().to_owned(),
        })
    }

    fn warnings(&self) -> &[String] {
        match &self.syntax {
            Syntax::Csv(csv) => &csv.warnings,
            Syntax::Json(json) => &json.warnings,
        }
    }

    fn problems(&self) -> BTreeMap<String, String> {
        match &self.syntax {
            Syntax::Csv(_) => BTreeMap::new(),
            Syntax::Json(json) => json.problems.clone(),
        }
    }

    fn decimal_commas(&self) -> Vec<&str> {
        self.csv().into_iter().flat_map(Csv::decimal_commas).collect()
    }

    fn guessed_points(&self) -> Vec<&str> {
        self.csv().into_iter().flat_map(Csv::guessed_points).collect()
    }

    fn why_text(&self, column: &str) -> Option<Error> {
        match &self.syntax {
            Syntax::Csv(csv) => csv.why_text(column),
            Syntax::Json(json) => json.near_types.get(column).map(|near| near.odd.describe(column)),
        }
    }

    fn near_type(&self, column: &str) -> Option<&NearType> {
        match &self.syntax {
            Syntax::Csv(csv) => csv.near_type(column),
            Syntax::Json(json) => json.near_types.get(column),
        }
    }

    fn has_dressed_integers(&self, column: &str) -> bool {
        match &self.syntax {
            Syntax::Csv(csv) => csv.has_dressed_integers(column),
            Syntax::Json(json) => json.with_floats.contains(column),
        }
    }

    fn is_all_null(&self, column: usize) -> bool {
        self.csv().is_some_and(|csv| csv.is_all_null(column))
    }

    fn is_declared(&self, column: usize) -> bool {
        self.csv().is_some_and(|csv| csv.is_declared(column))
    }

    fn is_stream(&self) -> bool {
        self.packing != Packing::default()
    }

    fn parcels(&self) -> Result<Parcels> {
        let found = &self.found;
        let mut reader = self.packing.unpack(found.reader()?, found)?;
        let found = found.clone();
        let mut at = 0;
        Ok(Box::new(self.chunks(1).into_iter().zip(self.spans.clone()).map(move |(chunk, span)| {
            let mut text = Vec::with_capacity(chunk.bytes as usize);
            let skipped = std::io::copy(&mut (&mut reader).take(span.bytes.start - at), &mut std::io::sink());
            skipped
                .and_then(|_| (&mut reader).take(chunk.bytes).read_to_end(&mut text))
                .map_err(|error| packing::failed(&found, error))?;
            at = span.bytes.end;
            Ok((chunk, text.into()))
        })))
    }

    fn read_parcel(&self, chunk: &Chunk, parcel: Bytes, wanted: &[Wanted]) -> Result<RecordBatches> {
        self.parse(chunk, parcel, wanted)
    }
}
