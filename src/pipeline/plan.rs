//! A pipeline compiled against the input's columns.

use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};

use super::Pipeline;
use crate::model::error::Result;
use crate::model::schema::type_name;
use crate::sink::parquet::Format;
use crate::sink::{Compression, OutputColumn, Tag};
use crate::source::Wanted;
use crate::steps::{Action, Builder, Column, Program, Role, Selector, Slot, signature};

pub(crate) struct Plan {
    pub input: SchemaRef,
    pub program: Program,
    /// The slot of each output column.
    pub slots: Vec<Slot>,
    pub columns: Vec<OutputColumn>,
    pub output: SchemaRef,
    compression: Compression,
    wanted: Vec<(Slot, Wanted)>,
    /// For each slot that is not written, the last node to read it.
    pub last_reader: Vec<Option<usize>>,
    /// Signatures of what is counted, and of how shards are written.
    pub counted_as: String,
    pub written_as: String,
}

impl Plan {
    pub fn new(pipeline: &Pipeline, input: SchemaRef) -> Result<Self> {
        let mut builder = Builder::new(&input);
        pipeline.steps.iter().try_for_each(|step| step.compile(&mut builder))?;
        let (program, all) = builder.finish();
        let written = match &pipeline.output.columns {
            Some(selector) => match selector.columns(&all)? {
                none if none.is_empty() => {
                    return Err(selector.origin.error("`columns` is empty; name some, or leave it out"));
                }
                some => some,
            },
            None => all,
        };
        let columns = describe(pipeline, &written)?;

        let fitted_splits = pipeline.inputs.iter().filter(|input| input.fit).map(|input| input.split.clone());
        let mut counted: Vec<String> = fitted_splits.collect();
        counted.sort();
        counted.extend(program.statistics.iter().map(|statistic| statistic.signature.clone()));
        counted.extend(
            program.vocabularies.iter().map(|vocabulary| format!("{} {}", vocabulary.name, vocabulary.signature)),
        );

        let output = &pipeline.output;
        let counted_as = signature(counted);
        let mut form = vec![counted_as.clone(), output.compression.name().to_owned(), output.sharding.to_string()];
        form.extend(output.split_sharding.iter().map(|(split, sharding)| format!("{split} {sharding}")));
        for (column, described) in written.iter().zip(&columns) {
            let tag = described.tag.map_or("", Tag::name);
            form.push(format!("{} {} {tag} {}", column.lineage, type_name(&column.data_type), column.name));
        }
        let slots: Vec<Slot> = written.iter().map(|column| column.slot).collect();
        Ok(Self {
            wanted: wanted(&input, &program, &slots),
            last_reader: program.last_readers(&slots),
            input,
            program,
            slots,
            output: Arc::new(Schema::new(columns.iter().map(|column| column.field.clone()).collect::<Vec<_>>())),
            columns,
            compression: output.compression,
            counted_as,
            written_as: signature(form),
        })
    }

    /// The input columns to read, with their slots. Rows that are only counted need no column that passes through.
    pub fn wanted(&self, for_writing: bool) -> Vec<(Slot, Wanted)> {
        self.wanted.iter().filter(|(_, wanted)| for_writing || wanted.required).cloned().collect()
    }

    /// The form of a shard.
    pub fn format(&self) -> Format {
        Format { schema: self.output.clone(), compression: self.compression, repeats: true }
    }
}

fn wanted(input: &Schema, program: &Program, written: &[Slot]) -> Vec<(Slot, Wanted)> {
    let wanted = |(slot, field): (Slot, &arrow_schema::FieldRef)| {
        let (required, written) = (program.readers(slot).next().is_some(), written.contains(&slot));
        let as_dictionary = !written && program.readers(slot).all(|node| matches!(node.action, Action::Encode { .. }));
        (required || written).then(|| (slot, Wanted { field: field.clone(), required, as_dictionary }))
    };
    input.fields().iter().enumerate().filter_map(wanted).collect()
}

/// Gives each written column its role: the one that the pipeline names, or else the one that its steps imply.
fn describe(pipeline: &Pipeline, written: &[Column]) -> Result<Vec<OutputColumn>> {
    let output = &pipeline.output;
    let named: [(Tag, &Option<Selector>); 3] =
        [(Tag::Label, &output.labels), (Tag::Categorical, &output.cats), (Tag::Continuous, &output.conts)];
    let mut tags = std::collections::BTreeMap::new();
    for (tag, selector) in named.into_iter().filter_map(|(tag, selector)| Some((tag, selector.as_ref()?))) {
        for column in selector.columns(written)? {
            if tags.insert(column.name.clone(), tag).is_some() {
                let problem = format!(
                    "column `{}` is in more than one of `labels`, `cats` and `conts`; keep it in one",
                    column.name
                );
                return Err(selector.origin.error(problem));
            }
        }
    }
    let describe = |column: &Column| {
        let (implied, vocabulary) = match column.role {
            Role::Unknown => (None, None),
            Role::Continuous => (output.conts.is_none().then_some(Tag::Continuous), None),
            Role::Ids(vocabulary) => (output.cats.is_none().then_some(Tag::Categorical), Some(vocabulary)),
        };
        let field = Arc::new(Field::new(&column.name, column.data_type.clone(), true));
        OutputColumn { field, tag: tags.get(&column.name).copied().or(implied), vocabulary }
    };
    Ok(written.iter().map(describe).collect())
}
