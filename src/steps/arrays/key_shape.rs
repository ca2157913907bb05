//! Keys that are made of one column or of several.

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field};
use shardmill_base::config::Node;
use shardmill_base::error::Result;
use shardmill_kernels::{KeyEncoding, Keys, tuple};

use super::keys::{KeyType, row_keys};
use crate::model::conform::conform;
use crate::model::type_name::type_name;
use crate::steps::Column;

/// The name and the type of each part.
#[derive(Clone, Debug)]
pub(crate) struct KeyShape(pub(crate) Vec<(String, KeyType)>);

impl KeyShape {
    /// For columns that hold one value a row.
    pub fn of(columns: &[Column], at: &Node, step: &str) -> Result<Self> {
        let part = |column: &Column| match KeyType::of(&column.data_type) {
            Some(key_type) => Ok((column.name.clone(), key_type)),
            None => Err(column.unsuitable(at, step, "single values as keys")),
        };
        columns.iter().map(part).collect::<Result<_>>().map(Self)
    }

    /// For stored keys whose step has gone. A part that is no 64-bit number is taken as its bytes.
    pub fn of_type_names(names: &[String]) -> Self {
        let part = |name: &String| {
            let mut numbers = [DataType::Int64, DataType::UInt64, DataType::Float64].into_iter();
            let data_type = numbers.find(|own| type_name(own) == *name).unwrap_or(DataType::Binary);
            Some((String::new(), KeyType::of(&data_type)?))
        };
        Self(names.iter().filter_map(part).collect())
    }

    pub fn encoding(&self) -> KeyEncoding {
        if let [(_, only)] = &self.0[..] { only.encoding() } else { KeyEncoding::Tuple }
    }

    pub fn fields(&self) -> Vec<Field> {
        self.0.iter().map(|(name, key_type)| Field::new(name, key_type.data_type().clone(), true)).collect()
    }

    pub fn type_names(&self) -> Vec<String> {
        self.0.iter().map(|(_, key_type)| type_name(key_type.data_type())).collect()
    }

    /// The keys of columns that have these types, or narrower ones.
    pub(crate) fn keys_of(&self, parts: &[ArrayRef]) -> Result<Keys> {
        let part =
            |(array, (_, key_type)): (&ArrayRef, &(String, KeyType))| Ok((row_keys(array)?, key_type.encoding()));
        let mut parts = parts.iter().zip(&self.0).map(part).collect::<Result<Vec<_>>>()?;
        Ok(if parts.len() == 1 { parts.remove(0).0 } else { tuple::join(&parts) })
    }

    /// The keys of another table's columns, which must convert without loss. A part with no type yet takes theirs.
    pub(crate) fn keys_of_table(&mut self, parts: &[ArrayRef]) -> Result<Keys> {
        for ((_, key_type), array) in self.0.iter_mut().zip(parts).filter(|((_, own), _)| own.data_type().is_null()) {
            *key_type = KeyType::of(array.data_type()).unwrap_or(key_type.clone());
        }
        let converted = parts.iter().zip(self.fields()).map(|(array, field)| conform(array.clone(), &field));
        self.keys_of(&converted.collect::<Result<Vec<_>>>()?)
    }

    /// The values that `keys` stand for, one array a part.
    pub fn to_arrays(&self, keys: &Keys) -> Result<Vec<ArrayRef>> {
        match &self.0[..] {
            [(_, only)] => Ok(vec![only.to_array(keys)?]),
            parts => {
                tuple::split(keys, parts.len()).iter().zip(parts).map(|(keys, part)| part.1.to_array(keys)).collect()
            }
        }
    }
}
