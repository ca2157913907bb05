//! `categorify`: replaces values by ids that never move.

use arrow_schema::DataType;

use super::numbers::{INTEGER_TYPES, integer_range};
use super::program::{VocabularyPlan, signature};
use super::{Builder, Column, KeyType, Selector, Step};
use crate::model::config::{Node, Setting};
use crate::model::error::Result;
use crate::model::schema::{element_type, type_name};
use crate::model::text::{grouped, suggestion};

/// Ids fit a signed 32-bit integer, and so must the reserved ones.
const LARGEST: u64 = i32::MAX as u64 - 2;

#[derive(Debug)]
struct Categorify {
    columns: Selector,
    freq_threshold: PerVocabulary,
    max_size: PerVocabulary,
    num_buckets: PerVocabulary,
    dtype: DataType,
    name_sep: String,
}

/// One number for all, or a number for each of some names. 0 stands for the default, as it does in NVTabular.
#[derive(Debug)]
enum PerVocabulary {
    All(u64),
    Named(Vec<(Node, u64)>),
}

impl PerVocabulary {
    fn parse(setting: Option<Setting>, largest: u64) -> Result<Self> {
        match setting {
            Some(setting) if setting.is_map() => {
                let entry = |(key, entry): (&Node, Setting)| Ok((key.clone(), entry.whole(0..=largest)?));
                setting.entries()?.into_iter().map(entry).collect::<Result<_>>().map(Self::Named)
            }
            _ => Ok(Self::All(setting.map(|setting| setting.whole(0..=largest)).transpose()?.unwrap_or(0))),
        }
    }

    fn check_names(&self, names: &[String]) -> Result<()> {
        let Self::Named(entries) = self else { return Ok(()) };
        for (key, name) in entries.iter().map(|(key, _)| (key, key.text().unwrap_or_default())) {
            if !names.iter().any(|known| known == name) {
                let hint = suggestion(name, names.iter().map(String::as_str));
                return Err(key.error(format!("this step has no column or group `{name}`{hint}")));
            }
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<u64> {
        let number = match self {
            Self::All(number) => Some(*number),
            Self::Named(entries) => entries.iter().find(|(key, _)| key.text() == Some(name)).map(|(_, number)| *number),
        };
        number.filter(|&number| number > 0)
    }
}

pub(super) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    let options =
        options.table(&["columns", "freq_threshold", "max_size", "num_buckets", "dtype", "name_sep", "split_out"])?;
    Ok(Box::new(Categorify {
        columns: Selector::parse(options.require("columns")?)?,
        freq_threshold: PerVocabulary::parse(options.get("freq_threshold"), u64::MAX)?,
        max_size: PerVocabulary::parse(options.get("max_size"), LARGEST)?,
        num_buckets: PerVocabulary::parse(options.get("num_buckets"), LARGEST)?,
        dtype: options.read("dtype", |dtype| dtype.choice(&INTEGER_TYPES))?.unwrap_or(DataType::Int64),
        name_sep: options.read("name_sep", Setting::text)?.unwrap_or("_").to_owned(),
    }))
}

impl Step for Categorify {
    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let groups = self.columns.groups(builder.columns())?;
        let name_of =
            |group: &Vec<Column>| group.iter().map(|column| &*column.name).collect::<Vec<_>>().join(&self.name_sep);
        let names: Vec<String> = groups.iter().map(name_of).collect();
        for option in [&self.freq_threshold, &self.max_size, &self.num_buckets] {
            option.check_names(&names)?;
        }
        let mut seen = std::collections::BTreeSet::new();
        if let Some(column) = groups.iter().flatten().find(|column| !seen.insert(&column.name)) {
            return Err(self
                .columns
                .origin
                .error(format!("column `{}` cannot be in two vocabularies; name it once", column.name)));
        }
        groups.iter().zip(names).try_for_each(|(group, name)| builder.encode(group, self.vocabulary(group, name)?))
    }
}

impl Categorify {
    fn vocabulary(&self, group: &[Column], name: String) -> Result<VocabularyPlan> {
        let origin = &self.columns.origin;
        let freq_threshold = self.freq_threshold.get(&name).unwrap_or(1);
        let (max_size, buckets) = (self.max_size.get(&name), self.num_buckets.get(&name).unwrap_or(1));
        if let Some(max_size) = max_size.filter(|&max_size| max_size < buckets + 2) {
            return Err(origin.error(format!(
                "`max_size` of `{name}` is {max_size}, but it counts padding, null and the out-of-vocabulary buckets too; \
                 raise it to {} or more",
                buckets + 2
            )));
        }
        let options = format!("{freq_threshold} {} {buckets}", max_size.unwrap_or(0));
        let plan = VocabularyPlan {
            name,
            signature: signature(group.iter().map(|column| &column.lineage).chain([&options])),
            stage: group.iter().map(|column| column.stage).max().unwrap_or(0),
            key_type: self.key_type(group)?,
            freq_threshold,
            max_size: max_size.map(|max_size| max_size as u32),
            buckets: buckets as u32,
            dtype: self.dtype.clone(),
            origin: origin.clone(),
        };
        plan.check_dtype(0).map_err(|problem| origin.error(problem))?;
        Ok(plan)
    }

    fn key_type(&self, group: &[Column]) -> Result<KeyType> {
        let origin = &self.columns.origin;
        let typed = |column: &Column| {
            KeyType::of(element_type(&column.data_type))
                .ok_or_else(|| column.unsuitable(origin, "categorify", "single values or lists of them"))
        };
        let types = group.iter().map(typed).collect::<Result<Vec<_>>>()?;
        let mut known = group.iter().zip(&types).filter(|(_, key_type)| !key_type.data_type().is_null());
        let Some((first, key_type)) = known.next() else { return Ok(types[0].clone()) };
        match known.find(|(_, other)| *other != key_type) {
            None => Ok(key_type.clone()),
            Some((other, _)) => Err(origin.error(format!(
                "`{}` is {} and `{}` is {}, so they cannot share a vocabulary; list them apart",
                first.name,
                type_name(&first.data_type),
                other.name,
                type_name(&other.data_type)
            ))),
        }
    }
}

impl VocabularyPlan {
    /// Whether `dtype` can hold the ids of `size` values. If not, says why.
    pub(crate) fn check_dtype(&self, size: u32) -> Result<(), String> {
        let last_id = u64::from(self.first_id()) + u64::from(size) - 1;
        if integer_range(&self.dtype).is_some_and(|(_, largest)| i128::from(last_id) <= largest) {
            return Ok(());
        }
        Err(format!(
            "the ids of `{}` reach {}, which `dtype` {} cannot hold; use a wider `dtype`, or set `max_size`",
            self.name,
            grouped(last_id),
            type_name(&self.dtype)
        ))
    }
}
