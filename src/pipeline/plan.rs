//! A pipeline compiled against the input's columns.

use std::collections::{BTreeMap, BTreeSet};

use arrow_schema::{FieldRef, Schema, SchemaRef};
use shardmill_base::config::{Node, Setting};
use shardmill_base::error::{Error, Result};
use shardmill_base::signature::signature;
use shardmill_operators::sequence::HeldOut;

use super::Pipeline;
use super::checks::BoundChecks;
use super::division::Selection;
use super::exclude::{self, ExcludedBy};
use crate::model::marks;
use crate::model::type_name::type_name;
use crate::registry::Registry;
use crate::sink::{Sinks, Tag, fixed_width, key_order};
use crate::source::Wanted;
use crate::steps::builtin::derive;
use crate::steps::{Action, Builder, Column, EventProgram, KeyUse, Program, Role, Selector, Slot, Tables};

pub(crate) struct Plan {
    pub registry: Registry,
    pub input: SchemaRef,
    /// Those that its steps name.
    pub tables: Tables,
    /// For each of the pipeline's inputs, whether it feeds a fitted split, and which rows go where.
    pub selections: Vec<(bool, Selection)>,
    /// The inputs that are the `events` of a history, each with that history.
    event_inputs: BTreeMap<usize, usize>,
    /// For each of the pipeline's inputs, the columns that its files may lack.
    optional: Vec<Vec<String>>,
    pub excluded: Vec<ExcludedBy>,
    pub checks: BoundChecks,
    pub program: Program,
    /// The slot of each output column.
    pub slots: Vec<Slot>,
    pub sinks: Sinks,
    /// The input column that identifies a row.
    pub key: Option<Slot>,
    pub ordering: Option<Ordering>,
    /// Of the steps, the splits and the output.
    pub key_uses: Vec<KeyUse>,
    /// By input column.
    uses: Vec<Uses>,
    /// For each slot that is not written, the last node to read it.
    pub last_reader: Vec<Option<usize>>,
    /// For each output column of ids, a signature of what they stand for, and where the pipeline asks for them.
    pub ids: BTreeMap<String, (String, Node)>,
    /// Signatures of what is counted, and of how shards are written.
    pub counted_as: String,
    pub written_as: String,
    /// A signature of how the output's columns are made of a record. It is not stored.
    pub encoded_as: String,
}

/// How a key orders the rows.
pub(crate) struct Ordering {
    pub column: String,
    pub ignores_duplicates: bool,
}

struct Uses {
    written: bool,
    by_a_node: bool,
    /// A node needs it even for rows that are not fitted on.
    to_apply: bool,
    /// Likewise for rows that need no label.
    to_predict: bool,
    only_to_encode: bool,
}

impl Plan {
    pub fn new(pipeline: &Pipeline, input: SchemaRef, tables: &Tables) -> Result<Self> {
        let output = &pipeline.output;
        let key = pipeline.output.key.as_ref().map(|key| find_key(key, &input)).transpose()?;
        let mut builder = Builder::new(&input, tables, key);
        let select = |input: &super::Input| {
            // A step filters its own input, whose columns are others.
            let filters = input.filters.as_ref().filter(|_| !input.is_events());
            Ok((input.fit, Selection::new(&input.division, filters, &input.splits, builder.columns())?))
        };
        for name in pipeline
            .inputs
            .iter()
            .filter(|input| !input.is_events())
            .flat_map(|input| input.reading.csv.named_columns())
        {
            Selector::parse(Setting { key: "types", node: name })?.columns(builder.columns())?;
        }
        let selections = pipeline.inputs.iter().map(select).collect::<Result<Vec<_>>>()?;
        let mut key_uses: Vec<KeyUse> = selections.iter().flat_map(|(_, own)| own.key_uses.clone()).collect();
        key_uses
            .extend(key.zip(output.key.as_ref()).map(|(key, at)| KeyUse::by_value("key", &builder.columns()[key], at)));
        let raw = builder.columns().to_vec();
        let compiled = pipeline.steps.iter().try_for_each(|step| step.compile(&mut builder));
        compiled.map_err(|error| explain(builder.program(), error))?;
        let (mut program, all) = builder.finish();
        if let Some(sequence) = &mut program.sequence {
            refuse_key(output.key.as_ref())?;
            sequence.spec.held_out = held_out(pipeline, &sequence.leave_last);
        }
        key_uses.extend(keyed_forms(&program, &input));
        key_uses.extend(program.key_uses.iter().cloned());
        refuse_groups_of_recycled_ids(&program)?;
        let written = match &pipeline.output.columns {
            Some(selector) => match selector.columns(&all).map_err(|error| explain(&program, error))? {
                none if none.is_empty() => {
                    return Err(selector.origin.error("`columns` is empty").with_remedy("name some, or leave it out"));
                }
                some => some,
            },
            None => all,
        };
        let sinks = super::sinks::sinks(pipeline, &program, &written).map_err(|error| explain(&program, error))?;
        let ordering = if output.orders_by_key { key } else { None };
        let counted_as = counted_as(pipeline, &selections, &program);
        let slots: Vec<Slot> = written.iter().map(|column| column.slot).collect();
        let written_as = written_as(pipeline, &counted_as, &program, &written, &sinks);
        program.drop_unused(derive::STEP, &slots);
        program.fuse(&slots);
        program.warnings.extend(pipeline.inputs.iter().filter_map(|input| input.division.warning(&input.name)));
        let event_inputs = (0..pipeline.inputs.len()).filter(|&input| pipeline.inputs[input].is_events());
        let identity = (ordering.is_some() || program.sequence.is_some()).then_some(program.row_identity);
        let event_inputs = event_inputs.zip(program.event_programs.keys().copied());
        Ok(Self {
            excluded: exclude::bind(pipeline.excludes(), &input, &program, event_inputs.clone())?,
            event_inputs: event_inputs.collect(),
            optional: pipeline.inputs.iter().map(|input| input.optional_columns.clone()).collect(),
            checks: pipeline.checks.bind(&raw, &program)?,
            registry: pipeline.registry.clone(),
            uses: uses(&input, &program, &slots, &sinks),
            last_reader: program.last_readers(&[&slots, identity.as_slice()].concat()),
            ordering: ordering.map(|key| Ordering {
                column: input.field(key).name().clone(),
                ignores_duplicates: output.ignores_duplicates,
            }),
            ids: written
                .iter()
                .filter_map(|column| Some((column.name.clone(), id_signature(&program, column.role)?)))
                .collect(),
            encoded_as: signature(
                written.iter().flat_map(|own| [own.name.clone(), own.lineage.clone(), type_name(&own.data_type)]),
            ),
            written_as,
            counted_as,
            key_uses,
            input,
            selections,
            program,
            slots,
            tables: tables.clone(),
            sinks,
            key,
        })
    }

    /// Whether the size of the finished rows is known before the last round of fitting, so that they need not wait again.
    pub fn is_sized_early(&self) -> bool {
        let last = self.program.fitting_stages();
        let sinks = &self.sinks;
        let is_late = |slot: &Slot| {
            self.program
                .nodes
                .iter()
                .any(|node| node.writes == *slot && node.stage + usize::from(node.action.is_fitted()) == last)
        };
        let mut late = self.slots.iter().zip(sinks.spec.schema.fields()).filter(|(slot, _)| is_late(slot));
        last > 0
            && self.program.sequence.is_none()
            && self.ordering.is_none()
            && sinks.spec.partition_by.is_empty()
            && !sinks.any(|traits| traits.measures_rows)
            && !self.program.nodes_at(last).any(|(_, node)| matches!(node.action, Action::Filter))
            && late.all(|(_, field)| fixed_width(field.data_type()).is_some())
    }

    /// Whether a row's split, or its being sampled, goes by the name of its file.
    pub fn draws_by_file(&self) -> bool {
        self.program.readers(self.program.row_hash).next().is_some()
            || self.selections.iter().any(|(_, selection)| selection.draws_by_file())
    }

    /// The input columns that a step, a split or the output reads.
    pub fn used_columns(&self) -> Vec<Slot> {
        let is_selected = |slot: Slot| {
            let is_tested =
                self.excluded.iter().any(|own| own.slot == slot && !self.event_inputs.contains_key(&own.input));
            self.key == Some(slot)
                || is_tested
                || self.checks.evaluates(slot)
                || self.selections.iter().any(|(_, own)| own.reads(slot))
        };
        let slots = self.uses.iter().enumerate();
        slots
            .filter(|(slot, uses)| uses.written || uses.by_a_node || is_selected(*slot))
            .map(|(slot, _)| slot)
            .collect()
    }

    /// Those whose values are counted, hashed or looked up.
    pub fn key_columns(&self) -> BTreeSet<Slot> {
        self.key_uses.iter().filter(|own| own.step != "cast").filter_map(|own| own.source).collect()
    }

    /// If an input is the `events` of a history: that history, and what is done to its rows.
    pub fn events_of(&self, input: Option<usize>) -> Option<(usize, &EventProgram)> {
        self.event_inputs.get(&input?).map(|history| (*history, &*self.program.event_programs[history]))
    }

    /// Whether the files of an input may lack a column. For rows that belong to none, whether those of any may.
    fn is_optional(&self, input: Option<usize>, name: &String) -> bool {
        let mut inputs = self.optional.iter().enumerate().filter(|(own, _)| input.is_none_or(|input| input == *own));
        inputs.any(|(_, names)| names.contains(name))
    }

    /// Whether a commit needs to know which of a vocabulary's ids each file has.
    pub fn follows_ids_of(&self, vocabulary: usize) -> bool {
        self.program.vocabularies[vocabulary].recycle_after.is_some()
            || self.checks.max_new_ids.contains_key(&vocabulary)
    }

    /// The columns to read from a file of this input, or of none, with their slots. Rows that are only counted need no
    /// column that passes through.
    pub fn wanted(&self, input: Option<usize>, for_writing: bool) -> Vec<(Slot, Wanted)> {
        let is_tested = |slot: Slot| self.excluded.iter().any(|own| Some(own.input) == input && own.slot == slot);
        if let Some((_, events)) = self.events_of(input) {
            let wanted = |slot: Slot| Wanted {
                field: events.schema.fields()[slot].clone(),
                required: true,
                as_dictionary: false,
                as_codes: false,
            };
            let tested = (0..events.schema.fields().len()).filter(|&slot| is_tested(slot));
            let slots: BTreeSet<Slot> = events.read_columns().chain(tested).collect();
            return slots.into_iter().map(|slot| (slot, wanted(slot))).collect();
        }
        let selection = input.map(|input| &self.selections[input]);
        let wanted = |(slot, (field, uses)): (Slot, (&FieldRef, &Uses))| {
            let divides = selection.is_some_and(|(_, selection)| selection.reads(slot) || self.key == Some(slot));
            let selects = divides || is_tested(slot);
            let is_evaluated = input.is_some() && self.checks.evaluates(slot);
            let is_checked = is_evaluated || (input.is_some() && self.checks.max_null_rate.contains_key(&slot));
            let required = match selection {
                _ if self.is_optional(input, field.name()) => false,
                Some((fit, _)) => selects || uses.to_apply || (uses.by_a_node && *fit),
                None => uses.to_predict,
            };
            let wanted = Wanted {
                field: field.clone(),
                required,
                as_dictionary: uses.only_to_encode && !divides && !is_evaluated,
                as_codes: false,
            };
            (selects || is_checked || uses.by_a_node || (uses.written && for_writing)).then_some((slot, wanted))
        };
        self.input.fields().iter().zip(&self.uses).enumerate().filter_map(wanted).collect()
    }
}

/// The places in expressions where another type would move ids. A column that has had no value may still take any type.
fn keyed_forms(program: &Program, input: &Schema) -> Vec<KeyUse> {
    let is_empty =
        |&slot: &Slot| input.fields().get(slot).is_some_and(|own| marks::is_empty(own) && !own.data_type().is_null());
    let reads_empty =
        |slot: Slot| program.nodes.iter().any(|node| node.writes == slot && node.reads.iter().any(is_empty));
    let keys = program.key_uses.iter().filter(|own| own.step != "cast").map(|own| own.slot);
    program.forms_behind(keys).filter(|own| !reads_empty(own.slot)).cloned().collect()
}

/// A group keeps its statistics, so a new value would get those of the one that had its id.
fn refuse_groups_of_recycled_ids(program: &Program) -> Result<()> {
    for (index, vocabulary) in program.vocabularies.iter().enumerate().filter(|(_, own)| own.recycle_after.is_some()) {
        if let Some(node) = program.fitted_on_ids(index).find(|node| matches!(node.action, Action::Group { .. })) {
            let problem = format!(
                "`{}` is fitted on the ids of `{}`, which `recycle_after` gives to other values",
                node.step, vocabulary.name
            );
            return Err(vocabulary
                .origin
                .error(problem)
                .with_remedy(format!("move `{}` before `categorify`", node.step)));
        }
    }
    Ok(())
}

fn refuse_key(key: Option<&Node>) -> Result<()> {
    let Some(key) = key else { return Ok(()) };
    let problem = "`output.key` identifies the rows of the input, but `sequence` makes new ones";
    Err(key.error(problem).with_remedy("leave it out, since each key or session has one row already"))
}

/// The last events are taken of `train`, or if the inputs have no such split, of their first.
fn explain(program: &Program, error: Error) -> Error {
    match &program.sequence {
        Some(sequence) => sequence.explain(error),
        None => error,
    }
}

fn held_out(pipeline: &Pipeline, leave_last: &[String]) -> HeldOut {
    let place_of = |name: &str| pipeline.splits.iter().position(|split| split.name == name).map(|place| place as u16);
    let splits: Vec<u16> = leave_last.iter().filter_map(|name| place_of(name)).collect();
    HeldOut { from: place_of("train").filter(|train| !splits.contains(train)).unwrap_or(0), splits }
}

fn find_key(key: &Node, input: &Schema) -> Result<Slot> {
    let name = key.text().unwrap_or_default();
    let Some((slot, field)) = input.fields().find(name) else {
        let known = input.fields().iter().map(|field| field.name().as_str());
        return Err(key
            .error(format!("`key` must be a column of the input, which has no `{name}`"))
            .with_column(name)
            .suggesting(name, known));
    };
    let unsuitable = || {
        let found = type_name(field.data_type());
        key.error(format!("`key` must be integers, text or binary, but column `{name}` is {found}"))
            .about_type_of(name)
            .with_remedy("choose another")
    };
    key_order::suits(field.data_type()).then_some(slot).ok_or_else(unsuitable)
}

fn uses(input: &Schema, program: &Program, written: &[Slot], sinks: &Sinks) -> Vec<Uses> {
    let features = written.iter().zip(&sinks.spec.columns).filter(|(_, column)| column.tag != Some(Tag::Label));
    let to_predict = program.needed_to_apply(&features.map(|(&slot, _)| slot).collect::<Vec<_>>());
    let to_apply = program.needed_to_apply(written);
    let uses = |slot: Slot| Uses {
        written: written.contains(&slot),
        by_a_node: program.readers(slot).next().is_some(),
        to_apply: to_apply[slot],
        to_predict: to_predict[slot],
        only_to_encode: !written.contains(&slot)
            && program.readers(slot).all(|node| matches!(node.action, Action::Encode { .. })),
    };
    (0..input.fields().len()).map(uses).collect()
}

fn id_signature(program: &Program, role: Role) -> Option<(String, Node)> {
    match role {
        Role::Ids(index) => {
            let vocabulary = &program.vocabularies[index];
            Some((signature([&vocabulary.name, &vocabulary.signature]), vocabulary.origin.clone()))
        }
        Role::Buckets(index) => Some((program.buckets[index].signature.clone(), program.buckets[index].origin.clone())),
        Role::Unknown | Role::Continuous => None,
    }
}

fn counted_as(pipeline: &Pipeline, selections: &[(bool, Selection)], program: &Program) -> String {
    let mut parts: Vec<String> =
        pipeline.splits.iter().filter(|split| split.fit).map(|split| split.name.clone()).collect();
    for (input, (_, selection)) in pipeline.inputs.iter().zip(selections) {
        let splits = signature(input.splits.iter().map(|&split| &pipeline.splits[split].name));
        parts.extend(selection.signature().map(|own| format!("{} {splits} {own}", input.name)));
    }
    parts.extend(selections.iter().filter_map(|(_, selection)| selection.filter.as_ref()?.forms()));
    parts.sort();
    parts.push(pipeline.read_as());
    let counting = program
        .nodes
        .iter()
        .filter(|node| node.action.is_fitted() || matches!(node.action, Action::Filter | Action::Sequence));
    parts.extend(program.forms_behind(counting.flat_map(|node| node.reads.clone())).filter_map(|own| own.form.clone()));
    if program.sequence.is_some() {
        // Stored events have their splits by number.
        parts.extend(pipeline.splits.iter().map(|split| split.name.clone()));
    }
    signature(parts.iter().chain(&program.counted))
}

fn written_as(pipeline: &Pipeline, counted_as: &str, program: &Program, written: &[Column], sinks: &Sinks) -> String {
    let output = &pipeline.output;
    let mut parts = vec![counted_as.to_owned(), output.compression.name().to_owned(), output.sharding.to_string()];
    parts.extend(output.split_sharding.iter().map(|(split, sharding)| format!("{split} {sharding}")));
    parts.extend(sinks.formats.iter().map(|format| format!("format {}", format.name)));
    let custom = sinks.formats.iter().filter(|format| format.is_custom);
    parts.extend(custom.map(|format| format!("custom {}", format.name)));
    if sinks.any(|traits| traits.uses_name) {
        parts.push(format!("name {}", output.name));
    }
    parts
        .extend(output.key.as_ref().and_then(Node::text).map(|key| format!("key {} {key}", output.ignores_duplicates)));
    parts.extend(sinks.spec.partition_by.iter().map(|column| format!("partition {column}")));
    if sinks.any(|traits| !traits.ignores_role_order) {
        parts.extend(sinks.spec.roles.iter().map(|(_, column)| format!("field {column}")));
    }
    for (column, described) in written.iter().zip(&sinks.spec.columns) {
        let tag = described.tag.map_or("", Tag::name);
        parts.push(format!("{} {} {tag} {}", column.lineage, type_name(&column.data_type), column.name));
        parts.extend(described.field.extension_type_name().map(|name| format!("extension {name}")));
    }
    parts.extend(program.forms_behind(written.iter().map(|column| column.slot)).filter_map(|own| own.form.clone()));
    signature(parts)
}
