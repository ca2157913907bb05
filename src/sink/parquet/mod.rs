//! Parquet output. Any worker encodes a row group, as a small file of its own; one worker joins them into the real file.

mod annotations;
mod earlier;
mod lists;
mod numbers;
mod pages;
mod retain;
mod snappy;
mod statistics;
pub(crate) mod summary;

use std::io::Write;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::Compression as Codec;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use shardmill_base::error::{Error, Result};

pub(crate) use self::earlier::Earlier;
use self::pages::Pages;
use crate::model::schema::item_type;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Compression {
    #[default]
    Snappy,
    Zstd,
    None,
}

impl Compression {
    pub const NAMES: [(&str, Self); 3] = [("snappy", Self::Snappy), ("zstd", Self::Zstd), ("none", Self::None)];

    /// Stored signatures hold it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Snappy => "snappy",
            Self::Zstd => "zstd",
            Self::None => "none",
        }
    }

    fn codec(self) -> Codec {
        match self {
            Self::Snappy => Codec::SNAPPY,
            Self::Zstd => Codec::ZSTD(Default::default()),
            Self::None => Codec::UNCOMPRESSED,
        }
    }
}

pub(super) fn suits(data_type: &DataType) -> bool {
    match data_type {
        DataType::Union(..) => false,
        DataType::Struct(fields) => !fields.is_empty() && fields.iter().all(|field| suits(field.data_type())),
        DataType::Map(entries, _) => suits(entries.data_type()),
        _ => item_type(data_type).is_none_or(suits),
    }
}

/// The form of one kind of file.
#[derive(Clone, Debug)]
pub(crate) struct Format {
    pub schema: SchemaRef,
    pub compression: Compression,
    /// Whether values may repeat, so that a dictionary is worth trying.
    pub repeats: bool,
    /// Whether each row group says how many nulls its columns have, and their least and greatest values.
    pub statistics: bool,
}

/// A column of a new row group.
enum NewColumn {
    Array(ArrayRef),
    /// It is encoded already.
    Pages(Pages),
}

impl Format {
    /// Encodes one row group. Each column is written before the next is asked for.
    pub fn encode(&self, columns: impl Iterator<Item = Result<ArrayRef>>) -> Result<Vec<u8>> {
        self.encode_columns(columns.map(|column| column.map(NewColumn::Array)))
    }

    fn encode_columns(&self, columns: impl Iterator<Item = Result<NewColumn>>) -> Result<Vec<u8>> {
        let refused = |error: ParquetError| {
            Error::input(format!("it cannot be written as Parquet ({error})"))
                .with_remedy("leave it out of `output.columns`")
        };
        let (mut file, _) = self.start(Vec::new(), false).map_err(Error::internal)?;
        let mut columns = columns.peekable();
        if let Some(Ok(NewColumn::Array(first))) = columns.peek() {
            // Few files are larger, and one that grew as it was written would be copied again and again.
            file.inner_mut().reserve(3 * first.len() * self.schema.fields().len());
        }
        let mut leaves = file.schema_descr().columns().to_vec().into_iter();
        let mut group = file.next_row_group().map_err(Error::internal)?;
        for (field, column) in self.schema.fields().iter().zip(columns) {
            let write = |column: NewColumn| -> Result<(), ParquetError> {
                let too_many = || ParquetError::General("it has more parts than its type".into());
                let array = match column {
                    NewColumn::Array(array) => array,
                    NewColumn::Pages(pages) => {
                        let (chunk, closed) = pages.write(leaves.next().ok_or_else(too_many)?, self.compression)?;
                        return group.append_column(&chunk, closed);
                    }
                };
                if numbers::suits(field) {
                    let (chunk, mut closed) =
                        numbers::encode(&array, leaves.next().ok_or_else(too_many)?, self.compression)?;
                    if self.statistics {
                        closed.metadata =
                            closed.metadata.into_builder().set_statistics(statistics::of(&array)).build()?;
                    }
                    return group.append_column(&chunk, closed);
                }
                if lists::suits(field, &array) {
                    let (chunk, closed) = lists::encode(&array, leaves.next().ok_or_else(too_many)?, self.compression)?;
                    return group.append_column(&chunk, closed);
                }
                // A column's writer takes some 90 KB, so each is made only when its turn has come.
                let alone = Self { schema: Arc::new(Schema::new([field.clone()])), ..self.clone() };
                let mut writers = alone.start(std::io::sink(), false)?.1.create_column_writers(0)?.into_iter();
                for leaf in compute_leaves(field, &array)? {
                    let (mut writer, _) = writers.next().zip(leaves.next()).ok_or_else(too_many)?;
                    writer.write(&leaf)?;
                    writer.close()?.append_to_row_group(&mut group)?;
                }
                Ok(())
            };
            column
                .map(write)
                .and_then(|written| written.map_err(refused))
                .map_err(|error| error.in_column(field.name()))?;
        }
        group.close().map_err(Error::internal)?;
        file.into_inner().map_err(Error::internal)
    }

    /// Starts a file that takes row groups from [`encode`](Self::encode).
    pub fn create<W: Write + Send>(&self, output: W) -> std::io::Result<Joiner<W>> {
        Ok(Joiner(self.start(output, true).map_err(to_io)?.0))
    }

    /// A whole file of one row group, or of none.
    pub fn file_of(&self, columns: Vec<ArrayRef>) -> Result<Vec<u8>> {
        let mut file = self.create(Vec::new()).map_err(Error::internal)?;
        if !columns.is_empty() {
            file.append(self.encode(columns.into_iter().map(Ok))?).map_err(Error::internal)?;
        }
        file.finish().map_err(Error::internal)
    }

    fn start<W: Write + Send>(
        &self,
        output: W,
        is_final: bool,
    ) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory), ParquetError> {
        let entries = self.schema.metadata().iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        let properties = WriterProperties::builder()
            .set_compression(self.compression.codec())
            .set_dictionary_enabled(self.repeats)
            .set_statistics_enabled(if self.statistics { EnabledStatistics::Chunk } else { EnabledStatistics::None })
            .set_offset_index_disabled(true)
            .set_write_batch_size(8192)
            .set_key_value_metadata(Some(entries.collect()))
            .build();
        let mut options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(!is_final);
        if let Some(annotated) = annotations::parquet_schema(&self.schema)? {
            options = options.with_parquet_schema(annotated);
        }
        ArrowWriter::try_new_with_options(output, Arc::clone(&self.schema), options)?.into_serialized_writer()
    }
}

pub(crate) struct Joiner<W: Write + Send>(SerializedFileWriter<W>);

impl<W: Write + Send> Joiner<W> {
    pub fn append(&mut self, encoded: Vec<u8>) -> std::io::Result<()> {
        let encoded = Bytes::from(encoded);
        let mut append = || {
            let footer = ParquetMetaDataReader::new().parse_and_finish(&encoded)?;
            for source in footer.row_groups().iter().filter(|source| source.num_rows() > 0) {
                let mut group = self.0.next_row_group()?;
                for column in source.columns() {
                    group.append_column(&encoded, closed(column.clone(), source.num_rows() as u64))?;
                }
                group.close()?;
            }
            Ok(())
        };
        append().map_err(to_io)
    }

    pub fn finish(self) -> std::io::Result<W> {
        self.0.into_inner().map_err(to_io)
    }
}

fn closed(metadata: parquet::file::metadata::ColumnChunkMetaData, rows: u64) -> ColumnCloseResult {
    let bytes_written = metadata.compressed_size() as u64;
    ColumnCloseResult {
        bytes_written,
        rows_written: rows,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    }
}

fn to_io(error: ParquetError) -> std::io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(std::io::Error::other, |cause| *cause),
        other => std::io::Error::other(other),
    }
}
