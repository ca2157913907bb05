//! Which stored keys hold a value that a commit erases.
//!
//! Such a commit counts and writes everything again, without the excluded rows, so no older file stays in use. What
//! it takes over are the ids and the groups' statistics in use, and the erased values are taken out of those first.

use std::collections::BTreeMap;

use arrow_buffer::BooleanBuffer;
use shardmill_base::error::{Error, Result};
use shardmill_kernels::Keys;

use super::draft::Draft;
use crate::engine::discover::exclusions::NewValues;
use crate::engine::plan::commit_plan::CommitPlan;
use crate::model::ledger::Extent;
use crate::model::state::{GroupTable, State, Vocabulary};
use crate::pipeline::{Pipeline, Plan};
use crate::steps::{Action, KeyShape, Node};
use crate::store::SegmentWriter;

pub(crate) struct Erasure<'a> {
    plan: &'a Plan,
    columns: Vec<ErasedColumn<'a>>,
}

struct ErasedColumn<'a> {
    name: &'a str,
    slot: usize,
    values: &'a NewValues,
    /// By slot, whether it is computed from this column alone or among others, with no fitted step between.
    is_derived: Vec<bool>,
}

/// Finds the keys of one vocabulary or table that have an erased value in some part.
pub(super) struct Matcher<'a> {
    shape: KeyShape,
    /// A part, the values, and whether the part has been computed from them.
    tests: Vec<(usize, &'a NewValues, bool)>,
}

impl<'a> Erasure<'a> {
    /// `None` unless a fitted input excludes a value for the first time.
    pub fn of(pipeline: &'a Pipeline, commit_plan: &'a CommitPlan) -> Option<Self> {
        let plan = commit_plan.plan.as_ref();
        let mut columns = Vec::new();
        for (exclude, list) in pipeline.excludes().zip(&commit_plan.exclusions.lists) {
            // The rows of another input gave no value an id.
            let values = list.new.as_deref().filter(|_| pipeline.inputs[exclude.input].fit);
            if let Some((values, slot)) = values.zip(plan.input.index_of(&exclude.column).ok()) {
                let is_derived = plan.program.made_from([slot], |node| !node.action.is_fitted());
                columns.push(ErasedColumn { name: &exclude.column, slot, values, is_derived });
            }
        }
        (!columns.is_empty()).then_some(Self { plan, columns })
    }

    /// Release 0.1.0 kept all values in one log, which stays for as long as a step that has gone has its ids there.
    pub(super) fn check_possible(&self, state: &State) -> Result<()> {
        match state.dormant.vocabularies.iter().find(|(_, log)| !log.is_empty()) {
            None => Ok(()),
            Some((Vocabulary { name, .. }, _)) => {
                let problem = format!(
                    "the ids of `{name}`, whose step has gone, lie in a file that may hold the excluded values"
                );
                Err(Error::output(problem).with_remedy("put that step back for one run, or pass `--rebuild`"))
            }
        }
    }

    /// `index` is its place in the plan. Of one that has none, only its name says what it was made of.
    pub(super) fn in_vocabulary(&self, old: &Vocabulary, index: Option<usize>) -> Matcher<'a> {
        let Some(index) = index else {
            let named = self.columns.iter().filter(|column| old.name.contains(column.name));
            let tests = named.flat_map(|column| (0..old.values.len()).map(|part| (part, column.values, false)));
            return Matcher { shape: KeyShape::of_type_names(&old.values), tests: tests.collect() };
        };
        let is_own = |node: &Node| matches!(node.action, Action::Encode { vocabulary } if vocabulary == index);
        self.matcher(&self.plan.program.vocabularies[index].key, &old.values, is_own)
    }

    /// `None` if no step has the table now.
    pub(super) fn in_table(&self, old: &GroupTable) -> Option<Matcher<'a>> {
        let tables = &self.plan.program.tables;
        let index = tables.iter().position(|new| new.signature == old.signature)?;
        Some(self.matcher(
            &tables[index].key,
            &old.keys,
            |node| matches!(node.action, Action::Group { table } if table == index),
        ))
    }

    /// `stored` are the names of the types that the keys were stored with.
    fn matcher(&self, shape: &KeyShape, stored: &[String], is_own: impl Fn(&Node) -> bool) -> Matcher<'a> {
        let program = &self.plan.program;
        let fields = shape.fields();
        let mut tests = Vec::new();
        for node in program.nodes.iter().filter(|node| is_own(node)) {
            for (part, (&slot, field)) in program.parts_of_key(node, fields.len()).iter().zip(&fields).enumerate() {
                for column in &self.columns {
                    // A number that is computed from another, such as a remainder, may well equal an excluded one.
                    let is_text =
                        field.data_type().is_string() && self.plan.input.field(column.slot).data_type().is_string();
                    let is_direct = program.has_values_of(slot, column.slot);
                    tests.extend((is_direct || (is_text && column.is_derived[slot])).then_some((
                        part,
                        column.values,
                        !is_direct,
                    )));
                }
            }
        }
        let shape = if shape.type_names() == stored { shape.clone() } else { KeyShape::of_type_names(stored) };
        Matcher { shape, tests }
    }

    /// About the places where something that was made of an erased value may stay.
    pub fn warnings(&self, pipeline: &Pipeline) -> Vec<String> {
        let program = &self.plan.program;
        let mut warnings = Vec::new();
        for ErasedColumn { name, slot, is_derived, .. } in &self.columns {
            for node in &program.nodes {
                let (own, key, remedy) = match node.action {
                    Action::Encode { vocabulary } => {
                        let own = &program.vocabularies[vocabulary];
                        (&own.name, &own.key, format!("`--rebuild={}`", own.name))
                    }
                    Action::Group { table } => {
                        (&program.tables[table].name, &program.tables[table].key, "`--refit`".to_owned())
                    }
                    _ => continue,
                };
                let parts = program.parts_of_key(node, key.0.len());
                if !key.0.is_empty()
                    && parts.iter().any(|&part| is_derived[part] && !program.has_values_of(part, *slot))
                {
                    warnings.push(format!(
                        "the keys of `{own}` are computed from `{name}`, so what was made of an erased value may stay among \
                         them; {remedy} keeps only those that still occur"
                    ));
                }
            }
            let others = pipeline.inputs.iter().filter(|input| !input.is_events());
            for input in others.filter(|input| input.excludes.iter().all(|own| own.column != *name)) {
                warnings.push(format!(
                    "`{}` has no `exclude` for `{name}`, so its rows with the erased values stay",
                    input.name
                ));
            }
        }
        warnings
    }
}

impl Matcher<'_> {
    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    pub fn find(&self, keys: &Keys) -> Result<BooleanBuffer> {
        let mut found = BooleanBuffer::new_unset(keys.len());
        if self.is_empty() {
            return Ok(found);
        }
        let parts = self.shape.to_arrays(keys)?;
        for &(part, NewValues { exact, folded }, is_computed) in &self.tests {
            found |= &if is_computed { folded.find_folded(&parts[part])? } else { exact.find(&parts[part])? };
        }
        Ok(found)
    }
}

/// Stores the hashes of the exclusions that have grown, and returns where all are.
pub(crate) fn store(draft: &Draft, commit_plan: &CommitPlan) -> Result<BTreeMap<String, Extent>> {
    let mut all = BTreeMap::new();
    for (number, list) in commit_plan.exclusions.lists.iter().enumerate() {
        let mut extent = list.stored.clone();
        if list.new.is_some() {
            let mut segment = SegmentWriter::create(&draft.staging, draft.segment_name(&format!("excluded{number}")))?;
            extent = Some(segment.append_value(list.all.as_ref())?);
            draft.staging.sync(&segment.close())?;
        }
        all.extend(extent.map(|extent| (list.key.clone(), extent)));
    }
    Ok(all)
}
