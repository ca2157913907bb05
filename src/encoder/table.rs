//! Encodes a batch of rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt64Array, new_null_array};
use arrow_schema::{Field, Schema};
use shardmill_base::error::{Error, Result};

use super::encoding::Encoding;
use super::to_arrow::column_of;
use super::value::Value;
use crate::model::conform::conform;
use crate::model::lists::arrow_error;
use crate::model::schema::plain_field;
use crate::sink::Tag;
use crate::steps::builtin::sample;
use crate::steps::{Action, Node, Program, Slot};

impl Encoding {
    /// Raw rows as the shards would hold them, in order, less those that a step drops. A column that a step needs must be
    /// there, unless only a label is made of it. Another that is absent is null, and drops no row.
    ///
    /// With a `sequence` step they are all events of some keys. The result has each key's or session's whole row, as the
    /// last split of `leave_last` has it, in the order of the keys' first events.
    pub fn transform(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let program = &self.plan.program;
        let mut own = self.take_inputs(rows)?;
        for index in program.applying(&self.plan.slots, true) {
            let node = &program.nodes[index];
            let freed = node.reads.iter().copied().filter(|&slot| self.plan.last_reader[slot] == Some(index));
            own.apply(self, node, &freed.collect::<Vec<_>>())?;
        }
        self.outputs_of(&own)
    }

    pub(super) fn take_inputs(&self, rows: &RecordBatch) -> Result<Rows> {
        let mut own = Rows::new(&self.plan.program, rows.num_rows());
        for (slot, wanted) in self.plan.wanted(None, true) {
            if !own.take_column(slot, rows, &wanted.field)? && wanted.required && !self.makes_only_labels(slot) {
                let name = wanted.field.name();
                let unknown = rows
                    .schema_ref()
                    .fields()
                    .iter()
                    .map(|own| own.name().as_str())
                    .filter(|own| self.inputs().index_of(own).is_err());
                let lacks = if self.has_sequence() { "the events have" } else { "the table has" };
                return Err(Error::input(format!("{lacks} no column `{name}`, which a step needs"))
                    .suggesting(name, unknown)
                    .with_column(name));
            }
        }
        Ok(own)
    }

    pub(super) fn outputs_of(&self, own: &Rows) -> Result<RecordBatch> {
        let output = |(&slot, field): (&Slot, &Arc<Field>)| {
            arrow_cast::cast(&own.column(slot)?, field.data_type()).map_err(arrow_error)
        };
        let columns = self.plan.slots.iter().zip(self.outputs().fields()).map(output).collect::<Result<_>>()?;
        RecordBatch::try_new_with_options(
            self.outputs().clone(),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(own.count)),
        )
        .map_err(Error::internal)
    }

    /// Raw rows for [`transform`](Self::transform), from columns of one length. Those that the dataset lacks are left out.
    pub fn rows_of<'a>(&self, columns: impl IntoIterator<Item = (&'a str, &'a [Value])>) -> Result<RecordBatch> {
        table_of(self.inputs(), columns)
    }

    fn makes_only_labels(&self, input: Slot) -> bool {
        let program = &self.plan.program;
        let mut is_made = vec![false; self.plan.program.slots];
        is_made[input] = true;
        let lists = program.sequence_lists();
        for node in &program.nodes {
            let mut reads = match (&node.action, &program.sequence) {
                (Action::Sequence, Some(sequence)) => sequence.deciding_among(&node.reads),
                _ => node.reads_to_apply().to_vec(),
            };
            reads.extend(lists.iter().filter(|(list, _)| *list == node.writes).map(|(_, events)| events));
            is_made[node.writes] = reads.iter().any(|&slot| is_made[slot]);
        }
        let mut made =
            self.plan.slots.iter().zip(&self.plan.sinks.spec.columns).filter(|(slot, _)| is_made[**slot]).peekable();
        // The weights of a sample serve only in training, as labels do.
        let is_weight = |slot: Slot| program.nodes.iter().any(|node| node.writes == slot && node.step == sample::STEP);
        made.peek().is_some() && made.all(|(&slot, column)| column.tag == Some(Tag::Label) || is_weight(slot))
    }
}

/// Those of the columns that the schema has, in its types.
pub(super) fn table_of<'a>(
    schema: &Schema,
    columns: impl IntoIterator<Item = (&'a str, &'a [Value])>,
) -> Result<RecordBatch> {
    let known = columns.into_iter().filter_map(|(name, values)| Some((schema.fields().find(name)?.1, values)));
    let (fields, arrays): (Vec<_>, Vec<_>) =
        known.map(|(field, values)| (field.clone(), column_of(values, field))).unzip();
    let arrays = arrays.into_iter().collect::<Result<Vec<_>>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(arrays.first().map_or(0, |first| first.len())));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options).map_err(|_| {
        Error::input("the table's columns differ in length").with_remedy("give each one value for each row")
    })
}

/// A table on its way through a program's nodes.
pub(super) struct Rows {
    count: usize,
    pub slots: Vec<Option<ArrayRef>>,
    /// By slot, whether it is made of a column that the table does not have.
    is_absent: Vec<bool>,
}

impl Rows {
    pub fn new(program: &Program, count: usize) -> Self {
        let mut rows = Self { count, slots: vec![None; program.slots], is_absent: vec![false; program.slots] };
        rows.slots[program.row_identity] = Some(Arc::new(UInt64Array::from(vec![0; count])));
        // These rows are in no file, so a `sample` without a key has nothing to choose by.
        rows.slots[program.row_hash] = rows.slots[program.row_identity].clone();
        rows.is_absent[program.row_hash] = true;
        rows
    }

    /// The rows that a sequence's node has `made`.
    pub fn of_sequences(program: &Program, node: &Node, made: ArrayRef) -> Self {
        let mut rows = Self::new(program, made.len());
        rows.slots[node.writes] = Some(made);
        rows
    }

    /// Fills a slot with the table's column, or with nulls. Returns whether the table has it.
    pub fn take_column(&mut self, slot: Slot, table: &RecordBatch, field: &Field) -> Result<bool> {
        let column = input(table, field)?;
        self.is_absent[slot] = column.is_none();
        self.slots[slot] = Some(column.unwrap_or_else(|| new_null_array(field.data_type(), self.count)));
        Ok(!self.is_absent[slot])
    }

    pub fn column(&self, slot: Slot) -> Result<ArrayRef> {
        self.slots[slot].clone().ok_or_else(|| Error::internal("a column was needed after it was freed"))
    }

    /// `freed` are the slots that no later node needs.
    pub fn apply(&mut self, encoding: &Encoding, node: &Node, freed: &[Slot]) -> Result<()> {
        let inputs = node.reads_to_apply().iter().map(|&slot| self.column(slot)).collect::<Result<Vec<_>>>()?;
        freed.iter().for_each(|&slot| self.slots[slot] = None);
        self.is_absent[node.writes] |= node.reads_to_apply().iter().any(|&slot| self.is_absent[slot]);
        if matches!(node.action, Action::Sequence) {
            let program = &encoding.plan.program;
            let mut rows = Self::of_sequences(program, node, encoding.apply(node, self.count, &inputs)?);
            program
                .sequence_lists()
                .into_iter()
                .for_each(|(list, events)| rows.is_absent[list] = self.is_absent[events]);
            *self = rows;
        } else if !matches!(node.action, Action::Filter) {
            self.slots[node.writes] = Some(encoding.apply(node, self.count, &inputs)?);
        } else if !self.is_absent[node.writes] {
            let keep: &BooleanArray = inputs[0].as_boolean();
            self.count = keep.true_count();
            for column in self.slots.iter_mut().flatten() {
                *column = arrow_select::filter::filter(column, keep).map_err(arrow_error)?;
            }
        }
        Ok(())
    }
}

/// The table's column in the dataset's type, if it has one of that name.
fn input(rows: &RecordBatch, field: &Field) -> Result<Option<ArrayRef>> {
    let name = field.name();
    let wanted = field.data_type();
    let mut found = rows.schema_ref().fields().iter().zip(rows.columns()).filter(|(own, _)| own.name() == name);
    let Some((own, column)) = found.next() else { return Ok(None) };
    if found.next().is_some() {
        return Err(Error::input(format!("the table has two columns named `{name}`")).with_remedy("drop one"));
    }
    // Floats widen on their way through Python, and the dataset held them rounded.
    let rounded = (own.data_type().is_floating() && wanted.is_floating())
        .then(|| arrow_cast::cast(column, wanted).ok())
        .flatten();
    let as_records = |_| {
        let plain = arrow_cast::cast(column, plain_field(own).data_type()).map_err(arrow_error)?;
        column_of(&Value::all_in(&plain)?, field)
    };
    conform(rounded.unwrap_or_else(|| column.clone()), field).or_else(as_records).map(Some)
}
