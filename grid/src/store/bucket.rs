//! A store in a bucket, which has no lock and no rename.
//!
//! A writer uploads to `.shardmill/N-RANDOM/`, and commits by creating `.shardmill/commit-N`, which only one can. Its
//! objects are then copied into place, by itself or by the next writer.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::remote::{Object, Streams, delete_all, move_all};
use shardmill_base::stop::Stop;

use super::background::Background;
use super::place::{Draft, GROUP_FILES, Place, no_store};

const STATE: &str = ".shardmill";
/// In a draft. It is there from its start until its commit is finished.
const MOVES: &str = ".moves";
/// Each holds one compressed chunk.
const UPLOADS: usize = 8;

pub(crate) struct Bucket {
    location: PathBuf,
    objects: Objects,
    /// The number of the last commit, when the store was settled.
    last: Cell<u64>,
}

#[derive(Clone)]
struct Objects {
    store: Object,
    memory: u64,
    stop: Stop,
}

/// What is left to do once a commit is recorded. Each step can be taken again.
#[derive(Default, Serialize, Deserialize)]
struct Moves {
    /// First the new paths, which no reader looks for yet, and last the metadata that lists all.
    rounds: [Vec<String>; 3],
    removed: Vec<String>,
}

struct BucketDraft {
    objects: Objects,
    number: u64,
    name: String,
    /// The sizes of the old store's objects.
    old: BTreeMap<String, u64>,
    uploads: Background,
    /// Those of the new store, each with whether it was uploaded.
    paths: Mutex<BTreeMap<String, bool>>,
    /// A record may name it, so it must stay.
    may_be_committed: AtomicBool,
}

impl Objects {
    fn state(&self, name: &str) -> Object {
        self.store.join(STATE).join(name)
    }

    fn record(&self, number: u64) -> Object {
        self.state(&format!("commit-{number}"))
    }

    fn last_commit(&self) -> Result<u64> {
        let names = self.store.join(STATE).children(&self.stop)?;
        Ok(names.iter().filter_map(|name| name.strip_prefix("commit-")?.parse().ok()).max().unwrap_or(0))
    }

    /// The name of the draft that a record commits.
    fn draft_of(&self, number: u64) -> Result<Option<String>> {
        Ok(self.record(number).whole(&self.stop)?.map(|record| String::from_utf8_lossy(&record.bytes).into_owned()))
    }

    fn finish(&self, number: u64, draft: &str) -> Result<()> {
        let draft = self.state(draft);
        let Some(moves) = draft.join(MOVES).whole(&self.stop)? else { return Ok(()) };
        let moves: Moves = serde_json::from_slice(&moves.bytes).map_err(|cause| {
            Error::output(format!("it is damaged ({cause})"))
                .with_remedy("build the store in a new place")
                .in_file(&draft)
        })?;
        for round in &moves.rounds {
            let pairs: Vec<_> = round.iter().map(|path| (draft.join(path), self.store.join(path))).collect();
            move_all(&pairs, &Streams::within(self.memory))?;
        }
        // A later commit may have used one of these paths again.
        if self.last_commit()? == number {
            delete_all(&moves.removed.iter().map(|path| self.store.join(path)).collect::<Vec<_>>())?;
        }
        // The writers of the other drafts up to this number can no longer commit them.
        let is_over = |path: &&String| match path.strip_prefix("commit-") {
            Some(own) => own.parse().is_ok_and(|own: u64| own < number),
            None => path.split('-').next().and_then(|own| own.parse().ok()).is_some_and(|own: u64| own <= number),
        };
        let paths: Vec<String> = self.store.join(STATE).list(&self.stop)?.into_iter().map(|(path, _)| path).collect();
        let over = paths.iter().filter(is_over).map(|path| self.state(path));
        delete_all(&over.filter(|own| *own != draft.join(MOVES)).collect::<Vec<_>>())?;
        delete_all(&[draft.join(MOVES)])
    }
}

impl Bucket {
    pub fn new(location: &Path, store: Object, memory: u64, stop: Stop) -> Self {
        Self { location: location.to_owned(), objects: Objects { store, memory, stop }, last: Cell::new(0) }
    }
}

impl Place for Bucket {
    fn location(&self) -> &Path {
        &self.location
    }

    fn settle(&self) -> Result<bool> {
        let objects = &self.objects;
        let last = objects.last_commit()?;
        if let Some(draft) = objects.draft_of(last)? {
            objects.finish(last, &draft)?;
        }
        self.last.set(last);
        let names = objects.store.children(&objects.stop)?;
        let is_store = names.iter().any(|name| GROUP_FILES.contains(&name.as_str()));
        if is_store || names.iter().all(|name| name == STATE || name.is_empty()) {
            Ok(is_store)
        } else {
            Err(no_store(&self.location))
        }
    }

    fn begin(&self) -> Result<Box<dyn Draft>> {
        let objects = self.objects.clone();
        let number = self.last.get() + 1;
        let listed = objects.store.list(&objects.stop)?.into_iter();
        let is_of_store = |path: &String| !path.is_empty() && !Path::new(path).starts_with(STATE);
        let draft = BucketDraft {
            old: listed.filter(|(path, _)| is_of_store(path)).map(|(path, stamp)| (path, stamp.bytes)).collect(),
            name: format!("{number}-{:016x}", RandomState::new().hash_one(number)),
            uploads: Background::start(UPLOADS, 0)?,
            paths: Mutex::default(),
            may_be_committed: AtomicBool::new(false),
            objects,
            number,
        };
        // A store that ignores the condition would let two writers mix their objects.
        let trial = draft.staged(MOVES);
        trial.create(Default::default())?;
        if trial.create(Default::default())? {
            Err(draft.objects.store.no_conditional_create())
        } else {
            Ok(Box::new(draft))
        }
    }
}

impl BucketDraft {
    fn staged(&self, path: &str) -> Object {
        self.objects.state(&self.name).join(path)
    }

    fn note(&self, path: &str, is_uploaded: bool) {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_owned(), is_uploaded);
    }

    fn moves(&self, is_kept: &dyn Fn(&str) -> bool) -> Moves {
        let paths = self.paths.lock().unwrap_or_else(PoisonError::into_inner);
        let mut moves = Moves::default();
        for path in paths.iter().filter_map(|(path, is_uploaded)| is_uploaded.then_some(path)) {
            let round = if path.contains('/') { usize::from(self.old.contains_key(path)) } else { 2 };
            moves.rounds[round].push(path.clone());
        }
        let tops: BTreeSet<&str> =
            self.old.keys().filter_map(|path| path.split('/').next()).filter(|top| is_kept(top)).collect();
        let stays =
            |path: &&String| paths.contains_key(*path) || path.split('/').next().is_some_and(|top| tops.contains(top));
        moves.removed = self.old.keys().filter(|path| !stays(path)).cloned().collect();
        moves
    }
}

impl Draft for BucketDraft {
    fn add_folder(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.note(path, true);
        let object = self.staged(path);
        self.uploads.run(move || object.put(bytes.into()))
    }

    fn old_size(&self, path: &str) -> Result<Option<u64>> {
        Ok(self.old.get(path).copied())
    }

    fn keep(&self, path: &str) -> Result<()> {
        self.note(path, false);
        Ok(())
    }

    fn publish(&self, is_kept: &dyn Fn(&str) -> bool) -> Result<()> {
        // From here on a stop would leave the store half way.
        let objects = Objects { stop: Stop::default(), ..self.objects.clone() };
        self.uploads.finish()?;
        self.staged(MOVES).put(serde_json::to_vec(&self.moves(is_kept)).map_err(Error::internal)?.into())?;
        self.may_be_committed.store(true, Ordering::Relaxed);
        // A request that was tried again may meet its own record, and the number may be free only because it is long past.
        objects.record(self.number).create(self.name.clone().into())?;
        if objects.draft_of(self.number)?.as_ref() != Some(&self.name) || objects.last_commit()? != self.number {
            self.may_be_committed.store(false, Ordering::Relaxed);
            let error = Error::new(ErrorKind::Busy, "another writer has committed to it meanwhile");
            return Err(error.with_remedy("run again, and let only one write at a time").in_file(&objects.store));
        }
        objects
            .finish(self.number, &self.name)
            .map_err(|error| error.within("the commit is recorded, and the next run will finish it"))
    }
}

impl Drop for BucketDraft {
    fn drop(&mut self) {
        _ = self.uploads.finish();
        if !*self.may_be_committed.get_mut() {
            let staged = self.objects.state(&self.name).list(&Stop::default()).unwrap_or_default();
            _ = delete_all(&staged.iter().map(|(path, _)| self.staged(path)).collect::<Vec<_>>());
        }
    }
}
