//! Makes row groups of those of a file that shardmill wrote earlier, and whose checksum has been checked.

use std::fs::File;
use std::path::{Path, PathBuf};

use arrow_array::ArrayRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use shardmill_base::error::{Error, IoContext, Result};

use super::{Format, closed, numbers, to_io};

pub(crate) struct Earlier {
    path: PathBuf,
    file: File,
    footer: ArrowReaderMetadata,
}

impl Earlier {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).doing("read", path)?;
        let footer = ArrowReaderMetadata::load(&file, Default::default()).map_err(to_io).doing("read", path)?;
        Ok(Self { path: path.to_owned(), file, footer })
    }

    pub fn row_groups(&self) -> usize {
        self.footer.metadata().num_row_groups()
    }

    pub fn rows(&self, row_group: usize) -> usize {
        self.footer.metadata().row_group(row_group).num_rows() as usize
    }

    /// One column of one row group.
    pub fn column(&self, row_group: usize, column: usize) -> Result<ArrayRef> {
        let read = || -> Result<Option<ArrayRef>, ParquetError> {
            let mut reader =
                ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.try_clone()?, self.footer.clone())
                    .with_row_groups(vec![row_group])
                    .with_projection(ProjectionMask::roots(self.footer.parquet_schema(), [column]))
                    .with_batch_size(self.rows(row_group))
                    .build()?;
            Ok(reader.next().transpose()?.map(|batch| batch.column(0).clone()))
        };
        read().map_err(to_io).doing("read", &self.path)?.ok_or_else(|| Error::internal("a row group has no rows"))
    }
}

impl Format {
    /// As [`encode`](Self::encode) gives it: a row group of `earlier`, with other numbers in its last column. The other
    /// columns are copied as they are encoded.
    pub fn with_last_column(&self, earlier: &Earlier, row_group: usize, last: &ArrayRef) -> Result<Vec<u8>> {
        let old = earlier.footer.metadata().row_group(row_group);
        let write = || -> Result<Vec<u8>, ParquetError> {
            let (mut file, _) = self.start(Vec::with_capacity(old.compressed_size() as usize * 9 / 8), false)?;
            let leaves = file.schema_descr().columns().to_vec();
            let kept = leaves.len() - 1;
            let mut group = file.next_row_group()?;
            for column in old.columns().iter().take(kept) {
                group.append_column(&earlier.file, closed(column.clone(), old.num_rows() as u64))?;
            }
            let (chunk, result) = numbers::encode(last, leaves[kept].clone(), self.compression)?;
            group.append_column(&chunk, result)?;
            group.close()?;
            file.into_inner()
        };
        write().map_err(to_io).doing("read", &earlier.path)
    }
}
