//! The methods with which a user's step adds nodes. They check what the step gives, and make its signatures.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array};
use arrow_schema::{DataType, Field};
use shardmill_base::error::{Error, Result, catch_panic};
use shardmill_base::signature::signature;
use shardmill_kernels::groups::Shape;

use super::nodes::Builder;
use crate::model::conform::conform;
use crate::model::schema::{element_type, plain_field};
use crate::model::state::Fitted;
use crate::model::type_name::type_name;
use crate::steps::arrays::keys::KeyType;
use crate::steps::arrays::numbers::{number_type, single_number_type};
use crate::steps::column::joined_names;
use crate::steps::program::groups::{Stat, StatColumn, Summaries};
use crate::steps::{Column, GroupPlan, KeyShape, KeyUse, Made, Role, SignedLimits, VocabularyPlan};

/// What can be fitted to a column of numbers. Null, NaN and the infinities are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Statistic {
    /// How many values there are, as `Int64`. The others are `Float64`, and null where there is no value.
    Count,
    /// Their mean.
    Mean,
    /// Their sample standard deviation.
    Std,
    /// The least of them.
    Min,
    /// The greatest of them.
    Max,
}

impl Statistic {
    /// Stored signatures hold it.
    fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Mean => "mean",
            Self::Std => "std",
            Self::Min => "min",
            Self::Max => "max",
        }
    }

    fn data_type(self) -> DataType {
        if self == Self::Count { DataType::Int64 } else { DataType::Float64 }
    }

    fn of_group(self) -> Stat {
        match self {
            Self::Count => Stat::Count,
            Self::Mean => Stat::Mean,
            Self::Std => Stat::Std,
            Self::Min => Stat::Min,
            Self::Max => Stat::Max,
        }
    }

    /// Its value, once for each row.
    fn repeated(self, fitted: Option<Fitted>, rows: usize) -> ArrayRef {
        let value = match (self, fitted) {
            (Self::Count, _) => {
                return Arc::new(Int64Array::from_value(fitted.map_or(0, |own| own.count as i64), rows));
            }
            (_, None) => return Arc::new(Float64Array::new_null(rows)),
            (Self::Mean, Some(fitted)) => fitted.mean,
            (Self::Std, Some(fitted)) => fitted.std,
            (Self::Min, Some(fitted)) => fitted.min,
            (Self::Max, Some(fitted)) => fitted.max,
        };
        Arc::new(Float64Array::from_value(value, rows))
    }
}

impl Builder<'_> {
    /// A column that `compute` makes from an array for each of `inputs`.
    ///
    /// A row's result may depend only on that row, since rows come in batches of any size, down to one when serving.
    /// An [`Error::input`] marks the batch's file as bad. A change in the type of an input counts as an edit, so
    /// [`cast`](Self::cast) the inputs first.
    pub fn map(
        &mut self,
        inputs: &[&Column],
        name: &str,
        data_type: DataType,
        compute: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Column> {
        if inputs.is_empty() {
            let problem = format!("column `{name}` is made from no column");
            return Err(self.current.origin.error(problem).with_remedy("give it at least one"));
        }
        let step = self.current.name;
        let field = plain_field(&Field::new(name, data_type.clone(), true));
        let made = Made::new(step, self.next_map(inputs, name), name, field.data_type().clone(), Role::Unknown);
        Ok(self.add_map(inputs, made, move |arrays| {
            conform(checked(|| compute(arrays), arrays[0].len(), &data_type)?, &field)
        }))
    }

    /// Drops the rows in which `keep` is false or null. What has been fitted so far still counts them.
    pub fn filter(&mut self, keep: &Column) -> Result<()> {
        if keep.data_type != DataType::Boolean {
            return Err(keep.unsuitable(&self.current.origin, self.current.name, "bool to filter by"));
        }
        let is_true = self.map(&[keep], &keep.name, DataType::Boolean, |inputs| {
            let keep = inputs[0].as_boolean();
            let values = keep.nulls().map_or(keep.values().clone(), |valid| keep.values() & valid.inner());
            Ok(Arc::new(BooleanArray::from(values)))
        })?;
        self.add_filter(&is_true);
        Ok(())
    }

    /// Statistics of a column of numbers over the fitted splits, each as a column with that value in every row.
    ///
    /// As with `normalize`, they are fixed by the first commit that has a value, until `--refit`.
    pub fn measure<const N: usize>(&mut self, column: &Column, statistics: [Statistic; N]) -> Result<[Column; N]> {
        let step = self.current.name;
        number_type(column, &self.current.origin, step)?;
        let measured = self.add_measure(column, step, BTreeMap::new(), None);
        Ok(statistics.map(|statistic| {
            let name = format!("{}_{}", column.name, statistic.name());
            let made = Made::new(step, statistic.name(), &name, statistic.data_type(), Role::Continuous);
            self.add_fitted_map(measured.ready, &[column], made, move |inputs, known| {
                Ok(statistic.repeated(known.statistics[measured.statistic], inputs[0].len()))
            })
        }))
    }

    /// Statistics of a column of numbers over the fitted rows that have each row's `keys`.
    ///
    /// As with `join_groupby`, a group's are fixed by the first commit that has it, until `--refit`. A fitted row counts
    /// itself, so do not group a label: `target_encode` does that without a leak.
    pub fn group<const N: usize>(
        &mut self,
        keys: &[&Column],
        column: &Column,
        statistics: [Statistic; N],
    ) -> Result<[Column; N]> {
        single_number_type(column, &self.current.origin, self.current.name)?;
        let mut shape = Shape::default();
        shape.integers = vec![false];
        shape.spread = statistics.contains(&Statistic::Std);
        shape.extremes = statistics.contains(&Statistic::Min) || statistics.contains(&Statistic::Max);
        let summaries = self.summaries(keys, Some(column), &shape)?;
        Ok(statistics.map(|statistic| {
            let name = format!("{}_{}_{}", summaries.name, column.name, statistic.name());
            let wanted = StatColumn::new(name, statistic.data_type(), statistic.of_group(), 0);
            self.read_summaries(&summaries, &shape, wanted, &column.lineage)
        }))
    }

    /// How many fitted rows have each row's `keys`, as `Int64`. It is fixed as the statistics of [`group`](Self::group) are.
    pub fn count(&mut self, keys: &[&Column]) -> Result<Column> {
        let shape = Shape::default();
        let summaries = self.summaries(keys, None, &shape)?;
        let wanted = StatColumn::new(format!("{}_count", summaries.name), DataType::Int64, Stat::Rows, 0);
        Ok(self.read_summaries(&summaries, &shape, wanted, ""))
    }

    /// Ids that never move, as `categorify` gives them with no options. The vocabulary takes the column's name.
    pub fn encode(&mut self, column: &Column) -> Result<Column> {
        let step = self.current.name;
        let origin = self.current.origin.clone();
        let Some(key_type) = KeyType::of(element_type(&column.data_type)) else {
            return Err(column.unsuitable(&origin, step, "single values or lists of them"));
        };
        self.note_key(KeyUse::by_value(step, column, &origin));
        let plan = VocabularyPlan {
            name: column.name.clone(),
            signature: signature([column.lineage.as_str(), "1 0 1"]),
            stage: column.stage,
            key: KeyShape(vec![(column.name.clone(), key_type)]),
            signed: SignedLimits { freq_threshold: 1, max_size: 0 },
            recycle_after: None,
            freq_threshold: 1,
            max_size: None,
            buckets: 1,
            dtype: DataType::Int64,
            given: Arc::default(),
            extend: true,
            shared_table: None,
            sources: vec![column.source],
            origin,
        };
        let ids = self.add_vocabulary(std::slice::from_ref(column), plan)?.pop();
        ids.ok_or_else(|| Error::internal("a vocabulary gave no ids"))
    }

    /// What tells a map from all others in signatures. Its code cannot, so two maps of one step that have the same name
    /// and inputs are told apart by their order.
    pub(super) fn next_map(&mut self, inputs: &[&Column], name: &str) -> String {
        let alike = signature([name].into_iter().chain(inputs.iter().map(|input| input.lineage.as_str())));
        let earlier = self.current.maps.entry(alike).or_default();
        *earlier += 1;
        // Nothing says that the code gives the same values for a wider type.
        let types = signature(inputs.iter().map(|input| type_name(&input.data_type)));
        format!("{} {types} {earlier} {name}", self.current.signature)
    }

    fn summaries(&mut self, keys: &[&Column], measured: Option<&Column>, shape: &Shape) -> Result<Column> {
        let step = self.current.name;
        let origin = self.current.origin.clone();
        if keys.is_empty() {
            return Err(origin.error("a group has no keys").with_remedy("give it at least one column"));
        }
        let keys: Vec<Column> = keys.iter().copied().cloned().collect();
        let key_shape = KeyShape::of(&keys, &origin, step)?;
        let key = self.key_column(&key_shape, &keys, step, "_", &origin);
        let inputs: Vec<&Column> = [&key].into_iter().chain(measured).collect();
        Ok(self.add_groups(&inputs, GroupPlan::new(step, &joined_names(&keys, "_"), key_shape, shape.clone())))
    }

    /// `measured` is the lineage of the column that the statistic is of.
    fn read_summaries(&mut self, summaries: &Column, shape: &Shape, wanted: StatColumn, measured: &str) -> Column {
        let options = format!("{} {measured}", wanted.stat.code());
        let data_type = wanted.field.data_type().clone();
        let made = Made::new(self.current.name, options, wanted.field.name(), data_type, Role::Continuous);
        let shape = shape.clone();
        self.add_map(&[summaries], made, move |inputs| wanted.of(&shape, Summaries::of(&inputs[0], &shape).iter()))
    }
}

/// A fault in a step's code is a usage error, since an input error would have a watch skip a good file.
fn checked(compute: impl FnOnce() -> Result<ArrayRef>, rows: usize, data_type: &DataType) -> Result<ArrayRef> {
    let fault = |problem: String| Error::usage(problem).with_remedy("mend the step's code");
    let array = catch_panic(compute).map_err(|panic| fault(format!("the step panicked: {panic}")))??;
    if array.len() != rows {
        return Err(fault(format!("the step gave {} values for {rows} rows", array.len())));
    }
    if !array.data_type().equals_datatype(data_type) {
        let given = type_name(array.data_type());
        return Err(fault(format!("the step gave {given}, where it had declared {}", type_name(data_type))));
    }
    Ok(array)
}
