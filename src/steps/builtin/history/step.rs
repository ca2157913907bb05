//! Compiles `history`, over the rows themselves or over an input of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_schema::{Field, Schema};
use shardmill_base::config::Setting;
use shardmill_base::error::{Error, Result};
use shardmill_base::signature::signature;
use shardmill_base::wording::counted;
use shardmill_kernels::history::Stat;

use super::STEP;
use super::columns::{EventColumns, Output};
use super::options::{EventOptions, Options};
use crate::model::type_name::type_name;
use crate::steps::builtin::event_columns::{key_column, time_column};
use crate::steps::builtin::filter::passing;
use crate::steps::needs::EventInput;
use crate::steps::program::history::HistoryPlan;
use crate::steps::program::nodes::EventProgram;
use crate::steps::settings::clock::Clock;
use crate::steps::settings::select::named;
use crate::steps::{Builder, Column, KeyShape, KeyUse, Needs, Role, Step, Tables};

pub(crate) fn parse(setting: Setting) -> Result<Box<dyn Step>> {
    Ok(Box::new(Options::parse(setting)?))
}

/// The key and the time of the rows, or of the events.
struct Identity {
    key: Vec<Column>,
    time: Column,
    clock: Clock,
}

impl Identity {
    /// The name of a part of the key that an earlier step has made ids of.
    fn ids_in_key(&self) -> Option<&str> {
        self.key.iter().find(|part| matches!(part.role, Role::Ids(_) | Role::Buckets(_))).map(Column::name)
    }
}

/// What the two sides have compiled to.
struct Events {
    /// That of both.
    clock: Clock,
    columns: EventColumns,
    /// For an input of its own.
    program: Option<EventProgram>,
    /// Of where they come from.
    lineage: String,
}

impl Step for Options {
    fn needs(&self) -> Needs {
        let is_summed = |stat| matches!(stat, Stat::Sum | Stat::Mean);
        let summed = self.features.iter().filter(|feature| is_summed(feature.stat));
        let mut of_events = Needs::default().names(self.event_columns());
        of_events.number_columns.extend(summed.filter_map(|feature| feature.of.as_ref()?.text()).map(str::to_owned));
        let Some(events) = &self.events else { return of_events };
        let mut needs = Needs::default().names(self.row_columns());
        needs.events = Some(Box::new(EventInput { setting: events.input.clone(), needs: of_events }));
        needs
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let key = self.key.some_columns(builder.columns(), "key")?;
        let time = named(&self.time, builder.columns())?;
        let rows = Identity { clock: Clock::of(&time, &self.time)?, key, time };
        let shape = KeyShape::of(&rows.key, &self.key.origin, STEP)?;
        rows.key.iter().for_each(|part| builder.note_key(KeyUse::by_value(STEP, part, &self.key.origin)));
        let Events { clock, columns, program, lineage } = match &self.events {
            Some(events) => self.own_input(builder, events, &rows, &shape)?,
            None => {
                if let Some(ids) = rows.ids_in_key() {
                    builder.warn(format!(
                        "the key `{ids}` of `history` has become ids, so null and all values without an id of their own \
                         share their events; move `history` before that step"
                    ));
                }
                let columns = EventColumns::new(builder, self, rows.clock)?;
                Events { clock: rows.clock, columns, program: None, lineage: String::new() }
            }
        };
        let EventColumns { spec, columns, outputs, types, order } = columns;

        let key = key_column(builder, STEP, &rows.key, &self.key.origin)?;
        let time = time_column(builder, STEP, &rows.time, rows.clock, clock);
        let lineage = signature([&key.lineage, &time.lineage, &order, &lineage]);
        let mut counted_as = vec![lineage.clone(), type_name(&rows.time.data_type)];
        counted_as.extend(outputs.iter().map(|output| output.made.options.clone()));
        counted_as.extend(shape.type_names().into_iter().chain(types));
        counted_as.extend(program.iter().flat_map(|own| own.program.counted.clone()));
        let mut inputs = vec![key, time];
        if program.is_none() {
            inputs.push(builder.row_number());
            inputs.extend(columns);
        }
        let plan = HistoryPlan {
            features: outputs.iter().map(|output| output.made.name.clone()).collect(),
            types: outputs.iter().map(|output| output.made.data_type.clone()).collect(),
            spec: Arc::new(spec),
        };
        // A feature does not depend on which others the step has.
        let results = Column { lineage, ..builder.add_history(&inputs, plan, program, signature(counted_as)) };
        for (index, (Output { mut made, form, item }, feature)) in outputs.into_iter().zip(&self.features).enumerate() {
            made.source = made.source.filter(|_| self.events.is_none());
            let column = builder
                .add_map(&[&results], made, move |inputs| form.restore(inputs[0].as_struct().column(index), &item));
            builder.append_at(column, &feature.name)?;
        }
        Ok(())
    }
}

impl Options {
    /// Compiles what is done to the files of `events`, as a program of its own.
    fn own_input(&self, outer: &Builder, options: &EventOptions, rows: &Identity, shape: &KeyShape) -> Result<Events> {
        if let Some(ids) = rows.ids_in_key() {
            let problem = format!("the key `{ids}` has become ids, but `events` has the values that it had");
            return Err(self.key.origin.error(problem).with_column(ids).with_remedy("move `history` before that step"));
        }
        let schema = Arc::new(self.event_schema(outer, shape)?);
        let no_tables = Tables::new();
        let mut builder = outer.for_events(&schema, &no_tables);
        let in_events = |error: Error| error.about_input(&outer.next_event_input());
        if let Some(filters) = &options.filters {
            let predicate = filters.bind(builder.columns(), "filters").map_err(in_events)?;
            let keep = passing(&mut builder, "filters", predicate);
            builder.add_filter(&keep);
        }
        let key = self.event_key().some_columns(builder.columns(), "key").map_err(in_events)?;
        let time = named(self.event_time(), builder.columns()).map_err(in_events)?;
        let events = Identity { clock: Clock::of(&time, self.event_time()).map_err(in_events)?, key, time };
        let Some(clock) = rows.clock.common(events.clock) else {
            let [own, theirs] =
                [rows, &events].map(|side| format!("`{}` is {}", side.time.name, type_name(&side.time.data_type)));
            let problem = format!("the rows' {own} and the events' {theirs}, so their times cannot be compared");
            return Err(options.input.error(problem).with_remedy("convert the rows' with `derive` first"));
        };
        let mut columns = EventColumns::new(&mut builder, self, clock).map_err(in_events)?;
        columns.types.push(type_name(&events.time.data_type));
        columns.types.extend(events.key.iter().map(|part| type_name(&part.data_type)));
        let key = key_column(&mut builder, STEP, &events.key, &self.event_key().origin)?;
        let time = time_column(&mut builder, STEP, &events.time, events.clock, clock);
        let lineage = signature(["events", &key.lineage, &time.lineage]);
        let inputs = [key, time, builder.row_number()].into_iter().chain(columns.columns.iter().cloned());
        let slots = inputs.map(|column| column.slot).collect();
        let (program, _) = builder.finish();
        Ok(Events { clock, columns, program: Some(EventProgram { schema, program, slots }), lineage })
    }

    /// The columns of the files of `events`. Their key is read in the types of the rows', so that equal values meet.
    fn event_schema(&self, outer: &Builder, rows: &KeyShape) -> Result<Schema> {
        let untyped = |name: String| Field::new(name, arrow_schema::DataType::Null, true);
        let mut fields: Vec<Field> = match outer.next_event_columns() {
            Some(schema) => schema.fields().iter().map(|field| Field::clone(field)).collect(),
            None => BTreeSet::from_iter(self.event_columns()).into_iter().map(untyped).collect(),
        };
        let columns: Vec<Column> = fields.iter().enumerate().map(|(slot, field)| Column::input(field, slot)).collect();
        // A key that names no column is reported when the program is compiled.
        let Ok(key) = self.event_key().columns(&columns) else { return Ok(Schema::new(fields)) };
        if key.len() != rows.0.len() {
            let [own, theirs] = [rows.0.len(), key.len()].map(|count| counted(count as u64, "column"));
            let problem = format!("the rows' `key` has {own}, and that of `events` has {theirs}");
            return Err(self.event_key().origin.error(problem).with_remedy("name as many, in the same order"));
        }
        for (part, of_rows) in key.iter().zip(rows.fields()).filter(|(_, field)| !field.data_type().is_null()) {
            fields[part.slot] = of_rows.with_name(&part.name);
        }
        Ok(Schema::new(fields))
    }
}
