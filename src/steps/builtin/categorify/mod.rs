//! `categorify`: replaces values by ids that never move.

mod given;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::DataType;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape, names};
use shardmill_base::signature::signature;

use self::given::Given;
use crate::model::schema::{INTEGER_TYPES, element_type};
use crate::model::type_name::type_name;
use crate::steps::arrays::keys::KeyType;
use crate::steps::column::joined_names;
use crate::steps::needs::TableUse;
use crate::steps::settings::per_name::PerName;
use crate::steps::{Builder, Column, KeyShape, KeyUse, Needs, Selector, SignedLimits, Step, VocabularyPlan};

/// Ids fit a signed 32-bit integer, and so must the reserved ones.
const LARGEST: u64 = i32::MAX as u64 - 2;

const ENCODE_TYPES: [(&str, bool); 2] = [("joint", false), ("combo", true)];

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::optional(
        "freq_threshold",
        Shape::PerColumn(&Shape::Count),
        "A value gets an id once it has been counted this often.",
    ),
    Key::optional("max_size", Shape::PerColumn(&Shape::Count), "The most ids, the reserved ones included."),
    Key::optional(
        "num_buckets",
        Shape::PerColumn(&Shape::Count),
        "How many ids the values without one of their own share. Default: 1.",
    ),
    Key::optional(
        "encode_type",
        Shape::Choice(|| names(&ENCODE_TYPES)),
        "Whether a group of columns shares a vocabulary, or becomes one column.",
    ),
    Key::optional("name_sep", Shape::Text, "Joins the names of a group. Default: `_`."),
    Key::optional("dtype", Shape::Choice(|| names(INTEGER_TYPES)), "The type of the ids. Default: `int64`."),
    Key::optional("single_table", Shape::Flag, "Lets the columns' ranges of ids follow one another."),
    Key::optional(
        "vocabs",
        Shape::Map(&Shape::Any),
        "For each column, the values that take the first ids, or their file.",
    ),
    Key::optional("extend", Shape::PerColumn(&Shape::Flag), "Lets other values be appended to a given vocabulary."),
    Key::optional("split_out", Shape::Any, "An option of NVTabular that is accepted, and not needed."),
    Key::optional(
        "recycle_after",
        Shape::PerColumn(&Shape::Count),
        "Frees an id that no shard has held for so many commits.",
    ),
];

pub(crate) const KEY: Key =
    Key::required("categorify", Shape::Table(OPTIONS), "Replaces values by ids that never move.");

#[derive(Debug)]
struct Categorify {
    columns: Selector,
    /// In these three, 0 stands for the default, as it does in NVTabular.
    freq_threshold: PerName<u64>,
    max_size: PerName<u64>,
    num_buckets: PerName<u64>,
    recycle_after: PerName<u64>,
    is_combo: bool,
    dtype: DataType,
    name_sep: String,
    single_table: bool,
    vocabs: PerName<Given>,
    extend: PerName<bool>,
}

pub(crate) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    let options = options.table_of(OPTIONS)?;
    let number = |key: &str, largest: u64| PerName::parse(options.get(key), |number| number.whole(0..=largest));
    if let Some(vocabs) = options.get("vocabs").filter(|vocabs| !vocabs.is_map()) {
        return Err(vocabs.must_be("a mapping from each column to its values or their file"));
    }
    Ok(Box::new(Categorify {
        columns: Selector::parse(options.require("columns")?)?,
        freq_threshold: number("freq_threshold", u64::MAX)?,
        max_size: number("max_size", LARGEST)?,
        num_buckets: number("num_buckets", LARGEST)?,
        recycle_after: PerName::parse(options.get("recycle_after"), |commits| commits.whole(1..=u64::from(u32::MAX)))?,
        is_combo: options.read("encode_type", |kind| kind.choice(&ENCODE_TYPES))?.unwrap_or(false),
        dtype: options.read("dtype", |dtype| dtype.choice(INTEGER_TYPES))?.unwrap_or(DataType::Int64),
        name_sep: options.read("name_sep", Setting::text)?.unwrap_or("_").to_owned(),
        single_table: options.read("single_table", Setting::flag)?.unwrap_or(false),
        vocabs: PerName::parse(options.get("vocabs"), Given::parse)?,
        extend: PerName::parse(options.get("extend"), |extend| extend.flag())?,
    }))
}

impl Step for Categorify {
    fn needs(&self) -> Needs {
        let mut needs = Needs::default().columns(&self.columns);
        for path in self.vocabs.values().into_iter().filter_map(Given::file) {
            needs = needs.part_of_table(path, TableUse::Vocabulary(path.key.clone()));
        }
        needs
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let groups = self.columns.groups(builder.columns())?;
        let names: Vec<String> = groups.iter().map(|group| joined_names(group, &self.name_sep)).collect();
        [&self.freq_threshold, &self.max_size, &self.num_buckets, &self.recycle_after]
            .iter()
            .try_for_each(|option| option.check_names(names.iter()))?;
        self.vocabs.check_names(names.iter()).and(self.extend.check_names(names.iter()))?;
        let is_combo = |group: &[Column]| self.is_combo && group.len() > 1;
        let mut in_place = BTreeSet::new();
        if let Some(column) =
            groups.iter().filter(|group| !is_combo(group)).flatten().find(|column| !in_place.insert(&column.name))
        {
            let problem = format!("column `{}` cannot be in two vocabularies", column.name);
            return Err(self
                .columns
                .origin
                .error(problem)
                .with_column(&column.name)
                .with_remedy("name it once, or `copy` it first"));
        }

        let first = builder.program().vocabularies.len();
        let stage = |group: &[Column]| group.iter().map(|column| column.stage).max().unwrap_or(0);
        let last_stage = stage(&groups.concat());
        let mut earlier = String::new();
        for (group, name) in groups.iter().zip(names) {
            let (key, inputs) = if is_combo(group) {
                self.combo(builder, group)?
            } else {
                (KeyShape(vec![(name.clone(), self.joint_type(group)?)]), group.clone())
            };
            let mut plan = self.vocabulary(builder, name, key, &inputs)?;
            plan.sources = group.iter().map(|column| column.source).collect();
            // A value without an id of its own goes to a bucket by its hash.
            let key_use = if plan.buckets > 1 { KeyUse::by_bytes } else { KeyUse::by_value };
            group.iter().for_each(|column| builder.note_key(key_use("categorify", column, &self.columns.origin)));
            plan.stage = if self.single_table { last_stage } else { stage(group) };
            if self.single_table {
                // A range starts where those before it end.
                earlier = signature([&earlier, &plan.signature]);
                plan.signature = earlier.clone();
                plan.shared_table = Some(first..first + groups.len());
            }
            for ids in builder.add_vocabulary(&inputs, plan)? {
                if is_combo(group) { self.insert_after(builder, &group[0], ids)? } else { builder.replace(ids)? }
            }
        }
        let is_used_up =
            |name: &String| !in_place.contains(name) && groups.iter().flatten().any(|part| part.name == *name);
        builder.columns_mut().retain(|column| !is_used_up(&column.name));
        Ok(())
    }
}

impl Categorify {
    fn combo(&self, builder: &mut Builder, group: &[Column]) -> Result<(KeyShape, Vec<Column>)> {
        let key = KeyShape::of(group, &self.columns.origin, "categorify")?;
        let tuples = builder.key_column(&key, group, "categorify", &self.name_sep, &self.columns.origin);
        Ok((key, vec![tuples]))
    }

    fn insert_after(&self, builder: &mut Builder, neighbour: &Column, column: Column) -> Result<()> {
        builder.append_at(column, &self.columns.origin)?;
        let columns = builder.columns_mut();
        let place = columns.iter().position(|column| column.name == neighbour.name).unwrap_or(0);
        columns[place + 1..].rotate_right(1);
        Ok(())
    }

    fn vocabulary(
        &self,
        builder: &mut Builder,
        name: String,
        mut key: KeyShape,
        inputs: &[Column],
    ) -> Result<VocabularyPlan> {
        let origin = &self.columns.origin;
        let [freq_threshold, max_size, buckets] = [&self.freq_threshold, &self.max_size, &self.num_buckets]
            .map(|option| option.get(&name).copied().filter(|&number| number > 0));
        let freq_threshold = freq_threshold.unwrap_or(1);
        let buckets = buckets.unwrap_or(1);
        if let Some(max_size) = max_size.filter(|&max_size| max_size < buckets + 2) {
            return Err(origin
                .error(format!(
                    "`max_size` of `{name}` is {max_size}, but it counts padding, null and the out-of-vocabulary \
                     buckets too"
                ))
                .with_remedy(format!("raise it to {} or more", buckets + 2)));
        }
        let given = self
            .vocabs
            .get(&name)
            .map(|given| given.keys(builder, &name, inputs, &mut key, buckets + 2))
            .transpose()?;
        let mut signed = SignedLimits { freq_threshold, max_size: max_size.unwrap_or(0) };
        if let Some(first) = builder.signed_limits(&name) {
            // Another `max_size` would move the later ranges of a shared table.
            signed =
                SignedLimits { max_size: if self.single_table { signed.max_size } else { first.max_size }, ..first };
        }
        let mut options = vec![format!("{signed} {buckets}")];
        options.extend(given.iter().map(|keys| signature(keys.iter().flatten())));
        let plan = VocabularyPlan {
            signature: signature(inputs.iter().map(|column| &column.lineage).chain(&options)),
            stage: 0,
            key,
            signed,
            freq_threshold,
            recycle_after: self.recycle_after.get(&name).copied(),
            max_size: max_size.map(|max_size| max_size as u32),
            buckets: buckets as u32,
            dtype: self.dtype.clone(),
            extend: given.is_none() || self.extend.get(&name) == Some(&true),
            given: Arc::new(given.unwrap_or_default()),
            shared_table: None,
            sources: Vec::new(),
            origin: origin.clone(),
            name,
        };
        plan.check_dtype(buckets + 2 + plan.given.len() as u64)?;
        Ok(plan)
    }

    fn joint_type(&self, group: &[Column]) -> Result<KeyType> {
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
            Some((other, _)) => Err(origin
                .error(format!(
                    "`{}` is {} and `{}` is {}, so they cannot share a vocabulary in `categorify`",
                    first.name,
                    type_name(&first.data_type),
                    other.name,
                    type_name(&other.data_type)
                ))
                .with_step("categorify")
                .about_type_of(if first.data_type.is_string() { &first.name } else { &other.name })
                .with_remedy("list them apart, or `cast` one")),
        }
    }
}
