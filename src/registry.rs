//! Names for steps, sources and sinks. This is the only list of the built-in ones.

use std::fmt;
use std::sync::{Arc, LazyLock};

use shardmill_base::config::{Node, Setting, Value};
use shardmill_base::error::{Error, Result};
use shardmill_base::shape::Key;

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
        .builtin_step(bucketize::KEY, bucketize::parse)
        .builtin_step(cast::KEY, cast::parse)
        .builtin_step(categorify::KEY, categorify::parse)
        .builtin_step(clip::KEY, clip::parse)
        .builtin_step(naming::COPY, naming::parse_copy)
        .builtin_step(derive::KEY, derive::parse)
        .builtin_step(naming::DROP, naming::parse_drop)
        .builtin_step(filter::DROPNA, filter::parse_dropna)
        .builtin_step(fill_median::KEY, fill_median::parse)
        .builtin_step(fill_missing::KEY, fill_missing::parse)
        .builtin_step(filter::KEY, filter::parse)
        .builtin_step(hashing::BUCKET, hashing::parse_bucket)
        .builtin_step(hashing::CROSS, hashing::parse_cross)
        .builtin_step(history::KEY, history::parse)
        .builtin_step(join_external::KEY, join_external::parse)
        .builtin_step(join_groupby::KEY, join_groupby::parse)
        .builtin_step(list_slice::KEY, list_slice::parse)
        .builtin_step(log::KEY, log::parse)
        .builtin_step(normalize::STANDARD_KEY, normalize::parse_standard)
        .builtin_step(normalize::MIN_MAX_KEY, normalize::parse_min_max)
        .builtin_step(naming::RENAME, naming::parse_rename)
        .builtin_step(sample::KEY, sample::parse)
        .builtin_step(sequence::KEY, sequence::parse)
        .builtin_step(split_text::KEY, split_text::parse)
        .builtin_step(target_encode::KEY, target_encode::parse)
        .builtin_step(value_count::KEY, value_count::parse)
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
        self.steps.push(RegisteredStep { name, parse: Arc::new(parse), is_custom: true, options: None });
        self
    }

    fn builtin_step(mut self, key: Key, parse: fn(Setting) -> Result<Box<dyn Step>>) -> Self {
        self.steps.push(RegisteredStep {
            name: key.name,
            parse: Arc::new(parse),
            is_custom: false,
            options: Some(key),
        });
        self
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &RegisteredStep> {
        self.steps.iter()
    }

    pub(crate) fn format_names(&self) -> Vec<&'static str> {
        self.formats.iter().map(|format| format.name).collect()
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
        let error = at.error(format!("unknown step `{name}`")).with_step(name).suggesting(name, known);
        error.with_note("A step that is written in Python is known only to `shardmill.run(pipeline, steps=...)`")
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
