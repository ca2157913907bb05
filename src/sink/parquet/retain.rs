//! Takes rows out of a shard. Lists of numbers are most of a sequence's bytes, so their bits are copied without being
//! decoded.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer};
use bytes::Bytes;
use parquet::basic::{Compression as Codec, Encoding, Type};
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::SchemaDescPtr;
use shardmill_base::error::{Error, Result};

use super::pages::{Dictionary, Pages, decompress, packed_levels, packed_runs, push_packed_levels, push_packed_runs};
use super::{Compression, Format, NewColumn};
use crate::model::lists::arrow_error;
use crate::source::formats::parquet::footer_in;
use crate::source::{Chunk, Found, InputFile, Wanted};

/// Those of a list and an item that may both be null: the repetition level takes one bit, and the definition level two.
const LIST_LEVELS: (i16, i16) = (1, 3);

impl Format {
    /// The row groups of a shard with only the rows that stay, in today's types.
    pub fn retain(&self, old: &Found, keep: BooleanArray) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<>> {
        let file = InputFile::parquet(old)?;
        if file.rows() != keep.len() as u64 {
            return Err(old.bad("it has other rows than were written"));
        }
        let footer = footer_in(old)?;
        let leaves = Arc::new(self.start(Vec::new(), false).map_err(Error::internal)?.0.schema_descr().clone());
        let format = self.clone();
        Ok(file.chunks(1)?.into_iter().map(move |chunk| {
            let keep = keep.slice(chunk.first_row() as usize, chunk.rows() as usize);
            format.retain_group(&file, &chunk, footer.row_group(chunk.index()), &leaves, &keep)
        }))
    }

    /// `leaves` are those of a new file.
    fn retain_group(
        &self,
        file: &InputFile,
        chunk: &Chunk,
        group: &RowGroupMetaData,
        leaves: &SchemaDescPtr,
        keep: &BooleanArray,
    ) -> Result<Vec<u8>> {
        let mut copied: Vec<Option<Pages>> = self.schema.fields().iter().map(|_| None).collect();
        for (leaf, old) in group.columns().iter().enumerate().take(leaves.num_columns()) {
            let new = leaves.column(leaf);
            let field = leaves.get_column_root_idx(leaf);
            let is_list = (new.max_rep_level(), new.max_def_level()) == LIST_LEVELS && new.path().parts().len() == 3;
            if is_list && old.column_descr() == &*new && old.compression() == self.compression.codec() {
                let (start, length) = old.byte_range();
                let bytes = file.found.read(start..start + length)?;
                copied[field] =
                    retain_lists(bytes, old, keep.values(), self.compression).map_err(|cause| file.found.bad(cause))?;
            }
        }
        let others = self.schema.fields().iter().zip(&copied).filter(|(_, pages)| pages.is_none());
        let wanted: Vec<Wanted> = others.map(|(field, _)| Wanted::plain(field.clone())).collect();
        let batches = file.read(chunk, None, wanted)?.collect::<Result<Vec<_>>>()?;
        let decoded = |place: usize| -> Result<ArrayRef> {
            let parts: Vec<_> = batches.iter().map(|(_, columns)| columns[place].as_ref()).collect();
            let whole = arrow_select::concat::concat(&parts).map_err(arrow_error)?;
            arrow_select::filter::filter(&whole, keep).map_err(arrow_error)
        };
        let mut next_decoded = 0;
        let statistics = group.columns().iter().any(|column| column.statistics().is_some());
        Self { statistics, ..self.clone() }.encode_columns(copied.into_iter().map(|pages| match pages {
            Some(pages) => Ok(NewColumn::Pages(pages)),
            None => {
                next_decoded += 1;
                decoded(next_decoded - 1).map(NewColumn::Array)
            }
        }))
    }
}

/// `None` where the column has to be decoded: if it is not in shardmill's own layout, or has become small beside its
/// dictionary. The dictionary stays as it is, so it may keep values that no row has any more.
fn retain_lists(
    bytes: Bytes,
    old: &ColumnChunkMetaData,
    keep: &BooleanBuffer,
    compression: Compression,
) -> Result<Option<Pages>, ParquetError> {
    let value_bytes = match old.column_type() {
        Type::INT32 | Type::FLOAT => 4,
        Type::INT64 | Type::DOUBLE => 8,
        _ => return Ok(None),
    };
    // The pages are wanted as they are stored, and `bytes` starts with the first.
    let start = old.byte_range().0 as i64;
    let stored = old
        .clone()
        .into_builder()
        .set_compression(Codec::UNCOMPRESSED)
        .set_dictionary_page_offset(old.dictionary_page_offset().map(|offset| offset - start))
        .set_data_page_offset(old.data_page_offset() - start)
        .build()?;
    let pages =
        SerializedPageReader::new(Arc::new(bytes), &stored, keep.len(), None)?.collect::<Result<Vec<_>, _>>()?;
    let (dictionary, data) = match &pages[..] {
        [Page::DataPage { encoding: Encoding::PLAIN, buf, .. }] => (None, buf),
        [
            Page::DictionaryPage { buf: entries, num_values, .. },
            Page::DataPage { encoding: Encoding::RLE_DICTIONARY, buf, .. },
        ] => {
            let count = *num_values as usize;
            (Some(Dictionary { count, size: count * value_bytes, compressed: entries.clone() }), buf)
        }
        _ => return Ok(None),
    };
    let data = decompress(data.clone(), compression)?;
    let Some(lists) = Lists::read(&data, old.num_values() as usize, dictionary.is_some(), value_bytes) else {
        return Ok(None);
    };
    let kept = lists.retain(keep).filter(|kept| kept.values > dictionary.as_ref().map_or(0, |own| own.count));
    Ok(kept.map(|kept| Pages {
        data: kept.page(dictionary.is_some()),
        plain_ids: 0,
        dictionary,
        entries: kept.entries,
        rows: keep.count_set_bits(),
    }))
}

/// A data page as three runs of bits. An entry is an item, or a list that has none.
struct Lists {
    entries: usize,
    repeated: Buffer,
    defined: Buffer,
    /// How many entries have a value, the bits that each of those takes, and the bits.
    values: usize,
    width: usize,
    bits: Buffer,
}

impl Lists {
    fn read(data: &Bytes, entries: usize, has_dictionary: bool, value_bytes: usize) -> Option<Self> {
        let mut page = &data[..];
        let repeated = packed_levels(&mut page, 1).filter(|levels| 8 * levels.len() >= entries)?.into();
        let defined = packed_levels(&mut page, 2).filter(|levels| 4 * levels.len() >= entries)?.into();
        let (width, bits): (usize, Buffer) = if has_dictionary {
            let width = usize::from(*page.split_off_first().filter(|width| **width > 0)?);
            (width, packed_runs(page, width)?.into())
        } else {
            (8 * value_bytes, data.slice_ref(page).into())
        };
        let mut lists = Self { entries, repeated, defined, values: 0, width, bits };
        lists.values = lists.values_in(0..entries);
        (lists.values * width <= 8 * lists.bits.len()).then_some(lists)
    }

    /// An entry has a value if both bits of its definition level are set.
    fn values_in(&self, entries: Range<usize>) -> usize {
        let words = self.defined.bit_chunks(2 * entries.start, 2 * entries.len());
        words.iter_padded().map(|word| (word & (word >> 1) & 0x5555_5555_5555_5555).count_ones() as usize).sum()
    }

    /// `None` if it has another number of rows.
    fn retain(&self, keep: &BooleanBuffer) -> Option<Self> {
        let is_first = !&BooleanBuffer::new(self.repeated.clone(), 0, self.entries);
        let starts: Vec<usize> = is_first.set_indices().chain([self.entries]).collect();
        if starts.len() != keep.len() + 1 {
            return None;
        }
        let [mut repeated, mut defined, mut bits] =
            [&self.repeated, &self.defined, &self.bits].map(|old| BooleanBufferBuilder::new(8 * old.len()));
        let mut next_entry = 0;
        let mut next_value = 0;
        for (first, end) in keep.set_slices() {
            let Range { start, end } = starts[first]..starts[end];
            let first_value = next_value + self.values_in(next_entry..start);
            next_value = first_value + self.values_in(start..end);
            next_entry = end;
            repeated.append_packed_range(start..end, &self.repeated);
            defined.append_packed_range(2 * start..2 * end, &self.defined);
            bits.append_packed_range(self.width * first_value..self.width * next_value, &self.bits);
        }
        Some(Self {
            entries: repeated.len(),
            values: bits.len() / self.width,
            width: self.width,
            repeated: in_whole_groups(repeated, 1),
            defined: in_whole_groups(defined, 2),
            bits: in_whole_groups(bits, self.width),
        })
    }

    fn page(&self, has_dictionary: bool) -> Vec<u8> {
        let mut page = Vec::with_capacity((self.repeated.len() + self.defined.len() + self.bits.len()) * 65 / 63 + 16);
        push_packed_levels(&mut page, &self.repeated, 1);
        push_packed_levels(&mut page, &self.defined, 2);
        if has_dictionary {
            page.push(self.width as u8);
            push_packed_runs(&mut page, &self.bits, self.width);
        } else {
            page.extend_from_slice(&self.bits[..self.values * self.width / 8]);
        }
        page
    }
}

fn in_whole_groups(mut bits: BooleanBufferBuilder, width: usize) -> Buffer {
    bits.resize(bits.len().next_multiple_of(8 * width));
    bits.finish().into_inner()
}

#[cfg(test)]
mod tests {
    use arrow_array::types::Int64Type;
    use arrow_array::{Int64Array, ListArray};
    use arrow_schema::{DataType, Field, Schema};
    use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

    use super::*;
    use crate::model::schema::item_field;

    #[test]
    fn lists_of_every_shape_lose_their_rows_again_and_again() {
        type Shape = fn(i64) -> Option<Vec<Option<i64>>>;
        let shapes: [Shape; 4] = [
            |_| Some(vec![]),
            |row| (row % 7 > 0).then(|| (0..row % 9).map(|item| (item != 2).then_some(row % 11 - item)).collect()),
            |row| Some((0..row % 40).map(|item| Some((row * 31 + item) % 300)).collect()),
            |row| Some((0..row % 5).map(|item| (item != 1).then_some(row * 100_003 + item)).collect()),
        ];
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("shard.parquet");
        let items = [DataType::Int32, DataType::Float64, DataType::Utf8];
        for (shape, (item, (_, compression))) in
            shapes.iter().flat_map(|shape| items.iter().zip(Compression::NAMES).map(move |own| (shape, own)))
        {
            let lists = ListArray::from_iter_primitive::<Int64Type, _, _>((0..900).map(shape));
            let lists = arrow_cast::cast(&lists, &DataType::List(item_field(item.clone()))).unwrap();
            let mut columns = vec![lists, Arc::new(Int64Array::from_iter_values(0..900))];
            let fields =
                ["x", "n"].iter().zip(&columns).map(|(name, own)| Field::new(*name, own.data_type().clone(), true));
            let format = Format {
                schema: Arc::new(Schema::new(Vec::from_iter(fields))),
                compression,
                repeats: true,
                statistics: false,
            };
            std::fs::write(&path, format.file_of(columns.clone()).unwrap()).unwrap();
            for stays in [|row| row % 50 != 0, |row| row % 3 == 1, |row| row == 8] as [fn(usize) -> bool; 3] {
                let keep = BooleanArray::from(BooleanBuffer::collect_bool(columns[0].len(), stays));
                columns = columns.iter().map(|own| arrow_select::filter::filter(own, &keep).unwrap()).collect();
                let mut file = format.create(Vec::new()).unwrap();
                for group in format.retain(&Found::at(&path).unwrap(), keep).unwrap() {
                    file.append(group.unwrap()).unwrap();
                }
                let file = Bytes::from(file.finish().unwrap());
                std::fs::write(&path, &file).unwrap();
                let batch = ParquetRecordBatchReader::try_new(file, 900).unwrap().next().unwrap().unwrap();
                assert!(batch.columns() == columns, "{item} in {} rows", columns[0].len());
            }
        }
    }
}
