//! Runs that a server looks keys up in where they lie. Their files are mapped, so processes share one copy.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::stored::{Content, StoredFile};
use shardmill_kernels::{Keys, map_immutable, prefetch};
use shardmill_operators::runs::{Count, Damaged, Group, Piece, Record, Run};

use super::recipe::Origin;
use crate::model::ledger::Extent;
use crate::steps::TableRow;
use crate::store::damaged;

/// Files are read while they take no more than this together. That costs less than mapping them, and what has been read
/// is safe from whoever copies over the file.
const READ_AT_ONCE: u64 = 32 << 20;
/// So much is checked at once, so that damage to a new commit fails its refresh. The rest is checked as it is used.
const CHECKED_AT_ONCE: u64 = 16 << 20;
/// The part of its hash that is kept for each id, to find its value again.
const HASH_SHIFT: u32 = 16;

#[derive(Debug)]
struct MappedRun {
    /// Its pieces have their content, and the whole paths of their files.
    run: Run,
    /// As the commit lists it.
    listed: Run,
    /// Made when an id is first decoded.
    by_id: OnceLock<Result<IdIndex>>,
}

/// The first bits of the hash of each id's value, from the lowest id that a run gives out.
#[derive(Debug, Default)]
struct IdIndex {
    first: u32,
    hashes: Vec<u16>,
}

/// Those of a vocabulary or a table of groups, oldest first.
#[derive(Clone, Debug, Default)]
pub(super) struct MappedRuns(Vec<Arc<MappedRun>>);

/// Maps the files of one commit.
pub(super) struct Mapper<'a> {
    origin: &'a Origin,
    files: HashMap<String, (Bytes, PathBuf)>,
    /// Those of the last encoding, by the place of their first piece.
    known: HashMap<(&'a str, u64), &'a Arc<MappedRun>>,
    new: Vec<Arc<MappedRun>>,
    bytes_read: u64,
}

fn place_of(run: &Run) -> (&str, u64) {
    run.pieces.first().map_or(("", 0), |piece| (&piece.file, piece.offset))
}

fn damage(piece: &Piece) -> impl Fn(Damaged) -> Error {
    |_| damaged(piece.file.as_ref(), "damaged")
}

impl<'a> Mapper<'a> {
    pub fn new(origin: &'a Origin, known: impl Iterator<Item = &'a MappedRuns>) -> Self {
        let known = known.flat_map(|runs| &runs.0).map(|own| (place_of(&own.listed), own)).collect();
        Self { origin, files: HashMap::new(), known, new: Vec::new(), bytes_read: 0 }
    }

    pub fn map(&mut self, runs: &[Run]) -> Result<MappedRuns> {
        runs.iter().map(|run| self.map_run(run)).collect::<Result<_>>().map(MappedRuns)
    }

    fn map_run(&mut self, listed: &Run) -> Result<Arc<MappedRun>> {
        if let Some(&known) = self.known.get(&place_of(listed)).filter(|known| known.listed.is_same(listed)) {
            return Ok(known.clone());
        }
        let mut run = listed.clone();
        for piece in &mut run.pieces {
            let (content, path) = self.file(&piece.file)?;
            let start = (piece.offset + Extent::FRAME_HEADER) as usize;
            if start + piece.bytes as usize > content.len() {
                return Err(damaged(path, "cut short"));
            }
            piece.content = Some(content.slice(start..start + piece.bytes as usize));
            piece.file = path.display().to_string();
        }
        self.new.push(Arc::new(MappedRun { run, listed: listed.clone(), by_id: OnceLock::new() }));
        Ok(self.new[self.new.len() - 1].clone())
    }

    /// A segment's content, and its path.
    pub fn file(&mut self, segment: &str) -> Result<&(Bytes, PathBuf)> {
        if !self.files.contains_key(segment) {
            let opened = self.open(segment)?;
            self.files.insert(segment.to_owned(), opened);
        }
        Ok(&self.files[segment])
    }

    fn open(&mut self, segment: &str) -> Result<(Bytes, PathBuf)> {
        let file = self.origin.open(segment)?;
        let path = file.path.clone();
        if self.bytes_read + file.size > READ_AT_ONCE {
            return Ok((Bytes::from_owner(map_immutable(&on_disk(file)?).doing("map", &path)?), path));
        }
        self.bytes_read += file.size;
        Ok((file.bytes(0..u64::MAX)?, path))
    }

    /// Checks the smallest of the new runs.
    pub fn finish(mut self) -> Result<()> {
        self.new.sort_by_key(|own| own.run.bytes());
        let mut bytes = 0;
        for piece in self.new.iter().flat_map(|own| &own.run.pieces) {
            bytes += piece.bytes;
            if bytes > CHECKED_AT_ONCE {
                break;
            }
            (0..piece.blocks())
                .try_for_each(|block| piece.entries_in_content(block).map(drop))
                .map_err(damage(piece))?;
        }
        Ok(())
    }
}

/// An object is downloaded to a file without a name, which the system deletes once it is no longer mapped.
fn on_disk(file: StoredFile) -> Result<File> {
    if let Content::Local(local) = file.content {
        return Ok(local);
    }
    let mut object = file.reader(0..u64::MAX)?;
    let download = tempfile::tempfile().and_then(|mut copy| std::io::copy(&mut object, &mut copy).map(|_| copy));
    download.doing("download a dataset's ids to", &std::env::temp_dir())
}

impl MappedRun {
    #[inline]
    fn find<R: Record>(&self, key: Option<&[u8]>, hash: u32) -> Result<Option<R>> {
        for piece in self.run.pieces_at(&(hash..=hash)) {
            let entries = piece.entries_in_content(piece.block_of(hash)).map_err(damage(piece))?;
            if let Some(record) = entries.of_key(key) {
                return Piece::record(record).map(Some).map_err(damage(piece));
            }
        }
        Ok(None)
    }

    /// Hands `visit` each value that has its id from this run, among those in the blocks of some hashes.
    fn for_ids(&self, first: u32, last: u32, mut visit: impl FnMut(Option<&[u8]>, u32) -> Result<()>) -> Result<()> {
        for piece in self.run.pieces_at(&(first..=last)) {
            for block in piece.block_of(first.max(piece.first))..=piece.block_of(last.min(piece.last)) {
                for (key, record) in piece.entries_in_content(block).map_err(damage(piece))? {
                    match Piece::record::<Count>(record).map_err(damage(piece))?.id {
                        0 => {}
                        id => visit(key, id)?,
                    }
                }
            }
        }
        Ok(())
    }

    fn index(&self) -> Result<IdIndex> {
        let mut first = u32::MAX;
        let mut end = 0;
        self.for_ids(0, u32::MAX, |_, id| {
            (first, end) = (first.min(id), end.max(id + 1));
            Ok(())
        })?;
        let mut hashes = vec![0; end.saturating_sub(first) as usize];
        self.for_ids(0, u32::MAX, |key, id| {
            hashes[(id - first) as usize] = (Keys::stable_hash_of(key) >> HASH_SHIFT) as u16;
            Ok(())
        })?;
        Ok(IdIndex { first, hashes })
    }

    /// Appends the id's value to `keys`, if this run has given that id out.
    fn push_value(&self, id: u32, keys: &mut Keys) -> Result<()> {
        let index = self.by_id.get_or_init(|| self.index()).as_ref().map_err(Error::clone)?;
        let Some(&start) = id.checked_sub(index.first).and_then(|at| index.hashes.get(at as usize)) else {
            return Ok(());
        };
        let first = u32::from(start) << HASH_SHIFT;
        self.for_ids(first, first | ((1 << HASH_SHIFT) - 1), |key, own| {
            if own == id {
                keys.push(key);
            }
            Ok(())
        })
    }
}

/// A look for a value's id. It waits for memory twice, so a caller with many values takes each step for all of them.
#[derive(Clone, Copy)]
pub(super) struct Look<'a> {
    runs: &'a MappedRuns,
    hash: u32,
    /// Where the oldest run would have it, since that has most values.
    likely: Option<(&'a Piece, usize)>,
}

impl Look<'_> {
    /// The second step.
    #[inline]
    pub fn fetch(&self) {
        if let Some(Ok(block @ [first, .., last])) = self.likely.map(|(piece, block)| piece.block_in_content(block)) {
            [first, &block[block.len() / 2], last].into_iter().for_each(prefetch);
        }
    }

    /// The last step.
    #[inline]
    pub fn id_of(self, key: Option<&[u8]>) -> Result<Option<u32>> {
        if let Some((piece, block)) = self.likely
            && let Ok(entries) = piece.entries_in_content(block)
            && let Some(Ok(Count { id: id @ 1.., .. })) = entries.of_key(key).map(Piece::record)
        {
            return Ok(Some(id));
        }
        self.runs.id_of(key, self.hash)
    }
}

impl MappedRuns {
    /// For a run whose pieces hold their content.
    pub fn in_memory(run: Run) -> Self {
        Self(vec![Arc::new(MappedRun { run, listed: Run::default(), by_id: OnceLock::new() })])
    }

    /// The first step of a look for the value that has this stable hash.
    #[inline]
    pub fn look(&self, hash: u32) -> Look<'_> {
        let piece = self.0.first().and_then(|oldest| oldest.run.pieces_at(&(hash..=hash)).first());
        let found = piece.map(|piece| (piece, piece.block_of(hash)));
        if let Some(Ok([offset, ..])) = found.map(|(piece, block)| piece.offsets_in_content(block)) {
            prefetch(offset);
        }
        Look { runs: self, hash, likely: found }
    }

    fn id_of(&self, key: Option<&[u8]>, hash: u32) -> Result<Option<u32>> {
        for run in &self.0 {
            if let Some(Count { id: id @ 1.., .. }) = run.find(key, hash)? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// That of a large table, or nothing.
    pub fn row_of(&self, key: Option<&[u8]>) -> Result<TableRow> {
        let found = self.0.first().map(|only| only.find(key, Keys::stable_hash_of(key))).transpose()?;
        Ok(found.flatten().unwrap_or_default())
    }

    /// The summary in use for a group.
    pub fn summary_of(&self, key: Option<&[u8]>) -> Result<Option<Vec<u64>>> {
        let hash = Keys::stable_hash_of(key);
        for run in self.0.iter().rev() {
            if let Some(group) = run.find::<Group>(key, hash)?.filter(|group| !group.in_use.is_empty()) {
                return Ok(Some(group.in_use));
            }
        }
        Ok(None)
    }

    /// The values of some ids, each of which has been given out.
    pub fn values_of(&self, ids: impl Iterator<Item = u32>) -> Result<Keys> {
        let mut keys = Keys::default();
        for (count, id) in (1..).zip(ids) {
            self.0.iter().try_for_each(|run| run.push_value(id, &mut keys))?;
            if keys.len() != count {
                return Err(Error::internal(format!("the stored values do not have id {id} once")));
            }
        }
        Ok(keys)
    }

    /// Whether each of the other's values has the same id here.
    pub fn has_ids_of(&self, other: &Self) -> Result<bool> {
        let mut has_all = true;
        for run in &other.0 {
            run.for_ids(0, u32::MAX, |key, id| {
                has_all = has_all && self.id_of(key, Keys::stable_hash_of(key))? == Some(id);
                Ok(())
            })?;
        }
        Ok(has_all)
    }

    /// Their pieces have their content, and the whole paths of their files.
    pub fn runs(&self) -> Vec<Run> {
        self.0.iter().map(|own| own.run.clone()).collect()
    }
}
