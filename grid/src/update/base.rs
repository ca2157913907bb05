//! The store that an append goes on from.

use std::path::Path;

use shardmill_base::error::{Error, Result};
use shardmill_base::stop::Stop;

use super::ledger::{Ledger, Outline, layout};
use crate::config::Config;
use crate::plan::Plan;
use crate::source::{Attributes, Coordinate, Source, Values, open_store};
use crate::store::attributes_in;

pub(super) struct Base {
    pub ledger: Ledger,
    pub source: Source,
    pub attributes: Attributes,
}

pub(super) fn cannot_append(obstacle: impl std::fmt::Display, store: impl std::fmt::Display) -> Error {
    Error::output(format!("cannot append, since {obstacle}"))
        .with_remedy("without `--append` and `--watch` it is built afresh")
        .in_file(store)
}

impl Base {
    pub fn open(store: &Path, config: &Config, stop: &Stop) -> Result<Self> {
        let ledger = Ledger::read(store, config)?
            .ok_or_else(|| cannot_append("shardmill did not build it from this config", store.display()))?;
        let attributes = attributes_in(store, "", ledger.outline.is_v3)?;
        Ok(Self { source: open_store(&store.to_string_lossy(), stop)?, ledger, attributes })
    }

    pub fn refusal(&self, obstacle: impl std::fmt::Display) -> Error {
        cannot_append(obstacle, &self.source.place)
    }

    pub fn coordinate(&self, name: &str) -> Result<Option<Coordinate>> {
        self.source.find(name)?.map(|variable| Coordinate::load(&variable)).transpose()
    }

    /// Returns the labels of its steps, if the plan can be appended to it.
    pub fn check(&self, config: &Config, plan: &Plan, is_v3: bool) -> Result<Values> {
        let old = &self.ledger.outline;
        if old.is_v3 != is_v3 {
            return Err(self.refusal("it is in the other version of Zarr"));
        }
        let new_layout = if self.ledger.is_format_1 {
            layout(config, plan, |name, own| {
                !own.dims.is_empty() || self.source.find(name).is_ok_and(|own| own.is_some())
            })
        } else {
            Outline::new(config, plan, is_v3).layout
        };
        if old.layout != new_layout {
            return Err(self.refusal(
                "its variables, features, types or grid are not those that the config and the sources give now",
            ));
        }
        let stored = plan.lead.as_ref().map(|lead| self.coordinate(lead)).transpose()?.flatten();
        let labels = stored.map_or_else(|| Values::counting(old.steps), |own| own.values);
        if labels.len() != old.steps || labels.digest(old.steps) != old.labels {
            return Err(self.refusal("another program has changed its steps"));
        }
        if labels.take(0..0).followed_by(&plan.step_labels().take(0..0)).is_none() {
            return Err(self.refusal("the sources' steps have another calendar or type than its own"));
        }
        Ok(labels)
    }
}
