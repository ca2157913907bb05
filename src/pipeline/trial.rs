//! Tries the steps that say what columns they give only by giving them, on the first rows that reach them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, new_empty_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, Metadata, Schema, SchemaRef};
use shardmill_base::error::{Error, Result};

use super::Pipeline;
use super::division::Selection;
use crate::model::lists::arrow_error;
use crate::model::schema::{self, DEEPEST, depth_of, plain_field};
use crate::model::widen::{has_unknown_part, with_parts_known};
use crate::source::{InputFile, Wanted};
use crate::steps::{Builder, Column, Program, Slot, Tables, Untried, run_on_batch};

/// A column that has been null in so many batches keeps the type null.
const MOST_BATCHES: usize = 32;

pub(crate) struct Trials<'a> {
    pipeline: &'a Pipeline,
    /// Each with the place of its input.
    files: Vec<(usize, &'a InputFile)>,
    /// The columns of the steps that have been tried, in this commit or an earlier one.
    known: RefCell<Metadata>,
    /// Those of earlier commits that lack a type, since they were null in all rows. New files may show it.
    untyped: BTreeMap<String, Vec<Field>>,
    /// What else the metadata holds: the columns of the steps' own inputs, and the first limits of vocabularies.
    settled: Metadata,
    is_first: bool,
    /// The place of the file on whose rows a step has failed, and how.
    failure: RefCell<Option<(usize, Error)>>,
}

impl<'a> Trials<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        files: Vec<(usize, &'a InputFile)>,
        stored: Option<&Schema>,
        settled: Metadata,
    ) -> Self {
        let mut known = Metadata::default();
        let mut untyped = BTreeMap::new();
        for (key, text) in stored.iter().flat_map(|schema| schema.metadata().iter()) {
            let fields: Vec<Field> =
                schema::from_text(text).iter().flat_map(Schema::fields).map(|own| plain_field(own)).collect();
            if !files.is_empty() && fields.iter().any(|field| is_untyped(field.data_type())) {
                untyped.insert(key.clone(), fields);
            } else {
                known.insert(key.clone(), text.clone());
            }
        }
        for (key, text) in settled.iter() {
            untyped.remove(key);
            known.insert(key.clone(), text.clone());
        }
        Self {
            pipeline,
            files,
            settled,
            known: RefCell::new(known),
            untyped,
            is_first: stored.is_none(),
            failure: RefCell::default(),
        }
    }

    /// Whether an earlier plan for the same input columns still holds.
    pub fn are_settled_in(&self, plan: &Schema) -> bool {
        self.settled.iter().all(|(key, text)| plan.metadata().get(key) == Some(text))
            && (!self.may_be_needed() || (self.untyped.is_empty() && !self.is_first))
    }

    fn may_be_needed(&self) -> bool {
        self.pipeline.steps.iter().any(|step| step.version.is_custom)
    }

    pub fn failure(&self) -> Option<(usize, Error)> {
        self.failure.take()
    }

    /// One that no file has yet is there all the same, with no type.
    fn with_optional_columns(&self, input: &Schema) -> Schema {
        let mut fields = input.fields().to_vec();
        for name in self.pipeline.inputs.iter().flat_map(|own| &own.optional_columns) {
            if fields.iter().all(|field| field.name() != name) {
                fields.push(Arc::new(Field::new(name, DataType::Null, true)));
            }
        }
        Schema::new(fields)
    }

    /// These input columns, with the columns of such steps in their metadata.
    pub fn completed(&self, input: SchemaRef, tables: &Tables) -> Result<SchemaRef> {
        let input = self.with_optional_columns(&input);
        if !self.may_be_needed() {
            return Ok(Arc::new(Schema::new_with_metadata(input.fields().clone(), self.settled.clone())));
        }
        loop {
            let known = self.known.borrow().clone();
            let schema = Schema::new_with_metadata(input.fields().clone(), known.clone());
            let key = self.pipeline.output.key.as_ref().and_then(|key| input.index_of(key.text()?).ok());
            let mut builder = Builder::new(&schema, tables, key);
            let inputs = builder.columns().to_vec();
            // Any other mistake is left for the plan to tell.
            _ = self.pipeline.steps.iter().try_for_each(|step| step.compile(&mut builder));
            let (program, _) = builder.finish();
            let Some(untried) = &program.untried else {
                let used =
                    known.iter().filter(|(key, _)| program.tried.contains(key) || self.settled.contains_key(key));
                let used: Metadata = used.map(|(key, value)| (key.clone(), value.clone())).collect();
                return Ok(Arc::new(schema.with_metadata(used)));
            };
            let fields = Trial { trials: self, input: &input, columns: &inputs, program: &program, untried }.run()?;
            self.known.borrow_mut().insert(untried.key.clone(), schema::to_text(&Schema::new(fields)));
        }
    }
}

struct Trial<'a> {
    trials: &'a Trials<'a>,
    input: &'a Schema,
    columns: &'a [Column],
    /// The steps before the untried one.
    program: &'a Program,
    untried: &'a Untried,
}

impl Trial<'_> {
    fn run(&self) -> Result<Vec<Field>> {
        let mut found = self.trials.untyped.get(&self.untried.key).cloned();
        let mut batches = 0;
        for (place, &(input, file)) in self.trials.files.iter().enumerate() {
            let input = &self.trials.pipeline.inputs[input];
            let selection = Selection::new(&input.division, input.filters.as_ref(), &input.splits, self.columns)?;
            let slots = self.slots_to_read(Some(&selection));
            let wanted: Vec<Wanted> =
                slots.iter().map(|&slot| Wanted::plain(self.input.fields()[slot].clone())).collect();
            // A file that cannot be read in these types will say so later.
            for (rows, arrays) in file.read_all(&wanted).into_iter().flatten().map_while(Result::ok) {
                let made = self.on_selected(&selection, rows, slots.iter().copied().zip(arrays)).map_err(|error| {
                    let error = error.in_file(&file.found.location);
                    self.trials.failure.replace(Some((place, error.clone())));
                    error
                })?;
                let Some(made) = made else { continue };
                let fields = found.take().map_or(made.clone(), |earlier| with_types_known(earlier, &made));
                batches += 1;
                if batches == MOST_BATCHES || !fields.iter().any(|field| is_untyped(field.data_type())) {
                    return Ok(fields);
                }
                found = Some(fields);
            }
        }
        found.map_or_else(|| self.on_no_rows(), Ok)
    }

    fn slots_to_read(&self, selection: Option<&Selection>) -> Vec<Slot> {
        let is_read = |slot: &Slot| {
            selection.is_some_and(|selection| selection.reads(*slot))
                || self.untried.reads.contains(slot)
                || self.program.readers(*slot).next().is_some()
        };
        (0..self.columns.len()).filter(is_read).collect()
    }

    /// `None` if no row reaches the step.
    fn on_selected(
        &self,
        selection: &Selection,
        rows: usize,
        columns: impl Iterator<Item = (Slot, ArrayRef)>,
    ) -> Result<Option<Vec<Field>>> {
        let mut slots = vec![None; self.program.slots];
        columns.for_each(|(slot, column)| slots[slot] = Some(column));
        let parts = selection.divide(|slot| filled(&slots, slot), 0..rows as u64, rows as u64, 0)?.parts;
        let taken = BooleanArray::from(parts.iter().fold(BooleanBuffer::new_unset(rows), |all, (_, own)| &all | own));
        for column in slots.iter_mut().flatten() {
            *column = arrow_select::filter::filter(column, &taken).map_err(arrow_error)?;
        }
        match run_on_batch(self.program, taken.true_count(), &mut slots)? {
            0 => Ok(None),
            rows => self.columns_of(rows, &slots).map(Some),
        }
    }

    fn on_no_rows(&self) -> Result<Vec<Field>> {
        let mut slots = vec![None; self.program.slots];
        for slot in self.slots_to_read(None) {
            slots[slot] = Some(new_empty_array(self.input.field(slot).data_type()));
        }
        run_on_batch(self.program, 0, &mut slots)?;
        self.columns_of(0, &slots)
    }

    fn columns_of(&self, rows: usize, slots: &[Option<ArrayRef>]) -> Result<Vec<Field>> {
        let Untried { step, reads, compute, .. } = self.untried;
        let inputs = reads.iter().map(|&slot| filled(slots, slot)).collect::<Result<Vec<_>>>()?;
        let in_step = |error: Error| error.within(format!("`{step}`")).with_step(step);
        let made = compute(rows, &inputs).map_err(in_step)?;
        let fields: Vec<Field> = made.schema_ref().fields().iter().map(|field| plain_field(field)).collect();
        if let Some(deep) = fields.iter().find(|field| depth_of(field.data_type()) > DEEPEST) {
            let problem = format!("column `{}` is nested more than {DEEPEST} levels deep", deep.name());
            return Err(in_step(Error::usage(problem).with_remedy("flatten it")));
        }
        Ok(fields)
    }
}

fn filled(slots: &[Option<ArrayRef>], slot: Slot) -> Result<ArrayRef> {
    slots[slot].clone().ok_or_else(|| Error::internal("a column was not read"))
}

fn is_untyped(data_type: &DataType) -> bool {
    data_type.is_null() || has_unknown_part(data_type)
}

/// The columns of an earlier batch, with the types that a later one has shown for them.
fn with_types_known(earlier: Vec<Field>, later: &[Field]) -> Vec<Field> {
    let typed = |field: Field| match later.iter().find(|own| own.name() == field.name()) {
        Some(own) if field.data_type().is_null() => own.clone(),
        Some(own) => Field::new(field.name(), with_parts_known(field.data_type(), own.data_type()), true),
        None => field,
    };
    earlier.into_iter().map(typed).collect()
}
