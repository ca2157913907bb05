//! `_state/`: one writer at a time commits files whose meaning it does not know, on a disk or in a bucket.
//!
//! A commit stages and syncs its files, creates its record, which must not exist yet, and then rolls forward from that record. Recovery
//! is the same roll forward.

mod bucket;
mod chain;
mod claim;
mod delivery;
mod downloads;
mod drafts;
mod inventory;
mod places;
mod publish;
mod record;
mod retention;
mod run_file;
mod scratch;
mod segment;
mod staging;
mod storage;
mod syncs;
pub(crate) mod tags;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shardmill_base::error::{Error, ErrorKind, IoContext, Result};
use shardmill_base::paths::is_remote;
use shardmill_base::remote::PAGE;
use shardmill_base::stored;

use self::bucket::Bucket;
pub(crate) use self::chain::{latest_checksum, read_latest};
use self::claim::{Claim, another_writer};
pub(crate) use self::delivery::Delivery;
pub(crate) use self::downloads::Downloads;
pub(crate) use self::inventory::Inventory;
pub(crate) use self::publish::open_published;
use self::record::Record;
pub(crate) use self::run_file::{RunFile, StoredRuns};
pub(crate) use self::segment::{
    Frames, SegmentWriter, check_segments, damage_apart, damaged, damaged_piece, from_failure, open_beside, open_piece,
    open_segment, read_frames, read_frames_beside, read_small_extents, read_value,
};
pub(crate) use self::staging::{StagedFile, Staging};
pub(crate) use self::storage::{Disk, Storage};
pub(crate) use self::syncs::Syncs;
pub(crate) use self::tags::read_earlier;
use crate::model::state::State;
use crate::options::Options;

pub(crate) const STATE: &str = "_state";
const STAGE: &str = "_state/stage";
const SEGMENTS: &str = "_state/packs";
const RETIRED: &str = "_state/retired";
/// Retired files that a tag has kept past their time.
const TAGGED: &str = "_state/tagged";
/// The staged file in which an attempt notes what the next one can take over.
pub(crate) const JOURNAL: &str = "journal";
const UNDECIDED: &str = "it is not known whether the commit was recorded; the next run finishes it or makes it again";

/// The storage of the output at a path or a URL.
pub(crate) fn storage_for(root: &Path, options: &Options) -> Arc<dyn Storage> {
    if is_remote(root) { Arc::new(Bucket::new(options.scratch.as_deref(), options.memory())) } else { Arc::new(Disk) }
}

/// Whether a commit is under way, or was cut off.
pub(crate) fn is_changing(root: &Path) -> Result<bool> {
    stored::is_folder(&root.join(STAGE))
}

/// What a commit changes.
#[derive(Default)]
pub(crate) struct Commit {
    /// Staged names and the paths that they get, in rounds. A round is on disk before the next begins.
    pub rounds: Vec<Vec<(String, String)>>,
    /// Every path that is shardmill's from now on. One that no longer is, is retired.
    pub published: BTreeSet<String>,
    /// Every segment that is needed from now on, with its length. New ones are staged under their own names.
    pub segments: BTreeMap<String, u64>,
}

/// The right to write to an output.
pub(crate) struct Store {
    root: PathBuf,
    storage: Arc<dyn Storage>,
    head: Record,
    /// The folder of the attempt under way, for as long as no record can point to it.
    draft: Cell<Option<PathBuf>>,
    /// The checksums of this writer's records of the next commit that got no answer. One may be created yet.
    undecided: Vec<String>,
    has_other_drafts: bool,
    /// By tag, the files that it needs. A tag never changes, so each is read once.
    tagged_files: RefCell<BTreeMap<String, BTreeSet<String>>>,
    claim: Claim,
}

impl Store {
    /// Takes the lock, finishes whatever an earlier writer left, and returns the latest commit's state.
    pub fn open(root: &Path, storage: Arc<dyn Storage>) -> Result<(Self, Option<State>)> {
        let mut store = Self {
            claim: Claim::take(root)?,
            root: root.to_owned(),
            storage,
            head: Record::default(),
            draft: Cell::default(),
            undecided: Vec::new(),
            has_other_drafts: false,
            tagged_files: RefCell::default(),
        };
        let state = store.catch_up()?;
        Ok((store, state))
    }

    /// Brings the output to its latest commit, after an error of this writer's.
    pub fn recover(&mut self) -> Result<Option<State>> {
        self.check_held()?;
        self.catch_up()
    }

    fn catch_up(&mut self) -> Result<Option<State>> {
        let (head, state) = chain::read_head(&self.root)?.unzip();
        self.head = head.unwrap_or_default();
        if state.is_some() && self.is_unfinished()? {
            self.roll_forward()?;
        }
        if self.is_in_bucket() {
            self.clear_strays()?;
        } else {
            self.keep_progress();
        }
        self.clear_drafts()?;
        Ok(state)
    }

    /// What a commit checks of the output. In a bucket that has more files than one request lists, it starts at one that
    /// is drawn at random. So the requests do not grow with the dataset, and over many commits each file is looked at.
    pub fn inventory(&self) -> Result<Inventory> {
        let count = self.head.segments.len() + self.head.published.len();
        if !self.is_in_bucket() || count < PAGE {
            return Inventory::page(&self.root, None);
        }
        let mut paths = self.head.segments.keys().map(record::segment_path).chain(self.head.published.iter().cloned());
        let drawn = getrandom::u64().map_err(Error::internal)? as usize % (count + PAGE / 2);
        Inventory::page(&self.root, drawn.checked_sub(PAGE).and_then(|index| paths.nth(index)))
    }

    /// The published paths that have gone, or are no longer as long as they were.
    pub fn disturbed(&self, inventory: &Inventory) -> Result<Vec<&String>> {
        let mut paths = Vec::new();
        for (path, &bytes) in &self.head.sizes {
            paths.extend(inventory.lacks(path, bytes)?.then_some(path));
        }
        Ok(paths)
    }

    /// How long a published file was when it was written.
    pub fn published_size(&self, path: &str) -> Option<u64> {
        self.head.sizes.get(path).copied()
    }

    /// Whether the path is published, and still as long as it was.
    pub fn is_intact(&self, path: &str) -> Result<bool> {
        let Some(bytes) = self.published_size(path) else { return Ok(false) };
        Ok(stored::size(&self.root.join(path))? == Some(bytes))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The paths that the latest commit made shardmill's.
    pub fn published(&self) -> &BTreeSet<String> {
        &self.head.published
    }

    /// Whether the latest record names hive folders that are no longer published.
    pub fn names_retired_partitions(&self) -> bool {
        self.head.retired.iter().any(|path| path.contains('='))
    }

    /// Whether the latest commit has this segment.
    pub fn has_segment(&self, name: &str) -> bool {
        self.head.segments.contains_key(name)
    }

    /// The number of the next commit, which no other has had.
    pub fn next_sequence(&self) -> u64 {
        self.head.sequence + 1
    }

    /// Makes the commit that leads from `before` to `state`, and leaves both as they are. Its files must be staged and
    /// synced. After an error, call [`recover`](Self::recover).
    pub fn commit(
        &mut self,
        staging: &Staging,
        commit: Commit,
        before: Option<&mut State>,
        state: &mut State,
    ) -> Result<()> {
        self.check_held()?;
        // A reader needs every record since a checkpoint, and in a bucket each is a request.
        let before = before.filter(|_| !self.is_in_bucket());
        // The paths of partitions hold values, so the records from before an erasure are retired too, and then its own.
        let before = before.filter(|before| state.erased_in < before.version);
        let (record, bytes) = self.head.followed_by(commit, staging, before, state)?;
        self.prepare_places(&record)?;
        staging.write("record", &bytes)?;
        staging.sync_so_far("record")?;
        self.sync_folders(staging.folder().ancestors().take(4).map(Path::to_owned))?;
        self.create_record(staging, &record, &bytes)?;
        self.head = record;
        self.undecided.clear();
        let finished = self.roll_forward().and_then(|()| self.clear_drafts());
        finished.map_err(|error| error.within("the commit is recorded, and the next run will finish it"))
    }

    /// The step that decides whether there is a commit.
    fn create_record(&mut self, staging: &Staging, record: &Record, bytes: &[u8]) -> Result<()> {
        let place = self.root.join(record::path(record.sequence));
        let draft = self.draft.take();
        self.undecided.push(record.chain.checksum.clone());
        if let Err(error) = self.storage.rename_new(&staging.path("record"), &place) {
            // A network can report a request as failed after it has been carried out.
            match stored::read(&place).map_err(|error| error.within(UNDECIDED))? {
                Some(there) if there == bytes => {}
                Some(there) => {
                    self.draft.set(draft);
                    let is_own = record::checksum_in(&there).is_some_and(|checksum| self.undecided.contains(&checksum));
                    let late = Error::new(ErrorKind::Io, "an earlier try at this commit has been recorded after all");
                    return Err(if is_own { late.in_file(place.display()) } else { another_writer(&place) });
                }
                // A request to a bucket may still be on its way, and then the record needs its draft.
                None if self.is_in_bucket() => return Err(Error::io("write", &place, &error).within(UNDECIDED)),
                None => {
                    self.draft.set(draft);
                    return Err(Error::io("write", &place, &error));
                }
            }
        }
        // The place may have been free only because another writer has used this number and retired its record.
        let latest = chain::latest_sequence(&self.root).map_err(|error| error.within(UNDECIDED))?;
        if latest > Some(record.sequence) { Err(another_writer(&place)) } else { Ok(()) }
    }

    fn remove_tree(&self, folder: &Path) -> Result<()> {
        self.storage.remove_tree(folder).doing("remove", folder)
    }
}
