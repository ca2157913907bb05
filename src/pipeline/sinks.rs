//! What `output` means for the columns that the steps leave.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{Field, Schema};
use shardmill_base::error::Result;
use shardmill_base::wording::quoted_list;

use super::{Output, Pipeline};
use crate::model::type_name::type_name;
use crate::sink::{Ids, OutputColumn, OutputSpec, Sinks, Tag, partition};
use crate::steps::{Column, Program, Role, Selector};

pub(super) fn sinks(pipeline: &Pipeline, program: &Program, written: &[Column]) -> Result<Sinks> {
    let output = &pipeline.output;
    let columns = describe(output, program, written)?;
    let spec = OutputSpec {
        formats: output.formats.iter().map(|format| format.name).collect(),
        name: output.name.clone(),
        schema: Arc::new(Schema::new(columns.iter().map(|column| column.field.clone()).collect::<Vec<_>>())),
        roles: in_role_order(output, written, &columns)?,
        partition_by: output.partition_by.as_ref().map_or(Ok(Vec::new()), |named| partition_columns(named, written))?,
        compression: output.compression,
        is_shuffled: pipeline.splits.iter().any(|split| output.sharding_of(&split.name).seed.is_some()),
        columns,
    };
    Sinks::new(spec, output.formats.clone()).map_err(|error| output.format_origin.locate(error))
}

fn places(selector: &Selector, written: &[Column]) -> Result<Vec<usize>> {
    let places: BTreeMap<&String, usize> = written.iter().map(|column| &column.name).zip(0..).collect();
    Ok(selector.columns(written)?.iter().filter_map(|column| places.get(&column.name).copied()).collect())
}

fn partition_columns(named: &Selector, written: &[Column]) -> Result<Vec<usize>> {
    let places = places(named, written)?;
    if let Some(column) =
        places.iter().map(|&place| &written[place]).find(|column| !partition::suits(&column.data_type))
    {
        let name = &column.name;
        let found = type_name(&column.data_type);
        return Err(named
            .origin
            .error(format!("column `{name}` is {found}, which cannot name a folder"))
            .about_type_of(name)
            .with_remedy("take it out of `partition_by`"));
    }
    if places.len() == written.len() {
        return Err(named
            .origin
            .error("`partition_by` has every column, which leaves none for the files")
            .with_remedy("take one out"));
    }
    Ok(places)
}

fn roles(output: &Output) -> [(Tag, &Option<Selector>); 3] {
    [(Tag::Label, &output.labels), (Tag::Continuous, &output.conts), (Tag::Categorical, &output.cats)]
}

/// Within a role, they are in the order of `columns`, or without that, in the order in which the role names them.
fn in_role_order(output: &Output, written: &[Column], columns: &[OutputColumn]) -> Result<Vec<(Tag, usize)>> {
    let mut fields = Vec::new();
    for (tag, selector) in roles(output) {
        let own = match selector {
            Some(selector) if output.columns.is_none() => places(selector, written)?,
            _ => (0..columns.len()).filter(|&column| columns[column].tag == Some(tag)).collect(),
        };
        fields.extend(own.into_iter().map(|column| (tag, column)));
    }
    Ok(fields)
}

/// A warning, if some format has no place for some columns.
pub(crate) fn left_out(sinks: &Sinks) -> Option<String> {
    let format = sinks.first_with(|traits| traits.holds_only_roles)?.name;
    let names: Vec<_> =
        sinks.spec.columns.iter().filter(|column| column.tag.is_none()).map(|column| column.field.name()).collect();
    (!names.is_empty()).then(|| {
        format!("`{format}` leaves out {}, which none of `labels`, `conts` and `cats` has", quoted_list(&names))
    })
}

/// Gives each written column its role: the one that the pipeline names, or else the one that its steps imply.
fn describe(output: &Output, program: &Program, written: &[Column]) -> Result<Vec<OutputColumn>> {
    let mut tags = BTreeMap::new();
    for (tag, selector) in roles(output).into_iter().filter_map(|(tag, selector)| Some((tag, selector.as_ref()?))) {
        for column in selector.columns(written)? {
            if tags.insert(column.name.clone(), tag).is_some() {
                let problem = format!("column `{}` is in more than one of `labels`, `cats` and `conts`", column.name);
                return Err(selector.origin.error(problem).with_column(&column.name).with_remedy("keep it in one"));
            }
        }
    }
    let mut more_tags = BTreeMap::<String, Vec<String>>::new();
    for (tag, selector) in &output.tags {
        for column in selector.columns(written)? {
            more_tags.entry(column.name).or_default().push(tag.clone());
        }
    }
    let describe = |column: &Column| {
        let categorical = output.cats.is_none().then_some(Tag::Categorical);
        let (implied, ids) = match column.role {
            Role::Unknown => (None, None),
            Role::Continuous => (output.conts.is_none().then_some(Tag::Continuous), None),
            Role::Ids(vocabulary) => (categorical, Some(Ids::Vocabulary(vocabulary))),
            Role::Buckets(index) => (categorical, Some(Ids::Buckets(program.buckets[index].count))),
        };
        let field =
            Arc::new(Field::new(&column.name, column.data_type.clone(), true).with_metadata(column.extension.clone()));
        let more_tags = more_tags.get(&column.name).cloned().unwrap_or_default();
        OutputColumn {
            field,
            tag: tags.get(&column.name).copied().or(implied),
            more_tags,
            ids,
            lengths: program.lengths.get(&column.lineage).copied(),
        }
    };
    Ok(written.iter().map(describe).collect())
}
