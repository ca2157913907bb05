//! Which files an input's `filters` rule out by their folders alone.

use std::collections::BTreeMap;

use arrow_schema::{DataType, Field, Schema};
use shardmill_base::error::Result;

use super::Input;
use crate::model::schema::plain_field;
use crate::source::files::hive::{self, Partition};
use crate::source::{Found, Hints, ReadOptions, Sources};
use crate::steps::{Column, Conditions};

impl Input {
    /// For each file, whether some row of it could pass. `fixed` are the dataset's columns, if it has any yet.
    pub fn may_pass(&self, sources: &Sources, files: &[Found], fixed: Option<&Schema>) -> Vec<bool> {
        let fixed = fixed.filter(|_| !self.is_events());
        let passes = self.by_folders(files, fixed);
        if fixed.is_some() || !passes.contains(&false) {
            return passes;
        }
        // Files may have a column of a folder's name themselves, and then its type is theirs.
        let sample = &files[passes.iter().position(|&passes| passes).unwrap_or(0)];
        let Ok(file) = sources.open(sample, &self.reading, Hints::none()) else { return passes };
        let own = file.schema().fields()[..file.own_columns()].iter().map(|field| plain_field(field));
        self.by_folders(files, Some(&Schema::new(own.collect::<Vec<_>>())))
    }

    fn by_folders(&self, files: &[Found], fixed: Option<&Schema>) -> Vec<bool> {
        let mut passes = vec![true; files.len()];
        let Some(filters) = &self.filters else { return passes };
        let mut alike = BTreeMap::<Vec<String>, (Vec<usize>, Vec<Partition>)>::new();
        for (index, mut partition) in files.iter().map(|file| hive::partition_of(&file.key)).enumerate() {
            // Such dates are read with their files.
            partition.retain(|(name, _)| self.reading.csv.dates_of(name).is_none());
            let (indices, partitions) =
                alike.entry(partition.iter().map(|(name, _)| name.clone()).collect()).or_default();
            indices.push(index);
            partitions.push(partition);
        }
        for (names, (indices, partitions)) in alike {
            // Whatever is wrong with a condition, the plan will say.
            let select = |guess| select(filters, &names, &partitions, fixed, &self.reading, guess);
            let mut selected = select(None).unwrap_or_default();
            // Another input's folders may yet make the column text, which an expression tells from numbers.
            if matches!(filters, Conditions::Sql(_)) {
                let as_text = select(Some(DataType::Utf8)).unwrap_or_default();
                selected.iter_mut().zip(as_text).for_each(|(own, other)| *own |= other);
            }
            indices.into_iter().zip(selected).for_each(|(index, selected)| passes[index] = selected);
        }
        passes
    }
}

/// `guess` is the type of the columns that have none yet, if it is not to be told from the folders.
fn select(
    filters: &Conditions,
    names: &[String],
    partitions: &[Partition],
    fixed: Option<&Schema>,
    reading: &ReadOptions,
    guess: Option<DataType>,
) -> Result<Vec<bool>> {
    let mut columns = Vec::new();
    let mut arrays = Vec::new();
    let mut exact = names.to_vec();
    for (place, name) in names.iter().enumerate() {
        let values = || partitions.iter().map(|partition| partition[place].1.as_deref());
        let known =
            fixed.and_then(|schema| schema.field_with_name(name).ok()).filter(|field| !field.data_type().is_null());
        let declared = reading.csv.type_of(name).map(|data_type| Field::new(name, data_type.clone(), true));
        let field = declared
            .or(known.cloned())
            .unwrap_or_else(|| Field::new(name, guess.clone().unwrap_or_else(|| hive::type_of(values())), true));
        // A folder names a day or an hour, which its rows' own times lie anywhere in.
        exact.retain(|other| other != name || !matches!(field.data_type(), DataType::Timestamp(..)));
        columns.push(Column::input(&field, place));
        arrays.push(hive::column(values(), &field)?);
    }
    let predicate = filters.only_on(&exact).bind(&columns, "filters")?;
    let inputs: Vec<_> = predicate.columns.iter().map(|column| arrays[column.slot].clone()).collect();
    Ok(predicate.select(partitions.len(), &inputs)?.iter().collect())
}
