//! Compiles `sequence`: the columns that its events keep, and those that its rows get.

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::signature::signature;
use shardmill_operators::sequence::Spec;

use super::STEP;
use super::options::Options;
use crate::model::schema::{DEEPEST, depth_of, item_field};
use crate::model::type_name::type_name;
use crate::steps::arrays::event_values::Form;
use crate::steps::arrays::numbers::cast;
use crate::steps::builtin::event_columns::{key_column, time_column};
use crate::steps::column::joined_names;
use crate::steps::settings::clock::{Clock, Length};
use crate::steps::settings::select::named;
use crate::steps::{Builder, Column, KeyShape, KeyUse, Made, Needs, Role, SequencePlan, Step};

pub(crate) fn parse(setting: Setting) -> Result<Box<dyn Step>> {
    Ok(Box::new(Options::parse(setting)?))
}

/// What is kept of each event besides its key and its time.
#[derive(Default)]
struct EventColumns(Vec<Column>);

impl EventColumns {
    /// Returns its index. Those who need the same column share it.
    fn add(&mut self, column: &Column) -> usize {
        self.0.iter().position(|other| other.slot == column.slot).unwrap_or_else(|| {
            self.0.push(column.clone());
            self.0.len() - 1
        })
    }

    /// Likewise, as bytes that sort as the values do.
    fn add_as_keys(&mut self, builder: &mut Builder, column: &Column) -> usize {
        let made = column.remade(STEP, type_name(&column.data_type), Form::Key.data_type(), Role::Unknown);
        self.add(&builder.add_map(&[column], made, |inputs| Form::Key.store(&inputs[0])))
    }
}

impl Step for Options {
    fn needs(&self) -> Needs {
        Needs { splits: self.leave_last.clone(), ..Needs::default().names(self.names()) }
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        if builder.program().sequence.is_some() {
            return Err(self.origin.error("a pipeline may have only one `sequence`").with_remedy("take one out"));
        }
        let key = self.key.some_columns(builder.columns(), "key")?;
        let time = named(&self.time, builder.columns())?;
        let listed = self.listed(builder.columns(), &key)?;
        let clock = Clock::of(&time, &self.time)?;
        let grouped_by = self.grouped_by(builder, &key);
        let shape = KeyShape::of(&grouped_by, &self.key.origin, STEP)?;

        let mut columns = EventColumns::default();
        let mut spec = Spec {
            lists: listed.iter().map(|column| columns.add(column)).collect(),
            latest: key.iter().filter(|part| part.encodes.is_some()).map(|ids| columns.add(ids)).collect(),
            gap: self.session_gap.as_ref().map(|gap| clock.gap(gap, &time.name)).transpose()?,
            min_length: self.min_length,
            max_length: self.max_length,
            ..Spec::default()
        };
        if let Some(order) = &self.order {
            let order_columns = order.some_columns(builder.columns(), "order")?;
            KeyShape::of(&order_columns, &order.origin, STEP)?;
            spec.order = order_columns.iter().map(|column| columns.add_as_keys(builder, column)).collect();
        }
        self.add_core(builder, &key, &mut columns, &mut spec)?;
        spec.types = columns.0.iter().map(|column| column.carried.clone()).collect();

        let mut inputs = vec![key_column(builder, STEP, &grouped_by, &self.key.origin)?];
        inputs.push(time_column(builder, STEP, &time, clock, clock));
        inputs.extend(columns.0);
        let types = [type_name(&time.data_type)].into_iter().chain(shape.type_names());
        let types: Vec<String> = types.chain(spec.types.iter().map(type_name)).collect();
        let lineage = self.lineage(&inputs, &spec);
        let is_kept = |name: &String| key.iter().chain(&listed).any(|own| own.name == *name);
        let plan = SequencePlan {
            spec,
            key: shape,
            key_name: joined_names(&key, ", "),
            key_columns: key.iter().map(|part| part.name.clone()).collect(),
            left_out: builder
                .columns()
                .iter()
                .map(|column| column.name.clone())
                .filter(|name| !is_kept(name))
                .collect(),
            core: self.spelled_core(),
            leave_last: self.leave_last.iter().filter_map(|name| name.text().map(str::to_owned)).collect(),
        };
        let counted_as = signature(inputs.iter().map(|input| &input.lineage).chain(&types).chain([&lineage]));
        // An edit of the step changes which events a row has, and not what they mean, so no later hash moves with it.
        let rows = Column { lineage: STEP.to_owned(), ..builder.add_sequence(&inputs, plan, counted_as) };
        add_outputs(builder, &rows, &key, &listed)
    }
}

impl Options {
    /// The columns that become lists.
    fn listed(&self, all: &[Column], key: &[Column]) -> Result<Vec<Column>> {
        let is_in_key = |column: &Column| key.iter().any(|part| part.name == column.name);
        let at = self.columns.as_ref().map_or(&self.origin, |columns| &columns.origin);
        let mut listed = self.columns.as_ref().map_or(Ok(all.to_vec()), |columns| columns.columns(all))?;
        listed.retain(|column| !is_in_key(column));
        if listed.is_empty() {
            let problem = "`columns` has none but those of the key, so a row would have no list";
            return Err(at.error(problem).with_remedy("name the events' columns, such as `[item]`"));
        }
        match listed.iter().find(|column| depth_of(&column.data_type) >= DEEPEST) {
            Some(deep) => Err(deep.unsuitable(at, STEP, "values that are nested less deeply")),
            None => Ok(listed),
        }
    }

    /// Null and all values without an id of their own share their ids, so events go by the values themselves.
    fn grouped_by(&self, builder: &mut Builder, key: &[Column]) -> Vec<Column> {
        let parts: Vec<Column> = key.iter().map(|part| part.encodes.as_deref().unwrap_or(part).clone()).collect();
        for part in &parts {
            builder.note_key(KeyUse::by_value(STEP, part, &self.key.origin));
            if matches!(part.role, Role::Ids(_) | Role::Buckets(_)) {
                builder.warn(format!(
                    "the key `{}` of `sequence` has become ids that several values may share, and those then share \
                     their rows; key it by a copy of the raw column, or hash it after `sequence`",
                    part.name
                ));
            }
        }
        parts
    }

    fn add_core(
        &self,
        builder: &mut Builder,
        key: &[Column],
        columns: &mut EventColumns,
        spec: &mut Spec,
    ) -> Result<()> {
        for (name, threshold) in &self.core {
            let column = named(name, builder.columns())?;
            KeyShape::of(std::slice::from_ref(&column), name, STEP)?;
            match key {
                [only] if only.name == column.name => spec.key_core = *threshold,
                _ if *threshold == 0 => {}
                _ => {
                    let index = match column.carried {
                        DataType::Int32 | DataType::Int64 | DataType::Utf8 => columns.add(&column),
                        _ => columns.add_as_keys(builder, &column),
                    };
                    spec.core.push((index, *threshold));
                    spec.core_of_key.extend(key.iter().any(|part| has_same_values(part, &column)).then_some(index));
                }
            }
        }
        Ok(())
    }

    /// A signature of what decides the events of each row.
    fn lineage(&self, inputs: &[Column], spec: &Spec) -> String {
        let of_column = |column: usize| &inputs[2 + column].lineage;
        let mut core: Vec<String> =
            spec.core.iter().map(|&(column, threshold)| format!("{} {threshold}", of_column(column))).collect();
        core.sort();
        signature([
            signature([STEP, &inputs[0].lineage, &inputs[1].lineage]),
            signature(spec.order.iter().map(|&column| of_column(column))),
            signature(core),
            self.session_gap.as_ref().map_or(String::new(), Length::signature),
            signature(self.leave_last.iter().filter_map(|name| name.text())),
            format!("{} {} {}", spec.key_core, spec.min_length, spec.max_length.unwrap_or(0)),
        ])
    }
}

/// Whether both are the same column, or come from the same one through copies and ids.
fn has_same_values(one: &Column, other: &Column) -> bool {
    let [one, other] = [one, other].map(|column| column.encodes.as_deref().unwrap_or(column));
    one.slot == other.slot || (one.source.is_some() && one.source == other.source)
}

/// Takes the columns out of what the sequence's node writes.
fn add_outputs(builder: &mut Builder, rows: &Column, key: &[Column], listed: &[Column]) -> Result<()> {
    let mut add = |of: &Column, field: usize, is_list: bool| {
        let shaped = |own: &DataType| if is_list { DataType::List(item_field(own.clone())) } else { own.clone() };
        let carried = shaped(&of.carried);
        let made = Made::new(STEP, format!("{} {is_list}", of.lineage), &of.name, shaped(&of.data_type), of.role);
        let wanted = carried.clone();
        let column = builder.add_map(&[rows], made.with_values_of(of), move |inputs| {
            cast(inputs[0].as_struct().column(field), &wanted)
        });
        let extension = if is_list { column.extension.clone() } else { of.extension.clone() };
        builder.append(Column { carried, extension, ..column })
    };
    let mut latest = key.len() + listed.len()..;
    for (place, part) in key.iter().enumerate() {
        let field = if part.encodes.is_some() { latest.next() } else { None };
        add(part, field.unwrap_or(place), false)?;
    }
    (key.len()..).zip(listed).try_for_each(|(field, column)| add(column, field, true))
}
