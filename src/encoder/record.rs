//! Encodes one record. Its fields go through the steps as columns of one row.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int32Array, UInt64Array};
use arrow_schema::DataType;
use shardmill_base::error::{Error, Result};
use shardmill_kernels::KeyEncoding;

use super::encoding::Encoding;
use super::from_arrow::value_at;
use super::to_arrow::{column_of, whole_in};
use super::value::Value;
use crate::steps::{Action, Slot};

/// What a node has made.
#[derive(Clone)]
enum Made {
    Nothing,
    Id(i32),
    Row(ArrayRef),
}

impl Encoding {
    /// A raw record's row, in the order of [`outputs`](Self::outputs). A field that is absent is null, one that the
    /// dataset does not have is passed over, and steps that drop rows are skipped.
    pub fn encode<'a>(&self, record: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Vec<Value>> {
        let mut record: HashMap<&str, Value> = record.into_iter().collect();
        let field = |name: &str| record.remove(name).unwrap_or_default();
        self.encode_in_order(
            &self.inputs().fields().iter().map(|field| field.name().as_str()).map(field).collect::<Vec<_>>(),
        )
    }

    /// The same, from one value for each of [`inputs`](Self::inputs).
    pub fn encode_in_order(&self, record: &[Value]) -> Result<Vec<Value>> {
        let program = &self.plan.program;
        let fields = self.inputs().fields();
        if record.len() != fields.len() {
            return Err(Error::usage(format!(
                "the record has {} values, and the dataset has {} columns",
                record.len(),
                fields.len()
            )));
        }
        let row = |made: &mut [Made], slot: Slot| match &made[slot] {
            Made::Row(row) => Ok(row.clone()),
            &Made::Id(id) => Ok(Arc::new(Int32Array::from(vec![id])) as ArrayRef),
            Made::Nothing if slot < record.len() => {
                column_of(&record[slot..=slot], &fields[slot]).inspect(|row| made[slot] = Made::Row(row.clone()))
            }
            // The row's identity decides only its fold, and it is in none.
            Made::Nothing => Ok(Arc::new(UInt64Array::from(vec![0])) as ArrayRef),
        };
        let mut made = vec![Made::Nothing; program.slots];
        let mut inputs = Vec::new();
        for node in self.for_records.iter().map(|&index| &program.nodes[index]) {
            if let Action::Encode { vocabulary } = node.action
                && let Some(id) = self
                    .plain_id(vocabulary, record, node.reads[0])
                    .or_else(|| self.id_of_made(vocabulary, &made[node.reads[0]]))
            {
                made[node.writes] = Made::Id(id);
                continue;
            }
            inputs.clear();
            node.reads_to_apply().iter().try_for_each(|&slot| row(&mut made, slot).map(|row| inputs.push(row)))?;
            made[node.writes] = Made::Row(self.apply(node, 1, &inputs)?);
        }
        let output = |&slot: &Slot| match made[slot] {
            Made::Id(id) => Ok(Value::Int(id.into())),
            _ => value_at(&row(&mut made, slot)?, 0),
        };
        self.plan.slots.iter().map(output).collect()
    }

    /// Most fields are text or integers that go straight to a vocabulary, and making an array would cost more than
    /// finding them.
    fn plain_id(&self, vocabulary: usize, record: &[Value], slot: Slot) -> Option<i32> {
        let value = record.get(slot)?;
        let data_type = self.inputs().field(slot).data_type();
        match value {
            Value::Null if !data_type.is_nested() => Some(self.id_of(vocabulary, None)),
            Value::Text(text) if data_type.is_string() => Some(self.id_of(vocabulary, Some(text.as_bytes()))),
            Value::Int(_) if data_type.is_signed_integer() => {
                let word = KeyEncoding::signed_word(whole_in(value, data_type)? as i64);
                Some(self.id_of(vocabulary, Some(&word.to_be_bytes())))
            }
            _ => None,
        }
    }

    /// The same for the text and the integers that steps make.
    fn id_of_made(&self, vocabulary: usize, made: &Made) -> Option<i32> {
        let Made::Row(row) = made else { return None };
        match row.data_type() {
            DataType::Utf8 | DataType::Int64 if row.is_null(0) => Some(self.id_of(vocabulary, None)),
            DataType::Utf8 => Some(self.id_of(vocabulary, Some(row.as_string::<i32>().value(0).as_bytes()))),
            DataType::Int64 => {
                let word = KeyEncoding::signed_word(row.as_primitive::<Int64Type>().value(0));
                Some(self.id_of(vocabulary, Some(&word.to_be_bytes())))
            }
            _ => None,
        }
    }
}
