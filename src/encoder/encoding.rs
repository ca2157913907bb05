//! One version's steps and fitted values.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array};
use arrow_schema::SchemaRef;
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::wording::grouped;
use shardmill_kernels::{Interner, Keys};
use shardmill_operators::VocabularySpec;
use shardmill_operators::sequence::is_in_core;

use super::events::Events;
use super::from_arrow::value_at;
use super::mapped::{Look, MappedRuns};
use super::recipe::Recipe;
use super::value::Value;
use crate::model::id_log::IdLog;
use crate::model::lists::{elements, list_of};
use crate::model::state::{embedding_dim, generation_at};
use crate::pipeline::Plan;
use crate::sink::Ids;
use crate::steps::sequence::Short;
use crate::steps::{Action, Joins, Known, Node, Slot, TableRow, VocabularyPlan, row_keys};
use crate::store::from_failure;

/// So many keys are fetched from memory side by side.
const PREFETCHED: usize = 32;

/// The steps of one version of a dataset, with what was fitted for them. Rows are encoded as those of a test split are.
#[derive(Clone)]
pub struct Encoding {
    pub(super) recipe: Arc<Recipe>,
    pub(super) plan: Arc<Plan>,
    /// By vocabulary, its values with their ids.
    pub(super) ids: Vec<MappedRuns>,
    /// For the vocabularies that have one.
    pub(super) id_logs: Arc<BTreeMap<usize, IdLog>>,
    /// By table, the summaries in use.
    pub(super) groups: Vec<MappedRuns>,
    /// By join, the rows of its large table.
    pub(super) joins: Vec<MappedRuns>,
    pub(super) events: Events,
    /// Those of the nodes that give a record's own field an id: the vocabulary, the field, and the slot that they write.
    pub(super) encoded_fields: Vec<(usize, Slot, Slot)>,
    /// The nodes that a record passes.
    pub(super) for_records: Vec<usize>,
    /// By vocabulary: its rules, where its ids start, and how many its table has.
    specs: Vec<VocabularySpec>,
    offsets: Vec<u64>,
    cardinalities: Vec<u64>,
}

impl Encoding {
    pub(super) fn new(
        recipe: Recipe,
        plan: Arc<Plan>,
        (ids, id_logs): (Vec<MappedRuns>, BTreeMap<usize, IdLog>),
        groups: Vec<MappedRuns>,
        joins: Vec<MappedRuns>,
        events: Events,
    ) -> Self {
        let spec = |vocabulary: &VocabularyPlan| {
            let mut spec = VocabularySpec::default();
            spec.buckets = vocabulary.buckets;
            spec.encoding = vocabulary.key.encoding();
            spec
        };
        let (offsets, cardinalities) = plan.program.id_ranges(&recipe.sizes).into_iter().unzip();
        let specs = plan.program.vocabularies.iter().map(spec).collect();
        let for_records = plan.program.applying(&plan.slots, false);
        let encoded_field = |&node: &usize| match plan.program.nodes[node] {
            Node { action: Action::Encode { vocabulary }, ref reads, writes, .. }
                if reads[0] < plan.input.fields().len() =>
            {
                Some((vocabulary, reads[0], writes))
            }
            _ => None,
        };
        let encoded_fields = for_records.iter().filter_map(encoded_field).collect();
        let recipe = Arc::new(recipe);
        Self {
            recipe,
            plan,
            ids,
            id_logs: Arc::new(id_logs),
            groups,
            joins,
            events,
            for_records,
            encoded_fields,
            specs,
            offsets,
            cardinalities,
        }
    }

    /// That of the commit that it is from.
    pub fn version(&self) -> u64 {
        self.recipe.version
    }

    /// Ids are comparable within a generation.
    pub fn generation(&self) -> u64 {
        self.recipe.generation
    }

    /// Tells its dataset from any other, even one that is later made in the same place.
    pub fn identity(&self) -> &str {
        &self.recipe.identity
    }

    /// Tells its version from one with the same number in another history. It serves the Python package.
    #[doc(hidden)]
    pub fn mark(&self) -> Option<String> {
        self.recipe.marked_version().mark
    }

    /// The raw columns.
    pub fn inputs(&self) -> &SchemaRef {
        &self.plan.input
    }

    /// The shards' columns.
    pub fn outputs(&self) -> &SchemaRef {
        &self.plan.sinks.spec.schema
    }

    /// For each output column of ids: its name, how many rows its embedding table needs, and a width to start from.
    pub fn embedding_sizes(&self) -> Vec<(&str, u64, u64)> {
        let sizes = self.plan.sinks.spec.columns.iter().filter_map(|column| {
            let cardinality = match column.ids? {
                Ids::Vocabulary(vocabulary) => self.cardinalities[vocabulary],
                Ids::Buckets(count) => count.into(),
            };
            Some((column.field.name().as_str(), cardinality, embedding_dim(cardinality)))
        });
        sizes.collect()
    }

    /// The values that the ids of a column or a vocabulary stand for: a list of its parts for a combo, and null for
    /// padding, null, the out-of-vocabulary buckets, and an id whose value was erased or recycled.
    pub fn decode(&self, column: &str, ids: &[i64]) -> Result<Vec<Value>> {
        let vocabulary = self.vocabulary_of(column)?;
        let about = &self.plan.program.vocabularies[vocabulary];
        let offset = self.offsets[vocabulary] as i64;
        let first = offset + i64::from(about.first_id());
        let end = first + i64::from(self.recipe.sizes[vocabulary]);
        if let Some(id) = ids.iter().find(|&&id| id != 0 && !(offset..end).contains(&id)) {
            let last = grouped(end as u64 - 1);
            let version = self.version();
            return Err(Error::usage(format!(
                "`{column}` has no id {id}: in version {version} they run from {offset} to {last}"
            ))
            .with_remedy("if it is a newer one, refresh first"));
        }
        let log = self.id_logs.get(&vocabulary);
        let has_value = |id: i64| id >= first && log.is_none_or(|log| !log.vacant.contains((id - offset) as u32));
        let keys =
            self.ids[vocabulary].values_of(ids.iter().filter(|&&id| has_value(id)).map(|&id| (id - offset) as u32))?;
        let parts = about.key.to_arrays(&keys)?;
        let mut rows = 0..;
        let value = |&id: &i64| match (has_value(id).then(|| rows.next()).flatten(), &parts[..]) {
            (None, _) => Ok(Value::Null),
            (Some(row), [only]) => value_at(only, row),
            (Some(row), parts) => parts.iter().map(|part| value_at(part, row)).collect::<Result<_>>().map(Value::List),
        };
        ids.iter().map(value).collect()
    }

    /// The ids of a column or a vocabulary that may no longer stand for what they did in the version `since`, in order,
    /// so that a trainer can reset those rows of its table.
    ///
    /// They are those that have lost their value or got another, by recycling, an erasure or a rollback. After a rollback
    /// some lie past the end of today's table. A version of another generation is an error.
    pub fn reassigned(&self, column: &str, since: u64) -> Result<Vec<i64>> {
        let Recipe { version, generation, ref generations, .. } = *self.recipe;
        let refusal =
            |problem: String, remedy: &str| Err(Error::new(ErrorKind::Generation, problem).with_remedy(remedy));
        if since > version {
            return refusal(
                format!("`since` is version {since}, and this encoder is at {version}"),
                "refresh it first",
            );
        }
        if let Some(other) = generation_at(generations, since).filter(|other| *other != generation) {
            let problem =
                format!("version {since} has the ids of generation {other}, and this encoder those of {generation}");
            return refusal(
                problem,
                "reset what an encoder of that generation's last version names, and carry the model across with `categories/remap.*`",
            );
        }
        let mut columns = self.plan.sinks.spec.columns.iter();
        if columns.any(|own| own.field.name() == column && matches!(own.ids, Some(Ids::Buckets(_)))) {
            return Ok(Vec::new());
        }
        let vocabulary = self.vocabulary_of(column)?;
        let Some(log) = self.id_logs.get(&vocabulary) else { return Ok(Vec::new()) };
        match log.reassigned(since) {
            Some(ids) => Ok(ids.iter().map(|id| self.offsets[vocabulary] as i64 + i64::from(id)).collect()),
            None => refusal(
                format!("a rollback has undone version {since}, whose ids of `{column}` could no longer be read"),
                "go on from a model of the restored version",
            ),
        }
    }

    /// What makes it encode a record otherwise than an earlier encoding, apart from ids, groups and joined rows that are new.
    pub(super) fn change_since(&self, earlier: &Self) -> Option<&'static str> {
        let is_refitted = self.recipe.refitted_in != earlier.recipe.refitted_in && !self.groups.is_empty();
        if self.plan.encoded_as != earlier.plan.encoded_as {
            Some("a step")
        } else {
            (is_refitted || self.recipe.statistics != earlier.recipe.statistics).then_some("a fitted value in use")
        }
    }

    fn vocabulary_of(&self, name: &str) -> Result<usize> {
        let columns = &self.plan.sinks.spec.columns;
        let vocabularies = &self.plan.program.vocabularies;
        match columns.iter().find(|column| column.field.name() == name).and_then(|column| column.ids) {
            Some(Ids::Vocabulary(vocabulary)) => Ok(vocabulary),
            Some(Ids::Buckets(_)) => {
                Err(Error::usage(format!("column `{name}` is hashed, and a hash cannot be decoded"))
                    .with_column(name)
                    .with_remedy("`categorify` keeps the values"))
            }
            None => vocabularies.iter().position(|vocabulary| vocabulary.name == name).ok_or_else(|| {
                let known = self.embedding_sizes().into_iter().map(|(name, ..)| name);
                Error::usage(format!("there is no column of ids `{name}`")).suggesting(name, known)
            }),
        }
    }

    /// Ends a look for the key in its vocabulary.
    #[inline]
    pub(super) fn id_of(&self, vocabulary: usize, key: Option<&[u8]>, look: Look) -> Result<i32> {
        let id = if key.is_some() { look.id_of(key)? } else { None };
        Ok(id.unwrap_or_else(|| self.specs[vocabulary].fallback_id(key)) as i32)
    }

    pub(super) fn known(&self, rows: usize) -> Known<'_> {
        Known { rows, statistics: &self.recipe.statistics, offsets: &self.offsets, in_fitted_split: false, joins: self }
    }

    /// What a node that is no filter makes of its columns.
    pub(super) fn apply(&self, node: &Node, rows: usize, inputs: &[ArrayRef]) -> Result<ArrayRef> {
        let made = match node.action {
            Action::Encode { vocabulary } => self.look_up(vocabulary, &inputs[0]),
            Action::Group { table } => self.summaries(table, &inputs[0]),
            Action::History { history } => self.events.features(
                history,
                &self.plan.program.histories[history],
                &self.recipe.histories[history],
                inputs,
            ),
            Action::Sequence => self.sequences(inputs, Short::Dropped),
            _ => return node.map(inputs, &self.known(rows)),
        };
        made.map_err(|error| node.locate(error))
    }

    /// What the sequence's node makes of some events. It passes over those with a value that is not in the dataset's core.
    pub(super) fn sequences(&self, inputs: &[ArrayRef], short: Short) -> Result<ArrayRef> {
        let stored = self.plan.program.sequence.as_ref().zip(self.recipe.core_values.as_ref());
        let (plan, core) = stored.ok_or_else(|| Error::internal("a sequence has no stored core"))?;
        let taken = is_in_core(&plan.spec, core, &self.events.files, &inputs[2..]).map_err(from_failure)?;
        plan.of_batch(inputs, &taken, short)
    }

    fn look_up(&self, vocabulary: usize, column: &ArrayRef) -> Result<ArrayRef> {
        let (values, offsets) = elements(column)?;
        let mut distinct = Interner::default();
        let codes = distinct.intern(&row_keys(&values)?);
        let keys = distinct.keys();
        let mut by_code = Vec::with_capacity(keys.len());
        for start in (0..keys.len()).step_by(PREFETCHED) {
            let own = start..keys.len().min(start + PREFETCHED);
            let looks: Vec<Look> = own.clone().map(|code| self.ids[vocabulary].look(keys.stable_hash(code))).collect();
            looks.iter().for_each(Look::fetch);
            for (code, look) in own.zip(looks) {
                by_code.push(self.id_of(vocabulary, keys.get(code), look)?);
            }
        }
        let ids: ArrayRef =
            Arc::new(Int32Array::from_iter_values(codes.into_iter().map(|code| by_code[code as usize])));
        Ok(offsets.map_or(ids.clone(), |offsets| list_of(ids, offsets)))
    }

    fn summaries(&self, table: usize, column: &ArrayRef) -> Result<ArrayRef> {
        let about = &self.plan.program.tables[table];
        let mut distinct = Interner::default();
        let codes = distinct.intern(&row_keys(column)?);
        let mut words = Vec::new();
        for key in distinct.keys().iter() {
            words.extend(self.groups[table].summary_of(key)?.unwrap_or_else(|| vec![0; about.shape.width()]));
        }
        Ok(about.summaries(codes, words))
    }
}

impl Joins for Encoding {
    fn rows_of(&self, join: usize, keys: &Keys) -> Result<Vec<TableRow>> {
        keys.iter().map(|key| self.joins[join].row_of(key)).collect()
    }
}

impl fmt::Debug for Encoding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Encoding")
            .field("generation", &self.generation())
            .field("version", &self.version())
            .finish_non_exhaustive()
    }
}
