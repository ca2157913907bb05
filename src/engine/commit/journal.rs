//! Notes each file that an attempt at a commit has counted, and lets the next attempt take those counts over.
//!
//! Nothing here is synced. The journal and the counts have checksums, and a file whose counts do not pass is counted again.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result};
use shardmill_base::file::{FileKey, Stamp};
use shardmill_base::signature::signature;

use crate::engine::plan::commit_plan::{CommitPlan, Read};
use crate::exec::job::progress::CountedFile;
use crate::model::ledger::Extent;
use crate::model::schema;
use crate::model::state::segments_of;
use crate::pipeline::Pipeline;
use crate::store::{JOURNAL, SegmentWriter, Staging, Store, read_frames_beside};

/// The journal's first frame.
#[derive(Serialize, Deserialize)]
struct Head {
    /// Of all that decides a file's counts, apart from the file.
    signature: String,
    /// How many attempts came before. It keeps the names of their segments apart.
    attempt: u32,
}

/// Each later frame.
#[derive(Serialize, Deserialize)]
struct Entry {
    input: usize,
    key: FileKey,
    stamp: Stamp,
    fold_seed: Option<u64>,
    counted: CountedFile,
}

/// What an attempt takes over from the last one.
#[derive(Default)]
pub(crate) struct Resumed {
    pub attempt: u32,
    /// By the job's files.
    pub files: BTreeMap<usize, CountedFile>,
}

pub(crate) struct Journal<'a> {
    commit_plan: &'a CommitPlan,
    segment: SegmentWriter,
}

impl<'a> Journal<'a> {
    /// Starts one, unless the commit has too little to count. What the last attempt has left is taken over or deleted.
    pub fn start(
        store: &Store,
        staging: &Staging,
        pipeline: &Pipeline,
        commit_plan: &'a CommitPlan,
    ) -> Result<(Option<Self>, Resumed)> {
        let counted = commit_plan.reads.iter().filter(|read| read.counted).count();
        // A user who mends their own code after a failed run has no reason to raise its version.
        let has_own_code = pipeline.step_versions().iter().any(|step| step.is_custom)
            || commit_plan.reads.iter().any(|read| read.opened.is_custom());
        let program = &commit_plan.plan.program;
        // Events are stored with those of other files, so no file's are complete before the job is. The journal has
        // neither the ids of a file nor what the checks have found in it.
        let needs_more = program.has_events() || program.recycles() || !commit_plan.plan.checks.is_empty();
        // In a bucket, counts are uploaded only once a worker has counted all of its files.
        if counted < 2 || has_own_code || program.fitting_stages() == 0 || needs_more || store.is_in_bucket() {
            return store.drop_progress().map(|()| (None, Resumed::default()));
        }
        let signature = signature_of(store.next_sequence(), pipeline, commit_plan);
        let folder = store.progress_folder();
        let resumed = read(&folder, &signature, commit_plan).unwrap_or_default();
        for segment in segments_of(resumed.files.values().flat_map(|file| &file.value_counts)).into_keys() {
            staging.join(&[folder.join(&segment)], &segment)?;
            staging.sync(&segment)?;
        }
        let mut journal = Self { commit_plan, segment: SegmentWriter::create(staging, JOURNAL.to_owned())? };
        journal.append(&Head { signature, attempt: resumed.attempt })?;
        resumed.files.iter().try_for_each(|(&file, counted)| journal.note(file, counted.clone()))?;
        store.drop_progress()?;
        Ok((Some(journal), resumed))
    }

    /// Notes one of the job's files.
    pub fn note(&mut self, file: usize, counted: CountedFile) -> Result<()> {
        let read = &self.commit_plan.reads[file];
        let (input, fold_seed) = role_of(self.commit_plan, read);
        let found = &read.opened.found;
        self.append(&Entry { input, key: found.key.clone(), stamp: found.stamp.clone(), fold_seed, counted })
    }

    fn append(&mut self, frame: &impl Serialize) -> Result<()> {
        self.segment.append(&serde_json::to_vec(frame).map_err(Error::internal)?).map(drop)
    }
}

/// A file's input, and what seeds its folds if its name does not.
fn role_of(commit_plan: &CommitPlan, read: &Read) -> (usize, Option<u64>) {
    (commit_plan.discovery.members[read.member].input, commit_plan.labels.fold_seeds.get(&read.member).copied())
}

fn signature_of(sequence: u64, pipeline: &Pipeline, commit_plan: &CommitPlan) -> String {
    let own = [
        format!("{} {sequence} {}", env!("CARGO_PKG_VERSION"), commit_plan.as_first_released),
        pipeline.text.clone(),
        commit_plan.plan.counted_as.clone(),
        schema::to_text(&commit_plan.plan.input),
    ];
    let tables = commit_plan.attachments.iter().map(|(_, table)| table.digest.clone());
    signature(own.into_iter().chain(tables).chain(commit_plan.exclusions.lists.iter().map(|own| own.digest.clone())))
}

/// The frames of a segment, up to the first that is not whole.
fn whole_frames(folder: &Path, segment: &str) -> impl Iterator<Item = Vec<u8>> + use<> {
    let bytes = folder.join(segment).metadata().map_or(0, |metadata| metadata.len());
    let frames = read_frames_beside(folder, &Extent { segment: segment.to_owned(), offset: 0, bytes });
    frames.into_iter().flatten().map_while(Result::ok)
}

/// `None` if there is no journal of this commit.
fn read(folder: &Path, signature: &str, commit_plan: &CommitPlan) -> Option<Resumed> {
    let mut frames = whole_frames(folder, JOURNAL);
    let head = serde_json::from_slice::<Head>(&frames.next()?).ok().filter(|head| head.signature == signature)?;
    let entries = frames.map_while(|frame| serde_json::from_slice::<Entry>(&frame).ok());
    let mut entries: HashMap<_, _> =
        entries.map(|entry| ((entry.input, entry.key.path(), entry.key.query.clone()), entry)).collect();
    let mut whole_bytes = BTreeMap::<String, u64>::new();
    let mut is_whole = |extent: &Extent| {
        let measure =
            || whole_frames(folder, &extent.segment).map(|frame| Extent::FRAME_HEADER + frame.len() as u64).sum();
        extent.offset + extent.bytes <= *whole_bytes.entry(extent.segment.clone()).or_insert_with(measure)
    };
    let mut files = BTreeMap::new();
    for (file, read) in commit_plan.reads.iter().enumerate().filter(|(_, read)| read.counted) {
        let (input, fold_seed) = role_of(commit_plan, read);
        let found = &read.opened.found;
        let Some(entry) = entries.remove(&(input, found.key.path(), found.key.query.clone())) else { continue };
        let is_same = entry.key == found.key && entry.stamp == found.stamp && entry.fold_seed == fold_seed;
        if is_same && entry.counted.value_counts.iter().all(&mut is_whole) {
            files.insert(file, entry.counted);
        }
    }
    Some(Resumed { attempt: head.attempt + 1, files })
}
