//! Reads Parquet files, a row group at a time.

pub(crate) mod bytes;
mod coded;
mod footer;
mod logical;
mod thrift;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;
use parquet::column::page::{Page, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Result, catch_panic};

use self::bytes::Source as ByteSource;
use self::coded::{CodedReader, is_dictionary};
use self::logical::Typing;
use super::saved;
use crate::model::conform::conform;
use crate::source::chunk::{BATCH_ROWS, LARGEST_BATCH};
use crate::source::facts::{Facts, FileFacts, Loss};
use crate::source::{Chunk, Found, Hints, Reader, RecordBatches, Source, Wanted};

pub(crate) struct ParquetSource;

impl Source for ParquetSource {
    fn open(&self, file: &Found, hints: Hints, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        if let Some(saved) = saved {
            return saved::restore::<ParquetFile>(saved);
        }
        let file = ParquetFile::open_as(file, hints.reading.as_first_released)?;
        Ok(Box::new(file.with_batch_bytes(hints.batch_bytes)))
    }

    fn extensions(&self) -> &[&str] {
        &["parquet", "parq", "pq"]
    }

    /// A CSV file's header may start with `PAR1` too.
    fn recognizes(&self, start: &[u8]) -> bool {
        matches!(start, [b'P', b'A', b'R', b'1', next, ..] if !next.is_ascii_graphic() && !next.is_ascii_whitespace())
    }

    /// A file has no footer until it is whole.
    fn detects_partial_files(&self) -> bool {
        true
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ParquetFile {
    found: Found,
    typing: Typing,
    /// The top-level columns that are INT96 times.
    int96: Vec<usize>,
    batch_bytes: u64,
    /// Another process reads it again.
    #[serde(skip)]
    footer: OnceLock<ArrowReaderMetadata>,
}

impl ParquetFile {
    pub fn open(found: &Found) -> Result<Self> {
        Self::open_as(found, false)
    }

    pub(super) fn with_batch_bytes(self, batch_bytes: u64) -> Self {
        Self { batch_bytes, ..self }
    }

    fn open_as(found: &Found, as_first_released: bool) -> Result<Self> {
        let typing = |nanoseconds: Vec<usize>| Typing { nanoseconds, as_first_released };
        let footer = footer::load(found, &typing(Vec::new()))?;
        let mut int96 = footer::int96_columns(&footer);
        let metadata = footer.metadata().clone();
        int96.retain(|&column| !footer.schema().field(column).data_type().is_nested());
        let with = |typing: Typing, footer: ArrowReaderMetadata| Self {
            found: found.clone(),
            typing,
            int96: int96.clone(),
            batch_bytes: LARGEST_BATCH,
            footer: footer.into(),
        };
        let file = with(typing(Vec::new()), footer);
        if int96.is_empty() {
            return Ok(file);
        }
        let retyped = |typing: Typing| -> Result<Self> {
            let footer = footer::typed(metadata.clone(), &typing).map_err(|error| found.bad(error))?;
            Ok(with(typing, footer))
        };
        let fine = retyped(typing(int96.clone()))?;
        let mut needed = Vec::new();
        for &column in &int96 {
            needed.extend(file.needs_nanoseconds(&fine, column)?.then_some(column));
        }
        retyped(typing(needed))
    }

    /// Whether some time of an INT96 column is finer than a microsecond, and all lie in the years that nanoseconds reach.
    fn needs_nanoseconds(&self, fine: &Self, column: usize) -> Result<bool> {
        let wanted = [Wanted::plain(self.footer()?.schema().fields()[column].clone())];
        let mut is_finer = false;
        for chunk in self.chunks(1) {
            for (coarse, fine) in self.read(&chunk, &wanted)?.zip(fine.read(&chunk, &wanted)?) {
                let coarse = coarse?;
                let fine = fine?;
                let coarse = coarse.column(0).as_primitive_opt::<TimestampMicrosecondType>().into_iter().flatten();
                let fine = fine.column(0).as_primitive_opt::<TimestampNanosecondType>().into_iter().flatten();
                for (micros, nanos) in coarse.flatten().zip(fine.flatten()) {
                    let Some(scaled) = micros.checked_mul(1000) else { return Ok(false) };
                    is_finer |= scaled != nanos;
                }
            }
        }
        Ok(is_finer)
    }

    fn footer(&self) -> Result<&ArrowReaderMetadata> {
        match self.footer.get() {
            Some(footer) => Ok(footer),
            None => footer::load(&self.found, &self.typing).map(|footer| self.footer.get_or_init(|| footer)),
        }
    }

    pub fn metadata(&self) -> Result<&Arc<ParquetMetaData>> {
        Ok(self.footer()?.metadata())
    }

    pub fn row_groups(&self) -> &[RowGroupMetaData] {
        self.metadata().map_or(&[], |metadata| metadata.row_groups())
    }

    /// Text is decoded straight into the form that is wanted.
    fn types_to_decode(&self, footer: &ArrowReaderMetadata, group: &RowGroupMetaData, wanted: &[Wanted]) -> SchemaRef {
        let places = places_in(footer.schema());
        let mut fields = footer.schema().fields().to_vec();
        for wanted in wanted {
            let Some(&(index, field)) = places.get(wanted.field.name().as_str()) else { continue };
            // INT96 does not say whether it has a zone, so it has the dataset's.
            if let (DataType::Timestamp(unit, _), DataType::Timestamp(_, zone)) =
                (field.data_type(), wanted.field.data_type())
                && self.int96.contains(&index)
            {
                fields[index] = Arc::new(Field::clone(field).with_data_type(DataType::Timestamp(*unit, zone.clone())));
            }
            let values =
                if let DataType::Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
            let Some(values) = byte_array_type(values) else { continue };
            let is_alike = byte_array_type(wanted.field.data_type()) == Some(values.clone());
            // A chunk that fell back to plain pages would have its dictionary built again, which is slower than none.
            let data_type = match is_alike {
                true if wanted.as_dictionary && self.flat_chunk(group, index).is_some_and(is_all_dictionary) => {
                    DataType::Dictionary(Box::new(DataType::Int32), Box::new(values))
                }
                true => wanted.field.data_type().clone(),
                false => values,
            };
            fields[index] = Arc::new(Field::clone(field).with_data_type(data_type));
        }
        Arc::new(Schema::new(fields))
    }

    /// A reader of codes for the column at `place`, if those are wanted and its dictionary is small beside a batch of
    /// so many rows.
    fn open_coded(
        &self,
        source: &ByteSource,
        chunk: &Chunk,
        place: usize,
        wanted: &Wanted,
        rows: u64,
    ) -> Result<Option<CodedReader>, ParquetError> {
        let data_type = wanted.field.data_type();
        let group = &self.row_groups()[chunk.parts.start];
        let column = self.flat_chunk(group, place).filter(|column| column.num_values() == group.num_rows());
        let Some(column) = column else { return Ok(None) };
        let is_alike = self.footer().is_ok_and(|footer| {
            let own = footer.schema().field(place).data_type();
            let own = if let DataType::Dictionary(_, values) = own { values } else { own };
            own == data_type || byte_array_type(own).as_ref() == Some(data_type)
        });
        // Values that get ids have to be hashed otherwise, so for those even a part of a dictionary pays.
        let pays = wanted.as_dictionary || (data_type.is_numeric() && is_all_dictionary(column));
        if !(wanted.as_codes && is_alike && pays && coded::suits(column, data_type)) {
            return Ok(None);
        }
        let most = if wanted.as_dictionary { 2 * rows } else { rows / 2 };
        let Some(mut reader) = CodedReader::open(source, column, data_type, most)? else { return Ok(None) };
        reader.skip(chunk.rows.start as usize)?;
        Ok(Some(reader))
    }

    /// The data of a top-level column that is not nested.
    fn flat_chunk<'a>(&self, group: &'a RowGroupMetaData, column: usize) -> Option<&'a ColumnChunkMetaData> {
        let footer = self.footer().ok()?;
        let leaves = footer.parquet_schema();
        let field = footer.schema().field(column);
        // Leaves lie in the order of their columns.
        let mut leaf = 0;
        let mut end = leaves.num_columns();
        while leaf < end {
            let middle = leaf.midpoint(end);
            if leaves.get_column_root_idx(middle) < column { leaf = middle + 1 } else { end = middle }
        }
        if field.data_type().is_nested() { None } else { group.columns().get(leaf) }
    }
}

impl Reader for ParquetFile {
    /// With what its logical types say beyond Arrow's types. Only the process that opened the file asks.
    fn schema(&self) -> SchemaRef {
        Arc::new(self.footer().map_or(Schema::empty(), logical::with_extensions))
    }

    /// The file's rows, with each large row group cut into at most `parts`.
    fn chunks(&self, parts: usize) -> Vec<Chunk> {
        let mut chunks = Vec::new();
        let mut before = 0;
        for (index, group) in self.row_groups().iter().enumerate() {
            let rows = group.num_rows() as u64;
            let parts = rows.div_ceil(batch_rows(group, 0, LARGEST_BATCH)).min(parts as u64);
            let bytes = || (group.total_byte_size().max(0) as u64 + rows * group.num_columns() as u64) / parts;
            let rows_of = |part: u64| rows * part / parts..rows * (part + 1) / parts;
            chunks.extend((0..parts).map(|part| Chunk {
                parts: index..index + 1,
                before,
                rows: rows_of(part),
                bytes: bytes(),
            }));
            before += rows;
        }
        chunks
    }

    /// The wanted columns that the file has, in its own types.
    fn read(&self, chunk: &Chunk, wanted: &[Wanted]) -> Result<RecordBatches> {
        let footer = self.footer()?;
        let group = self.row_groups().get(chunk.parts.start).ok_or_else(|| self.found.changed())?;
        let places = places_in(footer.schema());
        let place_of = |wanted: &Wanted| places.get(wanted.field.name().as_str()).map(|&(index, _)| index);
        let projection = ProjectionMask::roots(footer.parquet_schema(), wanted.iter().filter_map(place_of));
        let leaves = group.columns().iter().enumerate().filter(|(leaf, _)| projection.leaf_included(*leaf));
        let ranges = catch_panic(|| {
            leaves.map(|(_, column)| column.byte_range()).map(|(start, length)| start..start + length).collect()
        });
        let source = ByteSource::new(&self.found, ranges.unwrap_or_default())?;
        let (mut reader, mut coded) = source.decoding(|| {
            let options = ArrowReaderOptions::new().with_schema(self.types_to_decode(footer, group, wanted));
            let footer =
                ArrowReaderMetadata::try_new(footer.metadata().clone(), options).unwrap_or_else(|_| footer.clone());
            let mut repeated: u64 = 0;
            for (leaf, column) in group.columns().iter().enumerate().filter(|(leaf, _)| projection.leaf_included(*leaf))
            {
                let field = footer.schema().field(footer.parquet_schema().get_column_root_idx(leaf));
                if !matches!(field.data_type(), DataType::Dictionary(..)) {
                    repeated = repeated.saturating_add(repeated_bytes(&source, column)?);
                }
            }
            let rows = chunk.rows().div_ceil(chunk.rows().div_ceil(batch_rows(group, repeated, self.batch_bytes)));
            let mut coded = Vec::new();
            let mut others = Vec::new();
            for (wanted, place) in wanted.iter().filter_map(|wanted| Some((wanted, place_of(wanted)?))) {
                match self.open_coded(&source, chunk, place, wanted, rows)? {
                    Some(reader) => coded.push((wanted.field.name().clone(), reader)),
                    None => others.push(place),
                }
            }
            let projection = ProjectionMask::roots(footer.parquet_schema(), others);
            let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(source.clone(), footer)
                .with_row_groups(vec![chunk.parts.start])
                .with_projection(projection)
                .with_batch_size(rows as usize);
            if chunk.rows() < group.num_rows() as u64 {
                builder = builder.with_offset(chunk.rows.start as usize).with_limit(chunk.rows() as usize);
            }
            builder.build().map(|reader| (reader, coded))
        })?;
        let mut left = Some(chunk.rows());
        Ok(Box::new(std::iter::from_fn(move || {
            let rows = left.take()?;
            match source.decoding(|| reader.next().map(|batch| with_coded(batch?, &mut coded)).transpose()) {
                Ok(None) if rows == 0 => None,
                Ok(Some(batch)) if batch.num_rows() as u64 <= rows => {
                    left = Some(rows - batch.num_rows() as u64);
                    Some(Ok(batch))
                }
                Ok(_) => Some(Err(source.damaged("a row group does not hold the rows that the footer gives"))),
                Err(error) => Some(Err(error)),
            }
        })))
    }

    fn save(&self) -> Vec<u8> {
        saved::save(self)
    }

    fn facts(&self) -> FileFacts<'_> {
        FileFacts(self)
    }
}

impl Facts for ParquetFile {
    fn row_groups(&self) -> &[RowGroupMetaData] {
        Self::row_groups(self)
    }

    fn describe(&self) -> Option<String> {
        Some("Parquet".to_owned())
    }

    fn pandas_metadata(&self) -> Option<&str> {
        logical::footer_entry(self.metadata().ok()?, "pandas")
    }

    /// Whether the footer shows that the column has no value.
    fn is_all_null(&self, column: usize) -> bool {
        self.row_groups().iter().all(|group| {
            let nulls = self.flat_chunk(group, column).and_then(|chunk| chunk.statistics()?.null_count_opt());
            group.num_rows() == 0 || nulls == Some(group.num_rows() as u64)
        })
    }

    /// The least and the greatest value that the footer gives for a column of a chunk, in the field's type.
    fn bounds(&self, chunk: &Chunk, field: &Field) -> Option<[ArrayRef; 2]> {
        let footer = self.footer().ok()?;
        let group = self.row_groups().get(chunk.parts.start)?;
        let (index, own) = footer.schema().fields().find(field.name())?;
        let column = self.flat_chunk(group, index)?;
        // Old writers compared everything as signed, and INT96 has no order at all.
        let is_signed = own.data_type().is_signed_integer() || own.data_type().is_temporal();
        if column.column_type() == Type::INT96 || (column.statistics()?.is_min_max_deprecated() && !is_signed) {
            return None;
        }
        let converter = StatisticsConverter::try_new(field.name(), footer.schema(), footer.parquet_schema()).ok()?;
        let bounds = catch_panic(|| [converter.row_group_mins([group]), converter.row_group_maxes([group])]).ok()?;
        let [low, high] = bounds.map(|bound| conform(bound.ok()?, field).ok());
        Some([low?, high?])
    }

    fn loss(&self, column: usize) -> Option<Loss> {
        logical::loss(self.footer().ok()?, column)
    }

    fn has_unknown_zone(&self, column: usize) -> bool {
        self.int96.contains(&column)
    }

    fn read_otherwise(&self) -> Vec<(usize, &'static str)> {
        self.footer().map(logical::read_otherwise).unwrap_or_default()
    }
}

/// Adds the same rows of the columns that are read as codes, each of which comes with its name.
fn with_coded(batch: RecordBatch, coded: &mut [(String, CodedReader)]) -> Result<RecordBatch, ParquetError> {
    let (schema, mut columns, rows) = batch.into_parts();
    let mut fields = schema.fields().to_vec();
    for (name, reader) in coded {
        let column = reader.read(rows)?;
        fields.push(Arc::new(Field::new(name.as_str(), column.data_type().clone(), true)));
        columns.push(column);
    }
    let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
    Ok(RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
}

/// Each column by its name. The schema's own search goes through all of them.
fn places_in(schema: &Schema) -> HashMap<&str, (usize, &FieldRef)> {
    schema.fields().iter().enumerate().map(|(index, field)| (field.name().as_str(), (index, field))).collect()
}

/// `repeated` are further bytes, of text that only its dictionaries tell of.
fn batch_rows(group: &RowGroupMetaData, repeated: u64, batch_bytes: u64) -> u64 {
    // Dictionaries and runs hide how large the values are once they are repeated.
    let decoded = |chunk: &ColumnChunkMetaData| {
        let width = match chunk.column_type() {
            Type::BOOLEAN => 1,
            Type::INT32 | Type::FLOAT | Type::BYTE_ARRAY => 4,
            Type::INT64 | Type::DOUBLE | Type::INT96 => 8,
            Type::FIXED_LEN_BYTE_ARRAY => chunk.column_descr().type_length().into(),
        };
        // An element of a list is decoded with two levels, of two bytes each.
        let levels = if chunk.column_descr().max_rep_level() > 0 { 4 } else { 0 };
        let values = chunk.num_values().saturating_mul(width + levels);
        values.max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)).max(chunk.uncompressed_size()).max(0) as u64
    };
    let bytes = group.columns().iter().map(decoded).fold(repeated, u64::saturating_add);
    (batch_bytes / (bytes / (group.num_rows() as u64).max(1)).max(1)).clamp(1, BATCH_ROWS)
}

/// What a column of text takes once its dictionary is resolved, where the footer does not say.
fn repeated_bytes(source: &ByteSource, chunk: &ColumnChunkMetaData) -> Result<u64, ParquetError> {
    let is_hidden = chunk.unencoded_byte_array_data_bytes().is_none() && is_all_dictionary(chunk);
    if chunk.column_type() != Type::BYTE_ARRAY || !is_hidden {
        return Ok(0);
    }
    match SerializedPageReader::new(Arc::new(source.clone()), chunk, 0, None)?.get_next_page()? {
        Some(Page::DictionaryPage { buf, num_values, .. }) => {
            Ok((buf.len() as u64 / u64::from(num_values).max(1)).saturating_mul(chunk.num_values().max(0) as u64))
        }
        _ => Ok(0),
    }
}

pub(crate) fn byte_array_type(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Some(DataType::Utf8),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Some(DataType::Binary),
        _ => None,
    }
}

fn is_all_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    match chunk.page_encoding_stats_mask() {
        Some(pages) => chunk.dictionary_page_offset().is_some() && pages.encodings().all(is_dictionary),
        // Writers that keep no such record, as DuckDB and Polars, do not fall back within a chunk.
        None => chunk.encodings().any(is_dictionary),
    }
}

pub(crate) fn footer_of(path: &std::path::Path) -> Result<Arc<ParquetMetaData>> {
    footer_in(&Found::at(path)?)
}

pub(crate) fn footer_in(file: &Found) -> Result<Arc<ParquetMetaData>> {
    ParquetFile::open(file)?.metadata().cloned()
}
