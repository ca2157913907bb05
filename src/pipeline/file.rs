//! A pipeline file, read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};
use shardmill_base::signature::signature;
use shardmill_base::yaml;

use super::checks::{self, Checks};
use super::exclude::Exclude;
use super::inputs::{self, Input, Split};
use super::names::Names;
use super::output::{self, Output};
use super::stored_text::stored_text;
use crate::model::state::{State, StepVersion};
use crate::registry::Registry;
use crate::steps::{NamedStep, Needs};

pub(super) const KEYS: &[Key] = &[
    Key::optional("version", Shape::Count, "The version of this file's format, which is 1."),
    Key::required(
        "inputs",
        Shape::Map(&Shape::Either(&[Shape::TEXTS, Shape::Defined("input")])),
        "The name of each split, with its files.",
    ),
    Key::optional("fit", Shape::TEXTS, "The splits that fitted steps learn from. Default: `train`, or else all."),
    Key::optional("checks", Shape::Table(checks::KEYS), "What must hold of the rows that a commit adds."),
    Key::optional("steps", Shape::List(&Shape::Defined("step")), "What to compute, in order."),
    Key::required("output", Shape::Table(output::KEYS), "What to write."),
];

/// A pipeline file, read and checked as far as it can be without the data.
#[derive(Clone, Debug)]
pub struct Pipeline {
    /// Without the credentials that its URLs may have.
    pub(crate) text: String,
    /// The file itself, which is never one of its own inputs.
    pub(crate) file: Option<PathBuf>,
    /// Where relative paths start.
    pub(crate) folder: PathBuf,
    /// Those of `inputs`, and then the `events` of steps.
    pub(crate) inputs: Vec<Input>,
    pub(crate) splits: Vec<Split>,
    pub(crate) checks: Checks,
    pub(crate) steps: Arc<[NamedStep]>,
    pub(crate) output: Output,
    /// The columns that it asks for by name, and its globs.
    pub(crate) mentioned: BTreeSet<String>,
    pub(crate) registry: Registry,
}

impl Pipeline {
    /// Reads a pipeline file. Its relative paths start at its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, &Registry::default())
    }

    /// Reads a pipeline from YAML or JSON text. Its relative paths start at `folder`.
    pub fn parse(text: &str, folder: impl AsRef<Path>) -> Result<Self> {
        Self::parse_with(text, folder, &Registry::default())
    }

    /// [`load`](Self::load), for a file that may name steps, sources and sinks of your own.
    pub fn load_with(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        let path = path.as_ref();
        let folder = path.parent().unwrap_or(Path::new(""));
        let text = yaml::read(path, "read the pipeline file")?;
        let pipeline = Self::parse_named(&text, &path.display().to_string(), folder, registry)?;
        Ok(Self { file: Some(path.to_owned()), ..pipeline })
    }

    /// [`parse`](Self::parse), for text that may name steps, sources and sinks of your own.
    pub fn parse_with(text: &str, folder: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        Self::parse_named(text, "the pipeline", folder.as_ref(), registry)
    }

    /// The folder that the dataset is written to, or its URL in a bucket.
    pub fn output_folder(&self) -> &Path {
        &self.output.folder
    }

    /// Those of all inputs, in order.
    pub(crate) fn excludes(&self) -> impl Iterator<Item = &Exclude> {
        self.inputs.iter().flat_map(|input| &input.excludes)
    }

    /// A signature of what it says about reading text. When that changes, the columns are fixed anew.
    pub(crate) fn read_as(&self) -> String {
        let given = self.inputs.iter().map(|input| signature(input.reading.csv.given()));
        signature(given.filter(|own| *own != signature([""; 0])).collect::<BTreeSet<_>>())
    }

    /// `name` stands for the text in messages.
    pub(crate) fn parse_named(text: &str, name: &str, folder: &Path, registry: &Registry) -> Result<Self> {
        Self::read(text, name, folder, Names { registry, is_stored: false }, &[])
    }

    /// The copy that a dataset or an export keeps. `versions` are those that its steps had then.
    pub(crate) fn stored(text: &str, versions: &[StepVersion], name: &str, registry: &Registry) -> Result<Self> {
        Self::read(text, name, Path::new(""), Names { registry, is_stored: true }, versions)
    }

    /// As a commit stores them.
    pub(crate) fn step_versions(&self) -> Vec<StepVersion> {
        if self.steps.iter().all(|step| step.version == StepVersion::default()) {
            return Vec::new();
        }
        self.steps.iter().map(|step| step.version).collect()
    }

    /// Whether its text, or the version of a step, is not that of the commit.
    pub(crate) fn is_edited_since(&self, state: &State) -> bool {
        self.text != state.pipeline || self.step_versions() != state.step_versions
    }

    fn read(text: &str, name: &str, folder: &Path, names: Names, versions: &[StepVersion]) -> Result<Self> {
        let document = yaml::parse(text, name)?;
        let top = Setting { key: "the pipeline", node: &document }.table_of(KEYS)?;
        if let Some(version) = top.get("version")
            && version.whole(1..=1).is_err()
        {
            return Err(version.must_be("1, the only version that this shardmill reads"));
        }
        let (mut inputs, mut splits) = inputs::parse(top.require("inputs")?, top.get("fit"), names)?;
        let steps = top.read("steps", |steps| parse_steps(steps, names, versions))?.unwrap_or_default();
        inputs::add_splits_of_steps(&steps, &mut splits, names)?;
        let output = output::parse(top.require("output")?, &splits, folder, names)?;

        let mut mentioned: BTreeSet<String> = output.named_columns().into_iter().collect();
        mentioned.extend(inputs.iter().flat_map(Input::named_columns));
        let checks = top.read("checks", Checks::parse)?.unwrap_or_default();
        mentioned.extend(checks.named_columns());
        for step in &steps {
            let Needs { columns, text_columns, number_columns, .. } = &step.needs;
            mentioned.extend(columns.iter().cloned());
            for input in &mut inputs {
                input.reading.text_columns.extend_from_slice(text_columns);
                input.reading.number_columns.extend_from_slice(number_columns);
            }
        }
        inputs.extend(inputs::of_steps(&steps, names)?);
        Ok(Self {
            text: stored_text(text, &document, &steps),
            file: None,
            folder: folder.to_owned(),
            inputs,
            splits,
            checks,
            steps: steps.into(),
            output,
            mentioned,
            registry: names.registry.clone(),
        })
    }
}

fn parse_steps(setting: Setting, names: Names, versions: &[StepVersion]) -> Result<Vec<NamedStep>> {
    if !setting.is_list() {
        return Err(setting.must_be("a list, with `-` before each step"));
    }
    let mut steps = Vec::new();
    for (place, item) in setting.items().into_iter().enumerate() {
        steps.push(if names.is_stored {
            names.stored_step(item, versions.get(place).copied().unwrap_or_default())?
        } else {
            names.registry.parse_step(item)?
        });
    }
    Ok(steps)
}

/// The inputs of a commit's pipeline, whose steps this program may no longer have.
pub(crate) fn stored_inputs(text: &str) -> Vec<Input> {
    let read = || -> Result<Vec<Input>> {
        let document = yaml::parse(text, "the stored pipeline")?;
        let top = Setting { key: "the pipeline", node: &document }.table_of(KEYS)?;
        let names = Names { registry: &Registry::default(), is_stored: true };
        let (mut inputs, _) = inputs::parse(top.require("inputs")?, top.get("fit"), names)?;
        let steps = top.get("steps").map(Setting::items).unwrap_or_default();
        let known: Vec<NamedStep> = steps.into_iter().filter_map(|step| names.registry.parse_step(step).ok()).collect();
        inputs.extend(inputs::of_steps(&known, names)?);
        Ok(inputs)
    };
    read().unwrap_or_default()
}
