//! Names for steps, sources and sinks. This is the only list of the built-in ones.

use std::fmt;
use std::sync::{Arc, LazyLock};

use shardmill_base::config::{Node, Setting, Value};
use shardmill_base::error::{Error, Result};

use crate::sink::formats::dense::{dlrm, npy};
use crate::sink::formats::parquet;
use crate::sink::formats::tfds::{self, Container};
use crate::sink::{OutputSpec, ShardFormat, Sink, Traits};
use crate::source::TABLE_SOURCE;
use crate::source::formats::arrow::ArrowSource;
use crate::source::formats::delta::DeltaSource;
use crate::source::formats::parquet::ParquetSource;
use crate::source::formats::text::TextSource;
use crate::source::{NamedSource, Source, Sources};
use crate::steps::builtin::{
    bucketize, cast, categorify, clip, derive, fill_median, fill_missing, filter, hashing, history, join_external,
    join_groupby, list_slice, log, naming, normalize, sample, sequence, split_text, target_encode, value_count,
};
use crate::steps::{NamedStep, RegisteredStep, Step};

/// The steps, sources and sinks that a pipeline file can name. The default has the built-in ones.
///
/// A name that is registered again replaces the earlier one, so a program keeps its own step if a later shardmill gains
/// one of that name. No pipeline file or dataset ever makes shardmill load code.
#[derive(Clone)]
pub struct Registry {
    steps: Vec<RegisteredStep>,
    pub(crate) sources: Sources,
    formats: Vec<ShardFormat>,
}

static BUILTIN: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry { steps: Vec::new(), sources: Sources::new(TextSource::Either), formats: Vec::new() }
        .step("bucketize", bucketize::parse)
        .step("cast", cast::parse)
        .step("categorify", categorify::parse)
        .step("clip", clip::parse)
        .step("copy", naming::parse_copy)
        .step("derive", derive::parse)
        .step("drop", naming::parse_drop)
        .step("dropna", filter::parse_dropna)
        .step("fill_median", fill_median::parse)
        .step("fill_missing", fill_missing::parse)
        .step("filter", filter::parse)
        .step("hash_bucket", hashing::parse_bucket)
        .step("hashed_cross", hashing::parse_cross)
        .step("history", history::parse)
        .step("join_external", join_external::parse)
        .step("join_groupby", join_groupby::parse)
        .step("list_slice", list_slice::parse)
        .step("log", log::parse)
        .step("normalize", normalize::parse_standard)
        .step("normalize_min_max", normalize::parse_min_max)
        .step("rename", naming::parse_rename)
        .step("sample", sample::parse)
        .step("sequence", sequence::parse)
        .step("split_text", split_text::parse)
        .step("target_encode", target_encode::parse)
        .step("value_count", value_count::parse)
        .source("parquet", ParquetSource)
        .source(TABLE_SOURCE, DeltaSource)
        .source("csv", TextSource::Csv)
        .source("jsonl", TextSource::Jsonl)
        .source("arrow", ArrowSource)
        .source("tsv", TextSource::Csv)
        .format(parquet::NAME, parquet::traits(), parquet::make)
        .format(Container::TfRecord.name(), tfds::sink::traits(), |spec| tfds::sink::make(Container::TfRecord, spec))
        .format(Container::ArrayRecord.name(), tfds::sink::traits(), |spec| {
            tfds::sink::make(Container::ArrayRecord, spec)
        })
        .format(dlrm::NAME, dlrm::traits(), dlrm::make)
        .format(npy::NAME, npy::traits(), npy::make);
    registry.steps.iter_mut().for_each(|step| step.is_custom = false);
    registry.sources.mark_as_builtin();
    registry.formats.iter_mut().for_each(|format| format.is_custom = false);
    registry
});

impl Default for Registry {
    fn default() -> Self {
        BUILTIN.clone()
    }
}

impl Registry {
    /// Adds a step. `parse` is given what stands under its name in a pipeline file.
    pub fn step(
        mut self,
        name: &'static str,
        parse: impl Fn(Setting) -> Result<Box<dyn Step>> + Send + Sync + 'static,
    ) -> Self {
        self.steps.retain(|other| other.name != name);
        self.steps.push(RegisteredStep { name, parse: Arc::new(parse), is_custom: true });
        self
    }

    /// Adds a format of input files, for an input's `format`.
    pub fn source(mut self, name: &'static str, source: impl Source + 'static) -> Self {
        self.sources.add(NamedSource { name, source: Arc::new(source), is_custom: true });
        self
    }

    /// Adds a format of shards, for `output.format`. `make` may refuse columns that the format cannot hold.
    pub fn sink(
        self,
        name: &'static str,
        make: impl Fn(&OutputSpec) -> Result<Box<dyn Sink>> + Send + Sync + 'static,
    ) -> Self {
        self.format(name, Traits::default(), make)
    }

    fn format(
        mut self,
        name: &'static str,
        traits: Traits,
        make: impl Fn(&OutputSpec) -> Result<Box<dyn Sink>> + Send + Sync + 'static,
    ) -> Self {
        self.formats.retain(|other| !other.name.eq_ignore_ascii_case(name));
        self.formats.push(ShardFormat { name, traits, make: Arc::new(make), is_custom: true });
        self
    }

    /// Reads one item of `steps`: a step's name, over its options.
    pub(crate) fn parse_step(&self, item: Setting) -> Result<NamedStep> {
        let shape = || item.error("each step is one name with its options, such as `- log: {columns: price}`");
        // A user's own step may have no options, and then its name alone will do.
        if let Some(step) = self.steps.iter().find(|step| step.is_custom && item.node.text() == Some(step.name)) {
            let none = Node { value: Value::Map(Vec::new()), ..item.node.clone() };
            return NamedStep::parse(step, Setting { key: step.name, node: &none });
        }
        if let Some(name) = item.node.text().filter(|name| self.steps.iter().all(|step| step.name != *name)) {
            return Err(self.unknown_step(item.node, name));
        }
        let entries = item.entries().map_err(|_| shape())?;
        let Some(&(key, options)) = entries.first() else { return Err(shape()) };
        let Some(step) = self.steps.iter().find(|step| step.name == options.key) else {
            return Err(self.unknown_step(key, options.key));
        };
        if let Some((key, extra)) = entries.get(1) {
            return Err(key
                .error(format!("`{}` stands beside `{}`", extra.key, options.key))
                .with_remedy("indent it further if it is an option, or start a new step with `-`"));
        }
        NamedStep::parse(step, options)
    }

    fn unknown_step(&self, at: &Node, name: &str) -> Error {
        let known = self.steps.iter().map(|step| step.name);
        at.error(format!("unknown step `{name}`")).with_step(name).suggesting(name, known)
    }

    pub(crate) fn has_custom_step(&self, name: &str) -> bool {
        self.steps.iter().any(|step| step.name == name && step.is_custom)
    }

    /// Reads one item of `output.format`.
    pub(crate) fn parse_format(&self, item: Setting) -> Result<ShardFormat> {
        let named: Vec<_> = self.formats.iter().map(|format| (format.name, format)).collect();
        let format = item.choice(&named)?;
        if format.name.contains('/') {
            return Err(item.error("the name of a format cannot have a `/`").with_remedy("register it under another"));
        }
        Ok(format.clone())
    }

    /// The format where a pipeline names none.
    pub(crate) fn default_format(&self) -> ShardFormat {
        let named = self.formats.iter().find(|format| format.name.eq_ignore_ascii_case(parquet::NAME));
        named.cloned().unwrap_or_else(Self::plain_format)
    }

    /// The format of the tools' plain folders.
    pub(crate) fn plain_format() -> ShardFormat {
        ShardFormat { name: parquet::NAME, traits: parquet::traits(), make: Arc::new(parquet::make), is_custom: false }
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps: Vec<&str> = self.steps.iter().map(|step| step.name).collect();
        formatter.debug_struct("Registry").field("steps", &steps).field("sinks", &self.formats).finish_non_exhaustive()
    }
}
