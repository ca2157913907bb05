//! Decodes a column that has a dictionary into that dictionary and a narrow code for each row.
//!
//! The `parquet` crate does so only for text, in 32 bits, and not once a writer has gone over to plain pages.

use std::sync::Arc;

use arrow_array::types::{UInt8Type, UInt16Type, UInt32Type};
use arrow_array::{ArrayRef, BinaryArray, StringArray, make_array};
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use shardmill_kernels::unpacking::{RunReader, count_set, fill_levels, increment_below};
use shardmill_kernels::{Codes, Width, dictionary_array};

use super::bytes::Source;
use crate::source::chunk::LARGEST_BATCH;

/// The levels and indices of so many rows stay in the first cache.
const BLOCK_ROWS: usize = 2048;

fn damaged(problem: &str) -> ParquetError {
    ParquetError::General(problem.to_owned())
}

fn cut_short() -> ParquetError {
    damaged("a page ends before its last row")
}

fn past_the_end() -> ParquetError {
    damaged("an index lies past the end of its dictionary")
}

pub(super) fn is_dictionary(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
}

/// Whether a column that is not nested can be decoded here, into values of that type.
pub(super) fn suits(chunk: &ColumnChunkMetaData, data_type: &DataType) -> bool {
    let column = chunk.column_descr();
    let is_stored_so = matches!(
        (chunk.column_type(), data_type),
        (Type::INT32, DataType::Int32)
            | (Type::INT64, DataType::Int64)
            | (Type::FLOAT, DataType::Float32)
            | (Type::DOUBLE, DataType::Float64)
            | (Type::BYTE_ARRAY, DataType::Utf8 | DataType::Binary)
    );
    // parquet-mr names this one for the levels that a column does not have.
    #[allow(deprecated)]
    let is_known = |own| is_dictionary(own) || matches!(own, Encoding::PLAIN | Encoding::RLE | Encoding::BIT_PACKED);
    let has_levels_in_runs = column.max_def_level() == 0 || chunk.encodings().any(|own| own == Encoding::RLE);
    cfg!(target_endian = "little")
        && is_stored_so
        && (column.max_rep_level() == 0 && column.max_def_level() <= 1)
        && has_levels_in_runs
        && chunk.encodings().any(is_dictionary)
        && chunk.encodings().all(is_known)
}

/// Values end to end. The first is null, so that its code is 0.
#[derive(Clone)]
struct Values {
    data_type: DataType,
    bytes: Vec<u8>,
    /// Where each text starts, and the last ends.
    offsets: Vec<i32>,
    count: usize,
}

impl Values {
    fn new(data_type: &DataType) -> Self {
        let bytes = vec![0; data_type.primitive_width().unwrap_or(0)];
        Self { data_type: data_type.clone(), bytes, offsets: vec![0, 0], count: 1 }
    }

    /// A copy with room for so many more values, if they are as long as these.
    fn with_room(&self, more: usize) -> Self {
        let bytes = (self.bytes.len() / self.count + 1).saturating_mul(more).min(LARGEST_BATCH as usize);
        let mut copy = Self {
            bytes: Vec::with_capacity(self.bytes.len() + bytes),
            offsets: Vec::new(),
            ..Self::new(&self.data_type)
        };
        copy.bytes.extend_from_slice(&self.bytes);
        copy.offsets.reserve(self.offsets.len() + more);
        copy.offsets.extend_from_slice(&self.offsets);
        Self { count: self.count, ..copy }
    }

    /// Takes so many values off the start of a plain page.
    fn take_plain(&mut self, page: &mut Bytes, count: usize) -> Result<()> {
        let mut rest = &page[..];
        match self.data_type.primitive_width() {
            Some(width) => self.bytes.extend_from_slice(rest.split_off(..count * width).ok_or_else(cut_short)?),
            None => {
                for _ in 0..count {
                    self.take_text(&mut rest)?;
                }
            }
        }
        self.count += count;
        *page = page.slice(page.len() - rest.len()..);
        Ok(())
    }

    #[inline(always)]
    fn take_text(&mut self, page: &mut &[u8]) -> Result<()> {
        let (length, rest) = page.split_first_chunk().ok_or_else(cut_short)?;
        let (text, after) = rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(cut_short)?;
        let end = self.bytes.len() + text.len();
        match rest.first_chunk::<16>() {
            // A copy of fixed size is one instruction.
            Some(window) if text.len() <= window.len() => {
                self.bytes.extend_from_slice(window);
                self.bytes.truncate(end);
            }
            _ => self.bytes.extend_from_slice(text),
        }
        self.offsets.push(i32::try_from(end).map_err(|_| damaged("a batch has more than 2 GiB of text"))?);
        *page = after;
        Ok(())
    }

    fn into_array(self) -> Result<ArrayRef> {
        let mut valid = BooleanBufferBuilder::new(self.count);
        valid.append(false);
        valid.append_n(self.count - 1, true);
        let nulls = Some(NullBuffer::new(valid.finish()));
        let offsets = OffsetBuffer::new(self.offsets.into());
        Ok(match self.data_type {
            DataType::Utf8 => Arc::new(StringArray::try_new(offsets, self.bytes.into(), nulls)?),
            DataType::Binary => Arc::new(BinaryArray::try_new(offsets, self.bytes.into(), nulls)?),
            numbers => {
                let aligned = Buffer::from_slice_ref(&self.bytes);
                make_array(ArrayData::builder(numbers).len(self.count).add_buffer(aligned).nulls(nulls).build()?)
            }
        })
    }
}

/// What is left of a data page.
#[derive(Default)]
struct OpenPage {
    rows: usize,
    /// How many of those are null, if its header says.
    nulls: Option<usize>,
    /// `None` in a column that can have no null.
    levels: Option<(Bytes, RunReader)>,
    values: Bytes,
    /// `None` in a plain page.
    indices: Option<RunReader>,
}

impl OpenPage {
    fn of(page: Page, is_nullable: bool) -> Result<Self> {
        let nulls = if let Page::DataPageV2 { num_nulls, .. } = page { Some(num_nulls as usize) } else { None };
        let (bytes, rows, encoding, levels) = match page {
            Page::DataPage { buf, num_values, encoding, .. } if !is_nullable => (buf, num_values, encoding, 0..0),
            Page::DataPage { buf, num_values, encoding, def_level_encoding: Encoding::RLE, .. } => {
                let length = u32::from_le_bytes(*buf.first_chunk().ok_or_else(cut_short)?);
                (buf, num_values, encoding, 4..4 + length as usize)
            }
            Page::DataPageV2 { buf, num_values, encoding, def_levels_byte_len, rep_levels_byte_len, .. } => {
                let start = rep_levels_byte_len as usize;
                (buf, num_values, encoding, start..start + def_levels_byte_len as usize)
            }
            _ => return Err(damaged("a page is of another kind than the footer gives")),
        };
        if levels.end > bytes.len() {
            return Err(cut_short());
        }
        let mut values = bytes.slice(levels.end..);
        let mut indices = None;
        if is_dictionary(encoding) {
            // A page of nulls may have no byte for the width.
            let width = values.split_to(values.len().min(1)).first().copied().unwrap_or(0);
            indices = Some(RunReader::new(width).ok_or_else(|| damaged("an index has more than 32 bits"))?);
        } else if encoding != Encoding::PLAIN {
            return Err(damaged("a page has another encoding than the footer gives"));
        }
        let levels = RunReader::new(1).filter(|_| is_nullable).map(|reader| (bytes.slice(levels), reader));
        Ok(Self { rows: rows as usize, nulls, levels, values, indices })
    }

    /// Notes that so many rows have been read, of which so many have a value.
    fn advance(&mut self, rows: usize, present: usize) -> Result<()> {
        self.rows -= rows;
        if let Some(nulls) = &mut self.nulls {
            let left = nulls.checked_sub(rows - present).filter(|&left| left <= self.rows);
            *nulls = left.ok_or_else(|| damaged("a page has other nulls than its header gives"))?;
        }
        Ok(())
    }

    /// Reads the next rows' levels, unless all are 1. Returns how many of those rows have a value.
    fn read_levels(&mut self, levels: &mut [u32]) -> Option<usize> {
        let Some((bytes, reader)) = &mut self.levels else { return Some(levels.len()) };
        if reader.skip_repeats(bytes, 1, levels.len())? {
            return Some(levels.len());
        }
        reader.read(bytes, levels)?;
        Some(count_set(levels))
    }
}

pub(super) struct CodedReader {
    pages: SerializedPageReader<Source>,
    page: OpenPage,
    /// How many rows the later pages should have.
    later_rows: usize,
    is_nullable: bool,
    dictionary: Values,
    /// The same, for the batches that have no plain page.
    dictionary_array: ArrayRef,
}

impl CodedReader {
    /// For a chunk that [`suits`]. `None` if it does not start with a dictionary of at most so many values.
    pub fn open(source: &Source, chunk: &ColumnChunkMetaData, data_type: &DataType, most: u64) -> Result<Option<Self>> {
        let mut pages = SerializedPageReader::new(Arc::new(source.clone()), chunk, chunk.num_values() as usize, None)?;
        let (mut bytes, count) = match pages.get_next_page()? {
            Some(Page::DictionaryPage { buf, num_values, .. }) if u64::from(num_values) <= most => (buf, num_values),
            _ => return Ok(None),
        };
        let mut dictionary = Values::new(data_type);
        dictionary.bytes.reserve(bytes.len());
        dictionary.take_plain(&mut bytes, count as usize)?;
        Ok(Some(Self {
            pages,
            page: OpenPage::default(),
            later_rows: chunk.num_values() as usize,
            is_nullable: chunk.column_descr().max_def_level() > 0,
            dictionary_array: dictionary.clone().into_array()?,
            dictionary,
        }))
    }

    /// Passes over the first rows. Pages that lie wholly among them are not unpacked.
    pub fn skip(&mut self, mut rows: usize) -> Result<()> {
        while let Some(next) = self.pages.peek_next_page()?
            && let Some(own) = next.num_rows.or(next.num_levels).filter(|&own| own <= rows)
        {
            self.pages.skip_next_page()?;
            self.count_page(own)?;
            rows -= own;
        }
        while rows > 0 {
            let part = rows.min(64 * BLOCK_ROWS);
            self.decode(part)?;
            rows -= part;
        }
        Ok(())
    }

    /// A page with a row too many would move all later rows against those of the other columns.
    fn count_page(&mut self, rows: usize) -> Result<()> {
        let left = self.later_rows.checked_sub(rows);
        self.later_rows = left.ok_or_else(|| damaged("a column has more rows than the footer gives"))?;
        Ok(())
    }

    /// The next rows. A value of a plain page gets an entry of its own, so entries may repeat.
    pub fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        let (codes, with_plain) = self.decode(rows)?;
        let values = with_plain.map_or_else(|| Ok(self.dictionary_array.clone()), Values::into_array)?;
        let array: Option<ArrayRef> = match codes.into() {
            Width::One(codes) => dictionary_array::<UInt8Type>(codes, values).map(|own| Arc::new(own) as _),
            Width::Two(codes) => dictionary_array::<UInt16Type>(codes, values).map(|own| Arc::new(own) as _),
            Width::Four(codes) => dictionary_array::<UInt32Type>(codes, values).map(|own| Arc::new(own) as _),
        };
        array.ok_or_else(past_the_end)
    }

    /// Also returns the dictionary with the values of plain pages after it, if the rows have any.
    fn decode(&mut self, rows: usize) -> Result<(Codes, Option<Values>)> {
        let mut codes = Codes::with_capacity(rows, self.dictionary.count);
        let mut with_plain: Option<Values> = None;
        let mut levels = [0; BLOCK_ROWS];
        let mut numbers = [0; BLOCK_ROWS + 8];
        while codes.len() < rows {
            while self.page.rows == 0 {
                let page = self.pages.get_next_page()?.ok_or_else(|| damaged("a column ends before its last row"))?;
                self.page = OpenPage::of(page, self.is_nullable)?;
                self.count_page(self.page.rows)?;
            }
            let page = &mut self.page;
            let levels = &mut levels[..page.rows.min(rows - codes.len()).min(BLOCK_ROWS)];
            let present = &mut numbers[..page.read_levels(levels).ok_or_else(cut_short)?];
            page.advance(levels.len(), present.len())?;
            if let Some(indices) = &mut page.indices {
                indices.read(&page.values, present).ok_or_else(cut_short)?;
                if !increment_below(present, self.dictionary.count as u32 - 1) {
                    return Err(past_the_end());
                }
            } else {
                let values = with_plain.get_or_insert_with(|| self.dictionary.with_room(rows - codes.len()));
                present.iter_mut().zip(values.count as u32..).for_each(|(code, next)| *code = next);
                values.take_plain(&mut page.values, present.len())?;
                codes.widen(rows);
            }
            if present.len() == levels.len() {
                codes.extend(present);
            } else {
                fill_levels(levels, &numbers);
                codes.extend(levels);
            }
        }
        Ok((codes, with_plain))
    }
}
