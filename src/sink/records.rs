//! Reads back, record by record, the shards that are not Parquet.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::Sinks;
use super::dense::npy;
use super::tfds::{array_record, tfrecord};
use crate::model::lot::FileKind;

/// Appends the next record, in the form that it has in a part.
pub(crate) type NextRecord = Box<dyn FnMut(&mut Vec<u8>) -> io::Result<()>>;

pub(crate) fn open(sinks: &Sinks, kind: FileKind, path: &Path) -> io::Result<NextRecord> {
    let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
    Ok(match kind {
        FileKind::TfRecord => Box::new(move |part| tfrecord::read_framed(&mut file, part)),
        FileKind::ArrayRecord => {
            let mut chunks = array_record::Chunks::open(file)?;
            Box::new(move |part| chunks.read_framed(part))
        }
        _ => {
            let width = 4 * sinks.record.fields(kind).count() as u64;
            file.seek_relative(if kind == FileKind::Dlrm { 0 } else { npy::HEADER as i64 })?;
            Box::new(move |part| read_onto(&mut file, width, part).map(drop))
        }
    })
}

pub(super) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a record does not match its checksum")
}

/// Appends exactly so many bytes, and returns them.
pub(super) fn read_onto<'a>(file: &mut impl Read, bytes: u64, part: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    let start = part.len();
    let is_whole = file.take(bytes).read_to_end(part)? as u64 == bytes;
    if is_whole { Ok(&part[start..]) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
