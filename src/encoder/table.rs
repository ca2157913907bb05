//! Encodes a batch of rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt64Array, new_null_array};
use arrow_schema::{Field, Schema};

use super::encoding::Encoding;
use super::to_arrow::column_of;
use super::value::Value;
use crate::model::conform::conform;
use crate::model::error::{Error, Result};
use crate::model::lists::arrow_error;
use crate::model::schema::{element_type, type_name};
use crate::model::text::suggestion;
use crate::sink::Tag;
use crate::steps::{Action, Slot};

impl Encoding {
    /// Raw rows as the shards would hold them, in order, less those that a step drops. A column that a step needs must be
    /// there, unless it is a label. Another that is absent is null.
    pub fn transform(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (program, mut count) = (&self.plan.program, rows.num_rows());
        let mut slots: Vec<Option<ArrayRef>> = vec![None; program.slots];
        for (slot, wanted) in self.plan.wanted(None, true) {
            slots[slot] = Some(self.input(rows, &wanted.field, wanted.required)?);
        }
        slots[program.row_identity] = Some(Arc::new(UInt64Array::from(vec![0; count])));
        let filled = |slots: &[Option<ArrayRef>], slot: Slot| {
            slots[slot].clone().ok_or_else(|| Error::internal("a column was needed after it was freed"))
        };
        for index in program.applying(&self.plan.slots, true) {
            let node = &program.nodes[index];
            let inputs = node.reads_to_apply().iter().map(|&slot| filled(&slots, slot)).collect::<Result<Vec<_>>>()?;
            node.reads
                .iter()
                .filter(|&&slot| self.plan.last_reader[slot] == Some(index))
                .for_each(|&slot| slots[slot] = None);
            if !matches!(node.action, Action::Filter) {
                slots[node.writes] = Some(self.apply(node, &inputs)?);
                continue;
            }
            let keep: &BooleanArray = inputs[0].as_boolean();
            count = keep.true_count();
            for column in slots.iter_mut().flatten() {
                *column = arrow_select::filter::filter(column, keep).map_err(arrow_error)?;
            }
        }
        let output = |(&slot, field): (&Slot, &Arc<Field>)| {
            arrow_cast::cast(&filled(&slots, slot)?, field.data_type()).map_err(arrow_error)
        };
        let columns = self.plan.slots.iter().zip(self.outputs().fields()).map(output).collect::<Result<_>>()?;
        RecordBatch::try_new_with_options(
            self.outputs().clone(),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(count)),
        )
        .map_err(Error::internal)
    }

    /// Raw rows for [`transform`](Self::transform), from columns of one length. Those that the dataset lacks are left out.
    pub fn rows_of<'a>(&self, columns: impl IntoIterator<Item = (&'a str, &'a [Value])>) -> Result<RecordBatch> {
        let known =
            columns.into_iter().filter_map(|(name, values)| Some((self.inputs().fields().find(name)?.1, values)));
        let (fields, arrays): (Vec<_>, Vec<_>) =
            known.map(|(field, values)| (field.clone(), column_of(values, field))).unzip();
        let arrays = arrays.into_iter().collect::<Result<Vec<_>>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(arrays.first().map_or(0, |first| first.len())));
        RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
            .map_err(|_| Error::input("the table's columns differ in length; give each one value for each row"))
    }

    fn input(&self, rows: &RecordBatch, field: &Field, is_needed: bool) -> Result<ArrayRef> {
        let (name, wanted, given) = (field.name(), field.data_type(), rows.schema_ref().fields());
        let is_label = || {
            self.plan.sinks.columns.iter().any(|column| column.tag == Some(Tag::Label) && column.field.name() == name)
        };
        let mut found = given.iter().zip(rows.columns()).filter(|(own, _)| own.name() == name);
        let column = match (found.next(), found.next()) {
            (Some((_, column)), None) => column,
            (Some(_), Some(_)) => {
                return Err(Error::input(format!("the table has two columns named `{name}`; drop one")));
            }
            _ if !is_needed || is_label() => return Ok(new_null_array(wanted, rows.num_rows())),
            _ => {
                let unknown =
                    given.iter().map(|own| own.name().as_str()).filter(|own| self.inputs().index_of(own).is_err());
                return Err(Error::input(format!(
                    "the table has no column `{name}`, which a step needs{}",
                    suggestion(name, unknown)
                )));
            }
        };
        // Floats widen on their way through Python, and the dataset held them rounded.
        let is_rounded = element_type(column.data_type()).is_floating()
            && element_type(wanted).is_floating()
            && column.data_type().is_nested() == wanted.is_nested();
        let rounded = is_rounded.then(|| arrow_cast::cast(column, wanted).ok()).flatten();
        conform(rounded.unwrap_or_else(|| column.clone()), field).map_err(|_| {
            let (found, wanted) = (type_name(column.data_type()), type_name(wanted));
            Error::input(format!("column `{name}` is {found} here, but {wanted} in the dataset, and cannot be converted without loss; give it that type"))
        })
    }
}
