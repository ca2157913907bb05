//! A file of a source, on a disk or at a URL, as it was when it was listed.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use netcdf_reader::{BlockCacheStorage, BytesStorage, DynStorage, FileStorage, RangeRequestStorage};
use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::file::Stamp;
use shardmill_base::remote::{Object, Seen};
use shardmill_base::stop::Stop;

use crate::digest::digest;

/// An object is fetched in blocks of so many bytes, of which so many are kept.
const BLOCK_BYTES: usize = 2 << 20;
const BLOCKS: usize = 8;
/// A bulletin's header may come before a GRIB message, and a user block before HDF5.
const HEAD_BYTES: u64 = 4104;
const HDF5: &[u8] = b"\x89HDF\r\n\x1a\n";
const DATA_ENDINGS: [&str; 8] = ["nc", "nc4", "cdf", "netcdf", "grib", "grib2", "grb", "grb2"];

#[derive(Clone)]
pub(super) struct File {
    pub place: String,
    location: Location,
    stamp: Stamp,
    stop: Stop,
}

#[derive(Clone)]
enum Location {
    Local(PathBuf),
    Remote(Object),
    /// Its server had to send it to say whether it had changed.
    Fetched(Bytes),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileFormat {
    NetCdf,
    Grib,
    Other,
}

/// It goes by size and time. A change of owner or permissions leaves it as it is.
pub(super) fn version_of(stamp: &Stamp) -> u64 {
    match stamp.content.as_ref().or(stamp.etag.as_ref()) {
        Some(mark) => digest(&(stamp.bytes, mark)),
        None => digest(&(stamp.bytes, stamp.modified)),
    }
}

pub(super) fn has_data_ending(place: &str) -> bool {
    place.rsplit_once('.').is_some_and(|(_, ending)| DATA_ENDINGS.contains(&ending.to_lowercase().as_str()))
}

/// Where the first GRIB message starts. Its eighth byte is its edition.
pub(super) fn find_message(bytes: &[u8]) -> Option<usize> {
    bytes.windows(8).position(|own| own.starts_with(b"GRIB") && matches!(own[7], 1..=3))
}

impl File {
    pub fn local(path: PathBuf, stop: &Stop) -> Result<Self> {
        let stamp = Stamp::of(&path.metadata().doing("read", &path)?);
        Ok(Self { place: path.display().to_string(), location: Location::Local(path), stamp, stop: stop.clone() })
    }

    pub fn remote(object: Object, Seen { stamp, whole, .. }: Seen, stop: &Stop) -> Self {
        let place = object.to_string();
        Self { place, location: whole.map_or(Location::Remote(object), Location::Fetched), stamp, stop: stop.clone() }
    }

    pub fn size(&self) -> u64 {
        if let Location::Fetched(bytes) = &self.location { bytes.len() as u64 } else { self.stamp.bytes }
    }

    /// It changes when the file does, and is another for each file.
    pub fn version(&self) -> u64 {
        digest(&(&self.place, version_of(&self.stamp)))
    }

    pub fn format(&self) -> Result<FileFormat> {
        let head = self.read(0..HEAD_BYTES.min(self.size()))?;
        let is_hdf5_at = |offset: &usize| head.get(*offset..).is_some_and(|rest| rest.starts_with(HDF5));
        let is_classic = head.starts_with(b"CDF") && matches!(head.get(3), Some(1 | 2 | 5));
        Ok(if is_classic || [0, 512, 1024, 2048, 4096].iter().any(is_hdf5_at) {
            FileFormat::NetCdf
        } else if find_message(&head).is_some() {
            FileFormat::Grib
        } else {
            FileFormat::Other
        })
    }

    fn has_changed(&self) -> Error {
        Error::input("it changed while it was read").with_remedy("run again once it is whole").in_file(&self.place)
    }

    fn open_local(&self, path: &PathBuf) -> Result<std::fs::File> {
        let file = std::fs::File::open(path).doing("read", path)?;
        let stamp = Stamp::of(&file.metadata().doing("read", path)?);
        if stamp.is_same_object(&self.stamp) { Ok(file) } else { Err(self.has_changed()) }
    }

    /// `range` lies within it.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let within = range.start as usize..range.end as usize;
        match &self.location {
            _ if range.is_empty() => Ok(Bytes::new()),
            Location::Local(path) => {
                let mut file = self.open_local(path)?;
                let mut bytes = vec![0; within.len()];
                file.seek(SeekFrom::Start(range.start))
                    .and_then(|_| file.read_exact(&mut bytes))
                    .doing("read", path)?;
                Ok(bytes.into())
            }
            Location::Remote(object) => match object.fetch(range, &self.stop)? {
                fetched if !fetched.stamp.is_same_object(&self.stamp) => Err(self.has_changed()),
                fetched if fetched.bytes.len() as u64 == self.size() => Ok(fetched.bytes.slice(within)),
                fetched => Ok(fetched.bytes),
            },
            Location::Fetched(bytes) => Ok(bytes.slice(within)),
        }
    }

    /// For many small reads. It is not mapped, since a mapped file would end the process if it were cut short meanwhile.
    pub fn storage(&self) -> Result<DynStorage> {
        Ok(match &self.location {
            Location::Local(path) => {
                Arc::new(FileStorage::from_file(self.open_local(path)?).map_err(io::Error::other).doing("read", path)?)
            }
            Location::Remote(_) => {
                let own = self.clone();
                let ranges = RangeRequestStorage::new(self.size(), move |offset, length| {
                    Ok(own.read(offset..offset + length as u64).map_err(io::Error::other)?.into())
                });
                Arc::new(BlockCacheStorage::new(Arc::new(ranges), BLOCK_BYTES, BLOCKS))
            }
            Location::Fetched(bytes) => Arc::new(BytesStorage::from_owner(bytes.clone())),
        })
    }
}
