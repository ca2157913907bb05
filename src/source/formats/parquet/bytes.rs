//! Gives the decoder a file's bytes, and tells its errors apart.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use shardmill_base::error::{Error, Result, catch_panic};

use crate::source::Found;

/// Ranges closer than this are fetched as one.
const GAP: u64 = 16 << 10;
/// Past this, an object's columns are fetched page by page.
const MOST_FETCHED: u64 = 512 << 20;

#[derive(Clone)]
pub(crate) struct Source {
    file: Found,
    local: Option<Arc<std::fs::File>>,
    /// Each with where it starts.
    fetched: Vec<(u64, Bytes)>,
    /// The decoder flattens errors to text, so the first failure to read is also kept here.
    failure: Arc<Mutex<Option<Error>>>,
}

impl Source {
    /// Of an object, `ranges` are fetched at once.
    pub fn new(file: &Found, mut ranges: Vec<Range<u64>>) -> Result<Self> {
        let open = |path| std::fs::File::open(path).map(Arc::new).map_err(|error| Error::io("read", path, &error));
        let local = file.location.as_local().map(open).transpose()?;
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let is_near = next.start <= last.end.saturating_add(GAP);
            last.end = if is_near { last.end.max(next.end) } else { last.end };
            is_near
        });
        let size = ranges.iter().map(|range| range.end - range.start).fold(0, u64::saturating_add);
        ranges.retain(|_| local.is_none() && size <= MOST_FETCHED);
        let fetched = crate::source::parallel::map(ranges.len().min(4), ranges.into_iter(), |range| {
            Ok((range.start, file.read(range)?))
        });
        Ok(Self {
            file: file.clone(),
            local,
            fetched: fetched.into_iter().collect::<Result<_>>()?,
            failure: Arc::default(),
        })
    }

    /// Runs the decoder, and tells a failing disk or network from a bad file.
    pub fn decoding<T, E: ToString>(&self, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
        let cause = match catch_panic(decode) {
            Ok(Ok(decoded)) => return Ok(decoded),
            Ok(Err(error)) => error.to_string(),
            Err(panic) => panic,
        };
        let from_system = cause.split_once("(os error ").and_then(|(_, code)| code.trim_end_matches(')').parse().ok());
        Err(self.failure().unwrap_or_else(|| match from_system {
            Some(code) => self.file.failed(io::Error::from_raw_os_error(code), |error| self.damage(&error.to_string())),
            None => self.damaged(&cause.replace("Parquet error: ", "").replace("Parquet argument error: ", "")),
        }))
    }

    /// The first request that has failed.
    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn damaged(&self, cause: &str) -> Error {
        self.damage(cause).in_file(&self.file.location)
    }

    fn damage(&self, cause: &str) -> Error {
        match &self.file.read(0..4).unwrap_or_default()[..] {
            [] => Error::input("the file is empty").with_remedy("replace it, or move it out of the input"),
            b"PAR1" => Error::input(format!("this Parquet file is cut short or damaged ({cause})"))
                .with_remedy("replace it, or move it out of the input"),
            b"PARE" => Error::input("this Parquet file is encrypted").with_remedy("decrypt it first"),
            _ => {
                Error::input("this is not a Parquet file").with_remedy("move it out of the input, or give its `format`")
            }
        }
    }

    /// What has been fetched, from `start` on.
    fn at_hand(&self, start: u64) -> Option<Bytes> {
        let (first, bytes) =
            self.fetched.iter().find(|(first, bytes)| (*first..first + bytes.len() as u64).contains(&start))?;
        Some(bytes.slice((start - first) as usize..))
    }

    fn fetch(&self, range: Range<u64>) -> Result<Bytes, ParquetError> {
        self.file.read(range).map_err(|error| {
            ParquetError::General(
                self.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error).to_string(),
            )
        })
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.file.stamp.bytes
    }
}

impl ChunkReader for Source {
    type T = Box<dyn Read>;

    /// The decoder asks this way only for a page's header, or the file's last bytes.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        const LONGEST_HEADER: u64 = 256 << 10;
        if let Some(file) = &self.local {
            (&**file).seek(SeekFrom::Start(start))?;
            return Ok(Box::new(BufReader::new(file.clone())));
        }
        Ok(Box::new(
            self.at_hand(start).map_or_else(|| self.fetch(start..start.saturating_add(LONGEST_HEADER)), Ok)?.reader(),
        ))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let end = start.checked_add(length as u64).filter(|&end| end <= self.len());
        let end = end.ok_or_else(|| ParquetError::EOF("a part lies past its end".to_owned()))?;
        match (&self.local, self.at_hand(start).filter(|bytes| bytes.len() >= length)) {
            (Some(file), _) => file.get_bytes(start, length),
            (None, Some(bytes)) => Ok(bytes.slice(..length)),
            (None, None) => self.fetch(start..end),
        }
    }
}
