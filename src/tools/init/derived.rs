//! The columns that `init` proposes to `derive`: the parts of times, and the fields of structs.

use std::collections::BTreeSet;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field, Schema};

use super::epochs::since_1970;
use crate::expr::{Expression, Input, as_written};

/// A struct with more fields than this is more likely a map, whose keys are data.
const MOST_FIELDS: usize = 64;

pub(super) struct Derived {
    pub field: Field,
    pub expression: String,
    /// For the sampled rows.
    pub values: ArrayRef,
    pub is_part_of_time: bool,
}

/// `taken` has the names that are in use, and gets the new ones.
pub(super) fn derived(column: &Field, values: &ArrayRef, taken: &mut BTreeSet<String>) -> Vec<Derived> {
    let mut proposals = Vec::new();
    let input = Input { name: column.name(), data_type: column.data_type(), holds_integers: false };
    let computed = |expression: &str| {
        let compiled = Expression::parse(expression).and_then(|parsed| parsed.compile(&[input]));
        compiled.and_then(|own| own.evaluate(values.len(), std::slice::from_ref(values))).ok()
    };
    let name = as_written(column.name());
    // JSON has no type for times, and CSV leaves those with an offset as text.
    let has_clock =
        values.as_string_opt::<i32>().is_none_or(|texts| texts.iter().flatten().any(|text| text.contains(':')));
    let as_time = if column.data_type().is_string() {
        Some(format!("try_cast({name} as {})", if has_clock { "timestamptz" } else { "date" }))
    } else {
        since_1970(column, values)
    };
    let are_all_times =
        |times: &ArrayRef| values.null_count() < values.len() && times.null_count() == values.null_count();
    match as_time.as_deref().and_then(computed).filter(are_all_times).zip(as_time) {
        Some((times, as_time)) => propose(column.name(), &as_time, times.data_type(), &mut proposals),
        None => propose(column.name(), &name, column.data_type(), &mut proposals),
    }
    let mut all = Vec::new();
    for (name, expression, is_part_of_time) in proposals.into_iter().take(MOST_FIELDS) {
        // What fails on the sample is not proposed.
        let Some(values) = computed(&expression) else { continue };
        if taken.insert(name.to_lowercase()) {
            all.push(Derived {
                field: Field::new(name, values.data_type().clone(), true),
                expression,
                values,
                is_part_of_time,
            });
        }
    }
    all
}

/// An expression finds a name in any letter case, so a new one must differ from the others by more than that.
pub(super) fn names_in(schema: &Schema) -> BTreeSet<String> {
    schema.fields().iter().map(|field| field.name().to_lowercase()).collect()
}

/// Adds a name, an expression and whether it is a part of a time, for each thing that `expression` holds.
fn propose(name: &str, expression: &str, data_type: &DataType, proposals: &mut Vec<(String, String, bool)>) {
    let parts: &[&str] = match data_type {
        DataType::Timestamp(..) => &["hour", "dayofweek", "month"],
        DataType::Date32 => &["dayofweek", "month"],
        DataType::Time32(_) | DataType::Time64(_) => &["hour"],
        _ => &[],
    };
    // A model learns from the hour on the clocks where the events happen.
    let local = match data_type {
        DataType::Timestamp(_, Some(zone)) if zone.contains('/') => {
            format!("timezone('{}', {expression})", zone.replace('\'', "''"))
        }
        _ => expression.to_owned(),
    };
    proposals.extend(parts.iter().map(|part| (format!("{name}_{part}"), format!("{part}({local})"), true)));
    let DataType::Struct(fields) = data_type else { return };
    for field in fields {
        let name = format!("{name}_{}", field.name());
        let expression = format!("{expression}.{}", as_written(field.name()));
        if !field.data_type().is_temporal() && !matches!(field.data_type(), DataType::Struct(_)) {
            proposals.push((name, expression, false));
        } else {
            propose(&name, &expression, field.data_type(), proposals);
        }
    }
}
