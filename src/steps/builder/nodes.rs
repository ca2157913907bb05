//! Tracks the columns as steps change them, and collects the nodes that do it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, LargeBinaryArray, RecordBatch};
use arrow_schema::{DataType, Field, Metadata, Schema};
use shardmill_base::config::{self, Node as ConfigNode};
use shardmill_base::error::Result;
use shardmill_base::secrets::bare_url;
use shardmill_base::signature::signature;

use crate::expr::Scalar;
use crate::model::lists::arrow_error;
use crate::model::schema::{self, item_field, item_type};
use crate::model::state::Makeup;
use crate::steps::arrays::chain::Chain;
use crate::steps::column::{Slot, joined_names};
use crate::steps::program::history::{HistoryPlan, event_input_name};
use crate::steps::program::nodes::{Action, BucketPlan, EventProgram, Known, Node, Program, ScalarMap, StatisticPlan};
use crate::steps::program::sequence::SequencePlan;
use crate::steps::table_path::TablePath;
use crate::steps::{Column, GroupPlan, KeyShape, KeyUse, Made, NamedTable, Role, SignedLimits, Tables, VocabularyPlan};

/// Collects what the [steps](crate::Step) of a pipeline compute, before any row is read.
///
/// Its methods return new columns, which later steps and the output see once they are put in with
/// [`replace`](Self::replace) or [`append`](Self::append). The engine keeps what is fitted exact as files come and go,
/// on any number of workers and machines, and gives the same values when it serves.
pub struct Builder<'a> {
    pub(super) current: CurrentStep,
    program: Program,
    columns: Vec<Column>,
    tables: &'a Tables,
    /// The columns of the steps that have been tried on rows.
    pub(super) tried: Metadata,
    row_identity: Column,
    /// The stage of the latest filter. No later node may see the rows that it drops.
    floor: usize,
    /// A signature of the filters so far.
    filters: String,
}

/// The step that is being compiled.
pub(crate) struct CurrentStep {
    pub(super) name: &'static str,
    /// Its options in the pipeline file.
    pub(super) origin: ConfigNode,
    /// Of its version and its options.
    pub(super) signature: String,
    /// How many maps it has added so far, by a signature of their name and their inputs.
    pub(super) maps: BTreeMap<String, usize>,
}

impl CurrentStep {
    pub fn new(name: &'static str, origin: ConfigNode, signature: String) -> Self {
        Self { name, origin, signature, maps: BTreeMap::new() }
    }
}

/// A statistic, and the stage from which it is known.
#[derive(Clone, Copy)]
pub(crate) struct Measured {
    pub statistic: usize,
    pub ready: usize,
}

impl<'a> Builder<'a> {
    /// `key` is the input column that identifies a row.
    pub(crate) fn new(schema: &Schema, tables: &'a Tables, key: Option<Slot>) -> Self {
        let fields = schema.fields().iter().enumerate();
        let columns: Vec<Column> = fields.map(|(slot, field)| Column::input(field, slot)).collect();
        let inputs = columns.len();
        let program = Program {
            slots: inputs + 3,
            row_identity: inputs,
            row_hash: inputs + 1,
            row_number: inputs + 2,
            ..Program::default()
        };
        let identity =
            key.map_or(Column::input(&Field::new("", DataType::UInt64, true), 0), |key| columns[key].clone());
        let row_identity = Column { slot: program.row_identity, source: key, ..identity };
        let nowhere = ConfigNode { file: "".into(), line: 0, value: config::Value::Null };
        let current = CurrentStep::new("", nowhere, String::new());
        let tried = schema.metadata().clone();
        Self { current, tried, row_identity, program, columns, tables, floor: 0, filters: String::new() }
    }

    pub(crate) fn begin(&mut self, step: CurrentStep) {
        self.current = step;
    }

    /// The columns as the steps so far have left them.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub(crate) fn columns_mut(&mut self) -> &mut Vec<Column> {
        &mut self.columns
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }

    pub(crate) fn program_mut(&mut self) -> &mut Program {
        &mut self.program
    }

    pub(crate) fn finish(self) -> (Program, Vec<Column>) {
        (self.program, self.columns)
    }

    /// All rows of a table that the step [needs](crate::Needs::table).
    pub fn table(&self, path: &TablePath) -> Result<&'a RecordBatch> {
        self.named_table(path).map(|table| &table.rows)
    }

    pub(crate) fn named_table(&self, path: &TablePath) -> Result<&'a NamedTable> {
        self.tables
            .get(&bare_url(path.written()))
            .ok_or_else(|| path.node.error("this table was not read").with_remedy("have the step's `needs` ask for it"))
    }

    pub(crate) fn row_identity(&self) -> Column {
        self.row_identity.clone()
    }

    pub(crate) fn row_hash(&self) -> Column {
        Column { source: None, ..Column::input(&Field::new("", DataType::UInt64, true), self.program.row_hash) }
    }

    pub(crate) fn row_number(&self) -> Column {
        Column { slot: self.program.row_number, ..self.row_hash() }
    }

    /// The name of the input of the next step that has `events`.
    pub(crate) fn next_event_input(&self) -> String {
        event_input_name(self.program.event_programs.len())
    }

    /// Its columns, once it has had a file.
    pub(crate) fn next_event_columns(&self) -> Option<Schema> {
        schema::from_text(self.tried.get(&self.next_event_input())?).ok()
    }

    /// One for the current step, over the columns of its own input.
    pub(crate) fn for_events<'b>(&self, schema: &Schema, tables: &'b Tables) -> Builder<'b> {
        let CurrentStep { name, origin, signature, .. } = &self.current;
        let mut builder = Builder::new(schema, tables, None);
        builder.begin(CurrentStep::new(name, origin.clone(), signature.clone()));
        builder
    }

    /// Those that an earlier pipeline has given the vocabulary.
    pub(crate) fn signed_limits(&self, vocabulary: &str) -> Option<SignedLimits> {
        SignedLimits::parse(self.tried.get(&format!("{}{vocabulary}", SignedLimits::KEY))?)
    }

    pub(crate) fn note_key(&mut self, key_use: KeyUse) {
        self.program.key_uses.push(key_use);
    }

    pub(crate) fn note_forms(&mut self, forms: Vec<KeyUse>) {
        self.program.forms.extend(forms);
    }

    /// Has the files counted again if these change.
    pub(crate) fn note_counted_forms(&mut self, forms: Option<String>) {
        self.program.counted.extend(forms);
    }

    /// `measured` is of the lengths of the column's lists.
    pub(crate) fn note_lengths(&mut self, column: &Column, measured: Measured) {
        self.program.lengths.insert(column.lineage.clone(), measured.statistic);
    }

    pub(crate) fn warn(&mut self, warning: String) {
        self.program.warnings.push(warning);
    }

    /// Puts a result in the place of the column with its name.
    pub fn replace(&mut self, column: Column) -> Result<()> {
        let mut is_there = false;
        for old in self.columns.iter_mut().filter(|old| old.name == column.name) {
            *old = column.clone();
            is_there = true;
        }
        if is_there {
            return Ok(());
        }
        let problem = format!("this step replaces a column `{}`, but there is none", column.name);
        Err(self.current.origin.error(problem).with_column(&column.name).with_remedy("have the step `append` it"))
    }

    /// Puts a result after the last column. An error if there is a column with its name.
    pub fn append(&mut self, column: Column) -> Result<()> {
        self.append_at(column, &self.current.origin.clone())
    }

    /// Replaces the column with its name, or appends it if there is none.
    pub(crate) fn put(&mut self, column: Column) -> Result<()> {
        if self.columns.iter().any(|old| old.name == column.name) { self.replace(column) } else { self.append(column) }
    }

    /// `at` is the option that an error points to.
    pub(crate) fn append_at(&mut self, column: Column, at: &ConfigNode) -> Result<()> {
        if self.columns.iter().any(|old| old.name == column.name) {
            let problem = format!("this step adds a column `{}`, but there is one already", column.name);
            return Err(at.error(problem).with_column(&column.name).with_remedy("`rename` or `drop` that one first"));
        }
        self.columns.push(column);
        Ok(())
    }

    /// A node that needs nothing but its rows.
    pub(crate) fn add_map(
        &mut self,
        inputs: &[&Column],
        made: Made,
        map: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Column {
        self.add_fitted_map(0, inputs, made, move |inputs, _| map(inputs))
    }

    /// A node that also needs what is known from stage `ready` on.
    pub(crate) fn add_fitted_map(
        &mut self,
        ready: usize,
        inputs: &[&Column],
        made: Made,
        map: impl Fn(&[ArrayRef], &Known) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Column {
        self.program.makes_varied_widths |= !made.data_type.is_primitive() && made.data_type != DataType::Boolean;
        self.push(inputs, self.stage_of(inputs).max(ready), made, Action::Map(Arc::new(map)))
    }

    /// Gives the map that has just made `column` a faster way for one row, if the column's type allows for it.
    pub(crate) fn add_scalar_form(
        &mut self,
        column: &Column,
        compute: impl Fn(&[Scalar], &Known) -> Option<Scalar> + Send + Sync + 'static,
    ) {
        if let Some(node) = self.program.nodes.iter_mut().rfind(|node| node.writes == column.slot)
            && Scalar::is_plain(&column.data_type)
        {
            node.on_scalars = Some(ScalarMap { data_type: column.data_type.clone(), compute: Arc::new(compute) });
        }
    }

    pub(crate) fn add_chain(&mut self, input: &Column, made: Made, chain: Chain) -> Column {
        self.push(&[input], self.stage_of(&[input]), made, Action::Chain(chain))
    }

    /// One column that holds the keys of `parts`, which have this shape.
    pub(crate) fn key_column(
        &mut self,
        shape: &KeyShape,
        parts: &[Column],
        step: &'static str,
        separator: &str,
        at: &config::Node,
    ) -> Column {
        for part in parts {
            self.note_key(KeyUse::by_value(step, part, at));
        }
        if let [only] = parts {
            return only.clone();
        }
        let shape = shape.clone();
        let made = Made::new(step, "tuple", &joined_names(parts, separator), DataType::LargeBinary, Role::Unknown);
        self.add_map(&parts.iter().collect::<Vec<_>>(), made, move |parts| {
            Ok(Arc::new(shape.keys_of(parts)?.iter().collect::<LargeBinaryArray>()))
        })
    }

    /// Drops the rows where `keep` is not true, once every fitted step so far has seen them.
    pub(crate) fn add_filter(&mut self, keep: &Column) {
        self.floor = self.stage_of(&[keep]).max(self.program.fitting_stages());
        self.program.counted.push(keep.lineage.clone());
        self.filters = signature([&self.filters, &keep.lineage]);
        self.add_node(self.floor, vec![keep.slot], Action::Filter, &keep.name);
    }

    /// Keeps the moments of a column. `median` is the table that keeps its median or its quantiles.
    pub(crate) fn add_measure(
        &mut self,
        input: &Column,
        step: &'static str,
        given: BTreeMap<String, f64>,
        median: Option<usize>,
    ) -> Measured {
        let statistic = self.program.statistics.len();
        let signature = signature([step, &input.lineage]);
        self.program.counted.push(signature.clone());
        let name = input.name.clone();
        let filters = self.filters.clone();
        self.program.statistics.push(StatisticPlan { name, step, signature, filters, given, median });
        let made = input.remade(step, "", DataType::Null, Role::Unknown);
        Measured {
            statistic,
            ready: self.push(&[input], self.stage_of(&[input]), made, Action::Measure { statistic }).stage,
        }
    }

    /// The ids of `inputs` in one vocabulary.
    pub(crate) fn add_vocabulary(&mut self, inputs: &[Column], mut plan: VocabularyPlan) -> Result<Vec<Column>> {
        if self.program.vocabularies.iter().any(|other| other.name == plan.name) {
            let problem = format!("there is a vocabulary `{}` already", plan.name);
            return Err(plan.origin.error(problem).with_remedy("take it out of one step, or `rename` it"));
        }
        let vocabulary = self.program.vocabularies.len();
        let mut encoded = Vec::new();
        plan.stage = plan.stage.max(self.floor);
        for input in inputs {
            let is_list = item_type(&input.data_type).is_some();
            let shaped = |id: DataType| if is_list { DataType::List(item_field(id)) } else { id };
            let made = input.remade("categorify", &plan.signature, shaped(plan.dtype.clone()), Role::Ids(vocabulary));
            let mut column = self.push(&[input], plan.stage, made, Action::Encode { vocabulary });
            if plan.shared_table.is_some() {
                let shift = move |ids: &[ArrayRef], known: &Known| {
                    crate::steps::program::vocabulary::shift(&ids[0], known.offsets[vocabulary])
                };
                column.slot = self.add_node(column.stage, vec![column.slot], Action::Map(Arc::new(shift)), &input.name);
            }
            encoded.push(Column { carried: shaped(DataType::Int32), encodes: Some(Box::new(input.clone())), ..column });
        }
        self.program.counted.push(format!("{} {} {}", plan.name, plan.signature, plan.extend));
        // Recycling needs to know the ids of every file.
        self.program.counted.extend(plan.recycle_after.map(|_| format!("{} recycles", plan.name)));
        self.program.vocabularies.push(plan);
        Ok(encoded)
    }

    /// Each row's summary in a new table. `inputs` are the key, the measures, and the fold if there is one.
    pub(crate) fn add_groups(&mut self, inputs: &[&Column], mut plan: GroupPlan) -> Column {
        let table = self.program.tables.len();
        let made = Made {
            name: plan.name.clone(),
            ..inputs[0].remade(plan.step, &plan.signature, DataType::Null, Role::Unknown)
        };
        plan.stage = self.stage_of(inputs);
        plan.filters.clone_from(&self.filters);
        let summaries = self.push(inputs, plan.stage, made, Action::Group { table });
        // The same step on the same columns may stand both before a filter and after it.
        let alike = self.program.tables.iter().filter(|other| other.signature.starts_with(&summaries.lineage));
        plan.signature = format!("{}-{}", summaries.lineage, alike.count());
        let is_free =
            |name: &String| !self.program.tables.iter().any(|other| other.is_exported() && other.name == *name);
        let mut names = std::iter::once(plan.name.clone()).chain((2..).map(|turn| format!("{}.{turn}", plan.name)));
        plan.name = names.find(is_free).unwrap_or_default();
        let (measured, folds) = inputs[1..].split_at(plan.shape.integers.len());
        let grouping =
            signature([plan.step].into_iter().chain([&inputs[..1], folds].concat().iter().map(|own| &*own.lineage)));
        let measure = |(column, is_integer): (&&Column, &bool)| format!("{} {is_integer}", column.lineage);
        plan.makeup = Makeup {
            grouping: grouping.clone(),
            measures: measured.iter().zip(&plan.shape.integers).map(measure).collect(),
        };
        self.program.counted.push(plan.signature.clone());
        self.program.tables.push(plan);
        // What is made from one statistic does not depend on which others the table keeps.
        Column { lineage: grouping, ..summaries }
    }

    /// Each row's features in a new history. `counted_as` is a signature of all that decides what it stores.
    pub(crate) fn add_history(
        &mut self,
        inputs: &[Column],
        plan: HistoryPlan,
        events: Option<EventProgram>,
        counted_as: String,
    ) -> Column {
        let history = self.program.histories.len();
        let inputs = Vec::from_iter(inputs);
        let made = Made::new(self.current.name, &counted_as, &plan.features[0], DataType::Null, Role::Unknown);
        self.program.counted.push(counted_as);
        self.program.histories.push(plan);
        self.program.event_programs.extend(events.map(|events| (history, Arc::new(events))));
        self.push(&inputs, self.stage_of(&inputs), made, Action::History { history })
    }

    /// Ends the rows so far, which become the events of sequences. The result has the new rows, and no column is left.
    /// `inputs` are read in the types that they are carried in. `counted_as` is a signature of all that decides the rows.
    pub(crate) fn add_sequence(&mut self, inputs: &[Column], plan: SequencePlan, counted_as: String) -> Column {
        self.floor = self.program.fitting_stages() + 1;
        self.columns.clear();
        let reads = inputs.iter().map(|input| input.slot).collect();
        let slot = self.add_node(self.floor, reads, Action::Sequence, &plan.key_name);
        self.program.counted.push(counted_as.clone());
        self.program.sequence = Some(plan);
        let rows = Column::input(&Field::new("", DataType::Null, true), slot);
        Column { stage: self.floor, lineage: counted_as, source: None, ..rows }
    }

    /// Marks a column as ids below `count`.
    pub(crate) fn as_buckets(&mut self, column: Column, count: u32, origin: &ConfigNode) -> Column {
        self.program.buckets.push(BucketPlan { count, signature: column.lineage.clone(), origin: origin.clone() });
        Column { role: Role::Buckets(self.program.buckets.len() - 1), ..column }
    }

    fn stage_of(&self, inputs: &[&Column]) -> usize {
        inputs.iter().map(|input| input.stage).fold(self.floor, usize::max)
    }

    fn push(&mut self, inputs: &[&Column], stage: usize, made: Made, action: Action) -> Column {
        let Made { step, options, name, data_type, role, source, holds_integers } = made;
        let lineage = signature([step, &options].into_iter().chain(inputs.iter().map(|input| input.lineage.as_str())));
        let reads = inputs.iter().map(|input| self.in_own_type(input)).collect();
        let ready = stage + usize::from(action.is_fitted());
        let slot = self.add_node(stage, reads, action, &name);
        let carried = data_type.clone();
        let extension = Metadata::default();
        Column {
            name,
            carried,
            data_type,
            role,
            slot,
            stage: ready,
            lineage,
            source,
            holds_integers,
            extension,
            encodes: None,
        }
    }

    pub(super) fn in_own_type(&mut self, column: &Column) -> Slot {
        if column.carried == column.data_type {
            return column.slot;
        }
        let data_type = column.data_type.clone();
        let cast = move |inputs: &[ArrayRef], _: &Known| arrow_cast::cast(&inputs[0], &data_type).map_err(arrow_error);
        self.add_node(column.stage, vec![column.slot], Action::Map(Arc::new(cast)), &column.name)
    }

    fn add_node(&mut self, stage: usize, reads: Vec<Slot>, action: Action, column: &str) -> Slot {
        let writes = self.program.slots;
        self.program.slots += 1;
        self.program.nodes.push(Node {
            stage,
            reads,
            writes,
            action,
            on_scalars: None,
            step: self.current.name,
            column: column.to_owned(),
        });
        writes
    }
}
