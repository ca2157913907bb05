//! Where a pipeline takes a column as a key. A change of the column's type must not change what comes of it there.

use arrow_schema::DataType;
use shardmill_base::config::Node;

use crate::model::schema::element_type;
use crate::model::type_name::type_name;
use crate::steps::arrays::keys::KeyType;
use crate::steps::{Column, Slot};

#[derive(Clone, Debug)]
pub(crate) struct KeyUse {
    pub step: &'static str,
    pub column: String,
    pub slot: Slot,
    pub lineage: String,
    /// The input column whose values it has.
    pub source: Option<Slot>,
    /// Where the result rests on the bytes of a value and not on the value alone, a name for their form.
    pub form: Option<String>,
    pub origin: Node,
}

/// The form of a column that has no type yet.
pub(crate) const NO_FORM: &str = "null";
pub(crate) const INTEGER_FORM: &str = "integer";

impl KeyUse {
    /// Its values are counted or looked up, which a wider type does not disturb.
    pub fn by_value(step: &'static str, column: &Column, origin: &Node) -> Self {
        let Column { name, slot, lineage, source, .. } = column.clone();
        Self { step, column: name, slot, lineage, source, form: None, origin: origin.clone() }
    }

    /// They go through [`hashes`](crate::steps::hashes), or are spelled as text. Both know the integers of a column that has widened.
    pub fn by_hash(step: &'static str, column: &Column, origin: &Node) -> Self {
        let mut own = Self::by_bytes(step, column, origin);
        if column.holds_integers || element_type(&column.data_type).is_integer() {
            own.form = Some(INTEGER_FORM.to_owned());
        }
        own
    }

    /// Their keys are hashed as they are.
    pub fn by_bytes(step: &'static str, column: &Column, origin: &Node) -> Self {
        let element = element_type(&column.data_type);
        let form = match KeyType::of(element).as_ref().map_or(element, KeyType::data_type) {
            DataType::Utf8 | DataType::Binary => "bytes".to_owned(),
            // The zone is no part of a time's count.
            DataType::Timestamp(unit, _) => type_name(&DataType::Timestamp(*unit, None)),
            other => type_name(other),
        };
        Self { form: Some(form), ..Self::by_value(step, column, origin) }
    }
}
