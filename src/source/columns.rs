//! The columns that a file gives the dataset: its own, under the dataset's names, then its index and its folders.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use shardmill_base::error::Result;
use unicode_normalization::UnicodeNormalization;

use super::files::hive::{self, Partition};
use super::formats::text::is_null_word;
use super::pandas::RangeIndex;
use super::{ReadOptions, Wanted};
use crate::model::conform::conform;
use crate::model::dates::DateFormat;
use crate::model::marks;
use crate::model::schema::{DEEPEST, depth_of};

#[derive(Serialize, Deserialize)]
pub(super) struct Columns {
    #[serde(with = "crate::model::schema")]
    pub schema: SchemaRef,
    /// The first of each name.
    places: HashMap<String, usize>,
    /// How many the format's reader gives.
    pub stored: usize,
    index: Option<RangeIndex>,
    /// Less the columns that the file has itself.
    partition: Partition,
    /// By the dataset's name, the file's own spelling of it.
    spellings: BTreeMap<String, String>,
    /// Those of JSON and of folders whose types the pipeline gives.
    pub declared: BTreeSet<String>,
    dates: BTreeMap<String, DateFormat>,
    /// Why some cannot be read. That stops only a pipeline that uses them.
    pub problems: BTreeMap<String, String>,
}

/// What a format's reader has found in a file.
pub(super) struct Found<'a> {
    pub schema: &'a Schema,
    pub is_text: bool,
    pub index: Option<RangeIndex>,
    pub partition: Partition,
    pub problems: BTreeMap<String, String>,
}

impl Columns {
    /// A name becomes an `expected` one from which it differs only in how Unicode composes its accents.
    pub fn new(found: Found, options: &ReadOptions, expected: &BTreeSet<String>) -> Self {
        let own: BTreeSet<&String> = found.schema.fields().iter().map(|field| field.name()).collect();
        let lacking = expected.iter().filter(|name| !name.is_ascii() && !own.contains(name));
        let lacking: BTreeMap<String, &String> = lacking.map(|name| (name.nfc().collect(), name)).collect();
        let respelled = |name: &String| {
            let known = !name.is_ascii() && !expected.contains(name);
            known
                .then(|| lacking.get(&name.nfc().collect::<String>()))
                .flatten()
                .map_or(name.clone(), |&own| own.clone())
        };
        let mut columns = Self {
            schema: Arc::new(Schema::empty()),
            places: HashMap::new(),
            stored: found.schema.fields().len(),
            index: None,
            partition: Partition::new(),
            spellings: BTreeMap::new(),
            declared: BTreeSet::new(),
            dates: BTreeMap::new(),
            problems: found.problems.into_iter().map(|(name, problem)| (respelled(&name), problem)).collect(),
        };
        let mut fields = Vec::new();
        for field in found.schema.fields() {
            let name = respelled(field.name());
            if name != *field.name() {
                columns.spellings.insert(name.clone(), field.name().clone());
            }
            columns.add(Field::clone(field).with_name(name), found.is_text.then_some(options), &mut fields);
        }
        columns.index = found.index.filter(|index| !columns.places.contains_key(&index.name));
        if let Some(name) = columns.index.as_ref().map(|index| index.name.clone()) {
            columns.add(Field::new(name, DataType::Int64, true), None, &mut fields);
        }
        for (name, value) in found.partition.into_iter().map(|(name, value)| (respelled(&name), value)) {
            if !columns.places.contains_key(&name) {
                columns.add(Field::new(&name, hive::type_of([value.as_deref()]), true), Some(options), &mut fields);
                columns.partition.push((name, value));
            }
        }
        columns.schema = Arc::new(Schema::new_with_metadata(fields, found.schema.metadata().clone()));
        columns
    }

    /// `options` are given for a column that is written as text, whose type they may state. Globs in `csv.types` are
    /// meant for the columns of CSV files, whose reader has applied them.
    fn add(&mut self, mut field: Field, options: Option<&ReadOptions>, fields: &mut Vec<FieldRef>) {
        let name = field.name().clone();
        if self.places.contains_key(&name) {
            self.problems.insert(name.clone(), format!("it has two columns named `{name}`; rename one"));
        }
        if depth_of(field.data_type()) > DEEPEST {
            let problem =
                format!("column `{name}` is nested more than {DEEPEST} levels deep, which is the limit; flatten it");
            self.problems.insert(name.clone(), problem);
        }
        if self.problems.contains_key(&name) {
            field = field.with_data_type(DataType::Null);
        } else if let Some(csv) = options.map(|options| &options.csv)
            && !field.data_type().is_nested()
        {
            self.dates.extend(csv.dates_of(&name).map(|format| (name.clone(), format.clone())));
            if let Some(data_type) = csv.dates_of(&name).map(DateFormat::data_type).or(csv.type_of(&name).cloned()) {
                field = field.with_data_type(data_type);
                self.declared.insert(name.clone());
            }
        }
        self.places.entry(name).or_insert(fields.len());
        fields.push(Arc::new(field));
    }

    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    pub fn folders(&self) -> &Partition {
        &self.partition
    }

    /// The name by which the format's reader knows a column.
    pub fn spelling<'a>(&'a self, name: &'a str) -> &'a str {
        self.spellings.get(name).map_or(name, String::as_str)
    }

    /// What to ask the format's reader for, if the column is one of its own.
    pub fn to_read(&self, wanted: &Wanted) -> Option<Wanted> {
        let name = wanted.field.name();
        if self.place_of(name)? >= self.stored {
            return None;
        }
        let mut field = Field::clone(&wanted.field).with_name(self.spelling(name));
        if self.dates.contains_key(name) {
            field = field.with_data_type(DataType::Utf8);
        }
        let as_codes = wanted.as_codes && field.data_type() == wanted.field.data_type();
        Some(Wanted { field: Arc::new(field), as_codes, ..wanted.clone() })
    }

    /// A wanted column of a batch that the reader has given. `own` is the reader's array for it, if it has one.
    pub fn finish(
        &self,
        wanted: &Wanted,
        own: Option<&ArrayRef>,
        batch: &RecordBatch,
        first_row: u64,
    ) -> Result<ArrayRef> {
        let field = &wanted.field;
        let rows = batch.num_rows();
        let format = self.dates.get(field.name());
        let dates = |format: &DateFormat, texts: &ArrayRef| {
            conform(format.parse(texts, field.name(), |text| is_null_word(text.as_bytes()))?, field)
        };
        if let Some(array) = own {
            let is_wanted_dictionary = wanted.as_dictionary
                && matches!(array.data_type(), DataType::Dictionary(key, values)
                    if **key == DataType::Int32 && super::formats::parquet::byte_array_type(field.data_type()).as_ref() == Some(values));
            return match format {
                Some(format) => dates(format, array),
                None if marks::holds_integers(field) && *field.data_type() == DataType::Utf8 => {
                    conform(array.clone(), field).map(|texts| with_plain_integers(&texts))
                }
                None if is_wanted_dictionary || wanted.is_coded_in(array) => Ok(array.clone()),
                None => conform(array.clone(), field),
            };
        }
        if let Some(index) = self.index.as_ref().filter(|index| index.name == *field.name()) {
            return conform(index.values(first_row, rows), field);
        }
        let Some((_, value)) = self.partition.iter().find(|(name, _)| name == field.name()) else {
            return Ok(new_null_array(field.data_type(), rows));
        };
        let single = match format {
            Some(format) => dates(format, &hive::column([value.as_deref()], &Field::new("", DataType::Utf8, true))?)?,
            None => hive::column([value.as_deref()], field)?,
        };
        hive::copies(&single, rows)
    }
}

/// Where integer ids have turned text, pandas's `7.0` is still the key `7`.
fn with_plain_integers(texts: &ArrayRef) -> ArrayRef {
    let is_integer = |digits: &&str| digits.parse::<i128>().is_ok_and(|whole| whole.to_string() == *digits);
    let values = texts.as_string::<i32>().iter();
    let plain = values.map(|text| text.map(|text| text.strip_suffix(".0").filter(is_integer).unwrap_or(text)));
    Arc::new(plain.collect::<StringArray>())
}
