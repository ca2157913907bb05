//! What an encoder needs of a commit, and where that is kept: in a dataset's state, or in an export's `encoder.json`.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use shardmill_base::error::{Error, Result};
use shardmill_base::stored::{self, StoredFile};
use shardmill_operators::runs::{Piece, Run};
use shardmill_operators::sequence::CoreValues;
use xxhash_rust::xxh3::xxh3_64;

use super::events::ServedHistory;
use crate::model::ledger::Extent;
use crate::model::state::{Fitted, State, StepVersion};
use crate::published::history::{MarkedVersion, Marks, marks_of};
use crate::published::{EXPORT_FILE, StoredPipeline, state_at};
use crate::registry::Registry;
use crate::store::{Frames, open_beside, open_segment, read_frames, read_frames_beside};

pub(super) const FILE: &str = EXPORT_FILE;
const FORMAT_VERSION: u64 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Recipe {
    pub identity: String,
    pub generation: u64,
    pub version: u64,
    /// The exports of earlier releases have none.
    #[serde(default)]
    pub marks: Marks,
    pub pipeline: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub step_versions: Vec<StepVersion>,
    #[serde(with = "crate::model::schema")]
    pub schema: SchemaRef,
    pub statistics: Vec<Option<Fitted>>,
    /// These two are as in [`State`].
    #[serde(default)]
    pub generations: BTreeMap<u64, u64>,
    #[serde(default)]
    pub refitted_in: u64,
    /// By vocabulary, how many ids it has given out.
    pub sizes: Vec<u32>,
    /// Likewise, its [`IdLog`](crate::model::id_log::IdLog) if it has one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub id_logs: BTreeMap<usize, Extent>,
    /// The tables that steps name.
    pub attached: BTreeMap<String, Extent>,
    /// For those that are large, the runs of their joins.
    #[serde(default)]
    pub indexes: BTreeMap<String, BTreeMap<String, Run>>,
    /// The runs of each vocabulary.
    #[serde(default)]
    pub ids: Vec<Vec<Run>>,
    /// Those of each table of groups.
    #[serde(default)]
    pub groups: Vec<Vec<Run>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histories: Vec<ServedHistory>,
    /// The numbers of the files that their events came from, in the order of the input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub file_order: Vec<u64>,
    /// The values that are in the core of a sequence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub core_values: Option<CoreValues>,
    /// In format 1, the entries of both, oldest first.
    pub log: Vec<Extent>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<R> {
    format_version: u64,
    #[serde(default)]
    checksum: String,
    #[serde(default = "Option::default")]
    encoder: Option<R>,
}

#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub folder: PathBuf,
    is_export: bool,
    /// Nothing changes a registry, so a panic cannot leave it half changed.
    pub registry: Arc<AssertUnwindSafe<Registry>>,
}

impl From<State> for Recipe {
    fn from(state: State) -> Self {
        Self {
            marks: marks_of(&state),
            file_order: state.file_order(),
            histories: state.histories.into_iter().map(ServedHistory::from).collect(),
            core_values: state.sequence.map(|sequence| sequence.core_values),
            statistics: state.statistics.iter().map(|statistic| statistic.in_use).collect(),
            sizes: state.vocabularies.iter().map(|vocabulary| vocabulary.size).collect(),
            id_logs: state
                .vocabularies
                .iter()
                .enumerate()
                .filter_map(|(index, own)| Some((index, own.id_log.clone()?)))
                .collect(),
            generations: state.generations,
            refitted_in: state.refitted_in,
            indexes: state
                .attached
                .iter()
                .filter(|(_, table)| table.is_large)
                .map(|(path, table)| (path.clone(), table.indexes.clone()))
                .collect(),
            attached: state.attached.into_iter().map(|(path, table)| (path, table.extent)).collect(),
            ids: state.vocabularies.into_iter().map(|vocabulary| vocabulary.runs).collect(),
            groups: state.tables.into_iter().map(|table| table.runs).collect(),
            identity: state.identity,
            generation: state.generation,
            version: state.version,
            pipeline: state.pipeline,
            step_versions: state.step_versions,
            schema: state.schema,
            log: state.log.extents,
        }
    }
}

fn checksum(json: &RawValue) -> String {
    format!("{:016x}", xxh3_64(json.get().as_bytes()))
}

impl Recipe {
    pub fn stored_in<'a>(&'a self, place: &'a Path) -> StoredPipeline<'a> {
        StoredPipeline { place, text: &self.pipeline, step_versions: &self.step_versions, schema: &self.schema }
    }

    pub fn marked_version(&self) -> MarkedVersion {
        MarkedVersion { version: self.version, mark: self.marks.get(&self.version).cloned() }
    }

    /// Exporting a version again moves it to another segment.
    pub fn is_stored_as(&self, other: &Self) -> bool {
        self.version == other.version && self.extents().eq(other.extents())
    }

    /// All that it points to.
    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        let runs =
            self.ids.iter().chain(&self.groups).flatten().chain(self.indexes.values().flat_map(BTreeMap::values));
        let pieces = runs.flat_map(|run| &run.pieces).chain(self.pieces_of_events());
        self.log
            .iter()
            .chain(self.attached.values())
            .chain(self.id_logs.values())
            .cloned()
            .chain(pieces.map(Extent::of_piece))
    }

    /// Those of its histories and its sequence.
    pub fn pieces_of_events(&self) -> impl Iterator<Item = &Piece> {
        let of_core = self.core_values.iter().flat_map(|values| &values.0).flat_map(|run| &run.pieces);
        self.histories.iter().flat_map(ServedHistory::pieces).chain(of_core)
    }

    pub fn to_file(&self) -> Result<Vec<u8>> {
        let json = serde_json::value::to_raw_value(self).map_err(Error::internal)?;
        let envelope = Envelope { format_version: FORMAT_VERSION, checksum: checksum(&json), encoder: Some(json) };
        serde_json::to_vec(&envelope).map_err(Error::internal)
    }

    pub fn from_file(path: &Path) -> Result<Self> {
        let refused = |problem: String| Error::output(problem).in_file(path.display());
        let damaged = || {
            refused(
                "it is damaged, or is not one that `shardmill export` wrote; export again, to a new folder".to_owned(),
            )
        };
        let missing = || Error::io("read", path, &std::io::ErrorKind::NotFound.into());
        let bytes = stored::read(path)?.ok_or_else(missing)?;
        let envelope: Envelope<Box<RawValue>> = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
        if envelope.format_version > FORMAT_VERSION {
            let found = envelope.format_version;
            return Err(refused(format!("it is in format {found}, and this shardmill reads up to {FORMAT_VERSION}"))
                .with_remedy("upgrade shardmill"));
        }
        let intact = envelope.encoder.filter(|json| checksum(json) == envelope.checksum);
        intact.and_then(|json| serde_json::from_str(json.get()).ok()).ok_or_else(damaged)
    }
}

impl Origin {
    pub fn at(folder: PathBuf, registry: &Registry) -> Result<Self> {
        let is_export =
            !stored::is_folder(&folder.join(crate::store::STATE))? && stored::size(&folder.join(FILE))?.is_some();
        Ok(Self { folder, is_export, registry: Arc::new(AssertUnwindSafe(registry.clone())) })
    }

    /// That of a version, or the latest.
    pub fn recipe(&self, version: Option<u64>) -> Result<Recipe> {
        if !self.is_export {
            return state_at(&self.folder, version).map(Recipe::from);
        }
        let recipe = Recipe::from_file(&self.folder.join(FILE))?;
        match version.filter(|&version| version != recipe.version) {
            None => Ok(recipe),
            Some(wanted) => {
                let problem = format!("this is an export of version {}", recipe.version);
                Err(Error::output(problem)
                    .with_remedy(format!("export version {wanted} from the dataset"))
                    .in_file(self.folder.display()))
            }
        }
    }

    pub fn open(&self, segment: &str) -> Result<StoredFile> {
        if self.is_export { open_beside(&self.folder, segment) } else { open_segment(&self.folder, segment) }
    }

    pub fn frames(&self, extent: &Extent) -> Result<Frames> {
        if self.is_export { read_frames_beside(&self.folder, extent) } else { read_frames(&self.folder, extent) }
    }
}
