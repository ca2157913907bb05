//! Batches of a split's rows, for training. It serves the Python package, and is not part of the library's interface.

#![allow(missing_docs)]

mod interleave;
mod prefetch;
mod schedule;
mod shards;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::paths::absolute;
use shardmill_kernels::Permutation;

use self::interleave::{Interleave, Slice, rows_in, shares};
use self::prefetch::{Prefetch, Span};
use self::schedule::Schedule;
use self::shards::Shards;
use crate::model::schema::item_type;
use crate::model::state::{State, generation_at};
use crate::published::history::{Descent, MarkedVersion};
use crate::published::{StoredPipeline, latest_state, state_at, tables};
use crate::registry::Registry;
use crate::sink::formats::parquet;
use crate::source::files::hive::{Partition, parse_folder};
use crate::store::read_earlier;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    split: String,
    version: Option<u64>,
    since: Option<u64>,
    /// The marks that those two versions must have.
    #[serde(default)]
    version_mark: Option<String>,
    #[serde(default)]
    since_mark: Option<String>,
    columns: Option<Vec<String>>,
    batch_size: u64,
    rank: u64,
    world_size: u64,
    drop_last: bool,
    prefetch: usize,
    /// How many shards are read side by side. With 0, each rank reads one run of them.
    #[serde(default)]
    interleave: u64,
    #[serde(default)]
    seed: u64,
}

/// Each lane holds a decoded row group or two, and has threads of its own.
const MOST_LANES: u64 = 256;

/// One version's shards. It can be sent to another process, and outlives the record of its commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loader {
    root: PathBuf,
    identity: String,
    pub version: u64,
    /// A plan that an earlier release pickled has none.
    #[serde(default)]
    mark: Option<String>,
    request: Request,
    #[serde(with = "crate::model::schema")]
    schema: SchemaRef,
    shards: Vec<Shard>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Shard {
    path: String,
    rows: u64,
    #[serde(default)]
    version: u64,
    #[serde(default)]
    bytes: Option<u64>,
    partition: Partition,
}

impl Request {
    /// An error if the caller has a version from a history that the dataset has left.
    fn check_versions(&self, dataset: &Path) -> Result<()> {
        let asked = [("version", self.version, &self.version_mark), ("since", self.since, &self.since_mark)];
        for (name, version, mark) in asked {
            let Some(version) = version else { continue };
            let latest = latest_state(dataset)?;
            let problem = match (MarkedVersion { version, mark: mark.clone() }).descent_in(dataset, &latest)? {
                Descent::Other => format!(
                    "`{name}` is a version {version} that this dataset never had, whose latest is {}; if it was restored \
                     or made again, the ids may differ, so leave `{name}` out and train a new model",
                    latest.version
                ),
                Descent::Unknown if mark.is_some() => format!(
                    "`{name}` is a commit from too long ago to tell whether it was this dataset's; if you know that it \
                     was, give its number, {version}"
                ),
                _ => continue,
            };
            return Err(Error::new(ErrorKind::Generation, problem));
        }
        Ok(())
    }

    /// An error unless a model that was trained up to `since` can go on with the shards of `state`.
    fn check_since(&self, dataset: &Path, state: &State) -> Result<()> {
        let Some(since) = self.since.filter(|since| *since > 0) else { return Ok(()) };
        let State { version, generation, .. } = *state;
        if since > version {
            let problem = format!("`since` is version {since}, which comes after version {version}, the one to read");
            return Err(Error::new(ErrorKind::Generation, problem).with_remedy("give an earlier one"));
        }
        let mut then = generation_at(&state.generations, since);
        // Earlier releases did not note where a generation began.
        if then.is_none() && generation > 1 {
            then = read_earlier(dataset, since)?.map(|earlier| earlier.generation);
        }
        let Some(then) = then.filter(|then| *then != generation) else { return Ok(()) };
        let problem = format!(
            "`since` is version {since} of generation {then}, and the ids are now those of generation {generation}"
        );
        Err(Error::new(ErrorKind::Generation, problem)
            .with_remedy("carry the model across with `categories/remap.*`, and leave `since` out"))
    }
}

/// Whether a version was made from an `earlier` one, or is it. A rollback is made from the version that it restores.
fn descends_from(state: &State, mut version: u64, earlier: u64) -> bool {
    for note in state.history.iter().rev() {
        if let Some(restored) = note.restored.filter(|_| earlier < note.version && note.version <= version) {
            version = restored;
        }
    }
    earlier <= version
}

impl Loader {
    pub fn open(dataset: &Path, request: Request) -> Result<Self> {
        let Request { split, rank, world_size, .. } = &request;
        if request.batch_size == 0 || rank >= world_size {
            return Err(Error::usage("`batch_size` must be at least 1, and `rank` must be from 0 to `world_size` - 1"));
        }
        if request.interleave > MOST_LANES {
            return Err(Error::usage(format!("`interleave` may be up to {MOST_LANES}")));
        }
        // The process may change its working folder at any time.
        let root = absolute(dataset)?;
        let state = state_at(&root, request.version)?;
        let place = dataset.display();
        request
            .check_versions(&root)
            .and_then(|()| request.check_since(&root, &state))
            .map_err(|error| error.in_file(&place))?;
        if !state.split_names().contains(&split.as_str()) {
            return Err(Error::usage(format!("there is no split `{split}`"))
                .suggesting(split, state.split_names())
                .in_file(place));
        }
        if state.written_as.is_none() || state.shards_lag {
            return Err(Error::output("its shards have not been written for today's pipeline")
                .with_remedy("`shardmill run` writes them")
                .in_file(place));
        }
        let shard_sets = || state.shard_sets.iter().filter(|shard_set| shard_set.split == *split);
        let shards = shard_sets()
            .filter(|shard_set| request.since.is_none_or(|since| !descends_from(&state, since, shard_set.version)))
            .flat_map(|shard_set| {
                let files = shard_set.shards.iter().flat_map(|shard| shard.files.iter().map(|file| (file, shard.rows)));
                files.filter(|(file, _)| file.kind.format == parquet::NAME).map(|(file, rows)| Shard {
                    path: file.path.clone(),
                    rows,
                    version: shard_set.version,
                    bytes: Some(file.bytes),
                    partition: shard_set.partition.split('/').filter_map(parse_folder).collect(),
                })
            });
        if state.rows_of(split) > 0 && state.files_of(split, parquet::NAME).next().is_none() {
            return Err(Error::usage("`batches` reads Parquet shards, and it has none")
                .with_remedy("add `parquet` to `output.format`")
                .in_file(place));
        }
        let all = match &state.shard_schema {
            Some(stored) => stored.0.clone(),
            // Release 0.1.0 did not store them, and had only built-in steps.
            None => {
                let tables = tables::read_all(&root, &state)?;
                let (_, plan) = StoredPipeline::of(dataset, &state).compile(&tables, &Registry::default())?;
                plan.sinks.spec.schema
            }
        };
        let place_of = |name: &String| {
            let known = all.fields().iter().map(|field| field.name().as_str());
            all.index_of(name).map_err(|_| {
                Error::usage(format!("the shards have no column `{name}`")).suggesting(name, known).with_column(name)
            })
        };
        let schema: SchemaRef = match &request.columns {
            Some(names) => {
                all.project(&names.iter().map(place_of).collect::<Result<Vec<_>>>()?).map_err(Error::internal)?.into()
            }
            None => all,
        };
        let mut parts = schema
            .fields()
            .iter()
            .filter(|field| item_type(field.data_type()).is_some())
            .flat_map(|list| ["values", "offsets"].map(|part| format!("{}__{part}", list.name())));
        if let Some(name) = parts.find(|name| schema.index_of(name).is_ok()) {
            return Err(Error::usage(format!("a list's part would hide the column `{name}`"))
                .with_column(name)
                .with_remedy("leave one out with `columns`"));
        }
        Ok(Self {
            root,
            identity: state.identity.clone(),
            version: state.version,
            mark: MarkedVersion::of(&state).mark,
            schema,
            shards: shards.collect(),
            request,
        })
    }

    fn schedule(&self) -> Schedule {
        Schedule::new(self.shards.iter().map(|shard| shard.rows).sum(), &self.request)
    }

    /// The columns of its batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// How many batches each rank has in a whole epoch.
    pub fn batch_count(&self) -> u64 {
        self.schedule().batches
    }

    /// The share of this rank's batches that one of so many workers takes, less the first `start` that they gave in turn.
    pub fn read(&self, epoch: u64, start: u64, worker: (u64, u64)) -> Result<Batches> {
        self.resume(epoch, start, worker, 0)
    }

    /// The same, less the `taken` that this worker has given since.
    pub fn resume(&self, epoch: u64, start: u64, (worker, workers): (u64, u64), taken: u64) -> Result<Batches> {
        let version = MarkedVersion { version: self.version, mark: self.mark.clone() };
        let shards = Arc::new(Shards::new(self.root.clone(), self.identity.clone(), version));
        shards.check_history()?;
        let (schedule, slices) = self.slices(epoch);
        let mut own = schedule.share(start, worker, workers.max(1));
        own.start = own.start.saturating_add(taken).min(own.end);
        let lengths: Vec<u64> = slices.iter().map(|lane| rows_in(lane)).collect();
        let [starts, ends] = [own.start, own.end].map(|batch| shares(&lengths, schedule.start_of(batch)));
        let ahead = self.request.prefetch.div_ceil(slices.len().max(1));
        let mut lanes = Vec::new();
        for (lane, slices) in slices.iter().enumerate() {
            let spans = self.spans(slices, starts[lane]..ends[lane]);
            lanes.push(Lane {
                prefetch: Prefetch::start(shards.clone(), self.schema.clone(), spans, ahead)?,
                rest: None,
            });
        }
        Ok(Batches { lanes, lengths, schedule, own })
    }

    /// The lanes of an epoch, and which of their rows are this rank's.
    fn slices(&self, epoch: u64) -> (Schedule, Vec<Vec<Slice>>) {
        let Request { interleave, seed, rank, world_size, .. } = self.request;
        if interleave > 0 {
            let sizes: Vec<(u64, u64)> = self.shards.iter().map(|shard| (shard.version, shard.rows)).collect();
            let lanes = Interleave { lanes: interleave, seed, epoch, rank, world_size }.lanes(&sizes);
            return (self.schedule().of_own_rows(lanes.iter().map(|lane| rows_in(lane)).sum()), lanes);
        }
        let count = self.shards.len() as u64;
        // Seed 0 keeps the orders of the releases that had no seed.
        let key = epoch ^ seed.rotate_left(32);
        let order = if key == 0 { (0..count).collect() } else { Permutation::new(count, key).rows(0..count) };
        let whole = |index: u64| (index as usize, 0..self.shards[index as usize].rows);
        (self.schedule(), vec![order.into_iter().map(whole).collect()])
    }

    /// The `wanted` rows of a lane.
    fn spans(&self, lane: &[Slice], wanted: Range<u64>) -> Vec<Span> {
        let mut first = 0;
        let span = |(index, rows): &Slice| {
            let length = rows.end - rows.start;
            let [start, end] =
                [wanted.start, wanted.end].map(|edge| rows.start + edge.saturating_sub(first).min(length));
            first += length;
            (start < end).then(|| Span { shard: self.shards[*index].clone(), rows: start..end })
        };
        lane.iter().filter_map(span).collect()
    }
}

pub struct Batches {
    lanes: Vec<Lane>,
    lengths: Vec<u64>,
    schedule: Schedule,
    own: Range<u64>,
}

struct Lane {
    prefetch: Prefetch,
    /// What the last batch left of a decoded piece.
    rest: Option<RecordBatch>,
}

impl Lane {
    fn take(&mut self, mut wanted: usize, pieces: &mut Vec<RecordBatch>) -> Result<()> {
        while wanted > 0 {
            let piece = self.rest.take().map_or_else(|| self.prefetch.next(), Ok)?;
            let taken = wanted.min(piece.num_rows());
            self.rest = (taken < piece.num_rows()).then(|| piece.slice(taken, piece.num_rows() - taken));
            pieces.push(piece.slice(0, taken));
            wanted -= taken;
        }
        Ok(())
    }
}

impl Batches {
    fn take(&mut self, batch: u64) -> Result<RecordBatch> {
        let [starts, ends] = [batch, batch + 1].map(|batch| shares(&self.lengths, self.schedule.start_of(batch)));
        let mut pieces = Vec::new();
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            lane.take((ends[index] - starts[index]) as usize, &mut pieces)?;
        }
        match pieces.len() {
            1 => Ok(pieces.remove(0)),
            _ => arrow_select::concat::concat_batches(pieces[0].schema_ref(), &pieces)
                .map_err(|error| Error::usage(error).with_remedy("lower `batch_size`")),
        }
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.own.next()?;
        Some(self.take(batch).inspect_err(|_| self.own = 0..0))
    }
}
