//! Steps compiled against a schema: nodes that each fill one slot of a batch from earlier slots.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::KeyType;
use crate::model::config::Node as ConfigNode;
use crate::model::error::Result;
use crate::model::state::Fitted;

/// A column of a batch at one point of the pipeline. The first slots are the input columns, in the schema's order.
pub(crate) type Slot = usize;

pub(crate) type MapFn = Arc<dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync>;
pub(crate) type ScaleFn = Arc<dyn Fn(&ArrayRef, Option<&Fitted>) -> Result<ArrayRef> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Action {
    /// Needs nothing but its rows.
    Map(MapFn),
    /// Feeds a statistic, and applies its fitted values once they are known.
    Scale { statistic: usize, apply: ScaleFn },
    /// Feeds a vocabulary, and gives ids as `Int32`.
    Encode { vocabulary: usize },
}

#[derive(Clone)]
pub(crate) struct Node {
    /// How many rounds of fitting its inputs wait for. A fitted node's result belongs to the next stage.
    pub stage: usize,
    pub reads: Vec<Slot>,
    pub writes: Slot,
    pub action: Action,
    /// The step and the column, for messages.
    pub label: String,
}

#[derive(Clone, Debug)]
pub(crate) struct StatisticPlan {
    pub name: String,
    pub step: &'static str,
    pub signature: String,
}

#[derive(Clone, Debug)]
pub(crate) struct VocabularyPlan {
    pub name: String,
    /// Equal signatures rank equal data in the same way.
    pub signature: String,
    pub stage: usize,
    pub key_type: KeyType,
    pub freq_threshold: u64,
    pub max_size: Option<u32>,
    pub buckets: u32,
    pub dtype: DataType,
    /// Where the pipeline file asks for it.
    pub origin: ConfigNode,
}

impl VocabularyPlan {
    pub fn first_id(&self) -> u32 {
        2 + self.buckets
    }

    pub fn capacity(&self) -> Option<u32> {
        self.max_size.map(|max_size| max_size - self.first_id())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Program {
    pub slots: usize,
    /// Each after those that it reads.
    pub nodes: Vec<Node>,
    pub statistics: Vec<StatisticPlan>,
    pub vocabularies: Vec<VocabularyPlan>,
}

impl Program {
    /// How many rounds of fitting there are.
    pub fn fitting_stages(&self) -> usize {
        self.nodes
            .iter()
            .filter(|node| !matches!(node.action, Action::Map(_)))
            .map(|node| node.stage + 1)
            .max()
            .unwrap_or(0)
    }

    /// For each slot but those in `kept`, the node that reads it last.
    pub fn last_readers(&self, kept: &[Slot]) -> Vec<Option<usize>> {
        // Within a stage, maps run first, then keys are taken, and scaling waits for the fit.
        let turn = |node: &Node| match node.action {
            Action::Map(_) => 0,
            Action::Encode { .. } => 1,
            Action::Scale { .. } => 2,
        };
        let mut order: Vec<usize> = (0..self.nodes.len()).collect();
        order.sort_by_key(|&index| (self.nodes[index].stage, turn(&self.nodes[index])));
        let mut last = vec![None; self.slots];
        order.into_iter().for_each(|index| self.nodes[index].reads.iter().for_each(|&slot| last[slot] = Some(index)));
        kept.iter().for_each(|&slot| last[slot] = None);
        last
    }

    pub fn readers(&self, slot: Slot) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.reads.contains(&slot))
    }
}

/// A digest of how something is made. Stored state holds these, so what goes into one must never change: a new option
/// adds a part only when it is not at its default.
pub(crate) fn signature<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> String {
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    for part in parts {
        hasher.update(&(part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part.as_ref().as_bytes());
    }
    format!("{:016x}", hasher.digest())
}
