//! Steps compiled against a schema: nodes that each fill one slot of a batch from earlier slots.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use shardmill_base::config::Node as ConfigNode;
use shardmill_base::error::{Error, Result};

use crate::expr::Scalar;
use crate::model::state::Fitted;
use crate::steps::arrays::chain::Chain;
use crate::steps::column::Slot;
use crate::steps::{GroupPlan, HistoryPlan, JoinPlan, Joins, KeyUse, SequencePlan, VocabularyPlan};

/// What a map may use besides its columns.
pub(crate) struct Known<'a> {
    pub rows: usize,
    /// For the statistics of earlier stages.
    pub statistics: &'a [Option<Fitted>],
    /// For their vocabularies, where the ids start in a shared table.
    pub offsets: &'a [u64],
    pub in_fitted_split: bool,
    pub joins: &'a dyn Joins,
}

pub(crate) type MapFn = Arc<dyn Fn(&[ArrayRef], &Known) -> Result<ArrayRef> + Send + Sync>;

/// A map for one row, which a server uses because an array costs more than most maps do.
#[derive(Clone)]
pub(crate) struct ScalarMap {
    pub data_type: DataType,
    pub compute: ScalarFn,
}

/// It gives the bits that the map gives, or `None` to leave the row to the map.
pub(crate) type ScalarFn = Arc<dyn Fn(&[Scalar], &Known) -> Option<Scalar> + Send + Sync>;

/// Makes columns of so many rows of others.
pub(crate) type BatchFn = Arc<dyn Fn(usize, &[ArrayRef]) -> Result<RecordBatch> + Send + Sync>;

/// A step that has to be tried on rows before its columns are known.
#[derive(Clone)]
pub(crate) struct Untried {
    /// Under which the schema's metadata is to hold them.
    pub key: String,
    pub step: &'static str,
    pub reads: Vec<Slot>,
    pub compute: BatchFn,
}

#[derive(Clone)]
pub(crate) enum Action {
    Map(MapFn),
    /// A map of numbers, which may be joined with the next.
    Chain(Chain),
    /// Keeps the rows for which its slot is true.
    Filter,
    /// Feeds a statistic.
    Measure {
        statistic: usize,
    },
    /// Feeds a vocabulary, and gives ids as `Int32`.
    Encode {
        vocabulary: usize,
    },
    /// Feeds a table of groups, and gives each row its group's summary. Only its first slot, the key, is needed for that.
    Group {
        table: usize,
    },
    /// Gives each row the features of its key's earlier events. Only its first two slots are needed for that.
    History {
        history: usize,
    },
    /// Makes new rows of all rows so far. It is the first node of the last stage, and no slot before it has those rows.
    Sequence,
}

impl Action {
    pub fn is_fitted(&self) -> bool {
        !matches!(self, Self::Map(_) | Self::Chain(_) | Self::Filter | Self::Sequence)
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    /// How many rounds of fitting its inputs wait for. A fitted node's result belongs to the next stage.
    pub stage: usize,
    pub reads: Vec<Slot>,
    pub writes: Slot,
    pub action: Action,
    pub on_scalars: Option<ScalarMap>,
    /// The step that has added it, and the column that it makes, for messages.
    pub step: &'static str,
    pub column: String,
}

impl Node {
    /// What a map or a chain makes. Training and serving both come here.
    pub fn map(&self, inputs: &[ArrayRef], known: &Known) -> Result<ArrayRef> {
        let made = match &self.action {
            Action::Map(map) => map(inputs, known),
            Action::Chain(chain) => chain.apply(&inputs[0]),
            _ => Err(Error::internal("it is no map")),
        };
        made.map_err(|error| self.locate(error))
    }

    pub fn takes_scalars(&self) -> bool {
        self.on_scalars.is_some() || matches!(self.action, Action::Chain(_))
    }

    /// Whether it gives a number that depends on nothing but the row's own values.
    pub fn maps_each_to_a_number(&self) -> bool {
        match (&self.action, &self.on_scalars) {
            (Action::Chain(_), _) => true,
            (Action::Map(_), Some(map)) => map.data_type.is_numeric(),
            _ => false,
        }
    }

    /// What [`map`](Self::map) makes of one row, and its type. `None` if that takes arrays, or fails.
    pub fn map_scalars(&self, inputs: &[Scalar], known: &Known) -> Option<(Scalar, &DataType)> {
        match (&self.action, &self.on_scalars) {
            (Action::Chain(chain), _) => Some((chain.apply_to_scalar(&inputs[0])?, chain.result_type())),
            (_, Some(map)) => Some(((map.compute)(inputs, known)?, &map.data_type)),
            _ => None,
        }
    }

    /// Names its step and its column in an error.
    pub fn locate(&self, error: Error) -> Error {
        let Self { step, column, .. } = self;
        error.within(format!("`{step}` of column `{column}`")).with_step(step).with_column(column)
    }

    /// What it reads of rows that are not fitted on.
    pub fn reads_to_apply(&self) -> &[Slot] {
        match self.action {
            Action::Group { .. } => &self.reads[..1],
            Action::History { .. } => &self.reads[..2],
            _ => &self.reads,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct StatisticPlan {
    pub name: String,
    pub step: &'static str,
    pub signature: String,
    /// A signature of the filters before it.
    pub filters: String,
    /// What the pipeline file gives in place of fitted values.
    pub given: BTreeMap<String, f64>,
    /// The table that keeps its median or its quantiles.
    pub median: Option<usize>,
}

/// Ids that need no vocabulary.
#[derive(Clone, Debug)]
pub(crate) struct BucketPlan {
    pub count: u32,
    pub signature: String,
    pub origin: ConfigNode,
}

/// What is done to the rows of a history's own input. It has only maps and filters.
pub(crate) struct EventProgram {
    pub schema: SchemaRef,
    pub program: Program,
    /// What a history's node would read, if they were its rows.
    pub slots: Vec<Slot>,
}

impl EventProgram {
    /// The columns of its input that it reads.
    pub fn read_columns(&self) -> impl Iterator<Item = Slot> {
        let is_read = |slot: &Slot| self.slots.contains(slot) || self.program.readers(*slot).next().is_some();
        (0..self.schema.fields().len()).filter(is_read)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Program {
    pub slots: usize,
    /// Holds each row's key. With none, it holds a hash of the row's file and number there, if a node reads it.
    pub row_identity: Slot,
    /// Holds a hash of each row's file and number there, whether or not rows have a key.
    pub row_hash: Slot,
    /// Holds each row's number in its file, if a node reads it.
    pub row_number: Slot,
    /// Each after those that it reads.
    pub nodes: Vec<Node>,
    pub statistics: Vec<StatisticPlan>,
    pub vocabularies: Vec<VocabularyPlan>,
    pub tables: Vec<GroupPlan>,
    pub histories: Vec<HistoryPlan>,
    /// By history, for those whose events are an input of their own.
    pub event_programs: BTreeMap<usize, Arc<EventProgram>>,
    pub sequence: Option<SequencePlan>,
    /// Those with tables that are too large for memory.
    pub joins: Vec<JoinPlan>,
    pub buckets: Vec<BucketPlan>,
    /// Signatures of the fitted nodes and the filters, in order. Together they say what is counted.
    pub counted: Vec<String>,
    pub key_uses: Vec<KeyUse>,
    /// The places in expressions whose results rest on a type. They are key uses too, where they lead to one.
    pub forms: Vec<KeyUse>,
    /// By the lineage of a column of lists, the statistic of their lengths.
    pub lengths: BTreeMap<String, usize>,
    /// Some map makes text, lists or other values whose size its type does not tell.
    pub makes_varied_widths: bool,
    /// About its splits, and the tables that its steps name.
    pub warnings: Vec<String>,
    /// The keys of the steps that have been tried on rows, and the first that has not, at which compiling has stopped.
    pub tried: Vec<String>,
    pub untried: Option<Untried>,
}

impl Program {
    /// Whether it stores events, for a history or a sequence.
    pub fn has_events(&self) -> bool {
        !self.histories.is_empty() || self.sequence.is_some()
    }

    /// Whether some vocabulary gives its ids out again.
    pub fn recycles(&self) -> bool {
        self.vocabularies.iter().any(|vocabulary| vocabulary.recycle_after.is_some())
    }

    /// For each slot, whether it is one of these or is made of one, by nodes that `passes` accepts.
    pub fn made_from(&self, slots: impl IntoIterator<Item = Slot>, passes: impl Fn(&Node) -> bool) -> Vec<bool> {
        let mut is_made = vec![false; self.slots];
        slots.into_iter().for_each(|slot| is_made[slot] = true);
        for node in self.nodes.iter().filter(|node| passes(node)) {
            is_made[node.writes] |= node.reads.iter().any(|&slot| is_made[slot]);
        }
        is_made
    }

    /// The nodes that keep groups or a statistic of something that is made of a vocabulary's ids.
    pub fn fitted_on_ids(&self, vocabulary: usize) -> impl Iterator<Item = &Node> {
        let encoding = self
            .nodes
            .iter()
            .filter(|node| matches!(node.action, Action::Encode { vocabulary: own } if own == vocabulary));
        // A history that goes by ids gives the same features whatever they are.
        let is_made = self.made_from(encoding.map(|node| node.writes), |node| !node.action.is_fitted());
        let is_fitted = |node: &&Node| matches!(node.action, Action::Group { .. } | Action::Measure { .. });
        self.nodes.iter().filter(is_fitted).filter(move |node| node.reads.iter().any(|&slot| is_made[slot]))
    }

    /// The slots of the parts of the key that a fitted node reads first, which has so many.
    pub fn parts_of_key<'a>(&'a self, node: &'a Node, parts: usize) -> &'a [Slot] {
        let joining = self.nodes.iter().find(|own| parts > 1 && own.writes == node.reads[0]);
        joining.map_or(&node.reads[..1], |joining| &joining.reads)
    }

    /// Whether a slot has the values of an input column, as far as they are keys.
    pub fn has_values_of(&self, slot: Slot, input: Slot) -> bool {
        slot == input || self.key_uses.iter().any(|own| own.slot == slot && own.source == Some(input))
    }

    /// How many rounds of fitting there are.
    pub fn fitting_stages(&self) -> usize {
        self.nodes.iter().filter(|node| node.action.is_fitted()).map(|node| node.stage + 1).max().unwrap_or(0)
    }

    /// The stage whose nodes make the output's columns.
    pub fn last_stage(&self) -> usize {
        self.fitting_stages() + usize::from(self.sequence.is_some())
    }

    /// That of its sequence, with its node.
    pub fn sequence_node(&self) -> Option<(&SequencePlan, &Node)> {
        Some((self.sequence.as_ref()?, self.nodes.iter().find(|node| matches!(node.action, Action::Sequence))?))
    }

    /// Whether a step after its sequence can drop rows.
    pub fn filters_sequences(&self) -> bool {
        self.sequence.is_some()
            && self.nodes_at(self.last_stage()).any(|(_, node)| matches!(node.action, Action::Filter))
    }

    /// For each list that its sequence makes, the list's slot and that of the events' column.
    pub fn sequence_lists(&self) -> Vec<(Slot, Slot)> {
        let Some((plan, node)) = self.sequence_node() else { return Vec::new() };
        let lists = self.readers(node.writes).skip(plan.key_columns.len()).map(|reader| reader.writes);
        lists.zip(plan.spec.lists.iter().map(|&column| node.reads[2 + column])).collect()
    }

    /// Those of its `forms` whose columns lead to one of these slots.
    pub fn forms_behind(&self, slots: impl IntoIterator<Item = Slot>) -> impl Iterator<Item = &KeyUse> {
        let mut is_behind = vec![false; self.slots];
        slots.into_iter().for_each(|slot| is_behind[slot] = true);
        for node in self.nodes.iter().rev() {
            if is_behind[node.writes] {
                node.reads.iter().for_each(|&slot| is_behind[slot] = true);
            }
        }
        self.forms.iter().filter(move |own| is_behind[own.slot])
    }

    /// Takes out the maps of this step that lead neither to another step nor to `kept`, so that their columns are not read.
    pub fn drop_unused(&mut self, step: &str, kept: &[Slot]) {
        let mut is_needed = vec![false; self.slots];
        kept.iter().for_each(|&slot| is_needed[slot] = true);
        let mut nodes = Vec::new();
        for node in std::mem::take(&mut self.nodes).into_iter().rev() {
            if is_needed[node.writes] || node.step != step || !matches!(node.action, Action::Map(_)) {
                node.reads.iter().for_each(|&slot| is_needed[slot] = true);
                nodes.push(node);
            }
        }
        self.nodes = nodes.into_iter().rev().collect();
    }

    /// Joins each chain to the one before it, if nothing else needs what lies between them. `kept` are needed anyway.
    pub fn fuse(&mut self, kept: &[Slot]) {
        let mut readers = vec![0; self.slots];
        let mut writers = vec![None; self.slots];
        self.nodes.iter().flat_map(|node| &node.reads).chain(kept).for_each(|&slot| readers[slot] += 1);
        let mut nodes: Vec<Option<Node>> = Vec::new();
        for mut node in std::mem::take(&mut self.nodes) {
            if let (Action::Chain(second), &[slot]) = (&node.action, &node.reads[..])
                && readers[slot] == 1
                && let Some::<usize>(writer) = writers[slot]
                && let Some(Node { action: Action::Chain(first), stage, reads, step, column, .. }) = &nodes[writer]
                && *stage == node.stage
                && let Some(both) = first.then(second)
            {
                node = Node { action: Action::Chain(both), reads: reads.clone(), step, column: column.clone(), ..node };
                nodes[writer] = None;
            }
            writers[node.writes] = Some(nodes.len());
            nodes.push(Some(node));
        }
        self.nodes = nodes.into_iter().flatten().collect();
    }

    pub fn nodes_at(&self, stage: usize) -> impl Iterator<Item = (usize, &Node)> {
        self.nodes.iter().enumerate().filter(move |(_, node)| node.stage == stage)
    }

    /// For each slot but those in `kept`, the node that reads it last.
    pub fn last_readers(&self, kept: &[Slot]) -> Vec<Option<usize>> {
        let mut last = vec![None; self.slots];
        self.in_running_order((0..self.nodes.len()).collect())
            .into_iter()
            .for_each(|index| self.nodes[index].reads.iter().for_each(|&slot| last[slot] = Some(index)));
        kept.iter().for_each(|&slot| last[slot] = None);
        last
    }

    pub fn readers(&self, slot: Slot) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.reads.contains(&slot))
    }

    /// Within a stage, the fitted nodes run last.
    fn in_running_order(&self, mut nodes: Vec<usize>) -> Vec<usize> {
        nodes.sort_by_key(|&index| (self.nodes[index].stage, self.nodes[index].action.is_fitted(), index));
        nodes
    }

    /// The nodes on the way to `written` for rows that are not fitted on, with or without those that drop rows.
    pub fn applying(&self, written: &[Slot], filters: bool) -> Vec<usize> {
        self.applying_before(self.nodes.len(), written, filters)
    }

    /// Those among the first nodes, up to `end`.
    pub fn applying_before(&self, end: usize, written: &[Slot], filters: bool) -> Vec<usize> {
        let mut needed = vec![false; self.slots];
        let mut nodes = Vec::new();
        written.iter().for_each(|&slot| needed[slot] = true);
        for (index, node) in self.nodes[..end].iter().enumerate().rev() {
            if needed[node.writes] || (filters && matches!(node.action, Action::Filter)) {
                node.reads_to_apply().iter().for_each(|&slot| needed[slot] = true);
                nodes.push(index);
            }
        }
        self.in_running_order(nodes)
    }

    /// Each history's node, with the history.
    pub fn history_nodes(&self) -> impl Iterator<Item = (usize, &Node)> {
        self.nodes.iter().filter_map(|node| match node.action {
            Action::History { history } => Some((history, node)),
            _ => None,
        })
    }

    /// The slots that the histories need of a row that a server is given as an event.
    pub fn event_slots(&self) -> Vec<Slot> {
        self.history_nodes().flat_map(|(_, node)| node.reads.iter().copied().chain([node.writes])).collect()
    }

    /// For each slot, whether a node that [`applying`](Self::applying) gives reads it. A label that is only fitted on is not needed.
    pub fn needed_to_apply(&self, written: &[Slot]) -> Vec<bool> {
        let mut needed = vec![false; self.slots];
        let nodes = self.applying(written, true);
        nodes.into_iter().flat_map(|index| self.nodes[index].reads_to_apply()).for_each(|&slot| needed[slot] = true);
        needed
    }

    /// For each vocabulary, where its ids start and how many its table has, given how many values each holds.
    pub fn id_ranges(&self, sizes: &[u32]) -> Vec<(u64, u64)> {
        let width = |index: usize| self.vocabularies[index].width(sizes[index]);
        let range = |(index, vocabulary): (usize, &VocabularyPlan)| match &vocabulary.shared_table {
            Some(members) => ((members.start..index).map(width).sum(), members.clone().map(width).sum()),
            None => (0, u64::from(vocabulary.first_id()) + u64::from(sizes[index])),
        };
        self.vocabularies.iter().enumerate().map(range).collect()
    }
}
