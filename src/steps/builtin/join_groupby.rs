//! `join_groupby`: adds statistics of each row's group.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array};
use arrow_schema::DataType;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape, names};
use shardmill_kernels::groups;

use super::fill_missing::fill;
use crate::steps::arrays::numbers::{cast, single_number_type};
use crate::steps::column::joined_names;
use crate::steps::program::groups::{GroupPlan, Stat, StatColumn, Summaries};
use crate::steps::settings::lookup::{Nulls, Table, take};
use crate::steps::settings::per_name::PerName;
use crate::steps::{Builder, Column, KeyShape, Made, Needs, Role, Selector, Step, TablePath};

const STEP: &str = "join_groupby";
const STATS: [(&str, Stat); 7] = [
    ("count", Stat::Rows),
    ("sum", Stat::Sum),
    ("mean", Stat::Mean),
    ("std", Stat::Std),
    ("var", Stat::Var),
    ("min", Stat::Min),
    ("max", Stat::Max),
];

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::optional("cont_cols", Selector::SHAPE, "The columns to measure."),
    Key::optional("stats", Shape::OneOrMore(&Shape::Choice(|| names(&STATS))), "What to compute. Default: `count`."),
    Key::optional("name_sep", Shape::Text, "Joins the parts of the new names. Default: `_`."),
    Key::optional("fitted", Shape::PerColumn(&Shape::Text), "A file of statistics to use in place of fitted ones."),
];

pub(crate) const KEY: Key = Key::required("join_groupby", Shape::Table(OPTIONS), "Adds statistics of the row's group.");

#[derive(Debug)]
struct JoinGroupby {
    columns: Selector,
    cont_cols: Option<Selector>,
    stats: Vec<Stat>,
    name_sep: String,
    fitted: PerName<TablePath>,
}

pub(crate) fn parse(setting: Setting) -> Result<Box<dyn Step>> {
    let options = setting.table_of(OPTIONS)?;
    let stats = options.read("stats", |stats| stats.items().into_iter().map(|stat| stat.choice(&STATS)).collect())?;
    let stats: Vec<Stat> = stats.unwrap_or(vec![Stat::Rows]);
    let cont_cols = options.read("cont_cols", Selector::parse)?;
    if stats.is_empty() || (cont_cols.is_none() && stats != [Stat::Rows]) {
        return Err(setting.error("`join_groupby` needs some `stats`, and `cont_cols` for all but `count`"));
    }
    Ok(Box::new(JoinGroupby {
        columns: Selector::parse(options.require("columns")?)?,
        cont_cols,
        stats,
        name_sep: options.read("name_sep", Setting::text)?.unwrap_or("_").to_owned(),
        fitted: PerName::parse(options.get("fitted"), TablePath::parse)?,
    }))
}

impl Step for JoinGroupby {
    fn needs(&self) -> Needs {
        let mut needs = Needs::default().columns(&self.columns);
        if let Some(measured) = &self.cont_cols {
            needs = needs.columns(measured);
        }
        self.fitted.values().into_iter().fold(needs, Needs::table)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let groups = self.columns.groups(builder.columns())?;
        let origin = &self.columns.origin;
        let names: Vec<String> = groups.iter().map(|group| joined_names(group, &self.name_sep)).collect();
        self.fitted.check_names(names.iter())?;
        let mut measured =
            self.cont_cols.as_ref().map_or(Ok(Vec::new()), |columns| columns.columns(builder.columns()))?;
        let types =
            measured.iter().map(|column| single_number_type(column, origin, STEP)).collect::<Result<Vec<_>>>()?;
        measured.retain(|_| self.stats != [Stat::Rows]);
        for (group, name) in groups.iter().zip(names) {
            let columns = self.stat_columns(&name, &measured, &types);
            let added = match self.fitted.get(&name) {
                Some(path) => from_table(builder, group, path, &measured, columns)?,
                None => self.fit(builder, group, &name, &measured, columns)?,
            };
            added.into_iter().try_for_each(|column| builder.append_at(column, origin))?;
        }
        Ok(())
    }
}

impl JoinGroupby {
    /// The count, and then each measured column's statistics.
    fn stat_columns(&self, group: &str, measured: &[Column], types: &[DataType]) -> Vec<StatColumn> {
        let separator = &self.name_sep;
        let mut columns = Vec::new();
        let count = StatColumn::new(format!("{group}{separator}count"), DataType::Int32, Stat::Rows, 0);
        columns.extend(self.stats.contains(&Stat::Rows).then_some(count));
        for (measure, (column, own_type)) in measured.iter().zip(types).enumerate() {
            for &(name, stat) in self.stats.iter().filter_map(|stat| STATS[1..].iter().find(|(_, known)| known == stat))
            {
                let data_type = match stat {
                    Stat::Mean | Stat::Std | Stat::Var => DataType::Float32,
                    Stat::Sum if column.data_type == DataType::Boolean => DataType::Int64,
                    _ => own_type.clone(),
                };
                columns.push(StatColumn::new([group, &column.name, name].join(separator), data_type, stat, measure));
            }
        }
        columns
    }

    fn fit(
        &self,
        builder: &mut Builder,
        group: &[Column],
        name: &str,
        measured: &[Column],
        columns: Vec<StatColumn>,
    ) -> Result<Vec<Column>> {
        let key = KeyShape::of(group, &self.columns.origin, STEP)?;
        let mut shape = groups::Shape::default();
        let is_integer = |column: &Column| column.data_type.is_integer() || column.data_type == DataType::Boolean;
        shape.integers = measured.iter().map(is_integer).collect();
        shape.spread = self.stats.iter().any(|stat| matches!(stat, Stat::Std | Stat::Var));
        shape.extremes = self.stats.iter().any(|stat| matches!(stat, Stat::Min | Stat::Max));
        let keys = builder.key_column(&key, group, STEP, &self.name_sep, &self.columns.origin);
        let mut plan = GroupPlan::new(STEP, name, key, shape.clone());
        // As NVTabular's, the file always has the count, and its numbers are wide.
        plan.columns.push(StatColumn::new(format!("{name}{}count", self.name_sep), DataType::Int64, Stat::Rows, 0));
        plan.columns.extend(columns.iter().filter(|column| column.stat != Stat::Rows).map(|column| {
            let wide = if column.field.data_type().is_integer() { DataType::Int64 } else { DataType::Float64 };
            StatColumn { field: column.field.clone().with_data_type(wide), ..column.clone() }
        }));
        let summaries = builder.add_groups(&[&keys].into_iter().chain(measured).collect::<Vec<_>>(), plan);
        let add = |column: StatColumn| {
            let shape = shape.clone();
            builder.add_map(&[&summaries], made(&column, measured), move |inputs| {
                column.of(&shape, Summaries::of(&inputs[0], &shape).iter())
            })
        };
        Ok(columns.into_iter().map(add).collect())
    }
}

fn made(column: &StatColumn, measured: &[Column]) -> Made {
    let measure = if column.stat == Stat::Rows { "" } else { &measured[column.measure].lineage };
    let options = format!("{} {measure}", column.stat.code());
    Made::new(STEP, options, column.field.name(), column.field.data_type().clone(), Role::Continuous)
}

fn from_table(
    builder: &mut Builder,
    group: &[Column],
    path: &TablePath,
    measured: &[Column],
    columns: Vec<StatColumn>,
) -> Result<Vec<Column>> {
    let table = Table::named(builder, path)?;
    let names = group.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
    let rows = table.find(builder, STEP, group, &names, Nulls::Match)?;
    let add = |column: StatColumn| {
        let values = cast(&table.column(column.field.name())?, column.field.data_type());
        let values = values.map_err(|error| path.node.locate(error.in_column(column.field.name())))?;
        let zero: ArrayRef = Arc::new(Int32Array::from(vec![0]));
        Ok(builder.add_map(&[&rows], made(&column, measured), move |rows| {
            take(&values, &rows[0])
                .and_then(|found| if column.stat == Stat::Rows { fill(&found, &zero) } else { Ok(found) })
        }))
    };
    columns.into_iter().map(add).collect()
}
