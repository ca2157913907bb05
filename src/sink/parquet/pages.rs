//! A column of a row group as shardmill's own encoder lays it out: at most one dictionary page, and one data page whose
//! levels and indices are all in bit-packed runs.

use bytes::Bytes;
use parquet::basic::{Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::{Compression, closed, snappy};

/// The longest bit-packed run whose header is one byte, as the reference writer makes them.
pub(super) const RUN: usize = 63 * 8;

pub(super) struct Dictionary {
    pub count: usize,
    /// Before compression.
    pub size: usize,
    pub compressed: Bytes,
}

pub(super) struct Pages {
    pub dictionary: Option<Dictionary>,
    /// The levels and then the values or their indices, not compressed yet.
    pub data: Vec<u8>,
    /// How many plain 32-bit integers that ends with.
    pub plain_ids: usize,
    /// How many levels there are of each kind.
    pub entries: usize,
    pub rows: usize,
}

impl Pages {
    pub fn write(self, column: ColumnDescPtr, compression: Compression) -> Result<(Bytes, ColumnCloseResult)> {
        let size = self.data.len();
        let data = compress(self.data, self.plain_ids, compression)?;
        let room = data.len() + self.dictionary.as_ref().map_or(0, |own| own.compressed.len()) + 128;
        let mut chunk = TrackedWrite::new(Vec::with_capacity(room));
        let mut writer = SerializedPageWriter::new(&mut chunk);
        let mut uncompressed = 0;
        let mut data_page_offset = 0;
        let encoding = if self.dictionary.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
        let mut metadata =
            ColumnChunkMetaData::builder(column).set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding]);
        let mut pages = Vec::new();
        if let Some(Dictionary { count, size, compressed: buf }) = self.dictionary {
            let page =
                Page::DictionaryPage { buf, num_values: count as u32, encoding: Encoding::PLAIN, is_sorted: false };
            let written = writer.write_page(CompressedPage::new(page, size))?;
            uncompressed = written.uncompressed_size;
            data_page_offset = written.bytes_written;
            metadata = metadata.set_dictionary_page_offset(Some(0));
            pages.push(PageEncodingStats { page_type: PageType::DICTIONARY_PAGE, encoding: Encoding::PLAIN, count: 1 });
        }
        pages.push(PageEncodingStats { page_type: PageType::DATA_PAGE, encoding, count: 1 });
        let page = Page::DataPage {
            buf: data,
            num_values: self.entries as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        uncompressed += writer.write_page(CompressedPage::new(page, size))?.uncompressed_size;

        let chunk = chunk.into_inner()?;
        let metadata = metadata
            .set_compression(compression.codec())
            .set_page_encoding_stats(pages)
            .set_num_values(self.entries as i64)
            .set_data_page_offset(data_page_offset as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(uncompressed as i64);
        Ok((chunk.into(), closed(metadata.build()?, self.rows as u64)))
    }
}

/// Appends numbers of `width` bits that are packed in whole groups of eight.
pub(super) fn push_packed_runs(page: &mut Vec<u8>, packed: &[u8], width: usize) {
    for run in packed.chunks(RUN / 8 * width) {
        page.push(((run.len() / width) as u8) << 1 | 1);
        page.extend_from_slice(run);
    }
}

/// The same for levels, which start with their length.
pub(super) fn push_packed_levels(page: &mut Vec<u8>, levels: &[u8], width: usize) {
    page.extend(((levels.len() + levels.len().div_ceil(RUN / 8 * width)) as u32).to_le_bytes());
    push_packed_runs(page, levels, width);
}

/// Undoes [`push_packed_runs`]. `None` for runs that another encoder has written.
pub(super) fn packed_runs(mut runs: &[u8], width: usize) -> Option<Vec<u8>> {
    let mut packed = Vec::with_capacity(runs.len());
    while let Some(&header) = runs.split_off_first() {
        if header & 0x81 != 1 {
            return None;
        }
        packed.extend_from_slice(runs.split_off(..usize::from(header >> 1) * width)?);
    }
    Some(packed)
}

/// Likewise takes levels off the start of a page.
pub(super) fn packed_levels(page: &mut &[u8], width: usize) -> Option<Vec<u8>> {
    let length = u32::from_le_bytes(page.split_off(..4)?.try_into().ok()?);
    packed_runs(page.split_off(..length as usize)?, width)
}

pub(super) fn compress(page: Vec<u8>, plain_ids: usize, compression: Compression) -> Result<Bytes> {
    let compressed = match compression {
        Compression::Snappy => {
            snappy::compress(&page, plain_ids).map_err(|error| ParquetError::External(error.into()))?
        }
        Compression::Zstd => zstd::bulk::compress(&page, 1)?,
        Compression::None => page,
    };
    Ok(compressed.into())
}

pub(super) fn decompress(page: Bytes, compression: Compression) -> Result<Bytes> {
    Ok(match compression {
        Compression::Snappy => snap::raw::Decoder::new()
            .decompress_vec(&page)
            .map_err(|error| ParquetError::External(error.into()))?
            .into(),
        Compression::Zstd => zstd::decode_all(&page[..])?.into(),
        Compression::None => page,
    })
}
