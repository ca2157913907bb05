//! Chooses the types of a commit's columns: at first from the files, and later by widening those that the dataset has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use shardmill_base::error::{Error, Result};

use super::stability::{check_hashes_stay, check_published_stay, retyped};
use crate::model::conform::same_family;
use crate::model::marks;
use crate::model::schema::{element_type, plain_field};
use crate::model::state::State;
use crate::model::type_name::type_name;
use crate::model::widen::{has_unknown_part, wider, with_new_keys, with_parts_known};
use crate::pipeline::{Pipeline, Plan};
use crate::source::{InputFile, UsedColumn, as_integer_ids, holders, parallel, settle_schema, widened, wider_types};
use crate::steps::INTEGER_FORM;

pub(super) struct Typing<'a> {
    pub pipeline: &'a Pipeline,
    /// Those that have been opened, of fitted splits first.
    pub files: &'a [&'a InputFile],
    pub compile: &'a dyn Fn(SchemaRef) -> Result<Arc<Plan>>,
    pub threads: usize,
}

/// What a commit may do for the sake of a new type.
pub(super) struct Leeway {
    /// It reads every file anyway, and all are open.
    pub reads_all: bool,
    /// Some rows exist only in the shards.
    pub has_lost_files: bool,
    /// It is no `fit`.
    pub writes: bool,
}

pub(super) struct Typed {
    pub plan: Arc<Plan>,
    /// The old shards are brought to the new types as they are, since their files cannot all be read again.
    pub converts: bool,
    pub warnings: Vec<String>,
}

pub(crate) enum Refusal {
    /// By their places among the files.
    Files(Vec<(usize, Error)>),
    Other(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// By the column's place, the type that one file needs.
type Needs = Vec<(usize, DataType)>;

fn schema_of(fields: Vec<Field>) -> SchemaRef {
    Arc::new(Schema::new(fields))
}

fn fields_of(schema: &Schema) -> Vec<Field> {
    schema.fields().iter().map(|field| Field::clone(field)).collect()
}

fn types_of(schema: &Schema) -> Vec<&DataType> {
    schema.fields().iter().map(|field| field.data_type()).collect()
}

impl Typing<'_> {
    /// The plan for these columns, with floats taken as integer ids in the keys that `is_new` accepts.
    pub fn with_integer_keys(&self, schema: &Schema, is_new: impl Fn(&Field) -> bool) -> Result<Typed> {
        let mut fields = fields_of(schema);
        let mut warnings = Vec::new();
        let mut mend = |field: &mut Field, must_be_integers: bool| {
            if element_type(field.data_type()).is_floating() && is_new(field) {
                let (ids, warning) = as_integer_ids(field, self.files, must_be_integers);
                *field = ids;
                warnings.extend(warning);
            }
        };
        // No plan can be made while the key of the output is a float.
        let output_key = self.pipeline.output.key.as_ref().and_then(|key| key.text());
        fields.iter_mut().filter(|field| Some(field.name().as_str()) == output_key).for_each(|field| mend(field, true));
        let mut plan = (self.compile)(schema_of(fields.clone()))?;
        // A plan also has the optional columns that no file has yet.
        fields.extend(fields_of(&plan.input).split_off(fields.len()));
        // The buckets of a vocabulary go by a key's bytes, which only an integer has as an integer does.
        let by_bytes = plan.key_uses.iter().filter(|own| own.step == "categorify" && own.form.is_some());
        let by_bytes: BTreeSet<usize> = by_bytes.filter_map(|own| own.source).collect();
        plan.key_columns().into_iter().for_each(|slot| mend(&mut fields[slot], by_bytes.contains(&slot)));
        // A joint vocabulary may still need its columns to be alike, as they were.
        if fields != fields_of(&plan.input) {
            plan = (self.compile)(schema_of(fields)).unwrap_or(plan);
        }
        Ok(Typed { plan, converts: false, warnings })
    }

    /// For columns that are typed anew since `csv` was edited: whatever the edit cannot concern stays as it was.
    pub fn carried_over(&self, stored: &Schema, fresh: &Schema) -> SchemaRef {
        let stored: BTreeMap<&String, &FieldRef> = stored.fields().iter().map(|field| (field.name(), field)).collect();
        let carry = |new: &FieldRef| {
            let Some(old) = stored.get(new.name()).filter(|old| !marks::is_empty(old)) else {
                return Field::clone(new);
            };
            let is_from_text = holders(self.files, new.name()).any(|(file, index)| file.is_from_text(index));
            let is_guessed = holders(self.files, new.name()).all(|(file, index)| file.is_guessed(index));
            let fits = || holders(self.files, new.name()).all(|(file, _)| file.fits(&[old]).is_ok_and(|fits| fits));
            let is_number = |field: &Field| element_type(field.data_type()).is_numeric();
            if !is_from_text
                || old.data_type() == new.data_type()
                || (is_guessed && is_number(new) && is_number(old) && fits())
            {
                Field::clone(old)
            } else {
                widened(old, new.data_type().clone())
            }
        };
        schema_of(fresh.fields().iter().map(carry).collect())
    }

    /// For a rebuild: a key stays in its split for good, so one that was an integer is still hashed as one.
    /// Only one that was taken for a float, and turns out to be an integer, moves.
    pub fn with_splits_kept(&self, stored: &Schema, mut typed: Typed) -> Result<Typed> {
        let mut fields = fields_of(&typed.plan.input);
        for slot in typed.plan.key_uses.iter().filter(|own| own.step == "split").filter_map(|own| own.source) {
            let old = stored.field_with_name(fields[slot].name()).ok().filter(|old| !marks::is_empty(old));
            if old.is_some_and(|old| marks::holds_integers(&widened(old, fields[slot].data_type().clone()))) {
                fields[slot] = marks::with_integers(fields[slot].clone());
            } else if old.is_some_and(|old| old.data_type().is_floating() && !marks::holds_integers(old))
                && (fields[slot].data_type().is_integer() || marks::holds_integers(&fields[slot]))
            {
                typed.warnings.push(format!(
                    "the key `{}` of a `split` was hashed as floats, and is now hashed as integers, so most keys change \
                     their split; do not score an earlier model on the new holdout",
                    fields[slot].name()
                ));
            }
        }
        if fields == fields_of(&typed.plan.input) {
            return Ok(typed);
        }
        Ok(Typed { plan: (self.compile)(schema_of(fields))?, ..typed })
    }

    /// The plan for a dataset whose columns are fixed. `mentioned` are taken in from the files if it lacks them.
    pub fn evolved(&self, state: &State, mentioned: &BTreeSet<String>, leeway: &Leeway) -> Result<Typed, Refusal> {
        let settled = settle_schema(Some(&state.schema), self.files, mentioned);
        let stored = state.schema.fields().len();
        let added = fields_of(&settled).split_off(stored);
        let is_added = |field: &Field| added.iter().any(|own| own.name() == field.name());
        let unchanged = match self
            .with_integer_keys(&Schema::new([fields_of(&state.schema), added.clone()].concat()), is_added)
        {
            Ok(unchanged) => unchanged,
            // An edit may need the type that a new file gives a column.
            Err(_) => return Ok(self.with_integer_keys(&self.with_new_keys(&settled, mentioned, leeway), is_added)?),
        };
        let before = &unchanged.plan;
        let needs = self.needs(before, leeway)?;
        let widen = |places: &[usize]| self.widened(before, places, &needs, leeway);
        let all: Vec<usize> = (0..self.files.len()).collect();
        let wanted = widen(&all);
        if wanted.fields() == before.input.fields() {
            return Ok(unchanged);
        }
        // Only a mark has changed.
        if types_of(&wanted) == types_of(&before.input) {
            return Ok(Typed { plan: (self.compile)(wanted)?, ..unchanged });
        }
        let error = match self.admitted(state, before, &wanted, leeway) {
            Ok(typed) => return Ok(Typed { warnings: [unchanged.warnings, typed.warnings].concat(), ..typed }),
            Err(error) => error,
        };

        // The files that the dataset could not take even alone are to blame, and else those that disagree with the first.
        let mut verdicts = Vec::<(SchemaRef, Option<Error>)>::new();
        let mut bad = Vec::new();
        let mut good = Vec::new();
        for place in all {
            let own = widen(&[place]);
            if types_of(&own) == types_of(&before.input) {
                continue;
            }
            let known = verdicts.iter().position(|(schema, _)| *schema == own).unwrap_or_else(|| {
                verdicts.push((own.clone(), self.admitted(state, before, &own, leeway).err()));
                verdicts.len() - 1
            });
            match &verdicts[known].1 {
                Some(error) => bad.push((place, self.blamed(place, before, &own, error))),
                None => good.push((place, known)),
            }
        }
        if bad.is_empty() {
            let others = good.iter().filter(|(_, known)| *known > 0);
            bad.extend(others.map(|&(place, known)| (place, self.blamed(place, before, &verdicts[known].0, &error))));
        }
        Err(if bad.is_empty() { Refusal::Other(error) } else { Refusal::Files(bad) })
    }

    /// With the keys that later files have added to the objects in the `mentioned` columns, if all will be read again.
    fn with_new_keys(&self, schema: &Schema, mentioned: &BTreeSet<String>, leeway: &Leeway) -> SchemaRef {
        let mut fields = fields_of(schema);
        let is_open = leeway.reads_all && !leeway.has_lost_files;
        for field in fields.iter_mut().filter(|field| is_open && mentioned.contains(field.name())) {
            let own = holders(self.files, field.name()).map(|(file, index)| plain_field(file.schema().field(index)));
            let data_type = own.fold(field.data_type().clone(), |known, own| with_new_keys(&known, own.data_type()));
            field.set_data_type(data_type);
        }
        schema_of(fields)
    }

    /// For each file, the wider types that its values need in the columns that the plan uses.
    fn needs(&self, plan: &Plan, leeway: &Leeway) -> Result<Vec<Needs>, Refusal> {
        let slots = plan.used_columns();
        let keys = plan.key_columns();
        let used = |&slot: &usize| {
            let field = plan.input.field(slot);
            // The mark does not know of NaN, and release 0.1.0 made none. With all files at hand, they can be asked.
            let has_other_kind = |&(file, index): &(&InputFile, usize)| {
                !same_family(plain_field(file.schema().field(index)).data_type(), field.data_type())
            };
            let is_empty_in_all = || {
                let (others, alike): (Vec<_>, Vec<_>) = holders(self.files, field.name()).partition(has_other_kind);
                let has_none = |(file, index): &(&InputFile, usize)| file.has_value(*index).is_ok_and(|has| !has);
                !others.is_empty() && !alike.is_empty() && alike.iter().all(has_none)
            };
            let is_empty = marks::is_empty(field) || (leeway.reads_all && !leeway.has_lost_files && is_empty_in_all());
            UsedColumn { field: field.clone(), is_key: keys.contains(&slot), is_empty }
        };
        let columns: Vec<UsedColumn> = slots.iter().map(used).collect();
        let found =
            parallel::map(self.threads.min(self.files.len()), self.files.iter(), |file| wider_types(file, &columns));
        let mut all = Vec::new();
        for (place, needs) in found.into_iter().enumerate() {
            let needs = needs.map_err(|error| Refusal::Files(vec![(place, error)]))?;
            all.push(needs.into_iter().map(|(column, data_type)| (slots[column], data_type)).collect());
        }
        Ok(all)
    }

    /// The columns of `before` in types that hold the files at these places.
    fn widened(&self, before: &Plan, places: &[usize], needs: &[Needs], leeway: &Leeway) -> SchemaRef {
        let files: Vec<&InputFile> = places.iter().map(|&place| self.files[place]).collect();
        let mut fields = fields_of(&settle_schema(Some(&before.input), &files, &BTreeSet::new()));
        let mut types = BTreeMap::<usize, DataType>::new();
        for (slot, needed) in places.iter().flat_map(|&place| &needs[place]) {
            let known = types.entry(*slot).or_insert(needed.clone());
            *known = wider(known, needed, needed.is_string() || known.is_string() || *needed == DataType::UInt64)
                .unwrap_or(known.clone());
        }
        // Keys that a later file has added to an object were left out, and come in when all is written again.
        if leeway.reads_all && !leeway.has_lost_files {
            for slot in before.used_columns().into_iter() {
                for (file, index) in holders(&files, fields[slot].name()) {
                    let own = plain_field(file.schema().field(index));
                    let known = types.get(&slot).unwrap_or(fields[slot].data_type());
                    let with_keys = with_new_keys(known, own.data_type());
                    if with_keys != *known {
                        types.insert(slot, with_keys);
                    }
                }
            }
        }
        for (slot, data_type) in types {
            let old = before.input.field(slot);
            fields[slot] =
                if marks::is_empty(old) { Field::new(old.name(), data_type, true) } else { widened(old, data_type) };
        }
        // What a step has put into an empty column has been hashed as an integer, and goes on so.
        for own in before.key_uses.iter().filter(|own| own.form.as_deref() == Some(INTEGER_FORM)) {
            let Some(slot) = own.source.filter(|&slot| marks::is_empty(before.input.field(slot))) else { continue };
            if fields[slot].data_type().is_floating() || fields[slot].data_type().is_string() {
                fields[slot] = marks::with_integers(fields[slot].clone());
            }
        }
        schema_of(fields)
    }

    /// The plan for wider types, if no id moves by them and the commit can bring the shards along.
    fn admitted(&self, state: &State, before: &Plan, wanted: &Schema, leeway: &Leeway) -> Result<Typed> {
        let old_field = |new: &Field| before.input.field_with_name(new.name()).ok();
        let is_new = |new: &Field| old_field(new).is_some_and(|old| old.data_type().is_null());
        let mut typed = self.with_integer_keys(wanted, is_new)?;
        let plan = &typed.plan;
        check_published_stay(state, None, (self.pipeline, plan), &BTreeSet::new())?;
        check_hashes_stay(before, plan, false)?;
        self.check_spellings_stay(state, plan)?;

        let pairs = before.input.fields().iter().zip(plan.input.fields());
        let changed: Vec<_> = pairs.filter(|(old, new)| old.data_type() != new.data_type()).collect();
        let is_first_value = |old: &Field, new: &Field| {
            marks::is_empty(old)
                || (has_unknown_part(old.data_type())
                    && with_parts_known(old.data_type(), new.data_type()) == *new.data_type())
        };
        let recounts = plan.counted_as != before.counted_as || !retyped(state, plan).is_empty();
        let rewrites = plan.written_as != before.written_as && state.written_as.is_some();
        if leeway.has_lost_files && (recounts || rewrites) && !leeway.reads_all {
            if recounts || !can_convert(before, plan) {
                return Err(Error::input(
                    "the shards would have to be written again from their files, of which some are missing or \
                         cannot be read",
                )
                .with_remedy("put those back, or write this one with the dataset's type"));
            }
            if !leeway.writes {
                return Err(Error::input(
                    "the shards have to take the new type in the same commit, so use `run`, not `fit`",
                ));
            }
            typed.converts = state.written_as.as_ref() == Some(&before.written_as);
        } else if (recounts || rewrites)
            && !leeway.reads_all
            && !changed.iter().all(|(old, new)| is_first_value(old, new))
        {
            return Err(Error::input("`run --reshuffle` widens the column, writes all shards again and moves no id")
                .with_remedy("or write the file with the dataset's type"));
        }
        for (old, new) in changed.into_iter().filter(|(old, new)| !is_first_value(old, new)) {
            self.check_counted_fit(state, new)?;
            typed.warnings.push(describe_widening(old, new));
        }
        Ok(typed)
    }

    /// An error if a file that has been counted does not survive the wider type, as an integer past 2^53 does not a float.
    fn check_counted_fit(&self, state: &State, wide: &Field) -> Result<()> {
        if !element_type(wide.data_type()).is_floating() {
            return Ok(());
        }
        let counted: BTreeSet<String> = state.files.iter().map(|file| file.key.path()).collect();
        for file in self.files.iter().filter(|file| counted.contains(&file.found.key.path())) {
            if !file.fits(&[wide])? {
                return Err(Error::input(format!(
                    "the values of {} would not survive in that type",
                    file.found.location
                ))
                .with_remedy("write this file with the dataset's"));
            }
        }
        Ok(())
    }

    /// An error if integer keys become text, and a file that has been counted writes one as `07` or `7.0`.
    pub fn check_spellings_stay(&self, state: &State, plan: &Plan) -> Result<()> {
        let counted: BTreeSet<String> = state.files.iter().map(|file| file.key.path()).collect();
        for field in plan.key_columns().into_iter().map(|slot| plan.input.field(slot)) {
            let was_integer = |old: &Field| old.data_type().is_integer() && !marks::is_empty(old);
            if !field.data_type().is_string() || !state.schema.field_with_name(field.name()).is_ok_and(was_integer) {
                continue;
            }
            let is_counted = |file: &InputFile| {
                counted.contains(&file.found.key.path())
                    && state
                        .files
                        .iter()
                        .any(|own| own.key == file.found.key && own.stamp.bytes == file.found.stamp.bytes)
            };
            if let Some(file) =
                self.files.iter().find(|file| file.has_dressed_integers(field.name()) && is_counted(file))
            {
                return Err(Error::usage(format!(
                    "{} writes integers of `{}` with zeros or marks, so as text they would get other ids",
                    file.found.location,
                    field.name()
                ))
                .with_remedy("give the column its old type again, or pass `--rebuild` to rank the ids afresh"));
            }
        }
        Ok(())
    }

    fn blamed(&self, place: usize, before: &Plan, own: &Schema, error: &Error) -> Error {
        let file = self.files[place];
        let used = before.used_columns();
        let mut clauses = Vec::new();
        let mut widened = Vec::new();
        let mut changed = None;
        for (old, new) in used.into_iter().map(|slot| (before.input.field(slot), own.field(slot))) {
            if old.data_type() == new.data_type() {
                continue;
            }
            let name = old.name();
            changed.get_or_insert(name);
            let wide = type_name(new.data_type());
            let why = if new.data_type().is_string() && marks::is_empty(old) { file.why_text(name) } else { None };
            let why = why.map(|why| format!(" ({why})")).unwrap_or_default();
            widened.extend((!marks::is_empty(old)).then_some(old));
            clauses.push(if marks::is_empty(old) {
                format!("column `{name}` has had no value so far, and is {wide} here{why}")
            } else {
                format!(
                    "column `{name}` is {} in the dataset, and needs {wide} for the values here{why}",
                    type_name(old.data_type())
                )
            });
        }
        let explanation = format!("{}: {error}", clauses.join(", and "));
        // The reader of a text file knows the line and the value.
        let misfit = if file.facts().is_text() { file.misfit(&widened).ok().flatten() } else { None };
        match misfit {
            Some(misfit) => misfit.with_note(explanation),
            None => match changed {
                Some(column) => file.found.bad(explanation).about_type_of(column),
                None => file.found.bad(explanation),
            },
        }
    }
}

/// Whether the shards of one plan become those of the other by a change of types alone.
fn can_convert(before: &Plan, plan: &Plan) -> bool {
    let is_convertible = |((old, new), &slot): ((&FieldRef, &FieldRef), &usize)| {
        let is_empty_input = before.input.fields().get(slot).is_some_and(|field| marks::is_empty(field));
        is_empty_input || same_family(old.data_type(), new.data_type())
    };
    let columns = before.sinks.spec.schema.fields().iter().zip(plan.sinks.spec.schema.fields());
    plan.sinks.formats.iter().all(|format| format.traits.converts_types)
        && columns.zip(&before.slots).all(is_convertible)
}

fn describe_widening(old: &Field, new: &Field) -> String {
    let effect = match (element_type(old.data_type()), element_type(new.data_type())) {
        (DataType::Float32, DataType::Float64) => {
            ". As a key or in a condition, the float32 0.1 of the earlier files is not the float64 0.1"
        }
        (_, new) if new.is_string() => ". A condition whose value stands in quotes now compares it as text",
        _ => "",
    };
    let name = new.name();
    let old = type_name(old.data_type());
    let new = type_name(new.data_type());
    format!("column `{name}` has widened from {old} to {new}; no id has moved{effect}")
}
