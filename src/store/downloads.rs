//! Local copies of a bucket's segments. A run is read in blocks of a few kilobytes, and a request for each would be slow.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use shardmill_base::error::Result;
use shardmill_base::stored::{REQUEST_BYTES, StoredFile};

use super::scratch::Scratch;

/// A copy that has not been read for this long is deleted when another is made. Its segment may have been retired.
const KEPT_UNUSED: Duration = Duration::from_secs(600);

/// Segments never change, so a copy stays right for as long as the dataset keeps its history.
pub(crate) struct Downloads {
    scratch: Scratch,
    chunks: Mutex<HashMap<ChunkKey, (Arc<Chunk>, Instant)>>,
}

/// A segment's name, and the chunk's place in it.
type ChunkKey = (PathBuf, u64);

/// Locked while it is fetched, so that two workers do not both fetch it.
type Chunk = Mutex<Option<tempfile::TempPath>>;

impl Downloads {
    pub fn new(scratch: Option<&Path>) -> Self {
        Self { scratch: Scratch::new(scratch), chunks: Mutex::default() }
    }

    /// Fills `buffer` from `offset` on, and says whether the segment was long enough. `open` finds it in the bucket.
    pub fn read_at(
        &self,
        segment: &Path,
        mut offset: u64,
        mut buffer: &mut [u8],
        open: &dyn Fn() -> Result<StoredFile>,
    ) -> Result<bool> {
        while !buffer.is_empty() {
            let within = offset % REQUEST_BYTES;
            let (part, rest) = buffer.split_at_mut(buffer.len().min((REQUEST_BYTES - within) as usize));
            let mut copy = self.chunk(segment, offset - within, open)?;
            match copy.seek(SeekFrom::Start(within)).and_then(|_| copy.read_exact(part)) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
                read => read.map_err(|cause| self.scratch.failed(cause))?,
            }
            offset += part.len() as u64;
            buffer = rest;
        }
        Ok(true)
    }

    fn chunk(&self, segment: &Path, start: u64, open: &dyn Fn() -> Result<StoredFile>) -> Result<File> {
        let chunk = self.entry(segment, start);
        let mut copy = chunk.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = copy.as_ref().and_then(|path| File::open(path).ok()) {
            return Ok(file);
        }
        let bytes = open()?.bytes(start..start + REQUEST_BYTES)?;
        let failed = |cause| self.scratch.failed(cause);
        let (file, path) = tempfile::NamedTempFile::new_in(self.scratch.folder()?).map_err(failed)?.into_parts();
        fs::write(&path, bytes).map_err(failed)?;
        *copy = Some(path);
        Ok(file)
    }

    fn entry(&self, segment: &Path, start: u64) -> Arc<Chunk> {
        let mut chunks = self.chunks.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (segment.to_owned(), start);
        if !chunks.contains_key(&key) {
            chunks.retain(|_, (_, used)| used.elapsed() < KEPT_UNUSED);
        }
        let (chunk, used) = chunks.entry(key).or_insert_with(|| (Arc::default(), Instant::now()));
        *used = Instant::now();
        chunk.clone()
    }
}
