//! Segments: files of frames, each with its length and checksum. A segment is written once and never changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use shardmill_base::error::{Error, IoContext, Result};
use shardmill_operators::runs::{Failure, Piece, ReadRange};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{RETIRED, SEGMENTS, STAGE, Staging, folders_in};
use crate::model::ledger::Extent;

const HEADER: u64 = Extent::FRAME_HEADER;

pub(crate) struct SegmentWriter {
    name: String,
    path: PathBuf,
    file: Box<dyn Write + Send>,
    length: u64,
}

impl SegmentWriter {
    pub fn create(staging: &Staging, name: String) -> Result<Self> {
        Ok(Self { file: staging.create(&name)?, path: staging.path(&name), name, length: 0 })
    }

    pub fn append(&mut self, frame: &[u8]) -> Result<Extent> {
        let header = [frame.len() as u64, checksum(frame, &self.name, self.length)].map(u64::to_le_bytes);
        self.file
            .write_all(header.as_flattened())
            .and_then(|()| self.file.write_all(frame))
            .doing("write", &self.path)?;
        let extent = Extent { segment: self.name.clone(), offset: self.length, bytes: HEADER + frame.len() as u64 };
        self.length += extent.bytes;
        Ok(extent)
    }

    /// Closes the file, which still has to be synced, and returns its name.
    pub fn close(self) -> String {
        self.name
    }
}

/// It covers the frame's place too, so a file under another's name does not pass.
fn checksum(frame: &[u8], segment: &str, offset: u64) -> u64 {
    xxh3_64_with_seed(frame, xxh3_64(segment.as_bytes()) ^ offset)
}

/// Each is checked.
pub(crate) type Frames = Box<dyn Iterator<Item = Result<Vec<u8>>>>;

/// The frames of an extent of a dataset's state.
pub(crate) fn read_frames(root: &Path, extent: &Extent) -> Result<Frames> {
    frames_in(open_segment(root, &extent.segment)?, extent)
}

/// Those of a segment that lies in `folder` itself.
pub(crate) fn read_frames_beside(folder: &Path, extent: &Extent) -> Result<Frames> {
    frames_in(open_beside(folder, &extent.segment)?, extent)
}

pub(crate) fn open_beside(folder: &Path, segment: &str) -> Result<(File, PathBuf)> {
    let path = folder.join(Path::new(segment).file_name().unwrap_or_default());
    match File::open(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(damaged(&path, "missing")),
        file => Ok((file.doing("read", &path)?, path)),
    }
}

/// A piece of a run is one frame, whose blocks have checksums of their own. So it can be read in parts. `staging` is
/// the folder that it lies in, if it has only just been written.
pub(crate) fn open_piece(root: &Path, staging: Option<&Path>, piece: &Piece) -> Result<ReadRange> {
    let (file, path) = match staging {
        Some(folder) => open_beside(folder, &piece.file)?,
        None => open_segment(root, &piece.file)?,
    };
    let start = piece.offset + HEADER;
    Ok(Box::new(move |offset, buffer| match read_at(&file, start + offset, buffer) {
        Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Err(damaged(&path, "cut short").into()),
        read => Ok(read.doing("read", &path)?),
    }))
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer))
}

pub(crate) fn damaged_piece(root: &Path, piece: &Piece) -> Error {
    damaged(&root.join(SEGMENTS).join(&piece.file), "damaged")
}

/// The error that has come back through the store of runs.
pub(crate) fn from_failure(failure: Failure) -> Error {
    failure.downcast().map_or_else(Error::output, |error| *error)
}

fn frames_in((mut file, path): (File, PathBuf), extent: &Extent) -> Result<Frames> {
    let segment = extent.segment.clone();
    let mut offset = extent.offset;
    let end = extent.offset + extent.bytes;
    if file.metadata().doing("read", &path)?.len() < end {
        return Err(damaged(&path, "cut short"));
    }
    file.seek(SeekFrom::Start(offset)).doing("read", &path)?;
    Ok(Box::new(std::iter::from_fn(move || {
        let start = std::mem::replace(&mut offset, end);
        (start < end).then(|| {
            let mut header = [[0; 8]; 2];
            file.read_exact(header.as_flattened_mut()).doing("read", &path)?;
            let [length, expected] = header.map(u64::from_le_bytes);
            let mut frame = Vec::with_capacity(length.min(end - start) as usize);
            (&mut file).take(length.min(end - start)).read_to_end(&mut frame).doing("read", &path)?;
            if frame.len() as u64 != length || checksum(&frame, &segment, start) != expected {
                return Err(damaged(&path, "damaged"));
            }
            offset = start + HEADER + length;
            Ok(frame)
        })
    })))
}

/// An error if a segment is missing, or shorter than is needed.
pub(crate) fn check_segments(root: &Path, segments: &BTreeMap<String, u64>) -> Result<()> {
    segments.iter().try_for_each(|(segment, &bytes)| {
        read_frames(root, &Extent { segment: segment.clone(), offset: 0, bytes }).map(drop)
    })
}

/// A reader may come before a writer has moved a segment into place, or after a later commit has retired it.
pub(crate) fn open_segment(root: &Path, segment: &str) -> Result<(File, PathBuf)> {
    let home = root.join(SEGMENTS).join(segment);
    let inside = |folder: &'static str| folders_in(root, folder);
    let staged = std::iter::once(STAGE).flat_map(inside).map(|folder| folder.join(segment));
    let retired = std::iter::once(RETIRED).flat_map(inside).map(|folder| folder.join("packs").join(segment));
    for path in [home.clone()].into_iter().chain(staged).chain([home.clone()]).chain(retired) {
        match File::open(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            file => return Ok((file.doing("read", &path)?, path)),
        }
    }
    Err(damaged(&home, "missing"))
}

pub(crate) fn damaged(path: &Path, how: &str) -> Error {
    let is = |kind: &str| path.file_name().is_some_and(|name| name.to_string_lossy().contains(kind));
    let remedy = match is("-ids") || is("-groups") {
        _ if is("encoder-") => "`shardmill export`",
        _ if is("-table") && !is("-index") => {
            "`shardmill run --reshuffle`, once the table that it is a copy of is in its place"
        }
        true => "`shardmill run --rebuild`, which ranks the ids afresh",
        false => "`shardmill run --reshuffle`, which counts the inputs again and moves no id",
    };
    Error::output(format!("this state file is {how}"))
        .with_remedy(format!("restore it from a backup, or recover with {remedy}"))
        .in_file(path.display())
}
