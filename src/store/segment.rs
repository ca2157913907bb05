//! Segments: files of frames, each with its length and checksum. A segment is written once and never changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Buf;
use shardmill_base::error::{Error, ErrorKind, IoContext, Result};
use shardmill_base::paths::is_remote;
use shardmill_base::remote::REQUESTS_AT_ONCE;
use shardmill_base::stored::{self, Content, StoredFile};
use shardmill_operators::runs::{Failure, Piece, ReadRange};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::chain::read_head;
use super::publish::open_retired;
use super::record::segment_path;
use super::{Downloads, Inventory, SEGMENTS, STAGE, Staging};
use crate::model::ledger::Extent;
use crate::source::parallel;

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

    pub fn append_value(&mut self, value: &impl serde::Serialize) -> Result<Extent> {
        self.append(&postcard::to_stdvec(value).map_err(Error::internal)?)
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

/// What [`SegmentWriter::append_value`] has stored.
pub(crate) fn read_value<T: serde::de::DeserializeOwned>(mut frames: Frames) -> Result<T> {
    postcard::from_bytes(&frames.next().transpose()?.unwrap_or_default()).map_err(Error::internal)
}

/// Those of a segment that lies in `folder` itself.
pub(crate) fn read_frames_beside(folder: &Path, extent: &Extent) -> Result<Frames> {
    frames_in(open_beside(folder, &extent.segment)?, extent)
}

/// The frames of each of many small extents. A segment is read once, and whole.
pub(crate) fn read_small_extents(root: &Path, extents: &[&Extent]) -> Result<Vec<Vec<Vec<u8>>>> {
    let names: BTreeSet<&String> = extents.iter().map(|extent| &extent.segment).collect();
    let threads = if is_remote(root) { names.len().min(REQUESTS_AT_ONCE) } else { 1 };
    let read = parallel::map(threads, names.into_iter(), |name| {
        let file = open_segment(root, name)?;
        Ok((name, (file.path.clone(), file.bytes(0..u64::MAX)?)))
    });
    let segments = read.into_iter().collect::<Result<BTreeMap<_, _>>>()?;
    let frames = |extent: &&Extent| {
        let (path, bytes) = &segments[&extent.segment];
        check_length(path, bytes.len() as u64, extent)?;
        frames_from(bytes.slice(extent.offset as usize..).reader(), path.clone(), extent).collect()
    };
    extents.iter().map(frames).collect()
}

pub(crate) fn open_beside(folder: &Path, segment: &str) -> Result<StoredFile> {
    let path = folder.join(Path::new(segment).file_name().unwrap_or_default());
    StoredFile::open(&path)?.ok_or_else(|| damaged(&path, "missing"))
}

/// A piece of a run is one frame, whose blocks have checksums of their own. So it can be read in parts. `staging` is
/// where it lies if it has only just been written.
pub(crate) fn open_piece(
    root: &Path,
    staging: Option<&Staging>,
    piece: &Piece,
    downloads: &Arc<Downloads>,
) -> Result<ReadRange> {
    let start = piece.offset + HEADER;
    let segment = piece.file.clone();
    match staging {
        Some(staging) => {
            // Its local copy is there until it has been uploaded.
            if let Some(file) = StoredFile::open(&staging.local_folder()?.join(&segment))? {
                return read_local(file, start);
            }
            let folder = staging.folder().to_owned();
            Ok(read_copies(downloads, folder.join(&segment), start, move || open_beside(&folder, &segment)))
        }
        None if is_remote(root) => {
            let root = root.to_owned();
            Ok(read_copies(downloads, root.join(segment_path(&segment)), start, move || open_segment(&root, &segment)))
        }
        None => read_local(open_segment(root, &segment)?, start),
    }
}

/// One that lies in a folder on a disk.
pub(super) fn open_piece_beside(folder: &Path, piece: &Piece) -> Result<ReadRange> {
    read_local(open_beside(folder, &piece.file)?, piece.offset + HEADER)
}

fn read_local(StoredFile { path, content, .. }: StoredFile, start: u64) -> Result<ReadRange> {
    let Content::Local(file) = content else { return Err(Error::internal("a local segment is in a bucket")) };
    Ok(Box::new(move |offset, buffer| match read_at(&file, start + offset, buffer) {
        Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Err(damaged(&path, "cut short").into()),
        read => Ok(read.doing("read", &path)?),
    }))
}

fn read_copies(
    downloads: &Arc<Downloads>,
    path: PathBuf,
    start: u64,
    open: impl Fn() -> Result<StoredFile> + 'static,
) -> ReadRange {
    let downloads = downloads.clone();
    Box::new(move |offset, buffer| {
        let is_filled = downloads.read_at(&path, start + offset, buffer, &open)?;
        if is_filled { Ok(()) } else { Err(damaged(&path, "cut short").into()) }
    })
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
    std::io::Seek::seek(&mut file, std::io::SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer))
}

pub(crate) fn damaged_piece(root: &Path, piece: &Piece) -> Error {
    damaged(&root.join(SEGMENTS).join(&piece.file), "damaged")
}

/// The error that has come back through the store of runs.
pub(crate) fn from_failure(failure: Failure) -> Error {
    failure.downcast().map_or_else(Error::output, |error| *error)
}

fn check_length(path: &Path, length: u64, extent: &Extent) -> Result<()> {
    if length < extent.offset + extent.bytes { Err(damaged(path, "cut short")) } else { Ok(()) }
}

fn frames_in(file: StoredFile, extent: &Extent) -> Result<Frames> {
    let path = file.path.clone();
    check_length(&path, file.size, extent)?;
    Ok(frames_from(file.reader(extent.offset..extent.offset + extent.bytes)?, path, extent))
}

/// `file` stands at the extent's start.
fn frames_from(mut file: impl Read + 'static, path: PathBuf, extent: &Extent) -> Frames {
    let segment = extent.segment.clone();
    let mut offset = extent.offset;
    let end = extent.offset + extent.bytes;
    Box::new(std::iter::from_fn(move || {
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
    }))
}

/// An error if a segment is missing, or shorter than is needed.
pub(crate) fn check_segments(inventory: &Inventory, segments: &BTreeMap<String, u64>) -> Result<()> {
    for (segment, &bytes) in segments {
        let path = segment_path(segment);
        if inventory.covers(&path) && inventory.size(&path)?.is_none_or(|length| length < bytes) {
            // It may be on its way to its place, or from there.
            read_frames(&inventory.root, &Extent { segment: segment.clone(), offset: 0, bytes }).map(drop)?;
        }
    }
    Ok(())
}

/// A reader may come before a writer has moved a segment into place, or after a later commit has retired it.
pub(crate) fn open_segment(root: &Path, segment: &str) -> Result<StoredFile> {
    let home = root.join(SEGMENTS).join(segment);
    if let Some(file) = StoredFile::open(&home)? {
        return Ok(file);
    }
    // Another writer's draft may have a segment of the same name, so only the record says which folder is meant.
    if stored::is_folder(&root.join(STAGE))?
        && let Some((head, _)) = read_head(root)?
        && let Some(file) = StoredFile::open(&head.draft_folder(root).join(segment))?
    {
        return Ok(file);
    }
    if let Some(file) = StoredFile::open(&home)? {
        return Ok(file);
    }
    open_retired(root, &format!("packs/{segment}"))?.ok_or_else(|| damaged(&home, "missing"))
}

/// Tells damage, which is the inner error and may be worked around, from a request to a bucket that has failed.
pub(crate) fn damage_apart<T>(root: &Path, read: Result<T>) -> Result<Result<T>> {
    match read {
        Err(error) if error.kind() == ErrorKind::Io && is_remote(root) => Err(error),
        read => Ok(read),
    }
}

pub(crate) fn damaged(path: &Path, how: &str) -> Error {
    let is = |kind: &str| path.file_name().is_some_and(|name| name.to_string_lossy().contains(kind));
    let remedy = match is("-ids") || is("-groups") {
        _ if is("encoder-") => "`shardmill export`",
        _ if is("-excluded") => {
            "a run without `exclude` and then one with it, once its files list all that must stay out"
        }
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
