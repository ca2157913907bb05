//! Tracks the columns as steps change them, and collects the nodes that do it.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Schema};

use super::program::{Action, Node, Program, Slot, StatisticPlan, VocabularyPlan, signature};
use crate::model::config::Node as ConfigNode;
use crate::model::error::{Error, Result};
use crate::model::lists::arrow_error;
use crate::model::schema::{item_field, item_type, type_name};
use crate::model::state::Fitted;

/// What the steps imply that a column is to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Unknown,
    Continuous,
    /// Ids of the vocabulary at this index.
    Ids(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub data_type: DataType,
    pub role: Role,
    pub slot: Slot,
    /// The type in its slot. Ids travel as `Int32`, and take their own type only when they are read or written.
    pub carried: DataType,
    /// The stage from which its slot is filled.
    pub stage: usize,
    /// A signature of the input columns and the steps that made it.
    pub lineage: String,
}

/// What a node makes.
pub(crate) struct Made {
    pub step: &'static str,
    /// The options that decide its values, in a form that never changes.
    pub options: String,
    pub name: String,
    pub data_type: DataType,
    pub role: Role,
}

impl Column {
    /// The start of a result that takes this column's place.
    pub(super) fn remade(&self, step: &'static str, options: impl ToString, data_type: DataType, role: Role) -> Made {
        Made { step, options: options.to_string(), name: self.name.clone(), data_type, role }
    }

    pub(super) fn unsuitable(&self, at: &ConfigNode, step: &str, wanted: &str) -> Error {
        let (name, found) = (&self.name, type_name(&self.data_type));
        at.error(format!("`{step}` needs {wanted}, but column `{name}` is {found}; take it out of `columns`"))
    }
}

pub(crate) struct Builder {
    program: Program,
    columns: Vec<Column>,
}

impl Builder {
    pub fn new(schema: &Schema) -> Self {
        let input = |(slot, field): (Slot, &arrow_schema::FieldRef)| Column {
            name: field.name().clone(),
            data_type: field.data_type().clone(),
            role: Role::Unknown,
            slot,
            carried: field.data_type().clone(),
            stage: 0,
            lineage: signature(["input", field.name()]),
        };
        let columns = schema.fields().iter().enumerate().map(input).collect();
        Self { program: Program { slots: schema.fields().len(), ..Program::default() }, columns }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn finish(self) -> (Program, Vec<Column>) {
        (self.program, self.columns)
    }

    /// Puts a result in the place of the column with its name.
    pub(super) fn replace(&mut self, column: Column) {
        self.columns.iter_mut().filter(|old| old.name == column.name).for_each(|old| *old = column.clone());
    }

    /// Puts a result after the last column.
    pub(super) fn append(&mut self, column: Column, at: &ConfigNode) -> Result<()> {
        if self.columns.iter().any(|old| old.name == column.name) {
            return Err(at.error(format!("this step adds a column `{}`, but there is one already", column.name)));
        }
        self.columns.push(column);
        Ok(())
    }

    /// A node that needs nothing but its rows.
    pub(super) fn map(
        &mut self,
        inputs: &[&Column],
        made: Made,
        map: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Column {
        let stage = inputs.iter().map(|input| input.stage).max().unwrap_or(0);
        self.push(inputs, stage, made, Action::Map(Arc::new(map)))
    }

    /// A node that needs the moments of its column.
    pub(super) fn scale(
        &mut self,
        input: &Column,
        made: Made,
        apply: impl Fn(&ArrayRef, Option<&Fitted>) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Column {
        let (name, signature) = (input.name.clone(), signature([made.step, &input.lineage]));
        let statistic = self.program.statistics.len();
        self.program.statistics.push(StatisticPlan { name, step: made.step, signature });
        self.push(&[input], input.stage, made, Action::Scale { statistic, apply: Arc::new(apply) })
    }

    /// Replaces `inputs` by their ids in one vocabulary.
    pub(super) fn encode(&mut self, inputs: &[Column], plan: VocabularyPlan) -> Result<()> {
        if self.program.vocabularies.iter().any(|other| other.name == plan.name) {
            return Err(plan
                .origin
                .error(format!("`{}` is categorified twice; take it out of one of the steps", plan.name)));
        }
        let vocabulary = self.program.vocabularies.len();
        for input in inputs {
            let is_list = item_type(&input.data_type).is_some();
            let shaped = |id: DataType| if is_list { DataType::List(item_field(id)) } else { id };
            let made = input.remade("categorify", &plan.signature, shaped(plan.dtype.clone()), Role::Ids(vocabulary));
            let column = self.push(&[input], plan.stage, made, Action::Encode { vocabulary });
            self.replace(Column { carried: shaped(DataType::Int32), ..column });
        }
        self.program.vocabularies.push(plan);
        Ok(())
    }

    fn push(&mut self, inputs: &[&Column], stage: usize, made: Made, action: Action) -> Column {
        let Made { step, options, name, data_type, role } = made;
        let lineage = signature([step, &options].into_iter().chain(inputs.iter().map(|input| input.lineage.as_str())));
        let reads = inputs.iter().map(|input| self.in_own_type(input)).collect();
        let ready = stage + usize::from(!matches!(action, Action::Map(_)));
        let slot = self.add_node(stage, reads, action, format!("`{step}` of column `{name}`"));
        Column { name, carried: data_type.clone(), data_type, role, slot, stage: ready, lineage }
    }

    fn in_own_type(&mut self, column: &Column) -> Slot {
        if column.carried == column.data_type {
            return column.slot;
        }
        let data_type = column.data_type.clone();
        let cast = move |inputs: &[ArrayRef]| arrow_cast::cast(&inputs[0], &data_type).map_err(arrow_error);
        self.add_node(column.stage, vec![column.slot], Action::Map(Arc::new(cast)), format!("column `{}`", column.name))
    }

    fn add_node(&mut self, stage: usize, reads: Vec<Slot>, action: Action, label: String) -> Slot {
        let writes = self.program.slots;
        self.program.slots += 1;
        self.program.nodes.push(Node { stage, reads, writes, action, label });
        writes
    }
}
