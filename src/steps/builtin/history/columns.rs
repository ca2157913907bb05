//! The columns that a history takes of its events, and the features that it makes of them.

use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use shardmill_base::config::Node;
use shardmill_base::error::Result;
use shardmill_base::signature::signature;
use shardmill_kernels::history::{Feature, Spec, Stat};

use super::STEP;
use super::options::{FeatureOptions, Options};
use crate::model::schema::item_field;
use crate::model::type_name::type_name;
use crate::steps::arrays::event_values::Form;
use crate::steps::arrays::numbers::single_number_type;
use crate::steps::builtin::filter::passing;
use crate::steps::settings::clock::Clock;
use crate::steps::settings::select::named;
use crate::steps::{Builder, Column, Conditions, KeyShape, Made, Role};

/// The column that a feature adds, and how its values come back from the history.
pub(super) struct Output {
    pub made: Made,
    pub form: Form,
    /// That of a value, or of a list's item.
    pub item: DataType,
}

/// What is kept of each event besides its key and its time.
#[derive(Default)]
pub(super) struct EventColumns {
    pub spec: Spec,
    /// One for each of the spec's. Features that need the same share it.
    pub columns: Vec<Column>,
    pub outputs: Vec<Output>,
    /// The types that they were made of. The stored events are of no use once one of these has changed.
    pub types: Vec<String>,
    /// A signature of the columns that order them.
    pub order: String,
}

impl EventColumns {
    /// `builder` has the columns of the events.
    pub fn new(builder: &mut Builder, options: &Options, clock: Clock) -> Result<Self> {
        let mut all = Self::default();
        if let Some(order) = &options.order {
            let columns = order.some_columns(builder.columns(), "order")?;
            KeyShape::of(&columns, &order.origin, STEP)?;
            for column in &columns {
                all.add_stored(builder, column, Form::Key);
            }
            all.spec.order = all.columns.len();
            all.order = signature(columns.iter().map(|column| &column.lineage));
        }
        for feature in &options.features {
            all.add_feature(builder, feature, clock, options.time.text().unwrap_or_default())?;
        }
        Ok(all)
    }

    fn add_feature(&mut self, builder: &mut Builder, options: &FeatureOptions, clock: Clock, time: &str) -> Result<()> {
        let of = options.of.as_ref().map(|name| named(name, builder.columns())).transpose()?;
        let form = of.as_ref().zip(options.of.as_ref()).map(|(of, at)| form_for(options, of, at)).transpose()?;
        let index = of.as_ref().zip(form).map(|(of, form)| self.add_stored(builder, of, form));
        let mut feature = Feature::new(options.stat, index, clock.window(&options.reach, time)?);
        feature.last = options.last.map(|last| last as usize);
        feature.condition = options.condition.as_ref().map(|own| self.add_condition(builder, own)).transpose()?;

        let settings = [
            options.stat_name(),
            &options.reach.signature(),
            &options.last.unwrap_or(0).to_string(),
            of.as_ref().map_or("", |of| &of.lineage),
            feature.condition.map_or("", |index| &self.columns[index].lineage),
        ];
        let name = options.name.text().unwrap_or_default();
        let made = |data_type: &DataType, role| Made::new(STEP, signature(settings), name, data_type.clone(), role);
        let output = match (options.stat, of.as_ref().zip(form)) {
            (Stat::Min | Stat::Max | Stat::Last, Some((of, form))) => {
                Output { made: made(&of.data_type, of.role).with_values_of(of), form, item: of.data_type.clone() }
            }
            (Stat::List, Some((of, form))) => {
                let lists = DataType::List(item_field(of.data_type.clone()));
                Output { made: made(&lists, of.role).with_values_of(of), form, item: of.data_type.clone() }
            }
            (stat, _) => {
                let is_real = stat == Stat::Mean || (stat == Stat::Sum && form == Some(Form::Real));
                let form = if is_real { Form::Real } else { Form::Whole };
                Output { made: made(&form.data_type(), Role::Continuous), form, item: form.data_type() }
            }
        };
        self.outputs.push(output);
        self.spec.features.push(feature);
        Ok(())
    }

    /// Returns its index.
    fn add_stored(&mut self, builder: &mut Builder, column: &Column, form: Form) -> usize {
        self.types.push(type_name(&column.data_type));
        let is_unsigned = if form == Form::Unsigned { " unsigned" } else { "" };
        let is_key = if form == Form::Key { " key" } else { "" };
        let options = format!("stored {}{is_unsigned}{is_key}", type_name(&form.data_type()));
        let made = column.remade(STEP, options, form.data_type(), Role::Unknown);
        self.share(builder.add_map(&[column], made, move |inputs| form.store(&inputs[0])), form)
    }

    /// Likewise, for a column that is null where the condition does not hold.
    fn add_condition(&mut self, builder: &mut Builder, condition: &Conditions) -> Result<usize> {
        let holds = passing(builder, STEP, condition.bind(builder.columns(), STEP)?);
        let made = holds.remade(STEP, "condition", DataType::Int64, Role::Unknown);
        let column = builder.add_map(&[&holds], made, |inputs| {
            let holds = inputs[0].as_boolean().values().clone();
            Ok(Arc::new(Int64Array::new(vec![0; holds.len()].into(), Some(holds.into()))))
        });
        Ok(self.share(column, Form::Whole))
    }

    fn share(&mut self, column: Column, form: Form) -> usize {
        self.columns.iter().position(|other| other.lineage == column.lineage).unwrap_or_else(|| {
            self.columns.push(column);
            self.spec.columns.push(form.kind());
            self.columns.len() - 1
        })
    }
}

fn form_for(options: &FeatureOptions, of: &Column, at: &Node) -> Result<Form> {
    let stat = format!("stat: {}", options.stat_name());
    match (options.stat, Form::of(&of.data_type)) {
        (Stat::Sum | Stat::Mean, _) => {
            single_number_type(of, at, &stat).map_err(|error| error.with_step(STEP))?;
            Ok(if of.data_type.is_integer() || of.data_type == DataType::Boolean { Form::Whole } else { Form::Real })
        }
        (Stat::Min | Stat::Max, Some(Form::Nested)) | (_, None) => {
            Err(of.unsuitable(at, &stat, "single values").with_step(STEP))
        }
        (_, Some(form)) => Ok(form),
    }
}
