//! The part of a pipeline, and of the tables that it names, that serving needs.
//!
//! An export goes to machines that may not be trusted with the rest: where the inputs are, whom their filters leave
//! out, what the comments say, and what else a joined table knows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::{RecordBatch, new_null_array};
use arrow_schema::Schema;
use shardmill_base::config::{Node, Setting, Value};
use shardmill_base::error::{Error, Result};
use shardmill_base::secrets::bare_url;
use shardmill_base::yaml::{self, to_text};

use crate::pipeline::{Pipeline, Plan};
use crate::steps::{Builder, NamedTable, TablePath, TableUse, Tables};

/// The keys of `output` that decide which columns there are, and which of them a table to encode may lack.
const OUTPUT_KEYS: [&str; 4] = ["columns", "labels", "cats", "conts"];

pub(super) type Reduce = Box<dyn Fn(&RecordBatch) -> Result<RecordBatch>>;

pub(super) struct Excerpt {
    /// A whole pipeline file, whose paths stand for nothing.
    pub pipeline: String,
    pub tables: Tables,
    /// For each large table, what makes the needed part of some of its rows.
    pub needed: BTreeMap<String, Reduce>,
}

/// `plan` is what `pipeline` compiles to.
pub(super) fn excerpt(pipeline: &Pipeline, plan: &Plan) -> Result<Excerpt> {
    let document = yaml::parse(&pipeline.text, "the stored pipeline")?;
    let mut tables = Tables::new();
    let mut needed = BTreeMap::<String, Reduce>::new();
    let mut steps = Vec::new();
    let written = entry(&document, "steps").map(|node| Setting { key: "steps", node }.items()).unwrap_or_default();
    for ((step, written), used) in pipeline.steps.iter().zip(written).zip(used_columns(pipeline, plan)?) {
        let mut written = written.node.clone();
        for (path, table_use) in step.needs.tables.clone() {
            let name = format!("table-{}.parquet", tables.len());
            // A step may ask twice for the table of one option.
            if rename_path(&mut written, "", &path, &name) {
                let table = plan
                    .tables
                    .get(&bare_url(path.written()))
                    .ok_or_else(|| Error::internal("a step's table is not stored"))?;
                let rows = needed_part(plan, &table.rows, &table_use, &used)?;
                tables.insert(name.clone(), NamedTable::new(rows, table.is_large));
                if let TableUse::Join { keys, added } = table_use
                    && table.is_large
                {
                    let used = used.clone();
                    needed.insert(name, Box::new(move |rows| joined(rows, &keys, added.as_deref(), &used)));
                }
            }
        }
        if step.needs.events.is_some() {
            hide_events(&mut written);
        }
        steps.push(to_text(&written));
    }
    let mut output = "path: out".to_owned();
    for key in OUTPUT_KEYS {
        if let Some(node) = entry(&document, "output").and_then(|output| entry(output, key)) {
            output += &format!(", {key}: {}", to_text(node));
        }
    }
    let optional: BTreeSet<&String> = pipeline.inputs.iter().flat_map(|input| &input.optional_columns).collect();
    let optional: Vec<String> = optional.into_iter().map(|name| to_text(&document.with_text(name))).collect();
    let input = if optional.is_empty() {
        "in".to_owned()
    } else {
        format!("{{path: in, optional_columns: [{}]}}", optional.join(", "))
    };
    let pipeline = format!("inputs: {{train: {input}}}\nsteps: [{}]\noutput: {{{output}}}\n", steps.join(", "));
    Ok(Excerpt { pipeline, tables, needed })
}

/// For each step, the columns that there are after it and that an encoded row depends on.
fn used_columns(pipeline: &Pipeline, plan: &Plan) -> Result<Vec<BTreeSet<String>>> {
    let served = [plan.slots.clone(), plan.program.event_slots()].concat();
    let mut is_used = plan.program.needed_to_apply(&served);
    for &slot in &served {
        is_used[slot] = true;
    }
    let mut builder = Builder::new(&plan.input, &plan.tables, plan.key);
    let mut all = Vec::new();
    for step in pipeline.steps.iter() {
        step.compile(&mut builder)?;
        let used = builder.columns().iter().filter(|column| is_used[column.slot]);
        all.push(used.map(|column| column.name.clone()).collect());
    }
    Ok(all)
}

/// Leaves only the names of the key and the time in a step's `events`.
fn hide_events(step: &mut Node) {
    let Value::Map(step) = &mut step.value else { return };
    let Some((_, Node { value: Value::Map(options), .. })) = step.first_mut() else { return };
    for (_, events) in options.iter_mut().filter(|(key, _)| key.text() == Some("events")) {
        let names =
            ["key", "time"].into_iter().filter_map(|key| Some((events.with_text(key), entry(events, key)?.clone())));
        events.value = Value::Map(names.chain([(events.with_text("path"), events.with_text("events"))]).collect());
    }
}

/// Puts `name` in the place of a path within a step. `key` is the one that `node` stands under.
fn rename_path(node: &mut Node, key: &str, path: &TablePath, name: &str) -> bool {
    if key == path.key && node.line == path.node.line && node.text() == Some(path.written()) {
        node.value = Value::Scalar { text: name.to_owned(), quoted: true };
        return true;
    }
    match &mut node.value {
        Value::Null | Value::Scalar { .. } => false,
        Value::List(items) => items.iter_mut().any(|item| rename_path(item, key, path, name)),
        Value::Map(entries) => {
            entries.iter_mut().any(|(key, value)| rename_path(value, key.text().unwrap_or_default(), path, name))
        }
    }
}

/// What a step takes from its table. `used` are the columns after the step that an encoded row depends on.
fn needed_part(plan: &Plan, table: &RecordBatch, table_use: &TableUse, used: &BTreeSet<String>) -> Result<RecordBatch> {
    match table_use {
        TableUse::Whole => Ok(table.clone()),
        TableUse::Join { keys, added } => joined(table, keys, added.as_deref(), used),
        // Only the values, in the order of their ids. Such a file usually has their counts too.
        TableUse::Vocabulary(name) => {
            let vocabulary = plan.program.vocabularies.iter().find(|vocabulary| vocabulary.name == *name);
            let vocabulary = vocabulary.ok_or_else(|| Error::internal("a given vocabulary is not in the plan"))?;
            let schema = Arc::new(Schema::new(vocabulary.key.fields()));
            RecordBatch::try_new(schema, vocabulary.key.to_arrays(&vocabulary.given)?).map_err(Error::internal)
        }
    }
}

/// The table's keys, and the columns that the join adds. One that is not `used` is all nulls: a later step may name it,
/// if only to drop it.
fn joined(
    table: &RecordBatch,
    keys: &[String],
    added: Option<&[String]>,
    used: &BTreeSet<String>,
) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, column) in table.schema_ref().fields().iter().zip(table.columns()) {
        let name = field.name();
        let is_added = added.is_none_or(|added| added.contains(name));
        if keys.contains(name) || (is_added && used.contains(name)) {
            columns.push((name, column.clone(), true));
        } else if is_added {
            columns.push((name, new_null_array(field.data_type(), table.num_rows()), true));
        }
    }
    RecordBatch::try_from_iter_with_nullable(columns).map_err(Error::internal)
}

/// A null counts as absent, as it does for the steps.
fn entry<'a>(mapping: &'a Node, key: &str) -> Option<&'a Node> {
    let Value::Map(entries) = &mapping.value else { return None };
    let (_, value) = entries.iter().find(|(own, _)| own.text() == Some(key))?;
    Some(value).filter(|value| !matches!(value.value, Value::Null))
}
