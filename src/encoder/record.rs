//! Encodes one record. Its fields go through the steps as scalars where they can, and else as columns of one row.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt64Array};
use arrow_schema::{DataType, Fields};
use shardmill_base::error::{Error, Result};
use shardmill_kernels::{KeyEncoding, Keys};

use super::encoding::Encoding;
use super::from_arrow::value_at;
use super::scalars::{scalar_of, value_of};
use super::to_arrow::{column_of, whole_in};
use super::value::Value;
use crate::expr::Scalar;
use crate::model::lists::arrow_error;
use crate::steps::{Action, Node, Slot};

/// What a node has made.
enum Made<'a> {
    Nothing,
    /// Of a [plain](Scalar::is_plain) type.
    Scalar(Scalar, &'a DataType),
    Row(ArrayRef),
}

/// A record's fields, and what the nodes have made of them so far, in whichever form is asked for.
struct Slots<'a> {
    record: &'a [Value],
    fields: &'a Fields,
    made: Vec<Made<'a>>,
}

/// A category that needs no array.
enum Key<'a> {
    Null,
    Text(&'a str),
    Word([u8; 8]),
}

impl<'a> Key<'a> {
    #[inline]
    fn of(value: &'a Value, data_type: &DataType) -> Option<Self> {
        match value {
            Value::Null if !data_type.is_nested() => Some(Self::Null),
            Value::Text(text) if data_type.is_string() => Some(Self::Text(text)),
            Value::Int(_) if data_type.is_signed_integer() => {
                Some(Self::of_integer(whole_in(value, data_type)? as i64))
            }
            _ => None,
        }
    }

    fn of_integer(whole: i64) -> Self {
        Self::Word(KeyEncoding::signed_word(whole).to_be_bytes())
    }

    fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Null => None,
            Self::Text(text) => Some(text.as_bytes()),
            Self::Word(word) => Some(word),
        }
    }
}

impl Slots<'_> {
    fn scalar(&self, slot: Slot) -> Option<Scalar> {
        match &self.made[slot] {
            _ if slot < self.record.len() => scalar_of(&self.record[slot], self.fields[slot].data_type()),
            Made::Scalar(scalar, _) => Some(scalar.clone()),
            Made::Row(row) if Scalar::is_plain(row.data_type()) => Scalar::of_column(row, 0).ok(),
            _ => None,
        }
    }

    fn row(&mut self, slot: Slot) -> Result<ArrayRef> {
        let row = match &self.made[slot] {
            Made::Row(row) => return Ok(row.clone()),
            Made::Scalar(scalar, data_type) => scalar.to_column(data_type).map_err(arrow_error)?,
            Made::Nothing if slot < self.record.len() => column_of(&self.record[slot..=slot], &self.fields[slot])?,
            // The row's identity decides only its fold, and it is in none.
            Made::Nothing => Arc::new(UInt64Array::from(vec![0])),
        };
        self.made[slot] = Made::Row(row.clone());
        Ok(row)
    }

    fn value(&mut self, slot: Slot) -> Result<Value> {
        if let Made::Scalar(scalar, _) = &self.made[slot]
            && let Some(value) = value_of(scalar)
        {
            return Ok(value);
        }
        value_at(&self.row(slot)?, 0)
    }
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
        if self.has_sequence() {
            let columns = fields.iter().map(|field| field.name().as_str()).zip(record.chunks(1));
            return self.encode_sequence(&self.rows_of(columns)?);
        }
        let mut slots = Slots { record, fields, made: (0..program.slots).map(|_| Made::Nothing).collect() };
        let mut scalars = Vec::new();
        self.encode_fields(&mut slots);
        for node in self.for_records.iter().map(|&index| &program.nodes[index]) {
            if !matches!(slots.made[node.writes], Made::Nothing) {
                continue;
            }
            slots.made[node.writes] = match self.apply_to_scalars(node, &slots, &mut scalars) {
                Some((scalar, data_type)) => Made::Scalar(scalar, data_type),
                None => {
                    let rows = node.reads_to_apply().iter().map(|&slot| slots.row(slot));
                    Made::Row(self.apply(node, 1, &rows.collect::<Result<Vec<_>>>()?)?)
                }
            };
        }
        let mut row = Vec::with_capacity(self.plan.slots.len());
        for &slot in &self.plan.slots {
            match slots.made[slot] {
                Made::Scalar(Scalar::Int(whole), _) => row.push(whole.into()),
                Made::Scalar(Scalar::Float(real), _) => row.push(real.into()),
                _ => row.push(slots.value(slot)?),
            }
        }
        Ok(row)
    }

    /// What a node makes and its type, if that needs no array. `scalars` is room that the nodes share.
    fn apply_to_scalars<'a>(
        &self,
        node: &'a Node,
        slots: &Slots,
        scalars: &mut Vec<Scalar>,
    ) -> Option<(Scalar, &'a DataType)> {
        if let Action::Encode { vocabulary } = node.action {
            let id = self.plain_id(vocabulary, slots, node.reads[0])?;
            return Some((Scalar::Int(id.into()), &DataType::Int32));
        }
        if !node.takes_scalars() {
            return None;
        }
        scalars.clear();
        for &slot in &node.reads {
            scalars.push(slots.scalar(slot)?);
        }
        node.map_scalars(scalars, &self.known(1))
    }

    /// Most categories are text or integers, and making an array would cost more than finding them. Where a run is
    /// damaged, the array's way words the error.
    fn plain_id(&self, vocabulary: usize, slots: &Slots, slot: Slot) -> Option<i32> {
        let id_of = |key: Key| {
            self.id_of(vocabulary, key.bytes(), self.ids[vocabulary].look(Keys::stable_hash_of(key.bytes()))).ok()
        };
        if slot < slots.record.len() {
            return None;
        }
        match slots.scalar(slot)? {
            Scalar::Null => id_of(Key::Null),
            Scalar::Text(text) => id_of(Key::Text(&text)),
            Scalar::Int(whole) => id_of(Key::of_integer(whole)),
            _ => None,
        }
    }

    /// Does the same for the record's own fields, all together, so that they wait for memory side by side.
    fn encode_fields(&self, slots: &mut Slots) {
        let mut looks = Vec::with_capacity(self.encoded_fields.len());
        for &(vocabulary, field, writes) in &self.encoded_fields {
            if let Some(key) = Key::of(&slots.record[field], slots.fields[field].data_type()) {
                looks.push((self.ids[vocabulary].look(Keys::stable_hash_of(key.bytes())), key, vocabulary, writes));
            }
        }
        looks.iter().for_each(|(look, ..)| look.fetch());
        for (look, key, vocabulary, writes) in looks {
            if let Ok(id) = self.id_of(vocabulary, key.bytes(), look) {
                slots.made[writes] = Made::Scalar(Scalar::Int(id.into()), &DataType::Int32);
            }
        }
    }
}
