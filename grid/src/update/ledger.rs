//! What a store remembers for the next append. It lies in the first target's folder, where Zarr's readers do not look.

use std::path::Path;

use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result};
use shardmill_base::signature::signature;
use shardmill_base::stored;
use xxhash_rust::xxh3::xxh3_64;

use crate::build::Remembered;
use crate::config::{Config, text};
use crate::kind::Kind;
use crate::plan::{Field, Plan};
use crate::source::{Coordinate, Entries};

const FILE: &str = ".shardmill";
const MAGIC: &[u8] = b"shardmill grid ";
const FORMAT_VERSION: u8 = b'2';

/// The first fields of every format. Format 1 has nothing else that is still of use.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub is_v3: bool,
    /// Signatures of the config, of all that must stay as it is for an append, and of the steps' labels.
    pub config: String,
    pub layout: String,
    pub labels: String,
    pub steps: usize,
    /// By target, its chunks' shape.
    pub chunks: Vec<Vec<usize>>,
}

/// Whether the sources have a stored step.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Presence {
    InSources,
    /// They have earlier ones, so its file may have been lost.
    Missing,
    /// It has been older than all of theirs.
    Expired,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Details {
    /// The type that was asked for.
    pub dtype: Option<Kind>,
    /// A digest of the statistics, if they were taken from another store.
    pub borrowed: Option<u64>,
    /// By step.
    pub presence: Vec<Presence>,
    /// By target and step, a digest of the sizes and times of the files that it was read from.
    pub versions: Vec<Vec<u64>>,
    pub statistics: Remembered,
    pub catalog: Entries,
}

pub(crate) struct Ledger {
    pub outline: Outline,
    pub details: Details,
    pub is_format_1: bool,
}

/// Only the coordinates that `counts` takes are part of it.
pub(crate) fn layout(config: &Config, plan: &Plan, counts: impl Fn(&str, &Coordinate) -> bool) -> String {
    let is_fixed = |own: &Coordinate| !own.dims.iter().any(|dim| plan.lead.as_ref() == Some(dim));
    let fixed = plan.coordinates.iter().filter(|(name, own)| is_fixed(own) && counts(name, own));
    let coordinates = fixed.map(|(name, own)| signature([name, &own.values.digest(own.values.len())]));
    let sizes =
        plan.sizes.iter().filter(|(dim, _)| plan.lead.as_ref() != Some(dim)).map(|(dim, size)| format!("{dim} {size}"));
    let targets = plan.targets.iter().map(|target| {
        let fields = target.features.iter().map(|feature| match &feature.field {
            Field::Stored(variable, _) => variable.name.clone(),
            Field::Derived(formula) => {
                signature(formula.arguments.iter().map(|argument| &argument.name).chain([&formula.long_name]))
            }
        });
        signature(
            [target.name.clone(), target.kind.name(true)].into_iter().chain(target.dims.iter().cloned()).chain(fields),
        )
    });
    let mappings = config
        .inputs
        .iter()
        .flat_map(|input| &input.mappings)
        .map(|mapping| signature(mapping.dims.iter().map(String::as_str).chain([text(&mapping.name)])));
    signature(coordinates.chain(sizes).chain(targets).chain(mappings).chain(plan.lead.clone()))
}

impl Outline {
    pub fn new(config: &Config, plan: &Plan, is_v3: bool) -> Self {
        Self {
            is_v3,
            config: signature([&config.text]),
            // A scalar may be true only of an archive's first file, and a long name may be edited.
            layout: layout(config, plan, |name, own| !own.dims.is_empty() && !name.ends_with("_long_name")),
            labels: plan.step_labels().digest(plan.steps()),
            steps: plan.steps(),
            chunks: plan.targets.iter().map(|target| plan.chunks(&target.axes)).collect(),
        }
    }
}

impl Ledger {
    pub fn path(config: &Config) -> String {
        format!("{}/{FILE}", config.first_target())
    }

    /// `None` if shardmill did not write the store, or its first target had another name.
    pub fn read(store: &Path, config: &Config) -> Result<Option<Self>> {
        Self::read_file(&store.join(Self::path(config)))
    }

    /// That of a store that may have had other targets. One that cannot be read is `None`.
    pub fn find(store: &Path) -> Option<Self> {
        stored::names_in(store).ok()?.iter().find_map(|name| Self::read_file(&store.join(name).join(FILE)).ok()?)
    }

    fn read_file(path: &Path) -> Result<Option<Self>> {
        let Some(bytes) = stored::read(path)? else { return Ok(None) };
        let (&version, rest) = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first).unwrap_or((&0, &[]));
        let intact = rest.split_first_chunk().filter(|(sum, body)| u64::from_le_bytes(**sum) == xxh3_64(body));
        let parse = |body: &[u8]| {
            let (outline, rest) = postcard::take_from_bytes(body).ok()?;
            let is_format_1 = version == b'1';
            let details = if is_format_1 { Details::default() } else { postcard::from_bytes(rest).ok()? };
            Some(Self { outline, details, is_format_1 })
        };
        let problem = match intact.and_then(|(_, body)| parse(body)) {
            _ if version > FORMAT_VERSION => "a newer shardmill wrote it; upgrade, or",
            Some(ledger) => return Ok(Some(ledger)),
            None => "it is damaged; restore it, or",
        };
        Err(Error::output(format!("{problem} build the store again, without `--append`")).in_file(path.display()))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let body = postcard::to_stdvec(&(&self.outline, &self.details)).map_err(Error::internal)?;
        Ok([MAGIC, &[FORMAT_VERSION], &xxh3_64(&body).to_le_bytes(), &body].concat())
    }

    /// How many of its steps the sources no longer had.
    pub fn kept_steps(&self) -> usize {
        self.details.presence.iter().filter(|own| **own != Presence::InSources).count()
    }
}
