//! Looks up the names that a pipeline file gives to steps and formats.

use shardmill_base::config::Setting;
use shardmill_base::error::Result;

use crate::model::shard_set::format_order;
use crate::model::state::StepVersion;
use crate::registry::Registry;
use crate::sink::ShardFormat;
use crate::steps::NamedStep;

#[derive(Clone, Copy)]
pub(super) struct Names<'a> {
    pub registry: &'a Registry,
    /// The text is a dataset's own copy. Applying its steps needs none of its formats, so unknown ones are passed over.
    pub is_stored: bool,
}

impl Names<'_> {
    /// The step that a dataset was made with. A built-in one and a user's own never stand in for each other.
    pub fn stored_step(self, item: Setting, version: StepVersion) -> Result<NamedStep> {
        let key = item.entries().ok().and_then(|entries| Some(entries.first()?.0)).unwrap_or(item.node);
        if let Some(name) = key.text().filter(|name| version.is_custom && !self.registry.has_custom_step(name)) {
            return Err(key
                .error(format!("the step `{name}` is not registered in this program"))
                .with_step(name)
                .with_remedy(
                    "use the program that made the dataset, or add the step to this one's `Registry` or `steps=`",
                ));
        }
        let registry = if version.is_custom { self.registry } else { &Registry::default() };
        let mut step = registry.parse_step(item)?;
        step.version = version;
        Ok(step)
    }

    pub fn source(self, format: Setting) -> Result<Option<&'static str>> {
        match self.registry.sources.parse_name(format) {
            Err(_) if self.is_stored => Ok(None),
            name => name.map(Some),
        }
    }

    /// The format where a pipeline names none.
    pub fn default_format(self) -> ShardFormat {
        if self.is_stored { Registry::plain_format() } else { self.registry.default_format() }
    }

    /// Each once, in the order that signatures have them in.
    pub fn formats(self, setting: Setting) -> Result<Vec<ShardFormat>> {
        let mut formats = Vec::new();
        for item in setting.items() {
            match self.registry.parse_format(item) {
                Err(_) if self.is_stored => formats.push(Registry::plain_format()),
                format => formats.push(format?),
            }
        }
        formats.sort_by_key(|format| format_order(format.name));
        formats.dedup_by_key(|format| format.name);
        Ok(formats)
    }
}
