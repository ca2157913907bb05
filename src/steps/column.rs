//! A column, as the steps see it before any row is read.

use arrow_schema::{DataType, Field, Metadata};
use shardmill_base::config::Node;
use shardmill_base::error::Error;
use shardmill_base::signature::signature;

use crate::expr::Input;
use crate::model::marks;
use crate::model::type_name::type_name;

/// What the steps imply that a column is to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Unknown,
    Continuous,
    /// Ids of the program's vocabulary at this index.
    Ids(usize),
    /// Likewise of its buckets.
    Buckets(usize),
}

/// A column at one point of a pipeline. It has a name and a type, and no rows yet.
#[derive(Clone, Debug)]
pub struct Column {
    pub(crate) name: String,
    pub(crate) data_type: DataType,
    pub(crate) role: Role,
    pub(crate) slot: Slot,
    /// The type in its slot. Ids travel as `Int32`, and take their own type only when they are read or written.
    pub(crate) carried: DataType,
    /// The stage from which its slot is filled.
    pub(crate) stage: usize,
    /// A signature of the input columns and the steps that made it.
    pub(crate) lineage: String,
    /// The input column whose values it has, as far as they are keys.
    pub(crate) source: Option<Slot>,
    /// See [`marks::holds_integers`].
    pub(crate) holds_integers: bool,
    /// See [`marks::extension`].
    pub(crate) extension: Metadata,
    /// For ids that come straight from a vocabulary, the column of the values that they stand for.
    pub(crate) encodes: Option<Box<Column>>,
}

/// What a node makes.
pub(crate) struct Made {
    pub step: &'static str,
    /// The options that decide its values, in a form that never changes.
    pub options: String,
    pub name: String,
    pub data_type: DataType,
    pub role: Role,
    /// As for a [`Column`].
    pub source: Option<Slot>,
    pub holds_integers: bool,
}

impl Made {
    pub fn new(step: &'static str, options: impl ToString, name: &str, data_type: DataType, role: Role) -> Self {
        let options = options.to_string();
        let name = name.to_owned();
        Self { step, options, name, data_type, role, source: None, holds_integers: false }
    }

    /// For a step that passes most values of this column on as they are.
    pub fn with_values_of(self, column: &Column) -> Self {
        Self { source: column.source, holds_integers: column.holds_integers, ..self }
    }
}

pub(crate) fn input_lineage(name: &str) -> String {
    signature(["input", name])
}

impl Column {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its arrays. It is `Null` while the inputs have had no value for it, and it may widen as files arrive.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub(crate) fn input(field: &Field, slot: Slot) -> Self {
        Self {
            name: field.name().clone(),
            carried: field.data_type().clone(),
            data_type: field.data_type().clone(),
            role: Role::Unknown,
            slot,
            stage: 0,
            lineage: input_lineage(field.name()),
            source: Some(slot),
            holds_integers: marks::holds_integers(field),
            extension: marks::extension(field),
            encodes: None,
        }
    }

    pub(crate) fn as_input(&self) -> Input<'_> {
        Input { name: &self.name, data_type: &self.data_type, holds_integers: self.holds_integers }
    }

    /// The start of a result that takes this column's place.
    pub(super) fn remade(&self, step: &'static str, options: impl ToString, data_type: DataType, role: Role) -> Made {
        Made::new(step, options, &self.name, data_type, role)
    }

    pub(super) fn unsuitable(&self, at: &Node, step: &str, wanted: &str) -> Error {
        let name = &self.name;
        let found = type_name(&self.data_type);
        at.error(format!("`{step}` needs {wanted}, but column `{name}` is {found}"))
            .about_type_of(name)
            .with_step(step)
            .with_remedy("leave it out, or convert it first")
    }
}

pub(super) fn joined_names(columns: &[Column], separator: &str) -> String {
    columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(separator)
}

/// A column of a batch at one point of the pipeline. The first slots are the input columns, in the schema's order.
pub(crate) type Slot = usize;
