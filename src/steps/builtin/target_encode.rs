//! `target_encode`: adds the smoothed mean of a target over each row's group.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, UInt32Type};
use arrow_array::{ArrayRef, Float32Array, UInt32Array};
use arrow_schema::DataType;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};
use shardmill_kernels::groups;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::steps::arrays::keys::row_keys;
use crate::steps::arrays::numbers::{cast, nan_as_null, single_number_type};
use crate::steps::builder::Measured;
use crate::steps::column::joined_names;
use crate::steps::program::groups::{GroupPlan, Stat, StatColumn, Summaries};
use crate::steps::settings::given::{Numbers, spelled};
use crate::steps::settings::lookup::{Nulls, Table};
use crate::steps::settings::per_name::PerName;
use crate::steps::{Builder, Column, KeyShape, KeyUse, Made, Needs, Role, Selector, Step, TablePath};

const STEP: &str = "target_encode";
/// Every group keeps a count and a sum for each.
const MOST_FOLDS: u64 = 100;

const OPTIONS: &[Key] = &[
    Selector::COLUMNS,
    Key::required("target", Selector::SHAPE, "One or more targets."),
    Key::optional("p_smooth", Shape::Number, "The weight of the overall mean, in rows. Default: 20."),
    Key::optional("kfold", Shape::Count, "How many folds keep a row from seeing its own target. Default: 3."),
    Key::optional("fold_seed", Shape::Count, "Default: 42."),
    Key::optional("target_mean", Shape::PerColumn(&Shape::Number), "A mean to use in place of the target's own."),
    Key::optional("fitted", Shape::PerColumn(&Shape::Text), "A file of statistics to use in place of fitted ones."),
];

pub(crate) const KEY: Key =
    Key::required("target_encode", Shape::Table(OPTIONS), "Adds the smoothed mean of a target over the row's group.");

#[derive(Debug)]
struct TargetEncode {
    columns: Selector,
    target: Selector,
    p_smooth: f64,
    kfold: u64,
    fold_seed: u64,
    target_mean: PerName<f64>,
    fitted: PerName<TablePath>,
}

struct Target {
    column: Column,
    given: Numbers,
    measured: Measured,
}

pub(crate) fn parse(setting: Setting) -> Result<Box<dyn Step>> {
    let options = setting.table_of(OPTIONS)?;
    let finite = |value: Setting| match value.number()?.real() {
        real if real.is_finite() && (value.key != "p_smooth" || real >= 0.0) => Ok(real),
        _ => Err(value.must_be("a finite number, and not negative for `p_smooth`")),
    };
    Ok(Box::new(TargetEncode {
        columns: Selector::parse(options.require("columns")?)?,
        target: Selector::parse(options.require("target")?)?,
        p_smooth: options.read("p_smooth", finite)?.unwrap_or(20.0),
        kfold: options.read("kfold", |kfold| kfold.whole(1..=MOST_FOLDS))?.unwrap_or(3),
        fold_seed: options.read("fold_seed", |seed| seed.whole(0..=u64::MAX))?.unwrap_or(42),
        target_mean: PerName::parse(options.get("target_mean"), finite)?,
        fitted: PerName::parse(options.get("fitted"), TablePath::parse)?,
    }))
}

impl Step for TargetEncode {
    fn needs(&self) -> Needs {
        let needs = Needs::default().columns(&self.columns).columns(&self.target);
        self.fitted.values().into_iter().fold(needs, Needs::table)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        let groups = self.columns.groups(builder.columns())?;
        let columns = self.target.columns(builder.columns())?;
        let names: Vec<String> = groups.iter().map(|group| joined_names(group, "_")).collect();
        self.fitted.check_names(names.iter())?;
        self.target_mean.check_names(columns.iter().map(|column| &column.name))?;
        let mut targets = Vec::new();
        for column in columns {
            single_number_type(&column, &self.target.origin, STEP)?;
            let given: Numbers =
                self.target_mean.get(&column.name).map(|&mean| ("mean".to_owned(), mean)).into_iter().collect();
            targets.push(Target { measured: builder.add_measure(&column, STEP, given.clone(), None), column, given });
        }
        let folds = (self.kfold > 1).then(|| self.folds(builder));
        for (group, name) in groups.iter().zip(names) {
            let added = match self.fitted.get(&name) {
                Some(path) => self.look_up(builder, group, &name, &targets, path)?,
                None => self.fit(builder, group, &name, &targets, folds.as_ref())?,
            };
            added.into_iter().try_for_each(|column| builder.append_at(column, &self.columns.origin))?;
        }
        Ok(())
    }
}

impl TargetEncode {
    fn folds(&self, builder: &mut Builder) -> Column {
        let kfold = self.kfold;
        let fold_seed = self.fold_seed;
        let identity = builder.row_identity();
        builder.note_key(KeyUse::by_bytes(STEP, &identity, &self.columns.origin));
        let made = Made::new(STEP, format!("{kfold} {fold_seed}"), "fold", DataType::UInt32, Role::Unknown);
        builder.add_map(&[&identity], made, move |inputs| {
            let fold = |key: Option<&[u8]>| (xxh3_64_with_seed(key.unwrap_or_default(), fold_seed) % kfold) as u32;
            Ok(Arc::new(UInt32Array::from_iter_values(row_keys(&inputs[0])?.iter().map(fold))))
        })
    }

    fn made(&self, group: &str, target: &Target) -> Made {
        let options = format!("{} {}{}", self.p_smooth, target.column.lineage, spelled(&target.given));
        Made::new(STEP, options, &format!("TE_{group}_{}", target.column.name), DataType::Float32, Role::Continuous)
    }

    fn fit(
        &self,
        builder: &mut Builder,
        group: &[Column],
        name: &str,
        targets: &[Target],
        folds: Option<&Column>,
    ) -> Result<Vec<Column>> {
        let key = KeyShape::of(group, &self.columns.origin, STEP)?;
        let mut shape = groups::Shape::default();
        shape.integers = vec![false; targets.len()];
        shape.folds = folds.map_or(0, |_| self.kfold as usize);
        let keys = builder.key_column(&key, group, STEP, "_", &self.columns.origin);
        let mut plan = GroupPlan::new(STEP, name, key, shape.clone());
        plan.columns.push(StatColumn::new(format!("{name}_count"), DataType::Int64, Stat::Count, 0));
        for (measure, target) in targets.iter().map(|target| &target.column.name).enumerate() {
            plan.columns.push(StatColumn::new(format!("{name}_{target}_sum"), DataType::Float64, Stat::Sum, measure));
            let count = StatColumn::new(format!("{name}_{target}_count"), DataType::Int64, Stat::Count, measure);
            plan.columns.extend((targets.len() > 1).then_some(count));
        }
        let inputs: Vec<&Column> =
            [&keys].into_iter().chain(targets.iter().map(|target| &target.column)).chain(folds).collect();
        let summaries = builder.add_groups(&inputs, plan);

        let add = |(measure, target): (usize, &Target)| {
            let shape = shape.clone();
            let p_smooth = self.p_smooth;
            let given = target.given.get("mean").copied();
            let measured = target.measured;
            let inputs: Vec<&Column> = [&summaries].into_iter().chain(folds).collect();
            builder.add_fitted_map(measured.ready, &inputs, self.made(name, target), move |inputs, known| {
                let folds = match inputs.get(1) {
                    Some(folds) if known.in_fitted_split => Some(folds.as_primitive::<UInt32Type>()),
                    _ => None,
                };
                let others = Summaries::of(&inputs[0], &shape).iter().enumerate().map(|(row, group)| {
                    let (count, sum) = folds.map_or((0, 0.0), |folds| group.fold(measure, folds.value(row) as usize));
                    ((group.count(measure) - count) as f64, group.sum(measure) - sum)
                });
                Ok(smoothed(others, p_smooth, given.or(known.statistics[measured.statistic].map(|fitted| fitted.mean))))
            })
        };
        Ok(targets.iter().enumerate().map(add).collect())
    }

    fn look_up(
        &self,
        builder: &mut Builder,
        group: &[Column],
        name: &str,
        targets: &[Target],
        path: &TablePath,
    ) -> Result<Vec<Column>> {
        let table = Table::named(builder, path)?;
        let keys = group.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        let rows = table.find(builder, STEP, group, &keys, Nulls::Match)?;
        let numbers = |name: String| -> Result<Vec<f64>> {
            let values = cast(&table.column(&name)?, &DataType::Float64)
                .map_err(|error| path.node.locate(error.within(name)))?;
            Ok(nan_as_null(&values).as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(0.0)).collect())
        };
        let add = |target: &Target| {
            let own = &target.column.name;
            let counts = numbers(format!("{name}_{own}_count")).or_else(|_| numbers(format!("{name}_count")))?;
            let sums = numbers(format!("{name}_{own}_sum"))?;
            let p_smooth = self.p_smooth;
            let overall = Some(sums.iter().sum::<f64>() / counts.iter().sum::<f64>()).filter(|mean| mean.is_finite());
            let mean = target.given.get("mean").copied().or(overall);
            Ok(builder.add_map(&[&rows], self.made(name, target), move |rows| {
                let group = |row: Option<u32>| row.map_or((0.0, 0.0), |row| (counts[row as usize], sums[row as usize]));
                Ok(smoothed(rows[0].as_primitive::<UInt32Type>().iter().map(group), p_smooth, mean))
            }))
        };
        targets.iter().map(add).collect()
    }
}

/// From each row's count and sum. Until the target has a mean, the result is null.
fn smoothed(groups: impl Iterator<Item = (f64, f64)>, p_smooth: f64, mean: Option<f64>) -> ArrayRef {
    let value = |(count, sum): (f64, f64)| {
        mean.map(|mean| if count > 0.0 { (sum + p_smooth * mean) / (count + p_smooth) } else { mean } as f32)
    };
    Arc::new(groups.map(value).collect::<Float32Array>())
}
